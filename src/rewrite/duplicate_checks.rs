//! Tells a query that looks for duplicates. It would pass for good once a fix took for granted that there are none.

use itertools::Itertools;

use super::aggregates::Call;
use super::{Assumption, Attempt, Place};
use crate::query::Scalar;
use crate::query::algebra::Select;

/// Fails if a SELECT is to rest on facts that make `keys` unique, and the statement may be there to test that.
pub fn ensure_no_check(place: Place, keys: &[&Scalar], facts: &[Assumption]) -> Attempt<()> {
    if !facts.is_empty() && (sizes_up_groups(place.select, keys) || is_also_read_with_repeats(place, keys)) {
        return Err("it counts the rows of a key, and so may be there to find duplicates");
    }
    Ok(())
}

/// Whether it is a plain count of rows, or of one of these values.
fn counts_rows(call: &Scalar, values: &[&Scalar]) -> bool {
    let is_among_them = |arg: &Scalar| values.iter().any(|value| value.is_same_as(arg));
    Call::of(call).is_ok_and(|call| call.function == "count" && !call.distinct && call.args.iter().all(is_among_them))
}

/// Whether it counts a key's rows beside its values, or groups by the key for the size or the spread of the groups.
fn sizes_up_groups(select: &Select, keys: &[&Scalar]) -> bool {
    let (calls, is_size) = (select.aggregate_calls(), |call: &Scalar| counts_rows(call, keys));
    if !keys.iter().all(|key| select.has_key(key)) {
        return calls.into_iter().any(is_size);
    }
    let tests_for_several = |(own, _, other): (&Scalar, &str, &Scalar)| {
        let (own, other) = (own.unwrapped(), other.unwrapped());
        let counts = own.function() == Some("count") || own.args.iter().all(Scalar::is_constant);
        let is_spread = other.is_aggregate() && own.args.iter().zip(&other.args).any(|(a, b)| a.is_same_as(b));
        own.is_aggregate() && (is_spread || (counts && other.literal() != Some("0")))
    };
    select.having.iter().flat_map(Scalar::walk).flat_map(Scalar::both_ways).any(tests_for_several)
        || select.having.iter().chain(&select.order_by).flat_map(Scalar::walk).any(is_size)
        || (!calls.is_empty() && calls.into_iter().all(is_size))
}

/// Whether another SELECT gives the number of rows of the same tables, or the same keys with all their repeats.
fn is_also_read_with_repeats(place: Place, keys: &[&Scalar]) -> bool {
    let tables = |select: &Select| select.rows.sources.iter().map(|own| own.name().to_owned()).collect_vec();
    let shows_repeats = |&(other, repeats_are_ignored): &(&Select, bool)| match other.aggregates() {
        true => other.has_total() && other.aggregate_calls().into_iter().any(|call| counts_rows(call, &[])),
        false => !repeats_are_ignored && other.values().map(Scalar::name).eq(keys.iter().map(|key| key.name())),
    };
    let selects = place.trees().map(|trees| trees.written.selects()).unwrap_or_default();
    selects.iter().filter(|(other, _)| tables(other) == tables(place.select)).any(shows_repeats)
}
