//! What `tune` did, in words of our own and figures alone. Titles, reasons and diffs all quote the query or its data.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::engine::tune::{Step, Tuning};
use crate::evidence::proof::Proof;

impl Tuning {
    /// Each with the number of its query, unless it is across steps.
    fn all_steps(&self) -> impl Iterator<Item = (Option<usize>, &Step)> {
        let own =
            self.queries.iter().flat_map(|tuned| tuned.steps.iter().map(|step| (Some(tuned.current.query + 1), step)));
        self.across.iter().map(|step| (None, step)).chain(own)
    }

    pub fn redacted_text(&self) -> String {
        let step = |(query, step): (Option<usize>, &Step)| {
            let place = query.map_or("Across steps".to_owned(), |number| format!("Query {number}"));
            let proof = step.outcome.proof().into_iter();
            let figures = proof.flat_map(|own| [own.verdict.name().to_owned()].into_iter().chain(own.describe_time()));
            let outcome = [step.outcome.name().to_owned()].into_iter().chain(figures).join("; ");
            format!("{place} [{}, {}]: {outcome}\n", step.rule, step.fix.safety().name())
        };
        let open = self.queries.iter().flat_map(|tuned| &tuned.remaining);
        let open = open.map(|finding| format!("Still open: {} [{}]\n", finding.severity.label(), finding.rule));
        self.all_steps()
            .map(step)
            .chain(open)
            .chain(self.stopped.iter().map(|_| "Stopped early.\n".to_owned()))
            .collect()
    }

    pub fn redacted_json(&self) -> Value {
        let step = |(query, step): (Option<usize>, &Step)| {
            let proof = step.outcome.proof();
            json!({
                "query": query, "rule": step.rule, "safety": step.fix.safety(), "outcome": step.outcome.name(),
                "verdict": proof.map(|own| own.verdict.name()), "speedup": proof.and_then(Proof::speedup),
            })
        };
        json!({"version": 1, "redacted": true, "steps": self.all_steps().map(step).collect_vec(), "stopped": self.stopped.is_some()})
    }
}
