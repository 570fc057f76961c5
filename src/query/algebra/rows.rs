//! A FROM and its WHERE.

use itertools::Itertools;

use super::derived::{free_name, plain_name};
use super::{Attempt, Column, Relation, Source, SourceId};
use crate::query::{ColumnId, Determinism, Scalar};
use crate::syntax::ast::Join;
use crate::syntax::types::Type;

const UNREADABLE: &str = "its rows can't be read by themselves: they come from a lateral view, or may differ each time";

#[derive(Debug, Clone, Default)]
pub struct Rows<'a> {
    /// Each joins those before it.
    pub sources: Vec<Source<'a>>,
    /// The parts of WHERE, which must all hold.
    pub filter: Vec<Scalar<'a>>,
}

impl<'a> Rows<'a> {
    pub fn of(source: Source<'a>) -> Rows<'a> {
        Rows { sources: vec![source], filter: Vec::new() }
    }

    pub fn ids(&self) -> Vec<SourceId> {
        self.sources.iter().map(|source| source.id).collect()
    }

    pub fn position(&self, id: SourceId) -> Option<usize> {
        self.sources.iter().position(|source| source.id == id)
    }

    pub fn source_mut(&mut self, id: SourceId) -> Attempt<&mut Source<'a>> {
        self.sources.iter_mut().find(|source| source.id == id).ok_or("a source that it needs is gone")
    }

    /// The source that has a column. A column of an enclosing query has none.
    pub fn source_of(&self, column: ColumnId) -> Option<&Source<'a>> {
        self.sources.iter().find(|source| source.position_of(column).is_some())
    }

    /// The sources that an expression reads, also through its subqueries. `None` if it reads an enclosing query.
    pub fn sources_read(&self, value: &Scalar) -> Option<Vec<SourceId>> {
        let is_closed = value.reads().into_iter().all(|column| self.source_of(column).is_some());
        is_closed
            .then(|| self.sources.iter().filter(|source| source.is_read_by(value)).map(|source| source.id).collect())
    }

    /// Whether an expression follows from one of these rows alone, and is no constant.
    pub fn holds(&self, value: &Scalar) -> bool {
        value.is_row_local() && self.sources_read(value).is_some_and(|read| !read.is_empty())
    }

    /// Whether it follows from one row of the other sources alone, and is no constant.
    pub fn holds_without(&self, source: &Source, value: &Scalar) -> bool {
        self.holds(value) && !source.is_read_by(value)
    }

    /// Whether it has no RIGHT or FULL join.
    pub fn keeps_left(&self) -> bool {
        self.sources.iter().all(|source| !matches!(source.join, Join::Right | Join::Full))
    }

    /// Whether an outer join can fill a source's columns with NULL.
    pub fn is_null_supplied(&self, source: &Source) -> bool {
        let mut later = self.sources.iter().skip_while(|other| other.id != source.id).skip(1);
        matches!(source.join, Join::Left | Join::Full)
            || later.any(|other| matches!(other.join, Join::Right | Join::Full))
    }

    /// The parts of WHERE and of the inner joins' ON. Without a RIGHT or FULL join, any of them could stand in WHERE.
    pub fn conditions(&self) -> Vec<&Scalar<'a>> {
        let inner = self.sources.iter().filter(|source| source.join == Join::Inner);
        inner.flat_map(|source| &source.on).chain(&self.filter).collect()
    }

    /// The conditions that decide which rows of a source match.
    pub fn conditions_for<'r>(&'r self, source: &'r Source<'a>) -> Vec<&'r Scalar<'a>> {
        if source.is_inner() { self.conditions() } else { source.on.iter().collect() }
    }

    /// Each expression over a source that its join equates with one over the other sources, and that one.
    pub fn join_keys<'r>(&'r self, source: &'r Source<'a>) -> Vec<(&'r Scalar<'a>, &'r Scalar<'a>)> {
        let sides = self.conditions_for(source).into_iter().flat_map(Scalar::equated);
        sides.filter(|(own, other)| source.holds(own) && self.holds_without(source, other)).collect()
    }

    /// Its side of the `join_keys` that Hive compares without a loss, so that they fix its value.
    pub fn exact_keys<'r>(&'r self, source: &'r Source<'a>) -> Vec<&'r Scalar<'a>> {
        self.join_keys(source)
            .into_iter()
            .filter(|(own, other)| own.compares_exactly_with(other))
            .map(|(own, _)| own)
            .collect()
    }

    /// A column, and all those that have its very value in each row, through any chain of equalities.
    pub fn equals_of<'r>(&'r self, column: &'r Scalar<'a>) -> Vec<&'r Scalar<'a>> {
        let is_exact = |(own, other): &(&Scalar, &Scalar)| {
            other.column().is_some() && own.compares_exactly_with(other) && !own.data_type.is_floating()
        };
        let equalities = self.conditions().into_iter().flat_map(Scalar::equated).filter(is_exact).collect_vec();
        let mut equals = vec![column];
        let has = |equals: &[&Scalar], own: &Scalar| equals.iter().any(|known| known.is_same_as(own));
        while let Some((_, next)) = equalities.iter().find(|(own, other)| has(&equals, own) && !has(&equals, other)) {
            equals.push(next);
        }
        equals.truncate(if self.keeps_left() { usize::MAX } else { 1 });
        equals
    }

    /// Whether a condition reads this source alone.
    pub fn is_filtered(&self, source: &Source) -> bool {
        self.part(&[source.id]).is_ok_and(|own| !own.filter.is_empty())
    }

    pub fn scalars(&self) -> impl Iterator<Item = &Scalar<'a>> {
        let of_sources = self.sources.iter().flat_map(|source| {
            let call = if let Relation::Lateral(call, _) = &source.relation { Some(&**call) } else { None };
            source.on.iter().chain(call)
        });
        of_sources.chain(&self.filter)
    }

    pub fn scalars_mut(&mut self) -> impl Iterator<Item = &mut Scalar<'a>> {
        let of_sources = self.sources.iter_mut().flat_map(|source| {
            let call = if let Relation::Lateral(call, _) = &mut source.relation { Some(&mut **call) } else { None };
            source.on.iter_mut().chain(call)
        });
        of_sources.chain(&mut self.filter)
    }

    /// All of them, if they could be read once in place of twice.
    pub fn whole(&self) -> Attempt<Rows<'a>> {
        if !self.keeps_left() || self.sources.is_empty() || self.determinism() > Determinism::DependsOnArrival {
            return Err("its rows come through a FULL or RIGHT JOIN, or may differ each time");
        }
        Ok(self.clone())
    }

    /// Some inner sources, or a single one of any join, with the conditions that read no other.
    pub fn part(&self, ids: &[SourceId]) -> Attempt<Rows<'a>> {
        let sources = self.sources.iter().filter(|source| ids.contains(&source.id)).collect_vec();
        let is_apart = |source: &&Source| !source.is_lateral() && source.determinism() <= Determinism::DependsOnArrival;
        let conditions = match sources[..] {
            _ if !sources.iter().all(is_apart) => return Err(UNREADABLE),
            // The ON of a RIGHT or FULL join removes none of this side's rows.
            [only] if matches!(only.join, Join::Right | Join::Full) => Vec::new(),
            [only] if !only.is_inner() => only.on.iter().collect(),
            _ if !sources.iter().all(|source| source.is_inner()) => return Err("it spans an outer join"),
            _ if !self.keeps_left() => Vec::new(),
            _ => self.conditions(),
        };
        let mut part = Rows { sources: sources.into_iter().cloned().collect(), filter: Vec::new() };
        let is_own = |condition: &&Scalar| {
            condition.determinism == Determinism::Certain
                && part.sources_read(condition).is_some_and(|read| !read.is_empty())
        };
        let own = conditions.into_iter().filter(is_own).collect_vec();
        for (position, source) in part.sources.iter_mut().enumerate() {
            source.on.retain(|condition| position > 0 && own.iter().any(|own| own.is_same_as(condition)));
            source.join = Join::Inner;
        }
        own.into_iter().for_each(|condition| part.add_condition(condition.clone()));
        Ok(part)
    }

    /// Adds a condition to WHERE, unless one that is there implies it.
    pub fn add_condition(&mut self, condition: Scalar<'a>) {
        if !self.implies(&condition) {
            self.filter.push(condition);
        }
    }

    /// Whether a subquery's test is a condition of WHERE by itself, so that NULL and false both drop the row.
    pub fn requires(&self, test: &Scalar) -> bool {
        self.filter.iter().any(|condition| condition.unwrapped().op == test.op)
    }

    pub fn implies(&self, condition: &Scalar) -> bool {
        let tested =
            condition.args.first().filter(|_| condition.operator() == Some("is not null")).and_then(Scalar::column);
        let known = if self.keeps_left() { self.conditions() } else { self.filter.iter().collect() };
        let rules_out_null =
            |known: &Scalar| tested.is_some() && known.rejects_null_in(&|column| Some(column) == tested);
        known.into_iter().any(|known| known.is_equivalent_to(condition) || rules_out_null(known))
    }

    /// Adds a condition on which rows of a source match. Where that follows a comma or comes first, it goes to WHERE.
    pub fn add_to_join(&mut self, id: SourceId, condition: Scalar<'a>) {
        match self.source_mut(id) {
            Ok(source) if !source.on.is_empty() || !source.is_inner() => source.on.push(condition),
            _ => self.filter.push(condition),
        }
    }

    /// Keeps some of the conditions of WHERE and of the inner joins.
    pub fn retain_conditions(&mut self, keep: impl Fn(&Scalar<'a>) -> bool) {
        let inner = self.sources.iter_mut().filter(|source| source.join == Join::Inner).map(|source| &mut source.on);
        inner.chain([&mut self.filter]).for_each(|conditions| conditions.retain(&keep));
    }

    /// Puts others in the place of a condition of WHERE or of an inner join.
    pub fn replace_condition(&mut self, old: &Scalar, new: Vec<Scalar<'a>>) {
        let inner = self.sources.iter_mut().filter(|source| source.join == Join::Inner).map(|source| &mut source.on);
        let place = inner
            .chain([&mut self.filter])
            .find_map(|list| Some((list.iter().position(|own| own.is_same_as(old))?, list)));
        if let Some((position, list)) = place {
            list.splice(position..=position, new);
        }
    }

    /// Removes conditions from those that decide which rows of a source match.
    pub fn remove_conditions<'c>(&mut self, id: SourceId, removed: impl IntoIterator<Item = &'c Scalar<'a>>)
    where
        'a: 'c,
    {
        let removed = removed.into_iter().collect_vec();
        let stays = |condition: &Scalar| !removed.iter().any(|gone| gone.is_same_as(condition));
        match self.source_mut(id) {
            Ok(source) if !source.is_inner() => source.on.retain(stays),
            _ => self.retain_conditions(stays),
        }
    }

    /// An outer join's ON goes with it, and an inner join's goes to WHERE.
    pub fn remove_sources(&mut self, ids: &[SourceId]) -> Attempt<()> {
        let removed = self.sources.extract_if(.., |source| ids.contains(&source.id)).collect_vec();
        let inner = removed.into_iter().filter(|source| source.join == Join::Inner);
        self.filter.splice(0..0, inner.flat_map(|source| source.on));
        match self.sources.first().is_none_or(Source::is_inner) {
            true => Ok(()),
            false => Err("without it an outer join would come first"),
        }
    }

    pub fn join(&mut self, join: Join, source: Source<'a>, on: Vec<Scalar<'a>>) {
        self.sources.push(Source { join, on, ..source });
    }

    /// Adds a LATERAL VIEW, and gives its columns.
    pub fn add_lateral(
        &mut self,
        call: Scalar<'a>,
        alias: &str,
        wanted: impl IntoIterator<Item = (String, Type)>,
    ) -> Vec<Scalar<'a>> {
        let mut columns = Vec::<Column>::new();
        for (name, data_type) in wanted {
            let is_taken = |name: &str| columns.iter().any(|own| own.name == name);
            columns.push(Column::new(&free_name(&plain_name(&name), is_taken), data_type));
        }
        self.sources
            .push_mut(Source::new(Relation::Lateral(Box::new(call), false), alias, columns))
            .columns
            .iter()
            .map(Column::read)
            .collect()
    }

    /// Moves each condition of an inner join that reads a later source to where it can stand.
    pub(super) fn settle(&mut self) {
        for position in 0..self.sources.len() {
            if !self.sources[position].is_inner() {
                continue;
            }
            for condition in std::mem::take(&mut self.sources[position].on) {
                let last = self.sources.iter().rposition(|source| source.is_read_by(&condition)).unwrap_or(0);
                match &mut self.sources[last.max(position)] {
                    home if position > 0 && last <= position => home.on.push(condition),
                    home if last > position && home.is_inner() && !home.on.is_empty() => home.on.push(condition),
                    _ => self.filter.push(condition),
                }
            }
        }
        // A join that has lost its condition to WHERE takes it back, unless it was written with a comma.
        for position in 1..self.sources.len() {
            let (source, later) = (&self.sources[position], &self.sources[position + 1..]);
            if !source.is_inner() || !source.on.is_empty() || source.joined.is_none_or(|joined| joined.on.is_none()) {
                continue;
            }
            let joins = |condition: &mut Scalar| {
                let is_in_reach = !later.iter().any(|other| other.is_read_by(condition));
                is_in_reach && condition.is_row_local() && source.is_read_by(condition) && !source.holds(condition)
            };
            if self.keeps_left() {
                self.sources[position].on = self.filter.extract_if(.., joins).collect();
            }
        }
    }
}
