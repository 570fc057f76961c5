//! Records `tests/fixtures/cases` from the real server. `tests/record` runs this.
//!
//! Each rule has cases in which it must fire and cases in which it must not. The snapshot tests read them with no server.

use std::fs;

use regex::Regex;

use crate::hive::{Hive, hive, write_rows};
use crate::support::in_project;

const TABLES: &str = "
    CREATE TABLE grown (k int, name string); INSERT INTO grown VALUES (1, 'one'), (2, 'two');
    CREATE TABLE fine (k int, name string) PARTITIONED BY (a int);
    CREATE TABLE unlisted LIKE fine;
    CREATE EXTERNAL TABLE loose (k int, name string);
    CREATE TABLE target (id bigint) PARTITIONED BY (part int) STORED AS ORC;
    CREATE TABLE written (i int) STORED AS ORC TBLPROPERTIES ('transactional'='true');
    CREATE TABLE unsorted STORED AS ORC AS SELECT id, scattered FROM fact;
    CREATE TABLE three (k int) CLUSTERED BY (k) SORTED BY (k) INTO 3 BUCKETS STORED AS ORC; INSERT INTO three SELECT k FROM dim;
    CREATE TABLE four (k int) CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS STORED AS ORC; INSERT INTO four SELECT k FROM dim;
    CREATE TABLE unrelated LIKE daily; INSERT INTO unrelated SELECT *, date_add('2026-03-25', k) FROM events;
    CREATE TABLE stamped (made bigint) STORED AS ORC; INSERT INTO stamped SELECT 1773446400000 + k FROM dim;
    CREATE VIEW every_day AS SELECT * FROM daily;
    SET hive.stats.column.autogather=false; CREATE TABLE bare LIKE daily; INSERT INTO bare SELECT * FROM daily";

pub const TAKINGS_BY_TERM: &str = "
    CREATE TABLE takings (k int, v int) PARTITIONED BY (d int) STORED AS ORC; INSERT INTO takings SELECT i % 1000, i, i DIV 1000 % 9 FROM n;
    CREATE TABLE takings_by_area (k int, v int) PARTITIONED BY (d int, area int) STORED AS ORC;
    INSERT INTO takings_by_area SELECT i % 1000, i, i DIV 1000 % 6, i DIV 6000 % 2 FROM n;
    CREATE TABLE terms STORED AS ORC AS SELECT i AS d, i DIV 3 AS term FROM n WHERE i < 900";

/// The script of a case, by the first three words of its heading.
pub fn script_of(heading: &str) -> &'static str {
    CASES.split("\n\n").find(|case| case.starts_with(heading)).unwrap().split_once('\n').unwrap().1
}

/// A line that is not indented names the rule, `fires` or `quiet`, the case, and any flags. The script follows.
const CASES: &str = include_str!("../fixtures/cases.txt");

fn create_tables(hive: &Hive) {
    hive.sql(TABLES);
    hive.sql(TAKINGS_BY_TERM);
    hive.table_with_stale_count("counted");
    let unknown = hive.folder("grown").with_file_name("unknown");
    write_rows(&unknown.join("rows"), 9_000);
    hive.sql(&format!("CREATE EXTERNAL TABLE unknown (k int, name string) LOCATION 'file:{}'", unknown.display()));
    write_rows(&hive.folder("grown").join("more"), 40_000);
    write_rows(&hive.folder("unlisted").join("a=1/rows"), 1);
    let [fine, loose] = ["fine", "loose"].map(|table| hive.folder(table));
    for part in 0..102 {
        write_rows(&fine.join(format!("a={part}/rows")), 1);
        write_rows(&loose.join(format!("rows{part}")), 1);
    }
    hive.sql(&format!("MSCK REPAIR TABLE fine; {}", "INSERT INTO written VALUES (1);".repeat(12)));
}

#[test]
#[ignore = "it writes the fixtures"]
fn record_the_cases() {
    let (hive, folder) = (hive(), in_project("tests/fixtures/cases"));
    create_tables(&hive);
    if std::env::var_os("HIVETUNE_RECORD_ONLY_NEW").is_none() {
        let _ = fs::remove_dir_all(&folder);
    }
    fs::create_dir_all(&folder).unwrap();
    let of_this_machine = Regex::new(r"file:/+tmp/hivetune-\d+/[0-9a-f]+").unwrap();
    for case in CASES.split("\n\n") {
        let (heading, script) = case.split_once('\n').unwrap();
        let words: Vec<&str> = heading.split(' ').collect();
        let (path, script) = (folder.join(format!("{}.json", words[..3].join("."))), textwrap::dedent(script));
        let flags = [&words[3..], &["--save-case", path.to_str().unwrap()]].concat();
        if path.exists() {
            continue;
        } else if words[..2] == ["slow-compile", "fires"] {
            hive.check_behind_the_compile_lock(script.trim_end(), &flags);
        } else {
            let outcome = hive.run("check", &[&["--min-bytes", "0", "-e", script.trim_end()], &flags[..]].concat());
            assert!(outcome.code < 2 || words[0] == "query-failed", "{outcome:?}");
        }
        fs::write(&path, of_this_machine.replace_all(&fs::read_to_string(&path).unwrap(), "file:/sandbox").as_bytes())
            .unwrap();
    }
}
