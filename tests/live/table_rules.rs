//! Rules about statistics, partitions and files: where each fires, where it stays quiet, and what its fix does.

use std::fs;

use crate::hive::{REFUSED_SETTING, hive, is_hive_3, write_rows};
use crate::record::{TAKINGS_BY_TERM, script_of};

const PROBE: &[&str] = &["--probe"];
const ANALYZE: &[&str] = &["--analyze"];

#[test]
fn missing_statistics_cause_a_shuffle_until_they_are_gathered() {
    let hive = hive();
    let folder = hive.dir.canonicalize().unwrap().join("unknown");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("rows"), (0..200).map(|k| format!("{k}\u{1}{:5000}\n", "wide")).collect::<String>()).unwrap();
    hive.sql(&format!("CREATE EXTERNAL TABLE unknown (k int, name string) LOCATION '{}'", folder.display()));
    let query = "SET hive.auto.convert.join.noconditionaltask.size=150000; SELECT count(u.k) FROM fact f LEFT JOIN unknown u ON f.k = u.k";
    let before = hive.check(query, &[]);
    assert_eq!(
        (before.count("merge_join"), before.finding("shuffle-join-small-side")["table"].as_str()),
        (1, Some("t.unknown"))
    );
    assert!(before.finding("stats-missing")["load_job"].as_str().unwrap().starts_with("ANALYZE TABLE t.unknown"));
    let after = hive.assert_maintained("stats-missing", query, &[]);
    assert!(after.count("map_join") == 1 && after.of("shuffle-join-small-side").is_none());
    hive.assert_fixed(
        "shuffle-join-small-side",
        "SET hive.auto.convert.join=false; SELECT count(name) FROM fact JOIN dim USING (k)",
        &[],
    );
}

#[test]
fn column_statistics_are_gathered_for_the_partitions_read() {
    let hive = hive();
    hive.sql(
        "SET hive.stats.column.autogather=false; CREATE TABLE bare LIKE daily; INSERT INTO bare SELECT * FROM daily",
    );
    let query = "SELECT k, count(*) FROM bare WHERE dt = '2026-03-26' GROUP BY k";
    let statements = hive.check(query, &[]).statements("column-stats-missing");
    assert_eq!(statements, "ANALYZE TABLE t.bare PARTITION (dt='2026-03-26') COMPUTE STATISTICS FOR COLUMNS k");
    hive.assert_maintained("column-stats-missing", query, &[]);
}

#[test]
fn files_added_behind_hives_back_make_stale_statistics_and_a_large_broadcast() {
    let hive = hive();
    hive.sql("CREATE TABLE grown (k int, name string); INSERT INTO grown VALUES (1, 'one'), (2, 'two')");
    let query = "SET hive.auto.convert.join.noconditionaltask.size=100000; SELECT count(g.name) FROM fact f LEFT JOIN grown g ON f.id = g.k";
    let fresh = hive.assert_quiet("stats-stale", query, ANALYZE);
    assert!(fresh.of("map-join-too-big").is_none() && fresh.count("map_join") == 1);
    write_rows(&hive.folder("grown").join("more"), 40_000);
    hive.check(query, &[]).finding("map-join-too-big");
    assert_eq!(hive.check(query, ANALYZE).finding("misestimate")["severity"], "medium");
    let after = hive.assert_maintained("stats-stale", query, ANALYZE);
    assert!(
        after.count("map_join") == 0 && after.of("map-join-too-big").is_none() && after.of("misestimate").is_none()
    );
}

#[test]
fn a_count_from_stale_statistics_is_corrected() {
    let hive = hive();
    hive.table_with_stale_count("counted");
    let query = "SET hive.query.results.cache.enabled=false; SELECT count(*) FROM counted";
    let checked = hive.check(query, PROBE);
    assert_eq!(checked.finding("count-from-stats")["severity"], "high");
    assert_eq!([hive.sql(query), hive.sql(&checked.fixed("count-from-stats"))], [["1"], ["10"]]);
}

#[test]
fn a_missing_partition_filter_is_named() {
    let hive = hive();
    let fixed = hive.check("SELECT count(*) FROM daily WHERE k = 1 OR k = 2", &[]).fixed("partition-filter-missing");
    assert_eq!(fixed, "SELECT count(*) FROM daily WHERE (k = 1 OR k = 2) AND dt = '2026-04-03'");
    assert_eq!(hive.assert_quiet("partition-filter-missing", &fixed, &[]).partitions_read(), 1);
    hive.assert_quiet("partition-filter-missing", "SELECT * FROM daily LIMIT 3", &[]);
}

#[test]
fn filters_that_prune_nothing_or_everything_are_respelled() {
    let (hive, rule) = (hive(), "partition-filter-unprunable");
    for (filter, partitions) in [
        ("dt = 20260326", 1),
        ("dt = '20260326'", 1),
        ("dt BETWEEN '20260326' AND '2026/03/28'", 3),
        ("dt = '2026-03-26' AND k = 1 OR k = 2", 1),
    ] {
        let fixed = hive.check(&format!("SELECT sum(id) FROM daily WHERE {filter}"), &[]).fixed(rule);
        assert_eq!(hive.assert_quiet(rule, &fixed, &[]).partitions_read(), partitions, "{fixed}");
    }
    hive.check("SELECT id FROM daily WHERE dt = '2031-01-01'", &[]).finding(rule);
    hive.check("SELECT max(id) FROM daily WHERE dt > '2026-04-01' OR k > 5", &[]).finding(rule);
    for filter in [
        "substr(dt, 1, 7) = '2026-04'",
        "dt > '2020-01-01'",
        "(dt < '2026-03-29' AND k = 1) OR (dt >= '2026-03-29' AND k = 2)",
    ] {
        hive.assert_quiet(rule, &format!("SELECT max(id) FROM daily WHERE {filter}"), &[]);
    }
}

#[test]
fn a_restriction_through_a_join_is_pruned_by_the_setting_or_by_bounds() {
    let (hive, rule) = (hive(), "partition-pruning-runtime");
    let query = "SET hive.tez.dynamic.partition.pruning=false; SELECT sum(e.k) FROM daily e JOIN days d ON e.dt = d.dt WHERE d.early";
    assert_eq!(hive.assert_fixed(rule, query, &[]).count("partition_pruning"), 1);
    let bounded = hive.check(query, PROBE).finding(rule)["fixes"][1]["script"].as_str().unwrap().to_owned();
    assert_eq!(hive.assert_quiet(rule, &bounded, &[]).partitions_read(), 3);
    assert_eq!(hive.rows(query), hive.rows(&bounded));
    // Bounds below the window would change its totals.
    let running =
        query.replace("daily", "(SELECT dt, sum(count(*)) OVER (ORDER BY dt DESC) AS k FROM daily GROUP BY dt)");
    assert!(hive.check(&running, PROBE).finding(rule)["fixes"][1]["script"].is_null());
}

#[test]
fn the_sandbox_prunes_at_run_time_as_a_cluster_does() {
    let plan = hive().sql("EXPLAIN ANALYZE SELECT sum(e.k) FROM daily e JOIN days d ON e.dt = d.dt WHERE d.early");
    assert!(is_hive_3() || plan.iter().any(|line| line.contains("TableScan") && line.contains("/600 ")), "{plan:#?}");
}

#[test]
fn a_calendars_fixed_period_becomes_bounds_that_are_tested_again() {
    let (hive, rule) = (hive(), "partition-pruning-runtime");
    hive.sql(
        "CREATE TABLE almanac STORED AS ORC AS
         SELECT i AS day_key, 2024 + i DIV 120 AS cal_year, 1 + i % 120 DIV 10 AS cal_month, 360 - i AS days_ago FROM n WHERE i < 360;
         CREATE TABLE by_day_key (k int, name string) PARTITIONED BY (day_key int)",
    );
    (0..300).for_each(|day| write_rows(&hive.folder("by_day_key").join(format!("day_key={day}/rows")), 1));
    hive.sql("MSCK REPAIR TABLE by_day_key; INSERT INTO by_day_key VALUES (1, 'undated', NULL)");
    let query = |filter| {
        format!(
            "SET hive.auto.convert.join=false; SELECT count(name) FROM by_day_key d JOIN almanac a ON a.day_key = d.day_key WHERE {filter}"
        )
    };
    hive.assert_quiet(rule, &query("days_ago < 70"), &[]);
    let [closed, growing] = ["cal_year = 2025 AND cal_month = 2", "cal_year = 2026 AND cal_month = 6"].map(query);
    let bounded = [&closed, &growing].map(|sql| hive.check(sql, PROBE).fixed(rule));
    assert!(
        bounded[0].contains("d.day_key BETWEEN 130 AND 139") && bounded[1].contains("d.day_key >= 290"),
        "{bounded:?}"
    );
    assert_eq!(hive.assert_quiet(rule, &bounded[0], &[]).partitions_read(), 10);
    assert_eq!([hive.rows(&closed), hive.rows(&growing)], bounded.each_ref().map(|sql| hive.rows(sql)));
    let united = "SET hive.tez.dynamic.partition.pruning=false;
        SELECT count(*) FROM (SELECT day_key FROM by_day_key UNION ALL SELECT day_key FROM by_day_key WHERE k > 0) d
        JOIN almanac a ON a.day_key = d.day_key WHERE cal_year = (SELECT cal_year FROM almanac WHERE day_key = 130 AND cal_year = 2025)";
    let fixes = hive.check(united, PROBE).finding(rule)["fixes"].to_string();
    assert!(fixes.contains("d.day_key BETWEEN 120 AND 239"), "{fixes}");
    let by_readers = "WITH years AS (SELECT cal_year, count(name) AS n FROM by_day_key d JOIN almanac a ON a.day_key = d.day_key GROUP BY cal_year)
        SELECT a.n, b.n AS earlier FROM years a, years b WHERE a.cal_year = 2026 AND b.cal_year = 2025";
    let fixed = hive.check(by_readers, PROBE).fixed(rule);
    assert!(fixed.contains("d.day_key >= 120"), "{fixed}");
    assert_eq!(hive.rows(by_readers), hive.rows(&fixed));
    let beyond = hive.check(&by_readers.replace("2026", "2027").replace("2025", "2024"), PROBE);
    assert!(beyond.finding(rule)["fixes"].to_string().contains("not in the calendar yet"));
    hive.sql(
        "CREATE TABLE sendings (sent_key int) PARTITIONED BY (day_key int) STORED AS ORC;
         INSERT INTO sendings SELECT i % 360, i % 360 DIV 40 * 40 FROM n WHERE i < 720",
    );
    let by_another_day = "SELECT count(*) FROM sendings d JOIN almanac a ON a.day_key = sent_key WHERE cal_year = 2025";
    let fixed = hive.check(by_another_day, PROBE).fixed(rule);
    assert!(fixed.contains("d.day_key <= 239") && !fixed.contains("d.day_key >="), "{fixed}");
    assert_eq!(hive.rows(by_another_day), hive.rows(&fixed));
    hive.assert_quiet("assumption-broken", &fixed, PROBE);
    hive.sql("INSERT INTO almanac VALUES (7, 2025, 2, 0)");
    hive.check(&bounded[0], PROBE).finding("assumption-broken");
}

#[test]
fn one_tables_days_bound_another_that_is_joined_by_key_for_as_long_as_none_strays() {
    let (hive, rule) = (hive(), "partition-pruning-runtime");
    hive.sql(
        "CREATE TABLE parcels (id int) PARTITIONED BY (day_key int) STORED AS ORC;
         INSERT INTO parcels SELECT i, i % 8 FROM n WHERE i < 400;
         CREATE TABLE deliveries (parcel int, v int) PARTITIONED BY (day_key int) STORED AS ORC;
         INSERT INTO deliveries SELECT id, id % 5, if(id % 7 = 0, NULL, day_key + id % 3) FROM parcels",
    );
    let query = "SET hivevar:day=5;
        SELECT count(*), count(d.v), sum(d.v) FROM parcels p LEFT JOIN deliveries d ON d.parcel = p.id WHERE p.day_key = ${day}";
    hive.assert_quiet(rule, query, &[]).finding("partition-filter-missing");
    let bounded = hive.assert_quiet("partition-filter-missing", query, PROBE).fixed(rule);
    assert!(bounded.contains("(d.day_key >= ${day} OR d.day_key IS NULL)"), "{bounded}");
    assert_eq!(hive.assert_quiet("assumption-broken", &bounded, PROBE).partitions_read(), 1 + 6);
    let on_another_day = |sql: &str| hive.rows(&sql.replace("day=5", "day=2"));
    assert_eq!((hive.rows(query), on_another_day(query)), (hive.rows(&bounded), on_another_day(&bounded)));
    let limited = hive.assert_quiet(rule, query, &["--probe", "--max-probe-bytes", "1KB"]);
    assert!(limited.json.to_string().contains("of a second table, and --max-probe-bytes is"), "{}", limited.json);
    hive.sql("INSERT INTO deliveries VALUES (2, 1, 0)");
    hive.check(&bounded, PROBE).finding("assumption-broken");
    hive.assert_quiet(rule, query, PROBE);
}

#[test]
fn a_bound_from_a_partner_is_broken_by_a_partition_that_spells_no_day() {
    let hive = hive();
    for (table, kind, odd) in [
        ("texts_a", "string", "'pending'"),
        ("texts_b", "string", "NULL"),
        ("texts_c", "string", "'2025/06/07'"),
        ("dates", "date", "NULL"),
    ] {
        hive.sql(&format!(
            "CREATE TABLE replies_{table} (id int, asked int) PARTITIONED BY (dt {kind}) STORED AS ORC;
             INSERT INTO replies_{table} SELECT i, i, date_add('2025-06-01', i % 8) FROM n WHERE i < 200"
        ));
        let query = format!(
            "SELECT count(*) FROM replies_{table} q JOIN replies_{table} r ON r.asked = q.id WHERE q.dt = date_add('2025-06-01', 5)"
        );
        let bounded = hive.check(&query, PROBE).fixed("partition-pruning-runtime");
        hive.assert_quiet("assumption-broken", &bounded, PROBE);
        hive.sql(&format!("INSERT INTO replies_{table} VALUES (-1, 5, {odd})"));
        assert_ne!(hive.rows(&query), hive.rows(&bounded));
        hive.check(&bounded, PROBE).finding("assumption-broken");
    }
}

#[test]
fn a_bound_from_a_partner_is_broken_by_a_default_partition_of_that_partner() {
    let hive = hive();
    for table in ["questions_asked", "questions_answered"] {
        hive.sql(&format!(
            "CREATE TABLE {table} (id int) PARTITIONED BY (dt string) STORED AS ORC;
             INSERT INTO {table} SELECT i, date_add('2025-06-01', i % 8) FROM n WHERE i < 200"
        ));
    }
    let query =
        "SELECT count(*) FROM questions_asked q JOIN questions_answered r ON r.id = q.id WHERE q.dt >= '2025-06-06'";
    let bounded = hive.check(query, PROBE).fixed("partition-pruning-runtime");
    hive.assert_quiet("assumption-broken", &bounded, PROBE);
    hive.sql("INSERT INTO questions_asked VALUES (-1, NULL); INSERT INTO questions_answered VALUES (-1, '2025-06-01')");
    hive.check(&bounded, PROBE).finding("assumption-broken");
}

#[test]
fn a_merged_scan_that_misses_partitions_is_found_and_no_other() {
    let (hive, rule) = (hive(), "partitions-dropped");
    hive.sql(TAKINGS_BY_TERM);
    let unmerged = |sql: &str| hive.rows(&format!("SET hive.optimize.shared.work=false; {sql}"));
    for (case, is_wrong) in [
        ("fires one-pruning-lost", !is_hive_3()),
        ("fires two-columns", !is_hive_3()),
        ("quiet both-prunings-kept", false),
        ("quiet two-columns-for-all", false),
    ] {
        let sql = script_of(&format!("{rule} {case}"));
        let right = unmerged(sql);
        assert_eq!(hive.rows(sql) != right, is_wrong, "{case}");
        match is_wrong {
            true => assert_eq!(hive.rows(&hive.check(sql, &[]).fixed(rule)), right, "{case}"),
            false => drop(hive.assert_quiet(rule, sql, &[])),
        }
    }
}

#[test]
fn many_tiny_partitions_and_unregistered_ones_are_seen() {
    let hive = hive();
    hive.sql("CREATE TABLE fine (k int, name string) PARTITIONED BY (a int, b int)");
    (0..110).for_each({
        let folder = hive.folder("fine");
        move |part| write_rows(&folder.join(format!("a={}/b={:02}/rows", part / 10, part % 10)), 1)
    });
    let query = "SELECT count(name) FROM fine";
    assert_eq!(
        hive.check(query, &[]).finding("unregistered-partitions")["message"],
        "t.fine: 110 partition folders not in the metastore"
    );
    hive.assert_maintained("unregistered-partitions", query, &[]).finding("over-partitioned");
    hive.assert_quiet("over-partitioned", "SELECT count(name) FROM fine WHERE a = 1", &[]);
}

#[test]
fn small_files_are_merged_as_each_table_type_allows() {
    let hive = hive();
    let acid = "STORED AS ORC TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only')";
    for (kind, table, storage) in [
        ("EXTERNAL", "loose", "STORED AS ORC TBLPROPERTIES ('external.table.purge'='true')"),
        ("", "loose_buckets", "CLUSTERED BY (i) INTO 2 BUCKETS STORED AS ORC"),
        ("", "loose_acid", acid),
        ("", "loose_managed", "STORED AS ORC"),
    ] {
        hive.sql(&format!(
            "CREATE {kind} TABLE {table} (i int) {storage}; INSERT INTO {table} VALUES (1), (2), (3), (4), (5), (6)"
        ));
        hive.assert_quiet("small-files", &format!("SELECT sum(i) FROM {table}"), &[]);
        let folder = hive.folder(table).join(if storage == acid { "delta_0000001_0000001_0000" } else { "" });
        (1..=101).for_each(|copy| {
            _ = fs::copy(folder.join("000000_0"), folder.join(format!("000000_0_copy_{copy}"))).unwrap()
        });
    }
    let statements = |table: &str| hive.check(&format!("SELECT sum(i) FROM {table}"), &[]).statements("small-files");
    assert_eq!(statements("loose_acid"), "ALTER TABLE t.loose_acid COMPACT 'major'");
    for table in ["loose", "loose_buckets", "loose_managed"] {
        let (query, statements) = (format!("SELECT sum(i), count(i) FROM {table}"), statements(table));
        // Hive 4 makes every table external that is not transactional.
        assert_eq!(statements.contains("CONCATENATE"), is_hive_3() && table == "loose_managed");
        let rows = hive.rows(&query);
        // This server forbids the merge, and one task writes these few rows anyway.
        hive.sql(&statements.replace(&format!("SET {REFUSED_SETTING}=true;"), ""));
        hive.assert_quiet("small-files", &query, &[]);
        assert_eq!(hive.rows(&query), rows);
    }
}

#[test]
fn an_insert_is_distributed_by_its_partitions() {
    let (hive, rule) = (hive(), "dynamic-partition-fanout");
    hive.sql("CREATE TABLE target (id bigint) PARTITIONED BY (part int) STORED AS ORC");
    let insert = "SET hive.conf.validation=false; SET hive.optimize.sort.dynamic.partition.threshold=-1;\nINSERT OVERWRITE TABLE target PARTITION (part)\nSELECT id, k % 5\nFROM fact";
    let checked = hive.check(insert, PROBE);
    let refused = &checked.finding(rule)["fixes"][1];
    assert!(
        refused["script"].is_null()
            && refused["note"].as_str().unwrap().contains(&format!("Cannot modify {REFUSED_SETTING}")),
        "{refused}"
    );
    let fixed = checked.fixed(rule);
    hive.assert_quiet(rule, &fixed, &[]);
    assert_eq!(hive.sql("SHOW PARTITIONS target"), [""; 0]);
    hive.sql(&fixed);
    assert_eq!(hive.rows("SELECT id, part FROM target"), hive.rows("SELECT id, k % 5 AS part FROM fact"));
    let limited = hive.check(&format!("SET hive.exec.max.dynamic.partitions=3; {fixed}"), PROBE);
    assert!(limited.fixed(rule).contains("hive.exec.max.dynamic.partitions=10"));
}

#[test]
fn deltas_are_compacted() {
    let hive = hive();
    hive.sql("CREATE TABLE written (i int) STORED AS ORC TBLPROPERTIES ('transactional'='true'); INSERT INTO written VALUES (0)");
    hive.assert_quiet("acid-deltas", "SELECT i FROM written", &[]);
    hive.sql(&format!("SET hive.stats.autogather=false; {}", "INSERT INTO written VALUES (1);".repeat(11)));
    let checked = hive.check("SELECT i FROM written", &[]);
    assert_eq!(checked.finding("acid-deltas")["message"], "t.written: 12 deltas await compaction");
    hive.sql(&checked.statements("acid-deltas"));
    assert!(
        hive.sql("SHOW COMPACTIONS").iter().any(|row| row.contains("written") && row.to_uppercase().contains("MAJOR"))
    );
}

#[test]
fn text_is_copied_to_orc() {
    let hive = hive();
    hive.sql("CREATE TABLE packed STORED AS TEXTFILE AS SELECT * FROM dim");
    assert!(std::process::Command::new("gzip").arg(hive.folder("packed").join("000000_0")).status().unwrap().success());
    let checked = hive.check("SELECT max(kind) FROM packed", &[]);
    assert_eq!(checked.finding("row-format")["message"], "t.packed is stored as gzipped text");
    hive.sql(&checked.statements("row-format"));
    hive.assert_quiet("row-format", "SELECT max(kind) FROM packed_orc", &[]);
    assert_eq!(hive.rows("SELECT * FROM packed"), hive.rows("SELECT * FROM packed_orc"));
}

#[test]
fn a_selective_filter_skips_rows_once_they_are_sorted() {
    let (hive, rule) = (hive(), "no-row-skipping");
    hive.assert_fixed(rule, "SET hive.optimize.index.filter=false; SELECT sum(amount) FROM fact WHERE id = 7", &[]);
    hive.sql("CREATE TABLE unsorted STORED AS ORC AS SELECT id, scattered FROM fact");
    hive.assert_maintained(rule, "SELECT sum(id) FROM unsorted WHERE scattered = 25000", ANALYZE);
}

#[test]
fn buckets_that_do_not_match_are_named() {
    let (hive, rule) = (hive(), "bucket-mismatch");
    for (name, count) in [("three", 3), ("four", 4), ("two", 2)] {
        hive.sql(&format!("CREATE TABLE {name} (k int) CLUSTERED BY (k) SORTED BY (k) INTO {count} BUCKETS STORED AS ORC; INSERT INTO {name} SELECT k FROM dim"));
    }
    let join = |other: &str| {
        format!(
            "SET hive.auto.convert.join.noconditionaltask.size=1; SELECT count(*) FROM four a JOIN {other} b ON a.k = b.k"
        )
    };
    // Hive 3 would join even these as sorted buckets.
    let unsorted = |other: &str| format!("SET hive.auto.convert.sortmerge.join=false; {}", join(other));
    assert!(hive.check(&unsorted("three"), &[]).finding(rule)["detail"].as_str().unwrap().contains("3 and 4 buckets"));
    hive.assert_quiet(rule, &join("two"), &[]);
    hive.assert_fixed(rule, &unsorted("two"), &[]);
}
