use super::{Context, Finding, Findings, Rule, Severity};
use crate::plan::Kind;
use crate::text;

pub const RULE: Rule = Rule {
    name: "fetch-task-scan",
    summary: "HiveServer2 itself scans a large table for a filter, in one thread.",
    why: "Hive skips the job for simple queries. With a selective filter that one thread reads everything, on the server that all users share.",
    seen: "The plan has a scan and a filter, and no job. It is `medium` from 256 MB.",
    safe: "Same rows: the setting makes it an ordinary job.",
    check,
};

const LARGE_BYTES: u64 = 256 << 20;

fn check(context: &Context) -> Findings {
    let (plan, bytes) = (&context.case.plan, context.case.bytes_read().unwrap_or(0).max(context.total_weight()));
    let filters = plan.of_kind(Kind::Filter).next().is_some() && plan.of_kind(Kind::ListSink).next().is_some();
    let severity = if bytes >= LARGE_BYTES { Severity::Medium } else { Severity::Low };
    let finding = Finding::new(severity, bytes, "the server scans the table itself, in one thread")
        .detail(format!("There is no job: up to {} is filtered inside HiveServer2.", text::bytes(bytes)))
        .on(context.plan.of_kind(Kind::TableScan).next().map(|(index, _)| index))
        .fix(context.set("hive.fetch.task.conversion", "none"));
    Findings::from_iter((filters && bytes > 0 && !plan.has_job() && context.matters(bytes)).then_some(finding))
}
