//! The places where work learns that its statement was cancelled, and where tests inject faults into it.
//!
//! The state belongs to the statement. A thread only points at the statement that it is working for, so that a kernel,
//! a rewrite or a file needs no context to ask.

use std::cell::RefCell;
use std::io;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Counter;
use super::job::cancellation;
use super::record::Run;
use super::scheduler::Scheduler;
use crate::error::Result;
use crate::settings::FaultPoint;

thread_local! {
    static STATEMENT: RefCell<Option<Arc<Run>>> = const { RefCell::new(None) };
}

const INJECTED: &str = "an injected fault";

/// Does `work` on behalf of `run`. The caller catches panics.
pub(super) fn attending<T>(run: &Arc<Run>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Arc<Run>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            STATEMENT.set(self.0.take());
        }
    }
    let _restore = Restore(STATEMENT.replace(Some(Arc::clone(run))));
    work()
}

fn ask<T>(question: impl FnOnce(&Run) -> T) -> Option<T> {
    STATEMENT.try_with(|run| run.borrow().as_deref().map(question)).ok()?
}

/// Fails if this thread's statement was cancelled, or is out of time.
pub fn check_cancelled() -> Result<()> {
    ask(Run::check_cancelled).unwrap_or(Ok(()))
}

/// The same for long loops that cannot return an error: it unwinds, silently, to the nearest `catch_panic`.
pub fn unwind_if_cancelled() {
    if let Err(cancelled) = check_cancelled()
        && cfg!(panic = "unwind")
        && !std::thread::panicking()
    {
        resume_unwind(Box::new(cancelled));
    }
}

/// Looks for a cancellation now and then, in a loop whose turns are too short to look in each.
#[derive(Default)]
pub struct Pulse(u16);

impl Pulse {
    #[inline(always)]
    pub fn beat(&mut self) {
        self.0 = self.0.wrapping_add(1);
        if self.0 == 0 {
            unwind_if_cancelled();
        }
    }
}

/// The most bytes that one function may make of one batch. They are outside the pool, so each worker gets a part of the
/// limit.
pub fn most_batch_bytes() -> usize {
    ask(|run| run.most_batch_bytes).unwrap_or(usize::MAX)
}

/// Fails as the system might, if the statement's `fault` setting says that this passage of `point` must.
pub fn inject(point: FaultPoint) -> io::Result<()> {
    if ask(|run| run.is_due(point)) == Some(true) { Err(io::Error::other(INJECTED)) } else { Ok(()) }
}

/// Cancels the statement or panics before a step of one of its tasks, if its `fault` setting says so.
pub(super) fn inject_into_step(run: &Arc<Run>, scheduler: &Scheduler) {
    if run.is_due(FaultPoint::Cancel) {
        scheduler.cancel(run);
    }
    if run.is_due(FaultPoint::Panic) {
        resume_unwind(Box::new(INJECTED));
    }
}

impl Run {
    pub(super) fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(SeqCst) { Err(cancellation()) } else { self.check_deadline() }
    }

    fn is_due(&self, point: FaultPoint) -> bool {
        let Some(fault) = self.fault.filter(|fault| fault.point == point) else { return false };
        let passage = self.fault_passages.fetch_add(1, Relaxed) + 1;
        let is_due = passage == fault.nth || fault.lasts && passage > fault.nth;
        self.counters.add(Counter::FaultsInjected, is_due.into());
        is_due
    }
}
