//! Completion as one types, and the name that a wrong one was meant to be.

use anyhow::{Result, ensure};
use crossterm::event::KeyCode;

use super::app::App;
use super::editor::complete;
use super::lanes::LaneId;
use crate::engine::commands::Lookup;
use crate::engine::{Problem, is_fatal};
use crate::syntax::token::{is_word, significant};
use crate::syntax::{Span, quote};

const MEANT: &str = "Did you mean ";

impl App {
    pub fn database(&self) -> String {
        self.lanes
            .target
            .as_ref()
            .map(|target| target.url.database.to_lowercase())
            .or(self.session.case().map(|case| case.database.clone()))
            .unwrap_or_default()
    }

    /// Asks the server, unless that is known or has been asked. All that waits for the answer is then brought up to date.
    pub fn look_up(&mut self, lookup: Lookup) -> Result<()> {
        if self.lanes.target.is_none() || !self.dictionary.begins_to_ask(&lookup) {
            return Ok(());
        }
        self.lanes.start(LaneId::Metadata, "Looking up names", lookup.clone(), move |app, answer| {
            // A name that is half typed is no table. Only what the catalog pane has asked for must be there.
            let is_owed = matches!(lookup, Lookup::Table(_) | Lookup::AllTables | Lookup::Databases);
            match answer {
                Err(error) if is_owed || is_fatal(&error) => {
                    app.dictionary.gives_up(&lookup);
                    return Err(error);
                }
                answer => app.dictionary.learn(lookup, answer.ok()),
            }
            app.catalog.lay_out(&app.dictionary);
            app.guess_what_was_meant()?;
            app.query.suggestions.as_ref().map(|own| own.is_wanted).map_or(Ok(()), |is_wanted| app.suggest(is_wanted))
        })
    }

    pub fn complete(&mut self) -> Result<()> {
        self.ensure_own()?;
        let line = self.query.editor.text()[..self.query.editor.cursor()].rsplit('\n').next().unwrap_or_default();
        if line.trim().is_empty() { self.type_key(KeyCode::Tab.into()) } else { self.suggest(true) }
    }

    /// A list that was asked for, and has one choice, is taken at once.
    pub fn suggest(&mut self, is_wanted: bool) -> Result<()> {
        let database = self.database();
        let Some(list) = self.query.suggest(&database, &self.dictionary, is_wanted) else { return Ok(()) };
        let (missing, count) = (list.choices.missing.clone(), list.fitting.len());
        if !missing.is_empty() && self.lanes.target.is_some() {
            return missing.into_iter().try_for_each(|lookup| self.look_up(lookup));
        }
        ensure!(count > 0 || !is_wanted, "no name starts like that");
        if is_wanted && count == 1 { self.take_suggestion() } else { Ok(()) }
    }

    pub fn take_suggestion(&mut self) -> Result<()> {
        if self.query.take_suggestion() {
            self.after_edit();
        }
        Ok(())
    }

    /// Someone who types on without a look at the list means a new line.
    pub fn enter_in_suggestions(&mut self) -> Result<()> {
        let is_wanted = self.query.suggestions.as_ref().is_some_and(|own| own.is_wanted);
        if is_wanted { self.take_suggestion() } else { self.type_key(KeyCode::Enter.into()) }
    }

    pub fn note_problem(&mut self, problem: Problem) -> Result<()> {
        (self.query.problem, self.overlay.message) = (Some(problem), None);
        self.guess_what_was_meant()
    }

    fn guess_what_was_meant(&mut self) -> Result<()> {
        let is_of_a_name = |own: &&Problem| {
            ["not found", "Invalid "].iter().any(|mark| own.message.contains(mark)) && !own.message.starts_with(MEANT)
        };
        let Some(problem) = self.query.problem.as_ref().filter(is_of_a_name) else { return Ok(()) };
        let (text, start) = (self.query.editor.text(), problem.span.start);
        // Hive points at a part of a dotted name, and not always at the wrong one.
        let parts =
            significant(text.get(start..).unwrap_or_default()).take(3).filter(|token| token.text.starts_with(is_word));
        let parts = parts.filter(|token| {
            problem.message.to_lowercase().contains(&quote::bare(token.text))
                && (token.span.start == 0 || text[..start + token.span.start].ends_with('.'))
        });
        let choices = |token: crate::syntax::token::Token| {
            let word = Span::new(start + token.span.start, start + token.span.end);
            (complete::choices(text, word, &self.database(), &self.dictionary), quote::bare(token.text))
        };
        let all: Vec<_> = parts.map(choices).collect();
        if let Some((meant, problem)) =
            all.iter().find_map(|(choices, wrong)| choices.nearest(wrong)).zip(self.query.problem.as_mut())
        {
            problem.message = format!("{MEANT}{}? {}", meant.name, problem.message);
        }
        all.into_iter().flat_map(|(choices, _)| choices.missing).try_for_each(|lookup| self.look_up(lookup))
    }
}
