//! Reads `sys.query_history`, which Hive 4.1 keeps. That is a job like any other.

use anyhow::{Context, Result};
use hiveserver2_thrift::{Event, Statement};

use super::Collector;
use crate::evidence::workload::{Seen, Tally};

const TABLE: &str = "sys.query_history";

impl Collector {
    pub async fn history(&mut self, days: u16, tally: &mut Tally) -> Result<()> {
        let sql = format!(
            "SELECT `sql`, db_name, total_time_ms FROM {TABLE} \
             WHERE start_time_utc >= CAST(date_sub(current_date, {days}) AS timestamp) AND failure_reason IS NULL"
        );
        let mut count = |event| {
            let Event::Rows(rows) = event else { return };
            for row in rows {
                let [Some(sql), database, milliseconds] = row.as_slice() else { continue };
                let seconds =
                    milliseconds.as_ref().and_then(|own| own.parse::<u32>().ok()).map(|own| f64::from(own) / 1000.0);
                tally.add(Seen { sql, source: TABLE, database: database.as_deref(), seconds });
            }
        };
        let outcome = self.link.run(Statement::new(sql), &mut count).await;
        outcome.with_context(|| {
            format!("cannot read {TABLE}, which Hive has from 4.1 on; give its log files, or --recent")
        })
    }
}
