use super::upkeep::{MERGE_SETTINGS, allow_compaction, merge_files};
use super::{Context, Finding, Findings, Rule, Severity, iceberg_upkeep};
use crate::catalog::{MANY_FILES, Storage};
use crate::evidence::Read;
use crate::text;

pub const RULE: Rule = Rule {
    name: "small-files",
    summary: "A table or partition is spread over many small files.",
    why: "Each file is listed, opened and has its footer read. Past a hundred small ones, that takes longer than reading their rows.",
    seen: "A listing shows over 100 files averaging under 16 MB, in the table or in a sampled partition that the query reads. \
        Of an Iceberg table, its snapshot's summary shows that.",
    safe: "Maintenance. A transactional table is compacted, and from Hive 3 on a managed ORC or RCFile table is concatenated. \
        Any other whose files are Hive's alone is copied to a new folder, checked and then pointed there, and its old files stay. \
        External files, those with a header, and the tables of Iceberg, Hudi or Spark get advice only.",
    check,
};

pub(super) const SMALL_FILE_BYTES: u64 = 16 << 20;
/// About what could be read in the time that it takes to open a file.
pub(super) const FILE_COST: u64 = 1 << 20;

fn check(context: &Context) -> Findings {
    context
        .case
        .table_reads()
        .filter(|read| read.table.is_native() && !read.table.is_manifest())
        .filter_map(|read| finding(context, &read))
        .chain(iceberg_upkeep::tables(context).filter_map(|table| iceberg_upkeep::small_files(context, table)))
        .collect()
}

fn finding(context: &Context, read: &Read) -> Option<Finding> {
    let table = read.table;
    let scattered = |storage: &Storage| {
        // Where the listing may count hidden files, the metastore's figures are the ones to go by.
        let believed = storage.number("numFiles").zip(storage.number("totalSize")).filter(|_| storage.disk_is_doubtful);
        let (files, bytes) = believed.or(storage.files().zip(storage.bytes()))?;
        (files > MANY_FILES.max(table.buckets.unwrap_or(0)) && bytes / files < SMALL_FILE_BYTES)
            .then_some((files, bytes))
    };
    let sampled = read.sampled();
    let (partitions, sizes): (Vec<_>, Vec<_>) =
        sampled.iter().filter_map(|(name, storage)| Some((*name, scattered(storage)?))).unzip();
    let (files, bytes) =
        sizes.iter().fold((0u64, 0u64), |sum, size| (sum.0.saturating_add(size.0), sum.1.saturating_add(size.1)));
    let everywhere = partitions.len() == sampled.len() && table.is_partitioned();
    let cost = if everywhere { read.files()? } else { files }.saturating_mul(FILE_COST);
    if partitions.is_empty() || !context.matters(cost) {
        return None;
    }
    let scope = if table.is_partitioned() {
        format!(" in {}", text::counted(partitions.len() as u64, "partition"))
    } else {
        String::new()
    };
    let message =
        format!("{}: {} averaging {}{scope}", table.name, text::counted(files, "file"), text::bytes(bytes / files));
    let names: Vec<&str> = partitions.iter().flatten().copied().collect();
    let detail = match table.is_partitioned() {
        true => format!(
            "Seen in {}, among the {} looked at of {} read. Aim for files of 128 to 256 MB.",
            text::listed(&names, 3),
            sampled.len(),
            read.partitions.len()
        ),
        false => "Aim for files of 128 to 256 MB.".to_owned(),
    };
    // A few hundred files cost seconds, however small the rest of the query is.
    let severity =
        context.severity_of(cost).min(if cost / FILE_COST >= 2_000 { Severity::High } else { Severity::Medium });
    let load_job = match table.is_transactional() {
        true => allow_compaction(table),
        false => MERGE_SETTINGS.map(|setting| format!("{setting};")).join("\n"),
    };
    Some(
        context
            .about(&table.name, severity, cost, message)
            .detail(detail)
            .fix(merge_files(context, table, &partitions))
            .load_job(load_job),
    )
}
