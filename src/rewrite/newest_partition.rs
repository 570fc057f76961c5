//! Restricts an unfiltered table to its newest partition.
//!
//! ```sql
//! SELECT count(*) FROM events                            -- before
//! SELECT count(*) FROM events WHERE dt = '2026-04-03'    -- after
//! ```
//!
//! It changes the result. Only the author knows which partitions are meant, and this is a place to start.

use super::{Candidate, Rewrite, Subject};
use crate::catalog::partition;
use crate::evidence::Read;
use crate::syntax::quote;

pub static REWRITE: Rewrite = Rewrite { id: "newest-partition", find, page: None };
inventory::submit!(&REWRITE);

fn find(subject: &Subject) -> Vec<Candidate> {
    let unfiltered = (0..subject.query.scans.len()).filter(|&scan| subject.partition_conditions(scan).is_empty());
    unfiltered
        .filter_map(|scan| at(subject, &subject.case.read_of(&subject.query.scans[scan].table)?, Some(scan)))
        .collect()
}

/// Without a scan, as where the parser could not follow, it is advice.
pub fn at(subject: &Subject, read: &Read, scan: Option<usize>) -> Option<Candidate> {
    let column = read.table.partition_columns.first()?;
    let newest = read.partitions.iter().rev().find_map(|name| partition::values(name).swap_remove(0))?;
    let condition = |prefix: &str| {
        format!("{prefix}{} = {}", quote::name(&column.name), quote::literal(&newest, &column.data_type))
    };
    let edits = scan.and_then(|scan| subject.restrict_scan(scan, |prefix| vec![condition(prefix)]));
    let candidate = Candidate::new(&REWRITE, format!("Add {}", condition("")), edits);
    Some(candidate.changing_rows("Rows of other partitions are left out. Widen the filter to what the report needs."))
}
