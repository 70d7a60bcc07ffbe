//! Stops queries from another thread.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::runtime::Context;

/// Cancels the queries that were given it with [`Query::cancel_with`](crate::Query::cancel_with). Clones act as one.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    cancelled: bool,
    watched: Vec<Weak<Context>>,
}

impl Canceller {
    /// Makes its queries, running or yet to run, fail with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn cancel(&self) {
        let mut state = self.0.lock();
        state.cancelled = true;
        let watched = std::mem::take(&mut state.watched);
        drop(state);
        watched.iter().filter_map(Weak::upgrade).for_each(|context| context.cancel());
    }

    pub(super) fn watch(&self, context: &Arc<Context>) {
        let mut state = self.0.lock();
        if state.cancelled {
            return context.cancel();
        }
        state.watched.retain(|context| context.strong_count() > 0);
        state.watched.push(Arc::downgrade(context));
    }
}
