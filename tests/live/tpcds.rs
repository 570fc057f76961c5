//! The TPC-DS queries, on their schema with no rows. `HIVETUNE_TPCDS` names the folder of `schema.sql` and `query*.sql`.

use std::fs;

use itertools::Itertools;
use serde_json::Value;

use crate::hive::hive;
use crate::support::{list, run};

fn columns(result: &Value) -> Vec<String> {
    let described =
        |column: &Value| format!("{} {}", column["name"].as_str().unwrap().rsplit('.').next().unwrap(), column["type"]);
    list(&result["columns"]).iter().map(described).collect()
}

#[test]
#[ignore = "needs HIVETUNE_TPCDS"]
fn every_query_binds_to_the_servers_columns_and_every_fix_compiles() {
    let (hive, folder, data) = (hive(), std::env::var("HIVETUNE_TPCDS").unwrap(), tempfile::tempdir().unwrap());
    let (location, schema) = (format!("LOCATION={}", data.path().display()), format!("{folder}/schema.sql"));
    let created = hive.run("sql", &["--hivevar", "DB=tpcds", "--hivevar", &location, "-f", &schema]);
    assert_eq!(created.code, 0, "{created:?}");
    let url = hive.url.replacen("/t;", "/tpcds;", 1);
    let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path().display().to_string());
    let files = files.filter(|path| path.contains("/query")).sorted().collect_vec();
    assert_eq!(files.len(), 99);

    let (mut statements, mut expressions, mut opaque) = (0, 0, 0);
    for file in &files {
        let checked = run(&["check", "-u", &url, "--min-bytes", "0", "--format", "json", file]);
        assert!(checked.code < 2 && !checked.out.contains("The server refuses this edit"), "{checked:?}");
        for query in list(&checked.json()["queries"]) {
            let served = run(&["sql", "-u", &url, "--format", "json", "-e", query["sql"].as_str().unwrap()]).json();
            assert_eq!(columns(&query["result"]), columns(&served["results"][0]), "{file}");
            statements += 1;
            expressions += query["result"]["expressions"].as_u64().unwrap();
            opaque += query["result"]["opaque"].as_u64().unwrap();
        }
    }
    println!("{statements} statements, with {expressions} expressions, of which {opaque} are opaque");
    assert!(opaque * 50 < expressions);
}
