//! The script that builds the new table beside the old. Each statement can be run again.

use chrono::TimeDelta;
use itertools::Itertools;

use super::choice::{Choice, Extent, Grain, Part};
use crate::catalog::copying::{row_hash, same_rows_check};
use crate::catalog::{Column, Format, Table, calendar, partition};
use crate::evidence::settings::{SORTED_PARTITIONS_FROM, Settings};
use crate::syntax::quote;
use crate::syntax::token::is_word;
use crate::syntax::types::Type;
use crate::text;
use crate::text::unqualified;

const BATCH_BYTES: u64 = 1 << 40;
const BATCH_PARTITIONS: u64 = 200;
/// Each batch reads the old table, but for what its indexes skip.
const MOST_BATCHES: u64 = 24;

pub struct Migration<'a> {
    pub table: &'a Table,
    pub new_name: &'a str,
    pub choice: &'a Choice,
    pub settings: &'a Settings,
}

/// The values of a text column that all go into the default partition.
pub fn is_blank(column: &str) -> String {
    format!("nvl(CAST({} AS string), '') IN ('', '{}')", quote::name(column), partition::NULL_VALUE)
}

impl Migration<'_> {
    pub fn format(&self) -> &'static str {
        if self.table.format() == Format::Parquet { "Parquet" } else { "ORC" }
    }

    fn data_columns(&self) -> impl Iterator<Item = &Column> {
        self.table.all_columns().filter(|column| !self.choice.parts.iter().any(|part| part.name == column.name))
    }

    fn partition_names(&self) -> Vec<String> {
        self.choice.parts.iter().map(|part| quote::name(&part.name)).collect()
    }

    fn target(&self) -> String {
        let spec = if self.choice.parts.is_empty() {
            String::new()
        } else {
            format!(" PARTITION ({})", self.partition_names().join(", "))
        };
        quote::table(self.new_name) + &spec
    }

    /// Left to itself, Hive would put the copy of a table on S3 into the cluster's own HDFS.
    fn location(&self) -> Option<String> {
        self.table.folder_beside(unqualified(self.new_name)).filter(|_| self.table.is_external())
    }

    fn create(&self) -> String {
        let derived = |part: &Part| {
            self.table.column(&part.name).map_or(format!("{} string", quote::name(&part.name)), Column::declaration)
        };
        let partitioned = if self.choice.parts.is_empty() {
            String::new()
        } else {
            format!("\nPARTITIONED BY ({})", self.choice.parts.iter().map(derived).join(", "))
        };
        let (kind, properties) = match () {
            _ if !self.table.is_transactional() => (if self.table.is_external() { "EXTERNAL " } else { "" }, ""),
            _ if self.format() == "ORC" => ("", "\nTBLPROPERTIES ('transactional'='true')"),
            _ => ("", "\nTBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only')"),
        };
        let columns = self.data_columns().map(Column::declaration).join(",\n  ");
        format!(
            "CREATE {kind}TABLE IF NOT EXISTS {} (\n  {columns}\n){partitioned}\nSTORED AS {}{}{properties};\n",
            quote::table(self.new_name),
            self.format().to_uppercase(),
            self.location().map(|folder| format!("\nLOCATION {}", quote::string(&folder))).unwrap_or_default(),
        )
    }

    fn settings(&self) -> String {
        let limit = (self.choice.partitions() * 2).max(1_000);
        let own_order = if self.settings.lacks(SORTED_PARTITIONS_FROM) {
            "hive.optimize.sort.dynamic.partition=false"
        } else {
            "hive.optimize.sort.dynamic.partition.threshold=-1"
        };
        format!(
            "SET hive.exec.dynamic.partition.mode=nonstrict;\nSET hive.exec.max.dynamic.partitions={limit};\nSET hive.exec.max.dynamic.partitions.pernode={limit};\n\
             SET hive.compute.query.using.stats=false;\n-- The statements arrange their rows themselves.\nSET {own_order};\n"
        )
    }

    /// The new table's columns, from the old one's.
    fn items(&self) -> String {
        let value = |part: &Part| match part.grain.zip(part.time.as_ref()) {
            Some((grain, time)) => format!("{} AS {}", grain.of_sql(time), quote::name(&part.name)),
            None => quote::name(&part.name),
        };
        self.data_columns()
            .map(|column| quote::name(&column.name))
            .chain(self.choice.parts.iter().map(value))
            .join(", ")
    }

    fn overwrite(&self, select: &str, files: u64) -> String {
        let sorted = self.choice.sort_by.iter().map(|column| quote::name(column)).collect_vec();
        let spread = self
            .data_columns()
            .filter(|column| !column.data_type.is_complex())
            .take(4)
            .map(|column| quote::name(&column.name))
            .join(", ");
        let file = (files > 1 || self.choice.parts.is_empty())
            .then(|| format!("pmod(hash({spread}), {files})"))
            .filter(|_| !spread.is_empty());
        let clause = |keyword: &str, list: Vec<String>| {
            if list.is_empty() { String::new() } else { format!("\n{keyword} {}", list.join(", ")) }
        };
        format!(
            "INSERT OVERWRITE TABLE {}\n{select}{}{};\n",
            self.target(),
            clause("DISTRIBUTE BY", self.partition_names().into_iter().chain(file).collect()),
            clause("SORT BY", [self.partition_names(), sorted].concat()),
        )
    }

    /// NULL, an empty text and the default partition's own name share that partition, so they must hash alike.
    /// An empty `string` does as NULL, and an empty `varchar` does not.
    fn partition_value(&self, column: &str) -> String {
        let name = quote::name(column);
        match self.table.is_text_column(column) {
            true => format!("if({name} = '{}', '', CAST({name} AS string))", partition::NULL_VALUE),
            false => name,
        }
    }

    /// It stops the script before a partition would change a value.
    fn blanks_check(&self, filter: Option<&str>) -> String {
        let is_new = |part: &&Part| {
            part.grain.is_none() && self.table.is_text_column(&part.name) && !self.table.is_partition_column(&part.name)
        };
        let blanks = self.choice.parts.iter().filter(is_new).map(|part| is_blank(&part.name)).join(" OR ");
        if blanks.is_empty() {
            return blanks;
        }
        format!(
            "-- This fails if a partition column has a NULL or an empty string, which a partition can't hold.\n\
             SELECT assert_true(count(*) = 0) FROM {} WHERE {}({blanks});\n",
            quote::table(&self.table.name),
            filter.map(|filter| format!("({filter}) AND ")).unwrap_or_default(),
        )
    }

    /// Counts and hashes the rows of both tables, and counts those that the edited queries would look for in another partition.
    fn verification(&self) -> String {
        let (old, new) = (quote::table(&self.table.name), quote::table(self.new_name));
        let cut_from_text =
            self.choice.parts.iter().find(|part| part.grain.is_some() && self.table.is_text_column(&part.column));
        let (remark, counted, shown, none) = match cut_from_text.and_then(|part| part.time.as_ref()) {
            None => Default::default(),
            Some(time) => (
                "-- The edited queries would miss odd dates: those spelled like 2026-9-5, and text that is no date.\n",
                format!(", count(if(coalesce({}, {time} IS NULL), NULL, 1)) AS odd", calendar::sorts_as_date(time)),
                "o.odd AS odd_dates, ",
                " AND o.odd = 0",
            ),
        };
        let figures = format!("count(*) AS n, nvl(sum({}), 0) AS h", row_hash(self.table.all_columns()));
        format!(
            "{remark}SELECT o.n AS old_rows, t.n AS new_rows, {shown}o.n = t.n AND o.h = t.h{none} AS same\n\
             FROM (SELECT {figures}{counted} FROM {old}) o\nCROSS JOIN (SELECT {figures} FROM {new}) t;\n"
        )
    }

    /// Filters that cover every row once, and never split a partition, so that each batch can overwrite its own.
    fn batches(&self) -> Vec<Option<String>> {
        let (choice, Some(first_part)) = (self.choice, self.choice.parts.first()) else { return vec![None] };
        let wanted = choice
            .partition_bytes()
            .saturating_mul(choice.partitions())
            .div_ceil(BATCH_BYTES)
            .max(choice.partitions().div_ceil(BATCH_PARTITIONS));
        let count = wanted.clamp(2, MOST_BATCHES).min(first_part.count());
        let (Extent::Days(first, last), Some(time)) = (first_part.extent, &first_part.time) else {
            let value = self.partition_value(&first_part.column);
            return (0..count).map(|batch| Some(format!("pmod(hash({value}), {count}) = {batch}"))).collect();
        };
        let grain = first_part.grain.unwrap_or(Grain::Day);
        let data_type = self.table.column(&first_part.column).map(|column| &column.data_type);
        let edge = |batch: u64| {
            let start =
                grain.spell(first + TimeDelta::days(((last - first).num_days() + 1) * batch as i64 / count as i64));
            let day = &format!("{start}-01-01")[..10];
            quote::string(&match data_type {
                // Under DISTRIBUTE BY, Hive 4.0 refuses a bare date beside a timestamp.
                Some(Type::Timestamp) => format!("{day} 00:00:00"),
                Some(Type::Date) => day.to_owned(),
                _ => start,
            })
        };
        let edges = (1..count).map(edge).dedup().collect_vec();
        let (Some(lowest), Some(highest)) = (edges.first(), edges.last()) else { return vec![None] };
        let middle = edges.iter().tuple_windows().map(|(from, to)| format!("{time} >= {from} AND {time} < {to}"));
        [format!("{time} < {lowest} OR {time} IS NULL")]
            .into_iter()
            .chain(middle)
            .chain([format!("{time} >= {highest}")])
            .map(Some)
            .collect()
    }

    pub fn script(&self, text_check: &[String]) -> String {
        let batches = self.batches();
        let count = batches.len();
        let copy = |(index, filter): (usize, Option<String>)| {
            let filter = filter.map(|filter| format!("\nWHERE {filter}")).unwrap_or_default();
            let select = format!("SELECT {}\nFROM {}{filter}", self.items(), quote::table(&self.table.name));
            format!(
                "\n-- Batch {} of {count}\n{}",
                index + 1,
                self.overwrite(&select, self.choice.files_per_partition())
            )
        };
        let remark =
            text_check.first().map(|_| "-- This fails if the lines hold more than the table declares.\n".to_owned());
        let checks = remark
            .into_iter()
            .chain(text_check.iter().map(|sql| format!("{sql};\n")))
            .chain([self.blanks_check(None)])
            .join("");
        let place = match self.location() {
            Some(_) => "",
            None => {
                "-- The new table goes into its database's default folder, which may be on other storage than the old.\n"
            }
        };
        let columns = self
            .data_columns()
            .filter(|column| !column.data_type.is_complex() && !column.data_type.declaration().contains("time zone"))
            .map(|column| quote::name(&column.name))
            .join(", ");
        format!(
            "-- Builds a new table beside the old, which stays as it is. It needs about {} more.\n\
             -- Pause the loads first. After a failure, run the SET lines and go on from the batch that failed.\n{place}{}{checks}\n{}{}\n\
             ANALYZE TABLE {} COMPUTE STATISTICS{}{columns};\n\n{}",
            text::bytes(self.choice.partition_bytes().saturating_mul(self.choice.partitions())),
            self.settings(),
            self.create(),
            batches.into_iter().enumerate().map(copy).join(""),
            self.target(),
            if columns.is_empty() { "" } else { " FOR COLUMNS " },
            self.verification(),
        )
    }

    pub fn daily_load(&self) -> String {
        let test = |column: &Column, variable: &str| format!("{} = '${{{variable}}}'", quote::name(&column.name));
        let filter = match self.table.partition_columns.as_slice() {
            [] => "${is_new}".to_owned(),
            [only] => test(only, "load"),
            several => several
                .iter()
                .map(|column| test(column, &format!("load_{}", column.name.replace(|c| !is_word(c), "_"))))
                .join(" AND "),
        };
        let [old, new] = [self.table.name.as_str(), self.new_name].map(quote::table);
        let (load, parts) = (format!("SELECT {} FROM {old} WHERE {filter}", self.items()), self.partition_names());
        let spelled =
            |name: &String| format!("coalesce(nullif(CAST({name} AS string), ''), '{}')", partition::NULL_VALUE);
        let keys =
            parts.iter().enumerate().map(|(index, name)| (format!("hivetune_key{index}"), spelled(name))).collect_vec();
        let touched = format!(
            "\n  LEFT SEMI JOIN (SELECT {} FROM ({load}) loaded) touched ON {}",
            keys.iter().map(|(key, value)| format!("{value} AS {key}")).join(", "),
            keys.iter().map(|(key, value)| format!("{value} = {key}")).join(" AND "),
        );
        let names = self.data_columns().map(|column| quote::name(&column.name)).chain(parts).join(", ");
        let select = format!(
            "SELECT {names} FROM (\n  SELECT {names} FROM {new}{}\n  WHERE CASE WHEN {filter} THEN 0 ELSE 1 END = 1\n  UNION ALL\n  {load}\n) merged",
            if keys.is_empty() { "" } else { &touched },
        );
        format!(
            "-- Run this for each load. It rewrites the partitions that the load has rows for, so it can be repeated.\n\
             -- In time, read from the load's own source.\n{}{}{}{};\n",
            self.settings(),
            self.blanks_check(Some(&filter)),
            self.overwrite(&select, self.choice.files_per_partition()),
            same_rows_check(
                self.table.all_columns(),
                &format!("{old} WHERE {filter}"),
                &format!("{new} WHERE {filter}")
            ),
        )
    }
}
