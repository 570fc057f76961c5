//! `hivetune verify`

use std::time::Instant;

use anyhow::{Result, ensure};

use super::args::{Format, Verify};
use super::connection::Source;
use super::{FAILURE, FINDINGS, cancel_on_signals, note, print, print_json};
use crate::config::Config;
use crate::evidence::proof::Proof;
use crate::hive::{Collector, Problem, Terms, is_fatal, proof_cost};
use crate::proof::scripts;
use crate::report::verification::Verification;
use crate::syntax::script::Script;

pub async fn run(args: Verify, config: &Config) -> Result<u8> {
    let sources = [Source::read(&args.old)?, Source::read(&args.new)?];
    let target = args.connection.target(&args.limits, config)?;
    let scripts = sources.each_ref().map(|source| Script::new(&source.text, &target.variables));
    for (source, script) in sources.iter().zip(&scripts) {
        source.ensure_sql()?;
        ensure!(
            script.queries().next().is_some(),
            "{}: there is no query to verify; write a SELECT or an INSERT",
            source.name
        );
    }
    let verification = match scripts::queries_to_compare(&scripts[0], &scripts[1]) {
        Err(reason) => Verification::refused(reason),
        Ok(queries) => {
            let mut collector = Collector::new(target, cancel_on_signals()?);
            let proofs = prove_each(&mut collector, &sources, &queries, &args).await;
            collector.close().await;
            Verification::new(proofs?, scripts[0].queries().count())
        }
    };
    match args.format {
        Format::Text => print(&verification.text())?,
        Format::Json => print_json(&verification.json())?,
    }
    Ok(match &verification.overall {
        proof if proof.has_same_rows() => 0,
        proof if proof.has_different_rows() => FINDINGS,
        _ => FAILURE,
    })
}

async fn prove_each(
    collector: &mut Collector,
    sources: &[Source; 2],
    queries: &[usize],
    args: &Verify,
) -> Result<Vec<(usize, Proof)>> {
    let (started, mut proofs) = (Instant::now(), Vec::new());
    for (done, &query) in queries.iter().enumerate() {
        let share = args.budget.saturating_sub(started.elapsed()).div_f64((queries.len() - done) as f64);
        let proof = match prove(collector, sources, query, Terms { slice: None, budget: share }).await {
            Err(error) if !is_fatal(&error) => {
                note(&format!("hivetune: {error:#}"));
                Proof::unchecked(format!("{error:#}"))
            }
            proof => proof?,
        };
        proofs.push((query, proof));
    }
    Ok(proofs)
}

async fn prove(collector: &mut Collector, sources: &[Source; 2], query: usize, terms: Terms<'_>) -> Result<Proof> {
    let mut plan = async |source: &Source| {
        let planned = collector.plan(&source.text, query).await;
        planned.map_err(|error| Problem::in_source(error, &source.name, &source.text))
    };
    let (before, after) = (plan(&sources[0]).await?, plan(&sources[1]).await?);
    if crate::proof::without_running(&before, &after).is_none() {
        note(&proof_cost(&before, &after, terms).join("\n"));
    }
    collector.prove(&before, &after, terms, &mut drop).await
}
