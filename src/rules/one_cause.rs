//! One cause is one finding: the one that names it best.

use itertools::Itertools;

use super::{Finding, harmful_setting};
use crate::rewrite::settings;

#[derive(Clone, Copy)]
enum Same {
    /// Their places overlap, or the second has none.
    Place,
    Table,
    Query,
}

/// The first rule says all that the second would.
const SUPERSEDES: [(&str, &str, Same); 13] = [
    ("late-distinct", "late-aggregation", Same::Table),
    ("late-distinct", "double-fanout", Same::Table),
    ("staging-sort", "global-order-by", Same::Place),
    ("too-few-reducers", "harmful-setting", Same::Place),
    ("unquoted-date", "partition-filter-unprunable", Same::Place),
    ("unquoted-date", "cbo-skipped", Same::Query),
    ("null-comparison", "partition-filter-unprunable", Same::Query),
    ("null-comparison", "outer-join-filtered", Same::Place),
    ("join-grain", "partition-filter-missing", Same::Table),
    ("partition-pruning-runtime", "partition-filter-missing", Same::Place),
    ("join-grain", "join-fanout", Same::Place),
    ("join-without-condition", "cross-product", Same::Place),
    ("epoch-unit", "partition-filter-derived", Same::Place),
];

pub(super) fn without_echoes(mut findings: Vec<Finding>) -> Vec<Finding> {
    // A rule that mends a setting tells its harm better, and takes over the place of its SET line.
    let lines = findings.iter().positions(|own| own.rule == harmful_setting::RULE.name).rev().collect_vec();
    for line in lines {
        let key = findings[line].message.strip_prefix("SET ").and_then(|rest| rest.split_once('='));
        let Some(title) = key.map(|(key, _)| format!("Set {key}=")) else { continue };
        let mends_it = |own: &Finding| {
            let fix = own.fixes.first().filter(|_| own.span.is_none());
            fix.is_some_and(|fix| fix.rewrite == Some(settings::REWRITE.id) && fix.title.starts_with(&title))
        };
        if let Some(better) = findings.iter().position(mends_it) {
            findings[better].span = findings[line].span;
            findings[better].severity = findings[better].severity.max(findings[line].severity);
            findings.remove(line);
        }
    }
    let echoes = findings.iter().map(|own| findings.iter().any(|other| supersedes(other, own))).collect_vec();
    findings.into_iter().zip(echoes).filter(|(_, is_echo)| !is_echo).map(|(finding, _)| finding).collect()
}

fn supersedes(first: &Finding, second: &Finding) -> bool {
    let is_near = |nearness: Same| match (nearness, first.span, second.span) {
        (Same::Query, ..) => true,
        (Same::Table, ..) => first.table == second.table,
        (Same::Place, Some(one), Some(other)) => one.start < other.end && other.start < one.end,
        (Same::Place, _, place) => place.is_none(),
    };
    SUPERSEDES.iter().any(|&(one, other, nearness)| (one, other) == (first.rule, second.rule) && is_near(nearness))
}
