//! Computes an aggregate over all rows once, and joins it to each row.
//!
//! ```sql
//! SELECT v / sum(v) OVER () AS share FROM t                                               -- before
//! SELECT v / totals.total1 AS share FROM t CROSS JOIN (SELECT sum(v) AS total1 FROM t) totals   -- after
//! ```
//!
//! A window with no PARTITION BY, ORDER BY or frame covers every row that passes WHERE, and so does the subquery. That has
//! exactly one row, so the join neither adds nor loses any. The input is read twice, and has to give the same rows.

use itertools::Itertools;

use super::{Candidate, Rewrite, Subject, guards};
use crate::query::reshape::{break_like, fresh_name, from_and_where, has_lateral_view, spell_out_stars};
use crate::query::{Block, Op, Scalar};
use crate::syntax::Span;
use crate::syntax::edit::Edit;
use crate::syntax::token::significant;

pub static REWRITE: Rewrite = Rewrite { id: "window-to-join", find, page: None };
inventory::submit!(&REWRITE);

fn find(subject: &Subject) -> Vec<Candidate> {
    subject
        .query
        .blocks
        .iter()
        .filter(|block| block.scalars().any(is_unpartitioned))
        .map(|block| at(subject, block))
        .collect()
}

/// Whether a window is known to put all rows into one partition. A named window may have keys that we don't see.
pub fn is_unpartitioned(call: &Scalar) -> bool {
    let Op::Window { partition_keys, order_keys, has_frame, .. } = call.op else { return false };
    let mut keys = call.args.iter().rev().skip(order_keys).take(partition_keys);
    keys.all(Scalar::is_constant) && (!has_frame || order_keys > 0)
}

pub fn at(subject: &Subject, block: &Block) -> Candidate {
    let calls = || block.scalars().filter(|call| is_unpartitioned(call));
    Candidate::new(&REWRITE, "Compute the aggregate once, and join it to each row", edits(subject, block))
        .assuming(guards::deterministic(subject.query, block.source_rows, calls()))
        .assuming(guards::exact_arithmetic(subject.query, calls()))
}

fn is_plain_aggregate(call: &Scalar) -> bool {
    matches!(
        call.op,
        Op::Window { function: "sum" | "count" | "min" | "max" | "avg", order_keys: 0, has_frame: false, .. }
    ) && call.args.iter().all(|arg| arg.is_row_local() || arg.op == Op::Star(None))
}

fn edits(subject: &Subject, block: &Block) -> Option<Vec<Edit>> {
    // Without an alias, an item's column would get another name.
    let aliased = block.items.iter().filter(|item| item.alias.is_some());
    let calls = aliased.flat_map(|item| item.value.walk()).filter(|call| is_unpartitioned(call)).collect_vec();
    let are_all = calls.len() == block.scalars().filter(|call| is_unpartitioned(call)).count();
    let reads_rows = block.select.group_by.is_none() && !block.scalars().any(Scalar::is_aggregate);
    if !are_all
        || !reads_rows
        || has_lateral_view(block.select)
        || !block.is_editable
        || !calls.iter().all(|call| is_plain_aggregate(call))
    {
        return None;
    }
    let (source, from) = (subject.written(from_and_where(block)?)?, block.select.from.as_ref()?.span);
    let (alias, mut edits, mut totals) = (fresh_name(block.text, "totals"), spell_out_stars(block, 0)?, Vec::new());
    for (number, call) in calls.iter().enumerate() {
        let name = fresh_name(block.text, &format!("total{}", number + 1));
        let over = significant(call.text()).filter(|token| token.is("over")).last()?;
        let aggregate = subject.written(Span::new(call.span.start, call.span.start + over.span.start))?;
        totals.push(format!("{} AS {name}", aggregate.trim_end()));
        edits.push(Edit::replace(call.span, format!("{alias}.{name}")));
    }
    let line = break_like(block.text, from.start);
    edits.push(Edit::insert(from.end, format!("{line}CROSS JOIN (SELECT {} {source}) {alias}", totals.join(", "))));
    Some(edits)
}
