//! Each pane's own state, and how a selection in one moves the others.

mod findings;
mod plan;
mod query;

pub use findings::FindingsPane;
pub use plan::PlanPane;
pub use query::QueryPane;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pane {
    Query,
    Findings,
    Plan,
    Tables,
    HotKeys,
    Time,
}

pub const PANES: [Pane; 6] = [Pane::Query, Pane::Findings, Pane::Plan, Pane::Tables, Pane::HotKeys, Pane::Time];

/// The panes that only scroll: the first line that each one shows.
#[derive(Default)]
pub struct Scrolls {
    tables: usize,
    hot_keys: usize,
    time: usize,
}

impl Scrolls {
    pub fn of(&mut self, pane: Pane) -> Option<&mut usize> {
        match pane {
            Pane::Tables => Some(&mut self.tables),
            Pane::HotKeys => Some(&mut self.hot_keys),
            Pane::Time => Some(&mut self.time),
            Pane::Query | Pane::Findings | Pane::Plan => None,
        }
    }
}
