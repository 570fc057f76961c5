//! Bounds a query that looks for its table's newest partition.
//!
//! ```sql
//! WHERE dt = (SELECT max(dt) FROM t)                                                         -- before
//! WHERE dt = (SELECT max(dt) FROM t WHERE dt >= '2026-03-19') AND dt >= '2026-03-19'         -- after
//! ```
//!
//! As long as some row lies at or after the bound, the greatest value is among those rows, and so is any row that equals it.
//! That stays true as new partitions arrive. A variable in place of the subquery is faster still, but it is right only until
//! the next load, so a person has to choose that.

use super::aggregates::{Lookup, Site};
use super::facts::found_some;
use super::{Attempt, Change, Outcome, Page, Place, Rewrite, structural};
use crate::catalog::partition;
use crate::evidence::Severity;
use crate::evidence::probe::Probe;
use crate::query::Scalar;
use crate::query::algebra::{Select, sql};
use crate::query::spot::fresh_name;
use crate::syntax::quote;
use crate::text;

pub static REWRITE: Rewrite =
    Rewrite { id: "newest-partition-subquery", find: |subject| structural(subject, &REWRITE, law), page: Some(PAGE) };
inventory::submit!(&REWRITE);

const PAGE: Page = Page {
    severity: Severity::Medium,
    summary: "A subquery reads every partition to learn the name of the newest.",
    why: "Hive prunes when it compiles, before the subquery has run. SHOW PARTITIONS has that name at no cost.",
    seen: "A subquery takes `max` of a table's first partition column, and has no filter.",
    safe: "Conditional on a row in the newest partition. A lower bound stays right as new partitions arrive, and reads those too. \
        A variable reads one partition, and has to be set for each run.",
};

fn law<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    let of_lookup = |lookup: Lookup<'_, 'a>| {
        at(place, &lookup).into_iter().map(move |outcome| (lookup.span(place), outcome)).collect::<Vec<_>>()
    };
    Lookup::all(place.select).into_iter().flat_map(of_lookup).collect()
}

fn at<'a>(place: Place<'_, 'a>, lookup: &Lookup<'_, 'a>) -> Vec<Attempt<Change<'a>>> {
    let inner = lookup.select();
    let ([item], [source]) = (&inner.items[..], &inner.rows.sources[..]) else { return Vec::new() };
    let read = source.table().and_then(|name| place.case.read_of(name)).filter(|read| read.partitions.len() > 1);
    let Some((read, column)) = read.as_ref().and_then(|read| Some((read, read.table.partition_columns.first()?)))
    else {
        return Vec::new();
    };
    let greatest = item.value.unwrapped();
    if greatest.function() != Some("max") || greatest.args.first().and_then(Scalar::name) != Some(&column.name) {
        return vec![Err("it does not take the max of the first partition column")];
    }
    if !inner.rows.filter.is_empty() || !inner.group_by.is_empty() {
        return vec![Err("it has a filter or groups, which the partitions' names can't answer")];
    }
    let values = partition::values_at(read.partitions, 0);
    let newest =
        if column.data_type.is_integer() { values.max_by_key(|value| value.parse::<i64>().ok()) } else { values.max() };
    let Some(newest) = newest else { return Vec::new() };
    let (name, bare, literal) =
        (&read.table.name, quote::name(&column.name), quote::literal(&newest, &column.data_type));
    let probe = Probe {
        purpose: format!("rows with {bare} = {literal}"),
        table: name.clone(),
        select: "1 AS hivetune_one".to_owned(),
        filters: vec![format!("{bare} = {literal}")],
        tail: "LIMIT 1".to_owned(),
        summary: "count(*)".to_owned(),
        ..Probe::default()
    };
    let change = |select: Attempt<Select<'a>>, title: String, fact: String, test: Probe| {
        let fact = found_some(&place, probe.clone(), test, fact).ok_or("the newest partition has no rows")?;
        Ok(Change::new(select?, source, title).assuming([fact]).because(
            format!(
                "{name}: reads all {} to find the newest",
                text::counted(read.partitions.len() as u64, "partition")
            ),
            format!("SHOW PARTITIONS has it: {bare} = {literal}. With a constant, Hive prunes the others."),
        ))
    };
    let test =
        Probe { filters: vec![format!("{bare} >= {literal}")], summary: "1 - count(*)".to_owned(), ..probe.clone() };
    let (title, fact) = (format!("Look only from {literal} on"), format!("{name} has a row at or after {literal}"));
    let bounded = change(bounded(lookup, greatest, &sql(&literal, [])), title, fact, test);
    if !newest.chars().all(|c| c.is_ascii_alphanumeric() || "-_:. ".contains(c)) {
        return vec![bounded];
    }
    let variable = fresh_name(place.text, &format!("newest_{}", column.name));
    let reference = literal.replacen(&newest, &format!("${{hivevar:{variable}}}"), 1);
    let test = Probe {
        select: format!("if(max({bare}) <=> {reference}, 0, 1)"),
        ..Probe::count(name, vec![format!("{bare} >= {reference}")])
    };
    let select = place
        .select
        .edit()
        .and_then(|mut select| lookup.answer(&mut select, true, &mut |_| Ok(sql(&reference, []))).map(|()| select));
    let (title, fact) =
        (format!("Pass {bare} in as a variable"), format!("{variable} names the newest partition with rows"));
    let passed_in = change(select, title, fact, test).map(|change| Change {
        variant: "variable",
        prelude: format!("SET hivevar:{variable}={newest};\n"),
        note: Some(format!("Have the job that runs this pass {variable} in, from SHOW PARTITIONS.")),
        manual: true,
        ..change
    });
    vec![bounded, passed_in]
}

fn bounded<'a>(lookup: &Lookup<'_, 'a>, greatest: &Scalar<'a>, bound: &Scalar<'a>) -> Attempt<Select<'a>> {
    let (mut inner, mut outer) = (lookup.select().edit()?, lookup.outer.edit()?);
    inner.rows.add_condition(sql("_ >= _", [&greatest.args[0], bound]));
    let is_it = |side: &Scalar| match (lookup.source(), lookup.subquery()) {
        (Some(source), _) => source.is_inner() && source.value_of(side).is_some(),
        (_, node) => node.is_some_and(|node| node.op == side.unwrapped().op),
    };
    let compared = lookup.outer.rows.conditions().into_iter().flat_map(Scalar::both_ways);
    let compared = compared
        .filter(|(_, operator, other)| matches!(*operator, "=" | ">=" | ">") && is_it(other))
        .map(|(value, ..)| value);
    let tested = if let Site::Exists(_, values) = &lookup.site { values.as_slice() } else { &[] };
    let values = compared.chain(tested.iter().map(|link| link.outer));
    for value in values.filter(|value| value.data_type == greatest.data_type && value.is_row_local()) {
        outer.rows.add_condition(sql("_ >= _", [value, bound]));
    }
    match lookup.source() {
        Some(source) => outer.rows.source_mut(source.id)?.set_body(inner),
        None => outer
            .map(|part| lookup.subquery().filter(|node| node.op == part.op).map(|_| part.with_subquery(inner.clone()))),
    }
    Ok(outer)
}

#[cfg(test)]
inventory::submit!(super::spellings::Spellings(&REWRITE, SPELLINGS));

#[cfg(test)]
const SPELLINGS: &str = "
fires: as a value
  SELECT v FROM p WHERE dt = (SELECT max(dt) FROM p)

fires: as a joined CTE
  WITH newest AS (SELECT max(dt) AS dt FROM p) SELECT p.v FROM p JOIN newest ON p.dt = newest.dt

quiet: the newest with certain rows
  SELECT v FROM p WHERE dt = (SELECT max(dt) FROM p WHERE v = 1)
";
