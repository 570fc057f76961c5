//! A YARN as sites run it: a standby beside the active ResourceManager, TLS, SPNEGO and the fair scheduler.

use serde_json::Value;

use crate::support::client::Client;
use crate::support::sandbox::Sandbox;
use crate::support::services::{REALM, Service, certificates, free_port, options, sh};
use crate::support::{self, eventually, list};
use crate::{CLUSTER, TABLES, napping};

#[test]
#[ignore = "starts a cluster of its own"]
fn a_guarded_fair_cluster_is_found_from_the_settings_and_tells_its_causes() {
    let _alone = CLUSTER.lock();
    let temporary = tempfile::tempdir().unwrap();
    let (dir, path) = (temporary.path(), temporary.path().display());
    let _kdc = Service::kdc(dir, "HTTP/127.0.0.1 alice");
    certificates(dir);
    sh(dir, "kinit -c ticket -kt keytab alice");
    let settings = [
        "yarn.http.policy=HTTPS_ONLY".to_owned(),
        "yarn.resourcemanager.webapp.https.address=${yarn.resourcemanager.webapp.address}".to_owned(),
        "yarn.nodemanager.webapp.https.address=127.0.0.1:0".to_owned(),
        format!("ssl.server.keystore.location={path}/server.jks"),
        "ssl.server.keystore.password=s3cret".to_owned(),
        "hadoop.http.filter.initializers=org.apache.hadoop.security.AuthenticationFilterInitializer".to_owned(),
        "hadoop.http.authentication.type=kerberos".to_owned(),
        format!("hadoop.http.authentication.kerberos.principal=HTTP/127.0.0.1@{REALM}"),
        format!("hadoop.http.authentication.kerberos.keytab={path}/keytab"),
        "hadoop.http.authentication.kerberos.name.rules=DEFAULT".to_owned(),
        "yarn.resourcemanager.scheduler.class=org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler".to_owned(),
        "yarn.resource-types.memory-mb.increment-allocation=256".to_owned(),
        "yarn.scheduler.fair.user-as-default-queue=false".to_owned(),
    ];
    let java = format!("-Djava.security.krb5.conf={path}/krb5.conf");
    let hive = Sandbox::start(&options(&["--cluster"], &settings), &[("JAVA_TOOL_OPTIONS", &java)]);
    hive.sql(TABLES);
    let (_standby, standby) = standby_of(&hive, dir, &java);

    // The session's settings list the standby first, as those of a site do after a failover.
    let active = hive.status("YARN").trim_start_matches("http://").trim_end_matches('/').to_owned();
    let key = "yarn.resourcemanager.webapp.https.address";
    let pair = format!("yarn.resourcemanager.ha.rm-ids=a,b;{key}.a=127.0.0.1:{standby};{key}.b={active}");
    let trusting = format!("{};sslTrustStore={path}/ca.pem?{pair}", hive.url);
    let top = |url: &str, ticket: &str| {
        let mut command = support::command(&["top", "--once", "--format", "json", "-u", url]);
        support::finish(command.env("KRB5_CONFIG", dir.join("krb5.conf")).env("KRB5CCNAME", dir.join(ticket)), b"")
            .json()
    };
    let awaited = |user: &str, holds: &dyn Fn(&Value) -> bool| {
        eventually(user, || {
            let report = top(&trusting, "ticket");
            println!("{}\n{}", report["sources"], report["queries"]);
            list(&report["queries"]).iter().any(|query| query["user"] == user && holds(query))
        })
    };
    let hog = Client::start(&hive, "hog", &napping(9, "40"));
    awaited("hog", &|own| own["cause"] == "healthy" && own["vertices"][1]["running"] == 3);
    let waiter = Client::start(&hive, "waiter", "SELECT max(id + 1) FROM visits");
    awaited("waiter", &|own| own["cause"] == "queue-full" && own["evidence"].to_string().contains("hog holds"));
    for (url, ticket, lack) in [(&trusting, "none", "kinit"), (&hive.url, "ticket", "certificate")] {
        let report = top(url, ticket);
        assert!(report["sources"].to_string().contains(lack) && list(&report["queries"]).len() == 2, "{report:#}");
    }

    drop((waiter, hog));
    let state: Value = serde_json::from_slice(&std::fs::read(hive.dir.join("sandbox.json")).unwrap()).unwrap();
    support::signal(state["cluster"]["pids"][0].as_u64().unwrap() as u32, "TERM");
    let _stranded = Client::start(&hive, "stranded", "SELECT max(id + 2) FROM visits");
    awaited("stranded", &|own| own["cause"] == "no-nodes");
}

/// A second ResourceManager that is never made active, and the port of its web pages.
fn standby_of(hive: &Sandbox, dir: &std::path::Path, java: &str) -> (Service, u16) {
    let (home, port) = (hive.dir.display(), free_port());
    let addresses = [("webapp.https.address", port), ("admin.address", free_port()), ("address", free_port())];
    let own = addresses.map(|(key, port)| format!("-Dyarn.resourcemanager.{key}.a=127.0.0.1:{port}")).join(" ");
    let pair = [
        "ha.enabled=true",
        "ha.automatic-failover.enabled=false",
        "ha.rm-ids=a,b",
        "ha.id=a",
        "hostname.a=127.0.0.1",
        "hostname.b=127.0.0.1",
    ];
    let pair = pair.map(|setting| format!("-Dyarn.resourcemanager.{setting}")).join(" ");
    let (jars, unused) = (dirs::cache_dir().unwrap().join("hivetune/hadoop-3.3.6/lib/*"), free_port());
    let command = format!(
        "java {java} --add-opens=java.base/java.lang=ALL-UNNAMED -cp '{home}/conf:{home}/cluster:{}' \
         org.apache.hadoop.yarn.server.resourcemanager.ResourceManager {pair} {own} -Dyarn.resourcemanager.admin.address.b=127.0.0.1:{unused}",
        jars.display()
    );
    (Service::start(dir, &command, port), port)
}
