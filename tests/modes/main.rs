//! Each way to reach a server, and each way for a query to be stuck, against a real Hive started for it.
//! `docs/testing.md` lists the packages that these need.

mod authorizer;
mod discovery;
mod incidents;
mod kerberos;
mod logins;
#[path = "../support/mod.rs"]
mod support;
