//! Packs numbers into few bits, and unpacks a run of them, or only those at given places.
#![allow(unsafe_code)]

use super::windows::Rows;
use crate::vector::gather;
use crate::vector::simd::prefetch;

/// How many bytes the kernels may read past the last number.
pub const PADDING: usize = 256;
/// Where more than one value in this many is wanted, it is cheaper to unpack them all.
pub const DENSE: usize = 3;

/// Numbers that are further apart than this do not lie within two registers.
const FAR_APART_BITS: usize = 48;
/// How far ahead the kernels ask for their input, which in a loaded table is in no cache.
#[cfg(target_arch = "x86_64")]
const AHEAD_BYTES: usize = 2 << 10;

/// The widest number that lies within four bytes wherever it starts.
const SIMD_WIDTH: usize = 25;

/// The kernels store whole registers, several at a time, so that a short run takes no branch on its length.
pub const OUTPUT_SLACK: usize = 64;

/// Appends `numbers` in `width` bits each.
pub fn pack(numbers: &[u32], width: usize, out: &mut Vec<u8>) {
    let (start, bytes) = (out.len(), (numbers.len() * width).div_ceil(8));
    out.resize(start + bytes + size_of::<u64>(), 0);
    let (packed, mut at, mut word, mut filled) = (&mut out[start..], 0, 0u64, 0);
    for &number in numbers {
        (word, filled) = (word | u64::from(number) << filled, filled + width);
        packed[at..at + 8].copy_from_slice(&word.to_le_bytes());
        (at, word, filled) = (at + filled / 8, word >> (filled & !7), filled % 8);
    }
    out.truncate(start + bytes);
}

/// Appends `value` `count` times.
#[inline(always)]
pub fn repeat(value: u32, count: usize, out: &mut Vec<u32>) {
    out.reserve(count + OUTPUT_SLACK);
    for slots in &mut out.spare_capacity_mut().as_chunks_mut::<OUTPUT_SLACK>().0[..count.div_ceil(OUTPUT_SLACK)] {
        *slots = [std::mem::MaybeUninit::new(value); OUTPUT_SLACK];
    }
    // SAFETY: at least `count` spare slots were just written.
    unsafe { out.set_len(out.len() + count) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kernels {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// Unpacks numbers of one width, least significant bit first. Each input is followed by [`PADDING`] bytes.
#[derive(Clone, Copy)]
pub struct Unpacker {
    width: usize,
    kernels: Kernels,
}

impl Unpacker {
    pub fn new(width: usize) -> Self {
        assert!(width <= 32);
        let kernels = match width {
            #[cfg(target_arch = "x86_64")]
            ..=SIMD_WIDTH if crate::vector::simd::has_avx512() => Kernels::Avx512,
            #[cfg(target_arch = "x86_64")]
            ..=SIMD_WIDTH if crate::vector::simd::has_avx2() => Kernels::Avx2,
            _ => Kernels::Scalar,
        };
        Self { width, kernels }
    }

    /// One with each set of kernels that this processor can run.
    #[cfg(any(test, feature = "fuzz-checks"))]
    pub fn every_kind(width: usize) -> Vec<Self> {
        let mut kernels = vec![Kernels::Scalar, Self::new(width).kernels];
        #[cfg(target_arch = "x86_64")]
        kernels.extend((kernels[1] == Kernels::Avx512 && crate::vector::simd::has_avx2()).then_some(Kernels::Avx2));
        kernels.into_iter().map(|kernels| Self { width, kernels }).collect()
    }

    /// The least width that holds `number` and is quick to read.
    pub fn quick_width(number: u32) -> usize {
        Some((u32::BITS - number.leading_zeros()) as usize).filter(|&width| width <= SIMD_WIDTH).unwrap_or(32)
    }

    /// Some of `count` numbers, which start at a multiple of four bytes.
    pub fn read(self, packed: &[u8], count: usize, Rows { window, picked }: &Rows) -> Vec<u32> {
        if self.width == 32 {
            let numbers = &bytemuck::cast_slice(&packed[..4 * count])[window.clone()];
            return picked.map_or_else(|| numbers.to_vec(), |picked| gather::take_numbers(numbers, picked));
        }
        let mut out = Vec::new();
        match picked {
            Some(picked) if picked.len() * DENSE < window.len() => {
                // Numbers that lie far apart are gathered, which would wait for memory sixteen at a time.
                if picked.len() * FAR_APART_BITS < window.len() * self.width {
                    picked.iter().for_each(|&row| prefetch(packed, (window.start + row as usize) * self.width / 8));
                }

                _ = self.pick(packed, count, picked, window.start as u32, &mut out)
            }
            _ => {
                self.run(packed, window.start, window.len(), &mut out);
                if let Some(picked) = picked {
                    out = gather::take_numbers(&out, picked);
                }
            }
        }
        out
    }

    #[inline]
    pub fn width(self) -> usize {
        self.width
    }

    #[inline(always)]
    fn one(self, packed: &[u8], index: usize) -> u32 {
        let bit = index * self.width;
        let word = packed[bit / 8..].first_chunk().expect("the numbers are padded");
        (u64::from_le_bytes(*word) >> (bit % 8) & ((1 << self.width) - 1)) as u32
    }

    /// Appends `count` numbers, starting with number `first`.
    #[inline(always)]
    pub fn run(self, packed: &[u8], first: usize, count: usize, out: &mut Vec<u32>) {
        assert!((first + count) * self.width / 8 + PADDING <= packed.len());
        out.reserve(count + OUTPUT_SLACK);
        match self.kernels {
            Kernels::Scalar => out.extend((first..first + count).map(|index| self.one(packed, index))),
            // SAFETY: `new` detected the instructions and checked the width; the input and output have their slack.
            #[cfg(target_arch = "x86_64")]
            Kernels::Avx2 => unsafe { x86::run_avx2(packed, self.width, first, count, out) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Kernels::Avx512 => unsafe { x86::run_avx512(packed, self.width, first, count, out) },
        }
    }

    /// Appends the number at each of the ascending `places`, plus `shift` with wrapping, until one is not below
    /// `count`. Returns how many it appended.
    #[inline(always)]
    pub fn pick(self, packed: &[u8], count: usize, places: &[u32], shift: u32, out: &mut Vec<u32>) -> usize {
        assert!(count * self.width / 8 + PADDING <= packed.len());
        let before = out.len();
        #[cfg(target_arch = "x86_64")]
        if self.kernels == Kernels::Avx512 && count * self.width.max(1) < 1 << 31 {
            out.reserve(places.len() + 16);
            // SAFETY: as in `run`, and the position of every bit fits a lane.
            unsafe { x86::pick_avx512(packed, self.width, count, places, shift, out) };
            return out.len() - before;
        }
        let indexes = places.iter().map(|place| place.wrapping_add(shift) as usize);
        out.extend(indexes.take_while(|&index| index < count).map(|index| self.one(packed, index)));
        out.len() - before
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::AHEAD_BYTES;

    /// For each lane, the numbers of the four bytes that start with the one that holds its bit.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    fn byte_numbers(bits: __m512i) -> __m512i {
        let low_bytes = _mm512_broadcast_i32x4(_mm_setr_epi32(0, 0x0404_0404, 0x0808_0808, 0x0C0C_0C0C));
        _mm512_add_epi8(_mm512_shuffle_epi8(_mm512_srli_epi32::<3>(bits), low_bytes), _mm512_set1_epi32(0x0302_0100))
    }

    /// # Safety
    /// The conditions that [`super::Unpacker::run`] checks.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    pub unsafe fn run_avx512(packed: &[u8], width: usize, first: usize, count: usize, out: &mut Vec<u32>) {
        let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        let bits = _mm512_mullo_epi16(lanes, _mm512_set1_epi32(width as i32));
        let bits = _mm512_add_epi32(bits, _mm512_set1_epi32((first * width % 8) as i32));
        let (bytes, shifts) = (byte_numbers(bits), _mm512_and_si512(bits, _mm512_set1_epi32(7)));
        let mask = _mm512_set1_epi32((1 << width) - 1);
        // SAFETY: the loop passes the count by less than 64 numbers, which the slack of both sides covers.
        unsafe {
            let (from, to) = (packed.as_ptr().add(first * width / 8), out.as_mut_ptr().add(out.len()));
            for round in 0..count.div_ceil(64) {
                for part in 0..4 {
                    let step = 4 * round + part;
                    _mm_prefetch::<_MM_HINT_T0>(from.wrapping_add(step * 2 * width + AHEAD_BYTES).cast());
                    let words = _mm512_permutexvar_epi8(bytes, _mm512_loadu_si512(from.add(step * 2 * width).cast()));
                    _mm512_storeu_si512(
                        to.add(step * 16).cast(),
                        _mm512_and_si512(_mm512_srlv_epi32(words, shifts), mask),
                    );
                }
            }
            out.set_len(out.len() + count);
        }
    }

    /// # Safety
    /// The conditions that [`super::Unpacker::run`] checks.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub unsafe fn run_avx2(packed: &[u8], width: usize, first: usize, count: usize, out: &mut Vec<u32>) {
        // Bytes are shuffled within halves, so the upper four numbers have a load of their own.
        let phase = first * width % 8;
        let upper = (phase + 4 * width) / 8;
        let (low, high) = (phase as i32, ((phase + 4 * width) % 8) as i32);
        let bits = _mm256_mullo_epi16(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3), _mm256_set1_epi32(width as i32));
        let bits = _mm256_add_epi32(bits, _mm256_setr_epi32(low, low, low, low, high, high, high, high));
        let bytes = _mm256_mullo_epi32(_mm256_srli_epi32::<3>(bits), _mm256_set1_epi32(0x0101_0101));
        let bytes = _mm256_add_epi32(bytes, _mm256_set1_epi32(0x0302_0100));
        let (shifts, mask) = (_mm256_and_si256(bits, _mm256_set1_epi32(7)), _mm256_set1_epi32((1 << width) - 1));
        // SAFETY: each load starts within the numbers and each store within the count, and both have their slack.
        unsafe {
            let (from, to) = (packed.as_ptr().add(first * width / 8), out.as_mut_ptr().add(out.len()));
            for step in 0..count.div_ceil(8) {
                let halves = _mm256_loadu2_m128i(from.add(step * width + upper).cast(), from.add(step * width).cast());
                let words = _mm256_srlv_epi32(_mm256_shuffle_epi8(halves, bytes), shifts);
                _mm256_storeu_si256(to.add(step * 8).cast(), _mm256_and_si256(words, mask));
            }
            out.set_len(out.len() + count);
        }
    }

    /// Sixteen numbers that lie within 128 bytes are shuffled out of two registers; others are gathered.
    ///
    /// # Safety
    /// The conditions that [`super::Unpacker::pick`] checks.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2")]
    pub unsafe fn pick_avx512(
        packed: &[u8],
        width: usize,
        count: usize,
        places: &[u32],
        shift: u32,
        out: &mut Vec<u32>,
    ) {
        let splat = |value: usize| _mm512_set1_epi32(value as i32);
        let (mask, to) = (splat((1 << width) - 1), out.spare_capacity_mut().as_mut_ptr());
        let mut done = 0;
        while done < places.len() {
            let present = _bzhi_u32(0xFFFF, (places.len() - done).min(16) as u32) as u16;
            // SAFETY: the mask covers only places that are there.
            let indexes = unsafe { _mm512_maskz_loadu_epi32(present, places.as_ptr().add(done).cast()) };
            let indexes = _mm512_add_epi32(indexes, splat(shift as usize));
            let inside = _mm512_mask_cmplt_epu32_mask(present, indexes, splat(count));
            if inside & 1 == 0 {
                break;
            }
            let bits = _mm512_mullo_epi32(indexes, splat(width));
            let first_byte = places[done].wrapping_add(shift) as usize * width / 8;
            let near_bits = _mm512_sub_epi32(bits, splat(first_byte * 8));
            // SAFETY: the first index and all gathered ones are below `count`, and the input and output have slack.
            unsafe {
                let words = if _mm512_mask_cmpge_epu32_mask(inside, near_bits, splat(125 * 8)) == 0 {
                    let from = packed.as_ptr().add(first_byte);
                    _mm_prefetch::<_MM_HINT_T0>(from.wrapping_add(AHEAD_BYTES).cast());
                    _mm_prefetch::<_MM_HINT_T0>(from.wrapping_add(AHEAD_BYTES + 64).cast());
                    let (low, high) = (_mm512_loadu_si512(from.cast()), _mm512_loadu_si512(from.add(64).cast()));
                    _mm512_permutex2var_epi8(low, byte_numbers(near_bits), high)
                } else {
                    _mm512_mask_i32gather_epi32::<1>(mask, inside, _mm512_srli_epi32::<3>(bits), packed.as_ptr().cast())
                };
                let numbers = _mm512_and_si512(_mm512_srlv_epi32(words, _mm512_and_si512(bits, splat(7))), mask);
                _mm512_storeu_si512(to.add(done).cast(), numbers);
            }
            if inside != 0xFFFF {
                done += inside.trailing_ones() as usize;
                break;
            }
            done += 16;
        }
        // SAFETY: the stores covered the first `done` spare slots.
        unsafe { out.set_len(out.len() + done) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_agree_with_their_scalar_twin() {
        let mut random = fastrand::Rng::with_seed(7);
        for width in 0..=32 {
            let packed: Vec<u8> = (0..300 * width / 8 + PADDING).map(|_| random.u8(..)).collect();
            let bit = |at: usize| u32::from(packed[at / 8] >> (at % 8) & 1);
            let all: Vec<u32> =
                (0..300).map(|index| (0..width).map(|at| bit(index * width + at) << at).sum()).collect();
            for unpacker in Unpacker::every_kind(width) {
                for (first, count) in [(0, 0), (0, 300), (1, 15), (3, 16), (7, 17), (13, 287), (299, 1)] {
                    let mut out = vec![9];
                    unpacker.run(&packed, first, count, &mut out);
                    assert_eq!(out[1..], all[first..first + count], "{:?} at width {width}", unpacker.kernels);
                }
                for one_in in [1, 2, 5, 40] {
                    let places: Vec<u32> = (10..400).filter(|_| random.u8(..one_in) == 0).collect();
                    let expected: Vec<u32> =
                        places.iter().filter_map(|&at| all.get(at as usize - 10).copied()).collect();
                    let mut out = vec![9];
                    assert_eq!(unpacker.pick(&packed, 300, &places, 10u32.wrapping_neg(), &mut out), expected.len());
                    assert_eq!(out[1..], expected, "{:?} at width {width}", unpacker.kernels);
                }
            }
        }
    }
}
