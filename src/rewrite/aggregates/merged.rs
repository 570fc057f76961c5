//! Reads once what several twins read. A condition that only some of them have moves into their aggregates.
//!
//! `sum(v) … WHERE c` is `sum(CASE WHEN c THEN v END)` over any rows that include those, since the aggregate skips NULL.

use std::collections::HashSet;

use itertools::{Itertools, iproduct};

use super::Call;
use crate::query::algebra::{Rows, Substitution, all_of, any_of, holes, sql};
use crate::query::{ColumnId, Determinism, Scalar};
use crate::rewrite::Attempt;
use crate::syntax::types::Type;

const MOST_FILTERED_COLUMNS: usize = 4;

pub struct Merged<'a> {
    /// The first member's sources, with all the rows that any member has.
    pub rows: Rows<'a>,
    /// For each member, the first one's columns for its own, and the conditions that not all have.
    columns: Vec<Substitution<'a>>,
    pub own: Vec<Vec<Scalar<'a>>>,
}

impl<'a> Merged<'a> {
    pub fn new(members: &[&Rows<'a>]) -> Attempt<Merged<'a>> {
        let first = members[0];
        let columns = members
            .iter()
            .map(|member| member.onto(first))
            .collect::<Option<Vec<_>>>()
            .ok_or("they read other rows")?;
        let translated = |(member, columns): (&&Rows<'a>, _)| {
            member.conditions().into_iter().map(|condition| condition.substituted(columns)).collect_vec()
        };
        let conditions = members.iter().zip(&columns).map(translated).collect_vec();
        let is_common = |condition: &Scalar| {
            condition.determinism == Determinism::Certain
                && conditions.iter().all(|own| own.iter().any(|other| other.is_equivalent_to(condition)))
        };
        let own =
            conditions.iter().map(|all| all.iter().filter(|own| !is_common(own)).cloned().collect_vec()).collect_vec();
        if !own.iter().flatten().all(|condition| first.is_filter(condition)) {
            return Err("they differ in a join or a subquery, which can't stand within an aggregate");
        }
        let mut rows = first.clone();
        rows.retain_conditions(is_common);
        // One filter for each source, since Hive can apply those before it joins.
        for source in &first.sources {
            let arms =
                own.iter().map(|own| own.iter().filter(|own| source.holds(own)).cloned().collect_vec()).collect_vec();
            // An OR over many columns skips no file and few rows, and takes longer than the aggregates that it spares.
            let is_wide = arms.iter().flatten().flat_map(Scalar::reads).unique().count() > MOST_FILTERED_COLUMNS;
            if !arms.iter().any(Vec::is_empty) && (first.sources.len() > 1 || !is_wide) {
                rows.add_condition(either(&arms));
            }
        }
        Ok(Merged { rows, columns, own })
    }

    /// What a row must meet to be one of this member's, if anything.
    pub fn condition(&self, member: usize) -> Option<Scalar<'a>> {
        (!self.own[member].is_empty()).then(|| all_of(&self.own[member]))
    }

    /// Just the rows of the members, if each belongs to only one: any two hold some column to other values.
    pub fn disjoint_rows(&self) -> Option<Rows<'a>> {
        let exclude = |(one, other): (&Scalar, &Scalar)| {
            let both = allowed_values(one).zip(allowed_values(other));
            both.is_some_and(|(one, other)| one.0 == other.0 && one.1.is_disjoint(&other.1))
        };
        if !self.own.iter().array_combinations().all(|[one, other]| iproduct!(one, other).any(exclude)) {
            return None;
        }
        let mut rows = self.rows.clone();
        rows.add_condition(either(&self.own));
        Some(rows)
    }

    pub fn translated(&self, member: usize, value: &Scalar<'a>) -> Scalar<'a> {
        value.substituted(&self.columns[member])
    }

    pub fn call(&self, member: usize, call: &Call<'a>) -> Scalar<'a> {
        call.substituted(&self.columns[member]).when(self.condition(member).as_ref()).value()
    }

    /// An expression over a member's keys and aggregates.
    pub fn grouped(&self, member: usize, value: &Scalar<'a>) -> Attempt<Scalar<'a>> {
        value.try_map(&mut |part| match () {
            _ if part.is_aggregate() => Ok(Some(self.call(member, &Call::of(part)?))),
            _ if part.is_window() || part.subquery().is_some() => {
                Err("it has a window or a subquery among its columns")
            }
            _ => Ok(part.column().map(|_| self.translated(member, part))),
        })
    }

    /// Whether a group has rows of this member. `None` where every group has.
    pub fn presence(&self, member: usize) -> Option<Scalar<'a>> {
        self.condition(member).map(|_| sql("_ > 0", [&self.call(member, &Call::ROWS)]))
    }
}

fn either<'a>(arms: &[Vec<Scalar<'a>>]) -> Scalar<'a> {
    let arms = arms.iter().map(|arm| all_of(arm)).collect_vec();
    as_list(&arms).unwrap_or_else(|| any_of(&arms))
}

/// The column that an equality or a list holds to some literals, and those in a spelling that equal values share.
fn allowed_values(condition: &Scalar) -> Option<(ColumnId, HashSet<String>)> {
    let (column, values) = match (condition.unwrapped().operator(), condition.unwrapped().args.as_slice()) {
        (Some("in"), [column, values @ ..]) => (column, values.iter().collect()),
        _ => condition.equated().find(|(own, _)| own.column().is_some()).map(|(own, value)| (own, vec![value]))?,
    };
    let spelling = |value: &Scalar| {
        let text = value.literal().filter(|_| column.compares_exactly_with(value))?;
        match column.data_type {
            // A metastore may match a partition's name whatever its case, accents and last spaces.
            Type::String if text.is_ascii() && !text.contains(['\\', '\'', '"']) => Some(text.trim().to_lowercase()),
            _ if column.data_type.is_integer() => text.parse::<i64>().ok().map(|number| number.to_string()),
            _ => None,
        }
    };
    Some((column.column()?, values.into_iter().map(spelling).collect::<Option<_>>()?))
}

/// `kind IN ('a', 'b')`, where each arm is one equality of that column with a literal of one type.
fn as_list<'a>(arms: &[Scalar<'a>]) -> Option<Scalar<'a>> {
    let (column, ..) = arms.first()?.comparison()?;
    let is_plain = |own: &Scalar, value: &Scalar| {
        own.is_same_as(column) && value.literal().is_some() && own.compares_exactly_with(value)
    };
    let values = arms.iter().map(|arm| arm.equated().find(|(own, value)| is_plain(own, value)).map(|(_, value)| value));
    let values = values.collect::<Option<Vec<_>>>()?.into_iter().unique_by(|value| value.sql()).collect_vec();
    Some(sql(&format!("_ IN ({})", holes(values.len())), [column].into_iter().chain(values)))
}
