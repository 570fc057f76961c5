//! Applies fixes in order of gain, and keeps those that prove themselves.

mod steps;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
pub use steps::{Outcome, Step, Tuned, Tuning};

use super::{Command, Engine, Problem, Source, Terms, is_cancel, is_fatal, proof_cost};
use crate::evidence::Case;
use crate::evidence::proof::Proof;
use crate::evidence::session::{EDITED, KeptProof, Session};
use crate::evidence::settings::MAP_SIDE_AGGREGATION;
use crate::proof::slice::Slice;
use crate::rewrite::{Fix, Safety};
use crate::rules::{self, Analysis, Finding, Severity};
use crate::syntax::script::Script;
use crate::text;

/// Any longer, and the clock could overflow.
const LONGEST_BUDGET: Duration = Duration::from_hours(24 * 365);

pub struct Tune {
    pub source: Source,
    pub options: rules::Options,
    /// When it runs out, the running statement is cancelled.
    pub budget: Duration,
    pub allow_maintenance: bool,
    pub slice: bool,
}

/// What was proven is kept even when the work stopped early.
pub struct Finished {
    pub tuning: Tuning,
    pub session: Session,
    pub failure: Option<anyhow::Error>,
}

impl Command for Tune {
    type Output = Finished;

    async fn run(self, engine: &mut Engine) -> Result<Finished> {
        let Tune { source, options, budget, allow_maintenance, slice } = self;
        let queries = Script::new(&source.text, &engine.target.variables).queries().count();
        ensure!(queries > 0, "{}: there is no query to tune; write a SELECT or an INSERT", source.name);
        let (deadline, timer) = (Instant::now() + budget.min(LONGEST_BUDGET), engine.cancel.child_token());
        engine.hive.cancel_with(timer.clone());
        tokio::spawn(async move {
            tokio::time::sleep_until(deadline.into()).await;
            timer.cancel();
        });
        let may_analyze = allow_maintenance && !engine.target.read_only;
        let mut tuner = Tuner { engine, options, may_analyze, slice, deadline, session: Session::default() };
        let mut tuning = Tuning { source: source.name, script: source.text, queries: Vec::new(), stopped: None };
        let mut failure = None;
        for query in 0..queries {
            let Err(error) = tuner.tune(&mut tuning, query).await else { continue };
            if is_cancel(&error) && !tuner.engine.cancel.is_cancelled() {
                tuning.stopped = Some(format!("the budget of {} ran out", text::seconds(budget.as_secs_f64())));
            } else {
                let error = failure.insert(Problem::in_source(error, &tuning.source, &tuning.script));
                tuning.stopped = Some(format!("{error:#}"));
            }
            break;
        }
        match failure {
            Some(error) if tuning.queries.is_empty() => Err(error),
            failure => {
                Ok(Finished { session: Session { draft: tuning.script.clone(), ..tuner.session }, tuning, failure })
            }
        }
    }
}

struct Tuner<'e> {
    engine: &'e mut Engine,
    options: rules::Options,
    may_analyze: bool,
    slice: bool,
    deadline: Instant,
    session: Session,
}

impl Tuner<'_> {
    async fn tune(&mut self, tuning: &mut Tuning, query: usize) -> Result<()> {
        let case = self.engine.plan(&tuning.script, query).await?;
        let remaining = rules::analyse(&case, &self.options).findings;
        self.session.add(&tuning.source, EDITED, false, case.clone());
        let tuned =
            tuning.queries.push_mut(Tuned { original: case.clone(), current: case, steps: Vec::new(), remaining });
        let mut tried = HashSet::new();
        loop {
            let analysis = self.analyse(&mut tuned.current, &tried).await?;
            tuned.remaining = analysis.findings;
            *self.session.case_mut(self.session.current) = tuned.current.clone();
            let Some((finding, fix)) = self.next(&tuned.remaining, &tried) else { return Ok(()) };
            tried.insert(identity(finding, fix));
            let (rule, fix) = (finding.rule, fix.clone());
            self.engine.say(format!("Trying: {}", fix.title));
            let outcome = self.attempt(&mut tuned.current, &fix).await?;
            self.engine.say(format!("  {}", outcome.describe()));
            tuning.script = tuned.current.script.clone();
            tuned.remaining = rules::analyse(&tuned.current, &self.options).findings;
            tuned.steps.push(Step { rule, fix, outcome });
        }
    }

    /// Hot keys matter only under a shuffle, so they are counted last, once the other fixes have shrunk the input.
    async fn analyse(&mut self, case: &mut Case, tried: &HashSet<String>) -> Result<Analysis> {
        let analysis = self.engine.analyse(case, &self.options, |analysis| analysis.rule_probes.clone()).await?;
        let shuffles = case.plan.operators.iter().any(|operator| case.plan.is_shuffle_join(operator))
            || case.settings.is_off(MAP_SIDE_AGGREGATION);
        if self.next(&analysis.findings, tried).is_some() || !shuffles {
            return Ok(analysis);
        }
        self.engine.analyse(case, &self.options, Analysis::pending_probes).await
    }

    fn next<'a>(&self, findings: &'a [Finding], tried: &HashSet<String>) -> Option<(&'a Finding, &'a Fix)> {
        let allowed = |fix: &Fix| match fix.safety() {
            Safety::SameRows | Safety::Conditional => {
                fix.script().is_some() && fix.pending_probe().is_none() && !fix.manual
            }
            Safety::Maintenance => {
                self.may_analyze
                    && !fix.is_advice()
                    && fix.statements().iter().all(|statement| statement.starts_with("ANALYZE TABLE "))
            }
            Safety::ChangesRows => false,
        };
        let mut fixes = findings.iter().flat_map(|finding| finding.fixes.iter().map(move |fix| (finding, fix)));
        // ANALYZE can't be taken back, so it takes a finding that counts.
        let worth_it = |finding: &Finding, fix: &Fix| fix.script().is_some() || finding.severity >= Severity::Medium;
        fixes.find(|(finding, fix)| allowed(fix) && worth_it(finding, fix) && !tried.contains(&identity(finding, fix)))
    }

    fn slice_between(&self, before: &Case, after: &Case) -> Result<Option<Slice>> {
        const NONE: &str =
            "no slice can be taken: it needs a partitioned table that the query names itself; leave out --slice";
        self.slice.then(|| Slice::between(before, after).context(NONE)).transpose()
    }

    /// A proof may take half of the time that is left, so that later fixes get their turn.
    fn terms<'a>(&self, slice: Option<&'a Slice>) -> Terms<'a> {
        Terms { slice, budget: self.deadline.saturating_duration_since(Instant::now()) / 2 }
    }

    async fn edit(&mut self, current: &Case, script: &str) -> Result<Result<(Case, Proof)>> {
        let candidate = match self.engine.plan(script, current.query).await {
            Err(refusal) if !is_fatal(&refusal) => return Ok(Err(refusal)),
            planned => planned?,
        };
        let slice = self.slice_between(current, &candidate)?;
        let terms = self.terms(slice.as_ref());
        let proof = self.engine.prove(current, &candidate, terms).await?;
        Ok(Ok((candidate, proof)))
    }

    /// The original is timed first, since afterwards its plan is gone for good.
    async fn maintain(&mut self, current: &Case, statements: &[String]) -> Result<Result<(Case, Proof)>> {
        let slice = self.slice_between(current, current)?;
        let terms = self.terms(slice.as_ref());
        let steps = async {
            let baseline = match crate::proof::without_running(current, current) {
                Some(unchecked) => Err(unchecked),
                None => {
                    self.engine.say(proof_cost(current, current, terms).join("\n"));
                    Ok(self.engine.baseline(current, terms).await?)
                }
            };
            self.engine.hive.maintain(statements, &mut self.engine.observer).await?;
            let candidate = self.engine.plan(&current.script, current.query).await?;
            let proof = match baseline {
                Ok(baseline) => self.engine.prove_against(baseline, &candidate, terms).await?,
                Err(unchecked) => unchecked,
            };
            anyhow::Ok((candidate, proof))
        };
        match steps.await {
            Err(error) if is_fatal(&error) => Err(error),
            outcome => Ok(outcome),
        }
    }

    async fn attempt(&mut self, current: &mut Case, fix: &Fix) -> Result<Outcome> {
        let tried = match fix.script() {
            Some(script) => self.edit(current, script).await?,
            None => self.maintain(current, fix.statements()).await?,
        };
        let (mut candidate, proof) = match tried {
            Ok(tried) => tried,
            Err(refusal) => return Ok(Outcome::Refused(refusal.to_string())),
        };
        candidate.probes = current.probes.clone();
        // ANALYZE can't be taken back.
        let kept = proof.is_gain() || fix.script().is_none();
        let before = self.session.current;
        self.session.generation += u32::from(fix.script().is_none());
        self.session.add(&self.session.revisions[before].source.clone(), &fix.title, true, candidate.clone());
        self.session.proofs.push(KeptProof { before, after: self.session.current, proof: proof.clone() });
        if kept {
            *current = candidate;
        } else {
            self.session.current = before;
        }
        Ok(if kept { Outcome::Kept(proof) } else { Outcome::Dropped(proof) })
    }
}

/// Two rules may offer the same ANALYZE.
fn identity(finding: &Finding, fix: &Fix) -> String {
    if fix.script().is_some() { format!("{}/{}", finding.message, fix.title) } else { fix.title.clone() }
}
