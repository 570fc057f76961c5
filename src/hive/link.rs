//! A session that opens on demand and holds exactly the state that a query asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hiveserver2_thrift::{Error, ResultSet, Row, Session, Statement, Trace};
use tokio_util::sync::CancellationToken;

use super::{Observer, Problem, Target};
use crate::syntax::script;

/// DESCRIBE takes a table lock, and would wait over an hour for it. On Hive 3 EXPLAIN takes all of
/// its statement's locks, exclusive ones too. With this setting neither takes any.
const SKIP_LOCKS: &str = "hive.lock.mapred.only.operation";
const IDLE: Duration = Duration::from_secs(1);

pub struct Link {
    target: Arc<Target>,
    session: Option<Session>,
    /// The script's SET, USE and like statements that this session should have run, and how many it has.
    pub state: Vec<String>,
    applied: usize,
    pub version: String,
    pub cancel: CancellationToken,
    last_used: Instant,
    /// Planning takes no locks, unless a whitelist refused the setting.
    skips_locks: bool,
    /// It lets another session find our statements in the server's list.
    pub trace: Trace,
}

impl Link {
    pub fn new(target: Arc<Target>, cancel: CancellationToken) -> Link {
        Link {
            target,
            session: None,
            state: Vec::new(),
            applied: 0,
            version: String::new(),
            cancel,
            last_used: Instant::now(),
            skips_locks: false,
            trace: Trace::default(),
        }
    }

    /// The server's major version, which is 0 until we have connected.
    pub fn major_version(&self) -> u32 {
        crate::evidence::major_version(&self.version).unwrap_or(0)
    }

    /// Applies the session statements among these. A SET can't be taken back, so where the
    /// session holds one that is no longer wanted, a new session takes its place.
    pub async fn enter(&mut self, earlier: impl Iterator<Item = &script::Statement>) -> Result<()> {
        let wanted: Vec<&script::Statement> = earlier.filter(|statement| statement.shapes_session()).collect();
        let state: Vec<String> = wanted.iter().map(|statement| statement.sql.text.clone()).collect();
        if !state.starts_with(&self.state) {
            self.close().await;
        }
        self.state = state;
        let Err(error) = self.session().await.map(drop) else { return Ok(()) };
        self.state.truncate(self.applied);
        match wanted.get(self.applied).filter(|_| self.session.is_some()) {
            Some(refused) => Err(Problem::locate(error, refused, None)),
            None => Err(error),
        }
    }

    pub async fn session(&mut self) -> Result<&mut Session> {
        let usable = match &mut self.session {
            // The server may have been restarted meanwhile, or have ended an idle session.
            Some(session) if self.last_used.elapsed() > IDLE => {
                self.cancel.run_until_cancelled(session.server_info()).await.ok_or(Error::Cancelled)?.is_ok()
            }
            session => session.as_ref().is_some_and(Session::is_open),
        };
        self.last_used = Instant::now();
        if let Some(broken) = self.session.take_if(|_| !usable) {
            broken.close().await;
        }
        let session = match self.session.take() {
            Some(session) => session,
            None => self.open().await?,
        };
        let session = self.session.insert(session);
        for sql in &self.state[self.applied..] {
            session.query(&verbatim(Statement::new(sql)), &self.cancel).await?;
            self.applied += 1;
        }
        Ok(session)
    }

    async fn open(&mut self) -> Result<Session> {
        self.applied = 0;
        let cancel = self.cancel.clone();
        let mut session =
            cancel.run_until_cancelled(Session::connect(&self.target.url)).await.ok_or(Error::Cancelled)??;
        let prepared = cancel.run_until_cancelled(self.prepare(&mut session)).await;
        if let Err(error) = prepared.unwrap_or(Err(Error::Cancelled.into())) {
            session.close().await;
            return Err(error);
        }
        Ok(session)
    }

    async fn prepare(&mut self, session: &mut Session) -> Result<()> {
        session.report_to(&self.trace);
        self.version = ensure_hive(session).await?;
        self.skips_locks = match session.query(&Statement::new(format!("SET {SKIP_LOCKS}=true")), &self.cancel).await {
            Err(Error::Server(_)) => false,
            set => set.map(|_| true)?,
        };
        for sql in &self.target.init {
            session
                .query(&verbatim(Statement::new(sql)), &self.cancel)
                .await
                .context("a statement of the init file failed")?;
        }
        Ok(())
    }

    /// Runs a statement that reads or changes data, and so has to take its locks.
    pub async fn run(&mut self, mut statement: Statement, observer: Observer<'_>) -> Result<()> {
        // Only an open session knows whether it skips them.
        self.session().await?;
        statement.overlay.extend(self.skips_locks.then(|| (SKIP_LOCKS.to_owned(), "false".to_owned())));
        let session = self.session.as_mut().context("the session has closed")?;
        Ok(session.run(&verbatim(statement), &self.cancel, observer).await?)
    }

    pub async fn query(&mut self, statement: Statement) -> Result<ResultSet> {
        let cancel = self.cancel.clone();
        Ok(self.session().await?.query(&verbatim(statement), &cancel).await?)
    }

    pub async fn rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        Ok(self.query(Statement::new(sql)).await?.rows)
    }

    /// The lines of a one-column result.
    pub async fn text(&mut self, statement: Statement) -> Result<String> {
        let lines: Vec<String> =
            self.query(statement).await?.rows.into_iter().map(|row| row.into_iter().flatten().collect()).collect();
        Ok(lines.join("\n"))
    }

    pub async fn close(&mut self) {
        self.state.clear();
        self.applied = 0;
        if let Some(session) = self.session.take() {
            session.close().await;
        }
    }
}

/// Variables are already substituted. A second round on the server could turn the text that
/// was checked into another statement.
fn verbatim(mut statement: Statement) -> Statement {
    statement.overlay.insert("hive.variable.substitute".to_owned(), "false".to_owned());
    statement
}

/// Gives Hive's version. Impala, Spark and Kyuubi speak the same protocol.
pub async fn ensure_hive(session: &mut Session) -> Result<String> {
    let server = session.server_info().await?;
    ensure!(
        server.product == "Apache Hive",
        "this server is {}, and hivetune tunes Apache Hive; give a HiveServer2's URL",
        server.product
    );
    Ok(server.version)
}
