//! Rows in order that cut all other rows into ranges.

use std::hint::select_unpredictable;

use super::key::{common_prefix, compare_rows};
use super::{Key, KeyColumn, key_columns, sort_rows};
use crate::vector::simd::simd;
use crate::vector::{Batch, Values};

/// So many searches go in step, so that none waits for its own last load.
const LANES: usize = 8;
/// Up to this many splitters, comparing with each beats a search.
const FEW: usize = 8;

pub struct Splitters {
    keys: Vec<KeyColumn>,
    /// What the first keys of all splitters start with, if they are text.
    prefix: Vec<u8>,
    /// [`KeyColumn::coarse`] of the first key, padded with the greatest number to a power of two.
    codes: Vec<i64>,
    /// For each splitter, the next one with another code.
    code_ends: Vec<u32>,
}

impl Splitters {
    /// `rows` holds only the keys, of which there is at least one. Its rows are in order and differ.
    pub fn new(rows: &Batch, keys: &[Key]) -> Self {
        let keys = key_columns(rows, &Key::alone(keys));
        let prefix = match &keys[0].flat.values {
            Values::Bytes(texts) => {
                let valid = (0..texts.len()).filter(|&row| keys[0].flat.is_valid(row)).map(|row| texts.get(row));
                valid.reduce(|shared, text| &shared[..common_prefix(shared, text)]).unwrap_or_default().to_vec()
            }
            _ => Vec::new(),
        };
        let mut codes = keys[0].coarse(&prefix);
        let code_ends = codes.iter().map(|code| codes.partition_point(|other| other <= code) as u32).collect();
        codes.resize((codes.len() + 1).next_power_of_two(), i64::MAX);
        Self { keys, prefix, codes, code_ends }
    }

    /// For each row, twice the number of splitters before it, and one more if it equals the next.
    pub fn places(&self, rows: &[KeyColumn]) -> Vec<u32> {
        let codes = rows[0].coarse(&self.prefix);
        let mut places = self.lesser_codes(&codes);
        for (row, (place, &code)) in places.iter_mut().zip(&codes).enumerate() {
            let first = *place as usize;
            *place *= 2;
            if self.codes[first] == code && first < self.code_ends.len() {
                *place = self.place_among(first, self.code_ends[first] as usize, rows, row);
            }
        }
        places
    }

    fn lesser_codes(&self, codes: &[i64]) -> Vec<u32> {
        let mut counts = vec![0u32; codes.len()];
        if self.code_ends.len() <= FEW {
            for &own in &self.codes[..self.code_ends.len()] {
                simd!(counts.iter_mut().zip(codes).for_each(|(count, &code)| *count += u32::from(own < code)));
            }
            return counts;
        }
        let ((whole, rest), (whole_counts, rest_counts)) = (codes.as_chunks(), counts.as_chunks_mut());
        whole.iter().zip(whole_counts).for_each(|(codes, counts)| *counts = self.search::<LANES>(codes));
        rest.iter().zip(rest_counts).for_each(|(&code, count)| [*count] = self.search(&[code]));
        counts
    }

    #[inline(always)]
    fn search<const N: usize>(&self, codes: &[i64; N]) -> [u32; N] {
        let (own, mut found) = (&self.codes[..], [0; N]);
        let (last, mut step) = (own.len() - 1, own.len() / 2);
        while step > 0 {
            for (at, &code) in found.iter_mut().zip(codes) {
                *at = select_unpredictable(own[(*at + step - 1) & last] < code, *at + step, *at);
            }
            step /= 2;
        }
        found.map(|at| at as u32)
    }

    fn place_among(&self, mut first: usize, mut end: usize, rows: &[KeyColumn], row: usize) -> u32 {
        while first < end {
            let middle = first.midpoint(end);
            match compare_rows(rows, row, &self.keys, middle) {
                std::cmp::Ordering::Less => end = middle,
                std::cmp::Ordering::Equal => return 2 * middle as u32 + 1,
                std::cmp::Ordering::Greater => first = middle + 1,
            }
        }
        2 * first as u32
    }
}

/// Deals rows to ranges of about equal size. Equal rows always share a range, and a value that is common enough has
/// one to itself.
pub struct RangeRouter {
    splitters: Splitters,
    /// The range of each of [`Splitters::places`].
    ranges: Vec<u16>,
    /// Whether each range holds only one value.
    pub all_equal: Vec<bool>,
}

impl RangeRouter {
    /// `sample` holds only the keys, and has rows. If its rows are not all equal, no range gets all of them.
    pub fn new(sample: &Batch, keys: &[Key], wanted: usize) -> Self {
        let columns = key_columns(sample, &Key::alone(keys));
        let order = sort_rows(&columns, sample.rows());
        let stride = (order.len() / wanted.max(2)).max(1);
        let (mut chosen, mut ranges, mut all_equal) = (Vec::new(), vec![0], vec![false]);
        let (mut seen, mut next_cut) = (0, stride);
        for run in order.chunk_by(|&a, &b| compare_rows(&columns, a as usize, &columns, b as usize).is_eq()) {
            let is_common = run.len() >= stride;
            if is_common || seen >= next_cut {
                chosen.push(run[0]);
                ranges.push(all_equal.len() as u16);
                all_equal.extend(is_common.then_some(true));
                ranges.push(all_equal.len() as u16);
                all_equal.push(false);
                next_cut = seen + stride + if is_common { run.len() } else { 0 };
            }
            seen += run.len();
        }
        Self { splitters: Splitters::new(&sample.select(chosen), keys), ranges, all_equal }
    }

    pub fn ranges(&self, rows: &[KeyColumn]) -> Vec<u16> {
        crate::vector::gather::take(&self.ranges, &self.splitters.places(rows))
    }
}
