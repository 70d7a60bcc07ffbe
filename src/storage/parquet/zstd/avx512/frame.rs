//! Takes a frame apart into its literals and its sequences (RFC 8878, section 3.1.1).

use std::ops::Range;

use super::tables::{Distribution, FIELDS};

const MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
const BLOCK_BYTES: usize = 128 << 10;
const COMPRESSED: usize = 2;

pub struct Block {
    /// Where it lies in the frame, with its header but without its sequences.
    literals_section: Range<usize>,
    pub literals: usize,
    pub sequences: Option<Sequences>,
}

impl Block {
    pub fn sequence_count(&self) -> usize {
        self.sequences.as_ref().map_or(0, |sequences| sequences.count)
    }
}

pub struct Sequences {
    pub count: usize,
    pub distributions: [Distribution; 3],
    /// Where their bits lie in the frame.
    pub bytes: Range<usize>,
}

/// The little-endian number in the first `len` bytes, which are taken off.
fn number(bytes: &mut &[u8], len: usize) -> Option<usize> {
    Some(bytes.split_off(..len)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

/// The blocks of a sole frame of `len` bytes that has no dictionary and no checksum.
pub fn blocks(frame: &[u8], len: usize) -> Option<Vec<Block>> {
    let rest = &mut frame.strip_prefix(&MAGIC)?;
    let flags = number(rest, 1).filter(|flags| flags & 0b1111 == 0)?;
    let is_single = flags >> 5 & 1;
    number(rest, 1 - is_single)?;
    let size_bytes = [is_single, 2, 4, 8][flags >> 6];
    let size = number(rest, size_bytes)? + if size_bytes == 2 { 256 } else { 0 };
    (size_bytes == 0 || size == len).then_some(())?;
    let (mut blocks, mut distributions) = (Vec::new(), None);
    // Blocks are seldom small, and this bounds the list.
    while blocks.len() <= len / 1024 {
        let (start, header) = (frame.len() - rest.len(), number(rest, 3)?);
        let (kind, size) = (header >> 1 & 3, Some(header >> 3).filter(|&size| size <= BLOCK_BYTES)?);
        let mut body = rest.split_off(..[size, 1, size].get(kind).copied()?)?;
        let end = frame.len() - rest.len();
        blocks.push(if kind == COMPRESSED {
            let literals = skip_literals(&mut body)?;
            let literals_section = start..end - body.len();
            Block { literals_section, literals, sequences: sequences(body, end, &mut distributions)? }
        } else {
            Block { literals_section: start..end, literals: size, sequences: None }
        });
        if header & 1 == 1 {
            return rest.is_empty().then_some(blocks);
        }
    }
    None
}

/// Takes the literals off the front of a block, and says how many they are.
fn skip_literals(body: &mut &[u8]) -> Option<usize> {
    let (kind, format) = (body.first()? & 3, usize::from(body[0] >> 2 & 3));
    let (count, stored) = if kind < 2 {
        let count = number(body, [1, 2, 1, 3][format])? >> (3 + format % 2);
        (count, if kind == 0 { count } else { 1 })
    } else {
        let (sizes, bits) = (number(body, [3, 3, 4, 5][format])? >> 4, [10, 10, 14, 18][format]);
        (sizes & ((1 << bits) - 1), sizes >> bits)
    };
    body.split_off(..stored).map(|_| count)
}

/// The sequences in the last part of a block that ends at `end`, if it has any.
fn sequences(mut body: &[u8], end: usize, last: &mut Option<[Distribution; 3]>) -> Option<Option<Sequences>> {
    let count = match number(&mut body, 1)? {
        few @ ..128 => few,
        255 => number(&mut body, 2)? + 0x7F00,
        high => ((high - 128) << 8) + number(&mut body, 1)?,
    };
    if count == 0 {
        return body.is_empty().then_some(None);
    }
    let modes = number(&mut body, 1).filter(|modes| modes & 3 == 0 && count <= BLOCK_BYTES / 3)? as u8;
    let mut read = |field: usize| {
        FIELDS[field].distribution(modes >> (6 - 2 * field) & 3, &mut body, last.as_ref().map(|last| &last[field]))
    };
    let distributions = [read(0)?, read(1)?, read(2)?];
    *last = Some(distributions.clone());
    Some(Some(Sequences { count, distributions, bytes: end - body.len()..end }))
}

/// A frame that holds the same blocks without their sequences, and so decompresses to their literals.
pub fn of_literals(frame: &[u8], blocks: &[Block]) -> Vec<u8> {
    /// No size and no checksum, and a window of one block.
    const HEADER: [u8; 2] = [0, 7 << 3];
    let mut bare = Vec::with_capacity(blocks.iter().map(|block| block.literals_section.len() + 1).sum::<usize>() + 6);
    bare.extend(MAGIC.iter().chain(&HEADER));
    for block in blocks {
        let section = &frame[block.literals_section.clone()];
        if usize::from(section[0] >> 1 & 3) == COMPRESSED {
            let header = (section.len() - 2) << 3 | usize::from(section[0] & 7);
            bare.extend_from_slice(&header.to_le_bytes()[..3]);
            bare.extend_from_slice(&section[3..]);
            bare.push(0);
        } else {
            bare.extend_from_slice(section);
        }
    }
    bare
}
