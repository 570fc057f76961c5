use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::evidence::probe::{Coverage, Probe};
use crate::query::Block;
use crate::query::reshape::{add_to_where, fresh_name};
use crate::syntax::ast::{Expr, Kind, Query};
use crate::syntax::edit::{self, Edit};
use crate::syntax::{Span, quote};
use crate::text;

pub const RULE: Rule = Rule {
    name: "not-in-subquery",
    summary: "NOT IN returns no rows at all once its subquery gives a NULL.",
    why: "That is how SQL defines it, and it happens silently. Hive also adds a pass that counts the NULLs.",
    seen: "A NOT IN has a subquery that does not filter out NULL. It is `high` if a probe finds one, and `low` if it finds none. Size plays no part.",
    safe: "Changes rows: NOT EXISTS ignores the subquery's NULLs, and keeps outer rows whose own value is NULL.",
    check,
};

fn check(context: &Context) -> Findings {
    let blocks = context.model.blocks.iter().enumerate();
    blocks
        .flat_map(|(index, block)| block.select.exprs().filter_map(move |expr| finding(context, index, expr)))
        .collect()
}

fn finding(context: &Context, outer: usize, expr: &Expr) -> Option<Finding> {
    let (query, tested) = match (&expr.kind, expr.args.first().map(Expr::unwrapped)) {
        (Kind::Subquery("not in", query), Some(_)) => (query, &expr.args[0]),
        (Kind::Operator(not), Some(Expr { kind: Kind::Subquery("in", query), args, .. })) if not == "not" => {
            (query, args.first()?)
        }
        _ => return None,
    };
    let inner = context.model.blocks.iter().position(|block| std::ptr::eq(block.query, &**query))?;
    let mut traced = context.model.trace_output(inner, 0);
    traced.retain(|traced| !traced.partial);
    let filters = |scan| context.model.filters_on(scan);
    let excluded = |traced: &crate::query::Traced| {
        !traced.past_outer_join
            && filters(traced.scan).any(|filter| {
                filter.expr.rejects_null() && filter.columns().all(|column| quote::name(column) == traced.sql)
            })
    };
    if query.terms.len() == 1 && !traced.is_empty() && traced.iter().all(excluded) {
        return None;
    }
    let counted =
        traced.iter().exactly_one().ok().filter(|traced| query.terms.len() == 1 && !traced.past_outer_join).and_then(
            |traced| {
                let filters = filters(traced.scan)
                    .map(|filter| filter.sql.clone())
                    .chain([format!("({}) IS NULL", traced.sql)])
                    .unique()
                    .collect();
                let table = context.model.scans[traced.scan].table.clone();
                context.ask(&Probe {
                    purpose: format!("NULLs in {}", traced.sql),
                    table,
                    select: "count(*)".to_owned(),
                    filters,
                    ..Probe::default()
                })
            },
        );
    let (severity, evidence) = match counted.and_then(|result| Some((result.number(0)?, &result.coverage))) {
        Some((nulls @ 1.., _)) => {
            (Severity::High, format!("The subquery's table has {} there.", text::counted(nulls as u64, "NULL")))
        }
        Some((_, Coverage::Complete)) => (Severity::Low, "It gives no NULL today.".to_owned()),
        _ => (Severity::Medium, "Nothing keeps NULL out of the subquery.".to_owned()),
    };
    let fix = Fix::edit("Use NOT EXISTS", Safety::ChangesRows, not_exists(context, outer, inner, expr, tested, query));
    let fix =
        fix.note("A NULL in the subquery no longer empties the result, and rows whose own value is NULL are kept.");
    let finding =
        Finding::new(severity, context.total_weight() / 10, "NOT IN returns no rows if its subquery gives a NULL");
    Some(finding.detail(evidence).at(context.site(outer, expr.span)).fix(fix))
}

fn not_exists(
    context: &Context,
    outer: usize,
    inner: usize,
    whole: &Expr,
    tested: &Expr,
    query: &Query,
) -> Option<String> {
    let (outer, inner) = (&context.model.blocks[outer], &context.model.blocks[inner]);
    let is_conjunct = outer.select.conjuncts().iter().any(|conjunct| conjunct.unwrapped().span == whole.span);
    let tested = qualified(context, outer, tested)
        .filter(|_| is_conjunct && outer.view.is_none() && inner.outputs.len() == 1)?;
    let mut edits = vec![
        Edit::replace(Span::new(whole.span.start, query.span.start), "NOT EXISTS ("),
        Edit::replace(Span::new(query.span.end, whole.span.end), ")"),
    ];
    let shadows =
        inner.select.sources().iter().any(|source| outer.select.sources().iter().any(|own| own.alias == source.alias));
    let item = inner.select.items.first()?;
    if query.terms.len() == 1
        && query.with.is_none()
        && query.limit.is_none()
        && inner.select.group_by.is_none()
        && item.expr.is_row_local()
        && !shadows
    {
        let condition = format!("{} = {tested}", qualified(context, inner, &item.expr)?);
        edits.splice(1..1, add_to_where(inner, &[condition])?);
        edits.push(Edit::replace(item.span, "1"));
    } else {
        let (alias, column) = (fresh_name(outer.text, "excluded"), quote::name(&inner.outputs[0].name));
        edits[0].text += "SELECT 1 FROM (";
        edits[1].text = format!(") {alias} WHERE {alias}.{column} = {tested})");
    }
    context.edited(edits)
}

/// With each column's source named, so that the other query's columns can't capture it.
fn qualified(context: &Context, block: &Block, expr: &Expr) -> Option<String> {
    let written =
        context.written(expr.span).filter(|written| *written == expr.span.of(block.text) || !written.contains("${"))?;
    let mut edits = Vec::new();
    for name in expr.walk() {
        if let Kind::Name(parts) = &name.kind
            && let (slot, 1) = block.resolve(parts)?
        {
            edits.push(Edit::insert(
                name.span.start - expr.span.start,
                format!("{}.", quote::name(&block.select.sources()[slot.source].alias)),
            ));
        }
    }
    let text = edit::apply(written, &edits)?;
    match expr.kind {
        Kind::Brackets if expr.args.len() > 1 => None,
        Kind::Operator(_) => Some(format!("({text})")),
        _ => Some(text),
    }
}
