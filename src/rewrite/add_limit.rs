//! Cuts a sorted result short.
//!
//! ```sql
//! SELECT id FROM t ORDER BY amount              -- before
//! SELECT id FROM t ORDER BY amount LIMIT 1000   -- after
//! ```
//!
//! Each task then keeps only its top rows. It changes the result, and rests on the guess that nobody reads further.

use super::{Candidate, Rewrite, Subject, sort_by};
use crate::syntax::Span;
use crate::syntax::edit::Edit;

pub static REWRITE: Rewrite = Rewrite { id: "add-limit", find, page: None };
inventory::submit!(&REWRITE);

fn find(subject: &Subject) -> Vec<Candidate> {
    sort_by::full_sorts(subject).filter(|(branch, _)| branch.keeps_order()).map(|(_, order)| after(order)).collect()
}

pub fn after(order_by: Span) -> Candidate {
    Candidate::new(&REWRITE, "Add LIMIT 1000", Some(vec![Edit::insert(order_by.end, " LIMIT 1000")]))
        .changing_rows("Only the first 1,000 rows come back.")
}
