//! Those who can spill, for the whole engine or for one statement, and whom to ask first.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::Evictable;
use crate::error::Result;
use crate::runtime::{Wait, check_cancelled};

#[derive(Default)]
pub struct Holders {
    all: Mutex<Vec<Weak<dyn Evictable>>>,
    /// Shared by evictions in flight; taking it alone waits for them.
    evicting: RwLock<()>,
    evictions: AtomicUsize,
}

impl Holders {
    pub fn register(&self, holder: Weak<dyn Evictable>) {
        let mut holders = self.all.lock();
        if holders.len() == holders.capacity() {
            holders.retain(|holder| holder.strong_count() > 0);
        }
        holders.push(holder);
    }

    fn live(&self) -> Vec<Arc<dyn Evictable>> {
        self.all.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn evictable_bytes(&self) -> usize {
        self.live().iter().map(|holder| holder.evictable_bytes()).sum()
    }

    /// Evicts one piece from the largest holder that has one.
    pub fn evict_one(&self) -> Result<bool> {
        let _in_flight = self.evicting.read();
        let mut holders = self.live();
        holders.sort_by_cached_key(|holder| Reverse(holder.evictable_bytes()));
        let mut outcome = Ok(false);
        for holder in holders {
            match Wait::Memory.during(|| holder.evict()) {
                Ok(true) => {
                    self.evictions.fetch_add(1, SeqCst);
                    return Ok(true);
                }
                Ok(false) => {}
                // Another holder may spill to a folder that has room.
                Err(cause) => outcome = outcome.and(Err(cause)),
            }
        }
        outcome
    }

    /// Evicts until `attempt` succeeds. False if it still fails when nothing more can be evicted.
    pub fn evict_until(&self, mut attempt: impl FnMut() -> bool, on_eviction: impl Fn()) -> Result<bool> {
        // The count of evictions when this thread last found nothing to evict.
        let mut exhausted_at = None;
        while !attempt() {
            if self.evict_one()? {
                on_eviction();
                check_cancelled()?;
                continue;
            }
            drop(Wait::Memory.during(|| self.evicting.write()));
            let evictions = Some(self.evictions.load(SeqCst));
            if std::mem::replace(&mut exhausted_at, evictions) == evictions {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
