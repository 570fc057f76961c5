//! Weighs partitionings by the bytes that the workload would read.

use chrono::{Datelike, NaiveDate, TimeDelta};
use itertools::Itertools;
use serde::Serialize;

use super::Workload;
use super::workload::{Demand, Subject, Wanted};
use crate::catalog::calendar;
use crate::evidence::Read;
use crate::rewrite::time_range::Day;
use crate::syntax::quote;
use crate::syntax::token::significant;
use crate::syntax::types::Type;

/// Past this the metastore, and each compile, slow down.
pub(super) const MOST_PARTITIONS: u64 = 10_000;
const MOST_CANDIDATES: usize = 8;
pub(super) const FILE_BYTES: u64 = 256 << 20;
/// A finer layout has to save this share of the reading.
pub(super) const WORTHWHILE: f64 = 0.85;
/// About how much smaller ORC is than text.
pub(super) const PACKING: u64 = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Extent {
    Days(NaiveDate, NaiveDate),
    Values(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grain {
    Year,
    Month,
    Day,
}

#[derive(Debug, Clone, Serialize)]
pub struct Part {
    /// Its column in the old table.
    pub column: String,
    /// `None` for the column's own value.
    pub grain: Option<Grain>,
    /// Its name in the new table.
    pub name: String,
    #[serde(skip)]
    pub time: Option<String>,
    #[serde(skip)]
    pub extent: Extent,
    #[serde(skip)]
    pub(super) dated: bool,
}

pub struct Choice {
    pub parts: Vec<Part>,
    pub sort_by: Vec<String>,
    /// The table's rows in a column format, without what each file adds.
    pub(super) payload: u64,
    pub(super) file_overhead: u64,
}

impl Grain {
    pub fn name(self) -> &'static str {
        ["year", "month", "day"][self as usize]
    }

    /// How much of `yyyy-MM-dd` it keeps.
    pub fn length(self) -> usize {
        [4, 7, 10][self as usize]
    }

    fn index(self, day: NaiveDate) -> i64 {
        [day.year(), day.year() * 12 + day.month0() as i32, day.num_days_from_ce()][self as usize].into()
    }

    pub fn spell(self, day: NaiveDate) -> String {
        day.to_string().chars().take(self.length()).collect()
    }

    pub fn of_sql(self, time: &str) -> String {
        format!("substr(CAST({time} AS string), 1, {})", self.length())
    }
}

impl Part {
    fn is_of(&self, subject: &Subject) -> bool {
        (&self.column, &self.time) == (&subject.column, &subject.time)
    }

    pub fn count(&self) -> u64 {
        let grain = self.grain.unwrap_or(Grain::Day);
        match self.extent {
            Extent::Days(first, last) => grain.index(last).abs_diff(grain.index(first)) + 1,
            Extent::Values(values) => values.max(1),
        }
    }

    pub fn describe(&self) -> String {
        self.grain.map_or(self.column.clone(), |grain| format!("the {} of {}", grain.name(), self.column))
    }

    /// The share of the rows in the partitions that these filters keep.
    fn share(&self, wants: &[(Subject, Wanted)]) -> f64 {
        let share = |wanted: &Wanted| match (wanted, self.extent) {
            (Wanted::Values(count), _) => count.map_or(0.5, |count| count as f64 / self.count() as f64),
            (Wanted::Days(from, to), Extent::Days(first, last)) => {
                let (grain, [from, to]) = (
                    self.grain.unwrap_or(Grain::Day),
                    [(from, first), (to, last)].map(|(day, open)| day.as_ref().map_or(open, |day| guess(day, last))),
                );
                let days = first.iter_days().take_while(|day| *day <= last);
                let kept =
                    days.filter(|day| (grain.index(from)..=grain.index(to)).contains(&grain.index(*day))).count();
                kept as f64 / ((last - first).num_days() + 1) as f64
            }
            _ => 1.0,
        };
        wants.iter().filter(|(subject, _)| self.is_of(subject)).map(|(_, wanted)| share(wanted)).fold(1.0, f64::min)
    }

    /// What a query must add to prune by a derived column. It follows from its own filter; for a time kept
    /// as text, the migration checks that.
    pub fn predicates(&self, prefix: &str, wants: &[(Subject, Wanted)]) -> Vec<String> {
        let wanted = wants.iter().find(|(subject, _)| self.is_of(subject));
        let (Some(grain), Some((_, Wanted::Days(from, to)))) = (self.grain, wanted) else { return Vec::new() };
        let [from, to] = [from, to].map(|day| {
            day.as_ref().map(|day| match day {
                Day::Fixed(day) => quote::string(&grain.spell(*day)),
                Day::Computed { sql, .. } => grain.of_sql(sql),
            })
        });
        let bounds = if from == to { vec![("=", from)] } else { vec![(">=", from), ("<=", to)] };
        bounds
            .into_iter()
            .filter_map(|(operator, value)| Some(format!("{prefix}{} {operator} {}", quote::name(&self.name), value?)))
            .collect()
    }
}

/// A computed day is taken as the date in it, or else the newest, moved by the first number in it.
fn guess(day: &Day, newest: NaiveDate) -> NaiveDate {
    let sql = match day {
        Day::Fixed(day) => return *day,
        Day::Computed { expanded, .. } => expanded.to_lowercase(),
    };
    let named = significant(&sql).find_map(|token| calendar::parse(token.text.get(1..11)?, "yyyy-MM-dd"));
    let number = significant(&sql).find_map(|token| token.text.trim_matches('\'').parse::<u16>().ok()).unwrap_or(0);
    let days = TimeDelta::days(i64::from(number) * if sql.contains("month") { 30 } else { 1 });
    let backwards = sql.contains("date_sub") || significant(&sql).any(|token| token.is("-"));
    named.unwrap_or(newest) + if backwards { -days } else { days }
}

/// The ways to partition by one column, the coarsest first.
fn ways(workload: &Workload, subject: &Subject, extent: Extent) -> Vec<Part> {
    let Some(column) = workload.table.column(&subject.column) else { return Vec::new() };
    let is_day_already = column.data_type == Type::Date
        || (column.data_type.is_text() && workload.table.is_partition_column(&column.name));
    let part = |grain: Option<Grain>| {
        let mut name = grain.map_or(column.name.clone(), |grain| format!("{}_{}", column.name, grain.name()));
        while grain.is_some() && workload.table.column(&name).is_some() {
            name.push('_');
        }
        Part { column: column.name.clone(), grain, name, time: subject.time.clone(), extent, dated: subject.dated }
    };
    match extent {
        // Iceberg has no transform for a time that is kept as a number.
        Extent::Days(..) if workload.table.is_iceberg() && column.data_type.is_integer() => Vec::new(),
        Extent::Days(..) => {
            [Some(Grain::Year), Some(Grain::Month), Some(Grain::Day).filter(|_| !is_day_already)].map(part).into()
        }
        Extent::Values(_) if workload.has_blanks(subject) => Vec::new(),
        Extent::Values(_)
            if column.data_type.is_text() || column.data_type.is_integer() || column.data_type == Type::Date =>
        {
            vec![part(None)]
        }
        Extent::Values(_) => Vec::new(),
    }
}

/// By up to three columns, of which at most one is a time.
fn partitionings(workload: &Workload, extents: &[(Option<Extent>, Subject)]) -> Vec<Vec<Part>> {
    let known = extents
        .iter()
        .filter_map(|(extent, subject)| Some(ways(workload, subject, (*extent)?)))
        .filter(|ways| !ways.is_empty())
        .take(MOST_CANDIDATES)
        .collect_vec();
    let subsets = (1..=3)
        .flat_map(|size| known.iter().combinations(size))
        .flat_map(|subset| subset.into_iter().map(|ways| ways.iter().cloned()).multi_cartesian_product());
    subsets
        .filter(|parts| {
            parts.iter().map(|part| &part.column).all_unique()
                && parts.iter().filter(|part| part.time.is_some()).count() < 2
        })
        .collect()
}

/// What partitions don't settle, sorting lets the files' own indexes skip.
fn sort_columns(workload: &Workload, extents: &[(Option<Extent>, Subject)], parts: &[Part]) -> Vec<String> {
    let unsettled =
        extents.iter().map(|(_, subject)| subject).filter(|subject| !parts.iter().any(|part| part.is_of(subject)));
    let joined = workload
        .demands
        .iter()
        .flat_map(|demand| &demand.joined_on)
        .filter(|column| !parts.iter().any(|part| part.column == **column));
    let sortable = unsettled.map(|subject| &subject.column).take(2).collect_vec();
    if sortable.is_empty() {
        joined.take(1).cloned().collect()
    } else {
        sortable.into_iter().unique().cloned().collect()
    }
}

impl Choice {
    pub fn best(workload: &Workload, read: &Read, extents: &[(Option<Extent>, Subject)], target_bytes: u64) -> Choice {
        let (table, bytes) = (workload.table, read.bytes().unwrap_or(0));
        let file_overhead = 200 + 50 * table.columns.len() as u64;
        let payload = match table.format() {
            format if format.is_columnar() || table.is_iceberg() => {
                bytes.saturating_sub(read.files().unwrap_or(0).saturating_mul(file_overhead)).max(bytes / 10)
            }
            _ => bytes / PACKING,
        };
        // Time comes first, so that old data can be dropped by one prefix.
        let choice = |parts: Vec<Part>| Choice {
            parts: parts.into_iter().sorted_by_key(|part| !part.dated).collect(),
            sort_by: Vec::new(),
            payload,
            file_overhead,
        };
        let sound = partitionings(workload, extents).into_iter().map(choice).filter(|choice| {
            choice.partitions() <= MOST_PARTITIONS
                && bytes.min(payload.saturating_mul(PACKING)) / choice.partitions() >= target_bytes / 4
        });
        let reading = |choice: &Choice| workload.demands.iter().map(|demand| choice.share(demand)).sum::<f64>();
        // Without time in it, each load writes to every partition, and none can ever be dropped.
        let mostly_dated =
            workload.demands.iter().filter(|demand| demand.subjects().any(|subject| subject.dated)).count() * 2
                >= workload.demands.len();
        let (dated, others): (Vec<_>, Vec<_>) = sound.partition(|choice| choice.parts.iter().any(|part| part.dated));
        let others = if mostly_dated && !dated.is_empty() { Vec::new() } else { others };
        let by_count = dated.into_iter().chain(others).sorted_by_key(Choice::partitions);
        let mut best =
            by_count.fold(
                choice(Vec::new()),
                |best, finer| if reading(&finer) < reading(&best) * WORTHWHILE { finer } else { best },
            );

        best.sort_by = sort_columns(workload, extents, &best.parts);
        best
    }

    pub fn partitions(&self) -> u64 {
        self.parts.iter().fold(1, |count, part| count.saturating_mul(part.count()))
    }

    pub fn files_per_partition(&self) -> u64 {
        (self.payload / self.partitions()).div_ceil(FILE_BYTES).max(1)
    }

    pub fn partition_bytes(&self) -> u64 {
        self.payload / self.partitions() + self.files_per_partition() * self.file_overhead
    }

    pub(super) fn share(&self, demand: &Demand) -> f64 {
        demand.scans.iter().map(|wants| self.parts.iter().map(|part| part.share(wants)).product::<f64>()).sum()
    }

    pub fn bytes_read(&self, demand: &Demand) -> u64 {
        (self.share(demand) * self.partitions() as f64 * self.partition_bytes() as f64) as u64
    }
}
