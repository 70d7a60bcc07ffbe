//! Sets of keys that many workers fill at once and then test against: an exact bitmap and a Bloom filter.

use std::sync::atomic::Ordering::Relaxed;

use arrow::buffer::BooleanBuffer;

use super::shared::AtomicWords;
use super::simd::{self, simd};
use super::{Int, Values, gather, mask, with_ints};
use crate::error::Result;
use crate::runtime::{Memory, PoolBuffer};

/// Tables larger than this miss the second-level cache, so their entries are prefetched.
pub const CACHED_BYTES: usize = 512 << 10;
const OWNER: &str = "key bitmap";

/// The integers that a bitmap has bits for.
#[derive(Clone, Copy)]
struct KeyRange {
    least: i64,
    /// The offset from `least` that stands for every value out of range. Its bit is never set.
    outside: u32,
}

impl KeyRange {
    fn offsets(self, values: &Values) -> Vec<u32> {
        let Self { least, outside } = self;
        if let (Values::I32(ints), Ok(least)) = (values, i32::try_from(least))
            && least.checked_add_unsigned(outside).is_some()
        {
            return simd!(simd::collect(ints.iter().map(move |int| (int.wrapping_sub(least) as u32).min(outside))));
        }
        with_ints!(values, ints => simd!(simd::collect(ints.iter().map(|&int| {
            let (narrow, outside) = (int.cast::<i64>(), u64::from(outside));
            let offset = if i128::from(narrow) == int.wide() { narrow.wrapping_sub(least) as u64 } else { outside };
            offset.min(outside) as u32
        }))))
    }
}

/// A [`KeyBitmap`] that is being filled.
pub struct KeyBitmapBuilder {
    range: KeyRange,
    bits: AtomicWords<u32>,
}

impl KeyBitmapBuilder {
    /// An empty set, for a range that [`KeyBitmap::bytes_for`] accepts.
    pub fn new(least: i128, greatest: i128, memory: &Memory) -> Result<Self> {
        let range = KeyRange { least: least as i64, outside: (greatest - least + 1) as u32 };
        Ok(Self { range, bits: AtomicWords::zeroed(memory, OWNER, range.outside as usize / 32 + 1)? })
    }

    /// Adds the values that lie within the range.
    pub fn insert(&self, values: &Values) {
        let (words, offsets) = (self.bits.atomics(), self.range.offsets(values));
        // Neighbouring keys often share a word, and then one atomic update serves them all.
        let (mut index, mut bits) = (0, 0u32);
        let flush = |index: usize, bits: u32| {
            if words[index].load(Relaxed) & bits != bits {
                words[index].fetch_or(bits, Relaxed);
            }
        };
        for (row, &offset) in offsets.iter().enumerate().filter(|(_, offset)| **offset != self.range.outside) {
            simd::prefetch(words, offsets.get(row + 16).map_or(0, |ahead| *ahead as usize / 32));
            if offset as usize / 32 != index {
                flush(index, bits);
                (index, bits) = (offset as usize / 32, 0);
            }
            bits |= 1 << (offset % 32);
        }
        flush(index, bits);
    }

    /// Numbers the keys, once all are in.
    pub fn finish(self, memory: &Memory) -> Result<KeyBitmap> {
        let bits = self.bits.into_inner();
        let mut keys_before = memory.allocate(OWNER, bits.len())?;
        let words = keys_before.iter_mut().zip(bits.iter());
        simd!({
            let mut count = 0;
            for (before, word) in words {
                (*before, count) = (count, count + word.count_ones());
            }
        });
        Ok(KeyBitmap { range: self.range, bits, keys_before })
    }
}

/// A set of integers from a narrow range, which can also number them densely in ascending order.
pub struct KeyBitmap {
    range: KeyRange,
    bits: PoolBuffer<u32>,
    /// By word of `bits`, and apart from them, so that a filter needs only those in the cache.
    keys_before: PoolBuffer<u32>,
}

impl KeyBitmap {
    /// The bytes of a bitmap for this range; `None` if no bitmap can cover it.
    pub fn bytes_for(least: i128, greatest: i128) -> Option<usize> {
        i64::try_from(least).and(i64::try_from(greatest)).ok()?;
        Some((u32::try_from(greatest - least + 1).ok()? as usize / 32 + 1) * 8)
    }

    pub fn len(&self) -> usize {
        self.rank(self.range.outside) as usize
    }

    /// The distance of each value from the start of the range, or the range's size if it lies outside.
    pub fn offsets(&self, values: &Values) -> Vec<u32> {
        self.range.offsets(values)
    }

    pub fn contains(&self, values: &Values) -> BooleanBuffer {
        self.contains_offsets(&self.offsets(values))
    }

    pub fn contains_offsets(&self, offsets: &[u32]) -> BooleanBuffer {
        gather::take_word_bits(&self.bits, offsets)
    }

    /// How many keys lie before each offset.
    pub fn ranks(&self, offsets: &[u32]) -> Vec<u32> {
        let places = simd!(simd::collect(offsets.iter().map(|offset| offset / 32)));
        let [words, before] = [&self.bits, &self.keys_before].map(|all| gather::take_numbers(all, &places));
        let rows = offsets.iter().zip(&words).zip(&before);
        simd!(simd::collect(rows.map(|((&offset, &word), &before)| before + keys_below(offset, word))))
    }

    fn rank(&self, offset: u32) -> u32 {
        self.keys_before[offset as usize / 32] + keys_below(offset, self.bits[offset as usize / 32])
    }

    pub fn has_any_between(&self, least: i128, greatest: i128) -> bool {
        let offset = |key: i128| key.saturating_sub(self.range.least.into()).clamp(0, self.range.outside.into()) as u32;
        self.rank(offset(least)) < self.rank(offset(greatest.saturating_add(1)))
    }
}

#[inline(always)]
fn keys_below(offset: u32, word: u32) -> u32 {
    (word & !(u32::MAX << (offset % 32))).count_ones()
}

/// A set of hashes with a few false positives. Each hash sets four bits of one word.
pub struct Bloom {
    words: AtomicWords<u64>,
}

impl Bloom {
    /// At least twelve bits a key: under 2% false positives.
    pub fn new(keys: usize, memory: &Memory) -> Result<Self> {
        Ok(Self { words: AtomicWords::zeroed(memory, "Bloom filter", (keys * 12 / 64).next_power_of_two().max(1024))? })
    }

    #[inline(always)]
    fn bits(hash: u64) -> u64 {
        1 << (hash >> 58) | 1 << (hash >> 52 & 63) | 1 << (hash >> 46 & 63) | 1 << (hash >> 40 & 63)
    }

    pub fn insert(&self, hashes: &[u64]) {
        let words = self.words.atomics();
        let index = |hash: u64| hash as usize & (words.len() - 1);
        for (row, &hash) in hashes.iter().enumerate() {
            simd::prefetch(words, hashes.get(row + 16).map_or(0, |&ahead| index(ahead)));
            if words[index(hash)].load(Relaxed) & Self::bits(hash) != Self::bits(hash) {
                words[index(hash)].fetch_or(Self::bits(hash), Relaxed);
            }
        }
    }

    pub fn contains(&self, hashes: &[u64]) -> BooleanBuffer {
        let words = self.words.atomics();
        let found = simd::collect(hashes.iter().map(|&hash| words[hash as usize & (words.len() - 1)].load(Relaxed)));
        simd!(mask::test_pairs(hashes, &found, |hash, word| Self::bits(hash) & !word == 0))
    }
}
