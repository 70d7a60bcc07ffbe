//! Quantiles: which places of a sorted group they read, and how they lie between two values.

use arrow::buffer::NullBuffer;

use crate::error::Result;
use crate::expr::{AggregateCall, Quantiles};
use crate::vector::{DataType, Flat, Interval, Lists, Physical, Values, Vector, mask};

const DAY: i128 = 86_400_000_000;
const MONTH: i128 = 30 * DAY;

/// The places that one quantile reads among `count` values in ascending order, of which there are some.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub places: [usize; 2],
    /// How far it lies from the first value to the second.
    share: f64,
}

impl Reading {
    #[inline]
    fn new(quantiles: &Quantiles, fraction: f64, count: usize) -> Self {
        let (places, share) = if quantiles.continuous {
            // Signed conversions are single instructions.
            let exact = (count as i64 - 1) as f64 * fraction;
            let below = exact as i64;
            let share = exact - below as f64;
            ([below as usize, below as usize + usize::from(share > 0.0)], share)
        } else {
            // The fraction was written in decimal, so a product a hair above a whole number stands for that number.
            ([((count as f64 * fraction * (1.0 - 2.0 * f64::EPSILON)).ceil() as usize).max(1) - 1; 2], 0.0)
        };
        Self {
            places: if quantiles.descending { [count - 1 - places[0], count - 1 - places[1]] } else { places },
            share,
        }
    }
}

/// The reading of each fraction, group by group, for groups with these counts of values.
pub fn readings(quantiles: &Quantiles, counts: &[usize]) -> Vec<Reading> {
    let mut readings = Vec::with_capacity(counts.len() * quantiles.fractions.len());
    for &count in counts {
        readings.extend(
            quantiles.fractions.iter().map(|&bits| Reading::new(quantiles, f64::from_bits(bits), count.max(1))),
        );
    }
    readings
}

/// The result of each group. `values` holds the two values of each reading, which are arbitrary for an empty group.
pub fn results(
    call: &AggregateCall,
    quantiles: &Quantiles,
    counts: &[usize],
    readings: &[Reading],
    values: [Vector; 2],
) -> Result<Vector> {
    let [from, to] = values.map(|values| values.flat().values.clone());
    let values = if quantiles.continuous { interpolate(&from, &to, readings, &call.args[0].ty) } else { from };
    let nulls = Some(NullBuffer::new(mask::test(counts, |count| count > 0)));
    if !quantiles.as_list {
        return Ok(Flat::new(values, nulls).into());
    }
    let each = quantiles.fractions.len();
    // What stands for an empty group need not be a value of the type.
    let items = Flat::new(values, nulls.as_ref().map(|nulls| nulls.expand(each)));
    Lists::new(counts.iter().map(|_| each), items.into(), nulls)?.into_vector(&call.ty)
}

fn interpolate(from: &Values, to: &Values, readings: &[Reading], ty: &DataType) -> Values {
    if from.physical() == Physical::Float {
        let is_single = *ty == DataType::Float;
        let between = |((&from, &to), &Reading { share, .. }): ((&f64, &f64), &Reading)| {
            let exact = std::hint::select_unpredictable(from == to, from, from * (1.0 - share) + to * share);
            if is_single { f64::from(exact as f32) } else { exact }
        };
        return Values::floats(from.as_floats().iter().zip(to.as_floats()).zip(readings).map(between).collect());
    }
    let between = |((&from, &to), &Reading { share, .. }): ((&i128, &i128), &Reading)| match ty {
        DataType::Interval => interval_of(between_ints(micros_of(from), micros_of(to), share, false)),
        _ => between_ints(from, to, share, matches!(ty, DataType::Decimal { .. })),
    };
    Values::narrowest(from.ints::<i128>().iter().zip(&to.ints::<i128>()).zip(readings).map(between).collect())
}

/// Rounds to the nearest, or towards zero if it `truncates`.
fn between_ints(from: i128, to: i128, share: f64, truncates: bool) -> i128 {
    let step = to.abs_diff(from) as f64 * share * if to < from { -1.0 } else { 1.0 };
    let below = from.saturating_add(step.floor() as i128);
    let rounded = if truncates {
        below + i128::from(below < 0 && step.fract() != 0.0)
    } else {
        below + i128::from(step - step.floor() >= 0.5)
    };
    rounded.clamp(from.min(to), from.max(to))
}

fn micros_of(interval: i128) -> i128 {
    let Interval { months, days, micros } = Interval::unpack(interval);
    i128::from(months) * MONTH + i128::from(days) * DAY + i128::from(micros)
}

fn interval_of(micros: i128) -> i128 {
    Interval { months: (micros / MONTH) as i32, days: (micros % MONTH / DAY) as i32, micros: (micros % DAY) as i64 }
        .pack()
}
