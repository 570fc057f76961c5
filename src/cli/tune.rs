//! `hivetune tune`

use anyhow::{Context, Result};

use super::args::{Format, Tune};
use super::{FINDINGS, execute, print, print_json};
use crate::config::Config;
use crate::engine::tune::{self, Finished, Tuning};
use crate::files;

pub async fn run(args: &Tune, config: &Config) -> Result<u8> {
    let [source] = <[_; 1]>::try_from(args.input.required()?).ok().context("tune takes one script at a time")?;
    let target = args.connection.target(&args.limits, config)?;
    for path in args.output.iter().chain(&args.owner_script) {
        files::check_writable(path)?;
    }
    args.saving.check()?;
    let options = args.limits.rule_options(config);
    let Tune { budget, allow_maintenance, rewrites_only, slice, allow_temporary, .. } = *args;
    let permissions = tune::Permissions { allow_maintenance, rewrites_only, slice, allow_temporary };
    let command = tune::Tune { source, query: None, options: options.clone(), budget, permissions };
    let Finished { tuning, session, failure } = execute(command, target, args.saving.export.redact).await?;
    deliver(&tuning, args)?;
    args.saving.save(&session, &options)?;
    let remains =
        tuning.queries.iter().flat_map(|query| &query.remaining).any(|finding| finding.severity >= args.fail_on);
    failure.map_or(Ok(if remains { FINDINGS } else { 0 }), Err)
}

/// What was proven is delivered even when the work stopped early.
fn deliver(tuning: &Tuning, args: &Tune) -> Result<()> {
    let saved = args.output.as_ref().map(|path| files::write_script(path, &tuning.script)).transpose();
    match args.format {
        Format::Json => print_json(&tuning.json())?,
        Format::Text if matches!(saved, Ok(Some(()))) => print(&tuning.text())?,
        // As comments, so that the whole output is a script that runs.
        Format::Text => print(&format!(
            "{}\n{}",
            tuning.text().lines().map(|line| format!("-- {line}").trim_end().to_owned() + "\n").collect::<String>(),
            crate::syntax::quote::printable_script(&tuning.script)
        ))?,
    }
    saved?;
    args.owner_script.as_ref().map_or(Ok(()), |path| files::write_script(path, &tuning.owner_script()))
}
