//! The graph as lines of a tree, with the result at the top.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::names::{Lineage, Names};
use super::{Kind, Operator, Plan};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    pub operator: usize,
    /// Only a join or union branches; a chain of single inputs stays in one column.
    pub rails: String,
    /// The vertex, on the first of its lines.
    pub vertex: Option<String>,
    /// Shown in full further up.
    pub repeated: bool,
    /// Tez has no operator for a UNION. Its line has the last operator of each branch here, and the first of them as its own.
    pub branches: Vec<usize>,
}

impl Line {
    pub fn label<'a>(&self, labels: &'a [String]) -> &'a str {
        if self.branches.is_empty() { &labels[self.operator] } else { "union all" }
    }

    /// The operator that it shows, unless it is a union.
    pub fn own(&self) -> Option<usize> {
        self.branches.is_empty().then_some(self.operator)
    }

    pub fn rows(&self, plan: &Plan, rows: impl Fn(&Operator) -> Option<u64>) -> Option<u64> {
        let mut parts = self.own().into_iter().chain(self.branches.iter().copied());
        parts.try_fold(0u64, |sum, part| Some(sum.saturating_add(rows(&plan.operators[part])?)))
    }
}

/// With `brief`, operators that only pass rows on are left out.
pub fn lines(plan: &Plan, brief: bool, folded: &BTreeSet<usize>) -> Vec<Line> {
    let mut read = vec![false; plan.operators.len()];
    plan.operators.iter().flat_map(|operator| &operator.inputs).for_each(|&input| read[input] = true);
    let visible = |mut index: usize| {
        while let ([input], Kind::Select | Kind::ListSink) =
            (plan.operators[index].inputs.as_slice(), plan.operators[index].kind())
            && brief
        {
            index = *input;
        }
        index
    };
    let is_bare_fetch = |operator: &Operator| {
        operator.kind() == Kind::ListSink && operator.inputs.is_empty() && plan.operators.len() > 1
    };
    let roots = plan.indexed().filter(|(index, operator)| !read[*index] && !is_bare_fetch(operator));
    // The result comes first; side branches that prune partitions or build bloom filters follow.
    let roots = roots.sorted_by_key(|(_, operator)| operator.kind() != Kind::FileSink);
    let roots = plan.by_union(roots.map(|(index, _)| index)).into_iter();
    let mut pending: Vec<_> = roots.rev().map(|group| (group, String::new(), String::new(), None)).collect();
    let mut shown = vec![false; plan.operators.len()];
    let mut lines = Vec::new();
    while let Some((group, rails, below, vertex_above)) = pending.pop() {
        let (index, is_union) = (visible(group[0]), group.len() > 1);
        let (operator, repeated) = (&plan.operators[index], !is_union && std::mem::replace(&mut shown[index], true));
        let own_vertex = operator.vertex.as_ref().filter(|_| !is_union);
        let inputs = match is_union {
            true => group.iter().map(|&branch| vec![branch]).collect(),
            false if repeated || folded.contains(&index) => Vec::new(),
            false => plan.by_union(operator.inputs.iter().copied()),
        };
        let vertex = own_vertex.filter(|vertex| Some(*vertex) != vertex_above).cloned();
        lines.push(Line {
            operator: index,
            rails,
            vertex,
            repeated,
            branches: if is_union { group } else { Vec::new() },
        });
        let count = inputs.len();
        for (position, input) in inputs.into_iter().enumerate().rev() {
            let (first, rest) = match count {
                1 => ("", ""),
                count if position + 1 == count => ("└ ", "  "),
                _ => ("├ ", "│ "),
            };
            pending.push((input, format!("{below}{first}"), format!("{below}{rest}"), own_vertex));
        }
    }
    lines
}

/// What each operator does, in a few words and with real column names.
pub fn labels(plan: &Plan) -> Vec<String> {
    let names = Names::new(plan);
    plan.operators.iter().map(|operator| crate::secrets::masked(label(plan, &names, operator).trim_end())).collect()
}

fn label(plan: &Plan, names: &Names, operator: &Operator) -> String {
    let joined = |columns: Vec<Lineage>| columns.into_iter().map(|column| column.text).join(", ");
    let listed = |attribute| joined(names.list(operator, 0, operator.text(attribute)));
    match operator.kind() {
        Kind::TableScan => {
            format!("scan {}", operator.table().as_deref().or(operator.alias()).unwrap_or("intermediate rows"))
        }
        Kind::Filter => {
            let predicate = listed("predicate");
            format!("filter {}", without_outer_brackets(&predicate))
        }
        Kind::Select => format!("select {}", listed("expressions")),
        Kind::GroupBy if operator.gathers_statistics() => "column statistics".to_owned(),
        Kind::GroupBy => {
            let stage = if operator.text("mode") == Some("hash") { "pre-" } else { "" };
            match listed("keys") {
                keys if keys.is_empty() => format!("{stage}aggregate"),
                keys => format!("{stage}group by {keys}"),
            }
        }
        Kind::ReduceSink if is_broadcast(plan, operator) => "broadcast".to_owned(),
        Kind::ReduceSink => match (listed("Map-reduce partition columns"), listed("key expressions")) {
            (by, _) if !by.is_empty() => format!("shuffle by {by}"),
            (_, keys) if !keys.is_empty() => format!("sort by {keys}"),
            _ => "gather".to_owned(),
        },
        Kind::LogicalJoin => format!(
            "join {} ({})",
            operator.text("condition").unwrap_or_default(),
            operator.text("joinType").unwrap_or("inner")
        ),
        _ if operator.is_join() => {
            let sides = (0..plan.sides(operator).len().max(1)).map(|side| joined(names.keys(operator, side)));
            let keys = sides.filter(|keys| !keys.is_empty()).dedup().join(" = ");
            let condition = operator.join_conditions().first().copied().unwrap_or_default().to_lowercase();
            let kind = ["semi", "anti", "left", "right", "outer"].into_iter().find(|kind| condition.contains(kind));
            let kind = kind.map(|kind| format!(" ({})", kind.replace("outer", "full"))).unwrap_or_default();
            format!("{} {}{kind}", join_strategy(plan, operator), if keys.is_empty() { "without keys" } else { &keys })
        }
        Kind::Window => "window".to_owned(),
        Kind::Limit => format!("limit {}", operator.text("Number of rows").unwrap_or_default()),
        Kind::TopNKey => format!("top {} by {}", operator.text("top n").unwrap_or("n"), listed("keys")),
        Kind::FileSink => {
            operator.entry("table", "name:").map_or("result".to_owned(), |table| format!("write {table}"))
        }
        Kind::ListSink => "result".to_owned(),
        Kind::PartitionPruning => format!("prune partitions of {}", operator.text("Target Input").unwrap_or("a scan")),
        _ => {
            let name = operator.name.trim_end_matches(" Operator").trim_start_matches("Hive").to_lowercase();
            format!("{name} {}", operator.text("condition").or(operator.text("group")).unwrap_or_default())
        }
    }
}

pub fn join_strategy(plan: &Plan, join: &Operator) -> &'static str {
    match join.kind() {
        Kind::MapJoin => "map join",
        _ if plan.is_shuffle_join(join) => "shuffle join",
        _ => "sorted join",
    }
}

pub fn is_broadcast(plan: &Plan, sink: &Operator) -> bool {
    let target = sink.text("outputname").and_then(|name| plan.vertices.iter().find(|vertex| vertex.name == name));
    let mut broadcasts =
        target.into_iter().flat_map(|target| &target.edges).filter(|edge| edge.kind == "BROADCAST_EDGE");
    broadcasts.any(|edge| super::link::belongs_to(plan, sink, &edge.from))
}

fn without_outer_brackets(text: &str) -> &str {
    let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) else { return text };
    let depth =
        inner.chars().try_fold(0usize, |depth, c| (depth + usize::from(c == '(')).checked_sub(usize::from(c == ')')));
    if depth == Some(0) { inner } else { text }
}
