//! A query plan as a graph, whatever layout Hive printed it in. No IO.

mod attributes;
pub mod classic;
pub mod estimate;
mod indent;
pub mod json;
pub mod lateral;
mod link;
pub mod logical;
pub mod merge;
mod mispruned;
pub mod names;
pub mod outline;
mod sides;
pub mod user_level;

use std::collections::BTreeMap;

pub use attributes::Statistics;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// By Hive's own names, without the colon. Unknown ones are kept.
pub type Attributes = BTreeMap<String, Value>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub stages: Vec<Stage>,
    pub vertices: Vec<Vertex>,
    /// Each operator comes after those that feed it.
    pub operators: Vec<Operator>,
    pub attributes: Attributes,
    /// The table and name of each partition that EXTENDED lists, once for each vertex that reads it.
    pub partitions: Vec<(String, String)>,
    /// The text ended before the plan did.
    pub cut_off: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    /// `Tez`, `Fetch Operator`, `Move Operator` and so on.
    pub kind: String,
    pub attributes: Attributes,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Vertex {
    pub name: String,
    pub edges: Vec<Edge>,
    pub attributes: Attributes,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub from: String,
    /// `SIMPLE_EDGE`, `BROADCAST_EDGE` and so on.
    pub kind: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Operator {
    pub id: Option<String>,
    /// Hive's name for it, such as `Map Join Operator`.
    pub name: String,
    pub vertex: Option<String>,
    /// A join's inputs are in the order of its keys.
    pub inputs: Vec<usize>,
    pub estimated_rows: Option<u64>,
    pub estimated_bytes: Option<u64>,
    pub actual_rows: Option<u64>,
    /// In a vertex that has not ended, those of the tasks that have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows_so_far: Option<u64>,
    pub attributes: Attributes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    TableScan,
    Filter,
    Select,
    GroupBy,
    ReduceSink,
    MapJoin,
    /// A join on Tez whose inputs are shuffled or already sorted.
    MergeJoin,
    /// MapReduce's shuffle join.
    Join,
    SmbMapJoin,
    /// In the optimizer's own tree, before a strategy is chosen.
    LogicalJoin,
    Window,
    /// `explode` and its like.
    #[serde(rename = "other")]
    TableFunction,
    /// Where a LATERAL VIEW forks into the row and its table function, and where the two meet again.
    #[serde(rename = "other")]
    LateralFork,
    #[serde(rename = "other")]
    LateralJoin,
    /// The small side of a map join on MapReduce.
    #[serde(rename = "other")]
    HashTableSink,
    #[serde(rename = "other")]
    Union,
    Limit,
    TopNKey,
    FileSink,
    ListSink,
    PartitionPruning,
    Other,
}

impl Operator {
    pub fn kind(&self) -> Kind {
        match self.name.as_str() {
            "TableScan" | "HiveTableScan" => Kind::TableScan,
            "HiveJoin" | "HiveSemiJoin" | "HiveAntiJoin" => Kind::LogicalJoin,
            "Filter Operator" => Kind::Filter,
            "Select Operator" => Kind::Select,
            "Group By Operator" => Kind::GroupBy,
            "Reduce Output Operator" => Kind::ReduceSink,
            "Map Join Operator" => Kind::MapJoin,
            "Merge Join Operator" => Kind::MergeJoin,
            "Join Operator" => Kind::Join,
            "Sorted Merge Bucket Map Join Operator" => Kind::SmbMapJoin,
            "PTF Operator" => Kind::Window,
            "UDTF Operator" => Kind::TableFunction,
            "Lateral View Forward" => Kind::LateralFork,
            "Lateral View Join Operator" => Kind::LateralJoin,
            "HashTable Sink Operator" => Kind::HashTableSink,
            "Union" | "HiveUnion" => Kind::Union,
            "Limit" => Kind::Limit,
            "Top N Key Operator" => Kind::TopNKey,
            "File Output Operator" => Kind::FileSink,
            "ListSink" => Kind::ListSink,
            "Dynamic Partitioning Event Operator" => Kind::PartitionPruning,
            _ => Kind::Other,
        }
    }

    pub fn is_join(&self) -> bool {
        matches!(self.kind(), Kind::MapJoin | Kind::MergeJoin | Kind::Join | Kind::SmbMapJoin | Kind::LogicalJoin)
    }

    /// The rows that it put out, if measured; else the estimate.
    pub fn rows(&self) -> Option<u64> {
        self.actual_rows.or(self.estimated_rows)
    }

    /// The estimated width of a row times `rows()`.
    pub fn bytes(&self) -> Option<u64> {
        Some((self.estimated_bytes? as f64 / self.estimated_rows?.max(1) as f64 * self.rows()? as f64) as u64)
    }
}

impl Plan {
    pub fn indexed(&self) -> impl Iterator<Item = (usize, &Operator)> + Clone {
        self.operators.iter().enumerate()
    }

    /// Its own, and those of every part.
    pub fn attributes_mut(&mut self) -> impl Iterator<Item = (&String, &mut Value)> {
        let stages = self.stages.iter_mut().map(|stage| &mut stage.attributes);
        let vertices = self.vertices.iter_mut().map(|vertex| &mut vertex.attributes);
        let operators = self.operators.iter_mut().map(|operator| &mut operator.attributes);
        stages.chain(vertices).chain(operators).chain([&mut self.attributes]).flatten()
    }

    /// Whether tasks run, and not just HiveServer2 itself.
    pub fn has_job(&self) -> bool {
        self.operators.iter().any(|operator| operator.vertex.is_some())
    }

    /// An operator, or what feeds it where it has no figures: some layouts give a sink none.
    pub fn sized(&self, index: usize) -> Option<&Operator> {
        let chain = std::iter::successors(Some(&self.operators[index]), |operator| {
            Some(&self.operators[*operator.inputs.first()?])
        });
        chain.take(2).find(|operator| operator.estimated_rows.is_some())
    }

    /// A vectorized window counts its batches in place of its rows. It gives one row for each that it gets.
    pub fn correct_windows(&mut self) {
        for index in 0..self.operators.len() {
            let operator = &self.operators[index];
            let vertex = self.vertices.iter().find(|vertex| Some(&vertex.name) == operator.vertex.as_ref());
            if operator.kind() == Kind::Window && vertex.is_some_and(Vertex::is_vectorized) {
                self.operators[index].actual_rows =
                    operator.inputs.first().and_then(|&input| self.operators[input].actual_rows);
            }
        }
    }

    pub fn has_actual_rows(&self) -> bool {
        self.operators.iter().any(|operator| operator.actual_rows.is_some())
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (usize, &Operator)> + Clone {
        self.indexed().filter(move |(_, operator)| operator.kind() == kind)
    }

    pub fn output_sinks(&self) -> Vec<&Operator> {
        let sinks = self.of_kind(Kind::FileSink).map(|(_, sink)| sink);
        let writes = sinks.clone().any(|sink| sink.written_table().is_some());
        sinks.filter(|sink| !writes || sink.written_table().is_some()).collect()
    }

    pub fn scans_of<'a>(&'a self, table: &'a str) -> impl Iterator<Item = (usize, &'a Operator)> {
        self.of_kind(Kind::TableScan).filter(move |(_, scan)| scan.table().as_deref() == Some(table))
    }

    /// An operator and all that feeds it, nearest first.
    pub fn upstream(&self, index: usize) -> Vec<usize> {
        let mut reached = vec![false; index + 1];
        reached[index] = true;
        let visit = |&current: &usize| {
            if reached[current] {
                self.operators[current].inputs.iter().for_each(|&input| reached[input] = true);
            }
            reached[current]
        };
        (0..=index).rev().filter(visit).collect()
    }

    /// These operators and all that they feed, in the order of flow.
    pub fn downstream(&self, starts: &[usize]) -> Vec<usize> {
        let mut reached = vec![false; self.operators.len()];
        let visit = |&index: &usize| {
            reached[index] =
                starts.contains(&index) || self.operators[index].inputs.iter().any(|&input| reached[input]);
            reached[index]
        };
        (0..self.operators.len()).filter(visit).collect()
    }

    /// The tables whose rows reach an operator.
    pub fn tables_behind(&self, index: usize) -> Vec<String> {
        let mut tables: Vec<String> =
            self.upstream(index).into_iter().filter_map(|index| self.operators[index].table()).collect();
        tables.sort();
        tables.dedup();
        tables
    }

    /// For each operator the table behind it, if there is just one.
    pub fn sole_tables(&self) -> Vec<Option<String>> {
        // Two are enough to tell that there are several.
        let mut behind: Vec<Vec<String>> = Vec::new();
        for operator in &self.operators {
            let fed = operator.inputs.iter().flat_map(|&input| behind[input].clone());
            behind.push(operator.table().into_iter().chain(fed).unique().take(2).collect());
        }
        behind.into_iter().map(|tables| tables.into_iter().exactly_one().ok()).collect()
    }

    /// A join whose inputs all arrive by shuffle. A sort-merge bucket join has the same name on Tez.
    pub fn is_shuffle_join(&self, join: &Operator) -> bool {
        matches!(join.kind(), Kind::MergeJoin | Kind::Join)
            && join.inputs.len() > 1
            && join.inputs.iter().all(|&input| self.operators[input].kind() == Kind::ReduceSink)
    }

    /// The rows that cross the network other than by broadcast. `None` if any figure is missing.
    pub fn shuffled_rows(&self, rows: impl Fn(&Operator) -> Option<u64>) -> Option<u64> {
        let mut sinks = self.of_kind(Kind::ReduceSink).filter(|(_, sink)| !outline::is_broadcast(self, sink));
        sinks.try_fold(0u64, |sum, (_, sink)| Some(sum.saturating_add(rows(sink)?)))
    }
}

/// Hive prints a list of one as the item itself.
fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
