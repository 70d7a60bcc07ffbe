//! A value that threads wait on. Every long wait of the engine is here, on the standard library's locks: `parking_lot`
//! lists its sleepers in one table for the process, which a forked child would inherit with dead threads in it.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::poll::poll_if_due;

/// Whoever ends a wait must take the lock between the change and the notification.
#[derive(Default)]
pub struct Monitor<T> {
    value: Mutex<T>,
    changed: Condvar,
    /// Spares a system call when nobody waits.
    waiting: AtomicUsize,
}

impl<T> Monitor<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A thread that polls goes on doing so.
    pub fn wait_while(&self, mut condition: impl FnMut(&mut T) -> bool) -> MutexGuard<'_, T> {
        while let Some(interval) = poll_if_due() {
            let mut guard = self.wait_while_for(interval, &mut condition);
            if !condition(&mut guard) {
                return guard;
            }
        }
        self.counted(|guard| self.changed.wait_while(guard, condition).unwrap_or_else(PoisonError::into_inner))
    }

    pub fn wait_while_for(&self, most: Duration, condition: impl FnMut(&mut T) -> bool) -> MutexGuard<'_, T> {
        self.counted(|guard| {
            self.changed.wait_timeout_while(guard, most, condition).unwrap_or_else(PoisonError::into_inner).0
        })
    }

    fn counted<'a>(&'a self, wait: impl FnOnce(MutexGuard<'a, T>) -> MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.waiting.fetch_add(1, SeqCst);
        let guard = wait(self.lock());
        self.waiting.fetch_sub(1, SeqCst);
        guard
    }

    /// Wakes up to so many threads.
    pub fn notify(&self, threads: usize) {
        match self.waiting.load(SeqCst) {
            0 => {}
            waiting if threads >= waiting => self.changed.notify_all(),
            _ => (0..threads).for_each(|_| self.changed.notify_one()),
        }
    }

    pub fn notify_all(&self) {
        self.notify(usize::MAX);
    }
}
