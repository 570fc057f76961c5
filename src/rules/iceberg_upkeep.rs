//! The faults of an Iceberg table's files, all read from its snapshot's summary.

use super::small_files::{FILE_COST, SMALL_FILE_BYTES};
use super::{Context, Finding, Fix, Rule, Severity};
use crate::catalog::{ICEBERG_COMPACTION, MANY_FILES, Table};
use crate::evidence::settings::ICEBERG_STATEMENTS;
use crate::syntax::quote;
use crate::text;

pub const DELETES: Rule = Rule {
    name: "iceberg-delete-files",
    summary: "An Iceberg table has piled up delete files.",
    why: "Every read opens them, and tests its rows against them.",
    seen: "The snapshot's summary has at least ten delete files, and at least one for every ten data files, or deletes of a tenth of the rows.",
    safe: "Advice only: compaction applies them. Hive's own erases the rows that others commit meanwhile, so Spark's is named.",
    check: |context| tables(context).filter_map(|table| deletes(context, table)).collect(),
};

pub const SNAPSHOTS: Rule = Rule {
    name: "iceberg-snapshots",
    summary: "An Iceberg table keeps many old snapshots.",
    why: "Each compile and commit reads the list of them all, and their files can't be removed.",
    seen: "The table has over 100 snapshots, and more than its `history.expire.min-snapshots-to-keep`. It is `medium` from 1,000, and silent with `gc.enabled=false`.",
    safe: "Maintenance: expiring them ends time travel to them and deletes their files. That can't be undone.",
    check: |context| tables(context).filter_map(|table| snapshots(context, table)).collect(),
};

const FEWEST_DELETE_FILES: u64 = 10;
const KEPT_SNAPSHOTS: u64 = 100;

pub(super) fn tables<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a Table> {
    context.case.table_reads().map(|read| read.table).filter(|table| table.is_iceberg())
}

fn compact(table: &Table) -> Fix {
    Fix::maintenance(format!("Compact {}", table.name), Vec::new()).note(ICEBERG_COMPACTION)
}

pub(super) fn small_files(context: &Context, table: &Table) -> Option<Finding> {
    let (files, bytes) = (table.storage.files().filter(|&files| files > MANY_FILES)?, table.storage.bytes()?);
    let cost = files.saturating_mul(FILE_COST);
    let message = format!("{}: {} averaging {}", table.name, text::counted(files, "file"), text::bytes(bytes / files));
    let (spec, aim) = (table.partition_spec().join(", "), "Aim for files of 128 to 256 MB.");
    let detail = match spec.is_empty() {
        true => aim.to_owned(),
        false => format!(
            "{aim} That is the whole table. Each partition by {spec} keeps a file of its own, so if those are small too it takes a coarser spec."
        ),
    };
    let finding =
        context.about(&table.name, if files >= 2_000 { Severity::Medium } else { Severity::Low }, cost, message);
    (bytes / files < SMALL_FILE_BYTES && context.matters(cost)).then(|| finding.detail(detail).fix(compact(table)))
}

fn deletes(context: &Context, table: &Table) -> Option<Finding> {
    let storage = &table.storage;
    let (deletes, files) = (storage.snapshot_figure("total-delete-files")?, storage.files()?);
    let (deleted, rows) = (storage.deleted_rows(), storage.snapshot_figure("total-records")?);
    let is_piled = (deletes >= FEWEST_DELETE_FILES && deletes >= files / 10) || (deleted > 0 && deleted >= rows / 10);
    let cost =
        deletes.saturating_mul(FILE_COST).max((storage.bytes()? as f64 * deleted as f64 / rows.max(1) as f64) as u64);
    let message = format!(
        "{}: {} beside {}",
        table.name,
        text::counted(deletes, "delete file"),
        text::counted(files, "data file")
    );
    let detail = format!("They hold {} for {}.", text::counted(deleted, "delete"), text::counted(rows, "row"));
    let finding = context.about(&table.name, Severity::Medium, cost, message).detail(detail);
    (is_piled && context.matters(cost)).then(|| finding.fix(compact(table)))
}

fn snapshots(context: &Context, table: &Table) -> Option<Finding> {
    let kept = table.storage.number("history.expire.min-snapshots-to-keep").unwrap_or(0).max(KEPT_SNAPSHOTS);
    let may_collect = table.storage.parameters.get("gc.enabled").is_none_or(|own| own.eq_ignore_ascii_case("true"));
    let count = table.storage.number("snapshot-count").filter(|&count| count > kept && may_collect)?;
    let title = format!("Expire the old snapshots of {}", table.name);
    let statement = format!("ALTER TABLE {} EXECUTE EXPIRE_SNAPSHOTS RETAIN LAST {kept}", quote::table(&table.name));
    let note = "It expires those past the table's history.expire.max-snapshot-age-ms, five days by default. That can't be undone.";
    let fix = match context.case.settings.known(ICEBERG_STATEMENTS) {
        Some(_) => Fix::maintenance(title, vec![statement]).note(note).manual(),
        None => Fix::maintenance(title, Vec::new()).note(format!(
            "From Hive 4 on: {statement}. Before that, use Spark's expire_snapshots with retain_last => {kept}. {note}"
        )),
    };
    let severity = if count >= 1_000 { Severity::Medium } else { Severity::Low };
    let finding =
        context.about(&table.name, severity, 0, format!("{} keeps {}", table.name, text::counted(count, "snapshot")));
    Some(finding.detail("Each compile reads the list of them all.").fix(fix))
}
