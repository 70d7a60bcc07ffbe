//! What the workers share: the running jobs, each other's deques, and a place to sleep.
//! Invariant: `queued` counts every task that a worker could take, and no worker sleeps while it is above zero.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crossbeam::deque::{Steal, Stealer};
use crossbeam::utils::CachePadded;
use parking_lot::RwLock;

use super::job::{Entry, JobState, cancellation};
use super::monitor::Monitor;
use super::record::Run;

/// How long an idle worker stays awake. It spans the usual gap between two stages, which then costs no wake-up.
const SPIN: Duration = Duration::from_micros(300);

pub(super) struct Scheduler {
    node_count: usize,
    /// Each worker's node, and the far end of its deque.
    stealers: Vec<(usize, Stealer<Entry>)>,
    jobs: RwLock<Vec<Arc<JobState>>>,
    queued: CachePadded<AtomicUsize>,
    idle: CachePadded<AtomicUsize>,
    closed: AtomicBool,
    bed: Monitor<()>,
}

impl Scheduler {
    pub fn new(node_count: usize, stealers: Vec<(usize, Stealer<Entry>)>) -> Self {
        Self {
            node_count,
            stealers,
            jobs: RwLock::default(),
            queued: CachePadded::default(),
            idle: CachePadded::default(),
            closed: AtomicBool::new(false),
            bed: Monitor::default(),
        }
    }

    pub fn node_count(&self) -> usize {
        self.node_count
    }

    pub fn worker_count(&self) -> usize {
        self.stealers.len()
    }

    pub fn add_job(&self, job: &Arc<JobState>) {
        self.jobs.write().push(Arc::clone(job));
    }

    pub fn remove_job(&self, job: &JobState) {
        self.jobs.write().retain(|other| !std::ptr::eq(&**other, job));
    }

    pub fn cancel(&self, run: &Arc<Run>) {
        run.cancelled.store(true, SeqCst);
        let jobs: Vec<_> = self.jobs.read().iter().filter(|job| Arc::ptr_eq(&job.run, run)).cloned().collect();
        jobs.iter().for_each(|job| job.abort(Some(cancellation())));
    }

    /// Takes a task from the first job that has one for `node`, starting at `turn`, which moves to that job.
    pub fn take(&self, turn: &mut usize, node: usize, may_roam: bool) -> Option<Entry> {
        let jobs = self.jobs.read();
        let mut in_turn = (0..jobs.len()).map(|offset| (*turn + offset) % jobs.len());
        let (position, entry) = in_turn.find_map(|position| Some((position, jobs[position].take(node, may_roam)?)))?;
        *turn = position;
        Some(entry)
    }

    /// Takes the oldest task in the deque of a worker on `node`, or of any worker.
    pub fn steal(&self, node: Option<usize>) -> Option<Entry> {
        let victims = self.stealers.iter().filter(|(home, _)| node.is_none_or(|node| node == *home));
        let attempt = || victims.clone().map(|(_, deque)| deque.steal()).collect::<Steal<_>>();
        let entry = std::iter::repeat_with(attempt).find(|steal| !steal.is_retry())?.success()?;
        self.count_taken(1);
        Some(entry)
    }

    pub fn another_statement_waits(&self, run: &Arc<Run>) -> bool {
        self.jobs.read().iter().any(|job| !Arc::ptr_eq(&job.run, run) && job.has_ready())
    }

    pub fn has_queued(&self) -> bool {
        self.queued.load(SeqCst) > 0
    }

    /// Whether some worker is idle with nothing to take.
    pub fn is_starved(&self) -> bool {
        self.idle.load(Relaxed) > self.queued.load(Relaxed)
    }

    /// Call this before the tasks can be taken, and `wake` after.
    pub fn count_queued(&self, tasks: usize) {
        self.queued.fetch_add(tasks, SeqCst);
    }

    pub fn count_taken(&self, tasks: usize) {
        self.queued.fetch_sub(tasks, SeqCst);
    }

    pub fn wake(&self, workers: usize) {
        // A worker that saw no task holds the lock until it is asleep.
        drop(self.bed.lock());
        self.bed.notify(workers);
    }

    /// Waits until a task may be there. False once the scheduler is closed.
    pub fn wait_for_work(&self) -> bool {
        let stays_idle = || !self.has_queued() && !self.closed.load(SeqCst);
        self.idle.fetch_add(1, Relaxed);
        let since = Instant::now();
        loop {
            // Yield, not spin: the thread that plans the next stage needs one of these cores.
            std::thread::yield_now();
            if !stays_idle() || since.elapsed() > SPIN {
                break;
            }
        }
        if stays_idle() {
            drop(self.bed.wait_while(|()| stays_idle()));
            // This worker may have just taken the core of the thread that was about to wake the others.
            self.wake(self.queued.load(SeqCst).saturating_sub(1));
        }
        self.idle.fetch_sub(1, Relaxed);
        !self.closed.load(SeqCst)
    }

    pub fn close(&self) {
        self.closed.store(true, SeqCst);
        self.wake(usize::MAX);
    }
}
