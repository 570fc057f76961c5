//! Two servers behind ZooKeeper, and what happens when one dies.

use hiveserver2_thrift::Session;

use crate::support::sandbox::class_path;
use crate::support::services::{Service, assert_is, free_port, options, sandbox, who};
use crate::support::terminal::Terminal;
use crate::support::{self, eventually, list, run};

#[test]
#[ignore = "starts ZooKeeper and two Hives"]
fn servers_are_found_failed_over_and_reconnected() {
    // This also fetches the jars, among which is ZooKeeper.
    let mut first = sandbox(&["--auth", "none"], &[]);
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    std::fs::write(
        dir.path().join("zoo.cfg"),
        format!("dataDir=./data\nclientPort={port}\nclientPortAddress=127.0.0.1\nadmin.enableServer=false\n"),
    )
    .unwrap();

    let _zookeeper = Service::start(
        dir.path(),
        &format!("java -cp '{}' org.apache.zookeeper.server.ZooKeeperServerMain zoo.cfg", class_path()),
        port,
    );
    let url = format!(
        "jdbc:hive2://127.0.0.1:{},127.0.0.1:{port}/;serviceDiscoveryMode=zooKeeper;zooKeeperNamespace=hiveserver2",
        free_port()
    );
    eventually("an empty ZooKeeper", || who(&url, &[], &[]).err.contains("no HiveServer2 is registered"));

    let settings = [
        "hive.server2.support.dynamic.service.discovery=true".to_owned(),
        format!("hive.zookeeper.quorum=127.0.0.1:{port}"),
        "hive.zookeeper.kerberos.enabled=false".to_owned(),
    ];
    first.restart(&options(&["--auth", "none"], &settings));
    let second = sandbox(&["--auth", "none", "--http"], &settings);
    // Over HTTP no socket ends a session whose opening failed.
    let init = dir.path().join("init.sql");
    std::fs::write(&init, "USE nowhere").unwrap();
    second.run("check", &["-i", init.to_str().unwrap(), "-e", "SELECT 1"]).assert_fails_with("init file failed");
    second.assert_no_session_left();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let second = runtime.block_on(async {
        drop(Session::connect(&second.url.parse().unwrap()).await.unwrap());
        // The runtime has to go on meanwhile.
        tokio::task::spawn_blocking(move || {
            second.assert_no_session_left();
            second
        })
        .await
        .unwrap()
    });
    let lists = || {
        list(&run(&["top", "--once", "--format", "json", "-u", &url]).json()["sources"])
            .iter()
            .filter(|source| source["name"].as_str().unwrap().starts_with("queries"))
            .map(|source| source["trouble"].is_null())
            .collect::<Vec<_>>()
    };
    eventually("both servers", || lists() == [true, true]);

    first.sql("CREATE DATABASE kept; CREATE TABLE kept.here (k int)");
    let mut terminal = Terminal::start(
        dir.path(),
        &["-u", &first.url, "-e", "USE kept; SET hive.execution.engine=mr; SELECT max(k + 1) FROM here"],
        &[],
    );
    terminal.see("revision 1 of 1");
    // Killed, it stays registered for a while.
    support::signal(first.status("process").parse().unwrap(), "KILL");
    eventually("the server end", || first.control(&["status"]).code == 1);
    (0..6).for_each(|_| assert_is(who(&url, &["-n", "heidi"], &[]), "heidi"));
    assert_eq!(lists().iter().filter(|&&read| read).count(), 1);
    terminal.press("p").see("cannot reach").press("1").see("FROM here");
    drop(second);
    first.restart(&options(&["--auth", "none"], &settings));
    terminal.press("\x1b[15~").see("Planned again");
}
