//! The memory budget: reservations, buffers, and eviction when it runs short.
//! Invariant: bytes are reserved before they are allocated, and freed before their reservation ends.

mod admission;
mod arena;
mod buffer;
mod janitor;
mod pool;
mod ranges;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use bytemuck::Pod;

pub use admission::Admission;
pub use buffer::PoolBuffer;
pub(super) use janitor::Janitor;
pub(super) use pool::MemoryPool;

use super::{Counter, Counters};
use crate::error::Result;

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
}

impl Memory {
    pub(super) fn new(pool: Arc<MemoryPool>, counters: Counters) -> Self {
        Self(Arc::new(Account { pool, counters, used: AtomicUsize::new(0), peak: AtomicUsize::new(0) }))
    }

    pub fn limit(&self) -> usize {
        self.0.pool.limit()
    }

    /// Bytes reserved by all statements and loaded tables.
    pub fn used(&self) -> usize {
        self.0.pool.used()
    }

    /// Used bytes that no eviction can free.
    pub fn pinned(&self) -> usize {
        self.used().saturating_sub(self.0.pool.evictable_bytes())
    }

    /// The part of the limit by which a query sizes its buffers: all of it, unless others are running too.
    pub fn share(&self) -> usize {
        self.limit() / self.0.pool.gate.inside().max(1)
    }

    /// As much of that as nobody has pinned.
    pub fn unpinned_share(&self) -> usize {
        self.share().min(self.limit().saturating_sub(self.pinned()))
    }

    /// Waits until the limit has `least_bytes` for this query and for each that is running.
    pub(super) fn admit(&self, least_bytes: usize, check_cancelled: impl Fn() -> Result<()>) -> Result<Admission> {
        self.0.pool.gate.enter(self.limit() / least_bytes, check_cancelled)
    }

    /// The most that this statement has had reserved.
    pub fn peak(&self) -> usize {
        self.0.peak.load(Relaxed)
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
        self.0.pool.register(holder);
    }

    fn empty_reservation(&self, consumer: &'static str) -> Reservation {
        Reservation { account: Arc::clone(&self.0), consumer, bytes: 0 }
    }
}

/// Bytes set aside in the pool, until this is dropped.
pub struct Reservation {
    account: Arc<Account>,
    consumer: &'static str,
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
            self.account.pool.trim();
        } else {
            self.shrink_to(bytes);
        }
        Ok(())
    }

    fn grow_to(&mut self, bytes: usize) -> Result<()> {
        let (account, more) = (&self.account, bytes - self.bytes);
        account.pool.acquire(self.consumer, more, || account.counters.add(Counter::Evictions, 1))?;
        account.peak.fetch_max(account.used.fetch_add(more, Relaxed) + more, Relaxed);
        self.bytes = bytes;
        Ok(())
    }

    fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.account.pool.release(self.consumer, self.bytes - bytes);
            self.account.used.fetch_sub(self.bytes - bytes, Relaxed);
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
