//! Reads the days that a filter on a time column lets through.

use chrono::{Days, Months, NaiveDate};

use super::Context;
use crate::catalog::{Table, calendar};
use crate::query::Filter;
use crate::syntax::ast::{Expr, Kind};
use crate::syntax::{Span, parse, quote};

#[derive(Debug, Clone)]
pub enum Day {
    Fixed(NaiveDate),
    /// SQL for a day that changes from run to run, as the user wrote it.
    Computed {
        sql: String,
        /// With its variables' values of today.
        expanded: String,
    },
}

/// Every row that passes the filter has its time on or between these days.
pub struct TimeRange<'a> {
    pub filter: &'a Filter,
    pub column: String,
    /// The column as something that `to_date` takes.
    pub time: String,
    pub from: Option<Day>,
    pub to: Option<Day>,
}

/// What a filter compares: a time column, cut down to the length of this pattern.
struct Subject {
    column: String,
    time: String,
    pattern: &'static str,
}

const DAY: &str = "yyyy-MM-dd";
const MONTH: &str = "yyyy-MM";
const YEAR: &str = "yyyy";

impl<'a> Context<'a> {
    pub fn time_range(&self, filter: &'a Filter) -> Option<TimeRange<'a>> {
        let table = self.table_of(filter.scan)?;
        let comparison = filter.expr.unwrapped();
        let position = usize::from(comparison.args.first()?.is_constant());
        let subject = subject(comparison.args.get(position)?, table)?;
        let day = |index: usize| self.days(filter, index, &subject);
        // As text, a bare day sorts before its own midnight.
        let is_timestamp = match &comparison.args[position].unwrapped().kind {
            Kind::Cast(to) => to == "timestamp",
            kind => matches!(kind, Kind::Name(_)) && table.column(&subject.column)?.base_type() == "timestamp",
        };
        let (from, to) = match (comparison.operator()?, position) {
            ("=", _) => day(1 - position).map(|(first, last)| (Some(first), Some(last)))?,
            (">" | ">=", 0) | ("<" | "<=", 1) => (Some(day(1 - position)?.0), None),
            ("<=", 0) | (">=", 1) => (None, Some(day(1 - position)?.1)),
            ("<", 0) | (">", 1) => match (day(1 - position)?, &comparison.args[1 - position].kind) {
                // Before midnight means the day before.
                ((Day::Fixed(first), _), Kind::Text(text))
                    if text.len() <= DAY.len() || (text.ends_with(" 00:00:00") && is_timestamp) =>
                {
                    (None, first.pred_opt().map(Day::Fixed))
                }
                ((_, last), _) => (None, Some(last)),
            },
            ("between", 0) => (Some(day(1)?.0), Some(day(2)?.1)),
            ("in", 0) => {
                let fixed = |index| {
                    if let (Day::Fixed(first), Day::Fixed(last)) = day(index)? { Some([first, last]) } else { None }
                };
                let days = (1..comparison.args.len()).map(fixed).collect::<Option<Vec<_>>>()?.concat();
                (days.iter().min().copied().map(Day::Fixed), days.iter().max().copied().map(Day::Fixed))
            }
            _ => return None,
        };
        Some(TimeRange { filter, column: subject.column, time: subject.time, from, to })
    }

    /// The first and last day that one operand of a comparison stands for.
    fn days(&self, filter: &Filter, operand: usize, subject: &Subject) -> Option<(Day, Day)> {
        let value = filter.expr.unwrapped().args.get(operand).filter(|value| value.is_constant())?;
        let written = self.operand_as_written(filter, operand)?;
        let first = match &value.unwrapped().kind {
            Kind::Text(text) if subject.pattern == DAY => Some(calendar::parse(text.get(..DAY.len())?, DAY)?),
            Kind::Text(text) | Kind::Number(text) => Some(calendar::parse(text, subject.pattern)?),
            _ => None,
        };
        let Some(first) = first.filter(|_| !written.contains("${")) else {
            let is_date = first.is_some() || gives_a_date(value.unwrapped());
            let day = Day::Computed { sql: written, expanded: value.span.of(&filter.sql).to_owned() };
            return (is_date && subject.pattern == DAY).then(|| (day.clone(), day));
        };
        let next = match subject.pattern {
            DAY => first.checked_add_days(Days::new(1)),
            MONTH => first.checked_add_months(Months::new(1)),
            _ => first.checked_add_months(Months::new(12)),
        };
        Some((Day::Fixed(first), Day::Fixed(next?.pred_opt()?)))
    }

    /// With its variables, so that a derived bound moves when they do.
    fn operand_as_written(&self, filter: &Filter, operand: usize) -> Option<String> {
        let block = &self.model.blocks[filter.block];
        let conjunct = parse::expression(filter.span.of(block.text)).ok()?;
        let within = conjunct.unwrapped().args.get(operand).filter(|value| value.is_constant())?.span;
        let span = Span::new(filter.span.start + within.start, filter.span.start + within.end);
        Some(if block.view.is_some() { span.of(block.text) } else { self.written(span)? }.to_owned())
    }
}

pub(super) fn gives_a_date(value: &Expr) -> bool {
    const DATES: [&str; 10] = [
        "current_date",
        "current_timestamp",
        "date_sub",
        "date_add",
        "to_date",
        "date",
        "add_months",
        "trunc",
        "last_day",
        "next_day",
    ];
    match &value.kind {
        Kind::Call { name, .. } => DATES.contains(&name.as_str()),
        Kind::Cast(data_type) => {
            data_type == "date"
                || data_type == "timestamp"
                || (data_type == "string" && gives_a_date(value.args[0].unwrapped()))
        }
        Kind::Operator(operator) if operator == "-" || operator == "+" => {
            value.args.get(1).is_some_and(|arg| arg.operator() == Some("interval"))
        }
        _ => false,
    }
}

fn subject(expr: &Expr, table: &Table) -> Option<Subject> {
    let expr = expr.unwrapped();
    let whole = |inner| subject(inner, table).filter(|inner| inner.pattern == DAY);
    let cut = |inner, pattern| whole(inner).map(|inner| Subject { pattern, ..inner });
    let is = |arg: &Expr, value: &str| matches!(&arg.kind, Kind::Text(text) | Kind::Number(text) if text == value);
    match (&expr.kind, expr.function().unwrap_or_default(), expr.args.as_slice()) {
        (Kind::Name(parts), ..) if parts.len() == 1 => {
            let column = table.column(&parts[0].0)?;
            let is_time = matches!(column.base_type(), "timestamp" | "date") || column.is_text();
            is_time.then(|| Subject { column: column.name.clone(), time: quote::name(&column.name), pattern: DAY })
        }
        (Kind::Cast(to), _, [inner]) if to == "date" || to == "timestamp" || to == "string" => whole(inner),
        (_, "to_date" | "date", [inner]) => whole(inner),
        (_, "year", [inner]) => cut(inner, YEAR),
        (_, "date_format", [inner, format]) => {
            cut(inner, [DAY, MONTH, YEAR].into_iter().find(|pattern| is(format, pattern))?)
        }
        (_, "substr" | "substring", [inner, start, length]) if is(start, "1") || is(start, "0") => {
            cut(inner, [DAY, MONTH, YEAR].into_iter().find(|pattern| is(length, &pattern.len().to_string()))?)
        }
        (_, "from_unixtime", [seconds, format @ ..]) if format.iter().all(|format| is(format, DAY)) => {
            let column = table.columns.iter().find(|column| Some(column.name.as_str()) == seconds.column())?;
            Some(Subject {
                column: column.name.clone(),
                time: format!("from_unixtime({})", quote::name(&column.name)),
                pattern: DAY,
            })
        }
        _ => None,
    }
}
