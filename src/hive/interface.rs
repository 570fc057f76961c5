//! All that the engine asks of Hive. `Client` asks a real server, and the engine's own tests script one.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use hiveserver2_thrift::Demand;
use tokio_util::sync::CancellationToken;

use super::{Branch, Client, Explain, Observer, Replayed, Trial};
use crate::activity::Snapshot;
use crate::catalog::{Disk, Table};
use crate::evidence::Case;
use crate::evidence::probe::{Probe, ProbeResult, SizedProbe};
use crate::evidence::run::{Method, Preview, Run};
use crate::evidence::settings::Settings;
use crate::flow::replay::{Replay, Scratch};
use crate::logs::failure::Failure;
use crate::logs::job::{Job, JobId, Vertex};
use crate::logs::workload::Tally;
use crate::proof::output::Output;
use crate::proof::outputs::EarlierRows;
use crate::proof::slice::Slice;
use crate::syntax::script::{Script, Statement};
use crate::syntax::variables::Variables;

/// Declares each request once. `Client` answers it by its own method of that name, which has the documentation.
macro_rules! requests {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $answer:ty;)*) => {
        #[async_trait(?Send)]
        pub trait Hive: Send {
            /// The user's, with the files that the current script reads by `source`.
            fn variables(&self) -> &Variables;

            fn begin_script(&mut self, variables: Variables);

            /// The token that cancels the work from here on.
            fn cancel_with(&mut self, cancel: CancellationToken);

            fn has_connected(&self) -> bool;

            fn forget_older_than(&mut self, _age: Duration) {}

            async fn end_command(&mut self) {}

            async fn end_session(&mut self) {}

            async fn close(&mut self) {}

            $(
                #[allow(unused_variables)]
                async fn $name(&mut self, $($argument: $kind),*) -> Result<$answer> {
                    bail!("this server does not answer {}", stringify!($name))
                }
            )*
        }

        #[async_trait(?Send)]
        impl Hive for Client {
            fn variables(&self) -> &Variables {
                &self.variables
            }

            fn begin_script(&mut self, variables: Variables) {
                Client::begin_script(self, variables)
            }

            fn cancel_with(&mut self, cancel: CancellationToken) {
                Client::cancel_with(self, cancel)
            }

            fn has_connected(&self) -> bool {
                !self.link.version.is_empty()
            }

            fn forget_older_than(&mut self, age: Duration) {
                Client::forget_older_than(self, age)
            }

            async fn end_command(&mut self) {
                Client::end_command(self).await
            }

            async fn end_session(&mut self) {
                Client::end_session(self).await
            }

            async fn close(&mut self) {
                Client::close(self).await
            }

            $(
                async fn $name(&mut self, $($argument: $kind),*) -> Result<$answer> {
                    Client::$name(self, $($argument),*).await
                }
            )*
        }
    };
}

requests! {
    connect() -> String;
    reconnect() -> ();

    // Plans, which read no data.
    plan(script: &str, query: usize) -> Case;
    replan(original: &Case, script: &str) -> Case;
    complete(compiled: &Case) -> Case;
    plan_on_stand_ins(script: &str, query: usize) -> Case;
    unplanned(script: &str, query: usize) -> Case;
    accepts(script: &str, query: usize) -> ();
    follow(script: &str) -> Case;
    reads_of(script: &str, query: usize) -> Option<BTreeMap<String, Vec<String>>>;
    raw(case: &Case, view: Explain) -> String;

    // The catalog.
    databases() -> Vec<String>;
    table_names(database: &str) -> Vec<String>;
    all_table_names() -> Vec<(String, String)>;
    listed_columns(database: &str) -> Vec<[String; 3]>;
    columns(name: &str) -> Table;
    table(name: &str) -> Table;
    sized_table(name: &str) -> Table;
    table_with_statistics(name: &str) -> Table;
    settings() -> Settings;
    survey(name: &str, columns: &[String]) -> Case;
    list_files(table: &str, spec: &str) -> Option<Disk>;
    unpinned_snapshot(cases: &[&Case], table: &Table) -> Option<String>;

    // Runs of a SELECT.
    size_probes(case: &Case, probes: Vec<Probe>) -> Vec<SizedProbe>;
    probe(case: &Case, sized: SizedProbe, observer: Observer<'_>) -> ProbeResult;
    measure(case: &Case, method: Method, observer: Observer<'_>) -> Run;
    first_run(case: &Case, slice: Option<&Slice>, limit: Option<Duration>, observer: Observer<'_>) -> Trial;
    measured_run(case: &Case) -> Option<Trial>;
    warm_run(trial: &mut Trial, observer: Observer<'_>) -> bool;
    add_checksum(case: &Case, branch: &mut Branch, observer: Observer<'_>) -> ();
    rows_in(buckets: &[String], case: &Case, branch: &Branch, observer: Observer<'_>) -> Output;
    at_moment(case: &Case, sql: &str, seconds: i64) -> String;
    made_up_rows(case: &Case, sql: &str) -> Preview;
    look(case: &Case, sql: &str, observer: Observer<'_>) -> Preview;
    fetches_lazily(case: &Case) -> bool;
    read_select(case: &Case, demand: Demand, observer: Observer<'_>) -> ();
    read_metadata(script: &Script, statement: &Statement, demand: Demand, observer: Observer<'_>) -> ();

    // Writes: scratch tables of our own, and statements that the user has agreed to.
    allow_temporary(announce: Box<dyn Fn(String) + Send>) -> ();
    rehearse(case: &Case, observer: Observer<'_>) -> Option<Run>;
    new_scratch() -> Scratch;
    sweep() -> Vec<String>;
    replay(
        script: (&Replay, &Scratch),
        earlier: &EarlierRows,
        names: &[String],
        warn: &(dyn Fn(String) + '_),
        observer: Observer<'_>
    ) -> Replayed;
    write_scratch(case: &Case, sql: &str, scratch: &Scratch, observer: Observer<'_>) -> Run;
    drop_scratch_table(table: &str) -> ();
    maintain(statements: &[String], observer: Observer<'_>) -> ();

    // What others run, and have run.
    activity() -> Snapshot;
    job(id: &JobId, wants_tasks: for<'v> fn(&'v Vertex) -> bool) -> Option<Job>;
    detail_of(bare: &Failure) -> (&'static str, Failure);
    history(days: u16, tally: &mut Tally) -> ();
}
