//! Indexes over build rows in sorted order: by the hash of their keys for a sort-merge join, or by the bound that
//! they set for a range join.

use std::ops::Range;

use super::index::Candidates;
use crate::runtime::Pulse;
use crate::vector::{Int, Values, Vector, float_order_key, with_ints};

/// The place of each row when all are sorted by `keys`, and the rows in that order.
fn sort<K: Ord + Copy>(keys: impl Iterator<Item = K>) -> (Vec<u32>, Vec<(K, u32)>) {
    const BRIEF_ROWS: usize = 256 << 10;
    let mut pulse = Pulse::default();
    let mut sorted: Vec<_> = keys.zip(0u32..).inspect(|_| pulse.beat()).collect();
    if sorted.len() <= BRIEF_ROWS {
        sorted.sort_unstable();
    } else {
        sorted.sort_unstable_by(|a, b| {
            pulse.beat();
            a.cmp(b)
        });
    }
    let mut places = vec![0; sorted.len()];
    for (&(_, row), place) in sorted.iter().zip(0..) {
        pulse.beat();
        places[row as usize] = place;
    }
    (places, sorted)
}

/// Any order that brings equal keys together serves a merge, and hashes sort faster than keys do.
pub struct MergeIndex {
    hashes: Vec<u64>,
}

impl MergeIndex {
    pub const BYTES_PER_ROW: usize = 40;

    /// The index, and the place of each build row.
    pub fn new(hashes: &[u64]) -> (Self, Vec<u32>) {
        let (places, sorted) = sort(hashes.iter().copied());
        (Self { hashes: sorted.into_iter().map(|(hash, _)| hash).collect() }, places)
    }

    /// Sorts the given probe rows, and merges them with the build side.
    pub fn candidates(&self, rows: Vec<u32>, hashes: &[u64]) -> Candidates {
        let mut ranges = vec![0..0; rows.len()];
        let mut start = 0;
        for (hash, index) in sort(rows.iter().map(|&row| hashes[row as usize])).1 {
            start += gallop(&self.hashes[start..], |other| other < hash);
            ranges[index as usize] = start..start + gallop(&self.hashes[start..], |other| other == hash);
        }
        rows.into_iter().zip(ranges).collect()
    }
}

/// How many of the first values meet `holds`, in time logarithmic in the answer.
fn gallop(values: &[u64], holds: impl Fn(u64) -> bool) -> usize {
    let mut end = 1;
    while end < values.len() && holds(values[end - 1]) {
        end *= 2;
    }
    values[..end.min(values.len())].partition_point(|&value| holds(value))
}

/// Numbers that never contradict the order of a column's values. Different values may get the same number.
pub fn order_keys(column: &Vector) -> Vec<i128> {
    let flat = column.packed().flat();
    with_ints!(&flat.values, ints => ints.iter().map(|int| int.wide()).collect(),
        Values::Float(floats) => floats.iter().map(|&float| float_order_key(float).into()).collect(),
        texts => {
            let first_bytes = |text: &[u8]| (0..15).fold(0, |key, at| key << 8 | i128::from(*text.get(at).unwrap_or(&0)));
            texts.as_texts().iter().map(first_bytes).collect()
        }
    )
}

/// Each build row has a low value that must not exceed one of the probe row's, and a high one that must reach
/// another. Sorted by their lows, the candidates end where the lows grow too great, and start where the running
/// maximum of the highs is great enough.
pub struct RangeIndex {
    lows: Vec<i128>,
    running_highs: Vec<i128>,
    /// Rows of like length are sorted apart from the others, or one long range would hold all later starts back.
    classes: Vec<Range<usize>>,
}

impl RangeIndex {
    pub const BYTES_PER_ROW: usize = 128;

    /// The index, and the place of each build row. With only one bound, give it as both.
    pub fn new(lows: &[i128], highs: &[i128]) -> (Self, Vec<u32>) {
        const BITS_PER_CLASS: u32 = 5;
        let class = |low: i128, high: i128| high.saturating_sub(low).magnitude_bits() / BITS_PER_CLASS;
        let (places, sorted) = sort(lows.iter().zip(highs).map(|(&low, &high)| (class(low, high), low)));
        let mut index = Self { lows: Vec::new(), running_highs: Vec::new(), classes: Vec::new() };
        for class in sorted.chunk_by(|a, b| a.0.0 == b.0.0) {
            index.classes.push(index.lows.len()..index.lows.len() + class.len());
            let (mut running, mut pulse) = (i128::MIN, Pulse::default());
            for &((_, low), row) in class {
                pulse.beat();
                running = running.max(highs[row as usize]);
                index.lows.push(low);
                index.running_highs.push(running);
            }
        }
        (index, places)
    }

    /// For each of `rows`, the build rows whose low is at most its `ceiling`, and whose high may reach its `floor`.
    pub fn candidates(&self, rows: &[u32], ceilings: Option<&[i128]>, floors: Option<&[i128]>) -> Candidates {
        let range = |row: usize, class: &Range<usize>| {
            let (lows, highs) = (&self.lows[class.clone()], &self.running_highs[class.clone()]);
            let end = ceilings.map_or(lows.len(), |ceilings| lows.partition_point(|&low| low <= ceilings[row]));
            let start = floors.map_or(0, |floors| highs.partition_point(|&high| high < floors[row]));
            class.start + start..class.start + end
        };
        rows.iter().flat_map(|&row| self.classes.iter().map(move |class| (row, range(row as usize, class)))).collect()
    }
}
