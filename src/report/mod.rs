//! Results as text and JSON. No IO.

pub mod activity;
pub mod baseline;
pub mod document;
pub mod json;
pub mod rules;
pub mod sarif;
pub mod table;
pub mod text;
pub mod tuning;
pub mod verification;
mod workload;

use std::sync::Arc;

use crate::evidence::Case;
use crate::evidence::session::{Revision, Session};
use crate::rules::Analysis;

pub const WIDTH: usize = 100;

/// One query, with what the rules made of it.
pub struct Checked {
    pub source: String,
    pub case: Arc<Case>,
    pub analysis: Analysis,
}

impl Checked {
    /// `report.sql:3`
    pub fn place(&self) -> String {
        self.case.line().map_or(self.source.clone(), |line| format!("{}:{line}", self.source))
    }

    /// The latest revision of each query of a session.
    pub fn heads(session: &Session, options: &crate::rules::Options) -> Vec<Checked> {
        let checked = |index: usize| {
            let Revision { source, case, .. } = session.revisions[index].clone();
            Checked { source, analysis: crate::rules::analyse(&case, options), case }
        };
        session.heads().into_iter().map(checked).collect()
    }
}

/// A paragraph, wrapped and indented, with its final line break.
fn paragraph(text: &str, indent: &str, width: usize) -> String {
    textwrap::fill(text, textwrap::Options::new(width).initial_indent(indent).subsequent_indent(indent)) + "\n"
}
