//! `hivetune top`

use anyhow::{Context, Result};

use super::args::{self, Format, Saving};
use super::{FAILURE, cancel_on_signals, print, print_json, workbench};
use crate::config::Config;
use crate::evidence::activity::judge;
use crate::hive::watch::Watcher;
use crate::report;
use crate::tui::top::Top;
use crate::tui::{self, Theme};

pub async fn run(mut args: args::Top, config: &Config) -> Result<u8> {
    let (url, read_only) = args.connection.resolve(config)?;
    if args.once {
        let mut watcher = Watcher::new(&url, &args.web_ui);
        let snapshot = cancel_on_signals()?.run_until_cancelled(watcher.snapshot()).await;
        watcher.close().await;
        let snapshot = snapshot.context("cancelled")??;
        let judged = judge(&snapshot);
        match args.format {
            Format::Json => print_json(&report::activity::json(&snapshot, &judged))?,
            Format::Text => print(&report::activity::text(&snapshot, &judged))?,
        }
        let blind = snapshot.instances.iter().all(|instance| instance.queries.read().is_none());
        return Ok(if blind { FAILURE } else { 0 });
    }
    tui::require_terminal().context("`hivetune top --once` prints the list")?;
    // A password is asked for once.
    args.connection.password = url.parameters.get("password").cloned().map(Some);
    let theme = || Theme::load(args.theme.as_deref().or(config.theme.as_deref()));
    while let Some(chosen) = Top::new(url.address(), read_only, theme()?).run(Watcher::new(&url, &args.web_ui)).await? {
        let mut start = workbench::start(&args.theme, &Default::default(), &Saving::default(), config)?;
        start.session.draft =
            format!("USE {};\n{}\n", crate::syntax::quote::name(&chosen.database), crate::text::printable(&chosen.sql));
        start.notice = Some(
            "Its owner's database and settings are unknown, so this plan may not be the one that runs.".to_owned(),
        );
        start.target = Some(args.connection.target(&Default::default(), config)?);
        if !tui::run(start).await? {
            break;
        }
    }
    Ok(0)
}
