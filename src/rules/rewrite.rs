//! Turns a rule's intent into small edits of the user's script.

use super::{Context, Fix, Safety};
use crate::query::reshape::{add_to_where, prefix, wrap_source};
use crate::syntax::Span;
use crate::syntax::edit::{self, Edit};
use crate::syntax::token::{Kind, tokens};

impl<'a> Context<'a> {
    /// The script after edits whose spans are the statement's. `None` if one would cut a variable's value.
    pub fn edited(&self, edits: impl IntoIterator<Item = Edit>) -> Option<String> {
        let sql = &self.statement?.sql;
        let in_script = edits.into_iter().map(|edit| {
            let span = sql.to_script(edit.span)?;
            // The statement's text has blanks for comments, so an edit may cover one unawares.
            let lost = tokens(span.of(&self.case.script))
                .filter(|token| token.kind == Kind::Comment && !edit.text.contains(token.text));
            let kept: String = lost
                .map(|comment| format!(" {}{}", comment.text, if comment.text.starts_with("--") { "\n" } else { " " }))
                .collect();
            Some(Edit::replace(span, kept + &edit.text))
        });
        edit::apply(&self.case.script, &in_script.collect::<Option<Vec<_>>>()?)
    }

    /// A span of the statement as the user wrote it, with its comments and variables.
    pub fn written(&self, span: Span) -> Option<&'a str> {
        Some(self.statement?.sql.to_script(span)?.of(&self.case.script))
    }

    pub fn set(&self, key: &str, value: &str) -> Fix {
        Fix::edit(format!("Set {key}={value}"), Safety::SameRows, self.with_setting(key, value))
    }

    pub fn with_setting(&self, key: &str, value: &str) -> Option<String> {
        self.with_settings(&[(key, value.to_owned())])
    }

    pub fn with_settings(&self, settings: &[(&str, String)]) -> Option<String> {
        let edits = settings.iter().map(|(key, value)| self.setting_edits(key, value)).collect::<Option<Vec<_>>>()?;
        edit::apply(&self.case.script, &edits.concat())
    }

    /// Changes a setting for this query: in its own SET line if it has one. A new line is taken back
    /// after the query where others follow.
    fn setting_edits(&self, key: &str, value: &str) -> Option<Vec<Edit>> {
        let statement = self.statement?;
        let set = format!("SET {key}={value}");
        let own = self
            .script
            .before(statement)
            .filter(|earlier| earlier.assignment().is_some_and(|(set, _)| set == key))
            .last();
        if let Some(own) = own.filter(|_| self.script.queries().count() == 1) {
            return Some(vec![Edit::replace(own.span, set)]);
        }
        // Above the comments that introduce the query.
        let after_previous = self.script.before(statement).last().map_or(0, |previous| previous.span.end);
        let gap = Span::new(after_previous, statement.opening).of(&self.case.script);
        let at = match gap.find('\n') {
            _ if after_previous == 0 => 0,
            Some(line_end) if !gap[..line_end].contains("/*") && gap[..line_end].contains(';') => {
                after_previous + line_end + 1
            }
            _ => statement.opening,
        };
        let mut edits = vec![Edit::insert(at, format!("{set};\n"))];
        if self.script.queries().last() != Some(statement) {
            edits.push(Edit::insert(statement.span.end, format!(";\nSET {key}={}", self.case.settings.get(key)?)));
        }
        Some(edits)
    }

    /// Makes a scan skip the rows that fail a condition, which is given the prefix for its columns.
    pub fn restrict_scan(&self, scan: usize, condition: impl Fn(&str) -> Vec<String>) -> Option<Vec<Edit>> {
        let scan = &self.model.scans[scan];
        let block = &self.model.blocks[scan.block];
        if !self.model.is_editable_once(scan.block) {
            return None;
        }
        if !block.where_filters(scan.source) {
            let filter = format!(" WHERE {})", condition("").join(" AND "));
            return Some(wrap_source(block, scan.source, "(SELECT * FROM ", &filter));
        }
        add_to_where(block, &condition(&prefix(block, scan.source)))
    }
}
