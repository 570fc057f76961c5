use super::{Context, Finding, Findings, Rule, Severity};
use crate::evidence::settings::UNITES_PRUNING;
use crate::rewrite::settings;

pub const RULE: Rule = Rule {
    name: "partitions-dropped",
    summary: "Hive skips partitions that a part of the query needs, and returns too few rows.",
    why: "Hive 4.0 can merge two scans of a table that different joins prune at run time, and prune both by the joins of one. \
        There is no error.",
    seen: "In the server's plan as JSON, some rows of a scan reach the result without passing a join that prunes it on that column. It is \
        reported whatever the size of the tables.",
    safe: "Changes rows: a setting keeps such scans apart, so the missing rows are back.",
    check,
};

fn check(context: &Context) -> Findings {
    let finding = |scan: usize| {
        let table = context.plan.operators[scan].table().unwrap_or_default();
        let fix = settings::set(context, "Have Hive keep the scans apart", &[(UNITES_PRUNING.0, "false")]);
        Finding::new(Severity::High, u64::MAX, format!("Hive can skip partitions of {table} that the query needs"))
            .detail(
                "One scan serves several readers, and reads only the partitions that the joins of some of them want.",
            )
            .on(scan)
            .fix(context.offer(fix.changing_rows("The rows of the skipped partitions are back.")))
    };
    context.plan.mispruned_scans().into_iter().map(finding).collect()
}
