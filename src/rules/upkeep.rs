//! Statements against a table, as its type allows.

use itertools::{Either, Itertools};

use super::{Context, Fix, swap};
use crate::catalog::{Column, Format, Storage, Table, partition};
use crate::evidence::Read;
use crate::syntax::quote;

/// ANALYZE takes one partition or all of them. Past this many, one statement is the better deal.
const MOST_SINGLE_PARTITIONS: usize = 100;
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
    let names = columns
        .iter()
        .filter(|column| !column.data_type.is_complex())
        .map(|column| quote::name(&column.name))
        .join(", ");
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
        let columns = for_columns(&self.case.columns_read(table));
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
            for_columns(&self.case.columns_read(table))
        )
    }
}

pub fn leave_to_the_load(title: String, obstacle: &str) -> Fix {
    Fix::maintenance(title, Vec::new()).note(format!("{obstacle} Do it in the job or engine that writes them."))
}

pub fn compact(table: &Table, partitions: &[Option<&str>]) -> Fix {
    let title = format!("Compact {}", table.name);
    if let Some(obstacle) = table.rewrite_obstacle() {
        return leave_to_the_load(title, obstacle);
    }
    let statements =
        partitions.iter().map(|partition| format!("ALTER TABLE {} COMPACT 'major'", target(table, *partition)));
    Fix::maintenance(title, statements.collect()).note("This queues the work; SHOW COMPACTIONS tells when it is done.")
}

pub fn merge_files(context: &Context, table: &Table, partitions: &[Option<&str>]) -> Fix {
    if table.is_transactional() {
        return compact(table, partitions);
    }
    // Before Hive 3, CONCATENATE can lose files that another program named. Hive refuses it on external and bucketed tables.
    let follows =
        |name: &Option<&str>| name.is_none_or(|name| table.partitions.get(name).is_some_and(|own| own.follows_table));
    let concatenates = context.case.major_version() >= Some(3)
        && !table.is_external()
        && table.buckets.is_none()
        && matches!(table.format(), Format::Orc | Format::RcFile)
        && table.rewrite_obstacle().is_none()
        && partitions.iter().all(follows);
    if concatenates {
        let statements =
            partitions.iter().map(|partition| format!("ALTER TABLE {} CONCATENATE", target(table, *partition)));
        return Fix::maintenance(format!("Concatenate the files of {}", table.name), statements.collect());
    }
    // Hive would otherwise copy a bucketed table file by file.
    let regroup = table.buckets.map(|_| "SET hive.optimize.bucketingsorting=false");
    let settings = MERGE_SETTINGS.into_iter().chain(regroup).map(str::to_owned).collect();
    rewrite(
        format!("Merge the small files of {}", table.name),
        settings,
        swap::statements(&context.case.settings, table, partitions, ""),
    )
}

/// A fix that gives a table new files, after some statements that prepare for it.
pub fn rewrite(title: String, opening: Vec<String>, swap: Result<Vec<String>, &str>) -> Fix {
    match swap {
        Ok(statements) => Fix::maintenance(title, [opening, statements].concat()).note(swap::CAVEAT),
        Err(obstacle) => leave_to_the_load(title, obstacle),
    }
}

pub fn allow_compaction(table: &Table) -> String {
    format!("ALTER TABLE {} SET TBLPROPERTIES ('no_auto_compaction'='false');", target(table, None))
}

/// One ANALYZE for each target, with all the columns wanted of it. One of the whole table takes in those of single partitions.
pub fn merged<'a>(statements: impl Iterator<Item = &'a String>) -> Vec<String> {
    let (by_column, others): (Vec<_>, Vec<_>) =
        statements.partition_map(|statement| match statement.rsplit_once(" FOR COLUMNS ") {
            Some(parts) => Either::Left(parts),
            None => Either::Right(statement.clone()),
        });
    let whole = by_column.iter().map(|(head, _)| *head).find(|head| !head.contains('='));
    let target = |head| whole.unwrap_or(head);
    let statement = |head: &str| {
        let wanted = by_column.iter().filter(|(other, _)| target(other) == head);
        format!("{head} FOR COLUMNS {}", wanted.flat_map(|(_, columns)| columns.split(", ")).unique().join(", "))
    };
    others.into_iter().unique().chain(by_column.iter().map(|(head, _)| target(head)).unique().map(statement)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_analyze_of_all_partitions_takes_in_the_others() {
        let analyze = |spec: &str, columns: &str| {
            format!("ANALYZE TABLE d.t PARTITION ({spec}) COMPUTE STATISTICS FOR COLUMNS {columns}")
        };
        let all = [analyze("p='1'", "a"), analyze("p='2'", "b"), analyze("p", "a, c")];
        assert_eq!(super::merged(all[..2].iter()), all[..2]);
        assert_eq!(super::merged(all.iter()), [analyze("p", "a, b, c")]);
    }
}
