//! ```sql
//! FROM c JOIN (SELECT k, sum(v) FROM t GROUP BY k) s ON s.k = c.id WHERE c.vip                                      -- before
//! FROM c JOIN (SELECT k, sum(v) FROM t WHERE k IN (SELECT id FROM c WHERE c.vip) GROUP BY k) s ON s.k = c.id WHERE c.vip
//! ```
//!
//! The filter keeps or drops whole groups, whole partitions of every window, and all equal rows of a set operation's terms.
//! Those that it drops would have met no row of the join. So it can go as deep as the key does. `c` is read twice, and has to
//! give the same rows.

use std::rc::Rc;

use itertools::Itertools;

use super::{change, filtered, inner_of};
use crate::query::Scalar;
use crate::query::algebra::{Derived, Item, Relation, Rows, Select, Source};
use crate::rewrite::law::ensure_certain;
use crate::rewrite::{Attempt, Change, Outcome, Place};
use crate::syntax::ast::Join;

pub fn law<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    let (rows, mut outcomes) = (&place.select.rows, Vec::new());
    let is_costly = |source: &&Source| {
        shuffles(source)
            || (source.join == Join::Left && source.table().is_some() && place.is_shuffled_for_a_join(source))
    };
    for source in rows.sources.iter().filter(|_| rows.keeps_left()).filter(is_costly) {
        for (own, other) in rows.join_keys(source) {
            let partner = rows.sources.iter().find(|partner| partner.is_inner() && partner.holds(other));
            let Some(partner) = partner else { continue };
            if outcomes.push_mut((place.span_of(own), at(place, (source, own), (partner, other)))).1.is_ok() {
                break;
            }
        }
    }
    outcomes
}

/// Whether a source's rows are grouped, sorted or compared somewhere within it.
fn shuffles(source: &Source) -> bool {
    let within = |select: &Select| {
        select.aggregates() || !select.windows().is_empty() || select.rows.sources.iter().any(shuffles)
    };
    match &source.relation {
        Relation::Set(operators, terms) => {
            operators.iter().any(|own| !own.all) || terms.iter().any(|term| within(term))
        }
        _ => inner_of(source).is_some_and(within),
    }
}

fn at<'a>(
    place: Place<'_, 'a>,
    (source, key): (&Source<'a>, &Scalar<'a>),
    (partner, other): (&Source<'a>, &Scalar<'a>),
) -> Attempt<Change<'a>> {
    if !key.compares_exactly_with(other) {
        return Err("it is of another type than its partner");
    }
    if is_restricted(source, key) {
        return Err("its subquery is restricted to those keys already");
    }
    let weight = place.weight_under(source);
    let is_light = |own: &Source| own.id != source.id && (place.weight_under(own) < weight || weight == 0);
    let cutting = cutting(&place.select.rows, partner, &is_light, &mut Vec::new());
    if cutting.is_empty() || place.weight_under(partner) > weight {
        return Err("its partner is larger, or has no filter");
    }
    let rows = place.select.rows.part(&cutting.iter().map(|own| own.id).collect_vec())?;
    if rows.conditions().into_iter().any(Scalar::has_subquery) {
        return Err("its partner is filtered by a subquery");
    }
    ensure_certain([rows.determinism(), key.determinism, other.determinism])?;
    let (keys, mut select) = (Select::of(rows, vec![Item::unnamed(other)]), place.select.edit_any_joins()?);
    if source.table().is_some() {
        let mut kept =
            Derived::out_of(&mut select, &place.select.rows.part(&[source.id])?, &format!("{}_kept", source.label));
        kept.select.rows.filter.push(key.is_in(keys));
        kept.put_into(&mut select)?;
    } else {
        *select.rows.source_mut(source.id)? = restricted(source, key, &keys)?;
    }
    let body = source.body().filter(|body| body.aggregates() || !body.windows().is_empty());
    let work = body.map_or("shuffled", |body| if body.windows().is_empty() { "aggregated" } else { "sorted" });
    let main = body.map_or(Ok(source), |body| place.main_source(&body.rows))?;
    let title = format!("Restrict {} to the keys of {} first", main.name(), partner.name());
    let message = format!("all of {} is {work}, and then joined to a part of {}", main.name(), partner.name());
    let is_guess = source.table().is_some() || !is_light(partner);
    Ok(Change { is_guess, ..change("join-keys", select, main, title, message) })
}

/// A source and those that lead from it to a filter, by inner joins. There are none if no filter is found.
fn cutting<'s, 'a>(
    rows: &'s Rows<'a>,
    source: &'s Source<'a>,
    may_follow: &dyn Fn(&Source) -> bool,
    visited: &mut Vec<&'s Source<'a>>,
) -> Vec<&'s Source<'a>> {
    visited.push(source);
    let mut found = Vec::new();
    for next in rows.sources.iter().filter(|next| next.is_inner() && may_follow(next)) {
        let is_joined = rows.join_keys(next).iter().any(|(_, other)| source.holds(other));
        if is_joined && visited.iter().all(|own| own.id != next.id) {
            found.extend(cutting(rows, next, may_follow, visited));
        }
    }
    if !found.is_empty() || rows.is_filtered(source) || is_cut(source) {
        found.push(source);
    }
    found
}

fn is_cut(source: &Source) -> bool {
    source.body().is_some_and(|body| {
        let is_filtered =
            body.rows.sources.iter().any(|own| own.is_inner() && (body.rows.is_filtered(own) || is_cut(own)));
        is_filtered || body.limit.is_some() || !body.having.is_empty() || !body.qualify.is_empty()
    })
}

/// Whether a subquery tests one of its columns, at any depth.
fn is_restricted(source: &Source, key: &Scalar) -> bool {
    let position = key.column().and_then(|key| source.position_of(key));
    source.bodies().iter().filter_map(|body| Some((body, &body.items.get(position?)?.value))).any(|(body, key)| {
        let tests_it = |own: &Scalar| {
            own.has_subquery() && own.unwrapped().args.first().is_some_and(|tested| tested.is_same_as(key))
        };
        body.rows.filter.iter().any(tests_it) || body.rows.sources.iter().any(|source| is_restricted(source, key))
    })
}

/// The source with only those rows in which an expression over its columns is among some keys.
fn restricted<'a>(source: &Source<'a>, key: &Scalar<'a>, keys: &Select<'a>) -> Attempt<Source<'a>> {
    const HIDDEN: &str = "its key is computed, or its subquery has a LIMIT or grouping sets";
    let (mut new, position) = (source.clone(), key.column().and_then(|key| source.position_of(key)).ok_or(HIDDEN)?);
    let within = |select: &Select<'a>| {
        let is_open = select.stands_alone() && select.sets.is_none() && select.items.len() == source.columns.len();
        let value = select.items.get(position).map(|item| &item.value).filter(|_| is_open).ok_or(HIDDEN)?;
        if value.data_type != key.data_type {
            return Err("a term of its union has another type");
        }
        with_keys(select, value, keys)
    };
    match &mut new.relation {
        Relation::Set(_, terms) => {
            for term in terms {
                *term = Rc::new(within(term)?.in_place_of(term));
            }
        }
        _ => new.set_body(within(source.body().ok_or(HIDDEN)?)?),
    }
    Ok(new)
}

fn with_keys<'a>(select: &Select<'a>, key: &Scalar<'a>, keys: &Select<'a>) -> Attempt<Select<'a>> {
    if !select.rows.holds(key) || !select.partitions_by(key) {
        return Err("a group or window of its subquery spans several values of it");
    }
    ensure_certain([key.determinism])?;
    let home = key.column().and_then(|key| select.rows.source_of(key));
    let is_deeper = |source: &&Source| {
        source.is_inner()
            && select.rows.keeps_left()
            && (shuffles(source) || matches!(source.relation, Relation::Set(..)))
    };
    match home.filter(is_deeper).map(|source| restricted(source, key, keys)) {
        Some(Ok(source)) => {
            let (mut select, id) = (select.edit_any_joins()?, source.id);
            *select.rows.source_mut(id)? = source;
            Ok(select)
        }
        Some(Err(why)) if select.as_set().is_some() => Err(why),
        _ => filtered(select, key.is_in(keys.clone())),
    }
}
