//! What a dry run prints.

use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{WIDTH, paragraph};
use crate::engine::forecast::Prospect;
use crate::evidence::timing::LONG_SECONDS;
use crate::text;

/// What a command would run, and within which limits.
pub struct DryRun {
    pub prospects: Vec<Prospect>,
    pub budget: Duration,
    pub run_limit: Duration,
    pub allows_scratch: bool,
}

impl DryRun {
    fn likely_bytes(&self) -> Option<u64> {
        self.prospects.iter().try_fold(0u64, |sum, own| {
            Some(sum.saturating_add(own.bytes_per_run?.saturating_mul(own.likely_runs as u64)))
        })
    }

    pub fn text(&self) -> String {
        let query = |own: &Prospect| {
            let lists = [
                ("Each run reads", &own.reads),
                ("Probes", &own.probes),
                ("Changes to race, one run each", &own.changes),
            ];
            let list = |(title, lines): (&str, &Vec<String>)| {
                format!("  {title}:\n{}", lines.iter().map(|line| format!("    {}\n", text::one_line(line))).join(""))
            };
            let lists = lists.into_iter().filter(|(_, lines)| !lines.is_empty()).map(list).join("");
            format!(
                "{}, query {}: about {}\n{lists}\n",
                own.source,
                own.number,
                text::counted(own.likely_runs as u64, "run")
            )
        };
        let [budget, limit] = [self.budget, self.run_limit].map(|time| text::seconds(time.as_secs_f64()));
        let size =
            self.likely_bytes().map_or("an unknown amount".to_owned(), |bytes| format!("up to {}", text::bytes(bytes)));
        let writes = if self.allows_scratch {
            "Each script also runs whole, into scratch tables."
        } else {
            "No table is written."
        };
        let limits = format!(
            "Nothing was run. These runs would read {size}. The budget is {budget}, and any run is stopped after {limit}. An original \
             that takes {} or more runs at most twice. {writes}",
            text::seconds(LONG_SECONDS)
        );
        self.prospects.iter().map(query).chain([paragraph(&limits, "", WIDTH)]).collect()
    }

    pub fn json(&self) -> Value {
        json!({
            "version": 1, "dry_run": true, "queries": self.prospects, "likely_bytes": self.likely_bytes(),
            "budget_seconds": self.budget.as_secs(), "run_limit_seconds": self.run_limit.as_secs(),
        })
    }
}
