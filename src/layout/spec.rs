//! A layout for an Iceberg table, which takes a new partition spec where it stands.

use itertools::Itertools;

use super::choice::Part;
use super::{Demand, Layout};
use crate::catalog::{ICEBERG_COMPACTION, Table};
use crate::rewrite::{Subject, hidden_partition};
use crate::syntax::quote;

fn field(table: &Table, part: &Part) -> String {
    let name = quote::name(&part.column);
    match part.grain {
        Some(grain) if table.is_text_column(&part.column) => format!("truncate({}, {name})", grain.length()),
        Some(grain) => format!("{}({name})", grain.name()),
        None => name,
    }
}

/// The query with the bounds by which it prunes. Most need none.
fn edited(demand: &Demand, table: &Table, parts: &[Part]) -> Option<String> {
    Subject::with(demand.case, |subject| {
        let scans = (0..subject.query.scans.len()).filter(|&scan| subject.query.scans[scan].table == table.name);
        let restricted = |scan| {
            let is_bare = |part: &&Part| {
                subject.query.filters_on(scan).iter().any(|own| own.compared_column() == Some(&part.column))
            };
            let hidden = parts.iter().filter(|part| !is_bare(part));
            let bounds = |prefix: &str| {
                hidden
                    .clone()
                    .flat_map(|part| hidden_partition::bounds(subject, scan, &part.column, prefix))
                    .collect_vec()
            };
            if bounds("").is_empty() { Some(Vec::new()) } else { subject.restrict_scan(scan, bounds) }
        };
        subject.edited(scans.map(restricted).collect::<Option<Vec<_>>>()?.concat())
    })
}

/// `layout` is what a table of Hive's own would get.
pub fn in_place(mut layout: Layout, table: &Table, demands: &[Demand]) -> Layout {
    let (name, spec) =
        (quote::table(&table.name), layout.partition_by.iter().map(|part| field(table, part)).collect_vec());
    for (query, demand) in layout.queries.iter_mut().zip(demands) {
        query.script = edited(demand, table, &layout.partition_by);
        // What the present spec prunes is known only to the table's manifests.
        query.bytes_now = query.bytes_now.filter(|_| table.partition_spec().is_empty());
    }
    layout.partition_by.iter_mut().for_each(|part| part.name = part.column.clone());
    layout.reasons.retain(|reason| !reason.starts_with("Sorted by "));
    let is_present = spec == table.partition_spec();
    let script = match (is_present, spec.is_empty()) {
        (true, _) => format!("-- {name} has this spec already.\n"),
        (_, true) => format!(
            "-- Hive has no statement that takes away the whole spec of {name}. Spark has DROP PARTITION FIELD.\n"
        ),
        _ => format!(
            "-- It takes Hive 4. New files follow the spec at once.\nALTER TABLE {name} SET PARTITION SPEC ({});\n\
             -- The old files follow it once they are rewritten.\n-- {ICEBERG_COMPACTION}\n",
            spec.join(", ")
        ),
    };
    let (worthwhile, format) = (layout.worthwhile && !is_present, "Iceberg".to_owned());
    Layout {
        table: table.name.clone(),
        format,
        sort_by: Vec::new(),
        worthwhile,
        script,
        daily_load: String::new(),
        ..layout
    }
}
