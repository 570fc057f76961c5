//! The tree of databases, tables and columns, as far as it is known and passes the filter.

use std::collections::BTreeSet;

use crate::syntax::quote;
use crate::tui::dictionary::Dictionary;

/// A line of the tree. It holds places and not names, since there can be very many.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub database: usize,
    pub table: Option<usize>,
    pub column: Option<usize>,
}

#[derive(Default)]
pub struct CatalogPane {
    pub filter: String,
    /// Letters go to the filter.
    pub is_filtering: bool,
    /// The cursor has not been moved since the filter changed.
    pub follows_filter: bool,
    /// The databases and tables that are unfolded.
    pub open: BTreeSet<String>,
    pub databases: Vec<String>,
    pub entries: Vec<Entry>,
    pub cursor: usize,
}

impl CatalogPane {
    /// A filter shows every table whose full name holds it, or that has a known column that does.
    pub fn lay_out(&mut self, dictionary: &Dictionary) {
        let (filter, mut full) = (self.filter.to_lowercase(), String::new());
        self.databases = dictionary.names.keys().cloned().collect();
        self.entries.clear();
        for (database, (name, tables)) in dictionary.names.iter().enumerate() {
            let start = self.entries.len();
            self.entries.push(Entry { database, table: None, column: None });
            let is_unfolded = !filter.is_empty() || self.open.contains(name);
            for (place, own) in tables.iter().enumerate().take_while(|_| is_unfolded) {
                full.clear();
                full.extend([name, ".", own]);
                let (is_named, table) = (full.contains(&filter), Some(place));
                let columns = dictionary.tables.get(&full).into_iter().flat_map(|own| own.all_columns()).enumerate();
                let shown =
                    columns.filter(
                        |(_, column)| if is_named { self.open.contains(&full) } else { column.name.contains(&filter) },
                    );
                let mut shown = shown.map(|(column, _)| Entry { database, table, column: Some(column) }).peekable();
                if is_named || shown.peek().is_some() {
                    self.entries.extend([Entry { database, table, column: None }].into_iter().chain(shown));
                }
            }
            if self.entries.len() == start + 1 && !name.contains(&filter) {
                self.entries.pop();
            }
        }
        // While one types, Enter should take a table.
        let first_table = self.entries.iter().position(|entry| entry.table.is_some());
        let first_table = first_table.filter(|_| self.follows_filter && !filter.is_empty());
        self.cursor = first_table.unwrap_or(self.cursor).min(self.entries.len().saturating_sub(1));
    }

    pub fn step(&mut self, lines: isize) {
        self.cursor = self.cursor.saturating_add_signed(lines).min(self.entries.len().saturating_sub(1));
        self.follows_filter = false;
    }

    /// The database's name, or the table's full one.
    pub fn path(&self, entry: Entry, dictionary: &Dictionary) -> Option<String> {
        let database = self.databases.get(entry.database)?;
        entry.table.map_or(Some(database.clone()), |table| {
            Some(format!("{database}.{}", dictionary.names.get(database)?.get(table)?))
        })
    }

    pub fn selected(&self, dictionary: &Dictionary) -> Option<(Entry, String)> {
        let entry = *self.entries.get(self.cursor)?;
        Some((entry, self.path(entry, dictionary)?))
    }

    /// The selected name as SQL.
    pub fn name(&self, dictionary: &Dictionary) -> Option<String> {
        let (entry, path) = self.selected(dictionary)?;
        entry.column.map_or(Some(quote::table(&path)), |column| {
            Some(quote::name(&dictionary.tables.get(&path)?.all_columns().nth(column)?.name))
        })
    }
}
