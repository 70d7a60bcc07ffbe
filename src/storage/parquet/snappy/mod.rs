//! Decompresses Snappy's raw format: with our own decoder where there is AVX-512, and else with the `snap` crate.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx512;

use super::damaged;
use super::padded::{Padded, u32_at, varint};
use crate::error::Result;
use crate::runtime::Memory;

/// The most bytes that one stored byte can give: a copy of 64 takes three.
const MAX_EXPANSION: usize = 22;

pub fn decompress(stored: &Padded, len: usize, memory: &Memory) -> Result<Padded> {
    let invalid = || damaged("a page does not decompress as SNAPPY");
    let mut start = 0;
    if varint(stored, &mut start) != Some(len as u64) || len / MAX_EXPANSION > stored.len() {
        return Err(invalid());
    }
    let tags = stored.split(start)?.1;
    // Bit-packed codes seldom compress, and then the page is one literal.
    if let Some((tag_bytes, _)) =
        literal(tags.with_padding()).filter(|&(tag, bytes)| bytes == len && tag + len == tags.len())
    {
        return Ok(tags.split(tag_bytes)?.1);
    }
    #[cfg(target_arch = "x86_64")]
    if crate::vector::simd::has_avx512() && len < 1 << 30 {
        let room = len + avx512::OUTPUT_SLACK;
        // SAFETY: the instructions were just detected.
        let decode = |out: &mut [u8]| unsafe { decode_avx512(&tags, &mut out[..room]) }.ok_or_else(invalid);
        return Ok(Padded::filled(memory, room, decode)?.split(len)?.0);
    }
    Padded::filled(memory, len, |out| {
        snap::raw::Decoder::new().decompress(stored, out).map(drop).map_err(|_| invalid())
    })
}

/// The bytes of the tag and of the data, if `padded` starts with a literal.
fn literal(padded: &[u8]) -> Option<(usize, usize)> {
    let short = usize::from(padded[0] >> 2);
    let extra = short.saturating_sub(59);
    let len = if extra == 0 { short } else { (u32_at(padded, 1) & u32::MAX >> (32 - 8 * extra)) as usize };
    (padded[0] & 3 == 0).then_some((1 + extra, len + 1))
}

/// Fills `out` up to its slack; `None` if the tags are not valid or give another length.
///
/// # Safety
/// The processor has AVX-512.
#[cfg(target_arch = "x86_64")]
unsafe fn decode_avx512(tags: &Padded, out: &mut [u8]) -> Option<()> {
    thread_local! {
        static DECODER: std::cell::RefCell<Box<avx512::Decoder>> = Default::default();
    }
    let (len, mut read, mut written) = (out.len() - avx512::OUTPUT_SLACK, 0, 0);
    while read < tags.len() {
        let input = &tags.with_padding()[read..];
        let (taken, given) = if !avx512::is_rare(input[0]) {
            // SAFETY: passed on from the caller.
            DECODER.with_borrow_mut(|decoder| unsafe { decoder.decode(input, tags.len() - read, out, written) })?
        } else if let Some((tag_bytes, bytes)) = literal(input) {
            out[..len].get_mut(written..written + bytes)?.copy_from_slice(input.get(tag_bytes..tag_bytes + bytes)?);
            (tag_bytes + bytes, bytes)
        } else {
            let (bytes, offset) = (usize::from(input[0] >> 2) + 1, u32_at(input, 1) as usize);
            if offset == 0 || offset > written || written + bytes > len {
                return None;
            }
            (written..written + bytes).for_each(|at| out[at] = out[at - offset]);
            (5, bytes)
        };
        (read, written) = (read + taken, written + given);
    }
    (read == tags.len() && written == len).then_some(())
}

#[cfg(test)]
mod tests {
    /// A valid stream of every kind of tag, in a mix that varies with the seed.
    fn random_stream(random: &mut fastrand::Rng) -> Vec<u8> {
        let (mut tags, mut len) = (Vec::new(), 0);
        let (longest, farthest) = (random.choice([8, 16, 64]).unwrap(), random.choice([8, 100, 100_000]).unwrap());
        let (nearest, rare) = (random.choice([1, longest]).unwrap(), random.choice([5, 2000]).unwrap());
        for _ in 0..random.choice([1, 3, 40, 2500]).unwrap() {
            let (is_rare, offset) = (random.u32(..rare) == 0, random.usize(nearest..=farthest.max(nearest)).min(len));
            let bytes = if len == 0 || random.bool() {
                let bytes = if is_rare { random.usize(61..256) } else { random.usize(1..=longest.min(60) / 4) };
                tags.extend(if is_rare { vec![60 << 2, bytes as u8 - 1] } else { vec![(bytes as u8 - 1) << 2] });
                tags.extend((0..bytes).map(|_| random.u8(..)));
                bytes
            } else {
                let bytes = random.usize(1..=longest);
                let (tag, offset_bytes) = match bytes {
                    _ if is_rare || offset > 0xFFFF => ((bytes - 1) << 2 | 3, 4),
                    4..=11 if offset < 2048 => (offset >> 8 << 5 | (bytes - 4) << 2 | 1, 1),
                    _ => ((bytes - 1) << 2 | 2, 2),
                };
                tags.push(tag as u8);
                tags.extend(&offset.to_le_bytes()[..offset_bytes]);
                bytes
            };
            len += bytes;
        }
        [&[len as u8 | 0x80, (len >> 7) as u8 | 0x80, (len >> 14) as u8], &tags[..]].concat()
    }

    #[test]
    fn the_decoder_agrees_with_snap_on_valid_and_damaged_streams() {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..600u64 {
            let sorted: Vec<u8> = (0..round * 4).flat_map(|key| (key * round + (1 << 20)).to_le_bytes()).collect();
            let is_sorted = round % 5 == 1;
            let mut stream = if is_sorted {
                snap::raw::Encoder::new().compress_vec(&sorted).unwrap()
            } else {
                random_stream(&mut random)
            };
            let at = random.usize(3..stream.len());
            match round % 4 {
                0 => stream[at] = random.u8(..),
                1 if random.bool() => stream.truncate(at),
                _ => {}
            }
            let is_valid = crate::storage::parquet::checks::snappy(&stream);
            assert!(is_valid || round % 4 < 2, "round {round}");
        }
    }
}
