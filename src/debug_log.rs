//! The file that lists each statement sent.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::syntax::variables::Variables;
use crate::{secrets, text};

struct DebugLog(File);

static SECRET_VALUES: Mutex<Vec<String>> = Mutex::new(Vec::new());
static REDACT: OnceLock<fn(&str) -> String> = OnceLock::new();

/// From here on, each entry passes through this.
pub fn redact_with(redact: fn(&str) -> String) {
    REDACT.get_or_init(|| redact);
}

/// Keeps a script's credentials out of the log. Once substituted, they no longer stand beside their names.
pub fn withhold_secrets_of(script: &str, variables: &Variables) {
    if log::max_level() >= log::LevelFilter::Debug {
        let mut known = SECRET_VALUES.lock().unwrap_or_else(PoisonError::into_inner);
        known.extend(secrets::values(script, variables));
        known.sort();
        known.dedup();
    }
}

pub fn open(path: &Path) -> Result<()> {
    let file = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    if log::set_logger(Box::leak(Box::new(DebugLog(file)))).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
    Ok(())
}

impl log::Log for DebugLog {
    /// Other crates' logs could hold headers.
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("hiveserver2_thrift")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            let known = SECRET_VALUES.lock().unwrap_or_else(PoisonError::into_inner);
            let entry = Some(secrets::without_values(&record.args().to_string(), &known))
                .filter(|entry| !secrets::mentions_secret(entry));
            let entry = entry.map(|entry| REDACT.get().map_or(entry.clone(), |redact| redact(&entry)));
            let entry =
                entry.map_or("sent a statement that may hold a secret".to_owned(), |entry| text::one_line(&entry));
            // A full disk must not stop the work.
            let _ = (&self.0)
                .write_all(format!("{} {entry}\n", humantime::format_rfc3339_millis(SystemTime::now())).as_bytes());
        }
    }

    fn flush(&self) {}
}
