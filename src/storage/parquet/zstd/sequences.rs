//! Decodes the sequences of several blocks in step. Each step of a block waits for its last, so one alone leaves most
//! of the processor idle. Only what finds the next state is done here; [`unpack`] does the rest in vectors.
#![allow(unsafe_code)]

use super::frame::{Block, Sequences};
use super::tables::{FIELDS, STATES, Table, place};
use crate::vector::simd::simd;

pub const STREAMS: usize = 3;
const LEAST_MATCH: u32 = 3;
/// The most that one sequence takes of its stream.
const MOST_BITS: usize = 28 + 16 + 16 + 26;
/// A load of eight bytes holds this many bits wherever in a byte they start.
const LOADED_BITS: usize = 57;

/// The sum of a sequence's three entries, and the bits that are added to their values.
pub type Packed = [u64; 2];

/// Bits are read from the end of a stream towards its start.
#[derive(Clone, Copy)]
struct Stream {
    /// How many bits of the frame lie before those that have been read.
    position: usize,
    states: [usize; 3],
}

#[inline(always)]
fn low_bits(word: u64, bits: u64) -> u64 {
    word & !u64::MAX.wrapping_shl(bits as u32)
}

#[cold]
fn bits_at(frame: &[u8], position: usize) -> u64 {
    (u128::from_le_bytes(*frame[position / 8..].first_chunk().expect("the frame is padded")) >> (position % 8)) as u64
}

impl Stream {
    /// `None` if it has no end mark, or no room for its first states.
    fn start(frame: &[u8], sequences: &Sequences, tables: &mut [Table; 3]) -> Option<Self> {
        let last = frame[sequences.bytes.clone()].last()?;
        let mut position = (sequences.bytes.end - 1) * 8 + last.checked_ilog2()? as usize;
        let mut states = [0; 3];
        for (field, distribution) in sequences.distributions.iter().enumerate() {
            FIELDS[field].build(distribution, &mut tables[field]);
            position = position.checked_sub(distribution.accuracy as usize)?;
            states[field] = low_bits(bits_at(frame, position), distribution.accuracy.into()) as usize;
        }
        Some(Self { position, states })
    }

    /// # Safety
    /// The stream was started with these `tables` on this `frame`, which has eight bytes after the stream's end, and
    /// its position is at least [`MOST_BITS`].
    #[inline(always)]
    unsafe fn step(&mut self, frame: &[u8], tables: &[Table; 3]) -> Packed {
        // SAFETY: a table names only states that it has, and so does a number of its accuracy.
        let entry = |field: usize| unsafe { *tables[field].get_unchecked(self.states[field]) };
        let entries = [entry(0), entry(1), entry(2)];
        let sum = entries[0] + entries[1] + entries[2];
        let bits = (sum >> place::BITS) as usize % 128;
        self.position -= bits;
        // SAFETY: the position only falls from the stream's end, and has not passed zero.
        let word = unsafe { frame.as_ptr().add(self.position / 8).cast::<u64>().read_unaligned() };
        let mut word = word.to_le() >> (self.position % 8);
        for field in [1, 2, 0] {
            let bits = entries[field] as u8;
            // SAFETY: it is no more than a table's accuracy. Knowing so saves masking it.
            unsafe { std::hint::assert_unchecked(bits < 64) };
            self.states[field] = ((entries[field] >> place::NEXT) + (word & !(u64::MAX << bits))) as usize;
            word >>= bits;
        }
        [sum, if bits > LOADED_BITS { bits_at(frame, self.position + usize::from(sum as u8)) } else { word }]
    }
}

/// Fills `out` with the sequences of up to [`STREAMS`] blocks. `frame` is followed by at least 16 bytes.
pub fn decode(frame: &[u8], blocks: &[Block], mut out: &mut [Packed]) -> Option<()> {
    let all: Vec<_> = blocks.iter().flat_map(|block| &block.sequences).collect();
    assert!(all.iter().all(|own| own.bytes.end + 16 <= frame.len()));
    let mut tables = [[[0; STATES]; 3]; STREAMS];
    let mut order: Vec<_> =
        all.iter().map(|own| Some((*own, out.split_off_mut(..own.count)?))).collect::<Option<_>>()?;
    // The longest come first, so those that are left are always the first few.
    order.sort_by_key(|(own, _)| std::cmp::Reverse(own.count));
    let mut streams = [Stream { position: 0, states: [0; 3] }; STREAMS];
    for (at, (own, _)) in order.iter().enumerate() {
        streams[at] = Stream::start(frame, own, &mut tables[at])?;
    }
    let mut done = 0;
    while let Some((shortest, out)) = order.last() {
        let left = order.len();
        if done == shortest.count {
            // The last sequence chooses no next state.
            (streams[left - 1].position + usize::from(out[done - 1][0] as u8) == shortest.bytes.start * 8)
                .then_some(())?;
            order.pop();
            continue;
        }
        let safe_steps = streams[..left].iter().map(|stream| stream.position / MOST_BITS).min()?;
        let steps = done..shortest.count.min(done + Some(safe_steps).filter(|&steps| steps > 0)?);
        done = steps.end;
        let outs: Vec<_> = order.iter_mut().map(|(_, out)| &mut out[steps.clone()]).collect();
        let run = [in_step::<1>, in_step::<2>, in_step::<STREAMS>][left - 1];
        // SAFETY: each stream was started with the tables of its number, and has the bits for this many steps.
        unsafe { run(frame, &tables, &mut streams, outs) };
    }
    Some(())
}

/// Fills `outs`, which are `N` of equal length, from the first `N` streams.
///
/// # Safety
/// That of [`Stream::step`], for every step.
unsafe fn in_step<const N: usize>(
    frame: &[u8],
    tables: &[[Table; 3]; STREAMS],
    streams: &mut [Stream; STREAMS],
    mut outs: Vec<&mut [Packed]>,
) {
    let steps = outs[0].len();
    let outs: [*mut Packed; N] = std::array::from_fn(|at| outs[at][..steps].as_mut_ptr());
    let start = *streams;
    *streams = simd!({
        let (mut streams, outs) = (start, outs);
        for step in 0..steps {
            for at in 0..N {
                // SAFETY: the caller's promise; and each output was just cut to `steps`.
                unsafe { outs[at].add(step).write(streams[at].step(frame, &tables[at])) };
            }
        }
        streams
    });
}

/// A sequence's count of literals, its offset or the number of a recent one, and the length of its match.
#[inline(always)]
pub fn unpack([sum, word]: Packed) -> [u32; 3] {
    let bits = |field: usize| sum >> place::VALUE_BITS[field] & 31;
    let high = |field: usize| place::HIGH_BITS[field].map_or(1, |place| sum >> place & 31);
    let value = |field: usize, before: u64| (high(field) << bits(field) | low_bits(word >> before, bits(field))) as u32;
    [value(0, 0), value(1, bits(0) + bits(2)), value(2, bits(0)) + LEAST_MATCH]
}
