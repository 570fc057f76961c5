//! Whether two runs of one query have to give the same rows.

use std::fmt;

use itertools::Itertools;

use crate::evidence::Case;
use crate::plan::Kind as Operator;
use crate::query::{Block, Model, Texts};
use crate::syntax::ast::{Expr, Kind, RANDOM_FUNCTIONS};
use crate::syntax::edit::{self, Edit};
use crate::syntax::functions::calls;
use crate::syntax::token::{Token, significant, squeeze};
use crate::syntax::{Span, parse, quote};

const ORDER_DEPENDENT: [&str; 13] = [
    "row_number",
    "first_value",
    "last_value",
    "lag",
    "lead",
    "ntile",
    "collect_list",
    "collect_set",
    "percentile_approx",
    "histogram_numeric",
    "ngrams",
    "context_ngrams",
    "tablesample",
];
const OPEN_LIMIT: &str = "a LIMIT without a total order may keep other rows in each run";

/// Why two runs may differ by chance. If they agree all the same, they agree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    /// The query's own last LIMIT may cut through rows that tie, and there is no other doubt.
    FinalLimit,
    InnerLimit,
    Clock,
    ArrivalOrder(&'static str),
}

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Doubt::FinalLimit | Doubt::InnerLimit => formatter.write_str(OPEN_LIMIT),
            Doubt::Clock => formatter.write_str("a view or macro reads the clock"),
            Doubt::ArrivalOrder(function) => write!(formatter, "{function} depends on the order in which rows arrive"),
        }
    }
}

fn called(texts: &[String], functions: &[&'static str]) -> Option<&'static str> {
    texts.iter().flat_map(|text| calls(text)).find_map(|name| functions.iter().copied().find(|known| *known == name))
}

/// Why running it twice would tell nothing.
pub fn obstacle(case: &Case) -> Option<String> {
    // A view that we may not describe still shows in the plan.
    let planned = case.plan.operators.iter().flat_map(|operator| {
        ["predicate", "expressions", "keys", "aggregations"].into_iter().flat_map(|name| operator.list(name))
    });
    let hides_a_view = case.reads.keys().any(|name| !case.tables.contains_key(name));
    let texts = case.sql_texts().into_iter().chain(planned.filter(|_| hides_a_view).map(str::to_owned)).collect_vec();
    if let Some(function) = called(&texts, &RANDOM_FUNCTIONS) {
        return Some(format!("{function}() can give other values in each run"));
    }
    let unordered =
        |block: &Block| block.query.limit.is_some() && block.query.order_by.is_none() && !is_single_row(block);
    any_block(case, unordered).then(|| OPEN_LIMIT.to_owned())
}

pub fn doubt(case: &Case) -> Option<Doubt> {
    let texts = case.sql_texts();
    if texts.iter().skip(1).any(|hidden| reads_clock(hidden)) {
        return Some(Doubt::Clock);
    }
    if let Some(function) = called(&texts, &ORDER_DEPENDENT) {
        return Some(Doubt::ArrivalOrder(function));
    }
    let mentions = |text: &String, word: &str| significant(text).any(|token| token.is(word));
    if texts.iter().any(|text| mentions(text, "over") && mentions(text, "rows")) {
        return Some(Doubt::ArrivalOrder("a frame of ROWS"));
    }
    let is_open = |block: &Block| block.query.limit.is_some() && !is_totally_ordered(block);
    let is_final = |block: &Block| {
        let is_last = |limit: Span| significant(&block.text[limit.end..]).next().is_none();
        // With an offset, the first rows are cut as well.
        block.view.is_none()
            && block.query.limit.is_some_and(|limit| is_last(limit) && significant(limit.of(block.text)).count() == 2)
    };
    let unread_limit = texts.iter().any(|text| parse::statement(text).is_err() && mentions(text, "limit"));
    if unread_limit || any_block(case, |block| is_open(block) && !is_final(block)) {
        return Some(Doubt::InnerLimit);
    }
    any_block(case, is_open).then_some(Doubt::FinalLimit)
}

/// Whether a part of the query may be computed twice, and gives the same rows each time.
/// Of a function that is not Hive's own nothing is known, unless the plan shows it to be an aggregate.
pub fn is_certain(case: &Case) -> bool {
    let aggregates = case.plan.of_kind(Operator::GroupBy).flat_map(|(_, group)| group.list("aggregations"));
    let aggregates = aggregates.flat_map(calls).collect_vec();
    let defined = case.functions().into_iter().filter(|function| function.body.is_none()).collect_vec();
    let is_foreign = |name: &String| name.contains('.') || defined.iter().any(|function| function.name == *name);
    let texts = case.sql_texts();
    let mut foreign = texts.iter().flat_map(|text| calls(text)).filter(is_foreign);
    foreign.all(|name| aggregates.contains(&name)) && obstacle(case).is_none() && doubt(case).is_none()
}

/// The macro, if the query calls one, whose value can change from call to call.
pub fn random_macro(case: &Case) -> Option<String> {
    let is_random = |body: &str| called(&[body.to_owned()], &RANDOM_FUNCTIONS).is_some();
    case.macros_called()
        .into_iter()
        .find(|called| called.body.as_deref().is_some_and(is_random))
        .map(|called| called.name)
}

fn any_block(case: &Case, test: impl Fn(&Block) -> bool) -> bool {
    let texts = Texts::new(&case.statement().map(|statement| statement.sql.text).unwrap_or_default(), &case.tables);
    Model::new(&texts, &case.tables, &case.database).blocks.iter().any(test)
}

fn is_single_row(block: &Block) -> bool {
    block.query.terms.len() == 1 && block.aggregates() && !block.select.distinct && block.select.group_by.is_none()
}

/// Ties are then equal rows: the order names every column, or every key of the GROUP BY.
fn is_totally_ordered(block: &Block) -> bool {
    let spelled = |expr: &Expr| squeeze(expr.span.of(block.text)).to_lowercase();
    let item_named = |key: &Expr| match &key.kind {
        Kind::Number(position) => block.select.item_at(position),
        _ => block
            .select
            .items
            .iter()
            .find(|item| key.column().is_some() && item.alias.as_deref().or(item.expr.column()) == key.column()),
    };
    let order = block.query.order_by.iter().flat_map(|clause| &clause.exprs);
    let ordered: Vec<String> = order.map(|key| spelled(item_named(key).map_or(key, |item| &item.expr))).collect();
    let covers =
        |exprs: Vec<&Expr>| !exprs.is_empty() && exprs.into_iter().all(|expr| ordered.contains(&spelled(expr)));
    is_single_row(block)
        || covers(block.select.items.iter().map(|item| &item.expr).collect())
        || (block.query.terms.len() == 1 && covers(block.group_keys()))
}

fn clock_reads(sql: &str) -> Vec<(Span, &'static str)> {
    let tokens: Vec<Token> = significant(sql).collect();
    let read = |(index, token): (usize, &Token)| {
        let name = ["current_date", "current_timestamp", "unix_timestamp"].into_iter().find(|name| token.is(name))?;
        match tokens.get(index + 1..index + 3) {
            Some([open, close]) if open.is("(") && close.is(")") => Some((token.span.to(close.span), name)),
            _ => (name != "unix_timestamp").then_some((token.span, name)),
        }
    };
    tokens.iter().enumerate().filter_map(read).collect()
}

pub fn reads_clock(sql: &str) -> bool {
    !clock_reads(sql).is_empty()
}

/// The SQL as of one moment, so that runs on either side of midnight agree.
pub fn pinned(sql: &str, moment: &str) -> String {
    let moment = format!("CAST({} AS timestamp)", quote::string(moment));
    let pin = |(span, name)| match name {
        "current_date" => Edit::replace(span, format!("CAST({moment} AS date)")),
        "current_timestamp" => Edit::replace(span, &moment),
        _ => Edit::replace(span, format!("unix_timestamp({moment})")),
    };
    edit::apply(sql, &clock_reads(sql).into_iter().map(pin).collect_vec()).unwrap_or_else(|| sql.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn case(sql: &str) -> Case {
        Case { script: sql.to_owned(), ..Case::default() }
    }

    #[test]
    fn chance_is_told_from_order() {
        assert!(obstacle(&case("SELECT a FROM t WHERE RAND () < 0.1")).unwrap().starts_with("rand()"));
        assert!(obstacle(&case("SELECT * FROM (SELECT a FROM t LIMIT 5) s")).unwrap().contains("LIMIT"));
        assert_eq!(obstacle(&case("SELECT max(a), 'rand()' FROM t LIMIT 1")), None);
        let top = "SELECT a, sum(b) s FROM t GROUP BY a ORDER BY s LIMIT 5";
        assert_eq!(doubt(&case(top)), Some(Doubt::FinalLimit));
        assert_eq!(doubt(&case(&format!("{top}, 5"))), Some(Doubt::InnerLimit));
        assert_eq!(doubt(&case(&format!("SELECT max(s) FROM ({top}) x"))), Some(Doubt::InnerLimit));
        assert_eq!(doubt(&case("SELECT t.a, sum(b) s FROM t GROUP BY t.a ORDER BY s, a LIMIT 5")), None);
    }

    #[test]
    fn chance_is_seen_through_macros_and_suspected_in_functions() {
        let defined = "CREATE TEMPORARY MACRO coin(x int) x + rand(); CREATE TEMPORARY MACRO `Toss`(x int) coin(x) > 1;
            CREATE TEMPORARY MACRO twice(x int) 2 * x; CREATE TEMPORARY FUNCTION mine AS 'org.Mine';";
        let calling = |call: &str| case(&format!("{defined} SELECT {call} FROM t"));
        assert!(obstacle(&calling("toss(a)")).unwrap().starts_with("rand()"));
        assert_eq!(random_macro(&calling("toss(a)")).unwrap(), "coin");
        assert_eq!(
            ["twice(a)", "mine(a)", "db.theirs(a)"].map(|call| is_certain(&calling(call))),
            [true, false, false]
        );
    }

    #[test]
    fn every_reading_of_the_clock_is_pinned() {
        let pinned = pinned(
            "SELECT CURRENT_DATE, current_timestamp(), unix_timestamp(), unix_timestamp(a), 'current_date'",
            "T",
        );
        let moment = "CAST('T' AS timestamp)";
        assert_eq!(
            pinned,
            format!(
                "SELECT CAST({moment} AS date), {moment}, unix_timestamp({moment}), unix_timestamp(a), 'current_date'"
            )
        );
    }
}
