//! Sorts and selects among 64-bit words: a quicksort in AVX-512 registers, whose scalar twin is the standard library's.
#![allow(unsafe_code)]

/// `scratch` is room that is kept from call to call.
#[inline]
pub fn sort(words: &mut [u64], scratch: &mut Vec<u64>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(scratch) = wide::room(words, scratch) {
        // SAFETY: there is room only if the instructions were detected.
        return unsafe { wide::sort(words, scratch, false, wide::MOST_DEPTH) };
    }
    let _ = scratch;
    words.sort_unstable();
}

/// Puts at `place` what a sort would, with nothing greater before it and nothing less after it.
pub fn select(words: &mut [u64], place: usize, scratch: &mut Vec<u64>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(scratch) = wide::room(words, scratch) {
        // SAFETY: as above.
        return unsafe { wide::select(words, scratch, place) };
    }
    let _ = scratch;
    words.select_nth_unstable(place);
}

#[cfg(target_arch = "x86_64")]
mod wide {
    use std::arch::x86_64::*;

    const LANES: usize = 8;
    /// So many words are sorted without leaving the registers.
    const NETWORK: usize = 16 * LANES;
    /// Past this, the pivots were bad, and the standard library's bound on time is wanted.
    pub const MOST_DEPTH: u32 = 48;

    /// For each mask, the lanes whose bit is set and then the others, a byte each.
    static SET_FIRST: [u64; 256] = {
        let (mut table, mut mask) = ([0; 256], 0usize);
        while mask < 256 {
            let (mut next, mut lane) = ([mask.count_ones(), 0], 0);
            while lane < LANES {
                table[mask] |= (lane as u64) << (8 * next[mask >> lane & 1]);
                next[mask >> lane & 1] += 1;
                lane += 1;
            }
            mask += 1;
        }
        table
    };

    /// As much scratch as there are words, if this module can sort them.
    #[inline]
    pub fn room<'a>(words: &[u64], scratch: &'a mut Vec<u64>) -> Option<&'a mut [u64]> {
        (words.len() > 2 && crate::vector::simd::has_avx512()).then(|| {
            scratch.resize(scratch.len().max(words.len()), 0);
            &mut scratch[..words.len()]
        })
    }

    /// Sorts into `words`. They start in `scratch` if they have `moved`, and move at each level.
    #[target_feature(enable = "avx512f,popcnt")]
    pub fn sort(words: &mut [u64], scratch: &mut [u64], moved: bool, depth: u32) {
        if words.len() <= NETWORK || depth == 0 {
            return finish(words, moved.then_some(scratch));
        }
        let (lesser, settled) = if moved { partition(scratch, words) } else { partition(words, scratch) };
        let ((left, right), (left_scratch, right_scratch)) = (words.split_at_mut(lesser), scratch.split_at_mut(lesser));
        if !settled {
            sort(left, left_scratch, !moved, depth - 1);
        } else if !moved {
            left.copy_from_slice(left_scratch);
        }
        sort(right, right_scratch, !moved, depth - 1);
    }

    #[target_feature(enable = "avx512f,popcnt")]
    pub fn select(mut words: &mut [u64], scratch: &mut [u64], mut place: usize) {
        for _ in 0..MOST_DEPTH {
            if words.len() <= NETWORK {
                break;
            }
            let scratch = &mut scratch[..words.len()];
            let (lesser, settled) = partition(words, scratch);
            words.copy_from_slice(scratch);
            match place.checked_sub(lesser) {
                Some(later) => (words, place) = (&mut words[lesser..], later),
                None if settled => return,
                None => words = &mut words[..lesser],
            }
        }
        finish(words, None);
    }

    /// Copies words so that some lesser ones come first. Says how many, and whether those are all equal.
    #[target_feature(enable = "avx512f,popcnt")]
    fn partition(from: &[u64], to: &mut [u64]) -> (usize, bool) {
        let mut sample: [u64; 2 * LANES] = std::array::from_fn(|at| from[from.len() / (2 * LANES) * at]);
        network::<2>(&mut sample, None);
        let pivot = sample[LANES];
        match partition_by::<_MM_CMPINT_LT>(from, to, pivot) {
            0 => (partition_by::<_MM_CMPINT_LE>(from, to, pivot), true),
            lesser => (lesser, false),
        }
    }

    #[target_feature(enable = "avx512f,popcnt")]
    fn partition_by<const TEST: i32>(from: &[u64], to: &mut [u64], pivot: u64) -> usize {
        assert_eq!(from.len(), to.len());
        let ((whole, rest), mut left, mut right) = (from.as_chunks::<LANES>(), 0, to.len());
        for &word in rest {
            let is_lesser = word < pivot || (TEST == _MM_CMPINT_LE && word == pivot);
            (to[left], to[right - 1]) = (word, word);
            (left, right) = (left + usize::from(is_lesser), right - usize::from(!is_lesser));
        }
        let pivot = _mm512_set1_epi64(pivot as i64);
        for &chunk in whole {
            let chunk = load(&chunk, 0);
            let mask = _mm512_cmp_epu64_mask::<TEST>(chunk, pivot);
            let order = _mm512_cvtepu8_epi64(_mm_cvtsi64_si128(SET_FIRST[usize::from(mask)] as i64));
            let parted = _mm512_permutexvar_epi64(order, chunk);
            // SAFETY: `left..right` lies in `to` and has a slot for each word not yet placed: a positive multiple
            // of eight. So the stores are in bounds, and either coincide or do not overlap.
            unsafe {
                _mm512_storeu_si512(to.as_mut_ptr().add(left).cast(), parted);
                _mm512_storeu_si512(to.as_mut_ptr().add(right - LANES).cast(), parted);
            }
            let lesser = mask.count_ones() as usize;
            (left, right) = (left + lesser, right + lesser - LANES);
        }
        left
    }

    /// Sorts `from`, or else `words` themselves, into `words`.
    #[target_feature(enable = "avx512f")]
    fn finish(words: &mut [u64], from: Option<&[u64]>) {
        match words.len().div_ceil(LANES) {
            0..=1 => network::<1>(words, from),
            2 => network::<2>(words, from),
            3..=4 => network::<4>(words, from),
            5..=8 => network::<8>(words, from),
            9..=16 => network::<16>(words, from),
            _ => {
                from.into_iter().for_each(|from| words.copy_from_slice(from));
                words.sort_unstable();
            }
        }
    }

    /// The lanes of register number `index` that hold one of `len` words.
    #[inline(always)]
    fn lanes(len: usize, index: usize) -> u8 {
        ((1u32 << len.saturating_sub(index * LANES).min(LANES)) - 1) as u8
    }

    /// Lanes past the end hold the greatest word.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn load(words: &[u64], index: usize) -> __m512i {
        let address = words.as_ptr().wrapping_add(index * LANES).cast();
        // SAFETY: the mask admits only lanes within `words`.
        unsafe { _mm512_mask_loadu_epi64(_mm512_set1_epi64(-1), lanes(words.len(), index), address) }
    }

    /// A bitonic sort in `R` registers.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn network<const R: usize>(words: &mut [u64], from: Option<&[u64]>) {
        let mut all = [_mm512_setzero_si512(); R];
        for (index, own) in all.iter_mut().enumerate() {
            let fours = exchange::<1>(exchange::<3>(exchange::<1>(load(from.unwrap_or(words), index))));
            *own = exchange::<1>(exchange::<2>(exchange::<7>(fours)));
        }
        merge::<R, 1>(&mut all);
        merge::<R, 2>(&mut all);
        merge::<R, 4>(&mut all);
        merge::<R, 8>(&mut all);
        for (index, own) in all.into_iter().enumerate() {
            let address = words.as_mut_ptr().wrapping_add(index * LANES).cast();
            // SAFETY: the mask admits only lanes within `words`.
            unsafe { _mm512_mask_storeu_epi64(address, lanes(words.len(), index), own) };
        }
    }

    /// Merges each two sorted runs of `RUN` registers.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn merge<const R: usize, const RUN: usize>(all: &mut [__m512i; R]) {
        if RUN >= R {
            return;
        }
        for pair in 0..R / 2 {
            let low = pair / RUN * 2 * RUN + pair % RUN;
            let (high, own) = (low ^ (2 * RUN - 1), all[low]);
            let other = partners::<7>(all[high]);
            (all[low], all[high]) = (_mm512_min_epu64(own, other), _mm512_max_epu64(own, other));
        }
        for distance in [4, 2, 1] {
            for low in 0..R {
                if distance < RUN && low & distance == 0 {
                    let (own, other) = (all[low], all[low | distance]);
                    (all[low], all[low | distance]) = (_mm512_min_epu64(own, other), _mm512_max_epu64(own, other));
                }
            }
        }
        for own in all {
            *own = exchange::<1>(exchange::<2>(exchange::<4>(*own)));
        }
    }

    /// Each lane gets the one whose number differs in the bits of `X`.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn partners<const X: i64>(own: __m512i) -> __m512i {
        _mm512_permutexvar_epi64(_mm512_setr_epi64(X, 1 ^ X, 2 ^ X, 3 ^ X, 4 ^ X, 5 ^ X, 6 ^ X, 7 ^ X), own)
    }

    /// Puts each lane and its partner in order.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn exchange<const X: i64>(own: __m512i) -> __m512i {
        let (other, upper) = (partners::<X>(own), [0xAA, 0xCC, 0xF0][X.ilog2() as usize]);
        _mm512_mask_max_epu64(_mm512_min_epu64(own, other), upper, own, other)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sorting_and_selecting_agree_with_the_standard_library() {
        let (mut random, mut scratch) = (fastrand::Rng::with_seed(1), Vec::new());
        for len in (1..140).chain([255, 256, 257, 1000, 5003]) {
            for spread in [0, 1, 40, u64::MAX] {
                let words: Vec<_> = (0..len).map(|_| u64::MAX - random.u64(..=spread)).collect();
                let (mut expected, mut sorted, mut selected) = (words.clone(), words.clone(), words);
                let place = random.usize(..len);
                expected.sort_unstable();
                super::sort(&mut sorted, &mut scratch);
                super::select(&mut selected, place, &mut scratch);
                assert_eq!(sorted, expected);
                selected[..place].sort_unstable();
                selected[place + 1..].sort_unstable();
                assert_eq!(selected, expected);
            }
        }
    }
}
