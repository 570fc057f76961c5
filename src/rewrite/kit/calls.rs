//! Aggregate calls in other forms: over some of the rows only, and in two stages.

use itertools::Itertools;

use crate::query::{Op, Scalar};
use crate::rewrite::guards;
use crate::syntax::layout;
use crate::syntax::types::Type;
use crate::text::is_among;

/// Each of these skips the rows in which its first argument is NULL, and does not depend on the order of rows.
const SKIPS_NULL: &str = "count sum avg min max variance var_pop var_samp std stddev stddev_pop stddev_samp percentile";

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: &'a str,
    pub distinct: bool,
    /// There are none in `count(*)`.
    pub args: &'a [Scalar<'a>],
}

impl<'a> Call<'a> {
    pub const ROWS: Call<'a> = Call { function: "count", distinct: false, args: &[] };

    /// `None` unless it is an aggregate or window function that skips NULL.
    pub fn of(scalar: &'a Scalar<'a>) -> Option<Call<'a>> {
        let (function, distinct, args) = match scalar.op {
            Op::Aggregate { function, distinct } => (function, distinct, scalar.args.as_slice()),
            Op::Window { function, .. } => {
                let first = crate::syntax::token::significant(scalar.text()).nth(2);
                (function, first.is_some_and(|word| word.is("distinct")), scalar.window_parts()?[0])
            }
            _ => return None,
        };
        let counts_rows = matches!(args, [only] if only.op == Op::Star(None) || only.literal().is_some());
        match function {
            "count" if counts_rows && !distinct => Some(Call::ROWS),
            _ if is_among(SKIPS_NULL, function) && args.iter().all(|arg| !matches!(arg.op, Op::Star(_))) => {
                Some(Call { function, distinct, args })
            }
            _ => None,
        }
    }

    pub fn on(function: &'a str, value: &'a Scalar<'a>) -> Call<'a> {
        Call { function, distinct: false, args: std::slice::from_ref(value) }
    }

    /// The call over the rows that meet a condition.
    pub fn text(&self, condition: Option<&str>, print: impl FnMut(&'a Scalar<'a>) -> Option<String>) -> Option<String> {
        let mut args = self.args.iter().map(print).collect::<Option<Vec<_>>>()?;
        match (condition, args.first_mut()) {
            (None, None) => args.push("*".to_owned()),
            (None, Some(_)) => {}
            (Some(condition), None) => args.push(format!("CASE WHEN {condition} THEN 1 END")),
            (Some(condition), Some(first)) => *first = format!("CASE WHEN {condition} THEN {first} END"),
        }
        Some(format!("{}({}{})", self.function, if self.distinct { "DISTINCT " } else { "" }, args.join(", ")))
    }

    /// Such as `sum_amount`.
    pub fn name(&self) -> String {
        let column = self.args.first().and_then(|arg| arg.columns().filter_map(Scalar::name).last());
        match (self.function, column) {
            ("count", None) => "row_count".to_owned(),
            ("count", Some(column)) if self.distinct => format!("distinct_{column}"),
            (function, column) => [function].into_iter().chain(column).join("_"),
        }
    }

    /// A value that is NULL where no row matched becomes what this call gives for no rows.
    pub fn or_empty(&self, value: String) -> String {
        if self.function == "count" { format!("coalesce({value}, 0)") } else { value }
    }
}

/// The second stage of an aggregate. `part` gives each row's share of a first-stage call, and `may_be_empty` says whether
/// a group can have no rows, or only NULL shares of a count. `over` makes it a window.
///
/// A count is the sum of counts, and an average is a sum over a count. A second sum would widen a decimal, so it is cast.
pub fn in_two_stages<'a>(
    scalar: &'a Scalar<'a>,
    may_be_empty: bool,
    over: &str,
    mut part: impl FnMut(Call<'a>) -> Option<String>,
) -> Option<String> {
    let call = Call::of(scalar).filter(|call| !call.distinct && guards::has_listed_type(scalar))?;
    let cast = |text: String, data_type: &Type| match data_type {
        Type::Decimal(..) => Some(format!("CAST({text} AS {data_type})")),
        Type::Unknown => None,
        _ => Some(text),
    };
    match (call.function, call.args) {
        ("count", _) => {
            let total = format!("sum({}){over}", part(call)?);
            Some(if may_be_empty { call.or_empty(total) } else { total })
        }
        ("min" | "max", _) => Some(format!("{}({}){over}", call.function, part(call)?)),
        ("sum", _) => cast(format!("sum({}){over}", part(call)?), &scalar.data_type),
        ("avg", [value]) => {
            let total = format!("sum({}){over}", part(Call::on("sum", value))?);
            let total = match value.data_type {
                Type::Decimal(digits, scale) => cast(total, &Type::Decimal(digits.saturating_add(10).min(38), scale))?,
                _ => total,
            };
            let mean = format!("{total} / sum({}){over}", part(Call::on("count", value))?);
            Some(layout::term(&cast(mean, &scalar.data_type)?))
        }
        _ => None,
    }
}
