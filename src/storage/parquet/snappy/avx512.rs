//! A Snappy decoder for AVX-512. A usual decoder finds each tag from the one before, so it waits for a load at every
//! tag. This one finds all the tags of 64 input bytes at once, turns them into a list of moves, and then runs the list.
//! Each step is a loop of its own over a few hundred tags, since one long chain of shuffles would stall the processor.
//!
//! Invariant: a move runs only after its source and its end have been checked.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use crate::vector::simd::prefetch;

/// The input blocks that are decoded together. Each gives less than 1.5 KiB, so places in their output fit 16 bits.
const BLOCKS: usize = 32;
/// A tag takes at least two bytes. There is room to load and store whole registers at the end.
const SLOTS: usize = 32 * (BLOCKS + 2);
/// How many bytes past the input are read.
pub const INPUT_SLACK: usize = 128;
/// How far a move may write past its end.
const OVERSHOOT: usize = 128;
/// How many bytes past the output are used. The blocks are copied there, so that literals and copies alike are moves
/// within one buffer.
pub const OUTPUT_SLACK: usize = OVERSHOOT + 64 * (BLOCKS + 2);
/// Marks the source of a move that is longer than 16 bytes or overlaps its target.
const AWKWARD: u32 = 1 << 31;

/// `start`, `start + 1` and so on.
const fn ascending(start: u8) -> [u8; 64] {
    let (mut bytes, mut at) = ([start; 64], 0);
    while at < 64 {
        bytes[at] += at as u8;
        at += 1;
    }
    bytes
}

const fn vector(bytes: [u8; 64]) -> __m512i {
    // SAFETY: any 64 bytes are a vector.
    unsafe { std::mem::transmute(bytes) }
}

const BYTE_PLACES: __m512i = vector(ascending(0));
/// The bytes that a literal takes with its tag, by the tag's upper six bits; none for the rare ones.
const LITERAL_STEPS: __m512i = {
    let mut steps = ascending(2);
    (steps[60], steps[61], steps[62], steps[63]) = (0, 0, 0, 0);
    vector(steps)
};

/// A literal of over 60 bytes, or a copy with a four-byte offset.
pub fn is_rare(tag: u8) -> bool {
    tag & 3 == 3 || (tag & 3 == 0 && tag >= 60 << 2)
}

/// One number for each tag.
#[repr(align(64))]
struct Words([u16; SLOTS]);

impl Words {
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn load(&self, at: usize) -> __m512i {
        // SAFETY: the slice has 64 bytes.
        unsafe { _mm512_loadu_si512(self.0[at..at + 32].as_ptr().cast()) }
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    fn store(&mut self, at: usize, words: __m512i) {
        // SAFETY: the slice has 64 bytes.
        unsafe { _mm512_storeu_si512(self.0[at..at + 32].as_mut_ptr().cast(), words) }
    }
}

/// The working space of the decoder, worth keeping between pages.
#[repr(align(64))]
pub struct Decoder {
    sources: [u32; SLOTS],
    /// Each tag twice, and then the length that it gives.
    tags: Words,
    /// The two bytes after the tag of a copy, and then its offset. For a literal, its place, and then zero.
    offsets: Words,
    /// Where the tags of each block are in it, and then where each literal is in all the blocks.
    places: Words,
    /// Where each move writes, from the start of the first. One more entry ends the last.
    targets: Words,
    count: usize,
}

/// What the moves of some blocks are like.
#[derive(Default)]
struct Mix {
    longer_than_8: u32,
    awkward: u32,
}

impl Default for Decoder {
    fn default() -> Self {
        let [tags, offsets, places, targets] = [(); 4].map(|()| Words([0; SLOTS]));
        Self { sources: [0; SLOTS], tags, offsets, places, targets, count: 0 }
    }
}

impl Decoder {
    /// Decodes the tags of up to [`BLOCKS`] blocks, or up to a rare one, and returns the bytes read and written; `None`
    /// if they are not valid. `input` starts with a tag that is not rare, and has `left` bytes before its slack. `out`
    /// has `written` bytes so far, and ends with its slack.
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vbmi,bmi1,bmi2,popcnt")]
    pub fn decode(&mut self, input: &[u8], left: usize, out: &mut [u8], written: usize) -> Option<(usize, usize)> {
        assert!(left + INPUT_SLACK <= input.len() && out.len() < AWKWARD as usize);
        let len = out.len().checked_sub(OUTPUT_SLACK)?;
        let (page, scratch) = out.split_at_mut(len + OVERSHOOT);
        let read = self.find_tags(input, left, scratch, &page[written..]);
        let bytes = self.measure()?;
        let mix = self.find_sources(written, len + OVERSHOOT)?;
        if read > left || written + bytes > len {
            return None;
        }
        // SAFETY: the sources and the end were just checked.
        unsafe { self.run(out.as_mut_ptr(), written, mix) };
        Some((read, bytes))
    }

    /// Lists the tags, copies their blocks to `scratch`, and returns the bytes that they take.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,popcnt")]
    fn find_tags(&mut self, input: &[u8], left: usize, scratch: &mut [u8], unwritten: &[u8]) -> usize {
        let (mut entry, mut at) = (_mm512_setzero_si512(), 0);
        loop {
            let (block, limit) = (load(input, at), (left - at).min(64));
            prefetch(input, at + 64 * BLOCKS);
            prefetch(unwritten, 2 * at);
            prefetch(unwritten, 2 * at + 64);
            let (places, exit) = follow_tags(block, entry, limit as u8);
            self.places.store(at / 2, places);
            let exit_place = _mm_cvtsi128_si32(_mm512_castsi512_si128(exit)) as u8 as usize;
            let is_on_rare_tag = exit_place < limit;
            if is_on_rare_tag || at + exit_place >= left || at == 64 * (BLOCKS - 1) {
                self.count = self.list_tags(input, at / 64 + 1, scratch) - usize::from(is_on_rare_tag);
                return at + exit_place;
            }
            (entry, at) = (_mm512_sub_epi8(exit, _mm512_set1_epi8(64)), at + 64);
        }
    }

    /// Lays the tags that were found end to end, copies their blocks to `scratch`, and counts them.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,popcnt")]
    fn list_tags(&mut self, input: &[u8], blocks: usize, scratch: &mut [u8]) -> usize {
        let (mut count, mut block) = (0, load(input, 0));
        // The last literal may reach into one more block.
        scratch[..64 * blocks + 64].copy_from_slice(&input[..64 * blocks + 64]);
        for index in 0..blocks {
            let (places, next) = (self.places.load(32 * index), load(input, 64 * index + 64));
            let tags = _mm512_permutexvar_epi8(places, block);
            let after = _mm512_permutex2var_epi8(block, _mm512_add_epi8(places, _mm512_set1_epi16(0x0201)), next);
            let is_literal = _mm512_testn_epi16_mask(tags, _mm512_set1_epi16(3));
            let first = _mm512_set1_epi16(64 * index as i16);
            self.tags.store(count, tags);
            self.offsets.store(count, _mm512_mask_add_epi16(after, is_literal, _mm512_srli_epi16::<8>(places), first));
            count += _mm512_cmpneq_epi16_mask(places, _mm512_set1_epi16(self.places.0[32 * index + 31] as i16))
                .count_ones() as usize
                + 1;
            block = next;
        }
        count
    }

    /// The lanes that hold a tag, in the register that starts with tag `at`.
    #[inline]
    #[target_feature(enable = "bmi2")]
    fn present(&self, at: usize) -> u32 {
        _bzhi_u32(u32::MAX, (self.count - at).min(32) as u32)
    }

    /// Finds the length, offset and target of each move, and returns the bytes that all write; `None` if a copy has
    /// an offset of zero.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,bmi2")]
    fn measure(&mut self) -> Option<usize> {
        let splat = |word: i16| _mm512_set1_epi16(word);
        let (mut total, mut void) = (_mm512_setzero_si512(), 0);
        for step in 0..self.count / 32 + 1 {
            let at = step * 32;
            let (tags, after) = (self.tags.load(at), self.offsets.load(at));
            let (is_copy, is_short) = (_mm512_test_epi16_mask(tags, splat(3)), _mm512_test_epi16_mask(tags, splat(1)));
            let upper = _mm512_srli_epi16::<10>(tags);
            let lengths = _mm512_mask_add_epi16(upper, is_short, _mm512_and_si512(upper, splat(7)), splat(3));
            let lengths = _mm512_maskz_add_epi16(self.present(at), lengths, splat(1));
            let short = _mm512_or_si512(
                _mm512_and_si512(after, splat(0xFF)),
                _mm512_and_si512(_mm512_slli_epi16::<3>(tags), splat(0x700)),
            );
            let offsets = _mm512_mask_mov_epi16(_mm512_maskz_mov_epi16(is_copy, after), is_short, short);
            void |= _mm512_mask_testn_epi16_mask(is_copy & self.present(at), offsets, offsets);
            let sums = running_sum(lengths);
            self.places.store(at, after);
            self.tags.store(at, lengths);
            self.offsets.store(at, offsets);
            self.targets.store(at, _mm512_add_epi16(_mm512_sub_epi16(total, lengths), sums));
            total = _mm512_add_epi16(total, _mm512_permutexvar_epi16(splat(31), sums));
        }
        (void == 0).then_some(self.targets.0[self.count].into())
    }

    /// Finds where in the output each move reads; `None` if that is before its start.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,bmi2,popcnt")]
    fn find_sources(&mut self, written: usize, scratch: usize) -> Option<Mix> {
        let splat = |word: usize| _mm512_set1_epi16(word as i16);
        let (mut mix, mut invalid, mut chains) = (Mix::default(), 0, Chains::new());
        for step in 0..self.count.div_ceil(32) {
            let at = step * 32;
            let (lengths, offsets, targets) = (self.tags.load(at), self.offsets.load(at), self.targets.load(at));
            let is_copy = _mm512_mask_test_epi16_mask(self.present(at), offsets, offsets);
            invalid |=
                _mm512_mask_cmpgt_epu16_mask(is_copy, offsets, _mm512_adds_epu16(targets, splat(written.min(0xFFFF))));
            let awkward =
                _mm512_mask_cmplt_epu16_mask(is_copy, offsets, lengths) | _mm512_cmpgt_epu16_mask(lengths, splat(16));
            mix.longer_than_8 |= _mm512_cmpgt_epu16_mask(lengths, splat(8));
            mix.awkward += awkward.count_ones();
            let origins =
                _mm512_mask_mov_epi16(self.places.load(at), is_copy, chains.starts(is_copy, lengths, offsets, targets));
            let halves = |words| [_mm512_castsi512_si256(words), _mm512_extracti64x4_epi64::<1>(words)];
            let (origins, offsets, base) =
                (halves(origins), halves(offsets), |base: usize| _mm512_set1_epi32(base as i32));
            for half in 0..2 {
                let slots = &mut self.sources[at + 16 * half..][..16];
                let (literal, copy, flag) = (base(scratch + 1), base(written), base(AWKWARD as usize));
                let bases = _mm512_mask_blend_epi32((is_copy >> (16 * half)) as u16, literal, copy);
                let distances =
                    _mm512_sub_epi32(_mm512_cvtepu16_epi32(origins[half]), _mm512_cvtepu16_epi32(offsets[half]));
                let sources = _mm512_add_epi32(bases, distances);
                let sources = _mm512_mask_or_epi32(sources, (awkward >> (16 * half)) as u16, sources, flag);
                // SAFETY: the slice has 64 bytes.
                unsafe { _mm512_storeu_si512(slots.as_mut_ptr().cast(), sources) };
            }
        }
        (invalid == 0).then_some(mix)
    }

    /// # Safety
    /// The moves were listed for this output and position, and end before its slack.
    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn run(&self, out: *mut u8, written: usize, mix: Mix) {
        let (sources, targets) = (&self.sources[..self.count], &self.targets.0[..=self.count]);
        // SAFETY: each move reads from before its target or from the scratch space, and writes less than `OVERSHOOT`
        // bytes past its end, which later moves or the slack cover.
        unsafe {
            let start = out.add(written);
            if mix.awkward | mix.longer_than_8 == 0 {
                return run_short::<u64>(out, start, sources, targets);
            } else if mix.awkward == 0 {
                return run_short::<__m128i>(out, start, sources, targets);
            }
            // Where many moves are awkward, treating all so is cheaper than the branch.
            let plain_below = if mix.awkward as usize * 8 > self.count { 0 } else { AWKWARD };
            for index in 0..sources.len() {
                let (source, to) = (sources[index], start.add(targets[index].into()));
                if source < plain_below {
                    overshoot::<__m128i>(out.add(source as usize), to);
                    continue;
                }
                let from = out.add((source & !AWKWARD) as usize);
                overshoot::<__m512i>(from, to);
                // An overlapping copy repeats a pattern. Each round doubles the part of it that is right.
                let mut period = to.addr().wrapping_sub(from.addr());
                while period < self.tags.0[index].into() {
                    overshoot::<__m512i>(from, to.add(period));
                    period *= 2;
                }
            }
        }
    }
}

/// The places of the tags of a block that start before `limit`, given the first in every byte of `entry`. Tag `k` is
/// in both bytes of word `k`, and the last one repeats. Also gives the place after the last tag, in every byte. A
/// rare tag takes no bytes, so it is the last.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
fn follow_tags(block: __m512i, entry: __m512i, limit: u8) -> (__m512i, __m512i) {
    // Take every byte for a tag, and find where the next would be.
    let kinds = _mm512_and_si512(block, _mm512_set1_epi8(3));
    let copy_steps = _mm512_shuffle_epi8(_mm512_set1_epi32(0x0003_0200), kinds);
    let is_literal = _mm512_testn_epi8_mask(block, _mm512_set1_epi8(3));
    let steps = _mm512_mask_permutexvar_epi8(copy_steps, is_literal, _mm512_srli_epi16::<2>(block), LITERAL_STEPS);
    let next = _mm512_add_epi8(BYTE_PLACES, steps);
    // Squaring the step gives jumps of 2, 4, 8 and 16 tags. Tag k is reached by those that the bits of k name.
    let mut jump = _mm512_mask_mov_epi8(BYTE_PLACES, _mm512_cmplt_epu8_mask(next, _mm512_set1_epi8(limit as i8)), next);
    let mut places = entry;
    for has_bit in
        [0xCCCC_CCCC_CCCC_CCCC, 0xF0F0_F0F0_F0F0_F0F0, 0xFF00_FF00_FF00_FF00, 0xFFFF_0000_FFFF_0000, !0 << 32]
    {
        places = _mm512_mask_permutexvar_epi8(places, has_bit, places, jump);
        jump = _mm512_permutexvar_epi8(jump, jump);
    }
    (places, _mm512_permutexvar_epi8(entry, _mm512_permutexvar_epi8(jump, next)))
}

/// The sum of each word and all before it.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512dq")]
fn running_sum(words: __m512i) -> __m512i {
    let by_fours = _mm512_mullo_epi64(words, _mm512_set1_epi64(0x0001_0001_0001_0001));
    let fourth = _mm512_broadcast_i32x4(_mm_set_epi64x(0x0706_0706_0706_0706, -1));
    let by_eights = _mm512_add_epi16(by_fours, _mm512_shuffle_epi8(by_fours, fourth));
    let (totals, zero) = (_mm512_shuffle_epi8(by_eights, _mm512_set1_epi16(0x0F0E)), _mm512_setzero_si512());
    let near = _mm512_add_epi16(by_eights, _mm512_alignr_epi64::<6>(totals, zero));
    _mm512_add_epi16(
        near,
        _mm512_add_epi16(_mm512_alignr_epi64::<4>(totals, zero), _mm512_alignr_epi64::<2>(totals, zero)),
    )
}

/// Sorted numbers compress to a short literal and a copy of the rest of the number before, again and again. Reading
/// what was only just written stalls the processor, so such a copy reads where the first of its chain does.
struct Chains {
    /// The lengths, offsets, targets and chain starts of the 32 moves before.
    before: [__m512i; 4],
}

impl Chains {
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn new() -> Self {
        Self { before: [_mm512_setzero_si512(); 4] }
    }

    /// For each copy, the target of the first of its chain: its own, if it is in none.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,popcnt")]
    fn starts(&mut self, is_copy: u32, lengths: __m512i, offsets: __m512i, targets: __m512i) -> __m512i {
        let two_back = |part: usize, words| _mm512_alignr_epi32::<15>(words, self.before[part]);
        let follows = _mm512_mask_cmpeq_epi16_mask(is_copy, offsets, two_back(1, offsets));
        let mut starts = targets;
        if follows.count_ones() >= 6 {
            let follows =
                _mm512_mask_cmpeq_epi16_mask(follows, offsets, _mm512_sub_epi16(targets, two_back(2, targets)));
            let follows = _mm512_mask_cmple_epu16_mask(follows, lengths, two_back(0, lengths));
            // Lanes 32 to 63 stand for the moves before.
            let own = _mm512_srli_epi16::<9>(BYTE_PLACES);
            let earlier = _mm512_add_epi16(own, _mm512_set1_epi16(32));
            let mut first = _mm512_mask_sub_epi16(own, follows, own, _mm512_set1_epi16(2));
            for _ in 0..4 {
                first = _mm512_permutex2var_epi16(first, first, earlier);
            }
            starts = _mm512_permutex2var_epi16(targets, first, self.before[3]);
        }
        self.before = [lengths, offsets, targets, starts];
        starts
    }
}

/// # Safety
/// As for [`Decoder::run`], and no move is awkward or longer than a `T`.
#[inline(always)]
unsafe fn run_short<T>(out: *mut u8, start: *mut u8, sources: &[u32], targets: &[u16]) {
    for (&source, &target) in sources.iter().zip(targets) {
        // SAFETY: passed on from the caller.
        unsafe { overshoot::<T>(out.add(source as usize), start.add(target.into())) }
    }
}

/// # Safety
/// A `T` can be read at `from` and written at `to`.
#[inline(always)]
unsafe fn overshoot<T>(from: *const u8, to: *mut u8) {
    // SAFETY: passed on from the caller.
    unsafe { to.cast::<T>().write_unaligned(from.cast::<T>().read_unaligned()) }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn load(bytes: &[u8], at: usize) -> __m512i {
    // SAFETY: the slice has 64 bytes.
    unsafe { _mm512_loadu_si512(bytes[at..at + 64].as_ptr().cast()) }
}
