//! Looks at what everyone runs on the server, once or again and again, and kills a query on request.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{CancellationToken, JdbcUrl};
use crate::evidence::activity::{Judged, Snapshot};
use crate::hive::watch::Watcher;
pub use crate::hive::watch::kill_statement;

pub const REFRESH: Duration = Duration::from_secs(2);

pub enum News {
    Looked(Result<Snapshot>),
    Killed(Result<()>),
}

/// Where to look.
pub struct Watch {
    pub url: JdbcUrl,
    /// Addresses that take the place of those that the servers name.
    pub web_uis: Vec<String>,
}

impl Watch {
    pub async fn once(&self, cancel: &CancellationToken) -> Result<Snapshot> {
        let mut watcher = Watcher::new(&self.url, &self.web_uis);
        let snapshot = cancel.run_until_cancelled(watcher.snapshot()).await;
        watcher.close().await;
        snapshot.context("cancelled")?
    }

    /// Goes on for as long as `view` does, which sends the queries to kill and receives the news.
    pub async fn during(
        &self,
        view: impl AsyncFnOnce(UnboundedSender<Judged>, &mut UnboundedReceiver<News>) -> Result<()>,
    ) -> Result<()> {
        let mut watcher = Watcher::new(&self.url, &self.web_uis);
        let ((victims, orders), (report, mut news)) = (unbounded_channel(), unbounded_channel());
        let outcome = tokio::select! {
            outcome = view(victims, &mut news) => outcome,
            () = keep_looking(&mut watcher, orders, report) => Ok(()),
        };
        watcher.close().await;
        outcome
    }
}

async fn keep_looking(watcher: &mut Watcher, mut orders: UnboundedReceiver<Judged>, report: UnboundedSender<News>) {
    while report.send(News::Looked(watcher.snapshot().await)).is_ok() {
        if let Ok(Some(victim)) = tokio::time::timeout(REFRESH, orders.recv()).await {
            let killed = watcher.kill(&victim).await;
            if killed.is_ok() {
                // The new list comes first, or the old one would show as running what the message calls killed.
                let _ = report.send(News::Looked(watcher.snapshot().await));
            }
            let _ = report.send(News::Killed(killed));
        }
    }
}
