//! The time that a thread spends on files, on making room in memory, and on locks that another thread holds.
//! Invariant: no moment counts twice; of nested waits, the outermost has it all.

use std::cell::Cell;
use std::ops::Add;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;

use super::Cost;
use super::stopwatch::{Laps, Reading};

thread_local! {
    /// Ticks, for each kind of wait.
    static WAITED: Cell<[u64; 3]> = const { Cell::new([0; 3]) };
}

/// Elapsed time in which work was held up, summed over threads.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Waits {
    /// In reads and writes of files, whether the disk or the system's cache served them.
    pub io_seconds: f64,
    /// In making room for a reservation, by spilling or by waiting for another thread to.
    pub memory_seconds: f64,
    /// In waiting for a lock that another thread held.
    pub lock_seconds: f64,
}

impl Add for Waits {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            io_seconds: self.io_seconds + other.io_seconds,
            memory_seconds: self.memory_seconds + other.memory_seconds,
            lock_seconds: self.lock_seconds + other.lock_seconds,
        }
    }
}

/// What holds a thread up.
#[derive(Clone, Copy)]
pub enum Wait {
    Io,
    Memory,
    Lock,
}

impl Wait {
    /// Counts the time of `work` as this kind of wait.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        if !Cost::is_any_current() {
            return work();
        }
        let (mut waited, mut laps) = (WAITED.get(), Laps::start());
        let result = work();
        waited[self as usize] += laps.lap();
        WAITED.set(waited);
        result
    }
}

pub(super) fn forget() {
    WAITED.take();
}

/// This thread's waits since it last forgot them.
pub(super) fn so_far(reading: &Reading) -> Waits {
    let seconds = |wait: Wait| reading.time_of(WAITED.get()[wait as usize]).as_secs_f64();
    Waits { io_seconds: seconds(Wait::Io), memory_seconds: seconds(Wait::Memory), lock_seconds: seconds(Wait::Lock) }
}

/// For locks that tasks share.
pub trait TimedLock<T> {
    /// Locks, and reads the clock only if it has to wait.
    fn timed_lock(&self) -> MutexGuard<'_, T>;
}

impl<T> TimedLock<T> for Mutex<T> {
    fn timed_lock(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| Wait::Lock.during(|| self.lock()))
    }
}
