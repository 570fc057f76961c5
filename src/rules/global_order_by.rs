use itertools::Itertools;

use super::{Assumption, Context, Finding, Findings, Fix, Rule, Severity};
use crate::plan::{Kind, Operator, outline};
use crate::rewrite::{add_limit, sort_by};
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
    // SORT BY looks the same in a plan, so the query has the last word where there is one.
    let is_total = |sink: &Operator| context.tree.is_some() || !(sink.has_reducer_count() || sink.keeps_top_rows());
    let sorts =
        plan.of_kind(Kind::ReduceSink).filter(|&(index, sink)| is_total(sink) && sorts_the_result(context, index));
    let mut written = sort_by::full_sorts(context).collect_vec();
    let finding = |(index, _)| {
        let (rows, bytes) = context.single_task_input(index)?;
        let severity = if rows >= MANY_ROWS { Severity::Medium } else { Severity::Low };
        let finding = Finding::new(severity, bytes, "ORDER BY sorts every row in a single task")
            .detail(format!("About {} rows ({}) go to one reducer.", text::compact(rows), text::bytes(bytes)))
            .on(index);
        if context.tree.is_none() {
            return Some(finding.fix(Fix::advice("Add a LIMIT, or use SORT BY", &[Assumption::Intent])));
        }
        let tables = plan
            .downstream(&[index])
            .into_iter()
            .filter_map(|later| plan.operators[later].written_table())
            .collect_vec();
        let targets = written
            .iter()
            .map(|(branch, _)| branch.target.as_ref().map(|target| target.qualified(&context.case.database)));
        let own = targets.into_iter().position(|target| target.is_some_and(|target| tables.contains(&target.as_str())));
        let (branch, order) = written.remove(own.or((!written.is_empty()).then_some(0))?);
        let limit = branch.keeps_order().then(|| context.offer(add_limit::after(order)));
        Some(finding.at(context.in_script(order)).fix(limit).fix(context.offer(sort_by::at(context, branch, order))))
    };
    sorts.filter_map(finding).collect()
}

/// Whether a sink sends all rows to one task, which does no more than write them.
fn sorts_the_result(context: &Context, index: usize) -> bool {
    let (plan, sink) = (context.plan, &context.plan.operators[index]);
    if sink.shuffle_width().is_some() || outline::is_broadcast(plan, sink) {
        return false;
    }
    let later = plan.downstream(&[index]).into_iter().skip(1).map(|next| plan.operators[next].kind()).collect_vec();
    !later.is_empty() && later.iter().take_while(|&&kind| kind != Kind::FileSink).all(|&kind| kind == Kind::Select)
}
