//! Carries out sequences: each copies some literals, and then some of the output so far.
#![allow(unsafe_code)]

use std::hint::select_unpredictable as select;

use super::sequences::{Packed, unpack};
use crate::vector::simd::simd;

/// Sequences are unpacked, checked and carried out this many at a time.
const CHUNK: usize = 256;
/// Copies are of whole registers, and so may pass the end of both buffers by this much.
pub const SLACK: usize = 64;

pub struct Copier<'a> {
    literals: &'a [u8],
    out: &'a mut [u8],
    read: usize,
    written: usize,
    recent_offsets: [u32; 3],
}

/// # Safety
/// Both have `N` bytes. They may overlap.
#[inline(always)]
unsafe fn copy<const N: usize>(from: *const u8, to: *mut u8) {
    // SAFETY: the caller's.
    unsafe { to.cast::<[u8; N]>().write(from.cast::<[u8; N]>().read()) }
}

impl<'a> Copier<'a> {
    /// Both buffers end in [`SLACK`] spare bytes.
    pub fn new(literals: &'a [u8], out: &'a mut [u8]) -> Self {
        Self { literals, out, read: 0, written: 0, recent_offsets: [1, 4, 8] }
    }

    pub fn written(&self) -> usize {
        self.written
    }

    /// Carries out a block that has these `sequences` and this many `literals`.
    pub fn block(&mut self, sequences: &[Packed], literals: usize) -> Option<()> {
        let end = Some(self.read + literals).filter(|end| end + SLACK <= self.literals.len())?;
        let mut fields = [[0u32; CHUNK]; 3];
        for chunk in sequences.chunks(CHUNK) {
            let (len, [counts, offsets, lengths]) = (chunk.len().min(CHUNK), &mut fields);
            let (counts, offsets, lengths) = (&mut counts[..len], &mut offsets[..len], &mut lengths[..len]);
            let (read, matched) = simd!({
                for at in 0..len {
                    [counts[at], offsets[at], lengths[at]] = unpack(chunk[at]);
                }
                resolve(offsets, counts, &mut self.recent_offsets);
                (counts.iter().sum::<u32>() as usize, lengths.iter().sum::<u32>() as usize)
            });
            (self.read + read <= end && self.written + read + matched + SLACK <= self.out.len()).then_some(())?;
            // SAFETY: both buffers were just found to hold these sequences, with slack.
            simd!(unsafe {
                carry_out(&self.literals[self.read..], self.out, self.written, [counts, offsets, lengths])
            })?;
            (self.read, self.written) = (self.read + read, self.written + read + matched);
        }
        let rest = &self.literals[self.read..end];
        self.out.get_mut(self.written..self.written + rest.len())?.copy_from_slice(rest);
        (self.read, self.written) = (end, self.written + rest.len());
        Some(())
    }
}

/// Turns codes into offsets. Those up to 3 name a recent one: the next older if the sequence has no literals.
#[inline(always)]
fn resolve(codes: &mut [u32], counts: &[u32], recent: &mut [u32; 3]) {
    let [mut last, mut second, mut third] = *recent;
    // 1 to 3 are the recent offsets, 4 is one less than the last, and 5 is a new one.
    let mut ages = [0u8; CHUNK];
    for ((age, code), &count) in ages.iter_mut().zip(codes.iter_mut()).zip(counts) {
        (*age, *code) = (select(*code > 3, 5, *code + u32::from(count == 0)) as u8, code.wrapping_sub(3));
    }
    for (code, &age) in codes.iter_mut().zip(&ages) {
        if age == 4 {
            std::hint::cold_path();
            *code = last.wrapping_sub(1);
        }
        let older = select(age == 3, third, *code);
        let (other, next_third) = (select(age == 2, second, older), select(age > 2, second, third));
        (last, second, third) = (select(age == 1, last, other), select(age == 1, second, last), next_third);
        *code = last;
    }
    *recent = [last, second, third];
}

/// Writes at `at`. `None` if an offset leads outside the output.
///
/// # Safety
/// The literals and the output have room for all the counts and lengths, and [`SLACK`] more.
#[inline(always)]
unsafe fn carry_out(
    literals: &[u8],
    out: &mut [u8],
    mut at: usize,
    [counts, offsets, lengths]: [&[u32]; 3],
) -> Option<()> {
    let sequences = counts.iter().zip(offsets).zip(lengths).map(|((&a, &b), &c)| (a as usize, b as usize, c as usize));
    let (start, mut from, behind) = (out.as_mut_ptr(), literals.as_ptr(), at.min(u32::MAX as usize) as u32);
    let is_simple = |((&count, &offset), &length): ((&u32, &u32), &u32)| {
        (count <= 16) & (length <= offset.min(32)) & (offset <= behind)
    };
    if counts.iter().zip(offsets).zip(lengths).fold(true, |all, own| all & is_simple(own)) {
        let mut to = start.wrapping_add(at);
        for (count, offset, length) in sequences {
            // SAFETY: the match starts within the output so far, and no copy passes its end by more than the slack.
            unsafe {
                copy::<16>(from, to);
                (from, to) = (from.add(count), to.add(count));
                copy::<32>(to.sub(offset), to);
                to = to.add(length);
            }
        }
        return Some(());
    }
    for (count, offset, length) in sequences {
        at += count;
        (offset.wrapping_sub(1) < at).then_some(())?;
        // SAFETY: as above.
        unsafe {
            let to = start.add(at);
            if count <= 16 {
                copy::<16>(from, to.sub(count))
            } else {
                to.sub(count).copy_from_nonoverlapping(from, count)
            }
            if offset == 8 && (1..8).contains(&count) && at >= 8 + count {
                // Ascending numbers. Reading back a word that two stores have just made would stall.
                let word = |at: *const u8| at.cast::<u64>().read_unaligned().to_le();
                let repeated = (word(to.sub(8 + count)) >> (8 * count) | word(from) << (64 - 8 * count)).to_le();
                (0..length).step_by(64).for_each(|done| to.add(done).cast::<[u64; 8]>().write_unaligned([repeated; 8]));
            } else if length <= offset.min(32) {
                copy::<32>(to.sub(offset), to);
            } else {
                long_match(to, offset, length);
            }
            from = from.add(count);
        }
        at += length;
    }
    Some(())
}

/// # Safety
/// There are `offset` bytes before `to`, and `length` plus [`SLACK`] from it.
#[inline(always)]
unsafe fn long_match(to: *mut u8, offset: usize, length: usize) {
    // SAFETY: the caller's; each copy starts within the match or its source.
    unsafe {
        let (from, mut done) = (to.sub(offset), 0);
        // The bytes so far are whole periods, so each copy doubles them.
        while offset + done < 32 && done < length {
            copy::<32>(from, to.add(done));
            done = 2 * done + offset;
        }
        let period = offset + done;
        (done..length).step_by(32).for_each(|done| copy::<32>(to.add(done).sub(period), to.add(done)));
    }
}
