//! Sorts within each task in place of sorting everything in one.
//!
//! ```sql
//! INSERT INTO u SELECT id FROM t ORDER BY id   -- before
//! INSERT INTO u SELECT id FROM t SORT BY id    -- after
//! ```
//!
//! A table has no order, so it gets the same rows. A SELECT or an export to a directory does have one, and loses it.

use super::{Candidate, Rewrite, Subject, steps};
use crate::syntax::Span;
use crate::syntax::ast::Branch;
use crate::syntax::edit::Edit;

pub static REWRITE: Rewrite = Rewrite { id: "sort-by", find, page: None };
inventory::submit!(&REWRITE);

fn find(subject: &Subject) -> Vec<Candidate> {
    full_sorts(subject).map(|(branch, order)| at(subject, branch, order)).collect()
}

/// Each SELECT or INSERT of the statement that ends in an ORDER BY without a LIMIT, with that clause.
pub fn full_sorts<'a>(subject: &Subject<'a>) -> impl Iterator<Item = (&'a Branch, Span)> + use<'a> {
    let unlimited =
        subject.tree.into_iter().flat_map(|tree| &tree.branches).filter(|branch| branch.query.limit.is_none());
    unlimited.filter_map(|branch| Some((branch, branch.query.order_by.as_ref()?.span)))
}

pub fn at(subject: &Subject, branch: &Branch, order_by: Span) -> Candidate {
    let keyword = Span::new(order_by.start, order_by.start + "ORDER".len());
    let candidate = Candidate::new(&REWRITE, "Use SORT BY", Some(vec![Edit::replace(keyword, "SORT")]));
    match branch.keeps_order() {
        true => candidate.changing_rows("All rows come back, sorted only within each task's part."),
        false if steps::order_is_read(subject) => {
            candidate.changing_rows("A later step depends on the order of these rows.")
        }
        false => candidate.note("Each file is sorted, but there may be several."),
    }
}
