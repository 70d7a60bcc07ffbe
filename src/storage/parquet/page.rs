//! A data page of a flat column, ready to give the values of any rows after those that it gave last.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use parquet::basic::Encoding;

use super::damaged;
use super::header::{PageHeader, PageKind};
use super::hybrid::{Hybrid, Wanted};
use super::layout::Layout;
use super::padded::Padded;
use super::plain::Plain;
use super::source::Body;
use crate::error::Result;
use crate::runtime::{Memory, Reservation};
use crate::vector::simd::simd;
use crate::vector::{Flat, Values, gather, mask};

#[derive(Clone)]
enum Decoder {
    Codes(Hybrid),
    Booleans(Hybrid),
    Plain(Plain),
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
        let rows = header.values as usize;
        let (levels, values) = match header.kind {
            _ if !is_optional => (None, body.values),
            PageKind::DataV1 { definition: Encoding::RLE, .. } => {
                let (levels, values) = body.values.split_prefixed()?;
                (Some(Hybrid::new(levels, 1)?), values)
            }
            // The old bit-packed encoding starts with the most significant bit.
            PageKind::DataV1 { .. } => {
                let (levels, values) = body.values.split(rows.div_ceil(8))?;
                let reversed: Vec<u8> = levels.iter().map(|byte| byte.reverse_bits()).collect();
                (Some(Hybrid::bits(Padded::copy_of(&reversed))), values)
            }
            PageKind::DataV2 { repetition_bytes, .. } => {
                (Some(Hybrid::new(body.levels.split(repetition_bytes as usize)?.1, 1)?), body.values)
            }
            _ => unreachable!("the page holds data"),
        };
        let validity = levels.map(|levels| Validity::decode(levels, rows, memory)).transpose()?.flatten();
        let decoder = match header.encoding {
            // A page of NULLs may be empty, whatever its encoding.
            _ if values.is_empty() => Decoder::Plain(Plain::new(values, layout)),
            _ if header.holds_codes() => Decoder::Codes(Hybrid::new(values.split(1)?.1, values[0])?),
            Encoding::PLAIN => Decoder::Plain(Plain::new(values, layout)),
            Encoding::RLE if layout == Layout::Boolean => {
                Decoder::Booleans(Hybrid::new(values.split_prefixed()?.0, 1)?)
            }
            other => return Err(damaged(format_args!("a page is encoded as {other}, which the footer does not list"))),
        };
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
        let valid = valid.filter(|_| wanted.len() < rows.len());
        let values: Values = match &mut self.decoder {
            _ if wanted.len() == 0 => return Ok(Decoded::Nulls),
            Decoder::Codes(codes) => return Ok(Decoded::Codes(codes.read(&wanted)?, valid)),
            Decoder::Booleans(bits) => bits.read_booleans(&wanted)?.into(),
            Decoder::Plain(plain) => plain.read(&wanted)?,
        };
        let Some(valid) = valid else { return Ok(Decoded::Values(values.into())) };
        let spaced = Flat::from(values).take(&gather::expand(&(0..wanted.len() as u32).collect::<Vec<_>>(), &valid, 0));
        Ok(Decoded::Values(Flat::new(spaced.values, Some(NullBuffer::new(valid)))))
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
