//! The time that a thread spends on files, on making room in memory, and on locks that another thread holds.
//! Invariant: no moment counts twice; of nested waits, the outermost has it all.

use std::cell::Cell;
use std::ops::Add;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;

use super::Cost;

thread_local! {
    static WAITED: Cell<Waits> = const { Cell::new(Waits { io_seconds: 0.0, memory_seconds: 0.0, lock_seconds: 0.0 }) };
    /// The mean time of the reads that this thread has timed since its last slow one, and how many they were.
    static QUICK_READS: Cell<(f64, u32)> = const { Cell::new((0.0, 0)) };
}

/// A read that takes longer did not come from the system's cache.
const QUICK_READ_SECONDS: f64 = 2e-4;
/// After so many quick reads in a row, one in so many is timed, and the others count as their mean.
const QUICK_STREAK: u32 = 16;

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

impl Waits {
    /// Reads that were not timed may have been quicker than they counted as.
    pub(super) fn within(self, seconds: f64) -> Self {
        Self { io_seconds: self.io_seconds.min(seconds), ..self }
    }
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
        let (mut waited, started) = (WAITED.get(), Instant::now());
        let result = work();
        *match self {
            Self::Io => &mut waited.io_seconds,
            Self::Memory => &mut waited.memory_seconds,
            Self::Lock => &mut waited.lock_seconds,
        } += started.elapsed().as_secs_f64();
        WAITED.set(waited);
        result
    }
}

/// As [`Wait::during`], for reads that are so many and so short that the clock would slow them.
pub fn during_read<T>(read: impl FnOnce() -> T) -> T {
    let (before, (mean, streak)) = (WAITED.get(), QUICK_READS.get());
    if !Cost::is_any_current() {
        return read();
    }
    if streak == QUICK_STREAK && fastrand::u32(..QUICK_STREAK) > 0 {
        WAITED.set(Waits { io_seconds: before.io_seconds + mean, ..before });
        return read();
    }
    let result = Wait::Io.during(read);
    let (seconds, streak) = (WAITED.get().io_seconds - before.io_seconds, QUICK_STREAK.min(streak + 1));
    QUICK_READS.set(if seconds < QUICK_READ_SECONDS {
        (mean + (seconds - mean) / f64::from(streak), streak)
    } else {
        (0.0, 0)
    });
    result
}

/// This thread's waits since the last call.
pub(super) fn take() -> Waits {
    WAITED.take()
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
