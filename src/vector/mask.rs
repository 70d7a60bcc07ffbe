//! Kernels that make bit masks from tests, and row numbers from bit masks.
#![allow(unsafe_code)]

use arrow::buffer::{BooleanBuffer, Buffer};

use super::simd::{self, simd};

/// Packs 64 bytes that are each 0 or 0xFF. Going through bytes is what lets the compiler vectorise any test.
#[inline(always)]
pub fn pack(flags: &[u8; 64]) -> u64 {
    let mut word = 0;
    for (index, part) in flags.as_chunks::<16>().0.iter().enumerate() {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE2 is part of x86-64, and the unaligned load reads exactly the 16 bytes of `part`.
        let bits = unsafe {
            use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};
            _mm_movemask_epi8(_mm_loadu_si128(part.as_ptr().cast())) as u64
        };
        #[cfg(not(target_arch = "x86_64"))]
        let bits = part.iter().enumerate().fold(0, |bits, (at, flag)| bits | u64::from(flag & 1) << at);
        word |= bits << (16 * index);
    }
    word
}

/// One bit for each pair of values. Call it inside [`simd`] if `holds` can be vectorised.
#[inline(always)]
pub fn test_pairs<A: Copy, B: Copy>(a: &[A], b: &[B], mut holds: impl FnMut(A, B) -> bool) -> BooleanBuffer {
    assert_eq!(a.len(), b.len());
    let ((whole_a, rest_a), (whole_b, rest_b)) = (a.as_chunks::<64>(), b.as_chunks::<64>());
    let mut words = Vec::with_capacity(a.len().div_ceil(64));
    for (a, b) in whole_a.iter().zip(whole_b) {
        let mut flags = [0u8; 64];
        for at in 0..64 {
            flags[at] = if holds(a[at], b[at]) { 0xFF } else { 0 };
        }
        words.push(pack(&flags));
    }
    if !rest_a.is_empty() {
        let mut word = 0;
        for (at, (&a, &b)) in rest_a.iter().zip(rest_b).enumerate() {
            word |= u64::from(holds(a, b)) << at;
        }
        words.push(word);
    }
    from_words(words, a.len())
}

/// One bit for each value. Call it inside [`simd`] if `holds` can be vectorised.
#[inline(always)]
pub fn test<T: Copy>(values: &[T], mut holds: impl FnMut(T) -> bool) -> BooleanBuffer {
    test_pairs(
        values,
        values,
        #[inline(always)]
        |value, _| holds(value),
    )
}

pub fn from_words(words: Vec<u64>, len: usize) -> BooleanBuffer {
    BooleanBuffer::new(Buffer::from_vec(words), 0, len)
}

/// A mask of `len` bits in which those of `rows` are set.
pub fn from_rows(rows: impl IntoIterator<Item = u32>, len: usize) -> BooleanBuffer {
    // A byte for each row, so that neighbours do not wait for each other's stores.
    let mut flags = vec![false; len];
    rows.into_iter().for_each(|row| flags[row as usize] = true);
    simd!(test(&flags, |flag| flag))
}

pub fn filled(value: bool, len: usize) -> BooleanBuffer {
    if value { BooleanBuffer::new_set(len) } else { BooleanBuffer::new_unset(len) }
}

/// Each bit as 0 or 1.
pub fn to_flags(bits: &BooleanBuffer) -> Vec<i32> {
    let mut flags = vec![0; bits.len()];
    simd!(for (flags, word) in flags.chunks_mut(64).zip(bits.bit_chunks().iter_padded()) {
        for (at, flag) in flags.iter_mut().enumerate() {
            *flag = (word >> at) as i32 & 1;
        }
    });
    flags
}

/// How many bits are set.
pub fn count(bits: &BooleanBuffer) -> usize {
    let chunks = bits.bit_chunks();
    simd!({
        let mut count = chunks.remainder_bits().count_ones() as usize;
        for word in chunks.iter() {
            count += word.count_ones() as usize;
        }
        count
    })
}

/// The positions of the set bits, ascending.
pub fn to_rows(bits: &BooleanBuffer) -> Vec<u32> {
    let count = count(bits);
    #[cfg(target_arch = "x86_64")]
    if count * 16 > bits.len() && simd::has_avx512() {
        // SAFETY: the instructions were just detected, and `count` is the number of set bits.
        return unsafe { to_rows_avx512(bits, count) };
    }
    let mut rows = Vec::with_capacity(count);
    simd!({
        for (index, mut word) in bits.bit_chunks().iter_padded().enumerate() {
            let first = index as u32 * 64;
            rows.extend((0..word.count_ones()).map(|_| {
                let row = first + word.trailing_zeros();
                word &= word - 1;
                row
            }));
        }
    });
    rows
}

/// # Safety
/// The processor has AVX-512F, and `bits` has exactly `count` set bits.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,popcnt")]
unsafe fn to_rows_avx512(bits: &BooleanBuffer, count: usize) -> Vec<u32> {
    use std::arch::x86_64::*;
    let mut rows: Vec<u32> = Vec::with_capacity(count + 16);
    let mut positions = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    let mut written = 0;
    for word in bits.bit_chunks().iter_padded() {
        for part in 0..4 {
            let part = (word >> (16 * part)) as u16;
            let packed = _mm512_maskz_compress_epi32(part, positions);
            // SAFETY: `written` never passes `count`, and 16 more slots are allocated.
            unsafe { _mm512_storeu_si512(rows.as_mut_ptr().add(written).cast(), packed) };
            written += part.count_ones() as usize;
            positions = _mm512_add_epi32(positions, _mm512_set1_epi32(16));
        }
    }
    // SAFETY: the stores covered the first `written` slots.
    unsafe { rows.set_len(written) };
    rows
}

/// A byte of 0 or 1 for each bit.
pub fn to_bytes(bits: &BooleanBuffer) -> Vec<u8> {
    // The product copies the eight bits to eight bytes, and the sum carries each byte's own bit to its top.
    let spread = |bits: u8| {
        let own_bits = (u64::from(bits) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
        ((own_bits + 0x7F7F_7F7F_7F7F_7F7F) >> 7 & 0x0101_0101_0101_0101).to_le_bytes()
    };
    let mut bytes = Vec::with_capacity(bits.len() + 64);
    for word in bits.bit_chunks().iter_padded() {
        bytes.extend_from_slice(word.to_le_bytes().map(spread).as_flattened());
    }
    bytes.truncate(bits.len());
    bytes
}
