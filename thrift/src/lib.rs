//! An async client for HiveServer2.
//!
//! ```no_run
//! use hiveserver2_thrift::{JdbcUrl, Session, Statement};
//! use tokio_util::sync::CancellationToken;
//!
//! # async fn example() -> Result<(), hiveserver2_thrift::Error> {
//! let url: JdbcUrl = "jdbc:hive2://localhost:10000/default;user=etl".parse()?;
//! let mut session = Session::connect(&url).await?;
//! let cancel = CancellationToken::new();
//! let result = session.query(&Statement::new("SHOW TABLES"), &cancel).await?;
//! println!("{} tables", result.rows.len());
//! session.close().await;
//! # Ok(())
//! # }
//! ```

mod discovery;
mod envelope;
mod error;
mod gss;
mod message_end;
mod milestones;
mod operation;
mod progress;
mod rows;
mod session;
mod tls;
mod trace;
mod transport;
mod url;
mod web;
#[allow(warnings, clippy::all)]
#[rustfmt::skip]
mod wire;

pub use error::{Error, ServerError};
pub use operation::{Demand, Event, Statement};
pub use progress::VertexProgress;
pub use rows::{Column, ResultSet, Row};
pub use session::{ServerInfo, Session};
pub use trace::Trace;
pub use url::JdbcUrl;
pub use web::WebUi;
