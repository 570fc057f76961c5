//! Tunes one query, and then referees the result without the product's own proof.

use std::fs;
use std::path::Path;
use std::time::Instant;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::support::sandbox::Sandbox;
use crate::support::{PROGRAM, command_of, finish, list, run};

const ROUNDS: usize = 2;
pub const SLOW_SECONDS: f64 = 10.0;
/// A query that takes longer is left out.
const MOST_SECONDS: f64 = 120.0;
/// Fewer than usual, since they take longer than most of these queries.
const MADE_UP_TABLES: &str = "3";
/// Linux counts a process's time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Default, Serialize, Deserialize)]
pub struct Measured {
    pub name: String,
    pub verdict: Verdict,
    pub before: Cost,
    pub after: Cost,
    /// The time of a job that does next to nothing, for as many statements as the query has.
    pub floor: f64,
    pub tuning_seconds: f64,
    /// The rules whose fixes were kept.
    pub kept: Vec<String>,
    /// Among the candidates that were run, the place of the first one that was kept, from 1.
    pub place_of_winner: Option<usize>,
    pub race_seconds: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Unchanged,
    SameAnswer,
    ChangedAnswer,
    #[default]
    Failed,
    NoRows,
    TooLong,
    /// It was not tuned, since only the slow ones were asked for.
    Quick,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cost {
    pub seconds: f64,
    /// Of the whole server, which runs the tasks too.
    pub cpu_seconds: f64,
}

pub struct Terms<'a> {
    pub url: &'a str,
    pub folder: &'a Path,
    pub small_table: &'a str,
    pub with_settings: bool,
}

/// Runs a query once. Gives its result if it is not one of the slow ones, which are to be tuned.
pub fn screened(hive: &Sandbox, url: &str, name: &str, sql: &str) -> Option<Measured> {
    let (cost, lines) = fetched(url, &hive.status("process"), sql);
    let verdict = match lines {
        None if cost.seconds >= MOST_SECONDS => Verdict::TooLong,
        None => Verdict::Failed,
        Some(lines) if lines.len() < 2 => Verdict::NoRows,
        Some(_) if cost.seconds < SLOW_SECONDS => Verdict::Quick,
        Some(_) => return None,
    };
    Some(Measured { name: name.to_owned(), verdict, before: cost, after: cost, ..Measured::default() })
}

pub fn query(hive: &Sandbox, terms: &Terms, name: &str, sql: &str) -> Measured {
    let (&Terms { url, folder, small_table, with_settings }, started) = (terms, Instant::now());
    let flags =
        ["tune", "-u", url, "--allow-conditional", "--made-up-tables", MADE_UP_TABLES, "--format", "json", "-e", sql];
    let tuned = run(&flags.into_iter().chain((!with_settings).then_some("--rewrites-only")).collect_vec());
    fs::write(folder.join(format!("{name}.json")), &tuned.out).unwrap();
    fs::write(folder.join(format!("{name}.log")), &tuned.err).unwrap();
    let failed =
        Measured { name: name.to_owned(), tuning_seconds: started.elapsed().as_secs_f64(), ..Measured::default() };
    if tuned.code > 1 {
        return failed;
    }
    let tuned = tuned.json();
    let steps = list(&tuned["queries"]).iter().flat_map(|query| list(&query["steps"]));
    let mut raced = steps.clone().filter(|step| step["outcome"] != "skipped" && step["outcome"] != "refused");
    let place_of_winner = raced.position(|step| step["outcome"] == "kept").map(|place| place + 1);
    let race_seconds = list(&tuned["queries"]).iter().map(|query| query["race_seconds"].as_f64().unwrap()).sum();
    let failed = Measured { place_of_winner, race_seconds, ..failed };
    let kept = steps.filter(|step| step["outcome"] == "kept").map(|step| step["rule"].as_str().unwrap().to_owned());
    let (kept, script) = (kept.unique().collect_vec(), tuned["script"].as_str().unwrap());
    let (pid, idle) = (hive.status("process"), format!("SELECT count(*) FROM {small_table} WHERE rand() < 2"));
    let fetch = |sql: &str| fetched(url, &pid, sql);
    let floor = best([fetch(&idle).0, fetch(&idle).0]).seconds * list(&tuned["queries"]).len() as f64;
    if kept.is_empty() {
        let cost = fetch(sql).0;
        return Measured { verdict: Verdict::Unchanged, before: cost, after: cost, floor, ..failed };
    }
    let (old, new): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| (fetch(sql), fetch(script))).unzip();
    let is_same = old.iter().zip(&new).all(|(old, new)| old.1.is_some() && old.1 == new.1);
    let [before, after] = [old, new].map(|runs| best(runs.into_iter().map(|run| run.0)));
    let verdict = if is_same { Verdict::SameAnswer } else { Verdict::ChangedAnswer };
    Measured { verdict, before, after, floor, kept, ..failed }
}

fn best(costs: impl IntoIterator<Item = Cost>) -> Cost {
    costs.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).unwrap()
}

/// Every line of the result, sorted, with floats to ten digits.
fn fetched(url: &str, pid: &str, sql: &str) -> (Cost, Option<Vec<String>>) {
    let (started, cpu) = (Instant::now(), cpu_seconds(pid));
    let limited = ["-s", "INT", &MOST_SECONDS.to_string(), PROGRAM, "sql", "-u", url, "--format", "tsv", "-e", sql];
    let outcome = finish(&mut command_of("timeout", &limited), b"");
    let cost = Cost { seconds: started.elapsed().as_secs_f64(), cpu_seconds: cpu_seconds(pid) - cpu };
    let cell = |cell: &str, is_header: bool| match cell.parse::<f64>() {
        Ok(number) if cell.contains('.') && cell.len() > 14 => format!("{number:.9e}"),
        // A header names the subquery that a column comes from, which a rewrite may rename.
        Err(_) if is_header => cell.rsplit('.').next().unwrap().to_owned(),
        _ => cell.to_owned(),
    };
    let lines = outcome
        .out
        .lines()
        .enumerate()
        .map(|(number, line)| line.split('\t').map(|own| cell(own, number == 0)).join("\t"))
        .sorted();
    (cost, (outcome.code == 0).then(|| lines.collect()))
}

fn cpu_seconds(pid: &str) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap());
    ticks.sum::<f64>() / TICKS_PER_SECOND
}
