//! Reads once the rows of a table that several steps pick by the same conditions. The steps keep those conditions.

use itertools::Itertools;

use super::repeated_work::{REWRITE, fresh, made_before};
use super::{Condition, Within, determinism};
use crate::catalog::{Column, Format};
use crate::flow::format_keeps;
use crate::query::Determinism;
use crate::rewrite::Candidate;
use crate::rewrite::guards::Guard;
use crate::syntax::ast::qualified;
use crate::syntax::edit::Edit;
use crate::syntax::{layout, quote};
use crate::text::unqualified;

/// Without a condition in common, two scans are too usual to mention.
const MANY_SCANS: usize = 3;

pub(super) fn find(within: Within) -> Vec<Candidate> {
    let body = &within.step().body;
    let weight = |table: &String| within.subject.weight_of(table);
    let heaviest = body.text.tables(&body.database).map(|table| weight(&table)).max();
    let large = body.text.tables(&body.database).filter(|table| Some(weight(table)) == heaviest);
    large.filter_map(|table| of_table(within, &table)).collect()
}

fn of_table(within: Within, table: &str) -> Option<Candidate> {
    let stored = within.subject.case.surroundings.as_ref()?.tables.get(table).filter(|own| !own.is_view())?;
    let reads = |step: &crate::flow::Step| {
        step.body.text.tables(&step.body.database).any(|own| own == table) && !step.body.inputs.contains_key(table)
    };
    let readers = within
        .flow
        .queries()
        .filter(|(_, step)| reads(step) && !step.changes.iter().any(|own| own == table))
        .map(|(own, _)| own)
        .collect_vec();
    (readers.get(1) == Some(&within.own)).then_some(())?;
    let mut shared = Condition::shared(within, table, &readers)?;
    shared.retain(|own| within.means_the_same(&own.text(), readers[0], readers[readers.len() - 1]));
    let message = format!("{table} is scanned at {}", within.lines(&readers));
    // A copy of whole partitions would be no smaller than they are.
    if shared.iter().all(|own| own.columns.iter().all(|column| stored.is_partition_column(column))) {
        let candidate =
            within.candidate(&REWRITE, "Fill their tables from one scan, by FROM … INSERT … INSERT …".to_owned(), None);
        let all_write = readers.iter().all(|&reader| !within.flow.steps[reader].writes().is_empty());
        let is_partly_read = stored.is_partitioned() && shared.is_empty();
        return (readers.len() >= MANY_SCANS && all_write && !is_partly_read)
            .then(|| candidate.because(message, "A multi-insert reads it once for all of them.", None));
    }
    let name = fresh(within, &format!("{}_picked", unqualified(table)));
    let (mut edits, mut is_read_whole, mut written) = (Vec::<Option<Edit>>::new(), false, None);
    for &reader in &readers {
        let (body, sql) = (&within.flow.steps[reader].body, &within.statement(reader).sql);
        let parts = body.text.parts();
        for reference in parts
            .tables()
            .filter(|own| qualified(own.name, &body.database) == table)
            .unique_by(|own| own.source.relation_span)
        {
            let edit = reference.replaced(&sql.text, &quote::name(&name));
            let place = sql.to_script(edit.span).filter(|_| !body.text.words.iter().any(|word| word.contains("__")));
            is_read_whole |= reference.is_read_whole();
            written = written.or(place.map(|own| own.of(within.subject.text)));
            edits.push(
                place
                    .filter(|own| Some(own.of(within.subject.text)) == written)
                    .map(|own| Edit::replace(own, edit.text)),
            );
        }
    }
    let is_named = |name: &str| readers.iter().any(|&reader| within.flow.steps[reader].body.text.words.contains(name));
    let columns = stored.all_columns().filter(|own| is_named(&own.name)).map(|own| quote::name(&own.name)).join(", ");
    let filter = layout::all_of(&shared.iter().map(Condition::text).collect_vec());
    let select = format!("SELECT {}\nFROM {}\nWHERE {filter}", if is_read_whole { "*" } else { &columns }, written?);
    edits.push(made_before(within, readers[0], &name, &select));
    let is_kept = |own: &Column| format_keeps("orc", &own.data_type) || stored.format() == Format::Orc;
    let (first, last) = (readers[0], readers[readers.len() - 1]);
    let is_copied = stored.all_columns().filter(|own| is_read_whole || is_named(&own.name)).all(is_kept)
        && within.means_the_same(&select, first, last)
        && readers
            .iter()
            .all(|&reader| within.bound(reader, |own| Some(determinism(own))) == Some(Determinism::Certain));
    let detail = format!("Each keeps only the rows where {}.", crate::text::clip(&layout::on_one_line(&filter), 60));
    Some(
        within
            .candidate(&REWRITE, format!("Pick those rows once, into {name}"), edits.into_iter().collect())
            .assuming(Guard { holds: is_copied, otherwise: "a copy of the rows could differ from the table's" })
            .because(message, detail, None),
    )
}
