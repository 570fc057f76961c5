//! Finds the conditions that the readers of a subquery, CTE or view put on a table within it.
//!
//! ```sql
//! WITH y AS (SELECT cal_year, sum(v) AS v FROM e JOIN cal ON e.dt = cal.dt GROUP BY cal_year)
//! SELECT a.v / b.v FROM y a, y b WHERE a.cal_year = 2025 AND b.cal_year = 2024
//! ```
//!
//! A test of a plain column keeps or drops whole groups, whole partitions of the windows that it is a key of, and all equal rows
//! of a set operation's terms. So a row of the table that fails it has no part in the result, by that reader.

use std::collections::VecDeque;

use crate::query::Scalar;
use crate::query::algebra::{Item, Rows, Select, Source, Substitution, Tree};

/// For each use of the text in which a table stands, the conditions that its rows have to meet there.
pub fn conditions_by_use<'a>(written: &Tree<'a>, table: &Source) -> Vec<Vec<Scalar<'a>>> {
    let mut sources = written.selects().into_iter().flat_map(|(select, _)| &select.rows.sources);
    let Some(table) = sources.find(|source| source.id == table.id) else { return Vec::new() };
    let mut pending: VecDeque<_> = written.results.iter().map(|own| (&**own, Vec::new())).collect();
    let mut found = Vec::new();
    while let Some((select, from_above)) = pending.pop_front() {
        let mut rows = select.rows.clone();
        rows.filter.extend(from_above);
        for source in &select.rows.sources {
            let is_the_table = (source.table(), source.span()) == (table.table(), table.span());
            let is_read = (is_the_table || !source.bodies().is_empty()) && select.ensure_open().is_ok();
            let conditions = if is_read { conditions_on(&rows, source) } else { Vec::new() };
            pending.extend(source.bodies().iter().map(|body| (&**body, within(body, source, &conditions))));
            found.extend(is_the_table.then_some(conditions));
        }
        let subqueries = select.scalars().flat_map(Scalar::walk).filter_map(Scalar::subquery);
        pending.extend(subqueries.map(|subquery| (subquery, Vec::new())));
    }
    found
}

/// A source's own, and those that follow for its keys from its partners'.
fn conditions_on<'a>(rows: &Rows<'a>, source: &Source<'a>) -> Vec<Scalar<'a>> {
    let mut conditions = rows.part(&[source.id]).map_or(Vec::new(), |own| own.filter);
    for (key, other) in rows.join_keys(source).into_iter().filter(|_| rows.keeps_left()) {
        for other in rows.equals_of(other).into_iter().filter(|other| other.data_type == key.data_type) {
            let Some(column) = other.column() else { continue };
            let partner = rows.source_of(column).filter(|partner| partner.is_inner() && partner.id != source.id);
            let Some(partner) = partner.and_then(|partner| rows.part(&[partner.id]).ok()) else { continue };
            let of_the_key = partner.filter.iter().filter(|own| own.reads().iter().all(|read| *read == column));
            conditions.extend(of_the_key.map(|own| own.substituted(&[(column, key.clone())].into())));
            conditions.push(key.is_in(Select::of(partner, vec![Item::unnamed(other)])));
        }
    }
    conditions
}

/// Those of the conditions on a source that can stand in the WHERE of a SELECT behind it.
fn within<'a>(body: &Select<'a>, source: &Source<'a>, conditions: &[Scalar<'a>]) -> Vec<Scalar<'a>> {
    if body.limit.is_some() || body.sets.is_some() || body.items.len() != source.columns.len() {
        return Vec::new();
    }
    let passes = |value: &Scalar| value.column().is_some() && body.partitions_by(value);
    let columns = source.columns.iter().zip(body.values());
    let columns = columns.filter(|(column, value)| passes(value) && value.data_type == column.data_type);
    let values: Substitution = columns.map(|(column, value)| (column.id, value.clone())).collect();
    let passing = conditions.iter().filter(|own| own.reads().iter().all(|read| values.contains_key(read)));
    passing.map(|own| own.substituted(&values)).collect()
}
