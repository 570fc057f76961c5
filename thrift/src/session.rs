//! One login on one connection.

use std::collections::BTreeMap;
use std::time::Duration;

use thrift::protocol::TSerializable;
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::error::{check, text};
use crate::message_end::malformed;
use crate::trace::{self, Trace};
use crate::transport::{self, Transport, sniff};
use crate::{Error, JdbcUrl, envelope, wire};

/// The URL's `retries` is cut to this.
const MOST_ROUNDS: usize = 10;
/// Parameters of the URL, and the keys under which the server takes them.
pub(crate) const PASSED_ON: [(&str, &str); 4] = [
    ("hive.server2.proxy.user", "hive.server2.proxy.user"),
    ("hiveCreateAsExternalLegacy", "set:hiveconf:hive.create.as.external.legacy"),
    ("wmPool", "set:hivevar:wmpool"),
    ("applicationName", "set:hivevar:wmapp"),
];
/// V10, as the JDBC driver sends: the newest that every supported server knows.
const PROTOCOL: i32 = 9;
const FIRST_COLUMNAR_PROTOCOL: i32 = 5;
/// Above the longest wait of a status call: a 5 s long poll plus 30 s for progress.
pub(crate) const CALL_DEADLINE: Option<Duration> = Some(Duration::from_secs(60));
const LOGIN_DEADLINE: Duration = Duration::from_secs(60);
const SLOW_LOGIN: Duration = Duration::from_millis(1_500);
const CLOSE_DEADLINE: Option<Duration> = Some(Duration::from_secs(3));

/// What the server says that it is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerInfo {
    /// `Apache Hive`; Impala, Spark and Kyuubi speak the same protocol under their own names.
    pub product: String,
    pub version: String,
}

/// A HiveServer2 session. Dropping it closes the socket, on which the server ends its queries.
/// Over HTTP a task ends it instead, so call [`Session::close`] if the runtime is about to stop.
pub struct Session {
    pub(crate) connection: Connection,
    pub(crate) handle: wire::SessionHandle,
    /// Cleared once the server's whitelist refuses background compilation.
    pub(crate) compiles_in_background: bool,
    pub(crate) trace: Trace,
    url: JdbcUrl,
}

impl Session {
    /// Without this setting there is no handle, and so no cancel, until a statement has compiled.
    pub const BACKGROUND_COMPILE: &str = "hive.server2.async.exec.async.compile";

    /// False once the server has refused [`Session::BACKGROUND_COMPILE`].
    pub fn compiles_in_background(&self) -> bool {
        self.compiles_in_background
    }

    /// Spares a server the question, where it has refused that setting to another session.
    pub fn compile_in_foreground(&mut self) {
        self.compiles_in_background = false;
    }

    /// Logs in, with the URL's database, settings and variables. Of several servers it tries each, in a random order.
    pub async fn connect(url: &JdbcUrl) -> Result<Session, Error> {
        let mut instances = url.instances().await?;
        fastrand::shuffle(&mut instances);
        let mut outcome = Err(Error::Cancelled);
        let rounds = url.parameter("retries").and_then(|count| count.parse().ok()).unwrap_or(1).clamp(1, MOST_ROUNDS);
        for instance in std::iter::repeat_n(&instances, rounds).flatten() {
            outcome = Session::connect_to(instance).await;
            // Trying a wrong password everywhere could lock the account.
            if matches!(outcome, Ok(_) | Err(Error::LoginRefused(_))) {
                break;
            }
        }
        outcome
    }

    /// A port that speaks something else may stay silent, so a slow login has the port looked at meanwhile.
    async fn connect_to(url: &JdbcUrl) -> Result<Session, Error> {
        let deadline = patience(url).unwrap_or(LOGIN_DEADLINE).min(LOGIN_DEADLINE);
        let silent = |_| Err(Error::Disconnected(format!("the login got no answer in {} s", deadline.as_secs())));
        let (login, slow) = (timeout(deadline, Session::open(url)), tokio::time::sleep(SLOW_LOGIN));
        tokio::select! {
            outcome = login => match outcome.unwrap_or_else(silent) {
                Err(error @ (Error::Protocol(_) | Error::Disconnected(_) | Error::Unreachable { .. })) if !matches!(&error, Error::Unreachable { reason, .. } if reason.starts_with("no answer")) => {
                    Err(sniff::mismatch(url).await.unwrap_or(error))
                }
                outcome => outcome,
            },
            Some(mismatch) = async { slow.await; sniff::mismatch(url).await } => Err(mismatch),
        }
    }

    async fn open(url: &JdbcUrl) -> Result<Session, Error> {
        let mut connection = Connection::new(transport::open(url).await?, url);
        let request = wire::OpenSessionRequest {
            client_protocol: PROTOCOL,
            username: Some(url.user().to_owned()),
            password: None,
            configuration: Some(configuration(url)),
        };
        let reply: wire::OpenSessionReply = connection.call("OpenSession", &request, CALL_DEADLINE).await?;
        check(&reply.status)?;
        if reply.server_protocol.is_some_and(|protocol| protocol < FIRST_COLUMNAR_PROTOCOL) {
            return Err(Error::Protocol(
                "the server is older than Hive 0.13, which this client cannot read".to_owned(),
            ));
        }
        log::debug!("opened a session on {url}");
        let handle = reply.session.ok_or_else(malformed)?;
        Ok(Session { connection, handle, compiles_in_background: true, trace: Trace::default(), url: url.clone() })
    }

    /// Of the one server that it is on.
    pub fn url(&self) -> &JdbcUrl {
        &self.url
    }

    /// As the web UI lists it.
    pub fn id(&self) -> String {
        trace::uuid(&self.handle.id.guid)
    }

    /// Keeps a trace current from now on.
    pub fn report_to(&mut self, trace: &Trace) {
        trace.ids().session = Some(self.id());
        self.trace = trace.clone();
    }

    /// False once the connection broke, or a call on it was abandoned. Connect again then.
    pub fn is_open(&self) -> bool {
        self.connection.transport.is_some()
    }

    /// Asks for the product and its version.
    pub async fn server_info(&mut self) -> Result<ServerInfo, Error> {
        const DBMS_NAME: i32 = 17;
        const DBMS_VERSION: i32 = 18;
        Ok(ServerInfo { product: self.info(DBMS_NAME).await?, version: self.info(DBMS_VERSION).await? })
    }

    async fn info(&mut self, info_type: i32) -> Result<String, Error> {
        let request = wire::GetInfoRequest { session: self.handle.clone(), info_type };
        let reply: wire::GetInfoReply = self.connection.call("GetInfo", &request, CALL_DEADLINE).await?;
        check(&reply.status)?;
        Ok(reply.value.and_then(|value| value.text).as_deref().map(text).unwrap_or_default())
    }

    /// Ends the session. If the server does not answer, closing the socket ends it instead.
    pub async fn close(mut self) {
        if let Some(transport) = self.connection.transport.take().or(self.connection.for_closing.take()) {
            self.closing(transport).await;
        }
    }

    fn closing(&self, transport: Box<dyn Transport>) -> impl Future<Output = ()> + use<> {
        let mut connection = Connection::new(transport, &self.url);
        let request = wire::SessionRequest { session: self.handle.clone() };
        async move {
            let _: Result<wire::StatusReply, _> = connection.call("CloseSession", &request, CLOSE_DEADLINE).await;
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.give_up();
        if let (Some(transport), Ok(runtime)) = (self.connection.for_closing.take(), Handle::try_current()) {
            runtime.spawn(self.closing(transport));
        }
    }
}

/// Hive's driver takes milliseconds. Fewer than one long poll lasts can't be meant so, and are seconds.
fn patience(url: &JdbcUrl) -> Option<Duration> {
    const LONG_POLL_MILLISECONDS: u64 = 5_000;
    let value = url.parameter("socketTimeout")?.parse().ok().filter(|&value| value > 0)?;
    Some(if value < LONG_POLL_MILLISECONDS { Duration::from_secs(value) } else { Duration::from_millis(value) })
}

fn configuration(url: &JdbcUrl) -> BTreeMap<String, String> {
    let for_server = url
        .settings
        .iter()
        .filter(|(key, _)| !["hive.server2.transport.mode", "hive.server2.thrift.http.path"].contains(&key.as_str()));
    let settings = for_server.map(|(key, value)| (format!("set:hiveconf:{key}"), value.clone()));
    let variables = url.variables.iter().map(|(key, value)| (format!("set:hivevar:{key}"), value.clone()));
    let passed_on = PASSED_ON.iter().filter_map(|(name, key)| Some((key.to_string(), url.parameter(name)?.to_owned())));
    let database = ("use:database".to_owned(), url.database.clone());
    settings.chain(variables).chain(passed_on).chain([database]).collect()
}

pub(crate) struct Connection {
    transport: Option<Box<dyn Transport>>,
    for_closing: Option<Box<dyn Transport>>,
    /// What took the transport. The call that met it may have been one whose failure does not count.
    failure: Option<Error>,
    sequence: i32,
    /// The URL's `socketTimeout`, which bounds every call.
    patience: Option<Duration>,
}

impl Connection {
    fn new(transport: Box<dyn Transport>, url: &JdbcUrl) -> Connection {
        Connection {
            transport: Some(transport),
            for_closing: None,
            failure: None,
            sequence: 0,
            patience: patience(url),
        }
    }

    /// Takes no more calls. Where no socket ends the session, it can still be closed.
    pub(crate) fn give_up(&mut self) {
        self.for_closing = self.transport.take().and_then(|transport| transport.spare()).or(self.for_closing.take());
    }

    pub(crate) async fn call<Reply: TSerializable>(
        &mut self,
        method: &str,
        request: &impl TSerializable,
        deadline: Option<Duration>,
    ) -> Result<Reply, Error> {
        self.sequence = self.sequence.wrapping_add(1);
        let request = envelope::encode(method, self.sequence, request)?;
        // Held by this future, so that a failed or dropped call, which leaves the stream
        // in mid-message, takes the socket with it.
        let transport = self.transport.take();
        let abandoned = || Error::Disconnected("an earlier call broke off".to_owned());
        let mut transport = transport.ok_or_else(|| self.failure.clone().unwrap_or_else(abandoned))?;
        self.transport = transport.spare();
        let deadline = [deadline, self.patience].into_iter().flatten().min().unwrap_or(Duration::MAX);
        let silent = |_| Error::Disconnected(format!("no answer in {} s", deadline.as_secs()));
        let reply = timeout(deadline, transport.exchange(&request)).await.map_err(silent).flatten();
        let reply = reply.inspect_err(|error| self.failure = Some(error.clone()))?;
        self.transport = Some(transport);
        envelope::decode(self.sequence, &reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_in_milliseconds_unless_that_would_be_too_short_to_work() {
        let seconds = |value| patience(&format!("jdbc:hive2://h/;socketTimeout={value}").parse().unwrap());
        assert_eq!([60_000, 60, 0].map(|value| seconds(value).map(|own| own.as_secs())), [Some(60), Some(60), None]);
    }
}
