//! The copy of a session that outlives a dropped connection or a kill.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::evidence::session::Session;
use crate::files;

/// A session's file, which is ours for as long as we hold the lock beside it.
pub struct Slot {
    pub path: PathBuf,
    _lock: File,
}

pub fn folder() -> Result<PathBuf> {
    Ok(dirs::state_dir()
        .or_else(dirs::data_local_dir)
        .context("cannot find the user's state folder; set HOME")?
        .join("hivetune/sessions"))
}

/// Sessions are offered back to the same command in the same place.
fn prefix(source: &str) -> String {
    let place = std::path::absolute(source).unwrap_or_default();
    let hash =
        place.to_string_lossy().bytes().fold(0u64, |hash, byte| hash.wrapping_mul(1_099_511_628_211) ^ u64::from(byte));
    format!("{hash:016x}-")
}

impl Slot {
    pub fn create(source: &str) -> Result<Slot> {
        let folder = folder()?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let path = folder.join(format!("{}{:08x}.json", prefix(source), fastrand::u32(..)));
        Slot::claim(&path).with_context(|| format!("cannot write in {}", folder.display()))
    }

    fn claim(path: &Path) -> Option<Slot> {
        let lock = File::create(path.with_extension("lock")).ok()?;
        lock.try_lock().ok().map(|()| Slot { path: path.to_owned(), _lock: lock })
    }

    /// The newest session of this source whose workbench is gone. With no source named, of any.
    pub fn abandoned(source: Option<&str>) -> Option<(Slot, Session)> {
        let wanted = source.map(prefix).unwrap_or_default();
        let entries = fs::read_dir(folder().ok()?).ok()?.flatten();
        let mut entries: Vec<_> = entries
            .filter(|entry| {
                entry.file_name().to_str().is_some_and(|name| name.starts_with(&wanted) && name.ends_with(".json"))
            })
            .collect();
        entries.sort_by_key(|entry| entry.metadata().and_then(|metadata| metadata.modified()).ok());
        entries.into_iter().rev().find_map(|entry| {
            let slot = Slot::claim(&entry.path())?;
            let session = Session::from_json(&files::read_saved(&slot.path).ok()?).ok()?;
            Some((slot, session))
        })
    }

    pub fn discard(self) {
        // What can't be removed is offered again, which loses nothing.
        let _ = [self.path.clone(), self.path.with_extension("lock")].map(fs::remove_file);
    }
}
