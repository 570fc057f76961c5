use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::text;

pub const RULE: Rule = Rule {
    name: "slow-compile",
    summary: "Compiling takes longer than it should, or than running.",
    why: "By default one statement compiles at a time on a server, so every other user waits too.",
    seen: "EXPLAIN took over 3 s. It is `medium` from 30 s, and before that only `info` for a small query. A server's first statement is slow for reasons of its own.",
    safe: "There is only advice. It goes by the likely cause: many partitions, many views or joins, or else a wait for the compile lock.",
    check,
};

const SLOW_SECONDS: f64 = 3.0;
const VERY_SLOW_SECONDS: f64 = 30.0;
const MANY_PARTITIONS: u64 = 500;
const WAITED: &str = "The query is small, so it waited for the compile lock or the metastore.";

fn check(context: &Context) -> Findings {
    let case = context.case;
    let partitions = case.reads.values().map(|read| read.len() as u64).sum::<u64>();
    let views = case.tables.values().filter(|table| table.is_view() && !case.is_stand_in(&table.name)).count() as u64;
    let joins = case.plan.operators.iter().filter(|operator| operator.is_join()).count() as u64;
    let seconds = case.plain_compile_seconds.filter(|_| partitions >= MANY_PARTITIONS).unwrap_or(case.compile_seconds);
    let (cause, advice) = match () {
        _ if partitions >= MANY_PARTITIONS => (
            format!("It fetches {} and their statistics.", text::counted(partitions, "partition")),
            "Filter the partition columns, or merge the partitions",
        ),
        _ if views >= 5 => (
            format!("It expands {}.", text::counted(views, "view")),
            "Read the tables directly, or store the inner views as tables",
        ),
        _ if joins >= 10 => {
            (format!("It orders {}.", text::counted(joins, "join")), "Store a part of the joins in a temporary table")
        }
        _ => (WAITED.to_owned(), "See who holds the lock with hivetune top"),
    };
    let longer =
        case.run.as_ref().filter(|run| run.seconds < 2.0 * seconds).map_or("", |_| " That is most of a run's time.");
    let severity = match () {
        _ if seconds >= VERY_SLOW_SECONDS => Severity::Medium,
        _ if cause == WAITED => Severity::Info,
        _ => Severity::Low,
    };
    let finding = Finding::new(severity, 0, format!("compiling took {}", text::seconds(seconds)));
    Findings::from_iter(
        (seconds > SLOW_SECONDS).then(|| finding.detail(format!("{cause}{longer}")).fix(Fix::advice(advice, &[]))),
    )
}
