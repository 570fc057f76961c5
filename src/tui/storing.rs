//! Keeps the workbench and its files in step, unasked: the copies that it writes, and the file that it follows.

use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc::UnboundedSender;

use super::app::App;
use super::file_watch::FileWatch;
use super::keys::Scope;
use super::lanes::Reply;
use super::page::Page;
use super::panes::Pane;
use super::recovery::Slot;
use super::theme::Role;
use crate::evidence::session::Session;
use crate::screens::Start;
use crate::share::Export;
use crate::share::credentials;
use crate::{files, text};

const SAVE_DELAY: Duration = Duration::from_millis(500);

pub struct Storing {
    /// The script's file, or the case file that is followed.
    pub watch: Option<FileWatch>,
    replies: UnboundedSender<Reply>,
    /// The script as it is on disk, or as it was given.
    pub saved_text: String,
    pub shared: Option<PathBuf>,
    following: bool,
    save_case: Option<PathBuf>,
    pub export: Export,
    save_due: Option<Instant>,
    saving: Option<JoinHandle<Result<()>>>,
    slot: Option<Slot>,
    /// What the session held when it was opened.
    opened: Session,
}

impl Storing {
    pub fn new(start: &Start, replies: UnboundedSender<Reply>) -> Storing {
        Storing {
            watch: start.follow.clone().or(start.file.clone()).map(|path| FileWatch::new(path, replies.clone())),
            replies,
            saved_text: start.session.draft.clone(),
            shared: None,
            following: start.follow.is_some(),
            save_case: start.save_case.clone(),
            export: start.export,
            save_due: None,
            saving: None,
            slot: None,
            opened: start.session.clone(),
        }
    }

    pub fn is_following(&self) -> bool {
        self.following
    }

    /// The file that the script is saved in.
    pub fn file(&self) -> Option<PathBuf> {
        self.watch.as_ref().filter(|_| !self.following).map(|watch| watch.path.clone())
    }

    /// The script as it was just read from a file, or written to it.
    pub fn holds(&mut self, text: String, file: Option<PathBuf>) {
        self.saved_text = text;
        if !self.following {
            self.watch = file.map(|path| FileWatch::new(path, self.replies.clone()));
        }
    }

    pub fn changed(&mut self) {
        if !self.is_following() {
            self.save_due.get_or_insert(Instant::now() + SAVE_DELAY);
        }
    }

    pub fn next_tick(&self) -> Option<Instant> {
        let saved = self.saving.as_ref().map(|_| Instant::now() + SAVE_DELAY);
        [self.save_due, saved, self.watch.as_ref().and_then(|watch| watch.due)].into_iter().flatten().min()
    }

    pub fn finish_saving(&mut self) -> Result<()> {
        self.saving.take().map_or(Ok(()), |saving| saving.join().ok().context("saving failed")?)
    }
}

impl App {
    /// Says whether anything was read.
    pub fn keep_files_current(&mut self) -> Result<bool> {
        let (now, storing) = (Instant::now(), &mut self.storing);
        let idle = storing.saving.as_ref().is_none_or(JoinHandle::is_finished);
        let save = storing.save_due.take_if(|due| *due <= now).is_some();
        if idle {
            storing.finish_saving()?;
        }
        match (save, idle) {
            (true, true) => self.start_saving()?,
            (true, false) => self.storing.changed(),
            _ => {}
        }
        self.read_changed_file()
    }

    /// Whether anything would be lost that planning the same file again would not bring back.
    pub fn has_work(&self) -> bool {
        let Session { revisions, notes, .. } = &self.session;
        let gathered = revisions.len() > 1
            || !notes.is_empty()
            || revisions.iter().any(|revision| revision.case.run.is_some() || !revision.case.probes.is_empty());
        self.query.editor.text() != self.storing.saved_text || (gathered && self.session != self.storing.opened)
    }

    fn start_saving(&mut self) -> Result<()> {
        if self.storing.slot.is_none() && self.has_work() {
            self.storing.slot =
                Some(Slot::create(&self.query.source).context("the session can't be saved as it goes")?);
        }
        let Storing { slot, shared, save_case, export, .. } = &self.storing;
        let copies = [
            slot.as_ref().map(|slot| (slot.path.clone(), Export::default())),
            save_case.clone().map(|path| (path, *export)),
            shared.clone().map(|path| (path, Export { share: true, ..*export })),
        ];
        let (session, options) = (self.session.clone(), self.findings.options.clone());
        let write = move || {
            copies.into_iter().flatten().try_for_each(|(path, export)| export.save_case(&path, &session, &options))
        };
        self.storing.saving = Some(crate::stack::large().spawn(write)?);
        Ok(())
    }

    /// The recovery copy stays unless the user chose to quit.
    pub fn finish(&mut self, by_key: bool) {
        let _ = self.storing.finish_saving();
        if let Some(shared) = self.storing.shared.take() {
            let _ = std::fs::remove_file(shared);
        }
        if !self.storing.is_following()
            && let Err(error) = self.start_saving().and_then(|()| self.storing.finish_saving())
        {
            files::note(&format!("hivetune: {error:#}"));
        }
        self.storing.slot.take().filter(|_| by_key).into_iter().for_each(Slot::discard);
    }

    fn read_changed_file(&mut self) -> Result<bool> {
        let Some(watch) = &mut self.storing.watch else { return Ok(false) };
        if !watch.has_changed() {
            return Ok(false);
        }
        let (path, exists) = (watch.path.clone(), watch.exists());
        if self.storing.is_following() {
            ensure!(exists, "the session is no longer shared; this is how it last stood");
            let session = Session::from_json(&files::read_saved(&path)?)?;
            let moved = session.current != self.session.current;
            self.overlay.page.take_if(|page| page.selection.is_some());
            self.base.take_if(|base| *base >= session.revisions.len());
            self.storing.saved_text = session.draft.clone();
            self.query.editor.replace(&session.draft);
            self.session = session;
            if moved { self.show_revision() } else { self.refresh() }
        } else if let Some(text) =
            exists.then(|| files::read_text(&path)).transpose()?.filter(|text| *text != self.storing.saved_text)
        {
            let had_edits = self.query.editor.text() != self.storing.saved_text;
            self.set_text(&text)?;
            self.storing.saved_text = text;
            self.say(format!(
                "{} changed on disk, and is shown.{}",
                self.query.source,
                if had_edits { " Undo brings back your own edits." } else { "" }
            ));
        }
        Ok(true)
    }

    pub fn offer_recovery(&mut self) {
        let named = (!self.session.draft.is_empty()).then_some(self.query.source.as_str());
        let Some((slot, session)) = Slot::abandoned(named) else { return };
        let summary = format!(
            "A workbench ended without quitting. It had {} and this text:\n",
            text::counted(session.revisions.len() as u64, "revision")
        );
        let page = Page::prose(
            "Take up the unfinished session?",
            vec![(summary, Role::Heading), (session.draft.clone(), Role::Text)],
        );
        let slot = std::rc::Rc::new(std::cell::Cell::new(Some(slot)));
        let unwanted = slot.clone();
        let page = page.on_yes(Scope::Confirm, move |app| {
            std::mem::replace(&mut app.storing.slot, slot.take()).into_iter().for_each(Slot::discard);
            app.take_up(credentials::restored(session, &app.storing.saved_text))
        });
        self.overlay.page = Some(page.or_else(Scope::Recovery, move |_| {
            unwanted.take().into_iter().for_each(Slot::discard);
            Ok(())
        }));
    }

    pub fn take_up(&mut self, session: Session) -> Result<()> {
        ensure!(self.lanes.task(super::lanes::LaneId::Runs).is_none(), "something is running; Ctrl+C cancels it");
        self.query.editor.replace(&session.draft);
        (self.query.viewed, self.planning.opened_after) = (None, None);
        (self.session, self.base, self.query.problem) = (session, None, None);
        self.query.source = self
            .session
            .revisions
            .get(self.session.current)
            .map_or(self.query.source.clone(), |revision| revision.source.clone());
        self.show_revision();
        self.go_to_query();
        self.planning.hurry();
        self.name_missing_secrets();
        self.focus(Pane::Findings)
    }

    pub fn name_missing_secrets(&mut self) {
        let missing = crate::secrets::missing_from(self.query.editor.text());
        if !missing.is_empty() && !self.storing.is_following() {
            let notice = format!(
                "Saved copies hold no credentials: put back the hidden value of {}.",
                text::listed(&missing, 2)
            );
            self.overlay.message = Some((notice, Role::Medium));
        }
    }
}
