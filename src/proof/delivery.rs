//! What a checksum of the rows can't see: their order, and where they are written.

use itertools::Itertools;

use crate::case::Case;
use crate::sql::ast::{Expr, Item, Kind, Term, Tree};
use crate::sql::edit::{self, Edit};
use crate::sql::model::{Model, Texts, Traced};
use crate::sql::token::{self, significant};
use crate::sql::{Span, parse, quote};

pub fn difference(before: &Case, after: &Case) -> Option<String> {
    let ((old_targets, old_order), (new_targets, new_order)) = (delivery(before), delivery(after));
    let writes = (old_targets != new_targets).then_some("where or how the rows are written differs");
    writes.or((old_order != new_order).then_some("the ORDER BY differs")).map(str::to_owned)
}

/// A table that exists takes its columns by position, whatever their names.
pub fn keeps_names(case: &Case) -> bool {
    let tree = case.statement().and_then(|statement| parse::statement(&statement.sql.text).ok());
    tree.is_none_or(|tree| {
        tree.branches.iter().any(|branch| branch.target.as_ref().is_none_or(|target| target.table.is_empty()))
    })
}

fn delivery(case: &Case) -> (Vec<String>, Option<String>) {
    let texts = Texts::new(&case.statement().map(|statement| statement.sql.text).unwrap_or_default(), &case.tables);
    let Some(tree) = &texts.tree else { return (Vec::new(), last_order_by(&texts.text)) };
    let targets = tree.branches.iter().filter_map(|branch| Some(spelled(branch.target.as_ref()?.span.of(&texts.text))));
    (targets.collect(), final_order(tree, &texts.text, &Model::new(&texts, &case.tables, &case.database)))
}

/// Without what makes no difference: layout, case outside strings, and optional words.
fn spelled(sql: &str) -> String {
    let words = significant(sql).filter(|token| !token.is_any(&["asc", "table"]));
    words
        .map(|token| if token.kind == token::Kind::String { token.text.to_owned() } else { quote::bare(token.text) })
        .join(" ")
}

/// Where the parser can't follow, all from the last ORDER BY on has to stay as it is.
fn last_order_by(sql: &str) -> Option<String> {
    let (order, _) = significant(sql).tuple_windows().filter(|(order, by)| order.is("order") && by.is("by")).last()?;
    Some(spelled(&sql[order.span.start..]))
}

/// Each key as its position in the result, or else by the base columns that it reads. So aliases may change.
fn final_order(tree: &Tree, text: &str, model: &Model) -> Option<String> {
    let mut query = &tree.branches.last().filter(|branch| branch.keeps_order())?.query;
    while let (None, [Term::Nested(inner)]) = (&query.order_by, query.terms.as_slice()) {
        query = inner;
    }
    let clause = query.order_by.as_ref()?;
    let Some(block) = model.blocks.iter().position(|block| std::ptr::eq(block.query, query)) else {
        return Some(spelled(clause.span.of(text)));
    };
    let (outputs, items) = (&model.blocks[block].outputs, &model.blocks[block].select.items);
    let origin = |traced: Vec<Traced>| {
        let Traced { scan, sql, .. } = traced.into_iter().next()?;
        let table = &model.scans[scan].table;
        let earlier_uses = model.scans[..scan].iter().filter(|scan| scan.table == *table).count();
        Some(spelled(&format!("{table} {earlier_uses} {sql}")))
    };
    let by_origin = |expr: &Expr| {
        let names = expr.walk().filter(|inner| matches!(inner.kind, Kind::Name(_)));
        within(
            expr.span,
            text,
            names.filter_map(|name| Some(Edit::replace(name.span, origin(model.trace(block, name))?))),
        )
    };
    // The items before the first `*` and after the last have their place; what a `*` gives is traced.
    let is_listed = |item: &&Item| !matches!(item.expr.kind, Kind::Star(_));
    let mut columns = (0..outputs.len()).map(|column| origin(model.trace_output(block, column))).collect_vec();
    let leading = items.iter().take_while(is_listed).zip(0..columns.len());
    for (item, column) in leading.chain(items.iter().rev().take_while(is_listed).zip((0..columns.len()).rev())) {
        columns[column] = Some(by_origin(&item.expr));
    }
    let resolved = |key: &Expr| {
        let named = match &key.kind {
            Kind::Name(parts) if parts.len() == 1 => outputs.iter().position(|output| output.name == parts[0].0),
            _ => None,
        };
        let own = by_origin(key);
        let position =
            named.or_else(|| columns.iter().position(|column| column.as_ref() == Some(&own) && !key.is_constant()));
        Edit::replace(key.span, position.map_or(own, |position| (position + 1).to_string()))
    };
    Some(within(clause.span, text, clause.exprs.iter().map(resolved)))
}

/// A part of a text, after edits that lie in it.
fn within(span: Span, text: &str, edits: impl Iterator<Item = Edit>) -> String {
    let moved =
        |edit: Edit| Edit::replace(Span::new(edit.span.start - span.start, edit.span.end - span.start), edit.text);
    spelled(&edit::apply(span.of(text), &edits.map(moved).collect_vec()).unwrap_or_else(|| span.of(text).to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Column, Table};

    fn differ(before: &str, after: &str) -> bool {
        let columns = ["id", "s"].map(|name| Column { name: name.to_owned(), data_type: "int".to_owned() });
        let table = Table { name: "d.t".to_owned(), columns: columns.into(), ..Table::default() };
        let base = Case { database: "d".to_owned(), tables: [(table.name.clone(), table)].into(), ..Case::default() };
        let [before, after] = [before, after].map(|sql| Case { script: sql.to_owned(), ..base.clone() });
        difference(&before, &after).is_some()
    }

    #[test]
    fn another_order_or_target_is_a_difference() {
        for (statement, old, new) in [
            ("SELECT a.s FROM t a, t b ORDER BY @.id", "a", "b"),
            ("SELECT a.id, b.id FROM t a, t b ORDER BY @.id", "a", "b"),
            ("SELECT CAST(id AS string) AS id FROM t ORDER BY @", "t.id", "id"),
            ("SELECT id FROM t ORDER BY s = '@'", "A", "a"),
            ("(SELECT id FROM t ORDER BY id @)", "ASC", "DESC"),
            ("SELECT id FROM t FOR SYSTEM_TIME AS OF 1 ORDER BY id @", "ASC", "DESC"),
            ("INSERT OVERWRITE DIRECTORY '/x' SELECT id FROM t @ BY id", "ORDER", "SORT"),
            ("INSERT @ TABLE u SELECT id FROM t", "INTO", "OVERWRITE"),
            ("INSERT INTO u PARTITION (p='@') SELECT id FROM t", "a", "b"),
        ] {
            assert!(differ(&statement.replace('@', old), &statement.replace('@', new)), "{statement}");
        }
    }

    #[test]
    fn another_spelling_is_none() {
        for (before, after) in [
            (
                "SELECT *, id + 1 FROM t a ORDER BY a.s, id + 1",
                "SELECT a.id, a.s, id + 1 FROM t a ORDER BY a.s, id + 1",
            ),
            ("SELECT a.id FROM t a ORDER BY a.id ASC", "select id from t order by 1"),
            (
                "SELECT a.id FROM t a ORDER BY a.s",
                "SELECT id FROM (SELECT * FROM t UNION ALL SELECT * FROM t) u ORDER BY s",
            ),
            ("INSERT INTO TABLE `u` SELECT id FROM t ORDER BY id", "insert into U SELECT id FROM t SORT BY id"),
        ] {
            assert!(!differ(before, after), "{before}");
        }
    }
}
