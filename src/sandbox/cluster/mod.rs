//! HDFS and YARN for a sandbox, so that Tez runs in real containers.

use std::env::join_paths;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::server::{Jvm, opened_packages};
use super::{Progress, jars};

/// The node has a JVM of its own, since two of YARN's web applications in one would share a filter. It is stopped first.
pub const LOCKS: [&str; 2] = ["node.lock", "cluster.lock"];
const SETTINGS: &str = include_str!("cluster.properties");
const DAEMONS: [&str; 4] = [
    "org.apache.hadoop.hdfs.server.namenode.NameNode",
    "org.apache.hadoop.hdfs.server.datanode.DataNode",
    "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
];
const PORT_NAMES: [&str; 5] = ["@NAME_NODE@", "@WEB@", "@CLIENTS@", "@SCHEDULER@", "@TRACKER@"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cluster {
    /// In the order of `LOCKS`.
    pub pids: [u32; 2],
    /// In the order of `PORT_NAMES`.
    pub ports: [u16; 5],
    is_formatted: bool,
}

impl Cluster {
    pub fn web_ui(&self) -> String {
        format!("http://127.0.0.1:{}/", self.ports[1])
    }

    /// The metastore holds the name node's port in every location, so that one can't change.
    pub fn choose_ports(&mut self) -> Result<()> {
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let name_node = listen(self.ports[0])
            .with_context(|| format!("this sandbox's HDFS needs port {}; end what listens there", self.ports[0]))?;
        let others =
            self.ports[1..].iter().map(|&last| listen(last).or_else(|_| listen(0))).collect::<Result<Vec<_>, _>>()?;
        for (port, listener) in self.ports.iter_mut().zip([&name_node].into_iter().chain(&others)) {
            *port = listener.local_addr()?.port();
        }
        Ok(())
    }

    /// The lines that go over the sandbox's own.
    pub fn settings(&self, jvm: &Jvm) -> Result<String> {
        let options = [
            confinement(jvm.home),
            opened_packages(),
            vec!["-Djava.net.preferIPv4Stack=true -Duser.timezone=UTC".to_owned()],
        ];
        let class_path = join_paths([jvm.home.join("conf")].into_iter().chain(jvm.jars.class_path_of_containers()?))?;
        let settings = SETTINGS
            .replace("@JAVA_HOME@", &jvm.java_home()?.to_string_lossy())
            .replace("@JAVA_OPTIONS@", &options.concat().join(" "))
            .replace("@CLASS_PATH@", &class_path.to_string_lossy());
        Ok(PORT_NAMES
            .iter()
            .zip(self.ports)
            .fold(settings, |settings, (name, port)| settings.replace(name, &port.to_string())))
    }

    /// The settings have to be written by now.
    pub async fn launch(&mut self, jvm: &Jvm<'_>, cache: &Path, progress: Progress<'_>) -> Result<()> {
        let dir = cache.join("hadoop-3.3.6");
        jars::fetch(&dir, include_str!("pom.xml"), "Hadoop's daemons (about 100 MB of jars, once)", progress).await?;
        let own = jvm.home.join("cluster");
        ["hdfs", "datanode", "static"]
            .iter()
            .try_for_each(|name| fs::create_dir_all(own.join("webapps").join(name)))?;
        fs::write(own.join("log4j.properties"), include_str!("log4j.properties"))?;
        let class_path = [jvm.home.join("conf"), own.clone(), dir.join("lib/*")];
        confine(jvm, &own).await?;
        if !self.is_formatted {
            let mut format = jvm.bare_command("format.out", &class_path)?;
            format.args([DAEMONS[0], "-format", "-force", "-nonInteractive"]);
            succeed(format, "cannot format HDFS", jvm.home).await?;
            self.is_formatted = true;
        }
        progress("Starting HDFS and YARN");
        let source = own.join("Daemons.java");
        fs::write(&source, include_str!("Daemons.java"))?;
        for (index, classes) in [&DAEMONS[3..], &DAEMONS[..3]].into_iter().enumerate() {
            let mut daemons = jvm.bare_command(&LOCKS[index].replace(".lock", ".out"), &class_path)?;
            daemons.args(["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]).args(confinement(jvm.home));
            daemons.arg(&source).args(classes);
            self.pids[index] = jvm.spawn(daemons, LOCKS[index])?;
        }
        Ok(())
    }
}

/// The options under which a JVM listens on loopback alone, lets no other user in, and takes this machine's name for that.
pub fn confinement(home: &Path) -> Vec<String> {
    let own = home.join("cluster");
    vec![
        format!("--patch-module=java.base={}", own.join("patch").display()),
        format!("-Djdk.net.hosts.file={}", own.join("hosts").display()),
    ]
}

async fn confine(jvm: &Jvm<'_>, own: &Path) -> Result<()> {
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    fs::write(own.join("hosts"), format!("127.0.0.1 {}\n", ["localhost", &name].into_iter().dedup().join(" ")))?;
    let (patch, guard) = (own.join("patch"), own.join("patch/sun/nio/ch/OwnerOnly.java"));
    fs::create_dir_all(patch.join("sun/nio/ch"))?;
    jvm.compile(
        &guard,
        include_str!("patch/sun/nio/ch/OwnerOnly.java"),
        &[format!("--patch-module=java.base={}", patch.display())],
    )?;
    let (source, mut command) = (own.join("Confine.java"), jvm.bare_command("confine.out", &[] as &[PathBuf])?);
    fs::write(&source, include_str!("Confine.java"))?;
    command.arg("--add-exports=java.base/jdk.internal.org.objectweb.asm=ALL-UNNAMED").arg(source).arg(patch);
    succeed(command, "the cluster can't be kept to loopback and to you; that takes Linux", jvm.home).await
}

async fn succeed(command: std::process::Command, otherwise: &str, home: &Path) -> Result<()> {
    let status = tokio::process::Command::from(command).stdin(Stdio::null()).kill_on_drop(true).status().await?;
    ensure!(status.success(), "{otherwise}; the logs are in {}", home.join("logs").display());
    Ok(())
}
