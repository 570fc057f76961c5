//! Rewrites an expression over a block's sources as one over a base table's own columns.

use super::{Block, Model, Origin, Slot};
use crate::syntax::ast::{Expr, Kind, Term};
use crate::syntax::token::squeeze;
use crate::syntax::{Span, quote};

/// Layers that each use a column twice would otherwise double without end.
const MAX_PIECES: usize = 100_000;

/// An expression's text, with holes where its columns stand.
#[derive(Debug, Clone, Default)]
pub struct Template(Vec<Piece>);

#[derive(Debug, Clone)]
enum Piece {
    Text(String),
    Column(Slot),
}

/// An expression followed down to a scan.
#[derive(Debug, Clone, Default)]
pub struct Traced {
    pub scan: usize,
    /// Over the table's bare column names.
    pub sql: String,
    /// It passed a LIMIT, a window or grouping sets, below which filtering changes the result.
    pub past_barrier: bool,
    /// It passed the NULL-filled side of an outer join.
    pub past_outer_join: bool,
    /// It passed a GROUP BY or DISTINCT, so the table's counts per value no longer hold.
    pub past_aggregation: bool,
    /// Some of its values come from no scan that was found: from a union's other branch, or as the NULL of a grouping set.
    pub partial: bool,
}

impl Template {
    pub(super) fn of(slot: Slot) -> Template {
        Template(vec![Piece::Column(slot)])
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Column(slot) => Some(*slot),
            Piece::Text(_) => None,
        })
    }

    /// The same expression one level down, over the sources of the block that feeds it.
    fn through(&self, block: &Block) -> Option<Template> {
        let mut pieces = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(_) => pieces.push(piece.clone()),
                Piece::Column(slot) => {
                    let value = &block.outputs.get(slot.column)?.value.as_ref()?.0;
                    let bracket =
                        |text: &str| (value.len() > 1 && self.0.len() > 1).then(|| Piece::Text(text.to_owned()));
                    pieces.extend(bracket("(").into_iter().chain(value.iter().cloned()).chain(bracket(")")));
                }
            }
            if pieces.len() > MAX_PIECES {
                return None;
            }
        }
        Some(Template(pieces))
    }
}

impl Block<'_> {
    pub(super) fn template(&self, expr: &Expr) -> Option<Template> {
        if !expr.is_row_local() {
            return None;
        }
        let mut pieces = Vec::new();
        let mut copied = expr.span.start;
        let text = |start, end| (start < end).then(|| Piece::Text(Span::new(start, end).of(self.text).to_owned()));
        for inner in expr.walk() {
            if let Kind::Name(parts) = &inner.kind {
                let (slot, used) = self.resolve(parts)?;
                pieces.extend(text(copied, inner.span.start).into_iter().chain([Piece::Column(slot)]));
                copied = parts[used - 1].1.end;
            }
        }
        pieces.extend(text(copied, expr.span.end));
        Some(Template(pieces))
    }
}

impl Model<'_> {
    /// One result for each scan behind the expression: several through a union, none if it mixes sources.
    pub fn trace(&self, block: usize, expr: &Expr) -> Vec<Traced> {
        self.trace_at_join(block, expr, None)
    }

    pub fn trace_output(&self, block: usize, column: usize) -> Vec<Traced> {
        let value = self.blocks[block].outputs.get(column).and_then(|output| output.value.as_ref());
        let path = Traced { partial: self.blocks[block].select.grouping_sets, ..Traced::default() };
        value.map(|value| self.descend(block, value, None, path)).unwrap_or_default()
    }

    pub fn trace_slot(&self, block: usize, slot: Slot) -> Vec<Traced> {
        self.descend(block, &Template::of(slot), None, Traced::default())
    }

    /// For a join's own condition, which sees its inputs before that join adds NULLs.
    pub(super) fn trace_at_join(&self, block: usize, expr: &Expr, join: Option<usize>) -> Vec<Traced> {
        let template = self.blocks[block].template(expr);
        template.map(|template| self.descend(block, &template, join, Traced::default())).unwrap_or_default()
    }

    fn descend(&self, block: usize, template: &Template, join: Option<usize>, mut path: Traced) -> Vec<Traced> {
        let block = &self.blocks[block];
        let Some(Slot { source, .. }) =
            template.slots().next().filter(|first| template.slots().all(|slot| slot.source == first.source))
        else {
            return Vec::new();
        };
        path.past_outer_join |= block.is_null_supplied(source, join);
        let input = &block.inputs[source];
        match &input.origin {
            Origin::Unknown => Vec::new(),
            Origin::Scan(scan) => {
                let render = |piece: &Piece| match piece {
                    Piece::Text(text) => text.clone(),
                    Piece::Column(slot) => quote::name(&input.columns[slot.column]),
                };
                vec![Traced { scan: *scan, sql: squeeze(&template.0.iter().map(render).collect::<String>()), ..path }]
            }
            Origin::Blocks(branches) => {
                let follow = |&branch: &usize| {
                    let inner = &self.blocks[branch];
                    let has_window = inner.select.exprs().any(|expr| expr.window().is_some());
                    let mut path = path.clone();
                    path.past_barrier |= inner.limited || has_window || inner.select.grouping_sets;
                    path.past_aggregation |= inner.aggregates() || !inner.query.only_union_all;
                    path.partial |=
                        inner.select.grouping_sets || inner.query.terms.iter().any(|term| matches!(term, Term::Values));
                    template.through(inner).map(|below| self.descend(branch, &below, None, path)).unwrap_or_default()
                };
                let found: Vec<Vec<Traced>> = branches.iter().map(follow).collect();
                let lost = found.iter().any(Vec::is_empty);
                found.into_iter().flatten().map(|traced| Traced { partial: traced.partial || lost, ..traced }).collect()
            }
        }
    }
}
