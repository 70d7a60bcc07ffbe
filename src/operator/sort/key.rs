//! Sort keys, and the order that they give to rows.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::expr::{SortKey, same_values};
use crate::vector::simd::{self, simd};
use crate::vector::{Batch, Flat, Values, Vector, float_order_key, mask, with_ints};

/// A column of a batch to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub place: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Key {
    pub fn new(place: usize, key: &SortKey) -> Self {
        Self { place, descending: key.descending, nulls_first: key.nulls_first }
    }

    pub fn ascending(place: usize) -> Self {
        Self { place, descending: false, nulls_first: false }
    }

    /// The same keys for a batch that holds nothing else.
    pub fn alone(keys: &[Key]) -> Vec<Key> {
        keys.iter().enumerate().map(|(place, key)| Key { place, ..*key }).collect()
    }
}

/// The values of one key as integers or byte strings; floats are replaced by integers that order as they do.
#[derive(Clone)]
pub struct KeyColumn {
    pub flat: Arc<Flat>,
    pub descending: bool,
    pub nulls_first: bool,
}

pub fn key_columns(batch: &Batch, keys: &[Key]) -> Vec<KeyColumn> {
    keys.iter().map(|key| KeyColumn::new(&batch.column(key.place), *key)).collect()
}

impl KeyColumn {
    pub fn new(column: &Vector, key: Key) -> Self {
        let mut flat = column.packed().flat();
        if let Values::Float(floats) = &flat.values {
            let ordered = simd!(simd::collect(floats.iter().map(|&float| float_order_key(float))));
            flat = Arc::new(Flat::new(ordered, flat.nulls.clone()));
        }
        Self { flat, descending: key.descending, nulls_first: key.nulls_first }
    }

    /// Numbers that stand for groups.
    pub fn of_ids(ids: &[u32]) -> Self {
        Self::new(&bytemuck::cast_slice::<u32, i32>(ids).to_vec().into(), Key::ascending(0))
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        Self { flat: Arc::new(self.flat.take(rows)), ..*self }
    }

    /// Whether `row` comes before or after a row of another column of the same key.
    #[inline]
    pub fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        let (valid, other_valid) = (self.flat.is_valid(row), other.flat.is_valid(other_row));
        if !(valid && other_valid) {
            return if self.nulls_first { valid.cmp(&other_valid) } else { other_valid.cmp(&valid) };
        }
        let ascending = match &self.flat.values {
            Values::Bytes(texts) => texts.compare(row, other.flat.values.as_texts(), other_row),
            _ => self.int(row).cmp(&other.int(other_row)),
        };
        if self.descending { ascending.reverse() } else { ascending }
    }

    #[inline(always)]
    fn int(&self, row: usize) -> i128 {
        with_ints!(&self.flat.values, ints => crate::vector::Int::wide(ints[row]))
    }

    /// A number for each row that never falls as the rows go on in order. Unequal values may share one. Text is read
    /// after `prefix`, or gets the least or greatest number if it does not start with that.
    pub fn coarse(&self, prefix: &[u8]) -> Vec<i64> {
        let flip = -i64::from(self.descending);
        let mut codes = match &self.flat.values {
            Values::I32(ints) => simd!(simd::collect(ints.iter().map(|&int| i64::from(int) ^ flip))),
            Values::I64(ints) => simd!(simd::collect(ints.iter().map(|&int| int ^ flip))),
            Values::I128(ints) => {
                ints.iter().map(|&int| int.clamp(i64::MIN.into(), i64::MAX.into()) as i64 ^ flip).collect()
            }
            values => values.as_texts().iter().map(|text| coarse_text(text, prefix) ^ flip).collect(),
        };
        if let Some(valid) = &self.flat.nulls {
            let null = if self.nulls_first { i64::MIN } else { i64::MAX };
            (!valid.inner()).set_indices().for_each(|row| codes[row] = null);
        }
        codes
    }
}

#[inline(always)]
fn coarse_text(text: &[u8], prefix: &[u8]) -> i64 {
    let shared = common_prefix(text, prefix);
    match shared == prefix.len() {
        true => head(&text[shared..]) as i64 ^ i64::MIN,
        false if text.get(shared) < prefix.get(shared) => i64::MIN,
        false => i64::MAX,
    }
}

/// The first eight bytes, padded with zeros, as a number that orders as they do.
#[inline(always)]
pub fn head(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => bytes.iter().enumerate().fold(0, |word, (at, &byte)| word | u64::from(byte) << (56 - 8 * at)),
    }
}

/// How many bytes `a` and `b` start with in common.
#[inline(always)]
pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let (len, mut at) = (a.len().min(b.len()), 0);
    while at < len {
        let difference = head(&a[at..]) ^ head(&b[at..]);
        if difference != 0 {
            return len.min(at + difference.leading_zeros() as usize / 8);
        }
        at += 8;
    }
    len
}

/// Whether `row` comes before or after `other_row` by all keys.
#[inline]
pub fn compare_rows(keys: &[KeyColumn], row: usize, others: &[KeyColumn], other_row: usize) -> Ordering {
    let mut orders = keys.iter().zip(others).map(|(key, other)| key.compare(row, other, other_row));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Where each run of equal rows starts among `rows` rows, of which there are some, and where the last one ends.
pub fn run_starts(columns: &[Vector], rows: usize) -> Vec<u32> {
    let repeats = columns.iter().map(|column| same_values(&column.slice(0, rows - 1), &column.slice(1, rows - 1)));
    let ends = repeats.reduce(|a, b| &a & &b).map_or(Vec::new(), |repeats| mask::to_rows(&!&repeats));
    std::iter::once(0).chain(ends.into_iter().map(|last| last + 1)).chain([rows as u32]).collect()
}
