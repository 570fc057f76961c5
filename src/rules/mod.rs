//! Reads a Case and reports findings with their fixes. No IO: a rule that needs more evidence names a probe.

mod acid_deltas;
mod anti_join_filtered;
mod assumption_broken;
mod bucket_mismatch;
mod cbo_skipped;
mod column_stats_missing;
mod context;
mod count_distinct;
mod count_from_stats;
mod cross_product;
mod dynamic_partition_fanout;
mod fetch_task_scan;
mod filter_dropped;
mod finding;
mod global_order_by;
mod group_skew;
mod harmful_setting;
mod iceberg_pruning;
mod iceberg_upkeep;
mod join_fanout;
mod join_skew;
mod join_type_mismatch;
mod kept;
mod map_join_too_big;
mod mapreduce_engine;
mod misestimate;
pub mod moves;
mod no_row_skipping;
mod not_in_subquery;
mod not_vectorized;
mod one_cause;
mod over_partitioned;
mod partition_filter_derived;
mod partition_filter_missing;
mod partition_filter_unprunable;
mod partition_pruning_runtime;
mod partitions_dropped;
mod plan_alone;
mod pruning;
mod query_failed;
mod recomputed_days;
mod review;
mod row_format;
mod shuffle_join_small_side;
mod single_task_window;
mod skewed_task;
mod slow_compile;
mod small_files;
mod stats_missing;
mod stats_stale;
mod stats_vertex;
pub mod steering;
mod step;
mod swap;
mod too_few_reducers;
mod unregistered_partitions;
mod upkeep;
pub mod why_not;
mod widening;

use std::cmp::Reverse;
use std::sync::LazyLock;

pub use context::Context;
pub use finding::{Finding, Findings};
use itertools::Itertools;
pub use review::epoch_columns;
pub use step::merge_repeats;
pub use upkeep::merged;

pub use crate::evidence::Severity;
use crate::evidence::hot_keys::{self, HotKeys};
use crate::evidence::probe::Probe;
use crate::evidence::profile::Profile;
use crate::evidence::{Basis, Case};
use crate::query::Shape;
use crate::rewrite::{self, Assumption, Fix, Page, Reason, Subject};
use crate::syntax::token::{Kind, tokens};

pub const QUERY_FAILED: &str = query_failed::RULE.name;
/// The rules whose cause another partitioning or order of the table would remove for every query.
pub const OF_LAYOUT: [&str; 3] =
    [partition_filter_derived::RULE.name, over_partitioned::RULE.name, no_row_skipping::RULE.name];
/// Its fix changes only what a write costs, which no SELECT can show.
pub const STATS_VERTEX: &str = stats_vertex::RULE.name;
pub const DEFAULT_MIN_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub struct Rule {
    pub name: &'static str,
    pub summary: &'static str,
    pub why: &'static str,
    pub seen: &'static str,
    pub safe: &'static str,
    check: fn(&Context) -> Findings,
}

/// The rules that weigh evidence come first, and then those for wrong answers. Then there is one for each rewrite that has a page.
pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let of_rewrite = |rewrite: &rewrite::Rewrite| {
        let &Page { summary, why, seen, safe, .. } = rewrite.page.as_ref()?;
        Some(Rule { name: rewrite.id, summary, why, seen, safe, check: |_| Findings::default() })
    };
    FROM_EVIDENCE.iter().chain(&review::RULES).cloned().chain(rewrite::all().filter_map(of_rewrite)).collect()
});

const FROM_EVIDENCE: &[Rule] = &[
    query_failed::RULE,
    assumption_broken::RULE,
    filter_dropped::RULE,
    partitions_dropped::RULE,
    anti_join_filtered::RULE,
    stats_missing::RULE,
    column_stats_missing::RULE,
    stats_stale::RULE,
    stats_vertex::RULE,
    count_from_stats::RULE,
    misestimate::RULE,
    cbo_skipped::RULE,
    not_vectorized::RULE,
    mapreduce_engine::RULE,
    partition_filter_missing::RULE,
    partition_filter_derived::RULE,
    partition_filter_unprunable::RULE,
    partition_pruning_runtime::RULE,
    recomputed_days::RULE,
    over_partitioned::RULE,
    unregistered_partitions::RULE,
    small_files::RULE,
    dynamic_partition_fanout::RULE,
    acid_deltas::RULE,
    iceberg_pruning::RULE,
    iceberg_upkeep::DELETES,
    iceberg_upkeep::SNAPSHOTS,
    row_format::RULE,
    no_row_skipping::RULE,
    shuffle_join_small_side::RULE,
    map_join_too_big::RULE,
    bucket_mismatch::RULE,
    skewed_task::RULE,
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
    slow_compile::RULE,
    harmful_setting::RULE,
];

/// Of those, the ones that need no plan: they go by the tables' columns, or also by their sizes.
const BY_COLUMNS: [Rule; 4] = [
    partition_filter_missing::RULE,
    partition_filter_unprunable::RULE,
    join_type_mismatch::RULE,
    not_in_subquery::RULE,
];
const BY_SIZES: [Rule; 10] = [
    stats_missing::RULE,
    stats_stale::RULE,
    partition_filter_derived::RULE,
    over_partitioned::RULE,
    unregistered_partitions::RULE,
    small_files::RULE,
    acid_deltas::RULE,
    iceberg_upkeep::DELETES,
    iceberg_upkeep::SNAPSHOTS,
    row_format::RULE,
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
    /// The rules that could not run, for lack of a server.
    pub unchecked: Vec<&'static str>,
    pub hot_keys: Vec<HotKeys>,
    /// Probes that have not run: those that count the query's keys, and those that rules ask for.
    pub key_probes: Vec<Probe>,
    pub rule_probes: Vec<Probe>,
    /// Those that would confirm a wrong answer. They lead to no fix that `tune` takes.
    pub review_probes: Vec<Probe>,
    /// What the SQL and the catalog tell of the result.
    pub result: Option<Shape>,
    /// The structural rewrites that `tune` would race, whether or not anything shows that they pay. Only `check` lists them.
    pub candidates: Vec<Fix>,
}

pub fn analyse(case: &Case, options: &Options) -> Analysis {
    // A wrapper may switch a rule off in a comment of its own.
    let disabled = options.disabled.iter().cloned().chain(ignored_by_comment(&case.script)).collect();
    let options = &Options { disabled, ..options.clone() };
    // A size that is not known is not a small one.
    let floor = if case.basis == Some(Basis::Ddl) { 0 } else { options.min_bytes };
    kept::analysis(case, |case| Subject::with(case, |subject| analyse_within(&Context::new(subject, floor), options)))
}

fn analyse_within(context: &Context, options: &Options) -> Analysis {
    let case = context.case;
    let is_enabled = options.enabled_in(&case.script);
    let (mut findings, mut rule_probes, mut review_probes) = (Vec::new(), Vec::new(), Vec::new());
    let is_worth_a_search = case.basis.is_none() || context.total_weight() >= options.min_bytes;
    let mut unchecked = Vec::new();
    for rule in RULES.iter().filter(|rule| is_enabled(rule.name)) {
        // Looking for rewrites takes nine tenths of the time, which a hook can't spend on tables that are not known to be large.
        let is_skipped = !is_worth_a_search && rule.is_a_rewrite_for_speed();
        let lacks_evidence =
            case.basis.is_some_and(|basis| !rule.runs_on(basis) || (is_skipped && basis == Basis::Ddl));
        if lacks_evidence || is_skipped {
            unchecked.extend(lacks_evidence.then_some(rule.name));
            continue;
        }
        let found = found_by_rewrite(context, rule.name).unwrap_or_else(|| (rule.check)(context));
        let found = if found.0.is_empty() { plan_alone::check(context, rule.name) } else { found };
        findings.extend(found.0.into_iter().map(|finding| Finding { rule: rule.name, ..finding }));
        (if rule.is_among(&review::RULES) { &mut review_probes } else { &mut rule_probes })
            .extend(context.take_asked());
    }
    let findings = match &case.withheld {
        Some(withheld) => withheld.iter().filter_map(restored).collect(),
        None => {
            let mut own = step::own_findings(context, one_cause::without_echoes(findings));
            let profile = case.run.as_ref().and_then(Profile::of);
            // By tenths of the job, since less is noise.
            let share =
                |finding: &Finding| Some((profile.as_ref()?.share_touched(&finding.reach(case))? * 10.0).round() as u8);
            own.sort_by_cached_key(|finding| Reverse((finding.severity, share(finding), finding.cost)));
            skewed_task::lend_fixes(&mut own);
            query_failed::lend_fixes(context, &mut own);
            own
        }
    };
    let mut keys = hot_keys::probes(case, context.query);
    keys.retain(|key| !case.is_upstream(&key.probe.table));
    let pending = |probes: Vec<Probe>| {
        probes.into_iter().filter(|probe| case.answer_to(probe).is_none()).unique_by(Probe::sql).collect()
    };
    Analysis {
        candidates: Vec::new(),
        unchecked,
        findings,
        hot_keys: hot_keys::results(case, &keys),
        key_probes: pending(keys.into_iter().map(|key| key.probe).collect()),
        rule_probes: pending([rule_probes, context.take_asked()].concat()),
        review_probes: pending(review_probes),
        result: context.query.shape(),
    }
}

/// One finding for each place, if this is the name of a rewrite with a page.
fn found_by_rewrite(context: &Context, name: &str) -> Option<Findings> {
    let rewrite = rewrite::all().find(|rewrite| rewrite.id == name)?;
    let page = rewrite.page.as_ref()?;
    let mut findings: Vec<Finding> = Vec::new();
    for mut candidate in rewrite.at_each_place(context).into_iter().filter(|candidate| !candidate.is_guess) {
        let finding = match candidate.reason.take() {
            _ if candidate.is_across_steps && !context.matters(context.total_weight()) => continue,
            Some(Reason { message, detail, span, .. }) if candidate.is_across_steps => {
                let is_unsized = context.case.basis == Some(Basis::Ddl);
                let severity = if candidate.manual || is_unsized { Severity::Low } else { page.severity };
                Finding::new(severity, context.total_weight(), message)
                    .detail(detail)
                    .at(span.and_then(|span| context.in_script(span)))
            }
            Some(Reason { table: Some(table), .. }) if !context.matters(context.weight_of(&table)) => continue,
            Some(Reason { message, detail, span, table }) => {
                let weight = table.as_ref().map_or(0, |table| context.weight_of(table));
                let finding = match table {
                    Some(table) => {
                        context.about(&table, context.severity_of(weight).min(page.severity), weight / 2, message)
                    }
                    None => Finding::new(if candidate.is_doubtful { Severity::Low } else { page.severity }, 0, message),
                };
                finding.detail(detail).at(span.and_then(|span| context.in_script(span)))
            }
            None => Finding::new(page.severity, 0, page.summary).detail(page.why),
        };
        let fix = context.offer_and_ask(candidate);
        if widening::reads_more(context.case, &fix) {
            continue;
        }
        match findings
            .iter_mut()
            .find(|known| known.span == finding.span && (known.span.is_some() || known.message == finding.message))
        {
            Some(known) => known.fixes.push(fix),
            None => findings.push(finding.fix(fix)),
        }
    }
    Some(findings.into_iter().collect())
}

fn restored(withheld: &crate::evidence::Withheld) -> Option<Finding> {
    let rule = Rule::named(&withheld.rule)?;
    let message = withheld.table.iter().map(String::as_str).chain([rule.summary.trim_end_matches('.')]).join(": ");
    let finding =
        Finding { rule: rule.name, table: withheld.table.clone(), ..Finding::new(withheld.severity, 0, message) };
    Some(finding.on(withheld.operator).detail("The evidence and the fix were redacted."))
}

impl Options {
    /// Tells whether a rule is left on, by the configuration and by the script's comments.
    fn enabled_in(&self, script: &str) -> impl Fn(&str) -> bool + use<'_> {
        let ignored = ignored_by_comment(script);
        move |rule| !self.disabled.iter().chain(&ignored).any(|name| name == rule)
    }
}

impl Analysis {
    pub fn pending_probes(&self) -> Vec<Probe> {
        let all = self.key_probes.iter().chain(&self.rule_probes).chain(&self.review_probes);
        all.unique_by(|probe| probe.sql()).cloned().collect()
    }
}

impl Rule {
    pub fn named(name: &str) -> Option<&'static Rule> {
        RULES.iter().find(|rule| rule.name == name)
    }

    /// Whether it can run with no server.
    fn runs_on(&self, basis: Basis) -> bool {
        !self.is_among(FROM_EVIDENCE)
            || self.is_among(&BY_COLUMNS)
            || (basis == Basis::Snapshot && self.is_among(&BY_SIZES))
    }

    pub fn is_a_rewrite_for_speed(&self) -> bool {
        !self.is_among(FROM_EVIDENCE) && !self.is_among(&review::RULES) && self.name != "outer-join-filtered"
    }

    fn is_among(&self, rules: &[Rule]) -> bool {
        rules.iter().any(|rule| rule.name == self.name)
    }

    /// The headings and paragraphs of its page.
    pub fn sections(&self) -> [(&'static str, &'static str); 3] {
        [("Why it matters", self.why), ("How it is seen", self.seen), ("When the fix is safe", self.safe)]
    }
}

/// The rules named by `-- hivetune: ignore a, b`.
fn ignored_by_comment(script: &str) -> Vec<String> {
    if !script.to_ascii_lowercase().contains("hivetune:") {
        return Vec::new();
    }
    let of_sql = tokens(script).filter(|token| token.kind == Kind::Comment).map(|token| token.text);
    // In a shell wrapper the SQL is one string, and the comments are the shell's too.
    let lines =
        script.lines().map(str::trim_start).filter(|line| ["#", "{#", "--"].iter().any(|mark| line.starts_with(mark)));
    let comments = of_sql.chain(lines).map(str::to_lowercase);
    let names = |comment: String| {
        let list = comment.split_once("hivetune:")?.1.trim_start().strip_prefix("ignore")?;
        Some(list.split(|c: char| !c.is_alphanumeric() && c != '-').map(str::to_owned).collect::<Vec<_>>())
    };
    comments.filter_map(names).flatten().collect()
}
