//! Carries the bounds on one table's partitions over to a table that is joined to it by other keys.
//!
//! ```sql
//! FROM o LEFT JOIN r ON r.o = o.id WHERE o.dt = '2025-06-01'                            -- before
//! FROM o LEFT JOIN r ON r.o = o.id AND r.dt >= '2025-06-01' WHERE o.dt = '2025-06-01'   -- after
//! ```
//!
//! If no row of `r` lies in an earlier partition than the rows of `o` with its keys, then one before `o`'s first day finds no
//! match, and the join drops it anyway. The same holds of later partitions and the last day. A probe compares all pairs of
//! both tables, and not just those of the query's days: late rows may be rare, and the newest day has none yet.
//!
//! A row is also its own partner, where a calendar's period restricts another of its days, such as the day of shipping.

use itertools::Itertools;

use super::link::Link;
use super::order::{Days, Ends, comparison, describe, has_only_days, strays};
use super::pairs::{Pair, Side};
use super::period::counts_time;
use super::{WANTS_A_PROBE, period_test, share_outside};
use crate::catalog::partition;
use crate::evidence::probe::ProbeResult;
use crate::query::Scalar;
use crate::query::algebra::{Column, Select, all_of, sql};
use crate::rewrite::{Assumption, Attempt, Change, Condition, Outcome, Place, Subject};

/// With fewer, there is little to spare, and too little history to go by.
const LEAST_PARTITIONS: usize = 7;
const LEAST_PAIRS: i64 = 100;
const LEAST_SPARED: f64 = 0.1;

pub fn law<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    let pairs = Pair::all(place.select);
    let bounded = pairs.iter().filter_map(|pair| {
        let days = comparable_days(&place, pair).filter(|[own, _]| is_read_whole(&place, &pair.table, own.column))?;
        Some((pair, partners_bounds(&place, pair, days[1].column)?, days))
    });
    let outcome = |(pair, bounds, days): (&Pair<'_, 'a>, Attempt<_>, _)| {
        (pair.table.source.span(), bounds.and_then(|bounds| at(place, pair, days, bounds)))
    };
    bounded.unique_by(|(pair, ..)| pair.table.source.id).map(outcome).collect()
}

/// Both tables have to spell their days alike, and a key has to name one row of either.
fn comparable_days<'s>(subject: &Subject, pair: &Pair<'s, '_>) -> Option<[Days<'s>; 2]> {
    let (own, sides) = (days_of(subject, &pair.table)?, [&pair.table, &pair.partner]);
    if pair.is_one_row() {
        let mut columns = pair.table.source.columns.iter().filter(|column| column.data_type == own.column.data_type);
        let column = columns.find(|column| Link::of_period(subject, &pair.table, column).is_some())?;
        return Some([own, Days { column, has_default_partition: false }]);
    }
    let other = days_of(subject, &pair.partner)?;
    let is_alike = own.column.data_type == other.column.data_type
        && sides.iter().map(|side| subject.calendars.get(side.name).map(|own| own.pattern)).all_equal();
    let is_by_key = sides.iter().any(|side| subject.repeats(side.source, &side.keys) != Some(true))
        && pair.table.keys.iter().all(|key| key.column() != Some(own.column.id));
    (is_alike && is_by_key).then_some([own, other])
}

/// The partition column by which a table grows.
fn days_of<'s>(subject: &Subject, side: &Side<'s, '_>) -> Option<Days<'s>> {
    let (table, calendar) = (subject.case.tables.get(side.name)?, subject.calendars.get(side.name));
    let is_it = |column: &&Column| match calendar {
        Some(calendar) => matches!(calendar.columns, [only] if only.name == column.name),
        None => table.is_partition_column(&column.name) && column.data_type.is_integer() && counts_time(&column.read()),
    };
    let column = side.source.columns.iter().find(is_it)?;
    let default = format!("{}={}", column.name, partition::NULL_VALUE);
    let has_default_partition = table.partition_names.as_ref()?.iter().any(|name| name.contains(&default));
    Some(Days { column, has_default_partition })
}

fn is_read_whole(subject: &Subject, side: &Side, column: &Column) -> bool {
    let read = subject.case.read_of(side.name);
    read.is_some_and(|read| read.partitions.len() >= LEAST_PARTITIONS && read.reads_all())
        && !side.select.rows.scalars().any(|own| own.reads().into_iter().dedup().eq([column.id]))
        && Link::of_period(subject, side, column).is_none()
}

/// Conditions that its days meet, and what they rest on.
type Bounds<'a> = (Vec<Scalar<'a>>, Option<Assumption>);

/// Those that are written, or else those of a calendar's period.
fn partners_bounds<'a>(subject: &Subject, pair: &Pair<'_, 'a>, column: &Column) -> Option<Attempt<Bounds<'a>>> {
    let side = &pair.partner;
    let mut written = side.select.rows.part(&[side.source.id]).ok()?.filter;
    written.retain(|own| {
        own.is_row_local()
            && own.reads().into_iter().dedup().eq([column.id])
            && own.rejects_null_in(&|read| read == column.id)
            && !matches!(own.unwrapped().operator(), Some("is not null" | "<>" | "not in"))
    });
    if !written.is_empty() && !pair.is_one_row() {
        return Some(Ok((written, None)));
    }
    let link = Link::of_period(subject, side, column)?;
    Some(period_test(subject, &link).map(|(test, fact)| (vec![test], Some(fact))))
}

fn at<'a>(
    place: Place<'_, 'a>,
    pair: &Pair<'_, 'a>,
    days: [Days; 2],
    (bounds, fact): Bounds<'a>,
) -> Attempt<Change<'a>> {
    let ([own, other], Side { select, source, name, .. }) = (&days, &pair.table);
    let found = probed(&place, pair, &days)?;
    let holds = [1, 2].map(|strays| found.number(strays) == Some(0));
    let tests = bounds.iter().flat_map(|bound| carried(bound, [own.column, other.column], holds)).collect_vec();
    let rests_on = [0, 1].map(|end| tests.iter().any(|(_, ends)| ends[end]));
    let tests = tests.into_iter().map(|(test, _)| test).collect_vec();
    let spares = share_outside(&place, (name, &own.column.name), &literal_ends(&tests, own.column));
    if tests.is_empty() || (spares < Some(LEAST_SPARED) && tests.iter().all(has_literal_ends)) {
        return Err("its rows lie in partitions on both sides of their matches', or the bound would spare few");
    }
    let title = format!("Add {} for {}", all_of(&tests).sql(), source.name());
    let edited = with_tests(place.select, &pair.table, own, tests)?;
    let follows = Condition {
        fact: describe(pair, &days, rests_on),
        probe: found.probe.clone(),
        test: strays(pair, &days, rests_on),
        held_on: Some(found.coverage.clone()),
    };
    let has_text = !pair.is_one_row() && other.column.data_type.is_text() && pair.partner.name != *name;
    let dated = [(!own.has_default_partition, *name, own), (has_text, pair.partner.name, other)];
    let dated = dated.into_iter().filter(|own| own.0).map(|(_, table, days)| has_only_days(&place, table, days.column));
    let facts = [follows].into_iter().chain(dated).map(|own| Assumption::Fact(own.into()));
    let change = Change::new(edited, source, title)
        .because(
            format!("the {} of {} limits them", other.column.name, pair.partner.source.name()),
            "Hive then plans and reads those partitions alone.",
        )
        .assuming(fact.into_iter().chain(facts));
    let only_prunes = std::ptr::eq(*select, place.select);
    Ok(Change { object: source.alias.clone(), spares: spares.filter(|&own| own > 0.0), only_prunes, ..change })
}

/// What the probe of both tables' days has found, if that is enough to go by.
fn probed<'s>(subject: &'s Subject, pair: &Pair, days: &[Days; 2]) -> Attempt<&'s ProbeResult> {
    if days.iter().any(|own| own.has_default_partition && own.column.data_type.is_text()) {
        return Err("a table has a default partition, which Hive takes for NULL only in some places");
    }
    let found = subject.ask(&comparison(pair, days)).filter(|found| !found.rows.is_empty()).ok_or(WANTS_A_PROBE)?;
    if found.number(0) < Some(LEAST_PAIRS) {
        return Err("too few of its rows have a match to tell how their partitions lie");
    }
    Ok(found)
}

/// A SELECT with some tests on a table within it. A default partition is still read.
fn with_tests<'a>(outer: &Select<'a>, side: &Side<'_, 'a>, days: &Days, tests: Vec<Scalar<'a>>) -> Attempt<Select<'a>> {
    let mut edited = side.select.edit()?;
    let tests = match days.has_default_partition {
        true => vec![sql("_ OR _ IS NULL", [&all_of(&tests), &days.column.read()])],
        false => tests,
    };
    tests.into_iter().for_each(|test| edited.rows.add_to_join(side.source.id, test));
    match std::ptr::eq(side.select, outer) {
        true => Ok(edited),
        false => replaced(outer, side.select, &edited).ok_or("its table is out of reach"),
    }
}

/// What follows for the table's days from a condition on the partner's, and the ends on which each test rests.
fn carried<'a>(bound: &Scalar<'a>, [own, other]: [&Column; 2], holds: Ends) -> Vec<(Scalar<'a>, Ends)> {
    let ends = |operator: &str| [operator.contains('>') || operator == "=", operator.contains('<') || operator == "="];
    let compared = comparisons(bound, other).unwrap_or_default();
    let needs = [0, 1].map(|end| compared.is_empty() || compared.iter().any(|(operator, _)| ends(operator)[end]));
    if [0, 1].into_iter().all(|end| holds[end] || !needs[end]) {
        return vec![(bound.substituted(&[(other.id, own.read())].into()), needs)];
    }
    let Some(end) = holds.iter().position(|&holds| holds) else { return Vec::new() };
    let of_that_end = compared.into_iter().filter(|(operator, _)| ends(operator)[end]);
    of_that_end.map(|(_, value)| (sql(["_ >= _", "_ <= _"][end], [&own.read(), value]), holds)).collect()
}

/// How a day that meets a condition compares with some constants. `None` if the condition has any other part.
fn comparisons<'b, 'a>(bound: &'b Scalar<'a>, day: &Column) -> Option<Vec<(&'a str, &'b Scalar<'a>)>> {
    if let (Some("in"), [tested, members @ ..]) = (bound.unwrapped().operator(), bound.unwrapped().args.as_slice()) {
        let is_plain = |member: &Scalar| member.literal().is_some() && member.data_type == day.data_type;
        let place = |member: &&Scalar<'a>| {
            member.literal().map(|own| (own.parse::<i64>().ok().filter(|_| day.data_type.is_integer()), own))
        };
        let (least, greatest) = members.iter().minmax_by_key(place).into_option()?;
        return (tested.column().is_some() && members.iter().all(is_plain))
            .then(|| vec![(">=", least), ("<=", greatest)]);
    }
    let sides = bound.both_ways();
    let own = sides.iter().filter(|(own, _, value)| own.column().is_some() && value.is_constant());
    Some(own.map(|&(_, operator, value)| (operator, value)).collect_vec()).filter(|own| 2 * own.len() == sides.len())
}

fn has_literal_ends(test: &Scalar) -> bool {
    let compared = test.both_ways();
    !compared.is_empty() && compared.iter().all(|(one, _, other)| one.literal().or(other.literal()).is_some())
}

fn literal_ends(tests: &[Scalar], column: &Column) -> [Option<String>; 2] {
    [[">", ">=", "="], ["<", "<=", "="]].map(|operators| {
        let compared = tests.iter().flat_map(Scalar::both_ways);
        let mut own =
            compared.filter(|(day, operator, _)| day.column() == Some(column.id) && operators.contains(operator));
        own.find_map(|(.., value)| value.literal()).map(str::to_owned)
    })
}

fn replaced<'a>(within: &Select<'a>, old: &Select<'a>, new: &Select<'a>) -> Option<Select<'a>> {
    within.map_children(&mut |child| match std::ptr::eq(child, old) {
        true => Some(new.clone().in_place_of(old)),
        false => replaced(child, old, new),
    })
}

#[cfg(test)]
mod tests {
    use super::super::REWRITE;
    use super::*;
    use crate::catalog::{Column, Table};
    use crate::evidence::probe::Coverage;
    use crate::rewrite::spellings::{case, fixes_of};

    /// What the probe finds: the pairs, and those in which the row of `b` is the earlier and the later.
    const SAME_DAY: [u64; 3] = [500, 0, 0];
    const LATER: [u64; 3] = [500, 0, 7];
    const EARLIER: [u64; 3] = [500, 7, 0];

    /// The first fix's script. `a` and `b` have a partition for each day of June.
    fn fixed(sql: &str, found: [u64; 3]) -> Option<String> {
        let mut case = case(&format!("SET hivevar:day=2025-06-20;\n{sql}"));
        for (name, columns) in [("rw.a", ["id", "c"]), ("rw.b", ["a", "v"])] {
            let days = (1..=30).map(|day| format!("dt=2025-06-{day:02}")).collect_vec();
            let table = Table {
                name: name.to_owned(),
                columns: columns.map(|name| Column::new(name, "int")).into(),
                partition_columns: vec![Column::new("dt", "string")],
                partition_names: Some(days.clone()),
                ..Table::default()
            };
            case.tables.insert(name.to_owned(), table);
            case.reads.insert(name.to_owned(), days);
        }
        let probes = Subject::with(&case, |subject| ((REWRITE.find)(subject), subject.take_asked()).1);
        let rows = vec![found.map(|count| Some(count.to_string())).into()];
        let result = |probe| ProbeResult { probe, coverage: Coverage::Complete, rows: rows.clone() };
        case.probes = probes.into_iter().map(result).collect();
        fixes_of(REWRITE.id, &case).into_iter().next().map(|(_, script)| script)
    }

    #[test]
    fn only_the_ends_that_the_probe_bears_out_are_carried_over() {
        let june = "a.dt BETWEEN '2025-06-10' AND '2025-06-12'";
        for (bound, found, added, side) in [
            (june, SAME_DAY, "b.dt BETWEEN '2025-06-10' AND '2025-06-12'", "another"),
            (june, LATER, "b.dt >= '2025-06-10' WHERE", "an earlier"),
            (june, EARLIER, "b.dt <= '2025-06-12' WHERE", "a later"),
            ("a.dt > '2025-06-10'", SAME_DAY, "b.dt > '2025-06-10'", "an earlier"),
            ("'${day}' = a.dt", LATER, "b.dt >= '${day}'", "an earlier"),
            ("a.dt IN ('2025-06-12', '2025-06-10')", LATER, "b.dt >= '2025-06-10'", "an earlier"),
            ("a.dt = date_sub(current_date, 1)", LATER, "b.dt >= date_sub(current_date, 1)", "an earlier"),
            ("a.dt IN ('2025-06-10', '2025-06-12')", SAME_DAY, "b.dt IN ('2025-06-10', '2025-06-12')", "another"),
        ] {
            let fixed =
                fixed(&format!("SELECT count(v) FROM a JOIN b ON b.a = a.id WHERE {bound}"), found).expect(bound);
            assert!(fixed.contains(added) && fixed.contains(&format!("rw.b has {side} dt than")), "{fixed}");
        }
        for (bound, found) in [
            (june, [500, 7, 7]),
            (june, [5, 0, 0]),
            ("a.dt <= '2025-06-10'", LATER),
            ("a.dt >= '2025-06-02'", LATER),
            ("a.dt IN ('2025-06-12', '${day}')", LATER),
            ("a.dt BETWEEN '2025-06-10' AND concat(substr(a.dt, 1, 8), '12')", LATER),
            ("a.dt NOT BETWEEN '2025-06-10' AND '2025-06-12'", LATER),
            ("(a.dt > '2025-06-10' OR a.dt IS NULL)", SAME_DAY),
            ("(a.dt > '2025-06-10' OR a.c = 1)", SAME_DAY),
        ] {
            assert_eq!(
                fixed(&format!("SELECT count(v) FROM a JOIN b ON b.a = a.id WHERE {bound}"), found),
                None,
                "{bound}"
            );
        }
    }

    fn on_one_day(rows: &str) -> Option<String> {
        fixed(&format!("SELECT count(*) FROM {}", rows.replace("DAY", "a.dt = '2025-06-20'")), LATER)
    }

    #[test]
    fn the_bound_goes_to_a_table_whose_other_rows_find_no_match() {
        for rows in [
            "a, b WHERE b.a = a.id AND DAY",
            "a LEFT JOIN b ON b.a = a.id WHERE DAY AND b.a IS NULL",
            "b LEFT SEMI JOIN a ON b.a = a.id AND DAY",
            "b WHERE b.a IN (SELECT id FROM a WHERE DAY)",
            "b WHERE EXISTS (SELECT 1 FROM a WHERE a.id = b.a AND DAY)",
            "a WHERE DAY AND NOT EXISTS (SELECT 1 FROM b WHERE b.a = a.id)",
            "a WHERE DAY AND c < (SELECT sum(v) FROM b WHERE b.a = a.id)",
            "a LEFT JOIN (SELECT a, sum(v) AS v FROM b GROUP BY a) s ON s.a = a.id WHERE DAY AND s.v > 1",
            "a JOIN (SELECT a, rank() OVER (PARTITION BY a ORDER BY v) AS r FROM b) s ON s.a = a.id WHERE DAY AND r = 1",
            "(SELECT DISTINCT id FROM a WHERE DAY) s JOIN b ON b.a = s.id",
        ] {
            let fixed = on_one_day(rows).expect(rows);
            assert_eq!(fixed.matches("dt >= '2025-06-20'").count(), 1, "{fixed}");
        }
    }

    #[test]
    fn a_table_whose_other_rows_count_is_left_whole() {
        for rows in [
            "b LEFT JOIN a ON b.a = a.id AND DAY",
            "a LEFT JOIN b ON b.a = a.id AND DAY AND v > 0 FULL JOIN t ON t.id = v",
            "(SELECT id FROM a WHERE DAY) s FULL JOIN b ON b.a = s.id",
            "b WHERE NOT EXISTS (SELECT 1 FROM a WHERE a.id = b.a AND DAY)",
            "b WHERE v > 1 OR EXISTS (SELECT 1 FROM a WHERE a.id = b.a AND DAY)",
            "a WHERE DAY AND id NOT IN (SELECT b.a FROM b)",
            "a JOIN b ON b.a > a.id WHERE DAY",
            "a JOIN b ON b.a = a.id AND b.dt = a.dt WHERE DAY",
            "a JOIN (SELECT max(a) AS a FROM b GROUP BY v) s ON s.a = a.id WHERE DAY",
            "a JOIN (SELECT a FROM b ORDER BY v LIMIT 9) s ON s.a = a.id WHERE DAY",
            "a JOIN (SELECT a, rank() OVER (ORDER BY v) AS r FROM b) s ON s.a = a.id WHERE DAY AND r = 1",
            "a JOIN (SELECT b.a, count(*) AS n FROM t LEFT JOIN b ON v = t.id GROUP BY b.a) s ON s.a = a.id WHERE DAY",
        ] {
            assert_eq!(on_one_day(rows), None, "{rows}");
        }
    }
}
