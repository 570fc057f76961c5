//! How a query's conditions bear on a scan's partition columns.

use std::collections::HashMap;

use itertools::Itertools;

use super::Context;
use crate::catalog::{Catalog, Table};
use crate::plan::Kind;
use crate::query::{Model, Role, Traced};
use crate::syntax::ast::{self, Expr};
use crate::syntax::token::significant;

pub fn names_partition_column(table: &Table, sql: &str) -> bool {
    significant(sql).any(|token| table.is_partition_column(&crate::syntax::quote::bare(token.text)))
}

/// The scans whose partition columns an expression of a block mentions.
fn scans_mentioned(model: &Model, tables: &Catalog, block: usize, expr: &Expr) -> Vec<usize> {
    let traced = expr.walk().filter(|inner| inner.column().is_some()).flat_map(|name| model.trace(block, name));
    let is_partition = |traced: &Traced| {
        tables.get(&model.scans[traced.scan].table).is_some_and(|table| names_partition_column(table, &traced.sql))
    };
    traced.filter(is_partition).map(|traced| traced.scan).unique().collect()
}

/// For each scan, the parts of a WHERE, ON or HAVING that mention its partition columns, with their blocks.
pub fn conditions_by_scan<'a>(model: &Model<'a>, tables: &Catalog) -> HashMap<usize, Vec<(usize, &'a Expr)>> {
    let all = model.blocks.iter().enumerate().flat_map(|(index, block)| {
        let on = block.select.sources().iter().flat_map(|source| source.conjuncts());
        let conjuncts = block.select.conjuncts().into_iter().chain(on).chain(&block.select.having);
        conjuncts.map(move |conjunct| (index, conjunct))
    });
    let by_scan = |(block, conjunct)| {
        scans_mentioned(model, tables, block, conjunct).into_iter().map(move |scan| (scan, (block, conjunct)))
    };
    all.flat_map(by_scan).into_group_map()
}

impl<'a> Context<'a> {
    pub fn mentions_partition(&self, block: usize, expr: &Expr, scan: usize) -> bool {
        scans_mentioned(self.model, &self.case.tables, block, expr).contains(&scan)
    }

    pub fn partition_conditions(&self, scan: usize) -> &[(usize, &'a Expr)] {
        self.partition_conditions.get(&scan).map_or(&[], Vec::as_slice)
    }

    pub fn is_joined_on_partition(&self, scan: usize) -> bool {
        let mut keys = self.model.keys.iter().filter(|key| key.scan == scan && key.role != Role::Group);
        self.table_of(scan)
            .is_some_and(|table| keys.any(|key| key.parts.iter().any(|part| names_partition_column(table, part))))
    }

    /// Whether the plan drops partitions of this scan while it runs.
    pub fn is_pruned_at_run_time(&self, scan: usize) -> bool {
        let aliases: Vec<&str> =
            self.plan.scans_of(&self.model.scans[scan].table).filter_map(|(_, scan)| scan.text("alias")).collect();
        self.plan
            .of_kind(Kind::PartitionPruning)
            .any(|(_, event)| event.text("Target Input").is_none_or(|target| aliases.contains(&target)))
    }
}

pub fn has_subquery(expr: &Expr) -> bool {
    expr.walk().any(|inner| matches!(inner.kind, ast::Kind::Subquery(..)))
}
