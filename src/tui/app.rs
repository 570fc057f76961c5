//! The workbench's state, and where keys, replies and timers enter it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossterm::event::{Event, KeyEvent, KeyEventKind};
use regex::Regex;
use tokio::sync::mpsc::UnboundedSender;

use super::editor::Editor;
use super::editor::complete::{Dictionary, Suggestions};
use super::keys::{self, Scope};
use super::lanes::{Lane, Reply};
use super::page::{Page, Prompt};
use super::planning::Planning;
use super::storing::Storing;
use super::theme::{Role, Theme};
use super::tree::Tree;
use crate::evidence::Case;
use crate::evidence::session::Session;
use crate::hive::{Problem, Target, is_cancel};
use crate::rules::{self, Analysis, Finding};

/// How often a running task's clock is drawn.
const BUSY_TICK: Duration = Duration::from_millis(250);
pub const QUIT_QUESTION: &str = "Quit?";

/// What the workbench opens on.
pub struct Start {
    pub target: Option<Arc<Target>>,
    pub options: rules::Options,
    pub theme: Theme,
    pub session: Session,
    pub source: String,
    /// The .sql file that the draft is from.
    pub file: Option<PathBuf>,
    /// A colleague's case file, to show as it changes.
    pub follow: Option<PathBuf>,
    /// A case file to keep up to date.
    pub save_case: Option<PathBuf>,
    pub export: crate::share::Export,
    pub notice: Option<String>,
}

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

/// What only the event loop can do.
pub enum Request {
    Quit,
    Suspend,
    EditOutside,
    Copy(String),
}

pub struct App {
    pub target: Option<Arc<Target>>,
    pub options: rules::Options,
    pub theme: Theme,
    pub lanes: Vec<Lane>,
    pub session: Session,
    pub source: String,
    /// Of the current revision.
    pub analysis: Analysis,
    pub tree: Tree,
    pub editor: Editor,
    pub dictionary: Dictionary,
    pub suggestions: Option<Suggestions>,
    pub planning: Planning,
    pub storing: Storing,
    pub focus: Pane,
    /// For each pane, the selected line or the first shown.
    pub positions: [usize; PANES.len()],
    /// The revision that the user chose to hold others against.
    pub base: Option<usize>,
    pub page: Option<Page>,
    pub prompt: Option<Prompt>,
    pub search: Option<Regex>,
    pub message: Option<(String, Role)>,
    /// What Hive found wrong with the editor's text.
    pub problem: Option<Problem>,
    pub request: Option<Request>,
}

impl App {
    pub fn new(start: Start, lanes: Vec<Lane>, replies: UnboundedSender<Reply>) -> App {
        let empty = start.session.draft.trim().is_empty() && start.session.revisions.is_empty();
        let mut app = App {
            storing: Storing::new(&start, replies),
            editor: Editor::new(&start.session.draft),
            target: start.target,
            options: start.options,
            theme: start.theme,
            lanes,
            session: start.session,
            source: start.source,
            analysis: Analysis::default(),
            tree: Tree::default(),
            dictionary: Dictionary::new(),
            suggestions: None,
            planning: Planning::default(),
            focus: if empty { Pane::Query } else { Pane::Findings },
            positions: [0; PANES.len()],
            base: None,
            page: None,
            prompt: None,
            search: None,
            message: start.notice.map(|notice| (notice, Role::Medium)),
            problem: None,
            request: None,
        };
        app.show_revision();
        app.go_to_query();
        app
    }

    pub fn begin(&mut self) -> Result<()> {
        self.name_missing_secrets();
        if self.session.revisions.is_empty() {
            self.offer_recovery();
            self.connect()?;
        }
        Ok(())
    }

    /// Shows an action's error, if it has one.
    pub fn attempt(&mut self, action: impl FnOnce(&mut App) -> Result<()>) {
        match action(self) {
            Err(error) if is_cancel(&error) => self.say("Cancelled."),
            Err(error) => self.message = Some((format!("{error:#}"), Role::High)),
            Ok(()) => {}
        }
    }

    pub fn say(&mut self, message: impl Into<String>) {
        self.message = Some((message.into(), Role::Good));
    }

    pub fn event(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                self.message = None;
                self.attempt(|app| app.key(key));
            }
            Event::Paste(text) => self.attempt(|app| app.paste(&crate::text::unix_line_ends(&text))),
            _ => {}
        }
    }

    fn key(&mut self, key: KeyEvent) -> Result<()> {
        if let Some(binding) = keys::find(&self.scopes(), key) {
            return (binding.run)(self);
        }
        let typing = self.is_typing();
        match &mut self.prompt {
            Some(prompt) => _ = prompt.input.input(key),
            None if typing => self.type_key(key)?,
            None => {}
        }
        Ok(())
    }

    pub fn is_typing(&self) -> bool {
        self.focus == Pane::Query && self.page.is_none() && self.prompt.is_none()
    }

    /// The parts of the key table that apply now, in the order in which they get a key.
    pub fn scopes(&self) -> Vec<Scope> {
        let own = match (&self.prompt, &self.page, self.focus) {
            (Some(_), ..) => vec![Scope::Prompt],
            (_, Some(page), _) => [page.scopes.as_slice(), &[Scope::Page, Scope::Moving]].concat(),
            (.., Pane::Query) if self.suggestions.is_some() => vec![Scope::Completion, Scope::Editor],
            (.., Pane::Query) => vec![Scope::Editor],
            (.., Pane::Plan) => vec![Scope::Plan, Scope::Panes, Scope::Moving],
            _ => vec![Scope::Panes, Scope::Moving],
        };
        self.is_busy().then_some(Scope::Busy).into_iter().chain(own).chain([Scope::Anywhere]).collect()
    }

    pub fn next_tick(&self) -> Option<Instant> {
        let busy = self.is_busy().then(|| Instant::now() + BUSY_TICK);
        [busy, self.planning.due.filter(|_| self.may_plan_now()), self.storing.next_tick()].into_iter().flatten().min()
    }

    /// Says whether the screen may have changed.
    pub fn tick(&mut self) -> bool {
        let mut changed = self.is_busy();
        self.attempt(App::explain_stalls);
        if self.may_plan_now() && self.planning.due.take_if(|due| *due <= Instant::now()).is_some() {
            self.attempt(App::plan_if_changed);
            changed = true;
        }
        self.attempt(|app| app.keep_files_current().inspect_err(|_| changed = true).map(|read| changed |= read));
        changed
    }

    pub fn case(&self) -> Result<Arc<Case>> {
        self.session.case().cloned().context("there is no plan yet; i edits the query")
    }

    pub fn finding(&self) -> Option<&Finding> {
        self.analysis.findings.get(self.positions[Pane::Findings as usize])
    }

    /// Whether the editor holds the very text that the current revision was planned from.
    pub fn is_planned(&self) -> bool {
        self.session.case().is_some_and(|case| case.script == self.editor.text())
    }

    /// After the current revision got new evidence. The selection stays on its finding.
    pub fn refresh(&mut self) {
        let selected = self.finding().map(|finding| (finding.rule, finding.table.clone()));
        let case = self.session.case().cloned().unwrap_or_default();
        self.analysis = rules::analyse(&case, &self.options);
        let kept =
            self.analysis.findings.iter().position(|finding| Some((finding.rule, finding.table.clone())) == selected);
        self.positions[Pane::Findings as usize] = kept.unwrap_or(0);
        self.tree.show(case.best_plan());
        self.storing.changed();
    }

    /// After another revision became the current one.
    pub fn show_revision(&mut self) {
        self.analysis.findings.clear();
        self.positions = [0; PANES.len()];
        self.refresh();
    }

    pub fn focus(&mut self, pane: Pane) -> Result<()> {
        self.suggestions = None;
        self.focus = pane;
        if pane == Pane::Findings {
            self.step(0)?;
        }
        Ok(())
    }

    /// Tab would be taken by the editor, so it goes round the other panes.
    pub fn cycle_focus(&mut self, steps: usize) -> Result<()> {
        self.focus(PANES[1 + (self.focus as usize + steps - 1) % (PANES.len() - 1)])
    }

    pub fn step(&mut self, lines: isize) -> Result<()> {
        if let Some(page) = &mut self.page {
            page.step(lines);
            return Ok(());
        }
        let position = &mut self.positions[self.focus as usize];
        *position = position.saturating_add_signed(lines);
        match self.focus {
            Pane::Findings => {
                *position = (*position).min(self.analysis.findings.len().saturating_sub(1));
                let (span, operator) = self.finding().map_or((None, None), |finding| (finding.span, finding.operator));
                if let Some(span) = span.filter(|_| self.is_planned()) {
                    self.editor.go_to(span.start);
                }
                self.tree.go_to(operator);
            }
            Pane::Plan => {
                self.tree.step(lines);
                let own = self
                    .analysis
                    .findings
                    .iter()
                    .position(|finding| finding.operator.is_some() && finding.operator == self.tree.operator());
                let selected = &mut self.positions[Pane::Findings as usize];
                *selected = own.unwrap_or(*selected);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn cancel(&mut self) -> Result<()> {
        self.planning.due = None;
        self.lanes.iter().for_each(Lane::cancel);
        Ok(())
    }

    pub fn quit(&mut self) -> Result<()> {
        let unsaved = (self.editor.text() != self.storing.saved_text && !self.storing.is_following())
            .then_some("The script has changes that are not saved. Ctrl+S saves them.");
        let running = self.task(super::lanes::LaneId::Runs).map(|_| "A statement is running, and will be cancelled.");
        let reasons: Vec<_> =
            unsaved.into_iter().chain(running).map(|reason| (reason.to_owned(), Role::Text)).collect();
        if reasons.is_empty() {
            self.ask(Request::Quit)
        } else {
            self.show(Page::prose(QUIT_QUESTION, reasons).on_yes(Scope::Consent, |app| app.ask(Request::Quit)))
        }
    }

    pub fn ask(&mut self, request: Request) -> Result<()> {
        self.request = Some(request);
        Ok(())
    }
}
