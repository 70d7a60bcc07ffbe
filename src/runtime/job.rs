//! The tasks of one running stage: their queues, their parking, and how the stage ends.
//! Invariant: a job is done only when every task has been dropped, so what they held is free by then.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::monitor::Monitor;
use super::record::{Run, Stage};
use super::scheduler::Scheduler;
use super::signal::Waiter;
use super::worker::Workers;
use super::{Signal, Task, TaskRecord, Ticket, catch_panic};
use crate::error::{Error, Result, error};

pub(super) fn cancellation() -> Error {
    error!(Cancelled, "the query was cancelled")
}

/// A running stage. Dropping it stops the stage.
pub struct Job {
    state: Arc<JobState>,
    _workers: Arc<Workers>,
}

impl Job {
    pub(super) fn new(state: Arc<JobState>, workers: Arc<Workers>) -> Self {
        Self { state, _workers: workers }
    }

    /// Blocks until the job is done. The first error of a task drops the other tasks, and is returned.
    pub fn wait(&self) -> Result<()> {
        self.state.wait().map_or(Ok(()), Err)
    }

    pub fn is_done(&self) -> bool {
        self.state.outcome.lock().done
    }

    /// Drops the remaining tasks with no error, and waits for the steps in progress.
    pub fn stop(&self) {
        self.state.abort(None);
        self.state.wait();
    }

    /// Notifies `signal` when the job is done, well or badly; at once if it is already.
    pub fn on_done(&self, signal: Arc<Signal>) {
        let mut outcome = self.state.outcome.lock();
        if outcome.done {
            drop(outcome);
            signal.notify();
        } else {
            outcome.listeners.push(signal);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A task with its place in the stage.
pub(super) struct Entry {
    pub task: Box<dyn Task>,
    pub job: Arc<JobState>,
    pub node: Option<usize>,
    pub record: Option<TaskRecord>,
    rank: Rank,
}

/// The position of a task, or of the one that it was split from, and a number that tells splits apart.
type Rank = (usize, usize);

struct Queues {
    /// One queue for each node, and a last one for tasks that have none. Ordered by rank, so that a task that was
    /// interrupted resumes before a later one starts: that bounds both open state and out-of-order output.
    ready: Vec<BTreeMap<Rank, Entry>>,
    parked: Vec<(Entry, Ticket)>,
}

#[derive(Default)]
struct Outcome {
    done: bool,
    error: Option<Error>,
    listeners: Vec<Arc<Signal>>,
}

pub(super) struct JobState {
    pub run: Arc<Run>,
    scheduler: Arc<Scheduler>,
    pub stage: Stage,
    queues: Mutex<Queues>,
    aborted: AtomicBool,
    live_tasks: AtomicUsize,
    splits: AtomicUsize,
    outcome: Monitor<Outcome>,
}

impl JobState {
    pub fn start(scheduler: &Arc<Scheduler>, run: &Arc<Run>, stage: &str, tasks: Vec<Box<dyn Task>>) -> Arc<Self> {
        let ready = (0..=scheduler.node_count()).map(|_| BTreeMap::new()).collect();
        let job = Arc::new(Self {
            run: Arc::clone(run),
            scheduler: Arc::clone(scheduler),
            stage: run.begin_stage(stage),
            queues: Mutex::new(Queues { ready, parked: Vec::new() }),
            aborted: AtomicBool::new(false),
            // The launch itself counts as a task, so that an empty job ends like any other.
            live_tasks: AtomicUsize::new(1),
            splits: AtomicUsize::new(0),
            outcome: Monitor::default(),
        });
        let entries = tasks.into_iter().enumerate().map(|(position, task)| job.adopt(task, (position, 0))).collect();
        scheduler.add_job(&job);
        // Checked after the job can be found, so that a cancellation at this moment is not missed.
        if run.cancelled.load(SeqCst) {
            job.abort(Some(cancellation()));
        }
        job.enqueue(entries);
        job.count_down();
        job
    }

    fn adopt(self: &Arc<Self>, task: Box<dyn Task>, rank: Rank) -> Entry {
        let node = task.node().filter(|node| *node < self.scheduler.node_count());
        self.live_tasks.fetch_add(1, SeqCst);
        Entry { task, job: Arc::clone(self), node, record: None, rank }
    }

    /// Makes what was split from `parent` a task of this job.
    pub fn adopt_split(self: &Arc<Self>, parent: &Entry, task: Box<dyn Task>) -> Entry {
        // A later split lies nearer to its parent's position, so it ranks earlier.
        self.adopt(task, (parent.rank.0, usize::MAX - self.splits.fetch_add(1, SeqCst)))
    }

    pub fn enqueue(&self, entries: Vec<Entry>) {
        let mut queues = self.queues.lock();
        if self.is_aborted() {
            drop(queues);
            return entries.into_iter().for_each(Entry::retire);
        }
        let count = entries.len();
        for entry in entries {
            queues.ready[entry.node.unwrap_or(self.scheduler.node_count())].insert(entry.rank, entry);
        }
        self.scheduler.count_queued(count);
        drop(queues);
        self.scheduler.wake(count);
    }

    /// Takes the earliest ready task that belongs to `node` or to none; failing that, if it `may_roam`, any other.
    /// Both are decided under one lock, since the node's own tasks may have come since the worker last looked.
    pub fn take(&self, node: usize, may_roam: bool) -> Option<Entry> {
        let mut queues = self.queues.lock();
        let anywhere = self.scheduler.node_count();
        let candidates = queues.ready.iter_mut().enumerate().filter_map(|(index, queue)| {
            let is_foreign = index != node && index != anywhere;
            Some((is_foreign, queue.first_entry().filter(|_| may_roam || !is_foreign)?))
        });
        let entry = candidates.min_by_key(|(is_foreign, first)| (*is_foreign, *first.key()))?.1.remove();
        self.scheduler.count_taken(1);
        Some(entry)
    }

    pub fn has_ready(&self) -> bool {
        self.queues.lock().ready.iter().any(|queue| !queue.is_empty())
    }

    pub fn park(self: &Arc<Self>, entry: Entry, ticket: Ticket) {
        let mut queues = self.queues.lock();
        // The queues stay locked until the task is in them, so a wake-up that follows will find it.
        if !self.is_aborted() && ticket.subscribe(Arc::downgrade(self) as Weak<dyn Waiter>) {
            queues.parked.push((entry, ticket));
        } else {
            drop(queues);
            self.enqueue(vec![entry]);
        }
    }

    pub fn is_aborted(&self) -> bool {
        self.aborted.load(SeqCst)
    }

    /// Drops the waiting tasks; the running ones are dropped by their workers. Only the first cause is kept.
    pub fn abort(&self, error: Option<Error>) {
        let mut outcome = self.outcome.lock();
        if outcome.done || self.aborted.swap(true, SeqCst) {
            return;
        }
        outcome.error = error;
        drop(outcome);
        let mut queues = self.queues.lock();
        let mut dropped: Vec<_> = queues.ready.iter_mut().flat_map(|it| std::mem::take(it).into_values()).collect();
        self.scheduler.count_taken(dropped.len());
        dropped.extend(queues.parked.drain(..).map(|(entry, _)| entry));
        drop(queues);
        dropped.into_iter().for_each(Entry::retire);
    }

    fn count_down(&self) {
        if self.live_tasks.fetch_sub(1, SeqCst) > 1 {
            return;
        }
        self.scheduler.remove_job(self);
        let mut outcome = self.outcome.lock();
        outcome.done = true;
        let listeners = std::mem::take(&mut outcome.listeners);
        drop(outcome);
        self.outcome.notify_all();
        listeners.iter().for_each(|signal| signal.notify());
    }

    fn wait(&self) -> Option<Error> {
        self.outcome.wait_while(|outcome| !outcome.done).error.clone()
    }
}

impl Waiter for JobState {
    fn wake(self: Arc<Self>) {
        let due = self.queues.lock().parked.extract_if(.., |(_, ticket)| ticket.is_due()).map(|it| it.0).collect();
        self.enqueue(due);
    }
}

impl Entry {
    /// Drops the task, files its record, and ends the job if it was the last.
    pub fn retire(self) {
        let Self { task, job, record, .. } = self;
        let dropped = catch_panic(|| {
            drop(task);
            Ok(())
        });
        if dropped.is_err() {
            job.abort(dropped.err());
        }
        job.run.end_task(job.stage, record);
        job.count_down();
    }
}
