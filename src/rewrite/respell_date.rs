//! Spells a date as the partitions do.
//!
//! ```sql
//! WHERE dt = '20260326'     -- before
//! WHERE dt = '2026-03-26'   -- after
//! ```
//!
//! Partition values are compared as text, so another spelling matches the wrong ones or none, and Hive gives no error.
//! The result changes to that of the days which the filter names.

use itertools::Itertools;

use super::time_range::gives_a_date;
use super::{Candidate, Rewrite, Subject};
use crate::catalog::calendar::{self, Calendar};
use crate::evidence::Read;
use crate::query::{Op, Scalar};
use crate::syntax::Span;
use crate::syntax::edit::Edit;
use crate::syntax::variables::has_variable;

pub static REWRITE: Rewrite = Rewrite { id: "respell-date", find, page: None };
inventory::submit!(&REWRITE);

const COMPARISONS: [&str; 10] = ["=", "<>", "<", "<=", ">", ">=", "between", "not between", "in", "not in"];

/// All misspelled dates of one scan.
pub struct Misspelled<'a> {
    pub candidate: Candidate,
    /// The first of them, with the block and place of its condition.
    pub written: &'a str,
    pub condition: (usize, Span),
    pub partition: String,
}

fn find(subject: &Subject) -> Vec<Candidate> {
    (0..subject.query.scans.len()).filter_map(|scan| Some(at(subject, scan)?.candidate)).collect()
}

pub fn at<'a>(subject: &Subject<'a>, scan: usize) -> Option<Misspelled<'a>> {
    let (table, blocks) = (subject.query.scans[scan].table.as_str(), &subject.query.blocks);
    let (read, calendar) =
        (subject.case.read_of(table)?, subject.calendars.get(table).filter(|calendar| calendar.columns.len() == 1)?);
    let mut found = Vec::new();
    for &(block, conjunct) in subject.partition_conditions(scan) {
        let is_column = |arg| {
            subject
                .base_column(block, arg)
                .is_some_and(|(own, column)| own == scan && calendar.has_column(&column.name))
        };
        let comparisons =
            conjunct.walk().filter(|inner| inner.operator().is_some_and(|operator| COMPARISONS.contains(&operator)));
        for value in comparisons
            .filter(|comparison| comparison.args.iter().any(is_column))
            .flat_map(|comparison| &comparison.args)
        {
            let written = blocks[block].site(value.span).and_then(|span| subject.written(span)).unwrap_or(value.text());
            let respelled = respelled(value, written, calendar, &read, conjunct.operator() == Some("="));
            found.extend(respelled.map(|text| (block, conjunct.span, Edit::replace(value.span, text))));
        }
    }
    let (block, condition, first) = found.first()?;
    let written = first.span.of(blocks[*block].text);
    let editable = found.iter().all(|(block, _, edit)| {
        let keeps_variables = |text: &str| !has_variable(text) || edit.text.contains(text);
        blocks[*block].view.is_none() && subject.written(edit.span).is_some_and(keeps_variables)
    });
    let edits = editable.then(|| found.iter().map(|(.., edit)| edit.clone()).unique_by(|edit| edit.span).collect());
    let candidate = Candidate::new(&REWRITE, format!("Write {written} as {}", first.text), edits)
        .changing_rows("The filter then selects the days that it names.");
    Some(Misspelled { candidate, written, condition: (*block, *condition), partition: calendar.name() })
}

/// The right spelling of a value that is compared with the bare partition column, if it has a wrong one.
fn respelled(value: &Scalar, written: &str, calendar: &Calendar, read: &Read, is_equality: bool) -> Option<String> {
    // Hive's date functions spell a day in one way only.
    if value.is_constant() && gives_a_date(value.unwrapped()) && ["yyyyMMdd", "yyyy/MM/dd"].contains(&calendar.pattern)
    {
        return Some(calendar.computed(written));
    }
    let literal = value.literal()?;
    let mut patterns =
        calendar::PATTERNS.iter().filter(|pattern| pattern.contains("dd") == calendar.pattern.contains("dd"));
    let (pattern, day) = patterns.find_map(|pattern| Some((*pattern, calendar::parse(literal, pattern)?)))?;
    // A number beside a text column has both converted, and then nothing is pruned.
    let defeats_pruning = matches!(value.op, Op::Number(_))
        && calendar.columns[0].data_type.is_text()
        && is_equality
        && read.reads_all()
        && read.partitions.len() > 1;
    let same_grain = pattern.contains("MM") == calendar.pattern.contains("MM");
    (same_grain && (pattern != calendar.pattern || defeats_pruning)).then(|| calendar.literal(day))
}
