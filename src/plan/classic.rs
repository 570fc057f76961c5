//! Reads the layout that opens with `STAGE DEPENDENCIES:`, with or without EXTENDED and VECTORIZATION.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Map, Value};

use super::indent::{self, Node};
use super::json::TREES;
use super::{Attributes, Edge, Operator, Plan, Stage, Vertex, link};

/// Hive prints these again, with all below them, under each of their parents.
const REPEATED: [&str; 3] = ["Lateral View Join Operator", "Mux Operator", "Union"];
/// Dozens of lines for each partition, of which only the partition's name matters.
const BULKY: [&str; 4] = ["Path -> Alias", "Path -> Partition", "Truncated Path -> Alias", "Partition Description"];

pub fn parse(text: &str) -> Result<Plan> {
    // A value with a line break in it goes on at the margin.
    let is_heading = |line: &str| ["STAGE ", "PLAN VECTORIZATION"].iter().any(|heading| line.starts_with(heading));
    let lines = text.lines().filter(|line| line.starts_with(' ') || is_heading(line));
    let mut reader = Reader::default();
    let mut announced = Vec::new();
    for section in indent::tree(lines.map(|line| (indent::width(line), line)))? {
        match section.text {
            "STAGE DEPENDENCIES:" => announced.extend(
                section
                    .children
                    .iter()
                    .filter_map(|line| line.text.split(' ').next())
                    .filter(|name| name.starts_with("Stage-")),
            ),
            "STAGE PLANS:" => section.children.iter().for_each(|stage| reader.stage(stage)),
            "PLAN VECTORIZATION:" => {
                drop(reader.plan.attributes.insert("PLAN VECTORIZATION".to_owned(), value(&section)))
            }
            _ => {}
        }
    }
    let mut plan = reader.plan;
    plan.cut_off = plan.stages.is_empty()
        || announced.iter().any(|name| !plan.stages.iter().any(|stage| stage.name == *name))
        || (plan.stages.last().is_some_and(|stage| stage.kind == "Fetch Operator")
            && plan.operators.last().is_none_or(|last| last.name != "ListSink")
            && !text.contains("Cached Query Result")
            && !plan.vertices.is_empty());
    Ok(link::across_vertices(plan))
}

#[derive(Default)]
struct Reader {
    plan: Plan,
    seen: HashMap<(Option<String>, Vec<String>), usize>,
}

impl Reader {
    fn stage(&mut self, stage: &Node) {
        let Some(("Stage", name)) = stage.attribute() else { return };
        let empty = Node::default();
        let body = stage.children.first().unwrap_or(&empty);
        self.plan.stages.push(Stage {
            name: name.to_owned(),
            kind: body.text.to_owned(),
            attributes: attributes(body, &["Vertices", "Edges", "DagId", "DagName"]),
        });
        self.trees(body, (body.text != "Fetch Operator").then_some(name));
        let listed = |heading: &'static str| {
            body.children.iter().filter(move |child| child.text == heading).flat_map(|list| &list.children)
        };
        let edges: HashMap<&str, Vec<Edge>> = listed("Edges:").filter_map(|line| edges(line.text)).collect();
        for work in listed("Vertices:") {
            let edges = edges.get(work.text).cloned().unwrap_or_default();
            self.plan.vertices.push(Vertex { name: work.text.to_owned(), edges, attributes: attributes(work, &[]) });
            self.trees(work, Some(work.text));
        }
        self.plan.partitions.extend(body.walk().filter_map(partition));
    }

    fn trees(&mut self, work: &Node, vertex: Option<&str>) {
        for child in work.children.iter().filter(|child| child.text != "Vertices:") {
            match child.text {
                "Alias -> Map Local Operator Tree:" => {
                    child.children.iter().for_each(|alias| self.operators(alias, vertex, None))
                }
                tree if TREES.contains(&tree) => self.operators(child, vertex, None),
                _ => self.trees(child, vertex),
            }
        }
    }

    fn operators(&mut self, holder: &Node, vertex: Option<&str>, parent: Option<usize>) {
        for node in holder.children.iter().filter(|node| is_operator(node)) {
            let next = self.plan.operators.len();
            let index = match REPEATED.contains(&node.text) {
                true => *self
                    .seen
                    .entry((vertex.map(str::to_owned), node.walk().map(|line| line.text.to_owned()).collect()))
                    .or_insert(next),
                false => next,
            };
            if index == next {
                let mut attributes = attributes(node, &[]);
                for list in ["outputColumnNames", "aggregations"] {
                    attributes
                        .entry(list.to_owned())
                        .and_modify(|list| *list = indent::split_list(list.as_str().unwrap_or_default()).into());
                }
                let mut operator = Operator {
                    name: node.text.to_owned(),
                    vertex: vertex.map(str::to_owned),
                    attributes,
                    ..Operator::default()
                };
                operator.read_statistics();
                self.plan.operators.push(operator);
                self.operators(node, vertex, Some(index));
            }
            self.plan.operators[index].inputs.extend(parent);
        }
    }
}

fn is_operator(node: &Node) -> bool {
    node.text.starts_with(|c: char| c.is_ascii_uppercase())
        && node.text.chars().all(|c| c.is_ascii_alphabetic() || " -".contains(c))
}

/// `Reducer 2 <- Map 1 (SIMPLE_EDGE), Map 3 (BROADCAST_EDGE)`
pub(super) fn edges(line: &str) -> Option<(&str, Vec<Edge>)> {
    let (vertex, sources) = line.split_once(" <- ")?;
    let edge = |source: &str| {
        source
            .split_once(" (")
            .map(|(from, kind)| Edge { from: from.to_owned(), kind: kind.trim_end_matches(')').to_owned() })
    };
    Some((vertex.trim(), sources.trim().split(", ").filter_map(edge).collect()))
}

fn attributes(node: &Node, dropped: &[&str]) -> Attributes {
    let named = node
        .children
        .iter()
        .filter(|child| !TREES.contains(&child.text))
        .filter_map(|child| Some((child.attribute()?.0, child)));
    named
        .filter(|(name, _)| !dropped.contains(name) && !BULKY.contains(name))
        .map(|(name, child)| (name.to_owned(), value(child)))
        .collect()
}

/// The value has the shape that the JSON layout gives the same attribute.
fn value(node: &Node) -> Value {
    match node.attribute() {
        Some(("condition map", _)) => node.children.iter().map(|condition| condition.text).collect(),
        Some((_, text)) if node.children.is_empty() || !text.is_empty() => text.into(),
        _ => {
            let mut members = Map::new();
            for child in node.children.iter().filter(|child| !TREES.contains(&child.text)) {
                let (first, rest) = child.text.split_once(' ').unwrap_or((child.text, ""));
                let (key, member) = match child.attribute() {
                    _ if first.parse::<u32>().is_ok() => (first.to_owned(), rest.into()),
                    Some((name, _)) => (format!("{name}:"), value(child)),
                    None if child.children.is_empty() => (first.to_owned(), rest.into()),
                    None => (child.text.to_owned(), value(child)),
                };
                members.insert(key, member);
            }
            members.into()
        }
    }
}

/// The table and name of one `Partition` block of EXTENDED. An unpartitioned table's has no values.
fn partition(block: &Node) -> Option<(String, String)> {
    let values = block.children.iter().find(|child| child.text == "partition values:")?;
    let name = crate::catalog::partition::name(
        values.children.iter().map(|value| value.text.split_once(' ').unwrap_or((value.text, ""))),
    );
    let table = block.walk().filter_map(Node::attribute).find(|(key, _)| *key == "name");
    Some((table.map_or("", |(_, table)| table).to_lowercase(), name))
}
