use std::cell::LazyCell;

use itertools::Itertools;

use super::{Assumption, Context, Finding, Findings, Fix, Rule, Severity};
use crate::plan::{Kind, Operator, Plan};
use crate::rewrite::{Candidate, join_on_values, membership_join, or_join_to_union, range_join};
use crate::text;

pub const RULE: Rule = Rule {
    name: "cross-product",
    summary: "A join has no key, so every row meets every row.",
    why: "Hive joins on equalities alone. An OR or a range is tested only after the full product is made.",
    seen: "The plan has a join without keys, and both sides have more than one row, which a scalar subquery does not. It is `medium` from a million pairs and `high` from a billion.",
    safe: "Same rows: an inner join on an OR of equalities becomes a UNION ALL of one join per arm. Each later branch leaves \
        out the pairs that an earlier arm matched, so a pair that matches both still appears once. Hive may write a union's \
        branches into subfolders, which other engines can skip, so in a statement that writes `tune` leaves this to you. A range is joined on buckets, and a list on its members. Any other \
        condition is tested once for each different value, and joined back on that value.",
    check,
};

fn check(context: &Context) -> Findings {
    let plan = context.plan;
    let mut ors = or_join_to_union::or_joins(context).into_iter();
    let rewrites = [&range_join::REWRITE, &membership_join::REWRITE, &join_on_values::REWRITE];
    let keyed = LazyCell::new(|| rewrites.into_iter().flat_map(|rewrite| rewrite.at_each_place(context)).collect_vec());
    let mut single_row = Vec::new();
    for operator in &plan.operators {
        single_row.push(is_single_row(plan, operator, &single_row));
    }
    let finding = |(index, join): (usize, &Operator)| {
        let keyless = (0..join.inputs.len()).all(|side| context.names.keys(join, side).is_empty());
        if !join.is_join() || join.kind() == Kind::LogicalJoin || join.inputs.len() < 2 || !keyless {
            return None;
        }
        let sides = plan.sides(join).into_iter().filter(|side| !matches!(side[..], [only] if single_row[only]));
        let mut many = sides.map(|side| plan.sized_side(&side)).collect::<Option<Vec<_>>>()?;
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
        let tables = plan.tables_behind(index);
        let is_here = |candidate: &&Candidate| {
            candidate.reason.iter().flat_map(|reason| &reason.table).any(|table| tables.contains(table))
        };
        let here = keyed.iter().filter(is_here).collect_vec();
        let or = ors.next();
        let span = here.iter().find_map(|candidate| context.in_script(candidate.reason.as_ref()?.span?));
        let mut finding = match or {
            Some((block, or)) => finding
                .detail("Its condition is an OR, which Hive can't join on.")
                .at(context.site(block, or.span))
                .fix(context.offer(or_join_to_union::at(context, block, or))),
            None => finding
                .detail(format!("About {} pairs are made before any condition is tested.", text::compact(pairs)))
                .at(span),
        };
        finding.fixes.extend(here.into_iter().map(|candidate| context.offer(candidate.clone())));
        let advice = Fix::advice(
            "Add the missing equality; for a range, one on a coarse bucket such as the day",
            &[Assumption::Intent],
        );
        let has_none = finding.fixes.is_empty();
        Some(finding.fix(has_none.then_some(advice)))
    };
    plan.indexed().filter_map(finding).collect()
}

/// `earlier` has the answer for each operator before this one.
fn is_single_row(plan: &Plan, operator: &Operator, earlier: &[bool]) -> bool {
    match operator.kind() {
        _ if operator.gives_one_row() => true,
        Kind::TableFunction | Kind::Union => false,
        // A scalar subquery's rows are counted first, to refuse a second one.
        _ if operator.is_join() && operator.inputs.iter().any(|&input| counts_rows(plan, input)) => true,
        _ => !operator.inputs.is_empty() && operator.inputs.iter().all(|&input| earlier[input]),
    }
}

fn counts_rows(plan: &Plan, index: usize) -> bool {
    let chain = std::iter::successors(Some(&plan.operators[index]), |operator| {
        operator.inputs.iter().exactly_one().ok().map(|&input| &plan.operators[input])
    });
    chain.take(4).any(Operator::checks_subquery_count)
}
