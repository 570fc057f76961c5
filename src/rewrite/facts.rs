//! Facts that a rewrite needs of a source. Where the query does not settle one, a probe asks the table.

use itertools::Itertools;

use super::{Assumption, Condition, Subject};
use crate::evidence::probe::{Matched, Probe};
use crate::query::Scalar;
use crate::query::algebra::{Rows, Select, Source, sql};
use crate::syntax::quote;
use crate::syntax::types::Type;
use crate::text::unqualified;

/// What has to be assumed of the data. `None` if the fact is false, or can't be tested.
pub type Facts = Option<Vec<Assumption>>;

/// No two rows of a single source agree in these expressions.
pub fn unique(subject: &Subject, rows: &Rows, keys: &[&Scalar], skips_null: bool) -> Facts {
    let [source] = rows.sources.as_slice() else { return None };
    let equalities = rows.conditions().into_iter().flat_map(Scalar::equated);
    let pinned = equalities.filter(|(column, value)| value.is_constant() && column.compares_exactly_with(value));
    if source.is_unique(keys.iter().copied().chain(pinned.map(|(column, _)| column)).filter_map(Scalar::column)) {
        return Some(Vec::new());
    }
    if keys.is_empty() {
        return None;
    }
    let list = keys.iter().map(|key| key.sql()).unique().join(", ");
    let not_null = keys.iter().filter(|_| skips_null).map(|key| sql("_ IS NOT NULL", [*key]).sql());
    let probe = Probe {
        purpose: format!("repeats of {list}"),
        select: "1 AS hivetune_one".to_owned(),
        tail: format!("GROUP BY {list} HAVING count(*) > 1"),
        summary: "count(*)".to_owned(),
        ..counting(subject, rows, not_null)?
    };
    let fact = format!("no two of these rows of {} have the same {list}", probe.table);
    Some(vec![found_none(subject, probe, fact)?])
}

/// An expression has one value in each group: it follows from one row of a table, and the group's keys pick that row.
pub fn fixed_by_group(subject: &Subject, select: &Select, value: &Scalar) -> Facts {
    let rows = &select.rows;
    let by_table = |source: &Source| {
        let is_unique = |key: &&Scalar| source.holds(key) && subject.repeats(source, &[key]) == Some(false);
        let key = select.group_by.iter().filter(|key| key.column().is_some()).find(is_unique)?;
        unique(subject, &rows.part(&[source.id]).ok()?, &[key], false)
    };
    if select.sets.is_some() || !rows.keeps_left() {
        return None;
    }
    let equals = rows.equals_of(value);
    let homes = rows.sources.iter().filter(|source| source.is_inner() && equals.iter().any(|own| source.holds(own)));
    homes.filter_map(by_table).min_by_key(Vec::len)
}

/// None of these expressions is NULL in one of the rows.
pub fn no_nulls(subject: &Subject, rows: &Rows, keys: &[&Scalar]) -> Facts {
    let of_key = |key: &&Scalar| never(subject, rows, key, sql("_ IS NULL", [*key]), ["NULLs in", "is never NULL"]);
    keys.iter().filter(|key| key.nullable).map(of_key).collect()
}

/// Each of these sums of a whole number and a constant stays within its type. Hive lets one that does not wrap around.
pub fn no_wrapping(subject: &Subject, rows: &Rows, values: &[&Scalar]) -> Facts {
    let of_value = |value: &&Scalar| match (value.unwrapped().operator(), value.unwrapped().args.as_slice()) {
        (Some(sign @ ("+" | "-")), [base, _]) if matches!(base.data_type, Type::Int | Type::BigInt) => {
            let test = sql(if sign == "+" { "_ < _" } else { "_ > _" }, [*value, base]);
            Some(never(subject, rows, value, test, ["overflows of", "never overflows"]))
        }
        _ => None,
    };
    values.iter().filter_map(of_value).collect()
}

fn never(
    subject: &Subject,
    rows: &Rows,
    value: &Scalar,
    test: Scalar,
    [purpose, fact]: [&str; 2],
) -> Option<Assumption> {
    let source = rows.sources.iter().find(|source| source.is_inner() && source.holds(value))?;
    let probe = counting(subject, &rows.part(&[source.id]).ok()?, [test.sql()])?;
    let fact = format!("{} {fact} in these rows of {}", value.sql(), probe.table);
    found_none(subject, Probe { purpose: format!("{purpose} {}", value.sql()), ..probe }, fact)
}

/// Counts the rows of a single table that also meet some more conditions.
fn counting(subject: &Subject, rows: &Rows, more: impl IntoIterator<Item = String>) -> Option<Probe> {
    let own = rows.conditions().into_iter().filter(|condition| rows.sources_read(condition).is_some());
    let own = own.filter(|condition| condition.is_row_local()).map(Scalar::sql);
    Some(Probe::count(stored(subject, rows.sources.first()?)?, own.chain(more).collect()))
}

fn stored<'s>(subject: &Subject, source: &'s Source) -> Option<&'s str> {
    source.table().filter(|name| subject.case.tables.get(*name).is_some_and(|table| !table.is_view()))
}

/// Each row finds a match in a table that an inner join brings in on equalities alone, and that nothing filters.
pub fn always_matches(subject: &Subject, rows: &Rows, source: &Source) -> Option<Assumption> {
    let reads_it = |condition: &&Scalar| source.is_read_by(condition) || rows.sources_read(condition).is_none();
    let conditions = rows.conditions().into_iter().filter(reads_it);
    let sides = conditions.map(|condition| condition.equated().find(|(own, _)| source.holds(own)));
    refers_to(subject, rows, source, &sides.collect::<Option<Vec<_>>>()?)
}

/// Some columns of one table are a foreign key to a source. Each pair has the source's column first.
pub fn refers_to(subject: &Subject, rows: &Rows, source: &Source, pairs: &[(&Scalar, &Scalar)]) -> Option<Assumption> {
    let names = |(own, other): &(&Scalar, &Scalar)| {
        Some((quote::name(source.base_column(own.column()?)?.1), other.column()?, quote::name(other.name()?)))
    };
    let keys = pairs.iter().map(names).collect::<Option<Vec<_>>>()?;
    let partner = rows.source_of(keys.first()?.1)?;
    let has_all = keys.iter().all(|(_, column, _)| partner.position_of(*column).is_some());
    if !has_all || partner.id == source.id || !source.is_inner() || !partner.is_inner() {
        return None;
    }
    let (own, other) = (stored(subject, source)?, stored(subject, partner)?);
    let equal = |(key, _, column): &(String, _, String)| {
        format!("{}.{key} = {}.{column}", Matched::ALIAS, quote::name(unqualified(other)))
    };
    let unmatched = format!(
        "NOT EXISTS (SELECT 1 FROM {} {} WHERE {})",
        quote::table(own),
        Matched::ALIAS,
        keys.iter().map(equal).join(" AND ")
    );
    let probe = counting(subject, &rows.part(&[partner.id]).ok()?, [unmatched])?;
    let probe = Probe { purpose: format!("rows without a match in {own}"), ..probe };
    found_none(subject, probe, format!("each of these rows of {other} has a match in {own}"))
}

/// The probe counts the rows that refute the fact. `None` once it has found any.
pub fn found_none(subject: &Subject, probe: Probe, fact: String) -> Option<Assumption> {
    tested(subject, Condition { fact, test: probe.clone(), probe, held_on: None }, |count| count == 0)
}

/// The probe counts the rows that bear the fact out.
pub fn found_some(subject: &Subject, probe: Probe, test: Probe, fact: String) -> Option<Assumption> {
    tested(subject, Condition { fact, probe, test, held_on: None }, |count| count > 0)
}

fn tested(subject: &Subject, condition: Condition, holds: fn(i64) -> bool) -> Option<Assumption> {
    let answer = subject.case.answer_to(&condition.probe);
    let held_on = answer.map(|answer| answer.coverage.clone());
    let stands = answer.is_none_or(|answer| answer.number(0).is_some_and(holds));
    stands.then_some(Assumption::Fact(Box::new(Condition { held_on, ..condition })))
}
