//! What kind of table it is, and in which format its files are.

use serde::{Deserialize, Serialize};

use crate::text::unqualified;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    Orc,
    Parquet,
    Avro,
    RcFile,
    SequenceFile,
    Text,
    Iceberg,
    Hudi,
    /// The files only list where the data is, as those that Delta and Athena write for Hive do.
    Manifest,
    #[default]
    Other,
}

/// A part of the class's name, the format that it gives away, and what we call that. The first match counts.
const FORMATS: [(&str, Format, &str); 9] = [
    ("Iceberg", Format::Iceberg, "Iceberg"),
    ("Hoodie", Format::Hudi, "Hudi"),
    ("Symlink", Format::Manifest, "manifest"),
    ("Orc", Format::Orc, "ORC"),
    ("Parquet", Format::Parquet, "Parquet"),
    ("Avro", Format::Avro, "Avro"),
    ("RCFile", Format::RcFile, "RCFile"),
    ("SequenceFile", Format::SequenceFile, "SequenceFile"),
    ("Text", Format::Text, "text"),
];

impl Format {
    /// Whether a query reads only the columns and blocks that it needs.
    pub fn is_columnar(self) -> bool {
        matches!(self, Format::Orc | Format::Parquet)
    }
}

/// The Java class that reads a table's files. It is stored as its name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct InputFormat {
    pub class: String,
    pub format: Format,
}

impl InputFormat {
    /// `ORC`, `text`, or for a format that we don't know the class without its package.
    pub fn name(&self) -> &str {
        FORMATS.iter().find(|(_, format, _)| *format == self.format).map_or(unqualified(&self.class), |(.., name)| name)
    }
}

impl From<String> for InputFormat {
    fn from(class: String) -> InputFormat {
        let known = FORMATS.iter().find(|(part, ..)| unqualified(&class).contains(part));
        InputFormat { format: known.map_or(Format::Other, |(_, format, _)| *format), class }
    }
}

impl From<InputFormat> for String {
    fn from(input: InputFormat) -> String {
        input.class
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableType {
    #[serde(rename = "MANAGED_TABLE")]
    Managed,
    #[serde(rename = "EXTERNAL_TABLE")]
    External,
    #[serde(rename = "VIRTUAL_VIEW")]
    View,
    /// A materialized view, for example. It is empty where the description did not say.
    #[serde(untagged)]
    Other(String),
}

impl TableType {
    pub fn parse(text: &str) -> TableType {
        serde_json::from_value(text.into()).unwrap_or_default()
    }
}

impl Default for TableType {
    fn default() -> TableType {
        TableType::Other(String::new())
    }
}
