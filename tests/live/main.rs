//! The program against a real HiveServer2. `docs/testing.md` says how to keep the servers between runs.

mod basics;
mod fixes;
mod hive;
mod layouts;
mod proofs;
mod query_rules;
mod sample;
#[path = "../support/mod.rs"]
mod support;
mod table_rules;
mod workbench;
