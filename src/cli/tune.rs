//! `hivetune tune`

use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};

use super::args::{Format, Tune};
use super::{FINDINGS, dry_run, execute, print, print_json};
use crate::config::Config;
use crate::engine::forecast::Forecast;
use crate::engine::tune::{self, Consent, Finished, Tuning, USUAL_BUDGET};
use crate::{files, secrets};

pub async fn run(args: &Tune, config: &Config) -> Result<u8> {
    let [source] = <[_; 1]>::try_from(args.input.required()?).ok().context("tune takes one script at a time")?;
    let (length, redact) = (args.budget.unwrap_or(USUAL_BUDGET), args.saving.export.redact);
    ensure!(
        !redact || args.output.is_some(),
        "with --redact the tuned script is not printed, since it has literals; name a file for it with -o"
    );
    let target = args.connection.target(&args.limits.within(length), config)?;
    for path in args.output.iter().chain(&args.owner_script) {
        files::check_writable(path)?;
    }
    args.saving.check()?;
    let options = args.limits.rule_options(config);
    let Tune { budget, allow_maintenance, rewrites_only, slice, .. } = *args;
    let allow_scratch = args.allow_temporary || args.limits.scratch_db.is_some();
    if args.dry_run {
        ensure!(!redact, "a dry run quotes the query; leave out --redact");
        return dry_run(
            Forecast { sources: vec![source], options: Some(options) },
            target,
            length,
            allow_scratch,
            args.format,
        )
        .await;
    }
    let consent = match () {
        _ if args.allow_conditional => Consent::Given,
        _ if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() && !redact => Consent::Asked,
        _ => Consent::Withheld,
    };
    let permissions = tune::Permissions { allow_maintenance, rewrites_only, slice, allow_scratch, consent };
    let command = tune::Tune { source, query: None, options: options.clone(), budget, permissions };
    let Finished { tuning, session, failure } = execute(command, target, redact).await?;
    deliver(&tuning, args)?;
    args.saving.save(&session, &options)?;
    let remains =
        tuning.queries.iter().flat_map(|query| &query.remaining).any(|finding| finding.severity >= args.fail_on);
    failure.map_or(Ok(if remains { FINDINGS } else { 0 }), Err)
}

/// What was proven is delivered even when the work stopped early.
fn deliver(tuning: &Tuning, args: &Tune) -> Result<()> {
    let saved = args.output.as_ref().map(|path| files::write_script(path, &tuning.script)).transpose();
    let is_redacted = args.saving.export.redact && saved.is_ok();
    let script =
        if std::io::stdout().is_terminal() { secrets::hidden_in_script(&tuning.script) } else { tuning.script.clone() };
    match args.format {
        Format::Json if is_redacted => print_json(&tuning.redacted_json())?,
        Format::Text if is_redacted => print(&tuning.redacted_text())?,
        Format::Json => print_json(&tuning.json())?,
        Format::Text if matches!(saved, Ok(Some(()))) => print(&tuning.text())?,
        // As comments, so that the whole output is a script that runs.
        Format::Text => print(&format!(
            "{}\n{}",
            tuning.text().lines().map(|line| format!("-- {line}").trim_end().to_owned() + "\n").collect::<String>(),
            crate::syntax::quote::printable_script(&script)
        ))?,
    }
    saved?;
    args.owner_script.as_ref().map_or(Ok(()), |path| files::write_script(path, &tuning.owner_script()))
}
