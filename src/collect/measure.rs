//! Gets a query's actual rows by running it. Only a SELECT ever runs.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use hiveserver2_thrift::{Event, Statement};

use super::plan::Explained;
use super::{Collector, Observer};
use crate::case::Case;
use crate::case::run::{Method, Preview, Run};
use crate::catalog::Column;
use crate::plan::{json, merge, user_level};
use crate::sql::classify::{Class, classify};
use crate::sql::parse;
use crate::text;

/// A result within this is whole, and a proof can use it in place of a second run.
const PREVIEW_ROWS: usize = 1_000;
/// Without a job there are no counters.
const MEASURING: [(&str, &str); 4] = [
    ("hive.fetch.task.conversion", "none"),
    ("hive.compute.query.using.stats", "false"),
    ("hive.tez.exec.print.summary", "true"),
    ("hive.server2.logging.operation.level", "EXECUTION"),
];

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
    match <[String; 1]>::try_from(selects(case)?) {
        Ok([select]) => Ok(select),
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
        lines.push(format!("{}: {size}{}", read.table.name, partitions.unwrap_or_default()));
    }
    let undescribed = case.reads.keys().filter(|table| !case.tables.contains_key(*table));
    lines.extend(undescribed.map(|table| format!("{table}: size unknown")));
    if case.statement().is_some_and(|statement| statement.class != Class::Select) {
        lines.push("Only the statement's SELECT runs; nothing is written.".to_owned());
    }
    lines
}

/// Whom a run will hold up.
pub fn run_warning(case: &Case, method: Method) -> Option<String> {
    const STALLS: &str =
        "Warning: EXPLAIN ANALYZE holds the compile lock. Every other user of this server waits until it ends.";
    (method == Method::Explain && !case.settings.is("hive.driver.parallel.compilation", "true"))
        .then(|| STALLS.to_owned())
}

/// Hive puts a table's alias before the names that `*` gives.
pub(super) fn described(columns: Vec<hiveserver2_thrift::Column>) -> Vec<Column> {
    let describe = |column: hiveserver2_thrift::Column| Column {
        name: column.name.rsplit('.').next().unwrap_or_default().to_owned(),
        data_type: column.data_type,
    };
    columns.into_iter().map(describe).collect()
}

impl Collector {
    pub async fn measure(&mut self, case: &Case, method: Method, observer: Observer<'_>) -> Result<Run> {
        let select = measurable(case)?;
        self.enter(case).await?;
        if method == Method::Counters {
            let files = self.fingerprints(case).await?;
            return Ok(Run { files, ..self.run_select(&select, PREVIEW_ROWS, observer).await? });
        }
        let planned = self.plan_to_run(&select).await?;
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

    /// Runs a SELECT as a job, and leaves all but its first rows on the server.
    pub(super) async fn run_select(&mut self, sql: &str, max_rows: usize, observer: Observer<'_>) -> Result<Run> {
        let plan = self.plan_to_run(sql).await?.plan;
        let mut statement = Statement::new(sql);
        statement.overlay = self.measuring();
        statement.max_rows = Some(max_rows);
        statement.follow = true;
        let (mut log, mut preview, started, mut finished) = (Vec::new(), Preview::default(), Instant::now(), None);
        let mut gather = |event| match event {
            Event::Log(lines) => log.extend(lines),
            Event::Columns(columns) => {
                finished = Some(started.elapsed());
                preview.columns = described(columns);
            }
            Event::Rows(rows) => preview.rows.extend(rows),
            other => observer(other),
        };
        self.link.run(statement, &mut gather).await?;
        preview.complete = preview.rows.len() < max_rows;
        Ok(Run { preview, ..Run::from_log(plan, &log, finished.unwrap_or(started.elapsed()).as_secs_f64()) })
    }

    /// The plan under the run's own settings, whose operator ids are those of its counters.
    /// Both our reading of the text and the server's plan must say that it only reads.
    pub(super) async fn plan_to_run(&mut self, sql: &str) -> Result<Explained> {
        ensure!(classify(sql) == Class::Select, "only a SELECT is ever run");
        let planned = self.explain(sql, &self.measuring()).await?;
        ensure!(!planned.plan.writes(), "the server's plan for this statement writes, so it is not run");
        Ok(planned)
    }

    pub(super) fn measuring(&self) -> BTreeMap<String, String> {
        // Hive times vertices as it polls them, by default twice a second.
        let finer = (self.link.major_version() >= 4).then_some(("hive.tez.dag.status.check.interval", "100ms"));
        MEASURING
            .into_iter()
            .chain(finer)
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .chain(self.without_results_cache())
            .collect()
    }
}
