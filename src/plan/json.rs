//! Reads the output of EXPLAIN FORMATTED.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::{Attributes, Edge, Operator, Plan, Stage, Vertex, link, one_or_many};

/// Two levels for each operator in a vertex; real plans stay under a few hundred.
const MAX_NESTING: usize = 2_000;
pub(super) const TREES: [&str; 4] =
    ["Map Operator Tree:", "Reduce Operator Tree:", "Processor Tree:", "Alias -> Map Local Operator Tree:"];
/// The optimizer's own tree and SQL, which are large and repeat the plan.
const DROPPED: [&str; 3] = ["CBOPlan", "optimizedSQL", "STAGE DEPENDENCIES"];

pub fn parse(text: &str) -> Result<Plan> {
    let mut top: Map<String, Value> = deep(text).context("cannot read the plan's JSON")?;
    let Some(Value::Object(stages)) = top.remove("STAGE PLANS") else {
        return super::logical::parse_json(
            top.get("CBOPlan").and_then(Value::as_str).context("the plan has no stages")?,
        );
    };
    let mut reader = Reader::default();
    reader.plan.attributes = attributes(&top, &DROPPED);
    for (name, stage) in &stages {
        for (kind, body) in members(stage) {
            reader.stage(name, kind, body);
        }
    }
    Ok(link::across_vertices(reader.plan))
}

#[derive(Default)]
struct Reader {
    plan: Plan,
    /// Hive prints an operator again under each of its parents.
    seen: HashMap<(Option<String>, String), usize>,
}

impl Reader {
    fn stage(&mut self, name: &str, kind: &str, body: &Value) {
        let own = body.as_object().map(|body| attributes(body, &["Vertices:", "Edges:", "DagId:", "DagName:"]));
        self.plan.stages.push(Stage {
            name: name.to_owned(),
            kind: kind.to_owned(),
            attributes: own.unwrap_or_default(),
        });
        // Outside Tez, a job's stage stands in for a vertex.
        self.trees(body, (kind != "Fetch Operator").then_some(name));
        for (vertex, work) in members(&body["Vertices:"]) {
            let edge = |edge: &Value| {
                Some(Edge { from: edge["parent"].as_str()?.to_owned(), kind: edge["type"].as_str()?.to_owned() })
            };
            let edges = one_or_many(&body["Edges:"][vertex]).iter().filter_map(edge).collect();
            let attributes = work.as_object().map(|work| attributes(work, &[])).unwrap_or_default();
            self.plan.vertices.push(Vertex { name: vertex.clone(), edges, attributes });
            self.trees(work, Some(vertex));
        }
    }

    /// Sorted joins and local work keep further trees a level or two down.
    fn trees(&mut self, work: &Value, vertex: Option<&str>) {
        for (key, value) in one_or_many(work).iter().flat_map(members) {
            if key.starts_with("Alias -> Map Local Operator") {
                members(value).for_each(|(_, tree)| self.operators(tree, vertex, None));
            } else if TREES.contains(&key.as_str()) {
                self.operators(value, vertex, None);
            } else if key != "Vertices:" {
                self.trees(value, vertex);
            }
        }
    }

    fn operators(&mut self, nodes: &Value, vertex: Option<&str>, parent: Option<usize>) {
        for (name, body) in one_or_many(nodes).iter().flat_map(members) {
            let Some(fields) = body.as_object() else { continue };
            let id = body["OperatorId:"].as_str().map(str::to_owned);
            let next = self.plan.operators.len();
            let index = id.clone().map_or(next, |id| *self.seen.entry((vertex.map(str::to_owned), id)).or_insert(next));
            if index == next {
                let attributes = attributes(fields, &["children", "OperatorId:"]);
                let mut operator = Operator {
                    id,
                    name: name.clone(),
                    vertex: vertex.map(str::to_owned),
                    attributes,
                    ..Operator::default()
                };
                operator.read_statistics();
                self.plan.operators.push(operator);
                self.operators(&body["children"], vertex, Some(index));
            }
            self.plan.operators[index].inputs.extend(parent);
        }
    }
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn attributes(fields: &Map<String, Value>, dropped: &[&str]) -> Attributes {
    let kept = fields.iter().filter(|(key, _)| !dropped.contains(&key.as_str()) && !TREES.contains(&key.as_str()));
    kept.map(|(key, value)| (key.trim_end_matches(':').to_owned(), value.clone())).collect()
}

/// JSON that may nest deeper than serde's own limit, though not past ours.
pub fn deep<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    let mut depth = 0usize;
    for (_, mark) in punctuation(text) {
        depth = (depth + usize::from(b"{[".contains(&mark))).saturating_sub(usize::from(b"}]".contains(&mark)));
        ensure!(depth <= MAX_NESTING, "it is nested deeper than the limit of {MAX_NESTING} levels");
    }
    let mut deserializer = serde_json::Deserializer::from_str(text);
    deserializer.disable_recursion_limit();
    Ok(T::deserialize(&mut deserializer)?)
}

/// The JSON value that a text opens with, and whether it was cut off. If so it ends after its last whole member.
pub fn closed(text: &str) -> (String, bool) {
    let (mut closers, mut whole) = (Vec::new(), 0);
    for (offset, mark) in punctuation(text) {
        match mark {
            b'{' => closers.push('}'),
            b'[' => closers.push(']'),
            b',' => {}
            _ => _ = closers.pop(),
        }
        whole = offset + usize::from(mark != b',');
        if closers.is_empty() {
            break;
        }
    }
    (text[..whole].chars().chain(closers.iter().rev().copied()).collect(), !closers.is_empty())
}

/// The brackets and commas outside strings.
fn punctuation(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut escaped) = (false, false);
    json.bytes().enumerate().filter(move |&(_, byte)| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        !in_string && b"{}[],".contains(&byte)
    })
}
