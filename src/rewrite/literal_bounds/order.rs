//! The fact that one table's days are never earlier or later than its partner's: in words, as a probe, and as a test.

use itertools::Itertools;

use super::pairs::Pair;
use crate::evidence::probe::{Coverage, Matched, Probe};
use crate::query::algebra::Column;
use crate::rewrite::{Condition, Subject};
use crate::syntax::quote;
use crate::text::unqualified;

/// For the lower bound and for the upper.
pub type Ends = [bool; 2];

/// A column that has a day for each row.
pub struct Days<'s> {
    pub column: &'s Column,
    pub has_default_partition: bool,
}

pub fn describe(pair: &Pair, [own, other]: &[Days; 2], ends: Ends) -> String {
    let side = match ends {
        [true, true] => "another",
        [true, false] => "an earlier",
        _ => "a later",
    };
    let keys = pair.names().into_iter().map(|(own, _)| own).join(", ");
    let partner = match pair.is_one_row() {
        true => format!("its {}", other.column.name),
        false => format!("the rows of {} with its {keys}", pair.partner.name),
    };
    format!("no row of {} has {side} {} than {partner}", pair.table.name, own.column.name)
}

/// Counts the pairs, and those in which the table's day is the earlier and the later one.
pub fn comparison(pair: &Pair, days: &[Days; 2]) -> Probe {
    let [own, other] = days.each_ref().map(|own| quote::name(&own.column.name));
    let counts = |first: &str, last: &str, other: &str| {
        format!("count({other}), count(if({first} < {other}, 1, NULL)), count(if({last} > {other}, 1, NULL))")
    };
    let purpose = format!("whether {} follows {} of {}", days[0].column.name, days[1].column.name, pair.partner.name);
    let probe = Probe { purpose, ..Probe::count(pair.table.name, Vec::new()) };
    if pair.is_one_row() {
        return Probe { select: counts(&own, &own, &other), ..probe };
    }
    // Grouped, the table's rows can't multiply the partner's.
    let keys = pair.names().into_iter().map(|(own, _)| quote::name(own)).unique().join(", ");
    Probe {
        select: format!("{keys}, min({own}) AS hivetune_first, max({own}) AS hivetune_last"),
        tail: format!("GROUP BY {keys}"),
        summary: counts("hivetune_first", "hivetune_last", &format!("{}.{other}", Matched::ALIAS)),
        matched: Some(Matched { table: pair.partner.name.to_owned(), on: equalities(pair, Probe::GROUPS) }),
        ..probe
    }
}

/// Counts the rows with a day that the bounds could lose.
pub fn strays(pair: &Pair, [own, other]: &[Days; 2], ends: Ends) -> Probe {
    let table = quote::name(unqualified(pair.table.name));
    let day = format!("{table}.{}", quote::name(&own.column.name));
    let partners =
        format!("{}.{}", if pair.is_one_row() { &table } else { Matched::ALIAS }, quote::name(&other.column.name));
    let is_stray = format!("{day} {}{} {partners}", if ends[0] { "<" } else { "" }, if ends[1] { ">" } else { "" });
    if pair.is_one_row() {
        return Probe::count(pair.table.name, vec![is_stray]);
    }
    let (partner, keys) = (quote::table(pair.partner.name), equalities(pair, &table));
    let filter = format!("EXISTS (SELECT 1 FROM {partner} {} WHERE {keys} AND {is_stray})", Matched::ALIAS);
    Probe::count(pair.table.name, vec![filter])
}

/// A bound would also lose a partition that spells no day, or the matches of one that the partner has and Hive reads.
/// The list of partitions has shown that there is none.
///
/// The test of the order can't tell: Hive leaves a row out of an EXISTS if a column that it compares is NULL.
pub fn has_only_days(subject: &Subject, table: &str, column: &Column) -> Condition {
    let name = quote::name(&column.name);
    let filter = match subject.calendars.get(table).filter(|_| column.data_type.is_text()) {
        Some(calendar) => {
            let shape = calendar.pattern.replace(char::is_alphabetic, "_");
            format!("{} IS NULL OR {name} NOT LIKE '{shape}'", calendar.day_range_sql().0)
        }
        None => format!("{name} IS NULL"),
    };
    let (fact, test) =
        (format!("each row of {table} has a day as its {}", column.name), Probe::count(table, vec![filter]));
    Condition { fact, probe: test.clone(), test, held_on: Some(Coverage::Complete) }
}

fn equalities(pair: &Pair, table: &str) -> String {
    let equal = |(own, other)| format!("{}.{} = {table}.{}", Matched::ALIAS, quote::name(other), quote::name(own));
    pair.names().into_iter().map(equal).join(" AND ")
}
