//! The keys that save, open and share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::app::{App, QUIT_QUESTION};
use super::keys::Scope;
use super::page::Page;
use super::panes::Pane;
use super::theme::Role;
use crate::engine::Source;
use crate::evidence::session::Session;
use crate::evidence::{Case, saved};
use crate::report::document::Style;
use crate::share::Export;
use crate::syntax::token::spelled;
use crate::{files, text};

fn path_of(answer: &str) -> Result<PathBuf> {
    ensure!(!answer.is_empty() && answer != "-", "no file was named");
    Ok(answer.strip_prefix("~/").zip(dirs::home_dir()).map_or(answer.into(), |(rest, home)| home.join(rest)))
}

impl App {
    pub fn save(&mut self) -> Result<()> {
        let write = |app: &mut App, path: PathBuf| {
            files::write_script(&path, app.query.editor.text())?;
            app.say(format!("Saved {}.", path.display()));
            app.storing.holds(app.query.editor.text().to_owned(), Some(path));
            // It would still call the script unsaved.
            app.overlay.page.take_if(|page| page.title == QUIT_QUESTION);
            Ok(())
        };
        match self.storing.file() {
            Some(path) => write(self, path),
            None => self.ask_path("Save the script as", "sql", write),
        }
    }

    /// Asks again before an existing file is replaced.
    pub fn ask_path(
        &mut self,
        label: &str,
        extension: &str,
        write: impl FnOnce(&mut App, PathBuf) -> Result<()> + 'static,
    ) -> Result<()> {
        let stem = Path::new(&self.query.source)
            .file_stem()
            .and_then(|stem| stem.to_str())
            .filter(|stem| !stem.starts_with('-'))
            .unwrap_or("query");
        self.overlay.ask_for_path(label, &format!("{stem}.{extension}"), |app, answer| match path_of(&answer)? {
            path if path.exists() => app.overlay.show(
                Page::prose("Replace the file?", vec![(format!("{answer} exists."), Role::Text)])
                    .on_yes(Scope::Consent, |app| write(app, path)),
            ),
            path => write(app, path),
        })
    }

    /// Types as much as all the files that fit have in common, and lists them.
    pub fn complete_path(&mut self) -> Result<()> {
        let Some(prompt) = &mut self.overlay.prompt else { return Ok(()) };
        let typed = prompt.input.lines().concat();
        let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |end| end + 1));
        let entries = std::fs::read_dir(path_of(folder).unwrap_or(".".into())).into_iter().flatten().flatten();
        let name = |entry: std::fs::DirEntry| {
            Some(entry.file_name().into_string().ok()? + if entry.path().is_dir() { "/" } else { "" })
        };
        let fits = |name: &String| name.starts_with(start) && (!name.starts_with('.') || !start.is_empty());
        let names = entries.filter_map(name).filter(fits).sorted().collect_vec();
        let shared = names.first().zip(names.last()).map(|(first, last)| {
            first.chars().zip(last.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect::<String>()
        });
        prompt.input.move_cursor(tui_textarea::CursorMove::End);
        prompt.input.insert_str(text::one_line(shared.as_deref().map_or("", |shared| &shared[start.len()..])));
        prompt.choices = match names.len() {
            0 => vec!["No file starts like that.".to_owned()],
            1 => Vec::new(),
            _ => names,
        };
        Ok(())
    }

    pub fn ask_case_path(&mut self) -> Result<()> {
        self.ask_path("Save the case as", "case.json", |app, path| {
            app.storing.export.save_case(&path, &app.session, &app.findings.options)?;
            app.say(format!("Saved {}; `hivetune open` restores it.", path.display()));
            Ok(())
        })
    }

    pub fn ask_report_path(&mut self) -> Result<()> {
        self.case()?;
        self.ask_path("Write the report to (.md or .html)", "md", |app, path| {
            let is_html = path.extension().is_some_and(|extension| extension == "html" || extension == "htm");
            app.storing.export.save_report(
                &path,
                &app.session,
                &app.findings.options,
                if is_html { Style::Html } else { Style::Markdown },
            )?;
            app.say(format!("Wrote {}.", path.display()));
            Ok(())
        })
    }

    pub fn toggle_sharing(&mut self) -> Result<()> {
        self.ensure_own()?;
        self.storing.finish_saving()?;
        if let Some(path) = self.storing.shared.take() {
            self.say("No longer shared.");
            return Ok(std::fs::remove_file(path)?);
        }
        let path = std::env::temp_dir().join(format!("hivetune-{:08x}.case.json", fastrand::u32(..)));
        let command = format!("hivetune open --follow {}", path.display());
        let seen = if self.storing.export.redact {
            "without its literals and key values"
        } else {
            "with its literals and key values"
        };
        let text = format!(
            "Every user of this host can then read the session, {seen}, until you press L again or quit. They run:\n\n  {command}"
        );
        self.overlay.show(Page::prose("Share the session live?", vec![(text, Role::Text)]).on_yes(
            Scope::Consent,
            move |app| {
                Export { share: true, ..app.storing.export }.save_case(&path, &app.session, &app.findings.options)?;
                app.storing.shared = Some(path);
                app.say(format!("Shared: {command}"));
                Ok(())
            },
        ))
    }

    pub fn ask_open(&mut self) -> Result<()> {
        self.ensure_own()?;
        self.overlay.ask_for_path("Open", "", |app, answer| {
            let path = path_of(&answer)?;
            let text = files::read_saved(&path)?;
            if Session::is_case_file(&text) {
                let session = Session::from_json(&text)?;
                let question = vec![(
                    "The case file takes the place of this session's revisions. C saves them first.".to_owned(),
                    Role::Text,
                )];
                let open = |app: &mut App| {
                    app.storing.holds(session.draft.clone(), None);
                    app.take_up(session)
                };
                return if app.has_work() {
                    app.overlay.show(Page::prose("Leave this session?", question).on_yes(Scope::Consent, open))
                } else {
                    open(app)
                };
            }
            if saved::is_output(&text) {
                return app.add_saved(&answer, &text);
            }
            let Source { text, was_pasted, .. } = Source::read(&path)?;
            app.set_text(&text)?;
            app.query.editor.go_to(0);
            app.planning.opened_after =
                app.session.case().filter(|case| !case.script.is_empty()).map(|_| app.session.current);
            app.query.source = answer;
            app.storing.holds(text, Some(path).filter(|_| !was_pasted));
            Ok(())
        })
    }

    /// A log is about the query on the screen, unless it names another statement.
    fn add_failures(&mut self, source: &str, cases: Vec<Case>) -> Result<()> {
        let shown = self
            .session
            .case()
            .filter(|_| self.is_planned())
            .and_then(|case| case.statement())
            .map(|own| spelled(&own.sql.text));
        let is_shown = |case: &&Case| {
            shown.as_ref().is_some_and(|shown| case.script.is_empty() || spelled(&case.script) == *shown)
        };
        let own = cases.iter().find(is_shown);
        let failure = own.or(cases.last()).and_then(|case| case.failure.clone()).context("the log holds no failure")?;
        if own.is_none() {
            cases.into_iter().for_each(|case| self.session.add(source, "log", false, case));
            if self.query.editor.text().trim().is_empty() {
                self.set_text(&self.case()?.script)?;
            }
        }
        self.focus = Pane::Findings;
        self.note_failure(self.session.current, failure);
        Ok(())
    }

    pub fn add_saved(&mut self, source: &str, text: &str) -> Result<()> {
        let cases = saved::read(text)?;
        if cases.iter().all(|case| case.plan.operators.is_empty() && case.failure.is_some()) {
            return self.add_failures(source, cases);
        }
        self.say(format!(
            "Read {} from the {source} text; the query is as it was.",
            text::counted(cases.len() as u64, "plan")
        ));
        cases.into_iter().for_each(|case| self.session.add(source, "saved output", false, case));
        self.planning.due = None;
        self.show_revision();
        self.focus(Pane::Plan)
    }
}
