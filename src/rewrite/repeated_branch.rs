//! Reads once the rows that several branches of a UNION ALL each read.
//!
//! ```sql
//! SELECT k, sum(v) FROM t GROUP BY k UNION ALL SELECT NULL, sum(v) FROM t                       -- before
//! SELECT k, sum(v) FROM t GROUP BY k GROUPING SETS ((k), ())                                    -- after
//!
//! SELECT 'a', sum(v) FROM t WHERE p UNION ALL SELECT 'b', sum(w) FROM t WHERE q                  -- before
//! SELECT name, total FROM (SELECT sum(CASE WHEN p THEN v END) AS a, sum(CASE WHEN q THEN w END) AS b   -- after
//!                          FROM t WHERE p OR q) totals
//! LATERAL VIEW stack(2, 'a', a, 'b', b) branch AS name, total
//!
//! SELECT id FROM t WHERE k = 'a' UNION ALL SELECT id FROM t WHERE k = 'b'                        -- before
//! SELECT id FROM t WHERE k IN ('a', 'b')                                                         -- after
//! ```
//!
//! Branches with different keys become grouping sets. Those with the same keys share one group, which `stack` turns into a row
//! for each branch, and so do branches that don't aggregate. A branch gives a row only for a group in which it has rows.
//! Every column goes through `stack`, because Hive 4.0 silently drops a filter that reads columns from both sides of a
//! LATERAL VIEW.
//!
//! Where no row can be in two branches, one filter takes them all, and a CASE picks the values of each row's branch.

use std::rc::Rc;

use itertools::Itertools;

use super::aggregates::Merged;
use super::{Attempt, Change, Outcome, Page, Place, Rewrite, structural};
use crate::evidence::Severity;
use crate::query::algebra::{Column, Derived, Item, Relation, Rows, Select, Sets, all_of, any_of, holes, sql};
use crate::query::{Determinism, Op, Scalar, is_table_function};
use crate::syntax::ast::SetKind;
use crate::syntax::types::Type;
use crate::text::times;

pub static REWRITE: Rewrite =
    Rewrite { id: "repeated-branch", find: |subject| structural(subject, &REWRITE, law), page: Some(PAGE) };
inventory::submit!(&REWRITE);

const PAGE: Page = Page {
    severity: Severity::Medium,
    summary: "Several branches of a UNION ALL read the same rows.",
    why: "Each branch filters, joins and aggregates them again.",
    seen: "Two or more branches have the same FROM. Their filters, keys and columns may differ.",
    safe: "Same rows: the branches become grouping sets, conditional aggregates that `stack` turns back into rows, or one filter if no row is in two.",
};

struct Branch<'s, 'a> {
    /// Its place among the terms of the union.
    term: usize,
    select: &'s Select<'a>,
    /// Its keys, over the columns of the first branch that reads the same sources.
    keys: Vec<Scalar<'a>>,
}

fn law<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    let set = place
        .select
        .as_set()
        .filter(|(operators, _)| operators.iter().all(|set| set.all && set.kind == SetKind::Union));
    let (mut outcomes, mut twins) = (Vec::new(), Vec::<Vec<Branch>>::new());
    for (term, select) in set.into_iter().flat_map(|(_, terms)| terms).enumerate() {
        if let Err(why) = ensure_plain(select) {
            outcomes.push((select.span(), Err(why)));
            continue;
        }
        let keys = |rows: &Rows<'a>| {
            let columns = select.rows.onto(rows)?;
            Some(select.keys().into_iter().map(|key| key.substituted(&columns)).collect())
        };
        let mut alike = twins.iter_mut().filter(|group| group[0].select.groups() == select.groups());
        match alike.find_map(|group| Some((keys(&group[0].select.rows)?, group))) {
            Some((keys, group)) => group.push(Branch { term, select, keys }),
            None => twins.push(vec![Branch { term, select, keys: select.keys().into_iter().cloned().collect() }]),
        }
    }
    for twins in &twins {
        let by_keys = twins
            .iter()
            .into_group_map_by(|branch| branch.keys.iter().map(Scalar::fingerprint).sorted().dedup().collect_vec());
        let are_sets = by_keys.len() == twins.len();
        let groups = if are_sets {
            vec![twins.iter().collect()]
        } else {
            by_keys.into_values().sorted_by_key(|group| group[0].term).collect_vec()
        };
        outcomes.extend(
            groups.iter().map(|group| (group[group.len().min(2) - 1].select.span(), at(place, group, are_sets))),
        );
    }
    outcomes
}

fn ensure_plain(branch: &Select) -> Attempt<()> {
    branch.edit()?.rows.whole()?;
    if branch.distinct
        || branch.sets.is_some()
        || !branch.windows().is_empty()
        || !branch.stands_alone()
        || branch.as_set().is_some()
    {
        return Err("it has a DISTINCT, grouping sets, a window, a LIMIT or branches of its own");
    }
    let is_plain = |value: &Scalar| {
        value.determinism == Determinism::Certain && !value.has_subquery() && !is_table_function(value)
    };
    if !branch.later_scalars().all(is_plain) {
        return Err("it selects a subquery, a table function or a value that may differ each time");
    }
    if branch.keys().is_empty() && !branch.group_by.is_empty() {
        return Err("it is grouped by constants alone, which unlike a total gives no row for no input");
    }
    Ok(())
}

fn at<'a>(place: Place<'_, 'a>, branches: &[&Branch<'_, 'a>], are_sets: bool) -> Attempt<Change<'a>> {
    let [first, later @ ..] = branches else { return Err("it has no branch") };
    if later.is_empty() {
        return Err("no other branch reads the same tables and groups them in a way that fits");
    }
    let mut select = place.select.edit()?;
    let (columns, main) = (&place.select.rows.sources[0].columns, place.main_source(&first.select.rows)?);
    let Relation::Set(operators, terms) = &mut select.rows.sources[0].relation else { return Err("it is no union") };
    // Hive widens the types two at a time, so a third could round a value on its way.
    let has = |position: usize, wanted: Type| terms.iter().any(|term| term.items[position].value.data_type == wanted);
    if (0..columns.len()).any(|position| has(position, Type::Float) && has(position, Type::Double)) {
        return Err("a column of it is a float in one branch and a double in another");
    }
    let merged = Merged::new(&branches.iter().map(|branch| &branch.select.rows).collect_vec())?;
    let (new, detail) = match are_sets {
        true => (as_sets(&merged, branches, columns)?, "GROUPING SETS computes every level in one pass."),
        false if let Some(new) = as_one_filter(&merged, branches, columns) => {
            (new, "No row is in two of these branches, so one filter takes them all.")
        }
        false => (stacked(place, &merged, branches, columns)?, "One pass computes the values of all these branches."),
    };
    terms[first.term] = Rc::new(new.in_place_of(first.select));
    later.iter().rev().for_each(|branch| _ = (terms.remove(branch.term), operators.pop()));
    let (name, count) = (main.name(), branches.len());
    let change = Change::new(select, main, format!("Read {name} once for {count} branches"))
        .because(format!("{name} is read {} under UNION ALL", times(count)), detail);
    Ok(Change { object: count.to_string(), ..change })
}

/// What a group or row must meet to give a row of each branch.
fn conditions<'a>(merged: &Merged<'a>, branches: &[&Branch<'_, 'a>]) -> Attempt<Vec<Vec<Scalar<'a>>>> {
    let of_branch = |(index, branch): (usize, &&Branch<'_, 'a>)| {
        let has_rows = match branch.select.groups() {
            true => merged.presence(index).filter(|_| !branch.keys.is_empty()),
            false => merged.condition(index),
        };
        has_rows
            .into_iter()
            .map(Ok)
            .chain(branch.select.having.iter().map(|test| merged.grouped(index, test)))
            .collect()
    };
    branches.iter().enumerate().map(of_branch).collect()
}

/// A branch's value for a column of the union, in that column's type.
fn cell<'a>(merged: &Merged<'a>, index: usize, value: &Scalar<'a>, column: &Column) -> Attempt<Scalar<'a>> {
    let (from, to, value) = (&value.data_type, &column.data_type, merged.grouped(index, value)?);
    // How many digits a union gives a bigint beside a decimal depends on who plans it.
    let is_open = matches!(to, Type::Decimal(..)) && *from == Type::BigInt;
    match () {
        _ if matches!(to, Type::Unknown | Type::Void) || is_open || (from != to && to.is_complex()) => {
            Err("a column has a type that no cast would give for certain")
        }
        _ if from == to => Ok(value),
        _ => Ok(sql(&format!("CAST(_ AS {to})"), [&value])),
    }
}

fn as_sets<'a>(merged: &Merged<'a>, branches: &[&Branch<'_, 'a>], columns: &[Column]) -> Attempt<Select<'a>> {
    let keys =
        branches.iter().flat_map(|branch| &branch.keys).unique_by(|key| key.fingerprint()).cloned().collect_vec();
    let has = |set: usize, key: &Scalar| branches[set].keys.iter().any(|own| own.is_equivalent_to(key));
    // Its bits are those of the keys that a set leaves out, with the first key's highest.
    let id = |set: usize| keys.iter().fold(0u64, |id, key| id << 1 | u64::from(!has(set, key)));
    // Hive would take such a part for that key, which is NULL in this set.
    let mut spells_absent_key = branches
        .iter()
        .enumerate()
        .flat_map(|(set, branch)| branch.select.later_scalars().map(move |value| (set, value)));
    let is_absent = |(set, value): (usize, &Scalar<'a>)| {
        let mut verdict = |part: &Scalar<'a>| match () {
            _ if part.is_aggregate() || has(set, part) => Ok(Some(part.clone())),
            _ if keys.iter().any(|key| key.is_equivalent_to(part)) => Err(""),
            _ => Ok(None),
        };
        merged.translated(set, value).try_map(&mut verdict).is_err()
    };
    if keys.len() > 30 || spells_absent_key.any(is_absent) {
        return Err(
            "a branch computes another's key, which would be NULL in its own set, or there are more than 30 keys",
        );
    }
    let item = |(position, column): (usize, &Column)| {
        let values = branches.iter().map(|branch| &branch.select.items[position].value).collect_vec();
        let is_null =
            |value: &Scalar| value.unwrapped().op == Op::Null || (value.op == Op::Cast && value.args[0].op == Op::Null);
        let mut arms = Vec::<(Scalar, Vec<u64>)>::new();
        for (set, value) in values.iter().enumerate().filter(|(_, value)| !is_null(value)) {
            let value = cell(merged, set, value, column)?;
            match arms.iter_mut().find(|(known, _)| known.is_same_as(&value)) {
                Some((_, ids)) => ids.push(id(set)),
                None => arms.push((value, vec![id(set)])),
            }
        }
        let is_null_when_absent = |key: &Scalar| (0..values.len()).all(|set| has(set, key) != is_null(values[set]));
        let arm = |(_, ids): &(_, Vec<u64>)| match ids[..] {
            [id] => format!("WHEN GROUPING__ID = {id} THEN _"),
            _ => format!("WHEN GROUPING__ID IN ({}) THEN _", ids.iter().join(", ")),
        };
        let value = match &arms[..] {
            [] => cell(merged, 0, &sql("NULL", []), column)?,
            [(value, ids)] if ids.len() == values.len() || is_null_when_absent(value) => value.clone(),
            _ => {
                sql(&format!("CASE {}\nEND", arms.iter().map(arm).join("\n     ")), arms.iter().map(|(value, _)| value))
            }
        };
        Ok(Item::new(value, &column.name))
    };
    let mut select = Select::of(merged.rows.clone(), columns.iter().enumerate().map(item).collect::<Attempt<_>>()?);
    let tests = conditions(merged, branches)?;
    if tests.iter().any(|own| !own.is_empty()) {
        let arm = |(set, own): (usize, Vec<Scalar<'a>>)| {
            all_of(&[vec![sql(&format!("GROUPING__ID = {}", id(set)), [])], own].concat())
        };
        select.having.push(any_of(&tests.into_iter().enumerate().map(arm).collect_vec()));
    }
    let sets = (0..branches.len()).map(|set| keys.iter().filter(|key| has(set, key)).cloned().collect()).collect();
    (select.sets, select.group_by) = (Some(Sets::Listed(sets)), keys);
    Ok(select)
}

fn as_one_filter<'a>(merged: &Merged<'a>, branches: &[&Branch<'_, 'a>], columns: &[Column]) -> Option<Select<'a>> {
    let rows = merged.disjoint_rows().filter(|_| !branches[0].select.groups())?;
    let item = |(position, column): (usize, &Column)| {
        let values = cells(merged, branches, position, column).ok()?;
        let (last, others) = values.split_last()?;
        if others.iter().all(|value| value.is_same_as(last)) {
            return Some(Item::new(last.clone(), &column.name));
        }
        let tests = (0..others.len()).map(|index| merged.condition(index)).collect::<Option<Vec<_>>>()?;
        let template = format!("CASE {}ELSE _\nEND", "WHEN _ THEN _\n     ".repeat(others.len()));
        let value = sql(&template, tests.iter().interleave(others).chain([last]));
        is_simple(&column.data_type).then(|| Item::new(value, &column.name))
    };
    Some(Select::of(rows, columns.iter().enumerate().map(item).collect::<Option<_>>()?))
}

/// Each branch's value for a column of the union.
fn cells<'a>(
    merged: &Merged<'a>,
    branches: &[&Branch<'_, 'a>],
    position: usize,
    column: &Column,
) -> Attempt<Vec<Scalar<'a>>> {
    let values = branches.iter().map(|branch| &branch.select.items[position].value);
    values.enumerate().map(|(index, value)| cell(merged, index, value, column)).collect()
}

/// `stack` fails on the structs that ORC gives it, and now and then takes two equal types with a length for different ones.
fn is_simple(data_type: &Type) -> bool {
    !data_type.is_complex() && !matches!(data_type, Type::Decimal(..) | Type::Char(_) | Type::Varchar(_))
}

fn stacked<'a>(
    place: Place,
    merged: &Merged<'a>,
    branches: &[&Branch<'_, 'a>],
    columns: &[Column],
) -> Attempt<Select<'a>> {
    if !columns.iter().all(|column| is_simple(&column.data_type)) {
        return Err("a column is complex, a decimal or a text of fixed length, on which stack may fail");
    }
    let label = |index: usize| {
        let word = branches[index].select.values().find_map(Scalar::word);
        word.map_or(format!("branch_{}", index + 1), str::to_owned)
    };
    let mut totals = Derived::new(merged.rows.clone(), &format!("{}_totals", place.main_source(&merged.rows)?.label));
    branches[0].select.keys().into_iter().for_each(|key| totals.group_by(key));
    let (mut names, mut rows) = (Vec::new(), vec![Vec::new(); branches.len()]);
    for (position, column) in columns.iter().enumerate() {
        let values = cells(merged, branches, position, column)?;
        let is_shared = values.iter().all(|value| value.is_same_as(&values[0]));
        for (index, value) in values.into_iter().enumerate() {
            let name = if is_shared { column.name.clone() } else { format!("{}_{}", label(index), column.name) };
            rows[index].push(if value.is_constant() { value } else { totals.add(&value, &name) });
        }
        names.push((column.name.clone(), column.data_type.clone()));
    }
    let tests = conditions(merged, branches)?;
    if tests.iter().any(|own| !own.is_empty()) {
        for (index, own) in tests.iter().enumerate() {
            rows[index].push(if own.is_empty() {
                sql("true", [])
            } else {
                totals.add(&all_of(own), &format!("has_{}", label(index)))
            });
        }
        names.push(("is_present".to_owned(), Type::Boolean));
    }
    if totals.select.groups() != branches[0].select.groups() {
        return Err("its totals select no aggregate");
    }
    let template = format!("stack({},\n  {}\n)", rows.len(), rows.iter().map(|row| holes(row.len())).join(",\n  "));
    let mut from = Rows::of(totals.into_source()?);
    let mut stacked = from.add_lateral(sql(&template, rows.iter().flatten()), "branch", names);
    from.filter = stacked.split_off(columns.len());
    Ok(Select::of(
        from,
        stacked.into_iter().zip(columns).map(|(value, column)| Item::new(value, &column.name)).collect(),
    ))
}

#[cfg(test)]
inventory::submit!(super::spellings::Spellings(&REWRITE, SPELLINGS));

#[cfg(test)]
const SPELLINGS: &str = "
fires: levels of one total
  SELECT c, k, sum(v) AS total FROM o GROUP BY c, k
  UNION ALL
  SELECT c, 'all', sum(v) FROM o WHERE v > 1 GROUP BY c
  UNION ALL
  SELECT NULL, 'all', count(*) FROM o WHERE k = 'none'

fires: the grand total of no rows
  SELECT k, count(*) AS n FROM o WHERE v > 99 GROUP BY k UNION ALL SELECT NULL, count(*) FROM o WHERE v > 99

fires: one metric in each branch, beside another table
  SELECT 'a' AS name, c, count(*) AS n FROM o WHERE k = 'a' GROUP BY c UNION ALL SELECT 't', c, n FROM t UNION ALL SELECT 'top', c, max(v) FROM o GROUP BY c HAVING min(v) < 3

fires: rows that are not aggregated
  SELECT id, 'v' AS name, v AS x FROM o WHERE k = 'a' UNION ALL SELECT id, 'c', c FROM o WHERE v > 1 ORDER BY id

fires: branches that share no row
  SELECT id, price FROM o WHERE k = 'a' UNION ALL SELECT id, price FROM o WHERE 'b' = k

fires: the same with labels, lists and further conditions
  SELECT id, 'first' AS name, v FROM o WHERE c = 1 AND v > 1 UNION ALL SELECT id, 'next', c FROM o WHERE c IN (2, 3)
  UNION ALL SELECT id, 'last', v FROM o WHERE c = 4

fires: two spellings of one value, whose rows come twice
  SELECT id FROM o WHERE c = 1 UNION ALL SELECT id FROM o WHERE c IN (2, 01)

fires: a third branch that shares rows with the first
  SELECT id FROM o WHERE c = 1 UNION ALL SELECT id FROM o WHERE c = 2 AND k = 'a' UNION ALL SELECT id FROM o WHERE k = 'b'

quiet: a branch with a LIMIT of its own
  (SELECT id FROM o ORDER BY id LIMIT 2) UNION ALL SELECT c FROM o

quiet: one branch computes the other's key
  SELECT year(d) AS y, d, count(*) FROM o GROUP BY d UNION ALL SELECT year(d), NULL, count(*) FROM o GROUP BY year(d)

fires: a filter above reads a shared column and a stacked one
  SELECT * FROM (SELECT c, max(v) AS x FROM o GROUP BY c UNION ALL SELECT c, min(v) FROM o GROUP BY c) s WHERE x > c
";
