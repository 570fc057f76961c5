//! The settings under which a query was planned.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::secrets::is_secret;

/// Only these are kept: the server's full list also holds its environment and credentials.
const KEPT_PREFIXES: [&str; 28] = [
    "dfs.blocksize",
    "hive.auto.convert.",
    "hive.cbo.enable",
    "hive.compactor.delta.num.threshold",
    "hive.compactor.initiator.on",
    "hive.compute.query.using.stats",
    "hive.convert.join.",
    "hive.driver.parallel.compilation",
    "hive.exec.max.",
    "hive.exec.reducers.",
    "hive.execution.engine",
    "hive.fetch.task.conversion",
    "hive.groupby.skewindata",
    "hive.map.aggr",
    "hive.merge.",
    "hive.optimize.countdistinct",
    "hive.optimize.index.filter",
    "hive.optimize.ppd",
    "hive.optimize.skewjoin",
    "hive.optimize.sort.dynamic.partition",
    "hive.query.results.cache.enabled",
    "hive.stats.fetch.column.stats",
    "hive.strict.checks.",
    "hive.tez.container.size",
    "hive.tez.dynamic.partition.pruning",
    "hive.vectorized.execution.",
    "mapred.reduce.tasks",
    "mapreduce.job.reduces",
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(BTreeMap<String, String>);

/// Whether a setting's value is known to be none of the user's own text: a switch, one of Hive's words, or a limit that we read.
pub fn is_harmless(key: &str, value: &str) -> bool {
    const WORDS: [&str; 11] =
        ["true", "false", "tez", "mr", "spark", "none", "minimal", "more", "strict", "nonstrict", "adaptive"];
    let is_hives = ["hive.", "tez.", "mapred"].iter().any(|family| key.starts_with(family)) && !is_secret(key);
    let is_limit = KEPT_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) && value.parse::<f64>().is_ok();
    is_limit || (is_hives && WORDS.iter().any(|word| value.eq_ignore_ascii_case(word)))
}

impl Settings {
    pub fn harmless(&self) -> Settings {
        Settings(self.0.clone().into_iter().filter(|(key, value)| is_harmless(key, value)).collect())
    }

    /// From the `key=value` lines of `SET -v`.
    pub fn from_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Settings {
        let pairs = lines.filter_map(|line| line.split_once('='));
        let kept = pairs.filter(|(key, _)| KEPT_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
        Settings(kept.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        debug_assert!(KEPT_PREFIXES.iter().any(|prefix| key.starts_with(prefix)), "{key} is not collected");
        self.0.get(key).map(String::as_str)
    }

    /// False for a setting that this server lacks.
    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|set| set.eq_ignore_ascii_case(value))
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }

    pub fn engine(&self) -> Option<&str> {
        self.get("hive.execution.engine").map(|engine| match engine {
            "tez" => "Tez",
            "mr" => "MapReduce",
            other => other,
        })
    }
}
