//! Reads Tez's default layout, a tree with the result at the top.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use anyhow::Result;
use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};

use super::indent::{self, Node};
use super::{Attributes, Kind, Operator, Plan, Stage, Vertex, classic, link};
use crate::text::pattern;

const REFERENCE: &str = "Please refer to the previous ";

static VERTEX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^((?:Map|Reducer|Union) \d+|File Merge)(?: \[(\w+)\])?((?: [a-z,]+)*)$"));
static OPERATOR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^([A-Z][\w -]*?) ?\[([A-Z_]+_\d+)\](?: \((?:runtime: )?rows=([^/ ]+)(?:/(\S+))? width=([^)]+)\))?")
});
static SCAN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([^@,:]+)@([^,]+),([^,]*),(?:.*?,)?Tbl:(\w+),Col:(\w+),?(.*)"));
static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:([A-Z_]+_\d+|Union \d+)\.(.*?)=([A-Z_]+_\d+|Union \d+)\.(.*?))?\(([A-Z][a-z]+(?: [A-Z][a-z]+)*)\)(?:,|$)",
    )
});
static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([A-Za-z][A-Za-z -]*):(.*)$"));

pub fn parse(text: &str) -> Result<Plan> {
    let mut reader = Reader::default();
    let mut in_tree = false;
    let mut lines = Vec::new();
    for line in text.lines() {
        in_tree |= line.starts_with("Stage-");
        if in_tree {
            lines.push(placed(line));
        } else if let Some((name, edges)) = classic::edges(line) {
            edges.iter().for_each(|edge| _ = reader.vertex(&edge.from));
            reader.vertex(name).edges = edges;
        } else if line.starts_with("Plan ") {
            reader.plan.attributes.insert("cboInfo".to_owned(), line.trim().into());
        }
    }
    for stage in indent::tree(lines.into_iter())? {
        reader.node(&stage, None);
    }
    let Reader { mut plan, sides, .. } = reader;
    let starves = |operator: &Operator| {
        // Hive prints nothing below the Select that it makes for a dynamic hash join.
        let is_leaf = matches!((operator.kind(), operator.estimated_rows), (Kind::TableScan, _) | (Kind::Select, None));
        operator.inputs.is_empty() && !is_leaf && operator.vertex.as_ref().is_some_and(|vertex| vertex != "File Merge")
    };
    let unseen = |vertex: &Vertex| {
        !vertex.name.starts_with("Union")
            && !plan.operators.iter().any(|operator| operator.vertex.as_ref() == Some(&vertex.name))
    };
    let last_line = text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default().trim();
    let ends_early = !last_line.starts_with(REFERENCE)
        && OPERATOR.is_match(last_line.trim_start_matches("<-"))
        && plan.operators.last().is_some_and(|last| last.kind() != Kind::TableScan);
    plan.cut_off = plan.stages.is_empty()
        || ends_early
        || plan.operators.last().is_some_and(starves)
        || plan.vertices.iter().filter(|vertex| vertex.name != "File Merge").any(unseen);
    for (join, order) in sides {
        let position = |input: &usize| {
            let input = &plan.operators[*input];
            order.iter().position(|id| [input.id.as_ref(), plan.union_of(input)].contains(&Some(id)))
        };
        plan.operators[join].inputs = plan.operators[join].inputs.iter().copied().sorted_by_key(position).collect();
    }
    Ok(link::in_flow_order(plan))
}

/// An arrow stands in the column of the operator that it feeds, and a stage's vertex in that of its own operators.
fn placed(line: &str) -> (usize, &str) {
    let text = line.trim_start_matches([' ', '|']);
    let depth = 2 * (line.len() - text.len());
    match text.strip_prefix("<-").map(str::trim) {
        Some(fed) => (depth + 1, fed),
        None if text.starts_with(REFERENCE) => (depth.saturating_sub(2), text),
        None if VERTEX.is_match(text.trim_end()) => (depth.saturating_sub(1), text),
        None => (depth, text),
    }
}

fn is_attribute(node: &Node) -> bool {
    !node.text.starts_with(REFERENCE) && !OPERATOR.is_match(node.text) && !VERTEX.is_match(node.text)
}

#[derive(Default)]
struct Reader {
    plan: Plan,
    /// The branches of a union may share ids.
    by_id: HashMap<String, BTreeMap<Option<String>, usize>>,
    sinks: HashMap<String, Vec<usize>>,
    /// For each join, its inputs' ids in the order of its keys.
    sides: Vec<(usize, Vec<String>)>,
}

impl Reader {
    fn vertex(&mut self, name: &str) -> &mut Vertex {
        let vertices = &mut self.plan.vertices;
        let index = vertices.iter().position(|vertex| vertex.name == name).unwrap_or(vertices.len());
        vertices.extend((index == vertices.len()).then(|| Vertex {
            name: name.to_owned(),
            edges: Vec::new(),
            attributes: Attributes::new(),
        }));
        &mut vertices[index]
    }

    /// The operators that a line hands to the one above it.
    fn node(&mut self, node: &Node, vertex: Option<&str>) -> Vec<usize> {
        let referred = node.text.strip_prefix(REFERENCE);
        let text = referred.unwrap_or(node.text);
        if let Some(found) = VERTEX.captures(text) {
            let name = &found[1];
            if !found[3].is_empty() {
                self.vertex(name).attributes.insert("Execution mode".to_owned(), found[3].trim().into());
            }
            self.vertex(name);
            let outputs: Vec<usize> = node.children.iter().flat_map(|child| self.node(child, Some(name))).collect();
            let sinks: Vec<usize> =
                outputs.into_iter().filter(|&output| self.plan.operators[output].kind() == Kind::ReduceSink).collect();
            return if referred.is_some() {
                self.sinks.get(name).cloned().unwrap_or_default()
            } else {
                self.sinks.entry(name.to_owned()).insert_entry(sinks).get().clone()
            };
        }
        let Some(found) = OPERATOR.captures(text) else {
            if referred.is_none() && text.starts_with("Stage-") {
                let kind = node.children.first().map_or("", |body| {
                    if VERTEX.is_match(body.text) { "Tez" } else { body.text.trim_end_matches("{}") }
                });
                self.plan.stages.push(Stage {
                    name: text.split('(').next().unwrap_or(text).to_owned(),
                    kind: kind.to_owned(),
                    attributes: Attributes::new(),
                });
            }
            node.children.iter().for_each(|child| drop(self.node(child, None)));
            return Vec::new();
        };
        let known = self.by_id.entry(found[2].to_owned()).or_default();
        if let Some(&index) =
            known.get(&vertex.map(str::to_owned)).or(known.values().last().filter(|_| referred.is_some()))
        {
            // Past a LATERAL VIEW, Hive prints the same operators again to get to its other branch.
            if referred.is_none() {
                self.inputs(node, index, vertex);
            }
            return vec![index];
        }
        if referred.is_some() {
            return Vec::new();
        }
        let index = self.plan.operators.len();
        known.insert(vertex.map(str::to_owned), index);
        let figure = |group| found.get(group)?.as_str().parse::<u64>().ok();
        // A sink is named after its edge.
        let name = if found[2].starts_with("RS_") { "Reduce Output Operator" } else { &found[1] };
        self.plan.operators.push(Operator {
            id: Some(found[2].to_owned()),
            name: name.to_owned(),
            vertex: vertex.map(str::to_owned),
            estimated_rows: figure(3),
            actual_rows: figure(4),
            estimated_bytes: figure(3).zip(figure(5)).map(|(rows, width)| rows.saturating_mul(width)),
            ..Operator::default()
        });
        node.children.iter().filter(|child| is_attribute(child)).for_each(|child| self.attributes(index, child.text));
        self.inputs(node, index, vertex);
        vec![index]
    }

    fn inputs(&mut self, node: &Node, index: usize, vertex: Option<&str>) {
        for child in &node.children {
            let fed: Vec<usize> = if is_attribute(child) {
                child.children.iter().flat_map(|inner| self.node(inner, vertex)).collect()
            } else {
                self.node(child, vertex)
            };
            for input in fed {
                self.feed(input, index);
            }
        }
    }

    fn feed(&mut self, input: usize, reader: usize) {
        let operators = &mut self.plan.operators;
        if let Some(target) = operators[reader].vertex.clone().filter(|_| operators[input].kind() == Kind::ReduceSink) {
            operators[input].attributes.insert("outputname".to_owned(), target.into());
        }
        // A scan reads a sink only for a run-time bloom filter, which is no flow of rows.
        if operators[reader].kind() != Kind::TableScan {
            operators[reader].inputs.push(input);
        }
    }

    /// The attributes get the names that the other layouts use.
    fn attributes(&mut self, index: usize, mut line: &str) {
        let operator = &mut self.plan.operators[index];
        if let Some(scan) = SCAN.captures(line) {
            let states = format!("Basic stats: {} Column stats: {}", &scan[4], &scan[5]);
            operator.attributes.extend(
                [("database", &scan[1]), ("table", &scan[2]), ("alias", &scan[3]), ("Statistics", &states)]
                    .map(|(name, value)| (name.to_owned(), value.into())),
            );
            line = scan.get(6).map_or("", |rest| rest.as_str());
        }
        let mut named: Vec<(String, String)> = Vec::new();
        for part in indent::split_list(line) {
            match (ATTRIBUTE.captures(part), named.last_mut()) {
                (Some(found), _) => named.push((found[1].to_owned(), found[2].to_owned())),
                (None, Some((_, value))) => {
                    *value += &format!(
                        "{}{part}",
                        if part.starts_with('(') || CONDITION.find(part).is_some_and(|found| found.start() == 0) {
                            ","
                        } else {
                            ", "
                        }
                    )
                }
                (None, None) => named.push(("note".to_owned(), part.to_owned())),
            }
        }
        for (name, text) in named {
            let value = if text.starts_with(['[', '{']) {
                text.parse().unwrap_or(Value::from(text.as_str()))
            } else {
                text.as_str().into()
            };
            let name = match name.as_str() {
                "Output" if operator.kind() == Kind::TableScan => "columns",
                "Output" => "outputColumnNames",
                "PartitionCols" => "Map-reduce partition columns",
                other => other,
            };
            operator.attributes.insert(name.to_owned(), value);
            if name == "Conds" {
                self.sides.push((index, read_conditions(operator, &text)));
            } else if name == "Statistics" {
                operator.read_statistics();
            }
        }
    }
}

/// `RS_3._col0=RS_4._col0(Left Outer)`
fn read_conditions(join: &mut Operator, conditions: &str) -> Vec<String> {
    let (mut order, mut keys, mut kinds) = (Vec::<String>::new(), serde_json::Map::new(), Vec::new());
    for found in CONDITION.captures_iter(conditions) {
        let mut side = |group: usize| {
            let id = found.get(group)?.as_str();
            let side = order.iter().position(|known| known == id).unwrap_or(order.len());
            order.extend((side == order.len()).then(|| id.to_owned()));
            keys.insert(side.to_string(), found[group + 1].into());
            Some(side)
        };
        let (left, right) = (side(1).unwrap_or(0), side(3).unwrap_or(kinds.len() + 1));
        kinds.push(format!("{} Join {left} to {right}", &found[5]));
    }
    join.attributes.extend([("keys".to_owned(), keys.into()), ("condition map".to_owned(), json!(kinds))]);
    order
}
