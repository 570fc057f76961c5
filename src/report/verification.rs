//! What `verify` found, as text and as JSON.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::engine::Verification;
use crate::evidence::proof::Proof;
use crate::text;

impl Verification {
    pub fn text(&self) -> String {
        let indented = |proof: &Proof| {
            proof.details().iter().map(|line| format!("  {}\n", text::printable(line).replace('\n', " "))).join("")
        };
        let label = Some(verdict(&self.overall)).filter(|own| ["unknown", "same-today"].contains(own));
        let heading = format!(
            "{}{}\n",
            label.map(|own| format!("{own}: ")).unwrap_or_default(),
            text::one_line(&self.overall.describe())
        );
        if self.queries < 2 && self.tables.is_empty() {
            return heading + &indented(&self.overall);
        }
        let each = self.proofs.iter().map(|(query, proof)| {
            format!("\nQuery {}: {}\n{}", query + 1, text::one_line(&proof.describe()), indented(proof))
        });
        let tables = self.tables.iter().map(|(name, proof)| {
            format!("\n{}: {}\n{}", text::one_line(name), text::one_line(&proof.describe()), indented(proof))
        });
        // A replay's times and made-up tables are those of the whole.
        let is_whole =
            self.overall.has_same_rows() && self.proofs.iter().all(|(_, proof)| proof.timing.seconds().is_none());
        let how = is_whole.then(|| indented(&self.overall));
        let unchanged = self.queries - self.proofs.len() - self.tables.len();
        let skipped = (unchanged > 0).then(|| {
            format!(
                "\nUnchanged, and so not run or timed: {unchanged} of {} {}.\n",
                self.queries,
                if self.tables.is_empty() { "queries" } else { "outputs" }
            )
        });
        [heading].into_iter().chain(how).chain(each).chain(tables).chain(skipped).collect()
    }

    pub fn json(&self) -> Value {
        let query = |(query, proof): &(usize, Proof)| json!({"number": query + 1, "proof": super::json::proof(proof)});
        json!({
            "version": 1,
            "verdict": verdict(&self.overall),
            "reason": self.overall.describe_rows(),
            "speedup": self.overall.speedup(),
            "counterexample": self.overall.counterexample(),
            "proof": super::json::proof(&self.overall),
            "queries": self.proofs.iter().map(query).collect_vec(),
            "tables": self.tables.iter().map(|(name, proof)| json!({"name": name, "proof": super::json::proof(proof)})).collect_vec(),
        })
    }
}

fn verdict(proof: &Proof) -> &'static str {
    match () {
        _ if proof.holds() => "same",
        _ if proof.has_same_rows() => "same-today",
        _ if proof.has_different_rows() => "different",
        _ => "unknown",
    }
}
