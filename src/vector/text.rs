//! Byte strings as 16-byte views, laid out as Arrow's view arrays are.
//!
//! Invariant: the bytes of a view past an inline value are zero, so two short values are equal exactly when their
//! views are.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::buffer::{Buffer, ScalarBuffer};

use super::simd::{prefetch, simd};

/// A value this short lives in its view.
pub const INLINE_BYTES: usize = 12;
/// The longest value, and the largest heap, that a view can address.
pub const MAX_TEXT_BYTES: usize = i32::MAX as usize;

/// The fields of a view: the length, then either the value or its first four bytes, its heap and its offset there.
pub trait View: Copy {
    /// The view of `bytes`, which lie at `offset` in heap number `heap` if they are too long to be inline.
    fn of(bytes: &[u8], heap: u32, offset: u32) -> Self;
    fn length(self) -> usize;
    fn is_inline(self) -> bool;
    /// The first four bytes, padded with zeros, as a number that orders as they do.
    fn prefix(self) -> u32;
    fn heap(self) -> usize;
    fn offset(self) -> usize;
    /// The same long value at another place.
    fn moved_to(self, heap: u32, offset: u32) -> Self;
}

impl View for u128 {
    #[inline(always)]
    fn of(bytes: &[u8], heap: u32, offset: u32) -> Self {
        let len = bytes.len();
        let word = |at: usize| u128::from(u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]));
        let byte = |at: usize| u128::from(bytes[at]) << (8 * at);
        // Overlapping loads, since a copy of variable length is a call.
        let body = match len {
            0 => 0,
            1..4 => byte(0) | byte(len / 2) | byte(len - 1),
            4..8 => word(0) | word(len - 4) << (8 * (len - 4)),
            8..=INLINE_BYTES => word(0) | word(4) << 32 | word(len - 4) << (8 * (len - 4)),
            _ => word(0) | u128::from(heap) << 32 | u128::from(offset) << 64,
        };
        len as u128 | body << 32
    }

    #[inline(always)]
    fn length(self) -> usize {
        self as u32 as usize
    }

    #[inline(always)]
    fn is_inline(self) -> bool {
        self.length() <= INLINE_BYTES
    }

    #[inline(always)]
    fn prefix(self) -> u32 {
        ((self >> 32) as u32).swap_bytes()
    }

    #[inline(always)]
    fn heap(self) -> usize {
        (self >> 64) as u32 as usize
    }

    #[inline(always)]
    fn offset(self) -> usize {
        (self >> 96) as usize
    }

    #[inline(always)]
    fn moved_to(self, heap: u32, offset: u32) -> Self {
        u128::from(self as u64) | u128::from(heap) << 64 | u128::from(offset) << 96
    }
}

/// Copies more than 12 bytes. Two overlapping moves of fixed size are much quicker than a call.
#[inline(always)]
pub fn copy_long(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let tail = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[tail..tail + N].copy_from_slice(&from[tail..]);
    }
    match from.len() {
        ..16 => both_ends::<8>(to, from),
        16..=32 => both_ends::<16>(to, from),
        33..=64 => both_ends::<32>(to, from),
        _ => to.copy_from_slice(from),
    }
}

/// Whether two values of more than 12 bytes are equal, without a call for the usual lengths.
#[inline(always)]
pub fn equal_long(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn both_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk::<N>()) & (a.last_chunk::<N>() == b.last_chunk::<N>())
    }
    a.len() == b.len()
        && match a.len() {
            ..16 => both_ends::<8>(a, b),
            16..=32 => both_ends::<16>(a, b),
            33..=64 => both_ends::<32>(a, b),
            _ => a == b,
        }
}

/// Most values that start alike differ within 16 bytes. Those take no call and no branch on their order, so the cache
/// misses of many rows overlap.
#[inline(always)]
pub(super) fn compare_bytes(a: &[u8], b: &[u8]) -> Ordering {
    match (a.first_chunk::<16>(), b.first_chunk()) {
        (Some(a), Some(b)) if a != b => u128::from_be_bytes(*a).cmp(&u128::from_be_bytes(*b)),
        _ => a.cmp(b),
    }
}

/// Asks for the long values of views that were picked from `among` others, if those are too many to be cached. Their
/// readers branch on the bytes, and so would wait for one miss at a time.
pub fn prefetch_values(views: &[u128], among: usize, heaps: &[impl AsRef<[u8]>]) {
    const CACHED_VALUES: usize = 128 << 10;
    if among > CACHED_VALUES && views.len() < among / 8 && !heaps.is_empty() {
        for view in views.iter().filter(|view| !view.is_inline()) {
            prefetch(heaps[view.heap()].as_ref(), view.offset());
            prefetch(heaps[view.heap()].as_ref(), view.offset() + view.length().min(64) - 1);
        }
    }
}

/// A run of byte strings.
#[derive(Clone, Debug)]
pub struct Texts {
    pub views: ScalarBuffer<u128>,
    pub heaps: Arc<[Buffer]>,
}

impl Texts {
    pub fn len(&self) -> usize {
        self.views.len()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        self.bytes(&self.views[index])
    }

    /// The value of a view that points into these heaps.
    #[inline(always)]
    pub fn bytes<'a>(&'a self, view: &'a u128) -> &'a [u8] {
        if view.is_inline() {
            &bytemuck::bytes_of(view)[4..4 + view.length()]
        } else {
            &self.heaps[view.heap()][view.offset()..view.offset() + view.length()]
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.views.iter().map(|view| self.bytes(view))
    }

    /// Other views into the same heaps.
    pub fn with_views(&self, views: impl Into<ScalarBuffer<u128>>) -> Self {
        Self { views: views.into(), heaps: self.heaps.clone() }
    }

    /// The values at `rows`, in the same heaps.
    pub fn take(&self, rows: &[u32]) -> Self {
        let views = super::gather::take(&self.views, rows);
        prefetch_values(&views, self.len(), &self.heaps);
        self.with_views(views)
    }

    /// Whether one look at the stretch of heap that holds the values shows them all to be ASCII.
    pub fn is_plainly_ascii(&self) -> bool {
        const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]) << 32;
        let (mut start, mut end, mut bytes, mut inline_bits) = (usize::MAX, 0, 0, 0);
        for &view in self.views.iter() {
            match view.is_inline() {
                true => inline_bits |= view,
                false => {
                    (start, end, bytes) =
                        (start.min(view.offset()), end.max(view.offset() + view.length()), bytes + view.length())
                }
            }
        }
        let is_heap_ascii = |heap: &[u8]| simd!(heap.iter().fold(0, |all, byte| all | byte)) < 0x80;
        inline_bits & HIGH_BITS == 0
            && (bytes == 0
                || matches!(&self.heaps[..], [heap] if end - start < 4 * bytes && is_heap_ascii(&heap[start..end])))
    }

    /// The bytes of the values that are not inline.
    pub fn heap_bytes(&self) -> usize {
        if self.heaps.is_empty() {
            return 0;
        }
        self.views.iter().map(|view| if view.is_inline() { 0 } else { view.length() }).sum()
    }

    #[inline(always)]
    pub fn equals(&self, index: usize, other: &Texts, other_index: usize) -> bool {
        let (a, b) = (&self.views[index], &other.views[other_index]);
        if a.is_inline() { a == b } else { *a as u64 == *b as u64 && equal_long(self.bytes(a), other.bytes(b)) }
    }

    #[inline(always)]
    pub fn compare(&self, index: usize, other: &Texts, other_index: usize) -> Ordering {
        let (a, b) = (&self.views[index], &other.views[other_index]);
        a.prefix().cmp(&b.prefix()).then_with(|| compare_bytes(self.bytes(a), other.bytes(b)))
    }
}

impl<B: AsRef<[u8]>> FromIterator<B> for Texts {
    fn from_iter<I: IntoIterator<Item = B>>(values: I) -> Self {
        let values = values.into_iter();
        let mut builder = TextBuilder::with_capacity(values.size_hint().0);
        values.for_each(|value| builder.push(value.as_ref()));
        builder.finish()
    }
}

/// Copies byte strings into a new [`Texts`].
#[derive(Default)]
pub struct TextBuilder {
    views: Vec<u128>,
    full_heaps: Vec<Buffer>,
    heap: Vec<u8>,
}

impl TextBuilder {
    pub fn with_capacity(values: usize) -> Self {
        Self { views: Vec::with_capacity(values), ..Self::default() }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.heap.len() + self.full_heaps.iter().map(Buffer::len).sum::<usize>()
    }

    /// Adds a value of at most [`MAX_TEXT_BYTES`].
    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        if self.heap.len() + value.len() > MAX_TEXT_BYTES {
            assert!(value.len() <= MAX_TEXT_BYTES, "a text is longer than a view can address");
            self.full_heaps.push(std::mem::take(&mut self.heap).into());
        }
        self.views.push(u128::of(value, self.full_heaps.len() as u32, self.heap.len() as u32));
        if value.len() > INLINE_BYTES {
            self.heap.extend_from_slice(value);
        }
    }

    pub fn finish(mut self) -> Texts {
        if !self.heap.is_empty() {
            self.full_heaps.push(self.heap.into());
        }
        Texts { views: self.views.into(), heaps: self.full_heaps.into() }
    }
}
