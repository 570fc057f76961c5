//! The partition predicate, against each way in which partitions follow time and in which people write SQL.

use crate::hive::hive;

const RULE: &str = "partition-filter-derived";
const PROBE: &[&str] = &["--probe"];

#[test]
fn every_spelling_of_a_partition_is_pruned() {
    let hive = hive();
    for (table, columns, values, partitions) in [
        ("compact", "dt string", "date_format(ts, 'yyyyMMdd')", 3),
        ("numbered", "dt int", "date_format(ts, 'yyyyMMdd')", 3),
        ("split", "year int, month int, day int", "year(ts), month(ts), day(ts)", 3),
        // A local date beside a UTC time: the upper bound moves out by a day.
        ("zoned", "dt string", "to_date(ts + INTERVAL 5 HOUR)", 4),
        // A load date: only the lower bound holds.
        ("loaded", "dt string", "date_add(ts, if(id % 53 = 0, 4, 0))", 8),
    ] {
        hive.sql(&format!("SET hive.stats.column.autogather=false; CREATE TABLE {table} (id int, ts timestamp, k int) PARTITIONED BY ({columns}) STORED AS ORC; INSERT INTO {table} SELECT *, {values} FROM events"));
        let query = format!("SELECT id FROM {table} WHERE ts >= '2026-03-31' AND ts < '2026-04-03'");
        assert_eq!(hive.assert_fixed(RULE, &query, PROBE).partitions_read(), partitions, "{table}");
    }
    // A computed date is spelled with dashes, and so matches none of these partitions.
    let rule = "partition-filter-unprunable";
    let query = "SET hivevar:day=2026-03-29; SELECT id FROM compact WHERE dt = date_sub('${day}', 1)";
    let fixed = hive.check(query, &[]).fixed(rule);
    assert!(fixed.ends_with("dt = date_format(date_sub('${day}', 1), 'yyyyMMdd')"), "{fixed}");
    assert_eq!((hive.assert_quiet(rule, &fixed, &[]).partitions_read(), hive.sql(&fixed).len()), (1, 200));
}

#[test]
fn midnight_ends_the_day_before_only_for_a_timestamp() {
    let hive = hive();
    for (time, last) in [("ts", "2026-03-27"), ("date_format(ts, 'yyyy-MM-dd')", "2026-03-28")] {
        let fixed = hive.check(&format!("SELECT id FROM daily WHERE {time} < '2026-03-28 00:00:00'"), &[]).fixed(RULE);
        assert!(fixed.ends_with(&format!("dt <= '{last}'")), "{fixed}");
    }
}

#[test]
fn the_fix_is_withdrawn_where_partitions_do_not_follow_the_column() {
    let hive = hive();
    hive.sql(
        "CREATE TABLE unrelated LIKE daily; INSERT INTO unrelated SELECT *, date_add('2026-03-25', k) FROM events",
    );
    let query = "SELECT id FROM unrelated WHERE to_date(ts) = '2026-03-28'";
    assert!(hive.check(query, &[]).finding(RULE)["fixes"][0]["condition"]["tested"].is_null());
    hive.assert_quiet(RULE, query, PROBE).finding("partition-filter-missing");
}

#[test]
fn a_time_kept_as_text_is_followed_only_while_it_sorts_as_one() {
    let hive = hive();
    let insert = |time: &str, day: &str| format!("INSERT INTO texts PARTITION (dt='{day}') VALUES ('{time}');");
    hive.sql(&format!(
        "CREATE TABLE texts (ts string) PARTITIONED BY (dt string); {} {}",
        insert("2026-09-05 10:00:00", "2026-09-05"),
        insert("2026-10-05 10:00:00", "2026-10-05")
    ));
    let query = "SELECT ts FROM texts WHERE ts >= '2026-10-01'";
    assert!(hive.check(query, PROBE).fixed(RULE).ends_with("dt >= '2026-10-01'"));
    hive.sql(&insert("2026-9-5 10:00:00", "2026-09-05"));
    assert_eq!(hive.sql(query).len(), 2);
    hive.assert_quiet(RULE, query, PROBE);
}

#[test]
fn the_edit_lands_in_sql_as_people_write_it() {
    let hive = hive();
    hive.sql("CREATE VIEW every_day AS SELECT * FROM daily");
    for query in [
        "WITH picked AS (\n  SELECT id, `TS` -- the time\n  FROM `Daily`\n)\nSELECT * FROM (SELECT * FROM picked) p WHERE To_Date(p.ts) = '2026-03-28'",
        "SELECT v.id FROM every_day v WHERE to_date(v.ts) = '2026-03-28'",
        "SET hivevar:day=2026-03-28;\nSELECT id FROM daily /* all */ WHERE to_date(ts) = '${day}';",
        "SELECT id, part, rank() OVER (PARTITION BY k ORDER BY id) FROM daily LATERAL VIEW explode(array(1, 2)) parts AS part WHERE to_date(ts) = '2026-03-28'",
        "SELECT d.k, e.id FROM dim d LEFT JOIN daily e ON e.id = d.k AND to_date(e.ts) = '2026-03-28'",
        "SELECT a.id FROM daily a JOIN daily b ON a.id = b.id WHERE to_date(a.ts) = '2026-03-28' AND b.dt = '2026-03-28'",
        "SELECT id FROM daily WHERE to_date(ts) = '2026-03-28' UNION ALL SELECT k FROM dim",
        "SELECT id FROM (SELECT id, ts, dt FROM daily UNION ALL SELECT k AS id, CAST('2026-03-28 01:00:00' AS timestamp) AS ts, 'staged' AS dt FROM dim) u WHERE to_date(ts) = '2026-03-28'",
    ] {
        assert_eq!(hive.assert_fixed(RULE, query, &[]).partitions_read(), 1, "{query}");
    }
    for statement in [
        "INSERT INTO n SELECT id FROM daily WHERE to_date(ts) = '2026-03-28'",
        "CREATE TABLE never STORED AS ORC AS SELECT id FROM daily WHERE to_date(ts) = '2026-03-28'",
        "FROM (SELECT * FROM daily WHERE to_date(ts) = '2026-03-28') s INSERT INTO n SELECT id INSERT INTO days SELECT dt, true",
    ] {
        let fixed = hive.check(statement, &[]).fixed(RULE);
        assert_eq!(hive.assert_quiet(RULE, &fixed, &[]).partitions_read(), 1, "{fixed}");
    }
}
