//! Aggregate calls in other forms: over some of the rows only, and in two stages.

use itertools::Itertools;

use crate::query::algebra::{Substitution, Window, holes, sql};
use crate::query::{Op, Scalar};
use crate::rewrite::{Attempt, guards};
use crate::syntax::types::Type;
use crate::text::is_among;

/// Each of these skips the rows in which its first argument is NULL, and does not depend on the order of rows.
const SKIPS_NULL: &str = "count sum avg min max variance var_pop var_samp std stddev stddev_pop stddev_samp percentile";

pub const NO_SECOND_STAGE: &str = "an aggregate has no second stage for its arguments";
const TYPED_BY_A_VARIABLE: &str = "it sums a number that a variable gives, whose type may be another tomorrow";

#[derive(Clone)]
pub struct Call<'a> {
    pub function: &'a str,
    pub distinct: bool,
    /// There are none in `count(*)`.
    pub args: Vec<Scalar<'a>>,
}

impl<'a> Call<'a> {
    pub const ROWS: Call<'a> = Call { function: "count", distinct: false, args: Vec::new() };

    /// Of an aggregate or window function that skips NULL.
    pub fn of(scalar: &Scalar<'a>) -> Attempt<Call<'a>> {
        const UNLISTED: &str = "an aggregate counts NULLs, depends on the order of rows, or is not one of Hive's own";
        let (Op::Aggregate { function, distinct } | Op::Window { function, distinct, .. }) = scalar.op else {
            return Err(UNLISTED);
        };
        let args = scalar.window_parts().map_or(scalar.args.as_slice(), |[own, ..]| own);
        let counts_rows = matches!(args, [only] if only.op == Op::Star(None) || only.literal().is_some());
        match function {
            "count" if counts_rows && !distinct => Ok(Call::ROWS),
            _ if !is_among(SKIPS_NULL, function) || args.iter().any(|arg| matches!(arg.op, Op::Star(_))) => {
                Err(UNLISTED)
            }
            _ => Ok(Call { function, distinct, args: args.to_vec() }),
        }
    }

    pub fn on(function: &'a str, value: &Scalar<'a>) -> Call<'a> {
        Call { function, distinct: false, args: vec![value.clone()] }
    }

    pub fn substituted(&self, values: &Substitution<'a>) -> Call<'a> {
        Call { args: self.args.iter().map(|arg| arg.substituted(values)).collect(), ..*self }
    }

    /// The call over the rows that meet a condition.
    pub fn when(mut self, condition: Option<&Scalar<'a>>) -> Call<'a> {
        match (condition, self.args.first_mut()) {
            (None, _) => {}
            (Some(condition), None) => self.args.push(sql("CASE WHEN _ THEN 1 END", [condition])),
            (Some(condition), Some(first)) => *first = sql("CASE WHEN _ THEN _ END", [condition, &*first]),
        }
        self
    }

    fn template(&self) -> String {
        let args = if self.args.is_empty() { "*".to_owned() } else { holes(self.args.len()) };
        format!("{}({}{args})", self.function, if self.distinct { "DISTINCT " } else { "" })
    }

    pub fn value(&self) -> Scalar<'a> {
        sql(&self.template(), &self.args)
    }

    pub fn over(&self, window: &Window<'a>) -> Scalar<'a> {
        window.over(&self.template(), &self.args)
    }

    /// Such as `sum_amount`.
    pub fn name(&self) -> String {
        let column =
            self.args.first().and_then(|arg| arg.json_field().or(arg.columns().filter_map(Scalar::name).last()));
        match (self.function, column) {
            ("count", None) => "row_count".to_owned(),
            ("count", Some(column)) if self.distinct => format!("distinct_{column}"),
            (function, column) => [function].into_iter().chain(column).join("_"),
        }
    }

    /// A value that is NULL where no row matched becomes what this call gives for no rows.
    pub fn or_empty(&self, value: Scalar<'a>) -> Scalar<'a> {
        if self.function == "count" { sql("coalesce(_, 0)", [&value]) } else { value }
    }
}

/// `price * ${rate}` has as many decimals as the rate of the day has.
fn is_typed_by_a_variable(value: &Scalar) -> bool {
    match value.op {
        _ if value.data_type == Type::Boolean => false,
        Op::Parameter(_) => !value.data_type.is_text(),
        _ => value.args.iter().any(is_typed_by_a_variable),
    }
}

/// The second stage of an aggregate or window. `share` gives each row's share of a first-stage call, and `may_be_empty` says
/// whether a group can have no rows, or only NULL shares of a count.
///
/// A count is the sum of counts, and an average is a sum over a count. A second sum would widen a decimal, so it is cast.
pub fn in_two_stages<'a>(
    scalar: &Scalar<'a>,
    may_be_empty: bool,
    mut share: impl FnMut(&Call<'a>) -> Attempt<Scalar<'a>>,
) -> Attempt<Scalar<'a>> {
    let call = Call::of(scalar)?;
    if call.distinct || !guards::has_listed_type(scalar) {
        return Err(NO_SECOND_STAGE);
    }
    if matches!(call.function, "sum" | "avg") && call.args.iter().any(is_typed_by_a_variable) {
        return Err(TYPED_BY_A_VARIABLE);
    }
    let mut merged = |function: &'a str, first: &Call<'a>| {
        let second = Call::on(function, &share(first)?);
        Attempt::Ok(if scalar.is_window() { second.over(&Window::of(scalar)) } else { second.value() })
    };
    let cast = |value: Scalar<'a>, data_type: &Type| match data_type {
        Type::Decimal(..) => Ok(sql(&format!("CAST(_ AS {data_type})"), [&value])),
        Type::Unknown => Err(NO_SECOND_STAGE),
        _ => Ok(value),
    };
    match (call.function, call.args.as_slice()) {
        ("count", _) => merged("sum", &call).map(|total| if may_be_empty { call.or_empty(total) } else { total }),
        ("min" | "max", _) => merged(call.function, &call),
        ("sum", _) => cast(merged("sum", &call)?, &scalar.data_type),
        ("avg", [value]) => {
            let mut total = merged("sum", &Call::on("sum", value))?;
            if let Type::Decimal(digits, scale) = value.data_type {
                total = cast(total, &Type::Decimal(digits.saturating_add(10).min(38), scale))?;
            }
            cast(sql("_ / _", [&total, &merged("sum", &Call::on("count", value))?]), &scalar.data_type)
        }
        _ => Err(NO_SECOND_STAGE),
    }
}
