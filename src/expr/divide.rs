//! Divides many integers by one, without a division instruction.

use crate::vector::simd::{self, simd};
use crate::vector::{Values, int_bounds};

/// What is wanted of a division.
#[derive(Clone, Copy, PartialEq)]
pub enum Division {
    /// The quotient, cut towards zero.
    Cut,
    /// The quotient, with halves rounded away from zero.
    Rounded,
    Remainder,
}

/// Multiplies by a scaled reciprocal, as Granlund and Montgomery show. `None` for the operands that this does not
/// cover, among them all divisors below 2.
pub fn divide_by_constant(values: &Values, divisor: i128, wanted: Division) -> Option<Values> {
    macro_rules! divide {
        ($ints:expr, $int:ty, $unsigned:ty, $double:ty) => {{
            let divisor = <$int>::try_from(divisor).ok().filter(|divisor| *divisor > 1)? as $unsigned;
            let shift = <$int>::BITS + (divisor - 1).ilog2();
            let reciprocal = (((1 as $double) << shift) / <$double>::from(divisor) + 1) as $unsigned;
            let rounds_up_from = if wanted == Division::Rounded { divisor.div_ceil(2) } else { divisor };
            simd!(simd::collect($ints.iter().map(|&int| {
                let size = int.unsigned_abs();
                let quotient = ((<$double>::from(size) * <$double>::from(reciprocal)) >> shift) as $unsigned;
                let rest = size - quotient * divisor;
                let result = if wanted == Division::Remainder {
                    rest
                } else {
                    quotient + <$unsigned>::from(rest >= rounds_up_from)
                };
                if int < 0 { -(result as $int) } else { result as $int }
            })))
        }};
    }
    match values {
        Values::I32(ints) => Some(divide!(ints, i32, u32, u64).into()),
        Values::I64(ints) => Some(Values::narrowest(divide!(ints, i64, u64, u128))),
        // Hashes, which are unsigned, are the usual wide values.
        Values::I128(ints) if wanted == Division::Remainder => {
            let (divisor, (least, greatest)) = (u64::try_from(divisor).ok().filter(|d| *d > 1)?, int_bounds(ints)?);
            u64::try_from(least).and(u64::try_from(greatest)).ok()?;
            Some(Values::narrowest(ints.iter().map(|&int| i128::from(int as u64 % divisor)).collect()))
        }
        _ => None,
    }
}

/// The values that [`floor_quotients`] takes are smaller than this. As microseconds, that is 142 years.
pub const EXACT_IN_FLOATS: i64 = 1 << 52;

/// Divides by at least 2, rounding down. Vector units divide floats, but cannot multiply to 128 bits.
pub fn floor_quotients(ints: &[i64], divisor: i64) -> Vec<i64> {
    // Adding this leaves an integer in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let quotient = move |int: i64| ((int as f64 / divisor as f64).floor() + ROUNDER).to_bits();
    simd!(simd::collect(ints.iter().map(|&int| quotient(int).wrapping_sub(ROUNDER.to_bits()) as i64)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_divide_exactly_up_to_their_limit() {
        for divisor in [2, 3, 1000, 60_000_000, 86_400_000_000] {
            let greatest = (EXACT_IN_FLOATS - 2) / divisor * divisor;
            let ints: Vec<_> = [0, divisor, greatest, -greatest].iter().flat_map(|at| [at - 1, *at, at + 1]).collect();
            assert!(floor_quotients(&ints, divisor).into_iter().eq(ints.iter().map(|int| int.div_euclid(divisor))));
        }
    }
}
