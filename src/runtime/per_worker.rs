//! State that each thread keeps for itself during a stage, and that is gathered at the end.

use crossbeam::utils::CachePadded;
use parking_lot::Mutex;

use super::{Context, this_thread};

/// One slot for each worker, and one for the caller's thread.
pub struct PerWorker<T> {
    slots: Box<[CachePadded<Mutex<Option<T>>>]>,
}

impl<T> PerWorker<T> {
    pub fn new(context: &Context) -> Self {
        Self { slots: (0..=context.workers()).map(|_| CachePadded::default()).collect() }
    }

    /// Runs `work` on this thread's state, which `init` makes on first use. Must not be nested on the same value.
    pub fn with<R>(&self, init: impl FnOnce() -> T, work: impl FnOnce(&mut T) -> R) -> R {
        let caller = self.slots.len() - 1;
        let slot = this_thread::worker().map_or(caller, |worker| worker.min(caller));
        work(self.slots[slot].lock().get_or_insert_with(init))
    }

    /// Takes every state that was made.
    pub fn take_all(&self) -> Vec<T> {
        self.slots.iter().filter_map(|slot| slot.lock().take()).collect()
    }
}
