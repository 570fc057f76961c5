//! The sandbox server's configuration files.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::state::Instance;

const SETTINGS: &str = include_str!("hive.properties");
const LOGGING: &str = include_str!("log4j2.properties");
/// A zip file's closing record, with no entries.
const EMPTY_JAR: &[u8] = b"PK\x05\x06\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
/// Changing one of these could open a port beyond loopback.
const FIXED_ENDINGS: [&str; 5] =
    ["thrift.bind.host", "thrift.port", "thrift.http.port", "transport.mode", "webui.host"];

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Auth {
    /// Any user name, with the sandbox's own password
    #[default]
    Password,
    /// Any user name and password, which lets every local user in
    None,
    /// Raw Thrift, with no login, which lets every local user in
    Nosasl,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mode {
    pub auth: Auth,
    pub http: bool,
    /// It runs on HDFS and YARN.
    pub cluster: bool,
    pub settings: Vec<(String, String)>,
}

impl Mode {
    /// Settings of the user's may ask for another login.
    pub fn has_own_password(&self) -> bool {
        self.auth == Auth::Password && self.settings.iter().all(|(key, _)| key != "hive.server2.authentication")
    }
}

/// The Thrift and web ports: those of the last start while they are free, so that the URL stays.
pub fn free_ports(last: Option<&Instance>) -> Result<(u16, u16)> {
    let bind = |preferred: Option<u16>| {
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        listen(preferred.unwrap_or(0)).or_else(|_| listen(0)).context("cannot listen on 127.0.0.1")
    };
    let (thrift, web) = (bind(last.map(|last| last.port))?, bind(last.map(|last| last.web_port))?);
    Ok((thrift.local_addr()?.port(), web.local_addr()?.port()))
}

/// `overrides` are lines like those of the sandbox's own settings.
pub fn write(home: &Path, instance: &Instance, overrides: &str) -> Result<()> {
    let conf = home.join("conf");
    fs::create_dir_all(&conf)?;
    let site = site_xml(home, instance, overrides)?;
    // Tez and Hadoop read only their own files for some settings.
    let of_cluster = ["hdfs-site.xml", "yarn-site.xml", "mapred-site.xml", "capacity-scheduler.xml"].into_iter();
    for name in ["hive-site.xml", "tez-site.xml", "core-site.xml"]
        .into_iter()
        .chain(of_cluster.filter(|_| instance.mode.cluster))
    {
        fs::write(conf.join(name), &site)?;
    }
    fs::write(conf.join("hive-log4j2.properties"), LOGGING)?;
    fs::write(conf.join("empty.jar"), EMPTY_JAR)?;
    Ok(())
}

fn site_xml(home: &Path, instance: &Instance, overrides: &str) -> Result<String> {
    let defaults = format!("{SETTINGS}{overrides}")
        .replace("@HOME@", &home.to_string_lossy())
        .replace("@TRANSPORT@", if instance.mode.http { "http" } else { "binary" })
        .replace("@PORT@", &instance.port.to_string())
        .replace("@WEB_PORT@", &instance.web_port.to_string())
        .replace(
            "@AUTH@",
            match instance.mode.auth {
                Auth::Password => "CUSTOM",
                Auth::None => "NONE",
                Auth::Nosasl => "NOSASL",
            },
        );
    let lines = defaults.lines().filter(|line| !line.starts_with('#'));
    let mut settings: BTreeMap<&str, &str> = lines.filter_map(|line| line.split_once('=')).collect();
    for (key, value) in &instance.mode.settings {
        let fixed = key == "hive.server2.webui.port"
            || FIXED_ENDINGS.iter().any(|ending| key.strip_prefix("hive.server2.") == Some(ending));
        ensure!(!fixed, "the sandbox sets {key} itself, to stay on loopback; leave it out");
        settings.insert(key, value);
    }
    let escape = html_escape::encode_text;
    let property =
        |(key, value)| format!("  <property><name>{}</name><value>{}</value></property>\n", escape(key), escape(value));
    Ok(format!("<configuration>\n{}</configuration>\n", settings.into_iter().map(property).collect::<String>()))
}
