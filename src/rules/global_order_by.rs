use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::plan::{Kind, outline};
use crate::syntax::Span;
use crate::syntax::edit::Edit;
use crate::text;

pub const RULE: Rule = Rule {
    name: "global-order-by",
    summary: "An ORDER BY with no LIMIT sorts everything in one task.",
    why: "A total order takes a single reducer. With a LIMIT each task keeps only its top rows.",
    seen: "The plan sorts with no partition columns and no limit. Rows that were aggregated first count only once they are \
        measured, or estimated from column statistics. It is `medium` from a million rows.",
    safe: "A table has no order, so under INSERT, SORT BY keeps the rows. For a SELECT or an export to a directory, both \
        LIMIT and SORT BY change what comes back.",
    check,
};

const MANY_ROWS: u64 = 1_000_000;

fn check(context: &Context) -> Findings {
    let plan = context.plan;
    let branch = context.tree.and_then(|tree| {
        tree.branches.iter().find(|branch| branch.query.order_by.is_some() && branch.query.limit.is_none())
    });
    let finding = |(index, sink): (usize, &crate::plan::Operator)| {
        if sink.text("Map-reduce partition columns").is_some() || outline::is_broadcast(plan, sink) {
            return None;
        }
        let later = plan.downstream(&[index]);
        let only_writes = later[1..]
            .iter()
            .take_while(|&&next| plan.operators[next].kind() != Kind::FileSink)
            .all(|&next| plan.operators[next].kind() == Kind::Select);
        let sorts = later.len() > 1 && only_writes;
        // SORT BY looks the same in a plan, so the query has the last word where there is one.
        let is_total = if context.tree.is_some() {
            branch.is_some()
        } else {
            sink.text("numReducers").is_none() && !sink.attributes.contains_key("TopN Hash Memory Usage")
        };
        let (rows, bytes) = (sorts && is_total).then(|| context.single_task_input(index))??;
        let severity = if rows >= MANY_ROWS { Severity::Medium } else { Severity::Low };
        let finding = Finding::new(severity, bytes, "ORDER BY sorts every row in a single task").on(index);
        let finding =
            finding.detail(format!("About {} rows ({}) go to one reducer.", text::compact(rows), text::bytes(bytes)));
        let Some((branch, order)) = branch.and_then(|branch| Some((branch, branch.query.order_by.as_ref()?.span)))
        else {
            return Some(finding.fix(Fix::advice("Add a LIMIT, or use SORT BY", Safety::ChangesRows)));
        };
        let sort_by = context.edited([Edit::replace(Span::new(order.start, order.start + "ORDER".len()), "SORT")]);
        let finding = finding.at(context.statement.map(|statement| statement.sql.around(order)));
        Some(match branch.keeps_order() {
            false => finding.fix(
                Fix::edit("Use SORT BY", Safety::SameRows, sort_by)
                    .note("Each file is sorted, but there may be several."),
            ),
            true => finding
                .fix(
                    Fix::edit(
                        "Add LIMIT 1000",
                        Safety::ChangesRows,
                        context.edited([Edit::insert(order.end, " LIMIT 1000")]),
                    )
                    .note("Only the first 1,000 rows come back."),
                )
                .fix(
                    Fix::edit("Use SORT BY", Safety::ChangesRows, sort_by)
                        .note("All rows come back, sorted only within each task's part."),
                ),
        })
    };
    plan.of_kind(Kind::ReduceSink).filter_map(finding).take(1).collect()
}
