use itertools::Itertools;

use super::{Assumption, Context, Finding, Findings, Fix, Rule, Severity};
use crate::catalog::{Column, Transform};
use crate::query::{Filter, Scalar};
use crate::rewrite::hidden_partition;
use crate::syntax::token::squeeze;
use crate::text;

pub const RULE: Rule = Rule {
    name: "iceberg-pruning",
    summary: "A query's filters don't reach the hidden partitions of an Iceberg table.",
    why: "Iceberg prunes by comparisons of a partition's source column with constants. Under any function, even the one that \
        the table is partitioned by, every file is opened.",
    seen: "A filter reads a source column of the partition spec only through a function, or nothing filters or joins on any. \
        A bucket is pruned by an equality alone, so it does not count for the latter.",
    safe: "Same rows: the added bounds on a timestamp or date follow from a filter on its `to_date`, `year` or cast to date. \
        For any other function, and for a time kept as text, there is advice only.",
    check,
};

fn check(context: &Context) -> Findings {
    (0..context.query.scans.len()).filter_map(|scan| finding(context, scan)).collect()
}

/// Whether Iceberg can decide a condition from the values that a file has of this column.
fn prunes(condition: &Scalar, column: &str) -> bool {
    let condition = condition.unwrapped();
    let mut variable = condition.args.iter().filter(|arg| !arg.is_constant());
    match condition.operator() {
        Some("and") => condition.args.iter().any(|part| prunes(part, column)),
        Some("or") => condition.args.iter().all(|arm| prunes(arm, column)),
        Some(_) => variable.all(|arg| arg.column().is_some() && arg.name() == Some(column)),
        None => condition.column().is_some() && condition.name() == Some(column),
    }
}

fn finding(context: &Context, scan: usize) -> Option<Finding> {
    let read = context.case.read_of(&context.query.scans[scan].table).filter(|read| context.matters(read.weight()))?;
    let (table, filters) = (read.table, context.query.filters_on(scan));
    let spec = table.partition_spec().join(", ");
    let reads = |filter: &Filter, column: &Column| filter.columns().any(|name| name == column.name);
    let is_pruned =
        |column: &Column| filters.iter().any(|own| reads(own, column) && prunes(&own.predicate, &column.name));
    let sources = table
        .transforms()
        .filter(|(_, transform)| *transform != Transform::Bucket)
        .map(|(column, _)| column)
        .collect_vec();
    let hidden = sources.iter().filter(|column| !is_pruned(column));
    if let Some((column, filter)) =
        hidden.into_iter().find_map(|column| Some((column, filters.iter().find(|own| reads(own, column))?)))
    {
        let message = format!("{}: the filter on {} can't prune its partitions", table.name, column.name);
        let detail = format!(
            "It is partitioned by {spec}, and Iceberg sees no comparison of the bare column in {}.",
            text::clip(&squeeze(&filter.sql), 80)
        );
        let advice = || Fix::advice(format!("Compare {} itself with constants", column.name), &[Assumption::Untested]);
        let fix = hidden_partition::at(context, scan, &column.name).map_or_else(advice, |own| context.offer(own));
        let finding = context.about(&table.name, context.severity_of(read.weight()), read.weight(), message);
        return Some(finding.detail(detail).at(context.site(filter.block, filter.span)).fix(fix));
    }
    let is_named = |column: &&Column| {
        let conditions = context.query.blocks.iter().flat_map(|block| block.conditions());
        conditions.flat_map(Scalar::columns).any(|own| own.name() == Some(&column.name)) || is_pruned(column)
    };
    let is_whole = !sources.is_empty() && !sources.iter().any(is_named) && context.plan.has_job();
    let message = format!(
        "{}: reads all its partitions; nothing filters {}",
        table.name,
        sources.iter().map(|own| &own.name).unique().join(", ")
    );
    let finding = context.about(
        &table.name,
        context.severity_of(read.weight()).min(Severity::Medium),
        read.weight() / 2,
        message,
    );
    let detail =
        format!("It is partitioned by {spec}, and has {}, which grows with each load.", text::bytes(read.weight()));
    is_whole.then(|| {
        finding.detail(detail).fix(Fix::advice("Add a filter on the period that is meant", &[Assumption::Intent]))
    })
}
