//! Finds the failures in a log of Beeline, Hue, Airflow or HiveServer2, in one pass over it.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{Cause, Failure, MOST_REPORT_BYTES};
use crate::syntax::token::significant;
use crate::text::pattern;

pub const MOST_FAILURES: usize = 20;
/// A log that repeats one failure without end is not read to its end.
const MOST_REPORTS: usize = 5_000;
/// A stack goes on after this many lines of something else, such as another thread's.
const MOST_STRAY_LINES: usize = 6;
pub const MOST_SQL_BYTES: usize = 1 << 20;
const OPENINGS: &str = concat!(
    r"FAILED: (?:Execution Error|Error in |Hive Internal Error|\w+(?:Exception|Error))|Vertex failed, vertexName=|",
    r"Error while (?:compiling|processing) statement|TezSession has already shutdown|The background threadpool cannot accept|",
    r"Diagnostic Messages for this Task|\nError: | - Error: "
);

static MARKS: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"ing command\(queryId=|{OPENINGS}")));
static OPENING: LazyLock<Regex> = LazyLock::new(|| pattern(OPENINGS));
static STACK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\bat [\w.$<>/]+\(|Caused by|\.\.\. \d+ more|TaskAttempt \d|^\W*\]|Container |[Ee]xit ?[Cc]ode|^[\w.$]+(?:Exception|Error)\b",
    )
});
/// What Airflow puts before each line of Beeline's.
static SCHEDULER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\[\d{4}-[^\]\n]+\] \{[^}\n]+\} [A-Z]+ - "));
/// The start of a line that is no part of a statement before it.
pub static RECORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:(?:INFO|WARN|ERROR|DEBUG|FAILED|Error)\s*:|\[?\d{2,4}[-/]\d\d[-/]\d\d[T ]\d|\d+: jdbc:)")
});
static THREAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"HiveServer2-\w+-Pool: Thread-\d+"));

pub struct Logged {
    pub failure: Failure,
    /// The statement, if the log has it.
    pub sql: Option<String>,
    /// Its query id, or the number of its DAG.
    pub run: Option<String>,
}

/// Whether a text is the log of a failure, and not SQL that quotes one.
pub fn is_log(text: &str) -> bool {
    let openers = [
        "select", "with", "from", "insert", "create", "set", "use", "drop", "add", "explain", "merge", "update",
        "delete", "alter", "(",
    ];
    !significant(text).next().is_some_and(|first| first.is_any(&openers)) && !read(text).is_empty()
}

/// Each failure once, in the order of the log.
pub fn read(log: &str) -> Vec<Logged> {
    let (mut found, mut running, mut from, mut reports) = (Vec::new(), HashMap::new(), 0, 0);
    while let Some(mark) = MARKS.find_at(log, from).filter(|_| found.len() < MOST_FAILURES && reports < MOST_REPORTS) {
        let before = log[log.floor_char_boundary(mark.start().saturating_sub(250))..mark.start()].rsplit('\n').next();
        let before = before.filter(|_| !mark.as_str().starts_with('\n')).unwrap_or_default();
        // HiveServer2's own log mixes the lines of all its queries.
        let thread = THREAD.find(before).map_or("", |thread| thread.as_str());
        from = mark.end();
        if mark.as_str().ends_with('=') && mark.as_str().starts_with("ing") {
            match before.contains("Completed ") {
                true => _ = running.remove(thread),
                false => _ = running.insert(thread, mark.end()),
            }
            continue;
        }
        let report = report_at(log[mark.start()..].trim_start_matches(['\n', ' ', '-']));
        let (id, sql) = running.get(thread).and_then(|&start| command(&log[start..])).unzip();
        let dag = || Some(report.split_once("vertexId=")?.1.split(',').next()?.rsplit_once('_')?.0.to_owned());
        let logged = Logged { failure: Failure::of_report(&unwrapped(report)), sql, run: id.or_else(dag) };
        add(&mut found, logged);
        (from, reports) = (from.max(log.floor_char_boundary(mark.start() + report.len())), reports + 1);
    }
    // People also paste only the lines that looked wrong to them.
    let is_excerpt = reports == 0
        && log.len() < MOST_REPORT_BYTES
        && !["command(queryId=", " selected (", "\nOK"].iter().any(|own| log.contains(own));
    let excerpt = is_excerpt
        .then(|| Failure::of_report(&unwrapped(log)))
        .filter(|own| own.cause != Cause::Unknown || log.contains("Caused by: "));
    found.extend(excerpt.map(|failure| Logged { failure, sql: None, run: None }));
    found
}

/// Hive reports one failure up to four times, some of them in short, and may run the query again.
fn add(found: &mut Vec<Logged>, new: Logged) {
    let words = |failure: &Failure| {
        let bare = failure.message.replace("[Error ", "").replace(|c: char| !c.is_alphabetic(), "");
        (failure.cause, failure.vertex.clone(), bare)
    };
    let is_same_run = |known: &Logged| known.run.is_some() && known.run == new.run;
    let is_repeat =
        |known: &Logged| words(&known.failure) == words(&new.failure) && (new.sql.is_none() || known.sql == new.sql);
    let is_part = |known: &&Logged| {
        (new.failure.is_bare() && new.sql.is_none()) || (known.failure.is_bare() && new.sql.is_none())
    };
    let known = found.iter().position(|known| is_same_run(known) || is_repeat(known));
    match known.or_else(|| found.last().filter(is_part).map(|_| found.len() - 1)).map(|known| &mut found[known]) {
        Some(known)
            if known.failure.is_bare()
                || (known.failure.cause == Cause::Unknown && new.failure.cause != Cause::Unknown) =>
        {
            known.failure = new.failure
        }
        Some(_) => {}
        None => found.push(new),
    }
}

/// The rest of a line, and the stack beneath it.
fn report_at(rest: &str) -> &str {
    let rest = &rest[..rest.floor_char_boundary(MOST_REPORT_BYTES)];
    let (mut end, mut seen, mut stray) = (0, 0, 0);
    for (number, line) in rest.split_inclusive('\n').enumerate() {
        let bare = SCHEDULER.replace(line, "");
        if stray > MOST_STRAY_LINES
            || (number > 0
                && (OPENING.is_match(line) || line.starts_with("Error: ") || line.contains("command(queryId=")))
        {
            break;
        }
        seen += line.len();
        (end, stray) = if number == 0 || STACK.is_match(&bare) { (seen, 0) } else { (end, stray + 1) };
    }
    rest[..end].trim_end()
}

/// Hue's JSON and Python's exceptions have a whole stack on one line.
fn unwrapped(text: &str) -> String {
    let text = SCHEDULER.replace_all(text, "");
    if text.contains("\\n\\tat ") {
        text.replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\"")
    } else {
        text.into_owned()
    }
}

/// The id and the statement of `…): SELECT …`
fn command(rest: &str) -> Option<(String, String)> {
    let (id, rest) = rest[..rest.floor_char_boundary(MOST_SQL_BYTES)].split_once("): ")?;
    let lines = rest.lines().map(|line| SCHEDULER.replace(line, "")).enumerate();
    let sql =
        lines.take_while(|(number, line)| *number == 0 || !RECORD.is_match(line)).map(|(_, line)| line).join("\n");
    let sql = sql
        .split("\\nINFO ")
        .next()
        .map(|own| if own.len() < sql.len() { own.replace("\\n", "\n") } else { own.to_owned() })?;
    Some((id.to_owned(), crate::secrets::hidden_in_script(sql.trim())))
}
