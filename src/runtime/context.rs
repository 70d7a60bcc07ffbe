//! One statement's handle on the runtime: it starts stages, and keeps their record.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::checkpoint::{attending, inject_into_step};
use super::job::JobState;
use super::memory::{Admission, MemoryPool};
use super::record::Run;
use super::this_thread;
use super::worker::Workers;
use super::{
    Cost, Counters, Decision, Job, Memory, PartitionRecord, Process, Progress, StageRecord, Task, catch_panic, scoped,
};
use crate::error::{ErrorKind, Result, error};
use crate::settings::Settings;

/// Everything that one statement runs with.
pub struct Context {
    pub settings: Arc<Settings>,
    pub memory: Memory,
    pub counters: Counters,
    run: Arc<Run>,
    workers: Arc<Workers>,
    progress: OnceLock<Progress>,
    process: Process,
}

impl Context {
    pub(super) fn new(settings: Arc<Settings>, workers: Arc<Workers>, pool: Arc<MemoryPool>) -> Self {
        let run = Arc::new(Run::new(&settings));
        let counters = run.counters.clone();
        let memory =
            Memory::new(pool, counters.clone(), settings.query_memory_limit, settings.metering.then_some(run.started));
        Self { settings, memory, counters, run, workers, progress: OnceLock::new(), process: Process::current() }
    }

    #[cfg(test)]
    pub fn for_test() -> Arc<Self> {
        Self::for_test_with(Settings { threads: 2, ..Settings::default() })
    }

    #[cfg(any(test, feature = "fuzz-checks"))]
    pub fn for_test_with(settings: Settings) -> Arc<Self> {
        super::Runtime::new(&settings, super::Topology::new(Vec::new())).unwrap().context(Arc::new(settings))
    }

    pub fn workers(&self) -> usize {
        self.workers.count()
    }

    /// Waits until there is memory for one more query. Call it before reserving anything, and keep the result while
    /// stages run, but not while a reader is waited for.
    pub fn admit(&self, wanted_bytes: usize) -> Result<Admission> {
        /// Any query can run in this much, by spilling.
        const ENOUGH_BYTES_PER_WORKER: usize = 32 << 20;
        self.memory.admit(wanted_bytes, self.workers() * ENOUGH_BYTES_PER_WORKER, || self.check_cancelled())
    }

    /// Fails the running stages and all later ones. Each task stops at the end of its current step.
    pub fn cancel(&self) {
        self.run.cancelled.store(true, SeqCst);
        if self.process.check().is_ok() {
            self.workers.scheduler.cancel(&self.run);
        }
    }

    /// Does the caller's part of the statement's work, so that it can be cancelled and a panic fails only the statement.
    pub fn attend<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = this_thread::for_engine(self.engine(), || attending(&self.run, || catch_panic(work)));
        // On its way up, a cancellation may have been put into other words, such as that a value could not be read.
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Internal | ErrorKind::External => error,
            _ => self.run.check_cancelled().err().unwrap_or(error),
        })
    }

    fn engine(&self) -> usize {
        Arc::as_ptr(&self.workers).addr()
    }

    pub fn check_cancelled(&self) -> Result<()> {
        super::poll::poll_if_due();
        self.run.check_cancelled()
    }

    /// Makes the statement fail once `deadline` has passed.
    pub fn end_by(&self, deadline: Instant) {
        self.run.deadline.get_or_init(|| deadline);
    }

    pub fn report_to(&self, progress: &Progress) {
        self.progress.get_or_init(|| progress.clone()).expect(0.0);
    }

    /// `None` unless somebody watches.
    pub fn progress(&self) -> Option<&Progress> {
        self.progress.get()
    }

    /// Refuses a worker as the query's own thread, where it would wait for itself, and any thread that stands in for one.
    pub fn check_thread(&self) -> Result<()> {
        if self.workers.include_this_thread() || this_thread::is_called_by(self.engine()) {
            return Err(error!(Unsupported, "a function or source cannot query the engine that calls it"));
        }
        Ok(())
    }

    /// Starts tasks as one recorded stage, roughly in the order given, and returns at once.
    pub fn launch(self: &Arc<Self>, stage: &str, tasks: Vec<Box<dyn Task>>) -> Job {
        Job::new(JobState::start(&self.workers.scheduler, &self.run, stage, tasks), Arc::clone(&self.workers))
    }

    /// Applies `work` to each item in parallel, one task each, and returns the results in order.
    /// A single item runs in place, and so does a call from inside a task, which must not block its worker.
    pub fn map<I: Send, T: Send>(
        self: &Arc<Self>,
        stage: &str,
        items: Vec<I>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if this_thread::in_task() {
            return self.in_place(stage, items, work);
        }
        let cost = Some(Cost::current()).filter(Cost::is_metered).unwrap_or_else(|| self.new_cost());
        let work = |item| cost.timed(|| work(item));
        if items.len() <= 1 {
            return self.in_place(stage, items, work);
        }
        scoped::map(self, stage, items, work)
    }

    fn in_place<I, T>(&self, stage: &str, items: Vec<I>, f: impl Fn(I) -> Result<T>) -> Result<Vec<T>> {
        let in_task = this_thread::in_task();
        // Inside a task, the time already belongs to that task.
        let stage = (!in_task && !items.is_empty()).then(|| self.run.begin_stage(stage));
        let run_one = |item| {
            inject_into_step(&self.run, &self.workers.scheduler);
            self.check_cancelled()?;
            let Some(stage) = stage else { return f(item) };
            let mut record = None;
            let result = self.run.timed(stage, &mut record, 0, || self.attend(|| f(item)));
            self.run.end_task(stage, record);
            result
        };
        self.in_mode(|| items.into_iter().map(run_one).collect())
    }

    /// Runs `work` on this thread with the kernels and the hash that the statement's tasks use.
    pub fn in_mode<T>(&self, work: impl FnOnce() -> T) -> T {
        this_thread::in_mode(self.run.mode(this_thread::in_task()), work)
    }

    /// Records an adaptive choice for the profile.
    pub fn decide(&self, rule: &'static str, detail: String) {
        self.run.decisions.lock().push(Decision { rule, detail, seconds: self.seconds(), hot_values: None });
    }

    /// Records what is done about the hot key with these values.
    pub fn decide_on_hot_key(&self, values: String, detail: String) {
        let decision = Decision { rule: "hot_key", detail, seconds: self.seconds(), hot_values: Some(values) };
        self.run.decisions.lock().push(decision);
    }

    /// Records the bytes of a shuffle's partitions, and of the pieces in which they are read.
    pub fn note_partitions(&self, owner: &'static str, sizes: impl FnOnce() -> (Vec<u64>, Vec<u64>)) {
        if self.settings.metering {
            let (before, after) = sizes();
            self.run.partitions.lock().push(PartitionRecord { owner, seconds: self.seconds(), before, after });
        }
    }

    /// Records the statement's text for the profile.
    pub fn note_sql(&self, sql: &str) {
        self.run.sql.get_or_init(|| sql.to_owned());
    }

    /// The totals of one more operator.
    pub fn new_cost(&self) -> Cost {
        Cost::new(self.settings.metering)
    }

    pub fn sql(&self) -> &str {
        self.run.sql.get().map_or("", String::as_str)
    }

    pub fn partitions(&self) -> Vec<PartitionRecord> {
        self.run.partitions.lock().clone()
    }

    pub fn queued_seconds(&self) -> f64 {
        *self.run.queued_seconds.lock()
    }

    pub fn stages(&self) -> Vec<StageRecord> {
        self.run.stages.lock().clone()
    }

    pub fn decisions(&self) -> Vec<Decision> {
        self.run.decisions.lock().clone()
    }

    /// Seconds since the statement began, on the clock of its task records.
    pub fn seconds(&self) -> f64 {
        self.run.seconds()
    }
}
