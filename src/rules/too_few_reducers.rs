use super::{Context, Finding, Findings, Rule, Severity};
use crate::plan::{Kind, outline};
use crate::text;

pub const RULE: Rule = Rule {
    name: "too-few-reducers",
    summary: "A setting holds a large shuffle to a few reducers.",
    why: "Each one gets gigabytes to sort while the rest of the cluster idles.",
    seen: "A fixed reducer count, a low maximum or a high `bytes.per.reducer` leaves under half of the reducers that 256 MB \
        each would give, or no more than two. It is `medium` in the first case.",
    safe: "Same rows: Hive's default comes back. A query with SORT BY, whose output depends on the count, is left alone.",
    check,
};

const BYTES_PER_REDUCER: u64 = 256_000_000;

fn check(context: &Context) -> Findings {
    Findings::from_iter(finding(context))
}

fn finding(context: &Context) -> Option<Finding> {
    let (plan, settings) = (context.plan, &context.case.settings);
    let shuffles = plan
        .of_kind(Kind::ReduceSink)
        .filter(|(_, sink)| sink.text("Map-reduce partition columns").is_some() && !outline::is_broadcast(plan, sink));
    let (index, bytes) =
        shuffles.filter_map(|(index, _)| Some((index, plan.sized(index)?.bytes()?))).max_by_key(|(_, bytes)| *bytes)?;
    // The two names of the fixed count are one setting; the user's own spelling is the one to edit.
    let is_written = |key: &str| {
        context.script.statements.iter().any(|statement| statement.assignment().is_some_and(|(set, _)| set == key))
    };
    let fixed = if is_written("mapred.reduce.tasks") { "mapred.reduce.tasks" } else { "mapreduce.job.reduces" };
    let by_size = settings.number("hive.exec.reducers.bytes.per.reducer").filter(|&each| each > 4 * BYTES_PER_REDUCER);
    let limits = [
        (fixed, settings.number(fixed).filter(|&count| count > 0), "-1".to_owned()),
        (
            "hive.exec.reducers.max",
            settings.number("hive.exec.reducers.max").filter(|&most| most < 999),
            "1009".to_owned(),
        ),
        (
            "hive.exec.reducers.bytes.per.reducer",
            by_size.map(|each| bytes.div_ceil(each)),
            BYTES_PER_REDUCER.to_string(),
        ),
    ];
    let (key, count, default) = limits
        .into_iter()
        .filter_map(|(key, count, default)| Some((key, count?.max(1), default)))
        .min_by_key(|(_, count, _)| *count)?;
    let starved = bytes / BYTES_PER_REDUCER > count.saturating_mul(2);
    if !(starved || count <= 2)
        || !context.matters(bytes)
        || context.model.blocks.iter().any(|block| block.query.arranged)
    {
        return None;
    }
    let message = format!("{} is shuffled to {}", text::bytes(bytes), text::counted(count, "reducer"));
    let finding = Finding::new(if starved { Severity::Medium } else { Severity::Low }, bytes, message).on(index);
    Some(
        finding
            .detail(format!("{key} is {}, so the count can't grow with the data.", settings.get(key)?))
            .fix(context.set(key, &default)),
    )
}
