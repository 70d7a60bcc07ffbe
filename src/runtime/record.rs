//! The record of a statement's run: its stages, tasks and decisions, and whether it was cancelled.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use parking_lot::Mutex;
use serde::Serialize;

use super::{Counters, os};
use crate::error::{Result, error};
use crate::settings::{Fault, Settings};

/// A set of tasks that were started together.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StageRecord {
    /// What the stage does.
    pub name: String,
    /// Its tasks, in the order they ended.
    pub tasks: Vec<TaskRecord>,
}

/// A piece of work that one thread at a time ran, and no other could share.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskRecord {
    /// The worker that finished it. Work on the caller's thread counts as worker 0.
    pub worker: usize,
    /// Seconds from the start of the statement to its first step.
    pub start: f64,
    /// Seconds from the start of the statement to the end of its last step.
    pub end: f64,
    /// Processor time of its steps.
    pub cpu_seconds: f64,
}

/// A choice that the engine made from what it measured.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// The rule that made it, such as `skew_split`.
    pub rule: &'static str,
    /// What was chosen, and the numbers behind it.
    pub detail: String,
}

/// The part of a context that its jobs share. It owns no threads, so a worker may drop it.
pub(super) struct Run {
    started: Instant,
    pub simd: bool,
    pub force_split: bool,
    pub cancelled: AtomicBool,
    pub deadline: OnceLock<Instant>,
    pub fault: Option<Fault>,
    pub fault_passages: AtomicU64,
    pub counters: Counters,
    pub stages: Mutex<Vec<StageRecord>>,
    pub decisions: Mutex<Vec<Decision>>,
}

impl Run {
    pub fn new(settings: &Settings) -> Self {
        Self {
            started: Instant::now(),
            simd: settings.simd,
            force_split: settings.force_split,
            cancelled: AtomicBool::new(false),
            deadline: OnceLock::new(),
            fault: settings.fault,
            fault_passages: AtomicU64::new(0),
            counters: Counters::default(),
            stages: Mutex::default(),
            decisions: Mutex::default(),
        }
    }

    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// Workers ask between steps and the query's own thread between waits, so a time-out needs no timer.
    pub fn check_deadline(&self) -> Result<()> {
        match self.deadline.get() {
            Some(deadline) if Instant::now() >= *deadline => Err(error!(TimedOut, "the query ran past its time-out")),
            _ => Ok(()),
        }
    }

    /// Returns the new stage's number.
    pub fn begin_stage(&self, name: &str) -> usize {
        let mut stages = self.stages.lock();
        stages.push(StageRecord { name: name.to_owned(), tasks: Vec::new() });
        stages.len() - 1
    }

    /// Runs one stretch of a task, and adds its time to the task's record.
    pub fn timed<T>(&self, record: &mut Option<TaskRecord>, worker: usize, work: impl FnOnce() -> T) -> T {
        let (start, cpu_before) = (self.seconds(), os::thread_cpu_time());
        let result = work();
        let cpu_seconds = os::thread_cpu_time().saturating_sub(cpu_before).as_secs_f64();
        let (start, earlier_seconds) = record.map_or((start, 0.0), |earlier| (earlier.start, earlier.cpu_seconds));
        *record = Some(TaskRecord { worker, start, end: self.seconds(), cpu_seconds: earlier_seconds + cpu_seconds });
        result
    }

    /// Files a task's record; a task that never ran has none.
    pub fn end_task(&self, stage: usize, record: Option<TaskRecord>) {
        self.stages.lock()[stage].tasks.extend(record);
    }
}
