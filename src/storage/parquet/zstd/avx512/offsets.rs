//! Turns the codes of sequences into offsets. Those up to 3 name a recent one: the next older if the sequence has no
//! literals.

use std::arch::x86_64::*;

use bytemuck::cast;

/// Ages 1 to 3 are the recent offsets.
const ONE_BELOW_LAST: u32 = 4;
const NEW: u32 = 5;

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
pub fn resolve(codes: &mut [u32], counts: &[u32], recent: &mut [u32; 3]) {
    let ((whole, rest), (whole_counts, rest_counts)) = (codes.as_chunks_mut::<16>(), counts.as_chunks::<16>());
    let widened = |[last, second, third]: [u32; 3]| _mm512_zextsi128_si512(cast([last, second, third, 0]));
    let narrowed = |recent: __m512i| std::array::from_fn(|at| cast::<_, [u32; 16]>(recent)[at]);
    let (splat, mut wide) = (|value: u32| _mm512_set1_epi32(value as i32), widened(*recent));
    for (codes, counts) in whole.iter_mut().zip(whole_counts) {
        let own: __m512i = cast(*codes);
        let older = _mm512_mask_add_epi32(own, _mm512_testn_epi32_mask(cast(*counts), cast(*counts)), own, splat(1));
        let ages = _mm512_mask_mov_epi32(older, _mm512_cmpgt_epu32_mask(own, splat(3)), splat(NEW));
        if _mm512_cmpeq_epu32_mask(ages, splat(ONE_BELOW_LAST)) == 0 {
            *codes = cast(sixteen(ages, _mm512_sub_epi32(own, splat(3)), &mut wide));
        } else {
            let mut recent = narrowed(wide);
            one_by_one(codes, counts, &mut recent);
            wide = widened(recent);
        }
    }
    *recent = narrowed(wide);
    one_by_one(rest, rest_counts, recent);
}

fn one_by_one(codes: &mut [u32], counts: &[u32], recent: &mut [u32; 3]) {
    for (code, &count) in codes.iter_mut().zip(counts) {
        let [last, second, third] = *recent;
        *recent = match if *code > 3 { NEW } else { *code + u32::from(count == 0) } {
            1 => [last, second, third],
            2 => [second, last, third],
            3 => [third, last, second],
            ONE_BELOW_LAST => [last.wrapping_sub(1), last, second],
            _ => [code.wrapping_sub(3), last, second],
        };
        *code = recent[0];
    }
}

/// Each lane has a byte for each offset that is recent after its sequence. The byte says where that came from: a byte
/// of the lane before, or a known offset. Following these pointers, twice as far in each round, leaves only the known.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
fn sixteen(ages: __m512i, new: __m512i, recent: &mut __m512i) -> __m512i {
    /// With the number of a lane of `new`, or 16 more than that of one of `recent`.
    const KNOWN: u8 = 0x80;
    const SOURCES: [[u8; 4]; 16] = {
        let mut by_age = [[0; 4]; 16];
        (by_age[1], by_age[2], by_age[3]) = ([0, 1, 2, 0], [1, 0, 2, 0], [2, 0, 1, 0]);
        by_age[NEW as usize] = [0, 0, 1, 0];
        by_age
    };
    let lane_before: [[u8; 4]; 16] =
        std::array::from_fn(|lane| [if lane == 0 { KNOWN + 16 } else { 4 * (lane as u8 - 1) }; 4]);
    let mut sources = _mm512_add_epi8(_mm512_permutexvar_epi32(ages, cast(SOURCES)), cast(lane_before));
    let is_new = _mm512_cmpeq_epi32_mask(ages, _mm512_set1_epi32(NEW as i32));
    let own_lane: [u32; 16] = std::array::from_fn(|lane| u32::from(KNOWN) + lane as u32);
    let with_own = _mm512_or_si512(_mm512_and_si512(sources, _mm512_set1_epi32(!0xFF)), cast(own_lane));
    sources = _mm512_mask_mov_epi32(sources, is_new, with_own);
    for _ in 0..4 {
        sources = _mm512_mask_permutexvar_epi8(sources, !_mm512_movepi8_mask(sources), sources, sources);
    }
    let offsets = _mm512_permutex2var_epi32(new, sources, *recent);
    let of_last_lane = _mm512_permutexvar_epi8(_mm512_zextsi128_si512(_mm_setr_epi32(60, 61, 62, 0)), sources);
    *recent = _mm512_permutex2var_epi32(new, of_last_lane, *recent);
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[allow(unsafe_code)]
    fn vectors_agree_with_the_definition() {
        let mut random = fastrand::Rng::with_seed(5);
        for round in (0..400).filter(|_| crate::vector::simd::has_avx512()) {
            let (len, most_code) = (random.usize(..70), [1, 2, 3, 4, 9][round % 5]);
            let mut codes: Vec<u32> = (0..len).map(|_| random.u32(1..=most_code)).collect();
            let counts: Vec<u32> = (0..len).map(|_| random.u32(..1 + round as u32 / 5)).collect();
            let (mut expected, mut expected_recent, mut recent) = (codes.clone(), [100, 200, 300], [100, 200, 300]);
            one_by_one(&mut expected, &counts, &mut expected_recent);
            // SAFETY: the instructions were just detected.
            unsafe { resolve(&mut codes, &counts, &mut recent) };
            assert_eq!((codes, recent), (expected, expected_recent));
        }
    }
}
