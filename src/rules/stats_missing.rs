use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::catalog::Storage;
use crate::evidence::Read;
use crate::plan::{Operator, Statistics};
use crate::text;

pub const RULE: Rule = Rule {
    name: "stats-missing",
    summary: "A table or partition that the query reads has no valid row count.",
    why: "Without a row count Hive guesses one from file sizes, and chooses join order, join strategy and reducers from that guess.",
    seen: "DESCRIBE FORMATTED shows no `numRows`, or one that Hive no longer marks as accurate. Of a partitioned table, the \
        three newest partitions read and three older ones are looked at.",
    safe: "Maintenance: ANALYZE reads the named partitions and writes only to the metastore. Other queries' plans can change too.",
    check,
};

fn check(context: &Context) -> Findings {
    let finding = |read: Read<'_>| {
        let sampled = read.sampled();
        let lacking = sampled.iter().filter(|(_, storage)| !storage.has_row_count()).count();
        let name = &read.table.name;
        let joins = context.joins_fed_by(name);
        let (severity, effect) =
            match joins.iter().any(|&join| context.plan.is_shuffle_join(&context.plan.operators[join])) {
                true => (Severity::High, "Hive guesses its size, and shuffles it into a join."),
                false if !joins.is_empty() => (Severity::Medium, "Hive plans its joins on a guess."),
                false => (Severity::Low, "Hive sizes the job on a guess."),
            };
        let scope = match read.table.is_partitioned() {
            true => format!(" in {lacking} of the {} looked at", text::counted(sampled.len() as u64, "partition")),
            false => String::new(),
        };
        let size = read.bytes().map_or("of unknown size".to_owned(), text::bytes);
        let finding = context.about(name, severity, read.weight(), format!("{name} has no statistics{scope}"));
        let finding = finding.detail(format!("What is read of it is {size} on disk, with no row count. {effect}"));
        (lacking > 0).then(|| {
            finding.fix(context.analyze(&read, Storage::has_row_count)).load_job(context.analyze_after_load(read.table))
        })
    };
    let unknown =
        |scan: &Operator| matches!(scan.row_count_statistics(), Some(Statistics::Missing | Statistics::Partial));
    let from_plan = context.undescribed_scans().filter(|(_, scan, _)| unknown(scan)).map(|(index, scan, name)| {
        Finding::new(Severity::Medium, scan.bytes().unwrap_or(0), format!("{name} has no statistics, or only some"))
            .detail("The plan says so, and guesses its rows from file sizes.")
            .on(index)
            .fix(Fix::maintenance("ANALYZE TABLE … COMPUTE STATISTICS", Vec::new()))
    });
    context.large_reads().filter_map(finding).chain(from_plan).collect()
}
