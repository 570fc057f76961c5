//! A query with its names resolved: which SELECT reads which table, under which filters, by which keys.
//! A CTE or view appears once for each use.

mod bind;
mod filters;
mod keys;
pub mod lift;
pub mod reshape;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::BTreeMap;

pub use filters::Filter;
pub use keys::{Key, Role};
use trace::Template;
pub use trace::Traced;

use crate::catalog::Catalog;
use crate::syntax::ast::{Expr, Join, Kind, Query, Select, Tree};
use crate::syntax::token::{blank_comments, is_word};
use crate::syntax::{Span, parse};

/// The parsed texts that a model borrows from.
pub struct Texts {
    pub text: String,
    pub tree: Option<Tree>,
    views: BTreeMap<String, (String, Tree)>,
}

impl Texts {
    pub fn new(statement: &str, catalog: &Catalog) -> Texts {
        let views = catalog.values().filter_map(|table| {
            let text = blank_comments(table.view_sql.as_ref()?);
            let tree = parse::statement(&text).ok()?;
            Some((table.name.clone(), (text, tree)))
        });
        Texts { text: statement.to_owned(), tree: parse::statement(statement).ok(), views: views.collect() }
    }
}

/// Empty where the parser could not follow.
#[derive(Default)]
pub struct Model<'a> {
    pub blocks: Vec<Block<'a>>,
    pub scans: Vec<Scan>,
    pub filters: Vec<Filter>,
    pub keys: Vec<Key>,
}

/// One SELECT.
pub struct Block<'a> {
    pub select: &'a Select,
    pub query: &'a Query,
    /// The text that its spans refer to.
    pub text: &'a str,
    /// The view that it belongs to; such a block is not the user's to edit.
    pub view: Option<&'a str>,
    /// One for each source of its FROM.
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// Under a LIMIT, so a filter from outside cannot be moved in.
    limited: bool,
}

pub struct Input {
    pub columns: Vec<String>,
    pub origin: Origin,
}

pub enum Origin {
    Scan(usize),
    /// A subquery, CTE or view: the branches of its union.
    Blocks(Vec<usize>),
    Unknown,
}

pub struct Output {
    pub name: String,
    /// `None` unless the value follows from one input row.
    value: Option<Template>,
}

/// One use of a base table.
pub struct Scan {
    pub table: String,
    pub block: usize,
    pub source: usize,
}

/// A column of one of a block's sources.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    pub source: usize,
    pub column: usize,
}

impl<'a> Model<'a> {
    pub fn new(texts: &'a Texts, catalog: &'a Catalog, database: &'a str) -> Model<'a> {
        let mut model = bind::bind(texts, catalog, database);
        model.filters = filters::collect(&model);
        model.keys = keys::collect(&model);
        model
    }

    pub fn filters_on(&self, scan: usize) -> impl Iterator<Item = &Filter> {
        self.filters.iter().filter(move |filter| filter.scan == scan)
    }

    /// Whether an edit of the block changes this use of it alone.
    pub fn is_editable_once(&self, block: usize) -> bool {
        let this = &self.blocks[block];
        let shares_from = |other: &&Block| {
            let from = |block: &Block| block.select.from.as_ref().map(|from| from.span);
            other.view.is_none()
                && (std::ptr::eq(other.select, this.select) || (from(other).is_some() && from(other) == from(this)))
        };
        this.view.is_none() && self.blocks.iter().filter(shares_from).count() == 1
    }

    /// Where a scan's table is named in the user's statement.
    pub fn site_of(&self, scan: &Scan) -> Option<Span> {
        let block = &self.blocks[scan.block];
        block.site(block.select.sources()[scan.source].relation_span)
    }
}

impl Block<'_> {
    /// A span of this block, if it lies in the user's statement.
    pub fn site(&self, span: Span) -> Option<Span> {
        self.view.is_none().then_some(span)
    }

    /// The column that a name starts with, and how many of its parts that took.
    pub fn resolve(&self, parts: &[(String, Span)]) -> Option<(Slot, usize)> {
        let slot = |source: usize, name: &str| {
            let column = self.inputs.get(source)?.columns.iter().position(|column| column == name)?;
            Some(Slot { source, column })
        };
        let sources = self.select.sources();
        let qualified = |skip: usize| {
            let [(alias, _), (column, _), ..] = parts.get(skip..)? else { return None };
            Some((slot(sources.iter().position(|source| source.alias == *alias)?, column)?, skip + 2))
        };
        let bare = || {
            let name = &parts.first()?.0;
            // After RIGHT or FULL JOIN … USING, the name means neither side alone.
            let merged = sources
                .iter()
                .any(|source| matches!(source.join, Join::Right | Join::Full) && source.using.contains(name));
            (0..self.inputs.len()).find_map(|source| slot(source, name)).filter(|_| !merged).map(|slot| (slot, 1))
        };
        qualified(0).or_else(bare).or_else(|| qualified(1))
    }

    /// Whether a select item stands for any number of columns: a `*`, or a pattern such as `` `(note)?+.+` ``.
    pub fn is_wildcard(&self, expr: &Expr) -> bool {
        match &expr.kind {
            Kind::Star(_) => true,
            Kind::Name(parts) => {
                parts.last().is_some_and(|(name, _)| !name.chars().all(is_word)) && self.resolve(parts).is_none()
            }
            _ => false,
        }
    }

    /// The sources that an expression reads, in order. `None` if a name is not this block's.
    pub fn sources_of(&self, expr: &Expr) -> Option<Vec<usize>> {
        let mut sources: Vec<usize> = self.template(expr)?.slots().map(|slot| slot.source).collect();
        sources.sort_unstable();
        sources.dedup();
        Some(sources)
    }

    /// Whether an outer join, other than the one given, can fill this source's columns with NULL.
    pub fn is_null_supplied(&self, source: usize, except_join: Option<usize>) -> bool {
        let joins = self.select.sources().iter().enumerate().filter(|(index, _)| Some(*index) != except_join);
        joins.into_iter().any(|(index, joined)| match joined.join {
            Join::Left => index == source,
            Join::Right => index > source,
            Join::Full => index >= source,
            _ => false,
        })
    }

    /// Whether a condition in WHERE does no more than leave out rows of this source.
    pub fn where_filters(&self, source: usize) -> bool {
        !self.is_null_supplied(source, None) && !matches!(self.select.sources()[source].join, Join::Semi | Join::Anti)
    }

    pub fn aggregates(&self) -> bool {
        let select = self.select;
        select.distinct
            || select.group_by.is_some()
            || select.having.is_some()
            || select.items.iter().any(|item| item.expr.walk().any(Expr::is_aggregate))
    }
}
