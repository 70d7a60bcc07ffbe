//! A column of one batch: flat values, one repeated value, or codes into a dictionary.

use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};

use super::{Flat, Physical, Scalar, Values, gather, mask};

/// How a vector's rows map to its entries.
#[derive(Clone, Debug)]
pub enum Shape {
    /// Row `i` is entry `i`.
    Flat,
    /// Every row is the only entry.
    Constant,
    /// Row `i` is entry `codes[i]`. Entries may repeat or go unused, and a NULL is an entry like any other.
    Dictionary(ScalarBuffer<u32>),
}

/// A column of one batch. Cloning is cheap, and the address of the entries identifies a dictionary across batches.
#[derive(Clone, Debug)]
pub struct Vector {
    entries: Arc<Flat>,
    shape: Shape,
    len: usize,
}

impl<F: Into<Flat>> From<F> for Vector {
    fn from(flat: F) -> Self {
        Self::shared(Arc::new(flat.into()))
    }
}

impl Vector {
    pub fn shared(flat: Arc<Flat>) -> Self {
        Self { len: flat.len(), entries: flat, shape: Shape::Flat }
    }

    pub fn constant(value: &Scalar, physical: Physical, len: usize) -> Self {
        Self::repeat(Flat::from_scalars(std::slice::from_ref(value), physical), len)
    }

    /// The single value of `entry`, `len` times.
    pub fn repeat(entry: Flat, len: usize) -> Self {
        debug_assert_eq!(entry.len(), 1);
        Self { entries: Arc::new(entry), shape: Shape::Constant, len }
    }

    pub fn dictionary(entries: Arc<Flat>, codes: impl Into<ScalarBuffer<u32>>) -> Self {
        let codes = codes.into();
        Self { entries, len: codes.len(), shape: Shape::Dictionary(codes) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn entries(&self) -> &Arc<Flat> {
        &self.entries
    }

    pub fn physical(&self) -> Physical {
        self.entries.values.physical()
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.shape, Shape::Constant)
    }

    /// The same shape over other entries, which stand one for one for the present ones.
    pub fn with_entries(&self, entries: Arc<Flat>) -> Self {
        debug_assert_eq!(entries.len(), self.entries.len());
        Self { entries, shape: self.shape.clone(), len: self.len }
    }

    /// The entry that holds `row`.
    #[inline(always)]
    pub fn entry(&self, row: usize) -> usize {
        match &self.shape {
            Shape::Flat => row,
            Shape::Constant => 0,
            Shape::Dictionary(codes) => codes[row] as usize,
        }
    }

    pub fn scalar(&self, row: usize) -> Scalar {
        self.entries.scalar(self.entry(row))
    }

    /// One value for each row.
    pub fn flat(&self) -> Arc<Flat> {
        match &self.shape {
            Shape::Flat => self.entries.clone(),
            Shape::Constant => Arc::new(self.entries.take(&vec![0; self.len])),
            Shape::Dictionary(codes) => Arc::new(self.entries.take(codes)),
        }
    }

    /// Whether work on each entry, spread by the codes, is cheaper than work on each row.
    pub fn has_few_entries(&self) -> bool {
        !matches!(self.shape, Shape::Flat) && self.entries.len() <= self.len
    }

    /// Flat integers as a dictionary of their whole range, if that has under half as many values as there are rows.
    /// An entry that no row has is NULL, so that no work is spent on it.
    pub fn over_range(&self) -> Option<Self> {
        let flat =
            Some(&self.entries).filter(|flat| matches!(self.shape, Shape::Flat) && flat.values.width().is_some())?;
        let (least, greatest) =
            flat.int_bounds().filter(|(low, high)| high.abs_diff(*low) < (self.len / 2).saturating_sub(1) as u128)?;
        let null_code = (greatest - least + 1) as u32;
        let codes = flat.offsets_from(least, null_code);
        let values = Values::narrowest((least..=greatest).chain([least]).collect());
        let valid =
            &mask::from_rows(codes.iter().copied(), values.len()) & &!&mask::from_rows([null_code], values.len());
        let entries = Flat::new(values, Some(NullBuffer::new(valid)))
            .slice(0, null_code as usize + usize::from(flat.nulls.is_some()));
        Some(Self::dictionary(Arc::new(entries), codes))
    }

    /// The vector with no more entries than rows, and nested values packed: the form that kernels work on.
    pub fn simple(&self) -> Self {
        if self.has_few_entries() { self.packed() } else { Self::shared(self.flat()).packed() }
    }

    /// The vector with nested values packed; see [`Flat::packed`].
    pub fn packed(&self) -> Self {
        match self.entries.values {
            Values::Nested(_) => self.with_entries(Arc::new(self.entries.packed().into_owned())),
            _ => self.clone(),
        }
    }

    /// The values in a form that can wait, and their bytes. Text that uses little of its heaps is copied, or a few
    /// rows that passed a filter would keep whole pages of a file in memory. Heaps of `spare_bytes` are let be.
    /// A few rows are always copied, since they may be a slice of many.
    pub fn detached(&self, spare_bytes: usize) -> (Arc<Flat>, usize) {
        const MOST_WASTE: usize = 16;
        const FEW_ROWS: usize = 1 << 10;
        let flat = match self.shape {
            Shape::Flat if self.len < FEW_ROWS => Arc::new(self.entries.take(&Vec::from_iter(0..self.len as u32))),
            _ => self.flat(),
        };
        let bytes = flat.bytes();
        if let Values::Bytes(texts) = &flat.values {
            let needed = bytes - texts.views.inner().len();
            let held = || texts.heaps.iter().map(|heap| heap.len()).sum::<usize>();
            if texts.heaps.len() > texts.len() || held() > needed * MOST_WASTE + spare_bytes {
                let own = match texts.heap_bytes() {
                    0 => super::Texts { views: texts.views.clone(), heaps: Arc::new([]) },
                    _ => texts.iter().collect(),
                };
                return (Arc::new(Flat::new(own, flat.nulls.clone())), bytes);
            }
        }
        (flat, bytes)
    }

    /// Turns one bit for each entry into one for each row.
    pub fn spread(&self, by_entry: &BooleanBuffer) -> BooleanBuffer {
        match &self.shape {
            Shape::Flat => by_entry.clone(),
            Shape::Constant if by_entry.value(0) => BooleanBuffer::new_set(self.len),
            Shape::Constant => BooleanBuffer::new_unset(self.len),
            Shape::Dictionary(codes) => gather::take_bits(by_entry, codes),
        }
    }

    /// The validity of each row; `None` if no row is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        let by_entry = self.entries.nulls.as_ref()?;
        Some(NullBuffer::new(self.spread(by_entry.inner()))).filter(|nulls| nulls.null_count() > 0)
    }

    /// The values at `rows`, in that order.
    pub fn take(&self, rows: &[u32]) -> Self {
        match &self.shape {
            Shape::Flat => self.entries.take(rows).into(),
            Shape::Constant => Self { len: rows.len(), ..self.clone() },
            Shape::Dictionary(codes) => Self::dictionary(self.entries.clone(), gather::take_numbers(codes, rows)),
        }
    }

    pub fn slice(&self, offset: usize, len: usize) -> Self {
        match &self.shape {
            _ if len == self.len => self.clone(),
            Shape::Flat => self.entries.slice(offset, len).into(),
            Shape::Constant => Self { len, ..self.clone() },
            Shape::Dictionary(codes) => Self::dictionary(self.entries.clone(), codes.slice(offset, len)),
        }
    }
}
