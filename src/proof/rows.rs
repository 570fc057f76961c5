//! Compares two sets of fetched rows, in which duplicates count and order does not.

use std::collections::{BTreeMap, HashMap, VecDeque};

use itertools::Itertools;

use super::value::{self, Closeness, Float, Value};
use crate::catalog::Column;
use crate::text;

pub type Row = Vec<Option<String>>;
type Cells<'a> = &'a [Option<String>];

const MOST_EXAMPLES: usize = 3;
const EXAMPLE_WIDTH: usize = 300;
/// How many rows are searched for the one that a changed row has become.
const MOST_SEARCHED: usize = 2_000;
/// Sorted by `position`, a row's partner lies within this many rows and this distance.
const LOOKAHEAD: usize = 64;
const WINDOW: f64 = 0.01;

/// The rows of each side that the other lacks.
pub struct Unmatched<'a> {
    pub before: Vec<Cells<'a>>,
    pub after: Vec<Cells<'a>>,
    /// Of the worst pair, or `Different` if a row has no partner at all.
    pub closeness: Closeness,
}

/// How two results differ, in words.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Difference {
    pub summary: String,
    pub columns: Vec<String>,
    pub examples: Vec<String>,
}

/// Cells beyond `columns` are ignored.
pub fn compare<'a>(columns: &[Column], before: &'a [Row], after: &'a [Row]) -> Unmatched<'a> {
    let [before, after] = [before, after].map(|rows| rows.iter().map(|row| cells(columns, row)).collect_vec());
    let mut unmatched = without_equal_rows(before, after);
    for allowed in [Closeness::Rounded, Closeness::Doubtful] {
        let rest = without_close_rows(columns, &unmatched, allowed);
        // Doubtful pairs stay, to be shown.
        match allowed {
            Closeness::Rounded => unmatched = rest,
            _ => unmatched.closeness = if rest.is_empty() { rest.closeness } else { Closeness::Different },
        }
    }
    unmatched
}

fn cells<'a>(columns: &[Column], row: &'a Row) -> Cells<'a> {
    &row[..columns.len().min(row.len())]
}

fn without_equal_rows<'a>(mut before: Vec<Cells<'a>>, mut after: Vec<Cells<'a>>) -> Unmatched<'a> {
    let mut surplus: HashMap<Cells, i64> = HashMap::new();
    before.iter().for_each(|row| *surplus.entry(row).or_default() += 1);
    after.iter().for_each(|row| *surplus.entry(row).or_default() -= 1);
    for (rows, sign) in [(&mut before, 1), (&mut after, -1)] {
        rows.retain(|row| {
            surplus.get_mut(row).filter(|count| **count * sign > 0).map(|count| *count -= sign).is_some()
        });
    }
    Unmatched { before, after, closeness: Closeness::Equal }
}

/// A row's floats, with one number that rounding barely moves.
struct Placed<'a> {
    cells: Cells<'a>,
    floats: Vec<Float>,
    position: f64,
}

/// Pairs rows that are equal but for their floats, each of which must be close to its own counterpart.
fn without_close_rows<'a>(columns: &[Column], rows: &Unmatched<'a>, allowed: Closeness) -> Unmatched<'a> {
    let mut groups: BTreeMap<Vec<Option<String>>, [Vec<Placed>; 2]> = BTreeMap::new();
    for (side, rows) in [&rows.before, &rows.after].into_iter().enumerate() {
        for &cells in rows {
            let values = columns.iter().zip(cells).map(|(column, cell)| Value::new(column, cell));
            let (texts, floats): (Vec<_>, Vec<_>) = values.map(|value| (value.text, value.floats)).unzip();
            let floats = floats.concat();
            groups.entry(texts).or_default()[side].push(Placed { cells, position: position(&floats), floats });
        }
    }
    let mut rest = Unmatched { before: Vec::new(), after: Vec::new(), closeness: rows.closeness };
    for mut sides in groups.into_values() {
        sides.iter_mut().for_each(|rows| rows.sort_by(|a, b| a.position.total_cmp(&b.position)));
        let [before, after] = sides;
        let mut waiting = VecDeque::from(after);
        for row in before {
            while let Some(passed) = waiting.pop_front_if(|other| other.position < row.position - WINDOW) {
                rest.after.push(passed.cells);
            }
            let candidates = waiting.iter().take(LOOKAHEAD);
            let closeness = candidates.map(|other| value::closeness_of_floats(&row.floats, &other.floats));
            match closeness.enumerate().find(|(_, closeness)| *closeness <= allowed) {
                Some((partner, closeness)) => {
                    waiting.remove(partner);
                    rest.closeness = rest.closeness.max(closeness);
                }
                None => rest.before.push(row.cells),
            }
        }
        rest.after.extend(waiting.into_iter().map(|row| row.cells));
    }
    rest
}

/// Logarithmic, so that a large column does not drown a small one, and weighted, so that columns can't trade places.
fn position(floats: &[Float]) -> f64 {
    let scaled = |float: &Float| (float.value.clamp(-1e290, 1e290) * 1e6).asinh();
    floats.iter().zip(2..).map(|(float, place)| scaled(float) / f64::from(place).sqrt()).sum()
}

impl Unmatched<'_> {
    fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_empty()
    }

    /// Each lost row that is shown is followed by the gained row that is most like it.
    pub fn describe(&self, columns: &[Column]) -> Difference {
        let mut gained = self.after.iter().copied().unique().take(MOST_SEARCHED).collect_vec();
        let mut examples = Vec::new();
        for lost in self.before.iter().unique().take(MOST_EXAMPLES) {
            let nearest = gained.iter().position_min_by_key(|row| differing_columns(columns, lost, row).count());
            examples.push(example("only before:", lost));
            examples.extend(nearest.map(|nearest| example("only after: ", gained.remove(nearest))));
        }
        let room = MOST_EXAMPLES.saturating_sub(self.before.len());
        examples.extend(gained.into_iter().take(room).map(|row| example("only after: ", row)));
        let summary = format!(
            "{} only before, {} only after",
            text::counted(self.before.len() as u64, "row"),
            text::grouped(self.after.len() as u64)
        );
        Difference { summary, columns: self.changed_columns(columns), examples }
    }

    /// The columns whose values differ as a whole. Where values only moved between rows, those of the nearest pair.
    fn changed_columns(&self, columns: &[Column]) -> Vec<String> {
        let Some(lost) = self.before.first().filter(|_| self.before.len() == self.after.len()) else {
            return Vec::new();
        };
        let has_changed = |index: &usize| {
            let [before, after] = [&self.before, &self.after]
                .map(|rows| rows.iter().filter_map(|row| Some(vec![row.get(*index)?.clone()])).collect_vec());
            compare(&columns[*index..=*index], &before, &after).closeness > Closeness::Rounded
        };
        let mut changed = (0..columns.len()).filter(has_changed).collect_vec();
        if changed.is_empty() {
            let pairs =
                self.after.iter().take(MOST_SEARCHED).map(|row| differing_columns(columns, lost, row).collect_vec());
            changed = pairs.min_by_key(Vec::len).unwrap_or_default();
        }
        changed.into_iter().map(|index| columns[index].name.clone()).collect()
    }
}

pub fn differing_columns(columns: &[Column], ours: Cells, theirs: Cells) -> impl Iterator<Item = usize> {
    let pairs = columns.iter().zip(ours.iter().zip(theirs));
    pairs.positions(|(column, (ours, theirs))| value::closeness(column, ours, theirs) > Closeness::Rounded)
}

/// Text that could pass for NULL, for nothing or for two cells is quoted.
pub fn example(label: &str, row: Cells) -> String {
    let cell = |cell: &Option<String>| match cell.as_deref() {
        None => "NULL".to_owned(),
        Some(value) if value.is_empty() || value == "NULL" || value.trim() != value || value.contains(", ") => {
            format!("'{value}'")
        }
        Some(value) => value.to_owned(),
    };
    text::clip(&format!("{label} {}", row.iter().map(cell).join(", ")), EXAMPLE_WIDTH)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// `a int, b double`
    pub fn columns(declared: &str) -> Vec<Column> {
        let pairs = declared.split(", ").filter_map(|column| column.split_once(' '));
        pairs.map(|(name, data_type)| Column::new(name, data_type)).collect()
    }

    /// `1 2.5; NULL 3.0`
    pub fn rows(written: &str) -> Vec<Row> {
        let cell = |cell: &str| (cell != "NULL").then(|| cell.to_owned());
        written.split_terminator("; ").map(|row| row.split(' ').map(cell).collect()).collect()
    }

    #[test]
    fn a_float_is_held_against_its_own_row_and_never_against_a_total() {
        let columns = columns("txn int, net double, fee double");
        for (before, after, expected) in [
            ("1 300.0 0.0; 1 -100.0 0.0; 1 -200.0 0.0", "1 -300.0 0.0; 1 100.0 0.0; 1 200.0 0.0", Closeness::Different),
            ("1 1.5 2.5; 1 3.5 4.5", "1 1.5 4.5; 1 3.5 2.5", Closeness::Different),
            ("1 1.5 0.0; 2 2.5 0.0", "1 2.5 0.0; 2 1.5 0.0", Closeness::Different),
            ("1 0.3 1.0; 1 0.3 1.0; 1 0.3 2.0", "1 0.3 1.0; 1 0.3 2.0; 1 0.3 2.0", Closeness::Different),
            ("1 0.3 2.0; 1 0.30000000000000004 1.0", "1 0.3 1.0; 1 0.30000000000000004 2.0", Closeness::Rounded),
            ("1 1e-13 1.0", "1 0.0 1.0", Closeness::Doubtful),
            ("1 NULL 1.0; 2 0.0 1.0", "2 0.0 1.0; 1 NULL 1.0", Closeness::Equal),
        ] {
            assert_eq!(compare(&columns, &rows(before), &rows(after)).closeness, expected, "{before}");
        }
    }

    #[test]
    fn a_difference_names_its_columns_and_pairs_its_rows() {
        let columns = columns("k int, v int, w int");
        let described = |before, after| compare(&columns, &rows(before), &rows(after)).describe(&columns);
        let changed = described("1 NULL 7; 2 5 8; 3 NULL 9", "3 0 9; 2 5 8; 1 0 7");
        assert_eq!((changed.summary.as_str(), changed.columns), ("2 rows only before, 2 only after", vec!["v".into()]));
        assert_eq!(changed.examples[..2], ["only before: 1, NULL, 7", "only after:  1, 0, 7"]);
        assert_eq!(described("1 5 7; 2 6 8", "1 6 7; 2 5 8").columns, ["v"]);
        assert_eq!(described("1 5 7", "1 5 7; 1 5 7").examples, ["only after:  1, 5, 7"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn shuffling_and_rounding_keep_the_rows_and_one_changed_value_does_not(
            values in proptest::collection::vec((1..5i32, -300..300i32), 1..400),
            seed: u64,
        ) {
            let columns = columns("a double, b double");
            let mut random = fastrand::Rng::with_seed(seed);
            let mut printed = |noise: f64| {
                let mut cell = |value: f64| Some(format!("{:?}", value * (1.0 + noise * (random.f64() - 0.5))));
                let row = |&(a, b): &(i32, i32)| vec![cell(f64::from(a) * 1e9 / 7.0), cell(f64::from(b) / 7.0)];
                let mut rows = values.iter().map(row).collect_vec();
                random.shuffle(&mut rows);
                rows
            };
            let (before, mut after) = (printed(0.0), printed(1e-14));
            assert!(compare(&columns, &before, &after).closeness <= Closeness::Rounded);
            after[0][1] = Some("0.01".to_owned());
            assert_eq!(compare(&columns, &before, &after).closeness, Closeness::Different);
        }
    }
}
