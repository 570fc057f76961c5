//! Scripts of many steps: planned with nothing written, measured on temporary tables, tuned and proven.

use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::hive::{Hive, hive};
use crate::support::terminal::Terminal;
use crate::support::{in_project, list};

const VARIABLES: [&str; 4] = ["-d", "most=30", "--define", "day=2026-03-26"];

fn script(name: &str) -> String {
    in_project(&format!("tests/fixtures/scripts/{name}.sql")).display().to_string()
}

/// Every table and view, with what the metastore says of one that the scripts write.
fn metastore(hive: &Hive) -> Vec<String> {
    [hive.sql("SHOW TABLES"), hive.sql("DESCRIBE FORMATTED stale")].concat()
}

fn rules(query: &Value) -> Vec<&str> {
    list(&query["findings"]).iter().filter_map(|finding| finding["rule"].as_str()).collect()
}

#[test]
fn every_step_is_planned_against_what_its_inputs_would_hold() {
    let (hive, traps) = (hive(), script("traps"));
    hive.sql("CREATE TABLE IF NOT EXISTS stale (old string)");
    let before = metastore(&hive);
    hive.run("check", &[&traps]).assert_fails_with("{{ most }}, $day have no value");
    let report = hive.run("check", &[&["--format", "json", &traps], &VARIABLES[..]].concat()).json();
    let written =
        list(&report["queries"]).iter().map(|query| list(&query["writes"]).iter().flat_map(Value::as_str).join(" "));
    assert_eq!(written.collect_vec(), ["t.stale", "t.low t.high", "t.low", "t.high", "t.kept", "t.kept", "t.kept", ""]);
    assert!(report["queries"][0]["gaps"][0].as_str().unwrap().contains("absent.jar"), "{report:#}");
    assert_eq!(report["pipelines"][0]["steps"][7]["fed_by"], json!([2, 4, 5, 6, 7]));

    // The real run goes into another database. Each table that it leaves has the rows that the steps' stand-ins give.
    let (dir, tables) = (tempfile::tempdir().unwrap(), ["stale", "lower_half", "high", "kept"]);
    let text = fs::read_to_string(&traps).unwrap().replace("traps-setup.sql", &script("traps-setup"));
    let real =
        text.replace("ADD JAR absent.jar;", "").replace("FROM dim", "FROM t.dim").replace("FROM daily", "FROM t.daily");
    fs::write(
        dir.path().join("real.sql"),
        format!("DROP DATABASE IF EXISTS really CASCADE; CREATE DATABASE really; USE really;\n{real}"),
    )
    .unwrap();
    let ran = hive.run("sql", &[&[dir.path().join("real.sql").to_str().unwrap()], &VARIABLES[..]].concat());
    assert!(
        ran.code == 0 && ran.err.contains("real.sql:22: MERGE INTO kept") && ran.err.contains("done in"),
        "{ran:?}"
    );
    let each = |statement: &dyn Fn(&str) -> String| tables.map(statement).concat();
    let steps = &text[..text.find("SELECT n, count(*)").unwrap()];
    let reading = |database: &str| format!("{steps}{}", each(&|own| format!("SELECT * FROM {database}{own};")));
    let (old, new) = (reading(""), reading("really."));
    let modelled = hive.verify(&old, &new, &VARIABLES);
    assert!(modelled["reason"].as_str().unwrap().contains("reaches across steps"), "{modelled:#}");
    let [old, new] = [old, new].map(|script| script.replace("ADD JAR absent.jar;", ""));
    let replayed = hive.verify(&old, &new, &[&["--scratch-db", "really", "--budget", "0"], &VARIABLES[..]].concat());
    assert!(replayed["verdict"] == "same" && list(&replayed["queries"]).len() == 4, "{replayed:#}");
    assert_eq!(metastore(&hive), before);
    hive.assert_no_session_left();
}

#[test]
fn a_wasteful_script_loses_its_waste_and_leaves_the_same_tables() {
    let (hive, wasteful) = (hive(), script("wasteful"));
    let tuned = hive
        .run(
            "tune",
            &["--format", "json", "--allow-temporary", "--allow-conditional", "--made-up-tables", "0", &wasteful],
        )
        .json();
    let kept = list(&tuned["across"])
        .iter()
        .filter(|step| step["outcome"] == "kept")
        .filter_map(|step| step["rule"].as_str())
        .collect_vec();
    assert!(
        ["step-unused", "filter-late", "column-unused", "staging-sort"].iter().all(|rule| kept.contains(rule)),
        "{tuned:#}"
    );
    assert!(
        tuned["proof"]["verdict"] == "same-rows" && !list(&tuned["proof"]["seconds_after"]).is_empty(),
        "{tuned:#}"
    );
    assert!(!hive.sql("SHOW TABLES").iter().any(|table| table.contains("stg_") || table == "by_kind"));
    let left_by = |script: &str| {
        hive.sql(script);
        let rows = ["by_kind", "widest"].map(|table| hive.rows(&format!("SELECT * FROM {table}")));
        hive.sql("DROP TABLE by_kind; DROP TABLE widest");
        rows
    };
    assert_eq!(left_by(&fs::read_to_string(wasteful).unwrap()), left_by(tuned["script"].as_str().unwrap()));
}

#[test]
fn a_table_that_differs_or_is_missing_makes_two_scripts_differ() {
    let hive = hive();
    let old = "CREATE TEMPORARY TABLE s AS SELECT k, kind FROM dim WHERE k < 50; CREATE TABLE made AS SELECT kind, count(*) AS n FROM s GROUP BY kind";
    let changed = hive.verify(old, &old.replace("< 50", "< 51"), &[]);
    assert_eq!(json!([changed["verdict"], changed["tables"][0]["name"]]), json!(["different", "t.made"]));
    assert_eq!(
        hive.verify(old, &old.replace(" made ", " other "), &[])["reason"],
        "different rows: only the old script leaves t.made"
    );
}

#[test]
fn a_bad_step_stops_no_other_and_a_setting_is_one_finding() {
    let hive = hive();
    let script = "SET hive.map.aggr=false;\nCREATE VIEW per_k AS SELECT k, count(*) AS n FROM daily GROUP BY k;\nSELECT nope FROM dim;\n\
        CREATE TABLE staged (k int, n bigint);\nINSERT INTO staged SELECT * FROM per_k;\nSELECT kind, count(*) FROM dim GROUP BY kind";
    let outcome = hive.run("check", &["--format", "json", "--min-bytes", "0", "-e", script]);
    let report: Value = serde_json::from_str(&outcome.out).unwrap();
    let all = list(&report["queries"]).iter().flat_map(rules).collect_vec();
    assert!(outcome.code == 2 && report["errors"][0].as_str().unwrap().contains("line 3, column 8"), "{report:#}");
    assert!(
        all.contains(&"partition-filter-missing") && all.iter().filter(|rule| **rule == "harmful-setting").count() == 1,
        "{all:?}"
    );

    hive.sql("CREATE TABLE IF NOT EXISTS exported (k int, n bigint)");
    let single = hive.check(
        "SET mapred.reduce.tasks=1; INSERT OVERWRITE TABLE exported SELECT k, count(*) FROM fact GROUP BY k",
        &[],
    );
    assert!(
        single.assert_no("harmful-setting").finding("too-few-reducers")["fixes"][0]["note"]
            .as_str()
            .unwrap()
            .contains("several files")
    );
}

#[test]
fn a_change_of_rows_gets_the_fixes_of_its_select() {
    let hive = hive();
    hive.sql("CREATE TABLE IF NOT EXISTS merged (id int, k int) STORED AS ORC TBLPROPERTIES ('transactional'='true')");
    let recent = "SELECT id, k FROM daily WHERE to_date(ts) = '2026-03-28'";
    for change in [
        format!("MERGE INTO merged USING ({recent}) d ON merged.id = d.id WHEN MATCHED THEN UPDATE SET k = d.k"),
        format!("UPDATE merged SET k = 0 WHERE id IN (SELECT id FROM ({recent}) d)"),
        format!("DELETE FROM merged WHERE id IN (SELECT id FROM ({recent}) d)"),
    ] {
        let fixed = hive.check(&change, &[]).fixed("partition-filter-derived");
        assert!(fixed.contains(&change[..16]) && hive.check(&fixed, &[]).partitions_read() < 10, "{fixed}");
    }
}

#[test]
fn the_workbench_measures_the_steps_and_proves_a_fix_across_them() {
    let (hive, dir) = (hive(), tempfile::tempdir().unwrap());
    let script =
        "CREATE TEMPORARY TABLE s STORED AS ORC AS SELECT k, id FROM fact;\nSELECT max(id) AS m FROM s WHERE k = 3;\n";
    fs::write(dir.path().join("job.sql"), script).unwrap();
    let mut terminal =
        Terminal::start(dir.path(), &["-u", &hive.url, "--min-bytes", "0", "--made-up-tables", "0", "job.sql"], &[]);
    terminal
        .see("filtered only after")
        .press("P")
        .see("1:s")
        .press("a")
        .see("Run and time every step?")
        .press("y")
        .see("Measured.")
        .see("%");
    terminal.press("\r").see("f fix").press("f").see("WHERE k = 3").press("\r").see("Applied");
    terminal.press("v").see("t proves any change").press("t").see("same rows (1)");
    terminal.paste("Error: Error while processing statement: FAILED: Execution Error, return code 2 from a.b.TezTask. Too many counters: 1201 max=1200");
    terminal.see("The job has too many counters").signal("TERM").assert_ends_restored();
}
