use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Severity};
use crate::evidence::settings::{Engine, TWO_STAGE_DISTINCT};
use crate::plan::{Kind, Operator};
use crate::query::{Block, Scalar};
use crate::rewrite::{distinct_in_two_stages, drop_distinct};
use crate::text;

pub const RULE: Rule = Rule {
    name: "count-distinct",
    summary: "A count(DISTINCT) sends every value through one task.",
    why: "With no GROUP BY there is one reducer, however large the cluster.",
    seen: "The plan has a DISTINCT aggregate behind a shuffle with no partition columns. Where Hive has split it into two stages itself, it is left alone.",
    safe: "Same rows: a first stage groups by the value in parallel, and a second counts the groups. NULL is counted in neither form. \
        Where the values are unique already, DISTINCT is dropped.",
    check,
};

fn check(context: &Context) -> Findings {
    let (plan, blocks, settings) = (context.plan, &context.query.blocks, &context.case.settings);
    let is_total = |block: &Block| block.select.group_by.is_none() && block.scalars().any(Scalar::is_distinct);
    let mut unmatched = blocks.iter().positions(is_total).collect_vec();
    let finding =
        |(index, group): (usize, &Operator)| {
            let &input = group.inputs.first().filter(|_| group.aggregates().any(|call| call.distinct))?;
            let to_one_task =
                plan.operators[input].kind() == Kind::ReduceSink && plan.operators[input].shuffle_width().is_none();
            let sent = plan.sized(input).filter(|_| to_one_task)?;
            let (rows, bytes) = (sent.rows()?, sent.bytes().filter(|&bytes| context.matters(bytes))?);
            let block = context.take_block(&mut unmatched, index);
            let call = block.and_then(|block| Some((block, blocks[block].scalars().find(|call| call.is_distinct())?)));
            let rewrite = call.map_or(Fix::advice(distinct_in_two_stages::TITLE, &[]), |(block, call)| {
                let dropped = drop_distinct::at(context, &blocks[block], call);
                context.offer(dropped.unwrap_or_else(|| distinct_in_two_stages::at(context, block)))
            });
            let span = call.and_then(|(block, call)| context.site(block, call.span));
            let off = settings.is_off(TWO_STAGE_DISTINCT) && settings.engine() == Some(Engine::Tez);
            let finding = Finding::new(Severity::Medium, bytes, "count(DISTINCT) runs in a single task")
                .detail(format!("About {} rows ({}) go to one reducer.", text::compact(rows), text::bytes(bytes)));
            Some(finding.at(span).on(index).fix(rewrite).fix(off.then(|| context.switch_on(TWO_STAGE_DISTINCT))))
        };
    plan.of_kind(Kind::GroupBy).filter_map(finding).collect()
}
