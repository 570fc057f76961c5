use super::count_distinct::two_stages;
use super::join_skew::weigh;
use super::{Context, Finding, Findings, Fix, Rule, Safety};
use crate::plan::Kind;
use crate::plan::names::without_types;
use crate::query::{Key, Role};
use crate::syntax::ast::Expr;
use crate::text;

pub const RULE: Rule = Rule {
    name: "group-skew",
    summary: "One key value sends a large share of the rows to one task of a GROUP BY.",
    why: "Map-side aggregation makes a hot key harmless. Without it, or under DISTINCT or collect_list, which it can't shrink, one reducer gets all of that key's rows.",
    seen: "The hot-key probe finds a value with at least 5% of the rows and ten times a typical value's, and the plan shuffles those rows unreduced.",
    safe: "Same rows: map-side aggregation, or a first stage that groups by the key and the counted value.",
    check,
};

const SETTING: &str = "hive.map.aggr";

fn check(context: &Context) -> Findings {
    context
        .model
        .keys
        .iter()
        .filter(|key| key.direct && key.role == Role::Group)
        .filter_map(|key| finding(context, key))
        .collect()
}

fn finding(context: &Context, key: &Key) -> Option<Finding> {
    let (keys, plan) = (context.hot_keys(key)?, context.plan);
    let (top, weight) = (keys.values.first().filter(|top| top.hot)?, context.weight_of(&keys.table));
    let calls = || context.model.blocks[key.block].select.exprs().filter(|expr| expr.is_aggregate());
    let by_key = |(index, group): &(usize, &crate::plan::Operator)| {
        let shuffle =
            group.inputs.first().map(|&input| &plan.operators[input]).filter(|input| input.kind() == Kind::ReduceSink);
        shuffle.is_some_and(|shuffle| {
            without_types(shuffle.text("Map-reduce partition columns").unwrap_or_default()).len() == key.parts.len()
        }) && plan.tables_behind(*index).contains(&keys.table)
    };
    let reducers: Vec<_> = plan.of_kind(Kind::GroupBy).filter(by_key).collect();
    let counts_distinct =
        reducers.iter().find(|(_, group)| group.list("aggregations").iter().any(|call| call.contains("DISTINCT")));
    let (operator, cause, fix) = match counts_distinct.filter(|_| calls().any(Expr::is_distinct)) {
        Some((index, _)) => (*index, "DISTINCT needs each of its values there.", two_stages(context, key.block)),
        None if context.case.settings.is(SETTING, "false") => {
            (reducers.first()?.0, "Map-side aggregation is off.", context.set(SETTING, "true"))
        }
        None if calls().any(|call| call.function() == Some("collect_list")) => (
            reducers.first()?.0,
            "collect_list keeps them all, in one task's memory.",
            Fix::advice("Leave the hot value out, or handle it in a query of its own", Safety::ChangesRows),
        ),
        None => return None,
    };
    let message = format!(
        "{} = {} holds {} of the rows grouped from {}",
        keys.key,
        top.display(),
        text::percent(top.share),
        keys.table
    );
    let (severity, sentinel) = weigh(top);
    let detail = format!(
        "{} reach one task (counted on {}). {cause}{sentinel}",
        text::counted(top.rows, "row"),
        keys.coverage.describe()
    );
    let finding = context.about(&keys.table, severity, (weight as f64 * top.share) as u64, message);
    context.matters(weight).then(|| finding.detail(detail).at(context.site(key.block, key.span)).on(operator).fix(fix))
}
