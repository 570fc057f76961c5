//! Makes small wrong edits of queries by machine, and holds each verdict against both results fetched in full.
//!
//! `HIVETUNE_MUTANTS=500 cargo test --test live mutants -- --nocapture` runs more of them.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use crate::hive::{Hive, hive, is_hive_3};
use crate::support::list;

const USUAL_MUTANTS: usize = 36;

/// Two columns of each type, whose names end in 1 and 2. `@` is a small number, or NULL.
const TYPES: [(&str, &str); 20] = [
    ("tiny", "CAST(@ AS tinyint)"),
    ("small", "CAST(@ * 100 AS smallint)"),
    ("num", "@"),
    ("big", "@ * 3000000000L"),
    ("single", "CAST(@ / 4 AS float)"),
    ("dbl", "@ * 0.25D"),
    ("dec", "CAST(@ / 8 AS decimal(12,3))"),
    ("flag", "@ > 0"),
    ("str", "CASE @ WHEN 0 THEN '' WHEN 1 THEN 'NULL' WHEN 2 THEN 'a,b' ELSE concat('é', @) END"),
    ("var", "CAST(concat('v', @) AS varchar(8))"),
    ("fixed", "CAST(concat('c', @) AS char(6))"),
    ("bytes", "unhex(hex(200 + @))"),
    ("day", "date_add('2026-03-25', @)"),
    ("moment", "CAST(concat('2026-03-25 10:00:0', 3 + @, '.125') AS timestamp)"),
    ("list", "array(@, 0)"),
    ("dict", "map('n', @, 'm', 0)"),
    ("pair", "named_struct('x', @, 'y', 'z')"),
    ("deep", "array(named_struct('v', @ * 0.5D, 'w', map(1, @)), named_struct('v', 0.0D, 'w', map(2, 0)))"),
    ("either", "create_union(0, nvl(@, 9), 'other')"),
    ("words", "array(CAST(@ AS string), 'w')"),
];

/// The kinds of query that the other tests tune. Each ORDER BY is total, so the referee can compare rows in sequence.
const QUERIES: [&str; 16] = [
    "SELECT d.kind, sum(f.id - f.k) AS s FROM fact f JOIN dim d ON f.k = d.k WHERE f.id < 900 AND d.kind > 2 GROUP BY d.kind",
    "SELECT f.id, nvl(d.kind, 0) AS kind FROM fact f LEFT JOIN dim d ON f.optional = d.k AND d.kind < 5 WHERE f.id < 200",
    "SELECT f.optional, count(DISTINCT f.k) AS kinds, sum(amount) AS s FROM fact f WHERE id < 4000 GROUP BY f.optional HAVING count(*) > 2",
    "SELECT id, amount FROM fact WHERE k > 5 AND id < 3000 ORDER BY amount DESC, id LIMIT 10",
    "SELECT k FROM (SELECT k, sum(0 - id) AS s FROM fact WHERE k < 40 GROUP BY k) x ORDER BY s DESC",
    "SELECT dt, count(DISTINCT k) AS n FROM daily WHERE dt >= '2026-03-26' AND id < 40 GROUP BY dt",
    "SELECT id, r FROM (SELECT id, rank() OVER (PARTITION BY k ORDER BY amount DESC) AS r FROM fact WHERE id < 1500) s WHERE r < 2",
    "SELECT k FROM daily WHERE dt = '2026-03-26' AND id < 90 UNION ALL SELECT kind FROM dim WHERE k < 30",
    "WITH totals AS (SELECT k, sum(amount) AS total FROM fact GROUP BY k) SELECT name, nvl(total, 0) AS total FROM dim d LEFT JOIN totals t ON t.k = d.k AND t.total > 25000 WHERE d.k < 120",
    "SELECT k FROM dim d WHERE k < 150 AND NOT EXISTS (SELECT 1 FROM fact f WHERE f.k = d.k AND f.id > 49950)",
    "SELECT a.id, b.str1 FROM typed a FULL JOIN typed b ON a.num1 = b.num2 + 4 AND a.id < 9",
    "SELECT DISTINCT num1 - num2 AS a, dbl1 - dbl2 AS b FROM typed WHERE id > 3 AND num1 <> 0",
    "SELECT flag1, sum(dbl1 - single1) AS a, max(dec1 + 0) AS b, min(big1) AS c FROM typed WHERE id < 50 GROUP BY flag1",
    "SELECT id, item FROM typed LATERAL VIEW explode(array(num1, 0, tiny1 - 1)) e AS item WHERE id < 20 AND small1 >= 0",
    "SELECT map('n', 0, 'm', num1) AS m, array(0, dbl1 - 1) AS a, named_struct('x', nvl(num2, 0), 'y', id) AS s FROM typed WHERE id < 30",
    "SELECT day1 - day2 AS gap, INTERVAL (nvl(num1, 0)) MONTH AS months, NULL AS nothing FROM typed WHERE id < 30",
];

/// A pattern, and what one of its matches becomes.
const EDITS: [(&str, &str); 23] = [
    (" - ", " + "),
    (r" \+ ", " - "),
    (" < ", " <= "),
    (" < ", " > "),
    (" > ", " >= "),
    (" > ", " < "),
    (" >= ", " > "),
    (" <> ", " = "),
    (" DESC", ""),
    (r"\b([a-z]+)1\b", "${1}2"),
    (r"\b([a-z]+)2\b", "${1}1"),
    (r"(\w+) - (\w+)", "$2 - $1"),
    (r" AND [\w.]+ [<>=]+ [\w']+", ""),
    (" AND ", " OR "),
    ("DISTINCT ", ""),
    ("(LEFT|FULL) JOIN", "JOIN"),
    (r"(f|a) JOIN", "$1 LEFT JOIN"),
    ("UNION ALL", "UNION"),
    (r"\b0\b", "NULL"),
    (r"nvl\((\w+), 0\)", "$1"),
    (r"IS NULL", "IS NOT NULL"),
    (r"\bmax\(", "min("),
    ("NOT EXISTS", "EXISTS"),
];

fn create_typed(hive: &Hive) {
    let sources = ["nullif(i % 7, 6) - 2", "nullif(i % 5, 4) - 2"];
    let columns = TYPES.iter().cartesian_product([1, 2]).map(|((name, value), twin)| {
        format!("{} AS {name}{twin}", value.replace('@', &format!("({})", sources[twin - 1])))
    });
    hive.sql(&format!(
        "SET hive.vectorized.execution.enabled=false; CREATE TABLE typed AS SELECT i AS id, {} FROM n WHERE i < 70",
        columns.format(", ")
    ));
}

/// The fixed queries, and three for each type.
fn originals() -> Vec<String> {
    let for_type = |(name, _): &(&str, &str)| {
        [
            format!("SELECT id, if(id < 35, {name}1, {name}2) AS v FROM typed WHERE id > 0 AND num1 - num2 <> 1"),
            format!(
                "SELECT {name}1 AS v FROM typed WHERE id < 9 UNION ALL SELECT {name}2 AS v FROM typed WHERE num1 IS NULL"
            ),
            format!(
                "SELECT a.id, a.{name}1 AS v, b.{name}2 AS w FROM typed a LEFT JOIN typed b ON a.id = b.id + 30 WHERE a.id < 40 ORDER BY id DESC"
            ),
        ]
    };
    QUERIES.map(str::to_owned).into_iter().chain(TYPES.iter().flat_map(for_type)).collect()
}

fn mutants_of(query: &str) -> Vec<String> {
    let at_each_match = |(pattern, replacement): &(&str, &str)| {
        let pattern = Regex::new(pattern).unwrap();
        let edited = pattern.captures_iter(query).map(|found| {
            let (whole, mut mutant) = (found.get_match(), String::new());
            found.expand(replacement, &mut mutant);
            format!("{}{mutant}{}", &query[..whole.start()], &query[whole.end()..])
        });
        edited.collect_vec()
    };
    EDITS.iter().flat_map(at_each_match).unique().collect()
}

/// The columns and all rows, in sequence if the query has an order. `None` if Hive refuses the query.
fn fetched(hive: &Hive, query: &str) -> Option<Vec<String>> {
    let outcome = hive.run("sql", &["--format", "json", "-e", query]);
    let result = (outcome.code == 0).then(|| outcome.json()["results"][0].take())?;
    let name =
        |column: &Value| format!("{} {}", column["name"].as_str().unwrap().rsplit('.').next().unwrap(), column["type"]);
    let mut rows = list(&result["rows"])
        .iter()
        .map(|row| row.to_string().replace("-0.0,", "0.0,").replace("-0.0]", "0.0]"))
        .collect_vec();
    if !query.rsplit(')').next().unwrap().contains("ORDER BY") {
        rows.sort();
    }
    Some([list(&result["columns"]).iter().map(name).join(", ")].into_iter().chain(rows).collect())
}

#[test]
fn no_mutant_gets_a_wrong_verdict() {
    let wanted = std::env::var("HIVETUNE_MUTANTS").map_or(USUAL_MUTANTS, |count| count.parse().unwrap());
    let hive = hive();
    create_typed(&hive);
    // Each original in turn, so that a few dozen mutants already cover the types.
    let (mut random, originals) = (fastrand::Rng::with_seed(12), originals());
    let mut pending = Vec::new();
    for original in &originals {
        let mut mutants = mutants_of(original);
        random.shuffle(&mut mutants);
        pending
            .extend(mutants.into_iter().enumerate().map(|(round, mutant)| ((round, random.u32(..)), original, mutant)));
    }
    pending.sort();
    let (mut results, mut tally, mut done) = (HashMap::new(), BTreeMap::new(), 0);
    for (_, original, mutant) in pending {
        let Some(expected) = results.entry(original).or_insert_with(|| fetched(&hive, original)).clone() else {
            assert!(is_hive_3() || original.contains("either"), "Hive refuses {original}");
            continue;
        };
        let Some(found) = fetched(&hive, &mutant) else { continue };
        let (right, wrong) = if found == expected { ("same", "different") } else { ("different", "same") };
        // Every third is also compared as a result too large to fetch would be.
        for (method, limit) in
            [("fetch", "64MB"), ("checksum", "0")].into_iter().take(if done % 3 == 0 { 2 } else { 1 })
        {
            let report = hive.verify(original, &mutant, &["--budget", "0", "--max-fetch-bytes", limit]);
            let verdict = report["verdict"].as_str().unwrap().to_owned();
            assert_ne!(verdict, wrong, "{original}\n{mutant}\nby {method}: {report:#}");
            if verdict == "unknown" {
                println!("by {method}, {}\n  {mutant}", report["reason"]);
            }
            *tally.entry((method, right, verdict)).or_insert(0) += 1;
        }
        done += 1;
        if done == wanted {
            break;
        }
    }
    tally.iter().for_each(|((method, right, verdict), count)| {
        println!("by {method}: {count} that are {right} came out {verdict}")
    });
    let decided = |verdict: &str| tally.get(&("fetch", verdict, verdict.to_owned())).copied().unwrap_or(0);
    assert!(done == wanted && decided("same") > 0 && decided("same") + decided("different") >= wanted * 8 / 10);
}
