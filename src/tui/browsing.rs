//! The keys of the catalog pane. Each level is asked of the server when it is first unfolded.

use anyhow::{Context, Result};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::app::App;
use super::panes::Pane;
use crate::engine::commands::Lookup;
use crate::syntax::token::is_word;

impl App {
    pub fn load_catalog(&mut self) -> Result<()> {
        let database = self.database();
        self.catalog.open.extend(self.catalog.entries.is_empty().then(|| database.clone()));
        self.catalog.lay_out(&self.dictionary);
        [Lookup::Databases, Lookup::Tables(database)].into_iter().try_for_each(|lookup| self.look_up(lookup))
    }

    pub fn start_filter(&mut self) -> Result<()> {
        self.overlay.close_page()?;
        self.focus(Pane::Catalog)?;
        self.catalog.is_filtering = true;
        self.filter_catalog(String::clear)
    }

    /// The names of all tables come in one call, which takes no lock.
    pub fn filter_catalog(&mut self, change: impl FnOnce(&mut String)) -> Result<()> {
        change(&mut self.catalog.filter);
        self.catalog.follows_filter = true;
        self.catalog.lay_out(&self.dictionary);
        if self.catalog.filter.is_empty() { Ok(()) } else { self.look_up(Lookup::AllTables) }
    }

    pub fn type_filter(&mut self, key: KeyEvent) -> Result<()> {
        match key.code {
            KeyCode::Char(c) if !key.modifiers.contains(KeyModifiers::CONTROL) && !" /".contains(c) => {
                self.filter_catalog(|filter| filter.push(c))
            }
            KeyCode::Backspace => self.filter_catalog(|filter| _ = filter.pop()),
            _ => Ok(()),
        }
    }

    /// `None` toggles. Folding a column folds its table.
    pub fn fold_catalog(&mut self, opens: Option<bool>) -> Result<()> {
        self.catalog.follows_filter = false;
        let (entry, path) = self.catalog.selected(&self.dictionary).context("no name is selected")?;
        if opens.unwrap_or(!self.catalog.open.contains(&path)) {
            self.catalog.open.insert(path.clone());
            self.look_up(if entry.table.is_some() { Lookup::Table(path) } else { Lookup::Tables(path) })?;
        } else {
            self.catalog.open.remove(&path);
            let owner =
                self.catalog.entries.iter().position(|own| (own.database, own.table) == (entry.database, entry.table));
            self.catalog.cursor = owner.unwrap_or(0);
        }
        self.catalog.lay_out(&self.dictionary);
        Ok(())
    }

    pub fn insert_name(&mut self) -> Result<()> {
        let (entry, _) = self.catalog.selected(&self.dictionary).context("no name is selected")?;
        if entry.table.is_none() {
            return self.fold_catalog(None);
        }
        self.ensure_own()?;
        let name = self.catalog.name(&self.dictionary).context("no name is selected")?;
        self.focus(Pane::Query)?;
        let is_glued = self.query.editor.text()[..self.query.editor.cursor()].ends_with(is_word);
        self.query.editor.insert(0, &format!("{}{name}", if is_glued { " " } else { "" }));
        self.query.is_being_typed = true;
        self.after_edit();
        Ok(())
    }

    pub fn show_catalog_table(&mut self) -> Result<()> {
        let selected = self.catalog.selected(&self.dictionary).filter(|(entry, _)| entry.table.is_some());
        self.show_health(selected.context("select a table first")?.1)
    }
}
