//! Fixes that once looked safe, and would have changed rows or lost data.

use std::fs;
use std::path::Path;

use itertools::Itertools;

use crate::hive::{Hive, REFUSED_SETTING, hive};
use crate::support::list;

const OWNED: &str = "SET TBLPROPERTIES ('external.table.purge'='true')";
const WINDOW: &str = "single-task-window";

#[test]
fn a_query_that_picks_columns_by_a_pattern_gets_no_helper_column() {
    let hive = hive();
    let patterns = "SET hive.support.quoted.identifiers=none;";
    let salted =
        "SET hive.auto.convert.join=false; SELECT f.id, d.`(name)?+.+` FROM fact f JOIN dim d ON f.skewed = d.k";
    for (rule, query) in [
        (WINDOW, "SELECT `(name)?+.+`, sum(k) OVER () AS total FROM dim"),
        (WINDOW, "SELECT *, sum(k) OVER () AS total FROM (SELECT `(name)?+.+` FROM dim) d"),
        ("join-skew", salted),
    ] {
        let checked = hive.check(&format!("{patterns} {query}"), &["--probe"]);
        assert!(checked.finding(rule)["fixes"][0]["script"].is_null(), "{query}");
    }
}

#[test]
fn no_average_or_sum_is_rebuilt_where_it_could_overflow() {
    let hive = hive();
    hive.sql("CREATE TABLE huge STORED AS ORC AS SELECT k, 9000000000000000000L + k AS id, CAST(concat('9', repeat('0', 37)) AS decimal(38,0)) AS d FROM dim WHERE k < 4");
    let unoptimized = "SET hive.cbo.enable=false;";
    let average = "SELECT avg(h.id) FROM huge h JOIN dim d ON h.k = d.k";
    let fix = hive.check(&format!("{unoptimized} {average}"), &[]).finding("cbo-skipped")["fixes"][0].clone();
    assert_ne!(hive.sql(&format!("{unoptimized} {average}")), hive.sql(fix["script"].as_str().unwrap()));
    assert_eq!(fix["safety"], "changes-rows");

    let windowed = |column: &str| format!("{unoptimized} SELECT k, avg({column}) OVER () AS mean FROM huge");
    assert!(hive.check(&windowed("id"), &[]).finding(WINDOW)["fixes"][0]["script"].is_null());
    hive.assert_fixed(WINDOW, &windowed("k"), &[]);
    let staged =
        hive.check("SET hive.optimize.countdistinct=false; SELECT count(DISTINCT k % 3), sum(d) FROM huge", &[]);
    assert!(staged.finding("count-distinct")["fixes"][0]["script"].is_null());
}

#[test]
fn chance_in_a_macro_view_or_function_is_not_computed_twice() {
    let hive = hive();
    hive.sql(
        "CREATE VIEW sampled AS SELECT k FROM dim WHERE rand() < 0.5; CREATE VIEW resampled AS SELECT * FROM sampled",
    );
    let coin = "CREATE TEMPORARY MACRO coin(x int) rand() + x * 0 < 0.5;";
    let init = tempfile::NamedTempFile::new().unwrap();
    fs::write(&init, coin).unwrap();
    let share = "SELECT k, count(*) OVER () AS n FROM";
    for (script, flags) in [
        (format!("{share} resampled"), &[][..]),
        (format!("{coin} {share} dim WHERE coin(k)"), &[]),
        (format!("{share} dim WHERE coin(k)"), &["-i", init.path().to_str().unwrap()]),
        (
            format!(
                "CREATE TEMPORARY FUNCTION noise AS 'org.apache.hadoop.hive.ql.udf.UDFRand'; {share} dim WHERE noise() < 0.5"
            ),
            &[],
        ),
    ] {
        assert!(hive.check(&script, flags).finding(WINDOW)["fixes"][0]["script"].is_null(), "{script}");
    }
    hive.assert_fixed(WINDOW, &format!("CREATE TEMPORARY MACRO even(x int) x % 2 = 0; {share} dim WHERE even(k)"), &[]);
}

/// Each has a row for its own number, and one with a NULL.
fn scatter(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    (0..=101)
        .for_each(|file| fs::write(folder.join(format!("rows{file}")), format!("{file},row\n{file},-\n")).unwrap());
}

fn files_in(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.map(|path| (path.display().to_string(), fs::read(path).unwrap())).sorted().collect()
}

fn merging(hive: &Hive, table: &str) -> String {
    let statements = hive.check(&format!("SELECT sum(k) FROM {table}"), &[]).statements("small-files");
    statements.replace(&format!("SET {REFUSED_SETTING}=true;"), "")
}

#[test]
fn files_are_replaced_only_for_storage_that_is_known() {
    let hive = hive();
    let delimited =
        "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe' WITH SERDEPROPERTIES ('field.delim'=','";
    for (table, storage) in [
        ("headed", format!("{delimited}) TBLPROPERTIES ('skip.header.line.count'='1')")),
        ("headed_serde", format!("{delimited}, 'skip.header.line.count'='1')")),
        ("of_spark", format!("{delimited}) TBLPROPERTIES ('spark.sql.sources.provider'='csv')")),
        ("quoted", "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'".to_owned()),
    ] {
        hive.sql(&format!("CREATE EXTERNAL TABLE {table} (k int, name string) {storage}; ALTER TABLE {table} {OWNED}"));
        scatter(&hive.folder(table));
        assert_eq!(merging(&hive, table), "", "{table}");
    }

    hive.sql("CREATE EXTERNAL TABLE listed (k int) STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat' OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat'");
    let (data, manifests) = (hive.folder("quoted"), hive.folder("listed"));
    (0..=101).for_each(|file| {
        fs::write(manifests.join(format!("list{file}")), format!("file:{}/rows{file}\n", data.display())).unwrap()
    });
    let checked = hive.check("SELECT sum(k) FROM listed", &[]).json;
    assert!(
        !checked["findings"].to_string().contains("INSERT") && checked["scans"][0]["bytes"].is_null(),
        "{checked:#}"
    );

    hive.sql("CREATE EXTERNAL TABLE mixed (k int, name string) PARTITIONED BY (p int) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','; ALTER TABLE mixed ADD PARTITION (p=1); ALTER TABLE mixed SET FILEFORMAT ORC");
    hive.sql(&format!("ALTER TABLE mixed {OWNED}"));
    scatter(&hive.folder("mixed").join("p=1"));
    assert_eq!(merging(&hive, "mixed"), "");
}

#[test]
fn a_merge_keeps_the_old_files_and_switches_only_to_a_copy_that_is_whole() {
    let hive = hive();
    hive.sql(
        "CREATE EXTERNAL TABLE landed (k int, name string) PARTITIONED BY (p string) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','
         TBLPROPERTIES ('serialization.null.format'='-', 'external.table.purge'='true');
         ALTER TABLE landed ADD PARTITION (p='a') PARTITION (p='b:c')",
    );
    let old_folders = ["p=a", "p=b%3Ac"].map(|name| hive.folder("landed").join(name));
    old_folders.iter().for_each(|folder| scatter(folder));
    let query = "SELECT * FROM landed";
    let (rows, files, statements) =
        (hive.rows(query), old_folders.each_ref().map(|folder| files_in(folder)), merging(&hive, "landed"));

    let (copying, switching) =
        statements.split_at(statements.match_indices("SELECT assert_true(nvl").nth(1).unwrap().0);
    hive.sql(copying);
    let late = old_folders[1].join("late");
    fs::write(&late, "7,late\n").unwrap();
    hive.run("sql", &["-e", switching]).assert_fails_with("ASSERT_TRUE");
    assert_eq!(hive.rows(query).len(), rows.len() + 1);
    fs::remove_file(late).unwrap();
    hive.sql(switching);

    hive.assert_quiet("small-files", query, &[]).assert_no("unregistered-partitions").assert_no("stats-stale");
    assert!(rows.len() == 409 && hive.rows(query) == rows && old_folders.map(|folder| files_in(&folder)) == files);
    hive.run("sql", &["-e", &statements]).assert_fails_with("ASSERT_TRUE");
    assert_eq!(hive.rows(query), rows);
}

#[test]
fn the_copy_of_an_external_table_stays_external_and_beside_it() {
    let (hive, elsewhere) = (hive(), tempfile::Builder::new().prefix("elsewhere").tempdir().unwrap());
    let folder = elsewhere.path().join("far/p=1");
    scatter(&folder);
    hive.sql(&format!("CREATE EXTERNAL TABLE far (k int, name string) PARTITIONED BY (p int) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '{}'; MSCK REPAIR TABLE far", folder.parent().unwrap().display()));
    let query = "SELECT max(name) FROM far WHERE k = 5";
    hive.sql(&hive.check(query, &[]).statements("row-format"));
    let file = elsewhere.path().join("q.sql");
    fs::write(&file, query).unwrap();
    let report = hive.run("table", &["far", "--format", "json", "--queries", file.to_str().unwrap()]).json();
    hive.sql(report["layout"]["script"].as_str().unwrap());
    for copy in ["far_orc", "far_tuned"] {
        let described = hive.sql(&format!("DESCRIBE FORMATTED {copy}")).concat();
        assert!(described.contains("EXTERNAL_TABLE") && !described.contains("purge"), "{described}");
        assert!(hive.folder(copy).starts_with(elsewhere.path()));
        assert_eq!(hive.rows(&format!("SELECT k, name, p FROM {copy}")), hive.rows("SELECT * FROM far"));
    }
}

#[test]
fn dropped_partitions_are_not_brought_back() {
    let (hive, rule) = (hive(), "unregistered-partitions");
    hive.sql("CREATE EXTERNAL TABLE retiring LIKE daily; INSERT INTO retiring SELECT * FROM daily; ALTER TABLE retiring DROP PARTITION (dt < '2026-03-28')");
    let query = "SELECT count(id + 0) FROM retiring";
    let checked = hive.check(query, &[]);
    assert!(checked.finding(rule)["severity"] == "low" && list(&checked.finding(rule)["fixes"])[0]["script"].is_null());
    hive.sql("ALTER TABLE retiring DROP PARTITION (dt = '2026-04-03')");
    let checked = hive.check(query, &[]);
    assert_eq!(checked.finding(rule)["severity"], "high");
    hive.sql(&checked.statements(rule));
    assert_eq!(hive.sql(query), ["1400"]);
}
