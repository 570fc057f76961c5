//! The scans that Hive 4.0 gets wrong in some plans.

use itertools::Itertools;

use crate::catalog::Format;
use crate::query::Scalar;
use crate::rewrite::Subject;

pub(super) const PRUNES_SHARED_SCAN: &str =
    "Hive 4.0 prunes the scan of a multi-insert by one branch's filter, also for a branch that has none";
pub(super) const DROPS_PARTITIONS: &str =
    "Hive 4.0 skips partitions that a merged scan needs in the plan of one of the two forms";
pub(super) const READS_PARQUET_ARRAY: &str =
    "Hive 4.0 reads a NULL within an array of Parquet as 0 where it is vectorized";

impl Subject<'_> {
    pub(super) fn reads_into_parquet_array(&self) -> bool {
        let containers = self.query.nodes().filter(|node| node.operator() == Some("[]")).map(|node| &node.args[0]);
        let stored = containers.flat_map(Scalar::columns).filter(|own| own.data_type.is_complex());
        let mut origins = stored.filter_map(Scalar::column).flat_map(|id| self.query.origins(id));
        origins.any(|(table, column)| {
            self.descriptions(table).any(|own| {
                own.input_format.format == Format::Parquet
                    && own.column(column).is_some_and(|own| own.data_type.is_complex())
            })
        })
    }

    pub(super) fn prunes_shared_scan(&self) -> bool {
        let branches = self.tree.into_iter().flat_map(|tree| &tree.branches).filter_map(|own| own.query.first_select());
        let branches = branches.collect_vec();
        let prunes = |conjunct: &Scalar| {
            let mut origins = conjunct.columns().filter_map(Scalar::column).flat_map(|own| self.query.origins(own));
            origins.any(|(table, column)| self.descriptions(table).any(|own| own.is_partition_column(column)))
        };
        let own = self.query.blocks.iter().filter(|block| branches.iter().any(|own| std::ptr::eq(*own, block.select)));
        branches.len() > 1
            && branches.iter().any(|branch| branch.filter.is_none())
            && own.flat_map(|block| block.conjuncts()).any(prunes)
    }
}
