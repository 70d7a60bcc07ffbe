//! The engine's one budget: who holds how much, whom to evict, and how much freed memory may stay resident.
//! Invariant: a reservation never takes `used` past the limit, and no holder is called with the ledger locked.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::admission::Gate;
use super::arena::{Arena, HUGE_PAGE};
use super::format_bytes;
use super::holders::Holders;
use super::janitor::Activity;
use crate::error::{Error, Result, error};
use crate::runtime::{TimedLock, check_cancelled};

/// Arenas grow by whole huge pages, so trimming to the very limit would give back what was just taken.
const RESIDENT_SLACK: usize = 2 * HUGE_PAGE;

const MOST_HEADROOM: usize = 32 << 20;

/// What an engine's running queries, unread results and loaded tables hold at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Bytes that count towards `memory_limit`.
    pub memory_bytes: u64,
    /// Bytes in spill files.
    pub spill_bytes: u64,
}

pub struct MemoryPool {
    limit: AtomicUsize,
    /// Changed only with the ledger locked.
    used: AtomicUsize,
    ledger: Mutex<Vec<(&'static str, usize)>>,
    pub(super) holders: Holders,
    /// One for each NUMA node.
    pub(super) arenas: Vec<Arena>,
    pub(super) activity: Activity,
    pub(super) gate: Arc<Gate>,
    pub(super) spill_space: Arc<crate::runtime::SpillSpace>,
}

impl MemoryPool {
    pub fn new(limit: usize, node_count: usize) -> Self {
        Self {
            limit: AtomicUsize::new(limit),
            used: AtomicUsize::new(0),
            ledger: Mutex::default(),
            holders: Holders::default(),
            arenas: (0..node_count).map(|_| Arena::default()).collect(),
            activity: Activity::default(),
            gate: Arc::default(),
            spill_space: Arc::default(),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// What can be spilled or given back is kept below this, to leave room for the allocator's slack.
    fn soft_limit(&self) -> usize {
        self.limit() - (self.limit() / 12).min(MOST_HEADROOM).next_multiple_of(HUGE_PAGE).saturating_sub(HUGE_PAGE)
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn usage(&self) -> Usage {
        Usage { memory_bytes: self.used() as u64, spill_bytes: self.spill_space.bytes() }
    }

    /// Evicts down to a lower limit, or refuses it.
    pub fn set_limit(&self, limit: usize) -> Result<()> {
        while self.used() > limit {
            if !self.holders.evict_one()? {
                let (limit, holders) = (format_bytes(limit as u64), self.largest_consumers());
                return Err(error!(OutOfMemory, "cannot lower memory_limit to {limit}: more is in use{holders}"));
            }
        }
        self.limit.store(limit, Relaxed);
        self.trim();
        Ok(())
    }

    pub(super) fn acquire(&self, consumer: &'static str, bytes: usize, on_eviction: impl Fn()) -> Result<()> {
        // A failure to spill matters only if the hard limit then calls for it.
        while self.used().saturating_add(bytes) > self.soft_limit()
            && bytes <= self.limit()
            && self.holders.evict_one().unwrap_or(false)
        {
            check_cancelled()?;
            on_eviction();
        }
        if bytes <= self.limit() && self.holders.evict_until(|| self.try_acquire(consumer, bytes), on_eviction)? {
            return Ok(());
        }
        Err(self.shortage(consumer, bytes))
    }

    fn try_acquire(&self, consumer: &'static str, bytes: usize) -> bool {
        let mut ledger = self.ledger.timed_lock();
        if bytes > self.limit().saturating_sub(self.used()) {
            return false;
        }
        self.used.store(self.used() + bytes, Relaxed);
        match ledger.iter_mut().find(|(name, _)| *name == consumer) {
            Some((_, held)) => *held += bytes,
            None => ledger.push((consumer, bytes)),
        }
        true
    }

    pub(super) fn release(&self, consumer: &'static str, bytes: usize) {
        let mut ledger = self.ledger.timed_lock();
        self.used.store(self.used() - bytes, Relaxed);
        if let Some((_, held)) = ledger.iter_mut().find(|(name, _)| *name == consumer) {
            *held -= bytes;
        }
    }

    /// Gives freed memory back to the system, as far as it and the reserved memory together pass the limit.
    pub(super) fn trim(&self) {
        let excess = |warm: fn(&Arena) -> usize| {
            (self.used() + self.arenas.iter().map(warm).sum::<usize>()).saturating_sub(self.soft_limit())
        };
        if excess(Arena::most_warm_bytes) > RESIDENT_SLACK && excess(Arena::warm_bytes) > RESIDENT_SLACK {
            self.arenas.iter().for_each(|arena| arena.cool(excess(Arena::warm_bytes)));
        }
    }

    /// Bytes that are free but still resident.
    pub(super) fn warm_bytes(&self) -> usize {
        self.arenas.iter().map(Arena::warm_bytes).sum()
    }

    fn shortage(&self, consumer: &str, bytes: usize) -> Error {
        let [wanted, used, limit] = [bytes, self.used(), self.limit()].map(|bytes| format_bytes(bytes as u64));
        error!(
            OutOfMemory,
            "out of memory: {consumer} needs {wanted} more, and {used} of the memory_limit of {limit} is in use{}; \
             raise memory_limit, or lower threads",
            self.largest_consumers()
        )
    }

    fn largest_consumers(&self) -> String {
        let mut ledger = self.ledger.timed_lock().clone();
        ledger.retain(|(_, bytes)| *bytes > 0);
        ledger.sort_by_key(|(_, bytes)| Reverse(*bytes));
        let largest = ledger.iter().take(3).map(|(name, bytes)| format!("{name} {}", format_bytes(*bytes as u64)));
        if ledger.is_empty() { String::new() } else { format!(" ({})", largest.collect::<Vec<_>>().join(", ")) }
    }
}
