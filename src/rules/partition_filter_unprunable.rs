use itertools::Itertools;

use super::pruning::has_subquery;
use super::time_range::gives_a_date;
use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::catalog::calendar::{self, Calendar};
use crate::evidence::Read;
use crate::syntax::ast::{Expr, Kind};
use crate::syntax::edit::Edit;
use crate::syntax::token::squeeze;
use crate::text;

pub const RULE: Rule = Rule {
    name: "partition-filter-unprunable",
    summary: "A filter on a partition column prunes nothing, or everything.",
    why: "A date spelled otherwise than the partitions matches the wrong ones or none, with no error. A filter that also \
        depends on another column has to look at every partition.",
    seen: "A date, written or computed, is not in the partitions' own format; or the plan keeps every partition although the filter names the \
        column; or it keeps none. A function of the partition column alone prunes well, and is left alone.",
    safe: "Changes rows: respelling the date, or bracketing the OR, gives the rows that were most likely meant.",
    check,
};

fn check(context: &Context) -> Findings {
    (0..context.model.scans.len()).filter_map(|scan| finding(context, scan)).collect()
}

fn finding(context: &Context, scan: usize) -> Option<Finding> {
    let table = context.table_of(scan).filter(|table| table.is_partitioned())?;
    let read = context.case.read_of(&table.name)?;
    let all = table.partition_names.as_ref().filter(|all| !all.is_empty())?;
    let conditions = context.partition_conditions(scan);
    let counts = format!(
        "{}: reads {} of {}",
        table.name,
        text::grouped(read.partitions.len() as u64),
        text::counted(all.len() as u64, "partition")
    );
    let about = |severity, block: usize, conjunct: &Expr, cause: &str| {
        context
            .about(&table.name, severity, read.weight(), format!("{counts}; {cause}"))
            .at(context.site(block, conjunct.span))
    };

    if let Some(calendar) = context.calendars.get(table.name.as_str()).filter(|calendar| calendar.columns.len() == 1) {
        let misspelled = conditions.iter().flat_map(|&(block, conjunct)| {
            respellings(context, scan, calendar, &read, block, conjunct)
                .into_iter()
                .map(move |edit| (block, conjunct, edit))
        });
        let misspelled = misspelled.collect_vec();
        if let Some((block, conjunct, first)) = misspelled.first() {
            let written = first.span.of(context.model.blocks[*block].text);
            let editable = misspelled.iter().all(|(block, _, edit)| {
                context.model.blocks[*block].view.is_none()
                    && context.written(edit.span).is_some_and(|text| !text.contains("${") || edit.text.contains(text))
            });
            let script = context
                .edited(misspelled.iter().map(|(.., edit)| edit.clone()).unique_by(|edit| edit.span))
                .filter(|_| editable);
            let fix = Fix::edit(format!("Write {written} as {}", first.text), Safety::ChangesRows, script)
                .note("The filter then selects the days that it names.");
            let finding =
                about(Severity::High, *block, conjunct, &format!("{written} is not spelled like {}", calendar.name()));
            return Some(
                finding
                    .detail(format!(
                        "The partitions look like {}, so the comparison gives wrong rows or none.",
                        all[all.len() - 1]
                    ))
                    .fix(fix),
            );
        }
    }
    if read.partitions.is_empty() {
        let &(block, conjunct) = conditions
            .first()
            .filter(|_| context.case.plan.has_job() || context.model.blocks.iter().all(|block| !block.aggregates()))?;
        let finding = about(Severity::Medium, block, conjunct, "the filter matches none");
        let finding = finding.detail(format!(
            "The partitions run from {} to {}, so this table gives no rows.",
            all[0],
            all[all.len() - 1]
        ));
        return Some(finding.fix(Fix::advice("Compare the filter with SHOW PARTITIONS", Safety::ChangesRows)));
    }
    if all.len() < 2 || !read.reads_all() || !context.matters(read.weight()) || context.is_pruned_at_run_time(scan) {
        return None;
    }
    let depends_on_rows = |block: usize, expr: &Expr| {
        !expr.is_row_local()
            || expr.walk().any(|inner| inner.column().is_some() && !context.mentions_partition(block, inner, scan))
    };
    let is_own = |block: usize, expr: &Expr| {
        let own = &context.model.blocks[block];
        let is_join = expr.split("or").len() == 1 && own.sources_of(expr).is_some_and(|sources| sources.len() > 1);
        !is_join && !has_subquery(expr) && !expr.walk().any(Expr::is_aggregate)
    };
    // An OR whose arms each restrict the partition is pruned by Hive, and may really need them all.
    let &(block, conjunct) = conditions.iter().find(|&&(block, conjunct)| {
        let unrestricted = |arm: &&Expr| arm.split("and").iter().all(|part| depends_on_rows(block, part));
        is_own(block, conjunct) && conjunct.split("or").iter().any(unrestricted)
    })?;
    let severity = context.severity_of(read.weight());
    let shown = text::clip(&squeeze(conjunct.span.of(context.model.blocks[block].text)), 80);
    let detail = format!("Hive can't decide {shown} from a partition's name alone.");
    Some(match conjunct.split("or").len() {
        1 => about(severity, block, conjunct, "the filter depends on each row")
            .detail(detail)
            .fix(Fix::advice("Add a filter that compares the partition column with constants", Safety::ChangesRows)),
        _ => about(severity, block, conjunct, "the filter is ORed with another column")
            .detail(detail)
            .fix(bracket(context, scan, block, conjunct)),
    })
}

/// The dates that are compared with the bare partition column, and are not in its format.
fn respellings(
    context: &Context,
    scan: usize,
    calendar: &Calendar,
    read: &Read,
    block: usize,
    conjunct: &Expr,
) -> Vec<Edit> {
    const COMPARISONS: [&str; 10] = ["=", "<>", "<", "<=", ">", ">=", "between", "not between", "in", "not in"];
    let is_column = |arg: &Expr| {
        context.base_column(block, arg).is_some_and(|(own, column)| own == scan && calendar.has_column(&column.name))
    };
    let comparisons = conjunct.walk().filter(|expr| {
        expr.operator().is_some_and(|operator| COMPARISONS.contains(&operator)) && expr.args.iter().any(is_column)
    });
    let respelled = |literal: &Expr| {
        // Hive's date functions spell a day in one way only.
        if literal.is_constant()
            && gives_a_date(literal.unwrapped())
            && ["yyyyMMdd", "yyyy/MM/dd"].contains(&calendar.pattern)
        {
            let own = &context.model.blocks[block];
            let written =
                own.site(literal.span).and_then(|span| context.written(span)).unwrap_or(literal.span.of(own.text));
            return Some(Edit::replace(literal.span, calendar.computed(written)));
        }
        let (Kind::Text(value) | Kind::Number(value)) = &literal.kind else { return None };
        let (pattern, day) = calendar::PATTERNS
            .iter()
            .filter(|pattern| pattern.contains("dd") == calendar.pattern.contains("dd"))
            .find_map(|pattern| Some((*pattern, calendar::parse(value, pattern)?)))?;
        let as_number = matches!(literal.kind, Kind::Number(_))
            && calendar.columns[0].is_text()
            && read.reads_all()
            && read.partitions.len() > 1;
        let same_grain = pattern.contains("MM") == calendar.pattern.contains("MM");
        (same_grain && (pattern != calendar.pattern || (as_number && conjunct.operator() == Some("="))))
            .then(|| Edit::replace(literal.span, calendar.literal(day)))
    };
    comparisons.flat_map(|comparison| &comparison.args).filter_map(respelled).collect()
}

/// `dt = x AND a OR b` is mostly meant as `dt = x AND (a OR b)`.
fn bracket(context: &Context, scan: usize, block: usize, conjunct: &Expr) -> Fix {
    let first_arm =
        conjunct.args.first().filter(|arm| conjunct.operator() == Some("or") && arm.operator() == Some("and"));
    let opening = first_arm.and_then(|arm| {
        let (last, earlier) = arm.args.split_last()?;
        let restricts = earlier.iter().any(|part| context.mentions_partition(block, part, scan))
            && !context.mentions_partition(block, last, scan);
        (restricts && context.model.blocks[block].view.is_none()).then_some(last.span.start)
    });
    match opening {
        Some(start) => Fix::edit(
            "Bracket the OR, so that the partition filter holds for both arms",
            Safety::ChangesRows,
            context.edited([Edit::insert(start, "("), Edit::insert(conjunct.span.end, ")")]),
        )
        .note("AND binds tighter than OR. Rows that only the last arm let in, from other partitions, are left out."),
        None => Fix::advice("Give each arm of the OR a filter on the partition column", Safety::ChangesRows),
    }
}
