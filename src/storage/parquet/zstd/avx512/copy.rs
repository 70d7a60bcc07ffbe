//! Carries out sequences: each copies some literals, and then some of the output so far.
#![allow(unsafe_code)]

use super::offsets::resolve;
use super::sequences::{Sequence, fields};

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
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,bmi1,bmi2")]
    pub fn block(&mut self, sequences: &[Sequence], literals: usize) -> Option<()> {
        let end = Some(self.read + literals).filter(|end| end + SLACK <= self.literals.len())?;
        let [mut counts, mut offsets, mut lengths] = [[0u32; CHUNK]; 3];
        for chunk in sequences.chunks(CHUNK) {
            let len = chunk.len().min(CHUNK);
            let (counts, offsets, lengths) = (&mut counts[..len], &mut offsets[..len], &mut lengths[..len]);
            for at in 0..len {
                [counts[at], offsets[at], lengths[at]] = fields(chunk[at]);
            }
            resolve(offsets, counts, &mut self.recent_offsets);
            let (read, matched) = (counts.iter().sum::<u32>() as usize, lengths.iter().sum::<u32>() as usize);
            (self.read + read <= end && self.written + read + matched + SLACK <= self.out.len()).then_some(())?;
            // SAFETY: both buffers were just found to hold these sequences, with slack.
            unsafe { carry_out(&self.literals[self.read..], self.out, self.written, [counts, offsets, lengths]) }?;
            (self.read, self.written) = (self.read + read, self.written + read + matched);
        }
        let rest = &self.literals[self.read..end];
        self.out.get_mut(self.written..self.written + rest.len())?.copy_from_slice(rest);
        (self.read, self.written) = (end, self.written + rest.len());
        Some(())
    }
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
    let ascends = offsets.iter().map(|&offset| u32::from(offset == 8)).sum::<u32>() as usize > offsets.len() / 2;
    if !ascends && counts.iter().zip(offsets).zip(lengths).fold(true, |all, own| all & is_simple(own)) {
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
    // The last eight bytes of the output, while they are at hand.
    let mut last_word = None;
    for (count, offset, length) in sequences {
        (offset.wrapping_sub(1) < at + count).then_some(())?;
        // SAFETY: as above.
        unsafe {
            let (word, to) = (|at: *const u8| at.cast::<u64>().read_unaligned(), start.add(at + count));
            if offset == 8 && (1..8).contains(&count) && at >= 8 {
                // Ascending numbers. Reading back what was just stored would stall.
                let before = last_word.unwrap_or_else(|| word(start.add(at - 8)));
                let repeated = before >> (8 * count) | word(from) << (64 - 8 * count);
                copy::<8>(from, to.sub(count));
                to.cast::<[u64; 8]>().write_unaligned([repeated; 8]);
                (64..length)
                    .step_by(64)
                    .for_each(|done| to.add(done).cast::<[u64; 8]>().write_unaligned([repeated; 8]));
                last_word = Some(repeated.rotate_right(8 * length as u32));
            } else {
                last_word = None;
                if count <= 16 {
                    copy::<16>(from, to.sub(count))
                } else {
                    to.sub(count).copy_from_nonoverlapping(from, count)
                }
                if length <= offset.min(32) { copy::<32>(to.sub(offset), to) } else { long_match(to, offset, length) }
            }
            (from, at) = (from.add(count), at + count + length);
        }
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
