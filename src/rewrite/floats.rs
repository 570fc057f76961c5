//! Hive's operators disagree on NaN and -0.0. Row by row, NaN is greater than any number, and vectorized it fails every test.
//! A window keeps 0.0 and -0.0 apart, and GROUP BY may not. Any new plan can pick other operators, so where floats decide
//! which rows come out, the gate makes each edit rest on the fact that they hold neither.

use itertools::Itertools;

use super::guards::Guard;
use super::kit::found_none;
use super::{Assumption, Subject};
use crate::catalog::Table;
use crate::evidence::probe::Probe;
use crate::query::{ColumnId, Op, Operator, Relation, Scalar};
use crate::syntax::ast::SetKind;
use crate::syntax::quote;
use crate::syntax::token::significant;
use crate::text::{self, is_among};

const HOLDS_ODD_FLOATS: Guard = Guard {
    holds: false,
    otherwise: "a float that the query compares holds NaN or -0.0, on which Hive's operators disagree",
};
const COMPARISONS: [&str; 11] = ["=", "==", "<>", "!=", "<", "<=", ">", ">=", "<=>", "between", "not between"];

/// A float column of a table whose values are compared.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Compared {
    pub table: String,
    /// Those on the table's partitions.
    pub filters: Vec<String>,
    pub column: String,
    /// It is matched with other values of the data, so the sign of a zero can count too.
    pub is_key: bool,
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

    pub(super) fn compared_floats(&self) -> Vec<Compared> {
        let compared = self.query.relations().flat_map(|relation| self.compared_in(relation));
        let origins =
            compared.flat_map(|(id, is_key)| self.query.origins(id).into_iter().map(move |own| (own, is_key)));
        let describe = |((name, column), is_key): ((&str, &str), bool)| {
            let table = self
                .case
                .tables
                .get(name)
                .filter(|own| own.column(column).is_some_and(|own| own.data_type.is_floating()))?;
            Some(Compared {
                table: name.to_owned(),
                filters: self.partition_filters(table),
                column: column.to_owned(),
                is_key,
            })
        };
        origins.unique().filter_map(describe).collect()
    }

    fn partition_filters(&self, table: &Table) -> Vec<String> {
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

    /// One fact for each table.
    pub(super) fn without_odd_floats(&self, compared: Vec<Compared>) -> Vec<Assumption> {
        let by_table = compared.into_iter().sorted().chunk_by(|own| (own.table.clone(), own.filters.clone()));
        let fact = |((table, filters), own): ((String, Vec<String>), Vec<Compared>)| {
            let own = own.iter().rev().unique_by(|own| &own.column).collect_vec();
            let is_odd = |own: &&Compared| {
                format!(
                    "CAST({} AS string) IN ('NaN'{})",
                    quote::name(&own.column),
                    if own.is_key { ", '-0.0'" } else { "" }
                )
            };
            let (names, zero) = (own.iter().map(|own| &own.column).collect_vec(), own.iter().any(|own| own.is_key));
            let fact =
                format!("no {} of {table} is NaN{}", text::listed(&names, 3), if zero { " or -0.0" } else { "" });
            let probe = Probe::count(&table, [filters, vec![own.iter().map(is_odd).join(" OR ")]].concat());
            let probe = Probe { purpose: format!("NaN in {}", text::listed(&names, 3)), ..probe };
            self.ask(&probe);
            found_none(self, probe, fact).unwrap_or(HOLDS_ODD_FLOATS.into())
        };
        by_table.into_iter().map(|(key, own)| fact((key, own.collect()))).collect()
    }

    /// Hive 4.0's vectorized windows take no two floats for peers, so such a frame depends on which kind computes it.
    pub(super) fn has_range_over_floats(&self) -> bool {
        let mut nodes = self.query.relations().flat_map(|relation| relation.operator.scalars()).flat_map(Scalar::walk);
        nodes.any(|node| {
            let is_ranking =
                node.function().is_some_and(|name| is_among("row_number rank dense_rank lag lead ntile", name));
            let is_by_float =
                node.window_parts().is_some_and(|[.., order]| order.iter().any(|key| key.data_type.is_floating()));
            is_by_float && !is_ranking && !significant(node.text()).any(|word| word.is("rows"))
        })
    }
}
