//! Sizes probes from metadata, keeps them within the limit, and runs them.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use hiveserver2_thrift::{Event, Statement};

use super::plan::Overlay;
use super::{Client, Observer, is_fatal};
use crate::catalog::{Table, partition};
use crate::evidence::probe::{Coverage, Probe, ProbeResult, SizedProbe};
use crate::evidence::{Case, Read};
use crate::syntax::classify::{Class, classify};
use crate::text;

const MAX_SAMPLED_PARTITIONS: usize = 8;
const MAX_PROBE_ROWS: usize = 1_000;

/// Statistics are what a probe is there to doubt, and its grand total needs the other two.
const PROBING: [(&str, &str); 3] =
    [("hive.compute.query.using.stats", "false"), ("hive.map.aggr", "true"), ("hive.groupby.skewindata", "false")];

impl Client {
    /// Works out what each probe would read, without reading any of it.
    pub async fn size_probes(&mut self, case: &Case, probes: Vec<Probe>) -> Result<Vec<SizedProbe>> {
        self.enter(case).await?;
        let mut sized = Vec::new();
        for probe in probes {
            let whole = SizedProbe { sql: probe.sql(), probe, coverage: Coverage::Complete, bytes: None };
            sized.push(match self.size(case, whole.clone()).await {
                Err(error) if !is_fatal(&error) => {
                    SizedProbe { coverage: Coverage::Absent(error.to_string()), ..whole }
                }
                outcome => outcome?,
            });
        }
        Ok(sized)
    }

    async fn size(&mut self, case: &Case, whole: SizedProbe) -> Result<SizedProbe> {
        let table = self.table_for_probe(case, &whole.probe.table).await?;
        let (table, has_two_tables) = (table.as_deref(), whole.probe.reads_a_second_table());
        let mut reads = match table.filter(|_| !has_two_tables) {
            Some(table) if !table.is_partitioned() => Default::default(),
            Some(Table { partition_names: Some(all), .. }) if whole.probe.filters.is_empty() => {
                [(whole.probe.table.clone(), all.clone())].into()
            }
            _ => self.dependencies(&whole.sql, &self.probing()).await?,
        };
        let partitions = reads.get(&whole.probe.table).cloned().unwrap_or_default();
        if reads.len() > 1 {
            reads.remove(&whole.probe.table);
        }
        // A sample of both tables would miss most matches, so the second is read whole or not at all.
        let mut matched = 0u64;
        for (name, partitions) in reads.iter().filter(|_| has_two_tables) {
            let other = self.table_for_probe(case, name).await?;
            let bytes = other.and_then(|table| Read { table: &table, partitions }.bytes());
            matched = matched.saturating_add(bytes.with_context(|| format!("{name} is of unknown size"))?);
        }
        let most = self.target.max_probe_bytes;
        let Some(limit) = most.checked_sub(matched) else {
            bail!(
                "it would read {} of a second table, and --max-probe-bytes is {}",
                text::bytes(matched),
                text::bytes(most)
            );
        };
        let bytes = table.and_then(|table| Read { table, partitions: &partitions }.bytes());
        if bytes.is_some_and(|bytes| bytes <= limit) {
            return Ok(SizedProbe { bytes: bytes.map(|own| own + matched), ..whole });
        }
        let size = bytes.map_or("of unknown size".to_owned(), text::bytes);
        let Some(table) = table.filter(|_| partitions.len() > 1) else {
            bail!("the table is {size} with no partitions to sample, and --max-probe-bytes is {}", text::bytes(most));
        };
        let fitting = bytes.map_or(1.0, |bytes| limit as f64 / bytes as f64 * partitions.len() as f64) as usize;
        let sample = partition::spread(&partitions, fitting.clamp(1, MAX_SAMPLED_PARTITIONS));
        Ok(SizedProbe {
            sql: whole.probe.sql_within(Some(&partition::predicate(table, &sample))),
            coverage: Coverage::Sampled { partitions: sample.len() as u64, of: partitions.len() as u64 },
            bytes: Read { table, partitions: &sample }.bytes().map(|own| own.saturating_add(matched)),
            probe: whole.probe,
        })
    }

    /// A fix may have taken the table out of the query, and left its test behind.
    async fn table_for_probe<'c>(&mut self, case: &'c Case, name: &str) -> Result<Option<Cow<'c, Table>>> {
        match case.tables.get(name) {
            Some(table) => Ok(Some(Cow::Borrowed(table))),
            None => Ok(self.survey(name, &[]).await?.tables.remove(name).map(Cow::Owned)),
        }
    }

    /// For every statement about a probe, whatever the script has set.
    fn probing(&self) -> Overlay {
        let own = PROBING.map(|(key, value)| (key.to_owned(), value.to_owned()));
        self.without_results_cache().into_iter().chain(own).collect()
    }

    /// A probe that the server rejects gives an absent result; the others are still worth running.
    pub async fn probe(&mut self, case: &Case, sized: SizedProbe, observer: Observer<'_>) -> Result<ProbeResult> {
        let mut result = ProbeResult { probe: sized.probe, coverage: sized.coverage, rows: Vec::new() };
        if matches!(result.coverage, Coverage::Absent(_)) {
            return Ok(result);
        }
        ensure!(classify(&sized.sql) == Class::Select, "only a SELECT is ever run");
        self.enter(case).await?;
        let mut statement = Statement::new(sized.sql);
        statement.overlay = self.probing();
        statement.max_rows = Some(MAX_PROBE_ROWS);
        statement.follow = true;
        let mut gather = |event| match event {
            Event::Rows(rows) => result.rows.extend(rows),
            other => observer(other),
        };
        match self.link.run_until(std::future::pending(), statement, &mut gather).await {
            Err(error) if !is_fatal(&error) => result.coverage = Coverage::Absent(error.to_string()),
            outcome => outcome?,
        }
        Ok(result)
    }
}
