//! Aggregates apart the sides of a join that multiply one another.
//!
//! ```sql
//! SELECT c.id, count(DISTINCT o.id), count(DISTINCT t.id)                                -- before
//! FROM c LEFT JOIN o ON o.c = c.id LEFT JOIN t ON t.c = c.id GROUP BY c.id
//! SELECT c.id, coalesce(max(o.n), 0), coalesce(max(t.n), 0)                              -- after
//! FROM c LEFT JOIN (SELECT c, count(DISTINCT id) AS n FROM o GROUP BY c) o ON o.c = c.id
//!        LEFT JOIN (SELECT c, count(DISTINCT id) AS n FROM t GROUP BY c) t ON t.c = c.id GROUP BY c.id
//! ```
//!
//! That form, from `aggregates::stages`, needs the key of the joins among the keys of GROUP BY. Otherwise one side's aggregates move
//! into a copy of the SELECT, which has the same groups and is joined to it on their keys, NULL included. Each copy then only
//! tests for the other side, or drops it. All the aggregates must ignore repeats, so that neither side changes the other's.
//!
//! Where a side counts a column that is unique in it, a plain count for each key of its join can be summed for any groups. Each
//! value is then in one such count, and each count is in one row, if all the other sources have one match at most.

use itertools::Itertools;

use super::aggregates::{Call, in_stages};
use super::law::ensure_certain;
use super::row_keys::{is_key, never_repeats};
use super::{Attempt, Change, Outcome, Page, Place, Rewrite, structural};
use super::{join_as_filter, needless_distinct, unused_join};
use crate::evidence::Severity;
use crate::query::Scalar;
use crate::query::algebra::{Derived, Select, Source, SourceId, sql};
use crate::syntax::ast::Join;

pub static REWRITE: Rewrite =
    Rewrite { id: "double-fanout", find: |subject| structural(subject, &REWRITE, law), page: Some(PAGE) };
inventory::submit!(&REWRITE);

const PAGE: Page = Page {
    severity: Severity::Medium,
    summary: "Two joins each repeat rows, and DISTINCT aggregates undo their product.",
    why: "A key with 100 rows on one side and 50 on the other makes 5,000 rows, and each is shuffled once for every DISTINCT.",
    seen: "Two or more joined sources repeat their keys, and only aggregates that ignore repeats read them.",
    safe: "Same rows: each side is aggregated by itself, for the same groups. A second form adds up plain counts, and is \
        conditional on probes that find no counted value and no key of the joins twice.",
};

const INSEPARABLE: &str = "its sides can't be aggregated apart, by the keys of their joins or by those of its groups";

fn law<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    if place.select.rows.sources.len() < 2 || !place.select.groups() {
        return Vec::new();
    }
    let sides = place.select.rows.sources.iter().filter(|source| is_side(place, source)).collect_vec();
    let span = sides.get(1).map_or(place.select.span(), |second| second.span());
    let (change, left) = match by_their_keys(place, &sides) {
        Ok(reduced) => reduced,
        Err(why) => return vec![(span, Err(why))],
    };
    let added_up = added_up(place, &left, change.clone())
        .map(|change| Change { title: format!("Count {} apart, and add the counts up", names(&sides)), ..change });
    let exact = if left.len() <= 1 { Ok(change) } else { in_a_copy(place, sides[sides.len() - 1], change) };
    [exact].into_iter().chain(added_up.map(Ok)).map(|change| (span, change)).collect()
}

fn names(sides: &[&Source]) -> String {
    sides.iter().map(|side| side.name()).join(" and ")
}

/// Whether its keys may repeat, and only aggregates read it, each with no other source.
fn is_side(place: Place, source: &Source) -> bool {
    let (rows, calls) = (&place.select.rows, place.select.aggregate_calls());
    let own = calls.into_iter().filter(|call| source.is_read_by(call)).collect_vec();
    let keys = rows.join_keys(source).into_iter().map(|(own, _)| own).collect_vec();
    !own.is_empty()
        && own.iter().all(|call| rows.sources_read(call) == Some(vec![source.id]))
        && !source.is_grouped()
        && !place.select.group_by.iter().any(|key| source.is_read_by(key))
        && place.repeats(source, &keys) != Some(false)
}

/// Groups each side by the keys of its join, and also gives the sides for which that can't be done.
fn by_their_keys<'a>(place: Place<'_, 'a>, sides: &[&Source<'a>]) -> Attempt<(Change<'a>, Vec<SourceId>)> {
    if place.select.sets.is_some() || !place.select.aggregate_calls().into_iter().all(Scalar::ignores_repeats) {
        return Err("it has grouping sets, or an aggregate such as sum that counts the repeated rows");
    }
    if sides.len() < 2 {
        return Err("fewer than two of its sources both repeat their keys and are read by their own aggregates alone");
    }
    let (mut select, mut left) = (place.select.edit()?, Vec::new());
    for side in sides {
        match by_key(place, &select, side) {
            Some(reduced) => select = reduced.in_place_of(place.select),
            None => left.push(side.id),
        }
    }
    let names = names(sides);
    let change = Change::new(select, place.main_source(&place.select.rows)?, format!("Aggregate {names} apart"))
        .because(
            format!("the joins to {names} multiply each other's rows"),
            "Aggregated apart, the sides add up in place of multiplying.",
        );
    Ok((change, left))
}

/// Counts the unique columns of some sides for each key of their joins.
fn added_up<'a>(place: Place<'_, 'a>, sides: &[SourceId], mut change: Change<'a>) -> Option<Change<'a>> {
    if sides.is_empty() {
        return None;
    }
    for side in sides.iter().filter_map(|&id| place.select.rows.sources.iter().find(|source| source.id == id)) {
        let rows = change.select.rows.part(&[side.id]).ok()?;
        let mut totals = Derived::out_of(&mut change.select, &rows, &format!("{}_totals", side.label));
        let mut second_stage = |call: Call<'a>| match (call.function, &call.args[..]) {
            (_, [value]) if value.column().is_none() => None,
            ("min" | "max", [_]) => Some(Call::on(call.function, &totals.add(&call.value(), &call.name())).value()),
            ("count", [value]) => {
                change.assumes.extend(is_key(&place, &place.select.rows, side, &[value], true)?);
                let count = Call::on("count", value);
                Some(call.or_empty(sql("sum(_)", [&totals.add(&count.value(), &count.name())])))
            }
            _ => None,
        };
        let mut staged = |call: &Scalar<'a>| match call.is_aggregate() && side.is_read_by(call) {
            true => second_stage(Call::of(call)?).map(Some).ok_or(INSEPARABLE),
            false => Ok(None),
        };
        change.select.try_map_later(&mut staged).ok()?;
        totals.still_read(&change.select).iter().for_each(|column| _ = totals.key(column));
        if totals.select.group_by.iter().any(|key| key.data_type.is_floating() || key.data_type.is_complex()) {
            return None;
        }
        totals.put_into(&mut change.select).ok()?;
    }
    let rows = &change.select.rows;
    for side in rows.sources.iter().filter(|source| sides.contains(&source.id)) {
        let keys = Some(rows.exact_keys(side)).filter(|keys| !keys.is_empty())?;
        change.assumes.extend(never_repeats(&place, rows, side, &keys, true)?);
    }
    Some(Change { variant: "added", ..place.then(&change, needless_distinct::law).unwrap_or(change) })
}

/// The side with one row for each key of its join.
fn by_key<'a>(place: Place, select: &Select<'a>, side: &Source<'a>) -> Option<Select<'a>> {
    let links = select.rows.join_keys(side);
    let stages = in_stages(&place, select, &[side.id], false).ok().filter(|own| own.assumes.is_empty())?;
    let is_link = |key: &Scalar| links.iter().any(|(own, _)| own.is_same_as(key));
    (stages.has_whole_groups || stages.keys.iter().all(is_link)).then_some(stages.select)
}

fn in_a_copy<'a>(place: Place<'_, 'a>, side: &Source<'a>, change: Change<'a>) -> Attempt<Change<'a>> {
    let (original, keys) = (place.select, place.select.keys());
    let copied = original.aggregate_calls().into_iter().chain(keys.iter().copied());
    ensure_certain(copied.map(|value| value.determinism).chain([original.rows.determinism()]))?;
    if keys.is_empty() || keys.iter().any(|key| key.data_type.is_floating() || key.data_type.is_complex()) {
        return Err(INSEPARABLE);
    }
    let (mut select, mut copy) =
        (original.edit()?, Derived::new(original.rows.whole()?, &format!("{}_totals", side.label)));
    let on = keys.into_iter().map(|key| sql("_ <=> _", [&copy.key_of(original, key), key])).collect();
    select.try_map_later(&mut |call| match call.is_aggregate() && side.is_read_by(call) {
        true => Ok(Some(sql("max(_)", [&copy.add(call, &Call::of(call)?.name())]))),
        false => Ok(None),
    })?;
    let without_idle_joins = |place: Place<'_, 'a>, change: Change<'a>| {
        let step = |change: &Change<'a>| {
            place.then(change, unused_join::law).or_else(|| place.then(change, join_as_filter::law))
        };
        std::iter::successors(step(&change), step).last().ok_or(INSEPARABLE)
    };
    // A copy that needs every join only adds work.
    let inner = Change { select: copy.select.clone(), ..Change::default() };
    let inner = without_idle_joins(Place { select: &copy.select, ..place }, inner)?;
    copy.select = inner.select;
    select.rows.join(Join::Inner, copy.into_source()?, on);
    without_idle_joins(place, Change { select, ..change }.assuming(inner.assumes))
}

#[cfg(test)]
inventory::submit!(super::spellings::Spellings(&REWRITE, SPELLINGS));

#[cfg(test)]
const SPELLINGS: &str = "
fires: grouped by the key of the joins
  SELECT u.id, count(DISTINCT o.v) AS vs, max(o.d) AS last_day, count(DISTINCT t.n) AS ns FROM u LEFT JOIN o ON o.c = u.id LEFT JOIN t ON t.c = u.id GROUP BY u.id

fires: grouped by a column with NULLs
  SELECT region, count(DISTINCT o.v) AS vs, count(DISTINCT t.n) AS ns FROM u JOIN o ON o.c = u.id LEFT JOIN t ON t.c = u.id GROUP BY region

fires: each side counts its own key
  SELECT region, count(DISTINCT u.id) AS users, count(DISTINCT o.id) AS orders, max(o.d) AS last_day, count(DISTINCT t.id) AS tickets
  FROM u LEFT JOIN o ON o.c = u.id AND o.v > 1 LEFT JOIN t ON t.c = u.id GROUP BY region

fires: a total, of no rows too
  SELECT count(DISTINCT o.id) AS orders, count(DISTINCT t.id) AS tickets FROM u JOIN o ON o.c = u.id JOIN t ON t.c = u.id WHERE region = 'none'

quiet: a sum sees the product
  SELECT u.id, sum(o.v), count(DISTINCT t.n) FROM u JOIN o ON o.c = u.id JOIN t ON t.c = u.id GROUP BY u.id

quiet: one side leads to the other
  SELECT region, count(DISTINCT o.v) AS vs, count(DISTINCT t.n) AS ns FROM u LEFT JOIN o ON o.c = u.id LEFT JOIN t ON t.c = o.v GROUP BY region
";
