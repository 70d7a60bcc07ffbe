//! Keeps the rows that may be among the first few of an order.
//!
//! Each worker holds its own best rows. The last of them bounds what any worker, or the scan below, still needs.

use std::sync::Arc;

use super::sample::owned;
use super::splitters::Splitters;
use super::{Key, key_columns, sort_rows};
use crate::error::Result;
use crate::expr::{CompareOp, RuntimeFilter};
use crate::operator::Sink;
use crate::runtime::{Context, PerWorker, Reservation};
use crate::shuffle::{Sequence, Shuffle, ShuffleWriter};
use crate::vector::{Batch, Scalar, mask};

/// All workers' best rows together may take this share of the memory limit. More go to the shuffle.
const MEMORY_SHARE: usize = 16;

pub struct TopN {
    keys: Vec<Key>,
    count: usize,
    bound: Arc<RuntimeFilter>,
    best: PerWorker<Best>,
    candidates: ShuffleWriter,
    context: Arc<Context>,
}

#[derive(Default)]
struct Best {
    parts: Vec<Batch>,
    rows: usize,
    bytes: usize,
    /// Only rows before this one are needed.
    last: Option<Splitters>,
    reservation: Option<Reservation>,
}

impl TopN {
    /// For more rows than this, a full sort that skips what is not wanted is quicker.
    pub const MOST_ROWS: usize = 50_000;

    /// The filter on the first key that a top-N tightens.
    pub fn bound(descending: bool) -> Arc<RuntimeFilter> {
        let op = if descending { CompareOp::Ge } else { CompareOp::Le };
        Arc::new(RuntimeFilter::Bound { op, bound: None.into() })
    }

    /// There is at least one key, and `count` is positive.
    pub fn new(keys: Vec<Key>, count: usize, bound: Arc<RuntimeFilter>, context: &Arc<Context>) -> Self {
        let candidates = ShuffleWriter::new("a sort", 1, context);
        Self { keys, count, bound, best: PerWorker::new(context), candidates, context: context.clone() }
    }

    /// Rows, in no order, among which are the first `count`.
    pub fn finish(&self) -> Result<Shuffle> {
        for part in self.best.take_all().into_iter().flat_map(|best| best.parts) {
            self.candidates.push(part, None)?;
        }
        self.candidates.finish()
    }

    fn offer(&self, best: &mut Best, mut batch: Batch) -> Result<()> {
        if let Some(last) = &best.last {
            batch = batch.filter(&mask::test(&last.places(&key_columns(&batch, &self.keys)), |place| place == 0));
        }
        if batch.rows() == 0 {
            return Ok(());
        }
        let (part, bytes) = owned(if batch.rows() > 2 * self.count { self.first_of(&batch) } else { batch });
        (best.rows, best.bytes) = (best.rows + part.rows(), best.bytes + bytes);
        best.parts.push(part);
        // Trimming holds the rows twice more.
        match &mut best.reservation {
            Some(reservation) => reservation.resize(best.bytes * 3)?,
            None => best.reservation = Some(self.context.memory.reserve("a sort", best.bytes * 3)?),
        }
        if best.rows >= if best.last.is_some() { self.count + self.count.div_ceil(2) } else { self.count } {
            self.trim(best);
        }
        if best.bytes > self.context.memory.share() / MEMORY_SHARE / self.context.workers() {
            (best.rows, best.bytes, best.reservation) = (0, 0, None);
            best.parts.drain(..).try_for_each(|part| self.candidates.push(part, None))?;
        }
        Ok(())
    }

    fn first_of(&self, batch: &Batch) -> Batch {
        let mut order = sort_rows(&key_columns(batch, &self.keys), batch.rows());
        order.truncate(self.count);
        batch.select(order)
    }

    fn trim(&self, best: &mut Best) {
        let (kept, bytes) = owned(self.first_of(&Batch::concat(&best.parts)));
        let places: Vec<_> = self.keys.iter().map(|key| key.place).collect();
        let last = kept.project(&places).slice(self.count - 1, 1);
        self.tighten(last.column(0).scalar(0));
        best.last = Some(Splitters::new(&last, &self.keys));
        (best.rows, best.bytes, best.parts) = (self.count, bytes, vec![kept]);
    }

    fn tighten(&self, value: Scalar) {
        let RuntimeFilter::Bound { bound, .. } = &*self.bound else { unreachable!("the filter is a bound") };
        let mut bound = bound.write();
        if !value.is_null() && bound.as_ref().is_none_or(|old| (value > *old) == self.keys[0].descending) {
            *bound = Some(value);
        }
    }
}

impl Sink for TopN {
    fn push(&self, batch: Batch, _: Sequence) -> Result<()> {
        let batch = batch.filter(&self.bound.admits(&batch.column(self.keys[0].place)));
        if batch.rows() == 0 {
            return Ok(());
        }
        self.best.with(Best::default, |best| self.offer(best, batch))
    }
}
