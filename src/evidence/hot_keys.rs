//! The most frequent values of join and GROUP BY keys.

use itertools::Itertools;

use super::Case;
use super::probe::{Coverage, Probe};
use crate::plan::Kind;
use crate::plan::names::Names;
use crate::query::{Key, Query};
use crate::syntax::quote;

const TOP_VALUES: usize = 20;
/// A value is hot from this share, if it also has this many times the rows of a typical one.
const HOT_SHARE: f64 = 0.05;
const HOT_FACTOR: u64 = 10;
/// What a key's only value is held against.
const TYPICAL_ROWS: u64 = 1_000;

/// A key of one table, and the probe that counts its values under the query's filters.
#[derive(Debug, Clone, PartialEq)]
pub struct KeyProbe {
    pub key: String,
    pub probe: Probe,
}

#[derive(Debug, Clone, PartialEq)]
pub struct HotKeys {
    pub table: String,
    pub key: String,
    pub coverage: Coverage,
    /// Counted under the filters of an earlier revision.
    pub earlier: bool,
    pub values: Vec<HotValue>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct HotValue {
    /// One for each part of the key.
    pub parts: Vec<Option<String>>,
    pub rows: u64,
    pub share: f64,
    /// Far more frequent than the key's other values.
    pub hot: bool,
}

impl KeyProbe {
    pub fn of(query: &Query, key: &Key) -> KeyProbe {
        let filters = query.filters_on(key.scan).iter().map(|filter| filter.sql.clone()).unique().collect();
        KeyProbe::new(&query.scans[key.scan].table, &key.parts, filters)
    }

    /// The grand total comes as one more group, so one pass gives both counts and shares.
    fn new(table: &str, parts: &[String], filters: Vec<String>) -> KeyProbe {
        let key = parts.join(", ");
        let values = parts.iter().enumerate().map(|(index, part)| format!("{part} AS hivetune_key{index}")).join(", ");
        let order = (0..parts.len()).map(|index| format!("hivetune_key{index}")).join(", ");
        let probe = Probe {
            purpose: format!("top values of {key}"),
            table: table.to_owned(),
            select: format!("count(*) AS hivetune_rows, GROUPING__ID AS hivetune_group, {values}"),
            filters,
            tail: format!(
                "GROUP BY {key} GROUPING SETS (({key}), ()) ORDER BY hivetune_rows DESC, hivetune_group DESC, {order} LIMIT {}",
                TOP_VALUES + 1
            ),
            ..Probe::default()
        };
        KeyProbe { key, probe }
    }

    pub fn result(&self, case: &Case) -> Option<HotKeys> {
        let exact = case.result_of(&self.probe);
        let same_key = || {
            case.probes
                .iter()
                .rfind(|other| (&other.probe.table, &other.probe.select) == (&self.probe.table, &self.probe.select))
        };
        let result = exact.or_else(same_key)?;
        let count = |row: &Vec<Option<String>>| row.first()?.as_ref()?.parse::<u64>().ok();
        // The total is the largest count, so it comes first.
        let total = result.rows.first().and_then(count).unwrap_or(0).max(1);
        let counted: Vec<_> = result.rows.iter().skip(1).filter_map(|row| Some((count(row)?, row.get(2..)?))).collect();
        let typical = counted.get((counted.len() / 2).max(1)).map_or(TYPICAL_ROWS, |(rows, _)| *rows);
        let value = |(rows, parts): &(u64, &[Option<String>])| {
            let share = *rows as f64 / total as f64;
            HotValue {
                parts: parts.to_vec(),
                rows: *rows,
                share,
                hot: share >= HOT_SHARE && *rows >= typical.saturating_mul(HOT_FACTOR),
            }
        };
        Some(HotKeys {
            table: self.probe.table.clone(),
            key: self.key.clone(),
            coverage: result.coverage.clone(),
            earlier: exact.is_none(),
            values: counted.iter().map(value).collect(),
        })
    }
}

impl HotValue {
    /// `None` for the NULL of a one-part key.
    pub fn value(&self) -> Option<String> {
        match self.parts.as_slice() {
            [only] => only.clone(),
            parts => Some(parts.iter().map(|part| part.as_deref().unwrap_or("NULL")).join(", ")),
        }
    }

    pub fn display(&self) -> String {
        match self.value() {
            None => "NULL".to_owned(),
            Some(value) if value.trim().is_empty() || value == "NULL" => format!("'{value}'"),
            Some(value) => value,
        }
    }

    /// A hot value that looks like a stand-in for "none".
    pub fn is_sentinel(&self) -> bool {
        const STAND_INS: [&str; 11] = ["", "0", "-1", "-99", "-999", "-9999", "null", "none", "unknown", "n/a", "-"];
        self.hot
            && self
                .parts
                .iter()
                .all(|part| part.as_ref().is_none_or(|part| STAND_INS.contains(&part.trim().to_lowercase().as_str())))
    }
}

/// One probe for each distinct key of the query.
pub fn probes(case: &Case, query: &Query) -> Vec<KeyProbe> {
    let all: Vec<KeyProbe> = match query.blocks.is_empty() {
        true => from_plan(case),
        false => query.keys.iter().map(|key| KeyProbe::of(query, key)).collect(),
    };
    let has_rows = |key: &KeyProbe| case.read_of(&key.probe.table).and_then(|read| read.partitions_read()) != Some(0);
    all.into_iter().filter(has_rows).unique_by(|key| key.probe.sql()).collect()
}

/// Where the parser can't follow, the plan still tells the keys, and the partitions stand in for the filters.
fn from_plan(case: &Case) -> Vec<KeyProbe> {
    const MOST_LISTED: usize = 200;
    let (plan, mut probes) = (&case.plan, Vec::new());
    let names = Names::new(plan);
    for operator in plan.operators.iter().filter(|operator| operator.is_join() || operator.kind() == Kind::GroupBy) {
        let keys = (0..operator.inputs.len()).flat_map(|side| names.keys(operator, side));
        for (scan, parts) in &keys.filter(|key| key.scan.is_some()).chunk_by(|key| key.scan) {
            let Some(read) = scan.and_then(|scan| case.read_of(&plan.operators[scan].table()?)) else { continue };
            let newest = &read.partitions[read.partitions.len().saturating_sub(MOST_LISTED)..];
            let filters = (!read.reads_all() && !newest.is_empty())
                .then(|| crate::catalog::partition::predicate(read.table, newest));
            let parts: Vec<String> = parts.map(|part| quote::name(&part.text)).collect();
            probes.push(KeyProbe::new(&read.table.name, &parts, filters.into_iter().collect()));
        }
    }
    probes
}

/// The probed keys, the most skewed first.
pub fn results(case: &Case, probes: &[KeyProbe]) -> Vec<HotKeys> {
    let rank = |keys: &HotKeys| keys.values.first().map(|top| (top.hot, top.rows));
    let found = probes.iter().filter_map(|probe| probe.result(case));
    found.sorted_by_key(|keys| std::cmp::Reverse(rank(keys))).collect()
}

pub fn is_key_probe(probe: &Probe) -> bool {
    probe.select.contains("hivetune_key0")
}
