//! The main job, on the sample warehouse.

use serde_json::json;

use crate::hive::{hive_with_sample, is_hive_3, quiet};
use crate::support::terminal::Terminal;
use crate::support::{in_project, list};

const REPORT: &str = "src/sandbox/sample/report.sql";

#[test]
fn one_key_takes_the_report_from_730_partitions_to_30() {
    let (hive, dir) = (hive_with_sample(), tempfile::tempdir().unwrap());
    let report = in_project(REPORT);
    let mut terminal = Terminal::start(dir.path(), &["-u", &hive.url, report.to_str().unwrap()], &[]);
    terminal.see("reads 730 of 730 partitions");
    terminal.press("a").see("sales.orders: up to").press("\r").see("Actual, by run counters");
    terminal.until("7.3M rows in both trees", |terminal| {
        terminal.screen().lines().any(|line| line.matches("7.3M").count() == 2)
    });
    terminal.press("s").see("Probe the data?").press("\r").see("Probed.");
    let screen = terminal.screen();
    let mut keys = screen.lines().skip_while(|line| !line.contains("5 Hot keys ─")).skip(1);
    assert!(
        keys.next().is_some_and(|top| top.contains("orders.customer_id") && top.contains("0 holds 20.0%")),
        "{screen}"
    );
    terminal.press("2f").see("+   AND o.dt >= '2026-09-01'").press("\r").see("730 → 30");
    terminal.press("4").see("30/730 partitions");
    terminal.press("u").see("730/730 partitions").press("q").assert_ends_restored();
}

#[test]
fn tune_proves_the_partition_filter_and_the_map_join() {
    let (hive, _quiet) = (hive_with_sample(), quiet());
    let described = hive.sql("SHOW CREATE TABLE dim.customer").join("\n").replace("\\\\", "\\");
    let report = hive
        .run(
            "tune",
            &["--allow-conditional", "--allow-maintenance", "--format", "json", in_project(REPORT).to_str().unwrap()],
        )
        .json();
    // The table is external, so this only takes its statistics away again.
    hive.sql(&format!("DROP TABLE dim.customer; {}", described.split("TBLPROPERTIES").next().unwrap()));
    let query = &report["queries"][0];
    let kept: Vec<_> =
        list(&query["steps"]).iter().filter(|step| step["outcome"] == "kept").map(|step| &step["rule"]).collect();
    assert_eq!(json!(kept[..2]), json!(["partition-filter-derived", "stats-missing"]), "{report:#}");
    assert_eq!(json!([query["proof"]["verdict"], query["proof"]["rows"]]), json!(["same-rows", 54]));
    // By Hive 3's estimate the customers are still too large to broadcast.
    let after = if is_hive_3() { "1 map, 1 shuffle" } else { "2 map" };
    assert!(
        list(&query["figures"]).contains(&json!({"name": "joins", "before": "1 map, 1 shuffle", "after": after})),
        "{report:#}"
    );
    assert!(!report["script"].as_str().unwrap().contains("SET "));
}
