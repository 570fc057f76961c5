//! What the rules make of the current revision, and which finding is selected.

use crate::evidence::Case;
use crate::rules::{self, Analysis, Finding};

pub struct FindingsPane {
    pub options: rules::Options,
    pub analysis: Analysis,
    pub cursor: usize,
}

impl FindingsPane {
    pub fn new(options: rules::Options) -> FindingsPane {
        FindingsPane { options, analysis: Analysis::default(), cursor: 0 }
    }

    pub fn selected(&self) -> Option<&Finding> {
        self.analysis.findings.get(self.cursor)
    }

    /// The selection stays on its finding, if that is still there.
    pub fn show(&mut self, case: &Case) {
        let selected = self.selected().map(|finding| (finding.rule, finding.table.clone()));
        self.analysis = rules::analyse(case, &self.options);
        self.cursor = 0;
        self.select(|finding| Some((finding.rule, finding.table.clone())) == selected);
    }

    pub fn clear(&mut self) {
        self.analysis.findings.clear();
    }

    pub fn step(&mut self, lines: isize) {
        self.cursor = self.cursor.saturating_add_signed(lines).min(self.analysis.findings.len().saturating_sub(1));
    }

    /// Goes to the first finding that passes a test, if there is one.
    pub fn select(&mut self, test: impl Fn(&Finding) -> bool) {
        self.cursor = self.analysis.findings.iter().position(test).unwrap_or(self.cursor);
    }
}
