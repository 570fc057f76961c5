//! What a daily aggregate asks of the server: a look at a few days, and writes to scratch tables for its proof.

use anyhow::{Result, ensure};
use hiveserver2_thrift::Statement;
use tokio_util::sync::CancellationToken;

use super::{Client, Observer};
use crate::evidence::Case;
use crate::evidence::run::{Preview, Run};
use crate::flow::replay::Scratch;
use crate::syntax::classify::{Class, classify};

const ANY_PARTITIONS: [(&str, &str); 3] = [
    ("hive.exec.dynamic.partition.mode", "nonstrict"),
    ("hive.exec.max.dynamic.partitions", "20000"),
    ("hive.exec.max.dynamic.partitions.pernode", "20000"),
];

impl Client {
    /// Runs a SELECT of ours with a small result, under a case's settings.
    pub async fn look(&mut self, case: &Case, sql: &str, observer: Observer<'_>) -> Result<Preview> {
        ensure!(classify(sql) == Class::Select, "only a SELECT is ever run");
        self.enter(case).await?;
        self.ensure_only_reads(sql, &self.measuring()).await?;
        let mut statement = Statement::new(sql);
        statement.overlay = self.measuring();
        Ok(self.execute(statement, observer).await?.preview)
    }

    /// Runs a statement under a case's settings, if the server's plan for it writes only scratch tables.
    pub async fn write_scratch(
        &mut self,
        case: &Case,
        sql: &str,
        scratch: &Scratch,
        observer: Observer<'_>,
    ) -> Result<Run> {
        self.target.ensure_writable()?;
        self.enter(case).await?;
        let mut statement = Statement::new(sql);
        statement.overlay = self.counting();
        statement.overlay.extend(ANY_PARTITIONS.map(|(key, value)| (key.to_owned(), value.to_owned())));
        self.ensure_writes_only(&statement, scratch).await?;
        let started = std::time::Instant::now();
        let executed = self.execute(statement, observer).await?;
        Ok(executed.run(Default::default(), started.elapsed().as_secs_f64()))
    }

    /// Also after a cancel.
    pub async fn drop_scratch_table(&mut self, table: &str) -> Result<()> {
        let cancel = std::mem::replace(&mut self.link.cancel, CancellationToken::new());
        let dropped = self.drop_scratch(table).await;
        self.tables.remove(table);
        self.link.cancel = cancel;
        dropped
    }
}
