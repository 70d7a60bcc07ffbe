//! The encodings of integers and floats.
//!
//! An integer is a code of a few bits: how many steps it lies above the least of its segment. A float that has few
//! decimal places is such an integer over a power of ten.

use arrow::buffer::{Buffer, ScalarBuffer};

use super::segment::Block;
use crate::storage::bit_packing::{Unpacker, pack};
use crate::storage::windows::Rows;
use crate::vector::simd::{self, simd};
use crate::vector::{Flat, Int, Values, Width, with_ints, with_width};

/// The step is guessed from this many values, and then checked on all. So is the number of decimal places.
const TRIAL_VALUES: usize = 64;
const POWERS_OF_TEN: [f64; 7] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6];

/// Unsigned numbers of one width in bits.
#[derive(Clone, Copy, Debug)]
pub struct Codes {
    start: usize,
    count: usize,
    bits: usize,
}

impl Codes {
    pub fn encode(codes: &[u32], block: &mut Block) -> Self {
        let bits = Unpacker::quick_width(simd!(codes.iter().fold(0, |all, code| all | code)));
        Self { start: block.append(|bytes| pack(codes, bits, bytes)), count: codes.len(), bits }
    }

    pub fn read(self, block: &[u8], rows: &Rows) -> Vec<u32> {
        Unpacker::new(self.bits).read(&block[self.start..], self.count, rows)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Ints {
    /// The narrowest that holds them all.
    width: Width,
    form: IntForm,
}

#[derive(Clone, Copy, Debug)]
enum IntForm {
    Steps { least: i128, step: u64, codes: Codes },
    Plain { start: usize },
}

impl Ints {
    /// `bounds` are those of the values that are not NULL.
    pub fn encode(flat: &Flat, (least, greatest): (i128, i128), block: &mut Block) -> Self {
        let width = Width::holding(least, greatest);
        let distances = u64::try_from(greatest.abs_diff(least)).ok().map(|span| (distances_from(least, flat), span));
        let form = match distances.and_then(|(distances, span)| in_steps(&distances, span)) {
            Some((step, codes)) => IntForm::Steps { least, step, codes: Codes::encode(&codes, block) },
            None => IntForm::Plain { start: with_width!(width, T => block.push(&flat.values.ints::<T>())) },
        };
        Self { width, form }
    }

    pub fn read(&self, block: &Buffer, rows: &Rows) -> Values {
        let (least, step, codes) = match self.form {
            IntForm::Plain { start } => return with_width!(self.width, T => T::wrap(plain(block, start, rows))),
            IntForm::Steps { least, step, codes } => (least, step, codes.read(block, rows)),
        };
        let (mut codes, low_bits) = (codes, (least as u32, step as u32));
        match self.width {
            Width::W32 => {
                if low_bits != (0, 1) {
                    let value = move |code: u32| code.wrapping_mul(low_bits.1).wrapping_add(low_bits.0);
                    simd!(codes.iter_mut().for_each(|code| *code = value(*code)));
                }
                Values::I32(Buffer::from_vec(codes).into())
            }
            Width::W64 => widened::<i64>(&codes, least, step),
            Width::W128 => widened::<i128>(&codes, least, step),
        }
    }
}

fn widened<T: Int>(codes: &[u32], least: i128, step: u64) -> Values {
    let (least, step) = (T::truncate(least), T::truncate(step.into()));
    let value = move |&code: &u32| T::truncate(code.into()).mul_wrapping(step).add_wrapping(least);
    simd!(simd::collect(codes.iter().map(value))).into()
}

fn plain<T: arrow::datatypes::ArrowNativeType>(block: &Buffer, start: usize, rows: &Rows) -> ScalarBuffer<T> {
    let window = ScalarBuffer::new(block.slice(start), rows.window.start, rows.window.len());
    rows.picked.map_or(window.clone(), |picked| crate::vector::gather::take(&window, picked).into())
}

/// How far each value lies above `least`; 0 for NULL.
fn distances_from(least: i128, flat: &Flat) -> Vec<u64> {
    let least = least as i64;
    let mut distances = with_ints!(&flat.values, ints =>
        simd!(simd::collect(ints.iter().map(move |int| int.cast::<i64>().wrapping_sub(least) as u64))));
    flat.nulls.iter().for_each(|valid| (!valid.inner()).set_indices().for_each(|row| distances[row] = 0));
    distances
}

/// A step that divides all `distances`, of which `span` is the greatest, and their quotients if those fit a code.
fn in_steps(distances: &[u64], span: u64) -> Option<(u64, Vec<u32>)> {
    let trial = distances.iter().step_by(distances.len().div_ceil(TRIAL_VALUES));
    let guess = trial.fold(span, |divisor, &distance| common_divisor(divisor, distance)).max(1);
    [guess, 1].into_iter().filter(|step| span / step <= u32::MAX.into()).find_map(|step| {
        // Multiplying by the inverse of the step's odd part divides its multiples, and makes any other number large.
        let (shift, odd) = (step.trailing_zeros(), step >> step.trailing_zeros());
        let inverse = (0..5).fold(odd, |inverse, _| inverse.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(inverse))));
        let quotient = move |distance: &u64| distance.wrapping_mul(inverse).rotate_right(shift);
        let divides = step == 1 || simd!(distances.iter().map(quotient).fold(0, u64::max)) <= span / step;
        divides.then(|| (step, simd!(simd::collect(distances.iter().map(|distance| quotient(distance) as u32)))))
    })
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

#[derive(Clone, Copy, Debug)]
pub enum Floats {
    Decimal { ints: Ints, divisor: f64 },
    Plain { start: usize },
}

impl Floats {
    pub fn encode(flat: &Flat, block: &mut Block) -> Self {
        let mut floats = flat.values.as_floats().to_vec();
        flat.nulls.iter().for_each(|valid| (!valid.inner()).set_indices().for_each(|row| floats[row] = 0.0));
        let trial: Vec<_> = floats.iter().copied().step_by(floats.len().div_ceil(TRIAL_VALUES)).collect();
        let mut likely = POWERS_OF_TEN.into_iter().filter(|&divisor| scaled(&trial, divisor).is_some()).take(2);
        match likely.find_map(|divisor| Some((scaled(&floats, divisor)?, divisor))) {
            Some((ints, divisor)) => {
                let ints = Flat::new(ints, flat.nulls.clone());
                Self::Decimal { ints: Ints::encode(&ints, ints.int_bounds().unwrap_or_default(), block), divisor }
            }
            None => Self::Plain { start: block.push(&floats) },
        }
    }

    pub fn read(&self, block: &Buffer, rows: &Rows) -> Values {
        Values::Float(match *self {
            Self::Plain { start } => plain(block, start, rows),
            Self::Decimal { ints, divisor } => {
                let ints = ints.read(block, rows).ints::<i32>();
                simd!(simd::collect(ints.iter().map(move |&int| f64::from(int) / divisor))).into()
            }
        })
    }
}

/// The integers that give back every bit of `floats` when they are divided, if there are such.
fn scaled(floats: &[f64], divisor: f64) -> Option<Vec<i32>> {
    // Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let ints = simd!(simd::collect(floats.iter().map(move |float| (float * divisor + ROUNDER).to_bits() as i32)));
    let differences =
        floats.iter().zip(&ints).map(|(float, &int)| (f64::from(int) / divisor).to_bits() ^ float.to_bits());
    (simd!(differences.fold(0, |all, difference| all | difference)) == 0).then_some(ints)
}
