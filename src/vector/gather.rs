//! Kernels that pick values or bits by row number. The row numbers are checked once, not one by one.
#![allow(unsafe_code)]

use arrow::buffer::BooleanBuffer;

use super::mask;
use super::simd::{self, simd};

/// Panics unless every row number is below `len`.
#[inline]
pub fn check_bounds(rows: &[u32], len: usize) {
    let greatest = simd!(rows.iter().fold(0, |greatest, &row| row.max(greatest)));
    assert!(rows.is_empty() || (greatest as usize) < len, "row {greatest} is not among {len}");
}

/// `values[row]` for each row. The loop is left scalar: hardware gathers are slower on most processors.
pub fn take<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    check_bounds(rows, values.len());
    // SAFETY: every row was just checked.
    simd::collect(rows.iter().map(|&row| unsafe { *values.get_unchecked(row as usize) }))
}

/// The bit of each row.
pub fn take_bits(bits: &BooleanBuffer, rows: &[u32]) -> BooleanBuffer {
    check_bounds(rows, bits.len());
    if bits.len() <= 32 {
        let word = bits.bit_chunks().iter_padded().next().unwrap_or(0) as u32;
        return simd!(mask::test(rows, |row| word.wrapping_shr(row) & 1 != 0));
    }
    let (bytes, offset) = (bits.values(), bits.offset());
    mask::test(rows, |row| {
        let at = offset + row as usize;
        // SAFETY: the row is below the length in bits, which the buffer covers after its offset.
        (unsafe { *bytes.get_unchecked(at / 8) }) >> (at % 8) & 1 != 0
    })
}
