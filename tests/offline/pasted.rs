//! Output that an editor, a terminal or a ticket has changed on its way.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{check_saved, command, finish, fixture, list};

const PLANS: [&str; 5] = ["user-level", "classic", "analyze", "shuffled", "cbo"];

fn read(text: &str) -> Value {
    check_saved(text.as_bytes()).json()
}

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

fn text_of(saved: &str) -> String {
    finish(&mut command(&["check", "--plan", "-"]), saved.as_bytes()).out
}

#[test]
fn tabs_for_indentation_and_wrapped_lines_make_no_difference() {
    for (name, clean) in PLANS.map(|name| (name, fixture(name))) {
        for width in [4, 8] {
            let tabbed = each_line(&clean, |line| {
                let tabs = (line.len() - line.trim_start().len()) / width;
                "\t".repeat(tabs) + &line[tabs * width..]
            });
            assert_eq!(read(&tabbed), read(&clean), "{name} with tabs of {width}");
        }
        let folded = each_line(&clean, |line| line.chars().chunks(80).into_iter().map(String::from_iter).join("\n"));
        assert_eq!(read(&folded), read(&clean), "{name}, wrapped");
    }
}

#[test]
fn damage_that_cannot_be_undone_is_named() {
    for name in ["user-level", "classic"] {
        check_saved(each_line(&fixture(name), |line| line.trim().to_owned()).as_bytes())
            .assert_fails_with("indentation is gone");
    }
    let mailed = each_line(&fixture("user-level"), |line| line.replace(" (rows", "\n(rows"));
    check_saved(mailed.as_bytes()).assert_fails_with("were wrapped");
    check_saved(b"STAGE DEPENDENCIES:\n  Stage-0 is a root stage\n")
        .assert_fails_with("cut off before its first operator");
    let part = text_of(&fixture("classic").lines().take(25).join("\n"));
    assert!(part.contains("the rest is unchecked") && !part.contains("No findings"), "{part}");
}

#[test]
fn the_optimizers_remark_before_a_fence_belongs_to_its_plan() {
    let clean = fixture("shuffled");
    let (remark, plan) = clean.split_once('\n').unwrap();
    assert!(remark.contains("not optimized"));
    assert_eq!(read(&format!("{remark}\n```\n{plan}```\n")), read(&clean));
}

#[test]
fn several_plans_are_numbered() {
    let both = ["user-level", "classic"].map(fixture).join("\n");
    assert!(text_of(&both).contains("-, plan 2\n") && !text_of(&fixture("classic")).contains(", plan 1"));
    assert_eq!(read(&both)["queries"][1]["number"], 2);
}

#[test]
fn a_description_survives_a_spreadsheet_and_a_quote_in_a_name() {
    let clean = fixture("describe-table").replace("amount", "a\"mount");
    assert_eq!(read(&clean)["tables"][0]["columns"][4]["name"], "a\"mount");
    assert_eq!(read(&clean.replace('\t', ";")), read(&clean));
    assert_eq!(crate::forms::differing(&clean), [""; 0]);
}

#[test]
fn describe_extended_gives_the_files_of_its_table() {
    let line = "k\tint\nDetailed Table Information\tTable(tableName:hits, dbName:web, sd:StorageDescriptor(cols:[FieldSchema(name:k, \
        type:int, comment:null)], location:s3a://b/hits, inputFormat:org.apache.hadoop.mapred.TextInputFormat, numBuckets:-1), \
        partitionKeys:[], parameters:{numFiles=7000, totalSize=70000000}, tableType:EXTERNAL_TABLE)";
    let report = read(line);
    let rules =
        list(&report["queries"][0]["findings"]).iter().map(|own| own["rule"].as_str().unwrap()).sorted().collect_vec();
    assert_eq!(
        json!([report["tables"][0]["name"], rules]),
        json!(["web.hits", ["row-format", "small-files", "stats-missing"]])
    );
}

#[test]
fn a_filter_that_calls_the_clock_is_seen_in_a_plan_alone() {
    let with = |predicate: &str| {
        let plan = fixture("user-level").replace("predicate:product_id is not null", &format!("predicate:{predicate}"));
        read(&plan)["queries"][0]["findings"].to_string().contains("calls the clock")
    };
    assert!(with("(dt = from_unixtime(unix_timestamp(), 'yyyy-MM-dd'))"));
    assert!(!with("(product_id < unix_timestamp())") && !with("(dt = '2026-09-01')"));
}

/// Hive marks the estimates that it has kept from a run that it had to repeat.
#[test]
fn estimates_from_an_earlier_run_are_read_like_any() {
    let plan = fixture("user-level");
    assert!(plan.contains("(rows="));
    assert_eq!(
        read(&plan.replace("(rows=", "(runtime: rows="))["queries"][0]["plan"],
        read(&plan)["queries"][0]["plan"]
    );
}
