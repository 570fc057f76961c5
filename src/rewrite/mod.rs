//! Changes to a query, as values. No IO.
//!
//! A rewrite looks at the algebra and gives a `Candidate` for every place where it applies: some edits, and what they
//! assume. It does not say how safe they are. The `gate` alone decides that, from the assumptions.
//! `docs/architecture.md` walks through adding one.

pub(crate) mod aggregates;
mod assumed;
#[cfg(test)]
mod dressed;
mod duplicate_checks;
mod facts;
mod gate;
pub mod guards;
mod hazards;
mod keyless;
mod law;
#[cfg(test)]
mod printed;
mod sizes;
#[cfg(test)]
pub mod spellings;
mod structural;
mod subject;
#[cfg(test)]
pub mod tests;
pub mod time_range;
mod trees;

// The registry: a file that is listed here, and submits its `REWRITE`, is found.
pub mod add_limit;
pub mod bracket_or;
pub mod cast_join_key;
pub mod costly_expression;
pub mod distinct_in_two_stages;
pub mod distinct_over_window;
pub mod distribute_by;
pub mod double_fanout;
pub mod drop_distinct;
pub mod early_outer_join;
pub mod exists_inequality;
pub mod first_row_by_window;
pub mod hidden_partition;
pub mod join_as_filter;
pub mod join_on_values;
pub mod late_aggregation;
pub mod late_distinct;
pub mod late_filter;
pub mod late_limit;
pub mod literal_bounds;
pub mod many_distincts;
pub mod membership_join;
pub mod needless_distinct;
mod needless_grouping;
mod needless_union;
pub mod newest_partition;
pub mod newest_partition_subquery;
pub mod not_exists;
pub mod or_join_to_union;
pub mod outer_join_filtered;
pub mod partition_bounds;
pub mod pivot_join;
pub mod range_frame;
pub mod range_join;
pub mod repeated_branch;
pub mod repeated_cte;
pub mod repeated_json;
pub mod repeated_subquery;
pub mod respell_date;
mod row_keys;
pub mod salt_join;
pub mod self_join;
pub mod settings;
pub mod sort_by;
pub mod steps;
pub mod unused_join;
pub mod window_to_join;

pub use assumed::{Assumed, TEST as TEST_COMMENT};
pub use gate::{Condition, Fix, Id, Safety};
use guards::Guard;
pub use hazards::Evaluators;
use itertools::Itertools;
use law::{Change, Outcome, Place};
pub use structural::Declined;
use structural::structural;
pub use subject::Subject;

use crate::evidence::Severity;
use crate::evidence::profile::Reach;
use crate::query::RelationId;
use crate::query::algebra::Attempt;
use crate::syntax::Span;
use crate::syntax::edit::Edit;

pub struct Rewrite {
    pub id: &'static str,
    /// Gives a candidate for every place where the rewrite applies.
    pub find: fn(&Subject) -> Vec<Candidate>,
    /// With a page, each candidate is a finding of its own, under the rewrite's id. Without one, a rule offers it where
    /// the evidence calls for it.
    pub page: Option<Page>,
}

/// What `hivetune rules` says of a finding.
pub struct Page {
    pub severity: Severity,
    pub summary: &'static str,
    pub why: &'static str,
    pub seen: &'static str,
    pub safe: &'static str,
}

inventory::collect!(&'static Rewrite);

pub fn all() -> impl Iterator<Item = &'static Rewrite> {
    inventory::iter::<&Rewrite>.into_iter().copied().sorted_by_key(|rewrite| rewrite.id)
}

#[derive(Debug, Clone)]
pub struct Candidate {
    pub id: &'static str,
    /// What it does, as an instruction: `Use NOT EXISTS`.
    pub title: String,
    pub edits: Edits,
    /// With none, the rows are the same for any data.
    pub assumes: Vec<Assumption>,
    /// How the rows change, or what else the user should know.
    pub note: Option<String>,
    /// It takes a decision that is a person's, such as to spend memory, so `tune` leaves it alone.
    pub manual: bool,
    /// Nothing shows that it would pay, so it is no finding. The search may try it.
    pub is_guess: bool,
    /// Nothing shows that what it has found is a mistake, so its finding is `low`.
    pub is_doubtful: bool,
    /// It changes what a step leaves for later ones, so only a proof of the whole script can judge it.
    pub is_across_steps: bool,
    /// It adds tests of partition columns, and nothing else.
    pub only_prunes: bool,
    /// What it acts on. With the id, it tells the same change in a later form of the query.
    pub node: String,
    /// The nodes of the candidates that it makes all at once. Such a one is for the search, and is no finding.
    pub parts: Vec<String>,
    /// A rewrite with a page says here what it has found.
    pub reason: Option<Reason>,
    pub reach: Reach,
}

#[derive(Debug, Clone)]
pub enum Edits {
    /// Their spans are those of the statement, as the algebra has them.
    OfStatement(Vec<Edit>),
    /// Their spans are those of the whole script.
    OfScript(Vec<Edit>),
    /// The change can't be made mechanically here, and so is advice.
    None,
}

#[derive(Debug, Clone)]
pub enum Assumption {
    /// Something that has to follow from the query itself. If it does not, the edits are not offered.
    Guard(Guard),
    /// A fact of the data, which a probe tests.
    Fact(Box<Condition>),
    /// A fact of the data for which we have no probe.
    Untested,
    /// The author meant other rows than the query gives.
    Intent,
}

#[derive(Debug, Clone)]
pub struct Reason {
    /// One line that says what is wrong, and where.
    pub message: String,
    pub detail: String,
    /// Its place in the statement.
    pub span: Option<Span>,
    /// The heaviest table that it concerns.
    pub table: Option<String>,
}

impl Rewrite {
    /// One candidate for each place.
    pub fn at_each_place(&self, subject: &Subject) -> Vec<Candidate> {
        (self.find)(subject).into_iter().filter(|candidate| candidate.parts.is_empty()).collect()
    }
}

impl Candidate {
    pub fn new(rewrite: &Rewrite, title: impl Into<String>, edits: Option<Vec<Edit>>) -> Candidate {
        let edits = edits.map_or(Edits::None, Edits::OfStatement);
        Candidate {
            id: rewrite.id,
            title: title.into(),
            edits,
            assumes: Vec::new(),
            note: None,
            manual: false,
            is_guess: false,
            is_doubtful: false,
            is_across_steps: false,
            only_prunes: false,
            node: String::new(),
            parts: Vec::new(),
            reason: None,
            reach: Reach::default(),
        }
    }

    pub fn assuming(mut self, assumption: impl Into<Assumption>) -> Candidate {
        self.assumes.push(assumption.into());
        self
    }

    pub fn assuming_all(mut self, assumptions: Vec<Assumption>) -> Candidate {
        self.assumes.extend(assumptions);
        self
    }

    /// The author is taken to mean other rows, and the note says which.
    pub fn changing_rows(self, how: impl Into<String>) -> Candidate {
        self.assuming(Assumption::Intent).note(how)
    }

    pub fn note(self, note: impl Into<String>) -> Candidate {
        Candidate { note: Some(note.into()), ..self }
    }

    pub fn manual(self) -> Candidate {
        Candidate { manual: true, ..self }
    }

    pub fn only_pruning(self) -> Candidate {
        Candidate { only_prunes: true, ..self }
    }

    pub fn because(self, message: impl Into<String>, detail: impl Into<String>, span: Option<Span>) -> Candidate {
        Candidate { reason: Some(Reason { message: message.into(), detail: detail.into(), span, table: None }), ..self }
    }

    /// Its finding weighs as much as the tables behind a relation.
    pub fn costing(mut self, subject: &Subject, relation: RelationId) -> Candidate {
        let table = subject.heaviest(subject.query.tables_under(relation));
        self.reason.iter_mut().for_each(|reason| reason.table = table.map(str::to_owned));
        Candidate { node: table.unwrap_or_default().to_owned(), ..self }
    }

    pub fn has_edits(&self) -> bool {
        !matches!(self.edits, Edits::None)
    }
}

impl From<Guard> for Assumption {
    fn from(guard: Guard) -> Assumption {
        Assumption::Guard(guard)
    }
}
