use itertools::Itertools;

use super::{Context, Finding, Findings, Rule, Severity};
use crate::evidence::settings::{self, Engine};
use crate::plan::Kind;
use crate::rewrite;
use crate::syntax::script::Statement;

pub const RULE: Rule = Rule {
    name: "harmful-setting",
    summary: "A SET line hurts this query, or does nothing on this engine.",
    why: "Such lines are copied from script to script long after their reason is gone.",
    seen: "The script's last SET of a key switches off something that this plan would use, or is one that only MapReduce reads while the engine is Tez.",
    safe: "Same rows: the line is removed, and the server's own value holds. Where other queries follow, `tune` leaves it to you.",
    check,
};

/// Each stands for all keys that start so.
const MAPREDUCE_ONLY: [&str; 8] = [
    "hive.optimize.skewjoin",
    "hive.skewjoin.",
    "hive.mapjoin.smalltable.filesize",
    "hive.merge.mapfiles",
    "hive.merge.mapredfiles",
    "hive.exec.mode.local.auto",
    "mapred.map.tasks",
    "mapreduce.job.maps",
];

fn harm(context: &Context, key: &str, value: &str) -> Option<&'static str> {
    use settings::*;
    let plan = &context.case.plan;
    let has = |kind| plan.of_kind(kind).next().is_some();
    let joins = || plan.operators.iter().any(|operator| operator.is_join());
    let turns_off = |switches: &[Switch]| value == "false" && switches.iter().any(|switch| switch.0 == key);
    let (applies, harm) = match () {
        _ if turns_off(&[VECTORIZATION, VECTORIZED_REDUCERS]) => (plan.has_job(), "Rows are handled one at a time."),
        _ if turns_off(&[COST_BASED_OPTIMIZER]) => (joins(), "Joins run in the order written."),
        _ if turns_off(&[MAP_JOINS, MAP_JOINS_BY_SIZE]) => {
            (plan.operators.iter().any(|join| plan.is_shuffle_join(join)), "Even tiny tables are joined by a shuffle.")
        }
        _ if turns_off(&[COLUMN_STATISTICS]) => (joins(), "Joins are planned without column statistics."),
        _ if turns_off(&[MAP_SIDE_AGGREGATION]) => {
            (has(Kind::GroupBy), "Every row is shuffled before it is aggregated.")
        }
        _ if (key, value) == (SKEW_IN_GROUPS.0, "true") => (
            has(Kind::GroupBy),
            "Each GROUP BY takes a second shuffle, which map-side aggregation mostly makes needless.",
        ),
        _ if turns_off(&[PREDICATE_PUSHDOWN, FILE_INDEXES]) => (has(Kind::Filter), "Filters don't reach the files."),
        _ if turns_off(&[DYNAMIC_PRUNING]) => (
            joins() && context.case.table_reads().any(|read| read.partitions.len() > 1),
            "Joins can't prune partitions.",
        ),
        _ if (key, value) == (ENGINE, "mr") => (plan.has_job(), "Each stage is a job of its own."),
        _ if value == "1" && [REDUCE_TASKS.0, REDUCERS.0, MOST_REDUCERS.0].contains(&key) => (
            has(Kind::ReduceSink) && !context.query.blocks.iter().any(|block| block.query.arranged),
            "Every shuffle ends in one task.",
        ),
        _ => return None,
    };
    (applies && context.matters(context.total_weight())).then_some(harm)
}

fn check(context: &Context) -> Findings {
    let earlier = context.statement.into_iter().flat_map(|query| context.script.before(query));
    let assignments = earlier.filter_map(|statement| Some((statement.assignment()?, statement))).collect_vec();
    let last_of_each = assignments.into_iter().rev().unique_by(|((key, _), _)| *key).collect_vec();
    last_of_each.into_iter().rev().filter_map(|((key, value), line)| finding(context, key, value, line)).collect()
}

fn finding(context: &Context, key: &str, value: &str, line: &Statement) -> Option<Finding> {
    let idle = context.case.settings.engine() == Some(Engine::Tez)
        && MAPREDUCE_ONLY.iter().any(|prefix| key.starts_with(prefix));
    let finding = match harm(context, key, &value.to_lowercase()) {
        Some(harm) => {
            Finding::new(Severity::Medium, context.total_weight() / 5, format!("SET {key}={value} slows this query"))
                .detail(harm)
        }
        None if idle => Finding::new(Severity::Low, 0, format!("SET {key}={value} does nothing on Tez"))
            .detail("Only MapReduce reads it."),
        None => return None,
    };
    Some(finding.at(Some(line.span)).fix(context.offer(rewrite::settings::remove(context, key, line))))
}
