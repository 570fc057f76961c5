//! Feeds one parser, named by `PARSER`, and then all that reads its result.
#![no_main]
#![allow(dead_code, unused_imports)]

// The program is a binary with no library, so its pure modules are compiled in here.
#[path = "../src"]
mod pure {
    pub mod activity;
    pub mod case;
    pub mod catalog;
    pub mod layout;
    pub mod plan;
    pub mod proof;
    pub mod report;
    pub mod rules;
    pub mod saved;
    pub mod secrets;
    pub mod sql;
    pub mod text;
}

use std::sync::LazyLock;

use case::Case;
use case::session::Session;
use pure::*;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER is sql, saved or case"));
static RECORDED: LazyLock<Case> = LazyLock::new(|| {
    let mut case = Case::clone(Session::from_json(include_str!("../src/sandbox/sample/report.case.json")).unwrap().case().unwrap());
    // A few partitions reach the same code, many times faster.
    case.reads.values_mut().chain(case.tables.values_mut().flat_map(|table| &mut table.partition_names)).for_each(|names| _ = names.drain(..names.len().saturating_sub(5)));
    case
});

fn show(session: &Session) {
    let options = rules::Options { min_bytes: 0, disabled: Vec::new() };
    let checked = report::Checked::heads(session, &options);
    report::text::check(&checked, session);
    report::json::check(&checked, session, &[]);
    report::document::render(&checked, session, report::document::Style::Html);
    case::redact::session(session, &options);
    case::credentials::removed(session);
}

fn session_of(cases: Vec<Case>) -> Session {
    let mut session = Session::default();
    cases.into_iter().for_each(|case| session.add("fuzz", "fuzz", false, case));
    session
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match PARSER.as_str() {
        "sql" => {
            let case = Case { script: text.into_owned(), ..RECORDED.clone() };
            proof::repeatable::doubt(&case);
            show(&session_of(vec![case]));
        }
        "saved" => {
            let _ = activity::pages::front_page(&text);
            show(&session_of(saved::read(&text).unwrap_or_default()));
        }
        _ => Session::from_json(&text).iter().for_each(show),
    }
});
