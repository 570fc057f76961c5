//! Says why our own statement has stopped moving.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::app::App;
use super::lanes::LaneId;
use crate::engine::VertexProgress;
use crate::evidence::activity::Verdict;
use crate::text;

const STALL: Duration = Duration::from_secs(6);

impl App {
    pub fn explain_stalls(&mut self) -> Result<()> {
        let awaited = self.results.is_awaited.then_some(LaneId::Rows);
        for id in [LaneId::Runs, LaneId::Metadata].into_iter().chain(awaited) {
            let idle = self.lanes.task(LaneId::Watch).is_none();
            let Some(lane) = self.lanes.lane(id).ok().filter(|_| idle) else { continue };
            let find = lane.worker.own_query();
            let Some(task) = lane.tasks.front_mut().filter(|task| task.moved.max(task.looked).elapsed() > STALL) else {
                continue;
            };
            task.looked = Instant::now();
            let (moved, still) = (task.moved, task.moved.elapsed());
            if task.vertices.iter().any(|vertex| vertex.total != Some(vertex.completed)) {
                task.verdict = by_progress(&task.vertices, still);
                continue;
            }
            self.lanes.start(LaneId::Watch, "", find, move |app, own| {
                let own = own.ok().flatten();
                let own = own.filter(|own| own.verdict != Verdict::Running).map(|own| match own.verdict {
                    Verdict::Compiling => format!("compiling: {}", own.evidence[0]),
                    verdict => format!(
                        "{}: {}",
                        verdict.name(),
                        own.evidence.iter().take(2).map(|line| line.trim()).collect::<Vec<_>>().join(" ")
                    ),
                });
                app.lanes
                    .lane(id)?
                    .tasks
                    .front_mut()
                    .into_iter()
                    .filter(|task| task.moved == moved)
                    .for_each(|task| task.verdict = own.clone());
                Ok(())
            })?;
        }
        Ok(())
    }
}

fn by_progress(vertices: &[VertexProgress], still: Duration) -> Option<String> {
    let still = text::seconds(still.as_secs_f64());
    let working: Vec<&VertexProgress> = vertices.iter().filter(|vertex| vertex.running > 0).collect();
    match working.as_slice() {
        [] if vertices
            .iter()
            .any(|vertex| vertex.total > Some(vertex.completed) && vertex.status != "INITIALIZING") =>
        {
            Some(format!("resource-wait: no task has run for {still}, so it waits for containers."))
        }
        [last] if last.completed > 0 && last.total == Some(last.completed + 1) => Some(format!(
            "straggler: the last of {} tasks of {} has run alone for {still}. That is mostly a hot key; s counts them.",
            last.completed + 1,
            last.name
        )),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each vertex as its completed, running and total tasks.
    fn verdict(vertices: &[(u64, u64, u64)]) -> String {
        let vertex = |&(completed, running, total): &(u64, u64, u64)| {
            let mut vertex = VertexProgress::default();
            (vertex.name, vertex.status) = ("Reducer 2".to_owned(), "RUNNING".to_owned());
            (vertex.completed, vertex.running, vertex.total) = (completed, running, Some(total));
            vertex
        };
        by_progress(&vertices.iter().map(vertex).collect::<Vec<_>>(), STALL).unwrap_or_default()
    }

    #[test]
    fn a_last_task_and_a_wait_for_containers_are_told_from_work() {
        assert!(verdict(&[(9, 0, 9), (39, 1, 40)]).starts_with("straggler: the last of 40 tasks of Reducer 2"));
        assert!(verdict(&[(9, 0, 9), (0, 0, 40)]).starts_with("resource-wait"));
        assert_eq!([verdict(&[(30, 10, 40)]), verdict(&[(0, 1, 1)])], ["", ""]);
    }
}
