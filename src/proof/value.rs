//! One value of a result, and how close it is to another.
//!
//! A sum of doubles depends on the order of addition, so `0.30000000000000004` may stand where another run gave `0.3`.
//! A value is therefore split into its floats, which are compared with a tolerance, and the rest, which must be equal.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::catalog::Column;
use crate::syntax::types::Type;
use crate::text::pattern;

/// Far more levels than any real type has.
const MAX_NESTING: usize = 100;
/// What stands in a value's text for a float that was taken out.
const FLOAT_MARK: &str = "~";

/// Hive prints complex values much like JSON, but leaves map keys that are numbers unquoted.
static COMPLEX_TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?s)"(?:[^"\\]|\\.)*"|[\[\]{}:,]|[^\[\]{}:,]+"#));

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closeness {
    Equal,
    /// No further apart than the order of addition explains.
    Rounded,
    /// Too far apart to forgive, and too close to rule out rounding.
    Doubtful,
    Different,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Float {
    pub value: f64,
    precision: Precision,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Precision {
    /// The shares of a value's size up to which a difference is rounding, and may be.
    rounded: f64,
    doubtful: f64,
    /// Below this, whole numbers are exact, and so never differ by rounding. Above it they may, but are not forgiven.
    exact_integers: f64,
}

const DOUBLE: Precision = Precision { rounded: 1e-11, doubtful: 1e-8, exact_integers: 9e15 };
/// Hive sums floats as doubles, so two floats that are whole differ for another reason.
const SINGLE: Precision = Precision { rounded: 2.5e-7, doubtful: 1e-5, exact_integers: f64::INFINITY };
/// What a sum whose terms cancel may leave in place of zero.
const RESIDUE: f64 = 1e-9;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Value {
    /// Without its floats, and with the entries of maps sorted. `None` is NULL.
    pub text: Option<String>,
    pub floats: Vec<Float>,
}

impl Float {
    pub fn closeness(self, other: Float) -> Closeness {
        let (gap, size) = ((self.value - other.value).abs(), self.value.abs().max(other.value.abs()));
        let differs_wholly = gap > 0.0 && self.value.fract() == 0.0 && other.value.fract() == 0.0;
        match () {
            _ if self.value.to_bits() == other.value.to_bits() => Closeness::Equal,
            _ if differs_wholly && size < self.precision.exact_integers => Closeness::Different,
            _ if !differs_wholly && gap <= size * self.precision.rounded => Closeness::Rounded,
            _ if gap <= size * self.precision.doubtful + RESIDUE => Closeness::Doubtful,
            _ => Closeness::Different,
        }
    }
}

/// The worst of the pairs.
pub fn closeness_of_floats(ours: &[Float], theirs: &[Float]) -> Closeness {
    ours.iter().zip(theirs).map(|(ours, theirs)| ours.closeness(*theirs)).max().unwrap_or(Closeness::Equal)
}

pub fn closeness(column: &Column, ours: &Option<String>, theirs: &Option<String>) -> Closeness {
    if ours == theirs {
        return Closeness::Equal;
    }
    let (ours, theirs) = (Value::new(column, ours), Value::new(column, theirs));
    if ours.text == theirs.text { closeness_of_floats(&ours.floats, &theirs.floats) } else { Closeness::Different }
}

impl Value {
    pub fn new(column: &Column, cell: &Option<String>) -> Value {
        let Some(printed) = cell else { return Value::default() };
        match column.data_type {
            Type::Double => Value::scalar(printed, Some(DOUBLE)),
            Type::Float => Value::scalar(printed, Some(SINGLE)),
            _ if column.data_type.is_complex() => {
                let mut tokens = COMPLEX_TOKEN.find_iter(printed).map(|token| token.as_str()).peekable();
                Value::complex(&mut tokens, inner_precision(column), 0)
                    .filter(|_| tokens.peek().is_none())
                    .unwrap_or_else(|| Value::scalar(printed, None))
            }
            _ => Value::scalar(printed, None),
        }
    }

    /// NaN and the infinities stay in the text.
    fn scalar(printed: &str, precision: Option<Precision>) -> Value {
        match precision.zip(printed.parse::<f64>().ok().filter(|value| value.is_finite())) {
            Some((precision, value)) => {
                Value { text: Some(FLOAT_MARK.to_owned()), floats: vec![Float { value, precision }] }
            }
            None => Value { text: Some(printed.to_owned()), floats: Vec::new() },
        }
    }

    fn complex<'a>(
        tokens: &mut std::iter::Peekable<impl Iterator<Item = &'a str>>,
        precision: Option<Precision>,
        depth: usize,
    ) -> Option<Value> {
        let opener = tokens.next().filter(|_| depth < MAX_NESTING)?;
        let closer = match opener {
            "[" => "]",
            "{" => "}",
            scalar => return Some(Value::scalar(scalar, precision.filter(|_| scalar.contains('.')))),
        };
        let mut members = Vec::new();
        while tokens.next_if_eq(&closer).is_none() {
            let key = if opener == "{" { tokens.next().filter(|_| tokens.next() == Some(":"))? } else { "" };
            members.push((key, Value::complex(tokens, precision, depth + 1)?));
            tokens.next_if_eq(&",");
        }
        // A map has no order. The sort is stable, so an array keeps its own.
        members.sort_by_key(|(key, _)| *key);
        let listed = members.iter().map(|(key, value)| format!("{key}:{}", value.text.as_deref().unwrap_or_default()));
        let text = format!("{opener}{}{closer}", listed.format(","));
        Some(Value { text: Some(text), floats: members.into_iter().flat_map(|(_, value)| value.floats).collect() })
    }
}

/// Decimals print like floats, so a type that holds both is compared exactly. Of two kinds of float the finer counts.
fn inner_precision(column: &Column) -> Option<Precision> {
    let whole = &column.data_type;
    match () {
        _ if whole.holds(&|inner| matches!(inner, Type::Decimal(..))) => None,
        _ if whole.holds(&|inner| *inner == Type::Double) => Some(DOUBLE),
        _ => whole.holds(&Type::is_floating).then_some(SINGLE),
    }
}

#[cfg(test)]
mod tests {
    use super::Closeness::*;
    use super::*;

    #[test]
    fn rounding_is_forgiven_and_nothing_else() {
        for (data_type, ours, theirs, expected) in [
            ("double", "0.30000000000000004", "0.3", Rounded),
            ("double", "0.0", "-0.0", Rounded),
            ("double", "300.0", "-300.0", Different),
            ("double", "1e15", "1000000000000001.0", Different),
            ("double", "100000000.01", "100000000.02", Doubtful),
            ("double", "1e-13", "0.0", Doubtful),
            ("double", "NaN", "inf", Different),
            ("double", "1.7e308", "-1.7e308", Different),
            ("float", "2.0000004E7", "2.0000006E7", Different),
            ("double", "1e17", "100000000000000016.0", Doubtful),
            ("float", "1.0000001", "1.0", Rounded),
            ("decimal(38,20)", "0.30000000000000004000", "0.30000000000000000000", Different),
            ("string", "0.30000000000000004", "0.3", Different),
            ("map<string,int>", r#"{"n":0}"#, r#"{"n":null}"#, Different),
            ("map<int,string>", r#"{1:"a",2:"}"}"#, r#"{2:"}",1:"a"}"#, Equal),
            ("map<int,int>", "{1:3,2:4}", "{1:4,2:3}", Different),
            ("array<int>", "[1,2]", "[2,1]", Different),
            ("array<string>", r#"["null"]"#, "[null]", Different),
            ("array<string>", r#"["a\",\"b"]"#, r#"["a","b"]"#, Different),
            ("array<array<int>>", "[[1],[]]", "[[],[1]]", Different),
            ("struct<a:double,b:int>", r#"{"a":0.30000000000000004,"b":1}"#, r#"{"a":0.3,"b":1}"#, Rounded),
            ("array<decimal(38,20)>", "[0.30000000000000004]", "[0.3]", Different),
            ("array<int>", "[[[", "[[", Different),
        ] {
            let column = Column::new("", data_type);
            let found = closeness(&column, &Some(ours.to_owned()), &Some(theirs.to_owned()));
            assert_eq!(found, expected, "{ours} and {theirs} as {data_type}");
        }
    }
}
