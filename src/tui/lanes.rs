//! Server work, off the screen's thread. Each lane is one session with one statement in flight.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;
use hiveserver2_thrift::{Event, VertexProgress};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::app::App;
use crate::hive::{Collector, Observer, Target};

/// Long enough for a cancel and a close that each meet their own deadline.
const CLOSE_DEADLINE: Duration = Duration::from_secs(15);

/// What a lane has the screen's thread do.
pub type Reply = Box<dyn FnOnce(&mut App) -> Result<()> + Send>;
type Work = Box<dyn for<'a> FnOnce(&'a mut Collector, Observer<'a>) -> LocalBoxFuture<'a, Reply> + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaneId {
    /// Plans and descriptions.
    Metadata,
    /// Whatever reads data, so that planning goes on beside it.
    Runs,
    /// Looks at why the others have stopped.
    Watch,
}

pub struct Task {
    pub label: String,
    pub started: Instant,
    pub vertices: Vec<VertexProgress>,
    pub cancel: CancellationToken,
    /// When it last showed progress, and when we last asked why not.
    pub moved: Instant,
    pub looked: Instant,
    pub verdict: Option<String>,
}

pub struct Lane {
    jobs: UnboundedSender<(Work, CancellationToken)>,
    closed: oneshot::Receiver<()>,
    /// The first is running.
    pub tasks: VecDeque<Task>,
    pub trace: hiveserver2_thrift::Trace,
}

impl Lane {
    pub fn open(id: LaneId, target: Arc<Target>, replies: UnboundedSender<Reply>) -> Result<Lane> {
        let (jobs, mut inbox) = unbounded_channel::<(Work, CancellationToken)>();
        let (report_closed, closed) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut collector = Collector::new(target, CancellationToken::new());
        let trace = collector.trace();
        let serve = move || async move {
            while let Some((work, cancel)) = inbox.recv().await {
                collector.cancel_with(cancel);
                let mut observer = |event| {
                    if let Event::Progress(vertices) = event {
                        let _ = replies.send(Box::new(move |app| {
                            app.lane(id)?
                                .tasks
                                .front_mut()
                                .into_iter()
                                .filter(|task| task.vertices != vertices)
                                .for_each(|task| {
                                    (task.vertices, task.moved, task.verdict) = (vertices.clone(), Instant::now(), None)
                                });
                            Ok(())
                        }));
                    }
                };
                let reply = work(&mut collector, &mut observer).await;
                // The screen may be gone; the session is closed all the same.
                let _ = replies.send(reply);
            }
            collector.close().await;
            let _ = report_closed.send(());
        };
        crate::large_stack().spawn(move || runtime.block_on(serve()))?;
        Ok(Lane { jobs, closed, tasks: VecDeque::new(), trace })
    }

    pub fn cancel(&self) {
        self.tasks.iter().for_each(|task| task.cancel.cancel());
    }

    /// Ends our statement and session on the server.
    pub async fn close(self) {
        self.cancel();
        drop(self.jobs);
        let _ = tokio::time::timeout(CLOSE_DEADLINE, self.closed).await;
    }
}

impl App {
    pub fn lane(&mut self, id: LaneId) -> Result<&mut Lane> {
        self.lanes.get_mut(id as usize).context("this needs a server; open the file again with -u JDBC_URL")
    }

    pub fn task(&self, id: LaneId) -> Option<&Task> {
        self.lanes.get(id as usize)?.tasks.front()
    }

    pub fn is_busy(&self) -> bool {
        self.task(LaneId::Metadata).or(self.task(LaneId::Runs)).is_some()
    }

    /// Queues `work`, and has `done` called here with its outcome.
    pub fn start<T: Send + 'static>(
        &mut self,
        id: LaneId,
        label: impl Into<String>,
        work: impl AsyncFnOnce(&mut Collector, Observer<'_>) -> Result<T> + Send + 'static,
        done: impl FnOnce(&mut App, Result<T>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let cancel = CancellationToken::new();
        let cancelled = cancel.clone();
        let work: Work = Box::new(move |collector, observer| {
            Box::pin(async move {
                let outcome = if cancelled.is_cancelled() {
                    Err(hiveserver2_thrift::Error::Cancelled.into())
                } else {
                    work(collector, observer).await
                };
                Box::new(move |app: &mut App| {
                    let tasks = &mut app.lane(id)?.tasks;
                    tasks.pop_front();
                    tasks.front_mut().into_iter().for_each(|next| [next.started, next.moved] = [Instant::now(); 2]);
                    done(app, outcome)
                }) as Reply
            })
        });
        let lane = self.lane(id)?;
        lane.jobs
            .send((work, cancel.clone()))
            .ok()
            .context("the connection's thread has ended; save, and start again")?;
        let now = Instant::now();
        lane.tasks.push_back(Task {
            label: label.into(),
            started: now,
            vertices: Vec::new(),
            cancel,
            moved: now,
            looked: now,
            verdict: None,
        });
        Ok(())
    }
}
