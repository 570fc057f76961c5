//! Finds the top groups by their cheap aggregates, and counts distinct values only in those.
//!
//! ```sql
//! SELECT sku, sum(v) AS s, count(DISTINCT c) FROM o GROUP BY sku ORDER BY s DESC LIMIT 10                      -- before
//! SELECT sku, sum(v) AS s, count(DISTINCT c) FROM o                                                            -- after
//! WHERE sku IN (SELECT sku FROM (SELECT sku, sum(v) AS s FROM o GROUP BY sku ORDER BY s DESC LIMIT 10) top)
//! GROUP BY sku ORDER BY s DESC LIMIT 10
//! ```
//!
//! A filter on one key keeps or drops whole groups. Those that it keeps include ten that the query could have given, and the
//! LIMIT takes ten that are no worse. IN would drop a NULL key, so the key must have none.

use itertools::Itertools;

use crate::query::Scalar;
use crate::query::algebra::{Derived, Item, Limit, Rows, Select, sql};
use crate::rewrite::aggregates::Call;
use crate::rewrite::facts::no_nulls;
use crate::rewrite::law::ensure_certain;
use crate::rewrite::{Attempt, Change, Place};

/// With fewer groups than this for each one that is kept, the filter spares too little.
const LEAST_GROUPS_PER_KEPT: u64 = 10;

pub fn at<'a>(place: Place<'_, 'a>, limit: &Limit<'a>) -> Attempt<Change<'a>> {
    let (original, mut select) = (place.select, place.select.edit()?);
    let is_costly = |call: &Scalar| call.is_aggregate() && call.is_distinct();
    if original.sets.is_some() || original.distinct || !original.aggregate_calls().into_iter().any(is_costly) {
        return Err("its SELECT merges rows before they are cut, and has no DISTINCT aggregate to put off");
    }
    if original.order_by.is_empty()
        || original.result_keys().chain(&original.having).flat_map(Scalar::walk).any(is_costly)
    {
        return Err("it has no ORDER BY, or needs a DISTINCT aggregate to choose its groups");
    }
    if original.scalars().any(Scalar::has_subquery) || !original.outer_reads().is_empty() {
        return Err("it has a subquery, or is one that reads the query around it");
    }
    let rows = original.rows.whole()?;
    let deciding = original.order_by.iter().chain(&original.having).chain(&original.group_by);
    ensure_certain(deciding.map(|own| own.determinism).chain([rows.determinism()]))?;
    let values = |key: &Scalar| place.groups_of(&rows.sources, [key]);
    let keys = original.group_by.iter().filter(|key| key.column().is_some());
    let keys = keys.filter(|key| key.is_exact_key_with(key));
    let key = keys.rev().max_by_key(|key| values(key)).ok_or("no key of its groups is a plain column")?;
    let kept = limit.count.text().parse::<u64>().unwrap_or(1);
    if values(key).is_some_and(|count| count < kept.saturating_mul(LEAST_GROUPS_PER_KEPT)) {
        return Err("by the statistics, it keeps many of its groups");
    }
    let nullable = [key].into_iter().filter(|key| !rows.implies(&sql("_ IS NOT NULL", [*key]))).collect_vec();
    let assumes = no_nulls(&place, &rows, &nullable).ok_or("its key may be NULL, which IN would drop")?;

    let main = place.main_source(&original.rows)?;
    let mut top = Derived::new(rows.clone(), &format!("top_{}", main.label));
    original.group_by.iter().for_each(|own| top.group_by(own));
    let chosen = top.pass(key);
    for own in &original.order_by {
        let name = original.alias_of(own).map(str::to_owned).or_else(|| Call::of(own).ok().map(|call| call.name()));
        _ = match name.filter(|_| own.column().is_none()) {
            Some(name) => top.add(own, &name),
            None => top.pass(own),
        };
    }
    (top.select.having, top.select.order_by) = (original.having.clone(), original.order_by.clone());
    top.select.limit = Some(Limit { span: None, ..limit.clone() });
    select.rows.filter.push(key.is_in(Select::of(Rows::of(top.into_source()?), vec![Item::unnamed(&chosen)])));
    let count = limit.count.sql();
    let change = Change::new(select, main, format!("Find the top {count} groups first")).assuming(assumes).because(
        format!("distinct values are counted in every group, to keep {count}"),
        "A first pass without DISTINCT finds the groups, and only their rows are shuffled for it.",
    );
    Ok(Change { variant: "top-groups", is_guess: true, spares: Some(0.9), ..change })
}
