//! Which build rows have a match. All workers set the marks at once.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use arrow::buffer::BooleanBuffer;

use crate::error::Result;
use crate::runtime::Memory;
use crate::vector::mask;
use crate::vector::shared::AtomicWords;

/// A row's word is 0 until it has a match. After that it counts rows, from this one on, that are known to have one,
/// so a hot key's matched rows are passed over in one step. Any count that was ever true stays true.
pub struct Marks(AtomicWords<u32>);

impl Marks {
    pub fn new(rows: usize, memory: &Memory) -> Result<Self> {
        AtomicWords::zeroed(memory, "the match marks of a join", rows).map(Self)
    }

    pub fn set(&self, rows: &[u32]) {
        // Reading first keeps the line of a hot row shared between cores.
        let words = rows.iter().map(|&row| &self.0.atomics()[row as usize]);
        words.filter(|word| word.load(Relaxed) == 0).for_each(|word| word.store(1, Relaxed));
    }

    /// The first row from `start` that has no match yet, or `end`.
    pub fn next_unset(&self, start: u32, end: u32) -> u32 {
        let (words, mut row, mut steps) = (self.0.atomics(), start, 0);
        while row < end
            && let matched @ 1.. = words[row as usize].load(Relaxed)
        {
            (row, steps) = (row + matched, steps + 1);
        }
        if steps > 1 {
            words[start as usize].store(row - start, Relaxed);
        }
        row.min(end)
    }

    pub fn of(&self, rows: Range<usize>) -> BooleanBuffer {
        let words: Vec<_> = self.0.atomics()[rows].iter().map(|word| word.load(Relaxed)).collect();
        mask::test(&words, |word| word != 0)
    }
}
