//! Runs the trials of a proof. The original runs in full at most once.

use anyhow::{Context, Result, ensure};
use hiveserver2_thrift::Statement;

use super::measure::{described, selects};
use super::{Collector, Observer, is_fatal};
use crate::case::Case;
use crate::case::run::Run;
use crate::catalog::{Column, partition};
use crate::plan::Kind;
use crate::proof::checksum::{self, Digest};
use crate::proof::slice::Slice;
use crate::proof::{Fingerprints, Proof, Trial, Verdict, repeatable};
use crate::text;

/// A listing of a whole table visits each partition.
const MOST_LISTED_PARTITIONS: u64 = 2_000;

/// How often to run the changed query, to see the noise, given how long its first run took.
fn runs_for(seconds: f64) -> usize {
    1 + usize::from(seconds < 120.0) + usize::from(seconds < 20.0)
}

/// The checksum of a measured run that fetched its whole result.
fn fetched(case: &Case) -> Option<(&Run, String)> {
    let run = case
        .run
        .as_ref()
        .filter(|_| case.statement().is_some_and(|statement| !repeatable::reads_clock(&statement.sql.text)))?;
    Some((run, checksum::of_fetched(&run.preview)?))
}

/// Whether a proof can do without running the case again.
pub fn has_baseline(case: &Case) -> bool {
    case.trial(None).is_some() || fetched(case).is_some()
}

/// What a proof will run and read, in lines to show before it starts.
pub fn proof_cost(before: &Case, after: &Case, slice: Option<&Slice>) -> Vec<String> {
    let size = |case: &Case| {
        slice
            .map_or(case.bytes_read(), |slice| slice.bytes)
            .map_or("size unknown".to_owned(), |bytes| format!("up to {}", text::bytes(bytes)))
    };
    let original = match (before.trial(slice), &before.run) {
        (Some(_), _) => "is not run again: its checked run is reused".to_owned(),
        _ if slice.is_none() && fetched(before).is_some() => {
            "is not run again: the rows of its measured run are reused".to_owned()
        }
        (None, Some(run)) if slice.is_none() => {
            format!("runs once ({}; it took {})", size(before), text::seconds(run.seconds))
        }
        _ => format!("runs once ({})", size(before)),
    };
    vec![
        format!("The original {original}."),
        format!("The change runs once ({}), or up to three times if it is quick.", size(after)),
    ]
}

impl Collector {
    /// Keeps each side's trial in its case, so that a later proof can reuse it.
    pub async fn prove(
        &mut self,
        before: &mut Case,
        after: &mut Case,
        slice: Option<&Slice>,
        observer: Observer<'_>,
    ) -> Result<Proof> {
        if let Some(obstacle) = repeatable::obstacle(before).or_else(|| repeatable::obstacle(after)) {
            return Ok(Proof::unchecked(obstacle));
        }
        let trials = async {
            let first = self.baseline(before, slice, observer).await?;
            let second = self.trial(after, slice, first.clock.clone(), true, observer).await?;
            anyhow::Ok((first, second))
        };
        let (first, second) = match trials.await {
            Err(error) if !is_fatal(&error) => return Ok(Proof::unchecked(format!("{error:#}"))),
            trials => trials?,
        };
        let mut proof = Proof::new((before, &first), (after, &second));
        if !proof.has_same_rows() {
            let now = self.fingerprints(before).await?;
            let changed: Vec<String> = first
                .files
                .iter()
                .filter(|(table, files)| now.get(*table) != Some(files))
                .map(|(table, _)| table.clone())
                .collect();
            if !changed.is_empty() {
                (proof.verdict, proof.examples) = (Verdict::TableChanged(changed), Vec::new());
                // They describe rows that are gone.
                before.trials.clear();
                before.run.iter_mut().for_each(|run| run.preview.complete = false);
                return Ok(proof);
            }
        }
        after.keep_trial(second);
        Ok(proof)
    }

    /// The trial that changes are held against: an earlier one where there is one.
    pub async fn baseline(&mut self, case: &mut Case, slice: Option<&Slice>, observer: Observer<'_>) -> Result<Trial> {
        if let Some(trial) = case.trial(slice) {
            return Ok(trial.clone());
        }
        let trial = match fetched(case).filter(|_| slice.is_none()) {
            Some((run, sql)) => {
                let summed = self.run_select(&sql, checksum::BUCKETS + 1, observer).await?;
                let digest = Digest::from_rows(&run.preview.columns, &summed.preview.rows)?;
                let (results, shuffled_rows) =
                    (vec![(run.preview.columns.clone(), digest)], run.plan.shuffled_rows(|sink| sink.actual_rows));
                Trial {
                    files: run.files.clone(),
                    results,
                    seconds: vec![run.seconds],
                    shuffled_rows,
                    ..Trial::default()
                }
            }
            None => self.trial(case, slice, None, false, observer).await?,
        };
        case.keep_trial(trial.clone());
        Ok(trial)
    }

    async fn trial(
        &mut self,
        case: &Case,
        slice: Option<&Slice>,
        clock: Option<String>,
        repeat: bool,
        observer: Observer<'_>,
    ) -> Result<Trial> {
        self.enter(case).await?;
        let mut trial =
            Trial { slice: slice.cloned(), clock, files: self.fingerprints(case).await?, ..Trial::default() };
        let mut checks = Vec::new();
        for mut select in selects(case)? {
            if let Some(slice) = slice {
                select = slice.apply(case, &select).unwrap_or(select);
            }
            if repeatable::reads_clock(&select) {
                if trial.clock.is_none() {
                    trial.clock =
                        Some(self.link.text(Statement::new("SELECT CAST(current_timestamp AS string)")).await?);
                }
                select = repeatable::pinned(&select, trial.clock.as_deref().unwrap_or_default());
            }
            let columns = self.result_columns(&select).await?;
            checks.push((checksum::of_select(&select, &columns), columns));
        }
        while trial.seconds.first().is_none_or(|&first| repeat && trial.seconds.len() < runs_for(first)) {
            let mut seconds = 0.0;
            trial.results.clear();
            for (sql, columns) in &checks {
                let run = self.run_select(sql, checksum::BUCKETS + 1, observer).await?;
                trial.results.push((columns.clone(), Digest::from_rows(columns, &run.preview.rows)?));
                // The last shuffle is the checksum's own.
                let own = run.plan.of_kind(Kind::ReduceSink).last().and_then(|(_, sink)| sink.actual_rows);
                let shuffled = run.plan.shuffled_rows(|sink| sink.actual_rows).zip(own).filter(|_| checks.len() == 1);
                trial.shuffled_rows = shuffled.map(|(all, own)| all.saturating_sub(own));
                seconds += run.seconds;
            }
            trial.seconds.push(seconds);
        }
        Ok(trial)
    }

    async fn result_columns(&mut self, select: &str) -> Result<Vec<Column>> {
        let sql = checksum::without_rows(select);
        ensure!(
            self.plan_to_run(&sql).await?.plan.vertices.is_empty(),
            "the server would run the query only to name its columns"
        );
        let mut statement = Statement::new(sql);
        statement.overlay = self.measuring();
        Ok(described(self.link.query(statement).await.context("cannot get the result's columns")?.columns))
    }

    /// From the file system, which also sees files that were put there behind Hive's back.
    pub(super) async fn fingerprints(&mut self, case: &Case) -> Result<Fingerprints> {
        let mut fingerprints = Fingerprints::new();
        for read in case.table_reads().filter(|read| read.table.is_native()) {
            let huge = read.table.partition_count().is_some_and(|count| count > MOST_LISTED_PARTITIONS);
            let spec = read.partitions.last().filter(|_| huge).map(|newest| partition::spec(read.table, newest));
            match self.list_files(&read.table.name, &spec.unwrap_or_default()).await {
                Err(error) if is_fatal(&error) => return Err(error),
                listed => fingerprints.extend(listed.ok().flatten().map(|disk| {
                    (read.table.name.clone(), format!("{}/{}/{}", disk.files, disk.bytes, disk.last_update))
                })),
            }
        }
        Ok(fingerprints)
    }
}
