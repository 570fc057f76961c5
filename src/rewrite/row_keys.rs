//! Which columns tell the rows of a FROM apart.
//!
//! A column that is unique in its source stays so through joins in which each of its rows has one partner at most, and through
//! a subquery that gives one row for each of its own.

use itertools::Itertools;

use super::Subject;
use super::facts::{Facts, unique};
use crate::query::Scalar;
use crate::query::algebra::{Rows, Source};
use crate::syntax::ast::Join;

/// What must hold for no two rows to agree in all these values.
pub fn tell_rows_apart<'a>(subject: &Subject, rows: &Rows<'a>, values: &[&Scalar<'a>]) -> Facts {
    let of_source = |source: &Source<'a>| {
        let columns = values.iter().copied().filter(|value| value.column().is_some() && source.holds(value));
        let all = Some(columns.clone().collect_vec()).filter(|all| all.len() != 1);
        let mut keys = all.into_iter().chain(columns.map(|column| vec![column]));
        keys.find_map(|keys| never_repeats(subject, rows, source, &keys, false))
    };
    let sources = rows.sources.iter().filter(|source| source.is_inner() && rows.keeps_left());
    sources.filter_map(of_source).min_by_key(Vec::len)
}

/// What must hold for no two rows to agree in some columns of one source. An aggregate `skips_null`.
pub fn never_repeats<'a>(
    subject: &Subject,
    rows: &Rows<'a>,
    first: &Source<'a>,
    columns: &[&Scalar<'a>],
    skips_null: bool,
) -> Facts {
    let (mut reached, mut facts) = (vec![first.id], is_key(subject, rows, first, columns, skips_null)?);
    while reached.len() < rows.sources.len() {
        let (source, more) = rows.sources.iter().filter(|source| !reached.contains(&source.id)).find_map(|source| {
            if matches!(source.join, Join::Semi | Join::Anti) {
                return Some((source, Vec::new()));
            }
            // Where the counted column is not NULL, the ON of its own LEFT JOIN holds too.
            let equalities = rows.conditions().into_iter().chain(&source.on).chain(&first.on).flat_map(Scalar::equated);
            let is_reached = |other: &Scalar| {
                rows.holds(other) && rows.sources_read(other).into_iter().flatten().all(|id| reached.contains(&id))
            };
            let keys = equalities
                .filter(|(own, other)| source.holds(own) && is_reached(other) && own.compares_exactly_with(other));
            let keys = keys.map(|(own, _)| own).unique_by(|own| own.sql()).collect_vec();
            Some((source, is_key(subject, rows, source, &keys, true)?))
        })?;
        reached.push(source.id);
        facts.extend(more);
    }
    Some(facts)
}

/// Only what the query or the statistics make likely is worth a probe.
pub fn is_key<'a>(
    subject: &Subject,
    rows: &Rows<'a>,
    source: &Source<'a>,
    keys: &[&Scalar<'a>],
    skips_null: bool,
) -> Facts {
    let within = || {
        let body = source.body().filter(|body| body.ensure_open().is_ok() && body.is_row_by_row())?;
        let [only] = &body.rows.sources[..] else { return None };
        let keys = keys.iter().filter_map(|key| source.value_of(key)).filter(|key| key.column().is_some());
        is_key(subject, &body.rows, only, &keys.collect_vec(), skips_null)
    };
    let is_likely = subject.repeats(source, keys) == Some(false);
    is_likely.then(|| unique(subject, &rows.part(&[source.id]).ok()?, keys, skips_null)).flatten().or_else(within)
}
