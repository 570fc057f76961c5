use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::evidence::hot_keys::{HotKeys, HotValue};
use crate::query::reshape::{and_also, fresh_name, has_lateral_view, spell_out_stars, wrap_source};
use crate::query::{Key, Role};
use crate::syntax::ast::{Join, Kind};
use crate::syntax::quote;
use crate::syntax::token::{significant, squeeze};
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

const SALTS: usize = 16;

fn check(context: &Context) -> Findings {
    if context.model.blocks.is_empty() {
        let probed = crate::evidence::hot_keys::probes(context.case, context.model)
            .into_iter()
            .filter_map(|key| key.result(context.case));
        return probed.filter_map(|keys| finding(context, &keys, None)).collect();
    }
    let keys = context.model.keys.iter().filter(|key| key.direct && key.role != Role::Group);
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
        .flat_map(|(index, join)| (0..join.inputs.len()).map(move |side| (index, side)));
    sides.into_iter().find(|&(index, side)| {
        let planned = context.names.keys(&plan.operators[index], side);
        let mentions = |column: &String| planned.iter().any(|key| significant(&key.text).any(|token| token.is(column)));
        let same_width = keys.values.first().is_some_and(|value| value.parts.len() == planned.len());
        same_width
            && columns.iter().filter(|column| table.column(column).is_some()).all(mentions)
            && plan.tables_behind(plan.operators[index].inputs[side]).contains(&keys.table)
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
    let script = key.and_then(|key| salt(context, key, &hot));
    let mut fix = Fix::edit(format!("Spread the hot rows over {SALTS} tasks with a salt"), Safety::SameRows, script);
    fix.note = fix.is_advice().then(|| {
        "This join can't be salted mechanically. Join the hot value in a UNION ALL branch of its own.".to_owned()
    });
    let settings = &context.case.settings;
    if !fix.is_advice() && ["mapred.reduce.tasks", "mapreduce.job.reduces"].iter().any(|key| settings.is(key, "1")) {
        fix = fix.note("It gains nothing while the number of reducers is set to 1: change that first.");
    }
    if settings.is("hive.auto.convert.join", "false") {
        detail += " Map joins, under which it would do no harm, are switched off by hive.auto.convert.join.";
    }
    let setting = (context.case.settings.is("hive.execution.engine", "mr") && !keeps_null)
        .then(|| context.set("hive.optimize.skewjoin", "true"));
    let finding = context.about(
        &keys.table,
        severity,
        (context.plan.operators[context.plan.operators[join].inputs[side]].bytes()?.min(weight) as f64 * top.share)
            as u64,
        message,
    );
    Some(
        finding.detail(detail).at(key.and_then(|key| context.site(key.block, key.span))).on(join).fix(fix).fix(setting),
    )
}

/// How grave a hot value is, and a sentence if it is a sentinel.
pub(super) fn weigh(value: &HotValue) -> (Severity, &'static str) {
    let sentinel = if value.is_sentinel() { " The value looks like a stand-in for \"none\"." } else { "" };
    (if value.share >= 0.3 { Severity::High } else { Severity::Medium }, sentinel)
}

fn salt(context: &Context, key: &Key, hot: &[&HotValue]) -> Option<String> {
    let Role::Join { source: joined, joined_side } = key.role else { return None };
    let block = &context.model.blocks[key.block];
    let sources = block.select.sources();
    let [equality] = <[_; 1]>::try_from(block.equalities(joined)).ok()?;
    let on = sources[joined].on.as_ref().filter(|on| on.span.end >= equality.conjunct.span.end)?;
    let (hot_key, cold_key) =
        if joined_side { (equality.right, equality.left) } else { (equality.left, equality.right) };
    let (&[hot_source], &[cold]) = (block.sources_of(hot_key)?.as_slice(), block.sources_of(cold_key)?.as_slice())
    else {
        return None;
    };
    let ((_, hot_column), (_, cold_column)) =
        (context.base_column(key.block, hot_key)?, context.base_column(key.block, cold_key)?);
    let values: Vec<String> =
        hot.iter().filter_map(|value| Some(quote::literal(&value.value()?, &hot_column.data_type))).collect();
    // Copies of a row that find no partner must vanish, and must not pass through an earlier join.
    let copies_vanish = match sources[joined].join {
        Join::Inner => true,
        Join::Left | Join::Semi | Join::Anti => cold == joined,
        Join::Right => cold != joined,
        Join::Full => false,
    };
    let comparable =
        (hot_column.is_integer() && cold_column.is_integer()) || hot_column.data_type == cold_column.data_type;
    let plain = equality.conjunct.unwrapped().operator() == Some("=")
        && !has_lateral_view(block.select)
        && context.model.is_editable_once(key.block);
    if !plain || !comparable || (cold != joined && joined != 1) || (!values.is_empty() && !copies_vanish) {
        return None;
    }
    let (salt, hot_text) = (fresh_name(block.text, "salt"), squeeze(context.written(hot_key.span)?));
    let listed = values.join(", ");
    let mut tests = Vec::from_iter((!values.is_empty()).then(|| format!("{hot_text} IN ({listed})")));
    tests.extend((values.len() < hot.len()).then(|| format!("{hot_text} IS NULL")));
    let copies = match values.is_empty() {
        true => "array(0)".to_owned(),
        false => format!(
            "if(r.{} IN ({listed}), array({}), array(0))",
            quote::name(cold_key.column()?),
            (0..SALTS).join(",")
        ),
    };
    let hot_alias = quote::name(&sources[hot_source].alias);
    let spread = spreading_columns(block, hot_source, hot_key.column()?)
        .iter()
        .map(|column| format!("{hot_alias}.{}", quote::name(column)))
        .join(", ");
    let condition = format!(
        "{}.{salt} = if({}, pmod(hash({spread}), {SALTS}), 0)",
        quote::name(&sources[cold].alias),
        tests.join(" OR ")
    );
    let mut edits = wrap_source(
        block,
        cold,
        &format!("(SELECT r.*, s.{salt} FROM "),
        &format!(" r LATERAL VIEW explode({copies}) s AS {salt})"),
    );
    edits.extend(and_also(block.text, on, &[condition]).into_iter().chain(spell_out_stars(block, cold)?));
    context.edited(edits).filter(|_| !spread.is_empty() && !block.inputs[cold].columns.contains(&salt))
}

/// Columns that the query reads anyway, so the salt adds no IO; else the source's first.
fn spreading_columns<'a>(block: &'a crate::query::Block, source: usize, key: &str) -> Vec<&'a String> {
    let columns = &block.inputs[source].columns;
    let used = block.select.exprs().filter_map(|expr| match &expr.kind {
        Kind::Name(parts) => {
            block.resolve(parts).filter(|(slot, _)| slot.source == source).map(|(slot, _)| &columns[slot.column])
        }
        _ => None,
    });
    let used: Vec<&String> = used.filter(|column| *column != key).unique().take(3).collect();
    if used.is_empty() { columns.iter().filter(|column| *column != key).take(2).collect() } else { used }
}
