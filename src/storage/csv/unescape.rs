//! Removes the escapes of quoted fields, in place.
#![allow(unsafe_code)]

use super::records::Dialect;

/// Returns the new length of `value`, which lay between quotes.
#[inline]
pub fn unescape(value: &mut [u8], dialect: Dialect) -> usize {
    let Some(quote) = dialect.quote else { return value.len() };
    #[cfg(target_arch = "x86_64")]
    if dialect.escape.is_none() && value.len() <= 64 && crate::vector::simd::has_avx512() {
        // SAFETY: the instructions were just detected, and the length checked.
        return unsafe { undouble_avx512(value, quote) };
    }
    unescape_by_bytes(value, quote, dialect.escape.unwrap_or(quote))
}

fn unescape_by_bytes(value: &mut [u8], quote: u8, escape: u8) -> usize {
    let Some(first) = memchr::memchr2(quote, escape, value) else { return value.len() };
    let (mut kept, mut dropped) = (first, false);
    for at in first..value.len() {
        let (byte, next) = (value[at], value.get(at + 1).copied());
        dropped = !dropped & ((byte == quote) | (byte == escape)) & ((next == Some(quote)) | (next == Some(byte)));
        value[kept] = byte;
        kept += usize::from(!dropped);
    }
    kept
}

/// # Safety
/// The processor has AVX-512 BW and VBMI2, and `value` has at most 64 bytes.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
unsafe fn undouble_avx512(value: &mut [u8], quote: u8) -> usize {
    use std::arch::x86_64::*;

    use super::lanes::{Lanes, Portable};
    let all = u64::MAX.checked_shr(64 - value.len() as u32).unwrap_or(0);
    // SAFETY: the mask covers exactly the bytes of `value`.
    let bytes = unsafe { _mm512_maskz_loadu_epi8(all, value.as_ptr().cast()) };
    let quotes = _mm512_mask_cmpeq_epi8_mask(all, bytes, _mm512_set1_epi8(quote as i8));
    if quotes == 0 {
        return value.len();
    }
    let kept = all & !(quotes & Portable.running_xor(quotes));
    // SAFETY: as above.
    unsafe { _mm512_mask_storeu_epi8(value.as_mut_ptr().cast(), all, _mm512_maskz_compress_epi8(kept, bytes)) };
    kept.count_ones() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kernels_undo_doubling() {
        let dialect = Dialect { delimiter: b',', quote: Some(b'"'), escape: None, padded: false };
        let mut random = fastrand::Rng::with_seed(3);
        for len in (0..70).cycle().take(1400) {
            let plain: String = (0..len).map(|_| ['"', 'a', 'b'][random.usize(0..3)]).collect();
            let (mut chosen, mut twin) =
                (plain.replace('"', "\"\"").into_bytes(), plain.replace('"', "\"\"").into_bytes());
            let lens = (unescape(&mut chosen, dialect), unescape_by_bytes(&mut twin, b'"', b'"'));
            assert_eq!((&chosen[..lens.0], &twin[..lens.1]), (plain.as_bytes(), plain.as_bytes()));
        }
    }

    #[test]
    fn a_backslash_escapes_only_a_quote_or_itself() {
        let mut value = br#"a\"b\\c\d"#.to_vec();
        let len = unescape_by_bytes(&mut value, b'"', b'\\');
        assert_eq!(&value[..len], br#"a"b\c\d"#);
    }
}
