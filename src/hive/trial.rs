//! One side of a proof: its SELECTs, run as the user runs them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hiveserver2_thrift::Statement;

use super::measure::{Executed, Measured, UNFOLLOWED, selects};
use super::plan::Overlay;
use super::{Client, Observer, is_fatal};
use crate::catalog::Column;
use crate::evidence::Case;
use crate::evidence::run::{Preview, Run, Usage};
use crate::evidence::settings::{CTE_THRESHOLD, Engine, VECTORIZATION};
use crate::evidence::timing::{LONG_SECONDS, MOST_LONG_RUNS};
use crate::plan::Plan;
use crate::proof::PINNED_SETTINGS;
use crate::proof::checksum::{self, Digest};
use crate::proof::order::{self, Order};
use crate::proof::output::{self, Output};
use crate::proof::repeatable;
use crate::proof::slice::Slice;
use crate::proof::wrapped::{self, Wrapped};
use crate::syntax::classify::{Class, classify};
use crate::syntax::parse;

pub struct Trial {
    pub case: Case,
    /// One for each SELECT: a multi-insert has several.
    pub branches: Vec<Branch>,
    pub first_run: Timed,
    /// The times of the warm runs.
    pub seconds: Vec<f64>,
    pub last_run: Timed,
    /// How often its SELECTs have read their tables.
    pub runs: usize,
    /// The last run of its first SELECT.
    pub run: Option<Run>,
    /// Its first run was made by an earlier command, so its tables may have been written since.
    pub is_borrowed: bool,
}

impl Trial {
    pub(super) fn new(case: &Case, branches: Vec<Branch>, first_run: Timed, run: Option<Run>) -> Trial {
        let (case, seconds) = (case.clone(), Vec::new());
        Trial { case, branches, first_run, seconds, last_run: first_run, runs: 1, run, is_borrowed: false }
    }

    pub fn is_long(&self) -> bool {
        self.first_run.seconds.or(self.run.as_ref().map(|run| run.seconds)).is_some_and(|own| own >= LONG_SECONDS)
    }

    /// Hive 3 has no setting for how often it looks at a job, and a server may refuse ours.
    pub fn is_polled_often(&self) -> bool {
        let (case, [_, _, status_interval, _]) = (&self.case, PINNED_SETTINGS);
        case.major_version() >= Some(4) && case.settings.engine() == Some(Engine::Tez) && !case.refuses(status_interval)
    }

    pub fn is_of(&self, case: &Case) -> bool {
        (&self.case.script, self.case.query) == (&case.script, case.query)
    }

    pub fn may_run_again(&self) -> bool {
        !self.is_long() || self.runs < MOST_LONG_RUNS
    }

    /// Counts a further run.
    pub(super) fn add_run(&mut self, timed: Timed) {
        (self.last_run, self.runs) = (timed, self.runs + 1);
        self.seconds.extend(timed.seconds);
    }

    /// Whether no row matched, so that an equal result would prove nothing by itself.
    pub fn is_empty(&self) -> bool {
        let is_empty = |output: &Output| output.is_whole && (output.rows.is_empty() || output.is_total_of_nothing());
        self.branches.iter().any(|branch| is_empty(&branch.output))
    }
}

#[derive(Default)]
pub struct Branch {
    select: String,
    plan: Plan,
    /// The same SELECT with all its sort keys among its columns.
    keyed: String,
    pub output: Output,
}

/// One SELECT of a case, as a trial sends it.
struct Sent {
    as_written: String,
    select: String,
    keyed: String,
    order: Order,
    is_written: bool,
}

/// One run of all of a trial's SELECTs.
#[derive(Clone, Copy, Default)]
pub struct Timed {
    /// `None` where the server scans while rows are fetched, and there are too many to fetch.
    pub seconds: Option<f64>,
    pub usage: Usage,
    pub shuffled_rows: Option<u64>,
}

impl Timed {
    /// A result that is fetched whole counts to its last row, and a larger one to the end of its job.
    pub(super) fn of(executed: &Executed, plan: &Plan) -> Timed {
        let is_whole = executed.preview.complete;
        let seconds = if is_whole { executed.seconds_to_last_row } else { executed.seconds_to_result };
        let run = executed.run(plan.clone(), seconds);
        Timed {
            seconds: (is_whole || plan.has_job()).then_some(run.seconds),
            usage: run.usage(),
            shuffled_rows: run.plan.shuffled_rows(|sink| sink.actual_rows).filter(|_| run.plan.has_actual_rows()),
        }
    }

    pub(super) fn sum(parts: Vec<Timed>) -> Timed {
        Timed {
            seconds: parts.iter().map(|part| part.seconds).sum(),
            usage: parts.iter().map(|part| part.usage).reduce(Usage::plus).unwrap_or_default(),
            shuffled_rows: parts.iter().try_fold(0u64, |sum, part| Some(sum.saturating_add(part.shuffled_rows?))),
        }
    }
}

impl Client {
    /// Runs a case once, which warms the server for it and gives its rows. It fails with `TooSlow` once a SELECT has run for
    /// as long as the limit.
    pub async fn first_run(
        &mut self,
        case: &Case,
        slice: Option<&Slice>,
        limit: Option<Duration>,
        observer: Observer<'_>,
    ) -> Result<Trial> {
        self.time_limit = limit;
        let trial = self.first_run_for(false, case, slice, observer).await;
        self.time_limit = None;
        trial
    }

    /// SQL that reads the clock as of one moment for the whole command, in the time zone of a case's session.
    pub(super) async fn at_one_moment(&mut self, case: &Case, sql: &str) -> Result<String> {
        if !repeatable::reads_clock(sql) {
            return Ok(sql.to_owned());
        }
        self.enter(case).await?;
        let seconds = match self.clock.get() {
            Some(seconds) => *seconds,
            None => self.link.text(Statement::new("SELECT unix_timestamp(current_timestamp)")).await?.parse()?,
        };
        self.at_moment(case, sql, *self.clock.get_or_init(|| seconds)).await
    }

    /// The same as of a given moment, in seconds since 1970.
    pub async fn at_moment(&mut self, case: &Case, sql: &str, seconds: i64) -> Result<String> {
        self.enter(case).await?;
        let local = format!("SELECT from_unixtime({seconds}L)");
        // A real moment has a fraction of a second, which only one of two versions may cut off.
        Ok(repeatable::pinned(sql, &format!("{}.123456789", self.link.text(Statement::new(local)).await?)))
    }

    /// Runs a SELECT of ours that reads only rows written into it, under a case's settings.
    pub async fn made_up_rows(&mut self, case: &Case, sql: &str) -> Result<Preview> {
        self.enter(case).await?;
        ensure!(classify(sql) == Class::Select, "only a SELECT is ever run");
        let mut statement = Statement::new(sql);
        statement.overlay = self.counting();
        // A CTE that is read often would otherwise be written to a temporary table.
        statement.overlay.insert(CTE_THRESHOLD.0.to_owned(), "-1".to_owned());
        Ok(self.execute(statement, &mut |_| {}).await?.preview)
    }

    /// `is_exported` is for a SELECT that has been taken out of its write.
    pub(super) async fn first_run_for(
        &mut self,
        is_exported: bool,
        case: &Case,
        slice: Option<&Slice>,
        observer: Observer<'_>,
    ) -> Result<Trial> {
        let (mut branches, mut timed, mut run) = (Vec::new(), Vec::new(), None);
        for Sent { as_written, select, mut keyed, mut order, is_written } in self.selects_sent(case, slice).await? {
            let is_written = is_exported || is_written;
            // A case that was planned just now has the server's word on this very text.
            let is_planned = self.last_planned.as_ref() == Some(&case.script)
                && case.statement().is_some_and(|own| own.class == Class::Select && own.sql.text == select);
            let plan = match is_planned && !is_written && !case.plan.writes() {
                true => case.plan.clone(),
                false => self.plan_to_run(&select, &self.running(is_written)).await?.plan,
            };
            // Where Hive will not take the keys as columns, the SELECT runs as it is.
            if keyed != select
                && let Err(error) = self.ensure_only_reads(&keyed, &self.counting()).await
            {
                if is_fatal(&error) {
                    return Err(error);
                }
                (order, keyed) = (Order::opaque(&as_written), select.clone());
            }
            let executed =
                self.fetch(&keyed, self.running(is_written), Some(self.target.max_fetch_bytes), observer).await?;
            timed.push(Timed::of(&executed, &plan));
            run = run.or_else(|| Some(executed.run(plan.clone(), executed.seconds_to_result)));
            let mut output = Output { order, has_job: plan.has_job(), is_written, ..fetched(executed) };
            self.complete_types(&keyed, &mut output.all_columns).await?;
            branches.push(Branch { select, plan, keyed, output });
        }
        Ok(Trial::new(case, branches, Timed::sum(timed), run))
    }

    async fn selects_sent(&mut self, case: &Case, slice: Option<&Slice>) -> Result<Vec<Sent>> {
        self.enter(case).await?;
        let tree = case.statement().and_then(|statement| parse::statement(&statement.sql.text).ok());
        let mut all = Vec::new();
        for (index, select) in selects(case)?.into_iter().enumerate() {
            let as_written = slice.and_then(|slice| slice.apply(case, &select)).unwrap_or(select);
            let written = tree.as_ref().and_then(|tree| tree.branches.get(index));
            let (order, keyed) = match written.is_none_or(|written| written.keeps_order()) {
                true => order::with_keys(case, &as_written),
                false => (Order::None, as_written.clone()),
            };
            let (select, keyed) = (self.pinned(case, &as_written).await?, self.pinned(case, &keyed).await?);
            let is_written = written.is_some_and(|written| written.target.is_some());
            all.push(Sent { as_written, select, keyed, order, is_written });
        }
        Ok(all)
    }

    async fn pinned(&mut self, case: &Case, select: &str) -> Result<String> {
        let select = self.at_one_moment(case, &case.for_server(select).context(UNFOLLOWED)?).await?;
        self.at_snapshots(case, select).await
    }

    /// The last measured run as a first run, if that would send the same statement to the same session.
    pub async fn measured_run(&mut self, case: &Case) -> Result<Option<Trial>> {
        let Some(Measured { sql, session, plan, executed, .. }) = self.measured.take() else { return Ok(None) };
        let Ok([Sent { select, keyed, order, is_written, .. }]) =
            <[Sent; 1]>::try_from(self.selects_sent(case, None).await?)
        else {
            return Ok(None);
        };
        // A measured run is always a job, where the query itself may be a plain fetch.
        if keyed != sql || select != sql || session != self.link.state || !(is_written || case.plan.has_job()) {
            return Ok(None);
        }
        let (timed, run) = (Timed::of(&executed, &plan), executed.run(plan.clone(), executed.seconds_to_result));
        let mut output = Output { order, has_job: plan.has_job(), is_written, ..fetched(executed) };
        self.complete_types(&keyed, &mut output.all_columns).await?;
        let trial = Trial::new(case, vec![Branch { select, plan, keyed, output }], timed, Some(run));
        Ok(Some(Trial { is_borrowed: true, ..trial }))
    }

    /// Times one more run. False if its rows are not those of the first.
    pub async fn warm_run(&mut self, trial: &mut Trial, observer: Observer<'_>) -> Result<bool> {
        self.enter(&trial.case).await?;
        let (mut timed, mut is_stable) = (Vec::new(), true);
        for (index, Branch { select, plan, output, .. }) in trial.branches.iter().enumerate() {
            let executed =
                self.fetch(select, self.running(output.is_written), (!output.is_whole).then_some(0), observer).await?;
            timed.push(Timed::of(&executed, plan));
            if index == 0 {
                trial.run = Some(executed.run(plan.clone(), executed.seconds_to_result));
            }
            is_stable &= !output.is_whole
                || !output::compare_rows(output.columns(), &output.rows, &executed.preview.rows).is_different();
        }
        trial.add_run(Timed::sum(timed));
        Ok(is_stable)
    }

    pub async fn add_checksum(&mut self, case: &Case, branch: &mut Branch, observer: Observer<'_>) -> Result<()> {
        if branch.output.digest.is_none() {
            let sql = checksum::of_select(&branch.keyed, &branch.output);
            let buckets = self.read_result(case, &sql, &branch.output, observer).await?;
            branch.output.digest = Some(Digest::from_rows(&buckets.rows)?);
        }
        Ok(())
    }

    pub async fn rows_in(
        &mut self,
        buckets: &[String],
        case: &Case,
        branch: &Branch,
        observer: Observer<'_>,
    ) -> Result<Output> {
        let rows = self
            .read_result(case, &checksum::rows_in(buckets, &branch.keyed, &branch.output), &branch.output, observer)
            .await?;
        Ok(Output { all_columns: branch.output.columns().to_vec(), ..rows })
    }

    /// Runs a statement of ours over a SELECT's result.
    async fn read_result(&mut self, case: &Case, sql: &str, output: &Output, observer: Observer<'_>) -> Result<Output> {
        self.enter(case).await?;
        self.ensure_only_reads(sql, &self.counting()).await?;
        let mut overlay = self.running(output.is_written);
        // A plain fetch computes row by row, and so must a job that stands for it.
        if !output.has_job && !output.is_written {
            overlay.insert(VECTORIZATION.0.to_owned(), "false".to_owned());
        }
        Ok(fetched(self.fetch(sql, overlay, None, observer).await?))
    }

    /// A write always runs as a job, whose operators can compute other values than a plain fetch does.
    fn running(&self, is_written: bool) -> Overlay {
        if is_written { self.measuring() } else { self.counting() }
    }

    async fn fetch(
        &mut self,
        sql: &str,
        overlay: Overlay,
        max_bytes: Option<u64>,
        observer: Observer<'_>,
    ) -> Result<Executed> {
        let mut statement = Statement::new(sql);
        (statement.overlay, statement.max_bytes) = (overlay, max_bytes);
        self.execute(statement, observer).await
    }

    async fn complete_types(&mut self, select: &str, columns: &mut [Column]) -> Result<()> {
        const UNKNOWN: &str = "the server does not tell the types within the result's complex values";
        if columns.iter().any(|column| column.data_type.is_complex()) {
            let sql = Wrapped::new(select, columns).naming_types();
            let plan = self.explain_text("", &sql, &self.measuring(), Some(false)).await.context(UNKNOWN)?;
            let types = wrapped::whole_types(&plan).filter(|types| types.len() == columns.len()).context(UNKNOWN)?;
            for (column, whole) in columns.iter_mut().zip(types).filter(|(_, whole)| whole.contains('<')) {
                column.data_type = whole.into();
            }
        }
        Ok(())
    }
}

fn fetched(Executed { preview, .. }: Executed) -> Output {
    Output { all_columns: preview.columns, rows: preview.rows, is_whole: preview.complete, ..Output::default() }
}
