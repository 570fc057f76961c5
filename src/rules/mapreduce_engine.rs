use super::{Context, Finding, Findings, Rule, Severity};
use crate::evidence::settings::ENGINE;
use crate::text;

pub const RULE: Rule = Rule {
    name: "mapreduce-engine",
    summary: "The query runs on MapReduce.",
    why: "Each stage is a job of its own that starts new JVMs and writes its result to disk. Tez runs them as one graph.",
    seen: "The plan has `Map Reduce` stages.",
    safe: "Same rows. Tez must be installed on the cluster; a proof shows whether it is.",
    check,
};

fn check(context: &Context) -> Findings {
    let jobs = context.case.plan.mapreduce_jobs() as u64;
    let finding = Finding::new(Severity::Medium, context.total_weight() / 2, "the query runs on MapReduce, not Tez")
        .detail(format!(
            "The plan has {}, each with its own start-up and its own pass over the disk.",
            text::counted(jobs, "job")
        ))
        .fix(context.set(ENGINE, "tez"));
    Findings::from_iter((jobs > 0 && context.matters(context.total_weight())).then_some(finding))
}
