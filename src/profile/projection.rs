//! Replays the recorded tasks on more cores. Stages follow each other, and time outside tasks stays as it was.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use serde::Serialize;

use super::spread::seconds_without_tasks;
use crate::runtime::StageRecord;

const CORES: [usize; 3] = [8, 32, 128];

/// The time that a statement might take on another number of cores. It is worked out from the recorded tasks, not
/// measured, and knows nothing of memory bandwidth or disks.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Projection {
    /// The number of cores.
    pub cores: usize,
    /// If each task stays whole, and goes to the first core that is free.
    pub seconds: f64,
    /// If every stage divides evenly, as it can when tasks give work to idle workers.
    pub best_seconds: f64,
}

pub fn project(stages: &[StageRecord], seconds: f64) -> Vec<Projection> {
    let in_order_of_start = |stage: &StageRecord| {
        let mut tasks: Vec<_> = stage.tasks.iter().collect();
        tasks.sort_by(|a, b| a.start.total_cmp(&b.start));
        tasks.iter().map(|task| task.cpu_seconds).collect::<Vec<_>>()
    };
    let times: Vec<_> = stages.iter().map(in_order_of_start).collect();
    let (serial, work) = (seconds_without_tasks(stages, seconds), times.iter().flatten().sum::<f64>());
    let on = |cores| Projection {
        cores,
        seconds: serial + times.iter().map(|tasks| makespan(tasks, cores)).sum::<f64>(),
        best_seconds: serial + work / cores as f64,
    };
    if times.iter().all(Vec::is_empty) { Vec::new() } else { CORES.map(on).into() }
}

fn makespan(tasks: &[f64], cores: usize) -> f64 {
    let mut free_at = BinaryHeap::from(vec![Reverse(Duration::ZERO); cores.min(tasks.len())]);
    for &seconds in tasks {
        if let Some(mut first) = free_at.peek_mut() {
            first.0 += Duration::from_secs_f64(seconds);
        }
    }
    free_at.iter().map(|time| time.0.as_secs_f64()).fold(0.0, f64::max)
}
