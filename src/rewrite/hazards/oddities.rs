//! Values on which Hive's operators disagree. Any new plan can pick other operators, so the gate makes each edit rest on the
//! fact that the query meets none of them.

use itertools::Itertools;

use crate::catalog::Table;
use crate::evidence::probe::Probe;
use crate::query::{ColumnId, Op, Operator, RareValue, Relation, Scalar};
use crate::rewrite::facts::found_none;
use crate::rewrite::guards::Guard;
use crate::rewrite::{Assumption, Subject};
use crate::syntax::ast::SetKind;
use crate::syntax::layout::term;
use crate::syntax::quote;
use crate::syntax::types::Type;
use crate::text::{self, is_among};

const HOLDS_ODD_VALUES: Guard = Guard {
    holds: false,
    otherwise: "the query meets a value on which Hive's operators disagree, such as NaN or a number among spaces",
};
/// A day from 1600 on that exists, with or without a time. It is plain text, so that every evaluator tests it alike.
const PROPER_DATE: &str = concat!(
    "^(?!0|1[0-5])([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|",
    "([0-9]{2}(0[48]|[2468][048]|[13579][26])|2000)-02-29)( ([01][0-9]|2[0-3])(:[0-5][0-9]){2}([.][0-9]{1,9})?)?\\\\z"
);
const LONGEST_LIST: usize = 60;
const SMALL_STEP: f64 = 1e6;
const COMPARISONS: [&str; 11] = ["=", "==", "<>", "!=", "<", "<=", ">", ">=", "<=>", "between", "not between"];

/// The ways in which they disagree.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Oddity {
    /// A window keeps 0.0 and -0.0 apart as keys, and GROUP BY may not.
    NanOrZero,
    /// Row by row NaN is greater than any number, and vectorized it fails every test.
    Nan,
    /// Row by row ' 2' is cast to 2, and vectorized to NULL.
    Padded,
    /// The same for text from which the cast takes some part that we can't name.
    PaddedWithin,
    /// Vectorized, an integer is computed in 64 bits and wraps only when it is stored or shuffled. With its type's greatest.
    Overflow(i32),
    /// Row by row a decimal of 1e20 or more is converted to NULL, and vectorized to a float.
    HugeDecimal,
    /// A date that is moved past the year 9999 or before the year 1 reaches a client in some plans, and is NULL in others.
    ExtremeDate,
    /// Row by row `substr` counts a character beyond 16 bits as two, and mends broken UTF-8. ORC sorts one in two ways.
    WideCharacter,
    /// The two read text that is no proper date in their own ways, and have different calendars before 1582.
    MalformedDate,
}

/// A value over one table's columns that must not be odd.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Doubted {
    pub table: String,
    /// Those on the table's partitions.
    pub filters: Vec<String>,
    pub oddity: Oddity,
    pub value: String,
}

impl Oddity {
    /// SQL that finds such a value, and the words for it.
    fn test(self, value: &str) -> (String, &'static str) {
        match self {
            Oddity::NanOrZero => (format!("CAST({value} AS string) IN ('NaN', '-0.0')"), "is NaN or -0.0"),
            Oddity::Nan => (format!("CAST({value} AS string) IN ('NaN')"), "is NaN"),
            Oddity::Padded => {
                (format!(r"{value} RLIKE '^\\s+[-+.0-9]+\\s*$|^[-+.0-9]+\\s+$'"), "is a number among spaces")
            }
            Oddity::PaddedWithin => (format!(r"{value} RLIKE '\\s[-+.]*[0-9]|[0-9]\\s'"), "has a space beside a digit"),
            Oddity::Overflow(i32::MAX) => (format!("abs({value}) > {}", i32::MAX), "is too large for an int"),
            Oddity::Overflow(most) => (format!("abs({value}) > {most}"), "is too large for its type"),
            Oddity::HugeDecimal => (format!("abs({value}) >= 100000000000000000000BD"), "is 1e20 or more"),
            Oddity::ExtremeDate => {
                (format!("CAST({value} AS string) RLIKE '^(00|99)[0-9]{{2}}-'"), "is near the year 1 or 9999")
            }
            Oddity::WideCharacter => {
                (format!(r"{value} RLIKE '[^\\x00-\\x{{FFFC}}]'"), "has a character beyond 16 bits")
            }
            Oddity::MalformedDate => (format!("{value} NOT RLIKE '{PROPER_DATE}'"), "is a malformed date"),
        }
    }

    /// The same for any stored column from which such a value may be computed. `None` if its type can't give one.
    pub fn of_source(self, source: &Type) -> Option<Oddity> {
        match self {
            Oddity::Padded | Oddity::PaddedWithin => source.is_text().then_some(Oddity::PaddedWithin),
            Oddity::Overflow(most) => may_exceed(source, most).then_some(self),
            Oddity::HugeDecimal => may_be_huge(source).then_some(self),
            Oddity::WideCharacter | Oddity::MalformedDate => source.is_text().then_some(self),
            Oddity::ExtremeDate => (source.is_text() || is_a_time(source)).then_some(self),
            Oddity::NanOrZero | Oddity::Nan => source.is_floating().then_some(self),
        }
    }
}

fn greatest(integer: &Type) -> Option<i32> {
    match integer {
        Type::TinyInt => Some(i8::MAX.into()),
        Type::SmallInt => Some(i16::MAX.into()),
        Type::Int => Some(i32::MAX),
        _ => None,
    }
}

fn is_a_time(data_type: &Type) -> bool {
    matches!(data_type, Type::Date | Type::Timestamp)
}

pub fn may_be_huge(number: &Type) -> bool {
    matches!(*number, Type::Decimal(precision, scale) if precision > scale + 20)
}

fn may_exceed(number: &Type, most: i32) -> bool {
    number.is_floating() || (number.is_integer() && greatest(number).is_none_or(|own| own > most))
}

/// The operands of a node whose order or equality counts, and whether they are keys.
fn operands<'s, 'a>(node: &'s Scalar<'a>) -> Vec<(&'s Scalar<'a>, bool)> {
    let all = |scalars: &'s [Scalar<'a>], is_key| scalars.iter().map(|own| (own, is_key)).collect_vec();
    let is_extreme = node.function().is_some_and(|name| is_among("min max greatest least nullif array_contains", name));
    match (&node.op, node.window_parts()) {
        (_, Some([own, partition, order])) => {
            [all(if is_extreme { own } else { &[] }, false), all(partition, true), all(order, true)].concat()
        }
        (Op::Operator("case"), _) => all(&node.args[..1], false),
        (Op::Operator(operator), _)
            if COMPARISONS.contains(operator) || operator.ends_with("in") || operator.contains("distinct") =>
        {
            all(&node.args, node.args.iter().filter(|own| !own.is_constant()).count() > 1)
        }
        (
            Op::Subquery(..) | Op::Aggregate { distinct: true, .. } | Op::Aggregate { function: "collect_set", .. },
            _,
        ) => all(&node.args, true),
        _ => all(if is_extreme { &node.args } else { &[] }, false),
    }
}

impl Subject<'_> {
    fn compared_in(&self, relation: &Relation) -> Vec<(ColumnId, bool)> {
        let keys = match &relation.operator {
            Operator::Aggregate { keys, .. } | Operator::Sort { keys, .. } => keys.as_slice(),
            _ => &[],
        };
        let nodes = relation.operator.scalars().into_iter().flat_map(Scalar::walk).flat_map(operands);
        let floats = nodes.chain(keys.iter().map(|key| (key, true))).filter(|(own, _)| own.data_type.is_floating());
        let read =
            floats.flat_map(|(own, is_key)| own.columns().filter_map(Scalar::column).map(move |id| (id, is_key)));
        let is_by_row = match relation.operator {
            Operator::Set(set) => !set.all || set.kind != SetKind::Union,
            ref other => matches!(other, Operator::Distinct),
        };
        let whole = relation.columns.iter().filter(|id| is_by_row && self.query.column(**id).data_type.is_floating());
        read.chain(whole.map(|id| (*id, true))).collect()
    }

    pub(super) fn doubted(&self) -> Vec<Doubted> {
        let compared = self.query.relations().flat_map(|relation| self.compared_in(relation));
        let floats =
            compared.flat_map(|(id, is_key)| self.at_origins(id, if is_key { Oddity::NanOrZero } else { Oddity::Nan }));
        let casts =
            self.query.nodes().filter(|node| node.op == Op::Cast && node.data_type.is_integer()).flat_map(|cast| {
                let (value, is_trimmed) = (&cast.args[0], cast.args[0].unwrapped().function() == Some("trim"));
                let oddity = match () {
                    _ if value.data_type.is_text() && !is_trimmed => Oddity::Padded,
                    _ if let Some(most) = greatest(&cast.data_type)
                        && may_exceed(&value.data_type, most) =>
                    {
                        Oddity::Overflow(most)
                    }
                    _ => return Vec::new(),
                };
                self.at_scans(value, oddity, |own| Some(term(&own.sql()))).unwrap_or_else(|| {
                    value.columns().filter_map(Scalar::column).flat_map(|id| self.at_origins(id, oddity)).collect()
                })
            });
        // A small step from a stored value is no overflow that a table would hold.
        let is_small = |own: &Scalar| {
            let mut numbers = own.walk().filter_map(|part| part.literal()?.parse::<f64>().ok());
            own.is_constant() && numbers.all(|number| number.abs() <= SMALL_STEP)
        };
        let grows = |node: &Scalar| node.operator() == Some("*") || !node.args.iter().any(is_small);
        let converts = |node: &&Scalar| {
            [*node].into_iter().chain(&node.args).any(|own| own.data_type.is_floating())
                || (node.op == Op::Cast && node.data_type == Type::Boolean)
                || node.function() == Some("sign")
        };
        let decimals =
            self.query.nodes().filter(converts).flat_map(|node| &node.args).filter(|own| may_be_huge(&own.data_type));
        let decimals = decimals
            .flat_map(Scalar::columns)
            .filter_map(Scalar::column)
            .flat_map(|id| self.at_origins(id, Oddity::HugeDecimal));
        let others = [self.doubted_arithmetic(grows), self.doubted_dates(), self.doubted_row_skipping()];
        floats.chain(casts).chain(decimals).chain(others.concat()).collect()
    }

    /// The dates that are moved, and then shown as dates. A table stores any.
    fn doubted_dates(&self) -> Vec<Doubted> {
        let shown = self.query.results.iter().flat_map(|&result| &self.query.relation(result).columns).copied();
        let shown = shown.filter(|&id| !self.case.plan.writes() && is_a_time(&self.query.column(id).data_type));
        let moves = |node: &&Scalar| match node.op {
            Op::Operator("+" | "-") => is_a_time(&node.data_type),
            Op::Function(name) => is_among("date_add date_sub from_utc_timestamp to_utc_timestamp", name),
            _ => false,
        };
        let values = self.query.columns_behind(shown).into_iter().filter_map(|id| self.query.value_of(id));
        let moved = values.flat_map(Scalar::walk).filter(moves).flat_map(Scalar::columns).filter_map(Scalar::column);
        moved.flat_map(|id| self.at_origins(id, Oddity::ExtremeDate)).collect()
    }

    /// ORC finds a text column's extremes by their bytes, and holds a filter against them as UTF-16. The two orders differ
    /// between the characters from U+E000 on and those beyond 16 bits, so a filter that reaches the scan can skip its own rows.
    fn doubted_row_skipping(&self) -> Vec<Doubted> {
        let is_high = |arg: &Scalar| arg.literal().is_some_and(|text| text.contains(|sign| sign >= '\u{E000}'));
        let tests = self.query.nodes().filter(|node| !operands(node).is_empty() && node.args.iter().any(is_high));
        let tested = tests.flat_map(Scalar::columns).filter_map(Scalar::column);
        tested.flat_map(|id| self.at_origins(id, Oddity::WideCharacter)).collect()
    }

    /// The arguments of some disputed calls. `None` if no probe could show that the operators agree on them.
    pub(super) fn doubted_arguments(&self, spellings: &[&str]) -> Option<Vec<Doubted>> {
        let mut doubted = Vec::new();
        for call in self.query.disputed_calls().filter(|call| spellings.contains(&call.spelling)) {
            let oddity = match call.on {
                RareValue::WideCharacter => Oddity::WideCharacter,
                RareValue::MalformedDate => Oddity::MalformedDate,
                RareValue::Other => return None,
            };
            for text in call.node.args.iter().filter(|own| !own.is_constant()) {
                match text.data_type {
                    Type::String | Type::Varchar(_) => {
                        doubted.extend(self.at_scans(text, oddity, |own| Some(term(&own.sql())))?)
                    }
                    ref other if other.is_integer() || *other == Type::Date => {}
                    _ => return None,
                }
            }
        }
        Some(doubted)
    }

    /// Sums and products of integers that are narrower than a bigint.
    pub(super) fn doubted_arithmetic(&self, counts: impl Fn(&Scalar) -> bool) -> Vec<Doubted> {
        let widened = |own: &Scalar| match own.unwrapped().args.as_slice() {
            [left, right] => {
                Some(format!("CAST({} AS bigint) {} {}", left.sql(), own.unwrapped().operator()?, term(&right.sql())))
            }
            _ => None,
        };
        let sums = self.query.nodes().filter(|node| matches!(node.operator(), Some("+" | "-" | "*")) && counts(node));
        sums.filter_map(|node| self.at_scans(node, Oddity::Overflow(greatest(&node.data_type)?), widened))
            .flatten()
            .collect()
    }

    /// Whether it may compute a NaN from ordinary numbers, which no probe of a table would find.
    pub(super) fn makes_nan(&self) -> bool {
        self.query.nodes().filter(|node| !node.is_constant()).any(|node| {
            match (node.function(), node.args.as_slice()) {
                (Some("pow" | "power"), [_, exponent]) => !exponent.data_type.is_integer(),
                (name, _) => matches!(name, Some("asin" | "acos")),
            }
        })
    }

    pub(super) fn compares_floats(&self) -> bool {
        self.query.relations().any(|relation| {
            let mut compared = relation.operator.scalars().into_iter().flat_map(Scalar::walk).flat_map(operands);
            compared.any(|(own, _)| own.data_type.is_floating()) || !self.compared_in(relation).is_empty()
        })
    }

    /// `None` for a value that is not computed from one row of a table.
    fn at_scans(
        &self,
        value: &Scalar,
        oddity: Oddity,
        sql: impl Fn(&Scalar) -> Option<String>,
    ) -> Option<Vec<Doubted>> {
        let mut all = (0..self.query.blocks.len()).map(|block| self.query.trace(block, value));
        let traced = all.find(|own| !own.is_empty()).filter(|own| own.iter().all(|own| !own.path.partial))?;
        let doubted = |own: &crate::query::Traced| {
            let table = self.case.tables.get(&self.query.scans[own.scan].table)?;
            Some(Doubted {
                table: table.name.clone(),
                filters: self.partition_filters(table),
                oddity,
                value: sql(&own.value)?,
            })
        };
        traced.iter().map(doubted).collect()
    }

    fn at_origins(&self, column: ColumnId, oddity: Oddity) -> Vec<Doubted> {
        let doubted = |(name, column): (&str, &str)| {
            let table = self.case.tables.get(name)?;
            let oddity = oddity.of_source(&table.column(column)?.data_type)?;
            Some(Doubted {
                table: name.to_owned(),
                filters: self.partition_filters(table),
                oddity,
                value: quote::name(column),
            })
        };
        self.query.origins(column).into_iter().filter_map(doubted).collect()
    }

    pub(super) fn partition_filters(&self, table: &Table) -> Vec<String> {
        let Ok(scan) = self.query.scans.iter().positions(|scan| scan.table == table.name).exactly_one() else {
            return Vec::new();
        };
        let filters = self
            .query
            .filters_on(scan)
            .iter()
            .filter(|filter| filter.columns().all(|own| table.is_partition_column(own)));
        filters.map(|filter| filter.sql.clone()).unique().collect()
    }

    /// One fact for each table and oddity.
    pub(super) fn without_oddities(&self, doubted: Vec<Doubted>) -> Vec<Assumption> {
        let is_implied = |own: &&Doubted| {
            own.oddity == Oddity::Nan && doubted.contains(&Doubted { oddity: Oddity::NanOrZero, ..(*own).clone() })
        };
        let all = doubted.iter().filter(|own| !is_implied(own)).sorted().dedup();
        let groups = all.chunk_by(|own| (&own.table, &own.filters, own.oddity));
        let fact = |(table, filters, oddity): (&String, &Vec<String>, Oddity), values: Vec<&String>| {
            let tests = values.iter().map(|own| oddity.test(own).0).join(" OR ");
            let fitting = (1..=3).rev().map(|most| text::listed(&values, most)).find(|own| own.len() <= LONGEST_LIST);
            let listed = fitting.unwrap_or_else(|| text::clip(&text::listed(&values, 1), LONGEST_LIST));
            let (words, probe) = (oddity.test("").1, Probe::count(table, [filters.clone(), vec![tests]].concat()));
            let probe = Probe { purpose: format!("whether {listed} {words}"), ..probe };
            self.ask(&probe);
            found_none(self, probe, format!("no {listed} of {table} {words}")).unwrap_or(HOLDS_ODD_VALUES.into())
        };
        groups.into_iter().map(|(key, own)| fact(key, own.map(|own| &own.value).collect())).collect()
    }
}
