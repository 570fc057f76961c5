//! Compares results that are too large to fetch, by a checksum that the server computes.
//!
//! A row's exact values (all but floats and complex values) are hashed, and the hash puts the row in one of 4,096
//! buckets. A bucket keeps its count and sums of hashes, so duplicates count and order does not. A second hash covers
//! the whole row, with each double rounded to 12 digits. Where only that one differs, a value may just have crossed a
//! rounding boundary, so the rows of those buckets are fetched and compared one by one.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::order::Order;
use super::output::{self, Comparison, Output};
use super::rows::{Difference, Row};
use super::wrapped::Wrapped;
use crate::catalog::Column;
use crate::syntax::types::Type;
use crate::text;

/// A result may be within the fetch limit by bytes and have only a handful of rows.
const FEWEST_FETCHED_ROWS: u64 = 10_000;
/// Enough to find examples in, where the verdict is certain already.
const EXAMPLE_BUCKETS: usize = 8;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Digest(BTreeMap<String, Bucket>);

#[derive(Debug, Clone, Default, PartialEq)]
struct Bucket {
    rows: u64,
    exact_values: [i64; 2],
    whole_rows: [i64; 2],
    /// The checksum of the floats, to their last digit.
    unrounded: i64,
    /// The checksum of each row together with the sort keys that were added.
    keyed: [i64; 2],
    columns: Vec<i64>,
}

fn is_exact(column: &Column) -> bool {
    !column.data_type.is_floating() && !column.data_type.is_complex()
}

/// A value as text that holds no comma and can't be taken for NULL.
fn spelled(column: &Column, name: &str) -> String {
    let value = match &column.data_type {
        // From 1e11 on, 12 digits would no longer tell whole numbers apart.
        Type::Double => format!("if(abs({name}) < 1.0E11D, printf('%.11e', {name}), CAST({name} AS string))"),
        Type::String | Type::Binary => format!("hex({name})"),
        Type::Varchar(_) | Type::Char(_) => format!("hex(CAST({name} AS string))"),
        collection if collection.is_collection() => {
            format!("concat(size({name}), '/', hash({name}), '/', murmur_hash({name}))")
        }
        complex if complex.is_complex() => format!("concat(hash({name}), '/', murmur_hash({name}))"),
        Type::Void => return "'NULL'".to_owned(),
        _ => format!("CAST({name} AS string)"),
    };
    format!("if({name} IS NULL, 'NULL', {value})")
}

fn hashed(texts: impl Iterator<Item = String>) -> String {
    format!("md5(concat_ws(',', ''{}))", texts.map(|text| format!(", {text}")).join(""))
}

/// The statement whose rows are the buckets of a SELECT's result.
pub fn of_select(select: &str, output: &Output) -> String {
    let (result, columns) = (Wrapped::new(select, &output.all_columns), output.columns());
    let named = || output.all_columns.iter().zip(&result.names);
    let texts = named().enumerate().map(|(index, (column, name))| format!("{} AS t{index}", spelled(column, name)));
    let doubles = named().take(columns.len()).filter(|(column, _)| column.data_type == Type::Double);
    let unrounded = doubles.map(|(_, name)| format!(", CAST({name} AS string)")).join("");
    let text = |index| format!("t{index}");
    let keyed = match output.order.added_columns() {
        // It is as long as a hash, because `conv` fails on an empty string in Hive 3.
        0 => format!("'{}'", "0".repeat(32)),
        _ => hashed((0..output.all_columns.len()).map(text)),
    };
    let sums = |hash: &str| {
        let sum = |start| format!("sum(nvl(CAST(conv(substr({hash}, {start}, 8), 16, 10) AS bigint), 0))");
        format!("{}, {}", sum(4), sum(12))
    };
    result.select(&format!(
        "SELECT substr(exact, 1, 3), count(*), {}, {}, sum(crc32(concat(whole, unrounded))), {}, {}\n\
         FROM (SELECT {} AS exact, {} AS whole, {keyed} AS keyed, spelled.*\n\
         FROM (SELECT {}, concat_ws(',', ''{unrounded}) AS unrounded FROM hivetune_result) spelled) hashed\n\
         GROUP BY substr(exact, 1, 3)",
        sums("exact"),
        sums("whole"),
        sums("keyed"),
        (0..columns.len()).map(|index| format!("sum(crc32(t{index}))")).join(", "),
        hashed(columns.iter().positions(is_exact).map(text)),
        hashed((0..columns.len()).map(text)),
        texts.format(", "),
    ))
}

/// The statement that gives the rows of some buckets.
pub fn rows_in(buckets: &[String], select: &str, output: &Output) -> String {
    let result = Wrapped::new(select, &output.all_columns);
    let exact = output.columns().iter().zip(&result.names).filter(|(column, _)| is_exact(column));
    result.select(&format!(
        "SELECT {} FROM hivetune_result WHERE substr({}, 1, 3) IN ({})",
        result.names.join(", "),
        hashed(exact.map(|(column, name)| spelled(column, name))),
        buckets.iter().map(|bucket| crate::syntax::quote::string(bucket)).join(", "),
    ))
}

impl Digest {
    pub fn from_rows(rows: &[Row]) -> Result<Digest> {
        let bucket = |row: &Row| {
            let (key, sums) = row.split_first()?;
            let sums = sums.iter().map(|sum| sum.as_ref()?.parse().ok()).collect::<Option<Vec<i64>>>()?;
            let (&[rows, exact1, exact2, whole1, whole2, unrounded, keyed1, keyed2], columns) =
                sums.split_first_chunk()?;
            let bucket = Bucket {
                rows: rows.try_into().ok()?,
                exact_values: [exact1, exact2],
                whole_rows: [whole1, whole2],
                unrounded,
                keyed: [keyed1, keyed2],
                columns: columns.to_vec(),
            };
            Some((key.clone()?, bucket))
        };
        rows.iter().map(bucket).collect::<Option<_>>().map(Digest).context("the server's checksum is incomplete")
    }

    fn rows(&self) -> u64 {
        self.0.values().fold(0, |sum, bucket| sum.saturating_add(bucket.rows))
    }

    fn column_sum(&self, column: usize) -> i64 {
        self.0.values().filter_map(|bucket| bucket.columns.get(column)).fold(0, |sum, own| sum.wrapping_add(*own))
    }
}

/// Two results of one shape, each with its checksum.
pub struct Checksums<'a> {
    outputs: [&'a Output; 2],
    digests: [&'a Digest; 2],
}

impl<'a> Checksums<'a> {
    pub fn of(before: &'a Output, after: &'a Output) -> Option<Checksums<'a>> {
        Some(Checksums { outputs: [before, after], digests: [before.digest.as_ref()?, after.digest.as_ref()?] })
    }

    /// The buckets that differ in some respect, each with the rows that it has on its larger side.
    fn differing<T: PartialEq>(&self, respect: impl Fn(&Bucket) -> T) -> Vec<(u64, &'a String)> {
        let [before, after] = self.digests.map(|digest| &digest.0);
        let differing = |key: &'a String| {
            let (ours, theirs) = (before.get(key), after.get(key));
            let rows = ours.into_iter().chain(theirs).map(|bucket| bucket.rows).max()?;
            (ours.map(&respect) != theirs.map(&respect)).then_some((rows, key))
        };
        before.keys().merge(after.keys()).dedup().filter_map(differing).collect()
    }

    fn certainly_different(&self) -> Vec<(u64, &'a String)> {
        self.differing(|bucket| (bucket.rows, bucket.exact_values))
    }

    /// The buckets whose rows would settle the verdict, or show examples of it. The smallest come first.
    pub fn buckets_to_fetch(&self) -> Vec<String> {
        let certain = self.certainly_different();
        let (buckets, most) = match certain.is_empty() {
            true => (self.differing(|bucket| bucket.whole_rows), usize::MAX),
            false => (certain, EXAMPLE_BUCKETS),
        };
        let mut room = self.outputs.iter().map(|output| output.rows.len() as u64).fold(FEWEST_FETCHED_ROWS, u64::max);
        let fits = |(rows, _): &(u64, &String)| room.checked_sub(*rows).map(|left| room = left).is_some();
        buckets.into_iter().sorted().take_while(fits).take(most).map(|(_, key)| key.clone()).collect()
    }

    /// `fetched` is each side's rows of `buckets_to_fetch`, where they could be had.
    pub fn compare(&self, fetched: Option<[Output; 2]>) -> Comparison {
        let [before, after] = self.outputs;
        let seen = fetched.as_ref().map(|[old, new]| output::compare_rows(before.columns(), &old.rows, &new.rows));
        if !self.certainly_different().is_empty() || seen.as_ref().is_some_and(Comparison::is_different) {
            let examples = if let Some(Comparison::Different(seen)) = seen { seen.examples } else { Vec::new() };
            let same_count = self.digests[0].rows() == self.digests[1].rows();
            let different = if same_count { Comparison::DifferentInLastTie } else { Comparison::Different };
            return different(Difference { examples, ..self.difference() });
        }
        let unsettled = self.differing(|bucket| bucket.whole_rows).len();
        let settled = fetched.is_some_and(|outputs| outputs.iter().all(Output::is_faithful))
            && self.buckets_to_fetch().len() == unsettled;
        let rounded = !self.differing(|bucket| bucket.unrounded).is_empty();
        match seen {
            Some(unknown @ Comparison::Unknown(_)) => unknown,
            _ if unsettled > 0 && !settled => Comparison::unknown(format!(
                "the checksums of floats or complex values differ in too many rows to fetch; {RAISE_THE_LIMIT}"
            )),
            _ => output::order_difference(before, after)
                .or_else(|| self.blind_spot().map(Comparison::unknown))
                .unwrap_or(Comparison::Same { rows: self.digests[1].rows(), rounded }),
        }
    }

    /// It is enough for results that were also fetched whole and found the same.
    pub fn agree(&self) -> bool {
        self.differing(|bucket| (bucket.rows, bucket.whole_rows)).is_empty()
    }

    fn difference(&self) -> Difference {
        let [before, after] = self.digests;
        let columns = self.outputs[0].columns().iter().enumerate();
        let changed = columns.filter(|(index, _)| before.column_sum(*index) != after.column_sum(*index));
        let changed = changed.filter(|_| before.rows() == after.rows()).map(|(_, column)| column.name.clone());
        let summary = format!("{} before, {} after", text::counted(before.rows(), "row"), text::grouped(after.rows()));
        Difference { summary, columns: changed.collect(), examples: Vec::new() }
    }

    /// What equal checksums leave open.
    fn blind_spot(&self) -> Option<String> {
        let [before, after] = self.outputs;
        let added_types =
            |output: &'a Output| output.all_columns[output.columns().len()..].iter().map(|column| &column.data_type);
        let sorts_alike = before.order == after.order
            && added_types(before).eq(added_types(after))
            && self.differing(|bucket| bucket.keyed).is_empty();
        let is_whole = before.is_whole && after.is_whole;
        let gap = match () {
            _ if before.columns().iter().any(|column| column.data_type.is_complex()) && is_whole => {
                return Some(
                    "the result has both complex values and bytes that a client does not get unchanged".to_owned(),
                );
            }
            _ if is_whole => return None,
            _ if before.columns().iter().any(|column| column.data_type.is_complex()) => {
                "Hive's hashes of arrays, maps and structs don't tell NULL from 0"
            }
            _ if before.order != Order::None && !sorts_alike => "the two sort by different keys",
            _ if before.has_job != after.has_job => "a checksum runs as a job, which only one of the two does",
            _ => return None,
        };
        Some(format!("the result is too large to fetch, and {gap}; {RAISE_THE_LIMIT}"))
    }
}

const RAISE_THE_LIMIT: &str = "raise --max-fetch-bytes, or check fewer rows";
