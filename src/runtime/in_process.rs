//! Keeps a forked child away from its parent's engine, whose threads it lacks and whose locks may be held for ever.

use crate::error::{Result, error};

/// A value that only the process which made it may use. In another it is not even dropped.
#[derive(Debug)]
pub struct InProcess<T> {
    /// `None` only while this is dropped.
    value: Option<T>,
    process: Process,
}

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub struct Process(u32);

impl Process {
    pub fn current() -> Self {
        Self(std::process::id())
    }

    pub fn check(self) -> Result<()> {
        if self.0 == std::process::id() {
            return Ok(());
        }
        Err(error!(Forked, "the engine was started before a fork, and has no threads in the child; start another here"))
    }
}

impl<T> InProcess<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: Process::current() }
    }

    pub fn get(&self) -> Result<&T> {
        self.process.check().map(|()| self.value.as_ref().expect("it is taken only on drop"))
    }

    pub fn get_mut(&mut self) -> Result<&mut T> {
        self.process.check().map(|()| self.value.as_mut().expect("it is taken only on drop"))
    }
}

impl<T> Drop for InProcess<T> {
    fn drop(&mut self) {
        if self.process.check().is_err() {
            std::mem::forget(self.value.take());
        }
    }
}
