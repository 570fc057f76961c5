//! What two queries tell of the values that matter: the columns that they read, which of those they compare with one
//! another, and the constants that they compare them with.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::catalog::{Column, Constraints, partition};
use crate::evidence::Case;
use crate::query::{Op, Query, Scalar};

const MOST_COMPUTED: usize = 200;

/// A table and one of its columns, by their indexes.
pub type Place = (usize, usize);

#[derive(Default)]
pub struct Domain {
    pub tables: Vec<Table>,
    /// Columns that are compared with one another, so that they should draw on the same values.
    pub links: Vec<[Place; 2]>,
    /// Every test of a column against a constant, wherever it stands.
    pub tests: Vec<Test>,
    /// The SQL of the constants that only the server can evaluate.
    pub computed: Vec<String>,
    /// The fields that are taken from a column of JSON.
    pub json_paths: BTreeMap<Place, Vec<String>>,
    /// Text columns that hold dates.
    pub dates: Vec<Place>,
}

pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    pub constraints: Constraints,
    /// For each scan of it, what a row must be to pass its filters.
    pub scans: Vec<Wish>,
}

#[derive(Clone)]
pub struct Test {
    pub place: Place,
    /// The function that the column goes through first, with a JSON path if it has one.
    pub through: Option<(String, String)>,
    pub operator: String,
    pub constant: Constant,
}

#[derive(Clone)]
pub enum Constant {
    Written(String),
    /// By its index in `Domain::computed`.
    Computed(usize),
    Null,
}

#[derive(Clone)]
pub enum Wish {
    All(Vec<Wish>),
    Any(Vec<Wish>),
    Passes(Test),
}

impl Domain {
    pub fn new(cases: [&Case; 2], queries: &[Query; 2]) -> Domain {
        let mut domain = Domain::default();
        for (case, query) in cases.iter().zip(queries) {
            domain.add_columns(case, query);
        }
        for (case, query) in cases.iter().zip(queries) {
            domain.add_comparisons(query);
            for (index, scan) in query.scans.iter().enumerate() {
                let place = |read: &Scalar| place_in(&domain.tables, &scan.table, read.name()?);
                let (mut computed, filters) = (std::mem::take(&mut domain.computed), query.filters_on(index));
                let place = &place;
                let wish =
                    Wish::All(filters.iter().map(|filter| wish(&filter.predicate, place, &mut computed)).collect());
                domain.computed = computed;
                domain
                    .tables
                    .iter_mut()
                    .filter(|table| table.name == scan.table)
                    .for_each(|table| table.scans.push(wish.clone()));
                let newest = case
                    .reads
                    .get(&scan.table)
                    .and_then(|names| names.last())
                    .map(|name| partition::values(name))
                    .unwrap_or_default();
                let columns =
                    case.tables.get(&scan.table).into_iter().flat_map(|table| &table.partition_columns).zip(newest);
                let dates = columns.filter(|(_, value)| {
                    value.as_ref().is_some_and(|value| value.parse::<chrono::NaiveDate>().is_ok())
                });
                domain.dates.extend(
                    dates.filter_map(|(column, _)| place_in(&domain.tables, &scan.table, &column.name)).collect_vec(),
                );
            }
        }
        domain
    }

    fn add_columns(&mut self, case: &Case, query: &Query) {
        let nodes = query.nodes();
        let read: std::collections::HashSet<_> = nodes.filter_map(Scalar::column).collect();
        for scan in &query.scans {
            let Some(described) = case.tables.get(&scan.table) else { continue };
            let own =
                query.blocks[scan.block].inputs[scan.source].columns.iter().filter(|column| read.contains(&column.id));
            let joined_by_name = query.blocks[scan.block].sources().iter().flat_map(|source| &source.using);
            let names = own.map(|column| &column.name).chain(joined_by_name).collect_vec();
            let known = self.tables.iter().position(|table| table.name == scan.table);
            let index = known.unwrap_or_else(|| {
                let (name, constraints) = (scan.table.clone(), described.constraints.clone());
                self.tables.push(Table { name, columns: Vec::new(), scans: Vec::new(), constraints });
                self.tables.len() - 1
            });
            let table = &mut self.tables[index];
            let is_wanted = |column: &&Column| names.contains(&&column.name) || table.columns.contains(column);
            let columns = described.all_columns().filter(is_wanted).cloned().collect_vec();
            // A table needs a column, even where only its rows are counted.
            table.columns =
                if columns.is_empty() { described.all_columns().take(1).cloned().collect() } else { columns };
        }
    }

    fn add_comparisons(&mut self, query: &Query) {
        let nodes = query.nodes();
        for node in nodes {
            let places = |value: &Scalar| {
                value
                    .columns()
                    .filter_map(Scalar::column)
                    .flat_map(|column| query.origins(column))
                    .filter_map(|(table, name)| place_in(&self.tables, table, name))
                    .collect_vec()
            };
            let mut compared = match &node.op {
                Op::Operator(
                    "=" | "<>" | "<=>" | "<" | "<=" | ">" | ">=" | "between" | "not between" | "in" | "not in",
                )
                | Op::Function("array_contains" | "find_in_set" | "datediff" | "coalesce" | "nvl")
                | Op::Subquery("in" | "not in", _) => node.args.iter().map(places).collect_vec(),
                _ => Vec::new(),
            };
            if let Op::Subquery("in" | "not in", relation) = node.op {
                let given = query.relation(relation).columns.iter().flat_map(|&column| query.origins(column));
                compared.push(given.filter_map(|(table, name)| place_in(&self.tables, table, name)).collect());
            }
            let own = node.args.first().map(places).unwrap_or_default();
            match (node.function(), node.args.get(1).and_then(Scalar::literal)) {
                (Some("get_json_object"), Some(path)) => {
                    own.iter().for_each(|place| self.json_paths.entry(*place).or_default().push(path.to_owned()))
                }
                (
                    Some(
                        "to_date" | "year" | "month" | "day" | "datediff" | "date_add" | "date_sub" | "date_format"
                        | "unix_timestamp",
                    ),
                    _,
                ) => self.dates.extend(own),
                _ => {}
            }
            let sides =
                compared.iter().array_combinations().flat_map(|[left, right]| left.iter().cartesian_product(right));
            let links = sides.map(|(left, right)| [*left, *right]).collect_vec();
            let (tables, mut computed) = (&self.tables, std::mem::take(&mut self.computed));
            let place = |read: &Scalar| {
                query.origins(read.column()?).into_iter().find_map(|(table, name)| place_in(tables, table, name))
            };
            let tests = tests_of(node, &place, &mut computed);
            self.computed = computed;
            self.tests.extend(tests);
            self.links.extend(links);
        }
    }
}

fn place_in(tables: &[Table], table: &str, column: &str) -> Option<Place> {
    let index = tables.iter().position(|own| own.name == table)?;
    Some((index, tables[index].columns.iter().position(|own| own.name == column)?))
}

fn wish(predicate: &Scalar, place: &impl Fn(&Scalar) -> Option<Place>, computed: &mut Vec<String>) -> Wish {
    let predicate = predicate.unwrapped();
    match predicate.operator() {
        Some("and") => Wish::All(predicate.args.iter().map(|part| wish(part, place, computed)).collect()),
        Some("or") => Wish::Any(predicate.args.iter().map(|part| wish(part, place, computed)).collect()),
        Some("in") => Wish::Any(tests_of(predicate, place, computed).into_iter().map(Wish::Passes).collect()),
        _ if predicate.column().is_some() => {
            let is_true = |place| Test {
                place,
                through: None,
                operator: "=".to_owned(),
                constant: Constant::Written("true".to_owned()),
            };
            Wish::All(place(predicate).map(is_true).map(Wish::Passes).into_iter().collect())
        }
        _ => Wish::All(tests_of(predicate, place, computed).into_iter().map(Wish::Passes).collect()),
    }
}

/// The tests against constants that this very node makes.
fn tests_of(node: &Scalar, place: &impl Fn(&Scalar) -> Option<Place>, computed: &mut Vec<String>) -> Vec<Test> {
    let (tested, constants): (&Scalar, Vec<(&str, Option<&Scalar>)>) =
        match (node.operator().or(node.function()), node.args.as_slice()) {
            (Some("between" | "not between"), [value, low, high]) => {
                (value, vec![(">=", Some(low)), ("<=", Some(high))])
            }
            (Some("in" | "not in" | "array_contains"), [value, list @ ..]) => (
                value,
                list.iter()
                    .map(|entry| (if node.operator() == Some("not in") { "<>" } else { "=" }, Some(entry)))
                    .collect(),
            ),
            (Some(operator @ ("is null" | "is not null")), [value]) => (value, vec![(operator, None)]),
            (Some(operator @ ("=" | "<>" | "<=>" | "<" | "<=" | ">" | ">=" | "like" | "rlike")), [left, right]) => {
                match left.is_constant() {
                    true => (right, vec![(crate::query::mirrored(operator), Some(left))]),
                    false => (left, vec![(operator, Some(right))]),
                }
            }
            _ => return Vec::new(),
        };
    let Some(place) = tested.columns().exactly_one().ok().and_then(place) else { return Vec::new() };
    let call = tested.walk().filter(|part| matches!(part.op, Op::Function(_))).last();
    let path = |call: &Scalar| call.args.get(1).and_then(Scalar::literal).unwrap_or_default().to_owned();
    let through = call.and_then(|call| Some((call.function()?.to_owned(), path(call))));
    let test = |(operator, constant): (&str, Option<&Scalar>)| {
        let constant = match constant.map(Scalar::unwrapped) {
            None => Constant::Null,
            Some(written)
                if let Some(text) = written
                    .literal()
                    .filter(|text| matches!(written.op, Op::Text(_)) || text.parse::<f64>().is_ok()) =>
            {
                Constant::Written(text.to_owned())
            }
            Some(other)
                if other.is_constant()
                    && other.op != Op::Null
                    && !other.data_type.is_complex()
                    && !(other.op == Op::Brackets)
                    && computed.len() < MOST_COMPUTED =>
            {
                let sql = other.sql();
                Constant::Computed(
                    computed
                        .iter()
                        .position(|known| *known == sql)
                        .unwrap_or_else(|| (computed.len(), computed.push(sql)).0),
                )
            }
            Some(_) => return None,
        };
        Some(Test { place, through: through.clone(), operator: operator.to_owned(), constant })
    };
    constants.into_iter().filter_map(test).collect()
}
