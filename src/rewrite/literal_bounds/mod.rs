//! Writes out the range of partitions that a join can match, so that Hive plans and lists no others.
//!
//! ```sql
//! FROM e JOIN d ON e.dt = d.dt WHERE d.year = 2025                                                  -- before
//! FROM e JOIN d ON e.dt = d.dt AND e.dt BETWEEN '2025-01-01' AND '2025-12-31' WHERE d.year = 2025   -- after
//! ```
//!
//! A probe reads the least and greatest key among the other table's filtered rows. A row outside that range finds no
//! match, and the join drops it anyway. That holds only while those keys stay as they are. They do for a fixed period of a
//! calendar. Any other filter, such as `d.is_this_month`, may pick other days tomorrow, so there a person decides.

mod link;
mod order;
mod pairs;
mod partners;
mod period;
mod readers;

use itertools::Itertools;
use link::{Keys, Link};

use super::{Assumption, Attempt, Candidate, Change, Condition, Outcome, Place, Rewrite, Subject, structural};
use crate::catalog::partition;
use crate::evidence::probe::{Coverage, Probe};
use crate::query::Scalar;
use crate::query::algebra::sql;
use crate::syntax::quote;

pub static REWRITE: Rewrite =
    Rewrite { id: "literal-bounds", find: |subject| structural(subject, &REWRITE, law), page: None };
inventory::submit!(&REWRITE);

const WANTS_A_PROBE: &str = "a probe has to find the bounds";

/// The least and the greatest key that some conditions leave. One that may still move is `None`.
struct Range {
    bounds: [Option<String>; 2],
    probe: Probe,
}

/// Whether a calendar's fixed period restricts a table's partitions. `None` if no filtered table does.
pub fn follows_a_period(subject: &Subject, table: &str) -> Option<bool> {
    let selects = subject.trees().ok()?.plain.selects();
    let links = selects.into_iter().flat_map(|(select, _)| Link::all(subject, select));
    links.filter(|link| link.bounds(table)).map(|link| link.keys.period.is_some()).max()
}

/// The bounds on a table's partitions, or else advice that says why there are none.
pub fn on(subject: &Subject, table: &str) -> Candidate {
    let law = if follows_a_period(subject, table) == Some(true) { of_periods } else { of_any_filters };
    subject.take_declined();
    let mut found = structural(subject, &REWRITE, law).into_iter().filter(|own| own.parts.is_empty());
    let advice = || {
        let note =
            subject.take_declined().first().map(|declined| format!("There is no edit, because {}.", declined.why));
        Candidate { note, ..Candidate::new(&REWRITE, "Add literal bounds", None).assuming(Assumption::Untested) }
    };
    found.find(|own| own.reach.tables.iter().any(|own| own == table)).unwrap_or_else(advice)
}

/// Those that follow for a table's partitions from the bounds of a table that it is joined to.
pub fn from_a_partner(subject: &Subject, table: &str) -> Option<Candidate> {
    let mut found = structural(subject, &REWRITE, partners::law).into_iter().filter(|own| own.parts.is_empty());
    found.find(|own| own.reach.tables == [table])
}

fn law<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    of_periods(place).into_iter().chain(partners::law(place)).collect()
}

fn of_periods<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    let at = |link: &Link<'_, 'a>| bounded(place, link, range_of_period(&place, &link.keys)?);
    Link::all(&place, place.select).iter().map(|link| (link.source.span(), at(link))).collect()
}

fn of_any_filters<'a>(place: Place<'_, 'a>) -> Vec<Outcome<'a>> {
    let at =
        |link: &Link<'_, 'a>| Ok(Change { manual: true, ..bounded(place, link, range_today(&place, &link.keys)?)? });
    Link::all(&place, place.select).iter().map(|link| (link.source.span(), at(link))).collect()
}

fn range(subject: &Subject, keys: &Keys, conditions: Vec<String>) -> Attempt<Range> {
    let key = keys.key.sql();
    let (purpose, select) = (format!("the range of {key}"), format!("min({key}), max({key})"));
    let probe = Probe { purpose, select, ..Probe::count(keys.table, conditions) };
    Ok(Range { bounds: only_row(subject, &probe)?, probe })
}

fn only_row<const WIDTH: usize>(subject: &Subject, probe: &Probe) -> Attempt<[Option<String>; WIDTH]> {
    let row = subject.ask_of_all_rows(probe).and_then(|result| result.rows.first()?.clone().try_into().ok());
    row.ok_or(WANTS_A_PROBE)
}

fn range_today(subject: &Subject, keys: &Keys) -> Attempt<Range> {
    if keys.conditions.iter().any(Scalar::has_variable) {
        return Err("the other table's filter has a variable, so the bounds have to be written with it");
    }
    range(subject, keys, keys.conditions.iter().map(Scalar::sql).unique().collect())
}

/// A calendar grows at its ends. So a period has an end only if the calendar goes on beyond its years.
fn range_of_period(subject: &Subject, keys: &Keys) -> Attempt<Range> {
    let period = keys.period.as_ref().ok_or("no fixed period of a calendar restricts it")?;
    let [within, years, whole] =
        [period.conditions.clone(), period.anchors.clone(), Vec::new()].map(|own| range(subject, keys, own));
    let is_listed = has_all_parts(subject, keys.table, &period.parts);
    let (within, years, whole) = (within?, years?, whole?);
    if !is_listed? {
        return Err("a part of its period is not in the calendar yet");
    }
    let bounds = [0, 1].map(|end| within.bounds[end].clone().filter(|_| years.bounds[end] != whole.bounds[end]));
    Ok(Range { bounds, ..within })
}

/// A year that is still to come would lie outside today's range. Alone, it leaves no range.
fn has_all_parts(subject: &Subject, calendar: &str, parts: &[String]) -> Attempt<bool> {
    if parts.len() < 2 {
        return Ok(true);
    }
    let counts = parts.iter().map(|part| format!("count(CASE WHEN {part} THEN 1 END)"));
    let (purpose, select) = ("the days of each period".to_owned(), format!("least({})", counts.format(", ")));
    let [fewest] = only_row(subject, &Probe { purpose, select, ..Probe::count(calendar, Vec::new()) })?;
    Ok(fewest.is_some_and(|days| days != "0"))
}

/// The test of a link's column that a calendar's period allows, and the fact on which that rests.
fn period_test<'a>(subject: &Subject, link: &Link) -> Attempt<(Scalar<'a>, Assumption)> {
    let (test, fact) = stated(link, range_of_period(subject, &link.keys)?)?;
    Ok((sql(&format!("_ {test}"), [&link.column.read()]), fact))
}

/// What follows a column to keep it within a range, as SQL, and the fact on which that rests.
fn stated(link: &Link, range: Range) -> Attempt<(String, Assumption)> {
    let literal = |bound: &Option<String>| Some(quote::literal(bound.as_ref()?, &link.column.data_type));
    let (test, stays) = match range.bounds.each_ref().map(literal) {
        [Some(least), Some(greatest)] => {
            (format!("BETWEEN {least} AND {greatest}"), format!("between {least} and {greatest}"))
        }
        [Some(least), None] => (format!(">= {least}"), format!("at {least} or above")),
        [None, Some(greatest)] => (format!("<= {greatest}"), format!("at {greatest} or below")),
        [None, None] => return Err("the other table's filter leaves no key, or keys at both its ends"),
    };
    let (key, table) = (link.keys.key.sql(), link.keys.table);
    let outside = Probe::count(table, [range.probe.filters.clone(), vec![format!("NOT {key} {test}")]].concat());
    let fact = format!("{key} stays {stays} in the rows of {table} that the query takes");
    let fact = Condition { fact, probe: range.probe, test: outside, held_on: Some(Coverage::Complete) };
    Ok((test, Assumption::Fact(fact.into())))
}

fn bounded<'a>(place: Place<'_, 'a>, link: &Link<'_, 'a>, range: Range) -> Attempt<Change<'a>> {
    let spares = link.partitioned.first().and_then(|&column| share_outside(&place, column, &range.bounds));
    let ((test, fact), mut select, name) = (stated(link, range)?, place.select.edit()?, link.source.name());
    select.rows.add_to_join(link.source.id, sql(&format!("_ {test}"), [&link.column.read()]));
    let change = Change::new(select, link.source, format!("Add {} {test}", quote::name(&link.column.name)))
        .because(
            format!("only a join restricts the partitions of {name}"),
            "Hive then fetches the statistics and lists the files of those partitions alone.",
        )
        .assuming([fact]);
    let tables = link.partitioned.iter().map(|(table, _)| (*table).to_owned()).collect();
    Ok(Change { object: link.source.alias.clone(), tables, spares, only_prunes: true, ..change })
}

/// Of the partitions that are read of a table.
fn share_outside(subject: &Subject, (table, name): (&str, &str), bounds: &[Option<String>; 2]) -> Option<f64> {
    let read = subject.case.read_of(table)?;
    let position = read.table.partition_columns.iter().position(|column| column.name == name)?;
    let [least, greatest] = bounds.clone().map(|bound| bound.map(partition::natural));
    let values = partition::values_at(read.partitions, position).map(partition::natural);
    let within = values.map(Some).filter(|value| least <= *value && (greatest.is_none() || *value <= greatest));
    Some(1.0 - within.count() as f64 / read.partitions.len().max(1) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Column, Table};
    use crate::evidence::probe::ProbeResult;
    use crate::rewrite::spellings::case;

    /// The script of the first fix, once each probe of a period has given these bounds. `cal` is a calendar of ten years.
    fn fixed(sql: &str, bounds: [&str; 2]) -> Option<String> {
        let mut case = case(sql);
        let columns = [("dt", "string"), ("cal_year", "int"), ("month", "int"), ("days_ago", "int"), ("due", "date")];
        let columns = columns.map(|(name, data_type)| Column::new(name, data_type)).into();
        case.tables.insert("rw.cal".to_owned(), Table { name: "rw.cal".to_owned(), columns, ..Table::default() });
        let probes = Subject::with(&case, |subject| ((REWRITE.find)(subject), subject.take_asked()).1);
        let result = |probe: Probe| {
            let bounds = if probe.filters.is_empty() { ["2020-01-01", "2029-12-31"] } else { bounds };
            let row: &[&str] = if probe.select.starts_with("least") { &["30"] } else { &bounds };
            let rows = vec![row.iter().map(|own| Some((*own).to_owned())).collect()];
            ProbeResult { probe, coverage: Coverage::Complete, rows }
        };
        case.probes = probes.into_iter().map(result).collect();
        let fixes = crate::rewrite::spellings::fixes_of(REWRITE.id, &case);
        fixes.into_iter().next().map(|(safety, script)| format!("{safety}\n{script}"))
    }

    const JUNE: [&str; 2] = ["2025-06-01", "2025-06-30"];

    #[test]
    fn a_fixed_period_bounds_each_scan_that_it_restricts() {
        for (rows, scans) in [
            ("p JOIN cal ON p.dt = cal.dt WHERE cal_year = 2025 AND month = 6", 1),
            ("cal LEFT JOIN p ON p.dt = cal.dt WHERE cal.dt BETWEEN '2025-06-01' AND date_add('2025-06-01', 29)", 1),
            ("p LEFT SEMI JOIN cal ON p.dt = cal.dt AND (cal_year = 2025 OR cal_year = 2024 + 1)", 1),
            ("p WHERE dt IN (SELECT dt FROM cal WHERE cal_year IN (2025))", 1),
            ("(SELECT * FROM p) p JOIN (SELECT DISTINCT dt FROM cal WHERE cal_year = 2025) c ON c.dt = p.dt", 1),
            ("p, p q, cal WHERE p.dt = q.dt AND q.dt = cal.dt AND cal_year = 2025", 2),
            (
                "(SELECT dt FROM p UNION ALL SELECT dt FROM p WHERE v > 1) s JOIN cal ON s.dt = cal.dt WHERE cal_year = 2025",
                1,
            ),
            ("(SELECT dt, sum(v) AS v FROM p GROUP BY dt) s JOIN cal ON s.dt = cal.dt WHERE cal_year = 2025", 1),
            ("p JOIN cal ON p.dt = cal.dt WHERE cal_year = (SELECT cal_year FROM cal WHERE dt = '2025-06-01')", 1),
            ("p JOIN cal ON p.dt = cal.dt WHERE cal.dt IN (SELECT dt FROM cal WHERE cal_year = 2025)", 1),
        ] {
            let fixed = fixed(&format!("SELECT count(*) FROM {rows}"), JUNE).expect(rows);
            let code = fixed.lines().filter(|line| !line.starts_with("--")).join("\n");
            assert!(fixed.starts_with("conditional\n-- hivetune: assumes dt stays between"), "{fixed}");
            assert_eq!(code.matches("dt BETWEEN '2025-06-01' AND '2025-06-30'").count(), scans, "{fixed}");
        }
    }

    #[test]
    fn days_that_may_be_others_tomorrow_are_not_written_out() {
        for rows in [
            "p JOIN cal ON p.dt = cal.dt WHERE days_ago BETWEEN 1000 AND 1030",
            "p JOIN cal ON p.dt = cal.dt WHERE month = 6",
            "p JOIN cal ON p.dt = cal.dt WHERE month = (SELECT month FROM cal WHERE dt = '2025-06-01')",
            "p JOIN cal ON p.dt = cal.dt WHERE cal_year = ${year}",
            "p JOIN cal ON p.dt = cal.dt WHERE cal_year = year(current_date) + 2000 - 2000",
            "p JOIN cal ON p.dt = cal.dt WHERE cal_year = 2025 OR days_ago = 1",
            "p JOIN cal ON p.dt = cal.dt WHERE due = DATE '2025-06-01'",
            "p JOIN o ON p.dt = o.k WHERE d = DATE '2025-06-01'",
            "p JOIN cal ON p.dt = cal.dt WHERE cal_year = (SELECT max(cal_year) FROM cal WHERE cal_year > 2000)",
            "p JOIN cal ON p.dt = cal.dt WHERE cal_year IN (SELECT cal_year FROM cal WHERE cal_year > 2000 AND days_ago = 0)",
            "p JOIN cal ON p.dt = cal.dt WHERE cal.dt IN (SELECT dt FROM p WHERE dt > '2025-06-01')",
            "(SELECT dt FROM p ORDER BY dt LIMIT 9) s JOIN cal ON s.dt = cal.dt WHERE cal_year = 2025",
            "p LEFT JOIN cal ON p.dt = cal.dt AND cal_year = 2025",
            "p FULL JOIN (SELECT dt FROM cal WHERE cal_year = 2025) c ON p.dt = c.dt",
            "p WHERE dt NOT IN (SELECT dt FROM cal WHERE cal_year = 2025)",
            "p JOIN cal ON p.dt = cal.dt WHERE cal_year = 2025 AND p.dt >= '2025-06-01'",
        ] {
            assert_eq!(fixed(&format!("SET hivevar:year=2025; SELECT count(*) FROM {rows}"), JUNE), None, "{rows}");
        }
    }

    const YEARS: &str =
        "WITH y AS (SELECT cal_year, month, sum(v) AS v FROM p JOIN cal ON p.dt = cal.dt GROUP BY cal_year, month)";

    #[test]
    fn the_periods_of_all_readers_bound_a_scan() {
        let (one, both) = ("((cal_year = 2025))", "((cal_year = 2025) OR (cal_year = 2024))");
        for (rows, period) in [
            ("y WHERE cal_year = 2025", one),
            ("y a JOIN y b ON a.month = b.month WHERE a.cal_year = 2025 AND b.cal_year = 2024", both),
            ("y a LEFT JOIN y b ON b.cal_year = a.cal_year AND b.month = a.month - 1 WHERE a.cal_year = 2025", one),
            ("(SELECT cal_year AS yr, v FROM y UNION SELECT cal_year, 0 FROM y) s WHERE yr = 2025", one),
            (
                "(SELECT cal_year, rank() OVER (PARTITION BY cal_year ORDER BY v) AS r FROM y) s WHERE cal_year = 2025 AND r = 1",
                one,
            ),
            (
                "y JOIN cal c ON c.cal_year = y.cal_year WHERE c.dt = '2025-06-01'",
                "((cal_year IN (SELECT cal_year FROM",
            ),
        ] {
            let fixed = fixed(&format!("{YEARS} SELECT count(*) FROM {rows}"), JUNE).expect(rows);
            assert!(fixed.contains("p.dt BETWEEN") && fixed.contains(&format!("rw.cal WHERE {period}")), "{fixed}");
        }
    }

    #[test]
    fn a_reader_that_needs_other_days_leaves_the_scan_alone() {
        for rows in [
            "y a JOIN y b ON a.month = b.month WHERE a.cal_year = 2025",
            "y a JOIN y b ON a.cal_year = b.cal_year + 1 WHERE a.cal_year = 2025",
            "y WHERE cal_year = 2025 AND v > (SELECT avg(v) FROM y)",
            "y WHERE cal_year = 2025 OR v > 9",
            "y LEFT JOIN t ON t.c = y.month AND cal_year = 2025",
            "y FULL JOIN t ON t.c = y.month AND cal_year = 2025",
            "y LEFT JOIN cal c ON c.cal_year = y.cal_year AND c.cal_year = 2025",
            "(SELECT cal_year, lag(v) OVER (PARTITION BY month ORDER BY cal_year) AS v FROM y) s WHERE cal_year = 2025",
            "(SELECT cal_year FROM y ORDER BY v LIMIT 3) s WHERE cal_year = 2025",
            "(SELECT max(cal_year) AS cal_year FROM y GROUP BY month) s WHERE cal_year = 2025",
            "(SELECT cal_year + 1 AS cal_year FROM y) s WHERE cal_year = 2025",
            "(SELECT cal_year FROM y GROUP BY cal_year WITH ROLLUP) s WHERE cal_year = 2025",
        ] {
            assert_eq!(fixed(&format!("{YEARS} SELECT count(*) FROM {rows}"), JUNE), None, "{rows}");
        }
    }

    #[test]
    fn only_the_fixed_conditions_count_and_an_open_end_stays_open() {
        let sql = "SELECT count(*) FROM p JOIN cal ON p.dt = cal.dt WHERE cal_year >= 2025 AND days_ago < 9";
        let fixed = fixed(sql, ["2025-01-01", "2029-12-31"]).unwrap();
        let test = "FROM rw.cal WHERE (cal_year >= 2025) AND (NOT dt >= '2025-01-01')\n";
        assert!(fixed.contains(test) && fixed.contains("p.dt >= '2025-01-01'"), "{fixed}");
    }
}
