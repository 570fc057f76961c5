//! Holds an edit of one query, or of its settings, against the hazards of its two forms.

use itertools::Itertools;

use super::evaluators::SWITCHES_OPERATORS;
use super::failures::FAILS_ON_PURPOSE;
use super::names::RENAMES;
use super::totals::Totalled;
use super::variables::{FIXES_A_TYPE, FREEZES_A_VARIABLE};
use super::vectorized_windows::MISCOMPUTES_WINDOW;
use super::{COMPUTES_SPREADS, Effects, HAZARDS, picks_operators};
use crate::evidence::settings::{COST_BASED_OPTIMIZER, CTE_THRESHOLD, MOVES_FILTERS, PREDICATE_PUSHDOWN};
use crate::query::TESTS_QUOTIENT;
use crate::rewrite::{Assumption, Attempt, Subject, settings};
use crate::syntax::script::{Script, Statement};
use crate::syntax::variables::names_in;

const VECTORIZING: &str = "hive.fetch.task. hive.vectorized.execution.enabled hive.vectorized.execution.reduce.";
const NEEDS_THE_OPTIMIZER: &str =
    "Hive's optimizer may not plan the new form, and without it Hive gets such an OR or list of decimals wrong";

impl Subject<'_> {
    pub(super) fn hazard_within(&self, after: &Subject, only_prunes: bool) -> Attempt<Vec<Assumption>> {
        let Some((old, new)) = self.statement.zip(after.statement) else { return Ok(Vec::new()) };
        let is_rewritten = old.sql.text != new.sql.text;
        if is_rewritten && self.fails_on_purpose() {
            return Err(FAILS_ON_PURPOSE);
        }
        let assignments = self.script.before(old).chain(after.script.before(new)).filter_map(Statement::assignment);
        let is_changed = |key: &&str| last_value(self.script, old, key) != last_value(after.script, new, key);
        let keys = assignments.map(|(key, _)| key).filter(is_changed).collect_vec();
        let effects = self.effects(after, &keys, is_rewritten, only_prunes);
        for hazard in HAZARDS.iter().filter(|hazard| (hazard.stirred_by)(effects)) {
            let in_new_form = || hazard.in_new_form.then(|| (hazard.met_by)(after))?;
            (hazard.met_by)(self).or_else(in_new_form).map_or(Ok(()), Err)?;
        }
        let (before, now) = (self.query, after.query);
        // Where the query depends on it already, the two plans tell.
        let comes_to_need_the_optimizer = now.needs_the_optimizer() && !before.depends_on_the_optimizer();
        let may_go_unoptimized = now.may_go_unoptimized() || self.case.plan.cbo_skipped().is_some();
        let fixes_a_type = after.fixed_types() > self.fixed_types() && !only_prunes;
        Err(match () {
            _ if now.spreads() != before.spreads() => COMPUTES_SPREADS,
            _ if after.doubtful_windows() > self.doubtful_windows() => MISCOMPUTES_WINDOW,
            _ if now.tested_quotients() != before.tested_quotients() => TESTS_QUOTIENT,
            _ if comes_to_need_the_optimizer && may_go_unoptimized => NEEDS_THE_OPTIMIZER,
            _ if !self.has_the_names_of(after) => RENAMES,
            _ if !names_in(old.span.of(self.text)).is_subset(&names_in(new.span.of(after.text))) => FREEZES_A_VARIABLE,
            _ if fixes_a_type && self.has_variable_type() => FIXES_A_TYPE,
            _ => return self.facts_within(after, &keys, effects),
        })
    }

    /// `keys` are the settings that the edit changes for this query.
    fn effects(&self, after: &Subject, keys: &[&str], is_rewritten: bool, only_prunes: bool) -> Effects {
        let sets_optimizer = keys.contains(&COST_BASED_OPTIMIZER.0);
        let sets_planning = sets_optimizer || keys.contains(&CTE_THRESHOLD.0);
        let replans = is_rewritten || sets_planning;
        let stays_off = |switch| self.case.settings.is_off(switch) && !keys.contains(&switch.0);
        Effects {
            replans,
            moves_filters: replans || keys.contains(&PREDICATE_PUSHDOWN.0) || keys.contains(&MOVES_FILTERS.0),
            keeps_filters: stays_off(COST_BASED_OPTIMIZER) || stays_off(MOVES_FILTERS),
            picks_operators: (is_rewritten && !only_prunes) || keys.iter().any(|key| picks_operators(key)),
            sets_optimizer,
            // Another form of the query may be one that the optimizer takes.
            may_switch_optimizer: sets_optimizer || (is_rewritten && self.case.plan.cbo_skipped().is_some()),
            may_fold_otherwise: sets_planning || after.fixed_types() > self.fixed_types(),
            only_prunes,
        }
    }

    /// What has to hold of the data, so that the two plans agree on it.
    fn facts_within(&self, after: &Subject, keys: &[&str], effects: Effects) -> Attempt<Vec<Assumption>> {
        let mut doubted = if effects.picks_operators { self.doubted() } else { Vec::new() };
        if keys.iter().any(|key| VECTORIZING.split_whitespace().any(|start| key.starts_with(start))) {
            doubted.extend(self.doubted_arithmetic(|_| true));
        }
        doubted.extend(self.doubted_arguments(&self.case.moved_calls).ok_or(SWITCHES_OPERATORS)?);
        let mut facts = Vec::from_iter(self.changes_others(after.script, keys).then_some(Assumption::Untested));
        facts.extend(self.without_oddities(doubted));
        if effects.moves_filters && !effects.only_prunes {
            let readings = [self.partition_readings(), after.partition_readings()].concat();
            facts.extend(self.without_default_partitions(readings.iter(), |table| self.case.reads.get(table)));
        }
        if effects.replans {
            let (before, now) = (self.totalled(), after.totalled());
            // A test of partitions can empty only the scan that it is added to.
            let is_spared = |own: &&Totalled| effects.only_prunes && before.contains(own) && now.contains(own);
            facts.extend(self.with_rows_to_total(before.iter().chain(&now).filter(|own| !is_spared(own))));
        }
        Ok(facts)
    }

    /// Whether other queries, at which nothing has looked, get other operators by one of these changed settings.
    fn changes_others(&self, edited: &Script, keys: &[&str]) -> bool {
        let others =
            self.script.queries().zip(edited.queries()).enumerate().filter(|(query, _)| *query != self.case.query);
        others.collect_vec().into_iter().cartesian_product(keys.iter().filter(|key| picks_operators(key))).any(
            |((_, (old, new)), key)| {
                let known = self.case.settings.known(key).filter(|_| settings::line_of(self, key).is_none());
                last_value(self.script, old, key).or(known) != last_value(edited, new, key).or(known)
            },
        )
    }
}

fn last_value<'s>(script: &'s Script, query: &Statement, key: &str) -> Option<&'s str> {
    script.before(query).filter_map(Statement::assignment).filter(|(own, _)| *own == key).last().map(|(_, value)| value)
}
