//! Each kind of operator's actual rows, against a count(*) of the subquery that it computes.

use itertools::Itertools;

use crate::hive::{Checked, Hive, hive, is_hive_3};
use crate::support::list;

const ANALYZE: &[&str] = &["--analyze"];
const SHUFFLED: &str = "SET hive.auto.convert.join=false;";
const EXPLODED: &str = "SELECT id, tag FROM post LATERAL VIEW explode(tags) e AS tag";

/// Settings, a query, and how the label of the last operator of some kind starts. That operator gives the query's rows.
fn cases() -> Vec<(&'static str, String, &'static str)> {
    let joined = |join: &str| format!("SELECT f.id, d.name FROM fact f {join} dim d ON f.optional = d.k + 500");
    let mut cases = vec![
        ("", "SELECT id + 1 FROM fact".to_owned(), "scan"),
        ("", "SELECT id + 1 FROM fact".to_owned(), "select"),
        ("", "SELECT id FROM fact WHERE scattered % 3 = 1".to_owned(), "filter"),
        ("", "SELECT skewed, count(*) FROM fact GROUP BY skewed".to_owned(), "group by"),
        ("", "SELECT k, skewed, count(*) FROM fact GROUP BY k, skewed WITH ROLLUP".to_owned(), "group by"),
        ("", "SELECT id, k FROM fact DISTRIBUTE BY k".to_owned(), "shuffle by"),
        ("", "SELECT id FROM fact ORDER BY scattered LIMIT 1500".to_owned(), "limit"),
        ("", "SELECT row_number() OVER (PARTITION BY k % 2 ORDER BY k) AS r FROM fact".to_owned(), "window"),
        ("", "SELECT sum(id) OVER (PARTITION BY k) AS s FROM fact".to_owned(), "window"),
        (
            "",
            "SELECT k, count(*) FROM (SELECT k FROM dim UNION ALL SELECT skewed FROM fact) u GROUP BY k".to_owned(),
            "group by",
        ),
        ("", "SELECT explode(tags) FROM post".to_owned(), "udtf"),
        ("", EXPLODED.to_owned(), "lateral view join"),
        (
            "",
            format!("{EXPLODED} LATERAL VIEW OUTER explode(array(1, 2)) f AS part WHERE tag <> 'x'"),
            "lateral view join",
        ),
        ("", "SELECT tag, count(*) FROM post LATERAL VIEW explode(tags) e AS tag GROUP BY tag".to_owned(), "group by"),
        ("", format!("SELECT e.id, d.name FROM ({EXPLODED}) e JOIN dim d ON e.id = d.k"), "map join"),
        ("", "SELECT a.k, b.k AS other FROM dim a JOIN dim b ON a.kind = b.kind".to_owned(), "map join"),
        ("", "SELECT f.id FROM fact f LEFT SEMI JOIN dim d ON f.optional = d.k + 500".to_owned(), "map join"),
        ("", "SELECT d.k, s.dt FROM dim d CROSS JOIN days s".to_owned(), "map join"),
        (SHUFFLED, joined("FULL JOIN"), "shuffle join"),
    ];
    for join in ["JOIN", "LEFT JOIN"] {
        cases.extend([("", joined(join), "map join"), (SHUFFLED, joined(join), "shuffle join")]);
    }
    cases
}

/// Of the operators with such a label, in the order of flow.
fn actual_rows(checked: &Checked, label: &str) -> Vec<Option<u64>> {
    let operators = list(&checked.json["plan"]["operators"]).iter().filter(|operator| !operator["vertex"].is_null());
    let labelled = operators.filter(|operator| operator["label"].as_str().unwrap().starts_with(label));
    labelled.map(|operator| operator["actual_rows"].as_u64()).collect()
}

fn count(hive: &Hive, query: &str) -> u64 {
    hive.sql(&format!("SET hive.compute.query.using.stats=false; SELECT count(*) FROM ({query}) counted"))[0]
        .parse()
        .unwrap()
}

#[test]
fn every_kind_of_operator_gives_the_rows_that_a_count_finds() {
    let hive = hive();
    for (settings, query, label) in cases() {
        let expected = Some(count(&hive, &query));
        for vectorized in [true, false] {
            let checked =
                hive.check(&format!("SET hive.vectorized.execution.enabled={vectorized}; {settings} {query}"), ANALYZE);
            let found = [label, "result"].map(|label| *actual_rows(&checked, label).last().expect(&query));
            assert_eq!(found, [expected; 2], "{label} of {query}, vectorized: {vectorized}");
        }
    }
}

#[test]
fn a_join_of_exploded_inputs_has_rows_names_and_no_false_finding() {
    let hive = hive();
    for join in ["JOIN", "RIGHT JOIN"] {
        let query = format!(
            "WITH t AS ({EXPLODED}) SELECT b.id FROM t a {join} t b ON a.id = b.id AND a.tag = b.tag WHERE a.id IS NULL OR a.id > 5"
        );
        let checked =
            hive.check(&format!("SET hive.auto.convert.join.noconditionaltask.size=4000000; {query}"), ANALYZE);
        let joins = list(&checked.json["plan"]["operators"])
            .iter()
            .filter(|operator| operator["kind"].as_str().unwrap().ends_with("_join"));
        let join = joins.exactly_one().unwrap();
        assert!(
            join["label"].as_str().unwrap().contains("join id, tag") && join["actual_rows"].as_u64() >= Some(2_982),
            "{join:#}"
        );
        assert!(
            actual_rows(&checked, "lateral view join").iter().all(|rows| [Some(2_982), Some(3_000)].contains(rows))
        );
        checked.assert_no("map-join-too-big");
    }
}

#[test]
fn explain_analyze_gets_a_vectorized_window_right_too() {
    let query = "SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY k % 2 ORDER BY k) AS r FROM fact) s";
    let checked = hive().assert_quiet("misestimate", query, &["--analyze-with", "explain"]);
    assert_eq!(actual_rows(&checked, "window"), [Some(50_000)]);
}

#[test]
fn counters_that_hive_repeats_are_counted_once() {
    let hive = hive();
    let query = "SELECT k, count(*) FROM fact GROUP BY k";
    let [plain, per_input] = ["false", "true"].map(|repeats| {
        hive.check(&format!("SET tez.task.generate.counters.per.io={repeats}; {query}"), ANALYZE).json["run"]["bytes_read"].as_u64()
    });
    assert!(plain > Some(0) && plain == per_input, "{plain:?} and {per_input:?}");

    // The reducer fails until the property has been set once, and Hive then runs the whole query again.
    let once = format!(
        "java_method('java.lang.System', 'setProperty', 'failed{}', CAST(count(*) AS string))",
        fastrand::u64(..)
    );
    let failing = format!(
        "SET tez.am.task.max.failed.attempts=1; SET reexec.overlay.hive.exec.reducers.max=2; SELECT assert_true(nvl({once}, 'null') <> 'null') FROM fact WHERE k >= 0"
    );
    let outcome = hive.run("check", &["--analyze", "-e", &failing]);
    assert!(outcome.out.contains("1 attempt failed"), "{outcome:?}");
    assert!(outcome.out.lines().any(|line| line.contains("scan t.fact") && line.ends_with(" 50K")), "{outcome:?}");
}

#[test]
fn a_partitioned_tables_distinct_count_is_only_a_lower_bound() {
    let hive = hive();
    if is_hive_3() {
        hive.sql("ANALYZE TABLE daily PARTITION (dt) COMPUTE STATISTICS FOR COLUMNS");
    }
    let query = "SELECT a.id, count(*) FROM daily a JOIN dim d ON a.id = d.k GROUP BY a.id";
    let report = hive.run("check", &["--format", "json", "-e", query]).json();
    let [daily, dim] =
        [(0, "id"), (1, "k")].map(|(table, column)| &report["tables"][table]["column_statistics"][column]);
    assert!(daily["distinct_count"].is_null() && daily["distinct_at_least"].as_u64() > Some(150), "{daily}");
    assert!(dim["distinct_count"].as_u64() > Some(900), "{dim}");
    assert!(hive.run("check", &["-e", query]).out.contains("values or more"));
}

#[test]
fn probes_run_under_settings_that_forbid_their_sql() {
    let hive = hive();
    for setting in ["hive.map.aggr=false", "hive.groupby.skewindata=true", "hive.mapred.mode=strict"] {
        let query = format!("SET {setting}; SELECT k, count(*) FROM daily WHERE dt = '2026-03-26' GROUP BY k");
        let checked = hive.check(&query, &["--probe"]).json;
        assert!(list(&checked["hot_keys"]).len() == 7 && list(&checked["gaps"]).is_empty(), "{}", checked["gaps"]);
    }
}

#[test]
fn a_union_is_one_side_of_a_join_and_each_column_keeps_its_side() {
    let hive = hive();
    let plain = "SELECT name AS a, kind AS b FROM dim UNION ALL SELECT name, k FROM dim WHERE k > 5";
    let grouped =
        "SELECT name AS a, max(kind) AS b FROM dim GROUP BY name UNION ALL SELECT name, min(k) FROM dim GROUP BY name";
    let large =
        "SELECT k AS a, scattered AS b FROM fact WHERE id > 5 UNION ALL SELECT k, skewed FROM fact WHERE id > 9";
    for (settings, rows, key, join, groups) in [
        ("", format!("({plain}) u JOIN fact f ON f.k = u.b"), "skewed", "map join", ["name", "skewed"]),
        ("", format!("({grouped}) u JOIN fact f ON f.k = u.b"), "skewed", "map join", ["name", "skewed"]),
        (SHUFFLED, format!("({grouped}) u JOIN fact f ON f.k = u.b"), "skewed", "shuffle join", ["name", "skewed"]),
        // Hive copies this join into both branches.
        ("", format!("({large}) u JOIN dim f ON f.k = u.b"), "name", "map join", ["k", "name"]),
    ] {
        let checked =
            hive.check(&format!("{settings} SELECT a, f.{key}, count(*) FROM {rows} GROUP BY a, f.{key}"), &[]);
        let labels =
            list(&checked.json["plan"]["operators"]).iter().map(|own| own["label"].as_str().unwrap()).collect_vec();
        let after = |start: &str| labels.iter().rev().find_map(|label| label.strip_prefix(start)).expect(&rows);
        assert_eq!(after("pre-group by ").split(", ").sorted().collect_vec(), groups, "{labels:?}");
        assert!(after(join).contains('k') && !after(join).contains("name"), "{labels:?}");
        assert_eq!(labels.contains(&"broadcast"), settings.is_empty(), "{labels:?}");
    }
}
