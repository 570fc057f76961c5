//! What follows for a node from its parts: determinism, keys, NULLs, and whether repeated rows matter.

use itertools::Itertools;

use super::{Item, Relation, Rows, Select, Sets, Source};
use crate::query::bind::kept_from_null;
use crate::query::{ColumnId, Determinism, Op, Scalar, is_table_function, typing};
use crate::syntax::ast::{Join, SetKind};

impl<'a> Select<'a> {
    pub fn determinism(&self) -> Determinism {
        if self.origin.sealed.is_some() {
            return self.origin.determinism;
        }
        let is_cut_anyhow = self.limit.as_ref().is_some_and(|limit| !limit.is_certain);
        let own = if is_cut_anyhow { Determinism::DependsOnArrival } else { Determinism::Certain };
        self.later_scalars().map(|scalar| scalar.determinism).fold(own.max(self.rows.determinism()), Ord::max)
    }

    /// Whether each row of its sources gives exactly one of its own, before DISTINCT and LIMIT.
    pub fn is_row_by_row(&self) -> bool {
        !self.groups() && self.qualify.is_empty() && !self.values().any(is_table_function)
    }

    /// Whether a value is a key of every window, so that a test of it keeps or drops their partitions whole.
    pub fn partitions_by(&self, value: &Scalar) -> bool {
        let mut windows = self.windows().into_iter().filter_map(Scalar::window_parts);
        windows.all(|[_, keys, _]| keys.iter().any(|key| key.is_same_as(value)))
    }

    /// Whether no two of its rows agree in the items at these positions. Two NULLs count as agreeing.
    pub fn is_unique(&self, positions: &[usize]) -> bool {
        let is_among = |key: &&Scalar| {
            positions.iter().filter_map(|&at| self.items.get(at)).any(|item| item.value.is_same_as(key))
        };
        let is_plain = self.origin.sealed.is_none() && self.sets.is_none() && !self.values().any(is_table_function);
        self.origin.keys.iter().any(|key| key.iter().all(|position| positions.contains(position)))
            || (is_plain && self.groups() && self.keys().iter().all(is_among))
    }

    /// Whether the result stays the same however often each row of its sources occurs, given that of its own rows.
    pub fn ignores_repeats(&self, own_are_ignored: bool) -> bool {
        let nodes = || self.later_scalars().flat_map(Scalar::walk);
        if self.origin.sealed.is_some() || !self.is_steady() {
            return false;
        }
        if self.groups() {
            return self.aggregate_calls().into_iter().all(Scalar::ignores_repeats);
        }
        (self.distinct || (own_are_ignored && self.limit.is_none())) && !nodes().any(Scalar::is_window)
    }

    /// The SELECTs directly within it, each with whether its repeated rows are ignored.
    pub fn children(&self, own_are_ignored: bool) -> Vec<(&Select<'a>, bool)> {
        let is_steady = self.rows.scalars().all(|scalar| scalar.determinism <= Determinism::DependsOnArrival);
        let are_ignored = self.ignores_repeats(own_are_ignored);
        let mut children = Vec::new();
        for source in &self.rows.sources {
            let are_ignored = are_ignored || (is_steady && matches!(source.join, Join::Semi | Join::Anti));
            match &source.relation {
                Relation::Query(body, _) => children.push((&**body, are_ignored)),
                Relation::Set(operators, terms) => {
                    // The last operator that takes a term in has the last word, unless it is a UNION ALL.
                    let ignores = |term: usize| {
                        let mut later = operators.iter().skip(term.saturating_sub(1));
                        later.find(|set| !set.all || set.kind != SetKind::Union).map_or(are_ignored, |set| !set.all)
                    };
                    children.extend(terms.iter().enumerate().map(|(position, term)| (&**term, ignores(position))));
                }
                _ => {}
            }
        }
        for node in self.scalars().flat_map(Scalar::walk) {
            let only_tests = matches!(node.op, Op::Subquery("in" | "not in" | "exists", _));
            // An alias in HAVING or ORDER BY repeats its item's subquery.
            let new = node.subquery().filter(|select| !children.iter().any(|(known, _)| std::ptr::eq(*known, *select)));
            children.extend(new.map(|select| (select, only_tests)));
        }
        children
    }

    /// Under grouping sets: for each expression, the keys that it reads, which are NULL in the sets without them.
    pub(super) fn subtotals(&self) -> Option<Vec<Vec<usize>>> {
        fn keys_in(value: &Scalar, keys: &[&Scalar]) -> Vec<usize> {
            match keys.iter().position(|key| key.is_equivalent_to(value)) {
                Some(key) => vec![key],
                None if value.is_aggregate() => Vec::new(),
                None => value.args.iter().flat_map(|arg| keys_in(arg, keys)).collect(),
            }
        }
        let listed = if let Sets::Listed(sets) = self.sets.as_ref()? { sets.as_slice() } else { &[] };
        let keys: Vec<&Scalar> =
            self.group_by.iter().chain(listed.iter().flatten()).filter(|key| !key.is_constant()).collect();
        Some(self.later_scalars().map(|value| keys_in(value, &keys)).collect())
    }

    /// Hive lets two different plain columns share a name. It renames a new alias, or the second reading of one column.
    pub(super) fn keeps_namesakes(&self) -> bool {
        let is_named = |item: &&Item| {
            item.value.name() == Some(&item.name) || item.written.is_some_and(|written| written.alias.is_some())
        };
        let by_name = self.items.iter().into_group_map_by(|item| &item.name);
        let mut namesakes = by_name.values().filter(|items| items.len() > 1);
        namesakes
            .all(|items| items.iter().all(is_named) && items.iter().filter_map(|item| item.value.column()).all_unique())
    }

    /// Hive tells the keys of grouping sets by their text. So two that have become the same are one, a value that has become
    /// the same as a key is NULL with it, and a constant never is.
    pub(super) fn keeps_subtotals(&self) -> bool {
        self.origin.subtotals.is_none() || self.subtotals().is_none_or(|now| Some(now) == self.origin.subtotals)
    }

    /// Whether it, or any SELECT within it, differs from its text.
    pub(super) fn has_changes(&self) -> bool {
        self.origin.is_changed || self.children(false).into_iter().any(|(child, _)| child.has_changes())
    }

    /// A new SELECT, ready to be read.
    pub(super) fn settled(mut self) -> Select<'a> {
        self.origin = super::Origin { is_changed: true, ..Default::default() };
        self.settle();
        self
    }

    /// Puts its conditions where they can stand, and derives anew what may be NULL, since parts have moved.
    pub(super) fn settle(&mut self) {
        self.rows.settle();
        for source in &mut self.rows.sources {
            let Relation::Query(body, _) = &source.relation else { continue };
            for (column, item) in source.columns.iter_mut().zip(&body.items).filter(|_| body.origin.is_changed) {
                column.nullable = item.value.nullable || body.sets.is_some();
            }
        }
        let sources = self.rows.sources.iter().filter(|source| !self.rows.is_null_supplied(source));
        let mut not_null: Vec<ColumnId> = sources
            .flat_map(|source| &source.columns)
            .filter(|column| !column.nullable)
            .map(|column| column.id)
            .collect();
        let derive = |scalar: &mut Scalar<'a>, not_null: &[ColumnId]| {
            scalar.for_each_node(&mut |node| {
                node.nullable = match node.op {
                    Op::Column(id, _) => !not_null.contains(&id),
                    _ => typing::is_nullable(node),
                }
            })
        };
        self.rows.scalars_mut().for_each(|scalar| derive(scalar, &not_null));
        let holding = if self.rows.keeps_left() { self.rows.conditions() } else { self.rows.filter.iter().collect() };
        not_null.extend(holding.into_iter().flat_map(kept_from_null));
        self.later_scalars_mut().for_each(|scalar| derive(scalar, &not_null));
    }
}

impl Rows<'_> {
    pub fn determinism(&self) -> Determinism {
        let of_sources = self.sources.iter().map(Source::determinism);
        of_sources.chain(self.scalars().map(|scalar| scalar.determinism)).max().unwrap_or_default()
    }
}

impl Source<'_> {
    pub fn determinism(&self) -> Determinism {
        match &self.relation {
            Relation::Table(_, determinism) => *determinism,
            Relation::Lateral(call, _) => call.determinism,
            _ => self.bodies().iter().map(|body| body.determinism()).max().unwrap_or_default(),
        }
    }

    /// Whether the query itself shows that no two of its rows agree in these columns.
    pub fn is_unique(&self, columns: impl IntoIterator<Item = ColumnId>) -> bool {
        let positions: Vec<usize> = columns.into_iter().filter_map(|column| self.position_of(column)).collect();
        self.body().is_some_and(|body| body.is_unique(&positions))
    }

    /// Whether its rows are the groups of a GROUP BY or DISTINCT.
    pub fn is_grouped(&self) -> bool {
        self.body().is_some_and(Select::aggregates)
    }

    /// The tables that its rows come from.
    pub fn tables(&self) -> Vec<&str> {
        let within = self.bodies().iter().flat_map(|body| &body.rows.sources).flat_map(Source::tables);
        self.table().into_iter().chain(within).collect()
    }

    /// The table and its column that one of these columns is, unchanged.
    pub fn base_column(&self, column: ColumnId) -> Option<(&str, &str)> {
        let position = self.position_of(column)?;
        if let Some(table) = self.table() {
            return Some((table, &self.columns[position].name));
        }
        let body = self.body().filter(|body| body.sets.is_none() && body.items.len() == self.columns.len())?;
        let inner = body.items[position].value.column()?;
        body.rows.source_of(inner)?.base_column(inner)
    }
}
