//! A set of address ranges that finds a low one of a given length quickly.
//! Invariant: ranges are not empty, and neither overlap nor touch.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Ranges that may be too short are tried only this many times, which bounds a search among many fragments.
const NEAR_FITS: usize = 16;

#[derive(Default)]
pub struct RangeSet {
    ends: BTreeMap<usize, usize>,
    /// The starts of the ranges, by the base-2 logarithm of their length.
    by_class: Vec<BTreeSet<usize>>,
    total: usize,
}

impl RangeSet {
    /// The sum of the lengths.
    pub fn total(&self) -> usize {
        self.total
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.ends.iter().map(|(start, end)| *start..*end)
    }

    pub fn last(&self) -> Option<Range<usize>> {
        self.ends.last_key_value().map(|(start, end)| *start..*end)
    }

    /// The lowest range of at least `len`, but for near fits past the first few.
    pub fn first_fit(&self, len: usize) -> Option<Range<usize>> {
        let (near, longer) = self.by_class.get(len.ilog2() as usize..)?.split_first()?;
        let near_fit = near.iter().take(NEAR_FITS).find(|start| self.ends[start] - **start >= len);
        let start = longer.iter().filter_map(BTreeSet::first).chain(near_fit).min()?;
        Some(*start..self.ends[start])
    }

    /// Adds a range that overlaps none in the set.
    pub fn insert(&mut self, mut range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        if let Some(before) = self.last_before(range.start).filter(|before| before.end == range.start) {
            range.start = before.start;
            self.unlink(before);
        }
        if let Some(&end) = self.ends.get(&range.end) {
            self.unlink(range.end..end);
            range.end = end;
        }
        self.link(range);
    }

    /// Takes out whatever lies within `range`, and passes each piece to `on_piece`.
    pub fn remove(&mut self, range: Range<usize>, mut on_piece: impl FnMut(Range<usize>)) {
        while let Some(found) = self.last_before(range.end).filter(|found| found.end > range.start) {
            self.unlink(found.clone());
            self.link(found.start..range.start);
            self.link(range.end..found.end);
            on_piece(found.start.max(range.start)..found.end.min(range.end));
        }
    }

    fn last_before(&self, address: usize) -> Option<Range<usize>> {
        self.ends.range(..address).next_back().map(|(start, end)| *start..*end)
    }

    fn link(&mut self, range: Range<usize>) {
        let Some(class) = range.len().checked_ilog2().map(|class| class as usize) else { return };
        self.by_class.resize_with(self.by_class.len().max(class + 1), BTreeSet::new);
        self.by_class[class].insert(range.start);
        self.ends.insert(range.start, range.end);
        self.total += range.len();
    }

    fn unlink(&mut self, range: Range<usize>) {
        self.by_class[range.len().ilog2() as usize].remove(&range.start);
        self.ends.remove(&range.start);
        self.total -= range.len();
    }
}
