//! A column that grows and changes in place: the keys of a group table, or the state of an aggregate.

use std::cmp::Ordering;

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};

use super::simd::simd;
use super::text::{compare_bytes, equal_long, prefetch_values};
use super::{Flat, Int, MAX_TEXT_BYTES, Physical, Texts, Values, View, Width, float_order_key, gather, mask};

/// Byte strings whose heaps are its own.
#[derive(Default)]
pub struct OwnedTexts {
    pub views: Vec<u128>,
    heaps: Vec<Vec<u8>>,
}

impl OwnedTexts {
    /// A view of a copy of the value at `row`.
    #[inline]
    pub fn adopt(&mut self, texts: &Texts, row: usize) -> u128 {
        let view = texts.views[row];
        if view.is_inline() {
            return view;
        }
        if self.heaps.last().is_none_or(|heap| heap.len() + view.length() > MAX_TEXT_BYTES) {
            self.heaps.push(Vec::new());
        }
        let last = self.heaps.len() - 1;
        let moved = view.moved_to(last as u32, self.heaps[last].len() as u32);
        self.heaps[last].extend_from_slice(texts.get(row));
        moved
    }

    #[inline(always)]
    fn bytes<'a>(&'a self, view: &'a u128) -> &'a [u8] {
        match view.is_inline() {
            true => &bytemuck::bytes_of(view)[4..4 + view.length()],
            false => &self.heaps[view.heap()][view.offset()..view.offset() + view.length()],
        }
    }

    /// Whether each of `other` equals the value at its index.
    fn equal_at(&self, indices: &[u32], other: &Texts) -> BooleanBuffer {
        let own = gather::take(&self.views, indices);
        if self.heaps.is_empty() {
            return simd!(mask::test_pairs(&own, &other.views, |own, theirs| own == theirs));
        }
        prefetch_values(&own, self.views.len(), &self.heaps);
        mask::test_pairs(&own, &other.views, |own, theirs| {
            if own.is_inline() { own == theirs } else { equal_long(self.bytes(&own), other.bytes(&theirs)) }
        })
    }

    #[inline(always)]
    pub fn compare(&self, index: usize, other: &Texts, row: usize) -> Ordering {
        let by_prefix = self.views[index].prefix().cmp(&other.views[row].prefix());
        by_prefix.then_with(|| compare_bytes(self.bytes(&self.views[index]), other.get(row)))
    }
}

pub enum GrowingValues {
    Narrow(Vec<i64>),
    Wide(Vec<i128>),
    Float(Vec<f64>),
    Text(OwnedTexts),
}

pub struct GrowingColumn {
    pub values: GrowingValues,
    /// Whether each value is not NULL.
    pub valid: Vec<bool>,
    has_nulls: bool,
}

impl GrowingColumn {
    pub fn new(physical: Physical) -> Self {
        let values = match physical {
            Physical::Int => GrowingValues::Narrow(Vec::new()),
            Physical::Float => GrowingValues::Float(Vec::new()),
            Physical::Bytes => GrowingValues::Text(OwnedTexts::default()),
        };
        Self { values, valid: Vec::new(), has_nulls: false }
    }

    /// Widens integers, if need be, so that any of `incoming` can be held.
    pub fn admit(&mut self, incoming: &Values) {
        if let (GrowingValues::Narrow(narrow), Some(Width::W128)) = (&self.values, incoming.width()) {
            self.values = GrowingValues::Wide(narrow.iter().map(|value| value.wide()).collect());
        }
    }

    /// Adds NULLs until there are `len` values.
    pub fn pad(&mut self, len: usize) {
        self.has_nulls |= len > self.valid.len();
        self.valid.resize(len, false);
        match &mut self.values {
            GrowingValues::Narrow(values) => values.resize(len, 0),
            GrowingValues::Wide(values) => values.resize(len, 0),
            GrowingValues::Float(values) => values.resize(len, 0.0),
            GrowingValues::Text(texts) => texts.views.resize(len, 0),
        }
    }

    pub fn append(&mut self, flat: &Flat) {
        self.admit(&flat.values);
        match &flat.nulls {
            Some(nulls) => self.valid.extend(nulls.iter()),
            None => self.valid.resize(self.valid.len() + flat.len(), true),
        }
        self.has_nulls |= flat.nulls.is_some();
        match &mut self.values {
            GrowingValues::Narrow(values) => values.extend_from_slice(&flat.values.ints()),
            GrowingValues::Wide(values) => values.extend_from_slice(&flat.values.ints()),
            GrowingValues::Float(values) => values.extend_from_slice(flat.values.as_floats()),
            GrowingValues::Text(own) => {
                let texts = flat.values.as_texts();
                for row in 0..texts.len() {
                    let view = own.adopt(texts, row);
                    own.views.push(view);
                }
            }
        }
    }

    /// Whether each value of `flat` is the same as the one at its index, where NULL is the same as NULL.
    pub fn same_as(&mut self, flat: &Flat, indices: &[u32]) -> BooleanBuffer {
        self.admit(&flat.values);
        let equal = match &self.values {
            GrowingValues::Narrow(own) => {
                let (own, theirs) = (gather::take(own, indices), flat.values.ints::<i64>());
                simd!(mask::test_pairs(&own, &theirs, |own, theirs| own == theirs))
            }
            GrowingValues::Wide(own) => {
                mask::test_pairs(indices, &flat.values.ints(), |at, int: i128| own[at as usize] == int)
            }
            GrowingValues::Float(own) => mask::test_pairs(indices, flat.values.as_floats(), |at, float| {
                float_order_key(own[at as usize]) == float_order_key(float)
            }),
            GrowingValues::Text(own) => own.equal_at(indices, flat.values.as_texts()),
        };
        if !self.has_nulls && flat.nulls.is_none() {
            return equal;
        }
        let own_valid = mask::test(indices, |at| self.valid[at as usize]);
        match &flat.nulls {
            None => &equal & &own_valid,
            Some(valid) => &(&(&equal & &own_valid) & valid.inner()) | &!&(&own_valid | valid.inner()),
        }
    }

    /// The bytes that are allocated.
    pub fn bytes(&self) -> usize {
        self.valid.capacity()
            + match &self.values {
                GrowingValues::Narrow(values) => values.capacity() * 8,
                GrowingValues::Wide(values) => values.capacity() * 16,
                GrowingValues::Float(values) => values.capacity() * 8,
                GrowingValues::Text(texts) => {
                    texts.views.capacity() * 16 + texts.heaps.iter().map(Vec::capacity).sum::<usize>()
                }
            }
    }

    pub fn copy(&mut self) -> Flat {
        let all = self.take();
        self.append(&all);
        all
    }

    /// Takes all values, and leaves the column empty.
    pub fn take(&mut self) -> Flat {
        let valid = std::mem::take(&mut self.valid);
        let nulls = std::mem::take(&mut self.has_nulls).then(|| NullBuffer::new(mask::test(&valid, |valid| valid)));
        let values = match &mut self.values {
            GrowingValues::Narrow(values) => std::mem::take(values).into(),
            GrowingValues::Wide(values) => std::mem::take(values).into(),
            GrowingValues::Float(values) => Values::floats(std::mem::take(values)),
            GrowingValues::Text(texts) => {
                let OwnedTexts { views, heaps } = std::mem::take(texts);
                Values::Bytes(Texts { views: views.into(), heaps: heaps.into_iter().map(Buffer::from_vec).collect() })
            }
        };
        Flat::new(values, nulls)
    }
}
