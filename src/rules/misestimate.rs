use super::shuffle_join_small_side::{analyze_behind, threshold};
use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::plan::estimate::{Misestimate, first_misestimates};
use crate::plan::names::Lineage;
use crate::plan::{Kind, outline};
use crate::text;

pub const RULE: Rule = Rule {
    name: "misestimate",
    summary: "The first operator at which Hive's estimate and the actual rows part.",
    why: "Every estimate further on inherits the error. It matters where it reaches a join, because Hive picks the strategy by estimated size.",
    seen: "A measured run differs from the estimate tenfold or more, while all that feeds the operator was estimated well. It is \
        `medium` only if the true size would have changed a join's strategy.",
    safe: "Maintenance: ANALYZE, where statistics are the cause. Hive can't estimate through functions, so there the fix is advice.",
    check,
};

fn check(context: &Context) -> Findings {
    let labels = outline::labels(context.plan);
    first_misestimates(context.plan).into_iter().filter_map(|index| finding(context, index, &labels[index])).collect()
}

fn finding(context: &Context, index: usize, label: &str) -> Option<Finding> {
    let (plan, operator) = (context.plan, &context.plan.operators[index]);
    let error = Misestimate::of(operator)?;
    let size = operator.bytes().max(operator.estimated_bytes).unwrap_or(0);
    // Hive reckons a partial aggregate for tasks that it can't count yet, and a LIMIT stops the work early.
    let expected = operator.is_partial_aggregate() || matches!(operator.kind(), Kind::TopNKey | Kind::Limit);
    if expected || !context.matters(size) {
        return None;
    }
    let reached = plan.downstream(&[index]);
    let misled = reached.iter().map(|&join| &plan.operators[join]).filter(|join| join.is_join()).any(|join| {
        let sides = plan.sides(join).into_iter().enumerate().filter(|(side, _)| !join.preserves(*side));
        sides.filter(|(_, inputs)| inputs.iter().any(|input| reached.contains(input))).any(|(_, inputs)| {
            let fits =
                plan.sized_side(&inputs).and_then(|own| own.bytes()).is_some_and(|own| own <= threshold(context));
            let is_broadcast = || outline::is_broadcast(plan, &plan.operators[inputs[0]]);
            if error.over { plan.is_shuffle_join(join) && fits } else { is_broadcast() && !fits }
        })
    });
    let through_function =
        operator.kind() == Kind::Filter && context.names.predicate(operator).iter().any(Lineage::calls_a_function);
    let (cause, fix) = match analyze_behind(context, index) {
        _ if through_function => (
            "Hive can't estimate a filter through a function, and takes a fixed share.",
            Fix::advice("Compare the bare column with a value", &[]),
        ),
        Some(analyze) => ("Statistics are missing on what feeds it.", analyze),
        None if operator.kind() == Kind::TableScan => (
            "The row count is stale, or rows were skipped at run time.",
            Fix::maintenance("Compare numRows with count(*), and ANALYZE if they differ", Vec::new()),
        ),
        None => (
            "Hive assumes that values are spread evenly and that columns are independent.",
            Fix::advice("If a join suffers, store this step in a table with statistics", &[]),
        ),
    };
    let (estimated, actual) = (text::compact(operator.estimated_rows?), text::compact(operator.actual_rows?));
    let message = format!("estimate {} ({estimated} for {actual} rows) at {label}", error.describe());
    let effect = if misled {
        "The true size would have changed a join's strategy."
    } else {
        "No join's strategy depends on it."
    };
    let severity = if misled { Severity::Medium } else { Severity::Info };
    Some(
        Finding::new(severity, size / 10, message)
            .detail(format!("{cause} {effect}"))
            .on(index)
            .fix(misled.then_some(fix)),
    )
}
