//! The columns of a LATERAL VIEW. A plan knows them only by number, so their names come from the SQL.

use itertools::Itertools;

use super::names::Names;
use super::{Kind, Operator, Plan};
use crate::syntax::ast::{Expr, Relation};
use crate::syntax::parse;
use crate::syntax::token::spelled;

/// The attribute that we give a table function's operator.
pub(super) const ALIASES: &str = "column aliases";

/// The table function on one branch of a lateral join, and the last operator of the other branch.
pub(super) fn branches(plan: &Plan, join: &Operator) -> (Option<usize>, Option<usize>) {
    let function = |&input: &usize| {
        let chain = std::iter::successors(Some(input), |&index| plan.operators[index].inputs.first().copied());
        let mut branch = chain.take_while(|&index| plan.operators[index].kind() != Kind::LateralFork);
        branch.find(|&index| plan.operators[index].kind() == Kind::TableFunction)
    };
    (join.inputs.iter().find_map(function), join.inputs.iter().copied().find(|input| function(input).is_none()))
}

/// `explode(tags)`
pub(super) fn call(plan: &Plan, names: &Names, function: usize) -> String {
    let operator = &plan.operators[function];
    let arguments = operator.inputs.first().map(|&input| &plan.operators[input]);
    let arguments = arguments.into_iter().flat_map(|select| names.list(select, 0, select.text("expressions")));
    format!(
        "{}({})",
        operator.text("function name").unwrap_or_default(),
        arguments.map(|argument| argument.text).join(", ")
    )
}

/// Gives each table function the aliases of its LATERAL VIEW, where only one can be meant.
pub fn name_columns(plan: &mut Plan, sql: &str) {
    let joins = plan.operators.iter().filter(|operator| operator.kind() == Kind::LateralJoin);
    let functions = joins.filter_map(|join| branches(plan, join).0).collect_vec();
    if functions.is_empty() {
        return;
    }
    let views = parse::lateral_views(sql);
    let written = views.iter().filter_map(|source| match &source.relation {
        Relation::LateralView { call, columns } => Some((call, columns)),
        _ => None,
    });
    let written = written.collect_vec();
    // In the order of flow, since one function may read another's column.
    for function in functions {
        let planned = spelled(&call(plan, &Names::new(plan), function));
        let mentions = |word: &str| planned.split(' ').any(|planned| planned == word);
        let fits = |call: &Expr| {
            call.function() == planned.split(' ').next() && call.walk().filter_map(Expr::column).all(mentions)
        };
        let fitting = written.iter().filter(|(call, _)| fits(call));
        let closest = fitting.max_set_by_key(|(call, _)| {
            (spelled(call.span.of(sql)) == planned, call.walk().filter_map(Expr::column).count())
        });
        if let Ok(columns) = closest.into_iter().map(|(_, columns)| *columns).all_equal_value() {
            plan.operators[function].attributes.insert(ALIASES.to_owned(), columns.clone().into());
        }
    }
}
