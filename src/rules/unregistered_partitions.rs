use super::{Context, Findings, Fix, Rule, Severity};
use crate::case::Read;
use crate::sql::quote;
use crate::text;

pub const RULE: Rule = Rule {
    name: "unregistered-partitions",
    summary: "The table has partition folders that the metastore does not know.",
    why: "Hive reads only registered partitions, so their rows are silently missing from every answer.",
    seen: "`dfs -ls` shows folders named like partitions that SHOW PARTITIONS lacks. Past 2,000 partitions only the first \
        level is listed. Where the server refuses `dfs`, this can't be seen.",
    safe: "Maintenance: MSCK REPAIR adds them, and drops nothing. Queries then see more rows, so make sure that the loads are complete.",
    check,
};

fn check(context: &Context) -> Findings {
    let finding = |read: Read| {
        let (name, folders) =
            (&read.table.name, read.table.unregistered.as_ref().filter(|folders| !folders.is_empty())?);
        let repair = format!("MSCK REPAIR TABLE {}", quote::table(name));
        let message =
            format!("{name}: {} not in the metastore", text::counted(folders.len() as u64, "partition folder"));
        let finding = context.about(name, Severity::High, read.weight(), message);
        let finding = finding
            .detail(format!("No query sees the rows in {}.", text::listed(folders, 3)))
            .load_job(format!("{repair};"));
        Some(
            finding.fix(
                Fix::maintenance(format!("Register the partitions of {name}"), vec![repair])
                    .note("Queries then return their rows too."),
            ),
        )
    };
    context.case.table_reads().filter_map(finding).collect()
}
