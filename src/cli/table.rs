//! `hivetune table`

use anyhow::{Context, Result};

use super::args::{self, Format, Input};
use super::{FAILURE, FINDINGS, cancel_on_signals, check, note, print, print_json};
use crate::config::Config;
use crate::evidence::Case;
use crate::hive::Collector;
use crate::layout::{self, Layout, Workload};
use crate::{files, report, rules};

pub async fn run(args: args::Table, config: &Config) -> Result<u8> {
    let target = args.connection.target(&args.limits, config)?;
    args.output.as_deref().map_or(Ok(()), files::check_writable)?;
    let name = args.table.replace('`', "").to_lowercase();
    let name = if name.contains('.') { name } else { format!("{}.{name}", target.url.database.to_lowercase()) };
    let mut collector = Collector::new(target, cancel_on_signals()?);
    let gathered = gather(&mut collector, &name, &args).await;
    collector.close().await;
    let (survey, layout, errors) = gathered?;
    errors.iter().for_each(|error| note(&format!("hivetune: {error:#}")));

    let (table, findings) =
        (&survey.tables[&name], rules::analyse(&survey, &args.limits.rule_options(config)).findings);
    match args.format {
        Format::Json => print_json(&report::table::json(&survey, table, &findings, layout.as_ref()))?,
        Format::Text => {
            let proposed = layout.as_ref().map(|layout| report::table::layout(layout, report::WIDTH));
            print(&(report::table::health(&survey, table, &findings, report::WIDTH) + &proposed.unwrap_or_default()))?
        }
    }
    if let Some((path, layout)) = args.output.as_ref().zip(layout) {
        files::write_text(path, &layout.script)?;
    }
    let failed = findings.iter().any(|finding| finding.severity >= args.fail_on);
    Ok(if !errors.is_empty() {
        FAILURE
    } else if failed {
        FINDINGS
    } else {
        0
    })
}

async fn gather(
    collector: &mut Collector,
    name: &str,
    args: &args::Table,
) -> Result<(Case, Option<Layout>, Vec<anyhow::Error>)> {
    let mut survey = collector.survey(name, &[]).await.with_context(|| format!("cannot describe {name}"))?;
    if args.queries.is_empty() {
        return Ok((survey, None, Vec::new()));
    }
    let (mut queries, mut errors) = (Vec::new(), Vec::new());
    let sources = Input { files: args.queries.clone(), ..Input::default() }.each_source();
    let plan = async |collector: &mut Collector, source: &super::connection::Source, query| {
        Ok((source.name.clone(), collector.plan(&source.text, query).await?))
    };
    check::each_query(collector, sources, plan, &mut queries, &mut errors).await;

    let filtered: Vec<String> = Workload::new(&survey, &survey.tables[name], &queries)
        .subjects()
        .into_iter()
        .map(|subject| subject.column)
        .collect();
    survey = collector.survey(name, &filtered).await?;
    let probes = Workload::new(&survey, &survey.tables[name], &queries).probes();
    collector.probe_all(&mut survey, if args.no_probe { Vec::new() } else { probes }, note).await?;
    let target_bytes = args.target_partition_bytes.map_or(layout::DEFAULT_TARGET_BYTES, |size| size.0);
    let taken = collector.table_names(name.split('.').next().unwrap_or_default()).await?;
    let layout = Workload::new(&survey, &survey.tables[name], &queries).layout(target_bytes, &taken);
    let layout = layout.map_err(|error| errors.push(error)).ok();
    Ok((survey, layout, errors))
}
