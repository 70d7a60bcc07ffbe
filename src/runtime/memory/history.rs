//! A statement's reserved and spilled bytes over time, in a bounded number of samples that keep the peaks.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use crossbeam::utils::CachePadded;
use parking_lot::Mutex;
use serde::Serialize;

const MOST_SAMPLES: usize = 512;
/// Buffers come and go all the time, so only one change in so many is sampled, unless it is large or sets a peak.
const CHANGES_PER_SAMPLE: u32 = 256;
const LARGE_CHANGE: usize = 4 << 20;
const LEAST_RISE: usize = 16 << 10;

thread_local! {
    static CHANGES: Cell<u32> = const { Cell::new(0) };
}

/// The statement's memory from one moment until the next sample.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct MemorySample {
    /// Seconds from the start of the statement.
    pub seconds: f64,
    /// Reserved bytes, as of the last change before the next sample.
    pub bytes: usize,
    /// The most that was reserved before the next sample.
    pub peak_bytes: usize,
    /// All that had been spilled by then.
    pub spilled_bytes: u64,
}

pub(super) struct History {
    started: Instant,
    /// The bytes of the last sample, and of the highest.
    sampled: CachePadded<[AtomicUsize; 2]>,
    /// With the seconds that a sample spans.
    samples: Mutex<(Vec<MemorySample>, f64)>,
}

impl History {
    pub fn new(started: Instant) -> Self {
        Self { started, sampled: CachePadded::default(), samples: Mutex::default() }
    }

    pub fn note(&self, bytes: usize, spilled_bytes: impl FnOnce() -> u64) {
        let [last, highest] = self.sampled.each_ref().map(|bytes| bytes.load(Relaxed));
        let is_due = CHANGES.replace(CHANGES.get().wrapping_add(1)).is_multiple_of(CHANGES_PER_SAMPLE);
        if !is_due
            && bytes.abs_diff(last) < LARGE_CHANGE.max(bytes / 32)
            && bytes < highest + LEAST_RISE.max(highest / 32)
        {
            return;
        }
        // Whoever holds the lock is noting much the same.
        let Some(mut guard) = self.samples.try_lock() else { return };
        let ((samples, span), seconds) = (&mut *guard, self.started.elapsed().as_secs_f64());
        self.sampled[0].store(bytes, Relaxed);
        self.sampled[1].fetch_max(bytes, Relaxed);
        samples.push(MemorySample { seconds, bytes, peak_bytes: bytes, spilled_bytes: spilled_bytes() });
        if samples.len() > MOST_SAMPLES {
            *span = 2.0 * seconds / MOST_SAMPLES as f64;
            samples.dedup_by(|later, earlier| merge(earlier, later, *span));
        } else if let [.., earlier, later] = &mut samples[..]
            && merge(earlier, later, *span)
        {
            samples.pop();
        }
    }

    pub fn samples(&self) -> Vec<MemorySample> {
        self.samples.lock().0.clone()
    }
}

/// Adds `later` to `earlier` if it lies within its span, and says whether it did.
fn merge(earlier: &mut MemorySample, later: &MemorySample, span: f64) -> bool {
    let is_within = later.seconds - earlier.seconds < span;
    if is_within {
        *earlier =
            MemorySample { seconds: earlier.seconds, peak_bytes: earlier.peak_bytes.max(later.peak_bytes), ..*later };
    }
    is_within
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_bounded_and_keep_the_peak_and_the_last_level() {
        let history = History::new(Instant::now());
        (1..100_000).for_each(|turn| history.note(if turn == 777 { 900 << 20 } else { (turn % 3) << 20 }, || 0));
        history.note(50 << 20, || 42);
        let samples = history.samples();
        assert!(samples.len() <= MOST_SAMPLES);
        assert_eq!(samples.iter().map(|sample| sample.peak_bytes).max(), Some(900 << 20));
        assert_eq!(samples.last().map(|last| (last.bytes, last.spilled_bytes)), Some((50 << 20, 42)));
    }
}
