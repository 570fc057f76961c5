use chrono::{Days, NaiveDate};

use super::*;
use crate::catalog::{Column, ColumnStats, Disk, Storage};

const GB: u64 = 1 << 30;

/// Daily partitions by load date, with 40 columns.
fn warehouse(days: u64, files: u64, file_bytes: u64, provinces: u64) -> Case {
    let column = |name: &str, data_type: &str| Column::new(name, data_type);
    let first = NaiveDate::from_ymd_opt(2023, 1, 1).unwrap();
    let names = (0..days).map(|day| format!("loaded={}", first + Days::new(day))).collect_vec();
    let marks = r#"{"BASIC_STATS":"true","COLUMN_STATS":{"province":"true"}}"#;
    let storage = Storage {
        disk: Some(Disk { files, bytes: files * file_bytes, largest_file: file_bytes, last_update: 0 }),
        parameters: [("COLUMN_STATS_ACCURATE".to_owned(), marks.to_owned())].into(),
        ..Storage::default()
    };
    let table = Table {
        name: "db.calls".to_owned(),
        columns: [column("at", "timestamp"), column("province", "string")]
            .into_iter()
            .chain((2..40).map(|index| column(&format!("c{index}"), "bigint")))
            .collect(),
        partition_columns: vec![column("loaded", "string")],
        input_format: "OrcInputFormat".to_owned().into(),
        partitions: [(names[0].clone(), storage)].into(),
        partition_names: Some(names.clone()),
        column_stats: [("province".to_owned(), ColumnStats { distinct: Some(provinces), ..ColumnStats::default() })]
            .into(),
        ..Table::default()
    };
    Case {
        database: "db".to_owned(),
        reads: [(table.name.clone(), names)].into(),
        tables: [(table.name.clone(), table)].into(),
        ..Case::default()
    }
}

fn layout(survey: &Case, queries: &[&str]) -> Layout {
    let queries = queries
        .iter()
        .map(|sql| ("q.sql".to_owned(), Case { script: sql.to_string(), ..survey.clone() }))
        .collect_vec();
    Workload::new(survey, &survey.tables["db.calls"], &queries).layout(DEFAULT_TARGET_BYTES, &[]).unwrap()
}

fn partitioning(layout: &Layout) -> Vec<String> {
    layout.partition_by.iter().map(choice::Part::describe).collect()
}

const MONTHLY: [&str; 3] = [
    "SELECT c2, sum(c3) FROM calls WHERE date_format(at, 'yyyy-MM') = '2025-03' AND province = 'a' GROUP BY c2",
    "SELECT c4, c5 FROM calls c WHERE c.at >= '2025-04-01' AND c.at < '2025-05-01' AND c.province IN ('a', 'b')",
    "SELECT count(*) FROM calls WHERE year(at) = 2024 AND month(at) = 2 AND province = 'c'",
];

#[test]
fn eight_terabytes_go_by_month_and_province() {
    let layout = layout(&warehouse(1_200, 280, 25 << 20, 34), &MONTHLY);
    assert_eq!(
        (partitioning(&layout), layout.partitions, layout.partition_bytes / GB),
        (vec!["the month of at".to_owned(), "province".to_owned()], 1_360, 6)
    );
    assert!((128 << 20..=256 << 20).contains(&(layout.partition_bytes / layout.files_per_partition)));
    assert_eq!(layout.queries.iter().map(|query| (query.bytes_predicted + GB / 2) / GB).collect_vec(), [6, 12, 6]);
    assert!(
        layout.reasons.iter().any(|reason| reason.contains("hourly ones 979,200 partitions")),
        "{:#?}",
        layout.reasons
    );
    assert!(layout.queries[2].script.as_ref().unwrap().ends_with(
        "db.calls_tuned calls WHERE year(at) = 2024 AND month(at) = 2 AND province = 'c' AND at_month = '2024-02'"
    ));
}

#[test]
fn thousands_of_provinces_are_sorted_and_not_partitioned() {
    let layout = layout(&warehouse(1_200, 280, 25 << 20, 3_000), &MONTHLY);
    assert_eq!(
        (partitioning(&layout), layout.sort_by),
        (vec!["the month of at".to_owned()], vec!["province".to_owned()])
    );
}

#[test]
fn two_gigabytes_in_thousands_of_partitions_are_merged() {
    let layout = layout(&warehouse(5_000, 8, 52 << 10, 34), &["SELECT count(*) FROM calls WHERE province = 'a'"]);
    assert_eq!((layout.partitions, layout.files_per_partition, layout.sort_by), (1, 8, vec!["province".to_owned()]));
    assert!(layout.reasons.iter().any(|reason| reason.contains("5,000 partitions are tiny")));
}

#[test]
fn a_load_names_every_partition_column_and_a_sample_is_not_dropped() {
    let mut survey = warehouse(1_200, 280, 25 << 20, 34);
    let hour = Column::new("hour", "int");
    survey.tables.get_mut("db.calls").unwrap().partition_columns.push(hour);
    let layout = layout(&survey, &["SELECT c2 FROM calls TABLESAMPLE (1 PERCENT) WHERE province = 'a'"]);
    assert!(
        layout.daily_load.contains("WHERE loaded = '${load_loaded}' AND hour = '${load_hour}'\n) merged"),
        "{}",
        layout.daily_load
    );
    assert_eq!(layout.queries[0].script, None);
}

#[test]
fn a_range_by_variables_is_predicted_by_their_values() {
    let query = |from: &str| {
        format!("SET hivevar:day=2024-03-01; SELECT c2 FROM calls WHERE at >= {from} AND at <= '2024-03-09'")
    };
    let survey = warehouse(1_200, 280, 25 << 20, 34);
    let predicted = |from| layout(&survey, &[&query(from)]).queries[0].bytes_predicted;
    assert_eq!(predicted("'${day} 00:00:00'"), predicted("'2024-03-01'"));
    assert_eq!(predicted("date_sub('${day}', 3)"), predicted("'2024-02-27'"));
}

#[test]
fn a_layout_that_saves_nothing_is_not_worthwhile() {
    let survey = warehouse(30, 1, 25 << 20, 34);
    assert!(!layout(&survey, &["SELECT sum(c2) FROM calls WHERE c3 > 1"]).worthwhile);
    assert!(layout(&warehouse(1_200, 280, 25 << 20, 34), &MONTHLY).worthwhile);
}
