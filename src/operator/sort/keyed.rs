//! Deals rows to tasks by the hash of a group key, except that each hot key is cut into ranges of an order.
//!
//! The first rows to arrive choose the hot keys and their splitters, so most rows are stored only once. A partition
//! that proves too large all the same is dealt again, by a sample of all its rows.
//!
//! Invariant: the rows of one key end in one [`Share`].

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::ranges::coalesced;
use super::router::Router;
use super::{RangeSort, Sampler, Sizing, Stretch, owned};
use crate::error::Result;
use crate::runtime::{Counter, Reservation, TimedLock};
use crate::shuffle::{Sequence, Shuffle, ShuffleWriter};
use crate::vector::Batch;

/// So many rows wait until it is chosen how to deal them.
const FIRST_ROWS: usize = 32 << 10;
/// An input that outlasts the first rows is taken to be at least this many times as long, whatever was expected.
const LEAST_GROWTH: usize = 8;

pub enum Share {
    /// Whole groups that fit one task together.
    Groups(Shuffle),
    /// One group that does not, or whose key is not stored.
    Hot(HotGroup),
}

pub struct HotGroup {
    /// One row.
    pub key: Batch,
    pub rows: Shuffle,
    /// The same rows in ranges, some of which may still be too large.
    pub stretches: Vec<Stretch>,
}

/// How rows are grouped and ordered.
#[derive(Clone)]
struct Dealer {
    group: Vec<usize>,
    /// The places of text keys that are not stored in the rows of a [`HotGroup`].
    implied: Vec<usize>,
    sort: RangeSort,
}

impl Dealer {
    fn sampled_places(&self) -> Vec<usize> {
        self.group.iter().copied().chain(self.sort.keys.iter().map(|key| key.place)).collect()
    }

    fn router(&self, sample: &Batch, rows: usize, bytes: usize, depth: u32) -> Router {
        Router::new(&self.group, &self.sort, sample, [rows, bytes], depth)
    }

    /// Turns the partitions that `router` made into shares.
    fn share_out(&self, router: &Router, rows: Shuffle, shares: &mut Vec<Share>) -> Result<()> {
        let sizing = self.sort.sizing;
        let fits = |rows: &Shuffle| sizing.fits(rows.rows(), rows.bytes());
        for hot in &router.hot {
            let own = rows.of_partitions(hot.partitions());
            if own.rows() == 0 {
                continue;
            }
            if fits(&own) && self.implied.is_empty() {
                shares.push(Share::Groups(own));
            } else {
                let stretches = Stretch::each_of(&own, &hot.all_equal, 0, sizing);
                shares.push(Share::Hot(HotGroup { key: hot.key.clone(), rows: own, stretches }));
            }
        }
        let hashed = rows.of_partitions(0..router.hashed);
        for part in coalesced(&hashed, sizing, |_| false).into_iter().map(|range| hashed.of_partitions(range)) {
            if fits(&part) {
                shares.extend((part.rows() > 0).then_some(Share::Groups(part)));
                continue;
            }
            self.sort.context.counters.add(Counter::PartitionsRepartitioned, 1);
            let sample = Sampler::of_stored(&part, self.sampled_places(), &self.sort.context)?;
            let again = self.router(&sample, part.rows(), part.bytes(), router.depth + 1);
            let dealt = self.sort.rewrite(part, again.partitions(), |batch| Ok(again.route(batch, &self.implied)))?;
            self.share_out(&again, dealt, shares)?;
        }
        Ok(())
    }
}

/// Takes rows from all workers, and ends with their shares.
pub struct KeyedWriter {
    dealer: Dealer,
    expected_rows: usize,
    first: Mutex<FirstRows>,
    chosen: OnceLock<(Router, ShuffleWriter)>,
}

struct FirstRows {
    batches: Vec<(Batch, Sequence)>,
    rows: usize,
    memory: Reservation,
}

impl KeyedWriter {
    /// Rows are grouped by the columns at `group`, and ordered by the keys of `sort`.
    pub fn new(group: Vec<usize>, implied: Vec<usize>, sort: RangeSort, expected_rows: usize) -> Result<Self> {
        let first = FirstRows { batches: Vec::new(), rows: 0, memory: sort.context.memory.reserve(sort.owner, 0)? };
        Ok(Self {
            dealer: Dealer { group, implied, sort },
            expected_rows,
            first: first.into(),
            chosen: OnceLock::new(),
        })
    }

    pub fn push(&self, batch: Batch, sequence: Sequence) -> Result<()> {
        if let Some(chosen) = self.chosen.get() {
            return self.write(chosen, batch, sequence);
        }
        let (batch, bytes) = owned(batch);
        let mut first = self.first.timed_lock();
        let bytes = first.memory.bytes() + bytes;
        first.memory.resize(bytes)?;
        first.rows += batch.rows();
        first.batches.push((batch, sequence));
        let has_room = first.rows < FIRST_ROWS && self.dealer.sort.sizing.fits(first.rows, bytes);
        if has_room && self.chosen.get().is_none() {
            return Ok(());
        }
        let chosen = self.chosen.get_or_init(|| {
            let places = self.dealer.sampled_places();
            let sample =
                Batch::concat(&first.batches.iter().map(|(batch, _)| batch.project(&places)).collect::<Vec<_>>());
            let rows = self.expected_rows.max(first.rows * LEAST_GROWTH);
            self.with_writer(self.dealer.router(&sample, rows, rows.saturating_mul(bytes / first.rows), 0))
        });
        let batches = std::mem::take(&mut first.batches);
        drop(first);
        batches.into_iter().try_for_each(|(batch, sequence)| self.write(chosen, batch, sequence))
    }

    fn with_writer(&self, router: Router) -> (Router, ShuffleWriter) {
        let writer = ShuffleWriter::new(self.dealer.sort.owner, router.partitions(), &self.dealer.sort.context);
        (router, writer)
    }

    fn write(&self, (router, writer): &(Router, ShuffleWriter), batch: Batch, sequence: Sequence) -> Result<()> {
        let (batch, ids) =
            if writer.partitions() > 1 { router.route(batch, &self.dealer.implied) } else { (batch, None) };
        if self.dealer.sort.stable { writer.push_in_order(batch, ids, sequence) } else { writer.push(batch, ids) }
    }

    /// The shares, the number of rows in all, and the sort that suits that number.
    pub fn finish(&self) -> Result<(Vec<Share>, usize, RangeSort)> {
        let chosen = self.chosen.get_or_init(|| self.with_writer(Router::single()));
        let mut first = self.first.timed_lock();
        first.batches.drain(..).try_for_each(|(batch, sequence)| self.write(chosen, batch, sequence))?;
        first.memory.resize(0)?;
        let (rows, mut dealer, mut shares) = (chosen.1.finish()?, self.dealer.clone(), Vec::new());
        let count = rows.rows();
        dealer.sort.sizing = Sizing::new(count, &dealer.sort.context);
        dealer.share_out(&chosen.0, rows, &mut shares)?;
        Ok((shares, count, dealer.sort))
    }
}
