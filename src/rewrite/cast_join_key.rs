//! Joins text to an integer as integers.
//!
//! ```sql
//! ON f.code = d.id                   -- before
//! ON CAST(f.code AS bigint) = d.id   -- after
//! ```
//!
//! Without the cast Hive converts both sides to double. The two forms match the same rows if each text that is a number
//! at all is a whole one below 2^53, where doubles are still exact. A probe tests that. With larger numbers the cast
//! removes false matches, and with fractions it would add some.

use super::{Assumption, Candidate, Condition, Rewrite, Subject};
use crate::catalog::Column;
use crate::evidence::probe::Probe;
use crate::query::Scalar;
use crate::syntax::edit::Edit;
use crate::syntax::{Span, quote};

pub static REWRITE: Rewrite = Rewrite { id: "cast-join-key", find, page: None };
inventory::submit!(&REWRITE);

/// An equality that joins a text column to an integer column.
pub struct Mismatch<'a> {
    pub block: usize,
    pub span: Span,
    pub table: &'a str,
    pub text: &'a Column,
    pub number: &'a Column,
    /// How many of the texts are numbers past 2^53, once that is known.
    pub huge: i64,
    pub candidate: Candidate,
}

fn find(subject: &Subject) -> Vec<Candidate> {
    mismatches(subject).into_iter().map(|mismatch| mismatch.candidate).collect()
}

pub fn mismatches<'a>(subject: &Subject<'a>) -> Vec<Mismatch<'a>> {
    let mut found = Vec::new();
    for (index, block) in subject.query.blocks.iter().enumerate() {
        for equality in (1..block.inputs.len()).flat_map(|source| block.equalities(source)) {
            let sides = [(equality.left, equality.right), (equality.right, equality.left)];
            found.extend(
                sides
                    .into_iter()
                    .find_map(|(text, number)| mismatch(subject, index, equality.conjunct.span, text, number)),
            );
        }
    }
    found
}

fn mismatch<'a>(
    subject: &Subject<'a>,
    block: usize,
    span: Span,
    key: &Scalar<'a>,
    other: &Scalar<'a>,
) -> Option<Mismatch<'a>> {
    let (scan, text) = subject.base_column(block, key).filter(|(_, column)| column.data_type.is_text())?;
    let (_, number) = subject.base_column(block, other).filter(|(_, column)| column.data_type.is_integer())?;
    let (table, name) = (&subject.query.scans[scan].table, quote::name(&text.name));
    let (double, whole) = (format!("CAST({name} AS double)"), format!("CAST(CAST({name} AS bigint) AS double)"));
    let probe = Probe {
        purpose: format!("whether {name} holds whole numbers"),
        table: table.clone(),
        select: format!("sum(if({double} <=> {whole}, 0, 1)), sum(if(abs({double}) >= 9007199254740992D, 1, 0))"),
        ..Probe::default()
    };
    let result = subject.ask(&probe);
    let [fractions, huge] = [0, 1].map(|count| result.and_then(|result| result.number(count)).unwrap_or(0));
    let edits = vec![Edit::insert(key.span.start, "CAST("), Edit::insert(key.span.end, " AS bigint)")];
    let edits = subject.query.blocks[block].view.is_none().then_some(edits);
    let cast = Candidate::new(&REWRITE, format!("Cast {} to bigint", text.name), edits);
    let candidate = match (fractions, huge) {
        (0, 0) => cast.assuming(Assumption::Fact(
            Condition {
                fact: format!("each {} that is a number is a whole one below 2^53", text.name),
                probe,
                test: Probe::count(
                    table,
                    vec![format!("NOT ({double} <=> {whole}) OR abs({double}) >= 9007199254740992D")],
                ),
                held_on: result.map(|result| result.coverage.clone()),
            }
            .into(),
        )),
        (0, _) => cast.changing_rows("Rows that matched only because a double can't tell their ids apart are gone."),
        _ => Candidate::new(&REWRITE, format!("Store {} as a number", text.name), None).changing_rows(format!(
            "{fractions} of its values are not whole numbers, so a cast would change the matches."
        )),
    };
    Some(Mismatch { block, span, table, text, number, huge, candidate })
}
