//! Gives each row its partition: by the hash of its key or, if that key is hot, by its place in an order.
//!
//! A row costs the same however many keys are hot: one look-up finds its key, and one search its range.

use std::ops::Range;

use super::splitters::{RangeRouter, Splitters};
use super::{Key, RangeSort, key_columns, owned};
use crate::expr::same_values;
use crate::shuffle::partition_ids;
use crate::vector::simd::{self, simd};
use crate::vector::{Batch, Flat, Vector, gather, hash, mask};

/// Any more, and any two that share a slot, are found when their partitions are dealt again.
const MOST_HOT_KEYS: usize = 64;
const SLOT_BITS: u32 = 10;
/// A key that is sampled less often than this may be so by chance.
const LEAST_SIGHTINGS: usize = 48;

pub struct HotKey {
    /// One row.
    pub key: Batch,
    /// For each of its partitions, whether all rows there are equal in the order.
    pub all_equal: Vec<bool>,
    first_partition: usize,
}

impl HotKey {
    pub fn partitions(&self) -> Range<usize> {
        self.first_partition..self.first_partition + self.all_equal.len()
    }
}

pub struct Router {
    /// The partitions for keys that are not hot, which come first.
    pub hashed: usize,
    pub depth: u32,
    pub hot: Vec<HotKey>,
    group: Vec<usize>,
    finder: Option<Finder>,
}

/// Finds the rows of hot keys, and their partitions.
struct Finder {
    /// Where in a hash its slot lies; chosen so that few hot keys share one.
    shift: u32,
    /// For each slot, the number of its key, and that key's hash.
    numbers: Vec<u32>,
    hashes: Vec<u64>,
    keys: Vec<Vector>,
    order: Vec<Key>,
    splitters: Option<Splitters>,
    /// For each key in turn, the partition of each place among the splitters.
    partitions: Vec<u16>,
}

#[inline(always)]
fn slot(hash: u64, shift: u32) -> u32 {
    (hash >> shift) as u32 & ((1 << SLOT_BITS) - 1)
}

/// The first of `hashes` to claim each slot.
fn one_per_slot(hashes: &[u64], shift: u32) -> Vec<u64> {
    let is_first = |at: usize| hashes[..at].iter().all(|&other| slot(other, shift) != slot(hashes[at], shift));
    (0..hashes.len()).filter(|&at| is_first(at)).map(|at| hashes[at]).collect()
}

/// The hashes that are sighted often enough to be `is_hot`, the most common first, and a shift that parts most.
fn hot_hashes(hashes: &[u64], is_hot: impl Fn(usize) -> bool) -> (Vec<u64>, u32) {
    let mut sorted = hashes.to_vec();
    sorted.sort_unstable();
    let mut common: Vec<_> = sorted.chunk_by(u64::eq).filter(|run| is_hot(run.len())).collect();
    common.sort_unstable_by_key(|run| std::cmp::Reverse(run.len()));
    let common: Vec<_> = common.iter().take(MOST_HOT_KEYS).map(|run| run[0]).collect();
    let choices = (0..u64::BITS - SLOT_BITS).map(|shift| (one_per_slot(&common, shift), shift));
    choices.max_by_key(|(kept, _)| kept.len()).unwrap_or_default()
}

impl Router {
    /// For rows that all go to one partition.
    pub fn single() -> Self {
        Self { hashed: 1, depth: 0, hot: Vec::new(), group: Vec::new(), finder: None }
    }

    /// For so many rows and bytes in `all`. `sample` holds, of some of them, the `group` columns and the sort's keys.
    pub fn new(group: &[usize], sort: &RangeSort, sample: &Batch, all: [usize; 2], depth: u32) -> Self {
        let (sizing, sampled) = (sort.sizing, sample.rows());
        let keys = sample.project(&Vec::from_iter(0..group.len())).compact();
        let order = sample.project(&Vec::from_iter(group.len()..sample.width()));
        let scaled = |count: usize| all.map(|all| (all as f64 * count as f64 / sampled as f64) as usize);
        let hashes = hash::hash_rows(&keys.clone().into_columns(), sampled);
        let (hot_hashes, shift) = hot_hashes(&hashes, |count| {
            let [rows, bytes] = scaled(2 * count);
            count >= LEAST_SIGHTINGS.min(sampled / 4) && !sizing.fits(rows, bytes)
        });
        let rows_of = |&hash: &u64| mask::to_rows(&mask::test(&hashes, |other| other == hash));
        let sightings: Vec<_> = hot_hashes.iter().map(rows_of).collect();
        // The first rows may mislead, so the other keys keep some partitions even if none of them was seen.
        let [cold_rows, cold_bytes] =
            scaled((sampled - sightings.iter().map(Vec::len).sum::<usize>()).max(sampled / 3));
        let hashed = if group.is_empty() { 1 } else { sizing.partitions(cold_rows, cold_bytes).max(2) };
        let ranges_of = |own: &Vec<u32>| {
            let wanted = (sizing.partitions(all[0], all[1]) * own.len()).div_ceil(sampled);
            RangeRouter::new(&order.select(own.clone()), &Key::alone(&sort.keys), wanted)
        };
        let ranges: Vec<_> = sightings.iter().filter(|_| order.width() > 0).map(ranges_of).collect();
        let mut router = Self { hashed, depth, hot: Vec::new(), group: group.to_vec(), finder: None };
        for (number, own) in sightings.iter().enumerate() {
            let all_equal = ranges.get(number).map_or(vec![true], |ranges| ranges.all_equal.clone());
            let key = owned(keys.select(vec![own[0]])).0;
            router.hot.push(HotKey { key, all_equal, first_partition: router.partitions() });
        }
        router.finder = (!router.hot.is_empty()).then(|| Finder::new(&router.hot, &hot_hashes, shift, &ranges, sort));
        router
    }

    pub fn partitions(&self) -> usize {
        self.hot.last().map_or(self.hashed, |hot| hot.partitions().end)
    }

    /// The texts at `implied` are left empty in the rows of hot keys, whose partitions say what they are.
    pub fn route(&self, batch: Batch, implied: &[usize]) -> (Batch, Option<Vec<u16>>) {
        let mut batch = batch.compact();
        let keys = batch.project(&self.group);
        let hashes = hash::hash_rows(&keys.clone().into_columns(), batch.rows());
        let mut ids = partition_ids(&hashes, self.hashed, self.depth);
        if let Some(finder) = &self.finder {
            let hot_rows = finder.route(&batch, &keys, &hashes, &mut ids);
            batch = emptied(batch, implied, &hot_rows);
        }
        (batch, Some(ids))
    }
}

fn emptied(batch: Batch, places: &[usize], rows: &[u32]) -> Batch {
    let (count, mut columns) = (batch.rows(), batch.into_columns());
    for &place in places.iter().filter(|_| !rows.is_empty()) {
        let flat = columns[place].flat();
        let mut views = flat.values.as_texts().views.to_vec();
        rows.iter().for_each(|&row| views[row as usize] = 0);
        columns[place] = Flat::new(flat.values.as_texts().with_views(views), flat.nulls.clone()).into();
    }
    Batch::new(columns, count)
}

impl Finder {
    /// `ranges` has a router for each key, or none if the rows have no order.
    fn new(hot: &[HotKey], hot_hashes: &[u64], shift: u32, ranges: &[RangeRouter], sort: &RangeSort) -> Self {
        // An empty slot holds a hash that belongs elsewhere, and so matches no row.
        let (mut numbers, mut hashes) = (vec![0; 1 << SLOT_BITS], vec![hot_hashes[0]; 1 << SLOT_BITS]);
        for (number, &hash) in (0..).zip(hot_hashes) {
            (numbers[slot(hash, shift) as usize], hashes[slot(hash, shift) as usize]) = (number, hash);
        }
        let (splitters, ranges) = (!ranges.is_empty()).then(|| RangeRouter::merged(ranges)).unzip();
        let by_key = hot.iter().zip(ranges.unwrap_or_else(|| vec![vec![0]; hot.len()]));
        let partitions = by_key.flat_map(|(hot, own)| own.into_iter().map(|range| range + hot.first_partition as u16));
        let keys = Batch::concat(&hot.iter().map(|hot| hot.key.clone()).collect::<Vec<_>>()).into_columns();
        Self { shift, numbers, hashes, keys, order: sort.keys.clone(), splitters, partitions: partitions.collect() }
    }

    /// Changes the `ids` of the rows that have a hot key, and gives those rows.
    fn route(&self, batch: &Batch, keys: &Batch, hashes: &[u64], ids: &mut [u16]) -> Vec<u32> {
        let slots = simd!(simd::collect(hashes.iter().map(|&hash| slot(hash, self.shift))));
        let expected = gather::take(&self.hashes, &slots);
        let likely = simd!(mask::test_pairs(hashes, &expected, |own, expected| own == expected));
        let mut rows = mask::to_rows(&likely);
        if rows.is_empty() {
            return rows;
        }
        let mut numbers = gather::take(&self.numbers, &gather::take_numbers(&slots, &rows));
        let own_keys = keys.select(rows.clone()).into_columns();
        let same = own_keys.iter().zip(&self.keys).map(|(own, hot)| same_values(own, &hot.take(&numbers)));
        if let Some(same) = same.reduce(|all, same| &all & &same).filter(|same| mask::count(same) < rows.len()) {
            let kept = mask::to_rows(&same);
            (rows, numbers) = (gather::take(&rows, &kept), gather::take(&numbers, &kept));
        }
        let places = match &self.splitters {
            Some(splitters) => splitters.places(&key_columns(&batch.select(rows.clone()), &self.order)),
            None => vec![0; rows.len()],
        };
        let places_per_key = self.splitters.as_ref().map_or(1, Splitters::place_count);
        for ((&row, &number), &place) in rows.iter().zip(&numbers).zip(&places) {
            ids[row as usize] = self.partitions[number as usize * places_per_key + place as usize];
        }
        rows
    }
}
