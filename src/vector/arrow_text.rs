//! Converts between Arrow's arrays of text and views, at the speed of memory.
#![allow(unsafe_code)]

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, GenericByteArray, GenericByteViewArray};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, ByteArrayType, ByteViewType};

use super::simd::simd;
use super::text::INLINE_BYTES;
use super::{Flat, MAX_TEXT_BYTES, Texts, View};
use crate::error::Result;

/// For each length up to one past the inline ones, the bytes of a value that its view holds.
const HELD: [u128; INLINE_BYTES + 2] = {
    let (mut masks, mut length) = ([u32::MAX as u128; INLINE_BYTES + 2], 0);
    while length <= INLINE_BYTES {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]) << 32;

/// Views into just the part of the array's bytes that its rows use.
pub fn from_offsets<T: ByteArrayType>(array: &GenericByteArray<T>) -> Texts {
    let (bytes, offsets) = (array.values(), array.value_offsets());
    let (first, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    let spans = offsets.iter().zip(&offsets[1..]).map(|(start, end)| start.as_usize()..end.as_usize());
    if end - first > MAX_TEXT_BYTES {
        return spans.map(|span| &bytes[span]).collect();
    }
    let all = bytes.as_slice();
    // One load and a mask, since a branch on the length is seldom foreseen.
    let views = spans.map(|span| match all[span.start..].first_chunk() {
        Some(chunk) => {
            let length = span.end - span.start;
            let offset = if length > INLINE_BYTES { (span.start - first) as u128 } else { 0 };
            length as u128 | (u128::from_le_bytes(*chunk) & HELD[length.min(INLINE_BYTES + 1)]) << 32 | offset << 96
        }
        None => u128::of(&all[span.clone()], 0, (span.start - first) as u32),
    });
    // With no heap, later steps need not look for long values.
    let lengths = || offsets.iter().zip(&offsets[1..]).map(|(start, end)| (end.as_usize() - start.as_usize()) as u32);
    let has_long = simd!(lengths().fold(0, u32::max)) as usize > INLINE_BYTES;
    let heaps = has_long.then(|| bytes.slice_with_length(first, end - first)).into_iter().collect();
    Texts { views: views.collect::<Vec<_>>().into(), heaps }
}

pub fn from_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Texts {
    Texts { views: blank_nulls(array.views(), array.nulls()), heaps: array.data_buffers().iter().cloned().collect() }
}

/// The view under a NULL may be anything on one side, and must be readable on the other.
fn blank_nulls(views: &ScalarBuffer<u128>, nulls: Option<&NullBuffer>) -> ScalarBuffer<u128> {
    let Some(nulls) = nulls else { return views.clone() };
    views.iter().zip(nulls).map(|(&view, valid)| if valid { view } else { 0 }).collect()
}

pub fn to_views<T: ByteViewType>(flat: &Flat) -> Result<ArrayRef> {
    let texts = flat.values.as_texts();
    let mut texts = texts.with_views(blank_nulls(&texts.views, flat.nulls.as_ref()));
    let (longest, has_high_bits) = survey(&texts.views);
    // Whoever keeps or writes the array would otherwise keep or write the unused parts of its heaps too.
    if longest <= INLINE_BYTES {
        texts.heaps = Arc::new([]);
    } else if texts.heaps.iter().map(Buffer::len).sum::<usize>() > 2 * texts.heap_bytes() {
        texts = texts.iter().collect();
    }
    let is_plain = if longest <= INLINE_BYTES { !has_high_bits } else { is_ascii_within_heaps(&texts) };
    let nulls = flat.nulls.clone();
    if !is_plain || nulls.as_ref().is_some_and(|nulls| nulls.len() != texts.len()) {
        return Ok(Arc::new(GenericByteViewArray::<T>::try_new(texts.views, texts.heaps.to_vec(), nulls)?));
    }
    // SAFETY: there is a validity bit for each view, each view lies within its heap, and any part of ASCII is UTF-8.
    // Prefixes and padding are right by the invariant of `Texts`.
    Ok(Arc::new(unsafe { GenericByteViewArray::<T>::new_unchecked(texts.views, texts.heaps, nulls) }))
}

/// The greatest length, and whether any view has a byte past ASCII.
fn survey(views: &[u128]) -> (usize, bool) {
    let (words, _) = bytemuck::cast_slice::<_, u64>(views).as_chunks::<2>();
    let (longest, low, high) = simd!(words.iter().fold((0, 0, 0), |(longest, low, high), [first, second]| {
        (u64::max(longest, first & u64::from(u32::MAX)), low | first, high | second)
    }));
    (longest as usize, (u128::from(low) | u128::from(high) << 64) & HIGH_BITS != 0)
}

/// Arrow checks each value by itself, which takes longer than all else in handing over a result.
fn is_ascii_within_heaps(texts: &Texts) -> bool {
    let is_sound = |view: u128| {
        let heap_bytes = texts.heaps.get(view.heap()).map_or(0, Buffer::len);
        if view.is_inline() { view & HIGH_BITS == 0 } else { view.offset() + view.length() <= heap_bytes }
    };
    texts.heaps.iter().all(|heap| heap.is_ascii()) && texts.views.iter().fold(true, |all, &view| all & is_sound(view))
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, LargeStringArray};
    use arrow::datatypes::StringViewType;

    use super::*;

    #[test]
    fn texts_of_every_length_go_in_and_out_unchanged() {
        for letter in ["x", "é"] {
            let all: LargeStringArray =
                (0..40).chain((0..20).rev()).map(|n| (n != 7).then(|| letter.repeat(n))).collect();
            for (start, rows) in [(0, 60), (0, 6), (30, 3), (50, 10), (60, 0)] {
                let part = all.slice(start, rows);
                let out = to_views::<StringViewType>(&Flat::new(from_offsets(&part), part.nulls().cloned())).unwrap();
                out.to_data().validate_full().unwrap();
                assert!(out.as_string_view().iter().eq(part.iter()));
            }
        }
        for broken in [&b"\xff"[..], b"longer than a view \xff"] {
            assert!(to_views::<StringViewType>(&Flat::new(Texts::from_iter([broken]), None)).is_err());
        }
    }
}
