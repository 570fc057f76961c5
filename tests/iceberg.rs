//! Iceberg tables on a real Hive 4. Its handler is not on Maven Central, so `HIVETUNE_TEST_ICEBERG` has to name the
//! `hive-iceberg-handler` jar of a Hive 4.0.1.

mod support;

use std::fs;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use support::sandbox::Sandbox;
use support::{eventually, in_project, list};

/// Sixty days of 50 rows. Each write to `churned` adds a snapshot, and each of its ten deletes a delete file.
fn tables() -> String {
    let rows = "SELECT pos AS id, pos % 7 AS k, CAST(from_unixtime(1788220800 + pos * 1728) AS timestamp) AS ts \
        FROM (SELECT posexplode(split(space(2999), ' '))) s";
    let table = |name: &str, spec: &str| {
        format!(
            "DROP TABLE IF EXISTS {name}; CREATE EXTERNAL TABLE {name} (id bigint, k int, ts timestamp) {spec} STORED BY ICEBERG \
             TBLPROPERTIES ('format-version'='2', 'external.table.purge'='true', 'history.expire.max-snapshot-age-ms'='1'); INSERT INTO {name} {rows};"
        )
    };
    let deletes: String = (0..10).map(|id| format!("DELETE FROM churned WHERE id = {id};")).collect();
    let writes = "SET hive.stats.autogather=false; SET hive.stats.column.autogather=false;".to_owned()
        + &"INSERT INTO churned VALUES (9, 9, NULL);".repeat(101);
    [table("daily", "PARTITIONED BY SPEC (day(ts))"), table("flat", ""), table("churned", ""), deletes, writes].concat()
}

fn hive() -> MutexGuard<'static, LazyLock<Sandbox>> {
    static HIVE: Mutex<LazyLock<Sandbox>> = Mutex::new(LazyLock::new(|| {
        let jar = std::env::var("HIVETUNE_TEST_ICEBERG").expect("HIVETUNE_TEST_ICEBERG names the handler's jar");
        let java = support::quick::java_options();
        let mut sandbox = Sandbox::temporary(&[("JAVA_TOOL_OPTIONS", &java)]);
        support::quick::install(&mut sandbox);
        fs::create_dir(sandbox.dir.join("lib"))
            .and_then(|()| fs::copy(jar, sandbox.dir.join("lib/iceberg.jar")))
            .unwrap();
        let worker = ["hive.compactor.worker.threads=1", "hive.metastore.runworker.in=hs2"];
        let settings =
            support::quick::SETTINGS.iter().chain(&worker).map(|setting| setting.to_string()).collect::<Vec<_>>();
        sandbox.launch(&support::services::options(&[], &settings));
        sandbox.sql(&tables());
        sandbox
    }));
    HIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn check(hive: &Sandbox, sql: &str, flags: &[&str]) -> Value {
    hive.run("check", &[&["--format", "json", "--min-bytes", "0", "-e", sql], flags].concat()).json()["queries"][0]
        .take()
}

fn finding<'a>(query: &'a Value, rule: &str) -> Option<&'a Value> {
    list(&query["findings"]).iter().find(|own| own["rule"] == rule)
}

fn rows_scanned(query: &Value) -> &Value {
    &list(&query["plan"]["operators"]).iter().find(|own| own["kind"] == "table_scan").unwrap()["actual_rows"]
}

const HIDDEN: &str =
    "SELECT k, count(*) AS n FROM daily WHERE to_date(ts) BETWEEN '2026-09-06' AND '2026-09-07' GROUP BY k";
const CHURNED: &str = "SELECT k, count(*) AS n FROM churned GROUP BY k";

#[test]
#[ignore = "needs Iceberg's handler"]
fn a_filter_under_a_function_gets_bounds_that_prune_and_the_proof_reads_one_snapshot() {
    let (hive, dir) = (hive(), tempfile::tempdir().unwrap());
    let before = check(&hive, HIDDEN, &["--analyze", "--probe", "--max-probe-bytes", "10KB"]);
    assert!(
        before["scans"][0]["files"] == 60 && before["gaps"].to_string().contains("--max-probe-bytes"),
        "{before:#}"
    );
    let fixed = finding(&before, "iceberg-pruning").unwrap()["fixes"][0]["script"].as_str().unwrap();
    let after = check(&hive, fixed, &["--analyze"]);
    assert_eq!(
        json!([rows_scanned(&before), rows_scanned(&after), finding(&after, "iceberg-pruning")]),
        json!([3000, 100, null])
    );

    let paths = [("old", HIDDEN), ("new", fixed), ("log", "")].map(|(name, sql)| {
        fs::write(dir.path().join(name), sql).unwrap();
        dir.path().join(name).display().to_string()
    });
    let verified = hive
        .run(
            "verify",
            &[
                "--format",
                "json",
                "--budget",
                "0",
                "--made-up-tables",
                "4",
                "--debug-log",
                &paths[2],
                &paths[0],
                &paths[1],
            ],
        )
        .json();
    assert!(verified["verdict"] == "same" && verified["counterexample"].is_null(), "{verified:#}");
    let log = fs::read_to_string(&paths[2]).unwrap();
    let runs = log.lines().filter(|line| line.contains("sent SELECT k") && line.contains("FROM daily"));
    let pins =
        runs.map(|line| line.split_once("FOR SYSTEM_VERSION AS OF ").unwrap().1.split(' ').next()).collect::<Vec<_>>();
    assert!(pins.len() == 2 && pins[0] == pins[1], "{log}");
}

#[test]
#[ignore = "needs Iceberg's handler"]
fn each_statement_of_upkeep_removes_its_finding_and_keeps_the_rows() {
    let hive = hive();
    let (before, rows) = (check(&hive, CHURNED, &[]), hive.sql(&format!("{CHURNED} ORDER BY k")));
    let statement = |rule| finding(&before, rule).unwrap()["fixes"][0]["statements"][0].as_str().unwrap();
    // Nothing else writes here, so Hive's compaction can stand in for Spark's.
    assert!(
        ["small-files", "iceberg-delete-files"]
            .iter()
            .all(|rule| finding(&before, rule).unwrap()["fixes"][0]["script"].is_null())
    );
    hive.sql(&format!("{}; ALTER TABLE churned COMPACT 'major'", statement("iceberg-snapshots")));
    eventually("the compaction", || finding(&check(&hive, CHURNED, &[]), "small-files").is_none());
    let health = &hive.run("table", &["--format", "json", "churned"]).json()["health"];
    assert_eq!(json!([health["delete_files"], health["rows"]]), json!([0, 3091]));
    assert!(
        health["snapshots"].as_u64() <= Some(102) && hive.sql(&format!("{CHURNED} ORDER BY k")) == rows,
        "{health:#}"
    );
}

#[test]
#[ignore = "needs Iceberg's handler"]
fn a_proposed_spec_is_taken_in_place_and_prunes() {
    let (hive, dir) = (hive(), tempfile::tempdir().unwrap());
    fs::write(dir.path().join("day.sql"), HIDDEN.replace("daily", "flat")).unwrap();
    let arguments =
        ["--format", "json", "flat", "--target-partition-bytes", "8KB", "--queries", dir.path().to_str().unwrap()];
    let layout = &hive.run("table", &arguments).json()["layout"];
    let script = layout["script"].as_str().unwrap();
    assert!(script.contains("SET PARTITION SPEC (month(ts))") && layout["table"] == "default.flat", "{layout:#}");
    assert!(!script.contains("COMPACT"));
    hive.sql(&format!("{script} ALTER TABLE flat COMPACT 'major'"));
    eventually("the compaction", || hive.run("table", &arguments[..3]).json()["health"]["files"] == 2);
    assert_eq!(rows_scanned(&check(&hive, layout["queries"][0]["script"].as_str().unwrap(), &["--analyze"])), 1500);
}

#[test]
#[ignore = "it writes the fixtures"]
fn a_record_of_the_cases() {
    let hive = hive();
    let bare = "SELECT k, count(*) AS n FROM daily WHERE ts >= '2026-09-06' AND year(ts) = 2026 GROUP BY k";
    let cases = [
        ("iceberg-pruning.fires.function", HIDDEN),
        ("iceberg-pruning.fires.format", "SELECT count(*) FROM daily WHERE date_format(ts, 'yyyy-MM') = '2026-09'"),
        ("iceberg-pruning.fires.unfiltered", "SELECT max(id + 1) FROM daily"),
        ("iceberg-pruning.quiet.bare", bare),
        ("iceberg-delete-files.fires.churned", CHURNED),
        ("iceberg-delete-files.quiet.none", bare),
        ("iceberg-snapshots.fires.churned", CHURNED),
        ("iceberg-snapshots.quiet.one", bare),
    ];
    let of_this_machine = regex::Regex::new(r"file:/+tmp/hivetune-\d+/[0-9a-f]+").unwrap();
    for (name, sql) in cases {
        let path = in_project(&format!("tests/fixtures/cases/{name}.json"));
        check(&hive, sql, &["--save-case", path.to_str().unwrap()]);
        fs::write(&path, of_this_machine.replace_all(&fs::read_to_string(&path).unwrap(), "file:/sandbox").as_bytes())
            .unwrap();
    }
}
