//! Feeds the parser that `PARSER` names.
#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER is sql, saved or case"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    hivetune::fuzzing::feed(&PARSER, &String::from_utf8_lossy(bytes));
});
