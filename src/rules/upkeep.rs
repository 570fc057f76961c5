//! Statements against a table, as its type allows.

use itertools::Itertools;

use super::{Context, Fix, Safety};
use crate::case::Read;
use crate::catalog::{Column, Storage, Table, partition};
use crate::sql::quote;

/// ANALYZE takes one partition or all of them. Past this many, one statement is the better deal.
const MOST_SINGLE_PARTITIONS: usize = 100;
pub const OVERWRITE_RISK: &str = "The rewrite replaces its files, and keeps only what the table's columns read from them. Nothing else may write there meanwhile.";
pub const MERGE_SETTINGS: [&str; 3] = [
    "SET hive.merge.tezfiles=true",
    "SET hive.merge.smallfiles.avgsize=134217728",
    "SET hive.merge.size.per.task=268435456",
];

/// `sales.orders PARTITION (dt='…')`, or the table alone.
pub fn target(table: &Table, partition: Option<&str>) -> String {
    [quote::table(&table.name)].into_iter().chain(partition.map(|name| partition::spec(table, name))).join(" ")
}

fn for_columns(columns: &[&Column]) -> String {
    let names = columns.iter().filter(|column| !column.is_complex()).map(|column| quote::name(&column.name)).join(", ");
    if names.is_empty() { names } else { format!(" FOR COLUMNS {names}") }
}

impl<'a> Context<'a> {
    /// ANALYZE of the columns that the query reads, in those of its partitions not known to be in order.
    pub fn analyze(&self, read: &Read<'a>, in_order: impl Fn(&Storage) -> bool) -> Fix {
        let table = read.table;
        let due: Vec<&String> =
            read.partitions.iter().filter(|name| !table.partitions.get(*name).is_some_and(&in_order)).collect();
        let all_due = due.len() > 1 && Some(due.len() as u64) == table.partition_count();
        let targets = match table.is_partitioned() {
            false => vec![target(table, None)],
            true if all_due || due.len() > MOST_SINGLE_PARTITIONS => {
                vec![format!("{} {}", target(table, None), partition::dynamic_spec(table))]
            }
            true => due.iter().map(|name| target(table, Some(name))).collect(),
        };
        let columns = for_columns(&self.columns_read(table));
        // Before Hive 3, FOR COLUMNS leaves the row count alone.
        let basic = self.case.major_version().is_some_and(|major| major < 3).then_some("");
        let kinds: Vec<&str> = basic.into_iter().chain([columns.as_str()]).dedup().collect();
        let statements = targets
            .iter()
            .cartesian_product(kinds)
            .map(|(target, kind)| format!("ANALYZE TABLE {target} COMPUTE STATISTICS{kind}"));
        Fix::maintenance(format!("Gather statistics on {}", table.name), statements.collect())
    }

    pub fn analyze_after_load(&self, table: &'a Table) -> String {
        let mut values = table
            .partition_columns
            .iter()
            .map(|column| format!("{}='${{{}}}'", quote::name(&column.name), column.name));
        let spec = if table.is_partitioned() { format!(" PARTITION ({})", values.join(", ")) } else { String::new() };
        format!(
            "ANALYZE TABLE {}{spec} COMPUTE STATISTICS{};",
            target(table, None),
            for_columns(&self.columns_read(table))
        )
    }
}

pub fn compact(table: &Table, partitions: &[Option<&str>]) -> Fix {
    let statements =
        partitions.iter().map(|partition| format!("ALTER TABLE {} COMPACT 'major'", target(table, *partition)));
    Fix::maintenance(format!("Compact {}", table.name), statements.collect())
        .note("This queues the work; SHOW COMPACTIONS tells when it is done.")
}

/// CONCATENATE is refused on external and bucketed tables, and works on two formats only.
pub fn merge_files(table: &Table, partitions: &[Option<&str>]) -> Fix {
    if table.is_transactional() {
        return compact(table, partitions);
    }
    if !table.is_external() && table.buckets.is_none() && matches!(table.format(), "ORC" | "RCFile") {
        let statements =
            partitions.iter().map(|partition| format!("ALTER TABLE {} CONCATENATE", target(table, *partition)));
        return Fix::maintenance(format!("Concatenate the files of {}", table.name), statements.collect());
    }
    let title = format!("Rewrite the small files of {}", table.name);
    // Hive would write no such lines, and then skip rows in their place.
    if ["skip.header.line.count", "skip.footer.line.count"].iter().any(|name| table.storage.number(name) > Some(0)) {
        return Fix::advice(title, Safety::Maintenance).note("Its files have header or footer lines, so a rewrite by Hive would lose rows. Merge them in the job that loads them, or copy the table to ORC.");
    }
    let rewrite = |partition: &Option<&str>| overwrite_from_itself(table, *partition);
    // Hive would otherwise copy a bucketed table file by file.
    let regroup = table.buckets.map(|_| "SET hive.optimize.bucketingsorting=false");
    let statements = MERGE_SETTINGS.into_iter().chain(regroup).map(str::to_owned).chain(partitions.iter().map(rewrite));
    Fix::maintenance(title, statements.collect())
        .note(format!("Hive can't concatenate this kind of table. {OVERWRITE_RISK}"))
}

pub fn overwrite_from_itself(table: &Table, partition: Option<&str>) -> String {
    let columns = table.columns.iter().map(|column| quote::name(&column.name)).join(", ");
    let filter = partition.map(|name| format!(" WHERE {}", partition::predicate(table, &[name.to_owned()])));
    format!(
        "INSERT OVERWRITE TABLE {} SELECT {columns} FROM {}{}",
        target(table, partition),
        target(table, None),
        filter.unwrap_or_default()
    )
}

pub fn allow_compaction(table: &Table) -> String {
    format!("ALTER TABLE {} SET TBLPROPERTIES ('no_auto_compaction'='false');", target(table, None))
}
