use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::catalog::{Table, partition};
use crate::evidence::Read;
use crate::syntax::quote;
use crate::text;

pub const RULE: Rule = Rule {
    name: "unregistered-partitions",
    summary: "The table has partition folders that the metastore does not know.",
    why: "Hive reads only registered partitions, so their rows are silently missing from every answer.",
    seen: "`dfs -ls` shows folders named like partitions that SHOW PARTITIONS lacks. Past 2,000 partitions, or 30 on an object store, only the first \
        level is listed. Where the server refuses `dfs`, this can't be seen.",
    safe: "Maintenance: MSCK REPAIR adds them, and drops nothing. Queries then see more rows, so make sure that the loads are \
        complete. Dropping a partition of an external table leaves its folder, so folders older than every registered partition \
        count as retired: they are `low`, and the fix leaves them out.",
    check,
};

fn check(context: &Context) -> Findings {
    context.case.table_reads().filter_map(|read| finding(context, &read)).collect()
}

fn finding(context: &Context, read: &Read) -> Option<Finding> {
    let table = read.table;
    let (name, folders) = (&table.name, table.unregistered.as_ref().filter(|folders| !folders.is_empty())?);
    let (retired, missing): (Vec<&String>, Vec<&String>) = folders.iter().partition(retired_test(context, table));
    let counted = |folders: &[&String]| text::counted(folders.len() as u64, "partition folder");
    if missing.is_empty() {
        let message = format!("{name}: {} older than any registered partition", counted(&retired));
        let detail = format!("No query sees {}. They were probably dropped on purpose.", text::listed(&retired, 3));
        let advice =
            Fix::maintenance("Archive or delete the folders, or MSCK REPAIR will bring their rows back", Vec::new());
        return Some(context.about(name, Severity::Low, 0, message).detail(detail).fix(advice));
    }
    let message = format!("{name}: {} not in the metastore", counted(&missing));
    let finding = context
        .about(name, Severity::High, read.weight(), message)
        .detail(format!("No query sees the rows in {}.", text::listed(&missing, 3)));
    let title = format!("Register the partitions of {name}");
    if retired.is_empty() {
        let repair = format!("MSCK REPAIR TABLE {}", quote::table(name));
        let fix = Fix::maintenance(title, vec![repair.clone()]).note("Queries then return their rows too.");
        return Some(finding.fix(fix).load_job(format!("{repair};")));
    }
    // A listing of only the first level names no whole partition.
    let is_whole = missing.iter().all(|folder| folder.split('/').count() == table.partition_columns.len());
    let add = |folder: &&String| {
        let location = quote::string(&format!("{}/{folder}", table.storage.location.trim_end_matches('/')));
        format!(
            "ALTER TABLE {} ADD IF NOT EXISTS {} LOCATION {location}",
            quote::table(name),
            partition::spec(table, folder)
        )
    };
    let note = format!(
        "Queries then return their rows too. MSCK REPAIR would also bring back {} that seem retired.",
        counted(&retired)
    );
    Some(finding.fix(Fix::maintenance(title, missing.iter().filter(|_| is_whole).map(add).collect()).note(note)))
}

/// Whether a folder's date lies before that of every registered partition.
fn retired_test(context: &Context, table: &Table) -> impl Fn(&&String) -> bool {
    let calendar = context.calendars.get(table.name.as_str()).filter(|_| table.is_external());
    let oldest = calendar
        .and_then(|calendar| table.partition_names.iter().flatten().filter_map(|name| calendar.first_day(name)).min());
    move |folder| {
        // Where only the first level was listed, a year is old if its last day is.
        let levels = table.partition_columns.len().saturating_sub(folder.split('/').count());
        let last_days = ["/month=12", "/day=31"].into_iter().take(levels).collect::<String>();
        let day = calendar.and_then(|calendar| calendar.first_day(&format!("{folder}{last_days}")));
        day.zip(oldest).is_some_and(|(day, oldest)| day < oldest)
    }
}
