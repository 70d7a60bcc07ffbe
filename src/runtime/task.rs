//! The unit of scheduling. Invariant: a task never blocks its thread on another task; it returns `Wait` instead.

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Ticket;
use crate::error::{BoxError, Error, Result, error};

/// A piece of a stage's work. It may move to another worker between steps.
pub trait Task: Send {
    /// Does about one batch of work.
    fn step(&mut self) -> Result<Step>;

    /// Gives away part of the remaining work. Asked before each step while some worker is idle.
    fn split(&mut self) -> Option<Box<dyn Task>> {
        None
    }

    /// The NUMA node that holds its data.
    fn node(&self) -> Option<usize> {
        None
    }
}

/// What a task needs after a step.
pub enum Step {
    More,
    Done,
    /// Parks the task, not the worker, until the ticket's signal is notified.
    Wait(Ticket),
}

/// Turns a panic in `work` into an error, so that a bug fails one statement and no more.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| match panic.downcast::<Error>() {
        Ok(cancellation) => Err(*cancellation),
        Err(panic) => Err(error!(Internal, "internal error, please report it: {}", message_of(&*panic))),
    })
}

/// Runs the user's own code, which `culprit` names, so that its error or panic fails one statement and no more.
pub fn call_user<T>(culprit: impl Display, work: impl FnOnce() -> Result<T, BoxError>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(format!("it panicked: {}", message_of(&*panic)).into()))
        .map_err(|cause| Error::external(culprit, cause))
}

fn message_of(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("a panic with no message")
}
