//! The result check, driven as a user drives it: edit the query in the workbench, and press v.

use crate::hive::{Hive, hive};
use crate::support::list;
use crate::support::terminal::Terminal;

/// A workbench that follows a script on disk.
struct Bench {
    terminal: Terminal,
    dir: tempfile::TempDir,
    revisions: usize,
}

impl Bench {
    fn open(hive: &Hive, original: &str) -> Bench {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("q.sql"), original).unwrap();
        let mut terminal = Terminal::start(dir.path(), &["-u", &hive.url, "q.sql"], &[]);
        terminal.resize(40, 150).see("revision 1 of 1");
        Bench { terminal, dir, revisions: 1 }
    }

    fn edit(&mut self, text: &str) -> &mut Terminal {
        std::fs::write(self.dir.path().join("q.sql"), text).unwrap();
        self.revisions += 1;
        self.terminal.see(&format!("revision {0} of {0}", self.revisions))
    }

    /// The screen with the verdict.
    fn prove(&mut self, text: &str) -> String {
        let screen = self.edit(text).press("v").see("Prove revision").press("\r").see("Revision 1 →").screen();
        self.terminal.press("q").see("f fix");
        screen
    }
}

#[track_caller]
fn assert_shows(screen: String, text: &str) {
    assert!(screen.contains(text), "no {text:?} in\n{screen}");
}

#[test]
fn the_checksum_sees_duplicates_nulls_and_complex_values_but_not_order_or_rounding() {
    let hive = hive();
    let query = |items: &str, rest: &str| format!("SELECT {items} FROM fact {rest}");
    let items = "optional, array(k, NULL) AS a, map(code, k) AS m, named_struct('x', k) AS s, k / 3 * 0.1D AS f";
    let mut bench = Bench::open(&hive, &query(items, "WHERE id < 3000"));
    assert_shows(
        bench.prove(&query(
            &items.replace("k / 3 * 0.1D", "k * 0.1D / 3"),
            "WHERE id < 3000 DISTRIBUTE BY optional SORT BY f",
        )),
        "same rows (3,000), floats within rounding",
    );
    assert_shows(
        bench.prove(&query(&items.replace("optional", "nvl(optional, 0) AS optional"), "WHERE id < 3000")),
        "only before: NULL",
    );
    assert_shows(
        bench.prove(&query(&items.replace("array(k, NULL)", "array(NULL, k)"), "WHERE id < 3000")),
        "different rows",
    );
    assert_shows(bench.prove(&query(&items.replace("0.1D", "0.100001D"), "WHERE id < 3000")), "different rows");
    // Rows 0 and 3,100 are equal; row 3,001 repeats another, so only the counts of duplicates differ.
    assert_shows(bench.prove(&query(items, "WHERE id BETWEEN 1 AND 2999 OR id = 100 + 3000")), "same rows (3,000)");
    assert_shows(bench.prove(&query(items, "WHERE id BETWEEN 1 AND 2999 OR id = 1 + 3000")), "different rows");
}

#[test]
fn floats_that_change_places_between_rows_are_different_rows() {
    let hive = hive();
    let query = |second: &str| format!("SELECT k * 1.0D AS a, {second} * 10.0D AS b FROM dim WHERE k IN (1, 2)");
    let mut bench = Bench::open(&hive, &query("k"));
    assert_shows(bench.prove(&query("(3 - k)")), "different rows");
    let equal = bench.prove(&query("abs(k)"));
    assert!(equal.contains("same rows (2)") && !equal.contains("rounding"), "{equal}");
}

#[test]
fn what_cannot_be_checked_says_why_and_the_clock_is_pinned() {
    let hive = hive();
    let mut bench = Bench::open(&hive, "SELECT k, current_timestamp AS now FROM dim");
    assert_shows(bench.prove("SELECT k + 0 AS k, current_timestamp AS now FROM dim"), "same rows (1,000)");
    assert_shows(
        bench.prove("SELECT k AS other, current_timestamp AS now FROM dim"),
        "the column k int became other int",
    );
    bench.edit("SELECT k FROM dim LIMIT 5").press("v").see("can't be checked: a LIMIT without a total order");
    bench.edit("SELECT k FROM dim WHERE rand() < 0.5").press("v").see("can't be checked: rand()");
}

#[test]
fn the_original_runs_once_and_a_changed_table_is_not_called_different_rows() {
    let hive = hive();
    hive.sql("CREATE TABLE moving STORED AS ORC AS SELECT k FROM dim");
    let mut bench = Bench::open(&hive, "SELECT sum(k) AS total FROM moving");
    bench.terminal.press("a").see("Get actual rows").press("\r").see("Measured by");
    bench
        .edit("SELECT sum(k * 1) AS total FROM moving")
        .press("v")
        .see("The original is not run again")
        .press("\r")
        .see("same rows (1)")
        .press("q");
    hive.sql("INSERT INTO moving VALUES (5)");
    assert_shows(bench.prove("SELECT sum(k + 0) AS total FROM moving"), "t.moving changed between the runs");
}

#[test]
fn tune_keeps_no_fix_that_gains_nothing_and_labels_a_slice() {
    let hive = hive();
    let tune = |script: &str, flags: &[&str]| {
        hive.run("tune", &[&["--min-bytes", "0", "--format", "json", "-e", script], flags].concat()).json()
    };
    let idle = "SET hive.optimize.skewjoin=true;\nSELECT sum(k) FROM dim";
    let report = tune(idle, &[]);
    let step = &report["queries"][0]["steps"][0];
    assert_eq!(step["proof"]["verdict"], "same-rows");
    assert_eq!(report["script"] == idle, step["proof"]["speedup"].as_f64().is_none_or(|speedup| speedup < 1.0));

    let sliced = tune("SELECT sum(k) FROM daily WHERE to_date(ts) = '2026-03-28'", &["--slice"]);
    assert_eq!(sliced["queries"][0]["steps"][0]["proof"]["slice"], "3 of 10 partitions of t.daily");

    hive.sql("SET hive.stats.autogather=false; CREATE TABLE unowned STORED AS ORC AS SELECT * FROM dim");
    hive.run(
        "tune",
        &[
            "--min-bytes",
            "0",
            "--slice",
            "--allow-maintenance",
            "-e",
            "SELECT count(name) FROM fact JOIN unowned USING (k)",
        ],
    )
    .assert_fails_with("no slice can be taken");
    let denied = tune("SELECT count(name) FROM fact JOIN unowned USING (k)", &["--read-only", "--allow-maintenance"]);
    assert!(
        list(&denied["queries"][0]["steps"]).is_empty()
            && denied["owner_script"].as_str().unwrap().contains("ANALYZE TABLE t.unowned"),
        "{denied:#}"
    );

    let stopped = tune(
        "SELECT count(reflect('java.lang.Thread', 'sleep', 20L + k)), max(k) FROM daily WHERE to_date(ts) = '2026-03-28'",
        &["--budget", "1s"],
    );
    assert!(stopped["stopped"].as_str().unwrap().contains("budget"));
}
