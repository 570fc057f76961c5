//! A session that opens on demand and holds exactly the state that a query asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hiveserver2_thrift::{Error, ResultSet, Row, Session, Statement, Trace};
use tokio_util::sync::CancellationToken;

use super::{Observer, Problem, Target};
use crate::evidence::settings::SKIP_LOCKS;
use crate::flow::Text;
use crate::syntax::classify::Class;
use crate::syntax::definition::Definition;
use crate::syntax::functions::Function;
use crate::syntax::token::significant;
use crate::syntax::{quote, script};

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
    pub waiting_since: Arc<std::sync::Mutex<Option<std::time::Instant>>>,
    /// How many sessions it has opened. Temporary tables last only as long as this stays the same.
    pub opened: u64,
    /// Whether to take a SET back, and so keep the session.
    pub is_kept: bool,
    /// For each statement that was applied, the one that takes it back. It is empty where none is needed.
    undo: Vec<Option<String>>,
    /// The statements of the state that may fail, and why those did that have.
    optional: Vec<String>,
    pub failed: Vec<(String, String)>,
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
            waiting_since: Arc::default(),
            opened: 0,
            is_kept: false,
            undo: Vec::new(),
            optional: Vec::new(),
            failed: Vec::new(),
        }
    }

    /// Applies the session statements among these. Where the session holds one that is no longer wanted, a new session takes
    /// its place, unless this one is kept and that statement can be taken back.
    pub async fn enter(&mut self, earlier: impl Iterator<Item = &script::Statement>) -> Result<()> {
        let earlier: Vec<&script::Statement> = earlier.collect();
        let wanted: Vec<&script::Statement> = earlier.iter().copied().filter(|own| own.shapes_session()).collect();
        let state: Vec<String> = wanted.iter().map(|statement| statement.sql.text.clone()).collect();
        let shared = state.iter().zip(&self.state).take_while(|(new, old)| new == old).count();
        if shared < self.state.len() && !self.take_back_to(shared).await {
            self.close().await;
        }
        self.optional = state.iter().filter(|sql| is_optional(sql, &earlier)).cloned().collect();
        self.state = state;
        let Err(error) = self.session().await.map(drop) else { return Ok(()) };
        self.state.truncate(self.applied);
        match wanted.get(self.applied).filter(|_| self.session.is_some()) {
            Some(refused) => Err(Problem::locate(error, refused, None)),
            None => Err(error),
        }
    }

    async fn take_back_to(&mut self, length: usize) -> bool {
        let Some(session) = self.session.as_mut().filter(|_| self.is_kept) else { return false };
        while self.applied > length {
            let Some(undo) = self.undo.pop().flatten() else { return false };
            if !undo.is_empty()
                && self.target.refusals.query(session, Statement::new(undo), &self.cancel).await.is_err()
            {
                return false;
            }
            self.applied -= 1;
            self.failed.retain(|(sql, _)| *sql != self.state[self.applied]);
        }
        true
    }

    /// The database that the session is in after some of its state.
    pub fn database_after(&self, statements: usize) -> String {
        let mut uses =
            self.target.init.iter().chain(self.state.iter().take(statements)).filter_map(|sql| database_used(sql));
        uses.next_back().unwrap_or_else(|| self.target.url.database.to_lowercase())
    }

    /// What takes back the next statement of the state. A setting that has no value yet can't be given none again.
    async fn undo_of_next(&self, session: &mut Session) -> Option<String> {
        let sql = &self.state[self.applied];
        if database_used(sql).is_some() {
            return Some(format!("USE {}", quote::name(&self.database_after(self.applied))));
        }
        if let Some(function) = Function::defined_by(sql) {
            let mut earlier =
                self.target.init.iter().chain(&self.state[..self.applied]).filter_map(|sql| Function::defined_by(sql));
            return earlier.all(|other| other.name != function.name).then(String::new);
        }
        let first = significant(sql).next()?;
        let Some((key, _)) = sql[first.span.end..].split_once('=').filter(|_| first.is("set")) else {
            return first.is("add").then(String::new);
        };
        let key = key.trim().trim_start_matches("hiveconf:");
        let answer =
            session.query(&Statement::new(format!("SET {key}")), &self.cancel).await.ok()?.rows.pop()?.pop()??;
        answer.strip_prefix(key)?.starts_with('=').then(|| format!("SET {answer}"))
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
        let mut session = match self.session.take() {
            Some(session) => session,
            None => self.open().await?,
        };
        let applied = self.apply_state(&mut session).await;
        let session = self.session.insert(session);
        applied.map(|()| session)
    }

    async fn apply_state(&mut self, session: &mut Session) -> Result<()> {
        while let Some(sql) = self.state.get(self.applied) {
            let undo = if self.is_kept { self.undo_of_next(session).await } else { None };
            match self.send(session, sql).await {
                Err(Error::Server(error)) if self.optional.contains(sql) => {
                    self.failed.push((sql.clone(), error.message))
                }
                outcome => _ = outcome?,
            }
            self.undo.push(undo);
            self.applied += 1;
        }
        Ok(())
    }

    async fn open(&mut self) -> Result<Session> {
        (self.applied, self.opened) = (0, self.opened + 1);
        self.undo.clear();
        self.failed.clear();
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
        self.skips_locks = match self.send(session, &format!("SET {SKIP_LOCKS}=true")).await {
            Err(Error::Server(_)) => false,
            set => set.map(|_| true)?,
        };
        for sql in &self.target.init {
            self.send(session, sql).await.context("a statement of the init file failed")?;
        }
        Ok(())
    }

    async fn send(&self, session: &mut Session, sql: &str) -> Result<ResultSet, Error> {
        self.target.refusals.query(session, Statement::new(sql), &self.cancel).await
    }

    /// Runs a statement that reads or changes data, and so has to take its locks.
    pub async fn run(&mut self, mut statement: Statement, observer: Observer<'_>) -> Result<()> {
        // Only an open session knows whether it skips them.
        self.session().await?;
        statement.overlay.extend(self.skips_locks.then(|| (SKIP_LOCKS.to_owned(), "false".to_owned())));
        self.run_unlocked(statement, observer).await
    }

    /// The same, but it is cancelled at the limit for any run, or once `late` gives the error for that.
    pub async fn run_until(
        &mut self,
        late: impl Future<Output = anyhow::Error>,
        statement: Statement,
        observer: Observer<'_>,
    ) -> Result<()> {
        let (limit, own) = (self.target.run_limit, self.cancel.child_token());
        let outer = std::mem::replace(&mut self.cancel, own.clone());
        let stop = async {
            let error = tokio::time::timeout(limit, late).await.unwrap_or_else(|_| {
                let limit = crate::text::seconds(limit.as_secs_f64());
                anyhow::anyhow!("the run was stopped at its limit of {limit}; --run-limit raises that")
            });
            own.cancel();
            error
        };
        let mut run = Box::pin(self.run(statement, observer));
        let outcome = tokio::select! {
            outcome = &mut run => outcome,
            error = stop => (&mut run).await.map_err(|own| if outer.is_cancelled() { own } else { error }),
        };
        drop(run);
        self.cancel = outer;
        outcome
    }

    pub async fn run_unlocked(&mut self, statement: Statement, observer: Observer<'_>) -> Result<()> {
        self.session().await?;
        let session = self.session.as_mut().context("the session has closed")?;
        let statement = self.target.refusals.admit(session, statement, &self.cancel).await?;
        let outcome = session.run(&statement, &self.cancel, observer).await;
        Ok(outcome.inspect_err(|error| self.target.refusals.note(&statement.sql, error))?)
    }

    pub async fn query(&mut self, statement: Statement) -> Result<ResultSet> {
        let (cancel, target) = (self.cancel.clone(), self.target.clone());
        let since = self.waiting_since.clone();
        let (session, note) =
            (self.session().await?, |moment| since.lock().into_iter().for_each(|mut own| *own = moment));
        note(Some(std::time::Instant::now()));
        let result = target.refusals.query(session, statement, &cancel).await;
        note(None);
        Ok(result?)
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

/// A missing jar stops only the steps that need it. A database that the script creates holds only the script's own tables.
fn is_optional(sql: &str, earlier: &[&script::Statement]) -> bool {
    let creates = |database: String| {
        let others = earlier.iter().filter(|own| own.class == Class::Other);
        { others }.any(
            |own| matches!(&Text::of(&own.sql.text).definition, Some(Definition::Database(name)) if *name == database),
        )
    };
    significant(sql).next().is_some_and(|first| first.is_any(&["add", "create", "delete"]))
        || database_used(sql).is_some_and(creates)
}

pub fn database_used(sql: &str) -> Option<String> {
    let mut tokens = significant(sql);
    tokens.next().filter(|token| token.is("use"))?;
    Some(quote::bare(tokens.next()?.text))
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
