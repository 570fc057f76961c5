use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::evidence::settings::COST_BASED_OPTIMIZER;

pub const RULE: Rule = Rule {
    name: "cbo-skipped",
    summary: "Hive planned the query's joins without its cost-based optimizer.",
    why: "Joins then run in the order written, and fewer filters reach the scans.",
    seen: "The plan says `Plan not optimized by CBO`, or `hive.cbo.enable` is off, and the query has a join. It is `medium` from two joins on.",
    safe: "Same rows: the setting changes only the plan, unless the query has avg() of a bigint, which the optimizer \
        computes from a sum that can overflow. Where Hive gives up over a construct, its reason is shown as advice.",
    check,
};

fn check(context: &Context) -> Findings {
    let joins = context
        .plan
        .operators
        .iter()
        .filter(|operator| operator.is_join())
        .map(|join| context.case.plan.sides(join).len().max(2) - 1)
        .sum::<usize>();
    let (reason, fix) = match context.case.plan.cbo_skipped() {
        _ if context.case.settings.is_off(COST_BASED_OPTIMIZER) => {
            (format!("{COST_BASED_OPTIMIZER} is off."), context.switch_on(COST_BASED_OPTIMIZER))
        }
        Some(reason) => (
            format!("Hive says: {reason}"),
            Fix::advice(
                "Remove what the optimizer can't take, such as TABLESAMPLE, a hint or a comparison of unlike types",
                &[],
            )
            .note("With SET hive.cbo.fallback.strategy=NEVER, Hive 4 reports the cause as an error."),
        ),
        None => return Findings::default(),
    };
    let severity = if joins > 1 { Severity::Medium } else { Severity::Low };
    let finding =
        Finding::new(severity, context.total_weight() / 10, "the joins were planned without the cost-based optimizer");
    Findings::from_iter((joins > 0 && context.matters(context.total_weight())).then(|| finding.detail(reason).fix(fix)))
}
