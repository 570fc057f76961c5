//! Removes a GROUP BY whose groups have one row each.
//!
//! ```sql
//! SELECT o.id, c.name, sum(o.v) AS v FROM o JOIN c ON c.id = o.c GROUP BY o.id, c.name HAVING max(o.v) > 9   -- before
//! SELECT o.id, c.name, CAST(o.v AS bigint) AS v FROM o JOIN c ON c.id = o.c WHERE o.v > 9                    -- after
//! ```
//!
//! Where its keys tell the rows apart, an aggregate is its one value in the aggregate's type, and HAVING is a WHERE. A total
//! or a grouping set has a row for no rows, and so stays.

use super::aggregates::Call;
use super::duplicate_checks::ensure_no_check;
use super::law::ensure_certain;
use super::row_keys::tell_rows_apart;
use super::{Attempt, Change, Outcome, Page, Place, Rewrite, guards, structural};
use crate::evidence::Severity;
use crate::query::Scalar;
use crate::query::algebra::{Select, sql};
use crate::syntax::types::Type;

pub static REWRITE: Rewrite =
    Rewrite { id: "needless-grouping", find: |subject| structural(subject, &REWRITE, law), page: Some(PAGE) };
inventory::submit!(&REWRITE);

const PAGE: Page = Page {
    severity: Severity::Medium,
    summary: "A GROUP BY shuffles rows of which no two share a group.",
    why: "No row can be merged before the shuffle, so every one is hashed, sorted and sent.",
    seen: "A key of GROUP BY has as many values as its table has rows, and each join adds one row at most.",
    safe: "Conditional on probes that find no key twice. Where the query itself shows that, the rows are the same.",
};

const MAY_MERGE: &str = "it groups by no column that the statistics show to be a key and that every join leaves one";
const NO_VALUE: &str = "an aggregate of it is not known to give its one value back";

fn law<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    Vec::from_iter((!place.select.has_total()).then(|| (place.select.span(), at(place))))
}

fn at<'a>(place: Place<'_, 'a>) -> Attempt<Change<'a>> {
    let rows = place.select.rows.whole()?;
    let facts = tell_rows_apart(&place, &rows, &place.select.keys()).ok_or(MAY_MERGE)?;
    ensure_no_check(place, &place.select.keys(), &facts)?;
    let (select, main) = (ungrouped(place, place.select)?, place.main_source(&rows)?);
    let change = Change::new(select, main, format!("Drop GROUP BY from the rows of {}", main.name())).because(
        format!("each group of {} has one row", main.name()),
        "Without GROUP BY, these rows are not shuffled.",
    );
    Ok(change.assuming(facts))
}

/// For a SELECT whose groups are known to have one row each.
pub(super) fn ungrouped<'a>(place: Place, grouped: &Select<'a>) -> Attempt<Select<'a>> {
    guards::exact_arithmetic(place.query, grouped.aggregate_calls()).check()?;
    let repeated = grouped.aggregate_calls().into_iter().flat_map(|call| &call.args).chain(&grouped.group_by);
    ensure_certain(repeated.chain(&grouped.having).map(|value| value.determinism))?;
    if grouped.has_total() || grouped.later_scalars().any(Scalar::has_subquery) {
        return Err("it has a total, or a subquery that is evaluated for its groups");
    }
    let mut select = grouped.edit()?;
    select.group_by.clear();
    select.try_map_later(&mut |part| part.is_aggregate().then(|| of_one_row(part)).transpose())?;
    let window_keys = select.windows().into_iter().flat_map(|window| window.window_parts().into_iter().flatten());
    if window_keys.flatten().any(Scalar::is_constant) {
        return Err("a window of it would read a constant, which Hive may drop from its keys");
    }
    select.rows.filter.append(&mut select.having);
    Ok(select)
}

fn of_one_row<'a>(aggregate: &Scalar<'a>) -> Attempt<Scalar<'a>> {
    let (call, wanted) = (Call::of(aggregate)?, &aggregate.data_type);
    match (call.function, call.args.as_slice()) {
        ("count", []) => Ok(sql("CAST(1 AS bigint)", [])),
        (_, [value]) if value.data_type.is_complex() || value.data_type == Type::Unknown => Err(NO_VALUE),
        ("count", [value]) => Ok(sql("CAST(if(_ IS NULL, 0, 1) AS bigint)", [value])),
        // A sum starts from 0.0, which takes the sign from -0.0.
        ("sum" | "avg", [value]) if value.data_type.is_floating() => Err(NO_VALUE),
        ("min" | "max" | "sum" | "avg", [value]) if value.data_type == *wanted => Ok(value.clone()),
        ("sum" | "avg", [value]) if *wanted != Type::Unknown => Ok(sql(&format!("CAST(_ AS {wanted})"), [value])),
        _ => Err(NO_VALUE),
    }
}

#[cfg(test)]
inventory::submit!(super::spellings::Spellings(&REWRITE, SPELLINGS));

#[cfg(test)]
const SPELLINGS: &str = "
fires: every kind of aggregate, through a join to a key
  SELECT o.id, region, count(*) AS n, count(v) AS known, count(DISTINCT k) AS kinds, sum(v) AS total, sum(price) AS paid,
         avg(v) AS mean, avg(price) AS mean_price, max(d) AS last_day
  FROM o LEFT JOIN u ON u.id = o.c
  GROUP BY o.id, region
  HAVING min(v) > 1 OR count(v) = 0

fires: the query itself shows the key, and a window ranks the groups
  SELECT g.c, sum(g.n) AS n, rank() OVER (ORDER BY sum(g.n)) AS place FROM (SELECT c, count(*) AS n FROM o GROUP BY c) g GROUP BY g.c

quiet: it is there to find a key that repeats
  SELECT id, max(d) AS last_day FROM o GROUP BY id HAVING count(1) > 1

quiet: it is there to find a key with several values
  SELECT id FROM o GROUP BY id HAVING count(DISTINCT v) > 1

quiet: the same by its extremes
  SELECT id FROM o GROUP BY id HAVING min(v) <> max(v)

quiet: it only counts each key, for its reader to test
  SELECT max(n) FROM (SELECT id, count(id) AS n FROM o GROUP BY id) s

quiet: the join repeats the key
  SELECT u.id, max(v) AS top FROM u JOIN o ON o.c = u.id GROUP BY u.id

quiet: the rows without a match are one group
  SELECT t.id, max(region) AS last_region FROM u LEFT JOIN t ON t.id = u.id GROUP BY t.id

quiet: a lateral view repeats the key
  SELECT id, max(tag) AS last_tag FROM (SELECT id, tag FROM u LATERAL VIEW explode(tags) x AS tag) s GROUP BY id

quiet: a ROLLUP has a total
  SELECT id, sum(v) FROM o GROUP BY id WITH ROLLUP

fires: nothing reads the name that Hive makes up
  SELECT id, v FROM o UNION ALL SELECT id, max(v) FROM o GROUP BY id

quiet: Hive would name the column after the one that it casts
  SELECT id, sum(v) FROM o GROUP BY id

quiet: a deviation is not its one value
  SELECT id, stddev(v) FROM o GROUP BY id
";
