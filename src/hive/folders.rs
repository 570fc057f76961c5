//! Lists folders with `dfs -ls`. Secured servers refuse that, and the facts then stay unknown.

use anyhow::Result;
use hiveserver2_thrift::Statement;
use itertools::Itertools;

use super::{Collector, is_fatal};
use crate::catalog::Format;
use crate::catalog::{Storage, Table, listing};

/// Below the first level, a listing visits each folder.
const MOST_VISITED: usize = 2_000;
const MOST_LISTED_FILES: u64 = 20_000;
/// No threshold for compaction is below this.
const FEWEST_DELTA_FILES: u64 = 4;

impl Collector {
    async fn list(&mut self, options: &str, location: &str, pattern: &str) -> Result<Option<String>> {
        // The command has no quoting, and the location is the server's text.
        let plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "/:._-=@%*".contains(c));
        if !location.contains(":/")
            || location.starts_with('-')
            || location.contains('*')
            || !plain(location)
            || !plain(pattern)
        {
            return Ok(None);
        }
        match self.link.text(Statement::new(format!("dfs -ls {options}{location}{pattern}"))).await {
            Err(error) if is_fatal(&error) => Err(error),
            listed => Ok(listed.ok()),
        }
    }

    /// Only where the names can tell something: deltas of a transactional table, gzip under a text one.
    pub(super) async fn look_inside(&mut self, table: &Table, storage: &mut Storage) -> Result<()> {
        let files = storage.files().unwrap_or(0);
        let tells =
            (table.is_transactional() && files >= FEWEST_DELTA_FILES) || (table.format() == Format::Text && files > 0);
        if tells && files <= MOST_LISTED_FILES {
            storage.contents = self.list("", &storage.location, "").await?.map(|listed| listing::contents(&listed));
        }
        Ok(())
    }

    pub(super) async fn unregistered_folders(&mut self, table: &Table) -> Result<Option<Vec<String>>> {
        let Some(known) = table.partition_names.as_ref().filter(|_| !table.is_transactional()) else { return Ok(None) };
        let levels = if known.len() > MOST_VISITED { 1 } else { table.partition_columns.len() };
        let pattern = table.partition_columns.iter().take(levels).map(|column| format!("/{}=*", column.name)).join("");
        // Bare paths come many times faster, but don't tell a folder from a file.
        let paths = self.list("-C -d ", &table.storage.location, &pattern).await?;
        if paths.is_some_and(|paths| listing::unregistered(table, paths.lines(), levels).is_empty()) {
            return Ok(Some(Vec::new()));
        }
        let listed = self.list("-d ", &table.storage.location, &pattern).await?;
        Ok(listed.map(|listed| listing::unregistered(table, listing::folders(&listed), levels)))
    }
}
