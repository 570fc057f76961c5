//! What changes the editor's text.

use anyhow::{Result, ensure};
use crossterm::event::{KeyCode, KeyEvent};

use super::app::{App, Pane, Request};
use super::editor::complete::{self, Lookup};
use super::lanes::LaneId;
use crate::evidence::saved;
use crate::hive::is_fatal;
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
        self.editor.key(key);
        self.after_edit();
        match self.suggestions.take() {
            Some(_) if matches!(key.code, KeyCode::Char(c) if is_word(c)) => self.suggest(false),
            _ => Ok(()),
        }
    }

    pub fn paste(&mut self, text: &str) -> Result<()> {
        if let Some(prompt) = &mut self.prompt {
            prompt.input.insert_str(crate::text::one_line(text));
            return Ok(());
        }
        self.ensure_own()?;
        ensure!(
            text.len() as u64 <= crate::files::MAX_TEXT_BYTES,
            "that is too much to paste; save it to a file and open that"
        );
        self.page = None;
        if saved::is_output(text) {
            return self.add_saved("pasted", text);
        }
        self.focus(Pane::Query)?;
        self.editor.insert(0, text.trim_start_matches('\u{feff}'));
        self.after_edit();
        Ok(())
    }

    pub fn set_text(&mut self, text: &str) -> Result<()> {
        self.editor.replace(text);
        self.after_edit();
        self.planning.hurry();
        Ok(())
    }

    /// Also after the cursor moved, which may choose another query.
    pub fn after_edit(&mut self) {
        let edited = self.session.draft != self.editor.text();
        if edited {
            self.session.draft = self.editor.text().to_owned();
            self.problem = None;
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
        ensure!(self.editor.undo(), "there is no edit to undo; what was done to a table can't be undone");
        self.say(if table_stays { "Undid the last edit. What was done to the table stays." } else { "Undone." });
        self.after_undo()
    }

    pub fn redo(&mut self) -> Result<()> {
        self.ensure_own()?;
        ensure!(self.editor.redo(), "there is nothing to redo");
        self.after_undo()
    }

    fn after_undo(&mut self) -> Result<()> {
        self.suggestions = None;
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
        let line = self.editor.text()[..self.editor.cursor()].rsplit('\n').next().unwrap_or_default();
        if line.trim().is_empty() { self.type_key(KeyCode::Tab.into()) } else { self.suggest(true) }
    }

    fn suggest(&mut self, take_only_choice: bool) -> Result<()> {
        let case = self.session.case();
        for table in case.iter().flat_map(|case| case.tables.values()) {
            self.dictionary.insert(
                Lookup::Columns(table.name.clone()),
                table.all_columns().map(|column| column.name.clone()).collect(),
            );
        }
        let database =
            case.map(|case| case.database.clone()).or(self.target.as_ref().map(|target| target.url.database.clone()));
        let suggestions = complete::suggest(
            self.editor.text(),
            self.editor.cursor(),
            &database.unwrap_or_default(),
            &self.dictionary,
        );
        let (missing, choices) =
            (suggestions.missing.first().filter(|_| self.target.is_some()).cloned(), suggestions.choices.len());
        self.suggestions = Some(suggestions);
        match (missing, choices) {
            (Some(lookup), _) if take_only_choice => self.look_up(lookup),
            (None, 1) if take_only_choice => self.take_suggestion(),
            (_, 0) => {
                self.suggestions = None;
                ensure!(!take_only_choice, "no name starts like that");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn look_up(&mut self, lookup: Lookup) -> Result<()> {
        let (asked, cursor) = (lookup.clone(), self.editor.cursor());
        self.start(
            LaneId::Metadata,
            "Looking up names",
            async move |collector, _| match asked {
                Lookup::Databases => collector.databases().await,
                Lookup::Tables(database) => collector.table_names(&database).await,
                Lookup::Columns(table) => {
                    Ok(collector.table(&table).await?.all_columns().map(|column| column.name.clone()).collect())
                }
            },
            move |app, names| {
                let wanted = app.suggestions.take().is_some() && app.editor.cursor() == cursor;
                // A CTE, or a name half typed, is no table.
                let names = names.or_else(|error| if is_fatal(&error) { Err(error) } else { Ok(Vec::new()) })?;
                app.dictionary.insert(lookup, names);
                if wanted { app.suggest(true) } else { Ok(()) }
            },
        )
    }

    pub fn step_suggestion(&mut self, steps: isize) -> Result<()> {
        if let Some(list) = &mut self.suggestions {
            list.selected = list.selected.saturating_add_signed(steps).min(list.choices.len().saturating_sub(1));
        }
        Ok(())
    }

    pub fn take_suggestion(&mut self) -> Result<()> {
        if let Some(list) = self.suggestions.take()
            && let Some(choice) = list.choices.get(list.selected)
        {
            self.editor.insert(list.typed, choice);
            self.after_edit();
        }
        Ok(())
    }
}
