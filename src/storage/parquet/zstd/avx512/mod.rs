//! Decodes a frame in passes that have no branch on the kind of a match, which libzstd would mispredict: a page of plain
//! numbers has a match for every value. libzstd still decodes the literals, and any frame that this decoder refuses, so
//! it is the one to name damage.
#![allow(unsafe_code)]

mod copy;
mod frame;
mod offsets;
mod sequences;
mod tables;

use copy::{Copier, SLACK};
use frame::Block;
use sequences::{STREAMS, Sequence};

use super::by_library;
use crate::error::Result;
use crate::runtime::Memory;
use crate::storage::parquet::padded::Padded;
use crate::vector::simd::has_avx512;

/// Fewer sequences do not repay a second pass over the frame.
const LEAST_SEQUENCES: usize = 8 << 10;
/// The passes need as much memory again, which a larger page may not leave.
const MOST_BYTES: usize = 4 << 20;

/// The `len` bytes of a page; `None` if it is better left to the library.
pub fn by_own_decoder(stored: &Padded, len: usize, memory: &Memory) -> Result<Option<Padded>> {
    let is_mostly_matches = |blocks: &Vec<Block>| {
        let total = |of: fn(&Block) -> usize| blocks.iter().map(of).sum::<usize>();
        total(Block::sequence_count) >= LEAST_SEQUENCES && total(|block| block.literals) <= len / 2
    };
    let blocks = (has_avx512() && (3 * LEAST_SEQUENCES..=MOST_BYTES).contains(&len))
        .then(|| frame::blocks(stored, len))
        .flatten();
    blocks.filter(is_mostly_matches).map_or(Ok(None), |blocks| decode(stored, &blocks, len, memory))
}

fn decode(stored: &Padded, blocks: &[Block], len: usize, memory: &Memory) -> Result<Option<Padded>> {
    if !has_avx512() {
        return Ok(None);
    }
    let literal_bytes = blocks.iter().map(|block| block.literals).sum::<usize>().min(len);
    let most_sequences = blocks.chunks(STREAMS).map(|group| group.iter().map(Block::sequence_count).sum()).max();
    let mut literals = memory.allocate::<u8>("Parquet pages", literal_bytes + SLACK)?;
    let mut sequences = memory.allocate::<Sequence>("Parquet pages", most_sequences.unwrap_or(0))?;
    if by_library(&frame::of_literals(stored, blocks), &mut literals[..literal_bytes]).ok() != Some(literal_bytes) {
        return Ok(None);
    }
    let mut written = None;
    let page = Padded::filled(memory, len, |out| {
        let mut copier = Copier::new(&literals, &mut out[..len + SLACK]);
        // SAFETY: the instructions were detected above.
        let done = blocks.chunks(STREAMS).try_for_each(|group| unsafe {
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
    fn only_pages_of_many_matches_are_taken_from_the_library() {
        let (memory, mut random) = (Context::for_test().memory.clone(), fastrand::Rng::with_seed(1));
        let is_taken = |plain: Vec<u8>| {
            let stored = Padded::copy_of(&zstd::bulk::compress(&plain, 3).unwrap());
            by_own_decoder(&stored, plain.len(), &memory).unwrap().inspect(|page| assert!(**page == plain)).is_some()
        };
        assert_eq!(is_taken(numbers(60_000, || random.u64(..200_000))), has_avx512());
        assert!(!is_taken(numbers(60_000, || random.u64(..))));
        assert!(!is_taken(numbers(MOST_BYTES / 8 + 1, || random.u64(..200_000))));
        assert!(!is_taken(numbers(4000, || random.u64(..200_000))));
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
            let page = checked_against_library(&stored, plain.len(), &memory);
            assert!(page.as_deref() == has_avx512().then_some(&plain[..]), "round {round}");
            for _ in 0..if len < 70_000 { 200 } else { 4 } {
                let mut damaged = stored.clone();
                damaged[random.usize(..stored.len())] ^= 1 << random.u8(..8);
                checked_against_library(&damaged, plain.len(), &memory);
            }
        }
    }
}
