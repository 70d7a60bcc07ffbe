//! Rows in order that cut all other rows into ranges.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::ops::Range;

use hashbrown::HashMap;

use super::key::{common_prefix, compare_rows};
use super::{Key, KeyColumn, key_columns, sort_rows};
use crate::vector::simd::simd;
use crate::vector::{Batch, Flat, Values, gather, mask};

/// So many searches go in step, so that none waits for its own last load.
const LANES: usize = 8;
/// Up to this many splitters, comparing with each beats a search.
const FEW: usize = 4;
/// The span of the splitters' codes is cut into about this many cells for each, so that most cells hold none.
const CELLS_PER_SPLITTER: usize = 32;
const CROWDED: u32 = u32::MAX;

pub struct Splitters {
    keys: Vec<KeyColumn>,
    /// What the first keys of all splitters start with, if they are text.
    prefix: Vec<u8>,
    /// [`KeyColumn::coarse`] of the first key, padded with the greatest number to a power of two.
    codes: Vec<i64>,
    /// The splitters that share each code, and the number of its tie for each splitter.
    ties: Vec<Tie>,
    tie_numbers: Vec<u32>,
    /// The place of all rows whose code falls in a cell, or `CROWDED` if a splitter's does too.
    cells: Vec<u32>,
    /// A cell is two to this power codes wide.
    cell_bits: u32,
}

/// Splitters with one code.
struct Tie {
    splitters: Range<usize>,
    /// If they are many: on how many keys they all agree, and the same splitters by the other keys, whose codes
    /// start further on.
    finer: Option<(usize, Splitters)>,
}

impl Tie {
    fn new(keys: &[KeyColumn], splitters: Range<usize>) -> Self {
        let agreed = keys.iter().take_while(|key| key.compare(splitters.start, key, splitters.end - 1).is_eq()).count();
        let gains = splitters.len() > FEW && (agreed > 0 || splitters.len() < keys[0].flat.len());
        let finer = gains.then(|| {
            let rows: Vec<_> = splitters.clone().map(|row| row as u32).collect();
            (agreed, Splitters::of_columns(keys[agreed..].iter().map(|key| key.take(&rows)).collect()))
        });
        Self { splitters, finer }
    }
}

impl Splitters {
    /// `rows` holds only the keys, of which there is at least one. Its rows are in order and differ.
    pub fn new(rows: &Batch, keys: &[Key]) -> Self {
        Self::of_columns(key_columns(rows, &Key::alone(keys)))
    }

    fn of_columns(keys: Vec<KeyColumn>) -> Self {
        let prefix = match &keys[0].flat.values {
            Values::Bytes(texts) => {
                let valid = (0..texts.len()).filter(|&row| keys[0].flat.is_valid(row)).map(|row| texts.get(row));
                valid.reduce(|shared, text| &shared[..common_prefix(shared, text)]).unwrap_or_default().to_vec()
            }
            _ => Vec::new(),
        };
        let mut codes = keys[0].coarse(&prefix);
        let (mut ties, mut tie_numbers) = (Vec::new(), Vec::new());
        for run in codes.chunk_by(i64::eq) {
            let splitters = tie_numbers.len()..tie_numbers.len() + run.len();
            tie_numbers.resize(splitters.end, ties.len() as u32);
            ties.push(Tie::new(&keys, splitters));
        }
        let (cells, cell_bits) = cells_of(&codes);
        codes.resize((codes.len() + 1).next_power_of_two(), i64::MAX);
        Self { keys, prefix, codes, ties, tie_numbers, cells, cell_bits }
    }

    pub fn place_count(&self) -> usize {
        2 * self.tie_numbers.len() + 1
    }

    /// For each row, twice the number of splitters before it, and one more if it equals the next.
    pub fn places(&self, rows: &[KeyColumn]) -> Vec<u32> {
        let codes = rows[0].coarse(&self.prefix);
        let (least, bits, last) = (self.codes[0], self.cell_bits, self.cells.len() as u64 - 2);
        let mut cells = vec![0; codes.len()];
        simd!(for (cell, &code) in cells.iter_mut().zip(&codes) {
            let from_first = (code.wrapping_sub(least) as u64 >> bits).min(last) as u32 + 1;
            *cell = select_unpredictable(code < least, 0, from_first);
        });
        let mut places = gather::take(&self.cells, &cells);
        let crowded = mask::to_rows(&simd!(mask::test(&places, |place| place == CROWDED)));
        let codes = gather::take(&codes, &crowded);
        let mut tied: HashMap<u32, Vec<u32>> = HashMap::new();
        for ((row, first), &code) in crowded.into_iter().zip(self.lesser_codes(&codes)).zip(&codes) {
            let number = self.tie_numbers.get(first as usize).filter(|_| self.codes[first as usize] == code);
            match number.map(|&number| (number, &self.ties[number as usize])) {
                None => places[row as usize] = 2 * first,
                Some((number, Tie { finer: Some(_), .. })) => tied.entry(number).or_default().push(row),
                Some((_, tie)) => places[row as usize] = self.place_among(tie.splitters.clone(), rows, row as usize),
            }
        }
        for (number, tied) in tied {
            self.break_tie(&self.ties[number as usize], rows, &tied, &mut places);
        }
        places
    }

    fn break_tie(&self, tie: &Tie, rows: &[KeyColumn], tied: &[u32], places: &mut [u32]) {
        let Tie { splitters, finer: Some((agreed, finer)) } = tie else { return };
        let within = finer.places(&rows[*agreed..].iter().map(|key| key.take(tied)).collect::<Vec<_>>());
        for (&row, within) in tied.iter().zip(within) {
            places[row as usize] = match compare_rows(&rows[..*agreed], row as usize, &self.keys, splitters.start) {
                Ordering::Less => 2 * splitters.start as u32,
                Ordering::Equal => 2 * splitters.start as u32 + within,
                Ordering::Greater => 2 * splitters.end as u32,
            };
        }
    }

    fn lesser_codes(&self, codes: &[i64]) -> Vec<u32> {
        let mut counts = vec![0u32; codes.len()];
        if self.tie_numbers.len() <= FEW {
            for &own in &self.codes[..self.tie_numbers.len()] {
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

    fn place_among(&self, splitters: Range<usize>, rows: &[KeyColumn], row: usize) -> u32 {
        let Range { start: mut first, mut end } = splitters;
        while first < end {
            let middle = first.midpoint(end);
            match compare_rows(rows, row, &self.keys, middle) {
                Ordering::Less => end = middle,
                Ordering::Equal => return 2 * middle as u32 + 1,
                Ordering::Greater => first = middle + 1,
            }
        }
        2 * first as u32
    }
}

/// The cells of codes in order, with one before them and one after, and the bits of their width.
fn cells_of(codes: &[i64]) -> (Vec<u32>, u32) {
    let wanted = (codes.len() * CELLS_PER_SPLITTER).max(1024) as u64;
    let bits = u64::BITS - (codes[codes.len() - 1].abs_diff(codes[0]) / wanted).leading_zeros();
    let mut cells = Vec::new();
    for (before, code) in (0..).zip(codes) {
        let cell = (code.abs_diff(codes[0]) >> bits) as usize + 1;
        cells.resize(cell, 2 * before);
        cells.push(CROWDED);
    }
    cells.push(2 * codes.len() as u32);
    (cells, bits)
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
        gather::take(&self.ranges, &self.splitters.places(rows))
    }

    /// The splitters of all `routers`, of which there are some, and for each router the range of each place among
    /// them. One search then serves every router.
    pub fn merged(routers: &[Self]) -> (Splitters, Vec<Vec<u16>>) {
        let joined = |(at, key): (usize, &KeyColumn)| {
            let parts: Vec<_> = routers.iter().map(|router| &*router.splitters.keys[at].flat).collect();
            KeyColumn { flat: Flat::concat(&parts).into(), ..*key }
        };
        let keys: Vec<_> = routers[0].splitters.keys.iter().enumerate().map(joined).collect();
        let mut order = sort_rows(&keys, keys[0].flat.len());
        order.dedup_by(|a, b| compare_rows(&keys, *a as usize, &keys, *b as usize).is_eq());
        let keys: Vec<_> = keys.iter().map(|key| key.take(&order)).collect();
        let ranges_of = |router: &Self| {
            let places = router.splitters.places(&keys).into_iter().flat_map(|place| [place & !1, place]);
            places.map(|place| router.ranges[place as usize]).chain(router.ranges.last().copied()).collect()
        };
        let ranges = routers.iter().map(ranges_of).collect();
        (Splitters::of_columns(keys), ranges)
    }
}
