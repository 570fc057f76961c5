//! Reads the queries and their times from a log of HiveServer2 or Beeline, a line at a time.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::{Seen, Tally};
use crate::evidence::failure::log::{MOST_SQL_BYTES, RECORD};
use crate::text::pattern;

const MARK: &str = "ing command(queryId=";
/// A query that never ends in the log is let go once this many have started after it.
const MOST_OPEN: usize = 10_000;

/// Hive 3 names the session in its threads.
static SESSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[([0-9a-f-]{36}) HiveServer2-"));

#[derive(Default)]
struct Open {
    sql: String,
    database: Option<String>,
    seconds: Option<f64>,
    number: usize,
}

pub struct Reader<'a> {
    tally: &'a mut Tally,
    source: &'a str,
    open: HashMap<String, Open>,
    /// The query whose text may go on in the next line.
    writing: Option<String>,
    /// By session, what it last named in a USE.
    databases: HashMap<String, String>,
    started: usize,
}

impl<'a> Reader<'a> {
    pub fn new(tally: &'a mut Tally, source: &'a str) -> Reader<'a> {
        Reader { tally, source, open: HashMap::new(), writing: None, databases: HashMap::new(), started: 0 }
    }

    pub fn line(&mut self, line: &str) {
        let is_record = RECORD.is_match(line);
        let marked = line.split_once(MARK).filter(|_| is_record || self.writing.is_none());
        let Some((before, (id, rest))) = marked.and_then(|(before, rest)| Some((before, rest.split_once(')')?))) else {
            self.writing.take_if(|_| is_record);
            let writing = self.writing.as_ref().and_then(|id| self.open.get_mut(id));
            return writing
                .into_iter()
                .filter(|own| own.sql.len() < MOST_SQL_BYTES)
                .for_each(|own| own.sql.extend(["\n", line]));
        };
        self.writing = None;
        if let Some(taken) = rest.strip_prefix("; Time taken: ") {
            let seconds = taken
                .split(' ')
                .next()
                .and_then(|number| number.parse::<f64>().ok())
                .filter(|own| (0.0..1e9).contains(own));
            self.open
                .get_mut(id)
                .into_iter()
                .for_each(|own| own.seconds = seconds.map(|new| new + own.seconds.unwrap_or(0.0)));
            // One that is never executed failed to compile, or ran past the log's end, and is not counted.
            if let Some(Open { sql, database, seconds, .. }) =
                before.ends_with("execut").then(|| self.open.remove(id)).flatten()
            {
                self.tally.add(Seen { sql: &sql, source: self.source, database: database.as_deref(), seconds });
            }
        } else if let Some(sql) = rest.strip_prefix(": ").filter(|_| !self.open.contains_key(id)) {
            let session = SESSION.captures(before).map(|found| found[1].to_owned());
            let used = sql
                .get(..4)
                .filter(|verb| verb.eq_ignore_ascii_case("use "))
                .map(|_| crate::syntax::quote::bare(sql[4..].trim()));
            self.databases.extend(session.clone().zip(used));
            let database = session.and_then(|session| self.databases.get(&session).cloned());
            self.started += 1;
            self.open
                .insert(id.to_owned(), Open { sql: sql.to_owned(), database, seconds: None, number: self.started });
            self.writing = Some(id.to_owned());
            if self.open.len() > 2 * MOST_OPEN {
                self.open.retain(|_, own| own.number + MOST_OPEN > self.started);
            }
        }
    }

    /// How many statements the log has named.
    pub fn started(&self) -> usize {
        self.started
    }
}
