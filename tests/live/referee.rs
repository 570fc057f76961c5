//! Really runs two versions of a script, over small tables that are chosen to break rewrites. It shares no code with the proof.

use std::collections::BTreeMap;
use std::fs;

use hiveserver2_thrift::{ResultSet, Session, Statement};
use itertools::Itertools;
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::hive::Hive;
use crate::support::sandbox::other_program;
use crate::support::{PROGRAM, command_of, finish, list};

/// Each column of `o`, `t` and `e` with the values that it takes in turn. The lists differ in length, so rows differ.
const COLUMNS: [(&str, &str, &str); 21] = [
    ("c", "int", "1|1|2|NULL|1|2|3|7|NULL"),
    ("k", "string", "'a'|'b'|'a'|NULL|''|'b'|'a'"),
    ("v", "int", "1|1|3|NULL|9|0|2|5|-4|2|3"),
    ("tiny", "tinyint", "127|126|NULL|-128|1"),
    ("big", "bigint", "1767268800001|1767268800002|1767268800003|NULL|1767268800005"),
    ("x", "double", "'NaN'|9|1|NULL|'-0.0'|0|2.5|7.25"),
    ("fl", "float", "0.5|NULL|16777216|-1.25|3|0.5"),
    ("price", "decimal(7,2)", "1.50|1.50|10|NULL|39.99|0.01|-3|100"),
    ("wide", "decimal(28,10)", "1|1|2|NULL|0.0000000001"),
    ("txt", "string", "'10'|'n/a'|'20'|''|NULL|'2'|' 3'"),
    ("note", "string", r"'plain'|'two\nlines'|NULL|'\\N'|'tab\there'|'a\001b'"),
    ("ch", "char(3)", "'a'|'a '|NULL|''|'b'"),
    ("vc", "varchar(4)", "'a'|'a '|'b'|NULL|''|'é'"),
    ("flag", "boolean", "true|false|NULL|true"),
    ("d", "date", "'2026-01-01'|'2026-01-01'|'2026-01-02'|NULL|'2026-01-03'|'2026-01-02'|'1969-12-31'"),
    (
        "ts",
        "timestamp",
        "'2026-01-01 23:59:59.999999'|'2026-01-02 00:00:00'|NULL|'1960-06-01 10:00:00.5'|'2026-01-03 12:00:00'",
    ),
    ("epoch", "bigint", "1767283200|1767319200|1767200000|NULL|-1"),
    ("agent", "string", "'fox 1'|'fox 1'|'owl'|NULL|''|'Fox 22'"),
    (
        "j",
        "string",
        r#"'{"a":"a","b":1.0,"n":{"x":1}}'|'{"a":"x","b":null}'|'[{"a":1}]'|'{"a":"b","a":"c","n":[]}'|'{"a":'|NULL|'{"a":"b","b":2}'|''"#,
    ),
    ("bin", "binary", "'a'|''|NULL|'é'"),
    ("csv", "string", "'a,b,a'|'b'|''|NULL|'a,,z'|'b,a'"),
];

const OTHER_TABLES: &str = "
    CREATE TABLE e LIKE o;
    CREATE TABLE u STORED AS ORC AS SELECT id, region, vip, split(csv, ',') AS tags, csv
    FROM (SELECT stack(5, 1, 'north', true, 'a,b,a', 2, 'north', true, 'b,', 3, CAST(NULL AS string), false, '',
                       5, 'south', CAST(NULL AS boolean), CAST(NULL AS string), 6, '', true, 'z') AS (id, region, vip, csv)) s;
    CREATE TABLE r (low int, high int, label string, pattern string) STORED AS ORC;
    INSERT INTO r VALUES (0, 2, 'small', 'fox%'), (1, 10, 'wide', '%o%'), (1, 10, 'wide', '%o%'), (9, 2147483647, 'open', NULL),
      (5, 1, 'backward', ''), (NULL, 3, 'unknown', 'z'), (-9, 0, 'below', 'z'), (3, 3, 'point', '_wl');
    CREATE TABLE p (id int, c int, v int, at timestamp) PARTITIONED BY (dt string) STORED AS ORC;
    INSERT INTO p SELECT id, c, v, at, to_date(at) FROM (SELECT id, c, v, CAST(concat('2026-01-0', 1 + id % 4, ' ',
      elt(1 + id % 3, '00:00:00', '10:00:00', '23:59:59.999')) AS timestamp) AS at FROM o) s;
    CREATE TABLE by_k (id int, v int) PARTITIONED BY (k string) STORED AS ORC; INSERT INTO by_k SELECT id, v, k FROM o;
    CREATE TABLE days STORED AS ORC AS SELECT DISTINCT dt, dt < '2026-01-03' AS early, CAST(dt AS date) AS cal_date FROM p;
    CREATE TABLE f STORED AS ORC AS SELECT i AS id, if(i % 2 = 0, 1, i % 211) AS hot, if(i % 2 = 0, NULL, i % 211) AS sparse,
      CAST(i % 7 AS string) AS code, i % 3 AS v FROM (SELECT posexplode(split(space(2999), ' ')) AS (i, blank)) s;
    CREATE TABLE h (id int, same int, later int, earlier int, v int) PARTITIONED BY (dt string) STORED AS ORC;
    INSERT INTO h SELECT id, if(id % 11 = 0, NULL, id % 200), if(id % 8 > 0, id - 1, id), if(id % 8 < 7, id + 1, NULL), v,
      concat('2026-01-0', 1 + id % 8) FROM f WHERE id < 240;
    CREATE VIEW ov AS SELECT * FROM o WHERE id > 1";

const KEPT: [&str; 11] = ["o", "t", "e", "u", "r", "p", "by_k", "days", "f", "h", "ov"];

/// The tables that scripts write. Each has what it takes to see that a write went missing.
const TARGETS: [(&str, &str); 6] = [
    ("numbers", "CREATE TABLE numbers (a int, b int) STORED AS ORC"),
    ("out1", "CREATE TABLE out1 (a string, b string) STORED AS ORC"),
    ("out2", "CREATE TABLE out2 (a string, b string) STORED AS ORC"),
    ("parted", "CREATE TABLE parted (b string) PARTITIONED BY (a string) STORED AS ORC"),
    ("published", "CREATE TABLE published (b string) PARTITIONED BY (a string) STORED AS ORC"),
    (
        "defaulted",
        "CREATE TABLE defaulted (a int, b int DEFAULT 7) STORED AS ORC TBLPROPERTIES ('transactional'='true')",
    ),
];
/// What an earlier run has left, by the time that a script with these words runs.
const LEFT_OVER: (&str, &str) =
    ("IF NOT EXISTS earlier", "CREATE TABLE earlier STORED AS ORC AS SELECT 1 AS a, 77L AS b");
/// DROP leaves the files of this table, and so they are read again afterwards.
const EXPORT: (&str, &str) = (
    "EXTERNAL TABLE feed",
    "CREATE EXTERNAL TABLE IF NOT EXISTS feed (a string, b string) TBLPROPERTIES ('external.table.purge'='true')",
);

/// All that a script gives and leaves.
#[derive(Debug, Default)]
pub struct Effects {
    pub results: Vec<Vec<String>>,
    pub tables: BTreeMap<String, Vec<String>>,
    pub failure: Option<String>,
}

impl PartialEq for Effects {
    fn eq(&self, other: &Effects) -> bool {
        (&self.results, &self.tables, self.failure.is_some())
            == (&other.results, &other.tables, other.failure.is_some())
    }
}

/// An edit that claims to keep the rows.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Claim {
    pub rewrite: String,
    pub script: String,
    /// `check` has had the server compile it. `tune` does that with the others before it races them.
    pub is_vetted: bool,
}

pub struct Referee<'h> {
    hive: &'h Hive,
    runtime: Runtime,
    /// It runs only what leaves a session as it was.
    session: Option<Session>,
}

fn hostile_table(name: &str, rows: usize, shift: usize) -> String {
    let column = |(index, (name, data_type, values)): (usize, &(&str, &str, &str))| {
        let values = values
            .split('|')
            .enumerate()
            .map(|(number, value)| format!("WHEN {number} THEN CAST({value} AS {data_type})"))
            .collect_vec();
        format!("CASE (i + {}) % {} {} END AS {name}", shift * index, values.len(), values.join(" "))
    };
    // The types are declared, since Hive makes a string of a CASE over char or varchar.
    let declared = COLUMNS.iter().map(|(name, data_type, _)| format!("{name} {data_type}")).join(", ");
    format!(
        "CREATE TABLE {name} (id int, {declared}, tags array<string>, m map<string,int>, st struct<v:int,k:string>) STORED AS ORC;
         INSERT INTO {name} SELECT *, split(csv, ',') AS tags, map('k', v) AS m, named_struct('v', v, 'k', k) AS st
         FROM (SELECT i + 1 AS id, {} FROM (SELECT posexplode(split(space({}), ' ')) AS (i, blank)) s) s",
        COLUMNS.iter().enumerate().map(column).join(", "),
        rows - 1
    )
}

/// The columns and the sorted rows. Floats are rounded, since their sums depend on the order of the rows.
fn printed(result: ResultSet) -> Vec<String> {
    let heading = result
        .columns
        .iter()
        .map(|own| format!("{} {}", own.name.rsplit('.').next().unwrap(), own.data_type))
        .join(", ");
    let cell = |(cell, column): (&Option<String>, &hiveserver2_thrift::Column)| match cell {
        Some(number) if column.data_type == "double" => format!("{:.9e}", number.parse::<f64>().unwrap() + 0.0),
        other => format!("{other:?}"),
    };
    [heading]
        .into_iter()
        .chain(result.rows.iter().map(|row| row.iter().zip(&result.columns).map(cell).join(" ")).sorted())
        .collect()
}

impl<'h> Referee<'h> {
    pub fn new(hive: &'h Hive) -> Referee<'h> {
        let is_there = hive.sql("SHOW DATABASES").contains(&"hostile".to_owned())
            && hive.sql("SHOW TABLES IN hostile").iter().filter(|name| KEPT.contains(&name.as_str())).count()
                == KEPT.len();
        if !is_there {
            let [o, t] = [hostile_table("o", 18, 0), hostile_table("t", 8, 1)];
            hive.sql(&format!("DROP DATABASE IF EXISTS hostile CASCADE; CREATE DATABASE hostile; USE hostile; {o}; {t}; {OTHER_TABLES}"));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let session = runtime.block_on(Session::connect(&Referee::url(hive).parse().unwrap())).unwrap();
        let mut referee = Referee { hive, runtime, session: Some(session) };
        referee.clear();
        referee
    }

    pub fn url(hive: &Hive) -> String {
        hive.url.replacen("/t;", "/hostile;", 1)
    }

    fn sql(&mut self, sql: &str) -> ResultSet {
        let outcome = self
            .runtime
            .block_on(self.session.as_mut().unwrap().query(&Statement::new(sql), &CancellationToken::new()));
        outcome.unwrap_or_else(|error| panic!("{sql}\n{error}"))
    }

    /// Drops all but the hostile tables, and gives the rows that they had.
    fn clear(&mut self) -> BTreeMap<String, Vec<String>> {
        let names =
            self.sql("SHOW TABLES").rows.concat().into_iter().flatten().filter(|name| !KEPT.contains(&name.as_str()));
        let take = |name: String| {
            let rows = printed(self.sql(&format!("SELECT * FROM {name}")));
            self.sql(&format!("DROP TABLE {name} PURGE"));
            (name, rows)
        };
        names.map(take).collect()
    }

    /// Does some work while the tables that these scripts write are there, and gives what they held afterwards.
    pub fn with_targets<T>(
        &mut self,
        scripts: &str,
        work: impl FnOnce(&mut Self) -> T,
    ) -> (T, BTreeMap<String, Vec<String>>) {
        TARGETS.iter().filter(|(name, _)| scripts.contains(name)).for_each(|(_, sql)| _ = self.sql(sql));
        (work(self), self.clear())
    }

    /// `original` decides which tables are there.
    pub fn run(&mut self, original: &str, script: &str) -> Effects {
        let uncommented = script.lines().filter(|line| !line.trim_start().starts_with("--")).join("\n");
        let statements = uncommented.split(';').map(str::trim).filter(|own| !own.is_empty()).collect_vec();
        let (mut effects, tables) = self.with_targets(original, |referee| {
            original.contains(LEFT_OVER.0).then(|| referee.sql(LEFT_OVER.1));
            let effects = referee.run_statements(&statements);
            original.contains(EXPORT.0).then(|| referee.sql(EXPORT.1));
            effects
        });
        effects.tables = tables;
        effects
    }

    fn run_statements(&mut self, statements: &[&str]) -> Effects {
        self.runtime.block_on(async {
            let shared = self.session.as_mut().unwrap();
            let mut own = if statements.len() > 1 { Some(Session::connect(shared.url()).await.unwrap()) } else { None };
            let (session, mut effects) = (own.as_mut().unwrap_or(shared), Effects::default());
            for sql in statements {
                let is_select = !sql.contains("INSERT") && !sql.starts_with("CREATE") && sql.contains("SELECT");
                match session.query(&Statement::new(*sql), &CancellationToken::new()).await {
                    Ok(result) => effects.results.extend(is_select.then(|| printed(result))),
                    Err(error) => {
                        effects.failure = Some(error.to_string().chars().take(2_000).collect());
                        break;
                    }
                }
            }
            if let Some(own) = own {
                own.close().await;
            }
            effects
        })
    }

    /// For each script, the edits that claim to keep its rows: for any data, or on a fact that a probe has found true.
    pub fn claims(&mut self, scripts: &[&str], probes: bool) -> Vec<Vec<Claim>> {
        let (dir, url) = (tempfile::tempdir().unwrap(), Referee::url(self.hive));
        let path = |index: usize| dir.path().join(format!("{index}.sql")).display().to_string();
        scripts.iter().enumerate().for_each(|(index, script)| fs::write(path(index), script).unwrap());
        let mut arguments =
            vec!["check", "-u", &url, "--format", "json", "--min-bytes", "0", dir.path().to_str().unwrap()];
        let program = other_program().unwrap_or(PROGRAM.to_owned());
        let run = |arguments: &[&str]| finish(&mut command_of(&program, arguments), b"");
        arguments.extend(probes.then_some("--probe"));
        arguments.extend(Some("--candidates").filter(|flag| run(&["check", "--help"]).out.contains(flag)));
        let (outcome, _) = self.with_targets(&scripts.concat(), |_| run(&arguments));
        let report: Value = serde_json::from_str(&outcome.out).unwrap_or_default();
        let of_query = |query: &Value| {
            let found = list(&query["findings"])
                .iter()
                .flat_map(|own| list(&own["fixes"]).iter().map(|fix| (fix, &own["rule"])));
            let all = found.chain(query["candidates"].as_array().into_iter().flatten().map(|fix| (fix, &Value::Null)));
            let claims = all.filter(|(fix, _)| {
                fix["safety"] == "same-rows"
                    || (fix["safety"] == "conditional" && fix["condition"]["tested"] == "complete")
            });
            let claim = |(fix, rule): (&Value, &Value)| {
                // Some rewrites do their work by a setting, and go by their rule's name.
                let names = [
                    fix["rewrite"].as_str(),
                    rule.as_str().filter(|_| fix["rewrite"] == "setting" || fix["rewrite"].is_null()),
                ];
                let named = |name: &str| {
                    Some(Claim {
                        rewrite: name.to_owned(),
                        script: fix["script"].as_str()?.to_owned(),
                        is_vetted: !rule.is_null(),
                    })
                };
                names.into_iter().flatten().filter_map(named).collect_vec()
            };
            claims.flat_map(claim).collect_vec()
        };
        let of_script = |index: usize| {
            let queries =
                report["queries"].as_array().into_iter().flatten().filter(|query| query["source"] == path(index));
            queries.flat_map(of_query).unique_by(|claim| (claim.rewrite.clone(), claim.script.clone())).collect()
        };
        (0..scripts.len()).map(of_script).collect()
    }

    /// The claims that are false, each with both outcomes. `None` if Hive can't run the original, or not to one result.
    pub fn refute(&mut self, script: &str, claims: &[Claim]) -> Option<Vec<(Claim, String)>> {
        let expected = self.run(script, script);
        if expected.failure.as_ref().is_some_and(|message| !message.contains("ASSERT_TRUE")) {
            println!("Hive refuses {script}\n  {:.300}", expected.failure.unwrap_or_default());
            return None;
        }
        let is_refused =
            |found: &Effects| found.failure.as_ref().is_some_and(|message| message.contains("only supported with CBO"));
        let ran = claims.iter().unique_by(|claim| &claim.script).map(|claim| (claim, self.run(script, &claim.script)));
        let ran = ran.filter(|(claim, found)| *found != expected && (claim.is_vetted || !is_refused(found)));
        let wrong = ran.map(|(claim, found)| {
            (claim.clone(), format!("{script}\n{expected:?}\n-- {}:\n{}\n{found:?}", claim.rewrite, claim.script))
        });
        Some(wrong.collect_vec()).filter(|wrong| wrong.is_empty() || self.run(script, script) == expected)
    }
}

impl Drop for Referee<'_> {
    fn drop(&mut self) {
        self.runtime.block_on(self.session.take().unwrap().close());
    }
}
