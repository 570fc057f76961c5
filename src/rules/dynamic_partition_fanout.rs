use itertools::Itertools;

use super::upkeep::MERGE_SETTINGS;
use super::{Assumption, Context, Finding, Findings, Fix, Rule, Severity};
use crate::catalog::Table;
use crate::evidence::probe::Probe;
use crate::evidence::settings::{Limit, MERGE_SMALL_FILES, MOST_PARTITIONS, MOST_PARTITIONS_PER_TASK};
use crate::plan::Kind;
use crate::query::Traced;
use crate::rewrite::distribute_by::{self, DynamicInsert};
use crate::rewrite::settings;
use crate::text;

pub const RULE: Rule = Rule {
    name: "dynamic-partition-fanout",
    summary: "An insert lets every task write to every partition, or is about to pass a partition limit.",
    why: "Each task writes one file into each partition, and holds all of them open. Past the limit the job fails, and only near its end.",
    seen: "The insert has dynamic partitions and the plan does not shuffle by them. Their number comes from the partitions \
        read, from a probe, or else from column statistics. The limits are those that hold at that line of the script. A source that is partitioned by the same column is left alone.",
    safe: "Same rows: DISTRIBUTE BY sends each partition to one task, which is slow where a single partition is huge. Raising a limit changes no rows, but for thousands of tiny partitions the fix is a coarser key.",
    check,
};

const LIMITS: [Limit; 2] = [MOST_PARTITIONS, MOST_PARTITIONS_PER_TASK];
const MANY: u64 = 20;
const FAR_TOO_MANY: u64 = 5_000;
const TINY_BYTES: u64 = 16 << 20;

fn check(context: &Context) -> Findings {
    distribute_by::dynamic_inserts(context).iter().flat_map(|insert| findings(context, insert)).collect()
}

fn findings(context: &Context, insert: &DynamicInsert) -> Vec<Finding> {
    let block = &context.query.blocks[insert.block];
    let columns = insert.first_partition_column..block.outputs.len();
    let dynamic = columns.len();
    let values = columns.flat_map(|column| context.query.trace_output(insert.block, column)).collect_vec();
    let are_whole = values.len() == dynamic && values.iter().all(|value| !value.path.partial);
    let scan = values.iter().map(|value| value.scan).all_equal_value().ok().filter(|_| are_whole);
    let source = scan.and_then(|scan| context.case.read_of(&context.query.scans[scan].table));
    let is_partition = |table: &Table, value: &Traced| {
        value.value.column().and(value.value.name()).is_some_and(|name| table.is_partition_column(name))
    };
    let aligned = source.filter(|read| values.iter().all(|value| is_partition(read.table, value)));
    let count = match &aligned {
        Some(read) if read.table.partition_columns.len() == dynamic => read.partitions_read(),
        _ => scan.and_then(|scan| count_values(context, scan, &values)),
    };
    let estimate = count.or_else(|| estimated_values(context, scan?, &values));
    let is_constant = block.items.iter().rev().take(dynamic).all(|item| item.value.is_constant());
    let shuffled = is_shuffled_by_partition(context, insert.table, dynamic) || insert.is_arranged();
    let scatters = context.case.plan.writes()
        && !shuffled
        && !is_constant
        && aligned.is_none()
        && count != Some(1)
        && context.matters(context.total_weight());
    let span = block.items.last().and_then(|item| context.site(insert.block, item.span));
    let limit = estimate.and_then(|own| over_a_limit(context, insert, own, count.is_some(), scatters));
    limit.into_iter().chain(scatters.then(|| fanout(context, insert, count))).map(|finding| finding.at(span)).collect()
}

fn count_values(context: &Context, scan: usize, values: &[Traced]) -> Option<u64> {
    let key = values.iter().map(|value| value.value.sql()).join(", ");
    let probe = Probe {
        purpose: format!("the number of values of {key}"),
        table: context.query.scans[scan].table.clone(),
        select: "1 AS hivetune_one".to_owned(),
        filters: context.filters_as_sql(scan),
        tail: format!("GROUP BY {key}"),
        summary: "count(*)".to_owned(),
        ..Probe::default()
    };
    context.ask_of_all_rows(&probe)?.number(0)?.try_into().ok()
}

/// Of one plain column that no filter narrows.
fn estimated_values(context: &Context, scan: usize, values: &[Traced]) -> Option<u64> {
    let ([only], read) = (values, context.case.read_of(&context.query.scans[scan].table)?) else { return None };
    let name = only
        .value
        .column()
        .and(only.value.name())
        .filter(|_| context.query.filters_on(scan).is_empty() && !only.path.past_barrier)?;
    read.table.column_stats.get(name)?.distinct
}

fn fanout(context: &Context, insert: &DynamicInsert, count: Option<u64>) -> Finding {
    let name = &insert.table.name;
    let partitions =
        count.map_or("each partition".to_owned(), |count| format!("each of {}", text::counted(count, "partition")));
    let severity = if count.is_some_and(|count| count < MANY) { Severity::Low } else { Severity::Medium };
    let merging = format!("Hive then merges the files in a second job. Also: {}.", MERGE_SETTINGS[1..].join("; "));
    context
        .about(name, severity, context.total_weight() / 4, format!("{name}: every task writes to {partitions}"))
        .detail("Nothing shuffles the rows by partition before they are written, so each task makes a file in each.")
        .fix(context.offer(distribute_by::at(context, insert)))
        .fix(context.switch_on(MERGE_SMALL_FILES).note(merging))
}

fn over_a_limit(
    context: &Context,
    insert: &DynamicInsert,
    count: u64,
    is_exact: bool,
    scatters: bool,
) -> Option<Finding> {
    // Hive's count of distinct values can be off by a tenth.
    let least = if is_exact { count } else { count - count / 10 };
    let is_passed = |&limit: &Limit| context.case.settings.number(limit).is_some_and(|most| least > most);
    let (table, passed) = (insert.table, LIMITS.into_iter().filter(is_passed).collect_vec());
    let about = if is_exact { "" } else { "about " };
    let message = format!(
        "{}: {about}{} is over the limit of {}",
        table.name,
        text::counted(count, "partition"),
        passed.first()?.0
    );
    // How many partitions one task gets depends on the splits.
    let severity = if passed.contains(&MOST_PARTITIONS) || scatters { Severity::High } else { Severity::Medium };
    let finding = context
        .about(&table.name, severity, context.total_weight(), message)
        .detail("The job fails when it gets there.");
    let each = context.total_weight() / count.max(1);
    if count >= FAR_TOO_MANY && each < TINY_BYTES {
        let keys = table.partition_columns.iter().map(|column| &column.name).join(", ");
        let note = format!(
            "Each would hold about {}. A higher limit would only move the cost to the metastore and to every reader.",
            text::bytes(each)
        );
        return Some(
            finding.fix(
                Fix::advice(format!("Partition {} by a coarser key than {keys}", table.name), &[Assumption::Intent])
                    .note(note),
            ),
        );
    }
    let (raised, title) = ((count * 2).to_string(), format!("Raise the limit to {}", text::grouped(count * 2)));
    let fix = settings::set(context, title, &passed.iter().map(|limit| (limit.0, raised.as_str())).collect_vec());
    Some(finding.fix(context.offer(fix.manual())))
}

/// Whether the task that writes gets its rows by a shuffle on no more than the partition columns.
fn is_shuffled_by_partition(context: &Context, table: &Table, dynamic: usize) -> bool {
    let plan = &context.case.plan;
    let mut sinks = plan.of_kind(Kind::FileSink).filter(|(_, sink)| sink.written_table() == Some(&table.name));
    sinks.any(|(index, sink)| {
        let mut chain = plan.upstream(index).into_iter().map(|index| &plan.operators[index]);
        let feeding = chain.find(|operator| operator.kind() == Kind::ReduceSink || operator.is_join());
        sink.writes_sorted_partitions()
            || feeding.is_some_and(|shuffle| !shuffle.is_join() && shuffle.shuffle_width().unwrap_or(0) <= dynamic)
    })
}
