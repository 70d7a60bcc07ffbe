//! Decodes plain-encoded values. Integers come out in the narrowest width that holds them, and byte strings as views
//! into the page.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal256Array, Time64NanosecondArray};
use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowPrimitiveType, Float16Type, i256};

use super::damaged;
use super::hybrid::{Hybrid, Wanted};
use super::layout::Layout;
use super::padded::{Padded, bytes_at, u32_at};
use crate::error::{Result, error};
use crate::vector::simd::{self, simd};
use crate::vector::{INLINE_BYTES, Interval, Texts, Values, View, from_arrow};

type Half = <Float16Type as ArrowPrimitiveType>::Native;

const JULIAN_DAY_OF_1970: i64 = 2_440_588;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// A reader that only moves forward.
#[derive(Clone)]
pub struct Plain {
    data: Padded,
    layout: Layout,
    /// The number and the offset of the next byte string.
    next: (usize, usize),
}

fn too_short() -> crate::Error {
    damaged("a page has fewer values than its header says")
}

impl Plain {
    pub fn new(data: Padded, layout: Layout) -> Self {
        Self { data, layout, next: (0, 0) }
    }

    /// At least one value is wanted.
    pub fn read(&mut self, wanted: &Wanted) -> Result<Values> {
        let bytes = self.layout.value_bytes().unwrap_or(0);
        if wanted.span().end.saturating_mul(bytes) > self.data.len() {
            return Err(too_short());
        }
        let data = self.data.with_padding();
        Ok(match self.layout {
            Layout::Null => return Err(damaged("a column of NULLs holds values")),
            Layout::Boolean => Hybrid::packed(self.data.clone(), 1).read_booleans(wanted)?.into(),
            Layout::Int32 => fixed(data, wanted, i32::from_le_bytes).into(),
            Layout::Int64 => narrowed(data, wanted),
            Layout::UInt32 => Values::narrowest(fixed(data, wanted, |raw| i64::from(u32::from_le_bytes(raw)))),
            Layout::UInt64 => Values::narrowest(fixed(data, wanted, |raw| i128::from(u64::from_le_bytes(raw)))),
            Layout::Millis32 => fixed(data, wanted, |raw| i64::from(i32::from_le_bytes(raw)) * 1000).into(),
            Layout::Millis64 => micros(fixed(data, wanted, |raw| i128::from(i64::from_le_bytes(raw)) * 1000))?,
            Layout::Nanos => converted(Arc::new(Time64NanosecondArray::from(fixed(data, wanted, i64::from_le_bytes))))?,
            Layout::Int96 => fixed(data, wanted, int96_micros).into(),
            Layout::Half => Values::floats(fixed(data, wanted, |raw| Half::from_le_bytes(raw).into())),
            Layout::Float => Values::floats(fixed(data, wanted, |raw| f32::from_le_bytes(raw).into())),
            Layout::Double => Values::floats(fixed(data, wanted, f64::from_le_bytes)),
            Layout::Interval => fixed(data, wanted, interval).into(),
            Layout::Decimal(..=8) => {
                let decode = |at| i64::from_be_bytes(bytes_at(data, at)) >> (64 - 8 * bytes);
                Values::narrowest(strided(bytes, wanted, decode))
            }
            Layout::Decimal(_) => {
                let decode = |at| i128::from_be_bytes(bytes_at(data, at)) >> (128 - 8 * bytes);
                Values::narrowest(strided(bytes, wanted, decode))
            }
            Layout::LongDecimal { bytes: Some(_), precision, scale } => {
                long_decimals(strided(bytes, wanted, |at| &data[at..at + bytes]), precision, scale)?
            }
            Layout::LongDecimal { precision, scale, .. } => {
                long_decimals(self.byte_strings(wanted, false)?.iter(), precision, scale)?
            }
            Layout::FixedBytes(_) => {
                self.texts(strided(bytes, wanted, |at| u128::of(&data[at..at + bytes], 0, at as u32))).into()
            }
            Layout::Bytes { is_text } => self.byte_strings(wanted, is_text)?.into(),
        })
    }

    fn texts(&self, views: Vec<u128>) -> Texts {
        Texts { views: views.into(), heaps: [Buffer::from(self.data.to_bytes())].into() }
    }

    /// The offset that lies `count` byte strings after `offset`.
    #[inline(always)]
    fn skip(&self, mut offset: usize, count: usize) -> Result<usize> {
        for _ in 0..count {
            offset += 4 + u32_at(self.data.with_padding(), offset) as usize;
            if offset > self.data.len() {
                return Err(too_short());
            }
        }
        Ok(offset)
    }

    fn byte_strings(&mut self, wanted: &Wanted, is_text: bool) -> Result<Texts> {
        let (span, data) = (wanted.span(), self.data.with_padding());
        if span.end > self.data.len() / 4 {
            return Err(too_short());
        }
        let first = self.skip(self.next.1, span.start - self.next.0)?;
        let (mut views, mut offset, mut length_bits) = (vec![0; wanted.len()], first, 0);
        match *wanted {
            Wanted::Run(_) => {
                for view in &mut views {
                    (*view, offset) = (view_at(data, offset), self.skip(offset, 1)?);
                    length_bits |= view.length();
                }
            }
            Wanted::Picked { places, .. } => {
                let mut next = places[0];
                for (view, &place) in views.iter_mut().zip(places) {
                    offset = self.skip(offset, (place - next) as usize)?;
                    (*view, offset, next) = (view_at(data, offset), self.skip(offset, 1)?, place + 1);
                    length_bits |= view.length() | usize::from(data[offset]);
                }
            }
        }
        self.next = (span.end, offset);
        let texts = self.texts(views);
        // Lengths below 128 are ASCII, so they cannot complete a character: a value between two such lengths is valid if
        // the whole is.
        let is_utf8 = |bytes| simdutf8::basic::from_utf8(bytes).is_ok();
        let is_dense = length_bits < 128 && wanted.len() * 16 > span.len();
        if is_text && !(is_dense && is_utf8(&self.data[first..offset])) && !texts.iter().all(is_utf8) {
            return Err(damaged("a text is not valid UTF-8"));
        }
        Ok(texts)
    }
}

/// The view of the byte string whose length is at `offset`. A length and what follows it are nearly a view already.
#[inline(always)]
fn view_at(data: &[u8], offset: usize) -> u128 {
    const KEPT_BITS: [u128; INLINE_BYTES + 2] = {
        let mut masks = [u64::MAX as u128; INLINE_BYTES + 2];
        let mut len = 0;
        while len <= INLINE_BYTES {
            masks[len] = u128::MAX >> (8 * (INLINE_BYTES - len));
            len += 1;
        }
        masks
    };
    let raw = u128::from_le_bytes(bytes_at(data, offset));
    let place = std::hint::select_unpredictable(raw.is_inline(), 0, offset as u32 + 4);
    raw & KEPT_BITS[raw.length().min(INLINE_BYTES + 1)] | u128::from(place) << 96
}

/// Converts each wanted value of `N` bytes.
#[inline(always)]
fn fixed<const N: usize, T: Copy>(data: &[u8], wanted: &Wanted, mut convert: impl FnMut([u8; N]) -> T) -> Vec<T> {
    let values = data.as_chunks::<N>().0;
    match *wanted {
        Wanted::Run(ref run) => simd!(simd::collect(values[run.clone()].iter().map(|&raw| convert(raw)))),
        Wanted::Picked { places, shift } => {
            simd::collect(places.iter().map(|place| convert(values[place.wrapping_add(shift) as usize])))
        }
    }
}

/// Decodes the value at the offset of each wanted one.
#[inline(always)]
fn strided<T: Copy>(stride: usize, wanted: &Wanted, decode: impl Fn(usize) -> T) -> Vec<T> {
    simd!(match *wanted {
        Wanted::Run(ref run) => simd::collect(run.clone().map(|index| decode(index * stride))),
        Wanted::Picked { places, shift } => {
            simd::collect(places.iter().map(|place| decode(place.wrapping_add(shift) as usize * stride)))
        }
    })
}

/// Eight-byte integers, in four bytes if all fit.
fn narrowed(data: &[u8], wanted: &Wanted) -> Values {
    let Wanted::Run(run) = wanted else { return Values::narrowest(fixed(data, wanted, i64::from_le_bytes)) };
    let values = &data.as_chunks::<8>().0[run.clone()];
    if i32::try_from(i64::from_le_bytes(values[0])).is_ok() {
        let (narrow, high_bits) = simd!({
            let mut high_bits = 0;
            let narrow = simd::collect(values.iter().map(|&raw| {
                high_bits |= u64::from_le_bytes(raw).wrapping_add(1 << 31);
                i64::from_le_bytes(raw) as i32
            }));
            (narrow, high_bits >> 32)
        });
        if high_bits == 0 {
            return narrow.into();
        }
    }
    fixed(data, wanted, i64::from_le_bytes).into()
}

fn converted(array: ArrayRef) -> Result<Values> {
    Ok(from_arrow(&array)?.flat().values.clone())
}

fn long_decimals<'a>(stored: impl IntoIterator<Item = &'a [u8]>, precision: u8, scale: i8) -> Result<Values> {
    let widened = stored.into_iter().map(|bytes| {
        let mut wide = [if bytes.first() >= Some(&0x80) { 0xFF } else { 0 }; 32];
        let start = wide.len().checked_sub(bytes.len()).ok_or_else(|| damaged("a decimal has more than 32 bytes"))?;
        wide[start..].copy_from_slice(bytes);
        Ok(i256::from_be_bytes(wide))
    });
    let decimals = Decimal256Array::from(widened.collect::<Result<Vec<_>>>()?);
    converted(Arc::new(decimals.with_precision_and_scale(precision, scale)?))
}

fn micros(wide: Vec<i128>) -> Result<Values> {
    match Values::narrowest(wide) {
        Values::I128(_) => Err(error!(Format, "a timestamp is out of range")),
        values => Ok(values),
    }
}

/// Wraps as Spark does, which wrote the far ends of its range that way.
fn int96_micros(raw: [u8; 12]) -> i64 {
    let days = i64::from(u32_at(&raw, 8) as i32) - JULIAN_DAY_OF_1970;
    days.wrapping_mul(MICROS_PER_DAY).wrapping_add(i64::from_le_bytes(bytes_at(&raw, 0)) / 1000)
}

fn interval(raw: [u8; 12]) -> i128 {
    let micros = i64::from(u32_at(&raw, 8)) * 1000;
    Interval { months: u32_at(&raw, 0) as i32, days: u32_at(&raw, 4) as i32, micros }.pack()
}
