//! Deals rows to tasks by the hash of a group key, except that each hot key is cut into ranges of an order.
//!
//! The first rows to arrive choose the hot keys and their splitters, so most rows are stored only once. A partition
//! that proves too large all the same is dealt again, by a sample of all its rows.
//!
//! Invariant: the rows of one key end in one [`Share`].

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::ranges::coalesced;
use super::splitters::RangeRouter;
use super::{Key, RangeSort, Sampler, Sizing, Stretch, key_columns, owned};
use crate::error::Result;
use crate::expr::same_values;
use crate::runtime::{Counter, Reservation, TimedLock};
use crate::shuffle::{Sequence, Shuffle, ShuffleWriter, partition_ids};
use crate::vector::simd::simd;
use crate::vector::{Batch, Vector, hash, mask};

/// So many rows wait until it is chosen how to deal them.
const FIRST_ROWS: usize = 32 << 10;
/// Each costs every row a comparison. Any more are found when their partitions are dealt again.
const MOST_HOT_KEYS: usize = 32;
/// A key that is sampled less often than this may be so by chance.
const LEAST_SIGHTINGS: usize = 48;
/// An input that outlasts the first rows is taken to be at least this many times as long, whatever was expected.
const LEAST_GROWTH: usize = 8;

pub enum Share {
    /// Whole groups that fit one task together.
    Groups(Shuffle),
    /// One group that does not.
    Hot(HotGroup),
}

pub struct HotGroup {
    /// One row.
    pub key: Batch,
    pub rows: Shuffle,
    /// The same rows in ranges, some of which may still be too large.
    pub stretches: Vec<Stretch>,
}

struct HotKey {
    key: Batch,
    hash: u64,
    ranges: Option<RangeRouter>,
    first_partition: usize,
}

impl HotKey {
    fn all_equal(&self) -> &[bool] {
        self.ranges.as_ref().map_or(&[true], |ranges| &ranges.all_equal)
    }
}

struct Router {
    /// The partitions for keys that are not hot, which come first.
    hashed: usize,
    depth: u32,
    hot: Vec<HotKey>,
}

/// How rows are grouped and ordered.
#[derive(Clone)]
struct Dealer {
    group: Vec<usize>,
    sort: RangeSort,
}

impl Dealer {
    fn sampled_places(&self) -> Vec<usize> {
        self.group.iter().copied().chain(self.sort.keys.iter().map(|key| key.place)).collect()
    }

    /// For `rows` rows of `bytes` in all, of which `sample` holds the [`Self::sampled_places`] of some.
    fn router(&self, sample: &Batch, rows: usize, bytes: usize, depth: u32) -> Router {
        let (sizing, keys) = (self.sort.sizing, sample.project(&Vec::from_iter(0..self.group.len())).compact());
        let order = sample.project(&Vec::from_iter(self.group.len()..sample.width()));
        let scaled =
            |count: usize| [rows, bytes].map(|all| (all as f64 * count as f64 / sample.rows() as f64) as usize);
        let hashes = hash::hash_rows(&keys.clone().into_columns(), sample.rows());
        let mut sorted = hashes.clone();
        sorted.sort_unstable();
        let mut common: Vec<_> = sorted.chunk_by(u64::eq).map(|run| (run.len(), run[0])).collect();
        common.retain(|&(count, _)| {
            let [rows, bytes] = scaled(2 * count);
            count >= LEAST_SIGHTINGS.min(sample.rows() / 4) && !sizing.fits(rows, bytes)
        });
        common.sort_unstable_by(|a, b| b.cmp(a));
        common.truncate(MOST_HOT_KEYS);
        // The first rows may mislead, so the other keys keep some partitions even if none of them was seen.
        let [cold_rows, cold_bytes] =
            scaled((sample.rows() - common.iter().map(|key| key.0).sum::<usize>()).max(sample.rows() / 3));
        let hashed = if self.group.is_empty() { 1 } else { sizing.partitions(cold_rows, cold_bytes).max(2) };
        let mut next_partition = hashed;
        let hot = common.into_iter().map(|(count, hash)| {
            let own = mask::to_rows(&mask::test(&hashes, |other| other == hash));
            let key = owned(keys.select(vec![own[0]])).0;
            let ranges = (order.width() > 0).then(|| {
                let wanted = (sizing.partitions(rows, bytes) * count).div_ceil(sample.rows());
                RangeRouter::new(&order.select(own), &Key::alone(&self.sort.keys), wanted)
            });
            let hot = HotKey { key, hash, ranges, first_partition: next_partition };
            next_partition += hot.all_equal().len();
            hot
        });
        Router { hashed, depth, hot: hot.collect() }
    }

    fn route(&self, router: &Router, batch: Batch) -> (Batch, Option<Vec<u16>>) {
        let batch = batch.compact();
        let keys = batch.project(&self.group);
        let hashes = hash::hash_rows(&keys.clone().into_columns(), batch.rows());
        let mut ids = partition_ids(&hashes, router.hashed, router.depth);
        for hot in &router.hot {
            let likely = simd!(mask::test(&hashes, |hash| hash == hot.hash));
            // Where most rows are hot, working on the others too is quicker than picking them out.
            if mask::count(&likely) * 2 > batch.rows() {
                let (is_hot, own) = self.route_hot(hot, &batch);
                simd!(for ((id, is_hot), own) in ids.iter_mut().zip(is_hot).zip(own) {
                    *id = if is_hot != 0 { own } else { *id };
                });
            } else if mask::count(&likely) > 0 {
                let rows = mask::to_rows(&likely);
                let (is_hot, own) = self.route_hot(hot, &batch.select(rows.clone()));
                let hot_rows = rows.into_iter().zip(own).zip(is_hot).filter(|(_, is_hot)| *is_hot != 0);
                hot_rows.for_each(|((row, own), _)| ids[row as usize] = own);
            }
        }
        (batch, Some(ids))
    }

    /// For each row, a byte that says whether it has the hot key, and its partition if so.
    fn route_hot(&self, hot: &HotKey, batch: &Batch) -> (Vec<u8>, Vec<u16>) {
        let same = self.group.iter().enumerate().map(|(at, &place)| {
            same_values(&batch.column(place), &Vector::repeat((*hot.key.column(at).flat()).clone(), batch.rows()))
        });
        let is_hot = same.fold(mask::filled(true, batch.rows()), |all, same| &all & &same);
        let ranges = hot.ranges.as_ref().map(|ranges| ranges.ranges(&key_columns(batch, &self.sort.keys)));
        let mut ids = ranges.unwrap_or_else(|| vec![0; batch.rows()]);
        let first = hot.first_partition as u16;
        simd!(ids.iter_mut().for_each(|id| *id += first));
        (mask::to_bytes(&is_hot), ids)
    }

    /// Turns the partitions that `router` made into shares.
    fn share_out(&self, router: &Router, rows: Shuffle, shares: &mut Vec<Share>) -> Result<()> {
        let sizing = self.sort.sizing;
        let fits = |rows: &Shuffle| sizing.fits(rows.rows(), rows.bytes());
        for hot in &router.hot {
            let own = rows.of_partitions(hot.first_partition..hot.first_partition + hot.all_equal().len());
            if fits(&own) {
                shares.extend((own.rows() > 0).then_some(Share::Groups(own)));
            } else {
                let stretches = Stretch::each_of(&own, hot.all_equal(), 0, sizing);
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
            let dealt = self.sort.rewrite(part, again.partitions(), |batch| Ok(self.route(&again, batch)))?;
            self.share_out(&again, dealt, shares)?;
        }
        Ok(())
    }
}

impl Router {
    fn partitions(&self) -> usize {
        self.hot.last().map_or(self.hashed, |hot| hot.first_partition + hot.all_equal().len())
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
    pub fn new(group: Vec<usize>, sort: RangeSort, expected_rows: usize) -> Result<Self> {
        let first = FirstRows { batches: Vec::new(), rows: 0, memory: sort.context.memory.reserve(sort.owner, 0)? };
        Ok(Self { dealer: Dealer { group, sort }, expected_rows, first: first.into(), chosen: OnceLock::new() })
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
        let (batch, ids) = if writer.partitions() > 1 { self.dealer.route(router, batch) } else { (batch, None) };
        if self.dealer.sort.stable { writer.push_in_order(batch, ids, sequence) } else { writer.push(batch, ids) }
    }

    /// The shares, the number of rows in all, and the sort that suits that number.
    pub fn finish(&self) -> Result<(Vec<Share>, usize, RangeSort)> {
        let chosen = self.chosen.get_or_init(|| self.with_writer(Router { hashed: 1, depth: 0, hot: Vec::new() }));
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
