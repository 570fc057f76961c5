//! What two plans tell without a run: that a change changes nothing, or that it is plainly worse.

use itertools::Itertools;

use crate::evidence::Case;
use crate::plan::names::Names;
use crate::plan::{Kind, Operator, Plan};
use crate::text;

pub const SAME_PLAN: &str = "Hive makes the same plan of it";
/// Estimates are often wrong by ten times, so only far more than that counts.
const FAR_MORE: u64 = 100;
/// What else tells two operators apart.
const DETAILS: [&str; 5] =
    ["Function definitions", "key expressions", "condition map", "residual filter predicates", "Number of rows"];
const MANY_ROWS: u64 = 10_000_000;

/// Why a change is not worth a run. A setting can matter without changing the plan, so it always gets one.
pub fn hopeless(before: &Case, after: &Case) -> Option<String> {
    let worse = |what: &str, count: fn(&Plan) -> u64| {
        let (old, new) = (count(&before.plan), count(&after.plan));
        (new > MANY_ROWS
            && new / FAR_MORE > old.max(before.table_reads().filter_map(|read| read.rows()).max().unwrap_or(0)))
        .then(|| format!("its plan {what} about {} rows, against {}", text::compact(new), text::compact(old)))
    };
    changes_nothing(before, after)
        .then(|| SAME_PLAN.to_owned())
        .or_else(|| worse("pairs without a key", pairs_without_key))
        .or_else(|| worse("shuffles", |plan| plan.shuffled_rows(|sink| sink.estimated_rows).unwrap_or(0)))
}

pub fn changes_nothing(before: &Case, after: &Case) -> bool {
    before.session_state() == after.session_state() && is_same_plan(&before.plan, &after.plan)
}

pub fn is_same_plan(before: &Plan, after: &Plan) -> bool {
    outline(before) == outline(after)
}

/// Each operator with its expressions and its estimate. Aliases and the numbers of vertices are left out.
fn outline(plan: &Plan) -> Vec<String> {
    let line = |operator: &Operator| {
        format!(
            "{} {:?} {:?} {} {:?}",
            operator.name,
            operator.table(),
            operator.estimated_rows,
            operator.expressions().join(" "),
            DETAILS.map(|name| operator.attributes.get(name))
        )
    };
    plan.operators.iter().map(line).sorted().collect()
}

fn pairs_without_key(plan: &Plan) -> u64 {
    let names = Names::new(plan);
    let is_keyless = |join: &&Operator| {
        join.is_join()
            && join.kind() != Kind::LogicalJoin
            && (0..join.inputs.len()).all(|side| names.keys(join, side).is_empty())
    };
    let rows = |side: Vec<usize>| plan.sized_side(&side).and_then(|own| own.rows()).unwrap_or(1);
    plan.operators
        .iter()
        .filter(is_keyless)
        .map(|join| plan.sides(join).into_iter().map(rows).fold(1, u64::saturating_mul))
        .fold(0, u64::saturating_add)
}
