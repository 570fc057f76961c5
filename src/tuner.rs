//! Applies fixes in order of gain, and keeps those that prove themselves.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::evidence::Case;
use crate::evidence::proof::Proof;
use crate::evidence::session::{EDITED, KeptProof, Session};
use crate::evidence::settings::MAP_SIDE_AGGREGATION;
use crate::hive::{Collector, Terms, is_fatal, proof_cost};
use crate::proof::slice::Slice;
use crate::report::tuning::{Outcome, Step, Tuned, Tuning};
use crate::rewrite::{Fix, Safety};
use crate::rules::{self, Analysis, Finding, Severity};

pub struct Tuner {
    pub collector: Collector,
    pub options: rules::Options,
    pub may_analyze: bool,
    pub slice: bool,
    pub deadline: Instant,
    pub session: Session,
    /// Hears of each step before it runs.
    pub say: fn(&str),
}

impl Tuner {
    pub async fn tune(&mut self, tuning: &mut Tuning, query: usize) -> Result<()> {
        let case = self.collector.plan(&tuning.script, query).await?;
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
            (self.say)(&format!("Trying: {}", fix.title));
            let outcome = self.attempt(&mut tuned.current, &fix).await?;
            (self.say)(&format!("  {}", outcome.describe()));
            tuning.script = tuned.current.script.clone();
            tuned.remaining = rules::analyse(&tuned.current, &self.options).findings;
            tuned.steps.push(Step { rule, fix, outcome });
        }
    }

    /// Hot keys matter only under a shuffle, so they are counted last, once the other fixes have shrunk the input.
    async fn analyse(&mut self, case: &mut Case, tried: &HashSet<String>) -> Result<Analysis> {
        let analysis = self
            .collector
            .probe_in_rounds(case, &self.options, self.say, |analysis| analysis.rule_probes.clone())
            .await?;
        let shuffles = case.plan.operators.iter().any(|operator| case.plan.is_shuffle_join(operator))
            || case.settings.is_off(MAP_SIDE_AGGREGATION);
        if self.next(&analysis.findings, tried).is_some() || !shuffles {
            return Ok(analysis);
        }
        self.collector.probe_in_rounds(case, &self.options, self.say, Analysis::pending_probes).await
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
        let candidate = match self.collector.plan(script, current.query).await {
            Err(refusal) if !is_fatal(&refusal) => return Ok(Err(refusal)),
            planned => planned?,
        };
        let slice = self.slice_between(current, &candidate)?;
        let terms = self.terms(slice.as_ref());
        if crate::proof::without_running(current, &candidate).is_none() {
            (self.say)(&format!("  {}", proof_cost(current, &candidate, terms).join(" ")));
        }
        let proof = self.collector.prove(current, &candidate, terms, &mut drop).await?;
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
                    (self.say)(&format!("  {}", proof_cost(current, current, terms).join(" ")));
                    Ok(self.collector.baseline(current, terms, &mut drop).await?)
                }
            };
            self.collector.maintain(statements, &mut drop).await?;
            let candidate = self.collector.plan(&current.script, current.query).await?;
            let proof = match baseline {
                Ok(baseline) => self.collector.prove_against(baseline, &candidate, terms, &mut drop).await?,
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
