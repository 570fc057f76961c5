//! Joins the operator trees of separate vertices into one graph.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde_json::Value;

use super::{Kind, Operator, Plan};

pub(super) fn across_vertices(mut plan: Plan) -> Plan {
    let by_vertex =
        plan.indexed().map(|(index, operator)| (operator.vertex.clone().unwrap_or_default(), index)).into_group_map();
    name_targets(&mut plan, &by_vertex);
    // For each reader, what feeds it from elsewhere.
    let mut links: HashMap<usize, Vec<usize>> = HashMap::new();
    for (index, sink) in plan.of_kind(Kind::ReduceSink) {
        let target = sink.text("outputname").or(sink.vertex.as_deref()).unwrap_or_default();
        let candidates = by_vertex.get(target).map_or(&[][..], Vec::as_slice);
        if let Some(reader) = reader(&plan, sink, candidates, &links) {
            links.entry(reader).or_default().push(index);
        }
    }
    // MapReduce builds a map join's table in a stage of its own.
    for (index, sink) in plan.indexed().filter(|(_, operator)| operator.kind() == Kind::HashTableSink) {
        let mut joins =
            plan.of_kind(Kind::MapJoin).filter(|(_, join)| join.attributes.get("keys") == sink.attributes.get("keys"));
        let unfed = joins.find(|(join, _)| !links.contains_key(join));
        links.extend(unfed.map(|(join, _)| (join, vec![index])));
    }
    // The other sides of a sorted join end in the join's own vertex, with no sink.
    let read: HashSet<usize> = plan.operators.iter().flat_map(|operator| operator.inputs.iter().copied()).collect();
    for (index, join) in plan.of_kind(Kind::MergeJoin).filter(|(_, join)| join.inputs.len() == 1) {
        let ends_open = |&&other: &&usize| {
            !read.contains(&other)
                && matches!(plan.operators[other].kind(), Kind::Select | Kind::Filter | Kind::GroupBy)
                || plan.operators[other].name == "Dummy Store"
        };
        links
            .entry(index)
            .or_default()
            .extend(by_vertex[join.vertex.as_deref().unwrap_or_default()].iter().filter(ends_open));
    }
    for (reader, sinks) in links {
        plan.operators[reader].inputs.extend(sinks);
    }
    let mut plan = in_flow_order(plan);
    let mut first_scans: Vec<Option<u32>> = Vec::new();
    for index in 0..plan.operators.len() {
        let operator = &plan.operators[index];
        let own = operator.id.as_ref().and_then(|id| id.strip_prefix("TS_")?.parse().ok());
        first_scans.push(operator.inputs.iter().filter_map(|&input| first_scans[input]).chain(own).min());
        if operator.is_join() {
            plan.operators[index].inputs = inputs_by_key(&plan, operator, &first_scans);
        }
    }
    plan
}

/// The classic layout lists a vertex's edges, but not which of its sinks takes which. Keys tell most of them apart.
fn name_targets(plan: &mut Plan, by_vertex: &HashMap<String, Vec<usize>>) {
    let edges = plan.vertices.iter().flat_map(|vertex| vertex.edges.iter().map(move |edge| (edge, &vertex.name)));
    let unions =
        edges.filter(|(edge, _)| edge.kind == "CONTAINS").map(|(edge, member)| (&edge.from, member)).into_group_map();
    let mut readers: HashMap<String, Vec<(String, bool)>> = HashMap::new();
    for vertex in &plan.vertices {
        for edge in vertex.edges.iter().filter(|edge| edge.kind != "CONTAINS") {
            for source in unions.get(&edge.from).into_iter().flatten().copied().chain([&edge.from]) {
                readers.entry(source.clone()).or_default().push((vertex.name.clone(), edge.kind == "BROADCAST_EDGE"));
            }
        }
    }
    let unnamed: Vec<usize> = plan
        .of_kind(Kind::ReduceSink)
        .filter(|(_, sink)| sink.text("outputname").is_none())
        .map(|(index, _)| index)
        .collect();
    for by_keys in [true, false] {
        for &index in &unnamed {
            let sink = &plan.operators[index];
            let Some(open) = sink
                .vertex
                .as_ref()
                .and_then(|vertex| readers.get_mut(vertex))
                .filter(|_| sink.text("outputname").is_none())
            else {
                continue;
            };
            let joins_on_its_keys = |operator: &Operator| {
                (0..8).any(|side| {
                    operator
                        .entry("keys", &side.to_string())
                        .is_some_and(|keys| Some(keys) == sink.text("key expressions"))
                })
            };
            let fits = |(name, broadcast): &(String, bool)| {
                let within = by_vertex.get(name).into_iter().flatten().map(|&index| &plan.operators[index]);
                let mut joins = within.filter(|operator| operator.is_join());
                !by_keys || joins.any(|join| joins_on_its_keys(join) && (!broadcast || join.kind() == Kind::MapJoin))
            };
            if let Some(position) = open.iter().position(fits) {
                plan.operators[index].attributes.insert("outputname".to_owned(), open.remove(position).0.into());
            }
        }
    }
}

/// The operator that reads a sink. For a broadcast, Hive's `outputOperator` names the wrong one.
fn reader(plan: &Plan, sink: &Operator, candidates: &[usize], links: &HashMap<usize, Vec<usize>>) -> Option<usize> {
    let broadcasts_wanted = |join: usize| {
        let sources = plan.operators[join].attributes.get("input vertices").and_then(Value::as_object);
        let wanted = sources
            .into_iter()
            .flatten()
            .filter(|(_, source)| source.as_str().is_some_and(|source| belongs_to(plan, sink, source)));
        wanted.count()
    };
    let already_fed = |join: usize| {
        links.get(&join).into_iter().flatten().filter(|&&other| plan.operators[other].vertex == sink.vertex).count()
    };
    let joins = candidates.iter().copied().filter(|&join| broadcasts_wanted(join) > already_fed(join));
    let same_keys = |&join: &usize| {
        let keys = plan.operators[join].attributes.get("keys").and_then(Value::as_object);
        keys.into_iter().flatten().any(|(_, keys)| keys.as_str() == sink.text("key expressions"))
    };
    let roots = candidates.iter().copied().filter(|&index| plan.operators[index].inputs.is_empty());
    let named =
        |&root: &usize| plan.operators[root].id.as_deref().is_some_and(|id| sink.list("outputOperator").contains(&id));
    // A scan reads a sink only for a run-time bloom filter, which is no flow of rows.
    let roots = roots.filter(|&root| plan.operators[root].kind() != Kind::TableScan);
    let is_bloom_filter = sink.text("key expressions").is_none()
        && sink.text("value expressions").is_some_and(|values| values.ends_with("(type: binary)"));
    let by_join = joins.clone().find(same_keys).or(joins.clone().next());
    by_join.or_else(|| {
        roots
            .clone()
            .find(named)
            .or(roots.clone().next())
            .filter(|&root| !is_bloom_filter || plan.operators[root].kind() == Kind::GroupBy)
    })
}

/// Whether a sink is in a vertex, or in a member of the union of that name.
pub(super) fn belongs_to(plan: &Plan, sink: &Operator, vertex: &str) -> bool {
    sink.vertex.as_deref() == Some(vertex)
        || (vertex.starts_with("Union") && plan.union_of(sink).is_some_and(|union| union == vertex))
}

/// Sorts operators after their inputs, dropping any link that would close a cycle.
pub(super) fn in_flow_order(mut plan: Plan) -> Plan {
    // Here, because every layout's plan passes through.
    plan.attributes_mut().for_each(|(name, value)| crate::secrets::hide_in_attribute(name, value));
    let count = plan.operators.len();
    let (mut entered, mut position, mut order) = (vec![false; count], vec![None; count], Vec::new());
    let mut pending: Vec<(usize, bool)> = (0..count).rev().map(|index| (index, false)).collect();
    while let Some((index, inputs_done)) = pending.pop() {
        if inputs_done {
            let mut operator = std::mem::take(&mut plan.operators[index]);
            operator.inputs = operator.inputs.iter().filter_map(|&input| position[input]).unique().collect();
            position[index] = Some(order.len());
            order.push(operator);
        } else if !std::mem::replace(&mut entered[index], true) {
            pending.push((index, true));
            pending.extend(plan.operators[index].inputs.iter().rev().map(|&input| (input, false)));
        }
    }
    plan.operators = order;
    plan.correct_windows();
    plan
}

/// A plain plan does not say which sink is which side of a shuffle join. The sides' keys and
/// values usually tell; where they don't, Hive numbered the left side's scans first.
fn inputs_by_key(plan: &Plan, join: &Operator, first_scans: &[Option<u32>]) -> Vec<usize> {
    const MOST_PERMUTED: usize = 5;
    let by_age = plan.sides(join).into_iter().sorted_by_key(|side| first_scans[side[0]]).collect_vec();
    let fits = |(side, inputs): (usize, &Vec<usize>)| {
        let (side, input) = (side.to_string(), &plan.operators[inputs[0]]);
        if join.attributes.contains_key("input vertices") {
            return join
                .entry("input vertices", &side)
                .map_or(input.kind() != Kind::ReduceSink, |vertex| belongs_to(plan, input, vertex));
        }
        let sources = join.attributes.get("columnExprMap").and_then(Value::as_object).into_iter().flatten();
        let mut needed = sources.filter_map(|(_, source)| source.as_str()?.strip_prefix(&side)?.strip_prefix(':'));
        input.kind() != Kind::ReduceSink
            || (join.entry("keys", &side).unwrap_or_default() == input.text("key expressions").unwrap_or_default()
                && needed.all(|column| input.entry("columnExprMap", column).is_some()))
    };
    let mut orders = by_age.iter().cloned().permutations(by_age.len()).take((1..=MOST_PERMUTED).product());
    orders.find(|order| order.iter().enumerate().all(fits)).unwrap_or(by_age).concat()
}
