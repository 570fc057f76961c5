//! Tells a calendar's fixed period, such as `year = 2025 AND month = 6`, from a filter that follows today.
//!
//! It goes by names, which no probe could replace: `days_ago` and `day_number` look alike on any one day. The fact is still
//! stated, and the user accepts it or not.

use itertools::Itertools;

use super::readers::conditions_by_use;
use crate::query::algebra::{Select, Source};
use crate::query::{Op, Scalar};
use crate::rewrite::Subject;
use crate::syntax::quote;
use crate::syntax::token::spelled;
use crate::text::is_among;

const UNITS: &str = "year yr quarter month yearmonth week date day dt ds qoy moy woy doy dom";
/// The words that may follow a unit in the name of a column that counts it.
const ENDINGS: &str = "key id sk seq no num number name";
/// The last words of columns whose values don't come again each year, as a month from 1 to 12 does.
const RUNNING: &str = "year yr yearmonth date dt ds seq key sk";
/// Of constants, they give constants.
const DATE_FUNCTIONS: &str = "date to_date date_add date_sub add_months last_day";
const MOST_CALENDAR_ROWS: u64 = 1_000_000;

/// Those of a calendar's conditions that pick the same days for good, as SQL.
pub struct Period {
    pub conditions: Vec<String>,
    /// Those among them that name a year or a date. The others pick a part of each year.
    pub anchors: Vec<String>,
    /// Each year or date that it takes, or range of them.
    pub parts: Vec<String>,
}

impl Period {
    pub fn of(subject: &Subject, calendar: &Source, key: &Scalar, conditions: &[Scalar]) -> Option<Period> {
        let table = calendar.table()?;
        let is_calendar = counts_time(key)
            && subject.case.tables.get(table).is_some_and(|table| !table.is_partitioned())
            && subject.repeats(calendar, &[key]) != Some(true)
            && calendar.most_rows.is_none_or(|rows| rows <= MOST_CALENDAR_ROWS);
        let of_readers = || {
            let uses = conditions_by_use(&subject.trees().ok()?.written, calendar);
            Period::spanning(uses.iter().map(|own| Period::picked_by(table, own)).collect::<Option<_>>()?)
        };
        is_calendar.then(|| Period::picked_by(table, conditions).or_else(of_readers))?
    }

    fn picked_by(calendar: &str, conditions: &[Scalar]) -> Option<Period> {
        let fixed = conditions.iter().filter_map(|own| Some((own, fixed(calendar, own)?)));
        let fixed = fixed.unique_by(|(_, (sql, _))| sql.clone()).collect_vec();
        let anchoring = fixed.iter().filter(|(_, (_, anchors))| *anchors);
        let anchors = anchoring.clone().map(|(_, (sql, _))| sql.clone()).collect_vec();
        let parts = anchoring.filter(|(own, _)| !own.has_subquery()).flat_map(|(own, _)| alternatives(own));
        let (parts, conditions) = (parts.unique().collect(), fixed.into_iter().map(|(_, (sql, _))| sql).collect());
        (!anchors.is_empty()).then_some(Period { conditions, anchors, parts })
    }

    /// The days that are in any of some periods.
    fn spanning(periods: Vec<Period>) -> Option<Period> {
        let any_of = |part: fn(&Period) -> &Vec<String>| {
            let all_of = |conditions: &Vec<String>| conditions.iter().map(|own| format!("({own})")).join(" AND ");
            vec![periods.iter().map(part).map(all_of).unique_by(|own| spelled(own)).join(" OR ")]
        };
        let parts = periods.iter().flat_map(|own| own.parts.clone()).unique_by(|own| spelled(own)).collect();
        let (conditions, anchors) = (any_of(|own| &own.conditions), any_of(|own| &own.anchors));
        (!periods.is_empty()).then_some(Period { conditions, anchors, parts })
    }
}

/// A condition that picks the same days for good, as SQL, and whether it names a year or a date.
fn fixed(calendar: &str, condition: &Scalar) -> Option<(String, bool)> {
    if !condition.has_subquery() {
        return Some((condition.sql(), anchors(condition)?));
    }
    let (column, operator, lookup) = match condition.unwrapped() {
        test @ Scalar { op: Op::Subquery("in", _), .. } => (&test.args[0], "IN", test),
        test => {
            test.comparison().filter(|(_, operator, other)| *operator == "=" && other.unwrapped().args.is_empty())?
        }
    };
    let lookup = looked_up(calendar, lookup.unwrapped().subquery()?).filter(|_| counts_time(column))?;
    let last_word = column.name().and_then(|name| name.rsplit('_').next());
    Some((format!("{} {operator} ({lookup})", column.sql()), last_word.is_some_and(|word| is_among(RUNNING, word))))
}

/// The sides of an OR, and the members of a list, as SQL.
fn alternatives(condition: &Scalar) -> Vec<String> {
    let condition = condition.unwrapped();
    match (condition.operator(), condition.args.as_slice()) {
        (Some("or"), sides) => sides.iter().flat_map(alternatives).collect(),
        (Some("in"), [column, members @ ..]) => {
            members.iter().map(|member| format!("{} = {}", column.sql(), member.sql())).collect()
        }
        _ => vec![condition.sql()],
    }
}

/// A subquery that takes a unit of time from a fixed period of the same calendar, such as the week of a date.
fn looked_up(calendar: &str, select: &Select) -> Option<String> {
    let ([source], [item]) = (select.rows.sources.as_slice(), select.items.as_slice()) else { return None };
    let is_plain = select.stands_alone() && select.is_row_by_row() && select.outer_reads().is_empty();
    let reads_it = source.table() == Some(calendar) && source.variable_name().is_none() && counts_time(&item.value);
    let conditions = select.rows.filter.iter().map(|own| fixed(calendar, own)).collect::<Option<Vec<_>>>()?;
    (is_plain && reads_it && conditions.iter().any(|(_, anchors)| *anchors)).then(|| {
        let (distinct, filter) = (if select.distinct { "DISTINCT " } else { "" }, conditions.iter().map(|own| &own.0));
        format!(
            "SELECT {distinct}{} FROM {} WHERE ({})",
            item.value.sql(),
            quote::table(calendar),
            filter.format(") AND (")
        )
    })
}

/// Whether a condition names a year or a date. `None` unless it compares a calendar's columns with fixed values.
fn anchors(condition: &Scalar) -> Option<bool> {
    let condition = condition.unwrapped();
    let parts = || condition.args.iter().map(anchors).collect::<Option<Vec<_>>>();
    match condition.operator()? {
        "and" => Some(parts()?.contains(&true)),
        "or" => Some(!parts()?.contains(&false)),
        "=" | "<" | "<=" | ">" | ">=" | "between" | "in" => {
            let (values, columns): (Vec<_>, Vec<_>) = condition.args.iter().partition(|arg| is_fixed(arg));
            matches!(columns[..], [column] if counts_time(column)).then(|| values.into_iter().all(names_a_time))
        }
        _ => None,
    }
}

pub fn counts_time(value: &Scalar) -> bool {
    let value = value.unwrapped();
    let column = if value.op == Op::Cast { &value.args[0] } else { value };
    let Some(name) = column.name().filter(|_| column.column().is_some()) else { return false };
    name.rsplit('_').find(|word| !is_among(ENDINGS, word)).is_some_and(|word| is_among(UNITS, word))
}

fn is_fixed(value: &Scalar) -> bool {
    value.walk().all(|node| match node.op {
        Op::Function(name) => is_among(DATE_FUNCTIONS, name),
        _ => matches!(node.op, Op::Text(_) | Op::Number(_) | Op::Cast | Op::Brackets | Op::Operator(_)),
    })
}

/// A year, a date, or a count from long ago. An offset from today has fewer digits.
fn names_a_time(value: &Scalar) -> bool {
    value.walk().filter_map(Scalar::literal).any(|text| text.bytes().take_while(u8::is_ascii_digit).count() >= 4)
}
