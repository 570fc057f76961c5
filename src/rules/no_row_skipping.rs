use super::upkeep::rewrite;
use super::{Context, Finding, Findings, Rule, Severity, swap};
use crate::catalog::Format;
use crate::evidence::Read;
use crate::evidence::settings::{FILE_INDEXES, PREDICATE_PUSHDOWN};
use crate::plan::Kind;
use crate::syntax::quote;
use crate::text;

pub const RULE: Rule = Rule {
    name: "no-row-skipping",
    summary: "A selective filter on ORC or Parquet skips nothing.",
    why: "These formats keep each block's least and greatest values. With pushdown off, or values scattered over all blocks, every row is read anyway.",
    seen: "A filter compares a bare column with constants while a pushdown setting is off; or, in a measured run, the scan \
        gives over 90% of the table's rows and the filter keeps under 1% of them.",
    safe: "The settings keep the rows. Sorting is maintenance: a sorted copy is made and checked, and the table is then pointed \
        at it. The statements are given only for storage that Hive rewrites without loss, and for partitions that were described.",
    check,
};

/// ORC skips in groups of 10,000 rows.
pub(super) const FEWEST_ROWS: u64 = 30_000;

fn check(context: &Context) -> Findings {
    context
        .large_reads()
        .filter(|read| read.table.format().is_columnar())
        .filter_map(|read| finding(context, &read))
        .collect()
}

fn finding(context: &Context, read: &Read) -> Option<Finding> {
    let (table, plan) = (read.table, context.plan);
    let filters = context.query.filters.iter().filter(|filter| context.query.scans[filter.scan].table == table.name);
    let candidates = filters.filter_map(|filter| {
        Some((filter, filter.compared_column().filter(|column| !table.is_partition_column(column))?))
    });
    let (filter, column) =
        candidates.min_by_key(|(filter, _)| !matches!(filter.predicate.unwrapped().operator(), Some("=" | "in")))?;
    let about = |message: String| {
        context
            .about(&table.name, context.severity_of(read.weight()).min(Severity::Medium), read.weight() / 3, message)
            .at(context.site(filter.block, filter.span))
    };
    if let Some(off) =
        [PREDICATE_PUSHDOWN, FILE_INDEXES].into_iter().find(|&switch| context.case.settings.is_off(switch))
    {
        let finding = about(format!("{}: the filter on {column} does not reach the files", table.name));
        return Some(
            finding.detail(format!("{off} is off, so every row is read and then tested.")).fix(context.switch_on(off)),
        );
    }
    let (scan, scanned) = plan.scans_of(&table.name).find_map(|(index, scan)| Some((index, scan.actual_rows?)))?;
    let kept = plan
        .of_kind(Kind::Filter)
        .filter(|(_, filter)| filter.inputs == [scan])
        .filter_map(|(_, filter)| filter.actual_rows)
        .max()?;
    if scanned < FEWEST_ROWS || scanned < read.rows()? / 10 * 9 || kept > scanned / 100 {
        return None;
    }
    let quoted = quote::name(column);
    let partitions = match table.is_partitioned() {
        true => read.partitions.iter().map(|name| Some(name.as_str())).collect(),
        false => vec![None],
    };
    let mut indexed = table.clone();
    if table.format() == Format::Orc {
        indexed.storage.parameters.entry("orc.bloom.filter.columns".to_owned()).or_insert(column.to_owned());
    }
    let sorted = match table.buckets {
        Some(_) => Err("Its buckets decide the order of its rows."),
        None => swap::statements(&context.case.settings, &indexed, &partitions, &format!(" SORT BY {quoted}")),
    };
    let fix = rewrite(format!("Sort {} by {column}", table.name), Vec::new(), sorted);
    let finding =
        about(format!("{}: reads {} rows to keep {}", table.name, text::compact(scanned), text::compact(kept)));
    Some(
        finding
            .detail(format!("The values of {column} are spread over every block, so none can be skipped."))
            .fix(fix)
            .load_job(format!("INSERT … SELECT … SORT BY {quoted};")),
    )
}
