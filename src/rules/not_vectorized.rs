use itertools::Itertools;
use serde_json::Value;

use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::plan::Vertex;
use crate::text;

pub const RULE: Rule = Rule {
    name: "not-vectorized",
    summary: "A vertex handles its rows one at a time.",
    why: "Vectorized operators take a thousand rows at once, and need several times less CPU.",
    seen: "EXPLAIN VECTORIZATION gives the reason: a setting, an input format, a type or an expression.",
    safe: "Same rows: the settings change only how the plan runs. An expression at fault is named as advice.",
    check,
};

const SETTING: &str = "hive.vectorized.execution.enabled";
const FOR_REDUCERS: &str = "hive.vectorized.execution.reduce.enabled";

fn check(context: &Context) -> Findings {
    let (plan, weight) = (&context.case.plan, context.total_weight());
    let printed_off = plan
        .attributes
        .get("PLAN VECTORIZATION")
        .is_some_and(|state| state.to_string().contains(&format!("{SETTING} IS false")));
    let has_reducer = plan.vertices.iter().any(|vertex| vertex.name.starts_with("Reducer"));
    let off = match () {
        _ if printed_off || context.case.settings.is(SETTING, "false") => Some(SETTING),
        _ => (has_reducer && context.case.settings.is(FOR_REDUCERS, "false")).then_some(FOR_REDUCERS),
    };
    if let Some(key) = off.filter(|_| plan.has_job() && context.matters(weight)) {
        let severity = if key == SETTING { Severity::Medium } else { Severity::Low };
        return Findings::from_iter([Finding::new(severity, weight / 3, "vectorized execution is switched off")
            .detail(format!("{key} is off."))
            .fix(context.set(key, "true"))]);
    }
    let reasons = plan.vertices.iter().filter_map(|vertex| Some((reason(vertex)?, vertex)));
    let finding = |(reason, vertices): (String, Vec<&Vertex>)| {
        let within = context
            .plan
            .indexed()
            .filter(|(_, operator)| vertices.iter().any(|vertex| operator.vertex.as_ref() == Some(&vertex.name)));
        let (operator, bytes) =
            within.filter_map(|(index, operator)| Some((index, operator.bytes()?))).max_by_key(|(_, bytes)| *bytes)?;
        let names = text::listed(&vertices.iter().map(|vertex| &vertex.name).collect_vec(), 3);
        // An INSERT gathers statistics in vertices of its own.
        let is_bookkeeping = ["compute_stats", "compute_bit_vector"].iter().any(|function| reason.contains(function));
        (context.matters(bytes) && !is_bookkeeping).then(|| {
            Finding::new(Severity::Low, bytes.min(weight) / 10, format!("not vectorized: {names}"))
                .detail(format!("Hive says: {reason}"))
                .on(operator)
                .fix(Fix::advice(
                    "Replace what Hive names, or apply it after the rows are filtered or aggregated",
                    Safety::SameRows,
                ))
        })
    };
    reasons.into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).filter_map(finding).collect()
}

fn reason(vertex: &Vertex) -> Option<String> {
    let state = ["Map Vectorization", "Reduce Vectorization"].iter().find_map(|name| vertex.attributes.get(*name))?;
    let unmet = || state.get("enabledConditionsNotMet:").filter(|_| state["enabled:"] == "false");
    match state.get("notVectorizedReason:").or_else(unmet)? {
        Value::Array(conditions) => Some(conditions.iter().filter_map(Value::as_str).join("; ")),
        other => other.as_str().map(str::to_owned),
    }
}
