//! Finds the pairs of tables whose rows a SELECT matches by keys, through joins, subqueries and GROUP BY.

use itertools::Itertools;

use super::link::conditions_on;
use crate::query::Scalar;
use crate::query::algebra::{Home, Relation, Select, Source};
use crate::rewrite::aggregates::{Lookup, Site};

/// A row of `table` counts only if a row of `partner` has its keys, and meets the partner's own conditions. Without keys,
/// each row is its own partner.
pub struct Pair<'s, 'a> {
    pub table: Side<'s, 'a>,
    pub partner: Side<'s, 'a>,
}

/// A table, its columns that are matched, and the SELECT in whose FROM it stands.
pub struct Side<'s, 'a> {
    pub select: &'s Select<'a>,
    pub source: &'s Source<'a>,
    pub name: &'s str,
    pub keys: Vec<&'s Scalar<'a>>,
}

/// Some equalities, each with the side first that may lose rows.
type Equalities<'s, 'a> = Vec<(&'s Scalar<'a>, &'s Scalar<'a>)>;

impl<'s, 'a> Pair<'s, 'a> {
    pub fn all(select: &'s Select<'a>) -> Vec<Pair<'s, 'a>> {
        let (rows, mut pairs) = (&select.rows, Vec::new());
        for source in &rows.sources {
            let sides = conditions_on(rows, source).into_iter().flat_map(Scalar::equated);
            let sides = sides.filter(|(own, other)| source.holds(own) && rows.holds_without(source, other));
            pairs.extend(Pair::between([select, select], sides.collect()));
        }
        for lookup in Lookup::all(select) {
            let (Site::Value(node, _) | Site::Exists(node, _)) = lookup.site else { continue };
            let Some(inner) = node.subquery() else { continue };
            let keys = lookup.keys.iter().map(|link| (link.inner, link.outer));
            pairs.extend(Pair::between([inner, select], of_inner_joins(inner, keys.clone())));
            if rows.requires(node) {
                let reversed = keys.map(|(inner, outer)| (outer, inner));
                pairs.extend(Pair::between([select, inner], of_inner_joins(select, reversed)));
            }
        }
        let tables = rows.sources.iter().filter(|source| source.is_inner());
        pairs.into_iter().chain(tables.filter_map(|source| Pair::with_itself(select, source))).collect()
    }

    fn with_itself(select: &'s Select<'a>, source: &'s Source<'a>) -> Option<Pair<'s, 'a>> {
        Some(Pair { table: Side::of_table(select, source)?, partner: Side::of_table(select, source)? })
    }

    pub fn is_one_row(&self) -> bool {
        self.table.keys.is_empty()
    }

    fn between(
        [own, other]: [&'s Select<'a>; 2],
        mut equalities: Equalities<'s, 'a>,
    ) -> impl Iterator<Item = Pair<'s, 'a>> {
        equalities.retain(|(key, other)| key.is_exact_key_with(other));
        let traced = equalities.into_iter().filter_map(|(key, partner)| {
            Some(Pair { table: Side::of(own, key, true)?, partner: Side::of(other, partner, false)? })
        });
        let mut pairs = Vec::<Pair>::new();
        for new in traced {
            let ids = |pair: &Pair| [pair.table.source.id, pair.partner.source.id];
            match pairs.iter_mut().find(|known| ids(known) == ids(&new)) {
                Some(known) => {
                    known.table.keys.extend(new.table.keys);
                    known.partner.keys.extend(new.partner.keys);
                }
                None => pairs.push(new),
            }
        }
        pairs.into_iter()
    }

    /// The names of the table's keys, each with that of the partner's.
    pub fn names(&self) -> Vec<(&'s str, &'s str)> {
        let names = self.table.keys.iter().zip(&self.partner.keys);
        names.filter_map(|(own, other)| own.name().zip(other.name())).sorted().dedup().collect()
    }
}

/// Behind an outer join, a row that is dropped would leave one with NULLs.
fn of_inner_joins<'s, 'a>(
    select: &Select,
    equalities: impl Iterator<Item = (&'s Scalar<'a>, &'s Scalar<'a>)>,
) -> Equalities<'s, 'a> {
    let is_inner = |key: &Scalar| select.rows.sources.iter().any(|source| source.is_inner() && source.holds(key));
    equalities.filter(|(key, _)| is_inner(key)).collect()
}

fn is_open(select: &Select) -> bool {
    select.ensure_open().is_ok() && select.rows.keeps_left()
}

impl<'s, 'a> Side<'s, 'a> {
    fn of_table(select: &'s Select<'a>, source: &'s Source<'a>) -> Option<Side<'s, 'a>> {
        let name = source.table().filter(|_| is_open(select) && source.variable_name().is_none())?;
        Some(Side { select, source, name, keys: Vec::new() })
    }

    /// Follows a key down to its table. If that is to lose rows, no other key's groups or windows may notice.
    fn of(select: &'s Select<'a>, key: &'s Scalar<'a>, loses_rows: bool) -> Option<Side<'s, 'a>> {
        let (key, source) = (key.unwrapped(), select.rows.source_of(key.column()?)?);
        let Some(body) = source.body().filter(|_| is_open(select)) else {
            return Some(Side { keys: vec![key], ..Side::of_table(select, source)? });
        };
        let key = source.value_of(key)?;
        let is_fit = match loses_rows {
            true => {
                let is_inner = body.rows.source_of(key.column()?)?.is_inner();
                is_inner && body.limit.is_none() && body.sets.is_none() && body.partitions_by(key)
            }
            // A view may be redefined, and a copy of its bounds would stay behind.
            false => !matches!(source.relation, Relation::Query(_, Home::View(_))),
        };
        is_fit.then(|| Side::of(body, key, loses_rows))?
    }
}
