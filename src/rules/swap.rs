//! Gives a table new files without deleting any: copy, check, and only then switch.
//!
//! ```sql
//! CREATE EXTERNAL TABLE db.t_copy LIKE db.t LOCATION '…/t_copy_1767000000';
//! INSERT INTO TABLE db.t_copy SELECT … FROM db.t;
//! SELECT assert_true(…);  -- fails unless both hold the same rows
//! ALTER TABLE db.t SET LOCATION '…/t_copy_1767000000';
//! ```

use itertools::Itertools;

use super::upkeep::target;
use crate::catalog::copying::same_rows_check;
use crate::catalog::{Format, Storage, Table, partition};
use crate::evidence::settings::Settings;
use crate::syntax::quote;
use crate::text::unqualified;

pub const CAVEAT: &str = "The rows are copied to a new folder and checked, and then the table is pointed there. No file is \
    deleted: remove the old folder once you are content. Pause the loads meanwhile.";
const FORMAT_PROPERTIES: [&str; 13] = [
    "avro.",
    "orc.",
    "parquet.",
    "serialization.",
    "hive.serialization.",
    "field.",
    "collection.",
    "colelction.",
    "mapkey.",
    "line.",
    "escape.",
    "timestamp.",
    "textinputformat.",
];
const COUNT_FOR_REAL: &str = "SET hive.compute.query.using.stats=false";

/// The statements for these partitions, or for the whole table if it has none. `tail` ends each copying SELECT.
pub fn statements(
    settings: &Settings,
    table: &Table,
    partitions: &[Option<&str>],
    tail: &str,
) -> Result<Vec<String>, &'static str> {
    table.rewrite_obstacle().or(settings.copy_obstacle()).map_or(Ok(()), Err)?;
    if !table.owns_files() {
        return Err(
            "Its files are not Hive's alone: they may hold more than the table declares, and others may write to its folder.",
        );
    }
    // Hive notes the time of an ALTER TABLE, and not what it changed. A text table's lines are checked instead.
    if table.format() != Format::Text && table.storage.parameters.contains_key("last_modified_time") {
        return Err("It has been altered, so its files may hold columns or digits that it no longer declares.");
    }
    if table.is_transactional() {
        return Err("A transactional table's files can't be exchanged.");
    }
    let bare = unqualified(&table.name);
    let folder = table.folder_beside(&format!("{bare}_copy")).ok_or("There is no place beside it for a copy.")?;
    let (parent, copy_name) = folder.rsplit_once('/').unwrap_or_default();
    let copy = Table { name: format!("{}{copy_name}", table.name.trim_end_matches(bare)), ..table.clone() };
    let version = table.storage.number("bucketing_version").unwrap_or(1);
    let mut statements = vec![COUNT_FOR_REAL.to_owned()];
    for (number, &name) in partitions.iter().enumerate() {
        statements.extend(table.text_check(name, number)?);
    }
    statements.extend([
        format!(
            "CREATE EXTERNAL TABLE {} LIKE {} LOCATION {} TBLPROPERTIES ('external.table.purge'='false', 'bucketing_version'='{version}'{})",
            target(&copy, None),
            target(table, None),
            quote::string(&folder),
            format_properties(table)?,
        ),
    ]);
    let mut switches = Vec::new();
    for (number, &name) in partitions.iter().enumerate() {
        let location = match name {
            None => folder.clone(),
            Some(name) => {
                let follows = |storage: &Storage| storage.follows_table && storage.location.starts_with(parent);
                if !table.partitions.get(name).is_some_and(follows) || name.contains(partition::NULL_VALUE) {
                    return Err("A partition is not known to be stored as its table is, and in the same place.");
                }
                let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "/._-=".contains(c));
                let location = if is_plain { format!("{folder}/{name}") } else { format!("{folder}/part{number}") };
                let spec = partition::spec(table, name);
                statements.push(format!(
                    "ALTER TABLE {} ADD {spec} LOCATION {}",
                    target(&copy, None),
                    quote::string(&location)
                ));
                location
            }
        };
        let columns = table.columns.iter().map(|column| quote::name(&column.name)).join(", ");
        let check = same_rows_check(&table.columns, &table.rows_of(name), &copy.rows_of(name));
        statements.extend([
            // Were these statements run twice, the folder would be the table's own.
            format!("SELECT assert_true(count(*) = 0) FROM {}", copy.rows_of(name)),
            format!("INSERT INTO TABLE {} SELECT {columns} FROM {}{tail}", target(&copy, name), table.rows_of(name)),
            check.clone(),
        ]);
        switches.extend([
            format!("ALTER TABLE {} SET LOCATION {}", target(table, name), quote::string(&location)),
            // Both now read the same files, each by its own definition.
            check,
            format!("ANALYZE TABLE {} COMPUTE STATISTICS", target(table, name)),
        ]);
    }
    Ok([statements, switches, vec![format!("DROP TABLE {}", target(&copy, None))]].concat())
}

/// LIKE leaves out the table's properties, some of which say how its files are written and read.
fn format_properties(table: &Table) -> Result<String, &'static str> {
    let is_about_files = |(name, _): &(&String, &String)| FORMAT_PROPERTIES.iter().any(|start| name.starts_with(start));
    let declared = |(name, value): (&String, &String)| {
        // DESCRIBE escapes some values and pads all, so only a plain one can be given back.
        let is_plain = !value.contains(['\\', '(']);
        is_plain.then(|| format!(", {}={}", quote::string(name), quote::string(value)))
    };
    let all: Option<String> = table.storage.parameters.iter().filter(is_about_files).map(declared).collect();
    all.ok_or("A property of its format can't be read back exactly.")
}
