use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::plan::Kind;
use crate::syntax::Span;
use crate::syntax::edit::{self, Edit};
use crate::syntax::script::Statement;

pub const RULE: Rule = Rule {
    name: "harmful-setting",
    summary: "A SET line hurts this query, or does nothing on this engine.",
    why: "Such lines are copied from script to script long after their reason is gone.",
    seen: "The script's last SET of a key switches off something that this plan would use, or is one that only MapReduce reads while the engine is Tez.",
    safe: "Same rows: the line is removed, and the server's own value holds. Where other queries follow, `tune` leaves it to you.",
    check,
};

/// Each with the keys that start so.
const MAPREDUCE_ONLY: [&str; 8] = [
    "hive.optimize.skewjoin",
    "hive.skewjoin.",
    "hive.mapjoin.smalltable.filesize",
    "hive.merge.mapfiles",
    "hive.merge.mapredfiles",
    "hive.exec.mode.local.auto",
    "mapred.map.tasks",
    "mapreduce.job.maps",
];

fn harm(context: &Context, key: &str, value: &str) -> Option<&'static str> {
    let plan = &context.case.plan;
    let has = |kind| plan.of_kind(kind).next().is_some();
    let (joins, shuffles) = (
        plan.operators.iter().any(|operator| operator.is_join()),
        plan.operators.iter().any(|join| plan.is_shuffle_join(join)),
    );
    let partitioned = context.case.table_reads().any(|read| read.partitions.len() > 1);
    let (applies, harm) = match (key, value) {
        ("hive.vectorized.execution.enabled" | "hive.vectorized.execution.reduce.enabled", "false") => {
            (plan.has_job(), "Rows are handled one at a time.")
        }
        ("hive.cbo.enable", "false") => (joins, "Joins run in the order written."),
        ("hive.auto.convert.join" | "hive.auto.convert.join.noconditionaltask", "false") => {
            (shuffles, "Even tiny tables are joined by a shuffle.")
        }
        ("hive.stats.fetch.column.stats", "false") => (joins, "Joins are planned without column statistics."),
        ("hive.map.aggr", "false") => (has(Kind::GroupBy), "Every row is shuffled before it is aggregated."),
        ("hive.groupby.skewindata", "true") => (
            has(Kind::GroupBy),
            "Each GROUP BY takes a second shuffle, which map-side aggregation mostly makes needless.",
        ),
        ("hive.optimize.ppd" | "hive.optimize.index.filter", "false") => {
            (has(Kind::Filter), "Filters don't reach the files.")
        }
        ("hive.tez.dynamic.partition.pruning", "false") => (joins && partitioned, "Joins can't prune partitions."),
        ("hive.execution.engine", "mr") => (plan.has_job(), "Each stage is a job of its own."),
        ("mapred.reduce.tasks" | "mapreduce.job.reduces" | "hive.exec.reducers.max", "1") => (
            has(Kind::ReduceSink) && !context.model.blocks.iter().any(|block| block.query.arranged),
            "Every shuffle ends in one task.",
        ),
        _ => return None,
    };
    (applies && context.matters(context.total_weight())).then_some(harm)
}

fn check(context: &Context) -> Findings {
    let earlier: Vec<&Statement> =
        context.statement.into_iter().flat_map(|query| context.script.before(query)).collect();
    let finding = |(index, statement): (usize, &&Statement)| {
        let (key, value) = statement.assignment()?;
        if earlier[index + 1..].iter().any(|later| later.assignment().is_some_and(|(other, _)| other == key)) {
            return None;
        }
        let idle = context.case.settings.engine() == Some("Tez")
            && MAPREDUCE_ONLY.iter().any(|prefix| key.starts_with(prefix));
        let finding = match harm(context, key, &value.to_lowercase()) {
            Some(harm) => Finding::new(
                Severity::Medium,
                context.total_weight() / 5,
                format!("SET {key}={value} slows this query"),
            )
            .detail(harm),
            None if idle => Finding::new(Severity::Low, 0, format!("SET {key}={value} does nothing on Tez"))
                .detail("Only MapReduce reads it."),
            None => return None,
        };
        let is_a_variable = context.case.script.contains(&format!("${{hiveconf:{key}}}"));
        let script = without(&context.case.script, statement.span).filter(|_| !is_a_variable);
        let fix = Fix::edit(format!("Remove SET {key}"), Safety::SameRows, script);
        Some(finding.at(Some(statement.span)).fix(Fix { manual: context.script.queries().count() > 1, ..fix }))
    };
    earlier.iter().enumerate().filter_map(finding).collect()
}

/// The statement goes with its semicolon, and with its line if it has that to itself.
fn without(script: &str, statement: Span) -> Option<String> {
    let rest =
        script[statement.end..].trim_start_matches([' ', '\t']).strip_prefix(';')?.trim_start_matches([' ', '\t']);
    let opens_line = script[..statement.start].is_empty() || script[..statement.start].ends_with('\n');
    let rest = rest.strip_prefix('\n').filter(|_| opens_line).unwrap_or(rest);
    edit::apply(script, &[Edit::replace(Span::new(statement.start, script.len() - rest.len()), "")])
}
