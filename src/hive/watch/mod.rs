//! Looks at what runs on every instance, without ever queueing behind it.

mod lists;
mod shown;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use hiveserver2_thrift::{Error, JdbcUrl, Session, Statement};
use lists::Lister;
use shown::Shower;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::evidence::activity::{Instance, Judged, Snapshot, Source};
use crate::syntax::quote;

const CLOSE_DEADLINE: Duration = Duration::from_millis(400);
const KILL_DEADLINE: Duration = Duration::from_secs(45);

pub struct Watcher {
    url: JdbcUrl,
    /// Addresses of web UIs that the user gave, in place of those that the servers name.
    web_uis: Vec<String>,
    listers: Vec<Lister>,
    shower: Shower,
}

impl Watcher {
    pub fn new(url: &JdbcUrl, web_uis: &[String]) -> Watcher {
        // A database that is gone must not keep anyone from looking.
        let mut url = url.clone();
        url.database = "default".to_owned();
        Watcher { url, web_uis: web_uis.to_vec(), listers: Vec::new(), shower: Shower::default() }
    }

    /// Fails only if no server can be reached at all.
    pub async fn snapshot(&mut self) -> Result<Snapshot> {
        match self.url.instances().await {
            Ok(instances) => self.follow(instances),
            Err(error) if self.listers.is_empty() => return Err(error.into()),
            Err(_) => {}
        }
        let connected = join_all(self.listers.iter_mut().map(Lister::connect)).await;
        if !connected.iter().any(Result::is_ok) {
            return Err(connected.into_iter().find_map(Result::err).context("no server is listed")?);
        }
        let list = async |(lister, connected): (&mut Lister, &Result<()>)| match connected {
            Ok(()) => lister.list(&self.shower.trace).await,
            Err(error) => Instance {
                address: lister.url.address(),
                queries: Source::Failed(format!("{error:#}")),
                ..Instance::default()
            },
        };
        let instances = join_all(self.listers.iter_mut().zip(&connected).map(list)).await;
        // Where others queue for the compile lock already, SHOW would only join them.
        let free = self
            .listers
            .iter()
            .zip(&connected)
            .find(|(lister, outcome)| outcome.is_ok() && !lister.compile_lock_is_held);
        let shown = match free {
            Some((lister, _)) => self.shower.ask(&lister.url).await,
            None => Snapshot::default(),
        };
        Ok(Snapshot { instances, ..shown })
    }

    fn follow(&mut self, instances: Vec<JdbcUrl>) {
        let mut known = std::mem::take(&mut self.listers);
        let only = instances.len() == 1;
        for url in instances {
            let given =
                self.web_uis.iter().find(|address| only || address.contains(&format!("//{}:", url.host))).cloned();
            let kept = known.iter().position(|lister| lister.url.address() == url.address());
            self.listers.push(kept.map_or_else(|| Lister::new(url, given), |kept| known.remove(kept)));
        }
    }

    /// On the instance that owns it. An unknown id succeeds silently, so the list has the last word.
    pub async fn kill(&mut self, victim: &Judged) -> Result<()> {
        let statement = Statement::new(kill_statement(victim)?);
        let lister = self
            .listers
            .iter_mut()
            .find(|lister| lister.url.address() == victim.instance)
            .context("its server is no longer listed")?;
        let (mut session, owner) = (Session::connect(&lister.url).await?, victim.query.owner());
        // A task, since the statement may outlast its victim's place in the list, waiting for tasks to stop.
        let order = tokio::spawn(async move {
            let killed = session.query(&statement, &CancellationToken::new()).await;
            session.close().await;
            match killed {
                Err(Error::Server(error))
                    if ["privilege", "Permission denied", "not allowed"]
                        .iter()
                        .any(|word| error.message.contains(word)) =>
                {
                    bail!(
                        "you may not kill it ({error}). That takes its owner, {owner}, or an administrator: the admin role, or Ranger's Service Admin"
                    )
                }
                killed => Ok(killed.map(drop)?),
            }
        });
        let death = async {
            loop {
                tokio::time::sleep(Duration::from_millis(500)).await;
                let listed = lister.list(&self.shower.trace).await.queries;
                if listed
                    .read()
                    .is_some_and(|queries| !queries.iter().any(|query| query.id == victim.query.id && !query.is_over()))
                {
                    return;
                }
            }
        };
        tokio::select! {
            Ok(Err(error)) = order => Err(error),
            died = timeout(KILL_DEADLINE, death) => died.ok().with_context(|| format!("it was not seen to end within {} s; contact {}", KILL_DEADLINE.as_secs(), victim.query.owner())),
        }
    }

    pub async fn close(self) {
        let closing =
            futures_util::future::join(self.shower.close(), join_all(self.listers.into_iter().map(Lister::close)));
        // A socket that closes ends its session too.
        let _ = timeout(CLOSE_DEADLINE, closing).await;
    }
}

/// The statement that would kill a query, or why there is none.
pub fn kill_statement(victim: &Judged) -> Result<String> {
    let owner = victim.query.owner();
    ensure!(
        !victim.holds_compile_lock,
        "KILL QUERY would wait for the compile lock that this query holds; contact {owner}"
    );
    ensure!(!victim.query.is_over(), "it has ended already, and only its client can close it; contact {owner}");
    let id = victim
        .query
        .id
        .as_ref()
        .with_context(|| format!("it has no id until it gets the compile lock; contact {owner}"))?;
    Ok(format!("KILL QUERY {}", quote::string(id)))
}
