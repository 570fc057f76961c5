//! Finds the scans that a plan prunes at run time by a join that some of their rows never reach.
//!
//! Hive 4.0 may merge two scans of a table, and prune the one that is left by the joins of either. The other's reader then misses rows.

use itertools::Itertools;

use super::{Kind, Operator, Plan};

impl Plan {
    pub fn mispruned_scans(&self) -> Vec<usize> {
        // Only the JSON layout says which vertex each sink of a shared scan feeds.
        let has_sinks = || self.operators.iter().any(|own| own.attributes.contains_key("outputOperator"));
        if self.of_kind(Kind::PartitionPruning).next().is_none() || !has_sinks() {
            return Vec::new();
        }
        let readers = self.indexed().flat_map(|(index, own)| own.inputs.iter().map(move |&input| (input, index)));
        let readers = readers.into_group_map();
        let is_forked = |index: &usize| readers.get(index).is_some_and(|own| own.len() > 1);
        let pruning = |(event, own): (usize, &Operator)| {
            let target = (self.scan_pruned_by(event)?, own.text("Target column").map(str::to_owned));
            Some((target, self.chain_to(event).find(is_forked)?))
        };
        // A partition is read if, for each of its columns, any event on that column wants it.
        let keys_by_column = self.of_kind(Kind::PartitionPruning).filter_map(pruning).into_group_map();
        let keys_by_scan = keys_by_column.into_iter().map(|((scan, _), keys)| (scan, keys));
        let is_mispruned = |(scan, keys): &(usize, Vec<usize>)| {
            let unjoined = self.short_of_joins_to(*scan, keys);
            unjoined.iter().any(is_forked) && unjoined.iter().any(|&own| self.operators[own].kind() == Kind::FileSink)
        };
        keys_by_scan.filter(is_mispruned).map(|(scan, _)| scan).sorted().dedup().collect()
    }

    fn scan_pruned_by(&self, event: usize) -> Option<usize> {
        let vertex = self.operators[event].text("Target Vertex")?;
        let scans = self.of_kind(Kind::TableScan).filter(|(_, scan)| scan.vertex.as_deref() == Some(vertex));
        Some(scans.exactly_one().ok()?.0)
    }

    /// An operator and those that feed it, back to a scan or a join.
    fn chain_to(&self, last: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(last), |&own| self.operators[own].inputs.iter().exactly_one().ok().copied())
    }

    /// The operators that a scan's rows reach without a join to the rows of one of `keys`, or to a copy of them.
    fn short_of_joins_to(&self, scan: usize, keys: &[usize]) -> Vec<usize> {
        let wanted = keys.iter().map(|&own| self.origin(own)).collect_vec();
        let has_the_keys = |&input: &usize| self.chain_to(input).any(|own| wanted.contains(&self.origin(own)));
        let mut reached = vec![scan];
        for (index, operator) in self.indexed().skip(scan + 1) {
            let is_fed = operator.inputs.iter().any(|input| reached.contains(input));
            reached
                .extend((is_fed && !(operator.is_join() && operator.inputs.iter().any(has_the_keys))).then_some(index));
        }
        reached
    }

    /// The tables and filters behind an operator's rows.
    fn origin(&self, index: usize) -> Vec<String> {
        let behind = self.upstream(index).into_iter().map(|own| &self.operators[own]);
        behind.filter_map(|own| own.table().or(own.text("predicate").map(str::to_owned))).sorted().dedup().collect()
    }
}
