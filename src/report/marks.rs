//! The operators of a measured plan that cost something. An estimate that changed nothing gets no mark.

use std::collections::BTreeMap;

use crate::plan::estimate::Misestimate;
use crate::plan::{Kind, Plan};
use crate::rules::{Finding, Severity};
use crate::text;

pub const LEGEND: &str = "● critical path  ◆ wasted rows  ▲▼ estimate that misled a join  ! finding";
/// Fewer rows than this take no time.
const MANY_ROWS: u64 = 100_000;
const WASTE_FROM: u64 = 10;

#[derive(Debug, Clone, PartialEq)]
pub struct Mark {
    pub sign: char,
    pub words: String,
    pub severity: Severity,
    /// The rows at stake.
    pub rows: u64,
}

pub fn marks(plan: &Plan, findings: &[Finding]) -> BTreeMap<usize, Mark> {
    let mut marks = BTreeMap::new();
    for finding in findings.iter().rev().filter(|own| own.severity >= Severity::Medium) {
        let Some((index, operator)) = finding.operator.and_then(|index| Some((index, plan.operators.get(index)?)))
        else {
            continue;
        };
        let (sign, words) = match Misestimate::of(operator).filter(|_| finding.rule == "misestimate") {
            Some(error) => (if error.over { '▼' } else { '▲' }, error.describe()),
            None => ('!', finding.rule.to_owned()),
        };
        marks.insert(index, Mark { sign, words, severity: finding.severity, rows: operator.rows().unwrap_or(0) });
    }
    for (index, read, kept) in
        plan.of_kind(Kind::TableScan).filter_map(|(index, scan)| Some((index, scan.actual_rows?, kept(plan, index)?)))
    {
        let words = format!("keeps {}", text::percent(kept as f64 / read.max(1) as f64));
        let mark = Mark { sign: '◆', words, severity: Severity::High, rows: read };
        marks.extend((read >= MANY_ROWS && kept <= read / WASTE_FROM).then_some((index, mark)));
    }
    marks
}

/// The rows that pass the filters on a scan, if only filters read it.
fn kept(plan: &Plan, scan: usize) -> Option<u64> {
    let readers = plan.operators.iter().filter(|own| own.inputs.contains(&scan));
    readers
        .map(|own| own.actual_rows.filter(|_| own.kind() == Kind::Filter))
        .reduce(|sum, rows| Some(sum?.saturating_add(rows?)))?
}
