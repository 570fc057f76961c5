//! `hivetune tune`

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::args::{Format, Tune};
use super::{FINDINGS, cancel_on_signals, print, print_json};
use crate::config::Config;
use crate::evidence::session::Session;
use crate::hive::{Collector, Problem, is_cancel};
use crate::report::tuning::Tuning;
use crate::syntax::script::Script;
use crate::tuner::Tuner;
use crate::{files, text};

/// Any longer, and the clock could overflow.
const LONGEST_BUDGET: Duration = Duration::from_hours(24 * 365);

pub async fn run(args: &Tune, config: &Config) -> Result<u8> {
    let [source] = <[_; 1]>::try_from(args.input.required()?).ok().context("tune takes one script at a time")?;
    let target = args.connection.target(&args.limits, config)?;
    let queries = Script::new(&source.text, &target.variables).queries().count();
    ensure!(queries > 0, "{}: there is no query to tune; write a SELECT or an INSERT", source.name);
    for path in args.output.iter().chain(&args.owner_script) {
        files::check_writable(path)?;
    }
    args.saving.check()?;
    let interrupted = cancel_on_signals()?;
    let (cancel, budget) = (interrupted.child_token(), args.budget);
    let timer = cancel.clone();
    tokio::spawn(async move {
        tokio::time::sleep(budget).await;
        timer.cancel();
    });
    let may_analyze = args.allow_maintenance && !target.read_only;
    let mut tuner = Tuner {
        collector: Collector::new(target, cancel),
        options: args.limits.rule_options(config),
        may_analyze,
        slice: args.slice,
        deadline: Instant::now() + budget.min(LONGEST_BUDGET),
        session: Session::default(),
        say: args.saving.progress(),
    };
    let mut tuning = Tuning { source: source.name, script: source.text, queries: Vec::new(), stopped: None };
    let mut failure = None;
    for query in 0..queries {
        match tuner.tune(&mut tuning, query).await {
            Ok(()) => continue,
            Err(error) if is_cancel(&error) && !interrupted.is_cancelled() => {
                tuning.stopped = Some(format!("the budget of {} ran out", text::seconds(budget.as_secs_f64())));
            }
            Err(error) => {
                let error = Problem::in_source(error, &tuning.source, &tuning.script);
                tuning.stopped = Some(format!("{error:#}"));
                failure = Some(error);
            }
        }
        break;
    }
    tuner.collector.close().await;
    if let Some(error) = failure.take_if(|_| tuning.queries.is_empty()) {
        return Err(error);
    }
    deliver(&tuning, args)?;
    args.saving.save(&Session { draft: tuning.script.clone(), ..tuner.session }, &tuner.options)?;
    let remains =
        tuning.queries.iter().flat_map(|query| &query.remaining).any(|finding| finding.severity >= args.fail_on);
    failure.map_or(Ok(if remains { FINDINGS } else { 0 }), Err)
}

/// What was proven is delivered even when the work stopped early.
fn deliver(tuning: &Tuning, args: &Tune) -> Result<()> {
    let saved = args.output.as_ref().map(|path| files::write_text(path, &tuning.script)).transpose();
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
    args.owner_script.as_ref().map_or(Ok(()), |path| files::write_text(path, &tuning.owner_script()))
}
