//! `jdbc:hive2://host[:port][,host:port…]/[database][;client parameters][?settings][#variables]`

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::Error;

pub(crate) const DEFAULT_PORT: u16 = 10000;
const ZOOKEEPER_PORT: u16 = 2181;
/// `fetchSize` and the `kerberos…` ones only tune Hive's own driver, so nothing is lost without them.
const USED: &str = "user password passwordFile sslAnyHost auth principal saslQop sasl.qop jwt ssl sslTrustStore trustStorePassword twoWay sslKeyStore \
    keyStorePassword trustStoreType keyStoreType transportMode httpPath cookieAuth cookieName serviceDiscoveryMode \
    zooKeeperNamespace zooKeeperSSLEnable socketTimeout retries initFile fetchSize kerberosAuthType";
const OF_OTHERS: &str = "storePasswordPath AuthMech UID PWD KrbRealm KrbHostFQDN KrbServiceName KrbAuthType UseNativeQuery \
    AllowSelfSignedCerts SSLTrustStorePwd SSLKeyStorePwd DelegationUID LogLevel LogPath";

/// Where and how to connect. `Display` and `Debug` show the address and database alone.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JdbcUrl {
    pub host: String,
    pub port: u16,
    pub(crate) more_hosts: Vec<(String, u16)>,
    pub database: String,
    /// The `;key=value` pairs, such as `user`, `password` and `auth`.
    pub parameters: BTreeMap<String, String>,
    /// The `?key=value` pairs.
    pub settings: BTreeMap<String, String>,
    /// The `#key=value` pairs.
    pub variables: BTreeMap<String, String>,
}

impl JdbcUrl {
    /// `host:port`, with an IPv6 host in brackets.
    pub fn address(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    /// The user to log in as. Hive refuses an empty name even where it checks none.
    pub fn user(&self) -> &str {
        self.parameter("user").unwrap_or("anonymous")
    }

    /// A sentence on the parameters that have no effect, if there are any. Only names that some driver knows are quoted,
    /// since any other may be a piece of a password.
    pub fn unused_parameters(&self) -> Option<String> {
        let used = || USED.split_whitespace().chain(crate::session::PASSED_ON.map(|(name, _)| name));
        let is_used = |key: &&String| used().any(|name| name == *key) || key.starts_with("http.");
        let unused: Vec<&String> = self.parameters.keys().filter(|key| !is_used(key)).collect();
        let is_known =
            |key: &str| used().chain(OF_OTHERS.split_whitespace()).any(|name| name.eq_ignore_ascii_case(key));
        let mut names: Vec<String> = unused.iter().filter(|key| is_known(key)).map(|key| key.to_string()).collect();
        names.extend((names.len() < unused.len()).then(|| format!("{} unknown", unused.len() - names.len())));
        let advice = "Names are those of Hive's own driver, such as user, password and principal, in that case";
        (!names.is_empty()).then(|| format!("parameters of the URL without effect: {}. {advice}.", names.join(", ")))
    }

    pub(crate) fn password(&self) -> &str {
        self.parameter("password").unwrap_or("anonymous")
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.parameter_is("ssl", "true")
    }

    pub(crate) fn is_http(&self) -> bool {
        self.parameter_is("transportMode", "http")
            || self.settings.get("hive.server2.transport.mode").is_some_and(|mode| mode == "http")
    }

    pub(crate) fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn parameter_is(&self, key: &str, value: &str) -> bool {
        self.parameter(key).is_some_and(|given| given.eq_ignore_ascii_case(value))
    }
}

impl FromStr for JdbcUrl {
    type Err = Error;

    // Errors never quote the URL: any part of a malformed one may be a password.
    fn from_str(url: &str) -> Result<Self, Error> {
        let rest = url.trim().strip_prefix("jdbc:hive2://");
        let rest = rest.ok_or_else(|| bad("it must start with jdbc:hive2://"))?;
        let (rest, variables) = rest.split_once('#').unwrap_or((rest, ""));
        let (rest, settings) = rest.split_once('?').unwrap_or((rest, ""));
        let (rest, parameters) = rest.split_once(';').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        if authority.contains('@') || database.contains(['@', '=']) {
            return Err(bad("the login and other parameters go after a semicolon, as ;user=NAME"));
        }
        let parameters = pairs(parameters)?;
        let usual_port = if parameters.contains_key("serviceDiscoveryMode") { ZOOKEEPER_PORT } else { DEFAULT_PORT };
        let mut more_hosts =
            authority.split(',').map(|host| host_and_port(host.trim(), usual_port)).collect::<Result<Vec<_>, _>>()?;
        let (host, port) = more_hosts.remove(0);
        Ok(JdbcUrl {
            host,
            port,
            database: if database.is_empty() { "default".to_owned() } else { decode(database) },
            more_hosts,
            parameters,
            settings: pairs(settings)?,
            variables: pairs(variables)?,
        })
    }
}

pub(crate) fn host_and_port(authority: &str, usual_port: u16) -> Result<(String, u16), Error> {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => {
            let port = port.parse().ok().filter(|port| *port > 0);
            (host, port.ok_or_else(|| bad("the port must be a number from 1 to 65535"))?)
        }
        _ => (authority, usual_port),
    };
    match host.trim_matches(['[', ']']) {
        "" => Err(bad("it names no host")),
        host => Ok((host.to_owned(), port)),
    }
}

fn pairs(list: &str) -> Result<BTreeMap<String, String>, Error> {
    let mut pairs = BTreeMap::new();
    for pair in list.split(';').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair
            .split_once('=')
            .ok_or_else(|| bad("a parameter is not key=value (write ; ? # in a value as %3B %3F %23)"))?;
        if pairs.insert(decode(key), decode(value)).is_some() {
            return Err(bad("a parameter is given twice"));
        }
    }
    Ok(pairs)
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn bad(reason: &str) -> Error {
    Error::Url(reason.to_owned())
}

impl fmt::Display for JdbcUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "jdbc:hive2://{}/{}", self.address(), self.database)
    }
}

impl fmt::Debug for JdbcUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::JdbcUrl;

    #[test]
    fn every_part_is_read() {
        let url: JdbcUrl = "jdbc:hive2://h:1/db;user=u;password=a%3Bb=c?x=1;y=2#v=3".parse().unwrap();
        assert_eq!((url.address().as_str(), url.database.as_str(), url.user()), ("h:1", "db", "u"));
        assert_eq!(url.parameters["password"], "a;b=c");
        assert_eq!((url.settings.len(), url.variables["v"].as_str()), (2, "3"));
        assert_eq!(format!("{url} {url:?}"), "jdbc:hive2://h:1/db jdbc:hive2://h:1/db");
    }

    #[test]
    fn parameters_without_effect_are_named_unless_they_could_be_a_password() {
        let remark =
            |parameters: &str| format!("jdbc:hive2://h/;{parameters}").parse::<JdbcUrl>().unwrap().unused_parameters();
        assert_eq!(remark("user=a;wmPool=b;http.header.X=c"), None);
        assert!(remark("UID=a;transportmode=http;hunter=2").unwrap().contains(": UID, transportmode, 1 unknown."));
    }

    #[test]
    fn defaults_fill_the_gaps() {
        let url: JdbcUrl = "jdbc:hive2://[::1]".parse().unwrap();
        assert_eq!(url.to_string(), "jdbc:hive2://[::1]:10000/default");
    }

    #[test]
    fn errors_name_the_cause_and_no_secret() {
        for (url, cause) in [
            ("hive://h;password=hunter2", "must start with"),
            ("jdbc:hive2://", "no host"),
            ("jdbc:hive2://h:hunter2", "port"),
            ("jdbc:hive2://u:hunter2@h", "after a semicolon"),
            ("jdbc:hive2://h/password=hunter2", "after a semicolon"),
            ("jdbc:hive2://h/;password=a;hunter2", "key=value"),
            ("jdbc:hive2://a,/", "no host"),
        ] {
            let message = url.parse::<JdbcUrl>().unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }
}
