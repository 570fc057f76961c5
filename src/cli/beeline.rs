//! The connection that Beeline would use with no flags, from its own files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::engine::JdbcUrl;
use anyhow::{Context, Result, bail};

use crate::files;

type Properties = BTreeMap<String, String>;

/// The first file of this name, in the folders that Beeline looks in.
fn properties(name: &str) -> Result<Option<Properties>> {
    let folders = [
        dirs::home_dir().map(|home| home.join(".beeline")),
        std::env::var_os("HIVE_CONF_DIR").map(PathBuf::from),
        Some("/etc/hive/conf".into()),
    ];
    let Some(path) = folders.into_iter().flatten().map(|folder| folder.join(name)).find(|path| path.is_file()) else {
        return Ok(None);
    };
    let text = files::read_text(&path)?;
    // The parser's own words may quote a password.
    let document = roxmltree::Document::parse(text.trim_start()).map_err(|error| {
        anyhow::anyhow!("{} is not valid XML at line {}; mend it, or pass -u", path.display(), error.pos().row)
    })?;
    let property = |node: roxmltree::Node| {
        let child = |tag: &str| Some(node.children().find(|child| child.has_tag_name(tag))?.text()?.trim().to_owned());
        child("name").zip(child("value"))
    };
    Ok(Some(document.descendants().filter(|node| node.has_tag_name("property")).filter_map(property).collect()))
}

/// `None` if there are no such files, or none names this connection.
pub fn url(name: Option<&str>) -> Result<Option<JdbcUrl>> {
    let (site, own) = (properties("beeline-site.xml")?, properties("beeline-hs2-connection.xml")?);
    let named = |name: &str| site.as_ref()?.get(&format!("beeline.hs2.jdbc.url.{name}"));
    let chosen = match (name, named("default")) {
        (Some(name), _) if named(name).is_none() => return Ok(None),
        (Some(name), _) => named(name),
        (None, Some(default)) => Some(
            named(default)
                .context("beeline-site.xml names a default connection that it does not define; mend it, or pass -u")?,
        ),
        (None, None) if own.is_none() => return Ok(None),
        (None, None) => None,
    };
    let own = own
        .unwrap_or_default()
        .into_iter()
        .filter_map(|(key, value)| Some((key.strip_prefix("beeline.hs2.connection.")?.to_owned(), value)));
    let mut own: Properties = own.collect();
    let mut url: JdbcUrl = match (chosen, own.remove("hosts")) {
        (Some(url), _) => url.parse()?,
        (None, hosts) => from_hive_site(hosts)?,
    };
    let pairs = |list: &str| {
        list.split(',')
            .filter_map(|pair| pair.split_once('='))
            .map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
            .collect::<Vec<_>>()
    };
    for (key, value) in own {
        match key.as_str() {
            "defaultDB" => url.database = value,
            "hiveconf" => url.settings.extend(pairs(&value)),
            "hivevar" => url.variables.extend(pairs(&value)),
            _ => _ = url.parameters.insert(key, value),
        }
    }
    Ok(Some(url))
}

/// What the connection file leaves out, the server's own settings supply.
fn from_hive_site(hosts: Option<String>) -> Result<JdbcUrl> {
    let site = properties("hive-site.xml")?.unwrap_or_default();
    let get = |key: &str| site.get(&format!("hive.server2.{key}")).map(String::as_str);
    let is = |key: &str, value: &str| get(key).is_some_and(|set| set.eq_ignore_ascii_case(value));
    let (http, discovered) =
        (is("transport.mode", "http"), hosts.is_none() && is("support.dynamic.service.discovery", "true"));
    let port = if http { get("thrift.http.port").unwrap_or("10001") } else { get("thrift.port").unwrap_or("10000") };
    let hosts = match (hosts, site.get("hive.zookeeper.quorum"), get("thrift.bind.host")) {
        (Some(hosts), ..) => hosts,
        (None, Some(quorum), _) if discovered => quorum.clone(),
        (None, _, Some(host)) => format!("{host}:{port}"),
        _ => bail!(
            "beeline-hs2-connection.xml names no hosts, and no hive-site.xml does; add beeline.hs2.connection.hosts, or pass -u"
        ),
    };
    let discovery = if discovered { ";serviceDiscoveryMode=zooKeeper" } else { "" };
    let mut url: JdbcUrl = format!("jdbc:hive2://{hosts}/{discovery}").parse()?;
    let parameters = [
        ("zooKeeperNamespace", get("zookeeper.namespace").filter(|_| discovered)),
        ("ssl", get("use.SSL")),
        ("principal", get("authentication.kerberos.principal").filter(|_| is("authentication", "KERBEROS"))),
        ("auth", is("authentication", "NOSASL").then_some("noSasl")),
        ("transportMode", http.then_some("http")),
        ("httpPath", get("thrift.http.path")),
    ];
    url.parameters.extend(parameters.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))));
    Ok(url)
}
