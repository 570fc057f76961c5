//! A SELECT as the CTE `hivetune_result`, so that a statement of ours can read its rows.

use itertools::Itertools;

use crate::catalog::Column;
use crate::syntax::quote;
use crate::syntax::token::{Token, significant};

const TYPES_MARK: &str = "hivetune_type";

pub struct Wrapped {
    with: String,
    /// By which its columns are read.
    pub names: Vec<String>,
}

impl Wrapped {
    pub fn new(select: &str, columns: &[Column]) -> Wrapped {
        let (with, body) = split_with(select);
        let opening = if with.is_empty() { "WITH".to_owned() } else { format!("{with},") };
        // Only a column list can tell two columns of one name apart, and only Hive 4 has it.
        let (list, names) = if columns.iter().map(|column| &column.name).all_unique() {
            (String::new(), columns.iter().map(|column| quote::name(&column.name)).collect_vec())
        } else {
            let numbered = (0..columns.len()).map(|index| format!("c{index}")).collect_vec();
            (format!(" ({})", numbered.join(", ")), numbered)
        };
        Wrapped { with: format!("{opening} hivetune_result{list} AS (\n{body}\n)"), names }
    }

    pub fn select(&self, ours: &str) -> String {
        format!("{}\n{ours}", self.with)
    }

    /// A client is told only `array` of an `array<int>`. The plan of this statement names the whole types.
    pub fn naming_types(&self) -> String {
        let fields = self.names.iter().enumerate().map(|(index, name)| format!("'{TYPES_MARK}{index}', {name}"));
        self.select(&format!(
            "SELECT named_struct({}, '{TYPES_MARK}_end', 1) FROM hivetune_result",
            fields.format(", ")
        ))
    }
}

/// Reads the plan of `naming_types`.
pub fn whole_types(plan: &str) -> Option<Vec<String>> {
    let (_, fields) = plan.split_once(&format!("(type: struct<{TYPES_MARK}"))?;
    let (fields, _) = fields.split_once(&format!(",{TYPES_MARK}_end"))?;
    fields.split(&format!(",{TYPES_MARK}")).map(|field| Some(field.split_once(':')?.1.to_owned())).collect()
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
}
