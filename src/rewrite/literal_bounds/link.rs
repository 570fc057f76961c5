//! Finds the partition columns whose values have to be among the keys of another, filtered table.

use super::pairs::Side;
use super::period::Period;
use crate::query::algebra::{Column, Rows, Select, Source};
use crate::query::{ColumnId, Op, Scalar};
use crate::rewrite::Subject;
use crate::syntax::ast::Join;

pub struct Link<'s, 'a> {
    pub source: &'s Source<'a>,
    pub column: &'s Column,
    /// The tables behind the source, each with the partition column that this one is.
    pub partitioned: Vec<(&'s str, &'s str)>,
    pub keys: Keys<'s, 'a>,
}

/// The other table, its key, and the conditions that its rows meet.
pub struct Keys<'s, 'a> {
    pub table: &'s str,
    pub key: &'s Scalar<'a>,
    pub conditions: Vec<Scalar<'a>>,
    pub period: Option<Period>,
}

impl<'s, 'a> Link<'s, 'a> {
    /// One for each partition column that has no bound of its own. A calendar's period comes before any other.
    pub fn all(subject: &Subject, select: &'s Select<'a>) -> Vec<Link<'s, 'a>> {
        let rows = &select.rows;
        let of_source = |source: &'s Source<'a>| {
            source.columns.iter().filter_map(move |column| {
                let partitioned = unbounded_partitions(subject, rows, column.id)?;
                Some(Link { partitioned, ..Link::of(subject, rows, source, column)? })
            })
        };
        rows.sources.iter().filter(|_| rows.keeps_left()).flat_map(of_source).collect()
    }

    /// The one by which a calendar's period restricts any column of a table.
    pub fn of_period(subject: &Subject, side: &Side<'s, 'a>, column: &'s Column) -> Option<Link<'s, 'a>> {
        Link::of(subject, &side.select.rows, side.source, column).filter(|link| link.keys.period.is_some())
    }

    pub fn bounds(&self, table: &str) -> bool {
        self.partitioned.iter().any(|(own, _)| *own == table)
    }

    fn of(subject: &Subject, rows: &'s Rows<'a>, source: &'s Source<'a>, column: &'s Column) -> Option<Link<'s, 'a>> {
        let is_it = |value: &Scalar| value.column() == Some(column.id);
        let conditions = conditions_on(rows, source);
        let equated = conditions.iter().flat_map(|own| own.equated()).filter(|(own, _)| is_it(own));
        let joined = equated.flat_map(|(_, other)| rows.equals_of(other)).filter(|other| !source.is_read_by(other));
        let listed = conditions.iter().filter_map(|own| {
            let test =
                Some(own.unwrapped()).filter(|own| matches!(own.op, Op::Subquery("in", _)) && is_it(&own.args[0]));
            key_of(test?.subquery()?, 0)
        });
        let sorts_alike = |key: &Scalar| {
            key.data_type == column.data_type || (key.data_type.is_integer() && column.data_type.is_integer())
        };
        let keys = joined.map(|key| (rows, key)).chain(listed).filter(|(_, key)| sorts_alike(key));
        let keys =
            keys.filter_map(|(rows, key)| Keys::of(subject, rows, key)).min_by_key(|own| own.period.is_none())?;
        Some(Link { source, column, partitioned: Vec::new(), keys })
    }
}

impl<'s, 'a> Keys<'s, 'a> {
    /// Follows a key into subqueries, down to its table.
    fn of(subject: &Subject, rows: &'s Rows<'a>, key: &'s Scalar<'a>) -> Option<Keys<'s, 'a>> {
        let partner = rows.source_of(key.column()?).filter(|own| own.is_inner() || own.join == Join::Semi)?;
        let Some(table) = partner.table() else {
            let (rows, key) = key_of(partner.body()?, partner.position_of(key.column()?)?)?;
            return Keys::of(subject, rows, key);
        };
        let (key, mut conditions) = (key.unwrapped(), rows.part(&[partner.id]).ok()?.filter);
        let period = Period::of(subject, partner, key, &conditions);
        conditions.retain(Scalar::is_row_local);
        let is_filtered = (period.is_some() || !conditions.is_empty()) && partner.variable_name().is_none();
        is_filtered.then_some(Keys { table, key, conditions, period })
    }
}

pub fn conditions_on<'s, 'a>(rows: &'s Rows<'a>, source: &'s Source<'a>) -> Vec<&'s Scalar<'a>> {
    let semi_joins = rows.sources.iter().filter(|other| other.join == Join::Semi && source.is_inner());
    rows.conditions_for(source).into_iter().chain(semi_joins.flat_map(|other| &other.on)).collect()
}

/// The partition columns that a column is, in every term of the unions and subqueries to which Hive would move a test of it.
/// `None` if one of them is another column, or has a bound already.
fn unbounded_partitions<'s>(subject: &Subject, rows: &'s Rows, column: ColumnId) -> Option<Vec<(&'s str, &'s str)>> {
    let source = rows.source_of(column)?;
    let position = source.position_of(column)?;
    let name = source.columns[position].name.as_str();
    let is_partitioned = |table| subject.case.tables.get(table).is_some_and(|own| own.is_partition_column(name));
    if source.bodies().is_empty() && !source.table().is_some_and(is_partitioned) {
        return None;
    }
    let mut compared = conditions_on(rows, source).into_iter().flat_map(Scalar::both_ways);
    if compared.any(|(own, _, bound)| own.column() == Some(column) && bound.is_constant()) {
        return None;
    }
    let mut found = Vec::from_iter(source.table().map(|table| (table, name)));
    for body in source.bodies() {
        let (rows, key) = key_of(body, position)?;
        let passes = body.limit.is_none() && body.sets.is_none() && body.windows().is_empty() && rows.keeps_left();
        let key = key.column().filter(|_| passes && key.data_type == source.columns[position].data_type)?;
        found.extend(
            unbounded_partitions(subject, rows, key).filter(|_| rows.source_of(key).is_some_and(Source::is_inner))?,
        );
    }
    Some(found)
}

/// Whatever else a SELECT does, a plain column of it has only values of its filtered rows.
fn key_of<'s, 'a>(select: &'s Select<'a>, position: usize) -> Option<(&'s Rows<'a>, &'s Scalar<'a>)> {
    select.ensure_open().ok()?;
    Some((&select.rows, &select.items.get(position)?.value))
}
