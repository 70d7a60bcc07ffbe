//! How far a statement has come. Invariant: the fraction never falls, and is 1 only at the end.

use std::sync::Arc;

use parking_lot::Mutex;

/// How far a query has come, for any thread to poll. Given to [`Query::report_to`](crate::Query::report_to).
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<Work>>);

/// Counted in the rows that stages read.
#[derive(Debug, Default)]
struct Work {
    fraction: f64,
    /// In stages that have not begun, by estimate.
    expected: f64,
    /// Left in stages that have begun.
    begun: f64,
}

/// Shown until the end, however wrong the estimates were.
const NEARLY_DONE: f64 = 0.99;

impl Progress {
    /// An estimate from 0 to 1 of the share of its work that the statement has done. It never falls during a
    /// statement, and is 1 once that has succeeded.
    pub fn fraction(&self) -> f64 {
        self.0.lock().fraction
    }

    /// Starts from zero, with about so many rows to read.
    pub(crate) fn expect(&self, rows: f64) {
        *self.0.lock() = Work { expected: rows, ..Work::default() };
    }

    /// A stage with `rows` to read takes the place of one with `expected`.
    pub(crate) fn begin(&self, rows: f64, expected: f64) {
        let mut work = self.0.lock();
        work.expected = (work.expected - expected).max(0.0);
        work.begun += rows;
    }

    /// Rows take their share of what is left, so news of more or less work changes only the pace.
    pub(crate) fn advance(&self, rows: f64) {
        let mut work = self.0.lock();
        let share = rows / (work.expected + work.begun).max(rows).max(1.0);
        work.fraction += (NEARLY_DONE - work.fraction).max(0.0) * share;
        work.begun = (work.begun - rows).max(0.0);
    }

    pub(crate) fn finish(&self) {
        self.0.lock().fraction = 1.0;
    }
}
