//! The conditions that a table's rows must meet to matter to the query.

use super::{Query, Scalar};
use crate::syntax::Span;
use crate::syntax::ast::Join;

/// A part of WHERE or ON, as a condition on one scan. Rows that fail it can be skipped.
pub struct Filter<'a> {
    pub scan: usize,
    /// It reads only the columns of that scan.
    pub predicate: Scalar<'a>,
    /// The predicate as SQL, over bare column names.
    pub sql: String,
    /// The block in which it is written, and its place there.
    pub block: usize,
    pub span: Span,
    /// The source of that block through which it reaches the scan.
    pub source: usize,
}

impl Filter<'_> {
    /// The bare column, if the filter compares one with constants.
    pub fn compared_column(&self) -> Option<&str> {
        let filter = self.predicate.unwrapped();
        let comparable = matches!(filter.operator()?, "=" | "<" | "<=" | ">" | ">=" | "between" | "in");
        let mut variable = filter.args.iter().filter(|arg| !arg.is_constant());
        let compared = variable.next().filter(|compared| compared.column().is_some())?;
        compared.name().filter(|_| comparable && variable.next().is_none())
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.predicate.columns().filter_map(Scalar::name)
    }
}

/// The filters are sorted by scan.
pub(super) fn collect<'a>(query: &Query<'a>) -> Vec<Filter<'a>> {
    let mut filters = Vec::new();
    for (index, block) in query.blocks.iter().enumerate() {
        let in_where = block.conjuncts().into_iter().map(|conjunct| (None, conjunct));
        let in_on = (0..block.inputs.len())
            .flat_map(|join| block.conjuncts_of_join(join).into_iter().map(move |on| (Some(join), on)));
        for (join, conjunct) in in_where.chain(in_on) {
            let Some(&[source]) = block.sources_of(conjunct).as_deref() else { continue };
            // An outer join keeps the rows of its preserved side whatever ON says.
            let removes_rows = join.is_none_or(|join| match block.select.sources()[join].join {
                Join::Inner | Join::Semi => true,
                Join::Left | Join::Anti => source == join,
                Join::Right => source < join,
                Join::Full => false,
            });
            let side = |join: usize| {
                query.relation(block.inputs[join].joined).inputs.get(usize::from(source == join)).copied()
            };
            let Some(relation) = join.map_or(Some(block.source_rows), side).filter(|_| removes_rows) else { continue };
            for traced in query.trace_from(index, relation, conjunct) {
                if !traced.path.past_barrier && (!traced.path.past_outer_join || traced.value.rejects_null()) {
                    let (scan, sql, predicate) = (traced.scan, traced.value.sql(), traced.value);
                    filters.push(Filter { scan, predicate, sql, block: index, span: conjunct.span, source });
                }
            }
        }
    }
    filters.sort_by_key(|filter| filter.scan);
    filters
}
