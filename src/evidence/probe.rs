//! A question for the data: one aggregate over a table, and perhaps its matches in another. Rules name probes; the collector runs them.

use serde::{Deserialize, Serialize};

use crate::syntax::ast::{Relation, Select, Source};
use crate::syntax::token::spelled;
use crate::syntax::{Span, parse, quote};
use crate::text;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    /// What it finds out, such as `top values of customer_id`.
    pub purpose: String,
    pub table: String,
    pub select: String,
    pub filters: Vec<String>,
    /// GROUP BY and what follows it.
    pub tail: String,
    /// A select list over those rows, if they are too many to fetch.
    pub summary: String,
    /// A table that is joined to those rows before the summary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matched: Option<Matched>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matched {
    pub table: String,
    pub on: String,
}

impl Matched {
    /// What a probe calls its second table, in a join or in a subquery.
    pub const ALIAS: &str = "hivetune_match";
}

impl Probe {
    /// What the summary calls the rows.
    pub const GROUPS: &str = "hivetune_groups";

    /// Of the rows that meet some conditions.
    pub fn count(table: &str, filters: Vec<String>) -> Probe {
        Probe { table: table.to_owned(), select: "count(*)".to_owned(), filters, ..Probe::default() }
    }

    /// Reads back what `sql` wrote. `None` for any other form.
    pub fn from_sql(sql: &str) -> Option<Probe> {
        let tree = parse::statement(sql).ok()?;
        let items = |select: &Select| Some(select.items.first()?.span.to(select.items.last()?.span).of(sql).to_owned());
        let outer = &tree.branches.first()?.query;
        let (summary, query) = match &outer.first_select()?.sources().first()?.relation {
            Relation::Derived { query, .. } => (items(outer.first_select()?)?, &**query),
            _ => (String::new(), outer),
        };
        let select = query.first_select()?;
        let [Source { relation: Relation::Table { name }, span, .. }] = select.sources() else { return None };
        let filters = select.filter.iter().map(|filter| filter.span.of(sql).to_owned()).collect();
        let tail = Span::new(select.filter.as_ref().map_or(span.end, |filter| filter.span.end), query.span.end);
        let (table, tail) = (name.join("."), tail.of(sql).trim().to_owned());
        let probe =
            Probe { purpose: String::new(), table, select: items(select)?, filters, tail, summary, matched: None };
        let words = |sql: &str| spelled(sql).replace(['(', ')', ' '], "");
        (words(&probe.sql()) == words(sql)).then_some(probe)
    }

    /// One that was read back from a script's comment has only its text to tell by.
    pub fn reads_a_second_table(&self) -> bool {
        self.matched.is_some() || self.filters.iter().any(|filter| filter.contains(Matched::ALIAS))
    }

    pub fn sql(&self) -> String {
        self.sql_within(None)
    }

    /// With a further condition, which restricts it to some partitions.
    pub fn sql_within(&self, restriction: Option<&str>) -> String {
        let conditions: Vec<String> =
            self.filters.iter().map(String::as_str).chain(restriction).map(|filter| format!("({filter})")).collect();
        let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
        let rows = format!("SELECT {} FROM {}{filter} {}", self.select, quote::table(&self.table), self.tail);
        let join =
            |Matched { table, on }: &Matched| format!(" JOIN {} {} ON {on}", quote::table(table), Matched::ALIAS);
        let joined = self.matched.as_ref().map(join).unwrap_or_default();
        match self.summary.as_str() {
            "" => rows.trim_end().to_owned(),
            summary => format!("SELECT {summary} FROM ({rows}) {}{joined}", Probe::GROUPS),
        }
    }
}

/// A probe as it will run, and what that will read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SizedProbe {
    pub probe: Probe,
    pub sql: String,
    pub coverage: Coverage,
    pub bytes: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    Complete,
    Sampled {
        partitions: u64,
        of: u64,
    },
    /// It did not run, or failed, for this reason.
    Absent(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProbeResult {
    pub probe: Probe,
    pub coverage: Coverage,
    pub rows: Vec<Vec<Option<String>>>,
}

impl Coverage {
    pub fn describe(&self) -> String {
        match self {
            Coverage::Complete => "all rows".to_owned(),
            Coverage::Sampled { partitions, of } => {
                format!("a sample of {partitions} of {}", text::counted(*of, "partition"))
            }
            Coverage::Absent(reason) => format!("not run: {reason}"),
        }
    }
}

impl SizedProbe {
    pub fn describe(&self) -> String {
        let Probe { purpose, table, .. } = &self.probe;
        let size = self.bytes.map_or("size unknown".to_owned(), |bytes| format!("up to {}", text::bytes(bytes)));
        match &self.coverage {
            Coverage::Complete => format!("{table}: {purpose} ({size})"),
            Coverage::Sampled { .. } => format!("{table}: {purpose} ({size}; {})", self.coverage.describe()),
            Coverage::Absent(_) => format!("{table}: {purpose} ({})", self.coverage.describe()),
        }
    }
}

impl ProbeResult {
    /// A cell of the first row, as a number.
    pub fn number(&self, column: usize) -> Option<i64> {
        self.rows.first()?.get(column)?.as_ref()?.parse().ok()
    }
}
