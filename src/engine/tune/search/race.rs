//! Races one move. That is one run, which is stopped once it has lost, and more if it was close.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tokio::time::Instant;

use super::{Form, GAINS_BELOW, Search, is_faster};
use crate::engine::tune::{Outcome, Step, Tuner};
use crate::engine::{Event, is_fatal};
use crate::evidence::Case;
use crate::evidence::proof::Proof;
use crate::hive::{TooSlow, Trial};
use crate::proof::slice::Slice;
use crate::proof::{LAST_TIE, prospects};
use crate::rewrite::Evaluators;
use crate::rules::moves::{Move, moves, size_of_edit};
use crate::syntax::token::spelled;
use crate::text;

/// A form has lost once it has taken this share of the time.
const LOSES_ABOVE: f64 = 1.15;
/// What a first run may lose to code that the server has not run yet.
const COLD_CODE_SECONDS: f64 = 0.4;
/// What a new session may take to start.
const NEW_SESSION_SECONDS: f64 = 30.0;
/// A first run under this share of the time may gain on a second.
const CLOSE_BELOW: f64 = 0.97;
const SHORT_SECONDS: f64 = 1.5;
const MOST_SHORT_RUNS: usize = 3;

impl Search<'_, '_> {
    /// The step that made a form.
    pub(super) fn step_of(&self, form: usize) -> Option<usize> {
        self.forms[form].step.as_ref().map(|(step, _)| *step).or(self.start)
    }

    pub(super) fn record(&mut self, step: Step) {
        self.steps.push(step.clone());
        (self.tuner.engine.listener)(Event::Tried(Box::new(step)));
    }

    /// Gives the new form, unless it is wrong. The rival's time is its limit, and with no rival it is compiled and not run.
    pub(super) async fn race(&mut self, parent: usize, own: &Move, rival: Option<usize>) -> Result<Option<usize>> {
        let after = self.step_of(parent);
        let left = text::seconds(self.tuner.budget.left().as_secs_f64().round());
        self.tuner.engine.say(format!(
            "Trying {}: {}{} ({left} left)",
            self.steps.len() + 1,
            own.fix.title,
            after.map(|step| format!(", after {}", step + 1)).unwrap_or_default()
        ));
        let step =
            Step { rule: own.rule, fix: own.fix.clone(), why: own.why.clone(), after, outcome: Outcome::Stopped(0.0) };
        let (form, mut fix) = (self.forms.len(), own.fix.clone());
        let outcome = match self.tuner.engine.hive.replan(&self.forms[parent].case, own.script()).await {
            Err(refusal) if !is_fatal(&refusal) => Outcome::Refused(refusal.to_string()),
            case => {
                let (case, seconds) = (case?, self.forms[parent].seconds);
                self.forms.push(Form {
                    case,
                    parent: Some(parent),
                    step: Some((self.steps.len(), own.identity.clone())),
                    trial: None,
                    seconds,
                    size_of_edit: size_of_edit(&self.forms[0].case.script, own.script()),
                });
                let [before, after] = [parent, form].map(|index| &self.forms[index].case);
                let moved = Evaluators::of(before).map_or(Ok(Vec::new()), |own| own.moved(&before.plan, &after.plan));
                let outcome = match (&moved, rival) {
                    (Err(why), _) => Outcome::Skipped((*why).to_owned()),
                    (_, Some(rival)) => self.measure_once(parent, form, rival).await?,
                    (_, None) => Outcome::Skipped("it only leads to the next step".to_owned()),
                };
                // A form that is no better may still lead somewhere, but only if its rows are right.
                let is_wrong = outcome.proof().is_some_and(|proof| proof.has_different_rows());
                let wants_facts = !is_wrong && self.beats(form, parent);
                let tested = match moved {
                    Ok(calls) if calls.is_empty() => {
                        self.tuner.tested(&mut self.forms[parent].case, own, wants_facts).await?
                    }
                    Ok(calls) if wants_facts => self.tested_moving(calls, parent, own).await?,
                    _ => None,
                };
                match tested {
                    Some(tested) if !is_wrong && tested.fix.pending_probe().is_none() => {
                        self.forms[form].case.probes = self.forms[parent].case.probes.clone();
                        (self.forms[form].case.script, fix) = (tested.script().to_owned(), tested.fix);
                    }
                    _ => self.forms.truncate(form),
                }
                match wants_facts && self.forms.len() == form {
                    true => Outcome::Skipped(
                        "it is faster, but its condition does not hold on the data, or could not be tested".to_owned(),
                    ),
                    false => outcome,
                }
            }
        };
        self.tuner.engine.say(format!("  {}", outcome.proof().map_or_else(|| outcome.describe(), Proof::describe)));
        self.record(Step { fix, outcome, ..step });
        Ok((self.forms.len() > form).then_some(form))
    }

    /// The same for a move whose plan gives disputed calls to other operators. It then rests on their arguments too.
    async fn tested_moving(&mut self, calls: Vec<&'static str>, parent: usize, own: &Move) -> Result<Option<Move>> {
        let mut case = Case { moved_calls: calls, ..self.forms[parent].case.clone() };
        let probes = Evaluators::probes(&case).into_iter().filter(|own| case.result_of(own).is_none()).collect();
        self.tuner.engine.probe_all(&mut case, probes).await?;
        let mut all = self.moves_and_levers(&case, parent);
        let tested = match all.find(|other| spelled(other.script()) == spelled(own.script())) {
            Some(same) => self.tuner.tested(&mut case, &same, true).await?,
            None => None,
        };
        self.forms[parent].case.probes = case.probes;
        Ok(tested.filter(|own| self.tuner.allows(own) && self.admits(&own.fix)))
    }

    /// A form that has lost before the search was cut short does not run again. One that won does, since its rows are needed.
    async fn measure_once(&mut self, parent: usize, form: usize, rival: usize) -> Result<Outcome> {
        let [before, after] = [parent, form].map(|index| &self.forms[index].case);
        let estimates = before.plan.operators.iter().map(|operator| operator.estimated_rows).collect_vec();
        let key = (before.script.clone(), after.script.clone(), estimates, self.slice.as_ref().map(Slice::describe));
        if let Some((outcome, seconds)) = self.tuner.recall::<Option<(Outcome, f64)>>(&key).flatten() {
            self.forms[form].seconds = seconds;
            return Ok(outcome);
        }
        let started = Instant::now();
        let outcome = self.measure(parent, form, rival).await?;
        *self.race_seconds += started.elapsed().as_secs_f64();
        let has_failed = outcome.proof().is_some_and(|proof| proof.doubt().is_some());
        let has_lost = !has_failed && !self.beats(form, parent) && !self.beats(form, 0);
        self.tuner.keep(&key, &has_lost.then_some((&outcome, self.forms[form].seconds)));
        Ok(outcome)
    }

    async fn measure(&mut self, parent: usize, form: usize, rival: usize) -> Result<Outcome> {
        let [before, after] = [parent, form].map(|index| &self.forms[index].case);
        if let Some(reason) = prospects::hopeless(before, after) {
            return Ok(Outcome::Skipped(reason));
        }
        if let Some(proof) = crate::proof::without_running(&self.forms[0].case, after) {
            return Ok(Outcome::Dropped(proof));
        }
        let is_apart = before.session_state() != after.session_state();
        let limit = self.forms[rival].seconds * LOSES_ABOVE
            + COLD_CODE_SECONDS
            + if is_apart { NEW_SESSION_SECONDS } else { 0.0 };
        let (engine, most) = (&mut *self.tuner.engine, Some(Duration::from_secs_f64(limit)));
        let run = engine.hive.first_run(after, self.slice.as_ref(), most, &mut engine.observer).await;
        let mut trial = match run {
            Err(error) if error.is::<TooSlow>() => {
                self.forms[form].seconds = limit;
                return Ok(Outcome::Stopped(limit));
            }
            Err(error) if !is_fatal(&error) => return Ok(Outcome::Dropped(Proof::unchecked(format!("{error:#}")))),
            trial => trial?,
        };
        let seconds = self.repeat_if_close(&mut trial, rival, limit).await?;
        let engine = &mut *self.tuner.engine;
        let original = &mut self.forms[0];
        let Some(baseline) = original.trial.as_mut() else { return Ok(Outcome::Stopped(limit)) };
        // The original ran first, on cold caches, so it gets a second run before it is taken to have lost.
        let is_in_doubt = seconds < original.seconds * GAINS_BELOW && seconds * 3.0 > original.seconds;
        if is_in_doubt && baseline.seconds.is_empty() && !baseline.is_long() {
            engine.hive.warm_run(baseline, &mut engine.observer).await?;
            original.seconds = original.seconds.min(baseline.last_run.seconds.unwrap_or(original.seconds));
        }
        let mut proof = engine.compare_runs(baseline, &mut trial).await?;
        if proof.has_different_rows() && baseline.is_borrowed {
            *baseline = engine.hive.first_run(&original.case, None, None, &mut engine.observer).await?;
            proof = engine.compare_runs(baseline, &mut trial).await?;
        }
        let may_win = proof.has_same_rows() || (proof.doubt() == Some(LAST_TIE) && !self.has_offered_a_tie);
        (self.forms[form].seconds, self.forms[form].trial) = (seconds, may_win.then_some(trial));
        Ok(Outcome::Dropped(Proof {
            timing: self.timing(parent, form),
            slice: self.slice.as_ref().map(Slice::describe),
            ..proof
        }))
    }

    /// Gives a form's best time. A short one loses much of its first run to cold code, and costs
    /// little to repeat. So it gets a second run though it only tied, and its rival gets as many as it does.
    async fn repeat_if_close(&mut self, trial: &mut Trial, rival: usize, limit: f64) -> Result<f64> {
        let (engine, rival) = (&mut *self.tuner.engine, &mut self.forms[rival]);
        let (mut seconds, is_short) = (trial.first_run.seconds.unwrap_or(limit), rival.seconds <= SHORT_SECONDS);
        let does_less = rival.trial.as_ref().is_some_and(|own| trial.first_run.usage.is_half_of(own.last_run.usage));
        for run in 2..=if is_short { MOST_SHORT_RUNS } else { 2 } {
            let has_tied = is_short && run == 2 && seconds < rival.seconds * LOSES_ABOVE;
            let is_close = does_less || has_tied || seconds < rival.seconds * CLOSE_BELOW;
            if is_faster(seconds, rival.seconds) || !is_close || trial.is_long() {
                break;
            }
            if engine.hive.warm_run(trial, &mut engine.observer).await? {
                seconds = seconds.min(trial.last_run.seconds.unwrap_or(seconds));
            }
            if let Some(theirs) = rival.trial.as_mut().filter(|own| is_short && own.runs < run) {
                engine.hive.warm_run(theirs, &mut engine.observer).await?;
                rival.seconds = rival.seconds.min(theirs.last_run.seconds.unwrap_or(rival.seconds));
            }
        }
        Ok(seconds)
    }
}

impl Tuner<'_> {
    /// The move once the probes of its conditions have run, if that is wanted. `None` if they refute it.
    async fn tested(&mut self, case: &mut Case, own: &Move, is_wanted: bool) -> Result<Option<Move>> {
        let mut own = own.clone();
        // The probe of a move that was raced before may have answered for this one too.
        let mut asked = Vec::new();
        while let Some(probe) = own.fix.pending_probe().filter(|probe| is_wanted && !asked.contains(*probe)) {
            if case.result_of(probe).is_none() {
                self.engine.probe_all(case, vec![probe.clone()]).await?;
            }
            asked.push(probe.clone());
            let same = moves(case, &[], &self.options).into_iter().find(|other| other.script() == own.script());
            let Some(same) = same else { return Ok(None) };
            own = same;
        }
        Ok(Some(own))
    }
}
