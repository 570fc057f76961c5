use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::catalog::{Column, Storage};
use crate::evidence::Read;
use crate::evidence::settings::COLUMN_STATISTICS;
use crate::plan::{Kind, Statistics};
use crate::text;

pub const RULE: Rule = Rule {
    name: "column-stats-missing",
    summary: "Columns that the query joins, filters or groups by have no statistics.",
    why: "Without distinct counts and ranges, Hive takes a fixed share of the rows at each filter and join, and the errors multiply.",
    seen: "The table has a row count, but does not mark these columns' statistics as accurate; or the server is set not to \
        fetch them. In a saved plan, a scan that feeds a join says `Column stats: NONE`.",
    safe: "Maintenance: ANALYZE reads the named columns of the partitions that the query reads, and writes only to the metastore.",
    check,
};

fn check(context: &Context) -> Findings {
    let undescribed = context.undescribed_scans().filter(|&(index, scan, _)| {
        let joined = context.plan.downstream(&[index]).iter().any(|&later| context.plan.operators[later].is_join());
        joined
            && scan.row_count_statistics() == Some(Statistics::Complete)
            && scan.column_statistics() == Some(Statistics::Missing)
    });
    let from_plan = undescribed.map(|(index, scan, name)| {
        Finding::new(
            Severity::Low,
            scan.bytes().unwrap_or(0) / 10,
            format!("{name} is joined without column statistics"),
        )
        .detail(format!("The plan says so. Either they were never gathered, or {COLUMN_STATISTICS} is off."))
        .on(index)
        .fix(Fix::maintenance("ANALYZE TABLE … COMPUTE STATISTICS FOR COLUMNS", Vec::new()))
    });
    context.large_reads().filter_map(|read| finding(context, &read)).chain(from_plan).collect()
}

fn finding<'a>(context: &Context<'a>, read: &Read<'a>) -> Option<Finding> {
    let (name, sampled) = (&read.table.name, read.sampled());
    let deciding = deciding_columns(context, read);
    if deciding.is_empty() || !sampled.iter().all(|(_, storage)| storage.has_row_count()) {
        return None;
    }
    let has = |storage: &Storage, column: &Column| storage.bytes() == Some(0) || storage.has_column_stats(&column.name);
    let lacking = deciding.iter().filter(|column| !sampled.iter().all(|(_, storage)| has(storage, column)));
    let lacking = lacking.map(|column| &column.name).collect_vec();
    let joins = context.joins_fed_by(name);
    // The largest input is shuffled whatever is known of it.
    let decides_a_join = context.weight_of(name) < context.total_weight() / 2
        && joins.iter().any(|&join| context.plan.is_shuffle_join(&context.plan.operators[join]));
    let severity = if decides_a_join { Severity::Medium } else { Severity::Low };
    if lacking.is_empty() {
        let unused = context.case.settings.is_off(COLUMN_STATISTICS) && !joins.is_empty();
        return unused.then(|| {
            context
                .about(
                    name,
                    severity,
                    read.weight() / 10,
                    format!("{name} has column statistics, which Hive is set to ignore"),
                )
                .detail(format!("{COLUMN_STATISTICS} is off, so joins are planned from row counts alone."))
                .fix(context.switch_on(COLUMN_STATISTICS))
        });
    }
    let message = format!("{name} has no statistics on {}", text::listed(&lacking, 3));
    let finding = context.about(name, severity, read.weight() / 10, message);
    let fix = context.analyze(read, |storage| deciding.iter().all(|column| has(storage, column)));
    let detail = "Where a query joins, filters or groups by them, Hive guesses how many rows pass.";
    Some(finding.detail(detail).fix(fix).load_job(context.analyze_after_load(read.table)))
}

fn deciding_columns<'a>(context: &Context<'a>, read: &Read<'a>) -> Vec<&'a Column> {
    let (plan, names) = (context.plan, &context.names);
    let scans = plan.scans_of(&read.table.name).map(|(index, _)| index).collect_vec();
    let expressions = plan.downstream(&scans).into_iter().map(|index| &plan.operators[index]).flat_map(|operator| {
        match operator.kind() {
            Kind::Filter => names.predicate(operator),
            kind if kind == Kind::GroupBy || operator.is_join() => {
                (0..operator.inputs.len()).flat_map(|side| names.keys(operator, side)).collect()
            }
            _ => Vec::new(),
        }
    });
    let used = expressions.collect_vec();
    let decides = |column: &&Column| {
        !column.data_type.is_complex()
            && (plan.operators.is_empty() || used.iter().any(|expression| expression.mentions(&column.name)))
    };
    context.case.columns_read(read.table).into_iter().filter(decides).collect()
}
