use super::{Context, Finding, Findings, Rule};
use crate::rewrite::partition_bounds::{self, Derived};
use crate::text;

pub const RULE: Rule = Rule {
    name: "partition-filter-derived",
    summary: "The filter is on the column that the partition follows, so every partition is read.",
    why: "Hive prunes only on partition columns. A filter on a timestamp opens every partition, even where each one holds a single day.",
    seen: "The partition values spell dates, no filter names them, and a filter bounds a time column. A probe then measures \
        how far each row's partition lies from its own day.",
    safe: "Conditional: the added predicate is right only while partitions follow that column. A gap of one day, as between a \
        local date and a UTC time, widens the bound. If rows can land in a later partition, as under a load date, no upper bound is added. Where no bound \
        holds, the fix is withdrawn. The fact stays in the script as a comment, and `check --probe` tests it again.",
    check,
};

fn check(context: &Context) -> Findings {
    (0..context.query.scans.len()).filter_map(|scan| derive(context, scan)).collect()
}

pub(super) fn derive(context: &Context, scan: usize) -> Option<Finding> {
    let read = context.case.read_of(&context.query.scans[scan].table).filter(|read| context.matters(read.weight()))?;
    let Derived { candidate, column, partition, filter: (block, span), needed } = partition_bounds::at(context, scan)?;
    let (name, all) = (&read.table.name, read.partitions.len() as u64);
    let cost = (read.weight() as f64 * needed.map_or(0.9, |needed| 1.0 - needed as f64 / all as f64)) as u64;
    let total = text::counted(read.table.partition_count().unwrap_or(all), "partition");
    let message =
        format!("{name}: reads {} of {total}; the filter is on {column}, not {partition}", text::grouped(all));
    let would_do = needed.map_or("only those days".to_owned(), |needed| text::counted(needed as u64, "partition"));
    let detail =
        format!("Hive can't prune by {column}. With a matching filter on {partition} it would read {would_do}.");
    let finding = context.about(name, context.severity_of(cost), cost, message).detail(detail);
    Some(finding.at(context.site(block, span)).fix(context.offer(candidate)))
}
