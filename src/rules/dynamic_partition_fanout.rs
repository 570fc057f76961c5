use itertools::Itertools;

use super::upkeep::MERGE_SETTINGS;
use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::catalog::Table;
use crate::evidence::probe::{Coverage, Probe};
use crate::plan::Kind;
use crate::query::reshape::break_like;
use crate::syntax::ast::{self, Branch, Term};
use crate::syntax::edit::Edit;
use crate::syntax::quote;
use crate::text;

pub const RULE: Rule = Rule {
    name: "dynamic-partition-fanout",
    summary: "An insert lets every task write to every partition, or is about to pass a partition limit.",
    why: "Tasks times partitions files are made, each task holds a writer open for each, and past a limit the job fails at its end.",
    seen: "The insert has dynamic partitions and the plan does not shuffle by them. Their number comes from the partitions \
        read, or from a probe. A source that is partitioned by the same column is left alone.",
    safe: "Same rows: DISTRIBUTE BY sends each partition to one task, which is slow where a single partition is huge. The limits change only when Hive gives up.",
    check,
};

const LIMITS: [&str; 2] = ["hive.exec.max.dynamic.partitions", "hive.exec.max.dynamic.partitions.pernode"];
const MANY: u64 = 20;

fn check(context: &Context) -> Findings {
    context.tree.iter().flat_map(|tree| &tree.branches).flat_map(|branch| findings(context, branch)).flatten().collect()
}

fn findings(context: &Context, branch: &Branch) -> Option<Vec<Finding>> {
    let target = branch.target.as_ref()?;
    let table = context.case.tables.get(&target.qualified(&context.case.database))?;
    let dynamic =
        table.partition_columns.iter().filter(|column| !target.static_partitions.contains(&column.name)).count();
    let Term::Select(select) = branch.query.terms.first()? else { return None };
    let index =
        context.model.blocks.iter().position(|block| std::ptr::eq(block.select, &**select)).filter(|_| dynamic > 0)?;
    let block = &context.model.blocks[index];
    let first = block.outputs.len().checked_sub(dynamic)?;
    let traced =
        (first..block.outputs.len()).flat_map(|column| context.model.trace_output(index, column)).collect_vec();
    let scan = traced
        .first()
        .map(|part| part.scan)
        .filter(|&scan| traced.len() == dynamic && traced.iter().all(|part| part.scan == scan && !part.partial));
    let source = scan.and_then(|scan| context.case.read_of(&context.model.scans[scan].table));
    let aligned = source.filter(|read| {
        traced.iter().all(|part| read.table.is_partition_column(&crate::syntax::quote::bare(&part.sql)))
    });
    let count = match (&aligned, scan) {
        (Some(read), _) if read.table.partition_columns.len() == dynamic => read.partitions_read(),
        (_, Some(scan)) => {
            let key = traced.iter().map(|part| &part.sql).join(", ");
            let filters = context.model.filters_on(scan).map(|filter| filter.sql.clone()).unique().collect();
            let (purpose, table) = (format!("the number of values of {key}"), context.model.scans[scan].table.clone());
            let probe = Probe {
                purpose,
                table,
                select: "1 AS hivetune_one".to_owned(),
                filters,
                tail: format!("GROUP BY {key}"),
                summary: "count(*)".to_owned(),
            };
            context
                .ask(&probe)
                .filter(|result| result.coverage == Coverage::Complete)
                .and_then(|result| result.number(0))
                .map(|count| count as u64)
        }
        _ => None,
    };
    let is_constant = select.items.iter().rev().take(dynamic).all(|item| item.expr.is_constant());
    let shuffled = is_shuffled_by_partition(context, table, dynamic)
        || branch.query.arranged
        || branch.query.order_by.is_some()
        || branch.query.limit.is_some();
    let scatters =
        !shuffled && !is_constant && aligned.is_none() && count != Some(1) && context.matters(context.total_weight());
    let span = context.site(index, select.items.last()?.span);
    let fanout = scatters.then(|| {
        let partitions =
            count.map_or("each partition".to_owned(), |count| format!("each of {}", text::counted(count, "partition")));
        let severity = if count.is_some_and(|count| count < MANY) { Severity::Low } else { Severity::Medium };
        context
            .about(
                &table.name,
                severity,
                context.total_weight() / 4,
                format!("{}: every task writes to {partitions}", table.name),
            )
            .detail(
                "Nothing shuffles the rows by partition before they are written, so each task makes a file in each.",
            )
            .at(span)
            .fix(Fix::edit(
                "Add DISTRIBUTE BY on the partition columns",
                Safety::SameRows,
                distribute(context, branch, index, first),
            ))
            .fix(
                context.set("hive.merge.tezfiles", "true").note(format!(
                    "Hive then merges the files in a second job. Also: {}.",
                    MERGE_SETTINGS[1..].join("; ")
                )),
            )
    });
    let passed = count.map(|count| {
        (
            count,
            LIMITS
                .into_iter()
                .filter(|key| context.case.settings.number(key).is_some_and(|limit| count > limit))
                .collect_vec(),
        )
    });
    let limits = passed.filter(|(_, keys)| !keys.is_empty()).map(|(count, keys)| {
        // How many partitions one task gets depends on the splits.
        let severity = if keys.contains(&LIMITS[0]) || scatters { Severity::High } else { Severity::Medium };
        let raised = keys.iter().map(|key| (*key, (count * 2).to_string())).collect_vec();
        context
            .about(
                &table.name,
                severity,
                context.total_weight(),
                format!("{}: {} is over the limit of {}", table.name, text::counted(count, "partition"), keys[0]),
            )
            .detail("The job fails when it gets there.")
            .at(span)
            .fix(Fix {
                manual: true,
                ..Fix::edit(
                    format!("Raise the limit to {}", text::grouped(count * 2)),
                    Safety::SameRows,
                    context.with_settings(&raised),
                )
            })
    });
    Some(limits.into_iter().chain(fanout).collect())
}

/// Whether the task that writes gets its rows by a shuffle on no more than the partition columns.
fn is_shuffled_by_partition(context: &Context, table: &Table, dynamic: usize) -> bool {
    let plan = &context.case.plan;
    let mut sinks = plan.of_kind(Kind::FileSink).filter(|(_, sink)| sink.entry("table", "name:") == Some(&table.name));
    sinks.any(|(index, sink)| {
        let mut chain = plan.upstream(index).into_iter().map(|index| &plan.operators[index]);
        let feeding = chain
            .find(|operator| operator.kind() == Kind::ReduceSink || operator.is_join())
            .filter(|operator| !operator.is_join());
        sink.text("Dp Sort State").is_some_and(|state| state != "NONE")
            || feeding.is_some_and(|shuffle| {
                crate::plan::names::without_types(shuffle.text("Map-reduce partition columns").unwrap_or_default())
                    .len()
                    <= dynamic
            })
    })
}

/// DISTRIBUTE BY sees the select list's names, so an expression gets one.
fn distribute(context: &Context, branch: &Branch, index: usize, first: usize) -> Option<String> {
    let block = &context.model.blocks[index];
    let (mut edits, mut names) = (Vec::new(), Vec::new());
    for (back, output) in block.outputs[first..].iter().rev().enumerate() {
        let item =
            block.select.items.iter().rev().nth(back).filter(|item| !matches!(item.expr.kind, ast::Kind::Star(_)));
        let name = match item.filter(|item| item.alias.is_none() && item.expr.column().is_none()) {
            Some(item) => {
                let name = crate::query::reshape::fresh_name(block.text, &format!("part{back}"));
                edits.push(Edit::insert(item.span.end, format!(" AS {name}")));
                name
            }
            None => (block.outputs.iter().filter(|other| other.name == output.name).count() == 1)
                .then(|| quote::name(&output.name))?,
        };
        names.insert(0, name);
    }
    let from = block.select.from.as_ref()?.span.start;
    edits.push(Edit::insert(
        branch.query.span.end,
        format!("{}DISTRIBUTE BY {}", break_like(block.text, from), names.join(", ")),
    ));
    context.edited(edits).filter(|_| branch.query.terms.len() == 1)
}
