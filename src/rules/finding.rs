//! What a rule reports, and what it offers.

use crate::evidence::Severity;
use itertools::Itertools;
use serde::Serialize;

use crate::evidence::probe::{Coverage, Probe};
use crate::syntax::Span;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Safety {
    SameRows,
    Conditional,
    ChangesRows,
    Maintenance,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
    /// The evidence, and what follows from it.
    pub detail: String,
    /// What it costs this query, as bytes that it makes Hive handle. For ranking only.
    pub cost: u64,
    pub table: Option<String>,
    /// In the script.
    pub span: Option<Span>,
    /// In the case's best plan.
    pub operator: Option<usize>,
    /// The best first.
    pub fixes: Vec<Fix>,
    /// What the job that loads the table must do, or the next load undoes the fix.
    pub load_job: Option<String>,
}

/// One rule's findings. Each fix holds the whole script, so in generated SQL their number needs a limit.
#[derive(Default)]
pub struct Findings(pub(super) Vec<Finding>);

const MOST_FINDINGS: usize = 30;

impl FromIterator<Finding> for Findings {
    fn from_iter<All: IntoIterator<Item = Finding>>(all: All) -> Findings {
        // A CTE that is used twice is seen twice.
        let mut distinct = all.into_iter().unique_by(|finding| (finding.message.clone(), finding.span));
        let mut first: Vec<Finding> = distinct.by_ref().take(MOST_FINDINGS).collect();
        if distinct.next().is_some() {
            let remark = format!(" Only the first {MOST_FINDINGS} findings of this rule are listed.");
            first.iter_mut().for_each(|finding| finding.detail += &remark);
        }
        Findings(first)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Fix {
    pub title: String,
    pub safety: Safety,
    /// The whole script after an edit. Advice and maintenance have none.
    pub script: Option<String>,
    /// What maintenance runs.
    pub statements: Vec<String>,
    pub condition: Option<Condition>,
    /// How the rows change, or why this is only advice.
    pub note: Option<String>,
    /// It takes a decision that is a person's, such as to spend memory, so `tune` leaves it alone.
    pub manual: bool,
}

/// The fact of the data on which a conditional fix rests.
#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub fact: String,
    pub probe: Probe,
    /// The rows on which the fact was seen to hold. `None` until the probe has run.
    pub held_on: Option<Coverage>,
}

impl Safety {
    pub fn name(self) -> &'static str {
        match self {
            Safety::SameRows => "same-rows",
            Safety::Conditional => "conditional",
            Safety::ChangesRows => "changes-rows",
            Safety::Maintenance => "maintenance",
        }
    }
}

impl Finding {
    /// The registry fills in the rule's name.
    pub fn new(severity: Severity, cost: u64, message: impl Into<String>) -> Finding {
        let (message, detail) = (message.into(), String::new());
        Finding {
            rule: "",
            severity,
            message,
            detail,
            cost,
            table: None,
            span: None,
            operator: None,
            fixes: Vec::new(),
            load_job: None,
        }
    }

    pub fn detail(self, detail: impl Into<String>) -> Finding {
        Finding { detail: detail.into(), ..self }
    }

    pub fn at(self, span: Option<Span>) -> Finding {
        Finding { span: span.or(self.span), ..self }
    }

    pub fn on(self, operator: impl Into<Option<usize>>) -> Finding {
        Finding { operator: operator.into().or(self.operator), ..self }
    }

    pub fn fix(mut self, fix: impl Into<Option<Fix>>) -> Finding {
        self.fixes.extend(fix.into());
        self
    }

    pub fn load_job(self, statements: impl Into<String>) -> Finding {
        Finding { load_job: Some(statements.into()), ..self }
    }
}

impl Fix {
    /// Without a script, where the edit can't be made safely, it is advice.
    pub fn edit(title: impl Into<String>, safety: Safety, script: Option<String>) -> Fix {
        Fix { title: title.into(), safety, script, statements: Vec::new(), condition: None, note: None, manual: false }
    }

    pub fn advice(title: impl Into<String>, safety: Safety) -> Fix {
        Fix::edit(title, safety, None)
    }

    pub fn maintenance(title: impl Into<String>, statements: Vec<String>) -> Fix {
        Fix { statements, ..Fix::advice(title, Safety::Maintenance) }
    }

    pub fn note(self, note: impl Into<String>) -> Fix {
        Fix { note: Some(note.into()), ..self }
    }

    /// `Fix (same-rows): …`
    pub fn describe(&self) -> String {
        format!("{} ({}): {}", if self.is_advice() { "Advice" } else { "Fix" }, self.safety.name(), self.title)
    }

    pub fn is_advice(&self) -> bool {
        self.script.is_none() && self.statements.is_empty()
    }

    /// The probe that has to run before this fix can be trusted.
    pub fn pending_probe(&self) -> Option<&Probe> {
        self.condition.as_ref().filter(|condition| condition.held_on.is_none()).map(|condition| &condition.probe)
    }

    pub fn statements_script(&self) -> String {
        self.statements.iter().map(|statement| format!("{statement};\n")).collect()
    }

    /// Its condition and note, as sentences.
    pub fn caveats(&self) -> Vec<String> {
        self.condition.iter().map(Condition::describe).chain(self.note.clone()).collect()
    }
}

impl Condition {
    pub fn describe(&self) -> String {
        let state = match &self.held_on {
            None => "Not tested yet.".to_owned(),
            Some(Coverage::Complete) => "That holds for every row now in the table.".to_owned(),
            Some(coverage) => format!("That holds on {}, which does not prove it.", coverage.describe()),
        };
        format!("The rows stay the same if {}. {state}", self.fact)
    }
}
