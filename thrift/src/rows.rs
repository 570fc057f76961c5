//! Hive's columnar batches as rows of text.

use crate::error::text;
use crate::message_end::malformed;
use crate::{Error, wire};

/// One result row; `None` is NULL. BINARY values are in hexadecimal.
pub type Row = Vec<Option<String>>;

/// A result column.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    pub name: String,
    /// The type without its parameters, such as `decimal` or `array`.
    pub type_name: &'static str,
    /// The type with its length, or its precision and scale. Hive sends no element types.
    pub data_type: String,
}

/// A whole result, held in memory.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ResultSet {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

/// Indexed by Hive's type id.
const TYPE_NAMES: [&str; 23] = [
    "boolean",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "string",
    "timestamp",
    "binary",
    "array",
    "map",
    "struct",
    "uniontype",
    "user-defined",
    "decimal",
    "void",
    "date",
    "varchar",
    "char",
    "interval_year_month",
    "interval_day_time",
    "timestamp with local time zone",
];

pub(crate) fn columns(schema: Option<wire::Schema>) -> Vec<Column> {
    let describe = |column: wire::ColumnDescription| {
        let primitive = column.description.entries.first().and_then(|entry| entry.primitive.as_ref());
        let type_name = primitive.and_then(|primitive| TYPE_NAMES.get(usize::try_from(primitive.type_id).ok()?));
        let type_name = type_name.copied().unwrap_or("unknown");
        let qualifier = |name: &str| Some(primitive?.qualifiers.as_ref()?.values.get(name)?.number?.to_string());
        let sizes: Vec<String> =
            ["characterMaximumLength", "precision", "scale"].into_iter().filter_map(qualifier).collect();
        let data_type =
            if sizes.is_empty() { type_name.to_owned() } else { format!("{type_name}({})", sizes.join(",")) };
        Column { name: text(&column.name), type_name, data_type }
    };
    schema.into_iter().flat_map(|schema| schema.columns).map(describe).collect()
}

pub(crate) fn rows(batch: Option<wire::RowSet>) -> Result<Vec<Row>, Error> {
    let Some(batch) = batch else { return Ok(Vec::new()) };
    if batch.packed_columns.is_some_and(|packed| !packed.is_empty()) {
        return Err(Error::Protocol(
            "the server packs its results; add ?hive.server2.thrift.resultset.serialize.in.tasks=false to the URL"
                .to_owned(),
        ));
    }
    let mut rows: Vec<Row> = Vec::new();
    for (index, column) in batch.columns.into_iter().flatten().enumerate() {
        let values = values(column).ok_or_else(malformed)?;
        if index == 0 {
            rows.resize(values.len(), Vec::new());
        }
        if values.len() != rows.len() {
            return Err(malformed());
        }
        for (row, value) in rows.iter_mut().zip(values) {
            row.push(value);
        }
    }
    Ok(rows)
}

pub(crate) fn memory(rows: &[Row]) -> u64 {
    rows.iter().flatten().map(|cell| (size_of_val(cell) + cell.as_ref().map_or(0, String::len)) as u64).sum()
}

fn values(column: wire::ColumnValues) -> Option<Vec<Option<String>>> {
    let hex = |bytes: &Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    None.or(column.strings.map(|c| cells(&c.values, &c.nulls, |bytes| text(bytes))))
        .or(column.binaries.map(|c| cells(&c.values, &c.nulls, hex)))
        .or(column.bools.map(|c| cells(&c.values, &c.nulls, bool::to_string)))
        .or(column.bytes.map(|c| cells(&c.values, &c.nulls, i8::to_string)))
        .or(column.shorts.map(|c| cells(&c.values, &c.nulls, i16::to_string)))
        .or(column.ints.map(|c| cells(&c.values, &c.nulls, i32::to_string)))
        .or(column.longs.map(|c| cells(&c.values, &c.nulls, i64::to_string)))
        .or(column.doubles.map(|c| cells(&c.values, &c.nulls, |value| format!("{:?}", value.0))))
}

fn cells<T>(values: &[T], nulls: &[u8], show: impl Fn(&T) -> String) -> Vec<Option<String>> {
    // The bitmap stops after the last NULL.
    let is_null = |row: usize| nulls.get(row / 8).is_some_and(|byte| byte >> (row % 8) & 1 == 1);
    values.iter().enumerate().map(|(row, value)| (!is_null(row)).then(|| show(value))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_short_bitmap_means_not_null() {
        let cells = super::cells(&[7; 10], &[0b10], i32::to_string);
        assert_eq!(cells[1], None);
        assert_eq!(cells.iter().flatten().count(), 9);
    }
}
