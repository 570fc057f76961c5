//! Threads on which deep recursion is safe.

use std::thread;

/// Parsers and tree walks recurse as deep as their stated limits. Untouched stack costs no memory.
const STACK_BYTES: usize = 256 << 20;

pub fn large() -> thread::Builder {
    thread::Builder::new().stack_size(STACK_BYTES)
}

pub fn with_large<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let worker = large().spawn_scoped(scope, work).expect("the system has a thread to spare");
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
