//! Lays out the screen. Below 120×32 only the pane in focus is shown, with the SQL above its rows or the catalog.

mod bars;
mod catalog;
mod grid;
mod panes;
mod time;
mod trees;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, Paragraph};

use super::app::App;
use super::page::{Lines, wrapped};
use super::theme::{Role, Theme};
use crate::text;
use crate::tui::editor::complete::Choice;
use crate::tui::panes::{PANES, Pane};

const SMALLEST: (u16, u16) = (40, 10);
const ROOM_FOR_ALL_PANES: (u16, u16) = (120, 32);
const MOST_SUGGESTIONS: usize = 8;

pub fn draw(frame: &mut Frame, app: &mut App) {
    let area = frame.area();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let notice = format!("hivetune needs {}×{}", SMALLEST.0, SMALLEST.1);
        return frame.render_widget(Paragraph::new(notice).wrap(Default::default()), area);
    }
    let status = match &app.overlay.prompt {
        Some(prompt) if prompt.choices.is_empty() => Vec::new(),
        Some(prompt) => [
            wrapped(&format!(" {}", text::listed(&prompt.choices, 12)), Role::Dim, area.width.into()),
            vec![(String::new(), Role::Text)],
        ]
        .concat(),
        None => bars::status(app, area.width.into()),
    };
    app.stale = app.staleness();
    (app.layout.areas, app.layout.tabs, app.layout.items) = Default::default();
    let [header, body, status_area, footer] =
        Layout::vertical([Length(1), Fill(1), Length(status.len().max(1) as u16), Length(1)]).areas(area);
    frame.render_widget(bars::header(app, area.width.into()), header);
    frame.render_widget(bars::footer(app, area.width.into()), footer);
    let cursor = if app.overlay.page.is_some() { page(frame, app, body) } else { all_panes(frame, app, body) };
    frame.render_widget(app.theme.paragraph(status), status_area);
    if let Some((prompt, line)) = app.overlay.prompt.as_ref().zip(status_area.rows().next_back()) {
        let [label, input] = Layout::horizontal([Length(prompt.label.chars().count() as u16), Fill(1)]).areas(line);
        frame.render_widget(app.theme.span(prompt.label.clone(), Role::Focus), label);
        frame.render_widget(&prompt.input, input);
    }
    if let Some(cursor) = cursor.filter(|_| app.is_typing()) {
        frame.set_cursor_position(cursor);
        suggestions(frame, app, cursor, body);
    }
    disarm(frame);
}

/// Whatever a server or a file held, no cell can drive the terminal.
pub fn disarm(frame: &mut Frame) {
    for cell in frame.buffer_mut().content.iter_mut().filter(|cell| cell.symbol().chars().any(text::is_unsafe)) {
        cell.set_char('\u{fffd}');
    }
}

fn all_panes(frame: &mut Frame, app: &mut App, body: Rect) -> Option<Position> {
    let [mut line, body] = Layout::vertical([Length(1), Fill(1)]).areas(body);
    for pane in PANES {
        let role = if pane == app.focus { Role::Selected } else { Role::Dim };
        let tab =
            app.theme.span(format!(" {}{}", panes::title(app, pane), if body.width < 90 { "" } else { " " }), role);
        let [own, rest] = Layout::horizontal([Length(tab.width() as u16), Fill(1)]).areas(line);
        frame.render_widget(tab, own);
        app.layout.tabs.push((pane, own));
        line = rest;
    }
    app.layout.areas = arranged(app, frame.area(), body);
    app.layout.areas.clone().into_iter().map(|(pane, area)| panes::draw(frame, app, pane, area)).fold(None, Option::or)
}

fn arranged(app: &App, screen: Rect, body: Rect) -> Vec<(Pane, Rect)> {
    let shows_rows = app.layout.lower == Pane::Rows;
    if screen.width < ROOM_FOR_ALL_PANES.0 || screen.height < ROOM_FOR_ALL_PANES.1 || app.layout.is_zoomed {
        let lines = app.query.editor.text().lines().count().clamp(4, usize::from(body.height / 3).max(4)) as u16;
        let [query, lower] = Layout::vertical([Length(lines + 2), Fill(1)]).areas(body);
        let is_split = !app.layout.is_zoomed && body.height > 14;
        return match app.focus {
            Pane::Query | Pane::Rows if is_split && shows_rows => vec![(Pane::Query, query), (Pane::Rows, lower)],
            // What is being viewed has to be seen, and the editor can't be entered meanwhile.
            pane if is_split && (pane == Pane::Catalog || app.query.viewed.is_some()) => {
                vec![(Pane::Query, query), (pane, lower)]
            }
            pane => vec![(pane, body)],
        };
    }
    let low = if matches!(app.focus, Pane::Tables | Pane::HotKeys | Pane::Time) { Fill(6) } else { Length(10) };
    let [top, middle, bottom] =
        Layout::vertical([Fill(if app.focus == Pane::Plan { 3 } else { 5 }), Fill(6), low]).areas(body);
    let [query, side] = Layout::horizontal([Fill(1); 2]).areas(top);
    let [tables, keys, time] = Layout::horizontal([Fill(3), Fill(3), Fill(4)]).areas(bottom);
    let lower = match shows_rows {
        true => vec![(Pane::Rows, middle.union(bottom))],
        false => vec![(Pane::Plan, middle), (Pane::Tables, tables), (Pane::HotKeys, keys), (Pane::Time, time)],
    };
    [vec![(Pane::Query, query), (app.layout.side, side)], lower].concat()
}

fn page(frame: &mut Frame, app: &mut App, area: Rect) -> Option<Position> {
    let page = app.overlay.page.as_mut()?;
    let (width, height) = (usize::from(area.width.saturating_sub(4)), usize::from(area.height.saturating_sub(2)));
    page.fit(width, height);
    let line = |(index, (text, role)): (usize, &(String, Role))| {
        let text: String = text.chars().skip(page.left).take(width + 1).collect();
        match () {
            _ if page.selection.is_some_and(|(selected, _)| selected + page.heading == index) => {
                (text::pad(&text, width), Role::Selected)
            }
            _ if app.overlay.search.as_ref().is_some_and(|search| search.is_match(&text)) => {
                (text::clip(&text, width), Role::Found)
            }
            _ => (text::clip(&text, width), *role),
        }
    };
    let shown: Lines = page.lines.iter().enumerate().skip(page.top).take(height).map(line).collect();
    app.layout.note_items(area.inner(ratatui::layout::Margin::new(1, 1)), page.top..page.top + shown.len());
    let place = if page.lines.len() > height {
        format!(" {}–{} of {} ↓↑ ", page.top + 1, page.top + shown.len(), page.lines.len())
    } else {
        String::new()
    };
    let block = app
        .theme
        .frame(&page.title, true)
        .padding(ratatui::widgets::Padding::horizontal(1))
        .title_bottom(Line::from(place).right_aligned());
    frame.render_widget(app.theme.paragraph(shown).block(block), area);
    None
}

fn suggestions(frame: &mut Frame, app: &App, cursor: Position, body: Rect) {
    let Some(list) = app.query.shown_suggestions() else { return };
    let shown = list.fitting.iter().map(|&own| &list.choices.all[own]).enumerate();
    let shown: Vec<_> =
        shown.skip((list.selected + 1).saturating_sub(MOST_SUGGESTIONS)).take(MOST_SUGGESTIONS).collect();
    let widest = |part: fn(&Choice) -> String, most| {
        shown.iter().map(|(_, own)| part(own).chars().count()).max().unwrap_or(0).min(most)
    };
    let (names, details) = (widest(Choice::inserted, 32).max(8), widest(|own| own.detail.to_string(), 36));
    let line = |(index, choice): &(usize, &Choice)| {
        let spans =
            [(text::pad(&choice.written(), names + 1), Role::Text), (text::pad(&choice.detail, details), Role::Dim)];
        Line::from_iter(spans.map(|(text, role)| app.theme.span(text, role)))
            .style(app.theme.style(if *index == list.selected { Role::Selected } else { Role::Text }))
    };
    let (lines, typed): (Vec<_>, _) = (shown.iter().map(line).collect(), list.word.end - list.word.start);
    let height = lines.len() as u16 + 2;
    let y = if cursor.y + 1 + height <= body.bottom() { cursor.y + 1 } else { cursor.y.saturating_sub(height) };
    let area =
        Rect::new(cursor.x.saturating_sub(typed as u16 + 1), y, (names + details + 3) as u16, height).clamp(body);
    let more = if list.fitting.len() > lines.len() {
        format!(" {} of {} ↓ ", list.selected + 1, list.fitting.len())
    } else {
        String::new()
    };
    frame.render_widget(Clear, area);
    frame.render_widget(
        Paragraph::new(lines).block(Block::bordered().title_bottom(Line::from(more).right_aligned())),
        area,
    );
}

impl Theme {
    pub fn hints<'a>(&self, hints: impl Iterator<Item = (&'a str, &'a str)>) -> Line<'static> {
        hints
            .flat_map(|(key, hint)| {
                [self.span(format!(" {key}"), Role::Focus), self.span(format!(" {hint} "), Role::Text)]
            })
            .collect()
    }

    pub fn span(&self, text: impl Into<String>, role: Role) -> Span<'static> {
        Span::styled(text.into(), self.style(role))
    }

    pub fn paragraph(&self, lines: Lines) -> Paragraph<'static> {
        Paragraph::new(lines.into_iter().map(|(text, role)| Line::from(self.span(text, role))).collect::<Vec<_>>())
    }

    pub fn frame(&self, title: &str, focused: bool) -> Block<'static> {
        let (border, heading) = if focused { (Role::Focus, Role::Focus) } else { (Role::Dim, Role::Heading) };
        Block::bordered()
            .border_style(self.style(border))
            .title(self.span(format!(" {} ", text::one_line(title)), heading))
    }
}
