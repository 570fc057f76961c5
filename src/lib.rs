//! hivetune: a terminal tuning assistant for Apache Hive. `docs/architecture.md` maps the modules.
//!
//! The library exists for the program and its tests. It is no public interface, and may change in any release.
#![doc(hidden)]

mod catalog;
mod cli;
mod config;
mod debug_log;
mod evidence;
mod files;
mod hive;
mod layout;
mod plan;
mod proof;
mod query;
mod report;
mod rewrite;
mod rules;
mod sandbox;
mod secrets;
mod share;
mod syntax;
#[cfg(test)]
mod testing;
mod text;
mod tui;
mod tuner;

use std::process::ExitCode;
use std::thread;

/// Parsers and tree walks recurse as deep as their stated limits. Untouched stack costs no memory.
const STACK_BYTES: usize = 256 << 20;

pub fn run() -> ExitCode {
    with_large_stack(cli::run)
}

fn large_stack() -> thread::Builder {
    thread::Builder::new().stack_size(STACK_BYTES)
}

fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let worker = large_stack().spawn_scoped(scope, work).expect("the system has a thread to spare");
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
