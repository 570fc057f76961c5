//! The conditions that a table's rows must meet to matter to the query.

use super::Model;
use crate::syntax::ast::{Expr, Join};
use crate::syntax::{Span, parse};

/// A part of WHERE or ON, as a condition on one scan. Rows that fail it can be skipped.
pub struct Filter {
    pub scan: usize,
    /// Over the table's bare column names.
    pub sql: String,
    /// `sql`, parsed.
    pub expr: Expr,
    /// Where it is written.
    pub block: usize,
    pub span: Span,
    /// The source of that block through which it reaches the scan.
    pub source: usize,
}

impl Filter {
    /// The bare column, if the filter compares one with constants.
    pub fn compared_column(&self) -> Option<&str> {
        let filter = self.expr.unwrapped();
        let comparable = matches!(filter.operator()?, "=" | "<" | "<=" | ">" | ">=" | "between" | "in");
        let mut variable = filter.args.iter().filter(|arg| !arg.is_constant());
        variable.next()?.column().filter(|_| comparable && variable.next().is_none())
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.expr.walk().filter_map(Expr::column)
    }
}

pub(super) fn collect(model: &Model) -> Vec<Filter> {
    let mut filters = Vec::new();
    for (index, block) in model.blocks.iter().enumerate() {
        let in_where = block.select.conjuncts().into_iter().map(|conjunct| (None, conjunct));
        let sources = block.select.sources();
        let in_on =
            (0..sources.len()).flat_map(|join| sources[join].conjuncts().into_iter().map(move |on| (Some(join), on)));
        for (join, conjunct) in in_where.chain(in_on) {
            let Some(&[source]) = block.sources_of(conjunct).as_deref() else { continue };
            // An outer join keeps the rows of its preserved side whatever ON says.
            let removes_rows = join.is_none_or(|join| match sources[join].join {
                Join::Inner | Join::Semi => true,
                Join::Left | Join::Anti => source == join,
                Join::Right => source < join,
                Join::Full => false,
            });
            for traced in model.trace_at_join(index, conjunct, join) {
                let Ok(expr) = parse::expression(&traced.sql) else { continue };
                if removes_rows && !traced.past_barrier && (!traced.past_outer_join || expr.rejects_null()) {
                    filters.push(Filter {
                        scan: traced.scan,
                        sql: traced.sql,
                        expr,
                        block: index,
                        span: conjunct.span,
                        source,
                    });
                }
            }
        }
    }
    filters
}
