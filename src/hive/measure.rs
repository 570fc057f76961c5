//! Gets a query's actual rows by running it. Only a SELECT ever runs.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hiveserver2_thrift::{Event, Session, Statement};

use tokio::sync::watch;

use super::plan::{Explained, Overlay};
use super::{Client, Observer};
use crate::catalog::Column;
use crate::evidence::Case;
use crate::evidence::run::{Method, Phases, Preview, Run};
use crate::evidence::settings::{Engine, PARALLEL_COMPILATION};
use crate::logs::job::{Job, JobId};
use crate::plan::{Plan, classic, json, merge, user_level};
use crate::proof::PINNED_SETTINGS;
use crate::syntax::classify::{Class, classify};
use crate::syntax::parse;
use crate::text;
use crate::text::unqualified;

pub(super) const UNFOLLOWED: &str =
    "hivetune's parser can't follow this form of the query, to put in the rows of earlier steps";
const PREVIEW_ROWS: usize = 1_000;
/// Without a job there are no counters.
pub(super) const FORCING_A_JOB: [(&str, &str); 2] =
    [("hive.fetch.task.conversion", "none"), ("hive.compute.query.using.stats", "false")];

/// A run was cancelled at its time limit.
#[derive(Debug)]
pub struct TooSlow;

impl std::fmt::Display for TooSlow {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("the run took too long")
    }
}

impl std::error::Error for TooSlow {}

/// A SELECT that has run.
pub(super) struct Executed {
    pub preview: Preview,
    pub log: Vec<String>,
    /// Its last job, where that ran on YARN.
    pub job: Option<Job>,
    pub seconds_to_result: f64,
    pub seconds_to_last_row: f64,
}

/// A measured run that gave all its rows. It can spare a search its first run.
pub(super) struct Measured {
    pub ended: Instant,
    pub sql: String,
    /// The statements that had shaped its session.
    pub session: Vec<String>,
    pub plan: Plan,
    pub executed: Executed,
}

impl Executed {
    pub fn run(&self, plan: Plan, seconds: f64) -> Run {
        let (run, fetch) = (Run::from_log(plan, &self.log, seconds), self.seconds_to_last_row - self.seconds_to_result);
        let phases = run.phases.map(|own| Phases { fetch, wall: self.seconds_to_last_row, ..own });
        Run { job: self.job.clone(), phases, ..run }
    }
}

/// Whether a line of the log starts or ends the wait for a session and its containers.
fn waits_from(line: &str) -> Option<bool> {
    let ends = ["Status: Running", "Starting Job", "Job running in-process", "Completed executing"];
    if line.contains("Launching Job") { Some(true) } else { ends.iter().any(|own| line.contains(own)).then_some(false) }
}

/// Ends once a statement has spent this long on something else than waiting.
async fn working_for(mut left: Duration, mut is_waiting: watch::Receiver<bool>) {
    while is_waiting.wait_for(|waits| !waits).await.is_ok() {
        let resumed = Instant::now();
        if !matches!(tokio::time::timeout(left, is_waiting.wait_for(|waits| *waits)).await, Ok(Ok(_))) {
            return;
        }
        left = left.saturating_sub(resumed.elapsed());
    }
}

/// The SELECTs that give a case's rows: the query itself, or those that feed its INSERTs.
pub fn selects(case: &Case) -> Result<Vec<String>> {
    let statement = case.statement().context("the script has no query")?;
    let sql = statement.sql.text;
    if statement.class == Class::Select {
        return Ok(vec![sql]);
    }
    let selects = parse::statement(&sql).map(|tree| tree.selects(&sql)).unwrap_or_default();
    if selects.is_empty() || selects.iter().any(|select| classify(select) != Class::Select) {
        bail!(
            "this statement is not known to be a SELECT, so it is planned but never run; measure its SELECT on its own"
        );
    }
    Ok(selects)
}

/// The one SELECT that a measured run would send.
pub fn measurable(case: &Case) -> Result<String> {
    super::staging::selects_can_run(case)?;
    match <[String; 1]>::try_from(selects(case)?) {
        Ok([select]) => case.for_server(&select).context(UNFOLLOWED),
        Err(_) => {
            bail!("a multi-insert is planned but never run, and has no single SELECT; measure each branch on its own")
        }
    }
}

/// What a run will read, in lines to show before it starts.
pub fn run_cost(case: &Case) -> Vec<String> {
    let mut lines = Vec::new();
    for read in case.table_reads() {
        let size = read.bytes().map_or("size unknown".to_owned(), |bytes| format!("up to {}", text::bytes(bytes)));
        let partitions = read.partitions_read().map(|count| format!(" in {}", text::counted(count, "partition")));
        lines.push(format!("{}: {size}{}", case.in_users_names(&read.table.name), partitions.unwrap_or_default()));
    }
    let undescribed = case.reads.keys().filter(|table| !case.tables.contains_key(*table));
    lines.extend(undescribed.map(|table| format!("{table}: size unknown")));
    if case.holds_steps() {
        lines.push("The earlier steps that it reads are computed within it.".to_owned());
    }
    if case.statement().is_some_and(|statement| statement.class != Class::Select) {
        lines.push("Only the statement's SELECT runs; nothing is written.".to_owned());
    }
    lines
}

/// Whom a run will hold up, or what it will not give.
pub fn run_warning(case: &Case, method: Method) -> Option<String> {
    const STALLS: &str =
        "Warning: EXPLAIN ANALYZE holds the compile lock. Every other user of this server waits until it ends.";
    const UNSTOPPABLE: &str = "It can't be cancelled here, because the server refuses to compile in the background.";
    const NO_COUNTERS: &str =
        "Warning: this server counts no operator's rows, so the run gives only its time. EXPLAIN ANALYZE has them.";
    let has_no_counters = case.major_version().is_some_and(|major| major < 3)
        || case.settings.engine().is_some_and(|engine| engine != Engine::Tez);
    let warnings = match method {
        Method::Counters => [has_no_counters.then_some(NO_COUNTERS), None],
        Method::Explain => [
            (!case.settings.is_on(PARALLEL_COMPILATION)).then_some(STALLS),
            case.refuses(Session::BACKGROUND_COMPILE).then_some(UNSTOPPABLE),
        ],
    };
    Some(warnings.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|words| !words.is_empty())
}

/// Hive puts a table's alias before the names that `*` gives.
fn described(columns: Vec<hiveserver2_thrift::Column>) -> Vec<Column> {
    let describe = |column: hiveserver2_thrift::Column| Column {
        name: unqualified(&column.name).to_owned(),
        data_type: column.data_type.into(),
    };
    columns.into_iter().map(describe).collect()
}

impl Client {
    pub async fn measure(&mut self, case: &Case, method: Method, observer: Observer<'_>) -> Result<Run> {
        let select = measurable(case)?;
        self.enter(case).await?;
        let planned = self.plan_to_run(&select, &self.measuring()).await?;
        if method == Method::Counters {
            let mut statement = Statement::new(&select);
            (statement.overlay, statement.max_rows) = (self.measuring(), Some(PREVIEW_ROWS));
            let executed = self.execute(statement, observer).await?;
            let run = Run {
                preview: executed.preview.clone(),
                ..executed.run(planned.plan.clone(), executed.seconds_to_result)
            };
            let (ended, session, plan) = (Instant::now(), self.link.state.clone(), planned.plan);
            self.measured = run.preview.complete.then_some(Measured { ended, sql: select, session, plan, executed });
            return Ok(run);
        }
        let started = Instant::now();
        // A plan that had to be read from text would come out wrong as JSON here too.
        let plan = match planned.from_text {
            true => merge::with_details(
                user_level::parse(&self.explain_text("ANALYZE", &select, &self.measuring(), Some(true)).await?)?,
                &planned.plan,
            ),
            false => json::parse(&self.explain_text("ANALYZE FORMATTED", &select, &self.measuring(), None).await?)?,
        };
        Ok(Run { method, plan, seconds: started.elapsed().as_secs_f64(), ..Run::default() })
    }

    /// Runs a statement whose plan has been checked.
    pub(super) async fn execute(&mut self, mut statement: Statement, observer: Observer<'_>) -> Result<Executed> {
        statement.follow = true;
        // Opening a session is no part of the query's time.
        self.link.session().await?;
        let (mut log, mut preview, started) = (Vec::new(), Preview::default(), Instant::now());
        let (mut to_result, mut fetching) = (Duration::ZERO, started);
        let (limit, (waits, is_waiting)) = (self.time_limit, watch::channel(false));
        let mut gather = |event| match event {
            // Nor is the wait for the last lines of the log, which come between the result and its rows.
            Event::Log(lines) => {
                lines.iter().filter_map(|line| waits_from(line)).for_each(|now| _ = waits.send_replace(now));
                log.extend(lines.iter().cloned());
                observer(Event::Log(lines));
                fetching = Instant::now();
            }
            Event::Columns(columns) => {
                (to_result, fetching) = (started.elapsed(), Instant::now());
                preview.columns = described(columns);
            }
            Event::Rows(rows) => preview.rows.extend(rows),
            Event::EndOfRows => preview.complete = true,
            other => observer(other),
        };
        let race = async {
            match limit {
                Some(limit) => working_for(limit, is_waiting).await,
                None => std::future::pending().await,
            }
            anyhow::Error::from(TooSlow)
        };
        self.link.run_until(race, statement, &mut gather).await?;
        let [seconds_to_result, seconds_to_last_row] =
            [to_result, to_result + fetching.elapsed()].map(|time| time.as_secs_f64());
        // The master keeps a job's figures until its next one starts.
        let job = match JobId::in_text(&log.join("\n")) {
            Some(id) => self.job(&id, |vertex| vertex.tasks > Some(1)).await.ok().flatten().filter(Job::is_over),
            None => None,
        };
        Ok(Executed { preview, log, job, seconds_to_result, seconds_to_last_row })
    }

    /// The plan under the run's own settings, whose operator ids are those of its counters.
    /// Both our reading of the text and the server's plan must say that it only reads.
    pub(super) async fn plan_to_run(&mut self, sql: &str, overlay: &Overlay) -> Result<Explained> {
        ensure!(classify(sql) == Class::Select, "only a SELECT is ever run");
        let planned = self.explain(sql, overlay).await?;
        ensure!(!planned.plan.writes(), "the server's plan for this statement writes, so it is not run");
        Ok(planned)
    }

    /// The same checks for a run whose plan nothing reads. The text can take far less time to compile than the JSON.
    pub(super) async fn ensure_only_reads(&mut self, sql: &str, overlay: &Overlay) -> Result<()> {
        ensure!(classify(sql) == Class::Select, "only a SELECT is ever run");
        let plan = classic::parse(&self.explain_text("", sql, overlay, Some(false)).await?);
        match plan.is_ok_and(|plan| !plan.stages.is_empty() && !plan.cut_off && !plan.writes()) {
            true => Ok(()),
            false => self.plan_to_run(sql, overlay).await.map(drop),
        }
    }

    /// The settings under which a run logs its counters, and is otherwise the user's own.
    pub(super) fn counting(&self) -> Overlay {
        let [_, log_level, status_interval, summary] = PINNED_SETTINGS;
        // Hive times vertices as it polls them, by default twice a second.
        let logged = [(summary, "true"), (log_level, "EXECUTION"), (status_interval, "100ms")].into_iter();
        logged.map(|(key, value)| (key.to_owned(), value.to_owned())).chain(self.without_results_cache()).collect()
    }

    /// The settings under which a run has actual rows for every operator.
    pub(super) fn measuring(&self) -> Overlay {
        let mut overlay = self.counting();
        overlay.extend(FORCING_A_JOB.map(|(key, value)| (key.to_owned(), value.to_owned())));
        overlay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_races_timer_stands_still_while_the_job_waits_for_a_session() {
        let (waits, is_waiting) = watch::channel(waits_from("INFO  : Launching Job 1 out of 1").unwrap());
        let mut timer = Box::pin(working_for(Duration::from_millis(1), is_waiting));
        assert!(tokio::time::timeout(Duration::from_millis(50), &mut timer).await.is_err());
        waits.send_replace(waits_from("INFO  : Status: Running (Executing on YARN cluster)").unwrap());
        assert!(tokio::time::timeout(Duration::from_secs(60), timer).await.is_ok());
    }
}
