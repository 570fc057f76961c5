use itertools::Itertools;

use super::{Context, Finding, Findings, Fix, Rule, Safety, Severity};
use crate::query::reshape::{and_also, remove_conjuncts};
use crate::syntax::ast::{Expr, Join};
use crate::syntax::token::squeeze;
use crate::text;

pub const RULE: Rule = Rule {
    name: "outer-join-filtered",
    summary: "A WHERE on the optional side turns an outer join into an inner one.",
    why: "Rows without a match have NULL there, fail the filter, and silently vanish. The author asked for an outer join to keep them.",
    seen: "A part of WHERE reads only the NULL-filled side, and can't hold for NULL. A bare IS NOT NULL is taken as meant. Size plays no part.",
    safe: "Changes rows: in ON, the filter limits the matches, and rows without one come back with NULLs. If they are not wanted, write an inner join.",
    check,
};

fn check(context: &Context) -> Findings {
    let sources = context
        .model
        .blocks
        .iter()
        .enumerate()
        .flat_map(|(index, block)| (0..block.select.sources().len()).map(move |source| (index, source)));
    sources.filter_map(|(block, source)| finding(context, block, source)).collect()
}

fn finding(context: &Context, index: usize, source: usize) -> Option<Finding> {
    let block = &context.model.blocks[index];
    let sources = block.select.sources();
    let rejects =
        |conjunct: &&Expr| block.sources_of(conjunct).is_some_and(|read| read == [source]) && conjunct.rejects_null();
    let filters = block.select.conjuncts().into_iter().filter(rejects).collect_vec();
    let first = filters.first().filter(|_| {
        block.is_null_supplied(source, None)
            && filters.iter().all(|filter| filter.unwrapped().operator() != Some("is not null"))
    })?;
    let join = match sources[source].join {
        Join::Left => Some(source),
        _ => (source + 1..sources.len()).find(|&later| sources[later].join == Join::Right),
    };
    let moved = || {
        let on = sources[join?].on.as_ref().filter(|_| block.view.is_none())?;
        let written = |filter: &&Expr| {
            context
                .written(filter.span)
                .map(|text| if filter.operator() == Some("or") { format!("({text})") } else { text.to_owned() })
        };
        let mut edits = and_also(block.text, on, &filters.iter().map(written).collect::<Option<Vec<_>>>()?);
        edits.extend(remove_conjuncts(block, &filters)?);
        context.edited(edits)
    };
    let alias = &sources[source].alias;
    let later_joins = sources[source + 1..].iter().filter(|later| matches!(later.join, Join::Inner | Join::Semi));
    let mut others = block.select.conjuncts().into_iter().chain(later_joins.flat_map(|later| later.conjuncts()));
    let also_rejects = others.find(|other| {
        other.rejects_null() && block.sources_of(other).is_some_and(|read| read.len() > 1 && read.contains(&source))
    });
    let note = match also_rejects.map(|other| text::clip(&squeeze(other.span.of(block.text)), 60)) {
        Some(other) => format!("Rows with no match in {alias} may still be lost, since {other} reads it too."),
        None => format!("Rows with no such match in {alias} come back, with NULL in its columns."),
    };
    let fix = Fix::edit("Move the filter into ON", Safety::ChangesRows, moved()).note(note);
    let detail = format!(
        "{} is never true for a row without a match, so those rows are lost.",
        text::clip(&squeeze(first.span.of(block.text)), 60)
    );
    let finding =
        Finding::new(Severity::Medium, 0, format!("the WHERE on {alias} turns its outer join into an inner one"));
    Some(finding.detail(detail).at(context.site(index, first.span)).fix(fix))
}
