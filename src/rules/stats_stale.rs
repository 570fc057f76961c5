use super::{Context, Finding, Findings, Rule, Severity};
use crate::evidence::Read;
use crate::text;

pub const RULE: Rule = Rule {
    name: "stats-stale",
    summary: "The files on disk disagree with statistics that Hive still trusts.",
    why: "Hive knows nothing of files that Spark, distcp or a script put there. It plans for the old size, and may broadcast a table that no longer fits.",
    seen: "A listing of the table, or of a sampled partition, differs by over 5% from the metastore's `totalSize`. \
        Hidden files don't count; where `dfs` can't tell them apart, it is `low`. \
        Transactional tables are left out, since they keep old files until they are cleaned.",
    safe: "Maintenance: ANALYZE reads the named partitions and writes only to the metastore.",
    check,
};

fn check(context: &Context) -> Findings {
    context
        .large_reads()
        .filter(|read| !read.table.is_transactional())
        .filter_map(|read| finding(context, &read))
        .collect()
}

fn finding<'a>(context: &Context<'a>, read: &Read<'a>) -> Option<Finding> {
    let trusted = read.sampled().into_iter().filter(|(_, storage)| storage.has_row_count());
    let stale = trusted.filter_map(|(partition, storage)| Some((partition, storage.disagreement()?)));
    let (partition, (believed, found)) = stale.max_by_key(|(_, (believed, found))| believed.abs_diff(*found))?;
    let name = &read.table.name;
    let severity = match (believed.max(found) / 2 >= believed.min(found), context.joins_fed_by(name).is_empty()) {
        (true, false) => Severity::High,
        (false, true) => Severity::Low,
        _ => Severity::Medium,
    };
    let message =
        format!("{name}: statistics describe {}, but {} is on disk", text::bytes(believed), text::bytes(found));
    if found > believed && read.sampled().iter().any(|(own, storage)| *own == partition && storage.disk_is_doubtful) {
        let detail = "The rest may be hidden files, such as those of a killed job, which no query reads. That could not be checked.";
        let fix = context.analyze(read, |storage| storage.disagreement().is_none());
        return Some(context.about(name, Severity::Low, 0, message).detail(detail).fix(fix));
    }
    let place = partition.map(|partition| format!("Seen in {partition}. ")).unwrap_or_default();
    let finding = context.about(name, severity, believed.abs_diff(found), message);
    let finding = finding.detail(format!(
        "{place}Files were added or removed behind Hive's back, and it still marks the figures as accurate."
    ));
    Some(
        finding
            .fix(context.analyze(read, |storage| storage.disagreement().is_none()))
            .load_job(context.analyze_after_load(read.table)),
    )
}
