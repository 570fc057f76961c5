use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::plan::Kind;
use crate::query::lift::Lift;
use crate::query::reshape::break_like;
use crate::syntax::ast::Expr;
use crate::syntax::edit::Edit;
use crate::text;

pub const RULE: Rule = Rule {
    name: "count-distinct",
    summary: "A count(DISTINCT) sends every value through one task.",
    why: "With no GROUP BY there is one reducer, however large the cluster.",
    seen: "The plan has a DISTINCT aggregate behind a shuffle with no partition columns. Where Hive has split it into two stages itself, it is left alone.",
    safe: "Same rows: a first stage groups by the value in parallel, and a second counts the groups. NULL is counted in neither form.",
    check,
};

const SETTING: &str = "hive.optimize.countdistinct";

fn check(context: &Context) -> Findings {
    let (plan, blocks) = (context.plan, &context.model.blocks);
    let candidates = (0..blocks.len())
        .filter(|&block| blocks[block].select.group_by.is_none() && blocks[block].select.exprs().any(Expr::is_distinct))
        .collect_vec();
    let finding = |(index, group): (usize, &crate::plan::Operator)| {
        let &input = group.inputs.first().filter(|&&input| {
            plan.operators[input].kind() == Kind::ReduceSink
                && plan.operators[input].text("Map-reduce partition columns").is_none()
        })?;
        let sent = plan.sized(input)?;
        let bytes = sent.bytes().filter(|&bytes| {
            context.matters(bytes) && group.list("aggregations").iter().any(|call| call.contains("DISTINCT"))
        })?;
        let tables = plan.tables_behind(index);
        let reads_them = |block: &usize| {
            candidates.len() == 1
                || context.model.scans.iter().any(|scan| scan.block == *block && tables.contains(&scan.table))
        };
        let block = candidates.iter().copied().find(reads_them);
        let span = block
            .and_then(|block| context.site(block, blocks[block].select.exprs().find(|expr| expr.is_distinct())?.span));
        let off = context.case.settings.is(SETTING, "false") && context.case.settings.engine() == Some("Tez");
        let finding = Finding::new(Severity::Medium, bytes, "count(DISTINCT) runs in a single task").detail(format!(
            "About {} rows ({}) go to one reducer.",
            text::compact(sent.rows()?),
            text::bytes(bytes)
        ));
        let rewrite = block.map_or(Fix::advice(TITLE, Safety::SameRows), |block| two_stages(context, block));
        Some(finding.at(span).on(index).fix(rewrite).fix(off.then(|| context.set(SETTING, "true"))))
    };
    plan.of_kind(Kind::GroupBy).filter_map(finding).collect()
}

const TITLE: &str = "Group by the counted value first, then count the groups";

pub(super) fn two_stages(context: &Context, block: usize) -> Fix {
    Fix::edit(TITLE, Safety::SameRows, rewritten(context, block))
}

fn rewritten(context: &Context, index: usize) -> Option<String> {
    let block = &context.model.blocks[index];
    let mut lift = Lift::new(block).filter(|_| {
        context.model.is_editable_once(index) && !block.select.grouping_sets && !context.has_unknown_aggregate(index)
    })?;
    let counted = block.select.exprs().find(|expr| expr.is_distinct())?;
    let [value] = counted.args.as_slice() else { return None };
    let keys = block.select.group_keys().iter().chain([value]).collect_vec();
    if keys.iter().any(|key| !key.is_row_local() || key.is_constant() || key.span.of(block.text).contains("${")) {
        return None;
    }
    let grouped = keys
        .iter()
        .map(|key| Some((lift.column(key, context.written(key.span)?), context.written(key.span)?)))
        .collect::<Option<Vec<_>>>()?;
    let mut edits = lift.replace(|lift, expr| {
        if !expr.is_aggregate() {
            return Ok(lift.find(expr));
        }
        let written = context.written(expr.span).ok_or(())?;
        let partial = |lift: &mut Lift| lift.column(expr, written);
        let summed = || expr.args.first().and_then(|arg| context.base_column(index, arg)).map(|(_, column)| column);
        Ok(Some(match expr.function().unwrap_or_default() {
            "count" if expr.is_distinct() && expr.args.len() == 1 && lift.find(&expr.args[0]) == lift.find(value) => {
                format!("count({})", lift.find(value).ok_or(())?)
            }
            _ if expr.is_distinct() => return Err(()),
            "count" => format!("coalesce(sum({}), 0)", partial(lift)),
            extreme @ ("min" | "max") => format!("{extreme}({})", partial(lift)),
            "sum" => {
                match summed().ok_or(())?.data_type.strip_prefix("decimal(").and_then(|sizes| sizes.split_once(',')) {
                    // Each sum adds ten digits to a decimal's type. Without that room a partial sum could overflow
                    // to NULL, and the second stage would skip it.
                    Some((digits, scale)) => {
                        let digits = digits.parse::<u8>().ok().filter(|&digits| digits <= 28).ok_or(())?;
                        format!("CAST(sum({}) AS decimal({},{scale})", partial(lift), digits + 10)
                    }
                    None => format!("sum({})", partial(lift)),
                }
            }
            _ => return Err(()),
        }))
    })?;
    let (span, line) = (lift.span, break_like(block.text, lift.span.start));
    let group_by = grouped.iter().unique_by(|(name, _)| name).map(|(_, written)| written).join(", ");
    edits.push(Edit::insert(span.start, format!("FROM (SELECT {}{line}", lift.select_list())));
    edits.push(Edit::insert(span.end, format!("{line}GROUP BY {group_by}) per_value")));
    context.edited(edits)
}
