//! The grand total of grouping sets comes from the tasks that read the table. So it is missing where Hive starts none: if no
//! partition is read, or if it folds the filters to false. A plain aggregate gives its row all the same.

use itertools::Itertools;

use crate::evidence::probe::Probe;
use crate::query::{ColumnId, Filter, Op, Operator, Relation, Scalar};
use crate::rewrite::facts::found_some;
use crate::rewrite::guards::Guard;
use crate::rewrite::{Assumption, Subject};
use crate::syntax::token::significant;

pub(super) const LOSES_TOTAL: &str =
    "Hive leaves out the grand total of grouping sets where it can tell that there is no row to read";

/// A table of which Hive may read nothing, and its filters.
pub(super) type Totalled = (String, Vec<String>);

impl<'a> Subject<'a> {
    fn under_totals(&self) -> impl Iterator<Item = &'a Relation<'a>> {
        let blocks = self.query.blocks.iter().filter(|block| {
            let words = significant(block.select.span.of(block.text)).tuple_windows();
            block.select.grouping_sets && { words }
                .any(|(a, b)| b.is_any(&["rollup", "cube"]) || (a.text, b.text) == ("(", ")"))
        });
        blocks.flat_map(|block| self.query.relations_under(block.source_rows))
    }

    pub(super) fn totalled(&self) -> Vec<Totalled> {
        let of_scan = |relation: &Relation| {
            let Operator::Scan(scan) = relation.operator else { return None };
            let (table, filters) = (self.case.tables.get(&self.query.scans[scan].table)?, self.query.filters_on(scan));
            let may_fold = !filters.iter().flat_map(Filter::columns).all_unique()
                || !filters.iter().all(|filter| is_satisfiable(&filter.predicate));
            let filters = filters.iter().map(|filter| filter.sql.clone()).unique().collect();
            (may_fold || table.is_partitioned()).then(|| (table.name.clone(), filters))
        };
        self.under_totals().filter_map(of_scan).collect()
    }

    /// Whether the rows of a total could be folded away although each table has rows that meet its own filters.
    pub(super) fn totals_under_a_switch(&self) -> bool {
        let is_switch = |condition: &Scalar| {
            let mut columns = condition.columns().filter_map(Scalar::column);
            let is_of_rows = condition.has_subquery() || condition.walk().any(Scalar::is_aggregate);
            !is_of_rows && columns.all(|column| self.is_made_of_constants(column))
        };
        let contradicts = |condition: &Scalar| {
            let bounds = |side: &Scalar| Some(self.bounds_on(side.column()?)).filter(|bounds| !bounds.is_empty());
            condition.equated().any(|(left, right)| bounds(left).zip(bounds(right)).is_some_and(|(a, b)| a != b))
        };
        self.under_totals().any(|relation| match &relation.operator {
            Operator::Limit(count) => count.is_none_or(|count| count == 0),
            own @ (Operator::Filter(_) | Operator::Join { .. }) => {
                own.scalars().into_iter().flat_map(|own| own.split("and")).any(|own| is_switch(own) || contradicts(own))
            }
            Operator::Aggregate { filters, .. } => filters.iter().flat_map(|own| own.split("and")).any(is_switch),
            _ => false,
        })
    }

    fn is_made_of_constants(&self, column: ColumnId) -> bool {
        let mut chain = std::iter::successors(self.query.value_of(column), |own| self.query.value_of(own.column()?));
        self.query.origins(column).is_empty()
            && !chain.any(|own| own.walk().any(|own| own.is_aggregate() || own.is_window()))
    }

    /// The constants with which a column is compared. The optimizer carries them across a join.
    fn bounds_on(&self, column: ColumnId) -> Vec<(&str, String)> {
        let origins = self.query.origins(column);
        let is_on_it = |filter: &&Filter| {
            filter.compared_column().is_some_and(|name| origins.contains(&(&self.query.scans[filter.scan].table, name)))
        };
        let bound = |filter: &'a Filter<'a>| {
            let own = filter.predicate.unwrapped();
            (
                own.operator().unwrap_or_default(),
                own.args.iter().filter(|arg| arg.is_constant()).map(Scalar::sql).join(","),
            )
        };
        self.query.filters.iter().filter(is_on_it).map(bound).sorted().dedup().collect()
    }

    pub(super) fn with_rows_to_total<'t>(&self, all: impl Iterator<Item = &'t Totalled>) -> Vec<Assumption> {
        let fact = |(table, filters): &Totalled| {
            let purpose = "whether it has rows to total".to_owned();
            let probe = Probe { purpose, ..Probe::count(table, filters.clone()) };
            let test = Probe { select: "if(count(*) > 0, 0, 1)".to_owned(), ..probe.clone() };
            self.ask(&probe);
            let fact = format!("{table} has rows for the grand total");
            found_some(self, probe, test, fact).unwrap_or(Guard { holds: false, otherwise: LOSES_TOTAL }.into())
        };
        let all = all.unique().collect_vec();
        let is_implied = |own: &Totalled| {
            all.iter().any(|&other| {
                other.0 == own.0 && other.1.len() > own.1.len() && own.1.iter().all(|filter| other.1.contains(filter))
            })
        };
        all.iter().filter(|own| !is_implied(own)).map(|own| fact(own)).collect()
    }
}

/// A plain test of one column, which some value meets whatever its literals are.
fn is_satisfiable(filter: &Scalar) -> bool {
    let filter = filter.unwrapped();
    let is_plain = |arg: &Scalar| arg.column().is_some() || matches!(arg.unwrapped().op, Op::Text(_) | Op::Number(_));
    let is_test =
        matches!(filter.operator(), Some("=" | "<>" | "!=" | "<" | "<=" | ">" | ">=" | "in" | "like" | "is not null"));
    filter.column().is_some() || (is_test && filter.args.iter().all(is_plain))
}
