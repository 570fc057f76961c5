//! Clicks, drags and the wheel.

use anyhow::Result;
use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::app::App;
use super::panes::Pane;

const WHEEL_LINES: i16 = 3;

fn at<T: Copy>(all: &[(T, Rect)], place: Position) -> Option<T> {
    all.iter().find(|(_, area)| area.contains(place)).map(|(own, _)| *own)
}

impl App {
    pub fn mouse(&mut self, event: MouseEvent) -> Result<()> {
        let place = Position::new(event.column, event.row);
        let pane = at(&self.layout.areas, place);
        match event.kind {
            _ if self.overlay.prompt.is_some() => Ok(()),
            MouseEventKind::ScrollDown => self.turn_wheel(pane, WHEEL_LINES),
            MouseEventKind::ScrollUp => self.turn_wheel(pane, -WHEEL_LINES),
            MouseEventKind::Down(MouseButton::Left) => self.click(pane, place),
            MouseEventKind::Drag(MouseButton::Left) if self.is_typing() => {
                self.query.editor.offset_at(place).into_iter().for_each(|offset| self.query.editor.extend_to(offset));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// It scrolls the pane under the pointer, and leaves the focus where it is.
    fn turn_wheel(&mut self, pane: Option<Pane>, lines: i16) -> Result<()> {
        if pane == Some(Pane::Query) {
            self.query.shown_editor().scroll(lines);
            self.query.suggestions = None;
            self.after_edit();
            return Ok(());
        }
        let focus = self.focus;
        self.focus = pane.unwrap_or(focus);
        let outcome = self.step(lines.into());
        self.focus = focus;
        outcome
    }

    fn click(&mut self, pane: Option<Pane>, place: Position) -> Result<()> {
        self.overlay.message = None;
        let item = self.layout.items.iter().find(|(area, _)| area.contains(place)).map(|(_, item)| *item);
        if let Some(page) = &mut self.overlay.page {
            page.selection = page.selection.map(|(selected, count)| {
                (
                    item.and_then(|line| line.checked_sub(page.heading)).filter(|&own| own < count).unwrap_or(selected),
                    count,
                )
            });
            return Ok(());
        }
        let Some(chosen) = at(&self.layout.tabs, place).or(pane) else { return Ok(()) };
        self.focus(chosen)?;
        match (chosen, item) {
            (Pane::Query, _) => {
                self.query.editor.offset_at(place).into_iter().for_each(|offset| self.query.editor.go_to(offset));
                self.after_edit();
            }
            (Pane::Findings, Some(item)) => self.findings.cursor = item,
            (Pane::Plan, Some(item)) => self.tree.cursor = item,
            (Pane::Catalog, Some(item)) if item == self.catalog.cursor => return self.fold_catalog(None),
            (Pane::Catalog, Some(item)) => self.catalog.cursor = item,
            (Pane::Rows, Some(item)) => {
                let grid = self.grid()?;
                (grid.row, grid.column) = (item / grid.columns.len().max(1), item % grid.columns.len().max(1));
            }
            _ => {}
        }
        if chosen == Pane::Query { Ok(()) } else { self.step(0) }
    }
}
