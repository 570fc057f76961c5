//! Repeats a filter on a function of an Iceberg table's time column as bounds on the column itself.
//!
//! ```sql
//! SELECT … FROM t WHERE to_date(ts) = '2026-09-06'   -- before
//! SELECT … FROM t WHERE to_date(ts) = '2026-09-06'   -- after
//!   AND ts >= TIMESTAMP '2026-09-06 00:00:00' AND ts < TIMESTAMP '2026-09-07 00:00:00'
//! ```
//!
//! Iceberg prunes only by comparisons of the bare column. A row whose day lies within some days has its time between their
//! midnights, so the bounds drop no row. That does not hold for a time kept as text, nor through a format, which a time zone
//! can shift; those are left alone.

use chrono::Days;

use super::time_range::{Day, TimeRange};
use super::{Candidate, Rewrite, Subject};
use crate::query::{Op, Scalar};
use crate::syntax::quote;
use crate::syntax::types::Type;

pub static REWRITE: Rewrite = Rewrite { id: "hidden-partition", find: |_| Vec::new(), page: None };
inventory::submit!(&REWRITE);

fn keeps_the_day(value: &Scalar) -> bool {
    let inner = || value.unwrapped().args.first().is_some_and(keeps_the_day);
    match value.unwrapped().op {
        Op::Column(..) => matches!(value.data_type, Type::Timestamp | Type::Date),
        Op::Cast => value.data_type == Type::Date && inner(),
        Op::Function("to_date" | "date" | "year") => inner(),
        _ => false,
    }
}

/// The bounds that the filters of a scan put on one of its columns through such functions.
pub fn bounds(subject: &Subject, scan: usize, column: &str, prefix: &str) -> Vec<String> {
    let is_date =
        subject.table_of(scan).and_then(|table| table.column(column)).is_some_and(|own| own.data_type == Type::Date);
    let midnight = |day: Day, later: u64| match day {
        Day::Fixed(day) => day.checked_add_days(Days::new(later)).map(|day| match is_date {
            true => format!("DATE '{day}'"),
            false => format!("TIMESTAMP '{day} 00:00:00'"),
        }),
        Day::Computed { sql, .. } if is_date => Some(format!("date_add({sql}, {later})")),
        Day::Computed { sql, .. } => Some(format!("CAST(date_add({sql}, {later}) AS timestamp)")),
    };
    let is_through_a_function = |range: &TimeRange| {
        let compared = range.filter.predicate.unwrapped().args.iter().find(|arg| !arg.is_constant());
        range.column == column && compared.is_some_and(|own| own.column().is_none() && keeps_the_day(own))
    };
    let ranges = subject.query.filters_on(scan).iter().filter_map(|filter| subject.time_range(filter));
    let both = |range: TimeRange| {
        [(">=", range.from.and_then(|day| midnight(day, 0))), ("<", range.to.and_then(|day| midnight(day, 1)))]
    };
    let bounds = ranges.filter(is_through_a_function).flat_map(both);
    bounds
        .filter_map(|(operator, value)| Some(format!("{prefix}{} {operator} {}", quote::name(column), value?)))
        .collect()
}

pub fn at(subject: &Subject, scan: usize, column: &str) -> Option<Candidate> {
    bounds(subject, scan, column, "").first()?;
    let edits = subject.restrict_scan(scan, |prefix| bounds(subject, scan, column, prefix));
    Some(Candidate::new(&REWRITE, format!("Bound {column} itself"), edits))
}
