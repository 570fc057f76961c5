use super::{Context, Finding, Findings, Rule, Severity};
use crate::evidence::hot_keys::{HotKeys, HotValue};
use crate::evidence::settings::{Engine, MAP_JOINS, REDUCE_TASKS, REDUCERS, SKEW_JOINS};
use crate::query::Key;
use crate::rewrite::salt_join;
use crate::syntax::quote;
use crate::syntax::token::significant;
use crate::text;

pub const RULE: Rule = Rule {
    name: "join-skew",
    summary: "One key value sends a large share of the rows to one task of a shuffle join.",
    why: "All rows with one key go to one reducer, which runs on after the others are done. Under a map join the same values do no harm.",
    seen: "The hot-key probe finds a value with at least 5% of the rows and ten times a typical value's, and the plan shuffles by \
        that key. NULL counts only where an outer join keeps it.",
    safe: "Same rows: hot rows get a salt computed from their own columns, and the other side's rows for that value are repeated \
        once per salt, so a sentinel that has a match keeps it. Where the join would keep unmatched copies, as a FULL JOIN \
        does, only NULL is salted. `hive.optimize.skewjoin` is offered on MapReduce only; Tez ignores it.",
    check,
};

fn check(context: &Context) -> Findings {
    if context.query.blocks.is_empty() {
        let probed = crate::evidence::hot_keys::probes(context.case, context.query)
            .into_iter()
            .filter_map(|key| key.result(context.case));
        return probed.filter_map(|keys| finding(context, &keys, None)).collect();
    }
    let keys = context.query.keys.iter().filter(|key| key.direct && key.role.is_join());
    keys.filter_map(|key| finding(context, &context.hot_keys(key)?, Some(key))).collect()
}

/// The shuffle join, and its side, that is keyed by these columns of this table.
fn shuffle_by(context: &Context, keys: &HotKeys) -> Option<(usize, usize)> {
    let plan = context.plan;
    let columns: Vec<String> = significant(&keys.key).map(|token| quote::bare(token.text)).collect();
    let table = context.case.tables.get(&keys.table)?;
    let sides = plan
        .indexed()
        .filter(|(_, join)| plan.is_shuffle_join(join))
        .flat_map(|(index, join)| (0..plan.sides(join).len()).map(move |side| (index, side)));
    sides.into_iter().find(|&(index, side)| {
        let planned = context.names.keys(&plan.operators[index], side);
        let mentions = |column: &String| planned.iter().any(|key| key.mentions(column));
        let same_width = keys.values.first().is_some_and(|value| value.parts.len() == planned.len());
        same_width
            && columns.iter().filter(|column| table.column(column).is_some()).all(mentions)
            && plan.sides(&plan.operators[index])[side]
                .iter()
                .any(|&input| plan.tables_behind(input).contains(&keys.table))
    })
}

fn finding(context: &Context, keys: &HotKeys, key: Option<&Key>) -> Option<Finding> {
    let (join, side) = shuffle_by(context, keys)?;
    let keeps_null = context.plan.operators[join].preserves(side);
    let hot: Vec<&HotValue> = keys
        .values
        .iter()
        .filter(|value| value.hot && (keeps_null || value.parts.iter().all(Option::is_some)))
        .collect();
    let (top, weight) = (hot.first()?, context.weight_of(&keys.table));
    if !context.matters(weight) {
        return None;
    }
    let message =
        format!("{} = {} holds {} of the rows of {}", keys.key, top.display(), text::percent(top.share), keys.table);
    let (severity, sentinel) = weigh(top);
    let mut detail = format!(
        "{} reach one task of a shuffle join (counted on {}).{sentinel}",
        text::counted(top.rows, "row"),
        keys.coverage.describe()
    );
    let mut fix = context.offer(salt_join::at(context, key, &hot));
    fix.note = fix.is_advice().then(|| {
        "This join can't be salted mechanically. Join the hot value in a UNION ALL branch of its own.".to_owned()
    });
    let settings = &context.case.settings;
    if !fix.is_advice() && [REDUCE_TASKS, REDUCERS].iter().any(|&limit| settings.number(limit) == Some(1)) {
        fix = fix.note("It gains nothing while the number of reducers is set to 1: change that first.");
    }
    if settings.is_off(MAP_JOINS) {
        detail += " Map joins, under which it would do no harm, are switched off by hive.auto.convert.join.";
    }
    let setting = (settings.engine() == Some(Engine::MapReduce) && !keeps_null).then(|| context.switch_on(SKEW_JOINS));
    let shuffled = context.plan.sized_side(&context.plan.sides(&context.plan.operators[join])[side])?.bytes()?;
    let finding = context.about(&keys.table, severity, (shuffled.min(weight) as f64 * top.share) as u64, message);
    Some(
        finding.detail(detail).at(key.and_then(|key| context.site(key.block, key.span))).on(join).fix(fix).fix(setting),
    )
}

/// How grave a hot value is, and a sentence if it is a sentinel.
pub(super) fn weigh(value: &HotValue) -> (Severity, &'static str) {
    let sentinel = if value.is_sentinel() { " The value looks like a stand-in for \"none\"." } else { "" };
    (if value.share >= 0.3 { Severity::High } else { Severity::Medium }, sentinel)
}
