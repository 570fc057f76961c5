//! Searches for the fastest form of one query, and proves it.
//!
//! `explore` chooses what to try, and `race` tries it. Only the winner gets the full proof, and the made-up tables.

mod explore;
mod race;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;

use super::consent::{CUT_SHORT, Change};
use super::{Outcome, Step, Tuned, Tuner};
use crate::engine::Terms;
use crate::evidence::Case;
use crate::evidence::made_up::MadeUp;
use crate::evidence::proof::Proof;
use crate::evidence::timing::{FINE_STEP_SECONDS, Schedule, Timing};
use crate::hive::Trial;
use crate::proof::LAST_TIE;
use crate::proof::slice::Slice;
use crate::rewrite::{Fix, Safety};
use crate::syntax::token::spelled;

/// A form gains if it takes less than this share of the time.
const GAINS_BELOW: f64 = 0.88;
/// What made-up tables may take.
const REFUTING_SECONDS: f64 = 30.0;
const MOST_FINALISTS: usize = 3;
const NO_ROWS: &str = "no row matches today, and no made-up table gave a row either";

/// The original, or the query after some moves.
struct Form {
    case: Case,
    parent: Option<usize>,
    /// Its entry among the steps, and the move's identity.
    step: Option<(usize, String)>,
    /// It has one if it finished a race with the original's rows.
    trial: Option<Trial>,
    /// Those of its parent, if it has no run of its own.
    seconds: f64,
    /// How many words of the original it changes.
    size_of_edit: usize,
}

pub(super) struct Search<'t, 'e> {
    tuner: &'t mut Tuner<'e>,
    pub steps: &'t mut Vec<Step>,
    race_seconds: &'t mut f64,
    forms: Vec<Form>,
    slice: Option<Slice>,
    scripts: HashSet<String>,
    /// The moves that have come up, and those of them that are not worth another try.
    seen: HashSet<String>,
    lost: HashSet<String>,
    /// The step after which the search starts.
    start: Option<usize>,
    /// The original gives no rows today. Only a same-rows move can win then, and made-up tables must give rows for it.
    is_empty: bool,
    /// A conditional form has been offered, and the search goes on with the facts that are accepted.
    has_offered: bool,
    /// The same for a form that keeps other rows among those that tie at the LIMIT.
    has_offered_a_tie: bool,
}

/// A faster form, and its proof against the form that the search started from.
pub(super) struct Won {
    pub case: Case,
    pub proof: Proof,
}

impl<'t, 'e> Search<'t, 'e> {
    pub fn new(
        tuner: &'t mut Tuner<'e>,
        Tuned { steps, race_seconds, .. }: &'t mut Tuned,
        trial: Trial,
        slice: Option<Slice>,
    ) -> Search<'t, 'e> {
        let (case, seconds) = (trial.case.clone(), trial.first_run.seconds.unwrap_or(0.0));
        let (scripts, start) =
            ([spelled(&case.script)].into(), steps.iter().rposition(|step| matches!(step.outcome, Outcome::Kept(_))));
        let is_empty = trial.is_empty();
        let forms = vec![Form { case, parent: None, step: None, trial: Some(trial), seconds, size_of_edit: 0 }];
        let (seen, lost) = (HashSet::new(), tuner.lost.clone());
        Search {
            tuner,
            steps,
            race_seconds,
            forms,
            slice,
            scripts,
            seen,
            lost,
            start,
            is_empty,
            has_offered: false,
            has_offered_a_tie: false,
        }
    }

    /// After an interruption the best form so far is offered, on the strength of its one run.
    pub async fn run(mut self) -> (Option<Won>, Result<()>) {
        let error = match self.find().await {
            Ok(winner) => return (self.end(winner), Ok(())),
            Err(error) => error,
        };
        // A race that was cut short has no step, and its condition may not have been tested.
        let steps = self.steps.len();
        self.forms.retain(|form| form.step.as_ref().is_none_or(|(step, _)| *step < steps));
        let best = self.finalists().into_iter().next().filter(|_| !self.is_empty);
        let proof =
            best.and_then(|best| Some(Proof { timing: self.timing(0, best), ..self.race_proof(best)?.clone() }));
        if let Some((best, proof)) = best.zip(proof.filter(Proof::is_gain)) {
            let change = Change {
                scripts: [0, best].map(|form| self.forms[form].case.script.as_str()),
                fixes: self.fixes(best),
            };
            let outcome = self.tuner.offer(&change, proof, CUT_SHORT);
            self.set_outcome(best, outcome);
        }
        (self.end(None), Err(error))
    }

    async fn find(&mut self) -> Result<Option<(usize, Proof)>> {
        loop {
            self.explore().await?;
            if let Some(&best) = self.finalists().first().filter(|&&best| self.is_tied(best)) {
                self.offer_tied(best);
                continue;
            }
            self.withdraw(Self::is_tied);
            let Some((best, proof)) = self.conclude().await? else { return Ok(None) };
            let (cases, fixes) = ([0, best].map(|form| &self.forms[form].case), self.fixes(best));
            let outcome = self.tuner.settle_query(cases, fixes, proof).await?;
            if let Outcome::Kept(proof) = outcome {
                return Ok(Some((best, proof)));
            }
            let is_declined = self.fixes(best).iter().any(|fix| self.tuner.answer_on(fix) == Some(false));
            self.set_outcome(best, outcome);
            if !is_declined || std::mem::replace(&mut self.has_offered, true) {
                return Ok(None);
            }
            self.go_on_without(|search, form| !search.fixes(form).iter().all(|fix| search.admits(fix)));
        }
    }

    fn is_tied(&self, form: usize) -> bool {
        self.race_proof(form).is_some_and(|proof| proof.doubt() == Some(LAST_TIE))
    }

    /// The query allows its answer as well as the original's, but nothing proves that.
    fn offer_tied(&mut self, best: usize) {
        let scripts = [0, best].map(|form| self.forms[form].case.script.as_str());
        let (change, timing) = (Change { scripts, fixes: self.fixes(best) }, self.timing(0, best));
        let why = format!(
            "it picks other rows among those that tie at the LIMIT. Its race gave {}. Add a key to ORDER BY that tells those \
             rows apart, and tune again",
            timing.describe_seconds().unwrap_or_default()
        );
        let proof = self.race_proof(best).cloned().unwrap_or_else(|| Proof::unchecked(LAST_TIE));
        let outcome = self.tuner.offer(&change, Proof { timing, ..proof }, &why);
        self.set_outcome(best, outcome);
        self.has_offered_a_tie = true;
        self.go_on_without(Self::is_tied);
    }

    /// What lost on top of these forms may well gain without them.
    fn go_on_without(&mut self, is_out: impl Fn(&Self, usize) -> bool) {
        (self.seen, self.lost) = (HashSet::new(), self.tuner.lost.clone());
        self.withdraw(is_out);
    }

    fn withdraw(&mut self, is_out: impl Fn(&Self, usize) -> bool) {
        for form in (1..self.forms.len()).filter(|&form| is_out(self, form)).collect_vec() {
            self.forms[form].trial = None;
        }
    }

    fn admits(&self, fix: &Fix) -> bool {
        fix.safety() == Safety::SameRows
            || (!self.is_empty && (!self.has_offered || self.tuner.answer_on(fix) == Some(true)))
    }

    fn fixes(&self, form: usize) -> Vec<Fix> {
        self.path(form)
            .into_iter()
            .filter_map(|own| Some(self.steps[self.forms[own].step.as_ref()?.0].fix.clone()))
            .collect()
    }

    fn end(mut self, winner: Option<(usize, Proof)>) -> Option<Won> {
        let trials = self.forms.iter_mut().filter_map(|form| form.trial.take());
        self.tuner.engine.keep_if_long(trials, self.slice.as_ref());
        self.tuner.lost = std::mem::take(&mut self.lost);
        winner.map(|(best, proof)| self.keep(best, proof))
    }

    /// Once there is something to prove, races leave time for that.
    fn has_time(&self, form: usize) -> bool {
        let proving = |&best: &usize| self.seconds_to_time(best) + REFUTING_SECONDS;
        let reserved = self.finalists().first().map_or(0.0, |best| proving(best) + self.forms[form].seconds);
        self.tuner.budget.left().as_secs_f64() > reserved.min(self.tuner.budget.length.as_secs_f64() / 2.0)
    }

    /// Two rounds, with some slack. A single one shows only a gain of half the time.
    fn seconds_to_time(&self, form: usize) -> f64 {
        2.2 * (self.forms[0].seconds + self.forms[form].seconds)
    }

    fn beats(&self, form: usize, other: usize) -> bool {
        let is_faster = is_faster(self.forms[form].seconds, self.forms[other].seconds);
        self.forms[form].trial.is_some() && (is_faster || self.timing(other, form).relieves_a_straggler())
    }

    fn timing(&self, before: usize, after: usize) -> Timing {
        let [before, after] = [before, after].map(|index| &self.forms[index]);
        let usage = before
            .trial
            .as_ref()
            .zip(after.trial.as_ref())
            .map(|(before, after)| [before.last_run.usage, after.last_run.usage]);
        Timing {
            seconds_before: vec![before.seconds],
            seconds_after: vec![after.seconds],
            schedule: Schedule::Unwarmed,
            usage,
            ..Timing::default()
        }
    }

    fn race_proof(&self, form: usize) -> Option<&Proof> {
        self.steps[self.forms[form].step.as_ref()?.0].outcome.proof()
    }

    /// From the original's child down to the form.
    fn path(&self, form: usize) -> Vec<usize> {
        let mut path = std::iter::successors(Some(form), |&own| self.forms[own].parent).collect_vec();
        path.reverse();
        path.split_off(1)
    }

    /// The forms that beat the original, the fastest first. A further move has to earn its place, and of those that are as fast
    /// as the fastest, the smallest edit leads.
    fn finalists(&self) -> Vec<usize> {
        let earns_it = |&form: &usize| {
            self.beats(form, 0)
                && self
                    .path(form)
                    .iter()
                    .rev()
                    .skip(1)
                    .all(|&earlier| self.forms[earlier].trial.is_none() || self.beats(form, earlier))
        };
        let mut forms = (1..self.forms.len()).filter(earns_it).collect_vec();
        forms.sort_by(|&a, &b| self.forms[a].seconds.total_cmp(&self.forms[b].seconds));
        let tied = forms.iter().take_while(|&&form| !self.beats(forms[0], form)).count();
        forms[..tied].sort_by_key(|&form| self.forms[form].size_of_edit);
        forms
    }

    /// The fastest form whose proof holds.
    async fn conclude(&mut self) -> Result<Option<(usize, Proof)>> {
        for _ in 0..MOST_FINALISTS {
            let Some(&best) = self.finalists().first() else { break };
            self.tuner.engine.say(format!(
                "Proving {}",
                self.path(best).iter().filter_map(|&form| Some(self.forms[form].step.as_ref()?.0 + 1)).join(" + ")
            ));
            let mut proof = self.prove(best).await?;
            let mut faulty = best;
            if proof.is_gain() {
                (faulty, proof.made_up) = self.refute(best).await?;
            }
            if proof.is_gain()
                && self.is_empty
                && matches!(proof.made_up, None | Some(MadeUp::NotTried(_) | MadeUp::Agreed { with_rows: 0, .. }))
            {
                self.set_outcome(best, Outcome::Dropped(Proof::unchecked(NO_ROWS)));
                break;
            }
            if proof.is_gain() && proof.counterexample().is_none() {
                return Ok(Some((best, proof)));
            }
            // The others were slower still, so they too would be within the noise.
            let is_noise = proof.has_same_rows() && !proof.is_gain();
            self.set_outcome(faulty, Outcome::Dropped(proof));
            self.withdraw(|search, form| is_noise || search.path(form).contains(&faulty));
        }
        Ok(None)
    }

    async fn prove(&mut self, best: usize) -> Result<Proof> {
        let (before, after) =
            (self.forms[0].case.clone(), self.tuner.engine.hive.complete(&self.forms[best].case).await?);
        self.forms[best].case = after.clone();
        // The next best form gets its turn if this one fails, but not at the cost of this one's timing.
        let left = self.tuner.budget.left();
        let budget = Duration::from_secs_f64(self.seconds_to_time(best)).clamp(left / 2, left);
        let Some(raced_on) = &self.slice else {
            let [original, form] = self.forms.get_disjoint_mut([0, best])?;
            let Some((old, new)) = original.trial.as_mut().zip(form.trial.as_mut()) else {
                return Ok(Proof::unchecked("it was not run"));
            };
            return self.tuner.engine.prove_after_race(old, new, Terms { slice: None, budget }).await;
        };
        let projected = before
            .bytes_read()
            .zip(raced_on.bytes)
            .map(|(all, part)| self.forms[0].seconds * all as f64 / part.max(1) as f64);
        let left = self.tuner.budget.left_in_all().as_secs_f64();
        let fits = !self.tuner.stays_on_slice && projected.is_some_and(|seconds| 2.0 * seconds < left);
        // Rows get lost at the edges of what a change prunes, so the proof takes a slice of its own.
        let slice = (!fits).then(|| Slice::between(&before, &after).unwrap_or_else(|| raced_on.clone()));
        self.tuner.engine.prove(&before, &after, Terms { slice: slice.as_ref(), budget }).await
    }

    /// Tries each run of same-rows moves on made-up tables. A conditional move would differ wherever they break its condition.
    /// Gives the last form of the run that fails, if one does.
    async fn refute(&mut self, best: usize) -> Result<(usize, Option<MadeUp>)> {
        let is_exact = |form: &usize| {
            self.forms[*form].step.as_ref().is_some_and(|(step, _)| self.steps[*step].fix.safety() == Safety::SameRows)
        };
        let runs = self
            .path(best)
            .into_iter()
            .chunk_by(is_exact)
            .into_iter()
            .filter(|(is_exact, _)| *is_exact)
            .map(|(_, run)| run.collect_vec())
            .collect_vec();
        let mut outcome = None;
        for run in runs {
            let (before, last) = (self.forms[run[0]].parent.unwrap_or(0), run[run.len() - 1]);
            outcome = self.tuner.engine.refute(&self.forms[before].case, &self.forms[last].case).await?.or(outcome);
            if outcome.as_ref().is_some_and(|made_up| made_up.counterexample().is_some()) {
                return Ok((last, outcome));
            }
        }
        Ok((best, outcome))
    }

    fn set_outcome(&mut self, form: usize, outcome: Outcome) {
        self.forms[form].step.iter().for_each(|(step, _)| self.steps[*step].outcome = outcome.clone());
    }

    fn keep(&mut self, best: usize, proof: Proof) -> Won {
        let path = self.path(best);
        for &form in &path {
            // A step that only led to a later one has the rows of that one.
            let own = self.race_proof(form).filter(|own| path.len() > 1 && own.has_same_rows()).cloned();
            let timing = if path.len() > 1 { Timing::default() } else { proof.timing.clone() };
            self.set_outcome(form, Outcome::Kept(own.unwrap_or_else(|| Proof { timing, ..proof.clone() })));
        }
        Won { case: self.forms[best].case.clone(), proof }
    }
}

/// By the best run of each. No proof can show a smaller gap.
fn is_faster(own: f64, theirs: f64) -> bool {
    own < theirs * GAINS_BELOW && own < theirs - FINE_STEP_SECONDS
}
