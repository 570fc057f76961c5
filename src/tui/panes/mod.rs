//! Each pane's own state, and how a selection in one moves the others.

pub mod catalog;
mod findings;
pub mod grid;
mod plan;
mod query;
mod sorting;

pub use findings::FindingsPane;
pub use plan::PlanPane;
pub use query::{QueryPane, Viewed};
use ratatui::layout::Rect;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pane {
    Query,
    Findings,
    Plan,
    Tables,
    HotKeys,
    Time,
    Rows,
    Catalog,
}

pub const PANES: [Pane; 8] =
    [Pane::Query, Pane::Findings, Pane::Plan, Pane::Tables, Pane::HotKeys, Pane::Time, Pane::Rows, Pane::Catalog];

/// Which panes are on the screen, and where they were last drawn.
pub struct Layout {
    /// Findings or the catalog stand beside the SQL, and the trees or the rows below it.
    pub side: Pane,
    pub lower: Pane,
    /// The pane in focus has the whole screen.
    pub is_zoomed: bool,
    pub areas: Vec<(Pane, Rect)>,
    pub tabs: Vec<(Pane, Rect)>,
    /// Each item of a list on the screen, with its place in that list.
    pub items: Vec<(Rect, usize)>,
}

impl Layout {
    pub fn with_side(side: Pane) -> Layout {
        Layout { side, lower: Pane::Plan, is_zoomed: false, areas: Vec::new(), tabs: Vec::new(), items: Vec::new() }
    }

    /// Notes a list whose items are one line each, from the top of an area.
    pub fn note_items(&mut self, area: Rect, items: std::ops::Range<usize>) {
        self.items.extend(area.rows().zip(items));
    }
}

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
            _ => None,
        }
    }
}
