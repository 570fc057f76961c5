//! Reading and writing the user's text files.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;

/// Far above any script that people write or generate.
pub const MAX_TEXT_BYTES: u64 = 16 << 20;
const MAX_SAVED_BYTES: u64 = 256 << 20;
const MAX_LOG_BYTES: u64 = 1 << 30;

/// Reads UTF-8, or UTF-16 with a byte-order mark, with any line ends. `-` is standard input.
pub fn read_text(path: &Path) -> Result<String> {
    let text = read(path, MAX_TEXT_BYTES)?;
    ensure!(!text.contains('\0'), "{} is not UTF-8 text; save it as UTF-8", path.display());
    Ok(text)
}

/// The same for a case file or saved output, in which Beeline may have put NUL for a quote.
pub fn read_saved(path: &Path) -> Result<String> {
    read(path, MAX_SAVED_BYTES)
}

/// The same for a log, in which a task may have printed any bytes.
pub fn read_log(path: &Path) -> Result<String> {
    Ok(crate::text::unix_line_ends(&encoding_rs::UTF_8.decode(&bytes_of(path, MAX_LOG_BYTES)?).0))
}

fn read(path: &Path, limit: u64) -> Result<String> {
    let bytes = bytes_of(path, limit)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8 text; save it as UTF-8", path.display());
    Ok(crate::text::unix_line_ends(&text))
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    Ok(match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?),
    })
}

fn bytes_of(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (name, source) = (path.display(), open(path)?);
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() as u64 <= limit, "{name} is over the limit of {} MB; split it", limit >> 20);
    Ok(bytes)
}

/// Fails now, and not after a long job.
pub fn check_writable(path: &Path) -> Result<()> {
    let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    let special = fs::metadata(path).is_ok_and(|existing| !existing.is_file());
    ensure!(
        !path.is_dir() && (special || tempfile::tempfile_in(folder).is_ok()),
        "cannot write {}; name a file in a folder that you can write to",
        path.display()
    );
    Ok(())
}

/// Replaces a file in one step, keeping its permissions. A new file is its owner's alone.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    write(path, text, None)
}

/// A new script gets the permissions that the umask gives, like one from any editor.
pub fn write_script(path: &Path, text: &str) -> Result<()> {
    // If it can't be created, writing it says why.
    let is_new = File::create_new(path).is_ok();
    write_text(path, text).inspect_err(|_| _ = is_new.then(|| fs::remove_file(path)))
}

/// Whatever the file's permissions were, others may read it only if it is `shared`.
pub fn write_export(path: &Path, text: &str, shared: bool) -> Result<()> {
    write(path, text, Some(Permissions::from_mode(if shared { 0o644 } else { 0o600 })))
}

fn write(path: &Path, text: &str, permissions: Option<Permissions>) -> Result<()> {
    let write = || -> std::io::Result<()> {
        // Write through a symbolic link, not over it.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let existing = fs::metadata(&path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return fs::write(path, text);
        }
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(text.as_bytes())?;
        if let Some(permissions) = permissions.or(existing.map(|existing| existing.permissions())) {
            file.as_file().set_permissions(permissions)?;
        }
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|error| anyhow::anyhow!("cannot write {}: {}", path.display(), error.kind()))
}

pub fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["sql", "hql", "q"].iter().any(|known| end.eq_ignore_ascii_case(known)))
}

/// Such as `hiveserver2.log` or `hive.log.2026-09-30`.
pub fn is_log(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.to_string_lossy().split('.').skip(1).any(|part| part.eq_ignore_ascii_case("log")))
}

/// The `.sql`, `.hql` and `.q` files under a folder; any other path as it is.
pub fn scripts_in(path: &Path) -> Vec<Result<PathBuf>> {
    files_in(path, is_script, ".sql")
}

pub fn files_in(path: &Path, is_wanted: fn(&Path) -> bool, kind: &str) -> Vec<Result<PathBuf>> {
    if !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    let is_script = |path: &PathBuf| path.is_file() && is_wanted(path);
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = walkdir::WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(visible);
    let scripts: Vec<_> =
        entries.map(|entry| Ok(entry?.into_path())).filter(|path| path.as_ref().map_or(true, is_script)).collect();
    if scripts.is_empty() {
        vec![Err(anyhow::anyhow!("there is no {kind} file under {}", path.display()))]
    } else {
        scripts
    }
}

/// Writes progress or an error to standard error. With nowhere to write it, the work still goes on.
pub fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", crate::text::printable(line));
}

/// Gives each line of a log of any size to `each`. A line past the limit for text comes in pieces.
pub fn each_line(path: &Path, mut each: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let name = path.display();
    let (mut lines, mut line) = (BufReader::new(DecodeReaderBytes::new(open(path)?)), Vec::new());
    while lines
        .by_ref()
        .take(MAX_TEXT_BYTES)
        .read_until(b'\n', &mut line)
        .with_context(|| format!("cannot read {name}"))?
        > 0
    {
        each(String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']))?;
        line.clear();
    }
    Ok(())
}
