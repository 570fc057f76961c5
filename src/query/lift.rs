//! Moves a SELECT's FROM and WHERE into a subquery, and has the rest of it read that subquery's columns.

use itertools::Itertools;

use super::reshape::{fresh_name, from_and_where};
use crate::query::Block;
use crate::syntax::ast::{Expr, Item, Kind};
use crate::syntax::edit::Edit;
use crate::syntax::token::squeeze;
use crate::syntax::{Span, quote};

pub struct Lift<'a> {
    block: &'a Block<'a>,
    /// From FROM to the end of WHERE.
    pub span: Span,
    columns: Vec<Column>,
}

struct Column {
    identity: String,
    written: String,
    name: String,
}

/// The text that takes an expression's place, nothing to look inside it, or an error to give up.
pub type Replacement = Result<Option<String>, ()>;

impl<'a> Lift<'a> {
    pub fn new(block: &'a Block<'a>) -> Option<Lift<'a>> {
        let plain = block.select.generated.is_none() && block.select.qualify.is_none() && !block.query.arranged;
        Some(Lift { block, span: from_and_where(block).filter(|_| plain)?, columns: Vec::new() })
    }

    /// `o.a` and `a` are one column.
    fn identity(&self, expr: &Expr) -> String {
        let expr = expr.unwrapped();
        match &expr.kind {
            Kind::Name(parts) if let Some((slot, used)) = self.block.resolve(parts) => {
                format!("{}/{}/{}", slot.source, slot.column, parts[used..].iter().map(|(field, _)| field).join("."))
            }
            _ => squeeze(expr.span.of(self.block.text)),
        }
    }

    pub fn find(&self, expr: &Expr) -> Option<String> {
        let identity = self.identity(expr);
        self.columns.iter().find(|column| column.identity == identity).map(|column| column.name.clone())
    }

    /// Has the subquery select an expression, and gives its name there.
    pub fn column(&mut self, expr: &Expr, written: &str) -> String {
        self.find(expr).unwrap_or_else(|| {
            let own =
                expr.column().map(quote::name).filter(|name| self.columns.iter().all(|column| column.name != *name));
            let name = own.unwrap_or_else(|| fresh_name(self.block.text, &format!("part{}", self.columns.len() + 1)));
            self.columns.push(Column {
                identity: self.identity(expr),
                written: written.to_owned(),
                name: name.clone(),
            });
            name
        })
    }

    pub fn select_list(&self) -> String {
        let item = |Column { written, name, .. }: &Column| {
            if written.rsplit('.').next() == Some(name) { written.clone() } else { format!("{written} AS {name}") }
        };
        if self.columns.is_empty() { "1 AS one".to_owned() } else { self.columns.iter().map(item).join(", ") }
    }

    /// After the select list, a name without its qualifier may mean an item of that name and not the column.
    fn would_mean_an_alias(&self, expr: &Expr, bare: &str) -> bool {
        let Block { select, query, .. } = self.block;
        let in_order = query.order_by.as_ref().is_some_and(|clause| clause.span.contains(expr.span));
        // Within an aggregate of HAVING it is always the column.
        let in_having = select.having.as_ref().is_some_and(|having| {
            having.span.contains(expr.span)
                && !having.walk().any(|outer| outer.is_aggregate() && outer.span.contains(expr.span))
        });
        let shadows = |item: &Item| {
            item.alias.as_deref().map(quote::name).as_deref() == Some(bare)
                && self.identity(&item.expr) != self.identity(expr)
        };
        expr.span.of(self.block.text) != bare && select.items.iter().any(shadows) && (in_order || in_having)
    }

    /// The edits outside the subquery. The result's columns keep their names.
    pub fn replace(&mut self, mut replacement: impl FnMut(&mut Lift<'a>, &Expr) -> Replacement) -> Option<Vec<Edit>> {
        let (block, mut edits) = (self.block, Vec::new());
        let is_output = |expr: &Expr| matches!(&expr.kind, Kind::Name(parts) if parts.len() == 1 && block.outputs.iter().any(|output| output.name == parts[0].0));
        let order = block
            .query
            .order_by
            .iter()
            .filter(|_| block.query.terms.len() == 1)
            .flat_map(|clause| &clause.exprs)
            .filter(|key| !is_output(key))
            .collect_vec();
        let items = block.select.items.iter().map(|item| &item.expr);
        if items.clone().any(|item| block.is_wildcard(item)) {
            return None;
        }
        let mut pending = items
            .chain(block.select.group_keys())
            .chain(&block.select.having)
            .chain(order.iter().copied())
            .collect_vec();
        pending.reverse();
        while let Some(expr) = pending.pop() {
            match (replacement(self, expr).ok()?, &expr.kind) {
                (Some(text), _) => {
                    // A proof compares the ORDER BY's keys, since a checksum can't see it.
                    let in_order = order.iter().any(|key| key.span.contains(expr.span));
                    let renamed = expr.column().map(quote::name) != Some(text.clone());
                    if (in_order && renamed) || self.would_mean_an_alias(expr, &text) {
                        return None;
                    }
                    let unnamed =
                        block.select.items.iter().any(|item| item.alias.is_none() && item.expr.span == expr.span);
                    let alias =
                        expr.column().filter(|_| unnamed && renamed).map(|name| format!(" AS {}", quote::name(name)));
                    edits.push(Edit::replace(expr.span, text + &alias.unwrap_or_default()));
                }
                (None, Kind::Subquery(..)) => return None,
                (None, Kind::Name(parts)) if block.resolve(parts).is_some() && !is_output(expr) => return None,
                (None, _) if expr.window().is_some_and(|window| window.qualified) => return None,
                (None, _) => {
                    let window =
                        expr.window().into_iter().flat_map(|window| window.partition_by.iter().chain(&window.order_by));
                    pending.extend(expr.args.iter().chain(window).rev());
                }
            }
        }
        Some(edits).filter(|_| !block.select.grouping_sets)
    }
}
