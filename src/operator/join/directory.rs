//! Maps slots to ranges of rows. The rows of a slot are neighbours, so duplicates lengthen no chain.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::index::Candidates;
use crate::error::Result;
use crate::runtime::Context;
use crate::vector::shared::AtomicWords;
use crate::vector::simd::{self, prefetch, simd};
use crate::vector::{gather, mask, offsets};

const AHEAD: usize = 16;
const SLOTS_PER_TASK: usize = 256 << 10;

/// The low half of a slot's word is its first row (while it is being filled, its count). The high half is a tiny
/// Bloom filter of the hashes in the slot, which turns away most probe rows that have no match.
pub struct Directory {
    words: AtomicWords<u64>,
}

/// Two tag bits, from a part of the hash that neither slots nor partitions use.
#[inline(always)]
pub fn tag_of(hash: u64) -> u32 {
    1 << (hash >> 32 & 31) | 1 << (hash >> 37 & 31)
}

impl Directory {
    pub fn new(slots: usize, context: &Arc<Context>) -> Result<Self> {
        let words = context.memory.allocate_zeroed("the directory of a join", slots + 1)?;
        Ok(Self { words: AtomicWords::touched(words, context)? })
    }

    /// Counts rows into their slots, and gives each one's rank there. Any number of workers may call it at once.
    pub fn add(&self, slots: &[u32], tag: impl Fn(usize) -> u32) -> Vec<u32> {
        let words = self.words.atomics();
        let ranks = slots.iter().enumerate().map(|(row, &slot)| {
            prefetch(words, slots.get(row + AHEAD).map_or(0, |&ahead| ahead as usize));
            let added = words[slot as usize]
                .fetch_update(Relaxed, Relaxed, |word| Some((word + 1) | u64::from(tag(row)) << 32));
            added.unwrap_or_else(|word| word) as u32
        });
        ranks.collect()
    }

    /// Turns the counts into first rows.
    pub fn finish(&mut self, context: &Arc<Context>) -> Result<()> {
        let words = self.words.values_mut();
        let count = |part: &[u64]| Ok(simd!(part.iter().fold(0u32, |rows, &word| rows + word as u32)));
        let counts = context.map("count the rows of a join table", words.chunks(SLOTS_PER_TASK).collect(), count)?;
        let firsts = offsets(counts);
        context.map(
            "lay out a join table",
            words.chunks_mut(SLOTS_PER_TASK).zip(firsts).collect(),
            |(part, mut next)| {
                for word in part {
                    (*word, next) = (*word >> 32 << 32 | u64::from(next), next + *word as u32);
                }
                Ok(())
            },
        )?;
        Ok(())
    }

    fn words_of(&self, slots: &[u32], shift: usize) -> Vec<u64> {
        let words = &self.words.atomics()[shift..];
        simd::collect(slots.iter().map(|&slot| words[slot as usize].load(Relaxed)))
    }

    /// Turns ranks within slots into rows of the table.
    pub fn place(&self, slots: &[u32], ranks: &mut [u32]) {
        ranks.iter_mut().zip(self.words_of(slots, 0)).for_each(|(rank, word)| *rank += word as u32);
    }

    /// The ranges of these probe rows, whose slots all have rows.
    pub fn ranges(&self, rows: Vec<u32>, slots: &[u32]) -> Candidates {
        let low_halves = |words: Vec<u64>| simd!(simd::collect(words.iter().map(|&word| word as u32)));
        Candidates {
            rows,
            starts: low_halves(self.words_of(slots, 0)),
            ends: Some(low_halves(self.words_of(slots, 1))),
        }
    }

    /// The ranges of the probe rows that are `matchable` and whose tags are in their slots.
    pub fn tagged_ranges(
        &self,
        slots: &[u32],
        hashes: &[u64],
        matchable: Option<arrow::buffer::BooleanBuffer>,
    ) -> Candidates {
        let words = self.words_of(slots, 0);
        let tagged = simd!(mask::test_pairs(hashes, &words, |hash, word| tag_of(hash) & !((word >> 32) as u32) == 0));
        let rows = mask::to_rows(&matchable.map_or(tagged.clone(), |matchable| &matchable & &tagged));
        let slots = gather::take(slots, &rows);
        self.ranges(rows, &slots)
    }
}
