//! The worker threads: where each looks for a task, and what it checks between the task's steps.
//! Invariant: a worker takes another node's task only when its own node has none.

use std::fs::File;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use core_affinity::CoreId;
use crossbeam::deque;

use super::checkpoint::{attending, inject_into_step};
use super::job::Entry;
use super::memory::keeping_spares;
use super::scheduler::Scheduler;
use super::this_thread;
use super::topology::{Seat, right_to_pin};
use super::{Counter, Step, Topology, catch_panic};
use crate::error::{Result, error};
use crate::settings::Settings;

/// How long a job keeps a worker while another statement waits. Long enough to repay refilling the L2 cache.
const TIME_SLICE: Duration = Duration::from_millis(2);
/// Expressions are evaluated by recursion. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 64 << 20;

/// Owns the threads, and joins them when dropped.
pub(super) struct Workers {
    pub scheduler: Arc<Scheduler>,
    /// Where the settings would have the workers. They are pinned there only while `_pinning` is held.
    seats: Vec<Seat>,
    _pinning: Option<File>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn start(settings: &Settings, topology: &Topology) -> Result<Self> {
        let seats = topology.seats(settings.threads, settings.pin_workers);
        let deques: Vec<_> = seats.iter().map(|_| deque::Worker::new_lifo()).collect();
        let stealers = seats.iter().zip(&deques).map(|(seat, deque)| (seat.node, deque.stealer())).collect();
        let scheduler = Arc::new(Scheduler::new(topology.node_count(), stealers));
        let pinning = seats.first().and_then(|seat| right_to_pin(seat.core?));
        let is_pinned = pinning.is_some();
        let mut workers = Self { scheduler, seats, _pinning: pinning, threads: Vec::new() };
        for (index, deque) in deques.into_iter().enumerate() {
            let (seat, scheduler) = (workers.seats[index], Arc::clone(&workers.scheduler));
            let seat = Seat { core: seat.core.filter(|_| is_pinned), ..seat };
            let worker = Worker { index, seat, deque, scheduler, turn: 0, turn_began: Instant::now() };
            let builder = std::thread::Builder::new().name(format!("evenkeel-{index}")).stack_size(STACK_BYTES);
            let thread = builder.spawn(|| worker.run());
            workers.threads.push(thread.map_err(|cause| error!(Io, "cannot start worker {index}: {cause}"))?);
        }
        Ok(workers)
    }

    pub fn count(&self) -> usize {
        self.seats.len()
    }

    pub fn include_this_thread(&self) -> bool {
        this_thread::worker()
            .and_then(|index| self.threads.get(index))
            .is_some_and(|it| it.thread().id() == std::thread::current().id())
    }

    /// Whether `start` would make the same workers again.
    pub fn suit(&self, settings: &Settings, topology: &Topology) -> bool {
        self.seats == topology.seats(settings.threads, settings.pin_workers)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.scheduler.close();
        let this_thread = std::thread::current().id();
        for thread in self.threads.drain(..).filter(|thread| thread.thread().id() != this_thread) {
            // A task's panic has already become its statement's error.
            thread.join().ok();
        }
    }
}

struct Worker {
    index: usize,
    seat: Seat,
    /// What this worker's tasks gave away. It takes the newest, which is nearest; thieves take the oldest and largest.
    deque: deque::Worker<Entry>,
    scheduler: Arc<Scheduler>,
    /// The position of the job that it serves first.
    turn: usize,
    turn_began: Instant,
}

impl Worker {
    fn run(mut self) {
        this_thread::become_worker(self.index, self.seat.node);
        if let Some(id) = self.seat.core {
            // Where pinning is refused, the worker runs unpinned.
            core_affinity::set_for_current(CoreId { id });
        }
        loop {
            while let Some(entry) = self.find_task() {
                self.run_task(entry);
            }
            if !self.scheduler.wait_for_work() {
                return;
            }
            self.turn_began = Instant::now();
        }
    }

    fn find_task(&mut self) -> Option<Entry> {
        if let Some(entry) = self.deque.pop() {
            self.scheduler.count_taken(1);
            return Some(entry);
        }
        if self.turn_began.elapsed() > TIME_SLICE {
            self.turn += 1;
            self.turn_began = Instant::now();
        }
        [false, true].into_iter().find_map(|may_roam| {
            let count_theft = |entry: &Entry| entry.job.run.counters.add(Counter::TasksStolen, 1);
            let steal = || self.scheduler.steal((!may_roam).then_some(self.seat.node)).inspect(count_theft);
            self.scheduler.take(&mut self.turn, self.seat.node, may_roam).or_else(steal)
        })
    }

    fn run_task(&mut self, mut entry: Entry) {
        let job = Arc::clone(&entry.job);
        if job.is_aborted() {
            return entry.retire();
        }
        if let Some(node) = entry.node.filter(|_| self.scheduler.node_count() > 1) {
            let counter = if node == self.seat.node { Counter::TasksOnOwnNode } else { Counter::TasksOnOtherNode };
            job.run.counters.add(counter, 1);
        }
        let (mut record, workers) = (entry.record.take(), self.scheduler.worker_count());
        let last_step = job.run.timed(job.stage, &mut record, self.index, || {
            let mode = job.run.mode(true);
            let steps =
                || this_thread::in_mode(mode, || attending(&job.run, || catch_panic(|| self.run_steps(&mut entry))));
            keeping_spares(workers, steps)
        });
        entry.record = record;
        match last_step {
            Ok(Step::More) => job.enqueue(vec![entry]),
            Ok(Step::Wait(ticket)) => job.park(entry, ticket),
            Ok(Step::Done) => entry.retire(),
            Err(error) => {
                job.abort(Some(error));
                entry.retire();
            }
        }
    }

    /// Steps the task until it ends, waits, or must make way.
    fn run_steps(&mut self, entry: &mut Entry) -> Result<Step> {
        loop {
            if entry.job.run.force_split || self.scheduler.is_starved() {
                self.share(entry);
            }
            entry.job.run.check_deadline()?;
            inject_into_step(&entry.job.run, &self.scheduler);
            let step = entry.task.step()?;
            if !matches!(step, Step::More) || entry.job.is_aborted() {
                return Ok(step);
            }
            if self.scheduler.has_queued() && self.turn_began.elapsed() > TIME_SLICE {
                if self.scheduler.another_statement_waits(&entry.job.run) {
                    entry.job.run.counters.add(Counter::TasksPreempted, 1);
                    return Ok(step);
                }
                self.turn_began = Instant::now();
            }
        }
    }

    fn share(&self, entry: &mut Entry) {
        let Some(task) = entry.task.split() else { return };
        let part = entry.job.adopt_split(entry, task);
        entry.job.run.counters.add(Counter::TasksSplit, 1);
        self.scheduler.count_queued(1);
        self.deque.push(part);
        self.scheduler.wake(1);
    }
}
