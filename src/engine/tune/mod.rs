//! Tunes each query of a script: a search among its edits, then ANALYZE where that is allowed, and then the search again.

mod across;
mod board;
mod budget;
mod consent;
mod program;
mod progress;
mod ranking;
mod referee;
mod rescue;
mod search;
mod steps;
mod suggest;
#[cfg(test)]
mod tests;
mod writing;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use board::add_step;
use budget::Budget;
pub use budget::{USUAL_BUDGET, share_of};
pub use consent::Consent;
use itertools::Itertools;
pub use ranking::{Rank, Ranking};
pub use referee::{Judge, PROPOSED, Proposal};
use search::{Search, Won};
pub use steps::{Offer, Outcome, Step, Tuned, Tuning};
pub use suggest::{Suggest, Suggester, USUAL_PATIENCE, USUAL_TRIES};

use super::{
    Command, Engine, Journal, Problem, Source, Target, Terms, failure_of, is_cancel, is_fatal, proof_cost, run_cost,
};
use crate::evidence::Case;
use crate::evidence::probe::Probe;
use crate::evidence::proof::Proof;
use crate::evidence::session::{EDITED, Session};
use crate::evidence::settings::MAP_SIDE_AGGREGATION;
use crate::hive::{TooSlow, Trial};
use crate::logs::failure::Failure;
use crate::plan::names::Names;
use crate::proof::slice::Slice;
use crate::rewrite::{Fix, Subject, settings};
use crate::rules::moves::{Move, late_probes, moves};
use crate::rules::{self, Analysis, Finding, Severity};
use crate::syntax::script::Script;
use crate::text;

const NO_SLICE: &str =
    "no slice can be taken: it needs a partitioned table that the query names itself; leave out --slice";

const UNTIMED: &str = "the query takes too long to be run again for this";

#[derive(Clone, Default, Hash)]
pub struct Permissions {
    pub allow_maintenance: bool,
    /// It leaves the settings as they are.
    pub rewrites_only: bool,
    /// It runs everything on a few partitions.
    pub slice: bool,
    /// A script, and each of its steps, may run into scratch tables.
    pub allow_scratch: bool,
    pub consent: Consent,
}

pub struct Tune {
    pub source: Source,
    /// One query of the script, or else all.
    pub query: Option<usize>,
    pub options: rules::Options,
    /// By default each query gets a multiple of its own time, within `USUAL_BUDGET` for all.
    pub budget: Option<Duration>,
    pub permissions: Permissions,
    /// It is asked after the search of each query.
    pub suggester: Option<Suggester>,
}

/// What was proven is kept even when the work stopped early.
pub struct Finished {
    pub tuning: Tuning,
    pub session: Session,
    pub failure: Option<anyhow::Error>,
}

impl Tune {
    /// It is its caller's to discard, once the result is safe. A longer budget goes on with the same one.
    pub fn journal(&self, target: &Target) -> Journal {
        let Tune { source, query, options, permissions, .. } = self;
        Journal::of(target, ("tune", &source.text, query, options.min_bytes, &options.disabled, permissions))
    }
}

impl Command for Tune {
    type Output = Finished;

    async fn run(self, engine: &mut Engine) -> Result<Finished> {
        let journal = self.journal(&engine.target).loaded();
        let Tune { source, query: only, options, budget, permissions, suggester } = self;
        let queries = engine.begin(&source);
        ensure!(queries > 0, "{}: there is no query to tune; write a SELECT or an INSERT", source.name);
        engine.allow_scratch(permissions.allow_scratch).await?;
        engine.allow_temporary(permissions.allow_scratch).await?;
        let budget = Budget::new(budget, &engine.cancel);
        engine.hive.cancel_with(budget.expired.clone());
        engine.say(format!(
            "Tuning for at most {}; --dry-run shows what will run.",
            text::seconds(budget.length.as_secs_f64())
        ));
        let (session, offers, answers, lost, tables, stays_on_slice, awaits_statistics) = Default::default();
        let mut tuner = Tuner {
            engine,
            options,
            permissions,
            budget,
            session,
            offers,
            answers,
            lost,
            journal,
            original: source.text.clone(),
            tables,
            stays_on_slice,
            awaits_statistics,
            suggester,
        };
        tuner.session.visit = Some(tuner.engine.target.visit());
        let mut tuning = Tuning { source: source.name, script: source.text, ..Tuning::default() };
        let mut failure = None;
        if let Err(error) = tuner.tune_script(&mut tuning, only, &mut failure).await {
            if is_cancel(&error) && !tuner.engine.cancel.is_cancelled() {
                tuning.stopped =
                    Some(format!("the budget of {} ran out", text::seconds(tuner.budget.length.as_secs_f64())));
            } else {
                let error = failure.insert(Problem::in_source(error, &tuning.source, &tuning.script));
                tuning.stopped = Some(format!("{error:#}"));
            }
        }
        tuning.offers = tuner.offers;
        match failure {
            Some(error) if tuning.queries.is_empty() && tuning.across.is_empty() => Err(error),
            failure => {
                Ok(Finished { session: Session { draft: tuning.script.clone(), ..tuner.session }, tuning, failure })
            }
        }
    }
}

struct Tuner<'e> {
    engine: &'e mut Engine,
    options: rules::Options,
    permissions: Permissions,
    budget: Budget,
    session: Session,
    offers: Vec<Offer>,
    /// By fact, whether the user has accepted it.
    answers: HashMap<String, bool>,
    /// The moves on this query that are not worth another try.
    lost: HashSet<String>,
    journal: Journal,
    /// The script as it was given.
    original: String,
    /// The state of the tables that the current part reads, where that is known.
    tables: Option<u64>,
    /// The original is too slow to finish, or the user has asked for a slice.
    stays_on_slice: bool,
    /// ANALYZE is still to come, and will change which shape of the query is the best.
    awaits_statistics: bool,
    suggester: Option<Suggester>,
}

/// Why the original gave no first run.
enum Obstacle {
    Failure(Failure),
    Other(String),
}

impl Tuner<'_> {
    /// A query that can't be tuned does not stop the others. The first such error goes to `failure`.
    async fn tune_script(
        &mut self,
        tuning: &mut Tuning,
        only: Option<usize>,
        failure: &mut Option<anyhow::Error>,
    ) -> Result<()> {
        let is_pipeline = only.is_none() && self.despite_drops(tuning, Self::tune_across).await?;
        let queries = Script::shared(&tuning.script, self.engine.hive.variables()).queries().count();
        for query in (0..queries).filter(|query| only.is_none_or(|only| only == *query)) {
            match self.despite_drops(tuning, async |tuner, tuning| tuner.tune(tuning, query).await).await {
                Err(error) if !is_fatal(&error) => {
                    let error = Problem::in_source(error, &tuning.source, &tuning.script);
                    tuning.errors.push(format!("{error:#}"));
                    tuning.errors.dedup();
                    failure.get_or_insert(error);
                }
                outcome => outcome?,
            }
        }
        let mut queries = tuning.queries.iter_mut().map(|tuned| (&tuned.current, &mut tuned.remaining));
        rules::merge_repeats(&mut queries);
        let writes = tuning.queries.iter().any(|tuned| !tuned.original.writes().is_empty());
        let is_due = tuning.script != self.original && (is_pipeline || (writes && self.engine.allows_scratch()));
        if is_due { self.despite_drops(tuning, Self::prove_whole).await } else { Ok(()) }
    }

    async fn tune(&mut self, tuning: &mut Tuning, query: usize) -> Result<()> {
        self.budget.start_query();
        if self.suggester.is_some() {
            self.budget.keep_half_back();
        }
        (self.lost, self.stays_on_slice) = (HashSet::new(), self.permissions.slice);
        let case = self.engine.plan_or_refused(&tuning.script, query).await?;
        self.session.add(&tuning.source, EDITED, false, case.clone());
        let (steps, proofs, run, obstacle, remaining, board) = Default::default();
        let tuned = tuning.queries.push_mut(Tuned {
            original: case.clone(),
            current: case,
            steps,
            proofs,
            run,
            race_seconds: 0.0,
            obstacle,
            remaining,
            board,
        });
        let revision = self.session.current;
        let mut outcome = self.improve_once(tuned).await;
        if outcome.is_ok() {
            outcome = self.ask_suggester(tuned, revision).await;
        }
        *self.session.case_mut(self.session.current) = tuned.current.clone();
        tuned.remaining = rules::analyse(&tuned.current, &self.options).findings;
        tuning.script = tuned.current.script.clone();
        if outcome.is_ok() {
            outcome = self.time_the_write(tuned).await;
        }
        self.put_on_board(tuned, revision);
        outcome
    }

    async fn improve(&mut self, tuned: &mut Tuned) -> Result<()> {
        let mut analysed = HashSet::new();
        loop {
            self.awaits_statistics = self.next_maintenance(&tuned.current, &analysed).is_some();
            self.search(tuned).await?;
            let mut has_changed = false;
            while let Some(own) = self.next_maintenance(&tuned.current, &analysed) {
                analysed.insert(own.identity.clone());
                has_changed |= self.maintain(tuned, own).await?;
            }
            let is_long = self.engine.long_run_of(&tuned.current).is_some();
            if !self.awaits_statistics && (!has_changed || is_long) {
                return Ok(());
            }
        }
    }

    async fn search(&mut self, tuned: &mut Tuned) -> Result<()> {
        if tuned.current.failure.is_some() && !self.rescue(tuned).await? {
            return Ok(());
        }
        let findings = self.findings(&mut tuned.current, &HashSet::new()).await?;
        let mut open = moves(&tuned.current, &findings, &self.options);
        open.retain(|own| self.allows(own) && !self.lost.contains(&own.identity));
        // The first run shows where the time goes, even if there is nothing to try.
        if open.is_empty() && (tuned.run.is_some() || tuned.obstacle.is_some()) {
            return Ok(());
        }
        let (trial, slice) = match self.first_run(&tuned.current, open.first()).await? {
            Ok(ran) => ran,
            Err(Obstacle::Failure(failure)) if tuned.original.failure.is_none() => {
                (tuned.original.failure, tuned.current.failure) = (Some(failure.clone()), Some(failure));
                return Box::pin(self.search(tuned)).await;
            }
            Err(Obstacle::Failure(Failure { message: obstacle, .. }) | Obstacle::Other(obstacle)) => {
                let dropped = |own: Move| {
                    let outcome = Outcome::Dropped(Proof::unchecked(&obstacle));
                    Step { rule: own.rule, fix: own.fix, why: own.why, after: None, outcome }
                };
                self.lost.extend(open.iter().map(|own| own.identity.clone()));
                tuned.steps.extend(open.into_iter().filter(|own| !own.is_guess).map(dropped));
                tuned.obstacle = Some(obstacle);
                return Ok(());
            }
        };
        tuned.run = tuned.run.take().or(trial.run.clone());
        // A long query has no runs to spare for a second search.
        self.awaits_statistics &= !trial.is_long();
        let (won, outcome) = Search::new(self, tuned, trial, slice).run().await;
        if let Some(Won { case, proof }) = won {
            let kept = tuned.steps.iter().rev().find(|step| matches!(step.outcome, Outcome::Kept(_)));
            let fix = kept.map(|step| step.fix.clone());
            self.adopt(tuned, fix.as_ref(), case, proof);
        }
        outcome
    }

    /// Runs the query as it is: on a slice if its input is large or it does not finish. The inner error says why it can't be.
    async fn first_run(
        &mut self,
        case: &Case,
        first: Option<&Move>,
    ) -> Result<Result<(Trial, Option<Slice>), Obstacle>> {
        let slice = Slice::between(case, case);
        ensure!(slice.is_some() || !self.permissions.slice, NO_SLICE);
        if let Some(obstacle) = crate::proof::obstacle(case, case) {
            return Ok(Err(Obstacle::Other(obstacle)));
        }
        if let Some(trial) = self.engine.take_long_run(case) {
            return Ok(Ok((trial, None)));
        }
        let is_large = case.bytes_read().is_some_and(|bytes| bytes > self.engine.target.max_probe_bytes);
        let mut taken = None;
        if let Some(slice) = slice.clone().filter(|_| is_large || self.stays_on_slice) {
            taken = Some(self.slice_for(case, first).await?.unwrap_or(slice));
        }
        if taken.is_none()
            && let Some(trial) = self.engine.hive.measured_run(case).await?
        {
            self.engine.say("Starting from the run that gave the actual rows.");
            self.budget.fit_to(trial.first_run.seconds.unwrap_or(0.0));
            return Ok(Ok((trial, None)));
        }
        loop {
            self.engine.say(match &taken {
                Some(slice) => format!("Running the query on a slice: {}", slice.describe()),
                None => format!("Running the query. It reads {}", run_cost(case).join("; ")),
            });
            let limit = (slice.is_some() && taken.is_none()).then(|| self.budget.patience());
            match self.engine.hive.first_run(case, taken.as_ref(), limit, &mut self.engine.observer).await {
                Err(error) if error.is::<TooSlow>() => {
                    (taken, self.stays_on_slice) = (self.slice_for(case, first).await?.or(slice.clone()), true);
                }
                Err(error) if !is_fatal(&error) => {
                    return Ok(
                        Err(failure_of(&error).map_or(Obstacle::Other(format!("{error:#}")), Obstacle::Failure)),
                    );
                }
                trial => {
                    let (trial, part) =
                        (trial?, taken.as_ref().filter(|_| !self.stays_on_slice).and_then(|slice| slice.bytes));
                    let scale = case.bytes_read().zip(part).map_or(1.0, |(all, part)| all as f64 / part.max(1) as f64);
                    self.budget.fit_to(trial.first_run.seconds.unwrap_or(0.0) * scale);
                    return Ok(Ok((trial, taken)));
                }
            }
        }
    }

    /// Where the first move prunes partitions, those that it keeps are the ones that hold the query's rows.
    async fn slice_for(&mut self, case: &Case, first: Option<&Move>) -> Result<Option<Slice>> {
        let Some(first) = first else { return Ok(None) };
        match self.engine.plan(first.script(), case.query).await {
            Err(error) if is_fatal(&error) => Err(error),
            changed => Ok(changed.ok().and_then(|changed| Slice::between(case, &changed))),
        }
    }

    /// Hot keys matter only under a shuffle, so they are counted last, once the other fixes have shrunk the input.
    async fn findings(&mut self, case: &mut Case, tried: &HashSet<String>) -> Result<Vec<Finding>> {
        // The facts of the search's own edits have just been tested.
        let assumed = Subject::with(case, |subject| subject.assumed()).into_iter();
        let tested =
            assumed.filter(|own| !self.original.contains(own.span.of(&case.script))).filter_map(|own| own.test);
        let spared = late_probes(case, &self.options).into_iter().chain(tested).collect_vec();
        let early = |probes: Vec<_>| probes.into_iter().filter(|probe| !spared.contains(probe)).collect_vec();
        let analysis = self.engine.analyse(case, &self.options, |analysis| early(analysis.rule_probes.clone())).await?;
        let is_open =
            |own: &Move| !own.is_guess && !tried.contains(&own.identity) && !self.lost.contains(&own.identity);
        if moves(case, &analysis.findings, &self.options).iter().any(is_open) {
            return Ok(analysis.findings);
        }
        let (plan, groups_all_rows) = (&case.plan, case.settings.is_off(MAP_SIDE_AGGREGATION));
        let (names, joins) =
            (Names::new(plan), plan.operators.iter().filter(|operator| plan.is_shuffle_join(operator)));
        let keys = joins.flat_map(|join| (0..join.inputs.len()).flat_map(|side| names.keys(join, side)));
        let shuffled = keys.filter_map(|key| Some((plan.operators[key.scan?].table()?, key))).collect_vec();
        let is_shuffled = |probe: &&Probe| {
            let key = probe.purpose.rsplit(' ').next().unwrap_or_default();
            groups_all_rows || shuffled.iter().any(|(table, own)| *table == probe.table && own.mentions(key))
        };
        let wanted = |analysis: &Analysis| {
            early(analysis.key_probes.iter().filter(is_shuffled).chain(&analysis.rule_probes).cloned().collect())
        };
        Ok(self.engine.analyse(case, &self.options, wanted).await?.findings)
    }

    fn allows(&self, own: &Move) -> bool {
        let is_setting = own.fix.rewrite == Some(settings::REWRITE.id);
        let is_declined = self.answer_on(&own.fix) == Some(false);
        // With statistics Hive may choose a map join, which needs no salt.
        let waits = self.awaits_statistics && (own.is_structural || own.rule == "join-skew");
        !(is_declined || self.permissions.rewrites_only && is_setting || waits)
    }

    fn next_maintenance(&self, case: &Case, tried: &HashSet<String>) -> Option<Move> {
        let may_analyze = self.permissions.allow_maintenance && !self.engine.target.read_only;
        // ANALYZE can't be taken back, so it takes a finding that counts.
        let findings = may_analyze.then(|| rules::analyse(case, &self.options).findings)?;
        let fixes = findings
            .iter()
            .filter(|finding| finding.severity >= Severity::Medium)
            .flat_map(|finding| finding.fixes.iter().map(move |fix| Move::of_finding(case, finding, fix)));
        let analyzes = |own: &Move| {
            !own.fix.statements().is_empty()
                && own.fix.statements().iter().all(|statement| statement.starts_with("ANALYZE TABLE "))
        };
        { fixes }.find(|own| analyzes(own) && !tried.contains(&own.identity))
    }

    /// The original is timed first, since afterwards its plan is gone for good. Says whether the server took the statements.
    async fn maintain(&mut self, tuned: &mut Tuned, own: Move) -> Result<bool> {
        self.engine.say(format!("Trying {}: {}", tuned.steps.len() + 1, own.fix.title));
        let current = &tuned.current;
        let slice = self.stays_on_slice.then(|| Slice::between(current, current).context(NO_SLICE)).transpose()?;
        // A proof may take half of the time that is left, so that later fixes get their turn.
        let terms = Terms { slice: slice.as_ref(), budget: self.budget.left() / 2 };
        let steps = async {
            let baseline = match crate::proof::without_running(current, current) {
                Some(unchecked) => Err(unchecked),
                None => {
                    self.engine.say(proof_cost(current, current, terms).join("\n"));
                    self.engine.baseline(current, terms).await?.ok_or_else(|| Proof::unchecked(UNTIMED))
                }
            };
            self.engine.hive.maintain(own.fix.statements(), &mut self.engine.observer).await?;
            let candidate = self.engine.plan(&current.script, current.query).await?;
            let proof = match baseline {
                Ok(baseline) => self.engine.prove_against(baseline, &candidate, terms).await?,
                Err(unchecked) => unchecked,
            };
            anyhow::Ok((Case { probes: current.probes.clone(), ..candidate }, proof))
        };
        let outcome = match steps.await {
            Err(refusal) if !is_fatal(&refusal) => Outcome::Refused(refusal.to_string()),
            outcome => {
                let (case, proof) = outcome?;
                self.session.generation += 1;
                self.adopt(tuned, Some(&own.fix), case, proof.clone());
                // It takes nothing from what was proven of the script.
                tuned.proofs.pop_if(|proof| proof.doubt() == Some(UNTIMED));
                Outcome::Kept(proof)
            }
        };
        self.engine.say(format!("  {}", outcome.describe()));
        let after = tuned.steps.iter().rposition(|step| matches!(step.outcome, Outcome::Kept(_)));
        let step = tuned.steps.push_mut(Step { rule: own.rule, fix: own.fix, why: own.why, after, outcome });
        Ok(matches!(step.outcome, Outcome::Kept(_)))
    }

    fn adopt(&mut self, tuned: &mut Tuned, fix: Option<&Fix>, case: Case, proof: Proof) {
        let title = fix.map_or("", |fix| &fix.title);
        let before = self.session.current;
        *self.session.case_mut(before) = tuned.current.clone();
        self.session.add(&self.session.revisions[before].source.clone(), title, true, case.clone());
        self.session.revisions[self.session.current].assumes = fix.and_then(Fix::assumes);
        self.session.keep_proof(before, self.session.current, proof.clone());
        tuned.proofs.push(proof);
        tuned.current = case;
    }
}
