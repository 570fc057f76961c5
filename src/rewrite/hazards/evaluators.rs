//! The part of the gate that takes the edited query's own plan: whether another of Hive's evaluators would compute something
//! on which they disagree, or a scan would miss partitions.

use itertools::Itertools;

use super::scans::DROPS_PARTITIONS;
use crate::evidence::Case;
use crate::evidence::probe::Probe;
use crate::plan::{Kind, Plan};
use crate::query::DISPUTED_CASTS;
use crate::rewrite::Subject;

pub(super) const SWITCHES_OPERATORS: &str =
    "a function could move between Hive's vectorized and row operators, which disagree on some of its values";
pub(super) const SWITCHES_OPTIMIZER: &str =
    "Hive's optimizer could plan only one of the two forms, and it changes the value of some of their expressions";
const SWITCHES_RESULT_FILE: &str = "only one of the two forms would run as a job, whose result file changes a complex value that holds only NULL or an empty string";

/// What an edit of a query has to leave to the same evaluator.
pub struct Evaluators {
    calls: Vec<&'static str>,
    /// Those of them that may move if probes find their arguments plain.
    testable: Vec<&'static str>,
    needs_the_same_optimizer: bool,
    gives_complex_value: bool,
}

impl Evaluators {
    /// `None` for a query on which they all agree.
    pub fn of(case: &Case) -> Option<Evaluators> {
        Subject::with(case, |subject| {
            let query = subject.query;
            let given = query.results.iter().flat_map(|&result| &query.relation(result).columns);
            let mut given = given.map(|&own| &query.column(own).data_type);
            let converts =
                case.plan.writes() && given.clone().any(|own| own.holds(&|own| own.is_text() || own.is_floating()));
            let gives_complex_value = !case.plan.writes() && given.any(|own| own.is_complex());
            let calls =
                query.disputed_calls().map(|call| call.spelling).chain(DISPUTED_CASTS.into_iter().filter(|_| converts));
            let calls: Vec<_> = calls.unique().filter(|call| !case.plan.evaluators_of(call).is_empty()).collect();
            let is_testable = |call: &&str| {
                !(converts && DISPUTED_CASTS.contains(call)) && subject.doubted_arguments(&[call]).is_some()
            };
            let testable = calls.iter().copied().filter(is_testable).collect();
            let needs_the_same_optimizer =
                query.depends_on_the_optimizer() || query.has_type_by_optimizer() || query.has_spread();
            let may_misprune = case.plan.of_kind(Kind::PartitionPruning).next().is_some()
                && (!query.scans.iter().map(|scan| &scan.table).all_unique()
                    || case.tables.values().any(|table| table.partition_columns.len() > 1));
            let is_disputed = needs_the_same_optimizer || gives_complex_value || may_misprune || !calls.is_empty();
            is_disputed.then_some(Evaluators { calls, testable, needs_the_same_optimizer, gives_complex_value })
        })
    }

    /// Why the edit from one plan to the other is not safe as it stands.
    pub fn switched(&self, before: &Plan, after: &Plan) -> Option<&'static str> {
        self.moved(before, after).map_or_else(Some, |calls| (!calls.is_empty()).then_some(SWITCHES_OPERATORS))
    }

    /// The calls for `Case::moved_calls`, with which the edit is conditional. The error says why no fact would make it safe.
    pub fn moved(&self, before: &Plan, after: &Plan) -> Result<Vec<&'static str>, &'static str> {
        let is_optimized = [before, after].map(|plan| plan.cbo_skipped().is_none());
        let moved: Vec<_> = self.calls.iter().copied().filter(|call| before.moves(call, after)).collect();
        match () {
            _ if self.needs_the_same_optimizer && is_optimized[0] != is_optimized[1] => Err(SWITCHES_OPTIMIZER),
            _ if !after.mispruned_scans().is_empty() => Err(DROPS_PARTITIONS),
            _ if self.gives_complex_value && before.has_job() != after.has_job() => Err(SWITCHES_RESULT_FILE),
            _ if moved.iter().any(|call| !self.testable.contains(call)) => Err(SWITCHES_OPERATORS),
            _ => Ok(moved),
        }
    }

    /// Those that test the arguments of a case's moved calls.
    pub fn probes(case: &Case) -> Vec<Probe> {
        Subject::with(&case.rendered(), |subject| {
            subject.without_oddities(subject.doubted_arguments(&case.moved_calls).unwrap_or_default());
            subject.take_asked()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::session::Session;

    #[test]
    fn no_edit_leads_to_a_plan_that_misses_partitions() {
        let [wrong, right] = [
            include_str!("../../../tests/fixtures/cases/partitions-dropped.fires.one-pruning-lost.json"),
            include_str!("../../../tests/fixtures/cases/partitions-dropped.quiet.both-prunings-kept.json"),
        ]
        .map(|text| Session::from_json(text).unwrap().revisions.remove(0).case);
        let switched =
            |before: &Case, after: &Case| Evaluators::of(before).unwrap().switched(&before.plan, &after.plan);
        assert_eq!([switched(&right, &wrong), switched(&right, &right)], [Some(DROPS_PARTITIONS), None]);
    }
}
