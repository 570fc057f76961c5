//! A server for the engine's tests. Its tables are those of the rewrites' tests, and its runs take virtual time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use hiveserver2_thrift::Error::{Cancelled, Disconnected};
use tokio_util::sync::CancellationToken;

use super::trial::Timed;
use super::{Branch, Hive, Observer, Problem, TooSlow, Trial};
use crate::catalog::{Column, Disk};
use crate::evidence::Case;
use crate::evidence::probe::{Coverage, Probe, ProbeResult, SizedProbe};
use crate::evidence::run::{Preview, Run};
use crate::evidence::settings::Settings;
use crate::logs::failure::Failure;
use crate::plan::{Operator, Plan};
use crate::proof::slice::Slice;
use crate::syntax::variables::Variables;

/// What a run of a script does.
#[derive(Clone, Copy)]
pub enum Behaviour {
    /// It gives the usual rows after so many seconds.
    Takes(f64),
    GivesOtherRows,
    /// It gives a total of no rows.
    FindsNothing,
    /// It is fast, and gives other rows on made-up tables alone.
    DiffersOnOtherData,
    Fails(&'static str),
    DropsTheConnection,
}

/// Each run, by its script and with the seconds for which it ran.
pub type Runs = Arc<Mutex<Vec<(String, f64)>>>;

pub struct Scripted {
    behaviour_of: Box<dyn FnMut(&str) -> Behaviour + Send>,
    pub runs: Runs,
    /// What each probe counts. A fact holds if that is 0.
    pub violations: u64,
    /// How long a second of a run really takes, for a test that can't pause the clock.
    pub pace: f64,
    /// Where each run spends its time.
    pub profile: Option<Run>,
    pub settings: Settings,
    variables: Variables,
    cancel: CancellationToken,
}

impl Scripted {
    pub fn new(behaviour_of: impl FnMut(&str) -> Behaviour + Send + 'static) -> Scripted {
        let (runs, violations, profile, settings, variables, cancel) = Default::default();
        Scripted {
            behaviour_of: Box::new(behaviour_of),
            runs,
            violations,
            profile,
            settings,
            pace: 1.0,
            variables,
            cancel,
        }
    }

    /// Gives the run's time and its one value.
    async fn run(&mut self, script: &str, limit: Option<Duration>) -> Result<(Timed, &'static str)> {
        let (seconds, value) = match (self.behaviour_of)(script) {
            Behaviour::Takes(seconds) => (seconds, "1"),
            Behaviour::GivesOtherRows => (1.0, "2"),
            Behaviour::FindsNothing => (10.0, "0"),
            Behaviour::DiffersOnOtherData => (1.0, "1"),
            Behaviour::Fails(report) => {
                let problem = Problem::new(report.to_owned(), Default::default());
                return Err(Problem { failure: Some(Failure::of_report(report)), ..problem }.into());
            }
            Behaviour::DropsTheConnection => return Err(Disconnected("reset".to_owned()).into()),
        };
        let (started, length) = (tokio::time::Instant::now(), Duration::from_secs_f64(seconds));
        let slept = self
            .cancel
            .run_until_cancelled(tokio::time::sleep(length.min(limit.unwrap_or(length)).mul_f64(self.pace)))
            .await;
        self.runs.lock().unwrap().push((script.to_owned(), started.elapsed().as_secs_f64()));
        match slept {
            None => Err(Cancelled.into()),
            Some(()) if limit.is_some_and(|limit| limit < length) => Err(anyhow!(TooSlow)),
            Some(()) => Ok((Timed { seconds: Some(seconds), ..Timed::default() }, value)),
        }
    }
}

#[async_trait(?Send)]
impl Hive for Scripted {
    fn variables(&self) -> &Variables {
        &self.variables
    }

    fn begin_script(&mut self, variables: Variables) {
        self.variables = variables;
    }

    fn cancel_with(&mut self, cancel: CancellationToken) {
        self.cancel = cancel;
    }

    fn has_connected(&self) -> bool {
        true
    }

    async fn reconnect(&mut self) -> Result<()> {
        Ok(())
    }

    /// No two scripts have the same plan.
    async fn plan(&mut self, script: &str, query: usize) -> Result<Case> {
        let plan =
            Plan { operators: vec![Operator { name: script.to_owned(), ..Operator::default() }], ..Plan::default() };
        let mut case = Case { query, plan, settings: self.settings.clone(), ..crate::rewrite::spellings::case(script) };
        case.reads.retain(|name, _| name == "rw.o");
        Ok(case)
    }

    async fn replan(&mut self, original: &Case, script: &str) -> Result<Case> {
        Ok(Case { probes: original.probes.clone(), ..self.plan(script, original.query).await? })
    }

    async fn complete(&mut self, compiled: &Case) -> Result<Case> {
        Ok(compiled.clone())
    }

    async fn list_files(&mut self, _: &str, _: &str) -> Result<Option<Disk>> {
        Ok(Some(Disk::default()))
    }

    async fn size_probes(&mut self, _: &Case, probes: Vec<Probe>) -> Result<Vec<SizedProbe>> {
        let sized = |probe: Probe| SizedProbe { sql: probe.sql(), probe, coverage: Coverage::Complete, bytes: None };
        Ok(probes.into_iter().map(sized).collect())
    }

    async fn probe(&mut self, _: &Case, sized: SizedProbe, _: Observer<'_>) -> Result<ProbeResult> {
        self.runs.lock().unwrap().push((sized.sql, 0.0));
        Ok(ProbeResult {
            probe: sized.probe,
            coverage: sized.coverage,
            rows: vec![vec![Some(self.violations.to_string())]],
        })
    }

    async fn measured_run(&mut self, _: &Case) -> Result<Option<Trial>> {
        Ok(None)
    }

    async fn first_run(
        &mut self,
        case: &Case,
        _: Option<&Slice>,
        limit: Option<Duration>,
        _: Observer<'_>,
    ) -> Result<Trial> {
        let ((timed, value), mut branch) = (self.run(&case.script, limit).await?, Branch::default());
        branch.output.all_columns = vec![Column::new("value", "int")];
        (branch.output.rows, branch.output.is_whole) = (vec![vec![Some(value.to_owned())]], true);
        Ok(Trial::new(case, vec![branch], timed, self.profile.clone()))
    }

    async fn warm_run(&mut self, trial: &mut Trial, _: Observer<'_>) -> Result<bool> {
        let (timed, _) = self.run(&trial.case.script, None).await?;
        trial.add_run(timed);
        Ok(true)
    }

    /// One row, which reads as a value in the first of several worlds too.
    async fn made_up_rows(&mut self, case: &Case, _: &str) -> Result<Preview> {
        let value = if matches!((self.behaviour_of)(&case.script), Behaviour::DiffersOnOtherData) { "2" } else { "1" };
        let columns = ["world", "value"].map(|name| Column::new(name, "int")).into();
        Ok(Preview { columns, rows: vec![["0", value].map(|cell| Some(cell.to_owned())).into()], complete: true })
    }
}
