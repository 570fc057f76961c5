//! Whether Hive may write a table's files anew, and where a copy of them belongs.

use std::collections::BTreeSet;

use super::{Format, Storage, Table, TableType};

const ORC: [&str; 3] = [
    "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
    "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
    "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
];
pub(super) const DELIMITED: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
const RC_INPUT: &str = "org.apache.hadoop.hive.ql.io.RCFileInputFormat";
const RC_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.RCFileOutputFormat";

/// The input format, output format and SerDe of each storage that reads back what it writes.
const REWRITABLE: [[&str; 3]; 7] = [
    ORC,
    [
        "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
        "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
        "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
    ],
    [
        "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat",
        "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat",
        "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
    ],
    [
        "org.apache.hadoop.mapred.TextInputFormat",
        "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
        DELIMITED,
    ],
    [
        "org.apache.hadoop.mapred.SequenceFileInputFormat",
        "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
        DELIMITED,
    ],
    [RC_INPUT, RC_OUTPUT, "org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe"],
    [RC_INPUT, RC_OUTPUT, "org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe"],
];

/// How the properties start by which Spark, Delta, Hudi and Iceberg mark a table as theirs.
const FOREIGN_MARKS: [&str; 7] = [
    "spark.sql.sources.provider",
    "path",
    "delta.",
    "hoodie.",
    "last_commit_time_sync",
    "table_type",
    "metadata_location",
];

impl Table {
    /// Hive reads the SerDe's parameters and the table's as one set.
    pub(super) fn properties(&self) -> impl Iterator<Item = (&String, &String)> {
        self.storage.parameters.iter().chain(&self.serde_parameters)
    }

    pub fn is_manifest(&self) -> bool {
        self.format() == Format::Manifest
    }

    /// Why no statement of ours may replace this table's files.
    pub fn rewrite_obstacle(&self) -> Option<&'static str> {
        let classes = [self.input_format.class.as_str(), &self.output_format, &self.serde];
        // Older case files have only the input format, and a transactional ORC table can have no other classes.
        let is_listed = REWRITABLE.contains(&classes) || (self.is_transactional() && classes == [ORC[0], "", ""]);
        let skips_lines = |(name, value): (&String, &String)| name.starts_with("skip.") && value != "0";
        let is_marked = |(name, _): (&String, _)| FOREIGN_MARKS.iter().any(|mark| name.starts_with(mark));
        match () {
            _ if self.properties().any(skips_lines) => {
                Some("Its files have header or footer lines, so a rewrite by Hive would lose rows.")
            }
            _ if !self.is_native() || self.properties().any(is_marked) => {
                Some("Another engine keeps track of its files, and would not know those that Hive writes.")
            }
            _ if !is_listed
                || self.has_value_folders
                || !matches!(self.table_type, TableType::Managed | TableType::External) =>
            {
                Some("Its storage is not one that Hive is known to rewrite without loss.")
            }
            _ => None,
        }
    }

    /// Whether a partition's own description reads files as its table's does. ALTER TABLE leaves old partitions as they were.
    pub fn reads_like(&self, partition: &Table) -> bool {
        fn definition(table: &Table) -> impl PartialEq {
            let classes = (&table.input_format, &table.output_format, &table.serde);
            (classes, &table.serde_parameters, &table.columns, table.buckets, &table.bucket_columns)
        }
        definition(self) == definition(partition)
    }

    /// Whether DROP takes its files along, which shows that they are Hive's alone.
    pub fn owns_files(&self) -> bool {
        let purges =
            self.storage.parameters.get("external.table.purge").is_some_and(|own| own.eq_ignore_ascii_case("true"));
        !self.is_external() || purges
    }

    /// The properties that its owner has given it, as against those that Hive keeps up itself.
    pub fn declared_properties(&self) -> impl Iterator<Item = (&String, &String)> {
        const HIVES_OWN: &str = "COLUMN_STATS_ACCURATE EXTERNAL TRANSLATED_TO_EXTERNAL comment created_with_ctas created_with_ctlt \
            discover.partitions external.table.purge last_modified_by last_modified_time numFiles numFilesErasureCoded numPartitions \
            numRows partition.retention.period rawDataSize totalSize transient_lastDdlTime";
        let is_declared =
            |name: &str| !crate::text::is_among(HIVES_OWN, name) && !name.starts_with("spark.sql.statistics");
        self.storage.parameters.iter().filter(move |(name, _)| is_declared(name))
    }

    /// All that decides what it makes of the rows that it is given.
    pub fn definition(&self) -> String {
        let classes = (&self.input_format.class, &self.output_format, &self.serde, &self.serde_parameters);
        let buckets = (self.buckets, &self.bucket_columns, &self.sort_columns);
        let properties: Vec<_> = self.declared_properties().collect();
        let defaults: BTreeSet<_> = self.constraints.defaults.iter().collect();
        // Hive enforces none on an external table.
        let rules = self.constraints.not_null.iter().chain(&self.constraints.checks).filter(|_| !self.is_external());
        let rules: BTreeSet<_> = rules.collect();
        format!(
            "{:?}",
            (&self.columns, &self.partition_columns, classes, buckets, properties, defaults, rules, self.owns_files())
        )
    }

    /// A folder next to the table's, on the same storage. The time of the last change makes its name one that is free.
    pub fn folder_beside(&self, name: &str) -> Option<String> {
        let stamp = self.partitions.values().chain([&self.storage]).filter_map(Storage::last_change).max()?;
        let (parent, _) = self.storage.location.trim_end_matches('/').rsplit_once('/')?;
        let folder = format!("{parent}/{name}_{stamp}");
        // The root of a bucket has nothing beside it, and Hive's statements differ in how they unescape a path.
        let is_plain = folder.chars().all(|c| c.is_ascii_alphanumeric() || "/:._-=@".contains(c));
        (is_plain && parent.contains(":/") && !parent.ends_with(":/")).then_some(folder)
    }
}

impl Storage {
    fn last_change(&self) -> Option<u64> {
        self.number("transient_lastDdlTime")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn orc_table() -> Table {
        let [input_format, output_format, serde] = ORC.map(str::to_owned);
        let parameters = [("transient_lastDdlTime".to_owned(), "17".to_owned())].into();
        let storage = Storage { location: "s3://bucket/db/t/".to_owned(), parameters, ..Storage::default() };
        Table {
            table_type: TableType::External,
            input_format: input_format.into(),
            output_format,
            serde,
            storage,
            ..Table::default()
        }
    }

    #[test]
    fn only_listed_storage_without_foreign_marks_is_rewritten() {
        assert_eq!(orc_table().rewrite_obstacle(), None);
        let changes: [fn(&mut Table); 6] = [
            |table| table.input_format = "org.apache.hudi.hadoop.HoodieParquetInputFormat".to_owned().into(),
            |table| table.input_format = "com.acme.OrcInputFormat".to_owned().into(),
            |table| table.serde.clear(),
            |table| table.table_type = TableType::parse("MATERIALIZED_VIEW"),
            |table| _ = table.storage.parameters.insert("table_type".to_owned(), "ICEBERG".to_owned()),
            |table| _ = table.serde_parameters.insert("skip.footer.line.count".to_owned(), "2".to_owned()),
        ];
        for (number, change) in changes.into_iter().enumerate() {
            let mut table = orc_table();
            change(&mut table);
            assert!(table.rewrite_obstacle().is_some(), "change {number}");
        }
    }

    #[test]
    fn a_copy_stays_on_its_tables_storage() {
        let mut table = orc_table();
        assert_eq!(table.folder_beside("t_orc").unwrap(), "s3://bucket/db/t_orc_17");
        for location in ["s3://bucket", "s3://bucket/", "hdfs://nn/a%20b/t", ""] {
            table.storage.location = location.to_owned();
            assert_eq!(table.folder_beside("t_orc"), None, "{location}");
        }
    }
}
