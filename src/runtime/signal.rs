//! Wake-ups for parked tasks and blocked threads.
//! Invariant: a notification after a ticket was taken always ends the wait on that ticket.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use super::monitor::Monitor;

/// Holds parked tasks, and requeues those whose tickets are due.
pub(super) trait Waiter: Send + Sync {
    fn wake(self: Arc<Self>);
}

/// Says "something changed; look again".
#[derive(Default)]
pub struct Signal {
    notifications: AtomicU64,
    waiters: Monitor<Vec<Weak<dyn Waiter>>>,
}

/// A claim on a signal's next notification.
#[derive(Clone)]
pub struct Ticket {
    signal: Arc<Signal>,
    notifications: u64,
}

impl Signal {
    /// Take it before checking the condition, so that no wake-up is lost.
    pub fn ticket(self: &Arc<Self>) -> Ticket {
        Ticket { signal: Arc::clone(self), notifications: self.notifications.load(SeqCst) }
    }

    /// Requeues the tasks and wakes the threads that wait on earlier tickets.
    pub fn notify(&self) {
        self.notifications.fetch_add(1, SeqCst);
        let waiters = std::mem::take(&mut *self.waiters.lock());
        self.waiters.notify_all();
        waiters.iter().filter_map(Weak::upgrade).for_each(Waiter::wake);
    }
}

impl Ticket {
    /// Blocks the caller's thread until the ticket is due. Tasks return `Step::Wait` instead.
    pub fn block(&self) {
        drop(self.signal.waiters.wait_while(|_| !self.is_due()));
    }

    pub(super) fn is_due(&self) -> bool {
        self.signal.notifications.load(SeqCst) != self.notifications
    }

    /// Has `waiter` woken by the next notification. False if the ticket is due already.
    pub(super) fn subscribe(&self, waiter: Weak<dyn Waiter>) -> bool {
        let mut waiters = self.signal.waiters.lock();
        if !waiters.iter().any(|known| known.ptr_eq(&waiter)) {
            waiters.push(waiter);
        }
        !self.is_due()
    }
}
