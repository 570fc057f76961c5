//! What no edit may do, whichever rewrite makes it: meet a known bug of Hive, move a check that is there to fail, or rest
//! on today's value of a variable. The gate asks this of every result.

mod across;
pub(super) mod correlated;
mod default_partition;
mod evaluators;
mod failures;
mod names;
pub(super) mod oddities;
mod scans;
mod totals;
mod transposed;
mod unread_side;
mod variables;
mod vectorized_windows;
mod within;

pub use evaluators::Evaluators;

use super::guards::Guard;
use super::{Assumption, Subject, settings};
use crate::evidence::settings::{ANTI_JOINS, COST_BASED_OPTIMIZER};
use crate::query::Scalar;
use crate::syntax::token::significant;

/// The keys that start so decide which of Hive's operators compare the values.
const PICKING_OPERATORS: &str = "hive.auto.convert. hive.cbo. hive.execution.engine hive.fetch.task. hive.groupby. hive.map.aggr hive.optimize.c \
    hive.optimize.dynamic.partition.hashjoin hive.optimize.index. hive.optimize.ppd hive.optimize.shared. hive.tez.bigtable. \
    hive.tez.dynamic.semijoin. hive.vectorized.";

const DROPS_FILTER: &str =
    "Hive 4.0 drops a filter that reads both sides of a LATERAL VIEW, and the edit could change where";
const COMPUTES_SPREADS: &str =
    "Hive's optimizer computes a variance in a way that loses digits, and the edit could change that";
const COMPARES_NAN: &str = "the query can compute a NaN and compare it, on which Hive's operators disagree";
const LOSES_UNMATCHED_ROWS: &str = "Hive 4.0 loses rows if it makes an anti join of such a test for NULL or NOT EXISTS, and the edit could change where";
const SKIPS_LINES: &str = "its target skips lines of each file, and the edit could change which rows those are";
const UNSETTLES_DIGITS: &str = "how many digits Hive gives a whole constant beside a decimal depends on the plan";
const OVERWRITES_BY_UNION: &str =
    "Hive 4.0 refuses to overwrite a transactional table by some unions, and the edit could change whether it does";
const SORTS_BOTH_WAYS: &str = "a window sorts by one key in both directions, of which Hive may take the second";
const SAMPLES: &str = "which rows a TABLESAMPLE takes depends on the plan";

/// What an edit may change of a query's plan.
#[derive(Clone, Copy)]
struct Effects {
    replans: bool,
    moves_filters: bool,
    /// Hive itself moves no filter, under the settings of both forms.
    keeps_filters: bool,
    picks_operators: bool,
    sets_optimizer: bool,
    may_switch_optimizer: bool,
    may_fold_otherwise: bool,
    /// It adds tests of partition columns, and nothing else.
    only_prunes: bool,
}

/// Something that one statement meets, and that gives other rows in other plans.
struct Hazard {
    /// Gives the reason why the edit is withheld.
    met_by: fn(&Subject) -> Option<&'static str>,
    stirred_by: fn(Effects) -> bool,
    /// Within a query, it counts also if only the new form meets it.
    in_new_form: bool,
    /// Across steps, it counts also in a step that only reads a changed one.
    in_readers: bool,
}

impl Hazard {
    const fn new(met_by: fn(&Subject) -> Option<&'static str>, stirred_by: fn(Effects) -> bool) -> Hazard {
        Hazard { met_by, stirred_by, in_new_form: false, in_readers: false }
    }

    const fn or_in_new_form(self) -> Hazard {
        Hazard { in_new_form: true, ..self }
    }

    const fn or_in_readers(self) -> Hazard {
        Hazard { in_readers: true, ..self }
    }
}

static HAZARDS: &[Hazard] = &[
    Hazard::new(drops_filter, |edit| edit.moves_filters && !edit.keeps_filters).or_in_new_form(),
    Hazard::new(|own| own.prunes_shared_scan().then_some(scans::PRUNES_SHARED_SCAN), |edit| edit.moves_filters)
        .or_in_new_form(),
    Hazard::new(
        |own| (!own.case.plan.mispruned_scans().is_empty()).then_some(scans::DROPS_PARTITIONS),
        |edit| edit.replans || edit.picks_operators,
    ),
    Hazard::new(|own| (own.query.spreads() > 0).then_some(COMPUTES_SPREADS), |edit| edit.may_switch_optimizer),
    Hazard::new(miscomputed, |edit| edit.picks_operators).or_in_new_form().or_in_readers(),
    Hazard::new(depends_on_the_optimizer, |edit| edit.sets_optimizer),
    Hazard::new(
        |own| own.query.has_unsettled_digits().then_some(UNSETTLES_DIGITS),
        |edit| edit.may_fold_otherwise && !edit.only_prunes,
    ),
    Hazard::new(|own| (own.makes_nan() && own.compares_floats()).then_some(COMPARES_NAN), |edit| edit.picks_operators),
    Hazard::new(
        |own| own.query.nodes().any(failures::may_fail).then_some(failures::MAY_FAIL),
        |edit| edit.moves_filters && !edit.only_prunes,
    )
    .or_in_readers(),
    Hazard::new(|own| unread_side::loses_side(own.query), |edit| edit.replans && !edit.only_prunes)
        .or_in_new_form()
        .or_in_readers(),
    Hazard::new(|own| own.totals_under_a_switch().then_some(totals::LOSES_TOTAL), |edit| edit.replans).or_in_new_form(),
    Hazard::new(overwrites_by_union, |edit| edit.picks_operators).or_in_new_form(),
    Hazard::new(|own| own.case.writes_skipped_lines().then_some(SKIPS_LINES), |_| true).or_in_readers(),
    Hazard::new(|own| own.query.nodes().any(sorts_both_ways).then_some(SORTS_BOTH_WAYS), |edit| edit.replans),
    Hazard::new(samples, |edit| edit.moves_filters).or_in_readers(),
    Hazard::new(
        |own| own.has_unsettled_name().then_some(names::MAKES_UP_NAME),
        |edit| edit.replans && !edit.only_prunes,
    ),
    Hazard::new(
        |own| own.loses_made_up_name().then_some(names::MAKES_UP_NAME),
        |edit| edit.replans && !edit.only_prunes,
    )
    .or_in_new_form(),
];

impl Subject<'_> {
    /// What an edit that claims to keep the rows has to assume. One that only prunes partitions leaves the operators alone.
    pub(super) fn meets_no_hazard(&self, script: &str, is_across_steps: bool, only_prunes: bool) -> Vec<Assumption> {
        let met = match is_across_steps {
            true => self.hazard_across(script),
            false => self.after(script, |after| self.hazard_within(after, only_prunes)),
        };
        met.unwrap_or_else(|otherwise| vec![Guard { holds: false, otherwise }.into()])
    }

    fn is_on_hive_3(&self) -> bool {
        self.case.major_version().is_some() && !self.case.has_hive_4s_planner()
    }
}

fn drops_filter(subject: &Subject) -> Option<&'static str> {
    (!subject.is_on_hive_3() && !subject.query.filters_across_lateral_views().is_empty()).then_some(DROPS_FILTER)
}

/// What some of Hive's operators get wrong on ordinary data.
fn miscomputed(subject: &Subject) -> Option<&'static str> {
    let is_off = |switch| settings::is_in_force(subject, switch) == Some(false);
    let makes_anti_joins = !subject.is_on_hive_3() && !is_off(COST_BASED_OPTIMIZER) && !is_off(ANTI_JOINS);
    (subject.miscomputes_window().then_some(vectorized_windows::MISCOMPUTES_WINDOW))
        .or_else(|| subject.query.miscomputed())
        .or_else(|| correlated::miscorrelated(subject))
        .or_else(|| subject.loses_joined_values().then_some(transposed::DROPS_VALUES))
        .or_else(|| subject.reads_into_parquet_array().then_some(scans::READS_PARQUET_ARRAY))
        .or_else(|| (makes_anti_joins && subject.query.has_doubtful_anti_join()).then_some(LOSES_UNMATCHED_ROWS))
}

fn depends_on_the_optimizer(subject: &Subject) -> Option<&'static str> {
    let query = subject.query;
    (query.depends_on_the_optimizer() || query.has_type_by_optimizer()).then_some(evaluators::SWITCHES_OPTIMIZER)
}

fn overwrites_by_union(subject: &Subject) -> Option<&'static str> {
    subject.case.overwrites_transactional_table_by_union(&subject.statement?.sql.text).then_some(OVERWRITES_BY_UNION)
}

fn sorts_both_ways(window: &Scalar) -> bool {
    let [.., order] = window.window_parts().unwrap_or_default();
    order.iter().any(|key| order.iter().any(|other| other.direction != key.direction && other.is_equivalent_to(key)))
}

fn samples(subject: &Subject) -> Option<&'static str> {
    let mut words = subject.query.blocks.iter().flat_map(|block| significant(block.text));
    words.any(|word| word.is("tablesample")).then_some(SAMPLES)
}

pub(super) fn picks_operators(key: &str) -> bool {
    PICKING_OPERATORS.split_whitespace().any(|start| key.starts_with(start))
}
