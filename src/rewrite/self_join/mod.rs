//! Computes with a window what a query finds by reading its rows a second time.
//!
//! ```sql
//! SELECT a.k, a.d, sum(b.v) FROM t a JOIN t b ON b.k = a.k AND b.d <= a.d GROUP BY a.k, a.d   -- before
//! SELECT a.k, a.d, sum(a.sum_v)                                                               -- after
//! FROM (SELECT k, d, sum(v) OVER (PARTITION BY k ORDER BY d) AS sum_v FROM t WHERE k IS NOT NULL AND d IS NOT NULL) a
//! GROUP BY a.k, a.d
//! ```
//!
//! The rows that match a row on its own keys are its partition, and those within bounds on its own value are a RANGE frame,
//! ties included. The window sees every row that either side reads: a condition of the inner side alone goes into the
//! aggregate, and one of the outer side alone is applied afterwards. A row with NULL in a key matches nothing, though a
//! window would give it a partition, so it is left out or given the value for no rows.

mod window;

use itertools::Itertools;
use window::{Matches, Range};

use super::aggregates::{Link, Lookup};
use super::facts::{no_nulls, no_wrapping, unique};
use super::needless_grouping::ungrouped;
use super::{Attempt, Change, Outcome, Page, Place, Rewrite, structural};
use super::{first_row_by_window, guards};
use crate::evidence::Severity;
use crate::query::Scalar;
use crate::query::algebra::{Derived, Rows, Select, Source, Substitution, all_of, sql};

pub static REWRITE: Rewrite =
    Rewrite { id: "self-join", find: |subject| structural(subject, &REWRITE, law), page: Some(PAGE) };
inventory::submit!(&REWRITE);

const PAGE: Page = Page {
    severity: Severity::Medium,
    summary: "Rows are read a second time to compare each with others of its key.",
    why: "The latest row, a rank, a running total or a group's average then takes two passes and a join. With an inequality, \
        the join grows with the square of each key's rows.",
    seen: "A subquery or join aggregates the same rows that the SELECT reads, matched on their own keys.",
    safe: "Same rows: a window over those keys sees the same matches, ties included. Rows with a NULL key still match nothing. \
        A second key that breaks ties makes it conditional on a probe that finds no NULL there.",
};

const NO_TWIN: &str =
    "its SELECT does not read the same rows and match them on their own values, in a way that a frame can say";

/// A lookup whose rows the outer SELECT also reads.
struct Twin<'s, 'a> {
    lookup: Lookup<'s, 'a>,
    /// Those sources of the outer SELECT, and their columns for the lookup's.
    rows: Rows<'a>,
    columns: Substitution<'a>,
    range: Range<'a>,
}

fn law<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    let (mut outcomes, mut groups) = (Vec::new(), Vec::<Vec<Twin>>::new());
    for lookup in Lookup::all(place.select) {
        let Some(twin) = twin_of(&lookup) else {
            outcomes.push((lookup.span(place), Err(NO_TWIN)));
            continue;
        };
        match groups.iter_mut().find(|group| group[0].rows.ids() == twin.rows.ids()) {
            Some(group) => group.push(twin),
            None => groups.push(vec![twin]),
        }
    }
    for twins in groups.iter().sorted_by_key(|twins| place.select.rows.position(twins[0].rows.sources[0].id)) {
        let changes =
            at(place, twins).map_or_else(|why| vec![Err(why)], |changes| changes.into_iter().map(Ok).collect());
        outcomes.extend(changes.into_iter().map(|change| (twins[0].lookup.span(place), change)));
    }
    outcomes
}

/// The sources of the outer SELECT that are the lookup's rows, and are matched on their own values.
fn twin_of<'s, 'a>(lookup: &Lookup<'s, 'a>) -> Option<Twin<'s, 'a>> {
    let (outer, has_window) = match lookup.tests_existence() {
        true => (&lookup.outer.rows, !lookup.keys.is_empty() && !lookup.bounds.is_empty()),
        false => (&lookup.outer.rows, lookup.links().any(|link| link.inner.is_row_local())),
    };
    lookup.rows.twins_in(outer).into_iter().filter(|_| has_window).find_map(|(sources, columns)| {
        let ids = sources.iter().map(|source| source.id).collect_vec();
        let is_own_key = |link: &Link<'s, 'a>| {
            let equalities = outer.conditions().into_iter().flat_map(Scalar::equated);
            let equal =
                equalities.filter(|(side, other)| side.is_same_as(link.outer) && side.compares_exactly_with(other));
            let wanted = link.inner.substituted(&columns);
            equal.map(|(_, other)| other).chain([link.outer]).any(|side| side.is_equivalent_to(&wanted))
        };
        if lookup.source().is_some_and(|source| ids.contains(&source.id)) || !lookup.keys.iter().all(is_own_key) {
            return None;
        }
        let range = if lookup.tests_existence() { Range::default() } else { Range::of(&lookup.bounds, &columns)? };
        Some(Twin { lookup: lookup.clone(), rows: outer.part(&ids).ok()?, columns, range })
    })
}

fn at<'a>(place: Place<'_, 'a>, twins: &[Twin<'_, 'a>]) -> Attempt<Vec<Change<'a>>> {
    const ODD_BOUND: &str = "a bound of it may be NULL or overflow";
    let (first, lookups) = (&twins[0], twins.iter().map(|twin| &twin.lookup));
    guards::exact_arithmetic(place.query, lookups.clone().flat_map(|lookup| lookup.select().aggregate_calls()))
        .check()?;
    // The window sees the rows that meet the conditions which all have.
    let mut shared = first.rows.clone();
    shared.retain_conditions(|own| twins.iter().all(|twin| twin.conditions().any(|other| other.is_equivalent_to(own))));
    let select = windowed(place, twins, &shared, false)?;
    let bounds =
        lookups.clone().filter(|lookup| !lookup.tests_existence()).flat_map(|lookup| &lookup.bounds).collect_vec();
    let tie_breaks = bounds.iter().filter(|link| link.breaks_ties).map(|link| link.outer).collect_vec();
    let not_null = no_nulls(&place, &first.rows, &tie_breaks).ok_or(ODD_BOUND)?;
    if !not_null.is_empty() && (twins.len() > 1 || shared.conditions().len() < first.rows.conditions().len()) {
        return Err(ODD_BOUND);
    }
    let in_range =
        no_wrapping(&place, &first.rows, &bounds.iter().map(|link| link.outer).collect_vec()).ok_or(ODD_BOUND)?;

    let (main, has_bounds) = (place.main_source(&first.rows)?, { lookups }.any(|lookup| !lookup.bounds.is_empty()));
    let (name, keys) = (main.name(), first.lookup.keys.iter().map(|link| link.inner.sql()).join(", "));
    let window =
        Change::new(select, main, format!("Read {name} once, with a window")).assuming(not_null).assuming(in_range);
    let window = match has_bounds {
        true => window.because(
            format!("{name} is joined to itself on an inequality"),
            "A window sorts each key's rows once, where the join pairs them all.",
        ),
        false => window.because(
            format!("{name} is read twice to compare each row with its own {keys}"),
            "One pass gives both the rows and their group's aggregate.",
        ),
    };
    let greatest =
        place.then(&window, |place| first_row_by_window::at_source(place, shared.sources[0].id)).map(|greatest| {
            Change {
                variant: "greatest",
                title: format!("Read {name} once, and keep the greatest row of each key"),
                ..greatest
            }
        });
    let by_rows = without_ties(place, twins, &shared, &window);
    // A second scan of a plain table, with a map join to its few groups, often beats sorting all its rows.
    let is_cheap = matches!(&shared.sources[..], [only] if only.table().is_some());
    let is_guess = is_cheap && greatest.is_none() && !has_bounds;
    Ok(greatest.into_iter().chain(by_rows).chain([Change { is_guess, ..window }]).collect())
}

/// A running aggregate over ROWS, or a rank, with the fact that no two rows of a partition tie.
fn without_ties<'a>(
    place: Place<'_, 'a>,
    twins: &[Twin<'_, 'a>],
    shared: &Rows<'a>,
    window: &Change<'a>,
) -> Option<Change<'a>> {
    let [Twin { lookup, .. }] = twins else { return None };
    let (keys, main) = (
        lookup.keys.iter().chain(&lookup.bounds).map(|link| link.outer).collect_vec(),
        place.main_source(shared).ok()?,
    );
    let has_one_order = matches!(lookup.bounds[..], [_] | [_, Link { breaks_ties: true, .. }]);
    let is_running = has_one_order && !lookup.tests_existence() && keys.iter().all(|key| shared.holds(key));
    if !is_running || place.repeats(main, &keys) == Some(true) {
        return None;
    }
    let windows = |select: &Select<'a>| {
        let bodies = select.rows.sources.iter().filter_map(Source::body);
        bodies.flat_map(Select::windows).map(Scalar::fingerprint).collect_vec()
    };
    let select = windowed(place, twins, shared, true).ok().filter(|own| windows(own) != windows(&window.select))?;
    // The same fact leaves one row in each group, once the rows with a NULL key are gone.
    let has_lone_rows =
        select.rows.sources.len() == 1 && lookup.drops_unmatched() && keys.iter().all(|key| place.select.has_key(key));
    let select = has_lone_rows.then(|| ungrouped(place, &select).ok()).flatten().unwrap_or(select);
    let title = format!("Read {} once, with a window that counts rows", main.name());
    Some(Change { select, title, variant: "rows", ..window.clone() }.assuming(unique(&place, shared, &keys, true)?))
}

impl<'a> Twin<'_, 'a> {
    /// The lookup's own, over the outer SELECT's columns.
    fn conditions(&self) -> impl Iterator<Item = Scalar<'a>> {
        self.lookup.rows.conditions().into_iter().map(|condition| condition.substituted(&self.columns))
    }
}

fn windowed<'a>(
    place: Place<'_, 'a>,
    twins: &[Twin<'_, 'a>],
    shared: &Rows<'a>,
    counts_rows: bool,
) -> Attempt<Select<'a>> {
    let mut select = place.select.edit()?;
    let mut derived = Derived::out_of(&mut select, shared, &format!("{}_rows", place.main_source(shared)?.label));
    for twin @ Twin { lookup, columns, range, .. } in twins {
        let own = twin.conditions().filter(|condition| !shared.has_condition(condition)).collect_vec();
        if lookup.follows_grouping() || !own.iter().all(|condition| shared.is_filter(condition)) {
            return Err("it is read after the grouping, or joins its sources in another way");
        }
        let compared = lookup
            .keys
            .iter()
            .chain(lookup.bounds.first().filter(|_| !lookup.tests_existence()))
            .map(|link| link.inner);
        let not_null = compared.filter(|key| key.nullable).map(|key| sql("_ IS NOT NULL", [&key.substituted(columns)]));
        let mut not_null = not_null.filter(|test| !shared.implies(test)).collect_vec();
        // Another lookup may count the rows that this one has no use for.
        if lookup.drops_unmatched() && twins.len() == 1 {
            not_null.drain(..).for_each(|test| derived.select.rows.add_condition(test));
        }
        let keys =
            lookup.keys.iter().map(|link| link.inner.substituted(columns)).unique_by(Scalar::fingerprint).collect();
        let matches = Matches { keys, range, condition: (!own.is_empty()).then(|| all_of(&own)), counts_rows };
        lookup.answer(&mut select, own.is_empty() && not_null.is_empty() && !range.is_strict, &mut |call| {
            let mut value = matches.aggregate(call.substituted(columns))?;
            if !not_null.is_empty() {
                let otherwise = if call.function == "count" { " ELSE 0" } else { "" };
                value = sql(&format!("CASE WHEN _ THEN _{otherwise} END"), [&all_of(&not_null), &value]);
            }
            Ok(derived.add(&value, &call.name()))
        })?;
    }
    derived.put_into(&mut select).map(|()| select)
}

#[cfg(test)]
inventory::submit!(super::spellings::Spellings(&REWRITE, SPELLINGS));

#[cfg(test)]
const SPELLINGS: &str = "
fires: the group's own average
  SELECT id, price FROM o a WHERE k = 'a' AND price <= (SELECT avg(price) FROM o b WHERE b.c = a.c AND b.v > 0)

fires: a grouped subquery on the far side of a LEFT JOIN
  SELECT o.id, g.n, g.top, g.c FROM o LEFT JOIN (SELECT c, count(*) AS n, max(v) AS top FROM o WHERE k = 'a' GROUP BY c) g ON g.c = o.c

fires: the latest row, with only its greatest value read
  SELECT h.c, h.d, max(h.v) FROM o h JOIN (SELECT c, max(d) AS newest FROM o GROUP BY c) m ON h.c = m.c AND h.d = m.newest GROUP BY h.c, h.d

fires: no later row
  SELECT a.id FROM o a LEFT JOIN o b ON b.c = a.c AND b.d > a.d WHERE b.c IS NULL

fires: a running total, with ties and repeated rows
  SELECT a.c, a.d, sum(b.price) AS total, count(*) AS n, avg(b.v) AS mean
  FROM o a
  JOIN o b ON b.c = a.c AND b.d <= a.d
  GROUP BY a.c, a.d

fires: strictly earlier rows, also where there are none
  SELECT a.id, sum(b.v) AS total, count(b.id) AS n, count(*) AS pairs FROM o a LEFT JOIN o b ON b.c = a.c AND b.d < a.d GROUP BY a.id

fires: a moving window
  SELECT a.id, sum(b.v) AS total FROM o a, o b WHERE b.k = a.k AND b.d BETWEEN date_sub(a.d, 1) AND a.d GROUP BY a.id

fires: top N by counting the greater rows
  SELECT a.id FROM o a LEFT JOIN o b ON b.c = a.c AND b.v > a.v GROUP BY a.id HAVING count(b.v) < 2

fires: a second key breaks ties
  SELECT a.id, count(*) AS place FROM o a JOIN o b ON b.k = a.k AND (b.v > a.v OR (b.v = a.v AND b.id <= a.id)) GROUP BY a.id

fires: the first of each key, where no two tie
  WITH daily AS (SELECT k, d, max(v) AS v FROM o GROUP BY k, d)
  SELECT a.k, a.d, count(*) AS place FROM daily a JOIN daily b ON b.k = a.k AND b.d <= a.d GROUP BY a.k, a.d HAVING count(*) <= 2

fires: over a join that both sides make
  SELECT o.id FROM o, u WHERE u.id = o.c AND vip AND v >= (SELECT avg(x.v) FROM o x JOIN u y ON y.id = x.c WHERE y.vip AND x.k = o.k)

quiet: the rows are matched on another column
  SELECT id FROM o a WHERE v > (SELECT avg(v) FROM o b WHERE b.c = a.id)

quiet: each outer value counts once for every match
  SELECT a.c, sum(a.v) FROM o a JOIN o b ON b.c = a.c AND b.d <= a.d GROUP BY a.c

fires: a running total over unique rows
  WITH daily AS (SELECT k, d, sum(v) AS v FROM o GROUP BY k, d)
  SELECT a.k, a.d, sum(b.v) AS total, count(*) AS n FROM daily a LEFT JOIN daily b ON b.k = a.k AND b.d < a.d GROUP BY a.k, a.d

quiet: both keys of a CUBE would be one column
  SELECT o.c, g.c AS other, max(g.total) AS top FROM o JOIN (SELECT c, sum(v) AS total FROM o GROUP BY c) g ON g.c = o.c GROUP BY o.c, g.c WITH CUBE

quiet: Hive has no value for a row without a match
  SELECT id FROM t WHERE n IN (SELECT coalesce(max(g.n), 0) FROM t g WHERE g.c = t.c)
";
