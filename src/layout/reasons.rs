//! Says why a layout was chosen.

use itertools::Itertools;

use super::Workload;
use super::choice::{Choice, Extent, PACKING, Part, WORTHWHILE};
use super::workload::Subject;
use crate::text;

impl Choice {
    pub fn reasons(
        &self,
        workload: &Workload,
        extents: &[(Option<Extent>, Subject)],
        target_bytes: u64,
    ) -> Vec<String> {
        let (table, all) = (workload.table, workload.demands.len());
        let users = |column: &str| {
            workload.demands.iter().filter(|demand| demand.subjects().any(|subject| subject.column == column)).count()
        };
        let split = |factor: u64| {
            let count = self.partitions().saturating_mul(factor);
            format!("{} of {}", text::counted(count, "partition"), text::bytes(self.payload / count.max(1)))
        };
        let mut reasons = Vec::new();
        let unused = table
            .partition_columns
            .iter()
            .filter(|column| users(&column.name) == 0)
            .map(|column| &column.name)
            .join(", ");
        reasons.extend(
            (!unused.is_empty()).then(|| format!("No query filters on {unused}, so partitions by it prune nothing.")),
        );
        if let Some(count) = table.partition_count().filter(|&count| count >= 100 && count / 10 >= self.partitions()) {
            reasons.push(format!(
                "Today's {} are tiny: listing and opening them takes longer than reading them, so they are merged.",
                text::counted(count, "partition")
            ));
        }
        for part in &self.parts {
            reasons.push(format!(
                "{} of {all} queries filter on {}; {} has {}.",
                users(&part.column),
                part.column,
                part.describe(),
                text::counted(part.count(), "value")
            ));
            if let Extent::Days(first, last) = part.extent {
                let days = (last - first).num_days() as u64 + 1;
                let finer = Choice {
                    parts: self
                        .parts
                        .iter()
                        .map(|own| Part { grain: own.grain.filter(|_| own.time.is_none()), ..own.clone() })
                        .collect(),
                    sort_by: Vec::new(),
                    ..*self
                };
                let saves = workload.demands.iter().any(|demand| finer.share(demand) < self.share(demand) * WORTHWHILE);
                let daily = if days > part.count() {
                    format!("daily ones make {}, and ", split(days / part.count()))
                } else {
                    String::new()
                };
                let effect = if saves {
                    "They would be too small, or too many, to pay for the reading that they save."
                } else {
                    "The queries would read the same bytes from more files."
                };
                reasons.push(format!(
                    "Finer partitions would not help: {daily}hourly ones {}. {effect}",
                    split(days * 24 / part.count())
                ));
            }
        }
        for (extent, subject) in extents.iter().filter(|(_, subject)| self.sort_by.contains(&subject.column)) {
            let why = match extent {
                _ if workload.has_blanks(subject) => {
                    "partitions by it would change its NULL or empty values".to_owned()
                }
                Some(Extent::Values(values)) => format!("partitions by it too would make {}", split(*values)),
                Some(Extent::Days(..)) => "partitions by it would be too small, or save too little".to_owned(),
                None => "its values could not be counted".to_owned(),
            };
            reasons.push(format!("Sorted by {}, so that the files' indexes skip rows: {why}.", subject.column));
        }
        reasons.extend(self.parts.is_empty().then(|| {
            format!("No partitions: none that the queries filter on would come near {}.", text::bytes(target_bytes))
        }));
        reasons.extend(
            (!table.format().is_columnar() && !table.is_iceberg())
                .then(|| format!("ORC reads only the columns used. Its size is guessed as 1/{PACKING} of today's.")),
        );
        reasons
    }
}
