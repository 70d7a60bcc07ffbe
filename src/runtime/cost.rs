//! What one operator used: time, memory and event counts.
//!
//! A thread works for one operator at a time. Reservations, spill files and parallel maps belong to the operator that
//! was current when they were made, so no code between the coordinator and the pool has to pass it on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

use super::label::{Label, Level};
use super::{Counter, Counters};

scoped_tls::scoped_thread_local!(static CURRENT: Cost);

/// A handle on one operator's totals. The default one measures nothing.
#[derive(Clone, Debug, Default)]
pub struct Cost {
    totals: Option<Arc<CachePadded<Totals>>>,
    /// Not among the totals, whose cache line other workers write, since it is read for every batch.
    label: Label,
}

#[derive(Debug, Default)]
struct Totals {
    nanos: AtomicU64,
    bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
    counters: Counters,
}

impl Cost {
    pub fn new(is_metered: bool) -> Self {
        if is_metered { Self { totals: Some(Arc::default()), label: Label::new() } } else { Self::default() }
    }

    /// That of the operator that this thread works for.
    pub fn current() -> Self {
        if CURRENT.is_set() { CURRENT.with(Self::clone) } else { Self::default() }
    }

    pub(super) fn is_current(&self) -> bool {
        if CURRENT.is_set() { CURRENT.with(|cost| self.is_same(cost)) } else { !self.is_metered() }
    }

    pub(super) fn is_any_current() -> bool {
        CURRENT.is_set()
    }

    /// Counts for the current operator alone. [`Counters::add`] counts for the statement too.
    pub fn count_for_current(counter: Counter, amount: u64) {
        if amount > 0 && CURRENT.is_set() {
            CURRENT.with(|cost| cost.count(counter, amount));
        }
    }

    pub fn is_metered(&self) -> bool {
        self.totals.is_some()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.totals.as_ref().map(Arc::as_ptr) == other.totals.as_ref().map(Arc::as_ptr)
    }

    /// Gives the operator its name in flamegraphs.
    pub fn name(&self, name: impl FnOnce() -> String) {
        self.label.name(Level::Operator, name);
    }

    /// Makes this operator the current one during `work`.
    #[inline]
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.is_metered() { CURRENT.set(self, || self.label.around(work)) } else { work() }
    }

    /// The same, and charges it the time.
    pub(super) fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = self.is_metered().then(Instant::now);
        let result = self.enter(work);
        started.inspect(|started| self.add_time(started.elapsed()));
        result
    }

    pub fn add_time(&self, time: Duration) {
        if let Some(totals) = &self.totals {
            totals.nanos.fetch_add(time.as_nanos() as u64, Relaxed);
        }
    }

    pub fn count(&self, counter: Counter, amount: u64) {
        if let Some(totals) = &self.totals {
            totals.counters.add_here(counter, amount);
        }
    }

    pub(super) fn reserved(&self, bytes: usize) {
        if let Some(totals) = &self.totals {
            let held = totals.bytes.fetch_add(bytes, Relaxed) + bytes;
            if held > totals.peak_bytes.load(Relaxed) {
                totals.peak_bytes.fetch_max(held, Relaxed);
            }
        }
    }

    pub(super) fn released(&self, bytes: usize) {
        if let Some(totals) = &self.totals {
            totals.bytes.fetch_sub(bytes, Relaxed);
        }
    }

    pub fn seconds(&self) -> f64 {
        self.totals.as_ref().map_or(0.0, |totals| totals.nanos.load(Relaxed) as f64 / 1e9)
    }

    pub fn peak_bytes(&self) -> usize {
        self.totals.as_ref().map_or(0, |totals| totals.peak_bytes.load(Relaxed))
    }

    pub fn counted(&self, counter: Counter) -> u64 {
        self.totals.as_ref().map_or(0, |totals| totals.counters.get(counter))
    }
}
