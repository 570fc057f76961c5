//! Removes a DISTINCT that has nothing to remove, or whose work is done again later.
//!
//! ```sql
//! SELECT count(DISTINCT o.id) FROM o JOIN c ON c.id = o.c   -- before
//! SELECT count(o.id) FROM o JOIN c ON c.id = o.c            -- after
//! ```
//!
//! Rows that include a key are distinct, and `row_keys` finds one. Where the reader ignores repeats, as IN does, they need not be
//! removed at all.

use itertools::Itertools;

use super::duplicate_checks::ensure_no_check;
use super::row_keys::{never_repeats, tell_rows_apart};
use super::{Attempt, Change, Outcome, Page, Place, Rewrite, structural};
use crate::evidence::Severity;
use crate::query::Scalar;
use crate::query::algebra::sql;

pub static REWRITE: Rewrite =
    Rewrite { id: "needless-distinct", find: |subject| structural(subject, &REWRITE, law), page: Some(PAGE) };
inventory::submit!(&REWRITE);

const PAGE: Page = Page {
    severity: Severity::Medium,
    summary: "A DISTINCT shuffles rows that are distinct already.",
    why: "No row can be merged before the shuffle, so every one is sorted and sent.",
    seen: "A selected or counted column has as many values as its table has rows, and each join adds one row at most.",
    safe: "Conditional on probes that find no key twice. Where the query itself shows that, or ignores repeats, the rows are the same.",
};

const MAY_REPEAT: &str = "it reads no column that the statistics show to be a key and that every join leaves one";

pub(super) fn law<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    let calls = place
        .select
        .aggregate_calls()
        .into_iter()
        .filter(|call| call.is_distinct() && call.args.len() == 1)
        .collect_vec();
    let of_calls = calls.first().map(|call| (place.span_of(call), of_calls(place, &calls)));
    place.select.distinct.then(|| (place.select.span(), of_rows(place))).into_iter().chain(of_calls).collect()
}

fn of_rows<'a>(place: Place<'_, 'a>) -> Attempt<Change<'a>> {
    let (mut select, rows) = (place.select.edit()?, place.select.rows.whole()?);
    select.distinct = false;
    let (select, main) = (select.in_place_of(place.select), place.main_source(&rows)?);
    let is_grouped = select.is_unique(&(0..select.items.len()).collect_vec());
    let change = Change::new(select, main, format!("Drop DISTINCT from the rows of {}", main.name()))
        .because(format!("DISTINCT over {} changes nothing", main.name()), "Without it, these rows are not shuffled.");
    if place.repeats_are_ignored && place.select.limit.is_none() {
        // An early DISTINCT may well pay for itself.
        return Ok(Change { is_guess: true, variant: "ignored", ..change });
    }
    if is_grouped {
        return Ok(change);
    }
    let values = place.select.values().collect_vec();
    let facts = tell_rows_apart(&place, &rows, &values).filter(|_| place.select.is_row_by_row()).ok_or(MAY_REPEAT)?;
    ensure_no_check(place, &values, &facts)?;
    Ok(change.assuming(facts))
}

fn of_calls<'a>(place: Place<'_, 'a>, calls: &[&Scalar<'a>]) -> Attempt<Change<'a>> {
    let (mut select, mut assumes, mut names) = (place.select.edit()?, Vec::new(), Vec::new());
    for (call, value) in calls.iter().map(|call| (call, &call.args[0])) {
        let source = value.column().and_then(|column| place.select.rows.source_of(column));
        let facts = source.and_then(|source| never_repeats(&place, &place.select.rows, source, &[value], true));
        let Some(facts) = facts else { continue };
        ensure_no_check(place, &[value], &facts)?;
        select.replace(call, &sql(&format!("{}(_)", call.function().unwrap_or_default()), [value]));
        assumes.extend(facts);
        names.push(value.sql());
    }
    let name = names.first().ok_or(MAY_REPEAT)?;
    let change = Change::new(select, place.main_source(&place.select.rows)?, format!("Count {name} without DISTINCT"))
        .because(
            format!("each {name} occurs once, and is still shuffled for DISTINCT"),
            "A plain count is summed before the shuffle.",
        );
    Ok(Change { variant: "calls", assumes, ..change })
}

#[cfg(test)]
inventory::submit!(super::spellings::Spellings(&REWRITE, SPELLINGS));

#[cfg(test)]
const SPELLINGS: &str = "
fires: a key through a join to a key
  SELECT region, count(DISTINCT o.id) AS n FROM o JOIN u ON u.id = o.c GROUP BY region

fires: a key through a subquery with a window
  SELECT DISTINCT id, total FROM (SELECT id, sum(v) OVER (PARTITION BY c) AS total FROM o) s

quiet: it is there to find a key that repeats
  SELECT count(*) - count(DISTINCT id) AS duplicates FROM o

quiet: another SELECT counts all the rows
  SELECT 'all' AS kind, count(*) AS n FROM o UNION ALL SELECT 'distinct', count(*) FROM (SELECT DISTINCT id FROM o) s

quiet: its rows are taken from the same rows with their repeats
  SELECT id FROM o EXCEPT ALL SELECT DISTINCT id FROM o

quiet: the join repeats the key
  SELECT count(DISTINCT u.id) FROM o JOIN u ON u.id = o.c
";
