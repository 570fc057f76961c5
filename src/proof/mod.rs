//! Whether a change is faster and returns the same rows. No IO: the collector runs the trials.

pub mod checksum;
pub mod contrast;
mod delivery;
pub mod repeatable;
pub mod slice;

use std::collections::BTreeMap;

use checksum::Digest;
use serde::{Deserialize, Serialize};
use slice::Slice;

use crate::case::Case;
use crate::catalog::Column;
use crate::text;

/// Runs of one query differ by this much on a quiet server.
const NOISE_SHARE: f64 = 0.1;
const NOISE_SECONDS: f64 = 0.5;

/// What a listing says of each table's files.
pub type Fingerprints = BTreeMap<String, String>;

/// One revision, run with its result summed up on the server.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trial {
    pub slice: Option<Slice>,
    /// The moment that stood in for `current_date` and its like.
    pub clock: Option<String>,
    /// From just before the run.
    pub files: Fingerprints,
    /// One for each SELECT: a multi-insert has several.
    pub results: Vec<(Vec<Column>, Digest)>,
    pub seconds: Vec<f64>,
    pub shuffled_rows: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub verdict: Verdict,
    /// What it was checked on, if not on all the data.
    pub slice: Option<String>,
    pub seconds_before: Vec<f64>,
    pub seconds_after: Vec<f64>,
    pub shuffled_rows: Option<(u64, u64)>,
    /// The floating-point values are not all equal, and only their sums agree.
    #[serde(default)]
    pub rounded: bool,
    /// Never stored: they are the customer's data.
    #[serde(skip)]
    pub examples: Vec<String>,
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
    pub fn unchecked(reason: String) -> Proof {
        let verdict = Verdict::CannotBeChecked(reason);
        Proof {
            verdict,
            slice: None,
            seconds_before: Vec::new(),
            seconds_after: Vec::new(),
            shuffled_rows: None,
            rounded: false,
            examples: Vec::new(),
        }
    }

    pub fn new((before_case, before): (&Case, &Trial), (after_case, after): (&Case, &Trial)) -> Proof {
        let pairs = || before.results.iter().zip(&after.results);
        let rows =
            |trial: &Trial| trial.results.iter().fold(0u64, |sum, (_, digest)| sum.saturating_add(digest.rows()));
        let shape = if before.results.len() == after.results.len() {
            let by_name = delivery::keeps_names(after_case);
            pairs().find_map(|(before, after)| column_difference(&before.0, &after.0, by_name))
        } else {
            Some("the number of INSERTs differs".to_owned())
        };
        let mut examples = Vec::new();
        let verdict = match shape.or_else(|| delivery::difference(before_case, after_case)) {
            Some(difference) => Verdict::DifferentRows(difference),
            None if pairs().all(|(before, after)| before.1.agrees_with(&after.1)) => Verdict::SameRows(rows(after)),
            None => match repeatable::doubt(before_case).or_else(|| repeatable::doubt(after_case)) {
                Some(doubt) => Verdict::CannotBeChecked(format!("the results differ, but {doubt}")),
                None => {
                    examples = pairs().flat_map(|(before, after)| before.1.examples(&after.1)).collect();
                    Verdict::DifferentRows(format!(
                        "{} before, {} after",
                        text::counted(rows(before), "row"),
                        text::grouped(rows(after))
                    ))
                }
            },
        };
        Proof {
            verdict,
            slice: after.slice.as_ref().map(Slice::describe),
            seconds_before: before.seconds.clone(),
            seconds_after: after.seconds.clone(),
            shuffled_rows: before.shuffled_rows.zip(after.shuffled_rows),
            rounded: !pairs().all(|(before, after)| before.1.has_floats_of(&after.1)),
            examples,
        }
    }

    pub fn has_same_rows(&self) -> bool {
        matches!(self.verdict, Verdict::SameRows(_))
    }

    /// The median run of each side.
    pub fn seconds(&self) -> Option<(f64, f64)> {
        median(&self.seconds_before).zip(median(&self.seconds_after))
    }

    /// How many times faster the change is; under 1, slower. `None` within the noise.
    pub fn speedup(&self) -> Option<f64> {
        let (before, after) = self.seconds()?;
        let (slow, fast) = if before > after {
            (&self.seconds_before, &self.seconds_after)
        } else {
            (&self.seconds_after, &self.seconds_before)
        };
        // A first run meets cold caches. Where it is the slower side's only one, the faster side's first has to beat it too.
        let cold = fast.first().copied().filter(|_| slow.len() == 1);
        let gap = slow.iter().copied().reduce(f64::min)? - median(fast)?.max(cold.unwrap_or(0.0));
        (gap > (before.max(after) * NOISE_SHARE).max(NOISE_SECONDS)).then(|| before / after.max(0.001))
    }

    pub fn is_gain(&self) -> bool {
        self.has_same_rows() && self.speedup().is_some_and(|speedup| speedup > 1.0)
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
        self.slice.as_ref().map_or(verdict.clone(), |slice| format!("{verdict}, on a slice only: {slice}"))
    }

    pub fn describe_time(&self) -> String {
        let Some((before, after)) = self.seconds() else { return "not timed".to_owned() };
        let gain = match self.speedup() {
            None => "no gain beyond the noise".to_owned(),
            Some(speedup) if speedup > 1.0 => format!("{speedup:.1}× faster"),
            Some(speedup) => format!("{:.1}× slower", 1.0 / speedup),
        };
        format!("{} → {}, {gain}", text::seconds(before), text::seconds(after))
    }
}

/// Of two runs, the slower.
pub fn median(seconds: &[f64]) -> Option<f64> {
    let mut sorted = seconds.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied()
}

fn column_difference(before: &[Column], after: &[Column], by_name: bool) -> Option<String> {
    if before.len() != after.len() {
        return Some(format!("{} before, {} after", text::counted(before.len() as u64, "column"), after.len()));
    }
    let differs = |(before, after): &(&Column, &Column)| {
        before.data_type != after.data_type || (by_name && before.name != after.name)
    };
    let (before, after) = before.iter().zip(after).find(differs)?;
    Some(format!("the column {} {} became {} {}", before.name, before.data_type, after.name, after.data_type))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(before: &[f64], after: &[f64]) -> String {
        Proof { seconds_before: before.to_vec(), seconds_after: after.to_vec(), ..Proof::unchecked(String::new()) }
            .describe_time()
    }

    #[test]
    fn a_column_may_be_renamed_only_on_its_way_into_a_table() {
        let trial = |name: &str| Trial {
            results: vec![(vec![Column { name: name.to_owned(), ..Column::default() }], Digest::default())],
            ..Trial::default()
        };
        let same = |opening: &str| {
            let case = Case { script: format!("{opening} SELECT 1"), ..Case::default() };
            Proof::new((&case, &trial("a")), (&case, &trial("b"))).has_same_rows()
        };
        assert_eq!(["INSERT INTO t", "CREATE TABLE t AS", ""].map(same), [true, false, false]);
    }

    #[test]
    fn a_gain_within_the_noise_is_none() {
        assert_eq!(time(&[10.0], &[3.5, 2.5, 2.4]), "10.0 s → 2.5 s, 4.0× faster");
        assert_eq!(time(&[10.0], &[9.2, 9.3]), "10.0 s → 9.3 s, no gain beyond the noise");
        assert_eq!(time(&[1.3], &[0.9, 0.8, 1.0]), "1.3 s → 0.9 s, no gain beyond the noise");
        assert_eq!(time(&[6.0], &[5.9, 3.0, 3.0]), "6.0 s → 3.0 s, no gain beyond the noise");
        assert_eq!(time(&[9.0, 6.0, 6.0], &[5.9, 3.0, 3.0]), "6.0 s → 3.0 s, 2.0× faster");
        assert_eq!(time(&[5.0, 3.1, 5.0], &[3.0, 3.0]), "5.0 s → 3.0 s, no gain beyond the noise");
        assert_eq!(time(&[2.0], &[4.0]), "2.0 s → 4.0 s, 2.0× slower");
    }
}
