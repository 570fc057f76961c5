use super::small_files::FILE_COST;
use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::evidence::Read;
use crate::text;

pub const RULE: Rule = Rule {
    name: "over-partitioned",
    summary: "The query reads a great many tiny partitions.",
    why: "Each partition is fetched from the metastore, listed and opened. With thousands of them, a count of 2 GB can take half an hour.",
    seen: "A hundred partitions or more are read, averaging under 16 MB. It is `medium` from 1,000 and `high` from 5,000.",
    safe: "Maintenance: `hivetune table` writes the script that merges them into a new table beside the old. It never runs it.",
    check,
};

const MANY: u64 = 100;
const TINY_BYTES: u64 = 16 << 20;

fn check(context: &Context) -> Findings {
    context.case.table_reads().filter_map(|read| finding(context, &read)).collect()
}

fn finding(context: &Context, read: &Read) -> Option<Finding> {
    let count = read.partitions_read().filter(|&count| count >= MANY && context.matters(count * FILE_COST))?;
    let bytes = read.bytes().filter(|bytes| bytes / count < TINY_BYTES)?;
    let severity = match count {
        5_000.. => Severity::High,
        1_000.. => Severity::Medium,
        _ => Severity::Low,
    };
    let name = &read.table.name;
    let message = format!("{name}: {} averaging {}", text::counted(count, "partition"), text::bytes(bytes / count));
    let detail = format!("Listing and opening them takes longer than reading their {}.", text::bytes(bytes));
    let fix = Fix::maintenance(
        format!("Merge them into coarser partitions: hivetune table {name} --queries FILE.sql writes the script"),
        Vec::new(),
    );
    Some(context.about(name, severity, count * FILE_COST / 10, message).detail(detail).fix(fix))
}
