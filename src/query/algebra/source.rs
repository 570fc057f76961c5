//! What a SELECT reads: a table, a query, a set operation or a lateral view, with its columns and its join.

use std::rc::Rc;

use super::{Select, fresh_id};
use crate::query::{ColumnId, Determinism, Op, Scalar};
use crate::syntax::Span;
use crate::syntax::ast::{self, Join, SetOperator};
use crate::syntax::types::Type;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SourceId(pub(super) usize);

/// One entry of a FROM.
#[derive(Debug, Clone)]
pub struct Source<'a> {
    pub id: SourceId,
    pub relation: Relation<'a>,
    pub alias: String,
    /// They match the items of its SELECT by position.
    pub columns: Vec<Column>,
    pub join: Join,
    pub on: Vec<Scalar<'a>>,
    /// An upper bound, as far as the tables' statistics are right.
    pub most_rows: Option<u64>,
    /// The start of the names that we make up for it. It holds no variable's value.
    pub label: String,
    /// The name of its table as it is written, if that has a variable.
    pub(super) variable_name: Option<String>,
    /// The text of its relation and alias, and that of its join.
    pub(super) written: Option<&'a ast::Source>,
    pub(super) joined: Option<&'a ast::Source>,
}

#[derive(Debug, Clone)]
pub enum Relation<'a> {
    /// With its full name. One that is sampled, or a view that we can't read, is not `Certain`.
    Table(String, Determinism),
    Query(Rc<Select<'a>>, Home<'a>),
    /// The operators stand between the terms, and apply from left to right.
    Set(Vec<SetOperator>, Vec<Rc<Select<'a>>>),
    /// The call of a LATERAL VIEW, and whether that is OUTER.
    Lateral(Box<Scalar<'a>>, bool),
}

/// Where the SELECT of a source is written.
#[derive(Debug, Clone)]
pub enum Home<'a> {
    Inline,
    Cte(&'a ast::Cte),
    View(String),
    /// A rewrite has added it. It gets this name if it is printed as a CTE.
    New(String),
}

#[derive(Debug, Clone)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    pub data_type: Type,
    pub nullable: bool,
}

impl<'a> Source<'a> {
    pub(super) fn new(relation: Relation<'a>, alias: &str, columns: Vec<Column>) -> Source<'a> {
        let (id, alias, join) = (SourceId(fresh_id()), alias.to_owned(), Join::Inner);
        let (on, most_rows, variable_name, written, joined) = Default::default();
        Source {
            id,
            relation,
            label: alias.clone(),
            alias,
            columns,
            join,
            on,
            most_rows,
            variable_name,
            written,
            joined,
        }
    }

    /// Its columns have the names of the first term's items, and the given types.
    pub fn union_all(terms: Vec<Select<'a>>, types: impl Iterator<Item = Type>) -> Source<'a> {
        let columns = terms[0].items.iter().zip(types).map(|(item, data_type)| Column::new(&item.name, data_type));
        let (columns, union) = (columns.collect(), SetOperator { kind: ast::SetKind::Union, all: true });
        let operators = vec![union; terms.len() - 1];
        let terms = terms.into_iter().map(|term| Rc::new(term.settled())).collect();
        Source::new(Relation::Set(operators, terms), "branches", columns)
    }

    /// What a reader calls it: the name of its table, view or CTE, or else its alias.
    pub fn name(&self) -> &str {
        match &self.relation {
            Relation::Table(name, _) | Relation::Query(_, Home::View(name)) => crate::text::unqualified(name),
            Relation::Query(_, Home::Cte(cte)) => &cte.name,
            _ => &self.alias,
        }
    }

    /// Its place in the statement, from the words that join it to the end of its condition.
    pub fn span(&self) -> Option<Span> {
        self.joined.or(self.written).map(|written| written.span)
    }

    pub fn table(&self) -> Option<&str> {
        if let Relation::Table(name, _) = &self.relation { Some(name) } else { None }
    }

    pub(super) fn cte(&self) -> Option<&'a ast::Cte> {
        if let Relation::Query(_, Home::Cte(cte)) = self.relation { Some(cte) } else { None }
    }

    /// The SELECT of a subquery, CTE or view.
    pub fn body(&self) -> Option<&Select<'a>> {
        if let Relation::Query(body, _) = &self.relation { Some(body) } else { None }
    }

    /// That SELECT, or the terms of a set operation.
    pub fn bodies(&self) -> &[Rc<Select<'a>>] {
        match &self.relation {
            Relation::Query(body, _) => std::slice::from_ref(body),
            Relation::Set(_, terms) => terms,
            Relation::Table(..) | Relation::Lateral(..) => &[],
        }
    }

    /// Puts another SELECT with the same columns in the place of its own.
    pub fn set_body(&mut self, new: Select<'a>) {
        if let Relation::Query(body, _) = &mut self.relation {
            *body = Rc::new(new.in_place_of(body));
        }
    }

    /// Has it read another table, under the alias that it has.
    pub fn read_from(&mut self, table: &str, columns: Vec<Column>) {
        if self.variable_name.take().is_some() && self.alias == self.name() {
            let is_a_word = self.label.starts_with(char::is_alphabetic);
            self.alias = if is_a_word { self.label.clone() } else { "days".to_owned() };
        }
        (self.relation, self.columns) = (Relation::Table(table.to_owned(), Determinism::Certain), columns);
        (self.written, self.most_rows) = (None, None);
    }

    pub fn variable_name(&self) -> Option<&str> {
        self.variable_name.as_deref()
    }

    /// Whether it is a table or subquery that an inner join brings in, or the first.
    pub fn is_inner(&self) -> bool {
        self.join == Join::Inner && !self.is_lateral()
    }

    pub fn is_lateral(&self) -> bool {
        matches!(self.relation, Relation::Lateral(..))
    }

    pub fn position_of(&self, column: ColumnId) -> Option<usize> {
        self.columns.iter().position(|own| own.id == column)
    }

    /// The expression of its SELECT that a plain reading of its column stands for.
    pub fn value_of(&self, read: &Scalar) -> Option<&Scalar<'a>> {
        let body = self.body().filter(|body| body.items.len() == self.columns.len())?;
        Some(&body.items[self.position_of(read.column()?)?].value)
    }

    /// An expression over its columns, as one over the sources of its SELECT.
    pub fn inlined(&self, value: &Scalar<'a>) -> Scalar<'a> {
        let values = self.body().into_iter().flat_map(Select::values).cloned();
        value.substituted(&self.columns.iter().map(|column| column.id).zip(values).collect())
    }

    /// Whether an expression follows from one row of this source alone, and is no constant.
    pub fn holds(&self, value: &Scalar) -> bool {
        let reads = value.reads();
        value.is_row_local() && !reads.is_empty() && reads.iter().all(|&column| self.position_of(column).is_some())
    }

    pub fn is_read_by(&self, value: &Scalar) -> bool {
        value.reads().into_iter().any(|column| self.position_of(column).is_some())
    }
}

impl Column {
    pub fn new(name: &str, data_type: Type) -> Column {
        Column { id: ColumnId(fresh_id()), name: name.to_owned(), data_type, nullable: true }
    }

    pub fn read<'a>(&self) -> Scalar<'a> {
        let (op, data_type) = (Op::Column(self.id, self.name.clone()), self.data_type.clone());
        Scalar { op, data_type, nullable: self.nullable, ..Scalar::default() }
    }
}
