//! Builds a subquery for a FROM, column by column.

use std::rc::Rc;

use itertools::Itertools;

use super::{Attempt, Column, Home, Item, Relation, Rows, Select, Source, SourceId};
use crate::query::Scalar;
use crate::syntax::token::is_word;

const LONGEST_NAME: usize = 40;

pub struct Derived<'a> {
    pub select: Select<'a>,
    columns: Vec<Column>,
    /// The sources of the outer SELECT whose place it takes.
    replaces: Vec<SourceId>,
    name: String,
}

impl<'a> Derived<'a> {
    /// One that is to stand beside the outer SELECT's sources, under a name that tells what it holds.
    pub fn new(rows: Rows<'a>, name: &str) -> Derived<'a> {
        let select = Select::of(rows, Vec::new());
        Derived { select, columns: Vec::new(), replaces: Vec::new(), name: plain_name(name) }
    }

    /// One that is to take the place of some sources. Their conditions leave the outer SELECT.
    pub fn out_of(outer: &mut Select<'a>, part: &Rows<'a>, name: &str) -> Derived<'a> {
        let replaces = part.ids();
        replaces.iter().take(1).for_each(|&first| outer.rows.remove_conditions(first, part.conditions()));
        // The outer joins among several sources go with them.
        let within = outer.rows.sources.iter_mut().filter(|source| replaces.len() > 1 && replaces.contains(&source.id));
        within.filter(|source| !source.is_inner()).for_each(|source| source.on.clear());
        Derived::new(part.clone(), name).replacing(replaces)
    }

    pub fn replacing(self, sources: impl IntoIterator<Item = SourceId>) -> Derived<'a> {
        Derived { replaces: sources.into_iter().collect(), ..self }
    }

    /// Has it select an expression, and gives the column by which the outer SELECT reads that.
    pub fn add(&mut self, value: &Scalar<'a>, name: &str) -> Scalar<'a> {
        let name = plain_name(name);
        let is_taken =
            self.select.rows.sources.iter().flat_map(|source| &source.columns).any(|column| column.name == name);
        let hides_a_column = is_taken && value.name() != Some(&name);
        self.select_as(value, &if hides_a_column { format!("{name}_2") } else { name }, false)
    }

    /// The same under the name that it has, or one that describes it. A column of a replaced source keeps its id, so that
    /// the outer SELECT need not change.
    pub fn pass(&mut self, value: &Scalar<'a>) -> Scalar<'a> {
        let source = value.column().and_then(|column| self.select.rows.source_of(column));
        let (Some(source), Some(name)) = (source, value.name()) else {
            let column = value.columns().find_map(Scalar::name);
            let words = match value.json_field() {
                Some(field) => [column, Some(field)],
                None => [value.unwrapped().function(), column],
            };
            return self.add(value, &words.into_iter().flatten().join("_"));
        };
        let name = if self.has(name) { format!("{}_{name}", source.alias) } else { name.to_owned() };
        self.select_as(value.unwrapped(), &name, self.replaces.contains(&source.id))
    }

    /// Groups by an expression, and passes it on.
    pub fn key(&mut self, value: &Scalar<'a>) -> Scalar<'a> {
        self.group_by(value);
        self.pass(value)
    }

    /// The same under the alias that it has in another SELECT.
    pub fn key_of(&mut self, select: &Select, value: &Scalar<'a>) -> Scalar<'a> {
        self.group_by(value);
        match select.alias_of(value) {
            Some(alias) if value.column().is_none() => self.add(value, alias),
            _ => self.pass(value),
        }
    }

    pub fn group_by(&mut self, value: &Scalar<'a>) {
        if !self.select.has_key(value) {
            self.select.group_by.push(value.unwrapped().clone());
        }
    }

    fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name)
    }

    fn select_as(&mut self, value: &Scalar<'a>, wanted: &str, keeps_id: bool) -> Scalar<'a> {
        let kept = value.column().filter(|_| keeps_id);
        let mut known = self.select.values().zip(&self.columns);
        if let Some((_, column)) =
            known.find(|(item, column)| item.is_same_as(value) && kept.is_none_or(|id| id == column.id))
        {
            return column.read();
        }
        drop(known);
        let name = free_name(wanted, |name| self.has(name));
        let column = Column::new(&name, value.data_type.clone());
        self.select.items.push(Item::new(value.clone(), &name));
        self.columns.push_mut(Column { id: kept.unwrap_or(column.id), ..column }).read()
    }

    /// The columns of the replaced sources that the outer SELECT still reads.
    pub fn still_read(&self, outer: &Select<'a>) -> Vec<Scalar<'a>> {
        let mut rest = outer.clone();
        if self.replaces.len() > 1 {
            rest.rows.sources.retain(|source| !self.replaces.contains(&source.id) || source.is_inner());
        }
        let replaced = outer.rows.sources.iter().filter(|source| self.replaces.contains(&source.id));
        replaced.flat_map(|source| rest.columns_read(source)).map(Column::read).collect()
    }

    /// Passes on what the outer SELECT still reads, and puts the subquery where its first source stood.
    pub fn put_into(mut self, outer: &mut Select<'a>) -> Attempt<()> {
        self.still_read(outer).iter().for_each(|column| _ = self.pass(column));
        let replaces = std::mem::take(&mut self.replaces);
        let [first, others @ ..] = replaces.as_slice() else { return Err("it has no source") };
        let (new, place) = (self.into_source()?, outer.rows.source_mut(*first)?);
        // Expressions that name a single source go on naming it, unless that name holds a variable's value.
        let keeps_alias = others.is_empty() && (place.alias != place.name() || place.alias == place.label);
        let alias = if keeps_alias { place.alias.clone() } else { new.alias };
        *place = Source {
            id: *first,
            alias,
            join: place.join,
            on: std::mem::take(&mut place.on),
            joined: place.joined,
            ..new
        };
        outer.rows.remove_sources(others)
    }

    pub fn into_source(mut self) -> Attempt<Source<'a>> {
        if self.columns.is_empty() {
            if self.select.groups() && self.select.group_by.is_empty() {
                return Err("nothing would be read from its total");
            }
            self.add(&super::sql("1", []), "one");
        }
        // Plain columns read best before those that are computed.
        let pairs = self.select.items.into_iter().zip(self.columns);
        let columns;
        (self.select.items, columns) = pairs.sorted_by_key(|(item, _)| item.value.column().is_none()).unzip();
        let relation = Relation::Query(Rc::new(self.select.settled()), Home::New(self.name.clone()));
        Ok(Source::new(relation, &self.name, columns))
    }
}

/// A name that needs no backticks, from any words.
pub(super) fn plain_name(words: &str) -> String {
    let name = words.to_lowercase().split(|c| !is_word(c) || c == '_').filter(|word| !word.is_empty()).join("_");
    let name = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("value_{name}") };
    name[..name.len().min(LONGEST_NAME)].trim_end_matches('_').to_owned()
}

pub(super) fn free_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = [wanted.to_owned()].into_iter().chain((2..).map(|number| format!("{wanted}_{number}")));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}
