use itertools::Itertools;

use super::upkeep::leave_to_the_load;
use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::catalog::copying::same_rows_check;
use crate::catalog::{Column, Format, Table, partition};
use crate::evidence::Read;
use crate::plan::Kind;
use crate::syntax::quote;
use crate::text;
use crate::text::unqualified;

pub const RULE: Rule = Rule {
    name: "row-format",
    summary: "An analytic query reads text, gzip or another row format.",
    why: "Every column of every row is read and parsed, nothing can be skipped, and one task has to read a whole gzip file.",
    seen: "The table is not ORC or Parquet, and the query filters, joins or aggregates it. It is `medium` from 1 GB, or for gzip.",
    safe: "Maintenance: the statements make an ORC copy beside the table, and check its rows. They stop if the lines of a text table hold more than it declares. Point the query and the load at it afterwards.",
    check,
};

const LARGE_BYTES: u64 = 1 << 30;

fn check(context: &Context) -> Findings {
    let analytic =
        context.plan.operators.iter().any(|operator| {
            operator.is_join() || matches!(operator.kind(), Kind::Filter | Kind::GroupBy | Kind::Window)
        });
    let is_by_row = |read: &Read| matches!(read.table.format(), Format::Text | Format::SequenceFile | Format::Avro);
    context
        .large_reads()
        .filter(|read| is_by_row(read) && (analytic || context.plan.operators.is_empty()))
        .map(|read| finding(context, &read))
        .collect()
}

fn finding(context: &Context, read: &Read) -> Finding {
    let (table, weight) = (read.table, read.weight());
    let gzip = read.sampled().iter().any(|(_, storage)| storage.contents.is_some_and(|contents| contents.gzip));
    let severity = if gzip || weight >= LARGE_BYTES { Severity::Medium } else { Severity::Low };
    let format = if gzip { "gzipped text" } else { table.input_format.name() };
    let used = match context.case.columns_read(table).len() {
        used if used == 0 || used == table.columns.len() => String::new(),
        used => format!(" The query needs {used} of its {}.", text::counted(table.columns.len() as u64, "column")),
    };
    let size = read.bytes().map(|bytes| format!(" {}", text::bytes(bytes))).unwrap_or_default();
    let split = if gzip { " A gzip file can't be split between tasks." } else { "" };
    let fix = copy_to_orc(context, table);
    let finding = context.about(&table.name, severity, weight / 4, format!("{} is stored as {format}", table.name));
    finding.detail(format!("All{size} of it is read and parsed.{used}{split}")).fix(fix)
}

fn copy_to_orc(context: &Context, table: &Table) -> Fix {
    let title = format!("Copy {} to ORC", table.name);
    let mut statements = match context.case.settings.copy_obstacle().map_or_else(|| table.text_check(None, 0), Err) {
        Ok(check) => [vec!["SET hive.compute.query.using.stats=false".to_owned()], check].concat(),
        Err(obstacle) => return leave_to_the_load(title, obstacle),
    };
    let name = format!("{}_orc", table.name);
    let (old, new) = (quote::table(&table.name), quote::table(&name));
    let declared = |columns: &[Column]| columns.iter().map(Column::declaration).join(", ");
    // Left to itself, Hive would make a managed table in the database's folder, which may be on other storage.
    let folder = table.folder_beside(unqualified(&name)).filter(|_| table.is_external());
    let location = folder.as_ref().map(|folder| format!(" LOCATION {}", quote::string(folder))).unwrap_or_default();
    let (mut partitioned, mut target) = (String::new(), new.clone());
    if table.is_partitioned() {
        let limit = table.partition_count().unwrap_or(0).max(1_000);
        partitioned = format!(" PARTITIONED BY ({})", declared(&table.partition_columns));
        target = format!("{new} {}", partition::dynamic_spec(table));
        statements.extend([
            "SET hive.exec.dynamic.partition.mode=nonstrict".to_owned(),
            format!("SET hive.exec.max.dynamic.partitions={limit}"),
            format!("SET hive.exec.max.dynamic.partitions.pernode={limit}"),
        ]);
    }
    let kind = if table.is_external() { "EXTERNAL " } else { "" };
    statements.extend([
        format!("CREATE {kind}TABLE {new} ({}){partitioned} STORED AS ORC{location}", declared(&table.columns)),
        format!("INSERT INTO TABLE {target} SELECT * FROM {old}"),
        same_rows_check(table.all_columns(), &old, &new),
    ]);
    let place = if folder.is_some() { "" } else { " The copy goes into the database's default folder." };
    Fix::maintenance(title, statements)
        .note(format!("The query reads the old table until you point it at {new}.{place}"))
}
