//! What a proof may write and what `tune` may keep: scratch tables, consent, and the bounds on their cost.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::hive::hive;
use crate::support::terminal::Terminal;
use crate::support::{self, eventually, list};

const QUICK: [&str; 6] = ["--format", "json", "--min-bytes", "0", "--made-up-tables", "0"];

#[test]
fn without_leave_a_change_across_steps_is_unknown_and_not_kept() {
    let hive = hive();
    let old =
        "CREATE TEMPORARY TABLE s STORED AS ORC AS SELECT k, name FROM dim; SELECT max(k) AS m FROM s WHERE k < 9";
    let new = old.replace("k, name FROM dim", "k FROM dim");
    let report = hive.verify(old, &new, &[]);
    assert!(
        report["verdict"] == "unknown" && report["reason"].as_str().unwrap().contains("--allow-temporary"),
        "{report:#}"
    );
    assert_eq!(hive.verify(old, &new, &["--allow-temporary", "--budget", "0"])["verdict"], "same");
    assert_eq!(hive.verify(old, &old.replace("k < 9", "k <= 8"), &["--budget", "0"])["verdict"], "same");

    let tuned = hive.run("tune", &[&QUICK[..], &["-e", old]].concat()).json();
    let names_flag = |step: &serde_json::Value| step["summary"].as_str().unwrap().contains("--allow-temporary");
    assert!(
        tuned["script"] == old && !list(&tuned["across"]).is_empty() && list(&tuned["across"]).iter().all(names_flag),
        "{tuned:#}"
    );
}

#[test]
fn a_replay_copies_earlier_rows_compares_failures_and_writes_no_table_of_the_users() {
    let hive = hive();
    hive.sql("CREATE TABLE journal (k int) PARTITIONED BY (dt string) STORED AS ORC; INSERT INTO journal VALUES (1, 'old'), (2, 'new')");
    let state =
        || [hive.sql("SHOW TABLES"), hive.sql("DESCRIBE FORMATTED journal"), hive.rows("SELECT * FROM journal")];
    let (before, verify) =
        (state(), |old: &str, new: &str| hive.verify(old, new, &["--allow-temporary", "--budget", "0"]));
    let old = "INSERT OVERWRITE TABLE journal PARTITION (dt='new') SELECT k FROM dim WHERE k < 3";
    let appended = verify(old, &old.replace("OVERWRITE", "INTO"));
    assert_eq!(json!([appended["verdict"], appended["tables"][0]["name"]]), json!(["different", "t.journal"]));
    let guarded = verify(&format!("SELECT assert_true(count(*) = 0) FROM dim WHERE k = 1; {old}"), old);
    assert!(guarded["reason"].as_str().unwrap().contains("only the old script fails, at line 1"), "{guarded:#}");
    let exported = |test: &str| {
        format!("{old}; LOAD DATA INPATH '/nowhere' INTO TABLE dim; SELECT count(*) FROM dim WHERE {test}")
    };
    assert!(verify(&exported("k < 3"), &exported("k <= 2"))["reason"].as_str().unwrap().contains("LOAD"));
    assert_eq!(state(), before);
    hive.assert_no_session_left();
}

#[test]
fn the_scratch_tables_of_a_killed_proof_go_with_the_next() {
    let (hive, dir) = (hive(), tempfile::tempdir().unwrap());
    hive.sql("DROP DATABASE IF EXISTS spare CASCADE; CREATE DATABASE spare; CREATE TABLE spare.hivetune_notes (a int)");
    let (path, script) = (
        dir.path().join("job.sql"),
        "CREATE TABLE job STORED AS ORC AS SELECT k FROM dim; SELECT max(k) AS m FROM job",
    );
    fs::write(&path, script).unwrap();
    let arguments =
        ["verify", "-u", &hive.url, "--scratch-db", "spare", path.to_str().unwrap(), path.to_str().unwrap()];
    let mut proof = support::command(&arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut left = Vec::new();
    eventually("a scratch table", || {
        support::signal(proof.id(), "STOP");
        left = hive.sql("SHOW TABLES IN spare");
        support::signal(proof.id(), if left.len() > 1 { "KILL" } else { "CONT" });
        left.len() > 1
    });
    proof.wait().unwrap();
    let folder = hive.folder(&format!("spare.{}", left[0]));
    assert_eq!(hive.verify(script, script, &["--scratch-db", "spare", "--budget", "0"])["verdict"], "same");
    assert!(hive.sql("SHOW TABLES IN spare") == ["hivetune_notes"] && !folder.exists(), "{left:?}");
}

#[test]
fn a_dry_run_reads_no_data_and_any_run_has_a_limit() {
    let (hive, log) = (hive(), tempfile::NamedTempFile::new().unwrap());
    let query = "SELECT DISTINCT k, sum(amount) OVER (PARTITION BY k) AS total FROM fact";
    let dry = hive
        .run("tune", &[&QUICK[..], &["--dry-run", "--debug-log", log.path().to_str().unwrap(), "-e", query]].concat())
        .json();
    assert!(
        dry["budget_seconds"] == 1800
            && dry["likely_bytes"].as_u64() > Some(0)
            && !list(&dry["queries"][0]["changes"]).is_empty(),
        "{dry:#}"
    );
    let sent = fs::read_to_string(log).unwrap();
    assert!(
        sent.contains("EXPLAIN")
            && sent.lines().filter(|line| line.contains("FROM")).all(|line| line.contains("EXPLAIN")),
        "{sent}"
    );

    let napping = "SELECT count(reflect('java.lang.Thread', 'sleep', 50L + k % 2)) AS n FROM dim";
    hive.run("check", &["--analyze", "--run-limit", "2s", "-e", napping]).assert_fails_with("--run-limit raises that");
    hive.assert_no_session_left();
}

#[test]
fn made_up_tables_keep_to_declared_keys_and_strict_wants_them_tried() {
    let hive = hive();
    hive.sql(
        "CREATE TABLE members (id int, name string NOT NULL DISABLE RELY, PRIMARY KEY (id) DISABLE RELY) STORED AS ORC TBLPROPERTIES ('transactional'='true');
         INSERT INTO members VALUES (1, 'a'), (2, 'b')",
    );
    let verdict = |table: &str, key: &str, flags: &[&str]| {
        let old = format!("SELECT count(DISTINCT {key}) AS ids, count(name) AS names FROM {table}");
        hive.verify(
            &old,
            &format!("SELECT count(*) AS ids, count(*) AS names FROM {table}"),
            &[&["--budget", "0"], flags].concat(),
        )["verdict"]
            .take()
    };
    let tried = ["--made-up-tables", "12", "--strict"];
    assert_eq!(
        json!([verdict("members", "id", &tried), verdict("dim", "k", &tried), verdict("dim", "k", &["--strict"])]),
        json!(["same", "same-today", "unknown"])
    );
}

#[test]
fn a_conditional_fix_is_written_once_its_fact_is_accepted_and_is_tested_again() {
    let (hive, dir) = (hive(), tempfile::tempdir().unwrap());
    hive.sql("CREATE TABLE lookup STORED AS ORC AS SELECT k, name FROM dim");
    // The join adds nothing, and hashes a long text for each row, so that the gain is far above any noise.
    let slow =
        "SELECT sum(f.k) AS s FROM fact f LEFT JOIN lookup l ON l.k = f.k AND l.name = md5(repeat(f.code, 9000))";
    let flags = ["--rewrites-only", "--made-up-tables", "0", "-e", slow];
    let unasked = hive.run("tune", &[&["--format", "json"], &flags[..]].concat()).json();
    let offer = &unasked["offers"][0];
    assert!(unasked["script"] == slow && offer["proof"]["speedup"].as_f64() > Some(1.0), "{unasked:#}");
    assert!(
        offer["why"].as_str().unwrap().contains("--allow-conditional") && list(&offer["facts"]).len() == 1,
        "{offer:#}"
    );

    let mut terminal =
        Terminal::start(dir.path(), &[&["tune", "-u", &hive.url, "-o", "tuned.sql"], &flags[..]].concat(), &[]);
    terminal
        .see("Tested by: SELECT count(*)")
        .see("Will it stay true? [y/N]")
        .press("y\r")
        .see("Before, with estimated rows");
    let tuned = fs::read_to_string(dir.path().join("tuned.sql")).unwrap();
    assert!(tuned.contains("-- hivetune: assumes no two") && !tuned.contains("LEFT JOIN"), "{tuned}");
    assert_eq!(hive.run("check", &["--probe", "-e", &tuned]).code, 0);
    hive.sql("INSERT INTO lookup VALUES (5, 'name 5')");
    let broken = hive.run("check", &["--probe", "-e", &tuned]);
    assert!(broken.code == 1 && broken.out.contains("assumption-broken"), "{broken:?}");
}
