//! The engine's one budget: who holds how much, whom to evict, and how much freed memory may stay resident.
//! Invariant: a reservation never takes `used` past the limit, and no holder is called with the ledger locked.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::admission::Gate;
use super::arena::{Arena, HUGE_PAGE};
use super::janitor::Activity;
use super::{Evictable, format_bytes};
use crate::error::{Error, Result, error};

/// Arenas grow by whole huge pages, so trimming to the very limit would give back what was just taken.
const RESIDENT_SLACK: usize = 2 * HUGE_PAGE;

const MOST_HEADROOM: usize = 32 << 20;

pub struct MemoryPool {
    limit: AtomicUsize,
    /// Changed only with the ledger locked.
    used: AtomicUsize,
    ledger: Mutex<Vec<(&'static str, usize)>>,
    holders: Mutex<Vec<Weak<dyn Evictable>>>,
    /// Shared by evictions in flight; taking it alone waits for them.
    evicting: RwLock<()>,
    evictions: AtomicUsize,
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
            holders: Mutex::default(),
            evicting: RwLock::default(),
            evictions: AtomicUsize::new(0),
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

    /// Evicts down to a lower limit, or refuses it.
    pub fn set_limit(&self, limit: usize) -> Result<()> {
        while self.used() > limit {
            if !self.evict_one()? {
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
            && self.evict_one().unwrap_or(false)
        {
            on_eviction();
        }
        // The count of evictions when this thread last found nothing to evict.
        let mut exhausted_at = None;
        while !self.try_acquire(consumer, bytes) {
            if bytes > self.limit() {
                return Err(self.shortage(consumer, bytes));
            }
            if self.evict_one()? {
                on_eviction();
                continue;
            }
            drop(self.evicting.write());
            let evictions = Some(self.evictions.load(SeqCst));
            if std::mem::replace(&mut exhausted_at, evictions) == evictions {
                return Err(self.shortage(consumer, bytes));
            }
        }
        Ok(())
    }

    fn try_acquire(&self, consumer: &'static str, bytes: usize) -> bool {
        let mut ledger = self.ledger.lock();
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
        let mut ledger = self.ledger.lock();
        self.used.store(self.used() - bytes, Relaxed);
        if let Some((_, held)) = ledger.iter_mut().find(|(name, _)| *name == consumer) {
            *held -= bytes;
        }
    }

    pub(super) fn register(&self, holder: Weak<dyn Evictable>) {
        let mut holders = self.holders.lock();
        if holders.len() == holders.capacity() {
            holders.retain(|holder| holder.strong_count() > 0);
        }
        holders.push(holder);
    }

    fn live_holders(&self) -> Vec<Arc<dyn Evictable>> {
        self.holders.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn evictable_bytes(&self) -> usize {
        self.live_holders().iter().map(|holder| holder.evictable_bytes()).sum()
    }

    /// Evicts one piece from the largest holder that has one.
    fn evict_one(&self) -> Result<bool> {
        let _in_flight = self.evicting.read();
        let mut holders = self.live_holders();
        holders.sort_by_cached_key(|holder| Reverse(holder.evictable_bytes()));
        for holder in holders {
            if holder.evict()? {
                self.evictions.fetch_add(1, SeqCst);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives freed memory back to the system, as far as it and the reserved memory together pass the limit.
    pub(super) fn trim(&self) {
        let excess = || (self.used() + self.warm_bytes()).saturating_sub(self.soft_limit());
        if excess() > RESIDENT_SLACK {
            self.arenas.iter().for_each(|arena| arena.cool(excess()));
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
        let mut ledger = self.ledger.lock().clone();
        ledger.retain(|(_, bytes)| *bytes > 0);
        ledger.sort_by_key(|(_, bytes)| Reverse(*bytes));
        let largest = ledger.iter().take(3).map(|(name, bytes)| format!("{name} {}", format_bytes(*bytes as u64)));
        if ledger.is_empty() { String::new() } else { format!(" ({})", largest.collect::<Vec<_>>().join(", ")) }
    }
}
