//! An order-free sum of a result, computed by the server.
//!
//! Each row becomes one text, whose MD5 puts it in a bucket. A bucket keeps its count and the sums of the hashes, so
//! duplicates count and order does not. Floating-point values stay out of the text, since a sum's last digits depend on
//! the order of addition: they are summed per bucket, weighted by their row's hash, and compared with a tolerance.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::case::run::Preview;
use crate::catalog::Column;
use crate::sql::quote;
use crate::sql::token::{Token, significant};

pub const BUCKETS: usize = 4096;
const MOST_EXAMPLES: usize = 3;
const EXAMPLE_CHARS: usize = 300;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Digest {
    buckets: BTreeMap<String, Bucket>,
    /// For each floating-point sum: a share of its size, and an amount besides.
    tolerances: Vec<(f64, f64)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Bucket {
    rows: u64,
    hashes: [String; 2],
    least: String,
    greatest: String,
    /// A sum of hashes of the floats as they are.
    exact: String,
    floats: Vec<Sum>,
}

/// With the sum of its terms' sizes.
type Sum = (f64, f64);

fn tolerance(column: &Column) -> Option<f64> {
    match column.data_type.as_str() {
        "double" => Some(1e-9),
        "float" => Some(1e-6),
        _ => None,
    }
}

/// What is summed of the floats `f0`, `f1` and so on, each with its tolerance.
fn float_terms(columns: &[Column]) -> Vec<(String, (f64, f64))> {
    let shares = columns.iter().filter_map(tolerance).collect_vec();
    // The roots tell apart values that only add up to the same.
    // A sum that should be zero leaves dust of about 1e-16 of its terms; its root is 1e-8.
    let own =
        |(index, &share)| [(format!("f{index}"), (share, 1e-12)), (format!("sqrt(abs(f{index}))"), (share, 1e-6))];
    // The square's mixed products tell which values share a row.
    let together = (shares.len() > 1).then(|| {
        let sizes = (0..shares.len()).map(|index| format!("ln(1.0D + abs(f{index}))")).join(" + ");
        (format!("pow({sizes}, 2)"), (2.0 * shares.iter().copied().fold(0.0, f64::max), 1e-6))
    });
    shares.iter().enumerate().flat_map(own).chain(together).collect()
}

/// A SELECT's WITH clause, and the rest. Before Hive 4 a WITH can't stand in a subquery.
fn split_with(select: &str) -> (&str, &str) {
    let tokens: Vec<Token> = significant(select).collect();
    if !tokens.first().is_some_and(|token| token.is("with")) {
        return ("", select);
    }
    let mut depth = 0;
    let end = tokens.iter().tuple_windows().find(|(token, next)| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0 && token.is(")") && !next.is_any(&[",", "as"])
    });
    select.split_at(end.map_or(0, |(token, _)| token.span.end))
}

/// The SELECT with no rows: Hive answers that with its columns alone.
pub fn without_rows(select: &str) -> String {
    let tokens: Vec<Token> = significant(select).collect();
    let limit = tokens.iter().rev().take(4).take_while(|token| !token.is(")")).find(|token| token.is("limit"));
    format!("{} LIMIT 0", &select[..limit.map_or(select.len(), |limit| limit.span.start)])
}

pub fn of_select(select: &str, columns: &[Column]) -> String {
    let (with, body) = split_with(select);
    let opening = if with.is_empty() { "WITH".to_owned() } else { format!("{with},") };
    // Only a column list can tell two columns of one name apart, and only Hive 4 has it.
    let (list, names) = match columns.iter().map(|column| &column.name).all_unique() {
        true => (String::new(), columns.iter().map(|column| quote::name(&column.name)).collect_vec()),
        false => (format!(" ({})", numbered(columns).join(", ")), numbered(columns)),
    };
    format!("{opening} hivetune_result{list} AS (\n{body}\n)\n{}", summed(columns, &names))
}

/// The same sum over rows that an earlier run fetched in full, if their text gives their values back.
pub fn of_fetched(preview: &Preview) -> Option<String> {
    const KEPT_AS_TEXT: [&str; 3] = ["string", "varchar", "decimal"];
    const CAST_BACK: [&str; 9] =
        ["tinyint", "smallint", "int", "bigint", "float", "double", "boolean", "date", "timestamp"];
    let names = numbered(&preview.columns);
    let typed = |(column, name): (&Column, &String)| match column.base_type() {
        text if KEPT_AS_TEXT.contains(&text) => Some(name.clone()),
        other => CAST_BACK.contains(&other).then(|| format!("CAST({name} AS {other}) AS {name}")),
    };
    let items = preview.columns.iter().zip(&names).map(typed).collect::<Option<Vec<_>>>()?.join(", ");
    let cells = preview
        .rows
        .iter()
        .flatten()
        .map(|cell| cell.as_deref().map_or("CAST(NULL AS string)".to_owned(), quote::string))
        .join(", ");
    let rows = format!(
        "SELECT {items} FROM (SELECT stack({}, {cells}) AS ({})) fetched",
        preview.rows.len(),
        names.join(", ")
    );
    let usable = preview.complete
        && !preview.rows.is_empty()
        && !cells.contains(char::REPLACEMENT_CHARACTER)
        && cells.len() < 1 << 20;
    usable.then(|| format!("WITH hivetune_result AS ({rows})\n{}", summed(&preview.columns, &names)))
}

fn numbered(columns: &[Column]) -> Vec<String> {
    (0..columns.len()).map(|index| format!("c{index}")).collect()
}

fn summed(columns: &[Column], names: &[String]) -> String {
    let finite = |name: &str| format!("abs({name}) < 1.0E300D");
    let spelled = |column: &Column, name: &str, exact: bool| {
        let value = match column.base_type() {
            "float" | "double" if exact => format!("if({}, '~', CAST({name} AS string))", finite(name)),
            "string" | "varchar" | "char" => {
                format!("concat('\\'', replace(CAST({name} AS string), '\\'', '\\'\\''), '\\'')")
            }
            "binary" => format!("concat('x', hex({name}))"),
            "array" | "map" => {
                format!("concat('[', size({name}), ' items, hash ', hash({name}), '/', murmur_hash({name}), ']')")
            }
            "struct" | "uniontype" => format!("concat('[hash ', hash({name}), '/', murmur_hash({name}), ']')"),
            "void" => "'NULL'".to_owned(),
            _ => format!("CAST({name} AS string)"),
        };
        format!("if({name} IS NULL, 'NULL', {value})")
    };
    let line = |exact| {
        format!(
            "concat_ws(', ', {})",
            columns.iter().zip(names).map(|(column, name)| spelled(column, name, exact)).join(", ")
        )
    };
    let floats: Vec<&String> =
        columns.iter().zip(names).filter(|(column, _)| tolerance(column).is_some()).map(|(_, name)| name).collect();
    let values = floats
        .iter()
        .enumerate()
        .map(|(index, name)| format!(", if({}, CAST({name} AS double), 0.0D) AS f{index}", finite(name)))
        .join("");
    let digits = |start: usize| format!("CAST(conv(substr(h, {start}, 8), 16, 10) AS bigint)");
    let spelled_floats = (0..floats.len()).map(|index| format!(", CAST(f{index} AS string)")).join("");
    let exact =
        if floats.is_empty() { "0".to_owned() } else { format!("sum(crc32(concat_ws(',', h{spelled_floats})))") };
    let sums = float_terms(columns)
        .iter()
        .map(|(term, _)| format!(", sum({term} * (1.0D + {} / 4294967296.0D)), sum(abs({term}))", digits(20)))
        .join("");
    format!(
        "SELECT substr(h, 1, 3), count(*), sum({}), sum({}), min(shown), max(shown), {exact}{sums}\n\
         FROM (SELECT md5({}) AS h, substr({}, 1, {EXAMPLE_CHARS}) AS shown{values} FROM hivetune_result) hashed\nGROUP BY substr(h, 1, 3)",
        digits(4),
        digits(12),
        line(true),
        line(false),
    )
}

impl Digest {
    pub fn from_rows(columns: &[Column], rows: &[Vec<Option<String>>]) -> Result<Digest> {
        let bucket = |row: &Vec<Option<String>>| {
            let cells: Vec<String> = row.iter().cloned().collect::<Option<_>>()?;
            let [key, rows, first, second, least, greatest, exact, floats @ ..] = cells.as_slice() else { return None };
            let floats =
                floats.iter().map(|sum| sum.parse().ok()).collect::<Option<Vec<f64>>>()?.into_iter().tuples().collect();
            Some((
                key.clone(),
                Bucket {
                    rows: rows.parse().ok()?,
                    hashes: [first.clone(), second.clone()],
                    least: least.clone(),
                    greatest: greatest.clone(),
                    exact: exact.clone(),
                    floats,
                },
            ))
        };
        let buckets = rows.iter().map(bucket).collect::<Option<_>>().context("the server's checksum is incomplete")?;
        Ok(Digest { buckets, tolerances: float_terms(columns).into_iter().map(|(_, tolerance)| tolerance).collect() })
    }

    pub fn rows(&self) -> u64 {
        self.buckets.values().fold(0, |sum, bucket| sum.saturating_add(bucket.rows))
    }

    pub fn agrees_with(&self, other: &Digest) -> bool {
        self.differing(other).next().is_none()
    }

    /// Whether the floats are equal to the last digit.
    pub fn has_floats_of(&self, other: &Digest) -> bool {
        self.buckets.values().map(|bucket| &bucket.exact).eq(other.buckets.values().map(|bucket| &bucket.exact))
    }

    fn differing<'a>(&'a self, other: &'a Digest) -> impl Iterator<Item = (Option<&'a Bucket>, Option<&'a Bucket>)> {
        let agree = |ours: &Bucket, theirs: &Bucket| {
            let close = |(((a, size), (b, _)), (share, dust)): ((&Sum, &Sum), &(f64, f64))| {
                a == b || (a - b).abs() <= size * share + dust
            };
            (ours.rows, &ours.hashes) == (theirs.rows, &theirs.hashes)
                && ours.floats.iter().zip(&theirs.floats).zip(&self.tolerances).all(close)
        };
        let pairs = self
            .buckets
            .keys()
            .merge(other.buckets.keys())
            .dedup()
            .map(|key| (self.buckets.get(key), other.buckets.get(key)));
        pairs.filter(move |(ours, theirs)| !ours.zip(*theirs).is_some_and(|(ours, theirs)| agree(ours, theirs)))
    }

    /// A bucket's least or greatest row is certainly missing from the other side if it lies outside that side's range.
    pub fn examples(&self, after: &Digest) -> Vec<String> {
        let outside = |own: Option<&Bucket>, other: Option<&Bucket>| {
            let own = own?;
            [&own.least, &own.greatest]
                .into_iter()
                .find(|row| other.is_none_or(|other| **row < other.least || **row > other.greatest))
                .cloned()
        };
        let repeated = |(before, after): (Option<&Bucket>, Option<&Bucket>)| {
            let (before, after) = before.zip(after).filter(|(before, after)| before.rows != after.rows)?;
            let alone = [&before.greatest, &after.least, &after.greatest].iter().all(|row| **row == before.least);
            alone.then(|| format!("{}× before, {}× after: {}", before.rows, after.rows, before.least))
        };
        let lost = self
            .differing(after)
            .filter_map(|(before, after)| outside(before, after))
            .map(|row| format!("only before: {row}"));
        let gained = self
            .differing(after)
            .filter_map(|(before, after)| outside(after, before))
            .map(|row| format!("only after:  {row}"));
        lost.take(MOST_EXAMPLES)
            .chain(gained.take(MOST_EXAMPLES))
            .chain(self.differing(after).filter_map(repeated).take(MOST_EXAMPLES))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_with_clause_stays_on_top() {
        assert_eq!(
            split_with("WITH a (x) AS (SELECT (1)), b AS (SELECT 2) (SELECT 3)"),
            ("WITH a (x) AS (SELECT (1)), b AS (SELECT 2)", " (SELECT 3)")
        );
        assert_eq!(split_with("SELECT (1) x"), ("", "SELECT (1) x"));
    }

    #[test]
    fn only_the_outer_limit_is_replaced() {
        assert_eq!(without_rows("SELECT 1 LIMIT 5, 10"), "SELECT 1  LIMIT 0");
        assert_eq!(without_rows("SELECT * FROM (SELECT 1 LIMIT 5) t"), "SELECT * FROM (SELECT 1 LIMIT 5) t LIMIT 0");
    }
}
