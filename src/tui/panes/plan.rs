//! The lines that the estimated and the actual tree share, so that they scroll and fold together.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::evidence::Case;
use crate::evidence::timeline::Timeline;
use crate::plan::{Plan, outline};
use crate::report::marks::{Mark, marks};
use crate::rules::Finding;

#[derive(Default)]
pub struct PlanPane {
    pub lines: Vec<outline::Line>,
    pub labels: Vec<String>,
    pub marks: BTreeMap<usize, Mark>,
    pub timeline: Timeline,
    /// The two trees are one, with a column for each figure.
    pub is_merged: bool,
    pub folded: BTreeSet<usize>,
    pub cursor: usize,
    in_full: bool,
}

impl PlanPane {
    pub fn show(&mut self, case: &Case, findings: &[Finding]) {
        let plan = case.best_plan();
        let labels = outline::labels(plan);
        if labels != self.labels {
            *self = PlanPane { labels, in_full: self.in_full, is_merged: self.is_merged, ..PlanPane::default() };
        }
        (self.marks, self.timeline) = (marks(plan, findings), case.run.as_ref().map(Timeline::of).unwrap_or_default());
        self.lay_out(plan, self.operator());
    }

    fn lay_out(&mut self, plan: &Plan, selected: Option<usize>) {
        self.lines = outline::lines(plan, !self.in_full, &self.folded);
        self.step(0);
        self.go_to(selected);
    }

    pub fn operator(&self) -> Option<usize> {
        self.lines.get(self.cursor).map(|line| line.operator)
    }

    pub fn step(&mut self, lines: isize) {
        self.cursor = self.cursor.saturating_add_signed(lines).min(self.lines.len().saturating_sub(1));
    }

    pub fn go_to(&mut self, operator: Option<usize>) {
        self.cursor =
            self.lines.iter().position(|line| operator.is_some() && line.own() == operator).unwrap_or(self.cursor);
    }

    /// On a subtree that is shown further up, goes there.
    pub fn toggle_fold(&mut self, plan: &Plan) {
        let Some(line) = self.lines.get(self.cursor).filter(|line| line.own().is_some()) else { return };
        if !line.repeated && !self.folded.remove(&line.operator) && !plan.operators[line.operator].inputs.is_empty() {
            self.folded.insert(line.operator);
        }
        self.lay_out(plan, self.operator());
    }

    pub fn toggle_brief(&mut self, plan: &Plan) {
        self.in_full = !self.in_full;
        self.lay_out(plan, self.operator());
    }

    fn unfold(&mut self, plan: &Plan) {
        self.folded.clear();
        self.lay_out(plan, self.operator());
    }

    pub fn go_to_worst(&mut self, plan: &Plan) {
        self.unfold(plan);
        let badness = |index: &usize| {
            (self.marks.get(index).map(|mark| (mark.severity, mark.rows)), plan.operators[*index].rows())
        };
        self.go_to(self.lines.iter().map(|line| line.operator).max_by_key(badness));
    }

    pub fn find(&mut self, plan: &Plan, pattern: &Regex) -> bool {
        self.unfold(plan);
        let matches = |&line: &usize| {
            let line = &self.lines[line];
            [Some(&self.labels[line.operator]), line.vertex.as_ref(), plan.operators[line.operator].id.as_ref()]
                .into_iter()
                .flatten()
                .any(|text| pattern.is_match(text))
        };
        let next = (1..=self.lines.len()).map(|step| (self.cursor + step) % self.lines.len()).find(matches);
        next.map(|line| self.cursor = line).is_some()
    }
}
