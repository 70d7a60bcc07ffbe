//! Sorts rows that are in memory, best a cache's worth.
//!
//! Each row is one word: the next bits of its keys above its row number. The words are sorted, and each run that ties
//! is refilled with the bits that follow and sorted again. Rows with equal keys keep their order.

use std::ops::Range;

use super::key::{common_prefix, compare_rows, head};
use super::normal::{Level, NormalKeys};
use super::{KeyColumn, words};
use crate::runtime::unwind_if_cancelled;
use crate::vector::mask;
use crate::vector::simd::{self, simd};

/// With fewer than one row in this many still tied, comparing them beats normalising more keys for all.
const FEW_TIES: usize = 32;
/// The most bytes of a shared prefix that one round looks for, which bounds the work that a late mismatch wastes.
const PREFIX_STRIDE: usize = 64;
/// The bits that say how many bytes of a text are in a word, or that more follow.
const LENGTH_BITS: u32 = 3;

/// The numbers of `rows` rows, in the order of `keys`.
pub fn sort_rows(keys: &[KeyColumn], rows: usize) -> Vec<u32> {
    let row_bits = usize::BITS - rows.saturating_sub(1).leading_zeros();
    let mut sorter = Sorter { words: Vec::new(), scratch: Vec::new(), row_bits };
    let (mut normal, mut ties) = (NormalKeys::new(keys), Vec::from_iter((rows > 1).then_some(0..rows)));
    while ties.iter().map(Range::len).sum::<usize>() * FEW_TIES > rows {
        unwind_if_cancelled();
        let Some(level) = normal.next(rows, row_bits) else {
            ties.clear();
            break;
        };
        ties = match level {
            Level::Words(words) => sorter.by_words(words, &ties, normal.is_spent()),
            Level::Text(key) => sorter.by_text(key, ties),
        };
    }
    let (mut words, row_mask) = (sorter.words, (1 << row_bits) - 1);
    if words.is_empty() {
        return (0..rows as u32).collect();
    }
    for tie in ties.into_iter().filter(|_| !normal.is_spent()) {
        words[tie].sort_by(|a, b| compare_rows(keys, (a & row_mask) as usize, keys, (b & row_mask) as usize));
    }
    simd!(simd::collect(words.iter().map(|word| (word & row_mask) as u32)))
}

struct Sorter {
    /// Empty until the first level.
    words: Vec<u64>,
    scratch: Vec<u64>,
    row_bits: u32,
}

impl Sorter {
    /// Sorts each of `ties` by the word of each row, and gives the runs that still tie unless this is the `last` level.
    fn by_words(&mut self, by_row: Vec<u64>, ties: &[Range<usize>], last: bool) -> Vec<Range<usize>> {
        let row_mask = (1 << self.row_bits) - 1;
        if self.words.is_empty() {
            self.words = by_row;
        } else {
            for tie in ties {
                self.words[tie.clone()].iter_mut().for_each(|word| *word = by_row[(*word & row_mask) as usize]);
            }
        }
        let mut still = Vec::new();
        for tie in ties {
            words::sort(&mut self.words[tie.clone()], &mut self.scratch);
            if !last {
                self.find_ties(tie.clone(), |run| still.push(run));
            }
        }
        still
    }

    fn find_ties(&self, within: Range<usize>, mut found: impl FnMut(Range<usize>)) {
        let (words, bits) = (&self.words[within.clone()], self.row_bits);
        if words.len() < 256 {
            let mut start = within.start;
            for run in words.chunk_by(|a, b| (a ^ b) >> bits == 0) {
                if run.len() > 1 {
                    found(start..start + run.len());
                }
                start += run.len();
            }
            return;
        }
        let as_next = simd!(mask::test_pairs(&words[..words.len() - 1], &words[1..], |a, b| (a ^ b) >> bits == 0));
        as_next.set_slices().for_each(|(start, end)| found(within.start + start..within.start + end + 1));
    }

    /// Sorts each of `ties` by a text, a few bytes at a time, and gives the runs of equal texts.
    fn by_text(&mut self, key: &KeyColumn, ties: Vec<Range<usize>>) -> Vec<Range<usize>> {
        if self.words.is_empty() {
            self.words = (0..key.flat.len() as u64).collect();
        }
        let (texts, row_mask) = (key.flat.values.as_texts(), (1u64 << self.row_bits) - 1);
        let step = ((64 - self.row_bits - LENGTH_BITS) / 8).min(6) as usize;
        let (byte_mask, flip) = (!(u64::MAX >> (8 * step)), if key.descending { !row_mask } else { 0 });
        // NULLs were set apart by the level before.
        let (mut equal, open): (Vec<_>, Vec<_>) =
            ties.into_iter().partition(|tie| !key.flat.is_valid((self.words[tie.start] & row_mask) as usize));
        let mut open: Vec<_> = open.into_iter().map(|tie| (tie, 0)).collect();
        while let Some((tie, depth)) = open.pop() {
            unwind_if_cancelled();
            let rest = |word: u64| &texts.get((word & row_mask) as usize)[depth..];
            let words = &mut self.words[tie.clone()];
            let mut shared = &rest(words[0])[..rest(words[0]).len().min(PREFIX_STRIDE)];
            for &word in &words[1..] {
                shared = &shared[..common_prefix(shared, rest(word))];
                if shared.is_empty() {
                    break;
                }
            }
            for word in words.iter_mut() {
                let text = &rest(*word)[shared.len()..];
                let length = (text.len().min(step + 1) as u64) << self.row_bits;
                *word = (head(text) & byte_mask | length | *word & row_mask) ^ flip;
            }
            words::sort(words, &mut self.scratch);
            self.find_ties(tie, |run| {
                let length = (self.words[run.start] ^ flip) >> self.row_bits & ((1 << LENGTH_BITS) - 1);
                if length as usize > step { open.push((run, depth + shared.len() + step)) } else { equal.push(run) }
            });
        }
        equal
    }
}
