//! The sides of a join. Tez has no operator for a UNION, so each of its branches is an input of the join by itself.

use std::borrow::Cow;

use super::{Kind, Operator, Plan};

impl Plan {
    /// The union of which an operator ends a branch.
    pub(super) fn union_of(&self, operator: &Operator) -> Option<&String> {
        if !matches!(operator.kind(), Kind::ReduceSink | Kind::FileSink) {
            return None;
        }
        let vertex = self.vertices.iter().find(|vertex| Some(&vertex.name) == operator.vertex.as_ref())?;
        Some(&vertex.edges.iter().find(|edge| edge.kind == "CONTAINS")?.from)
    }

    /// Some operators, with those that end the branches of one union put together.
    pub(super) fn by_union(&self, operators: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
        let mut groups: Vec<(Option<&String>, Vec<usize>)> = Vec::new();
        for (union, index) in operators.map(|index| (self.union_of(&self.operators[index]), index)) {
            match groups.iter_mut().find(|(known, _)| union.is_some() && *known == union) {
                Some((_, group)) => group.push(index),
                None => groups.push((union, vec![index])),
            }
        }
        groups.into_iter().map(|(_, group)| group).collect()
    }

    /// The inputs of each side, in the order of the keys.
    pub fn sides(&self, join: &Operator) -> Vec<Vec<usize>> {
        match join.inputs.len() {
            ..=2 => join.inputs.iter().map(|&input| vec![input]).collect(),
            _ => self.by_union(join.inputs.iter().copied()),
        }
    }

    /// What `sized` gives for a side's first input, with the figures of all its inputs added up.
    pub fn sized_side(&self, side: &[usize]) -> Option<Cow<'_, Operator>> {
        let parts = side.iter().map(|&input| self.sized(input)).collect::<Option<Vec<_>>>()?;
        let sum = |figure: fn(&Operator) -> Option<u64>| {
            parts.iter().try_fold(0u64, |sum, part| Some(sum.saturating_add(figure(part)?)))
        };
        Some(match parts[..] {
            [only] => Cow::Borrowed(only),
            _ => Cow::Owned(Operator {
                estimated_rows: sum(|own| own.estimated_rows),
                estimated_bytes: sum(|own| own.estimated_bytes),
                actual_rows: sum(|own| own.actual_rows),
                ..(*parts.first()?).clone()
            }),
        })
    }
}
