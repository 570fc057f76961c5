//! Removes the ORDER BY of a step that fills a staging table. A table has no order, but a reader may count on one all the same.

use super::{Within, across, order_is_read};
use crate::evidence::Severity;
use crate::rewrite::{Candidate, Page, Rewrite};
use crate::syntax::Span;
use crate::syntax::edit::Edit;

pub static REWRITE: Rewrite = Rewrite {
    id: "staging-sort",
    find: |subject| across(subject, find),
    page: Some(Page {
        severity: Severity::Medium,
        summary: "A step sorts the rows of a staging table.",
        why: "The sort runs in a single task, and the next step reads the table in any order.",
        seen: "The step has an ORDER BY without a LIMIT, and later steps read its table.",
        safe: "Same rows. It is left alone if a reader of it, or of a table made from it, depends on the order in which rows arrive, as `collect_list` does.",
    }),
};
inventory::submit!(&REWRITE);

fn find(within: Within) -> Option<Candidate> {
    let staging = within.staging().filter(|own| own.branch.query.limit.is_none())?;
    let (order, statement) = (staging.branch.query.order_by.as_ref()?.span, within.statement(within.own));
    (!order_is_read(within.subject)).then_some(())?;
    let removal = Edit::replace(Span::new(statement.sql.text[..order.start].trim_end().len(), order.end), "");
    let edits = within.subject.edits_in(statement, [removal]);
    let candidate = within.candidate(&REWRITE, format!("Fill {} without ORDER BY", staging.name), edits).because(
        format!("{} is sorted for nothing", staging.life.name),
        format!("One task sorts all its rows, and it is read at {} in any order.", within.lines(&staging.readers)),
        Some(order),
    );
    Some(staging.changed(candidate, "keeps its rows, but not in one sorted file"))
}
