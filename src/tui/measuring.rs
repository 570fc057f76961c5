//! Runs and probes. Each reads data, so each first shows what it will read.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::app::App;
use super::keys::Scope;
use super::lanes::LaneId;
use super::page::{Lines, Page};
use super::panes::Pane;
use super::theme::Role;
use crate::engine::commands::{Measure, RunProbe, SizeProbes};
use crate::engine::{failure_of, measurable, run_cost, run_warning};
use crate::evidence::Case;
use crate::evidence::probe::{Coverage, Probe, SizedProbe};
use crate::evidence::run::Method;
use crate::report;

impl App {
    /// The current case, once nothing stands in the way of running statements for it.
    pub fn runnable_case(&mut self) -> Result<Arc<Case>> {
        let case = self.planned_case()?;
        ensure!(
            !case.reads_temporary(),
            "this step was measured on temporary tables that are gone; F5 plans it without them"
        );
        Ok(case)
    }

    /// The same, for work that plans the script anew.
    pub fn planned_case(&mut self) -> Result<Arc<Case>> {
        ensure!(self.lanes.lane(LaneId::Runs)?.tasks.is_empty(), "something is running already; Ctrl+C cancels it");
        let case = self.case()?;
        ensure!(
            !case.script.is_empty(),
            "this plan came without its query; i edits, and the query can be pasted there"
        );
        ensure!(case.withheld.is_none(), "this case is redacted, so its query can't be run");
        self.ensure_planned().map(|()| case)
    }

    pub fn ensure_planned(&self) -> Result<()> {
        ensure!(
            self.query.viewed.is_none(),
            "this is an earlier revision; r puts it into the editor, and Esc goes back"
        );
        if let Some(problem) = self.query.problem.as_ref().filter(|_| !self.is_planned()) {
            anyhow::bail!("{}", problem.describe(self.query.editor.text()));
        }
        ensure!(self.is_planned() || self.may_plan_now(), "the edited text is being planned; try again in a moment");
        ensure!(self.is_planned(), "the edited text is not planned yet; F5 plans it");
        Ok(())
    }

    pub fn offer_run(&mut self, method: Method) -> Result<()> {
        let (case, revision) = (self.runnable_case()?, self.session.current);
        measurable(&case)?;
        let mut lines = vec![(
            "The SELECT runs once, and all but its first rows stay on the server. It reads:\n".to_owned(),
            Role::Text,
        )];
        lines.extend(run_cost(&case).into_iter().map(|line| (format!("  {line}"), Role::Text)));
        lines.extend(run_warning(&case, method).map(|warning| (format!("\n{warning}"), Role::High)));
        lines.extend(statement_of(
            if method == Method::Explain { "It runs EXPLAIN ANALYZE of" } else { "It runs" },
            &case,
        ));
        let scope = if method == Method::Explain { Scope::Consent } else { Scope::Confirm };
        self.overlay.show(Page::prose(format!("Get actual rows by {}?", method.describe()), lines).on_yes(
            scope,
            move |app| {
                app.focus(Pane::Time)?;
                app.measured = Some(revision);
                app.lanes.start(LaneId::Runs, "Running", Measure(case, method), move |app, run| {
                    // A run that is cancelled keeps what its job has shown.
                    (app.measured, app.following) = (None, None);
                    if let Some(failure) = run.as_ref().err().and_then(failure_of) {
                        app.note_failure(revision, failure);
                        return Ok(());
                    }
                    let mut run = run?;
                    app.keep_preview(&app.session.revisions[revision].case.clone(), std::mem::take(&mut run.preview));
                    app.session.case_mut(revision).failure = None;
                    app.say(report::text::run_summary(&run).remove(0));
                    app.session.case_mut(revision).run = Some(run);
                    app.refresh();
                    if app.focus == Pane::Time {
                        app.focus = Pane::Plan;
                    }
                    Ok(())
                })
            },
        ))
    }

    pub fn offer_probes(&mut self) -> Result<()> {
        self.runnable_case()?;
        let probes = self.findings.analysis.pending_probes();
        if probes.is_empty() {
            self.say(if self.findings.analysis.hot_keys.is_empty() {
                "The query has no join or GROUP BY key to count."
            } else {
                "Every key is counted already."
            });
            return self.focus(Pane::HotKeys);
        }
        let key_count = self.findings.analysis.key_probes.len();
        self.size_probes(probes, move |app, sized| {
            let mut lines = vec![(
                "Each of these is one query, under this query's own filters where it has any:\n".to_owned(),
                Role::Text,
            )];
            lines.extend(describe(&sized));
            let revision = app.session.current;
            app.overlay.show(Page::prose("Probe the data?", lines).on_yes(Scope::Confirm, move |app| {
                app.focus(if key_count > 0 { Pane::HotKeys } else { Pane::Findings })?;
                let count = sized.len();
                sized.into_iter().enumerate().try_for_each(|(index, sized)| {
                    app.probe(revision, sized, move |app| {
                        if index + 1 == count {
                            app.say("Probed.");
                        }
                        Ok(())
                    })
                })
            }))
        })
    }

    /// Calls `then` if the user is still looking at the same revision.
    pub fn size_probes(
        &mut self,
        probes: Vec<Probe>,
        then: impl FnOnce(&mut App, Vec<SizedProbe>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (case, revision) = (self.case()?, self.session.current);
        self.lanes.start(LaneId::Metadata, "Sizing the probes", SizeProbes(case, probes), move |app, sized| {
            if app.session.current == revision && !app.is_typing() { then(app, sized?) } else { Ok(()) }
        })
    }

    pub fn probe(
        &mut self,
        revision: usize,
        sized: SizedProbe,
        then: impl FnOnce(&mut App) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (case, label) = (self.session.revisions[revision].case.clone(), format!("Probing {}", sized.probe.purpose));
        self.lanes.start(LaneId::Runs, label, RunProbe(case, sized), move |app, result| {
            let result = result?;
            // The answer is about a table, so it holds for the revision that came since too.
            for index in std::collections::BTreeSet::from([revision, app.session.current]) {
                app.session.case_mut(index).probes.push(result.clone());
            }
            app.refresh();
            then(app)
        })
    }
}

/// What each reads, and then their statements.
pub fn describe(sized: &[SizedProbe]) -> Lines {
    let runs = sized
        .iter()
        .filter(|own| !matches!(own.coverage, Coverage::Absent(_)))
        .map(|own| format!("{};", own.sql))
        .collect::<Vec<_>>();
    let statements = if runs.is_empty() { Vec::new() } else { quoted("It runs", &runs.join("\n")) };
    sized.iter().map(|sized| (format!("  {}", sized.describe()), Role::Text)).chain(statements).collect()
}

pub fn quoted(opening: &str, sql: &str) -> Lines {
    vec![(format!("\n{opening}:"), Role::Text), (textwrap::indent(sql.trim(), "  ").trim_end().to_owned(), Role::Dim)]
}

/// The SELECT as the server gets it, after the settings that it runs under.
pub fn statement_of(opening: &str, case: &Case) -> Lines {
    let select = measurable(case).ok().or(case.statement().map(|own| own.sql.text));
    let sql = case.session_state().into_iter().chain(select).collect::<Vec<_>>().join(";\n");
    quoted(opening, &crate::secrets::without_values(&sql, &crate::secrets::values(&case.script, &case.variables)))
}
