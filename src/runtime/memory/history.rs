//! A statement's reserved and spilled bytes over time, in a bounded number of samples that keep every peak.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use serde::Serialize;

const MOST_SAMPLES: usize = 512;
/// A smaller change than this, or than a 64th of what is reserved, does not even read the clock.
const LEAST_CHANGE: usize = 64 << 10;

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
    last_bytes: AtomicUsize,
    /// With the seconds that a sample spans.
    samples: Mutex<(Vec<MemorySample>, f64)>,
}

impl History {
    pub fn new(started: Instant) -> Self {
        Self { started, last_bytes: 0.into(), samples: Mutex::default() }
    }

    pub fn note(&self, bytes: usize, spilled_bytes: impl FnOnce() -> u64) {
        if bytes.abs_diff(self.last_bytes.load(Relaxed)) < LEAST_CHANGE.max(bytes / 64) {
            return;
        }
        // Whoever holds the lock is noting much the same.
        let Some(mut guard) = self.samples.try_lock() else { return };
        let ((samples, span), seconds) = (&mut *guard, self.started.elapsed().as_secs_f64());
        self.last_bytes.store(bytes, Relaxed);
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
        history.note(5 << 20, || 42);
        let samples = history.samples();
        assert!(samples.len() <= MOST_SAMPLES);
        assert_eq!(samples.iter().map(|sample| sample.peak_bytes).max(), Some(900 << 20));
        assert_eq!(samples.last().map(|last| (last.bytes, last.spilled_bytes)), Some((5 << 20, 42)));
    }
}
