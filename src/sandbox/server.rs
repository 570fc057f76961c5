//! The sandbox's Java processes.

use std::env::join_paths;
use std::fs::{self, File, TryLockError};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::jars::Jars;
use super::{Version, remove_leftover};

const SERVER_LOCK: &str = "server.lock";
const OPENED_PACKAGES: [&str; 11] = [
    "java.lang",
    "java.lang.reflect",
    "java.net",
    "java.nio",
    "java.io",
    "java.util",
    "java.util.concurrent",
    "java.util.concurrent.atomic",
    "java.util.regex",
    "java.time",
    "sun.nio.ch",
];

/// The server holds a lock for as long as it lives. Unlike a process id, a lock is never stale.
pub fn is_running(dir: &Path) -> bool {
    File::open(dir.join(SERVER_LOCK)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub struct Jvm<'a> {
    pub java: PathBuf,
    pub jars: Jars,
    pub home: &'a Path,
}

impl Jvm<'_> {
    pub async fn create_schema(&self) -> Result<()> {
        remove_leftover(&self.home.join("metastore_db"))?;
        let mut command = self.command("schema.out")?;
        let schemas = self.jars.metastore_home();
        match self.jars.version {
            Version::Four => command
                .args([
                    "org.apache.hadoop.hive.metastore.tools.schematool.MetastoreSchemaTool",
                    "-initSchema",
                    "-dbType",
                    "derby",
                ])
                .env("METASTORE_HOME", schemas),
            Version::Three => command
                .args(["-Dij.database=jdbc:derby:metastore_db;create=true", "org.apache.derby.tools.ij"])
                .arg(schemas.join("scripts/metastore/upgrade/derby/hive-schema-3.1.0.derby.sql")),
        };
        let status = tokio::process::Command::from(command).stdin(Stdio::null()).kill_on_drop(true).status().await?;
        ensure!(status.success(), "cannot create the metastore; see {}", self.home.join("logs/schema.out").display());
        Ok(())
    }

    pub fn spawn_server(&self, ignores_bind_host: bool) -> Result<u32> {
        let lock = File::create(self.home.join(SERVER_LOCK))?;
        lock.lock()?;
        let mut command = self.command("server.out")?;
        command
            .args(ignores_bind_host.then(|| self.launcher()).transpose()?)
            .arg("org.apache.hive.service.server.HiveServer2");
        // The server inherits the lock as its standard input. In a group of its own, Ctrl+C spares it.
        let server = command.stdin(lock).process_group(0).spawn().context("cannot start Java")?;
        Ok(server.id())
    }

    /// Compiles the class that keeps a server on loopback.
    fn launcher(&self) -> Result<&'static str> {
        let source = self.home.join("conf/Loopback.java");
        fs::write(&source, include_str!("Loopback.java"))?;
        let compiled = Command::new(self.java.with_file_name("javac"))
            .arg(source)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
        ensure!(
            compiled.is_ok_and(|status| status.success()),
            "this mode needs javac to stay on loopback; install a JDK, not just a JRE"
        );
        Ok("Loopback")
    }

    fn command(&self, output_name: &str) -> Result<Command> {
        let logs = self.home.join("logs");
        let temporary = self.home.join("tmp");
        fs::create_dir_all(&logs)?;
        fs::create_dir_all(&temporary)?;
        let output = File::create(logs.join(output_name))?;
        let class_path = join_paths([self.home.join("conf")].into_iter().chain(self.jars.class_path()?))?;
        let opened = OPENED_PACKAGES
            .iter()
            .map(|package| format!("java.base/{package}"))
            .chain(["java.security.jgss/sun.security.krb5".to_owned()]);
        let opened = opened.map(|package| format!("--add-opens={package}=ALL-UNNAMED"));
        let mut command = Command::new(&self.java);
        command
            .args([
                "-Xmx3g",
                "-Xss8m",
                "-Duser.timezone=UTC",
                "-Dfile.encoding=UTF-8",
                "-Djava.net.preferIPv4Stack=true",
                // Hadoop runs chmod for each file, and by default Java starts a helper for each process.
                "-Djdk.lang.Process.launchMechanism=VFORK",
            ])
            .arg(format!("-Dhive.log.dir={}", logs.display()))
            .arg(format!("-Djava.io.tmpdir={}", temporary.display()))
            .args(opened.filter(|_| self.jars.version.java() > 8))
            .env("CLASSPATH", class_path)
            // On an edge node these would lead the sandbox to the real cluster.
            .env_remove("HIVE_CONF_DIR")
            .env_remove("HIVE_HOME")
            .env_remove("HADOOP_CONF_DIR")
            .env_remove("HADOOP_HOME")
            .env_remove("METASTORE_CONF_DIR")
            .env_remove("HIVE_SERVER2_THRIFT_BIND_HOST")
            .env_remove("HIVE_SERVER2_THRIFT_PORT")
            .current_dir(self.home)
            .stdout(output.try_clone()?)
            .stderr(output);
        Ok(command)
    }
}
