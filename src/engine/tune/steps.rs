//! What `tune` tried, and what came of it.

use serde::{Deserialize, Serialize};

use crate::evidence::Case;
use crate::evidence::board::Candidate;
use crate::evidence::proof::Proof;
use crate::evidence::run::Run;
use crate::rewrite::{self, Fix, Id};
use crate::rules::{Finding, Rule};
use crate::text;

#[derive(Default)]
pub struct Tuning {
    pub source: String,
    /// The script with every kept fix applied.
    pub script: String,
    /// The changes across steps. They come first, and `queries` are those of the script after them.
    pub across: Vec<Step>,
    /// Of the whole script, where one step feeds another and something was changed.
    pub proof: Option<Proof>,
    pub queries: Vec<Tuned>,
    /// What would gain more, but is not in the script.
    pub offers: Vec<Offer>,
    /// The queries that could not be tuned, and why.
    pub errors: Vec<String>,
    /// Why the work ended early.
    pub stopped: Option<String>,
}

/// A change that is not fully proven, or rests on a fact that the user has not accepted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Offer {
    pub titles: Vec<String>,
    /// The whole script as it was when the change was tried, and with the change.
    pub before: String,
    pub script: String,
    /// Why it is not kept, and what would keep it.
    pub why: String,
    /// What has to hold of the data, with the evidence.
    pub facts: Vec<String>,
    /// As far as it went.
    pub proof: Proof,
}

pub struct Tuned {
    pub original: Case,
    pub current: Case,
    /// In the order in which they were tried.
    pub steps: Vec<Step>,
    /// From `original` to `current`: one for each search that won, and one for each ANALYZE.
    pub proofs: Vec<Proof>,
    /// The original's own run, which shows where the time goes.
    pub run: Option<Run>,
    /// How long the races ran on the server, with their repeats and comparisons.
    pub race_seconds: f64,
    /// Why no change could be tried.
    pub obstacle: Option<String>,
    pub remaining: Vec<Finding>,
    /// The steps, as they stand once the query is done.
    pub board: Vec<Candidate>,
}

impl Tuned {
    /// The proof from the original to the last kept step.
    pub fn total(&self) -> Option<Proof> {
        let (first, last) = match self.proofs.as_slice() {
            [only] => return Some(only.clone()),
            // Two slices may hold different partitions.
            [first, .., last] if first.slice.is_none() => (first, last),
            _ => return None,
        };
        Some(Proof {
            timing: first.timing.clone().through(&last.timing),
            shuffled_rows: first.shuffled_rows.zip(last.shuffled_rows).map(|(first, last)| (first.0, last.1)),
            rounded: self.proofs.iter().any(|proof| proof.rounded),
            made_up: self.proofs.iter().rev().find_map(|proof| proof.made_up.clone()),
            ..self.proofs.iter().find(|proof| !proof.has_same_rows()).unwrap_or(last).clone()
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    #[serde(deserialize_with = "rule_named")]
    pub rule: Id,
    pub fix: Fix,
    /// One sentence on why it should be faster.
    pub why: String,
    /// The earlier step whose script it changes further.
    pub after: Option<usize>,
    pub outcome: Outcome,
}

fn rule_named<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Id, D::Error> {
    let name = String::deserialize(input)?;
    let rewrite = || rewrite::all().map(|rewrite| rewrite.id).find(|id| *id == name);
    Rule::named(&name).map(|rule| rule.name).or_else(rewrite).ok_or(serde::de::Error::custom("no such rule"))
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Outcome {
    Kept(Proof),
    /// It is among the offers.
    Offered(Proof),
    Dropped(Proof),
    /// The server refused it, for this reason.
    Refused(String),
    /// It was not run, for this reason.
    Skipped(String),
    /// It had lost after this many seconds.
    Stopped(f64),
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Outcome::Kept(_) => "kept",
            Outcome::Offered(_) => "offered",
            Outcome::Dropped(_) => "dropped",
            Outcome::Refused(_) => "refused",
            Outcome::Skipped(_) => "skipped",
            Outcome::Stopped(_) => "stopped",
        }
    }

    pub fn proof(&self) -> Option<&Proof> {
        if let Outcome::Kept(proof) | Outcome::Offered(proof) | Outcome::Dropped(proof) = self {
            Some(proof)
        } else {
            None
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Outcome::Kept(proof) | Outcome::Offered(proof) | Outcome::Dropped(proof) => {
                format!("{}: {}", self.name(), proof.describe())
            }
            Outcome::Refused(reason) => format!("refused by the server: {reason}"),
            Outcome::Skipped(reason) => format!("skipped: {reason}"),
            Outcome::Stopped(seconds) => format!("stopped after {}, when it had lost", text::seconds(*seconds)),
        }
    }
}
