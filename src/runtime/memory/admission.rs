//! Lets only so many queries run their stages at once that each is sure of a useful part of the memory limit.
//! Invariant: a query waits here before it has reserved anything, and one is always let in.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::error::Result;

/// How soon a query that waits notices that it was cancelled.
const PATIENCE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Gate {
    inside: Mutex<usize>,
    left: Condvar,
}

/// A query's place among those that run. Dropping it lets the next one in.
pub struct Admission(Arc<Gate>);

impl Gate {
    pub fn inside(&self) -> usize {
        *self.inside.lock()
    }

    pub fn enter(self: &Arc<Self>, places: usize, check_cancelled: impl Fn() -> Result<()>) -> Result<Admission> {
        let mut inside = self.inside.lock();
        while *inside >= places.max(1) {
            check_cancelled()?;
            self.left.wait_for(&mut inside, PATIENCE);
        }
        *inside += 1;
        Ok(Admission(Arc::clone(self)))
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        *self.0.inside.lock() -= 1;
        self.0.left.notify_one();
    }
}
