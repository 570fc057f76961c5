//! What is known of a query's result without running it.

use itertools::Itertools;

use super::{Column, Determinism, Op, Operator, Query};

#[derive(Debug, Clone)]
pub struct Shape {
    pub columns: Vec<Column>,
    /// Sets of column names in which no two rows agree.
    pub keys: Vec<Vec<String>>,
    pub most_rows: Option<u64>,
    pub is_deterministic: bool,
    /// How many nodes the query's expressions have, and how many of those and of its relations we do not model.
    pub expressions: usize,
    pub opaque: usize,
}

impl Query<'_> {
    /// `None` for a multi-insert, and where the parser could not follow.
    pub fn shape(&self) -> Option<Shape> {
        let result = self.relation(*self.results.iter().exactly_one().ok()?);
        let nodes = || self.nodes();
        let opaque_relations = self.relations().filter(|relation| matches!(relation.operator, Operator::Opaque));
        Some(Shape {
            columns: result.columns.iter().map(|&id| self.column(id).clone()).collect(),
            keys: result.keys.iter().map(|key| key.iter().map(|&id| self.column(id).name.clone()).collect()).collect(),
            most_rows: result.most_rows,
            is_deterministic: result.determinism == Determinism::Certain,
            expressions: nodes().count(),
            opaque: nodes().filter(|node| node.op == Op::Opaque).count() + opaque_relations.count(),
        })
    }
}
