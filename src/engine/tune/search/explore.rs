//! Chooses which move to race next.
//!
//! Each round takes the best form so far, and races its moves in the order of what its own run says they could save. It also
//! takes a few forms that gained nothing but open up new moves, since one rewrite often pays only after another. Then the
//! planner's settings are tried on the best form, and last each earlier step is taken out again, to see whether it still pays.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;

use super::Search;
use crate::engine::is_fatal;
use crate::engine::tune::{Outcome, Step};
use crate::evidence::Case;
use crate::evidence::profile::Profile;
use crate::evidence::run::Run;
use crate::proof::prospects;
use crate::rules::moves::{Move, moves, rank};
use crate::rules::{self, steering};
use crate::syntax::token::spelled;

const MOST_ROUNDS: usize = 8;
/// How many forms besides the best each round takes further.
const SIDE_FORMS: usize = 2;
/// A move is not raced if the vertices that it touches take less than this share of the job.
const LEAST_SHARE: f64 = 0.1;
/// After so many losers on one form, the moves that are mere guesses are left out.
const MOST_LOSSES: usize = 4;
/// A shorter job has less to gain than it costs to compile it under each setting. One that a rewrite has shortened may still halve.
const LEAST_STEERED_SECONDS: [f64; 2] = [6.0, 3.0];
const MOST_SETTINGS: usize = 2;
const NO_ROWS_TO_COMPARE: &str =
    "it rests on a fact of the data, and the query gives no rows today by which to prove it";

impl Search<'_, '_> {
    pub(super) async fn explore(&mut self) -> Result<()> {
        self.rewrite().await?;
        self.steer().await?;
        self.undo().await
    }

    fn best(&self) -> usize {
        self.finalists().first().copied().unwrap_or(0)
    }

    /// Its own, or else that of the nearest form before it.
    fn run_of(&self, form: usize) -> Option<&Run> {
        let forms = std::iter::successors(Some(form), |&own| self.forms[own].parent);
        forms.filter_map(|own| self.forms[own].trial.as_ref()?.run.as_ref()).next()
    }

    async fn rewrite(&mut self) -> Result<()> {
        let mut best = self.best();
        let mut beam = vec![best];
        for _ in 0..MOST_ROUNDS {
            let first_child = self.forms.len();
            for form in beam {
                self.expand(form, form == best).await?;
            }
            let children = first_child..self.forms.len();
            let leader = Some(self.best()).filter(|leader| children.contains(leader) && self.beats(*leader, best));
            best = leader.unwrap_or(best);
            let opens_moves = |child: &usize| {
                moves(&self.forms[*child].case, &[], &self.tuner.options)
                    .iter()
                    .any(|own| !self.seen.contains(&own.identity))
            };
            let others = children
                .filter(|&child| child != best)
                .sorted_by(|&a, &b| self.forms[a].seconds.total_cmp(&self.forms[b].seconds));
            beam = leader.into_iter().chain(others.filter(opens_moves).take(SIDE_FORMS)).collect();
        }
        Ok(())
    }

    async fn open_moves(&mut self, form: usize, is_best: bool) -> Result<Vec<Move>> {
        let mut findings = Vec::new();
        if is_best {
            if form > 0 {
                self.forms[form].case = self.tuner.engine.hive.complete(&self.forms[form].case).await?;
            }
            findings = self.tuner.findings(&mut self.forms[form].case, &self.seen).await?;
        }
        let mut open = moves(&self.forms[form].case, &findings, &self.tuner.options);
        let is_unprovable = |own: &mut Move| self.is_empty && !own.is_guess && !self.admits(&own.fix);
        for own in open.extract_if(.., is_unprovable).collect_vec() {
            self.skip(form, own, NO_ROWS_TO_COMPARE.to_owned());
        }
        open.retain(|own| self.is_open(own) && (is_best || !self.seen.contains(&own.identity)));
        self.run_of(form).and_then(Profile::of).iter().for_each(|profile| rank(&mut open, profile));
        self.seen.extend(open.iter().flat_map(|own| own.parts.iter().chain([&own.identity])).cloned());
        Ok(open)
    }

    fn is_open(&self, own: &Move) -> bool {
        !self.lost.contains(&own.identity) && self.tuner.allows(own) && self.admits(&own.fix)
    }

    /// Once a move leads, those that can be added to it wait for the next round, and the others have to be as fast as it is.
    async fn expand(&mut self, form: usize, is_best: bool) -> Result<()> {
        let (mut covered, mut waiting, mut rival, mut losses) = (Vec::new(), HashSet::new(), form, 0);
        for own in self.open_moves(form, is_best).await? {
            if covered.contains(&own.identity) || waiting.contains(&own.identity) || !self.has_time(form) {
                continue;
            }
            if let Some(why) = self.objection(form, &own, losses) {
                self.skip(form, own, why);
                continue;
            }
            if !self.scripts.insert(spelled(own.script())) {
                continue;
            }
            let (child, steps) = (self.race(form, &own, Some(rival)).await?, &self.steps);
            let has_run =
                steps.last().is_some_and(|step| !matches!(step.outcome, Outcome::Skipped(_) | Outcome::Refused(_)));
            let gains = child.is_some_and(|child| self.beats(child, form));
            losses += usize::from(has_run && !gains);
            covered.extend(own.parts.iter().filter(|_| gains || own.is_guess).cloned());
            let parts = own.parts.iter().filter(|_| own.is_guess);
            self.lost.extend([&own.identity].into_iter().chain(parts).filter(|_| !gains).cloned());
            if let Some(leader) = child.filter(|&child| gains && is_best && self.best() == child) {
                (rival, waiting) =
                    (leader, self.moves_of(&self.forms[leader].case).into_iter().map(|own| own.identity).collect());
            }
        }
        Ok(())
    }

    fn skip(&mut self, form: usize, own: Move, why: String) {
        if self.lost.insert(own.identity) {
            let (after, outcome) = (self.step_of(form), Outcome::Skipped(why));
            self.record(Step { rule: own.rule, fix: own.fix, why: own.why, after, outcome });
        }
    }

    /// By what is known of it already.
    fn moves_of(&self, case: &Case) -> Vec<Move> {
        moves(case, &rules::analyse(case, &self.tuner.options).findings, &self.tuner.options)
    }

    /// Those of a case, and the settings that the run of its form speaks for.
    pub(super) fn moves_and_levers(&self, case: &Case, form: usize) -> impl Iterator<Item = Move> + use<> {
        self.moves_of(case).into_iter().chain(self.levers_of(case, form))
    }

    /// Why a move is not worth a run.
    fn objection(&self, form: usize, own: &Move, losses: usize) -> Option<String> {
        if own.is_guess && losses >= MOST_LOSSES {
            return Some(format!("nothing shows that it would pay, and {losses} likelier changes have lost"));
        }
        let share = Profile::of(self.run_of(form)?)?.share_touched(&own.reach).filter(|&share| share < LEAST_SHARE)?;
        Some(format!("the vertices that it touches take {:.0}% of the job", share * 100.0))
    }

    fn levers_of(&self, case: &Case, form: usize) -> Vec<Move> {
        let options = &self.tuner.options;
        self.run_of(form).map_or(Vec::new(), |run| steering::moves(case, &run.plan, self.slice.is_none(), options))
    }

    async fn steer(&mut self) -> Result<()> {
        for _ in 0..MOST_SETTINGS {
            let form = self.best();
            let is_long = |(form, least): (usize, f64)| {
                self.run_of(form).and_then(Profile::of).is_some_and(|profile| profile.total() >= least)
            };
            if self.tuner.awaits_statistics || ![0, form].into_iter().zip(LEAST_STEERED_SECONDS).all(is_long) {
                break;
            }
            for own in self.levers_of(&self.forms[form].case, form) {
                if !self.is_open(&own) || !self.has_time(form) || !self.scripts.insert(spelled(own.script())) {
                    continue;
                }
                let child = match self.changes_the_plan(form, &own).await? {
                    true => self.race(form, &own, Some(self.best())).await?,
                    false => None,
                };
                self.lost.extend(child.is_none_or(|child| !self.beats(child, form)).then_some(own.identity));
            }
            if self.best() == form {
                break;
            }
        }
        Ok(())
    }

    /// A setting that the server refuses, or that changes nothing, is no step.
    async fn changes_the_plan(&mut self, form: usize, own: &Move) -> Result<bool> {
        let before = &self.forms[form].case;
        let after = match self.tuner.engine.hive.replan(before, own.script()).await {
            Err(refusal) if !is_fatal(&refusal) => return Ok(false),
            after => after?,
        };
        let fits = self.run_of(form).is_some_and(|run| steering::fits_in_memory(&run.plan, &after));
        Ok(fits && !prospects::is_same_plan(&before.plan, &after.plan))
    }

    /// A later step may have made an earlier one needless. The last has shown that it pays.
    async fn undo(&mut self) -> Result<()> {
        let mut position = 0;
        while position + 1 < self.path(self.best()).len() && self.has_time(self.best()) {
            let best = self.best();
            self.race_without(best, position).await?;
            position += usize::from(self.path(self.best()).len() >= self.path(best).len());
        }
        Ok(())
    }

    async fn race_without(&mut self, best: usize, position: usize) -> Result<()> {
        let path = self.path(best);
        let later = path[position + 1..].iter().filter_map(|&own| Some(self.forms[own].step.clone()?.1)).collect_vec();
        let mut form = self.forms[path[position]].parent.unwrap_or(0);
        for (count, identity) in later.iter().enumerate() {
            self.forms[form].case.probes = self.forms[best].case.probes.clone();
            let own = self.moves_and_levers(&self.forms[form].case, form).find(|own| own.identity == *identity);
            let Some(own) = own else { return Ok(()) };
            let (script, is_last) = (spelled(own.script()), count + 1 == later.len());
            let known = self.forms.iter().position(|form| spelled(&form.case.script) == script);
            let is_lever =
                || self.levers_of(&self.forms[form].case, form).iter().any(|lever| lever.identity == own.identity);
            let next = match known {
                Some(known) => Some(known),
                None if is_lever() && !self.changes_the_plan(form, &own).await? => None,
                None => self.race(form, &own, is_last.then_some(best)).await?,
            };
            let Some(next) = next else { return Ok(()) };
            form = next;
        }
        Ok(())
    }
}
