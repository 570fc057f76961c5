//! The statements that show a copy of a table to keep every value. Each fails unless that is so.

use itertools::Itertools;

use super::ownership::DELIMITED;
use super::{Column, Format, Table, partition};
use crate::syntax::quote;
use crate::syntax::types::Type;
use crate::text::unqualified;

/// A row's hash, which does not depend on how its table stores it.
pub fn row_hash<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    let term = |column: &Column| {
        let name = quote::name(&column.name);
        let is_bounded = matches!(column.data_type, Type::Varchar(_) | Type::Char(_));
        // Hive hashes NULL as it does 0 and the empty string.
        format!("{}, {name} IS NULL", if is_bounded { format!("CAST({name} AS string)") } else { name.clone() })
    };
    format!("CAST(hash({}) AS bigint)", columns.into_iter().map(term).join(", "))
}

/// Both sides must have as many rows, and the same sum of their hashes.
pub fn same_rows_check<'a>(columns: impl IntoIterator<Item = &'a Column>, old: &str, new: &str) -> String {
    let hash = row_hash(columns);
    format!(
        "SELECT assert_true(nvl(sum(side), 0) = 0 AND nvl(sum(side * h), 0) = 0) FROM \
         (SELECT 1 AS side, {hash} AS h FROM {old} UNION ALL SELECT -1 AS side, {hash} AS h FROM {new}) sides"
    )
}

impl Table {
    /// What follows FROM to read one partition, or else all.
    pub fn rows_of(&self, partition: Option<&str>) -> String {
        let filter = partition.map(|name| format!(" WHERE {}", partition::predicate(self, &[name.to_owned()])));
        quote::table(&self.name) + &filter.unwrap_or_default()
    }

    fn text_property(&self, name: &str) -> Option<String> {
        // DESCRIBE prints a value as Java would write it.
        self.properties().find(|(own, _)| *own == name).map(|(_, value)| quote::unquote(&format!("\"{value}\"")))
    }

    /// Text can hold more than its table declares: further fields, further digits, and values that it reads as NULL. A copy
    /// of the rows would have none of that, so these statements read the lines themselves. Other formats need none.
    pub fn text_check(&self, partition: Option<&str>, number: usize) -> Result<Vec<String>, &'static str> {
        if !matches!(self.format(), Format::Text | Format::SequenceFile) {
            return Ok(Vec::new());
        }
        let is_nested = self.columns.iter().any(|own| own.data_type.is_complex());
        if self.serde != DELIMITED
            || is_nested
            || self.properties().any(|(name, _)| name == "textinputformat.record.delimiter")
        {
            return Err("Its lines may hold values that it does not declare, and a copy would lose those.");
        }
        let storage = partition.map_or(Some(&self.storage), |name| self.partitions.get(name));
        let location =
            storage.map(|own| &own.location).filter(|own| !own.is_empty()).ok_or("Its folder is not known.")?;
        let separator =
            self.text_property("field.delim").or(self.text_property("serialization.format")).unwrap_or("1".to_owned());
        let separator =
            separator.parse::<i8>().map_or(separator.chars().next().map_or(1, u32::from), |byte| (byte as u8).into());
        let null = quote::string(&self.text_property("serialization.null.format").unwrap_or(r"\N".to_owned()));
        let is_cut = |(index, column): (usize, &Column)| match &column.data_type {
            Type::Varchar(length) | Type::Char(length) => Some(format!("length(f[{index}]) > {length}")),
            Type::Date => Some(format!("length(f[{index}]) > 10")),
            Type::Timestamp => Some(format!("length(f[{index}]) > 29")),
            number if number.is_integer() || number.is_floating() || matches!(number, Type::Decimal(..)) => {
                let read = format!("CAST(CAST(f[{index}] AS {}) AS string)", number.declaration());
                // No one decimal holds both the largest numbers and the finest.
                Some(
                    [0, 18, 37]
                        .map(|scale| {
                            format!("CAST(f[{index}] AS decimal(38,{scale})) <> CAST({read} AS decimal(38,{scale}))")
                        })
                        .join(" OR "),
                )
            }
            _ => None,
        };
        let is_cut = [format!("size(f) > {}", self.columns.len())]
            .into_iter()
            .chain(self.columns.iter().enumerate().filter_map(is_cut));
        let parsed = self.columns.iter().enumerate().filter(|(_, own)| !own.data_type.is_text());
        let filled =
            parsed.clone().map(|(index, _)| format!(" + count(if(f[{index}] NOT IN ('', {null}), 1, NULL))")).join("");
        let read = parsed.map(|(_, column)| format!(" + count({})", quote::name(&column.name))).join("");
        let skips = self.properties().filter(|(name, _)| name.starts_with("skip."));
        let skips = skips.map(|(name, value)| format!(", {}={}", quote::string(name), quote::string(value))).join("");
        let lines = quote::table(&format!(
            "{}hivetune_lines{number}_{}",
            self.name.trim_end_matches(unqualified(&self.name)),
            unqualified(&self.name)
        ));
        Ok(vec![
            format!(
                "CREATE TEMPORARY EXTERNAL TABLE IF NOT EXISTS {lines} (line string) STORED AS {} LOCATION {} TBLPROPERTIES \
                 ('external.table.purge'='false', 'serialization.last.column.takes.rest'='true'{skips})",
                if self.format() == Format::Text { "TEXTFILE" } else { "SEQUENCEFILE" },
                quote::string(location),
            ),
            format!(
                "SELECT assert_true(sum(cut) = 0 AND sum(n) = 0) FROM (SELECT count(if({}, 1, NULL)) AS cut, count(*){filled} AS n FROM \
                 (SELECT split(line, '\\\\x{{{separator:x}}}') AS f FROM {lines}) fields UNION ALL SELECT 0 AS cut, -(count(*){read}) AS n FROM {}) declares_all",
                { is_cut }.join(" OR "),
                self.rows_of(partition),
            ),
        ])
    }
}
