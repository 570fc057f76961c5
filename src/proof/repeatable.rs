//! Whether two runs of one query have to give the same rows.

use itertools::Itertools;

use crate::case::Case;
use crate::sql::ast::{Expr, Kind, RANDOM_FUNCTIONS};
use crate::sql::edit::{self, Edit};
use crate::sql::model::{Block, Model, Texts};
use crate::sql::token::{Token, significant, squeeze};
use crate::sql::{Span, parse, quote};

fn called(case: &Case, functions: &[&'static str]) -> Option<&'static str> {
    let calls = |text: &String, name: &str| {
        significant(text).tuple_windows().any(|(word, next)| next.is("(") && quote::bare(word.text) == name)
    };
    let texts = case.sql_texts();
    functions.iter().copied().find(|name| texts.iter().any(|text| calls(text, name)))
}

/// Why running it twice would tell nothing.
pub fn obstacle(case: &Case) -> Option<String> {
    if let Some(function) = called(case, &RANDOM_FUNCTIONS) {
        return Some(format!("{function}() can give other values in each run"));
    }
    let unordered =
        |block: &Block| block.query.limit.is_some() && block.query.order_by.is_none() && !is_single_row(block);
    any_block(case, unordered).then(|| "a LIMIT without a total order may keep other rows in each run".to_owned())
}

/// Why two runs may differ by chance. If they agree all the same, they agree.
pub fn doubt(case: &Case) -> Option<String> {
    const ORDER_DEPENDENT: [&str; 10] = [
        "row_number",
        "first_value",
        "last_value",
        "lag",
        "lead",
        "ntile",
        "collect_list",
        "collect_set",
        "percentile_approx",
        "tablesample",
    ];
    let texts = case.sql_texts();
    let unread_limit =
        texts.iter().any(|text| parse::statement(text).is_err() && significant(text).any(|token| token.is("limit")));
    if unread_limit || any_block(case, |block| block.query.limit.is_some() && !is_totally_ordered(block)) {
        return Some("a LIMIT without a total order may keep other rows in each run".to_owned());
    }
    if texts.iter().skip(1).any(|view| reads_clock(view)) {
        return Some("a view reads the clock".to_owned());
    }
    called(case, &ORDER_DEPENDENT).map(|function| format!("{function}() depends on the order in which rows arrive"))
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
        assert!(doubt(&case("SELECT a, sum(b) s FROM t GROUP BY a ORDER BY s LIMIT 5")).is_some());
        assert_eq!(doubt(&case("SELECT t.a, sum(b) s FROM t GROUP BY t.a ORDER BY s, a LIMIT 5")), None);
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
