//! The script that is being edited, with its completions and Hive's objection to it.

use crate::engine::Problem;
use crate::engine::commands::Lookup;
use crate::evidence::Case;
use crate::tui::editor::Editor;
use crate::tui::editor::complete::{self, Dictionary, Suggestions};

pub struct QueryPane {
    /// The name that the script goes by.
    pub source: String,
    pub editor: Editor,
    pub dictionary: Dictionary,
    pub suggestions: Option<Suggestions>,
    /// What Hive found wrong with the editor's text.
    pub problem: Option<Problem>,
}

impl QueryPane {
    pub fn new(source: String, text: &str) -> QueryPane {
        QueryPane { source, editor: Editor::new(text), dictionary: Dictionary::new(), suggestions: None, problem: None }
    }

    /// The columns of a case's tables need no lookup.
    pub fn suggest(&mut self, case: Option<&Case>, database: &str) -> &Suggestions {
        for table in case.iter().flat_map(|case| case.tables.values()) {
            let columns = table.all_columns().map(|column| column.name.clone()).collect();
            self.dictionary.insert(Lookup::Columns(table.name.clone()), columns);
        }
        self.suggestions.insert(complete::suggest(self.editor.text(), self.editor.cursor(), database, &self.dictionary))
    }

    pub fn step_suggestion(&mut self, steps: isize) {
        if let Some(list) = &mut self.suggestions {
            list.selected = list.selected.saturating_add_signed(steps).min(list.choices.len().saturating_sub(1));
        }
    }

    /// Says whether the text has changed.
    pub fn take_suggestion(&mut self) -> bool {
        let Some(list) = self.suggestions.take() else { return false };
        list.choices.get(list.selected).map(|choice| self.editor.insert(list.typed, choice)).is_some()
    }
}
