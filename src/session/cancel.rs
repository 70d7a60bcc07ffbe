//! Stops queries from another thread.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::runtime::{Context, polling};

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

    /// Runs `work`. While that plans or reads a query, this thread asks `should_cancel` about once in each `interval`,
    /// and cancels if it says so. That suits a host which handles signals only on the thread that waits.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let (engine, canceller) = (evenkeel::Engine::new()?, evenkeel::Canceller::default());
    /// let mut rows = engine.query("select sum(range % 7) from range(1000000000000)").cancel_with(&canceller).run()?;
    /// let first = canceller.poll_during(Duration::from_millis(10), || true, || rows.next());
    /// assert_eq!(first.unwrap().unwrap_err().kind(), evenkeel::ErrorKind::Cancelled);
    /// # Ok::<(), evenkeel::Error>(())
    /// ```
    pub fn poll_during<T>(
        &self,
        interval: Duration,
        mut should_cancel: impl FnMut() -> bool + 'static,
        work: impl FnOnce() -> T,
    ) -> T {
        let canceller = self.clone();
        let attend = move || {
            if should_cancel() {
                canceller.cancel();
            }
        };
        polling(interval, attend, work)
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
