//! What a saved plan shows without its SQL, for the rules that otherwise go by the query or the tables.

use itertools::Itertools;

use super::{Assumption, Context, Finding, Findings, Fix, Severity};
use crate::plan::{Kind, Operator, outline};
use crate::text;

/// Hive's estimate of a join is often a few times off.
const FANOUT_FROM: u64 = 10;
const HUGE_BROADCAST_BYTES: u64 = 1 << 30;
const MANY_PARTITIONS: u64 = 1_000;
const TINY_PARTITION_BYTES: u64 = 16 << 20;
/// Hive works out `current_date` before it prints a plan, and so prunes by it. These it has left for each row.
const VOLATILE: [&str; 3] = ["unix_timestamp()", "rand(", "uuid()"];

pub fn check(context: &Context, rule: &str) -> Findings {
    let look: fn(&Context, usize, &Operator) -> Option<Finding> = match rule {
        _ if context.statement.is_some() => return Findings::default(),
        "join-fanout" => fanout,
        "map-join-too-big" => huge_broadcast,
        "not-in-subquery" => not_in,
        "partition-filter-unprunable" => clock_filter,
        "partition-filter-missing" => all_partitions,
        "over-partitioned" => tiny_partitions,
        "row-format" => text_input,
        "no-row-skipping" => few_kept,
        "repeated-branch" => repeated_scan,
        _ => return Findings::default(),
    };
    let found = context.plan.indexed().filter_map(|(index, operator)| Some(look(context, index, operator)?.on(index)));
    found.filter(|finding| context.matters(finding.cost)).collect()
}

/// The table or alias of a scan.
fn scanned(operator: &Operator) -> Option<String> {
    operator.table().or(operator.alias().map(str::to_owned)).filter(|_| operator.kind() == Kind::TableScan)
}

fn advised(severity: Severity, cost: u64, message: String, detail: impl Into<String>, fix: Fix) -> Option<Finding> {
    Some(Finding::new(severity, cost, message).detail(detail).fix(fix))
}

fn fanout(context: &Context, _: usize, join: &Operator) -> Option<Finding> {
    let sides = context.plan.sides(join).into_iter().map(|side| context.plan.sized_side(&side)?.estimated_rows);
    let sides = sides.collect::<Option<Vec<_>>>()?;
    let (rows, most) =
        (join.estimated_rows.filter(|_| join.is_join() && join.actual_rows.is_none())?, *sides.iter().max()?);
    let keys = (0..sides.len())
        .map(|side| context.names.keys(join, side).into_iter().map(|key| key.text).join(", "))
        .dedup()
        .join(" = ");
    if sides.len() < 2 || keys.is_empty() || rows / most.max(1) < FANOUT_FROM {
        return None;
    }
    let detail = format!(
        "Hive expects {} rows from {}, so by its statistics the key repeats on both sides. A run would confirm it.",
        text::compact(rows),
        sides.iter().map(|&rows| text::compact(rows)).join(" and ")
    );
    let fix = Fix::advice("Join on the whole key, or make one side unique with GROUP BY first", &[Assumption::Intent]);
    let message = format!("the join on {keys} is estimated at {}× its larger input", text::compact(rows / most.max(1)));
    advised(Severity::Medium, join.bytes()?, message, detail, fix)
}

fn huge_broadcast(context: &Context, index: usize, sink: &Operator) -> Option<Finding> {
    let bytes = context.plan.sized(index).filter(|_| outline::is_broadcast(context.plan, sink))?.bytes()?;
    let name = context.plan.upstream(index).into_iter().find_map(|own| scanned(&context.plan.operators[own]))?;
    let fix = Fix::advice("Lower hive.auto.convert.join.noconditionaltask.size, or filter this side first", &[]);
    let message = format!("{name} is broadcast, but is estimated at {}", text::bytes(bytes));
    advised(Severity::Medium, bytes, message, "Each task holds all of it in memory.", fix)
        .filter(|_| bytes >= HUGE_BROADCAST_BYTES)
}

/// Hive counts the subquery's rows and its values, joins that one row to all others, and tests whether the first count is 0.
fn not_in(context: &Context, index: usize, group: &Operator) -> Option<Finding> {
    let counts = group.kind() == Kind::GroupBy
        && group.gives_one_row()
        && group.aggregates().map(|call| call.function).eq(["count"; 2]);
    let later = if counts && !group.is_partial_aggregate() { context.plan.downstream(&[index]) } else { Vec::new() };
    let mut tests = later.into_iter().flat_map(|own| context.plan.operators[own].expressions());
    tests.find(|test| (test.contains(" = 0") || test.contains(" <> 0")) && test.contains(" null"))?;
    let fix = Fix::advice("Use NOT EXISTS, or keep NULL out of the subquery", &[Assumption::Intent]);
    let message = "NOT IN returns no rows if its subquery gives a NULL".to_owned();
    advised(
        Severity::Medium,
        context.total_weight(),
        message,
        "The plan reads the subquery a second time, to count its NULLs.",
        fix,
    )
}

fn clock_filter(context: &Context, _: usize, filter: &Operator) -> Option<Finding> {
    let scan = &context.plan.operators[*filter.inputs.first().filter(|_| filter.kind() == Kind::Filter)?];
    let (name, predicate) = (scanned(scan)?, context.names.predicate(filter).pop()?);
    let part = predicate.text.split(" and ").find(|part| VOLATILE.iter().any(|call| part.contains(call)))?;
    let part = crate::plan::names::Lineage { text: part.to_owned(), scan: None };
    // A scan's own list of columns leaves out those of the partition.
    let columns = match context.case.tables.get(&name).filter(|table| !table.columns.is_empty()) {
        Some(table) => table.columns.iter().map(|column| column.name.as_str()).collect(),
        None => scan.scanned_columns(),
    };
    if columns.iter().any(|column| part.mentions(column)) || part.text.trim_start_matches('(').starts_with("rand(") {
        return None;
    }
    let detail = format!(
        "Hive computes {} for each row. If it is on a partition column, every partition is read.",
        text::clip(&part.text, 100)
    );
    let fix = Fix::advice(
        "Use current_date or current_timestamp, which are fixed when the query compiles",
        &[Assumption::Intent],
    );
    let severity =
        context.severity_of(scan.bytes()?).min(if columns.is_empty() { Severity::Medium } else { Severity::High });
    advised(
        severity,
        scan.bytes()?,
        format!("{name}: a filter that calls the clock can't prune partitions"),
        detail,
        fix,
    )
}

fn all_partitions(context: &Context, _: usize, scan: &Operator) -> Option<Finding> {
    let name = scanned(scan)?;
    let (read, total) = context.case.partition_counts(&name);
    let count = read.filter(|&read| read > 1 && Some(read) == total)?;
    let fix = Fix::advice("Filter the partition column by constants", &[Assumption::Intent]);
    let message = format!("{name}: reads all {}", text::counted(count, "partition"));
    advised(
        Severity::Medium,
        scan.bytes()?,
        message,
        "No filter has pruned any, so the query costs more with each load.",
        fix,
    )
}

fn tiny_partitions(context: &Context, _: usize, scan: &Operator) -> Option<Finding> {
    let name = scanned(scan)?;
    let count = context.case.partition_counts(&name).0.filter(|&count| count >= MANY_PARTITIONS)?;
    let each = Some(scan.estimated_bytes? / count).filter(|&each| each < TINY_PARTITION_BYTES)?;
    let message = format!("{name}: {}, estimated at {} each", text::counted(count, "partition"), text::bytes(each));
    let fix = Fix::maintenance("Merge them into coarser partitions", Vec::new());
    let detail = "Listing and opening them takes longer than reading them.";
    advised(Severity::Medium, count.saturating_mul(super::small_files::FILE_COST), message, detail, fix)
}

fn text_input(context: &Context, _: usize, scan: &Operator) -> Option<Finding> {
    let vertex = context.plan.vertices.iter().find(|vertex| Some(&vertex.name) == scan.vertex.as_ref())?;
    let name = scanned(scan).filter(|_| vertex.reads_text())?;
    let fix = Fix::maintenance(format!("Copy {name} to ORC"), Vec::new());
    advised(
        Severity::Low,
        scan.bytes()?,
        format!("{name} is stored as text"),
        "All of each row is read and parsed.",
        fix,
    )
}

fn few_kept(context: &Context, _: usize, filter: &Operator) -> Option<Finding> {
    let scan = &context.plan.operators[*filter.inputs.first().filter(|_| filter.kind() == Kind::Filter)?];
    let (name, read, kept) = (scanned(scan)?, scan.actual_rows?, filter.actual_rows?);
    let message = format!("{name}: reads {} rows to keep {}", text::compact(read), text::compact(kept));
    let fix = Fix::maintenance("Partition or sort the table by the filtered column, in ORC or Parquet", Vec::new());
    let is_wasteful = read >= super::no_row_skipping::FEWEST_ROWS && kept <= read / 100;
    advised(Severity::Low, scan.bytes()?, message, "Neither partitions nor the files' indexes skipped the rest.", fix)
        .filter(|_| is_wasteful)
}

/// Hive merges scans of a table where it can, so those that are left were planned apart.
fn repeated_scan(context: &Context, index: usize, scan: &Operator) -> Option<Finding> {
    let name = scan.table()?;
    let scans = context.plan.scans_of(&name).collect_vec();
    let bytes =
        scan.bytes().filter(|&bytes| scans.len() > 2 && scans[0].0 == index && bytes >= context.total_weight() / 10)?;
    let fix = Fix::advice("Read it once, with CASE or a window in place of the branches", &[Assumption::Untested]);
    let detail = format!("Each scan reads about {}.", text::bytes(bytes));
    advised(Severity::Low, bytes, format!("{name} is scanned {} times", scans.len()), detail, fix)
}
