//! Partition columns that spell a date, told from their values.

use chrono::{Datelike, NaiveDate};
use itertools::Itertools;

use super::{Column, Table, partition};
use crate::syntax::quote;
use crate::syntax::types::Type;

/// The ways in which one column spells a day, a month or a year.
pub const PATTERNS: [&str; 6] = ["yyyy-MM-dd", "yyyyMMdd", "yyyy/MM/dd", "yyyy-MM", "yyyyMM", "yyyy"];
const YEARS: std::ops::RangeInclusive<i32> = 1900..=2200;

#[derive(Debug, Clone, PartialEq)]
pub struct Calendar<'a> {
    /// One column, or year, month and perhaps day.
    pub columns: &'a [Column],
    /// In Java's letters. Several columns are compared as one number.
    pub pattern: &'static str,
    first_column: usize,
}

impl<'a> Calendar<'a> {
    /// The finest calendar that every partition follows.
    pub fn of(table: &'a Table) -> Option<Calendar<'a>> {
        let names = table.partition_names.as_ref()?;
        let shapes = [(3, "yyyyMMdd"), (2, "yyyyMM")].into_iter().chain(PATTERNS.map(|pattern| (1, pattern)));
        let candidates = shapes.cartesian_product(0..table.partition_columns.len()).filter_map(
            |((width, pattern), first_column)| {
                Some(Calendar {
                    columns: table.partition_columns.get(first_column..first_column + width)?,
                    pattern,
                    first_column,
                })
            },
        );
        let fits = |calendar: &Calendar| {
            let mut dated = names.iter().filter(|name| calendar.values(name).is_some()).peekable();
            dated.peek().is_some() && dated.all(|name| calendar.first_day(name).is_some())
        };
        candidates
            .filter(fits)
            .min_by_key(|calendar| (!calendar.pattern.contains("dd"), !calendar.pattern.contains("MM")))
    }

    fn values(&self, partition: &str) -> Option<Vec<String>> {
        partition::values(partition).into_iter().skip(self.first_column).take(self.columns.len()).collect()
    }

    /// `None` for the NULL partition.
    pub fn first_day(&self, partition: &str) -> Option<NaiveDate> {
        let spelled = match self.values(partition)?.as_slice() {
            [only] => only.clone(),
            parts => parts.iter().map(|part| format!("{part:0>2}")).join(""),
        };
        parse(&spelled, self.pattern)
    }

    pub fn name(&self) -> String {
        self.columns.iter().map(|column| &column.name).join("/")
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name)
    }

    /// What to compare with a date's literal, given how each column is referred to.
    pub fn key(&self, references: &[String]) -> String {
        if let [only] = references {
            return only.clone();
        }
        let scales = [" * 10000", " * 100", ""].into_iter().skip(3 - references.len());
        let term = |((column, reference), scale): ((&Column, &String), &str)| match column.data_type {
            Type::Int | Type::BigInt => format!("{reference}{scale}"),
            _ => format!("CAST({reference} AS int){scale}"),
        };
        self.columns.iter().zip(references).zip(scales).map(term).join(" + ")
    }

    pub fn references(&self, prefix: &str) -> Vec<String> {
        self.columns.iter().map(|column| format!("{prefix}{}", quote::name(&column.name))).collect()
    }

    fn is_numeric(&self) -> bool {
        self.columns.len() > 1 || self.columns[0].data_type.is_integer()
    }

    pub fn spell(&self, day: NaiveDate) -> String {
        day.format(&self.pattern.replace("yyyy", "%Y").replace("MM", "%m").replace("dd", "%d")).to_string()
    }

    /// The key of the partition that a day falls in.
    pub fn literal(&self, day: NaiveDate) -> String {
        if self.is_numeric() { self.spell(day) } else { quote::string(&self.spell(day)) }
    }

    /// The same for a day that Hive computes.
    pub fn computed(&self, day: &str) -> String {
        let spelled = format!("date_format({day}, '{}')", self.pattern);
        if self.is_numeric() { format!("CAST({spelled} AS int)") } else { spelled }
    }

    /// SQL for the first and last day of a row's partition.
    pub fn day_range_sql(&self) -> (String, String) {
        let key = format!("CAST({} AS string)", self.key(&self.references("")));
        let part = |letters: &str| {
            self.pattern.find(letters).map(|at| format!("substr({key}, {}, {})", at + 1, letters.len()))
        };
        let (year, month, day) = (part("yyyy").unwrap_or_default(), part("MM"), part("dd"));
        let date = |month: &str, day: &str| format!("to_date(concat({year}, '-', {month}, '-', {day}))");
        match (month, day) {
            (Some(month), Some(day)) => (date(&month, &day), date(&month, &day)),
            (Some(month), None) => (date(&month, "'01'"), format!("last_day({})", date(&month, "'01'"))),
            _ => (date("'01'", "'01'"), date("'12'", "'31'")),
        }
    }
}

/// SQL for whether a time kept as text begins with its own day. `2026-9-5` is a date too, but does not sort as one.
pub fn sorts_as_date(text: &str) -> String {
    format!("substr({text}, 1, 10) = CAST(to_date({text}) AS string)")
}

/// The first day of what a text spells in exactly this pattern.
pub fn parse(text: &str, pattern: &str) -> Option<NaiveDate> {
    let shaped = text.len() == pattern.len()
        && text
            .chars()
            .zip(pattern.chars())
            .all(|(c, letter)| if letter.is_alphabetic() { c.is_ascii_digit() } else { c == letter });
    let part = |letters: &str| {
        pattern.find(letters).map_or(Some(1), |at| text.get(at..at + letters.len())?.parse::<u32>().ok())
    };
    let day = NaiveDate::from_ymd_opt(part("yyyy")? as i32, part("MM")?, part("dd")?)?;
    (shaped && YEARS.contains(&day.year())).then_some(day)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(types: &[&str], names: &[&str]) -> Option<String> {
        let column = |(part, data_type): (&str, &&str)| Column {
            name: part.split('=').next().unwrap().to_owned(),
            data_type: data_type.to_string().into(),
        };
        let partition_columns = names[0].split('/').zip(types).map(column).collect();
        let table = Table {
            partition_columns,
            partition_names: Some(names.iter().map(|name| name.to_string()).collect()),
            ..Table::default()
        };
        let calendar = Calendar::of(&table)?;
        Some(format!(
            "{} >= {}",
            calendar.key(&calendar.references("")),
            calendar.literal(NaiveDate::from_ymd_opt(2026, 9, 1)?)
        ))
    }

    #[test]
    fn a_calendar_is_told_from_values_not_names() {
        assert_eq!(bound(&["string"], &["p=2026-01-31", "p=__HIVE_DEFAULT_PARTITION__"]).unwrap(), "p >= '2026-09-01'");
        assert_eq!(bound(&["string", "int"], &["c=x/p=20260131"]).unwrap(), "p >= 20260901");
        assert_eq!(bound(&["string"], &["p=202601"]).unwrap(), "p >= '202609'");
        assert_eq!(
            bound(&["int", "string", "int"], &["a=2026/b=1/c=31"]).unwrap(),
            "a * 10000 + CAST(b AS int) * 100 + c >= 20260901"
        );
        assert_eq!(bound(&["string"], &["dt=2026-01-31", "dt=latest"]), None);
        assert_eq!(bound(&["string"], &["dt=2026-1-31"]), None);
    }
}
