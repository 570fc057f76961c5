//! Whether two runs of one query have to give the same rows.

use std::fmt;

use itertools::Itertools;

use crate::evidence::Case;
use crate::query::{ARRIVAL_DEPENDENT, Operator, Query, RANDOM_FUNCTIONS, Relation, Texts};
use crate::syntax::edit::{self, Edit};
use crate::syntax::functions::calls;
use crate::syntax::token::{Token, significant};
use crate::syntax::{Span, parse, quote};

const OPEN_LIMIT: &str = "a LIMIT without a total order may keep other rows in each run";

/// Why two runs may differ by chance. If they agree all the same, they agree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    /// The query's own last LIMIT may cut through rows that tie, and there is no other doubt.
    FinalLimit,
    InnerLimit,
    Clock,
    ArrivalOrder(&'static str),
    VaryingDefault,
}

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Doubt::FinalLimit | Doubt::InnerLimit => formatter.write_str(OPEN_LIMIT),
            Doubt::VaryingDefault => formatter.write_str("a column's default is another in each run"),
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
    let planned = case.plan.operators.iter().flat_map(|operator| operator.expressions());
    let hides_a_view = case.reads.keys().any(|name| !case.tables.contains_key(name));
    let texts = case.sql_texts().into_iter().chain(planned.filter(|_| hides_a_view).map(str::to_owned)).collect_vec();
    if let Some(function) = called(&texts, &RANDOM_FUNCTIONS) {
        return Some(format!("{function}() can give other values in each run"));
    }
    let is_unordered =
        |query: &Query, limit: &Relation| !matches!(query.relation(limit.inputs[0]).operator, Operator::Sort { .. });
    any_open_limit(case, is_unordered).then(|| OPEN_LIMIT.to_owned())
}

pub fn doubt(case: &Case) -> Option<Doubt> {
    let texts = case.sql_texts();
    if texts.iter().skip(1).any(|hidden| reads_clock(hidden)) {
        return Some(Doubt::Clock);
    }
    if let Some(function) = called(&texts, &ARRIVAL_DEPENDENT) {
        return Some(Doubt::ArrivalOrder(function));
    }
    let mentions = |text: &String, word: &str| significant(text).any(|token| token.is(word));
    if texts.iter().any(|text| mentions(text, "over") && mentions(text, "rows")) {
        return Some(Doubt::ArrivalOrder("a frame of ROWS"));
    }
    // With an offset, the first rows are cut as well.
    let last_words = texts.first().and_then(|statement| significant(statement).tuple_windows().last());
    let ends_in_a_count = last_words.is_some_and(|(word, _): (Token, Token)| word.is("limit"));
    let is_final = |query: &Query, limit: &Relation| {
        query.results.last().is_some_and(|&last| std::ptr::eq(query.relation(last), limit))
    };
    let unread_limit = texts.iter().any(|text| parse::statement(text).is_err() && mentions(text, "limit"));
    if unread_limit || any_open_limit(case, |query, limit| !(ends_in_a_count && is_final(query, limit))) {
        return Some(Doubt::InnerLimit);
    }
    any_open_limit(case, |_, _| true).then_some(Doubt::FinalLimit)
}

/// Tests each LIMIT that may keep other rows in each run.
fn any_open_limit(case: &Case, test: impl Fn(&Query, &Relation) -> bool) -> bool {
    let texts = Texts::new(&case.statement().map(|statement| statement.sql.text).unwrap_or_default(), &case.tables);
    let query = Query::new(&texts, &case.environment());
    let mut limits = query.relations().filter(|relation| matches!(relation.operator, Operator::Limit(_)));
    limits.any(|limit| !query.has_fixed_rows(limit) && test(&query, limit))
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
        Case {
            script: sql.to_owned(),
            database: "db".to_owned(),
            tables: crate::query::tests::catalog(),
            ..Case::default()
        }
    }

    #[test]
    fn chance_is_told_from_order() {
        assert!(obstacle(&case("SELECT a FROM t WHERE RAND () < 0.1")).unwrap().starts_with("rand()"));
        assert!(obstacle(&case("SELECT * FROM (SELECT a FROM t LIMIT 5) s")).unwrap().contains("LIMIT"));
        assert_eq!(obstacle(&case("SELECT max(a), 'rand()' FROM t LIMIT 1")), None);
        let top = "SELECT k, sum(x) s FROM a GROUP BY k ORDER BY s LIMIT 5";
        assert_eq!(doubt(&case(top)), Some(Doubt::FinalLimit));
        assert_eq!(doubt(&case(&format!("{top}, 5"))), Some(Doubt::InnerLimit));
        assert_eq!(doubt(&case(&format!("SELECT max(s) FROM ({top}) x"))), Some(Doubt::InnerLimit));
        assert_eq!(doubt(&case("SELECT a.k, sum(x) s FROM a GROUP BY a.k ORDER BY s, k LIMIT 5")), None);
    }

    #[test]
    fn chance_is_seen_through_macros_and_suspected_in_functions() {
        let defined = "CREATE TEMPORARY MACRO coin(x int) x + rand(); CREATE TEMPORARY MACRO `Toss`(x int) coin(x) > 1;
            CREATE TEMPORARY MACRO twice(x int) 2 * x; CREATE TEMPORARY FUNCTION mine AS 'org.Mine';";
        let calling = |call: &str| case(&format!("{defined} SELECT {call} FROM a"));
        assert!(obstacle(&calling("toss(a)")).unwrap().starts_with("rand()"));
        let is_certain = |call| {
            let case = calling(call);
            let texts = Texts::new(&case.statement().unwrap().sql.text, &case.tables);
            Query::new(&texts, &case.environment()).shape().unwrap().is_deterministic
        };
        assert_eq!(["twice(x)", "toss(x)", "mine(x)", "db.theirs(x)"].map(is_certain), [true, false, false, false]);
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
