//! The steps of the structural scan that work on 64 bytes at once, portably and with AVX-512.
#![allow(unsafe_code)]

use crate::vector::mask;
use crate::vector::simd::simd;

pub trait Lanes: Copy {
    /// A bit for each byte that is `byte`.
    fn positions_of(self, byte: u8, bytes: &[u8; 64]) -> u64;
    /// Each bit becomes the XOR of itself and all lower bits.
    fn running_xor(self, bits: u64) -> u64;
    /// Writes `first` plus the position of each set bit. What follows them in `out` is junk.
    fn spell_out(self, bits: u64, first: u32, out: &mut [u32; 64]);
}

/// Work that is written once for any [`Lanes`].
pub trait Kernel {
    /// Must be `#[inline(always)]`, to be compiled for the chosen instructions.
    fn run(self, lanes: impl Lanes);
}

pub fn run(kernel: impl Kernel) {
    #[cfg(target_arch = "x86_64")]
    if crate::vector::simd::has_avx512() {
        // SAFETY: the instructions were just detected.
        return unsafe { avx512::run(kernel) };
    }
    simd!(kernel.run(Portable));
}

#[derive(Clone, Copy)]
pub struct Portable;

impl Lanes for Portable {
    #[inline(always)]
    fn positions_of(self, byte: u8, bytes: &[u8; 64]) -> u64 {
        let mut flags = [0; 64];
        for at in 0..64 {
            flags[at] = if bytes[at] == byte { 0xFF } else { 0 };
        }
        mask::pack(&flags)
    }

    #[inline(always)]
    fn running_xor(self, mut bits: u64) -> u64 {
        for shift in [1, 2, 4, 8, 16, 32] {
            bits ^= bits << shift;
        }
        bits
    }

    #[inline(always)]
    fn spell_out(self, mut bits: u64, first: u32, out: &mut [u32; 64]) {
        // Eight at a time whether or not there are so many, since a branch for each would be mispredicted.
        for eight in out.as_chunks_mut::<8>().0 {
            for position in eight {
                *position = first + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use super::{Kernel, Lanes};

    const ASCENDING: [u8; 64] = {
        let (mut bytes, mut at) = ([0; 64], 0);
        while at < 64 {
            bytes[at] = at as u8;
            at += 1;
        }
        bytes
    };

    /// Made only by [`run`], so whoever has one may use its instructions.
    #[derive(Clone, Copy)]
    struct Avx512;

    #[target_feature(enable = "avx512bw,avx512vl,avx512vbmi2,pclmulqdq,bmi1,bmi2,popcnt")]
    pub fn run(kernel: impl Kernel) {
        kernel.run(Avx512);
    }

    impl Lanes for Avx512 {
        #[inline(always)]
        fn positions_of(self, byte: u8, bytes: &[u8; 64]) -> u64 {
            // SAFETY: see `Avx512`; the load is of exactly `bytes`.
            unsafe { _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(bytes.as_ptr().cast()), _mm512_set1_epi8(byte as i8)) }
        }

        #[inline(always)]
        fn running_xor(self, bits: u64) -> u64 {
            // SAFETY: see `Avx512`.
            unsafe {
                _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(bits as i64), _mm_set1_epi8(-1))) as u64
            }
        }

        #[inline(always)]
        fn spell_out(self, bits: u64, first: u32, out: &mut [u32; 64]) {
            // SAFETY: see `Avx512`; the load and each store are of one array of 64 bytes.
            unsafe {
                let mut positions = _mm512_maskz_compress_epi8(bits, _mm512_loadu_si512(ASCENDING.as_ptr().cast()));
                for (index, sixteen) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                    let widened = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(positions));
                    _mm512_storeu_si512(
                        sixteen.as_mut_ptr().cast(),
                        _mm512_add_epi32(widened, _mm512_set1_epi32(first as i32)),
                    );
                    if bits.count_ones() as usize <= 16 * (index + 1) {
                        break;
                    }
                    positions = _mm512_alignr_epi32::<4>(positions, positions);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct AgreesWithPortable([u8; 64]);

    impl Kernel for AgreesWithPortable {
        #[inline(always)]
        fn run(self, lanes: impl Lanes) {
            let bits = Portable.positions_of(0, &self.0);
            assert_eq!((lanes.positions_of(0, &self.0), lanes.running_xor(bits)), (bits, Portable.running_xor(bits)));
            let expected: Vec<_> = (0..64).filter(|&at| self.0[at as usize] == 0).map(|at| at + 9).collect();
            let (mut chosen, mut twin) = ([0; 64], [0; 64]);
            lanes.spell_out(bits, 9, &mut chosen);
            Portable.spell_out(bits, 9, &mut twin);
            assert!(chosen.starts_with(&expected) && twin.starts_with(&expected));
        }
    }

    #[test]
    fn the_twins_agree() {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..2000 {
            run(AgreesWithPortable(std::array::from_fn(|_| random.u8(0..=round as u8 % 20))));
        }
    }
}
