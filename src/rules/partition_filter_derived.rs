use chrono::TimeDelta;
use itertools::Itertools;

use super::time_range::{Day, TimeRange};
use super::{Condition, Context, Finding, Findings, Fix, Rule, Safety};
use crate::catalog::Table;
use crate::catalog::calendar::{Calendar, sorts_as_date};
use crate::evidence::Read;
use crate::evidence::probe::{Probe, ProbeResult};
use crate::query::Slot;
use crate::query::reshape::{and_after, prefix};
use crate::text;

pub const RULE: Rule = Rule {
    name: "partition-filter-derived",
    summary: "The filter is on the column that the partition follows, so every partition is read.",
    why: "Hive prunes only on partition columns. A filter on a timestamp opens every partition, even where each one holds a single day.",
    seen: "The partition values spell dates, no filter names them, and a filter bounds a time column. A probe then measures \
        how far each row's partition lies from its own day.",
    safe: "Conditional: the added predicate is right only while partitions follow that column. A gap of one day, as between a \
        local date and a UTC time, widens the bound. Later rows, as under a load date, remove the upper bound. Where no bound \
        holds, the fix is withdrawn. The probe speaks for today's rows, not for future loads.",
    check,
};

/// A time zone moves a row by a day at most. Rows that stray further have no limit that we could know.
const MOST_DRIFT: i64 = 1;

/// How many days a bound has to move outwards. `None` where no bound holds.
#[derive(Clone, Copy)]
struct Slack {
    before: Option<i64>,
    after: Option<i64>,
}

/// A bound on the partitions: a filter's day, moved by so many days.
struct Bound<'a> {
    is_lower: bool,
    day: &'a Day,
    shift: i64,
}

impl Bound<'_> {
    /// True where that can't be told.
    fn admits(&self, calendar: &Calendar, partition: &str) -> bool {
        let (Day::Fixed(day), Some(own)) = (self.day, calendar.first_day(partition)) else { return true };
        let (own, bound) = (calendar.spell(own), calendar.spell(*day + TimeDelta::days(self.shift)));
        if self.is_lower { own >= bound } else { own <= bound }
    }

    fn value(&self, calendar: &Calendar) -> String {
        match self.day {
            Day::Fixed(day) => calendar.literal(*day + TimeDelta::days(self.shift)),
            Day::Computed { sql, .. } if self.shift == 0 => calendar.computed(sql),
            Day::Computed { sql, .. } => calendar.computed(&format!("date_add({sql}, {})", self.shift)),
        }
    }
}

fn predicates(bounds: &[Bound], calendar: &Calendar, references: &[String]) -> Vec<String> {
    let tests = bounds.iter().map(|bound| (if bound.is_lower { ">=" } else { "<=" }, bound.value(calendar))).unique();
    let key = calendar.key(references);
    match tests.collect_vec().as_slice() {
        [(_, from), (_, to)] if from == to => vec![format!("{key} = {from}")],
        tests => tests.iter().map(|(operator, value)| format!("{key} {operator} {value}")).collect(),
    }
}

fn check(context: &Context) -> Findings {
    (0..context.model.scans.len()).filter_map(|scan| derive(context, scan)).collect()
}

pub(super) fn derive(context: &Context, scan: usize) -> Option<Finding> {
    let table = context.table_of(scan)?;
    let read = context.case.read_of(&table.name).filter(|read| context.matters(read.weight()))?;
    let calendar = context.calendars.get(table.name.as_str())?;
    if context.model.filters_on(scan).any(|filter| filter.columns().any(|column| calendar.has_column(column))) {
        return None;
    }
    let ranges: Vec<TimeRange> =
        context.model.filters_on(scan).filter_map(|filter| context.time_range(filter)).collect();
    ranges.iter().map(|range| &range.time).unique().find_map(|time| {
        finding(context, scan, &read, calendar, &ranges.iter().filter(|range| range.time == *time).collect_vec())
    })
}

/// For the filters on one time column.
fn finding(context: &Context, scan: usize, read: &Read, calendar: &Calendar, ranges: &[&TimeRange]) -> Option<Finding> {
    let table = read.table;
    let (probe, result) = drift(context, table, calendar, ranges[0]);
    let slack = result.map_or(Slack { before: Some(0), after: Some(0) }, slack);
    let bounds = bounds(ranges, slack);
    let needed =
        read.partitions.iter().filter(|partition| bounds.iter().all(|bound| bound.admits(calendar, partition)));
    let (all, needed) = (read.partitions.len(), needed.count());
    let computed = bounds.iter().any(|bound| matches!(bound.day, Day::Computed { .. }));
    if all < 2 || (needed == all && !computed) {
        return None;
    }
    let predicates = |references: &[String]| predicates(&bounds, calendar, references);
    let (name, column) = (calendar.name(), &ranges[0].column);
    let mut fix = Fix::edit(
        format!("Add {}", predicates(&calendar.references("")).join(" AND ")),
        Safety::Conditional,
        place(context, scan, calendar, ranges, predicates),
    );
    fix.condition = Some(Condition {
        fact: fact(&name, column, slack),
        probe,
        held_on: result.map(|result| result.coverage.clone()),
    });
    fix.note = slack
        .after
        .is_none()
        .then(|| format!("Some rows land in a later {name} than their {column}, so an upper bound would lose them."));
    let cost = (read.weight() as f64 * if computed { 0.9 } else { 1.0 - needed as f64 / all as f64 }) as u64;
    let total = table.partition_count().unwrap_or(all as u64);
    let message = format!(
        "{}: reads {} of {}; the filter is on {column}, not {name}",
        table.name,
        text::grouped(all as u64),
        text::counted(total, "partition")
    );
    let would_do = if computed { "only those days".to_owned() } else { text::counted(needed as u64, "partition") };
    let finding = context.about(&table.name, context.severity_of(cost), cost, message);
    let finding = finding
        .detail(format!("Hive can't prune by {column}. With a matching filter on {name} it would read {would_do}."));
    Some(finding.at(context.site(ranges[0].filter.block, ranges[0].filter.span)).fix(fix))
}

fn bounds<'a>(ranges: &[&'a TimeRange], slack: Slack) -> Vec<Bound<'a>> {
    let lower =
        |range: &&'a TimeRange| Some(Bound { is_lower: true, day: range.from.as_ref()?, shift: -slack.before? });
    let upper = |range: &&'a TimeRange| Some(Bound { is_lower: false, day: range.to.as_ref()?, shift: slack.after? });
    ranges.iter().filter_map(lower).chain(ranges.iter().filter_map(upper)).collect()
}

fn fact(partition: &str, column: &str, slack: Slack) -> String {
    let side = |days: Option<i64>, side: &str| {
        days.map(|days| if days == 0 { side.to_owned() } else { format!("more than a day {side}") })
    };
    let sides = [side(slack.before, "earlier"), side(slack.after, "later")].into_iter().flatten().join(" or ");
    format!("no row's {partition} is {sides} than the day of its {column}")
}

/// The probe of how partitions follow a time, and its result if it has run.
fn drift<'a>(
    context: &Context<'a>,
    table: &Table,
    calendar: &Calendar,
    range: &TimeRange,
) -> (Probe, Option<&'a ProbeResult>) {
    let (time, is_text) = (&range.time, table.is_text_column(&range.column));
    let day = if is_text { format!("if({}, to_date({time}), NULL)", sorts_as_date(time)) } else { time.clone() };
    let probe = drift_probe(table, calendar, range, &day);
    // Case files may hold a text column's probe in this form.
    let stored = || context.case.answer_to(&drift_probe(table, calendar, range, &format!("to_date({time})")));
    let result = context.ask(&probe).or_else(|| is_text.then(stored)?);
    (probe, result)
}

/// Gives the least and greatest days from a row to its partition, and the rows for which there is no such figure.
fn drift_probe(table: &Table, calendar: &Calendar, range: &TimeRange, day: &str) -> Probe {
    let (time, columns) = (&range.time, calendar.references("").join(", "));
    let (first, last) = calendar.day_range_sql();
    Probe {
        purpose: format!("whether {} follows {}", calendar.name(), range.column),
        table: table.name.clone(),
        select: format!(
            "{columns}, min({day}) AS hivetune_min, max({day}) AS hivetune_max, count({time}) AS hivetune_rows, count({day}) AS hivetune_dated"
        ),
        tail: format!("GROUP BY {columns}"),
        summary: format!(
            "min(datediff({last}, hivetune_max)), max(datediff({first}, hivetune_min)), sum(hivetune_rows - if({first} IS NULL, 0, hivetune_dated))"
        ),
        ..Probe::default()
    }
}

fn slack(result: &ProbeResult) -> Slack {
    let all_dated = result.number(2).unwrap_or(0) == 0;
    let tolerable = |days: i64| (all_dated && days <= MOST_DRIFT).then_some(days.max(0));
    Slack {
        before: tolerable(result.number(0).unwrap_or(0).saturating_neg()),
        after: tolerable(result.number(1).unwrap_or(0)),
    }
}

/// Beside the filter where the partition columns can be named there, and else at the scan.
fn place(
    context: &Context,
    scan: usize,
    calendar: &Calendar,
    ranges: &[&TimeRange],
    predicates: impl Fn(&[String]) -> Vec<String>,
) -> Option<String> {
    let model = context.model;
    // A view may be redefined, and the predicate would stay behind.
    if ranges.iter().any(|range| model.blocks[range.filter.block].view.is_some()) {
        return None;
    }
    let filter = ranges.last()?.filter;
    let block = &model.blocks[filter.block];
    let exposed = |bare: String| {
        let is_it = |&column: &usize| {
            let traced = model.trace_slot(filter.block, Slot { source: filter.source, column });
            matches!(traced.as_slice(), [only] if only.scan == scan && only.sql == bare && !only.partial)
        };
        let columns = &block.inputs[filter.source].columns;
        (0..columns.len())
            .find(is_it)
            .map(|column| prefix(block, filter.source) + &crate::syntax::quote::name(&columns[column]))
    };
    let in_where =
        |range: &&TimeRange| block.select.conjuncts().iter().any(|conjunct| conjunct.span == range.filter.span);
    let one_clause =
        ranges.iter().all(|range| range.filter.block == filter.block) && ranges.iter().map(in_where).all_equal();
    match calendar.references("").into_iter().map(exposed).collect::<Option<Vec<_>>>().filter(|_| one_clause) {
        Some(references) => context.edited([and_after(block.text, filter.span, &predicates(&references))]),
        None => context.edited(context.restrict_scan(scan, |prefix| predicates(&calendar.references(prefix)))?),
    }
}
