//! Builds the blocks of a model, expanding CTEs and views where they are used.

use super::trace::Template;
use super::{Block, Input, Model, Origin, Output, Scan, Slot, Texts};
use crate::catalog::Catalog;
use crate::syntax::ast::{self, Cte, Join, Kind, Query, Relation, Select, Term, With};

/// CTEs that each use the one before twice would otherwise double without end.
const MAX_BLOCKS: usize = 5_000;
const MAX_DEPTH: usize = 200;

pub(super) fn bind<'a>(texts: &'a Texts, catalog: &'a Catalog, database: &'a str) -> Model<'a> {
    let mut binder = Binder { texts, catalog, database, model: Model::default(), overflowed: false };
    if let Some(tree) = &texts.tree {
        let scope = Scope { text: &texts.text, view: None, ctes: Vec::new(), depth: 0 }.with(tree.with.as_ref());
        for branch in &tree.branches {
            binder.query(&branch.query, &scope);
        }
    }
    // Half a model could pass a CTE that is used twice as used once.
    if binder.overflowed { Model::default() } else { binder.model }
}

#[derive(Clone)]
struct Scope<'a> {
    text: &'a str,
    view: Option<&'a str>,
    ctes: Vec<&'a Cte>,
    depth: usize,
}

impl<'a> Scope<'a> {
    fn with(&self, with: Option<&'a With>) -> Scope<'a> {
        let ctes = self.ctes.iter().copied().chain(with.into_iter().flat_map(|with| &with.ctes)).collect();
        Scope { ctes, depth: self.depth + 1, ..*self }
    }
}

struct Binder<'a> {
    texts: &'a Texts,
    catalog: &'a Catalog,
    database: &'a str,
    model: Model<'a>,
    overflowed: bool,
}

impl<'a> Binder<'a> {
    /// The blocks whose rows make up the query's result.
    fn query(&mut self, query: &'a Query, scope: &Scope<'a>) -> Vec<usize> {
        self.overflowed |= self.model.blocks.len() > MAX_BLOCKS || scope.depth > MAX_DEPTH;
        if self.overflowed {
            return Vec::new();
        }
        let scope = scope.with(query.with.as_ref());
        let mut blocks = Vec::new();
        for term in &query.terms {
            match term {
                Term::Select(select) => blocks.push(self.select(select, query, &scope)),
                Term::Nested(inner) => blocks.extend(self.query(inner, &scope)),
                Term::Values => {}
            }
        }
        for &block in &blocks {
            self.model.blocks[block].limited |= query.limit.is_some();
        }
        blocks
    }

    fn select(&mut self, select: &'a Select, query: &'a Query, scope: &Scope<'a>) -> usize {
        let index = self.model.blocks.len();
        let (text, view) = (scope.text, scope.view);
        self.model.blocks.push(Block {
            select,
            query,
            text,
            view,
            inputs: Vec::new(),
            outputs: Vec::new(),
            limited: false,
        });
        for (position, source) in select.sources().iter().enumerate() {
            let input = match &source.relation {
                Relation::Table { name } => self.table(name, index, position, scope),
                Relation::Derived { query, columns } => self.derived(query, columns.clone(), scope),
                Relation::LateralView { columns, .. } => Input { columns: columns.clone(), origin: Origin::Unknown },
            };
            self.model.blocks[index].inputs.push(input);
        }
        self.model.blocks[index].outputs = outputs(&self.model.blocks[index]);
        for expr in select.exprs() {
            if let Kind::Subquery(_, inner) = &expr.kind {
                self.query(inner, scope);
            }
        }
        index
    }

    fn table(&mut self, name: &[String], block: usize, source: usize, scope: &Scope<'a>) -> Input {
        if let [bare] = name
            && let Some(position) = scope.ctes.iter().rposition(|cte| cte.name == *bare)
        {
            let cte = scope.ctes[position];
            let mut outer = scope.clone();
            outer.ctes.remove(position);
            return self.derived(&cte.query, cte.columns.clone(), &outer);
        }
        let qualified = ast::qualified(name, self.database);
        let Some(table) = self.catalog.get(&qualified) else {
            return Input { columns: Vec::new(), origin: Origin::Unknown };
        };
        let columns = table.all_columns().map(|column| column.name.clone()).collect();
        match self.texts.views.get(&qualified) {
            Some((text, tree)) => {
                let inside = Scope { text, view: Some(&table.name), ctes: Vec::new(), depth: scope.depth };
                self.derived(&tree.branches[0].query, columns, &inside)
            }
            None if table.is_view() => Input { columns, origin: Origin::Unknown },
            None => {
                self.model.scans.push(Scan { table: qualified, block, source });
                Input { columns, origin: Origin::Scan(self.model.scans.len() - 1) }
            }
        }
    }

    fn derived(&mut self, query: &'a Query, mut columns: Vec<String>, scope: &Scope<'a>) -> Input {
        let blocks = self.query(query, scope);
        let natural = blocks.first().into_iter().flat_map(|&first| &self.model.blocks[first].outputs);
        columns.extend(natural.skip(columns.len()).map(|output| output.name.clone()));
        // Columns are matched by position, which holds only if every branch is known in full.
        let aligned = blocks.iter().all(|&block| self.model.blocks[block].outputs.len() == columns.len());
        Input { columns, origin: if aligned { Origin::Blocks(blocks) } else { Origin::Unknown } }
    }
}

/// Empty if a `*` or a pattern covers columns that are not known.
fn outputs(block: &Block) -> Vec<Output> {
    if let Some(generated) = &block.select.generated {
        return generated.iter().map(|name| Output { name: name.clone(), value: None }).collect();
    }
    let mut outputs = Vec::new();
    for (position, item) in block.select.items.iter().enumerate() {
        let Kind::Star(alias) = &item.expr.kind else {
            if block.is_wildcard(&item.expr) {
                return Vec::new();
            }
            let name = item.alias.clone().or(item.expr.column().map(str::to_owned));
            outputs.push(Output {
                name: name.unwrap_or_else(|| format!("_c{position}")),
                value: block.template(&item.expr),
            });
            continue;
        };
        for (source, (written, input)) in block.select.sources().iter().zip(&block.inputs).enumerate() {
            if matches!(written.join, Join::Semi | Join::Anti)
                || alias.as_ref().is_some_and(|alias| *alias != written.alias)
            {
                continue;
            }
            // USING reorders the columns of `*`.
            if input.columns.is_empty() || (alias.is_none() && !written.using.is_empty()) {
                return Vec::new();
            }
            let output = |(column, name): (usize, &String)| Output {
                name: name.clone(),
                value: Some(Template::of(Slot { source, column })),
            };
            outputs.extend(input.columns.iter().enumerate().map(output));
        }
    }
    outputs
}
