//! Describes a table, and designs a layout for the queries that read it.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::workload::Origins;
use super::{Command, Engine, Source};
use crate::evidence::Case;
use crate::layout::{Layout, Workload};

pub struct InspectTable {
    /// As `database.table`.
    pub name: String,
    /// Without them, no layout is designed.
    pub queries: Option<Origins>,
    pub probe: bool,
    pub target_partition_bytes: u64,
}

pub struct Inspection {
    pub survey: Case,
    pub layout: Option<Layout>,
    pub errors: Vec<anyhow::Error>,
}

impl Command for InspectTable {
    type Output = Inspection;

    async fn run(self, engine: &mut Engine) -> Result<Inspection> {
        let name = &self.name;
        let mut survey = engine.hive.survey(name, &[]).await.with_context(|| format!("cannot describe {name}"))?;
        let (mut queries, mut errors) = (Vec::new(), Vec::new());
        let Some(origins) = self.queries else { return Ok(Inspection { survey, layout: None, errors }) };
        let plan = async |engine: &mut Engine, source: &Source, query| {
            Ok((source.name.clone(), engine.plan(&source.text, query).await?))
        };
        let [scripts, logged] = engine.queries_of(&origins, name).await?;
        engine.each_query(scripts, plan, &mut queries, &mut errors).await;
        // A log holds queries of tables that are gone, and of sessions whose database it does not tell.
        let mut unplanned = Vec::new();
        engine.each_query(logged, plan, &mut queries, &mut unplanned).await;
        unplanned.iter().for_each(|error| engine.say(format!("Left out {error:#}")));

        let filtered = Workload::new(&survey, &survey.tables[name], &queries).subjects();
        survey = engine.hive.survey(name, &filtered.into_iter().map(|subject| subject.column).collect_vec()).await?;
        if self.probe {
            let probes = Workload::new(&survey, &survey.tables[name], &queries).probes();
            engine.probe_all(&mut survey, probes).await?;
        }
        let taken = engine.hive.table_names(name.split('.').next().unwrap_or_default()).await?;
        let layout = Workload::new(&survey, &survey.tables[name], &queries).layout(self.target_partition_bytes, &taken);
        let layout = layout.map_err(|error| errors.push(error)).ok();
        Ok(Inspection { survey, layout, errors })
    }
}
