//! Sums over the task records: how a stage's tasks compare, and when nothing ran.

use crate::runtime::{StageRecord, TaskRecord};

/// One stage that had tasks. The least, median and longest are in processor time.
pub struct Spread<'a> {
    pub stage: &'a StageRecord,
    pub elapsed: f64,
    pub least: f64,
    pub median: f64,
    pub longest: f64,
}

impl<'a> Spread<'a> {
    pub fn of(stage: &'a StageRecord) -> Option<Self> {
        let mut times: Vec<f64> = stage.tasks.iter().map(|task| task.cpu_seconds).collect();
        times.sort_by(f64::total_cmp);
        let start = stage.tasks.iter().map(|task| task.start).reduce(f64::min)?;
        let end = stage.tasks.iter().map(|task| task.end).reduce(f64::max)?;
        let (least, median, longest) = (times[0], times[times.len() / 2], times[times.len() - 1]);
        Some(Self { stage, elapsed: end - start, least, median, longest })
    }

    /// The times that a table of stages shows.
    pub fn columns(&self) -> [f64; 7] {
        let waits = self.stage.waits;
        [
            self.elapsed,
            self.least,
            self.median,
            self.longest,
            waits.io_seconds,
            waits.memory_seconds,
            waits.lock_seconds,
        ]
    }
}

/// The elapsed time in which a task had a thread.
pub fn running_seconds(task: &TaskRecord) -> f64 {
    task.stretches().map(|stretch| stretch.end - stretch.start).sum()
}

/// The part of a statement's `seconds` in which no task ran.
pub fn seconds_without_tasks(stages: &[StageRecord], seconds: f64) -> f64 {
    let mut stretches: Vec<_> = stages.iter().flat_map(|stage| &stage.tasks).flat_map(TaskRecord::stretches).collect();
    stretches.sort_by(|a, b| a.start.total_cmp(&b.start));
    let (mut covered, mut reached) = (0.0, 0.0_f64);
    for stretch in stretches {
        covered += (stretch.end - stretch.start.max(reached)).max(0.0);
        reached = reached.max(stretch.end);
    }
    (seconds - covered).max(0.0)
}
