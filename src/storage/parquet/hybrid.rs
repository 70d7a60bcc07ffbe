//! Decodes Parquet's hybrid of repeated and bit-packed runs, which holds dictionary codes, levels and booleans.

use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;

use super::damaged;
use super::padded::{Padded, u32_at, varint};
use super::unpack::Unpacker;
use crate::error::Result;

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
    /// The current run, the numbers of its values, and where the next one starts.
    run: Run,
    values: Range<usize>,
    next_offset: usize,
}

impl Hybrid {
    pub fn new(data: Padded, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(damaged(format_args!("dictionary codes are {width} bits wide")));
        }
        Ok(Self { data, unpacker: Unpacker::new(width.into()), run: Run::Repeated(0), values: 0..0, next_offset: 0 })
    }

    /// Bits with no run header, as plain booleans are.
    pub fn bits(data: Padded) -> Self {
        Self {
            unpacker: Unpacker::new(1),
            run: Run::Packed(0),
            values: 0..data.len() * 8,
            next_offset: data.len(),
            data,
        }
    }

    /// Moves to the run that holds value number `index`.
    #[inline(always)]
    fn seek(&mut self, index: usize) -> Result<()> {
        let width = self.unpacker.width();
        while index >= self.values.end {
            let header = varint(&self.data, &mut self.next_offset).and_then(|header| u32::try_from(header).ok());
            let header = header.ok_or_else(|| damaged("a page has fewer values than its header says"))? as usize;
            let (start, left) = (self.next_offset, self.data.len() - self.next_offset);
            let count = if header & 1 == 1 {
                let bytes = header / 2 * width;
                (self.run, self.next_offset) = (Run::Packed(start), start + bytes);
                // Some writers leave out the unused end of the last run.
                if bytes <= left { header / 2 * 8 } else { left * 8 / width }
            } else {
                let bytes = width.div_ceil(8);
                let value = u64::from(u32_at(self.data.with_padding(), start)) & ((1 << (8 * bytes)) - 1);
                (self.run, self.next_offset) = (Run::Repeated(value as u32), start + bytes);
                if bytes <= left { header / 2 } else { 0 }
            };
            self.values = self.values.end..self.values.end + count;
        }
        Ok(())
    }

    pub fn read(&mut self, wanted: &Wanted) -> Result<Vec<u32>> {
        // The kernels store whole registers, and one more number may stand for NULL.
        let mut out = Vec::with_capacity(wanted.len() + 17);
        match *wanted {
            Wanted::Run(ref run) => self.read_run(run.clone(), &mut out)?,
            Wanted::Picked { places, shift } => self.read_picked(places, shift, &mut out)?,
        }
        Ok(out)
    }

    pub fn read_booleans(&mut self, wanted: &Wanted) -> Result<Vec<i32>> {
        Ok(self.read(wanted)?.into_iter().map(|bit| i32::from(bit != 0)).collect())
    }

    fn read_run(&mut self, mut run: Range<usize>, out: &mut Vec<u32>) -> Result<()> {
        while !run.is_empty() {
            self.seek(run.start)?;
            let count = self.values.end.min(run.end) - run.start;
            match self.run {
                Run::Repeated(value) => out.resize(out.len() + count, value),
                Run::Packed(start) => {
                    self.unpacker.run(&self.data.with_padding()[start..], run.start - self.values.start, count, out);
                }
            }
            run.start += count;
        }
        Ok(())
    }

    fn read_picked(&mut self, mut places: &[u32], shift: u32, out: &mut Vec<u32>) -> Result<()> {
        while let Some(first) = places.first() {
            self.seek(first.wrapping_add(shift) as usize)?;
            let count = match self.run {
                Run::Repeated(value) => {
                    let near = &places[..places.len().min(self.values.len())];
                    let count = near.partition_point(|place| (place.wrapping_add(shift) as usize) < self.values.end);
                    out.resize(out.len() + count, value);
                    count
                }
                Run::Packed(start) => {
                    let shift = shift.wrapping_sub(self.values.start as u32);
                    self.unpacker.pick(&self.data.with_padding()[start..], self.values.len(), places, shift, out)
                }
            };
            places = &places[count..];
        }
        Ok(())
    }

    /// The first `rows` levels of one bit each, as a validity; `None` if they are one run of ones.
    pub fn into_validity(mut self, rows: usize) -> Result<Option<BooleanBuffer>> {
        let mut valid = BooleanBufferBuilder::new(0);
        while valid.len() < rows {
            self.seek(valid.len())?;
            let count = self.values.end.min(rows) - valid.len();
            match self.run {
                Run::Repeated(1) if count == rows => return Ok(None),
                Run::Repeated(level @ 0..=1) => valid.append_n(count, level == 1),
                Run::Repeated(_) => return Err(damaged("a definition level is too large")),
                Run::Packed(start) => valid.append_packed_range(0..count, &self.data[start..]),
            }
        }
        Ok(Some(valid.finish()))
    }
}
