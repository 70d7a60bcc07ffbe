//! The parts of a data page, and the page of a flat column, ready to give the values of any rows after those that it
//! gave last.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use parquet::basic::Encoding;

use super::expand;
use super::header::{PageHeader, PageKind};
use super::hybrid::{Hybrid, Wanted};
use super::layout::Layout;
use super::padded::Padded;
use super::plain::Plain;
use super::schema::Levels;
use super::source::Body;
use crate::error::Result;
use crate::runtime::{Memory, Reservation};
use crate::vector::simd::simd;
use crate::vector::{Flat, gather, mask};

/// The repetition and the definition levels of a data page, if it has any, and its values.
pub fn split_levels(
    header: &PageHeader,
    body: Body,
    most: Levels,
    memory: &Memory,
) -> Result<([Option<Hybrid>; 2], Padded)> {
    let widths = [most.repetition, most.definition].map(|most| (u32::BITS - most.leading_zeros()) as u8);
    let (mut levels, mut rest) = ([None, None], body.values);
    for (kind, width) in widths.into_iter().enumerate().filter(|&(_, width)| width > 0) {
        let stored;
        levels[kind] = Some(match header.kind {
            PageKind::DataV2 { repetition_bytes, .. } => {
                Hybrid::new(<[Padded; 2]>::from(body.levels.split(repetition_bytes as usize)?)[kind].clone(), width)?
            }
            PageKind::DataV1 { repetition, definition } if [repetition, definition][kind] == Encoding::RLE => {
                (stored, rest) = rest.split_prefixed()?;
                Hybrid::new(stored, width)?
            }
            _ => {
                (stored, rest) = rest.split((header.values as usize * usize::from(width)).div_ceil(8))?;
                Hybrid::packed(low_bits_first(&stored, width.into(), memory)?, width)
            }
        });
    }
    Ok((levels, rest))
}

/// The old bit-packed encoding starts each byte, and each number, with its most significant bit.
fn low_bits_first(packed: &[u8], width: usize, memory: &Memory) -> Result<Padded> {
    Padded::filled(memory, packed.len(), |out| {
        out.fill(0);
        for bit in 0..packed.len() * 8 {
            let to = bit - bit % width + (width - 1 - bit % width);
            out[to / 8] |= (packed[bit / 8] >> (7 - bit % 8) & 1) << (to % 8);
        }
        Ok(())
    })
}

/// Reads the values of a page, without its NULLs.
#[derive(Clone)]
pub enum Decoder {
    Nulls,
    Codes(Hybrid),
    Booleans(Hybrid),
    Plain(Plain),
}

impl Decoder {
    pub fn new(header: &PageHeader, values: Padded, layout: Layout, memory: &Memory) -> Result<Self> {
        Ok(match header.encoding {
            _ if layout == Layout::Null => Self::Nulls,
            // A page of NULLs may be empty, whatever its encoding.
            _ if values.is_empty() => Self::Plain(Plain::new(values, layout)),
            _ if header.holds_codes() => Self::Codes(Hybrid::new(values.split(1)?.1, values[0])?),
            Encoding::RLE if layout == Layout::Boolean => Self::Booleans(Hybrid::new(values.split_prefixed()?.0, 1)?),
            other => Self::Plain(Plain::new(
                expand::to_plain(other, values, layout, header.values as usize, memory)?,
                layout,
            )),
        })
    }

    pub fn read(&mut self, wanted: &Wanted) -> Result<Decoded> {
        Ok(match self {
            _ if wanted.len() == 0 => Decoded::Nulls,
            Self::Nulls => Decoded::Nulls,
            Self::Codes(codes) => Decoded::Codes(codes.read(wanted)?, None),
            Self::Booleans(bits) => Decoded::Values(bits.read_booleans(wanted)?.into()),
            Self::Plain(plain) => Decoded::Values(plain.read(wanted)?.into()),
        })
    }
}

/// Spreads at least one value over the places that are valid.
pub fn spaced(values: &Flat, valid: BooleanBuffer) -> Flat {
    let spaced = values.take(&gather::expand(&(0..values.len() as u32).collect::<Vec<_>>(), &valid, 0));
    Flat::new(spaced.values, NullBuffer::union(spaced.nulls.as_ref(), Some(&NullBuffer::new(valid))))
}

/// A clone reads on by itself, from the same buffers.
#[derive(Clone)]
pub struct Page {
    /// `None` if no row is NULL.
    validity: Option<Arc<Validity>>,
    decoder: Decoder,
}

/// What a page holds for some rows.
pub enum Decoded {
    /// The codes of the rows that are not NULL, and which rows those are.
    Codes(Vec<u32>, Option<BooleanBuffer>),
    Values(Flat),
    Nulls,
}

impl Page {
    pub fn new(header: &PageHeader, body: Body, layout: Layout, is_optional: bool, memory: &Memory) -> Result<Self> {
        let most = Levels { definition: is_optional.into(), repetition: 0 };
        let (([_, levels], values), rows) = (split_levels(header, body, most, memory)?, header.values as usize);
        let validity = levels.map(|levels| Validity::decode(levels, rows, memory)).transpose()?.flatten();
        let decoder = Decoder::new(header, values, layout, memory)?;
        Ok(Self { validity: validity.map(Arc::new), decoder })
    }

    /// At least one row is wanted.
    pub fn read(&mut self, rows: &Wanted) -> Result<Decoded> {
        let places;
        let (wanted, valid) = match (&self.validity, rows) {
            (None, _) => (rows.clone(), None),
            (Some(validity), Wanted::Run(run)) => {
                (Wanted::Run(validity.values_of(run)), Some(validity.bits().slice(run.start, run.len())))
            }
            (Some(validity), Wanted::Picked { places: rows, shift }) => {
                let valid;
                (places, valid) = validity.pick(rows, *shift);
                (Wanted::Picked { places: &places, shift: 0 }, Some(valid))
            }
        };
        Ok(match (self.decoder.read(&wanted)?, valid.filter(|_| wanted.len() < rows.len())) {
            (Decoded::Codes(codes, _), valid) => Decoded::Codes(codes, valid),
            (Decoded::Values(values), Some(valid)) => Decoded::Values(spaced(&values, valid)),
            (whole, _) => whole,
        })
    }
}

/// Which rows of a page have a value, and so which value each has.
struct Validity {
    /// One word more than the rows need, and the number of values before each word.
    words: Vec<u64>,
    ranks: Vec<u32>,
    bits: Buffer,
    rows: usize,
    _reservation: Reservation,
}

impl Validity {
    fn decode(levels: Hybrid, rows: usize, memory: &Memory) -> Result<Option<Self>> {
        let reservation = memory.reserve("Parquet pages", rows / 3)?;
        let Some(bits) = levels.into_validity(rows)? else { return Ok(None) };
        let words: Vec<u64> = bits.bit_chunks().iter_padded().chain([0]).collect();
        let mut values = 0;
        let ranks = simd!(crate::vector::simd::collect(words.iter().map(|word| {
            values += word.count_ones();
            values - word.count_ones()
        })));
        let validity = Self { words, ranks, bits: bits.into_inner(), rows, _reservation: reservation };
        Ok((values as usize != rows).then_some(validity))
    }

    fn bits(&self) -> BooleanBuffer {
        BooleanBuffer::new(self.bits.clone(), 0, self.rows)
    }

    /// The number of values before `row`.
    #[inline(always)]
    fn rank(&self, row: usize) -> u32 {
        self.ranks[row / 64] + (self.words[row / 64] & !(u64::MAX << (row % 64))).count_ones()
    }

    fn values_of(&self, rows: &Range<usize>) -> Range<usize> {
        self.rank(rows.start) as usize..self.rank(rows.end) as usize
    }

    /// The numbers of the values that these rows have, and which rows have one.
    fn pick(&self, rows: &[u32], shift: u32) -> (Vec<u32>, BooleanBuffer) {
        let (mut places, mut count) = (vec![0; rows.len()], 0);
        let valid = simd!(mask::test(
            rows,
            #[inline(always)]
            |row| {
                let row = row.wrapping_add(shift) as usize;
                let is_valid = self.words[row / 64] >> (row % 64) & 1 != 0;
                places[count] = self.rank(row);
                count += usize::from(is_valid);
                is_valid
            }
        ));
        places.truncate(count);
        (places, valid)
    }
}
