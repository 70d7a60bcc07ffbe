//! Kernels that pick values or bits by row number. The row numbers are checked once, not one by one.
#![allow(unsafe_code)]

use arrow::buffer::BooleanBuffer;
use bytemuck::Pod;

use super::mask;
use super::simd::{self, simd};

/// Whether every row number is below `len`.
#[inline]
pub fn are_below(rows: &[u32], len: usize) -> bool {
    rows.is_empty() || (simd!(rows.iter().fold(0, |greatest, &row| row.max(greatest))) as usize) < len
}

/// Panics unless every row number is below `len`.
#[inline]
pub fn check_bounds(rows: &[u32], len: usize) {
    assert!(are_below(rows, len), "row {} is not among {len}", rows.iter().max().unwrap_or(&0));
}

/// `values[row]` for each row. The loop is left scalar: hardware gathers are slower on most processors.
pub fn take<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    check_bounds(rows, values.len());
    // SAFETY: every row was just checked.
    simd::collect(rows.iter().map(|&row| unsafe { *values.get_unchecked(row as usize) }))
}

/// As [`take`], but four-byte values are shuffled out of registers where they are few, or the rows lie close.
pub fn take_numbers<T: Pod>(values: &[T], rows: &[u32]) -> Vec<T> {
    #[cfg(target_arch = "x86_64")]
    if size_of::<T>() == 4 && align_of::<T>() == 4 && simd::has_avx512() && avx512::suits(values.len(), rows) {
        check_bounds(rows, values.len());
        // SAFETY: the instructions were just detected, and every row checked.
        return unsafe { avx512::take(values, rows) };
    }
    take(values, rows)
}

/// The bit of each row.
pub fn take_bits(bits: &BooleanBuffer, rows: &[u32]) -> BooleanBuffer {
    check_bounds(rows, bits.len());
    if bits.len() <= 32 {
        let word = bits.bit_chunks().iter_padded().next().unwrap_or(0) as u32;
        return simd!(mask::test(rows, |row| word.wrapping_shr(row) & 1 != 0));
    }
    let (bytes, offset) = (bits.values(), bits.offset());
    let words = bytes.get(..bits.len().div_ceil(32) * 4).filter(|_| offset == 0);
    if let Some(Ok(words)) = words.map(bytemuck::try_cast_slice) {
        // SAFETY: the words cover every row.
        return unsafe { checked_word_bits(words, rows) };
    }
    mask::test(rows, |row| {
        let at = offset + row as usize;
        // SAFETY: the row is below the length in bits, which the buffer covers after its offset.
        (unsafe { *bytes.get_unchecked(at / 8) }) >> (at % 8) & 1 != 0
    })
}

/// The same of bits that are held 32 to a word.
pub fn take_word_bits(words: &[u32], rows: &[u32]) -> BooleanBuffer {
    check_bounds(rows, words.len() * 32);
    // SAFETY: every row was just checked.
    unsafe { checked_word_bits(words, rows) }
}

/// # Safety
/// The bit of every row is within `words`.
unsafe fn checked_word_bits(words: &[u32], rows: &[u32]) -> BooleanBuffer {
    #[cfg(target_arch = "x86_64")]
    if simd::has_avx512() {
        // SAFETY: the instructions were just detected; the rest is the caller's.
        return mask::from_words(unsafe { avx512::take_bits(words, rows) }, rows.len());
    }
    // SAFETY: the caller's.
    simd!(mask::test(rows, |row| unsafe { *words.get_unchecked(row as usize / 32) } >> (row % 32) & 1 != 0))
}

/// One value for each bit: the next of `values` where it is set, and `filler` where it is not.
pub fn expand(values: &[u32], present: &BooleanBuffer, filler: u32) -> Vec<u32> {
    assert_eq!(mask::count(present), values.len());
    #[cfg(target_arch = "x86_64")]
    if simd::has_avx512() {
        // SAFETY: the instructions were just detected, and there is a value for each set bit.
        return unsafe { avx512::expand(values, present, filler) };
    }
    let mut out = vec![filler; present.len()];
    present.set_indices().zip(values).for_each(|(row, &value)| out[row] = value);
    out
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use arrow::buffer::BooleanBuffer;

    /// The most words that are held in registers.
    const SMALL_TABLE: usize = 128;

    /// Whether the words can be shuffled, judging by a few runs of sixteen rows. Others would have to be gathered.
    pub fn suits(words: usize, rows: &[u32]) -> bool {
        let is_close = |run: &[u32; 16]| run.iter().fold(0, |far, row| far | row.wrapping_sub(run[0])) < 64;
        words <= SMALL_TABLE || rows.as_chunks().0.iter().take(6).all(is_close)
    }

    /// Picks from `32 * PAIRS` words by the low bits of each index.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn shuffle<const PAIRS: usize>(words: &[u32], indexes: __m512i) -> __m512i {
        let registers = words[..32 * PAIRS].as_chunks::<16>().0;
        // SAFETY: each load reads one whole array.
        let load = |index: usize| unsafe { _mm512_loadu_si512(registers[index].as_ptr().cast()) };
        let pair = |pair: usize| _mm512_permutex2var_epi32(load(2 * pair), indexes, load(2 * pair + 1));
        let either = |bit, low, high| {
            _mm512_mask_blend_epi32(_mm512_test_epi32_mask(indexes, _mm512_set1_epi32(bit)), low, high)
        };
        match PAIRS {
            1 => pair(0),
            2 => either(32, pair(0), pair(1)),
            _ => either(64, either(32, pair(0), pair(1)), either(32, pair(2), pair(3))),
        }
    }

    /// Calls `each` with every sixteen rows, counted from zero, and the words at `row >> SHIFT`. The last call may
    /// be padded with row zero.
    ///
    /// # Safety
    /// Every such word is within `words`.
    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn look_up<const SHIFT: u32>(words: &[u32], rows: &[u32], mut each: impl FnMut(usize, __m512i, __m512i)) {
        let (whole, rest) = rows.as_chunks::<16>();
        let mut last = [0; 16];
        last[..rest.len()].copy_from_slice(rest);
        macro_rules! run {
            (|$chunk:pat_param, $indexes:ident| $found:expr) => {
                for step in 0..rows.len().div_ceil(16) {
                    let chunk = whole.get(step).unwrap_or(&last);
                    // SAFETY: the load reads one whole array.
                    let rows = unsafe { _mm512_loadu_si512(chunk.as_ptr().cast()) };
                    let ($chunk, $indexes) = (chunk, _mm512_srli_epi32::<SHIFT>(rows));
                    each(step, rows, $found);
                }
            };
        }
        if words.len() <= SMALL_TABLE {
            let mut table = [0; SMALL_TABLE];
            table[..words.len()].copy_from_slice(words);
            return match words.len() {
                ..=32 => run!(|_, indexes| shuffle::<1>(&table, indexes)),
                33..=64 => run!(|_, indexes| shuffle::<2>(&table, indexes)),
                _ => run!(|_, indexes| shuffle::<4>(&table, indexes)),
            };
        }
        run!(|chunk, indexes| {
            let first = ((chunk[0] >> SHIFT) as usize).min(words.len() - 64);
            let distances = _mm512_sub_epi32(indexes, _mm512_set1_epi32(first as i32));
            if _mm512_cmpge_epu32_mask(distances, _mm512_set1_epi32(64)) == 0 {
                shuffle::<2>(&words[first..], distances)
            } else {
                // SAFETY: the caller vouches for the indexes, which are below 2^31 as the length is.
                unsafe { _mm512_i32gather_epi32::<4>(indexes, words.as_ptr().cast()) }
            }
        })
    }

    /// # Safety
    /// Every row is within `values`, which have four bytes each.
    #[target_feature(enable = "avx512f")]
    pub unsafe fn take<T: bytemuck::Pod>(values: &[T], rows: &[u32]) -> Vec<T> {
        let values: &[u32] = bytemuck::cast_slice(values);
        assert!(values.len() < 1 << 31);
        let mut out: Vec<T> = Vec::with_capacity(rows.len().next_multiple_of(16));
        let to = out.as_mut_ptr();
        // SAFETY: there is room for every sixteen rows, and all are written.
        unsafe {
            look_up::<0>(values, rows, |step, _, found| _mm512_storeu_si512(to.add(16 * step).cast(), found));
            out.set_len(rows.len());
        }
        out
    }

    /// # Safety
    /// The bit of every row is within `words`.
    #[target_feature(enable = "avx512f")]
    pub unsafe fn take_bits(words: &[u32], rows: &[u32]) -> Vec<u64> {
        let mut out = vec![0u64; rows.len().div_ceil(64)];
        let parts: &mut [u16] = bytemuck::cast_slice_mut(&mut out);
        let test = |step: usize, rows, found| {
            parts[step] = _mm512_test_epi32_mask(_mm512_rorv_epi32(found, rows), _mm512_set1_epi32(1))
        };
        // SAFETY: passed on from the caller.
        unsafe { look_up::<5>(words, rows, test) };
        out
    }

    /// # Safety
    /// There are as many values as set bits.
    #[target_feature(enable = "avx512f,popcnt")]
    pub unsafe fn expand(values: &[u32], present: &BooleanBuffer, filler: u32) -> Vec<u32> {
        let mut out: Vec<u32> = Vec::with_capacity(present.len() + 64);
        let (mut from, mut to, filler) = (values.as_ptr(), out.as_mut_ptr(), _mm512_set1_epi32(filler as i32));
        // SAFETY: each load reads one value for each set bit, and the stores cover at most 64 slots past the end.
        unsafe {
            for word in present.bit_chunks().iter_padded() {
                for part in [word as u16, (word >> 16) as u16, (word >> 32) as u16, (word >> 48) as u16] {
                    _mm512_storeu_si512(to.cast(), _mm512_mask_expandloadu_epi32(filler, part, from.cast()));
                    (from, to) = (from.add(part.count_ones() as usize), to.add(16));
                }
            }
            out.set_len(present.len());
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_agree_with_plain_indexing() {
        let mut random = fastrand::Rng::with_seed(3);
        for len in [1, 31, 32, 33, 64, 65, 128, 129, 1024, 1025, 2049, 4096, 4097, 9000] {
            let values: Vec<u32> = (0..len).map(|_| random.u32(..)).collect();
            let bits = mask::test(&values, |value| value % 3 == 0);
            for count in [0, 1, 15, 16, 17, 64, 500, 5000] {
                let mut rows: Vec<u32> = (0..count).map(|_| random.u32(..len)).collect();
                for _ in 0..2 {
                    let expected: Vec<u32> = rows.iter().map(|&row| values[row as usize]).collect();
                    assert_eq!(take_numbers(&values, &rows), expected);
                    assert_eq!(take_bits(&bits, &rows), mask::test(&expected, |value| value % 3 == 0));
                    rows.sort_unstable();
                }
            }
            let present: Vec<u32> = values.iter().copied().filter(|value| value % 3 == 0).collect();
            let expected: Vec<u32> = values.iter().map(|&value| if value % 3 == 0 { value } else { 7 }).collect();
            assert_eq!(expand(&present, &bits, 7), expected);
        }
    }
}
