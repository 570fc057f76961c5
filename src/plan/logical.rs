//! Reads EXPLAIN CBO: the optimizer's own tree, before it is split into vertices.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::indent::{self, Node};
use super::{Attributes, Operator, Plan, link};
use crate::text::pattern;

static RELATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([A-Z]\w+)(?:\((.*?)\)?)?(?:: rowcount = ([\d.E]+).*)?$"));

pub fn parse(text: &str) -> Result<Plan> {
    let mut plan = Plan::default();
    let lines = text
        .lines()
        .skip_while(|line| !line.starts_with("CBO PLAN:"))
        .skip(1)
        .take_while(|line| !line.trim().is_empty());
    for root in indent::tree(lines.map(|line| (indent::width(line), line)))? {
        add(&mut plan, &root);
    }
    let is_source = |operator: &Operator| ["Scan", "Values", "Query"].iter().any(|end| operator.name.ends_with(end));
    let lacks_input = |operator: &Operator| {
        operator.inputs.len() < if operator.is_join() { 2 } else { usize::from(!is_source(operator)) }
    };
    plan.cut_off = plan.operators.is_empty() || plan.operators.iter().any(lacks_input);
    Ok(plan)
}

fn add(plan: &mut Plan, node: &Node) -> Option<usize> {
    let inputs = node.children.iter().filter_map(|child| add(plan, child)).collect();
    let found = RELATION.captures(node.text)?;
    let pairs = indent::split_list(found.get(2).map_or("", |list| list.as_str()))
        .into_iter()
        .filter_map(|pair| pair.split_once("=["));
    let mut attributes: Attributes =
        pairs.map(|(name, value)| (name.to_owned(), value.strip_suffix(']').unwrap_or(value).into())).collect();
    let table = attributes
        .get("table")
        .and_then(Value::as_str)
        .map(|table| table.trim_matches(['[', ']']).split(", ").map(Value::from).collect_vec());
    name_table(&mut attributes, &table.unwrap_or_default());
    let estimated_rows =
        found.get(3).and_then(|rows| rows.as_str().parse::<f64>().ok()).map(|rows| rows.round() as u64);
    plan.operators.push(Operator {
        name: found[1].to_owned(),
        inputs,
        estimated_rows,
        attributes,
        ..Operator::default()
    });
    Some(plan.operators.len() - 1)
}

fn name_table(attributes: &mut Attributes, parts: &[Value]) {
    if let [database, table] = parts {
        attributes.extend([("database".to_owned(), database.clone()), ("table".to_owned(), table.clone())]);
    }
}

/// The `CBOPlan` of EXPLAIN CBO FORMATTED, where a relation that names no inputs reads the one before it.
pub fn parse_json(text: &str) -> Result<Plan> {
    let tree: Value = serde_json::from_str(text).context("the optimizer's plan is not valid JSON")?;
    let relations = tree["rels"].as_array().context("the optimizer's plan has no relations")?;
    let operator = |(index, relation): (usize, &Value)| {
        let position = |id: &Value| relations.iter().position(|other| other["id"] == *id);
        let inputs = relation["inputs"]
            .as_array()
            .map_or(Vec::from_iter(index.checked_sub(1)), |ids| ids.iter().filter_map(position).collect());
        let mut attributes: Attributes =
            relation.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())).collect();
        name_table(&mut attributes, relation["table"].as_array().map_or(&[], Vec::as_slice));
        let name = relation["relOp"].as_str().unwrap_or_default().rsplit('.').next().unwrap_or_default().to_owned();
        Operator {
            name,
            inputs,
            estimated_rows: relation["rowCount"].as_f64().map(|rows| rows.round() as u64),
            attributes,
            ..Operator::default()
        }
    };
    Ok(link::in_flow_order(Plan { operators: relations.iter().enumerate().map(operator).collect(), ..Plan::default() }))
}
