//! Reads what `dfs -ls` prints of a table's folders.

use serde::{Deserialize, Serialize};

use super::{Disk, Table, partition};

/// What the names in a table's or partition's folder tell.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// Those that no base or wider delta has replaced.
    pub deltas: u64,
    pub gzip: bool,
}

/// The path is all that follows the time, and may hold spaces.
fn path(line: &str) -> Option<&str> {
    let colon = line.find(':').filter(|_| line.starts_with(['d', '-']))?;
    line.get(colon + ":00 ".len()..)
}

/// A path without its scheme and host, which Hadoop spells in several ways.
fn bare(path: &str) -> &str {
    let rest = path.split_once(':').map_or(path, |(_, rest)| rest);
    rest.strip_prefix("//").map_or(rest, |rest| &rest[rest.find('/').unwrap_or(rest.len())..]).trim_end_matches('/')
}

/// The server lends its one standard output to each `dfs` in turn, with no lock, so a listing can hold another user's lines.
pub fn lies_under(listing: &str, location: &str) -> bool {
    let mut paths = listing.lines().filter(|line| line.contains(":/")).map(|line| path(line).unwrap_or(line));
    paths.all(|path| {
        bare(path).strip_prefix(bare(location)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

/// What a query would read of a recursive listing: no file in or under a name that starts with `_` or `.`.
pub fn visible(listing: &str, location: &str, counted: Disk) -> Disk {
    let size = |line: &str| {
        let within = bare(path(line).filter(|_| line.starts_with('-'))?).strip_prefix(bare(location))?;
        let is_hidden = within.split('/').any(|name| name.starts_with(['_', '.']));
        line.split_whitespace().nth(4).filter(|_| !is_hidden)?.parse::<u64>().ok()
    };
    let sizes: Vec<u64> = listing.lines().filter_map(size).collect();
    Disk {
        files: sizes.len() as u64,
        bytes: sizes.iter().fold(0, |sum, size| sum.saturating_add(*size)),
        largest_file: sizes.iter().copied().max().unwrap_or(0),
        ..counted
    }
}

pub fn contents(listing: &str) -> Contents {
    let names: Vec<&str> = listing.lines().filter_map(|line| path(line)?.rsplit('/').next()).collect();
    let write_id = |text: &str| text.split('_').next()?.parse::<u64>().ok();
    let base = names.iter().filter_map(|name| write_id(name.strip_prefix("base_")?)).max();
    let range = |name: &&str| {
        let (first, rest) = name.trim_start_matches("delete_").strip_prefix("delta_")?.split_once('_')?;
        Some((write_id(first)?, write_id(rest)?))
    };
    let ranges: Vec<(u64, u64)> = names.iter().filter_map(range).filter(|(_, last)| Some(*last) > base).collect();
    let merged: Vec<&(u64, u64)> = ranges.iter().filter(|(first, last)| first < last).collect();
    let replaced = |own: &(u64, u64)| merged.iter().any(|wider| *wider != own && wider.0 <= own.0 && own.1 <= wider.1);
    Contents {
        deltas: ranges.iter().filter(|own| !replaced(own)).count() as u64,
        gzip: names.iter().any(|name| name.ends_with(".gz")),
    }
}

pub fn folders(listing: &str) -> impl Iterator<Item = &str> {
    listing.lines().filter(|line| line.starts_with('d')).filter_map(path)
}

/// Of paths this many levels deep, those under which the metastore has no partition.
pub fn unregistered<'a>(table: &Table, paths: impl Iterator<Item = &'a str>, levels: usize) -> Vec<String> {
    // The metastore may keep `month=01` of an integer column as `month=1`.
    let identity = |name: &str| -> Vec<_> {
        let values = partition::values(name).into_iter().take(levels).zip(&table.partition_columns);
        values
            .map(|(value, column)| {
                value.map(|value| {
                    value
                        .parse::<i64>()
                        .ok()
                        .filter(|_| column.data_type.is_integer())
                        .map_or(value, |number| number.to_string())
                })
            })
            .collect()
    };
    let known: std::collections::HashSet<_> =
        table.partition_names.iter().flatten().map(|name| identity(name)).collect();
    let name = |path: &str| {
        let parts: Vec<&str> = path.split('/').collect();
        Some(parts.get(parts.len().checked_sub(levels)?..)?.join("/"))
    };
    paths.filter_map(name).filter(|name| !known.contains(&identity(name))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_files_and_another_users_lines_are_told_apart() {
        let line = |name: &str| format!("-rw-r--r--   1 a b  7 2026-01-02 04:18 file:///w/_t/{name}\n");
        let listing = ["0", "_temporary/0", "sub/1", "sub/.1.crc"].map(line).concat();
        let disk = visible(&listing, "file:/w/_t/", Disk::default());
        assert_eq!((disk.files, disk.bytes), (2, 14));
        assert!(lies_under(&listing, "file:/w/_t") && lies_under("hdfs://nn:8020/t/p=1", "hdfs://nn/t"));
        assert!(!lies_under("hdfs://nn/t2/p=1", "hdfs://nn/t"));
    }

    #[test]
    fn deltas_that_compaction_replaced_are_not_counted() {
        let names = [
            "delta_01_01_0000",
            "base_02_v9",
            "delta_03_03_0000",
            "delta_04_04_0000",
            "delta_03_04_v12",
            "delete_delta_05_05_0000",
        ];
        let listing =
            names.map(|name| format!("drwxr-xr-x   - a b  0 2026-01-02 04:18 hdfs://nn:8020/t/{name}\n")).concat();
        assert_eq!(contents(&format!("Found 6 items\n{listing}")), Contents { deltas: 2, gzip: false });
    }
}
