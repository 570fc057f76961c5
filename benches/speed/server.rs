//! Against a real Hive.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::local::key_to_frame;
use crate::relay::Relay;
use crate::support::sandbox::{Sandbox, class_path};
use crate::support::terminal::Terminal;
use crate::support::{command, in_project, list};
use crate::{Cost, cost, median, median_cost};

const WARMING_RUNS: usize = 5;
const RUNS: usize = 11;
const OPTIONS: [&str; 2] = ["--hiveconf", "hive.server2.webui.max.historic.queries=5000"];
const REPORT: &str = "src/sandbox/sample/report.sql";

pub fn start() -> Sandbox {
    Sandbox::start(&OPTIONS, &[])
}

fn statements_ms(hive: &Sandbox) -> f64 {
    let done: Value = serde_json::from_str(&hive.web("api/v1/queries/historical")).unwrap();
    list(&done).iter().filter_map(|query| query["runtime"].as_f64()).sum()
}

fn report_runs(what: &str, hive: &Sandbox, relay: &Relay, command: &mut Command) {
    let run = |_| {
        let before = (relay.server_ms(), statements_ms(hive));
        let Cost { wall_ms, megabytes, .. } = cost(command);
        let (server, statements) = (relay.server_ms() - before.0, statements_ms(hive) - before.1);
        [wall_ms, megabytes, wall_ms - server, wall_ms / server, wall_ms - statements, wall_ms / statements]
    };
    let runs = (0..WARMING_RUNS + RUNS).map(run).collect::<Vec<_>>().split_off(WARMING_RUNS);
    let [wall, megabytes, above, times, above_statements, times_statements] =
        std::array::from_fn(|figure| median(runs.iter().map(|run| run[figure])));
    println!("{what}: {wall:.0} ms in {megabytes:.1} MB");
    println!("  against the server's time: {above:.0} ms more, {times:.2} times");
    println!("  against its statements alone: {above_statements:.0} ms more, {times_statements:.2} times");
}

pub fn beside_beeline(hive: &Sandbox) {
    let relay = Relay::start(&hive.url);
    let jars = in_project("target/beeline");
    let mut maven = Command::new("mvn");
    maven
        .args(["-q", "-B", "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies", "-f"])
        .arg(in_project("benches/beeline.xml"));
    assert!(maven.arg(format!("-DoutputDirectory={}", jars.display())).status().unwrap().success());
    let report = fs::read_to_string(in_project(REPORT)).unwrap();
    let explain = format!("EXPLAIN {}", report.split_once('\n').unwrap().1.replace(['\n', ';'], " "));
    let mut beeline =
        Command::new(format!("{}/bin/java", std::env::var("JAVA8_HOME").expect("Beeline 3.1 needs JAVA8_HOME")));
    beeline.args([
        "-cp",
        &format!("{}/*", jars.display()),
        "org.apache.hive.beeline.BeeLine",
        "-u",
        &relay.url,
        "-n",
        "bench",
        "-e",
        &explain,
    ]);
    report_runs("hivetune, to a printed plan", hive, &relay, &mut command(&["sql", "-u", &relay.url, "-e", &explain]));
    report_runs("Beeline, to a printed plan", hive, &relay, &mut beeline);
    report_runs("check of the report", hive, &relay, &mut command(&["check", "-u", &relay.url, "-e", &report]));
}

pub fn tune(hive: &Sandbox) {
    let tuned =
        hive.run("tune", &["--allow-conditional", "--allow-maintenance", in_project(REPORT).to_str().unwrap()]).out;
    let figures = ["kept:", "dropped:", "In all", "CPU "];
    tuned.lines().filter(|line| figures.iter().any(|figure| line.contains(figure))).for_each(|line| println!("{line}"));
}

/// How often a query, verified against itself, is said to be faster or slower.
pub fn noise(hive: &mut Sandbox) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let query =
        "SELECT product_id, sum(amount) FROM sales.orders WHERE dt >= '2026-07-01' AND amount > 1 GROUP BY product_id";
    fs::write(&file, query).unwrap();
    let path = file.path().to_str().unwrap();
    for (server, restarts) in [("cold", true), ("warm", false)] {
        let claims = (0..20).filter(|_| {
            if restarts {
                hive.restart(&OPTIONS);
            }
            let report = hive.run("verify", &["--format", "json", path, path]).json();
            assert_eq!(report["verdict"], "same");
            !report["speedup"].is_null()
        });
        println!("a query against itself, on a {server} server: {} claims of a change in 20", claims.count());
    }
}

pub fn partitions(hive: &Sandbox) {
    for count in [1_000, 10_000] {
        let table = format!("p{count}");
        hive.sql(&format!("CREATE TABLE {table} (k int) PARTITIONED BY (p int)"));
        for first in (0..count).step_by(250) {
            hive.sql(&format!(
                "ALTER TABLE {table} ADD {}",
                (first..first + 250).map(|p| format!("PARTITION (p={p}) ")).collect::<String>()
            ));
        }
        for arguments in
            [&["check", "-e", &format!("SELECT k, count(*) FROM {table} GROUP BY k")][..], &["table", &table]]
        {
            let log = tempfile::NamedTempFile::new().unwrap();
            let cost = median_cost(command(arguments).args(["-u", &hive.url, "--debug-log"]).arg(log.path()), 3);
            let statements = fs::read_to_string(&log).unwrap().matches(" sent ").count() / 3;
            println!(
                "{} on {count} partitions: {:.0} ms, of which {:.0} ms our CPU, {:.0} MB, {statements} statements",
                arguments[0], cost.wall_ms, cost.cpu_ms, cost.megabytes
            );
        }
    }
}

/// The screen with 100,000 rows in the grid and 50,000 tables in the catalog.
pub fn crowded() {
    let (mut hive, dir) = (Sandbox::start(&["--no-sample"], &[]), tempfile::tempdir().unwrap());
    assert_eq!(hive.control(&["stop"]).code, 0);
    let mut java = Command::new("java");
    java.current_dir(&hive.dir).args(["-cp", &class_path()]).arg(in_project("benches/speed/ManyTables.java"));
    assert!(java.args(["metastore_db", "50000"]).status().unwrap().success());
    hive.launch(&["--no-sample"]);

    let rows = "SELECT pos * 7919 % 100000 AS n, md5(CAST(pos AS string)) AS word, pos / 7 AS part, date_add('2026-01-01', pos % 365) AS dt
                FROM (SELECT posexplode(split(space(99999), ' '))) s WHERE ";
    let mut terminal = Terminal::sized(48, 160, dir.path(), &["-u", &hive.url], &[]);
    terminal.see("F9 run").paste(&format!("{rows}true")).press("\x1b[20~").see("1,000 rows so far");
    terminal.press("\x1bOQe").see("50,000 tables in all");
    key_to_frame("filtering the catalog", &mut terminal, &["v", "e", "\x7f", "\x7f"]);
    key_to_frame("moving in the catalog", &mut terminal, &["\x1b[B"]);
    terminal.press("\x1bOS\x1b[F").see("7 Rows: 100,000 rows,").settled();
    key_to_frame("moving in the grid", &mut terminal, &["k", "\x1b[5~"]);
    key_to_frame("sorting the grid by a number", &mut terminal, &["s"]);
    terminal.press("l").settled();
    key_to_frame("sorting the grid by text", &mut terminal, &["s"]);
    terminal.press("\x1bOS").paste(" AND 1 IN (SELECT 1 FROM e").settled();
    key_to_frame("completing among the tables", &mut terminal, &["v", "e", "\x7f", "\x7f"]);
    let status = fs::read_to_string(format!("/proc/{}/status", terminal.pid())).unwrap();
    println!("{}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap());
}
