//! The settings under which a query was planned.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::secrets::is_secret;

/// A setting that is true or false.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Switch(pub &'static str);

impl std::fmt::Display for Switch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.0)
    }
}

/// A setting that is a count or a size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limit(pub &'static str);

pub const ANSWERS_FROM_STATISTICS: Switch = Switch("hive.compute.query.using.stats");
pub const ANTI_JOINS: Switch = Switch("hive.auto.convert.anti.join");
pub const BLOOM_FILTERS: Switch = Switch("hive.tez.dynamic.semijoin.reduction");
pub const BLOOM_FILTERS_FOR_MAP_JOINS: Switch = Switch("hive.tez.dynamic.semijoin.reduction.for.mapjoin");
pub const BUCKET_MAP_JOINS: Switch = Switch("hive.convert.join.bucket.mapjoin.tez");
pub const COLUMN_STATISTICS: Switch = Switch("hive.stats.fetch.column.stats");
pub const COST_BASED_OPTIMIZER: Switch = Switch("hive.cbo.enable");
pub const DYNAMIC_PRUNING: Switch = Switch("hive.tez.dynamic.partition.pruning");
/// The server reads all rows of a query with no job into its heap before it gives the first.
pub const FETCH_CACHE: Switch = Switch("hive.fetch.task.caching");
pub const FILE_INDEXES: Switch = Switch("hive.optimize.index.filter");
pub const GATHERS_COLUMN_STATISTICS: Switch = Switch("hive.stats.column.autogather");
pub const HASH_JOINS_IN_REDUCERS: Switch = Switch("hive.optimize.dynamic.partition.hashjoin");
pub const LOCKING: Switch = Switch("hive.support.concurrency");
pub const MAP_JOINS: Switch = Switch("hive.auto.convert.join");
pub const MAP_JOINS_BY_SIZE: Switch = Switch("hive.auto.convert.join.noconditionaltask");
pub const MAP_SIDE_AGGREGATION: Switch = Switch("hive.map.aggr");
pub const MERGE_SHUFFLES: Switch = Switch("hive.optimize.reducededuplication");
pub const MERGE_SMALL_FILES: Switch = Switch("hive.merge.tezfiles");
pub const MOVES_FILTERS: Switch = Switch("hive.ppd.remove.duplicatefilters");
pub const UNITES_PRUNING: Switch = Switch("hive.optimize.shared.work.dppunion");
pub const ONLY_TOTALS_MATERIALIZE: Switch = Switch("hive.optimize.cte.materialize.full.aggregate.only");
pub const NULLS_LAST: Switch = Switch("hive.default.nulls.last");
pub const PARALLEL_COMPILATION: Switch = Switch("hive.driver.parallel.compilation");
pub const PREDICATE_PUSHDOWN: Switch = Switch("hive.optimize.ppd");
pub const RESULTS_CACHE: Switch = Switch("hive.query.results.cache.enabled");
pub const SHARED_WORK: Switch = Switch("hive.optimize.shared.work");
pub const SKEW_IN_GROUPS: Switch = Switch("hive.groupby.skewindata");
pub const SKEW_JOINS: Switch = Switch("hive.optimize.skewjoin");
pub const SORT_MERGE_JOINS: Switch = Switch("hive.auto.convert.sortmerge.join");
pub const TRANSPOSES_AGGREGATES: Switch = Switch("hive.transpose.aggr.join");
pub const TRANSPOSES_UNIQUE_AGGREGATES: Switch = Switch("hive.transpose.aggr.join.unique");
pub const TWO_STAGE_DISTINCT: Switch = Switch("hive.optimize.countdistinct");
pub const VECTORIZATION: Switch = Switch("hive.vectorized.execution.enabled");
pub const VECTORIZED_WINDOWS: Switch = Switch("hive.vectorized.execution.ptf.enabled");
pub const VECTORIZED_REDUCERS: Switch = Switch("hive.vectorized.execution.reduce.enabled");

pub const BLOCK_BYTES: Limit = Limit("dfs.blocksize");
pub const BLOOM_FILTERS_FROM_ROWS: Limit = Limit("hive.tez.bigtable.minsize.semijoin.reduction");
pub const BYTES_PER_REDUCER: Limit = Limit("hive.exec.reducers.bytes.per.reducer");
pub const COMPACTION_THRESHOLD: Limit = Limit("hive.compactor.delta.num.threshold");
pub const CONTAINER_MEGABYTES: Limit = Limit("hive.tez.container.size");
pub const CTE_THRESHOLD: Limit = Limit("hive.optimize.cte.materialize.threshold");
pub const MAP_JOIN_BYTES: Limit = Limit("hive.auto.convert.join.noconditionaltask.size");
pub const MOST_PARTITIONS: Limit = Limit("hive.exec.max.dynamic.partitions");
pub const MOST_PARTITIONS_PER_TASK: Limit = Limit("hive.exec.max.dynamic.partitions.pernode");
pub const MOST_REDUCERS: Limit = Limit("hive.exec.reducers.max");
pub const REDUCERS: Limit = Limit("mapreduce.job.reduces");
pub const SORT_MEGABYTES: Limit = Limit("tez.runtime.io.sort.mb");
/// An older name of `REDUCERS`.
pub const REDUCE_TASKS: Limit = Limit("mapred.reduce.tasks");

pub const DEFAULT_FORMAT: &str = "hive.default.fileformat";
pub const DEFAULT_MANAGED_FORMAT: &str = "hive.default.fileformat.managed";
/// A pattern for the optimizer's rules that are left out. Hive 3 lacks it.
pub const EXCLUDED_RULES: &str = "hive.cbo.rule.exclusion.regex";
pub const ENGINE: &str = "hive.execution.engine";
/// DESCRIBE takes a table lock, and would wait over an hour for it. On Hive 3 EXPLAIN takes all of
/// its statement's locks, exclusive ones too. With this setting neither takes any.
pub const SKIP_LOCKS: &str = "hive.lock.mapred.only.operation";
/// Vendors' version numbers say little, so what a server can do is told by the settings that it has. With this one it marks
/// the statistics of transactional tables as accurate.
pub const TRANSACTIONAL_STATISTICS: &str = "hive.txn.stats.enabled";
pub const SORTED_PARTITIONS_FROM: &str = "hive.optimize.sort.dynamic.partition.threshold";
/// It came to the line of Hive 4 along with vectorized windows of any frame.
pub const WINDOW_VALUE_CACHE: &str = "hive.ptf.valuecache.size";
/// Only a server that has this one has statements for Iceberg's upkeep and time travel.
pub const ICEBERG_STATEMENTS: &str = "hive.iceberg.stats.source";

/// Only keys that start so are kept, because the server's full list also holds its environment and credentials.
const KEPT_PREFIXES: [&str; 50] = [
    "hive.cbo.rule.exclusion.regex",
    "hive.optimize.dynamic.partition.hashjoin",
    "hive.optimize.shared.work",
    "hive.stats.column.autogather",
    "hive.tez.bigtable.minsize.semijoin.reduction",
    "hive.tez.dynamic.semijoin.reduction",
    "hive.transpose.aggr.join",
    "hive.fetch.task.caching",
    "hive.ptf.valuecache.size",
    "hive.ppd.remove.duplicatefilters",
    "hive.security.authorization.enabled",
    "hive.security.authorization.manager",
    "hive.support.concurrency",
    "hive.txn.stats.enabled",
    "hive.iceberg.stats.source",
    "hive.default.fileformat",
    "hive.exec.dynamic.partition",
    "hive.mapred.mode",
    "tez.runtime.io.sort.mb",
    "dfs.blocksize",
    "hive.auto.convert.",
    "hive.cbo.enable",
    "hive.compactor.delta.num.threshold",
    "hive.compactor.initiator.on",
    "hive.compute.query.using.stats",
    "hive.convert.join.",
    "hive.default.nulls.last",
    "hive.driver.parallel.compilation",
    "hive.exec.max.",
    "hive.exec.reducers.",
    "hive.execution.engine",
    "hive.fetch.task.conversion",
    "hive.groupby.skewindata",
    "hive.map.aggr",
    "hive.merge.",
    "hive.optimize.countdistinct",
    "hive.optimize.cte.materialize.",
    "hive.optimize.index.filter",
    "hive.optimize.ppd",
    "hive.optimize.reducededuplication",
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

/// The keys that start so decide how a query is run, and never its rows or whether its write is allowed.
const STEERING: &str = "hive.auto.convert. hive.cli. hive.convert.join. hive.exec.compress.intermediate hive.exec.parallel hive.exec.reducers. \
    hive.fetch.task. hive.groupby.skewindata hive.map.aggr hive.mapjoin. hive.merge. hive.optimize.countdistinct \
    hive.optimize.index.filter hive.optimize.reducededuplication hive.optimize.skewjoin hive.optimize.sort.dynamic. \
    hive.query.name hive.stats. hive.tez.auto.reducer. hive.tez.bigtable. hive.tez.container.size hive.tez.dynamic. hive.tez.java.opts \
    hivevar: mapred.job. mapred.max.split. mapred.min.split. mapred.reduce.tasks mapreduce.input.fileinputformat.split. \
    mapreduce.job. mapreduce.map. mapreduce.reduce. tez.am.resource. tez.grouping. tez.queue.name tez.runtime.";
/// These can only make a write fail.
const LIMITING_WRITES: &str = "hive.exec.dynamic.partition hive.exec.max.";
/// These decide how rows are stored, and a table gives the same ones back.
const COMPRESSING: &str = "hive.exec.compress.output";
/// These can change what a SELECT gives, if only through Hive's bugs, and a run of the SELECT shows that.
const PLANNING: &str = "hive.cbo. hive.compute.query.using.stats hive.default.nulls.last hive.execution.engine hive.mapred.mode \
    hive.optimize. hive.ppd. hive.strict.checks. hive.support.quoted.identifiers hive.transpose. hive.vectorized.";

fn starts_like<const N: usize>(prefixes: [&str; N], key: &str) -> bool {
    prefixes.iter().flat_map(|list| list.split_whitespace()).any(|prefix| key.starts_with(prefix))
}

/// Whether a SELECT gives the same rows under any value of this setting.
pub fn leaves_rows_alone(key: &str) -> bool {
    starts_like([STEERING, LIMITING_WRITES, COMPRESSING], key)
}

/// Whether the same rows are stored in the same way under any value of this setting.
pub fn leaves_writes_alone(key: &str) -> bool {
    starts_like([STEERING, PLANNING], key)
}

/// Whether a run into any kind of scratch table shows all that this setting does.
pub fn shows_in_a_replay(key: &str) -> bool {
    starts_like([STEERING, PLANNING, LIMITING_WRITES, "hive.local.time.zone"], key)
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(BTreeMap<String, Value>);

/// It is stored as its text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
struct Value {
    text: String,
    switch: Option<bool>,
    number: Option<u64>,
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value { switch: text.to_lowercase().parse().ok(), number: text.parse().ok(), text }
    }
}

impl From<Value> for String {
    fn from(value: Value) -> String {
        value.text
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine<'a> {
    Tez,
    MapReduce,
    Other(&'a str),
}

impl<'a> Engine<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Engine::Tez => "Tez",
            Engine::MapReduce => "MapReduce",
            Engine::Other(name) => name,
        }
    }
}

fn is_kept(key: &str) -> bool {
    KEPT_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// Whether a value is known to be none of the user's own text: a switch, one of Hive's words, or a limit that we read.
pub fn is_harmless(key: &str, value: &str) -> bool {
    const WORDS: [&str; 11] =
        ["true", "false", "tez", "mr", "spark", "none", "minimal", "more", "strict", "nonstrict", "adaptive"];
    let is_hives = ["hive.", "tez.", "mapred"].iter().any(|family| key.starts_with(family)) && !is_secret(key);
    let is_limit = is_kept(key) && value.parse::<f64>().is_ok();
    is_limit || (is_hives && WORDS.iter().any(|word| value.eq_ignore_ascii_case(word)))
}

impl Settings {
    /// Reads the `key=value` lines of `SET -v`.
    pub fn from_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Settings {
        let kept = lines.filter_map(|line| line.split_once('=')).filter(|(key, _)| is_kept(key));
        Settings(kept.map(|(key, value)| (key.to_owned(), value.to_owned().into())).collect())
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.0.extend(is_kept(key).then(|| (key.to_owned(), value.to_owned().into())));
    }

    pub fn harmless(&self) -> Settings {
        Settings(self.0.clone().into_iter().filter(|(key, value)| is_harmless(key, &value.text)).collect())
    }

    fn value(&self, key: &str) -> Option<&Value> {
        debug_assert!(is_kept(key), "{key} is not collected");
        self.0.get(key)
    }

    /// The value as the server spells it.
    pub fn text(&self, key: &str) -> Option<&str> {
        Some(&self.value(key)?.text)
    }

    /// The same for any key, also one that is not collected.
    pub fn known(&self, key: &str) -> Option<&str> {
        Some(&self.0.get(key)?.text)
    }

    /// Whether the server is known not to have a setting.
    pub fn lacks(&self, key: &str) -> bool {
        self.value(key).is_none() && !self.0.is_empty()
    }

    /// A setting that this server lacks is neither on nor off.
    pub fn is_on(&self, switch: Switch) -> bool {
        self.value(switch.0).is_some_and(|value| value.switch == Some(true))
    }

    pub fn is_off(&self, switch: Switch) -> bool {
        self.value(switch.0).is_some_and(|value| value.switch == Some(false))
    }

    pub fn number(&self, limit: Limit) -> Option<u64> {
        self.value(limit.0)?.number
    }

    /// The word for STORED AS that holds where a table has none. `None` unless that is the same for every kind of table.
    pub fn default_format(&self) -> Option<String> {
        let general = self.text(DEFAULT_FORMAT).unwrap_or("textfile").to_lowercase();
        let managed = self.text(DEFAULT_MANAGED_FORMAT).map(str::to_lowercase).filter(|own| own != "none");
        managed.is_none_or(|managed| managed == general).then_some(general)
    }

    /// Why no table is copied: an authorizer may filter rows or mask columns, as Ranger does. Hive's own can't.
    pub fn copy_obstacle(&self) -> Option<&'static str> {
        let manager = self.text("hive.security.authorization.manager");
        let is_foreign = manager.is_some_and(|class| !class.starts_with("org.apache.hadoop.hive.ql.security."));
        (is_foreign && self.is_on(Switch("hive.security.authorization.enabled"))).then_some(
            "This server may mask columns or filter rows, so a copy could lack values, and would lack the policies.",
        )
    }

    pub fn engine(&self) -> Option<Engine<'_>> {
        self.text(ENGINE).map(|engine| match engine {
            "tez" => Engine::Tez,
            "mr" => Engine::MapReduce,
            other => Engine::Other(other),
        })
    }
}
