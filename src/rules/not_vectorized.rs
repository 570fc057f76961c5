use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::evidence::settings::VECTORIZATION;
use crate::evidence::settings::VECTORIZED_REDUCERS;
use crate::plan::{NotVectorized, Vertex};
use crate::text;

pub const RULE: Rule = Rule {
    name: "not-vectorized",
    summary: "A vertex handles its rows one at a time.",
    why: "Vectorized operators take a thousand rows at once, and need several times less CPU.",
    seen: "EXPLAIN VECTORIZATION gives the reason: a setting, an input format, a type or an expression.",
    safe: "Same rows: the settings change only how the plan runs. An expression at fault is named as advice.",
    check,
};

fn check(context: &Context) -> Findings {
    let (plan, weight) = (&context.case.plan, context.total_weight());
    let has_reducer = plan.vertices.iter().any(Vertex::is_reducer);
    let off = match () {
        _ if plan.vectorization_was_off() || context.case.settings.is_off(VECTORIZATION) => Some(VECTORIZATION),
        _ => (has_reducer && context.case.settings.is_off(VECTORIZED_REDUCERS)).then_some(VECTORIZED_REDUCERS),
    };
    if let Some(key) = off.filter(|_| plan.has_job() && context.matters(weight)) {
        let severity = if key == VECTORIZATION { Severity::Medium } else { Severity::Low };
        return Findings::from_iter([Finding::new(severity, weight / 3, "vectorized execution is switched off")
            .detail(format!("{key} is off."))
            .fix(context.switch_on(key))]);
    }
    let reasons = plan.vertices.iter().filter_map(|vertex| Some((vertex.not_vectorized()?, vertex)));
    let finding = |(NotVectorized { reason, gathers_statistics }, vertices): (NotVectorized, Vec<&Vertex>)| {
        let within = context
            .plan
            .indexed()
            .filter(|(_, operator)| vertices.iter().any(|vertex| operator.vertex.as_ref() == Some(&vertex.name)));
        let (operator, bytes) =
            within.filter_map(|(index, operator)| Some((index, operator.bytes()?))).max_by_key(|(_, bytes)| *bytes)?;
        let names = text::listed(&vertices.iter().map(|vertex| &vertex.name).collect_vec(), 3);
        (context.matters(bytes) && !gathers_statistics).then(|| {
            Finding::new(Severity::Low, bytes.min(weight) / 10, format!("not vectorized: {names}"))
                .detail(format!("Hive says: {reason}"))
                .on(operator)
                .fix(Fix::advice("Replace what Hive names, or apply it after the rows are filtered or aggregated", &[]))
        })
    };
    reasons.into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).filter_map(finding).collect()
}
