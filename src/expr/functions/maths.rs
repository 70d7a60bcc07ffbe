//! Mathematical functions. Outside its domain, a function of doubles gives NaN or an infinity.

use super::call::{Call, int_literal};
use super::{Entry, entry};
use crate::error::{Error, Result, error};
use crate::expr::Expr;
use crate::expr::calendar::{finite_date, is_infinite};
use crate::expr::cast::{divide_rounding, power_of_ten, within};
use crate::expr::coerce::decimal;
use crate::expr::divide::{Division, divide_by_constant};
use crate::expr::rows::Output;
use crate::vector::DataType::{self, *};
use crate::vector::simd::{self, simd};
use crate::vector::{Int, Physical, Scalar, Width, with_ints};

pub const ENTRIES: &[Entry] = &[
    entry("abs @(x number)", "The size. | abs(-1.5) => 1.5", abs),
    entry("sign(x number)", "-1, 0 or 1. | sign(-2.5) => -1", |c| {
        c.cast_arg(0, &Double)?.each(TinyInt, |row| i32::from(row.float(0) > 0.0) - i32::from(row.float(0) < 0.0))
    }),
    entry("round(x number, digits integer?)", "Rounds halves away from zero. | round(2.345, 2) => 2.35", |c| {
        round(c, Rounding::HalfAway)
    }),
    entry(
        "round_even roundbankers(x number, digits integer?)",
        "Rounds halves to even. | round_even(2.5, 0) => 2",
        |c| round(c, Rounding::HalfEven),
    ),
    entry("trunc(x number, digits integer?)", "Rounds towards zero. | trunc(-2.7) => -2", |c| round(c, Rounding::Cut)),
    entry("floor(x number)", "Rounds down. | floor(-2.5) => -3", |c| round(integer_as_double(c)?, Rounding::Down)),
    entry("ceil ceiling(x number)", "Rounds up. | ceil(2.1) => 3", |c| round(integer_as_double(c)?, Rounding::Up)),
    entry("even(x double)", "Rounds away from zero to an even number. | even(2.5) => 4.0", |c| {
        c.maps_floats(|x| ((x.abs().ceil() / 2.0).ceil() * 2.0).copysign(x))
    }),
    entry("sqrt(x double)", "The square root. | sqrt(9) => 3.0", |c| c.maps_floats(f64::sqrt)),
    entry("cbrt(x double)", "The cube root. | cbrt(8) => 2.0", |c| apply(c, f64::cbrt)),
    entry("exp(x double)", "e to the power of `x`. | exp(0) => 1.0", |c| apply(c, f64::exp)),
    entry("ln(x double)", "The natural logarithm. | ln(1) => 0.0", |c| apply(c, f64::ln)),
    entry("log10 log(x double)", "The logarithm to base 10. | log(100) => 2.0", |c| apply(c, f64::log10)),
    entry("log2(x double)", "The logarithm to base 2. | log2(8) => 3.0", |c| apply(c, f64::log2)),
    entry("log(base double, x double)", "The logarithm to any base. | log(3, 9) => 2.0", |c| {
        c.each(Double, |row| row.float(1).log10() / row.float(0).log10())
    }),
    entry("pi()", "π. | pi() => 3.141592653589793", |_| {
        Ok(Expr::literal(Scalar::Float(std::f64::consts::PI), Double))
    }),
    entry("degrees(radians double)", "An angle in degrees. | degrees(pi()) => 180.0", |c| apply(c, f64::to_degrees)),
    entry("radians(degrees double)", "An angle in radians. | radians(180) => 3.141592653589793", |c| {
        apply(c, f64::to_radians)
    }),
    entry("sin(x double)", "The sine. | sin(0) => 0.0", |c| apply(c, f64::sin)),
    entry("cos(x double)", "The cosine. | cos(0) => 1.0", |c| apply(c, f64::cos)),
    entry("tan(x double)", "The tangent. | tan(0) => 0.0", |c| apply(c, f64::tan)),
    entry("cot(x double)", "The cotangent. | cot(0) => inf", |c| apply(c, |x| 1.0 / x.tan())),
    entry("asin(x double)", "The inverse sine. | asin(0) => 0.0", |c| apply(c, f64::asin)),
    entry("acos(x double)", "The inverse cosine. | acos(1) => 0.0", |c| apply(c, f64::acos)),
    entry("atan(x double)", "The inverse tangent. | atan(0) => 0.0", |c| apply(c, f64::atan)),
    entry("atan2(y double, x double)", "The angle of a point. | atan2(0, -1) => 3.141592653589793", |c| {
        c.each(Double, |row| row.float(0).atan2(row.float(1)))
    }),
    entry("sinh(x double)", "The hyperbolic sine. | sinh(0) => 0.0", |c| apply(c, f64::sinh)),
    entry("cosh(x double)", "The hyperbolic cosine. | cosh(0) => 1.0", |c| apply(c, f64::cosh)),
    entry("tanh(x double)", "The hyperbolic tangent. | tanh(0) => 0.0", |c| apply(c, f64::tanh)),
    entry("asinh(x double)", "The inverse of sinh. | asinh(0) => 0.0", |c| apply(c, f64::asinh)),
    entry("acosh(x double)", "The inverse of cosh. | acosh(1) => 0.0", |c| apply(c, f64::acosh)),
    entry("atanh(x double)", "The inverse of tanh. | atanh(0) => 0.0", |c| apply(c, f64::atanh)),
    entry("gamma(x double)", "The gamma function. | gamma(5) => 24.0", |c| apply(c, libm::tgamma)),
    entry("lgamma(x double)", "Its logarithm. | lgamma(1) => 0.0", |c| apply(c, libm::lgamma)),
    entry("fdiv(a double, b double)", "The quotient, rounded down. | fdiv(-5, 3) => -2.0", |c| {
        c.each(Double, |row| (row.float(0) / row.float(1)).floor())
    }),
    entry("fmod(a double, b double)", "The remainder, with the sign of `b`. | fmod(-5, 3) => 1.0", |c| {
        c.each(Double, |row| match row.float(0) % row.float(1) {
            rest if rest != 0.0 && (rest < 0.0) != (row.float(1) < 0.0) => rest + row.float(1),
            rest => rest + 0.0,
        })
    }),
    entry("isnan(x double)", "Whether it is NaN. | isnan(0 / 0) => true", |c| {
        c.each(Boolean, |row| row.float(0).is_nan())
    }),
    entry("isinf(x double)", "Whether it is an infinity. | isinf(1 / 0) => true", |c| {
        c.each(Boolean, |row| row.float(0).is_infinite())
    }),
    entry("isfinite(x double)", "Whether it is neither. | isfinite(1) => true", |c| {
        c.each(Boolean, |row| row.float(0).is_finite())
    }),
    entry("isinf(t timestamp)", "Whether it is an infinity. | isinf(TIMESTAMP 'infinity') => true", |c| {
        c.each(Boolean, |row| is_infinite(row.int(0)))
    }),
    entry("isfinite(t timestamp)", "Whether it is not. | isfinite(DATE '-infinity') => false", |c| {
        c.cast_arg(0, &Date)?.each(Boolean, |row| finite_date(row.int(0)).is_some())
    }),
    entry("signbit(x double)", "Whether the sign bit is set. | signbit(-1) => true", |c| {
        c.each(Boolean, |row| row.float(0).is_sign_negative())
    }),
    entry("factorial(n integer)", "The product of 1 to `n`. | factorial(5) => 120", |c| {
        c.each(HugeInt, |row| match row.wide(0) {
            ..0 => Err(error!(Value, "the number is negative")),
            n => (1..=n).try_fold(1, i128::checked_mul).ok_or_else(|| overflow(&HugeInt)),
        })
    }),
    entry(
        "gcd greatest_common_divisor(a integer, b integer)",
        "The greatest common divisor. | gcd(12, 18) => 6",
        |c| of_two_sizes(c, |a, b| Some(gcd(a, b))),
    ),
    entry("lcm least_common_multiple(a integer, b integer)", "The least common multiple. | lcm(4, 6) => 12", |c| {
        of_two_sizes(c, |a, b| (a / gcd(a, b).max(1)).checked_mul(b))
    }),
    entry("bit_count(x integer)", "How many bits are set. | bit_count(7) => 3", |c| {
        let (least, greatest) = c.ty(0).int_range();
        let ty = if matches!(c.ty(0), HugeInt | UBigInt) { SmallInt } else { TinyInt };
        c.each(ty, move |row| (row.wide(0) & greatest.wrapping_sub(least)).count_ones())
    }),
    entry("random()", "A random number from 0 up to 1. | random() < 1 => true", |c| {
        c.volatile().each(Double, |_| fastrand::f64())
    }),
];

fn apply(c: Call, function: fn(f64) -> f64) -> Result<Expr> {
    c.maps_floats(function)
}

fn overflow(ty: &DataType) -> Error {
    error!(Value, "overflow: the result does not fit {ty}")
}

fn integer_as_double(c: Call) -> Result<Call> {
    if c.ty(0).is_integer() { c.cast_arg(0, &Double) } else { Ok(c) }
}

fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn of_two_sizes(c: Call, compute: fn(u128, u128) -> Option<u128>) -> Result<Expr> {
    let ty = if c.args.iter().any(|arg| matches!(arg.ty, HugeInt | UBigInt)) { HugeInt } else { BigInt };
    c.each(ty.clone(), move |row| {
        let result = compute(row.wide(0).unsigned_abs(), row.wide(1).unsigned_abs());
        result.and_then(|size| i128::try_from(size).ok()).filter(within(&ty)).ok_or_else(|| overflow(&ty))
    })
}

fn abs(c: Call) -> Result<Expr> {
    fn sizes<T: Int>(ints: &[T]) -> Vec<T> {
        simd!(simd::collect(ints.iter().map(|&int| int.max(T::from(0).sub_wrapping(int)))))
    }
    let ty = c.ty(0);
    if ty.physical() == Physical::Float {
        return c.maps_floats(f64::abs);
    }
    c.fallible_if(ty.is_integer()).kernel(ty.clone(), move |rows| {
        let least = rows.args[0].entries().int_bounds().map_or(0, |bounds| bounds.0);
        let size = least.checked_abs().filter(within(&ty)).ok_or_else(|| overflow(&ty))?;
        let values = rows.values(0);
        let width = values.width().max(Some(Width::holding(0, size))).expect("it is Some");
        with_ints!(&values.at_width(width), ints => rows.result(sizes(ints)))
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    HalfAway,
    HalfEven,
    Cut,
    Down,
    Up,
}

impl Rounding {
    #[inline(always)]
    fn float(self, x: f64) -> f64 {
        match self {
            Self::HalfAway => x.round(),
            Self::HalfEven => x.round_ties_even(),
            Self::Cut => x.trunc(),
            Self::Down => x.floor(),
            Self::Up => x.ceil(),
        }
    }

    /// `unit` is ten to the power of the number of digits, which are `before` the point or after it.
    #[inline(always)]
    fn float_to(self, x: f64, unit: f64, before: bool) -> f64 {
        /// From here on, doubles are whole numbers.
        const WHOLE: f64 = (1u64 << (f64::MANTISSA_DIGITS - 1)) as f64;
        let scaled = if before { x / unit } else { x * unit };
        let mut whole = self.float(scaled);
        if (whole - scaled).abs() == 0.5 && matches!(self, Self::HalfAway | Self::HalfEven) {
            // Scaling may have rounded onto the half, as 0.15, which is held as slightly less, does onto 1.5.
            let lost = if before { scaled.mul_add(-unit, x) } else { x.mul_add(unit, -scaled) };
            whole = if lost == 0.0 { whole } else { (scaled + 0.5f64.copysign(lost)).copysign(x) };
        }
        match whole {
            _ if scaled.abs() >= WHOLE || scaled.is_nan() => x,
            0.0 => whole,
            _ if before => whole * unit,
            _ => whole / unit,
        }
    }

    fn divide(self, value: i128, divisor: i128) -> i128 {
        match self {
            Self::HalfEven if (value % divisor).abs() == divisor / 2 && value / divisor % 2 == 0 => value / divisor,
            Self::HalfAway | Self::HalfEven => divide_rounding(value, divisor),
            Self::Cut => value / divisor,
            Self::Down => value.div_euclid(divisor),
            Self::Up => -(-value).div_euclid(divisor),
        }
    }
}

fn round(mut c: Call, rounding: Rounding) -> Result<Expr> {
    c.args.resize(2, int_literal(0));
    // As in DuckDB, an unsigned number that may be rounded up gets a wider type.
    match c.ty(0) {
        _ if rounding == Rounding::Cut => {}
        UTinyInt | USmallInt | UInteger => c = c.cast_arg(0, &BigInt)?,
        UBigInt => c = c.cast_arg(0, &HugeInt)?,
        _ => {}
    }
    let (from, digits) = (c.ty(0), c.constant(1).and_then(Scalar::as_int));
    if from.physical() == Physical::Float {
        let unit = |digits: i128| 10f64.powf(digits.unsigned_abs() as f64);
        let fit = move |x: f64, single: bool| if single { f64::from(x as f32) } else { x };
        let single = from == Float;
        return match digits.map(|digits| (unit(digits), digits < 0)) {
            // Each loop knows its rounding, and so is vectorised.
            Some((1.0, _)) => match rounding {
                Rounding::HalfAway => c.maps_floats(f64::round),
                Rounding::HalfEven => c.maps_floats(f64::round_ties_even),
                Rounding::Cut => c.maps_floats(f64::trunc),
                Rounding::Down => c.maps_floats(f64::floor),
                Rounding::Up => c.maps_floats(f64::ceil),
            },
            Some((unit, false)) if rounding == Rounding::HalfAway && !single => c.maps_floats(
                #[inline(always)]
                move |x| Rounding::HalfAway.float_to(x, unit, false),
            ),
            Some((unit, before)) => c.maps_floats(move |x| fit(rounding.float_to(x, unit, before), single)),
            None => {
                c.each(from, move |row| fit(rounding.float_to(row.float(0), unit(row.wide(1)), row.int(1) < 0), single))
            }
        };
    }
    let ty = match (&from, digits) {
        (Decimal { .. }, None) if c.constant(1).is_none() => return Err(c.needs_constant("number of digits")),
        (&Decimal { precision, scale }, Some(digits)) => {
            let carries = scale == 0 && digits < 0 && rounding != Rounding::Cut;
            decimal(precision + u8::from(carries), digits.clamp(0, scale.into()) as u8)
        }
        _ => from.clone(),
    };
    if digits.is_some_and(|digits| digits >= from.scale().into()) {
        return Ok(c.arg(0));
    }
    let (fits, old_scale, new_scale) = (within(&ty), i64::from(from.scale()), i64::from(ty.scale()));
    let power = |exponent: i64| 10i128.checked_pow(exponent.try_into().ok()?);
    let rounded = move |value: i128, digits: i64| match power(old_scale.saturating_sub(digits)) {
        _ if digits >= old_scale => Some(value),
        Some(divisor) => rounding.divide(value, divisor).checked_mul(power(new_scale - digits)?).filter(fits),
        None => Some(0),
    };
    if digits.is_some_and(|digits| digits >= 0) {
        let divisor = power_of_ten(from.scale() - ty.scale());
        let quick = match rounding {
            Rounding::HalfAway => Some(Division::Rounded),
            Rounding::Cut => Some(Division::Cut),
            _ => None,
        };
        return c.kernel(ty, move |rows| {
            match quick.and_then(|wanted| divide_by_constant(&rows.values(0), divisor, wanted)) {
                Some(values) => rows.result(values),
                None => rows.build(Physical::Int, &|row, out| rounding.divide(row.wide(0), divisor).push_to(out)),
            }
        });
    }
    c.each(ty.clone(), move |row| rounded(row.wide(0), row.int(1)).ok_or_else(|| overflow(&ty)))
}
