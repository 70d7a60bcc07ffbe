//! The memory budget: reservations, buffers, and eviction when it runs short.
//! Invariant: bytes are reserved before they are allocated, and freed before their reservation ends.

mod admission;
mod arena;
mod buffer;
mod history;
mod holders;
mod janitor;
mod payer;
mod pool;
mod ranges;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use bytemuck::Pod;

pub use admission::Admission;
pub use buffer::PoolBuffer;
pub use history::MemorySample;
pub(super) use janitor::Janitor;
pub(super) use payer::keeping_spares;
pub(super) use pool::MemoryPool;
pub use pool::Usage;

use super::{Counter, Counters, check_cancelled, inject};
use crate::error::{Result, error};
use crate::settings::FaultPoint;
use history::History;
use holders::Holders;
use payer::Payer;

/// What even the smallest query counts as wanting.
const LEAST_CLAIM: usize = 2 << 20;

/// Holds reserved memory that it can move to disk when any statement needs room.
pub trait Evictable: Send + Sync {
    fn evictable_bytes(&self) -> usize;

    /// Spills one sealed piece of a few MiB, and says whether there was one. It is called on the reserving thread,
    /// perhaps on several at once, so it must not reserve, nor wait for a lock that is held while reserving.
    fn evict(&self) -> Result<bool>;
}

/// A statement's handle on the engine's pool.
#[derive(Clone)]
pub struct Memory(Arc<Account>);

struct Account {
    pool: Arc<MemoryPool>,
    counters: Counters,
    used: AtomicUsize,
    peak: AtomicUsize,
    /// What it asked for when it was admitted.
    claim: AtomicUsize,
    /// The most that the statement may reserve, and its holders, which it evicts to stay within that.
    cap: Option<(usize, Holders)>,
    history: Option<History>,
}

impl Account {
    fn limit(&self) -> usize {
        self.pool.limit().min(self.cap.as_ref().map_or(usize::MAX, |(cap, _)| *cap))
    }

    fn note(&self, bytes: usize) {
        if let Some(history) = &self.history {
            history.note(bytes, || self.counters.get(Counter::BytesSpilled));
        }
    }

    /// Counts `more` as used, and gives the new total.
    fn charge(&self, consumer: &str, more: usize) -> Result<usize> {
        let Some((cap, holders)) = &self.cap else {
            return Ok(self.used.fetch_add(more, Relaxed).saturating_add(more));
        };
        let mut total = 0;
        let within_cap = || {
            let grown = |used: usize| used.checked_add(more).filter(|total| total <= cap);
            self.used.fetch_update(Relaxed, Relaxed, grown).map(|used| total = used + more).is_ok()
        };
        if more <= *cap && holders.evict_until(within_cap, || self.counters.add(Counter::Evictions, 1))? {
            return Ok(total);
        }
        let [wanted, used, cap] = [more, self.used.load(Relaxed), *cap].map(|bytes| format_bytes(bytes as u64));
        Err(error!(
            OutOfMemory,
            "out of memory: {consumer} needs {wanted} more, and the query has {used} of its query_memory_limit of \
             {cap} in use; raise that, or lower threads"
        ))
    }
}

impl Memory {
    /// It keeps a history if it is told when the statement `started`.
    pub(super) fn new(pool: Arc<MemoryPool>, counters: Counters, cap: Option<usize>, started: Option<Instant>) -> Self {
        let cap = cap.map(|bytes| (bytes, Holders::default()));
        Self(Arc::new(Account {
            pool,
            counters,
            used: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            claim: LEAST_CLAIM.into(),
            cap,
            history: started.map(History::new),
        }))
    }

    /// The engine's limit, or the statement's if that is less.
    pub fn limit(&self) -> usize {
        self.0.limit()
    }

    /// Bytes reserved by all statements and loaded tables.
    pub fn used(&self) -> usize {
        self.0.pool.used()
    }

    /// Used bytes that no eviction can free.
    pub fn pinned(&self) -> usize {
        self.used().saturating_sub(self.0.pool.holders.evictable_bytes())
    }

    /// The part of the limit by which a query sizes its buffers: all of it, or as much as its claim is of all.
    pub fn share(&self) -> usize {
        let (own, all) = (self.0.claim.load(Relaxed).max(1), self.0.pool.gate.claimed());
        self.limit().min((self.0.pool.limit() as f64 * own as f64 / all.max(own) as f64) as usize)
    }

    /// As much of that as nobody has pinned.
    pub fn unpinned_share(&self) -> usize {
        let own_pinned = |holders: &Holders| self.0.used.load(Relaxed).saturating_sub(holders.evictable_bytes());
        let under_cap =
            self.0.cap.as_ref().map_or(usize::MAX, |(cap, holders)| cap.saturating_sub(own_pinned(holders)));
        self.share().min(under_cap).min(self.0.pool.limit().saturating_sub(self.pinned()))
    }

    /// Waits until the limit has room for what this query wants, beside what those that are running want.
    /// No claim passes half of the limit, unless that is less than `enough_bytes`, so one long query holds up no other.
    pub(super) fn admit(
        &self,
        wanted_bytes: usize,
        enough_bytes: usize,
        check_cancelled: impl Fn() -> Result<()>,
    ) -> Result<Admission> {
        let claim = wanted_bytes.min(enough_bytes.max(self.0.pool.limit() / 2)).max(LEAST_CLAIM).min(self.limit());
        self.0.claim.store(claim, Relaxed);
        self.0.pool.gate.enter(claim, self.0.pool.limit(), check_cancelled)
    }

    /// What this statement has reserved.
    pub fn held(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// The most that this statement has had reserved.
    pub fn peak(&self) -> usize {
        self.0.peak.load(Relaxed)
    }

    /// What this statement has had reserved over time.
    pub fn history(&self) -> Vec<MemorySample> {
        self.0.history.as_ref().map(History::samples).unwrap_or_default()
    }

    /// Where evicted bytes go.
    pub fn spill_space(&self) -> Arc<super::SpillSpace> {
        Arc::clone(&self.0.pool.spill_space)
    }

    /// Sets bytes aside for `consumer`, evicting if the pool is short.
    pub fn reserve(&self, consumer: &'static str, bytes: usize) -> Result<Reservation> {
        let mut reservation = self.empty_reservation(consumer);
        reservation.resize(bytes)?;
        Ok(reservation)
    }

    /// A reserved buffer with arbitrary, but initialised, contents.
    pub fn allocate<T: Pod>(&self, consumer: &'static str, len: usize) -> Result<PoolBuffer<T>> {
        PoolBuffer::new(self.empty_reservation(consumer), len, false)
    }

    pub fn allocate_zeroed<T: Pod>(&self, consumer: &'static str, len: usize) -> Result<PoolBuffer<T>> {
        PoolBuffer::new(self.empty_reservation(consumer), len, true)
    }

    /// Lets every statement evict from `holder` for as long as it lives.
    pub fn register(&self, holder: Weak<dyn Evictable>) {
        self.0.cap.iter().for_each(|(_, own)| own.register(holder.clone()));
        self.0.pool.holders.register(holder);
    }

    fn empty_reservation(&self, consumer: &'static str) -> Reservation {
        Reservation { payer: Payer::of(&self.0, consumer), bytes: 0 }
    }
}

/// Bytes set aside in the pool, until this is dropped.
pub struct Reservation {
    payer: Arc<Payer>,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Shrinking never fails. If growing fails, the reservation is unchanged.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes {
            self.grow_to(bytes)?;
            self.payer.account.pool.trim();
        } else {
            self.shrink_to(bytes);
        }
        Ok(())
    }

    fn grow_to(&mut self, bytes: usize) -> Result<()> {
        check_cancelled()?;
        inject(FaultPoint::Reserve).map_err(|cause| error!(OutOfMemory, "{}: {cause}", self.payer.consumer))?;
        self.payer.take(bytes - self.bytes)?;
        self.bytes = bytes;
        Ok(())
    }

    fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.payer.give_back(self.bytes - bytes);
            self.bytes = bytes;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

/// A size for people to read, such as "1.5 MiB".
pub fn format_bytes(bytes: u64) -> String {
    match bytes.checked_ilog(1024).unwrap_or(0).min(4) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024_u64.pow(power) as f64)
        }
    }
}
