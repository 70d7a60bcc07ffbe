//! Whom reserved bytes are charged to. While a task runs, a little of what it frees stays reserved for its next buffer:
//! otherwise each page that a scan reads would have the workers queue for the pool's ledger, twice.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Account;
use crate::error::Result;
use crate::runtime::{Cost, Counter};

/// With so many payers to a task, all workers together keep at most a sixteenth of the limit spare.
const MOST_PAYERS: usize = 4;
const SPARE_SHARE: usize = 16 * MOST_PAYERS;
const MOST_SPARE: usize = 4 << 20;
/// In place of the spare bytes of a payer that keeps none.
const CLOSED: usize = usize::MAX;

/// The payers of the task that a worker is running.
struct Open {
    payers: Vec<Arc<Payer>>,
    workers: usize,
}

thread_local! {
    static OPEN: RefCell<Option<Open>> = const { RefCell::new(None) };
}

/// Runs a task's steps on one of so many `workers`, and then releases what they left spare. `work` must not unwind.
pub fn keeping_spares<T>(workers: usize, work: impl FnOnce() -> T) -> T {
    OPEN.set(Some(Open { payers: Vec::new(), workers }));
    let result = work();
    for payer in OPEN.take().into_iter().flat_map(|open| open.payers) {
        payer.release(payer.spare.swap(CLOSED, Relaxed));
    }
    result
}

pub(super) struct Payer {
    pub account: Arc<Account>,
    pub consumer: &'static str,
    cost: Cost,
    spare: AtomicUsize,
    most_spare: usize,
}

impl Payer {
    /// That of `consumer` in the current operator.
    pub fn of(account: &Arc<Account>, consumer: &'static str) -> Arc<Self> {
        let new = |spare: usize, most_spare| {
            Arc::new(Self {
                account: account.clone(),
                consumer,
                cost: Cost::current(),
                spare: spare.into(),
                most_spare,
            })
        };
        OPEN.with_borrow_mut(|open| {
            let Some(Open { payers, workers }) = open else { return new(CLOSED, 0) };
            let is_it =
                |it: &&Arc<Self>| it.cost.is_current() && Arc::ptr_eq(&it.account, account) && it.consumer == consumer;
            match payers.iter().find(is_it) {
                Some(payer) => payer.clone(),
                None if payers.len() == MOST_PAYERS => new(CLOSED, 0),
                None => payers.push_mut(new(0, MOST_SPARE.min(account.limit() / *workers / SPARE_SHARE))).clone(),
            }
        })
    }

    pub fn take(&self, bytes: usize) -> Result<()> {
        let spend = |spare: usize| (spare != CLOSED).then(|| spare.saturating_sub(bytes));
        let spent = self.spare.fetch_update(Relaxed, Relaxed, spend).map_or(0, |spare| spare.min(bytes));
        if spent == bytes { Ok(()) } else { self.acquire(bytes - spent).inspect_err(|_| self.release(spent)) }
    }

    pub fn give_back(&self, bytes: usize) {
        let keep = |spare: usize| spare.checked_add(bytes).filter(|spare| *spare <= self.most_spare);
        if self.spare.fetch_update(Relaxed, Relaxed, keep).is_err() {
            self.release(bytes);
        }
    }

    fn acquire(&self, bytes: usize) -> Result<()> {
        let account = &self.account;
        let total = account.charge(self.consumer, bytes)?;
        if let Err(error) = account.pool.acquire(self.consumer, bytes, || account.counters.add(Counter::Evictions, 1)) {
            account.used.fetch_sub(bytes, Relaxed);
            return Err(error);
        }
        let total = total.min(account.pool.used());
        if total > account.peak.load(Relaxed) {
            account.peak.fetch_max(total, Relaxed);
        }
        account.note(total);
        self.cost.reserved(bytes);
        Ok(())
    }

    fn release(&self, bytes: usize) {
        if bytes > 0 {
            let account = &self.account;
            // First, so that no peak counts these bytes and also those that take their place.
            self.cost.released(bytes);
            account.note((account.used.fetch_sub(bytes, Relaxed) - bytes).min(account.peak.load(Relaxed)));
            account.pool.release(self.consumer, bytes);
        }
    }
}
