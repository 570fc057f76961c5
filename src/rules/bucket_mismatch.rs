use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::catalog::Table;
use crate::evidence::settings::{BUCKET_MAP_JOINS, SORT_MERGE_JOINS};
use crate::plan::Operator;
use crate::syntax::quote;

pub const RULE: Rule = Rule {
    name: "bucket-mismatch",
    summary: "Two bucketed tables are joined by a full shuffle.",
    why: "Buckets that match let each task join one pair of files. Otherwise the cost of bucketing is paid on each load for nothing.",
    seen: "Both sides of a shuffle join are bucketed tables, and they differ in bucketing version, or neither count divides \
        the other, or they are bucketed by other columns than the join's, or a bucket join is switched off.",
    safe: "The settings keep the rows. Matching the buckets means a new table, so that is advice.",
    check,
};

fn check(context: &Context) -> Findings {
    let joins = context.plan.indexed().filter(|(_, join)| context.plan.is_shuffle_join(join) && join.inputs.len() == 2);
    joins.filter_map(|(index, join)| Some(finding(context, join)?.on(index))).collect()
}

/// The bucketed table whose own columns are one side's keys, with those columns.
fn side<'a>(context: &Context<'a>, join: &Operator, side: usize) -> Option<(&'a Table, Vec<String>)> {
    let keys = context.names.keys(join, side);
    let scan = keys.iter().map(|key| key.scan).all_equal_value().ok()??;
    let table =
        context.case.tables.get(&context.plan.operators[scan].table()?).filter(|table| table.buckets.is_some())?;
    Some((table, keys.into_iter().map(|key| key.text).collect()))
}

fn finding(context: &Context, join: &Operator) -> Option<Finding> {
    let sides = [side(context, join, 0)?, side(context, join, 1)?];
    let weights = sides.each_ref().map(|(table, _)| context.weight_of(&table.name));
    let [(small, small_keys), (large, _)] =
        if weights[0] <= weights[1] { [&sides[0], &sides[1]] } else { [&sides[1], &sides[0]] };
    let version = |table: &Table| table.storage.number("bucketing_version").unwrap_or(1);
    let (few, many) = (small.buckets?.min(large.buckets?), small.buckets?.max(large.buckets?));
    let rebucket = |table: &Table, keys: &[String], count: u64| {
        let keys = keys.iter().map(|key| quote::name(key)).join(", ");
        Fix::maintenance(
            format!("Copy {} to a table CLUSTERED BY ({keys}) SORTED BY ({keys}) INTO {count} BUCKETS", table.name),
            Vec::new(),
        )
    };
    let by_other_columns =
        sides.iter().find(|(table, keys)| !table.bucket_columns.iter().all(|column| keys.contains(column)));
    let sorted = sides.iter().all(|(table, _)| table.sort_columns == table.bucket_columns);
    let (severity, cause, fix) = if let Some((table, keys)) = by_other_columns {
        (
            Severity::Low,
            format!(
                "{} is bucketed by {}, and joined by {}.",
                table.name,
                table.bucket_columns.join(", "),
                keys.join(", ")
            ),
            rebucket(table, keys, many),
        )
    } else if version(small) != version(large) {
        let (old, keys) = sides.iter().min_by_key(|(table, _)| version(table))?;
        (
            Severity::Medium,
            format!("{} has bucketing version {}, and so another hash function.", old.name, version(old)),
            rebucket(old, keys, many),
        )
    } else if many % few.max(1) != 0 {
        (
            Severity::Medium,
            format!("They have {few} and {many} buckets, and neither count divides the other."),
            rebucket(small, small_keys, large.buckets?),
        )
    } else {
        let off = [BUCKET_MAP_JOINS, SORT_MERGE_JOINS]
            .into_iter()
            .take(1 + usize::from(sorted))
            .rfind(|&switch| context.case.settings.is_off(switch))?;
        (Severity::Medium, format!("Their buckets match, but {off} is off."), context.switch_on(off))
    };
    let weight = weights[0].saturating_add(weights[1]);
    let message = format!("{} and {} are bucketed, but shuffled", large.name, small.name);
    context.matters(weight).then(|| context.about(&small.name, severity, weight / 3, message).detail(cause).fix(fix))
}
