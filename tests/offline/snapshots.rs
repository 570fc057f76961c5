//! What the rules find in recorded cases, and what the screens show of them. `cargo insta review` takes changes over.

use std::fs;
use std::net::TcpListener;

use itertools::Itertools;

use crate::support::terminal::Terminal;
use crate::support::{in_project, run};

const SIZES: [(u16, u16); 2] = [(24, 80), (48, 160)];

/// Each case's rule, whether that must fire, and its file's name.
fn cases() -> Vec<(String, bool, String)> {
    let files = fs::read_dir(in_project("tests/fixtures/cases")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap()).sorted();
    names.map(|name| (name.split('.').next().unwrap().to_owned(), name.contains(".fires."), name)).collect()
}

#[test]
fn every_rule_has_a_case_in_which_it_fires_and_one_in_which_it_must_not() {
    let (cases, listed) = (cases(), run(&["rules"]).out);
    for (rule, fires) in listed.lines().filter_map(|line| line.split(' ').next()).cartesian_product([true, false]) {
        assert!(cases.iter().any(|case| (case.0.as_str(), case.1) == (rule, fires)), "{rule}, fires: {fires}");
    }
}

#[test]
fn findings_and_fixes() {
    for (rule, cases) in &cases().into_iter().chunk_by(|(rule, ..)| rule.clone()) {
        let report = |(_, fires, name): (String, bool, String)| {
            let path = in_project("tests/fixtures/cases").join(&name);
            let out = run(&["check", "--min-bytes", "0", "--plan", path.to_str().unwrap()]).out;
            assert_eq!(out.contains(&format!("[{rule}")), fires, "{name}\n{out}");
            format!("== {name}\n{out}")
        };
        insta::assert_snapshot!(rule.clone(), cases.map(report).join("\n"));
    }
}

/// Takes each step in turn: some keys, and the words that show that they have had their effect.
fn screens(file: &str, connected: bool, (rows, columns): (u16, u16), steps: &[(&str, &str)]) -> String {
    let dir = tempfile::tempdir().unwrap();
    fs::copy(in_project(file), dir.path().join("opened")).unwrap();
    // Nothing answers here. A page that asks before it runs something needs only to have a server's address.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("jdbc:hive2://{}", silent.local_addr().unwrap());
    let arguments = ["open", "opened", "-u", &url];
    let mut terminal = Terminal::sized(rows, columns, dir.path(), &arguments[..if connected { 4 } else { 2 }], &[]);
    let step = |(keys, words): &(&str, &str)| format!("== {keys:?}\n{}\n", terminal.press(keys).see(words).settled());
    steps.iter().map(step).collect()
}

#[test]
fn the_panes_and_the_pages_that_show_something() {
    let steps = [
        ("", "Findings"),
        ("3", "Space fold"),
        ("w\r", "Statistics"),
        ("qo", "Vertices and edges"),
        ("q4", "730/730"),
        ("5", "sentinel"),
        ("6", "Measured by"),
        ("3M", "estimated rows, actual rows"),
        ("z", "Space fold"),
        ("zM7", "its rows appear here"),
        ("8", "needs a connection"),
        ("2\r", "Why it matters"),
        ("qf", "Fix 1 of 1"),
        ("qt", "Table"),
        ("q?", "Outside the editor"),
        ("qm", "Note on"),
        ("\x03C", "Save the case as"),
        ("\x03i", "leave the editor"),
    ];
    for size in SIZES {
        let shown = screens("src/sandbox/sample/report.case.json", false, size, &steps);
        insta::assert_snapshot!(format!("panes-{}x{}", size.1, size.0), shown);
    }
}

#[test]
fn the_pages_that_ask_first() {
    let steps = [
        ("a", "Get actual rows by run counters?"),
        ("qA", "compile lock"),
        ("qf", "Fix 1 of 1: conditional"),
        ("qjf", "can't be undone"),
        ("qi \x03", "Quit?"),
    ];
    for size in SIZES {
        let shown = screens("src/sandbox/sample/report.case.json", true, size, &steps);
        insta::assert_snapshot!(format!("questions-{}x{}", size.1, size.0), shown);
    }
}

#[test]
fn revisions_and_proofs() {
    let steps = [("h", "Revisions"), ("qc", "Revision 1 → revision 2"), ("qv", "Prove revision 2")];
    for size in SIZES {
        let shown = screens("tests/fixtures/released/format-1.case.json", true, size, &steps);
        insta::assert_snapshot!(format!("revisions-{}x{}", size.1, size.0), shown);
    }
}

#[test]
fn a_saved_plan() {
    for size in SIZES {
        let shown = screens("tests/fixtures/analyze.txt", false, size, &[("3", "Actual, by"), ("x", "As saved")]);
        insta::assert_snapshot!(format!("saved-{}x{}", size.1, size.0), shown);
    }
}
