//! Zstandard pages.
//!
//! libzstd branches on the kind of each match. In a page of plain numbers there is a match for every value, and its
//! kind cannot be predicted. Such pages are decoded here without those branches; libzstd still decodes their
//! literals, all other pages, and any that this decoder refuses, so it is the one to name damage.

mod copy;
mod frame;
mod sequences;
mod tables;

use std::cell::RefCell;
use std::io;

use copy::{Copier, SLACK};
use frame::Block;
use sequences::{Packed, STREAMS};

use super::padded::Padded;
use crate::error::Result;
use crate::runtime::{Memory, simd_enabled};

/// Fewer sequences do not repay a second pass over the frame.
const LEAST_SEQUENCES: usize = 8 << 10;
/// Sequences that take fewer bits are mostly alike, and so are predicted.
const LEAST_BITS_PER_SEQUENCE: usize = 3;
/// Text seldom repeats an offset, and libzstd is as quick on it.
const LEAST_SHARE_OF_REPEATS: f64 = 0.1;

thread_local! {
    static LIBRARY: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

pub fn by_library(stored: &[u8], out: &mut [u8]) -> io::Result<usize> {
    LIBRARY.with_borrow_mut(|library| library.decompress_to_buffer(stored, out))
}

/// The `len` bytes of a page; `None` if it is better left to the library.
pub fn by_own_decoder(stored: &Padded, len: usize, memory: &Memory) -> Result<Option<Padded>> {
    let blocks = (len >= 3 * LEAST_SEQUENCES && simd_enabled()).then(|| frame::blocks(stored, len)).flatten();
    blocks.filter(|blocks| is_unpredictable(blocks)).map_or(Ok(None), |blocks| decode(stored, &blocks, len, memory))
}

fn is_unpredictable(blocks: &[Block]) -> bool {
    let all = || blocks.iter().flat_map(|block| &block.sequences);
    let count: usize = all().map(|own| own.count).sum();
    let bits: usize = all().map(|own| own.bytes.len() * 8).sum();
    let repeats: f64 = all().map(|own| own.count as f64 * own.distributions[1].share_below(2)).sum();
    count >= LEAST_SEQUENCES
        && bits >= count * LEAST_BITS_PER_SEQUENCE
        && repeats >= count as f64 * LEAST_SHARE_OF_REPEATS
}

fn decode(stored: &Padded, blocks: &[Block], len: usize, memory: &Memory) -> Result<Option<Padded>> {
    let literal_bytes = blocks.iter().map(|block| block.literals).sum::<usize>().min(len);
    let most_sequences = blocks.chunks(STREAMS).map(|group| group.iter().map(Block::sequence_count).sum()).max();
    let mut literals = memory.allocate::<u8>("Parquet pages", literal_bytes + SLACK)?;
    let mut sequences = memory.allocate::<Packed>("Parquet pages", most_sequences.unwrap_or(0))?;
    if by_library(&frame::of_literals(stored, blocks), &mut literals[..literal_bytes]).ok() != Some(literal_bytes) {
        return Ok(None);
    }
    let mut written = None;
    let page = Padded::filled(memory, len, |out| {
        let mut copier = Copier::new(&literals, &mut out[..len + SLACK]);
        let done = blocks.chunks(STREAMS).try_for_each(|group| {
            sequences::decode(stored.with_padding(), group, &mut sequences)?;
            let mut rest = &sequences[..];
            group.iter().try_for_each(|block| copier.block(rest.split_off(..block.sequence_count())?, block.literals))
        });
        written = done.map(|()| copier.written());
        Ok(())
    })?;
    Ok((written == Some(len)).then_some(page))
}

/// Decodes any frame that this decoder can, and panics if the library decodes it to something else.
#[cfg(any(test, feature = "fuzz-checks"))]
pub fn checked_against_library(stored: &[u8], len: usize, memory: &Memory) -> Option<Padded> {
    let page = decode(&Padded::copy_of(stored), &frame::blocks(stored, len)?, len, memory).ok()??;
    let mut expected = vec![0; len];
    assert!(by_library(stored, &mut expected).is_err() || expected == *page);
    Some(page)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Context;

    fn numbers(count: usize, mut next: impl FnMut() -> u64) -> Vec<u8> {
        (0..count).flat_map(|_| next().to_le_bytes()).collect()
    }

    /// Stretches of noise, and repeats of every length and distance.
    fn patchwork(len: usize, random: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = vec![7];
        while bytes.len() < len {
            let [noise, length, offset] =
                [12, 14, 20].map(|most| 1 << random.usize(..most)).map(|most| random.usize(..most));
            bytes.extend((0..noise / 8).map(|_| random.u8(..) & random.u8(..)));
            let offset = 1 + offset % bytes.len();
            (0..length).for_each(|_| bytes.push(bytes[bytes.len() - offset]));
        }
        bytes
    }

    #[test]
    fn only_unpredictable_numbers_are_taken_from_the_library() {
        let (memory, mut random, mut last) = (Context::for_test().memory.clone(), fastrand::Rng::with_seed(1), 0);
        let is_taken = |plain: Vec<u8>| {
            let stored = Padded::copy_of(&zstd::bulk::compress(&plain, 3).unwrap());
            by_own_decoder(&stored, plain.len(), &memory).unwrap().inspect(|page| assert!(**page == plain)).is_some()
        };
        assert!(is_taken(numbers(60_000, || random.u64(..200_000))));
        assert!(!is_taken(numbers(60_000, || random.u64(..))));
        assert!(!is_taken(numbers(60_000, || {
            last += 1;
            last
        })));
    }

    #[test]
    fn the_decoder_agrees_with_the_library_on_valid_and_damaged_frames() {
        let (memory, mut random, mut last) = (Context::for_test().memory.clone(), fastrand::Rng::with_seed(2), 0);
        for round in 0..48 {
            let len = [40, 3000, 70_000, 600_000][round % 4];
            let plain = match round % 3 {
                0 => numbers(len / 8, || random.u64(..1 << (round / 2))),
                1 => numbers(len / 8, || {
                    last += random.u64(..4) / 3 * random.u64(..300);
                    last
                }),
                _ => patchwork(len, &mut random),
            };
            let stored = zstd::bulk::compress(&plain, [-3, 1, 3, 7, 12][round % 5]).unwrap();
            assert!(*checked_against_library(&stored, plain.len(), &memory).unwrap() == plain, "round {round}");
            for _ in 0..if len < 70_000 { 200 } else { 4 } {
                let mut damaged = stored.clone();
                damaged[random.usize(..stored.len())] ^= 1 << random.u8(..8);
                checked_against_library(&damaged, plain.len(), &memory);
            }
        }
    }
}
