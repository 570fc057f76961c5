use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::plan::Kind;
use crate::plan::names::without_types;
use crate::query::reshape::{break_like, fresh_name, from_and_where, has_lateral_view, spell_out_stars};
use crate::syntax::ast::{self, Expr};
use crate::syntax::edit::Edit;
use crate::text;

pub const RULE: Rule = Rule {
    name: "single-task-window",
    summary: "A window with no PARTITION BY sends every row through one task.",
    why: "The whole input is one partition, which one reducer sorts and buffers.",
    seen: "A window operator is fed by a shuffle on a constant. Rows that were aggregated first count only once they are measured.",
    safe: "Same rows: a plain aggregate OVER () becomes a one-row subquery that is joined to each row. The input is then read \
        twice, so this is offered only where it gives the same rows each time, and not for avg() of a bigint, whose two \
        forms overflow differently. A numbering of all rows has no parallel form.",
    check,
};

fn is_whole(expr: &Expr) -> bool {
    expr.window().is_some_and(|window| {
        window.partition_by.iter().all(Expr::is_constant) && (!window.qualified || !window.order_by.is_empty())
    })
}

fn check(context: &Context) -> Findings {
    let (plan, blocks) = (context.plan, &context.model.blocks);
    let block = (0..blocks.len()).filter(|&block| blocks[block].select.exprs().any(is_whole)).exactly_one().ok();
    let finding = |(index, _)| {
        let shuffle =
            plan.upstream(index).into_iter().find(|&input| plan.operators[input].kind() == Kind::ReduceSink)?;
        let columns = without_types(plan.operators[shuffle].text("Map-reduce partition columns")?);
        let is_constant = columns.iter().all(|column| column.parse::<i64>().is_ok() || column.starts_with('\''));
        let (rows, bytes) = context
            .single_task_input(shuffle)
            .filter(|_| is_constant && !plan.operators[shuffle].attributes.contains_key("TopN Hash Memory Usage"))?;
        let span =
            block.and_then(|block| context.site(block, blocks[block].select.exprs().find(|expr| is_whole(expr))?.span));
        let fix = match block.and_then(|block| joined_aggregate(context, block)) {
            Some(script) => {
                Fix::edit("Compute the aggregate once, and join it to each row", Safety::SameRows, Some(script))
            }
            None => Fix::advice("Give the window a PARTITION BY, or aggregate before it", Safety::ChangesRows),
        };
        let finding = Finding::new(Severity::Medium, bytes, "a window without PARTITION BY runs in a single task");
        Some(
            finding
                .detail(format!("About {} rows ({}) go to one reducer.", text::compact(rows), text::bytes(bytes)))
                .at(span)
                .on(index)
                .fix(fix),
        )
    };
    plan.of_kind(Kind::Window).filter_map(finding).collect()
}

fn joined_aggregate(context: &Context, index: usize) -> Option<String> {
    let block = &context.model.blocks[index];
    let is_plain = |expr: &Expr| {
        let framed = expr.window().is_some_and(|window| window.qualified || !window.order_by.is_empty());
        !framed
            && !context.may_overflow_as_sum(index, expr)
            && matches!(expr.function(), Some("sum" | "count" | "min" | "max" | "avg"))
            && expr.args.iter().all(|arg| arg.is_row_local() || matches!(arg.kind, ast::Kind::Star(None)))
    };
    let items = block
        .select
        .items
        .iter()
        .flat_map(|item| item.expr.walk().filter(|expr| is_whole(expr)).map(move |call| (item, call)))
        .collect_vec();
    let all_listed = items.len() == block.select.exprs().filter(|expr| is_whole(expr)).count();
    if !context.is_repeatable()
        || !all_listed
        || block.select.group_by.is_some()
        || has_lateral_view(block.select)
        || !context.model.is_editable_once(index)
        || !items.iter().all(|(item, call)| item.alias.is_some() && is_plain(call))
    {
        return None;
    }
    let (source, from) = (from_and_where(block)?, block.select.from.as_ref()?.span);
    let (alias, mut edits, mut totals) = (fresh_name(block.text, "totals"), spell_out_stars(block, 0)?, Vec::new());
    for (number, (_, call)) in items.iter().enumerate() {
        let name = fresh_name(block.text, &format!("total{}", number + 1));
        let over =
            crate::syntax::token::significant(call.span.of(block.text)).filter(|token| token.is("over")).last()?;
        totals.push(format!(
            "{} AS {name}",
            context.written(crate::syntax::Span::new(call.span.start, call.span.start + over.span.start))?.trim_end()
        ));
        edits.push(Edit::replace(call.span, format!("{alias}.{name}")));
    }
    let line = break_like(block.text, from.start);
    edits.push(Edit::insert(
        from.end,
        format!("{line}CROSS JOIN (SELECT {} {}) {alias}", totals.join(", "), context.written(source)?),
    ));
    context.edited(edits)
}
