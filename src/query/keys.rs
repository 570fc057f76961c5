//! The keys of joins and GROUP BYs, traced to base tables.

use itertools::Itertools;

use super::{Block, Model, Slot, Traced};
use crate::syntax::Span;
use crate::syntax::ast::{Expr, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// One side of the join that brings in the given source.
    Join {
        source: usize,
        joined_side: bool,
    },
    Group,
}

/// The part of a key that comes from one scan.
pub struct Key {
    pub role: Role,
    pub block: usize,
    pub span: Span,
    pub scan: usize,
    /// Over the table's bare column names.
    pub parts: Vec<String>,
    /// Whether the table's counts per value are the counts at the join or GROUP BY:
    /// this is the whole key, and nothing aggregates or limits on the way.
    pub direct: bool,
}

/// `left = right`, where `right` reads the joined source and `left` those before it.
pub struct Equality<'a> {
    pub conjunct: &'a Expr,
    pub left: &'a Expr,
    pub right: &'a Expr,
}

impl<'a> Block<'a> {
    /// The equalities, in ON or WHERE, that join a source to those before it.
    pub fn equalities(&self, source: usize) -> Vec<Equality<'a>> {
        let conjuncts = self.select.sources()[source].conjuncts().into_iter().chain(self.select.conjuncts());
        conjuncts.filter_map(|conjunct| self.equality(conjunct, source)).collect()
    }

    pub fn equality(&self, conjunct: &'a Expr, source: usize) -> Option<Equality<'a>> {
        let comparison = conjunct.unwrapped();
        let (Some("=" | "<=>"), [a, b]) = (comparison.operator(), comparison.args.as_slice()) else { return None };
        [(a, b), (b, a)].into_iter().find_map(|(left, right)| {
            let earlier = *self.sources_of(left)?.last()? < source;
            (earlier && self.sources_of(right)? == [source]).then_some(Equality { conjunct, left, right })
        })
    }

    /// The keys of GROUP BY, with positions such as `GROUP BY 1` followed.
    pub fn group_keys(&self) -> Vec<&'a Expr> {
        let follow = |key: &'a Expr| match &key.kind {
            Kind::Number(position) => Some(&self.select.item_at(position)?.expr),
            _ => Some(key),
        };
        self.select.group_keys().iter().filter_map(follow).collect()
    }
}

pub(super) fn collect(model: &Model) -> Vec<Key> {
    let mut keys = Vec::new();
    for (index, block) in model.blocks.iter().enumerate() {
        let mut add = |role, span, traced: Vec<Vec<Traced>>| {
            let width = traced.len();
            let by_scan = traced.into_iter().flatten().sorted_by_key(|part| part.scan).chunk_by(|part| part.scan);
            for (scan, parts) in &by_scan {
                let parts: Vec<Traced> = parts.collect();
                let direct =
                    parts.len() == width && parts.iter().all(|part| !part.past_aggregation && !part.past_barrier);
                let parts = parts.into_iter().map(|part| part.sql).unique().collect();
                keys.push(Key { role, block: index, span, scan, parts, direct });
            }
        };
        for (source, written) in block.select.sources().iter().enumerate().skip(1) {
            let equalities = block.equalities(source);
            let span = equalities.first().map_or(written.span, |first| first.conjunct.span);
            for joined_side in [false, true] {
                let compared = equalities
                    .iter()
                    .map(|equality| model.trace(index, if joined_side { equality.right } else { equality.left }));
                let named = written.using.iter().map(|name| {
                    let mut sources = if joined_side { source..source + 1 } else { 0..source };
                    let slot = sources.find_map(|source| {
                        Some(Slot { source, column: block.inputs[source].columns.iter().position(|c| c == name)? })
                    });
                    slot.map(|slot| model.trace_slot(index, slot)).unwrap_or_default()
                });
                add(Role::Join { source, joined_side }, span, compared.chain(named).collect());
            }
        }
        if let Some(clause) = &block.select.group_by {
            // `coalesce(region, 'none')` is counted by its own values, not its column's.
            add(Role::Group, clause.span, block.group_keys().iter().map(|key| model.trace(index, key)).collect());
        }
    }
    keys
}
