//! Makes a partition filter hold for both arms of an OR.
//!
//! ```sql
//! WHERE dt = '2026-03-26' AND k = 1 OR k = 2     -- before
//! WHERE dt = '2026-03-26' AND (k = 1 OR k = 2)   -- after
//! ```
//!
//! AND binds tighter than OR, so the first form reads every partition for `k = 2`. The second is mostly what was meant,
//! but it gives fewer rows.

use super::{Candidate, Rewrite, Subject};
use crate::query::Scalar;
use crate::syntax::edit::Edit;

pub static REWRITE: Rewrite = Rewrite { id: "bracket-or", find, page: None };
inventory::submit!(&REWRITE);

fn find(subject: &Subject) -> Vec<Candidate> {
    let of_scan =
        |scan| subject.partition_conditions(scan).iter().filter_map(move |&(block, or)| at(subject, scan, block, or));
    (0..subject.query.scans.len()).flat_map(of_scan).collect()
}

pub fn at<'a>(subject: &Subject<'a>, scan: usize, block: usize, or: &Scalar<'a>) -> Option<Candidate> {
    let first_arm = or.args.first().filter(|arm| or.operator() == Some("or") && arm.operator() == Some("and"))?;
    let (last, earlier) = first_arm.args.split_last()?;
    let restricts = |part| subject.mentions_partition(block, part, scan);
    if !earlier.iter().any(restricts) || restricts(last) || subject.query.blocks[block].view.is_some() {
        return None;
    }
    let edits = vec![Edit::insert(last.span.start, "("), Edit::insert(or.span.end, ")")];
    let candidate =
        Candidate::new(&REWRITE, "Bracket the OR, so that the partition filter holds for both arms", Some(edits));
    Some(candidate.changing_rows(
        "AND binds tighter than OR. Rows that only the last arm let in, from other partitions, are left out.",
    ))
}
