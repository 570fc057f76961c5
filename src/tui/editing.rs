//! What changes the editor's text.

use anyhow::{Result, ensure};
use crossterm::event::{KeyCode, KeyEvent};

use super::app::{App, Request};
use super::lanes::LaneId;
use super::panes::Pane;
use crate::engine::commands::Lookup;
use crate::engine::is_fatal;
use crate::evidence::saved;
use crate::syntax::token::is_word;

impl App {
    pub fn ensure_own(&self) -> Result<()> {
        ensure!(!self.storing.is_following(), "this is a colleague's live session; C saves a copy to work on");
        Ok(())
    }

    pub fn type_key(&mut self, key: KeyEvent) -> Result<()> {
        let moves = matches!(
            key.code,
            KeyCode::Up
                | KeyCode::Down
                | KeyCode::Left
                | KeyCode::Right
                | KeyCode::PageUp
                | KeyCode::PageDown
                | KeyCode::Home
                | KeyCode::End
        );
        if !moves {
            self.ensure_own()?;
        }
        self.query.editor.key(key);
        self.after_edit();
        match self.query.suggestions.take() {
            Some(_) if matches!(key.code, KeyCode::Char(c) if is_word(c)) => self.suggest(false),
            _ => Ok(()),
        }
    }

    pub fn paste(&mut self, text: &str) -> Result<()> {
        if let Some(prompt) = &mut self.overlay.prompt {
            prompt.input.insert_str(crate::text::one_line(text));
            return Ok(());
        }
        self.ensure_own()?;
        ensure!(
            text.len() as u64 <= crate::files::MAX_TEXT_BYTES,
            "that is too much to paste; save it to a file and open that"
        );
        self.overlay.page = None;
        if saved::is_output(text) {
            return self.add_saved("pasted", text);
        }
        self.focus(Pane::Query)?;
        self.query.editor.insert(0, text.trim_start_matches('\u{feff}'));
        self.after_edit();
        Ok(())
    }

    pub fn set_text(&mut self, text: &str) -> Result<()> {
        self.query.editor.replace(text);
        self.after_edit();
        self.planning.hurry();
        Ok(())
    }

    /// It is also called after the cursor moves, since that may choose another query.
    pub fn after_edit(&mut self) {
        let edited = self.session.draft != self.query.editor.text();
        if edited {
            self.session.draft = self.query.editor.text().to_owned();
            self.query.problem = None;
            self.storing.changed();
        }
        self.planning.wait_for_pause(edited);
    }

    pub fn undo(&mut self) -> Result<()> {
        self.ensure_own()?;
        let maintained = |revision: &crate::evidence::session::Revision| {
            revision.by_fix
                && revision
                    .parent
                    .is_some_and(|parent| self.session.revisions[parent].case.script == revision.case.script)
        };
        let table_stays = self.is_planned() && self.session.revisions.get(self.session.current).is_some_and(maintained);
        ensure!(self.query.editor.undo(), "there is no edit to undo; what was done to a table can't be undone");
        self.say(if table_stays { "Undid the last edit. What was done to the table stays." } else { "Undone." });
        self.after_undo()
    }

    pub fn redo(&mut self) -> Result<()> {
        self.ensure_own()?;
        ensure!(self.query.editor.redo(), "there is nothing to redo");
        self.after_undo()
    }

    fn after_undo(&mut self) -> Result<()> {
        self.query.suggestions = None;
        self.after_edit();
        self.recall();
        Ok(())
    }

    pub fn edit_outside(&mut self) -> Result<()> {
        self.ensure_own()?;
        self.ask(Request::EditOutside)
    }

    pub fn complete(&mut self) -> Result<()> {
        self.ensure_own()?;
        let line = self.query.editor.text()[..self.query.editor.cursor()].rsplit('\n').next().unwrap_or_default();
        if line.trim().is_empty() { self.type_key(KeyCode::Tab.into()) } else { self.suggest(true) }
    }

    fn suggest(&mut self, take_only_choice: bool) -> Result<()> {
        let case = self.session.case();
        let database = case.map(|case| case.database.clone()).or(self
            .lanes
            .target
            .as_ref()
            .map(|target| target.url.database.clone()));
        let suggestions = self.query.suggest(case.map(|case| &**case), &database.unwrap_or_default());
        let (missing, choices) =
            (suggestions.missing.first().filter(|_| self.lanes.target.is_some()).cloned(), suggestions.choices.len());
        match (missing, choices) {
            (Some(lookup), _) if take_only_choice => self.look_up(lookup),
            (None, 1) if take_only_choice => self.take_suggestion(),
            (_, 0) => {
                self.query.suggestions = None;
                ensure!(!take_only_choice, "no name starts like that");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn look_up(&mut self, lookup: Lookup) -> Result<()> {
        let (asked, cursor) = (lookup.clone(), self.query.editor.cursor());
        self.lanes.start(LaneId::Metadata, "Looking up names", asked, move |app, names| {
            let wanted = app.query.suggestions.take().is_some() && app.query.editor.cursor() == cursor;
            // A CTE, or a name half typed, is no table.
            let names = names.or_else(|error| if is_fatal(&error) { Err(error) } else { Ok(Vec::new()) })?;
            app.query.dictionary.insert(lookup, names);
            if wanted { app.suggest(true) } else { Ok(()) }
        })
    }

    pub fn take_suggestion(&mut self) -> Result<()> {
        if self.query.take_suggestion() {
            self.after_edit();
        }
        Ok(())
    }
}
