//! Decodes Parquet's hybrid of repeated and bit-packed runs, which holds dictionary codes, levels and booleans.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

use super::damaged;
use super::padded::{Padded, bytes_at, u32_at, varint};
use crate::error::Result;
use crate::storage::bit_packing::{self, DENSE, OUTPUT_SLACK, Unpacker};
use crate::vector::gather;
use crate::vector::simd::{self, simd};

/// Some of the values of a page, by their numbers in it.
#[derive(Clone)]
pub enum Wanted<'a> {
    Run(Range<usize>),
    /// Each of these ascending places, plus `shift` with wrapping.
    Picked {
        places: &'a [u32],
        shift: u32,
    },
}

impl Wanted<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Picked { places, .. } => places.len(),
        }
    }

    /// From the first wanted value to past the last. There is at least one.
    pub fn span(&self) -> Range<usize> {
        match self {
            Self::Run(run) => run.clone(),
            Self::Picked { places, shift } => {
                places[0].wrapping_add(*shift) as usize..places[places.len() - 1].wrapping_add(*shift) as usize + 1
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// The numbers start at this byte.
    Packed(usize),
}

/// A reader that only moves forward.
#[derive(Clone)]
pub struct Hybrid {
    data: Padded,
    unpacker: Unpacker,
    cursor: Cursor,
}

/// The current run, the numbers of its values, and where the next one starts.
#[derive(Clone)]
struct Cursor {
    run: Run,
    values: Range<usize>,
    next_offset: usize,
}

impl Cursor {
    /// Moves to the run that holds value number `index`.
    #[inline(always)]
    fn seek(&mut self, index: usize, data: &[u8], padded: &[u8], width: usize) -> Result<()> {
        while index >= self.values.end {
            let header = varint(data, &mut self.next_offset).and_then(|header| u32::try_from(header).ok());
            let header = header.ok_or_else(|| damaged("a page has fewer values than its header says"))? as usize;
            let (start, left) = (self.next_offset, data.len() - self.next_offset);
            let count = if header & 1 == 1 {
                let bytes = header / 2 * width;
                (self.run, self.next_offset) = (Run::Packed(start), start + bytes);
                // Some writers leave out the unused end of the last run.
                if bytes <= left { header / 2 * 8 } else { left * 8 / width }
            } else {
                let bytes = width.div_ceil(8);
                let value = (u64::from(u32_at(padded, start)) & ((1 << (8 * bytes)) - 1)) as u32;
                (self.run, self.next_offset) = (Run::Repeated(value), start + bytes);
                if bytes <= left { header / 2 } else { 0 }
            };
            self.values = self.values.end..self.values.end + count;
        }
        Ok(())
    }
}

impl Hybrid {
    pub fn new(data: Padded, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(damaged(format_args!("dictionary codes are {width} bits wide")));
        }
        let cursor = Cursor { run: Run::Repeated(0), values: 0..0, next_offset: 0 };
        Ok(Self { data, unpacker: Unpacker::new(width.into()), cursor })
    }

    /// Numbers of at least one bit with no run header, as plain booleans are.
    pub fn packed(data: Padded, width: u8) -> Self {
        let values = 0..data.len() * 8 / usize::from(width);
        let cursor = Cursor { run: Run::Packed(0), values, next_offset: data.len() };
        Self { data, unpacker: Unpacker::new(width.into()), cursor }
    }

    /// At least one value is wanted.
    pub fn read(&mut self, wanted: &Wanted) -> Result<Vec<u32>> {
        let span = wanted.span();
        match *wanted {
            Wanted::Picked { places, shift } if places.len() * DENSE < span.len() => {
                simd!(self.read_picked(places, shift))
            }
            Wanted::Picked { places, .. } => {
                let first = places[0];
                let indexes = simd!(simd::collect(places.iter().map(move |place| place - first)));
                Ok(gather::take_numbers(&self.read(&Wanted::Run(span))?, &indexes))
            }
            Wanted::Run(_) => simd!(self.read_run(span)),
        }
    }

    pub fn read_booleans(&mut self, wanted: &Wanted) -> Result<Vec<i32>> {
        Ok(self.read(wanted)?.into_iter().map(|bit| i32::from(bit != 0)).collect())
    }

    #[inline(always)]
    fn read_run(&mut self, mut run: Range<usize>) -> Result<Vec<u32>> {
        let (data, padded, unpacker) = (&*self.data, self.data.with_padding(), self.unpacker);
        let (mut cursor, mut out) = (self.cursor.clone(), Vec::with_capacity(run.len() + OUTPUT_SLACK));
        while !run.is_empty() {
            cursor.seek(run.start, data, padded, unpacker.width())?;
            let count = cursor.values.end.min(run.end) - run.start;
            match cursor.run {
                Run::Repeated(value) => bit_packing::repeat(value, count, &mut out),
                Run::Packed(start) => unpacker.run(&padded[start..], run.start - cursor.values.start, count, &mut out),
            }
            run.start += count;
        }
        self.cursor = cursor;
        Ok(out)
    }

    #[inline(always)]
    fn read_picked(&mut self, mut places: &[u32], shift: u32) -> Result<Vec<u32>> {
        let (data, padded, unpacker) = (&*self.data, self.data.with_padding(), self.unpacker);
        let (mut cursor, mut out) = (self.cursor.clone(), Vec::with_capacity(places.len() + OUTPUT_SLACK));
        while let Some(first) = places.first() {
            cursor.seek(first.wrapping_add(shift) as usize, data, padded, unpacker.width())?;
            let (len, shift) = (cursor.values.len(), shift.wrapping_sub(cursor.values.start as u32));
            let count = match cursor.run {
                Run::Repeated(value) => {
                    let count = places.iter().take_while(|place| (place.wrapping_add(shift) as usize) < len).count();
                    bit_packing::repeat(value, count, &mut out);
                    count
                }
                Run::Packed(start) => unpacker.pick(&padded[start..], len, places, shift, &mut out),
            };
            places = &places[count..];
        }
        self.cursor = cursor;
        Ok(out)
    }

    /// The first `rows` levels of one bit each, as a validity; `None` if they are one run of ones.
    pub fn into_validity(self, rows: usize) -> Result<Option<BooleanBuffer>> {
        /// So many bits fit a word beside the unfinished byte before them.
        const STEP: usize = 56;
        let (data, padded, mut cursor) = (&*self.data, self.data.with_padding(), self.cursor);
        if rows > 0 {
            cursor.seek(0, data, padded, 1)?;
        }
        if matches!(cursor.run, Run::Repeated(1)) && cursor.values.end >= rows {
            return Ok(None);
        }
        let (mut valid, mut done, mut word) = (vec![0u8; rows / 8 + 8], 0, 0u64);
        while done < rows {
            cursor.seek(done, data, padded, 1)?;
            let bits = match cursor.run {
                Run::Repeated(level @ 0..=1) => u64::from(level).wrapping_neg(),
                Run::Repeated(_) => return Err(damaged("a definition level is too large")),
                Run::Packed(start) => u64::from_le_bytes(bytes_at(padded, start + (done - cursor.values.start) / 8)),
            };
            let count = STEP.min(cursor.values.end.min(rows) - done);
            word |= (bits & ((1 << count) - 1)) << (done % 8);
            valid[done / 8..][..8].copy_from_slice(&word.to_le_bytes());
            (word, done) = (word >> ((done % 8 + count) & !7), done + count);
        }
        Ok(Some(BooleanBuffer::new(valid.into(), 0, rows)))
    }
}
