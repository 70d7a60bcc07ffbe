//! Cuts stored rows into stretches that follow each other in the order of their keys.
//!
//! Invariant: rows with equal keys are in one stretch, and a stretch fits one task unless all its keys are equal.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::key::compare_rows;
use super::splitters::{RangeRouter, Splitters};
use super::{Key, Sampler, Sizing, key_columns, sort_rows};
use crate::error::Result;
use crate::runtime::{Context, Counter, Reservation};
use crate::shuffle::{Sequence, Shuffle, ShuffleWriter};
use crate::vector::simd::simd;
use crate::vector::{Batch, Morsel, mask};

/// A range is missed by a sample's bounds about once in 15,000 times when they leave this many standard deviations.
const DEVIATIONS: f64 = 4.0;

/// Rows, not yet sorted, that lie side by side in the order.
#[derive(Clone)]
pub struct Stretch {
    pub rows: Shuffle,
    /// How many rows come before them.
    pub first: usize,
    pub all_equal: bool,
}

#[derive(Clone)]
pub struct RangeSort {
    pub keys: Vec<Key>,
    pub sizing: Sizing,
    /// Whether rows with equal keys must keep their order.
    pub stable: bool,
    pub owner: &'static str,
    pub context: Arc<Context>,
}

impl RangeSort {
    /// The stretches that hold the `wanted` places of the order. `sample` holds the keys of some of the rows.
    pub fn cut(&self, rows: Shuffle, sample: Option<Batch>, wanted: Range<usize>) -> Result<Vec<Stretch>> {
        self.cut_further(vec![(Stretch { rows, first: 0, all_equal: self.keys.is_empty() }, sample)], wanted)
    }

    /// The same for stretches in order, of any size, each perhaps with a sample.
    pub fn cut_further(&self, mut open: Vec<(Stretch, Option<Batch>)>, wanted: Range<usize>) -> Result<Vec<Stretch>> {
        let mut done = Vec::new();
        open.reverse();
        while let Some((stretch, sample)) = open.pop() {
            let (rows, first) = (stretch.rows.rows(), stretch.first);
            let own = wanted.start.saturating_sub(first)..wanted.end.saturating_sub(first).min(rows);
            if own.is_empty() {
                continue;
            }
            if stretch.all_equal || self.sizing.fits(rows, stretch.rows.bytes()) {
                done.push(stretch);
                continue;
            }
            let places = self.keys.iter().map(|key| key.place).collect();
            let sample = sample.map_or_else(|| Sampler::of_stored(&stretch.rows, places, &self.context), Ok)?;
            let parts = match self.narrow(&stretch, &sample, own)? {
                Some(narrowed) => vec![narrowed],
                None => self.partition(stretch, &sample)?,
            };
            open.extend(parts.into_iter().rev().map(|part| (part, None)));
        }
        Ok(done)
    }

    fn partition(&self, stretch: Stretch, sample: &Batch) -> Result<Vec<Stretch>> {
        let wanted = self.sizing.partitions(stretch.rows.rows(), stretch.rows.bytes());
        let router = RangeRouter::new(sample, &self.keys, wanted);
        let ranges = self.rewrite(stretch.rows, router.all_equal.len(), |batch| {
            let ids = router.ranges(&key_columns(&batch, &self.keys));
            Ok((batch, Some(ids)))
        })?;
        self.context.counters.add(Counter::SortRanges, router.all_equal.len() as u64);
        Ok(Stretch::each_of(&ranges, &router.all_equal, stretch.first, self.sizing))
    }

    /// Keeps only the rows between two sampled ones that enclose the `wanted` places, if that drops most.
    fn narrow(&self, stretch: &Stretch, sample: &Batch, wanted: Range<usize>) -> Result<Option<Stretch>> {
        let (rows, sampled) = (stretch.rows.rows(), sample.rows());
        let in_sample = |place: usize| place as f64 / rows as f64 * sampled as f64;
        let margin = DEVIATIONS * (sampled as f64).sqrt() / 2.0;
        let (low, high) = (in_sample(wanted.start) - margin, in_sample(wanted.end) + margin);
        if high.min(sampled as f64) - low.max(0.0) > sampled as f64 / 4.0 {
            return Ok(None);
        }
        let columns = key_columns(sample, &Key::alone(&self.keys));
        let order = sort_rows(&columns, sampled);
        let (low, high) = ((low >= 0.0).then(|| order[low as usize]), order.get(high as usize).copied());
        let compare = |a: u32, b: u32| compare_rows(&columns, a as usize, &columns, b as usize);
        let start = low.map_or(0, |low| order.partition_point(|&row| compare(row, low).is_lt()));
        let end = high.map_or(sampled, |high| order.partition_point(|&row| compare(row, high).is_le()));
        if end - start > sampled / 2 {
            return Ok(None);
        }
        let mut bounds: Vec<_> = low.into_iter().chain(high).collect();
        bounds.dedup_by(|a, b| compare(*a, *b).is_eq());
        let (least, greatest) = (u32::from(low.is_some()), 2 * bounds.len() as u32 - u32::from(high.is_some()));
        let (splitters, before) = (Splitters::new(&sample.select(bounds), &self.keys), AtomicUsize::new(0));
        let kept = self.rewrite(stretch.rows.clone(), 1, |batch| {
            let places = splitters.places(&key_columns(&batch, &self.keys));
            before.fetch_add(simd!(places.iter().filter(|&&place| place < least).count()), Relaxed);
            Ok((batch.filter(&simd!(mask::test(&places, |place| (least <= place) & (place <= greatest)))), None))
        })?;
        let before = before.into_inner();
        let encloses = before <= wanted.start && wanted.end <= before + kept.rows();
        self.context.counters.add(Counter::SortsNarrowed, encloses.into());
        Ok(encloses.then(|| Stretch { rows: kept, first: stretch.first + before, all_equal: least == greatest }))
    }

    /// Passes stored rows, in parallel, to the partitions that `route` names.
    pub fn rewrite(
        &self,
        rows: Shuffle,
        partitions: usize,
        route: impl Fn(Batch) -> Result<(Batch, Option<Vec<u16>>)> + Sync,
    ) -> Result<Shuffle> {
        let writer = ShuffleWriter::new(self.owner, partitions, &self.context);
        let pieces = (0..).zip(rows.pieces()).collect();
        self.context.map(&format!("partition the rows of {}", self.owner), pieces, |(lane, piece)| {
            let (mut reader, mut sequence) = (piece.reader(&self.context), Sequence { lane, index: 0 });
            while let Some(batch) = reader.next()? {
                let (batch, ids) = route(batch)?;
                if self.stable { writer.push_in_order(batch, ids, sequence) } else { writer.push(batch, ids) }?;
                sequence.index += 1;
            }
            Ok(())
        })?;
        writer.finish()
    }
}

impl Stretch {
    /// The partitions of `ranges`, which follow `first` rows.
    pub fn each_of(ranges: &Shuffle, all_equal: &[bool], mut first: usize, sizing: Sizing) -> Vec<Self> {
        let stretches = coalesced(ranges, sizing, |at| all_equal[at]).into_iter().map(|own| {
            let stretch = Self { all_equal: all_equal[own.start], rows: ranges.of_partitions(own), first };
            first += stretch.rows.rows();
            stretch
        });
        stretches.collect()
    }
}

/// Joins neighbouring partitions while they are no more than one piece together. One that `stands_alone` is not joined.
pub fn coalesced(rows: &Shuffle, sizing: Sizing, stands_alone: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
    let (mut joined, mut size) = (Vec::<Range<usize>>::new(), (0, 0));
    for at in 0..rows.partitions() {
        let own = rows.of_partitions(at..at + 1);
        let own = (own.rows(), own.bytes());
        let both = (size.0 + own.0, size.1 + own.1);
        match joined.last_mut() {
            Some(last) if sizing.pieces(both.0, both.1) <= 1 && !stands_alone(at) && !stands_alone(at - 1) => {
                (last.end, size) = (at + 1, both);
            }
            _ => {
                joined.push(at..at + 1);
                size = own;
            }
        }
    }
    joined
}

/// Stored rows, of which there are some, as one batch, with the memory to sort it.
pub fn load(rows: &Shuffle, owner: &'static str, context: &Context) -> Result<(Batch, Reservation)> {
    // The blocks hold a reservation of their own.
    let reservation = context.memory.reserve(owner, Sizing::bytes_needed(rows.rows(), rows.bytes()) - rows.bytes())?;
    Ok((Batch::concat(&rows.load(context)?), reservation))
}
