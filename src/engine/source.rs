//! A script, with the name by which the user knows it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::evidence::session::Session;
use crate::files;

pub struct Source {
    pub name: String,
    pub path: Option<PathBuf>,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Source> {
        Ok(Source {
            name: path.display().to_string(),
            path: Some(path.to_owned()).filter(|path| path.as_os_str() != "-"),
            text: files::read_text(path)?,
        })
    }

    /// Catches output that was given in place of a script.
    pub fn ensure_sql(&self) -> Result<()> {
        let is_output = Session::is_case_file(&self.text) || crate::evidence::saved::is_output(&self.text);
        ensure!(
            !is_output,
            "{} is saved output, not SQL; read it with `hivetune open` or `hivetune check --plan`",
            self.name
        );
        Ok(())
    }
}
