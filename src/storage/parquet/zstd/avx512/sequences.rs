//! Decodes the sequences of several blocks in step. Each step of a block waits for its last, so one alone leaves most
//! of the processor idle. A step only finds the next states; [`unpack`] does the rest in vectors.
#![allow(unsafe_code)]

use std::arch::x86_64::_pdep_u64;

use super::frame::{Block, Sequences};
use super::tables::{FIELDS, STATES, Table, place};

pub const STREAMS: usize = 4;
/// So many steps are taken before they are unpacked.
const STEPS: usize = 64;
const LEAST_MATCH: u32 = 3;
/// The most that one sequence takes of its stream.
const MOST_BITS: usize = 28 + 16 + 16 + 26;
/// A load of eight bytes holds this many bits wherever in a byte they start.
const LOADED_BITS: u64 = 57;

/// The three [`fields`] of a sequence, side by side.
pub type Sequence = u64;

const LENGTH_BITS: u32 = 17;

/// Its count of literals, its offset or the number of a recent one, and the length of its match.
#[inline(always)]
pub fn fields(sequence: Sequence) -> [u32; 3] {
    let length = |at: u32| low_bits(sequence >> at, LENGTH_BITS.into()) as u32;
    [length(0), (sequence >> (2 * LENGTH_BITS)) as u32, length(LENGTH_BITS) + LEAST_MATCH]
}

/// Bits are read from the end of a stream towards its start.
#[derive(Clone, Copy, Default)]
struct Stream {
    /// How many bits of the frame lie before those that have been read.
    position: usize,
    /// Each field's state, at [`place::NEXT`].
    states: u64,
}

/// What the steps of one stream leave: the sum of each one's three entries, and the bits that it read.
struct Trail {
    sums: [u64; STEPS],
    words: [u64; STEPS],
}

/// All in one place, so that one register finds it.
#[repr(align(64))]
struct Workspace {
    tables: [[Table; 3]; STREAMS],
    trails: [Trail; STREAMS],
}

#[inline(always)]
fn low_bits(word: u64, bits: u64) -> u64 {
    word & !u64::MAX.wrapping_shl(bits as u32)
}

fn bits_at(frame: &[u8], position: usize) -> u64 {
    (u128::from_le_bytes(*frame[position / 8..].first_chunk().expect("the frame is padded")) >> (position % 8)) as u64
}

impl Stream {
    /// `None` if it has no end mark, or no room for its first states.
    #[inline(always)]
    fn start(frame: &[u8], sequences: &Sequences, tables: &mut [Table; 3]) -> Option<Self> {
        let last = frame[sequences.bytes.clone()].last()?;
        let mut position = (sequences.bytes.end - 1) * 8 + last.checked_ilog2()? as usize;
        let mut states = 0;
        for (field, distribution) in sequences.distributions.iter().enumerate() {
            FIELDS[field].build(distribution, &mut tables[field]);
            position = position.checked_sub(distribution.accuracy as usize)?;
            states |= low_bits(bits_at(frame, position), distribution.accuracy.into()) << place::NEXT[field];
        }
        Some(Self { position, states })
    }
}

/// Fills `out` with the sequences of up to [`STREAMS`] blocks. `frame` is followed by at least 16 bytes.
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,bmi1,bmi2")]
pub fn decode(frame: &[u8], blocks: &[Block], mut out: &mut [Sequence]) -> Option<()> {
    let all: Vec<_> = blocks.iter().flat_map(|block| &block.sequences).collect();
    assert!(all.iter().all(|own| own.bytes.end + 16 <= frame.len()));
    let mut order: Vec<_> =
        all.iter().map(|own| Some((*own, out.split_off_mut(..own.count)?))).collect::<Option<_>>()?;
    // The longest come first, so those that are left are always the first few.
    order.sort_by_key(|(own, _)| std::cmp::Reverse(own.count));
    let trails = [const { Trail { sums: [0; STEPS], words: [0; STEPS] } }; STREAMS];
    let mut space = Workspace { tables: [[[0; STATES]; 3]; STREAMS], trails };
    let mut streams = [Stream::default(); STREAMS];
    for (at, (own, _)) in order.iter().enumerate() {
        streams[at] = Stream::start(frame, own, &mut space.tables[at])?;
    }
    let (mut done, mut steps) = (0, 0);
    while let Some((shortest, _)) = order.last() {
        let left = order.len();
        if done == shortest.count {
            // The last sequence chooses no next state.
            let unread = state_bits(space.trails[left - 1].sums[steps - 1]) as usize;
            (streams[left - 1].position + unread == shortest.bytes.start * 8).then_some(())?;
            order.pop();
            continue;
        }
        let safe_steps = streams[..left].iter().map(|stream| stream.position / MOST_BITS).min()?;
        steps = Some(safe_steps.min(STEPS).min(shortest.count - done)).filter(|&steps| steps > 0)?;
        let before = streams;
        let run = [in_step::<1>, in_step::<2>, in_step::<3>, in_step::<STREAMS>][left - 1];
        // SAFETY: the processor has BMI2, and each stream has the bits for this many steps.
        unsafe { run(frame, &mut space, &mut streams, steps) };
        for (((_, out), trail), before) in order.iter_mut().zip(&space.trails).zip(before) {
            trail.unpack(frame, before.position, &mut out[done..done + steps]);
        }
        done += steps;
    }
    Some(())
}

/// Takes `steps` in each of the first `N` streams.
///
/// # Safety
/// Their positions are at least [`MOST_BITS`] for each step, and eight bytes short of the end of `frame`.
#[target_feature(enable = "bmi1,bmi2")]
unsafe fn in_step<const N: usize>(frame: &[u8], space: &mut Workspace, streams: &mut [Stream; STREAMS], steps: usize) {
    const LEAST_NEXT: u64 = 1 << place::NEXT[0] | 1 << place::NEXT[1] | 1 << place::NEXT[2];
    let mut own: [Stream; N] = std::array::from_fn(|at| streams[at]);
    // Were it known, it would be loaded anew for each use.
    let least_next = std::hint::black_box(LEAST_NEXT);
    for step in 0..steps.min(STEPS) {
        for (at, Stream { position, states }) in own.iter_mut().enumerate() {
            // SAFETY: the top bit of the states is never set: the highest of them ends below it.
            unsafe { std::hint::assert_unchecked(*states >> 63 == 0) };
            let state = |field: usize| low_bits(*states >> place::NEXT[field], FIELDS[field].most_accuracy.into());
            let entry = |field: usize| space.tables[at][field][state(field) as usize];
            let sum = entry(0) + entry(1) + entry(2);
            *position -= usize::from(sum as u8);
            // SAFETY: the position only falls, and has not passed zero.
            let word = unsafe { frame.as_ptr().add(*position / 8).cast::<u64>().read_unaligned() } >> (*position % 8);
            (space.trails[at].sums[step], space.trails[at].words[step]) = (sum, word);
            // The carries clear the ones, which are the places of the bits that choose the three states.
            let doubled = sum & (sum + least_next);
            *states = doubled >> 1 | _pdep_u64(word, sum ^ doubled);
        }
    }
    streams[..N].copy_from_slice(&own);
}

impl Trail {
    /// The sequences of the steps that began at `position`.
    #[inline(always)]
    fn unpack(&self, frame: &[u8], mut position: usize, out: &mut [Sequence]) {
        let mut most_bits = 0;
        for ((out, &sum), &word) in out.iter_mut().zip(&self.sums).zip(&self.words) {
            (*out, most_bits) = (unpack(sum, word >> state_bits(sum)), most_bits.max(sum & 255));
        }
        if most_bits > LOADED_BITS {
            for (out, &sum) in out.iter_mut().zip(&self.sums) {
                position -= usize::from(sum as u8);
                *out = unpack(sum, bits_at(frame, position + state_bits(sum) as usize));
            }
        }
    }
}

#[inline(always)]
fn unpack(sum: u64, word: u64) -> Sequence {
    let bits = |field: usize| value_bits(sum, field);
    let high = |field: usize| place::HIGH_BITS[field].map_or(1, |place| sum >> place & 31);
    let value = |field: usize, before: u64| high(field) << bits(field) | low_bits(word >> before, bits(field));
    value(0, 0) | value(2, bits(0)) << LENGTH_BITS | value(1, bits(0) + bits(2)) << (2 * LENGTH_BITS)
}

#[inline(always)]
fn value_bits(sum: u64, field: usize) -> u64 {
    sum >> place::VALUE_BITS[field] & 31
}

#[inline(always)]
fn state_bits(sum: u64) -> u64 {
    (sum & 255) - value_bits(sum, 0) - value_bits(sum, 1) - value_bits(sum, 2)
}
