use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::evidence::Read;
use crate::evidence::settings::{DYNAMIC_PRUNING, Engine};
use crate::query::Scalar;
use crate::rewrite::literal_bounds;
use crate::syntax::ast::Join;
use crate::text;

pub const RULE: Rule = Rule {
    name: "partition-pruning-runtime",
    summary: "Partitions are restricted only through a join or subquery, so Hive plans them all, and may read them all.",
    why: "Without dynamic pruning the whole table is read, and the join then throws most of it away. With it, Hive still \
        fetches each partition and its statistics, which can take longer than the job.",
    seen: "Every partition is planned, and the partition column is joined to a filtered table or compared with a subquery. \
        The plan has no pruning event for the scan, or there are 300 partitions and the filter is a calendar's fixed period. \
        Or it is joined by other keys to a table whose days are bounded, and a probe finds no match on one side of those days.",
    safe: "The setting keeps the rows. Literal bounds are conditional: a probe reads them from the other table, and they \
        hold only while that table's filtered rows stay within them. `tune` takes those of a fixed period, and leaves any \
        others to you. A bound that is carried over from another table holds while no row arrives on the wrong side of its match.",
    check,
};

/// From here on, planning the partitions takes about a second.
const MANY_PARTITIONS: usize = 300;

fn check(context: &Context) -> Findings {
    let finding = |scan: usize| {
        let read = context.case.read_of(&context.query.scans[scan].table)?;
        if read.partitions.len() < 2 || !read.reads_all() {
            return None;
        }
        let is_read_whole = context.matters(read.weight()) && !context.is_pruned_at_run_time(scan);
        let by_its_days = if is_read_whole { read_whole(context, scan, &read) } else { planned_whole(context, &read) };
        by_its_days.or_else(|| joined_by_key(context, &read))
    };
    (0..context.query.scans.len()).filter_map(finding).unique_by(|own| (own.span, own.message.clone())).collect()
}

fn read_whole(context: &Context, scan: usize, read: &Read) -> Option<Finding> {
    let name = &read.table.name;
    let restriction = context.partition_conditions(scan).iter().find(|&&(block, conjunct)| {
        (conjunct.has_subquery() && conjunct.split("or").len() == 1) || joins_filtered(context, scan, block, conjunct)
    });
    let is_linked = literal_bounds::follows_a_period(context, name).is_some();
    if restriction.is_none() && !is_linked {
        return None;
    }
    let off = context.case.settings.is_off(DYNAMIC_PRUNING) && context.case.settings.engine() == Some(Engine::Tez);
    let cause = if off {
        format!("{DYNAMIC_PRUNING} is off.")
    } else {
        "Hive prunes at run time only on Tez, and only by an equality on the column.".to_owned()
    };
    let bounds = match restriction.is_some_and(|(_, conjunct)| conjunct.has_subquery()) && !is_linked {
        true => Fix::advice("Run the subquery first, and pass its value as a variable", &[]),
        false => context.offer(literal_bounds::on(context, name)),
    };
    let message = format!("{name}: reads all {}; they are restricted only at run time", partitions(read));
    let severity = context.severity_of(read.weight()).min(if off { Severity::High } else { Severity::Medium });
    let site = restriction.and_then(|&(block, conjunct)| context.site(block, conjunct.span));
    let finding = context.about(name, severity, read.weight() / 2, message).at(site);
    Some(finding.detail(cause).fix(off.then(|| context.switch_on(DYNAMIC_PRUNING))).fix(bounds))
}

/// That costs by the partition, however small the table is.
fn planned_whole(context: &Context, read: &Read) -> Option<Finding> {
    let name = &read.table.name;
    if read.partitions.len() < MANY_PARTITIONS || !literal_bounds::follows_a_period(context, name)? {
        return None;
    }
    let message = format!("{name}: plans all {}, though a calendar restricts them", partitions(read));
    let finding = context.about(name, Severity::Low, 0, message);
    let detail = "Hive fetches each partition and its statistics before the join can prune any.";
    Some(finding.detail(detail).fix(context.offer(literal_bounds::on(context, name))))
}

fn joined_by_key(context: &Context, read: &Read) -> Option<Finding> {
    let (name, matters) = (&read.table.name, context.matters(read.weight()));
    let bounds = (matters || read.partitions.len() >= MANY_PARTITIONS)
        .then(|| literal_bounds::from_a_partner(context, name))??;
    let reason = bounds.reason.clone()?;
    let cost = (read.weight() as f64 * bounds.reach.spares.unwrap_or(0.9)) as u64;
    let message = format!("{name}: reads all {}, though {}", partitions(read), reason.message);
    let finding = context.about(name, context.severity_of(cost), cost, message);
    let detail = "Hive prunes by a join only if that is on the partition column. A probe has compared the days of the rows that match.";
    Some(finding.at(reason.span.and_then(|span| context.in_script(span))).detail(detail).fix(context.offer(bounds)))
}

fn partitions(read: &Read) -> String {
    text::counted(read.partitions.len() as u64, "partition")
}

/// Whether a condition joins a scan to a filtered table, and rows without a match are dropped.
fn joins_filtered<'a>(context: &Context<'a>, scan: usize, block: usize, conjunct: &Scalar<'a>) -> bool {
    let keeps_unmatched = context.query.blocks[block].sources().iter().any(|source| {
        !matches!(source.join, Join::Inner | Join::Semi)
            && source.on.as_ref().is_some_and(|on| on.span.contains(conjunct.span))
    });
    let scan_of = |side| context.base_column(block, side).map(|(scan, _)| scan);
    let is_filtered = |other: usize| other != scan && !context.query.filters_on(other).is_empty();
    let mut sides = conjunct.equated();
    !keeps_unmatched
        && sides.any(|(ours, theirs)| scan_of(ours) == Some(scan) && scan_of(theirs).is_some_and(is_filtered))
}
