//! What `tune` tried, and what came of it.

use crate::evidence::Case;
use crate::evidence::proof::Proof;
use crate::rewrite::Fix;
use crate::rules::Finding;

pub struct Tuning {
    pub source: String,
    /// The script with every kept fix applied.
    pub script: String,
    pub queries: Vec<Tuned>,
    /// Why the work ended early.
    pub stopped: Option<String>,
}

pub struct Tuned {
    pub original: Case,
    pub current: Case,
    pub steps: Vec<Step>,
    pub remaining: Vec<Finding>,
}

pub struct Step {
    pub rule: &'static str,
    pub fix: Fix,
    pub outcome: Outcome,
}

pub enum Outcome {
    Kept(Proof),
    Dropped(Proof),
    /// The server refused it, for this reason.
    Refused(String),
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Outcome::Kept(_) => "kept",
            Outcome::Dropped(_) => "dropped",
            Outcome::Refused(_) => "refused",
        }
    }

    pub fn proof(&self) -> Option<&Proof> {
        match self {
            Outcome::Kept(proof) | Outcome::Dropped(proof) => Some(proof),
            Outcome::Refused(_) => None,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Outcome::Kept(proof) | Outcome::Dropped(proof) => {
                format!("{}: {}", self.name(), proof.describe())
            }
            Outcome::Refused(reason) => format!("refused by the server: {reason}"),
        }
    }
}
