use itertools::Itertools;

use super::pruning::has_subquery;
use super::{Condition, Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::catalog::Column;
use crate::evidence::probe::{Coverage, Probe};
use crate::syntax::ast::{Expr, Join};
use crate::syntax::quote;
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

const SETTING: &str = "hive.tez.dynamic.partition.pruning";

/// The other side of a join on a partition column.
struct Partner<'a> {
    column: &'a Column,
    scan: usize,
    key: &'a Column,
    /// No window, LIMIT or aggregate lies between our scan and the join.
    direct: bool,
}

fn check(context: &Context) -> Findings {
    (0..context.model.scans.len()).filter_map(|scan| finding(context, scan)).collect()
}

fn finding(context: &Context, scan: usize) -> Option<Finding> {
    let read = context.case.read_of(&context.model.scans[scan].table)?;
    if read.partitions.len() < 2
        || !read.reads_all()
        || !context.matters(read.weight())
        || context.is_pruned_at_run_time(scan)
    {
        return None;
    }
    let conditions = context.partition_conditions(scan);
    let (block, conjunct, partner) = conditions.iter().find_map(|&(block, conjunct)| {
        let partner = partner(context, scan, block, conjunct);
        (partner.is_some() || (has_subquery(conjunct) && conjunct.split("or").len() == 1))
            .then_some((block, conjunct, partner))
    })?;
    let off = context.case.settings.is(SETTING, "false") && context.case.settings.engine() == Some("Tez");
    let cause = if off {
        format!("{SETTING} is off.")
    } else {
        "Hive prunes at run time only on Tez, and only by an equality on the column.".to_owned()
    };
    let bounds = match partner {
        Some(partner) => bounds(context, scan, &partner),
        None => Fix::advice("Run the subquery first, and pass its value as a variable", Safety::SameRows),
    };
    let name = &read.table.name;
    let message = format!(
        "{name}: reads all {}; they are restricted only at run time",
        text::counted(read.partitions.len() as u64, "partition")
    );
    let severity = context.severity_of(read.weight()).min(if off { Severity::High } else { Severity::Medium });
    let finding = context.about(name, severity, read.weight() / 2, message).at(context.site(block, conjunct.span));
    Some(finding.detail(cause).fix(off.then(|| context.set(SETTING, "true"))).fix(bounds))
}

fn partner<'a>(context: &Context<'a>, scan: usize, block: usize, conjunct: &Expr) -> Option<Partner<'a>> {
    let own = &context.model.blocks[block];
    let (Some("="), [left, right]) = (conjunct.unwrapped().operator(), conjunct.unwrapped().args.as_slice()) else {
        return None;
    };
    [(left, right), (right, left)].into_iter().find_map(|(ours, theirs)| {
        let (_, column) = context.base_column(block, ours).filter(|(traced, _)| *traced == scan)?;
        let (other, key) = context.base_column(block, theirs).filter(|(other, _)| *other != scan)?;
        // Rows that an outer or anti join keeps without a match can't be skipped.
        let drops_unmatched = own.select.sources().iter().all(|source| {
            !source.conjuncts().iter().any(|on| on.span == conjunct.span)
                || matches!(source.join, Join::Inner | Join::Semi)
        });
        let direct = context.model.trace(block, ours).iter().all(|path| !path.past_barrier && !path.past_aggregation);
        (drops_unmatched && context.model.filters_on(other).next().is_some()).then_some(Partner {
            column,
            scan: other,
            key,
            direct,
        })
    })
}

fn bounds(context: &Context, scan: usize, partner: &Partner) -> Fix {
    let Partner { column, key, direct, .. } = partner;
    let advice = Fix::advice(format!("Add literal bounds on {}", column.name), Safety::Conditional);
    // Other types order their values otherwise.
    if !direct || (column.data_type != key.data_type && !(column.is_integer() && key.is_integer())) {
        return advice;
    }
    let (table, key) = (&context.model.scans[partner.scan].table, quote::name(&key.name));
    let probe = Probe {
        purpose: format!("the range of {key}"),
        table: table.clone(),
        select: format!("min({key}), max({key})"),
        filters: context.model.filters_on(partner.scan).map(|filter| filter.sql.clone()).unique().collect(),
        ..Probe::default()
    };
    let range = context
        .ask(&probe)
        .filter(|result| result.coverage == Coverage::Complete)
        .and_then(|result| result.rows.first());
    let Some([Some(least), Some(greatest)]) = range.map(Vec::as_slice) else {
        return advice.note("A probe finds the bounds.");
    };
    let between = format!(
        "BETWEEN {} AND {}",
        quote::literal(least, &column.data_type),
        quote::literal(greatest, &column.data_type)
    );
    let condition = |prefix: &str| format!("{prefix}{} {between}", quote::name(&column.name));
    let script = context.restrict_scan(scan, |prefix| vec![condition(prefix)]).and_then(|edits| context.edited(edits));
    let fact = format!(
        "{key} stays {} in the rows of {table} that the query takes",
        between.replace("BETWEEN", "between").replace(" AND ", " and ")
    );
    Fix {
        condition: Some(Condition { fact, probe, held_on: Some(Coverage::Complete) }),
        manual: true,
        ..Fix::edit(format!("Add {}", condition("")), Safety::Conditional, script)
    }
}
