//! The outcome of a proof, as it is stored and shown.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::made_up::{Counterexample, MadeUp};
use super::run::Run;
use super::timing::Timing;
use crate::text;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub verdict: Verdict,
    /// What it was checked on, if not on all the data.
    pub slice: Option<String>,
    #[serde(flatten)]
    pub timing: Timing,
    pub shuffled_rows: Option<(u64, u64)>,
    /// Some floats differ in their last digits.
    #[serde(default)]
    pub rounded: bool,
    /// Those whose values differ.
    #[serde(default)]
    pub columns: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_up: Option<MadeUp>,
    /// Never stored: they are the customer's data.
    #[serde(skip)]
    pub examples: Vec<String>,
    /// The last run of each side on all the data, until a session gives them to its revisions.
    #[serde(skip)]
    pub runs: Box<[Option<Run>; 2]>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    SameRows(u64),
    DifferentRows(String),
    CannotBeChecked(String),
    TableChanged(Vec<String>),
}

impl Verdict {
    pub fn name(&self) -> &'static str {
        match self {
            Verdict::SameRows(_) => "same-rows",
            Verdict::DifferentRows(_) => "different-rows",
            Verdict::CannotBeChecked(_) => "cannot-be-checked",
            Verdict::TableChanged(_) => "table-changed",
        }
    }
}

impl Proof {
    pub fn untimed(verdict: Verdict) -> Proof {
        let (timing, columns, examples, runs) = Default::default();
        Proof {
            verdict,
            slice: None,
            timing,
            shuffled_rows: None,
            rounded: false,
            columns,
            made_up: None,
            examples,
            runs,
        }
    }

    pub fn unchecked(reason: impl Into<String>) -> Proof {
        Proof::untimed(Verdict::CannotBeChecked(reason.into()))
    }

    pub fn table_changed(tables: Vec<String>) -> Proof {
        Proof::untimed(Verdict::TableChanged(tables))
    }

    /// One verdict for several results: a difference outweighs a doubt, and equal rows add up.
    pub fn worst(proofs: Vec<Proof>) -> Proof {
        let rows = proofs.iter().filter_map(Proof::same_rows).fold(0, u64::saturating_add);
        let rounded = proofs.iter().any(|proof| proof.rounded);
        let assurance = |proof: &Proof| proof.made_up.as_ref().map_or(u8::MAX, MadeUp::assurance);
        match proofs
            .into_iter()
            .min_by_key(|proof| (!proof.has_different_rows(), proof.has_same_rows(), assurance(proof)))
        {
            Some(first) if first.has_same_rows() => Proof { verdict: Verdict::SameRows(rows), rounded, ..first },
            worst => worst.unwrap_or_else(|| Proof::unchecked("there is no query to run")),
        }
    }

    pub fn same_rows(&self) -> Option<u64> {
        if let Verdict::SameRows(rows) = self.verdict { Some(rows) } else { None }
    }

    pub fn has_same_rows(&self) -> bool {
        self.same_rows().is_some()
    }

    /// Why it can't be checked.
    pub fn doubt(&self) -> Option<&str> {
        if let Verdict::CannotBeChecked(why) = &self.verdict { Some(why) } else { None }
    }

    pub fn has_different_rows(&self) -> bool {
        matches!(self.verdict, Verdict::DifferentRows(_))
    }

    /// How many times faster the change is; under 1, slower. `None` within the noise, and for other rows.
    pub fn speedup(&self) -> Option<f64> {
        self.timing.speedup().filter(|_| self.has_same_rows())
    }

    pub fn counterexample(&self) -> Option<&Counterexample> {
        self.made_up.as_ref()?.counterexample()
    }

    /// The rows are the same today, and no table is known on which they would differ.
    pub fn holds(&self) -> bool {
        self.has_same_rows() && self.counterexample().is_none()
    }

    pub fn is_gain(&self) -> bool {
        self.speedup().is_some_and(|speedup| speedup > 1.0)
            || (self.has_same_rows() && self.timing.relieves_a_straggler())
    }

    pub fn describe_rows(&self) -> String {
        let verdict = match &self.verdict {
            Verdict::SameRows(rows) if self.rounded => {
                format!("same rows ({}), floats within rounding", text::grouped(*rows))
            }
            Verdict::SameRows(rows) => format!("same rows ({})", text::grouped(*rows)),
            Verdict::DifferentRows(how) => format!("different rows: {how}"),
            Verdict::CannotBeChecked(why) => format!("can't be checked: {why}"),
            Verdict::TableChanged(tables) => {
                format!("{} changed between the runs; check again", text::listed(tables, 3))
            }
        };
        let verdict = self
            .counterexample()
            .map_or(verdict.clone(), |found| format!("{verdict} today, but not if {}", found.condition()));
        self.slice.as_ref().map_or(verdict.clone(), |slice| format!("{verdict}, on a slice only: {slice}"))
    }

    /// `None` unless the rows are the same: the speed of another answer means nothing.
    pub fn describe_time(&self) -> Option<String> {
        let seconds = self.timing.describe_seconds().filter(|_| self.has_same_rows())?;
        Some(match self.speedup() {
            None if self.is_gain() => {
                format!("{seconds}, no faster on these cores, but its longest task is much shorter")
            }
            None => format!("{seconds}, no measurable change"),
            Some(speedup) if speedup > 1.0 => format!("{seconds}, {speedup:.1}× faster"),
            Some(speedup) => format!("{seconds}, {:.1}× slower", 1.0 / speedup),
        })
    }

    /// The rows and the time on one line.
    pub fn describe(&self) -> String {
        [self.describe_rows()].into_iter().chain(self.describe_time()).join("; ")
    }

    /// The lines that back the verdict: how it was timed, or what differs.
    pub fn details(&self) -> Vec<String> {
        if self.has_same_rows() {
            return [self.timing.details(), self.made_up.iter().flat_map(MadeUp::lines).collect()].concat();
        }
        let columns =
            (!self.columns.is_empty()).then(|| format!("Columns that differ: {}", text::listed(&self.columns, 10)));
        columns.into_iter().chain(self.examples.iter().cloned()).collect()
    }
}
