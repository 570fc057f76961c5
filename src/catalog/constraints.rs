//! What a table declares of its rows.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Constraints {
    /// The primary key and the unique ones.
    pub keys: Vec<Vec<String>>,
    pub not_null: Vec<String>,
    /// Each column with the SQL of its default.
    pub defaults: Vec<(String, String)>,
    pub checks: Vec<String>,
}

impl Constraints {
    pub fn is_empty(&self) -> bool {
        *self == Constraints::default()
    }

    /// Takes one row of DESCRIBE FORMATTED, by its section and its first two cells.
    pub(super) fn read(&mut self, section: &str, first: &str, second: &str) {
        let is_key = matches!(section, "# Primary Key" | "# Unique Constraints");
        if is_key && first == "Constraint Name:" {
            self.keys.push(Vec::new());
        }
        let Some(named) = first.strip_prefix("Column Name:").or(first.strip_prefix("Column Names:")) else { return };
        let column = if named.is_empty() { second } else { named }.to_lowercase();
        if let Some(key) = self.keys.last_mut().filter(|_| is_key) {
            key.push(column.clone());
        }
        let value = |label: &str| second.strip_prefix(label).map(str::to_owned);
        match section {
            "# Primary Key" | "# Not Null Constraints" if !self.not_null.contains(&column) => {
                self.not_null.push(column)
            }
            "# Default Constraints" => self.defaults.extend(value("Default Value:").map(|value| (column, value))),
            "# Check Constraints" => self.checks.extend(value("Check Value:")),
            _ => {}
        }
    }
}
