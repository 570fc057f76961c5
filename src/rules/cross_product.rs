use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::plan::{Kind, Operator, Plan};
use crate::query::lift::Lift;
use crate::query::reshape::break_like;
use crate::syntax::Span;
use crate::syntax::ast::{self, Expr, Join};
use crate::syntax::edit::Edit;
use crate::text;

pub const RULE: Rule = Rule {
    name: "cross-product",
    summary: "A join has no key, so every row meets every row.",
    why: "Hive joins on equalities alone. An OR or a range is tested only after the full product is made.",
    seen: "The plan has a join without keys, and neither side is a single row as that of a scalar subquery is. It is `medium` from a million pairs and `high` from a billion.",
    safe: "Same rows: an inner join on an OR of equalities becomes a UNION ALL of one join per arm. Each later branch leaves \
        out the pairs that an earlier arm matched, so a pair that matches both still appears once. Hive may write a union's \
        branches into subfolders, which other engines can skip, so in a statement that writes `tune` leaves this to you.",
    check,
};

fn check(context: &Context) -> Findings {
    let plan = context.plan;
    let mut ors = or_joins(context).into_iter();
    let mut single_row = Vec::new();
    for operator in &plan.operators {
        single_row.push(is_single_row(plan, operator, &single_row));
    }
    let finding = |(index, join): (usize, &Operator)| {
        let keyless = (0..join.inputs.len()).all(|side| context.names.keys(join, side).is_empty());
        if !join.is_join() || join.kind() == Kind::LogicalJoin || join.inputs.len() < 2 || !keyless {
            return None;
        }
        let mut many = join
            .inputs
            .iter()
            .filter(|&&input| !single_row[input])
            .map(|&input| plan.sized(input))
            .collect::<Option<Vec<_>>>()?;
        // Before Hive 4 a scalar subquery, its count and the outer rows meet in one join.
        many.sort_by_key(|side| std::cmp::Reverse(side.rows()));
        many.truncate(many.len().saturating_sub(join.inputs.iter().filter(|&&input| counts_rows(plan, input)).count()));
        let pairs = many.iter().fold(1u64, |pairs, side| pairs.saturating_mul(side.rows().unwrap_or(1)));
        let bytes = pairs.saturating_mul(
            many.iter().filter_map(|side| Some(side.bytes()? / side.rows()?.max(1))).fold(0, u64::saturating_add),
        );
        if many.len() < 2 || !context.matters(bytes) {
            return None;
        }
        let fewest = many.iter().filter_map(|side| side.rows()).min()?;
        let severity = match pairs {
            _ if fewest <= 1 => Severity::Low,
            1_000_000_000.. => Severity::High,
            1_000_000.. => Severity::Medium,
            _ => Severity::Low,
        };
        let sides = many.iter().map(|side| text::compact(side.rows().unwrap_or(0))).join(" × ");
        let finding = Finding::new(severity, bytes, format!("a join without keys pairs {sides} rows")).on(index);
        Some(match ors.next() {
            Some((block, or)) => finding
                .detail("Its condition is an OR, which Hive can't join on.")
                .at(context.site(block, or.span))
                .fix(union_of_arms(context, block, or)),
            None => finding
                .detail(format!("About {} pairs are made before any condition is tested.", text::compact(pairs)))
                .fix(Fix::advice(
                    "Add the missing equality; for a range, one on a coarse bucket such as the day",
                    Safety::ChangesRows,
                )),
        })
    };
    plan.indexed().filter_map(finding).collect()
}

/// `earlier` has the answer for each operator before this one.
fn is_single_row(plan: &Plan, operator: &Operator, earlier: &[bool]) -> bool {
    let keys = operator.text("keys").map(crate::plan::names::without_types).unwrap_or_default();
    match operator.kind() {
        Kind::GroupBy if keys.iter().all(|key| *key == "true") => true,
        Kind::Limit if operator.text("Number of rows") == Some("1") => true,
        Kind::TableScan => operator.text("alias") == Some("_dummy_table"),
        _ if operator.name.contains("UDTF") || operator.name.contains("Union") => false,
        // A scalar subquery's rows are counted first, to refuse a second one.
        _ if operator.is_join() && operator.inputs.iter().any(|&input| counts_rows(plan, input)) => true,
        _ => !operator.inputs.is_empty() && operator.inputs.iter().all(|&input| earlier[input]),
    }
}

fn counts_rows(plan: &Plan, index: usize) -> bool {
    let chain = std::iter::successors(Some(&plan.operators[index]), |operator| {
        operator.inputs.iter().exactly_one().ok().map(|&input| &plan.operators[input])
    });
    chain
        .take(4)
        .any(|operator| operator.text("predicate").is_some_and(|predicate| predicate.contains("sq_count_check")))
}

/// The ORs of equalities by which a source is joined that has no key besides.
fn or_joins<'a>(context: &Context<'a>) -> Vec<(usize, &'a Expr)> {
    let mut found = Vec::new();
    for (index, block) in context.model.blocks.iter().enumerate() {
        for (position, source) in block
            .select
            .sources()
            .iter()
            .enumerate()
            .skip(1)
            .filter(|(position, _)| block.equalities(*position).is_empty())
        {
            let has_key =
                |arm: &&'a Expr| arm.split("and").into_iter().any(|part| block.equality(part, position).is_some());
            let conjuncts = source.conjuncts().into_iter().chain(block.select.conjuncts());
            found.extend(
                conjuncts
                    .filter(|or| or.split("or").len() > 1 && or.split("or").iter().all(has_key))
                    .take(1)
                    .map(|or| (index, or)),
            );
        }
    }
    found
}

fn union_of_arms(context: &Context, block: usize, or: &Expr) -> Fix {
    let fix = Fix::edit(
        "Join each arm of the OR in a UNION ALL branch of its own",
        Safety::SameRows,
        branches(context, block, or),
    );
    let writes = context.tree.is_some_and(|tree| tree.branches.iter().any(|branch| branch.target.is_some()));
    match writes {
        true => Fix { manual: true, ..fix }.note("Hive may write each branch into a subfolder of its own, which other engines can skip. Check what reads the result."),
        false => fix,
    }
}

fn branches(context: &Context, index: usize, or: &Expr) -> Option<String> {
    let block = &context.model.blocks[index];
    let (select, query) = (block.select, block.query);
    let distributes = select.sources().iter().all(|source| match source.join {
        Join::Inner => true,
        Join::Right | Join::Full => false,
        _ => !source.conjuncts().iter().any(|on| on.span == or.span),
    });
    if !distributes || !context.is_repeatable() || !context.model.is_editable_once(index) {
        return None;
    }
    let arms = or.split("or").iter().map(|arm| context.written(arm.span)).collect::<Option<Vec<_>>>()?;
    let condition = |arm: usize| {
        [arms[arm].to_owned()]
            .into_iter()
            .chain(arms[..arm].iter().map(|earlier| format!("NOT coalesce({earlier}, false)")))
            .join(" AND ")
    };
    let line = break_like(block.text, select.from.as_ref()?.span.start);
    let later_branches = |opening: &str, span: Span| {
        let (before, after) = (
            context.written(Span::new(span.start, or.span.start))?,
            context.written(Span::new(or.span.end, span.end))?,
        );
        Some(
            (1..arms.len())
                .map(|arm| format!("{line}UNION ALL{line}{opening}{before}{}{after}", condition(arm)))
                .join(""),
        )
    };
    let first = Edit::replace(or.span, condition(0));
    let has_window = select.exprs().any(|expr| expr.window().is_some());
    // A union renames columns that share a name.
    let names_differ = !block.outputs.is_empty() && block.outputs.iter().map(|output| &output.name).all_unique();
    let row_by_row = !block.aggregates() && !has_window && !context.has_unknown_aggregate(index);
    let stands_alone = query.terms.len() == 1 && query.order_by.is_none() && !query.arranged;
    if row_by_row && stands_alone && select.span.start < or.span.start && names_differ {
        return context.edited([first, Edit::insert(select.span.end, later_branches("", select.span)?)]);
    }
    let mut lift = Lift::new(block)?;
    let mut edits = lift.replace(|lift, expr| match &expr.kind {
        ast::Kind::Name(parts) if block.resolve(parts).is_some() => {
            Ok(Some(lift.column(expr, context.written(expr.span).ok_or(())?)))
        }
        _ => Ok(None),
    })?;
    let opening = format!("SELECT {} ", lift.select_list());
    edits.extend([Edit::insert(lift.span.start, format!("FROM ({opening}")), first]);
    edits.push(Edit::insert(lift.span.end, format!("{}) joined", later_branches(&opening, lift.span)?)));
    context.edited(edits)
}
