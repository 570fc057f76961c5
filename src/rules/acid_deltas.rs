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
        `hive.compactor.delta.num.threshold`. Where the server refuses `dfs`, many small files only suggest them, and it is `low`. \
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
    let behind = read.sampled().into_iter().filter_map(|(name, storage)| {
        Some((name, table.possible_deltas(storage).filter(|&deltas| deltas > threshold)?))
    });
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
    let is_counted = read.sampled().iter().any(|(_, storage)| table.deltas(storage) == Some(most));
    let place = if table.is_partitioned() { " in one partition" } else { "" };
    let (severity, message) = match () {
        _ if !is_counted => {
            let files = read.sampled().iter().filter_map(|(_, storage)| storage.files()).max()?;
            let severity = if failed.is_some() { Severity::Medium } else { Severity::Low };
            (severity, format!("{}{place} may be deltas that await compaction", text::counted(files, "small file")))
        }
        _ => {
            let is_grave = most >= threshold.saturating_mul(10) || failed.is_some();
            let severity = if is_grave { Severity::High } else { Severity::Medium };
            (severity, format!("{}{place} await compaction", text::counted(most, "delta")))
        }
    };
    let unlisted = "Its folders could not be listed, so they may also be the files of one write.".to_owned();
    let cause = if is_counted || failed.is_some() { cause } else { unlisted };
    let finding = context.about(&table.name, severity, cost, format!("{}: {message}", table.name));
    context
        .matters(cost)
        .then(|| finding.detail(cause).fix(compact(table, &partitions)).load_job(allow_compaction(table)))
}
