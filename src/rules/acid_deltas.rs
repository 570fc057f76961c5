use super::small_files::FILE_COST;
use super::upkeep::{allow_compaction, compact};
use super::{Context, Finding, Findings, Rule, Severity};
use crate::evidence::Read;
use crate::evidence::settings::COMPACTION_THRESHOLD;
use crate::text;

pub const RULE: Rule = Rule {
    name: "acid-deltas",
    summary: "A transactional table has piled up deltas that compaction should have merged.",
    why: "Every read opens each delta and merges it with the others, so the table gets slower with each write.",
    seen: "The table, or a sampled partition, has more delta folders past its newest base than \
        `hive.compactor.delta.num.threshold`. Where the server refuses `dfs`, they are estimated from the number of files. \
        SHOW COMPACTIONS tells whether the last attempt failed.",
    safe: "Maintenance: a major compaction rewrites the data in the background, and readers are not disturbed.",
    check,
};

const DEFAULT_THRESHOLD: u64 = 10;

fn check(context: &Context) -> Findings {
    context
        .case
        .table_reads()
        .filter(|read| read.table.is_transactional())
        .filter_map(|read| finding(context, &read))
        .collect()
}

fn finding(context: &Context, read: &Read) -> Option<Finding> {
    let (table, settings) = (read.table, &context.case.settings);
    let threshold = settings.number(COMPACTION_THRESHOLD).unwrap_or(DEFAULT_THRESHOLD);
    let behind = read
        .sampled()
        .into_iter()
        .filter_map(|(name, storage)| Some((name, table.deltas(storage).filter(|&deltas| deltas > threshold)?)));
    let (partitions, deltas): (Vec<_>, Vec<_>) = behind.unzip();
    let (most, cost) = (
        *deltas.iter().max()?,
        deltas.iter().fold(0u64, |sum, count| sum.saturating_add(count.saturating_mul(FILE_COST))),
    );
    let failed = table
        .last_compaction
        .as_ref()
        .filter(|state| ["failed", "refused", "did not initiate", "attempted"].contains(&state.as_str()));
    let cause = match failed {
        Some(state) => format!("The last compaction's state is \"{state}\"; SHOW COMPACTIONS has the error."),
        None if table.storage.parameters.iter().any(|(name, value)| name.eq_ignore_ascii_case("no_auto_compaction") && value == "true") => "The table has automatic compaction switched off.".to_owned(),
        None => "Automatic compaction is behind, or does not run: see metastore.compactor.initiator.on and the worker threads.".to_owned(),
    };
    let severity =
        if most >= threshold.saturating_mul(10) || failed.is_some() { Severity::High } else { Severity::Medium };
    let place = if table.is_partitioned() { " in one partition" } else { "" };
    let finding = context.about(
        &table.name,
        severity,
        cost,
        format!("{}: {}{place} await compaction", table.name, text::counted(most, "delta")),
    );
    context
        .matters(cost)
        .then(|| finding.detail(cause).fix(compact(table, &partitions)).load_job(allow_compaction(table)))
}
