use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::evidence::settings::DYNAMIC_PRUNING;
use crate::evidence::settings::Engine;
use crate::rewrite::literal_bounds;
use crate::text;

pub const RULE: Rule = Rule {
    name: "partition-pruning-runtime",
    summary: "Partitions are restricted only through a join or subquery, and Hive does not prune them at run time.",
    why: "Without dynamic pruning the whole table is read, and the join then throws most of it away.",
    seen: "Every partition is read; the partition column is joined to a filtered table or compared with a subquery; and the \
        plan has no pruning event for the scan.",
    safe: "The setting keeps the rows. Literal bounds are conditional: a probe reads them from the other table, and they \
        hold only while that table's filtered rows stay within them, so `tune` leaves them to you.",
    check,
};

fn check(context: &Context) -> Findings {
    (0..context.query.scans.len()).filter_map(|scan| finding(context, scan)).collect()
}

fn finding(context: &Context, scan: usize) -> Option<Finding> {
    let read = context.case.read_of(&context.query.scans[scan].table)?;
    if read.partitions.len() < 2
        || !read.reads_all()
        || !context.matters(read.weight())
        || context.is_pruned_at_run_time(scan)
    {
        return None;
    }
    let conditions = context.partition_conditions(scan);
    let (block, conjunct, partner) = conditions.iter().find_map(|&(block, conjunct)| {
        let partner = literal_bounds::partner(context, scan, block, conjunct);
        (partner.is_some() || (conjunct.has_subquery() && conjunct.split("or").len() == 1))
            .then_some((block, conjunct, partner))
    })?;
    let off = context.case.settings.is_off(DYNAMIC_PRUNING) && context.case.settings.engine() == Some(Engine::Tez);
    let cause = if off {
        format!("{DYNAMIC_PRUNING} is off.")
    } else {
        "Hive prunes at run time only on Tez, and only by an equality on the column.".to_owned()
    };
    let bounds = match partner {
        Some(partner) => context.offer(literal_bounds::at(context, scan, &partner)),
        None => Fix::advice("Run the subquery first, and pass its value as a variable", &[]),
    };
    let name = &read.table.name;
    let message = format!(
        "{name}: reads all {}; they are restricted only at run time",
        text::counted(read.partitions.len() as u64, "partition")
    );
    let severity = context.severity_of(read.weight()).min(if off { Severity::High } else { Severity::Medium });
    let finding = context.about(name, severity, read.weight() / 2, message).at(context.site(block, conjunct.span));
    Some(finding.detail(cause).fix(off.then(|| context.switch_on(DYNAMIC_PRUNING))).fix(bounds))
}
