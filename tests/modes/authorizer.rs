//! A user who may only SELECT, under SQL standard authorization and its whitelist.

use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;
use crate::support::services::{options, sandbox};
use crate::support::{Outcome, list};

const TABLES: &str = "
    SET hive.exec.dynamic.partition.mode=nonstrict; SET hive.stats.column.autogather=false;
    CREATE TABLE pairs (k int, v int) PARTITIONED BY (p int) STORED AS ORC;
    INSERT INTO pairs PARTITION (p) SELECT if(pos < 300, 0, pos), pos, pos % 3 FROM (SELECT posexplode(split(space(599), ' '))) s;
    CREATE TABLE written (k int) CLUSTERED BY (k) INTO 2 BUCKETS STORED AS ORC TBLPROPERTIES ('transactional'='true');
    INSERT INTO written VALUES (0), (1);
    CREATE TABLE secret (k int) STORED AS ORC; CREATE VIEW told AS SELECT k FROM secret;
    GRANT SELECT ON pairs TO USER reader; GRANT SELECT ON written TO USER reader; GRANT SELECT ON told TO USER reader";
const QUERY: &str = "SELECT a.k, count(*) AS n FROM pairs a JOIN written w ON a.k = w.k GROUP BY a.k";

fn guarded(more: &[&str]) -> Vec<String> {
    let security = "org.apache.hadoop.hive.ql.security";
    let own = [
        "hive.security.authorization.enabled=true".to_owned(),
        format!(
            "hive.security.authorization.manager={security}.authorization.plugin.sqlstd.SQLStdHiveAuthorizerFactory"
        ),
        format!("hive.security.authenticator.manager={security}.SessionStateUserAuthenticator"),
    ];
    own.into_iter().chain(more.iter().map(|setting| setting.to_string())).collect()
}

/// What a command gave, and the first words of each statement of it that failed.
fn as_reader(hive: &Sandbox, command: &str, arguments: &[&str]) -> (Outcome, Vec<String>) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let outcome =
        hive.run(command, &[&["-n", "reader", "--debug-log", log.path().to_str().unwrap()], arguments].concat());
    let log = fs::read_to_string(log.path()).unwrap();
    let before_failures = log.split(" failed after ").collect_vec();
    let statement = |before: &&str| before.rsplit_once(" sent ").unwrap().1.split_whitespace().take(2).join(" ");
    let denied = before_failures[..before_failures.len() - 1].iter().map(statement).collect_vec();
    assert!(denied.iter().all_unique(), "{command} was denied twice: {denied:?}");
    (outcome, denied)
}

fn check(hive: &Sandbox, flags: &[&str], sql: &str) -> (Value, Vec<String>) {
    let (outcome, denied) =
        as_reader(hive, "check", &[&["--min-bytes", "0", "--format", "json", "-e", sql], flags].concat());
    (outcome.json()["queries"][0].clone(), denied)
}

#[test]
#[ignore = "starts a Hive of its own"]
fn a_reader_gets_everything_and_is_denied_each_kind_of_statement_once() {
    let mut hive = sandbox(&[], &guarded(&[]));
    assert_eq!(hive.run("sql", &["-n", "owner", "-e", TABLES]).code, 0);
    // These make one write look like many.
    let folder = hive.dir.join("warehouse/written");
    let delta = fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    (0..40).for_each(|number| fs::write(delta.join(format!("_part{number}")), "x").unwrap());
    hive.run("sql", &["-n", "reader", "-e", "SELECT * FROM secret"]).assert_fails_with("Permission denied");

    let (query, denied) = check(&hive, &["--analyze", "--probe"], QUERY);
    assert_eq!(json!([query["run"]["rows"], query["hot_keys"][0]["rows"]]), json!([1, 300]), "{query:#}");
    assert!(denied.contains(&"dfs -ls".to_owned()), "{denied:?}");
    let gap = "unregistered partitions of default.pairs: not checked, because the server refuses dfs";
    assert!(list(&query["gaps"]).contains(&json!(gap)), "{:#}", query["gaps"]);
    let deltas = list(&query["findings"]).iter().find(|own| own["rule"] == "acid-deltas").unwrap();
    assert!(deltas["severity"] == "low" && deltas["message"].to_string().contains("may be deltas"), "{deltas:#}");

    let (told, _) = as_reader(&hive, "check", &["-e", "SELECT count(*) FROM told; SELECT max(k) FROM told"]);
    assert!(
        told.out.contains("secret could not be described")
            && told.out.matches("Planning takes table locks").count() == 1,
        "{told:?}"
    );
    let (write, _) = check(&hive, &[], "INSERT INTO written SELECT k FROM pairs WHERE v > 5");
    assert!(
        write["scans"][0]["partitions_read"] == 3 && write["gaps"].to_string().contains("only its SELECT"),
        "{write:#}"
    );

    let slow = "SET hive.map.aggr=false; SELECT k, count(*) AS n FROM pairs GROUP BY k";
    let (tuned, _) =
        as_reader(&hive, "tune", &["--min-bytes", "0", "--made-up-tables", "2", "--allow-maintenance", "-e", slow]);
    assert!(tuned.code < 2 && tuned.out.contains("same rows (301)"), "{tuned:?}");
    let dir = tempfile::tempdir().unwrap();
    let [old, new] =
        [("old", QUERY.to_owned()), ("new", QUERY.replace("GROUP", "WHERE w.k < 5 GROUP"))].map(|(name, sql)| {
            fs::write(dir.path().join(name), sql).unwrap();
            dir.path().join(name).display().to_string()
        });
    let verified =
        as_reader(&hive, "verify", &["--format", "json", "--budget", "0", "--made-up-tables", "4", &old, &new])
            .0
            .json();
    assert!(verified["verdict"] == "same-today" && verified["counterexample"].is_object(), "{verified:#}");
    assert!(as_reader(&hive, "table", &["pairs"]).0.out.contains("Not checked, because the server refuses dfs"));
    assert_eq!(as_reader(&hive, "top", &["--once", "--format", "json"]).0.json()["locks"], json!([]));

    // A site's own list, with hardly any of the settings that we send.
    let own_list = [
        "hive.security.authorization.sqlstd.confwhitelist=hive\\.tez\\..*",
        "hive.query.results.cache.enabled=false",
        "hive.compute.query.using.stats=false",
    ];
    hive.restart(&options(&[], &guarded(&own_list)));
    let (query, _) = check(&hive, &["--analyze", "--probe"], QUERY);
    assert!(
        query["hot_keys"][0]["rows"] == 300
            && query["refused_settings"].to_string().contains("hive.variable.substitute"),
        "{query:#}"
    );
}
