//! What `tune` did, and what is left for the tables' owner.

use itertools::Itertools;
use serde_json::{Value, json};

use super::json::proof;
use super::{WIDTH, paragraph};
use crate::engine::tune::{Outcome, Step, Tuned, Tuning};
use crate::evidence::proof::Proof;
use crate::proof::contrast;
use crate::text;

impl Tuned {
    /// The proof from the original to the last kept step. Each step was held against the one before.
    fn total(&self) -> Option<Proof> {
        let kept = self
            .steps
            .iter()
            .filter_map(|step| if let Outcome::Kept(proof) = &step.outcome { Some(proof) } else { None })
            .collect_vec();
        let (first, last) = match kept.as_slice() {
            [only] => return Some((*only).clone()),
            // Two slices may hold different partitions.
            [first, .., last] if first.slice.is_none() => (first, last),
            _ => return None,
        };
        Some(Proof {
            timing: first.timing.clone().through(&last.timing),
            shuffled_rows: first.shuffled_rows.zip(last.shuffled_rows).map(|(first, last)| (first.0, last.1)),
            rounded: kept.iter().any(|proof| proof.rounded),
            ..Proof::clone(kept.iter().find(|proof| !proof.has_same_rows()).unwrap_or(last))
        })
    }

    fn text(&self, stopped: bool) -> String {
        let mut out = String::new();
        for (number, step) in self.steps.iter().enumerate() {
            out += &format!(
                "{:>2}. {} [{}, {}]\n    {}\n",
                number + 1,
                text::one_line(&step.fix.title),
                step.rule,
                step.fix.safety().name(),
                text::one_line(&step.outcome.describe())
            );
            out.extend(step.fix.condition.iter().map(|condition| paragraph(&condition.describe(), "    ", WIDTH)));
            out.extend(
                step.outcome
                    .proof()
                    .iter()
                    .flat_map(|proof| proof.details())
                    .map(|detail| format!("    {}\n", text::one_line(&detail))),
            );
        }
        let total = self.total();
        match &total {
            Some(total) => {
                out += &format!("\nIn all: {}\n", text::one_line(&total.describe()));
                out.extend(total.timing.details().iter().map(|detail| format!("    {detail}\n")));
            }
            None if self.steps.is_empty() && !stopped => out += "No fix was tried.\n",
            None => {}
        }
        if self.current.plan != self.original.plan {
            out.extend(
                contrast::lines(&self.original, &self.current, total.as_ref(), WIDTH)
                    .into_iter()
                    .map(|(line, _)| format!("\n{}", line.trim_end())),
            );
            out += "\n";
        }
        if !self.remaining.is_empty() {
            out += "\nStill open:\n";
        }
        out.extend(self.remaining.iter().map(|finding| {
            format!("  {:4}  {} [{}]\n", finding.severity.label(), text::one_line(&finding.message), finding.rule)
        }));
        out
    }

    fn json(&self) -> Value {
        let step = |step: &Step| {
            let reason = step.outcome.describe();
            json!({"rule": step.rule, "title": step.fix.title, "safety": step.fix.safety(), "outcome": step.outcome.name(), "summary": reason, "proof": step.outcome.proof().map(proof)})
        };
        let total = self.total();
        json!({
            "steps": self.steps.iter().map(step).collect_vec(),
            "proof": total.as_ref().map(proof),
            "figures": contrast::figures(&self.original, &self.current, total.as_ref()),
            "findings": self.remaining.iter().map(|finding| super::json::finding(finding, &self.current)).collect_vec(),
        })
    }
}

impl Tuning {
    pub fn text(&self) -> String {
        let query = |(number, query): (usize, &Tuned)| {
            format!("{}, query {}\n{}", self.source, number + 1, query.text(self.stopped.is_some()))
        };
        let mut out = self.queries.iter().enumerate().map(query).join("\n");
        out.extend(
            self.stopped
                .iter()
                .map(|reason| format!("\nStopped early: {reason}. The script holds what was proven until then.\n")),
        );
        match self.owner_script() {
            script if script.is_empty() => out,
            script => format!("{out}\nFor the tables' owner:\n{script}"),
        }
    }

    /// What tuning may not run, or the server refused, with the settings that it would not let us change.
    pub fn owner_script(&self) -> String {
        let remaining = self.queries.iter().flat_map(|query| &query.remaining);
        let upkeep = remaining
            .filter_map(|finding| Some((finding, finding.fixes.iter().find(|fix| !fix.statements().is_empty())?)));
        let upkeep = upkeep.unique_by(|(_, fix)| fix.statements()).map(|(finding, fix)| {
            let load_job =
                finding.load_job.iter().flat_map(|job| job.lines()).map(|line| format!("-- In the load job: {line}\n"));
            let comments =
                [&finding.message].into_iter().chain(&fix.note).map(|line| format!("-- {}\n", text::one_line(line)));
            comments.chain([fix.statements_script()]).chain(load_job).join("")
        });
        let refused = self.queries.iter().flat_map(|query| &query.steps).filter_map(|step| match &step.outcome {
            Outcome::Refused(reason) => {
                Some(format!("-- {}\n", text::one_line(&format!("Refused: {}: {reason}", step.fix.title))))
            }
            _ => None,
        });
        upkeep.chain(refused).join("\n")
    }

    pub fn json(&self) -> Value {
        let queries = self.queries.iter().map(Tuned::json).collect_vec();
        json!({"version": 1, "source": self.source, "script": self.script, "queries": queries, "owner_script": self.owner_script(), "stopped": self.stopped})
    }
}
