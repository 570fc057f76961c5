//! `hivetune sandbox`

use anyhow::{Context, Result};

use super::args::{self, SandboxAction};
use super::{cancel_on_signals, note, print};
use crate::sandbox::{Mode, Options, Sandbox, Status};

pub async fn run(args: args::Sandbox) -> Result<u8> {
    let sandbox = Sandbox::at(args.dir.as_deref())?;
    let dir = sandbox.dir().display();
    let (output, code) = match args.action {
        SandboxAction::Start { no_sample, auth, http, cluster, hive, hiveconf } => (
            start(
                &sandbox,
                &Options { sample: !no_sample, version: hive, mode: Mode { auth, http, cluster, settings: hiveconf } },
            )
            .await?
            .url(),
            0,
        ),
        SandboxAction::Stop if sandbox.stop().await? => (format!("Stopped. Its data stays in {dir}."), 0),
        SandboxAction::Stop => ("The sandbox was not running.".to_owned(), 0),
        SandboxAction::Url => (
            sandbox
                .status()?
                .context("the sandbox is not running; start it with `hivetune sandbox start`")?
                .url_with_password()?,
            0,
        ),
        SandboxAction::Status => match sandbox.status()? {
            Some(status) => {
                let (url, Status { web_ui, yarn, pid, version, .. }) = (status.url(), status);
                let yarn = yarn.map(|address| format!("YARN:    {address}\n")).unwrap_or_default();
                (
                    format!(
                        "running: Hive {version}\nurl:     {url}\nweb UI:  {web_ui}\n{yarn}process: {pid}\nfolder:  {dir}"
                    ),
                    0,
                )
            }
            None => (format!("stopped\nfolder:  {dir}"), 1),
        },
    };
    print(&(output + "\n")).map(|()| code)
}

pub async fn start(sandbox: &Sandbox, options: &Options) -> Result<Status> {
    let cancel = cancel_on_signals()?;
    let started = cancel.run_until_cancelled(sandbox.start(options, &note)).await;
    started.context("interrupted; start again to resume, or end the server with `hivetune sandbox stop`")?
}
