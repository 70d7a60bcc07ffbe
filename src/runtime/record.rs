//! The record of a statement's run: its stages, tasks and decisions, and whether it was cancelled.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use super::label::{Label, Level};
use super::this_thread::Mode;
use super::{Counters, Stopwatch, Waits, os, this_thread, waits};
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
    /// What held them up.
    pub waits: Waits,
}

/// A piece of work that one thread at a time ran, and no other could share.
#[derive(Clone, Debug, Serialize)]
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
    /// Whether it ran on the caller's thread.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub on_caller: bool,
    /// Empty unless it was interrupted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) stretches: Vec<Stretch>,
    #[serde(skip)]
    pub(crate) waits: Waits,
}

impl TaskRecord {
    /// When and where it ran: once, unless it made way for another statement or waited for its reader.
    pub fn stretches(&self) -> impl Iterator<Item = Stretch> {
        let whole = Stretch { worker: self.worker, start: self.start, end: self.end };
        self.stretches.iter().copied().chain(self.stretches.is_empty().then_some(whole))
    }

    fn followed_by(mut self, later: Self) -> Self {
        if self.stretches.is_empty() {
            self.stretches = self.stretches().collect();
        }
        self.stretches.extend(later.stretches());
        let (cpu_seconds, waits) = (self.cpu_seconds + later.cpu_seconds, self.waits + later.waits);
        Self { start: self.start, cpu_seconds, stretches: self.stretches, waits, ..later }
    }
}

/// A time in which a task ran without a break.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Stretch {
    /// The worker that ran it.
    pub worker: usize,
    /// Seconds from the start of the statement.
    pub start: f64,
    /// Seconds from the start of the statement.
    pub end: f64,
}

/// How the partitions of one shuffle were dealt to tasks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartitionRecord {
    /// Whose rows they are, such as `a join`.
    pub owner: &'static str,
    /// Seconds from the start of the statement.
    pub seconds: f64,
    /// The bytes of each partition, as it was written.
    pub before: Vec<u64>,
    /// The bytes of each piece that is read, once small partitions are coalesced and large ones are split.
    pub after: Vec<u64>,
}

/// A choice that the engine made from what it measured.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// The rule that made it, such as `skew_split`.
    pub rule: &'static str,
    /// What was chosen, and the numbers behind it.
    pub detail: String,
    /// Seconds from the start of the statement.
    pub seconds: f64,
    /// The values of the hot key that it is about.
    #[serde(skip)]
    pub(crate) hot_values: Option<String>,
}

/// A stage that has begun.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    number: usize,
    label: Label,
}

/// The part of a context that its jobs share. It owns no threads, so a worker may drop it.
pub(super) struct Run {
    pub started: Instant,
    is_metered: bool,
    pub sql: OnceLock<String>,
    simd: bool,
    constant_hash: bool,
    pub force_split: bool,
    pub cancelled: AtomicBool,
    pub deadline: OnceLock<Instant>,
    pub most_batch_bytes: usize,
    pub fault: Option<Fault>,
    pub fault_passages: AtomicU64,
    pub counters: Counters,
    pub stages: Mutex<Vec<StageRecord>>,
    pub decisions: Mutex<Vec<Decision>>,
    pub partitions: Mutex<Vec<PartitionRecord>>,
    /// Seconds that the statement waited for its turn at the memory limit.
    pub queued_seconds: Mutex<f64>,
}

impl Run {
    pub fn new(settings: &Settings) -> Self {
        Self {
            started: Instant::now(),
            is_metered: settings.metering,
            sql: OnceLock::new(),
            simd: settings.simd,
            constant_hash: settings.constant_hash,
            force_split: settings.force_split,
            cancelled: AtomicBool::new(false),
            deadline: OnceLock::new(),
            most_batch_bytes: settings.memory_limit / settings.threads / 2,
            fault: settings.fault,
            fault_passages: AtomicU64::new(0),
            counters: Counters::new(if settings.metering { 1 + settings.threads } else { 0 }),
            stages: Mutex::default(),
            decisions: Mutex::default(),
            partitions: Mutex::default(),
            queued_seconds: Mutex::default(),
        }
    }

    pub fn mode(&self, in_task: bool) -> Mode {
        Mode { simd: self.simd, constant_hash: self.constant_hash, in_task }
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

    pub fn begin_stage(&self, name: &str) -> Stage {
        let label = Label::new();
        label.name(Level::Stage, || name.to_owned());
        let mut stages = self.stages.lock();
        stages.push(StageRecord { name: name.to_owned(), tasks: Vec::new(), waits: Waits::default() });
        Stage { number: stages.len() - 1, label }
    }

    /// Runs one stretch of a task, and adds its time to the task's record.
    pub fn timed<T>(
        &self,
        stage: Stage,
        record: &mut Option<TaskRecord>,
        worker: usize,
        work: impl FnOnce() -> T,
    ) -> T {
        if !self.is_metered {
            return work();
        }
        waits::forget();
        let watch = Stopwatch::start();
        let cpu_before = cpu_time_at(watch.started, BETWEEN_TASKS);
        let result = stage.label.around(work);
        let reading = watch.read();
        let cpu_after = cpu_time_at(reading.now, SHORT_TASK);
        let [start, end] = [watch.started, reading.now].map(|moment| (moment - self.started).as_secs_f64());
        let cpu_seconds = cpu_after.saturating_sub(cpu_before).as_secs_f64();
        let (on_caller, waits) = (this_thread::worker().is_none(), waits::so_far(&reading));
        let stretch = TaskRecord { worker, start, end, cpu_seconds, on_caller, stretches: Vec::new(), waits };
        *record = Some(match record.take() {
            Some(earlier) => earlier.followed_by(stretch),
            None => stretch,
        });
        result
    }

    /// Files a task's record; a task that never ran has none.
    pub fn end_task(&self, stage: Stage, record: Option<TaskRecord>) {
        if let Some(record) = record {
            let stage = &mut self.stages.lock()[stage.number];
            stage.waits = stage.waits + record.waits;
            stage.tasks.push(record);
        }
    }
}

/// A thread counts as having run for all of so short a pause or task.
const BETWEEN_TASKS: Duration = Duration::from_micros(20);
const SHORT_TASK: Duration = Duration::from_micros(100);
/// The longest that it may count so before the system is asked again.
const MOST_ASSUMED: Duration = Duration::from_micros(500);

#[derive(Clone, Copy)]
struct CpuTime {
    time: Duration,
    at: Instant,
    last_read: Instant,
}

thread_local! {
    static CPU_TIME: Cell<Option<CpuTime>> = const { Cell::new(None) };
}

/// This thread's processor time. The system call is saved if the last look was within `recently`.
fn cpu_time_at(now: Instant, recently: Duration) -> Duration {
    let current = match CPU_TIME.get().filter(|last| now - last.at < recently && now - last.last_read < MOST_ASSUMED) {
        Some(last) => CpuTime { time: last.time + (now - last.at), at: now, ..last },
        None => CpuTime { time: os::thread_cpu_time(), at: now, last_read: now },
    };
    CPU_TIME.set(Some(current));
    current.time
}
