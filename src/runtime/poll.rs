//! Lets a query's own thread attend to its host now and then, as an interpreter must to run its signal handlers.
//! Invariant: none of the runtime's locks is held during a poll, and a poll is never re-entered.

use std::cell::Cell;
use std::time::{Duration, Instant};

struct Poll {
    attend: Box<dyn FnMut()>,
    interval: Duration,
    last: Instant,
}

thread_local! {
    static POLL: Cell<Option<Poll>> = const { Cell::new(None) };
}

/// Runs `work`, during which this thread calls `attend` about once in each `interval`.
pub fn polling<T>(interval: Duration, attend: impl FnMut() + 'static, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Poll>);
    impl Drop for Restore {
        fn drop(&mut self) {
            POLL.set(self.0.take());
        }
    }
    let _restore = Restore(POLL.replace(Some(Poll { attend: Box::new(attend), interval, last: Instant::now() })));
    work()
}

/// Gives the interval, if this thread polls. A result may be dropped after the thread's own variables.
pub(super) fn poll_if_due() -> Option<Duration> {
    let mut poll = POLL.try_with(Cell::take).ok()??;
    let interval = poll.interval;
    if poll.last.elapsed() >= interval {
        (poll.attend)();
        poll.last = Instant::now();
    }
    POLL.set(Some(poll));
    Some(interval)
}
