//! A script of several statements, and the session state under which each one runs.

use std::cell::RefCell;
use std::sync::Arc;

use super::Span;
use super::classify::{Class, classify, past_explain};
use super::token::{Kind, significant, tokens};
use super::variables::{Expanded, Variables};

/// One statement of a script.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Statement {
    /// Its place in the script, without its semicolon or leading comments.
    pub span: Span,
    /// Where it starts with the EXPLAIN that may stand before it.
    pub opening: usize,
    pub sql: Expanded,
    pub class: Class,
}

impl Statement {
    /// The key and value of `SET key=value`, without a `hiveconf:` prefix.
    pub fn assignment(&self) -> Option<(&str, &str)> {
        let set = significant(&self.sql.text).next().filter(|token| token.is("set"))?;
        let (key, value) = self.sql.text[set.span.end..].split_once('=')?;
        Some((key.trim().trim_start_matches("hiveconf:"), value.trim()))
    }

    pub fn has_plan(&self) -> bool {
        matches!(self.class, Class::Select | Class::Plannable)
    }

    /// Whether the server has to run it before later statements mean what they should.
    /// Variables are not sent: they are already substituted.
    pub fn shapes_session(&self) -> bool {
        let is_set = significant(&self.sql.text).next().is_some_and(|token| token.is("set"));
        let sets_a_setting = self.assignment().is_some_and(|(key, _)| !key.starts_with("hivevar:"));
        self.class == Class::Session && (!is_set || sets_a_setting)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Script {
    pub statements: Vec<Statement>,
    /// As they stand at its end.
    pub variables: Variables,
}

impl Script {
    /// For tuning, where an EXPLAIN that the user wrote stands for the statement behind it.
    pub fn new(text: &str, variables: &Variables) -> Script {
        Script::of(text, past_explain, variables)
    }

    /// The same, remembered. Every query of a script asks for it many times, and would otherwise read all of it again.
    pub fn shared(text: &str, variables: &Variables) -> Arc<Script> {
        thread_local! {
            static LAST: RefCell<Option<(String, Variables, Arc<Script>)>> = const { RefCell::new(None) };
        }
        LAST.with_borrow_mut(|last| {
            last.take_if(|(known, given, _)| known != text || given != variables);
            last.get_or_insert_with(|| (text.to_owned(), variables.clone(), Arc::new(Script::new(text, variables))))
                .2
                .clone()
        })
    }

    pub fn as_written(text: &str, variables: &Variables) -> Script {
        Script::of(text, |_| 0, variables)
    }

    fn of(text: &str, skipped: fn(&str) -> usize, variables: &Variables) -> Script {
        let mut variables = variables.clone();
        let read = |written: Span| {
            let span = Span::new(written.start + skipped(written.of(text)), written.end);
            let substitutes = variables.get("hiveconf:hive.variable.substitute").is_none_or(|value| value != "false");
            let sql = Expanded::new(text, span, substitutes.then_some(&variables));
            let statement = Statement { span, opening: written.start, class: classify(&sql.text), sql };
            if let Some((key, value)) = statement.assignment() {
                let name = if key.contains(':') { key.to_owned() } else { format!("hiveconf:{key}") };
                variables.insert(name, value.to_owned());
            }
            statement
        };
        Script { statements: split(text).into_iter().map(read).collect(), variables }
    }

    /// The statements that have a plan, in order.
    pub fn queries(&self) -> impl Iterator<Item = &Statement> {
        self.statements.iter().filter(|statement| statement.has_plan())
    }

    pub fn before(&self, query: &Statement) -> impl Iterator<Item = &Statement> {
        let start = query.span.start;
        self.statements.iter().take_while(move |statement| statement.span.start < start)
    }

    /// The number of the query that a cursor is in or after.
    pub fn query_at(&self, offset: usize) -> usize {
        self.queries().take_while(|query| query.span.start <= offset).count().saturating_sub(1)
    }
}

/// Statements end at a semicolon; a Beeline `!command` ends with its line.
fn split(text: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut current: Option<Span> = None;
    let mut offset = 0;
    while let Some(token) = tokens(&text[offset..]).next() {
        let span = Span::new(offset, offset + token.text.len());
        offset = span.end;
        if token.is("!") && current.is_none() {
            offset = text[offset..].find('\n').map_or(text.len(), |end| offset + end);
            spans.push(Span::new(span.start, offset));
        } else if token.is(";") {
            spans.extend(current.take());
        } else if !matches!(token.kind, Kind::Space | Kind::Comment) {
            current = Some(current.unwrap_or(span).to(span));
        }
    }
    spans.extend(current);
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCRIPT: &str = "!set silent it's\nSET hivevar:t=a; -- one; two\nUSE db;;\nSET x = 1;\n\
        EXPLAIN SELECT ';', ${hiveconf:x} FROM ${t};\nDROP TABLE a;\nSET hivevar:t=b;\nSELECT * FROM ${t} -- end";

    #[test]
    fn each_query_sees_the_variables_and_session_before_it() {
        let script = Script::new(SCRIPT, &Variables::new());
        let queries: Vec<_> = script.queries().collect();
        let texts: Vec<_> = queries.iter().map(|query| &query.sql.text).collect();
        assert_eq!(texts, ["SELECT ';', 1 FROM a", "SELECT * FROM b"]);
        let session: Vec<_> = script.before(queries[1]).filter(|s| s.shapes_session()).map(|s| &s.sql.text).collect();
        assert_eq!(session, ["USE db", "SET x = 1"]);
        assert_eq!((script.query_at(0), script.query_at(SCRIPT.len())), (0, 1));
    }

    #[test]
    fn a_variable_cannot_hide_a_write() {
        let script = Script::new("SET hivevar:v=INSERT INTO t; FROM s ${v} SELECT *", &Variables::new());
        assert_eq!(script.queries().next().unwrap().class, Class::Plannable);
    }
}
