use itertools::Itertools;

use super::shuffle_join_small_side::threshold;
use super::{Context, Finding, Findings, Rule, Severity};
use crate::catalog::Storage;
use crate::evidence::settings::{CONTAINER_MEGABYTES, MAP_JOIN_BYTES};
use crate::plan::{Kind, outline};
use crate::rewrite::settings;
use crate::text;

pub const RULE: Rule = Rule {
    name: "map-join-too-big",
    summary: "A map join broadcasts far more than Hive expected, or than a task can hold.",
    why: "Every task builds the whole side in memory. It spills or dies, and usually only after the data has grown.",
    seen: "A broadcast side is over the map join limit and at least twice its estimate, or it fills over half of a container. \
        Its size comes from its actual rows, or from its files where the statistics are stale.",
    safe: "ANALYZE is maintenance, and lets Hive choose again. The settings keep the rows, and make it a shuffle join.",
    check,
};

/// About what a hash table spends on a row besides its values.
const ROW_OVERHEAD: u64 = 100;

fn check(context: &Context) -> Findings {
    let plan = context.plan;
    let sides = plan
        .of_kind(Kind::MapJoin)
        .flat_map(|(index, join)| plan.sides(join).into_iter().map(move |side| (index, side)));
    let is_built = |input: usize| {
        outline::is_broadcast(plan, &plan.operators[input]) || plan.operators[input].kind() == Kind::HashTableSink
    };
    sides
        .filter(|(_, side)| is_built(side[0]))
        .filter_map(|(join, side)| Some(finding(context, &side)?.on(join)))
        .collect()
}

fn finding(context: &Context, inputs: &[usize]) -> Option<Finding> {
    let side = context.plan.sized_side(inputs)?;
    let tables = inputs.iter().flat_map(|&input| context.plan.tables_behind(input)).unique().collect_vec();
    let estimate = side.estimated_bytes?;
    let reads = || tables.iter().filter_map(|table| context.case.read_of(table)).filter(|read| read.table.is_native());
    let growth = |storage: &Storage| {
        storage.disagreement().map(|(believed, found)| {
            if believed == 0 { found } else { (estimate as f64 * found as f64 / believed as f64) as u64 }
        })
    };
    let by_files = reads()
        .filter(|read| tables.len() == 1 && !read.table.is_transactional())
        .flat_map(|read| read.sampled())
        .map(|(_, storage)| growth(storage).unwrap_or(estimate));
    let by_files: Vec<u64> = by_files.collect();
    let mean = by_files.iter().fold(0u64, |sum, bytes| sum.saturating_add(*bytes)).checked_div(by_files.len() as u64);
    // The width of a row is Hive's guess, which can be far too high. No side holds more than the whole job wrote.
    let written =
        context.case.run.as_ref().and_then(|run| run.counters.get("OUTPUT_BYTES").copied()).unwrap_or(u64::MAX);
    let real = match side.actual_rows {
        Some(rows) => side.bytes()?.min(written.saturating_add(rows.saturating_mul(ROW_OVERHEAD))),
        None => mean.unwrap_or(estimate),
    };
    let container = context
        .case
        .settings
        .number(CONTAINER_MEGABYTES)
        .map_or(u64::MAX, |megabytes| megabytes.saturating_mul(1 << 20));
    let surprises = real > threshold(context) && real / 2 >= estimate;
    if !(surprises || real > container / 2) || !context.matters(real) {
        return None;
    }
    let name = if tables.is_empty() { "a map join's small side".to_owned() } else { text::listed(&tables, 2) };
    let severity =
        if real > container / 3 || real / 10 > threshold(context) { Severity::High } else { Severity::Medium };
    let message = format!("{name} is broadcast, but is about {}", text::bytes(real));
    let finding = match tables.first() {
        Some(table) => context.about(table, severity, real, message),
        None => Finding::new(severity, real, message),
    };
    let analyze = reads().next().filter(|_| surprises).map(|read| context.analyze(&read, |_| false));
    let title = "Lower the map join limit below this side's estimate";
    // Hive holds the limit against a size of its own, which can be well under the one that it prints.
    let lower = settings::set(context, title, &[(MAP_JOIN_BYTES.0, &(estimate / 10).to_string())]);
    let detail =
        format!("Hive expected {}, and its limit is {}.", text::bytes(estimate), text::bytes(threshold(context)));
    Some(finding.detail(detail).fix(analyze).fix(context.offer(lower.manual())))
}
