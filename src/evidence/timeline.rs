//! A run's wall time as a row of steps, and the vertices that it had to wait for.

use std::collections::HashMap;

use itertools::Itertools;

use super::run::{Phases, Run};
use crate::plan::{Kind, outline};

#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    pub vertex: Option<String>,
    /// What it does, such as `scan sales.orders` or `compile`.
    pub name: String,
    pub start: f64,
    pub seconds: f64,
    /// The run would be shorter if this were. Every step outside the job is.
    pub is_critical: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Timeline {
    pub wall: f64,
    /// In the order in which they start.
    pub steps: Vec<Step>,
    /// Only YARN tells when a vertex starts. Without it, that follows from the plan's edges.
    pub is_inferred: bool,
}

/// Each vertex by the heaviest thing that it does.
fn names(run: &Run) -> HashMap<&str, String> {
    let rank = |(_, operator): &(usize, &crate::plan::Operator)| match operator.kind() {
        Kind::TableScan => 0,
        Kind::MergeJoin | Kind::Join => 1,
        Kind::Window => 2,
        Kind::GroupBy => 3,
        Kind::MapJoin => 4,
        Kind::FileSink => 5,
        _ => 6,
    };
    let (labels, by_vertex) =
        (outline::labels(&run.plan), run.plan.indexed().into_group_map_by(|(_, own)| own.vertex.as_deref()));
    by_vertex
        .into_iter()
        .filter_map(|(vertex, own)| Some((vertex?, labels[own.into_iter().min_by_key(rank)?.0].clone())))
        .collect()
}

impl Timeline {
    pub fn of(run: &Run) -> Timeline {
        let (plan, mut names) = (&run.plan, names(run));
        let seconds_of = |name: &str| run.vertices.iter().find(|own| own.name == name).map(|own| own.seconds);
        // Operators come in the order of flow, so each vertex's inputs have ended by the time that it is met.
        let mut ends: Vec<(&str, f64, Option<usize>)> = Vec::new();
        for vertex in
            plan.operators.iter().rev().filter_map(|own| own.vertex.as_deref()).unique().collect_vec().into_iter().rev()
        {
            let inputs =
                plan.operators.iter().filter(|own| own.vertex.as_deref() == Some(vertex)).flat_map(|own| &own.inputs);
            let feeding = inputs.filter_map(|&input| {
                ends.iter().position(|(name, ..)| Some(*name) == plan.operators[input].vertex.as_deref())
            });
            let last = feeding.max_by(|a, b| ends[*a].1.total_cmp(&ends[*b].1));
            let told = run.job.as_ref().and_then(|job| {
                Some(job.vertices.iter().find(|own| own.name == vertex)?.finished_at?.saturating_sub(job.started_at()?))
            });
            let after_inputs = last.map_or(0.0, |last| ends[last].1) + seconds_of(vertex).unwrap_or(0.0);
            ends.push((vertex, told.map_or(after_inputs, |told| told as f64 / 1000.0), last));
        }
        let last = (0..ends.len()).max_by(|a, b| ends[*a].1.total_cmp(&ends[*b].1));
        let critical = std::iter::successors(last, |&own| ends[own].2).collect_vec();
        let chain = last.map_or(0.0, |last| ends[last].1);
        let phases =
            run.phases.unwrap_or(Phases { job: chain.min(run.seconds), wall: run.seconds, ..Phases::default() });
        let (mut steps, mut now) = (Vec::new(), 0.0);
        let mut add = |name: &str, seconds: f64, now: &mut f64| {
            steps.extend((seconds > 0.0).then(|| Step {
                vertex: None,
                name: name.to_owned(),
                start: *now,
                seconds,
                is_critical: true,
            }));
            *now += seconds.max(0.0);
        };
        for (name, seconds) in [("compile", phases.compile), ("queue", phases.queue), ("submit the job", phases.submit)]
        {
            add(name, seconds, &mut now);
        }
        let (job_start, job_end) = (now, now + phases.job);
        add("splits, and waits for tasks", phases.job - chain, &mut now);
        let first_task = std::mem::replace(&mut now, job_end);
        add("fetch", phases.fetch, &mut now);
        let rest = if run.phases.is_some() { "the rest: locks, clean-up, network" } else { "outside the vertices" };
        add(rest, phases.wall - now, &mut now);
        for (index, (vertex, end, _)) in ends.iter().enumerate() {
            // A reducer starts to fetch while its inputs still run, so their times can add up to more than the job's.
            steps.extend(seconds_of(vertex).map(|seconds| Step {
                vertex: Some(vertex.to_string()),
                name: names.remove(vertex).unwrap_or_default(),
                start: ((first_task + end).min(job_end) - seconds).max(job_start),
                seconds,
                is_critical: critical.contains(&index),
            }));
        }
        steps.sort_by(|a, b| a.start.total_cmp(&b.start).then(b.vertex.is_some().cmp(&a.vertex.is_some())));
        Timeline { wall: now, steps, is_inferred: run.job.is_none() }
    }

    pub fn of_vertex(&self, name: &str) -> Option<&Step> {
        self.steps.iter().find(|step| step.vertex.as_deref() == Some(name))
    }

    pub fn share(&self, step: &Step) -> f64 {
        (step.seconds / self.wall.max(0.001)).min(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::session::Session;

    #[test]
    fn the_critical_steps_fill_the_wall_time() {
        let session = Session::from_json(include_str!("../sandbox/sample/report.case.json")).unwrap();
        let run = session.case().unwrap().run.clone().unwrap();
        let timeline = Timeline::of(&run);
        let critical = timeline.steps.iter().filter(|step| step.is_critical).collect_vec();
        assert!(
            (critical.iter().map(|step| step.seconds).sum::<f64>() - run.phases.unwrap().wall).abs() < 0.05,
            "{timeline:#?}"
        );
        let names = critical.iter().map(|step| step.name.as_str()).collect_vec();
        assert!(
            names[0] == "compile" && names.contains(&"scan sales.orders") && !names.contains(&"scan dim.product"),
            "{names:?}"
        );
    }
}
