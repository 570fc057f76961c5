//! Reads a Case and reports findings with their fixes. No IO: a rule that needs more evidence names a probe.

mod acid_deltas;
mod bucket_mismatch;
mod cbo_skipped;
mod column_stats_missing;
mod context;
mod count_distinct;
mod count_from_stats;
mod cross_product;
mod dynamic_partition_fanout;
mod fetch_task_scan;
mod finding;
mod global_order_by;
mod group_skew;
mod harmful_setting;
mod hidden_changes;
mod join_fanout;
mod join_skew;
mod join_type_mismatch;
mod map_join_too_big;
mod mapreduce_engine;
mod misestimate;
mod no_row_skipping;
mod not_in_subquery;
mod not_vectorized;
mod outer_join_filtered;
mod over_partitioned;
mod partition_filter_derived;
mod partition_filter_missing;
mod partition_filter_unprunable;
mod partition_pruning_runtime;
mod pruning;
mod rewrite;
mod row_format;
mod shuffle_join_small_side;
mod single_task_window;
mod slow_compile;
mod small_files;
mod stats_missing;
mod stats_stale;
mod swap;
mod time_range;
mod too_few_reducers;
mod unregistered_partitions;
mod upkeep;

use std::cmp::Reverse;

pub use crate::evidence::Severity;
pub use context::Context;
pub use finding::{Condition, Finding, Findings, Fix, Safety};
use itertools::Itertools;
pub use time_range::Day;

use crate::catalog::calendar::Calendar;
use crate::evidence::Case;
use crate::evidence::hot_keys::{self, HotKeys};
use crate::evidence::probe::Probe;
use crate::plan::names::Names;
use crate::query::{Model, Texts};
use crate::syntax::token::{Kind, tokens};

pub const DEFAULT_MIN_BYTES: u64 = 8 << 20;

pub struct Rule {
    pub name: &'static str,
    pub summary: &'static str,
    pub why: &'static str,
    pub seen: &'static str,
    pub safe: &'static str,
    check: fn(&Context) -> Findings,
}

pub const RULES: &[Rule] = &[
    stats_missing::RULE,
    column_stats_missing::RULE,
    stats_stale::RULE,
    count_from_stats::RULE,
    misestimate::RULE,
    cbo_skipped::RULE,
    not_vectorized::RULE,
    mapreduce_engine::RULE,
    partition_filter_missing::RULE,
    partition_filter_derived::RULE,
    partition_filter_unprunable::RULE,
    partition_pruning_runtime::RULE,
    over_partitioned::RULE,
    unregistered_partitions::RULE,
    small_files::RULE,
    dynamic_partition_fanout::RULE,
    acid_deltas::RULE,
    row_format::RULE,
    no_row_skipping::RULE,
    shuffle_join_small_side::RULE,
    map_join_too_big::RULE,
    bucket_mismatch::RULE,
    join_skew::RULE,
    group_skew::RULE,
    count_distinct::RULE,
    single_task_window::RULE,
    global_order_by::RULE,
    fetch_task_scan::RULE,
    too_few_reducers::RULE,
    join_type_mismatch::RULE,
    cross_product::RULE,
    join_fanout::RULE,
    not_in_subquery::RULE,
    outer_join_filtered::RULE,
    slow_compile::RULE,
    harmful_setting::RULE,
];

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Rules stay quiet on less input than this.
    pub min_bytes: u64,
    pub disabled: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Analysis {
    /// The most costly first.
    pub findings: Vec<Finding>,
    pub hot_keys: Vec<HotKeys>,
    /// Probes that have not run: those that count the query's keys, and those that rules ask for.
    pub key_probes: Vec<Probe>,
    pub rule_probes: Vec<Probe>,
}

/// Resolves a case's SQL for as long as `work` takes.
pub fn with_context<T>(case: &Case, floor: u64, work: impl FnOnce(&Context) -> T) -> T {
    let script = case.parsed_script();
    let statement = script.queries().nth(case.query);
    let texts = Texts::new(statement.map_or("", |statement| &statement.sql.text), &case.tables);
    let model = Model::new(&texts, &case.tables, &case.database);
    let plan = case.best_plan();
    let context = Context {
        case,
        script: &script,
        statement,
        tree: texts.tree.as_ref(),
        model: &model,
        plan,
        names: Names::new(plan),
        floor,
        calendars: case.tables.iter().filter_map(|(name, table)| Some((name.as_str(), Calendar::of(table)?))).collect(),
        partition_conditions: pruning::conditions_by_scan(&model, &case.tables),
        asked: Default::default(),
        repeatable: Default::default(),
        random_macro: Default::default(),
    };
    work(&context)
}

pub fn analyse(case: &Case, options: &Options) -> Analysis {
    with_context(case, options.min_bytes, |context| analyse_within(context, options))
}

fn analyse_within(context: &Context, options: &Options) -> Analysis {
    let case = context.case;
    let ignored = ignored_by_comment(&case.script);
    let enabled = RULES.iter().filter(|rule| !options.disabled.iter().chain(&ignored).any(|name| name == rule.name));
    let findings = enabled.flat_map(|rule| {
        (rule.check)(context).0.into_iter().map(|finding| {
            let fixes = finding.fixes.into_iter().map(|fix| context.screened(fix)).collect();
            Finding { rule: rule.name, fixes, ..finding }
        })
    });

    let findings = match &case.withheld {
        Some(withheld) => withheld.iter().filter_map(restored).collect(),
        None => findings.sorted_by_key(|finding| Reverse((finding.severity, finding.cost))).collect(),
    };
    let keys = hot_keys::probes(case, context.model);
    let pending = |probes: Vec<Probe>| {
        probes.into_iter().filter(|probe| case.answer_to(probe).is_none()).unique_by(Probe::sql).collect()
    };
    Analysis {
        findings,
        hot_keys: hot_keys::results(case, &keys),
        key_probes: pending(keys.into_iter().map(|key| key.probe).collect()),
        rule_probes: pending(context.asked.take()),
    }
}

fn restored(withheld: &crate::evidence::Withheld) -> Option<Finding> {
    let rule = Rule::named(&withheld.rule)?;
    let message = withheld.table.iter().map(String::as_str).chain([rule.summary.trim_end_matches('.')]).join(": ");
    let finding =
        Finding { rule: rule.name, table: withheld.table.clone(), ..Finding::new(withheld.severity, 0, message) };
    Some(finding.on(withheld.operator).detail("The evidence and the fix were redacted."))
}

impl Analysis {
    pub fn pending_probes(&self) -> Vec<Probe> {
        self.key_probes.iter().chain(&self.rule_probes).unique_by(|probe| probe.sql()).cloned().collect()
    }
}

impl Rule {
    pub fn named(name: &str) -> Option<&'static Rule> {
        RULES.iter().find(|rule| rule.name == name)
    }

    /// The headings and paragraphs of its page.
    pub fn sections(&self) -> [(&'static str, &'static str); 3] {
        [("Why it matters", self.why), ("How it is seen", self.seen), ("When the fix is safe", self.safe)]
    }
}

/// The rules named by `-- hivetune: ignore a, b`.
fn ignored_by_comment(script: &str) -> Vec<String> {
    let comments = tokens(script).filter(|token| token.kind == Kind::Comment).map(|token| token.text.to_lowercase());
    let names = |comment: String| {
        let list = comment.split_once("hivetune:")?.1.trim_start().strip_prefix("ignore")?;
        Some(list.split(|c: char| !c.is_alphanumeric() && c != '-').map(str::to_owned).collect::<Vec<_>>())
    };
    comments.filter_map(names).flatten().collect()
}
