//! Drops DISTINCT from an aggregate over values that are distinct already.
//!
//! ```sql
//! SELECT count(DISTINCT k) FROM (SELECT k FROM t GROUP BY k) s   -- before
//! SELECT count(k) FROM (SELECT k FROM t GROUP BY k) s            -- after
//! ```
//!
//! No two input rows agree in the column, so no group holds a value twice, and DISTINCT removes nothing.

use super::{Candidate, Rewrite, Subject, guards};
use crate::query::{Block, Scalar};
use crate::syntax::Span;
use crate::syntax::edit::Edit;

pub static REWRITE: Rewrite = Rewrite { id: "drop-distinct", find, page: None };
inventory::submit!(&REWRITE);

fn find(subject: &Subject) -> Vec<Candidate> {
    subject.query.blocks.iter().flat_map(|block| block.scalars().filter_map(|call| at(subject, block, call))).collect()
}

pub fn at(subject: &Subject, block: &Block, call: &Scalar) -> Option<Candidate> {
    let (true, [value]) = (call.is_distinct() && block.is_editable, call.args.as_slice()) else { return None };
    let unique = guards::unique(subject.query, block.source_rows, &[value.column()?]);
    let opening = Edit::replace(Span::new(call.span.start, value.span.start), format!("{}(", call.function()?));
    let title = format!("Drop DISTINCT, since each {} occurs once", value.name()?);
    unique.holds.then(|| Candidate::new(&REWRITE, title, Some(vec![opening])).assuming(unique))
}

#[cfg(test)]
mod tests {
    use super::REWRITE;
    use crate::rewrite::tests::offered;

    #[test]
    fn only_a_unique_column_loses_its_distinct() {
        let grouped = |call: &str, keys: &str| format!("SELECT {call} FROM (SELECT {keys} FROM a GROUP BY {keys}) s");
        assert_eq!(offered(&REWRITE, &grouped("count(DISTINCT k)", "k")), [grouped("count(k)", "k")]);
        assert!(offered(&REWRITE, &grouped("count(DISTINCT k)", "k, x")).is_empty());
        assert!(offered(&REWRITE, &(grouped("count(DISTINCT s.k)", "k") + " JOIN b ON b.k = s.k")).is_empty());
    }
}
