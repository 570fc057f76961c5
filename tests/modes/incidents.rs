//! Each way for a query to be stuck, made for real.

use serde_json::Value;

use crate::support::client::Client;
use crate::support::proxy::{Fault, Proxy};
use crate::support::sandbox::{Sandbox, is_hive_3};
use crate::support::services::sandbox;
use crate::support::terminal::Terminal;
use crate::support::{eventually, list};

fn top(hive: &Sandbox) -> Value {
    hive.run("top", &["--once", "--format", "json"]).json()
}

#[track_caller]
fn await_verdict(hive: &Sandbox, user: &str, verdict: &str) -> Value {
    let mut found = None;
    eventually(&format!("{user} as {verdict}"), || {
        found = list(&top(hive)["queries"])
            .iter()
            .find(|query| query["user"] == user && query["verdict"] == verdict)
            .cloned();
        found.is_some()
    });
    found.unwrap()
}

/// It naps for each row while a property of the server says so: in local mode a killed query's task runs on.
const SLOW: &str = "SELECT max(reflect('java.lang.Thread', 'sleep', CAST(reflect('java.lang.System', 'getProperty', 'nap', CAST(i AS string)) AS bigint))) FROM numbers";

#[test]
#[ignore = "starts a Hive of its own"]
fn each_incident_gets_its_verdict() {
    let pool_of_one = ["default.queues=default", "sessions.per.default.queue=1", "initialize.default.sessions=true"];
    let mut settings = pool_of_one.map(|setting| format!("hive.server2.tez.{setting}")).to_vec();
    settings.push("hive.vectorized.execution.enabled=false".to_owned());
    let (hive, dir) = (sandbox(&[], &settings), tempfile::tempdir().unwrap());
    hive.sql(
        "CREATE TABLE numbers AS SELECT pos AS i FROM (SELECT posexplode(split(space(2999), ' '))) s;
              CREATE TABLE guarded (s string) STORED AS ORC TBLPROPERTIES ('transactional'='true')",
    );
    assert!(hive.run("top", &["--once"]).out.starts_with("Nothing is running"));
    let blind = hive
        .run("top", &["--once", "--web-ui", &format!("http://127.0.0.1:{}", crate::support::services::free_port())]);
    assert!(blind.code == 2 && blind.out.starts_with("What is running is not known"), "{blind:?}");

    {
        let _reader = Client::start(&hive, "reader", "SELECT i, space(500) FROM numbers");
        await_verdict(&hive, "reader", "unclosed");
    }

    hive.sql("SET system:nap=100");
    let _writer = Client::start(&hive, "writer", &format!("INSERT OVERWRITE TABLE guarded {SLOW}"));
    let writer = await_verdict(&hive, "writer", "running");
    let mut blocked =
        Client::start(&hive, "blocked", "ALTER TABLE guarded SET TBLPROPERTIES ('db.password'='hunter2')");
    let waiting = await_verdict(&hive, "blocked", "lock-wait");
    assert_eq!(waiting["blocked_by"], writer["id"]);
    assert!(
        waiting["sql"].to_string().contains("'db.password'='hidden'") && !top(&hive).to_string().contains("hunter2")
    );
    assert!(waiting["evidence"].to_string().contains("on default.guarded: writer at 127.0.0.1"), "{waiting:#}");
    // Planning takes no locks, so it neither waits here nor leaves a gap.
    let planned = hive.run("check", &["--format", "json", "-e", "SELECT max(s) FROM guarded WHERE s > ''"]).json();
    assert_eq!(
        (list(&planned["queries"][0]["gaps"]).len(), &planned["tables"][0]["name"]),
        (0, &"default.guarded".into())
    );
    let mut queued = Client::start(&hive, "queued", "SELECT sum(i) FROM numbers");
    await_verdict(&hive, "queued", "resource-wait");

    let mut terminal = Terminal::start(dir.path(), &["top", "-u", &hive.url, "-n", "stranger"], &[]);
    terminal.see("[blocks 1] INSERT").press("s").see("Saved hivetune-top-");
    // Without an authorizer, Hive 3 lets anyone kill.
    if !is_hive_3() {
        terminal.press("K").see("Run KILL QUERY").press("y").see("you may not kill it");
    }
    terminal
        .press("\r")
        .see("database and settings are unknown")
        .press("\r")
        .see("revision 1 of 1")
        .press("q")
        .see("[blocks 1] INSERT");
    terminal.press("q").assert_ends_restored();
    let mut terminal = Terminal::start(dir.path(), &["top", "-u", &hive.url, "-n", "writer"], &[]);
    terminal.see("[blocks 1] INSERT").press("K").see("Run KILL QUERY").press("y").see("Killing");
    hive.sql("SET system:nap=0");
    let screen = terminal.see("Killed: it no longer runs").screen();
    assert!(
        !screen.lines().any(|row| row.contains("RUNNING") && (row.contains("INSERT") || row.contains("KILL"))),
        "{screen}"
    );
    assert!(blocked.succeeds() && queued.succeeds());

    // A kill goes through although its connection breaks at once.
    hive.sql("SET system:nap=100");
    let mut doomed = Client::start(&hive, "doomed", SLOW);
    let kill = format!("KILL QUERY '{}'", await_verdict(&hive, "doomed", "running")["id"].as_str().unwrap());
    let _killer = Client::start_at(&Proxy::start(&hive.url, Fault::Cut, 2).url, "doomed", &kill);
    assert!(!doomed.succeeds());
    hive.sql("SET system:nap=0");

    hive.sql("SET system:nap=100");
    let _analyst = Client::start(&hive, "analyst", &format!("EXPLAIN ANALYZE {SLOW}"));
    let holder = await_verdict(&hive, "analyst", "compiling");
    let _bystander = Client::start(&hive, "bystander", "SHOW TABLES");
    assert_eq!(await_verdict(&hive, "bystander", "compile-lock-wait")["blocked_by"], holder["id"]);
    assert!(top(&hive)["sources"].to_string().contains("blocked: SHOW"));
    let mut checking = Terminal::start(dir.path(), &["check", "-u", &hive.url, "-n", "checker", "-e", "SELECT 1"], &[]);
    checking.see("Waiting for the server's compile lock, which analyst at").signal("KILL").wait();
    let mut workbench = Terminal::start(dir.path(), &["-u", &hive.url, "-e", "SELECT 1"], &[]);
    workbench.see("compile-lock-wait").see("analyst at 127.0.0.1");
    terminal.see("] EXPLAIN ANALY").press("kkkkK").until("whom to contact", |terminal| {
        let words = terminal.screen().split_whitespace().collect::<Vec<_>>().join(" ");
        words.contains("that this query holds; contact analyst at 127.0.0.1")
    });
    // By now the live list has looked many times over, and `--once` has come and gone.
    let waiters = |user: &str| list(&top(&hive)["queries"]).iter().filter(|query| query["user"] == user).count();
    assert!(waiters("writer") <= 1);
    eventually("the workbench's statement alone", || waiters("anonymous") == 1);
    hive.sql("SET system:nap=0");
}
