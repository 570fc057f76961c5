use super::{Context, Finding, Findings, Rule, Severity};
use crate::catalog::partition;
use crate::evidence::Read;
use crate::evidence::probe::Probe;
use crate::evidence::settings::ANSWERS_FROM_STATISTICS;
use crate::plan::Kind;
use crate::rewrite::settings;
use crate::text;

pub const RULE: Rule = Rule {
    name: "count-from-stats",
    summary: "An aggregate is answered from statistics, without reading the table.",
    why: "If files were added or removed behind Hive's back, the answer is simply wrong, and nothing says so.",
    seen: "The plan of an aggregate has no scan. It is `high` where a probe counts other rows, at least `medium` \
        where the files disagree with the metastore, `low` otherwise, and gone once a probe agrees.",
    safe: "Changes rows: with the setting off Hive counts for real, which corrects a stale answer. ANALYZE mends it for everyone.",
    check,
};

fn check(context: &Context) -> Findings {
    let scans = context.case.plan.of_kind(Kind::TableScan).next().is_some();
    let aggregates =
        context.query.blocks.iter().any(|block| {
            block.aggregates() && block.query.limit.is_none_or(|limit| !limit.of(block.text).ends_with(" 0"))
        });
    if scans || !aggregates || !context.case.settings.is_on(ANSWERS_FROM_STATISTICS) {
        return Findings::default();
    }
    context.case.table_reads().filter_map(|read| finding(context, &read)).collect()
}

fn finding<'a>(context: &Context<'a>, read: &Read<'a>) -> Option<Finding> {
    let name = &read.table.name;
    let sampled = read.sampled();
    // Only what was looked at has an exact count to hold the probe against.
    let looked_at: Vec<String> = sampled.iter().filter_map(|(name, _)| Some((*name)?.to_owned())).collect();
    let believed = sampled.iter().try_fold(0u64, |sum, (_, storage)| sum.checked_add(storage.number("numRows")?))?;
    let probe = Probe {
        purpose: "the true row count".to_owned(),
        table: name.clone(),
        select: "count(*)".to_owned(),
        filters: Vec::from_iter((!looked_at.is_empty()).then(|| partition::predicate(read.table, &looked_at))),
        ..Probe::default()
    };
    let counted = (!sampled.is_empty()).then(|| context.ask_of_all_rows(&probe))?;
    let files = sampled.iter().find_map(|(_, storage)| storage.disagreement());
    let (severity, evidence) = match (counted.and_then(|result| result.number(0)), files) {
        (Some(rows), _) if rows as u64 == believed => return None,
        (Some(rows), _) => (
            Severity::High,
            format!(
                "They say {}, and a real count gives {}.",
                text::counted(believed, "row"),
                text::grouped(rows as u64)
            ),
        ),
        // A transactional table keeps old files for a while after a rewrite.
        (None, Some((believed, found))) => (
            if read.table.is_transactional() && found > believed { Severity::Medium } else { Severity::High },
            format!("They describe {}, but {} is on disk.", text::bytes(believed), text::bytes(found)),
        ),
        (None, None) => (Severity::Low, "Nothing shows that they are stale; a probe counts for real.".to_owned()),
    };
    let stale = if severity == Severity::High { "stale " } else { "" };
    let finding = context.about(
        name,
        severity,
        read.weight(),
        format!("the answer comes from {stale}statistics of {name}, not from its rows"),
    );
    let off =
        settings::set(context, format!("Set {ANSWERS_FROM_STATISTICS}=false"), &[(ANSWERS_FROM_STATISTICS.0, "false")]);
    let off = context.offer(off.changing_rows("The answer becomes the true one, and the table is read."));
    Some(
        finding
            .detail(evidence)
            .fix(off)
            .fix(context.analyze(read, |_| false))
            .load_job(context.analyze_after_load(read.table)),
    )
}
