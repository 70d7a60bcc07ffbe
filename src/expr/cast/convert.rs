//! Converts vectors from one type to another.

use arrow::buffer::NullBuffer;

use super::parse::*;
use super::parse_time::*;
use super::{format_scalar, format_vector, nested};
use crate::error::{Result, error};
use crate::expr::calendar::*;
use crate::expr::divide::{Division, divide_by_constant};
use crate::expr::rows::{Output, Row, Rows};
use crate::vector::simd::{self, simd};
use crate::vector::{DataType, Flat, Int, Scalar, Values, Vector, Width, int_bounds, with_ints};

/// How to cast.
pub struct Caster {
    pub zone: Zone,
    /// A value that cannot be converted becomes NULL, and is no error.
    pub lenient: bool,
}

impl Caster {
    /// The types must be ones that [`super::can_cast`] accepts.
    pub fn convert(&self, vector: &Vector, from: &DataType, to: &DataType) -> Result<Vector> {
        if from == to {
            return Ok(vector.clone());
        }
        let flat = vector.flat();
        let result = self.convert_or_null(&flat, from, to)?;
        let null_count = |flat: &Flat| flat.nulls.as_ref().map_or(0, NullBuffer::null_count);
        if self.lenient || null_count(&result.flat()) == null_count(&flat) {
            return Ok(result);
        }
        let failed = (0..flat.len()).find(|&row| flat.is_valid(row) && result.scalar(row).is_null());
        let value: String = format_scalar(&flat.scalar(failed.unwrap_or(0)), from).chars().take(100).collect();
        Err(match from {
            DataType::Text => error!(Value, "cannot convert '{value}' to {to}{}", expected_form(to)),
            _ => error!(Value, "cannot convert the {from} {value} to {to}: it is out of range"),
        })
    }

    fn convert_or_null(&self, flat: &Flat, from: &DataType, to: &DataType) -> Result<Vector> {
        use DataType::*;
        let args = [Vector::from(flat.clone())];
        let rows = Rows::new(&args, flat.len(), true);
        match (from, to) {
            (Null, _) | (_, Null) => Ok(Vector::constant(&Scalar::Null, to.physical(), flat.len())),
            (_, Text) => format_vector(&args[0], from, &self.zone),
            (Text, _) if to.is_nested() => nested::parse(self, flat, to),
            (Text, _) => {
                super::parse_short::parse_column(flat, to).map_or_else(|| self.parse(&rows, to), |all| Ok(all.into()))
            }
            _ if to.is_nested() => nested::convert(self, flat, from, to),
            (_, Binary) => rows.result(flat.values.clone()),
            (_, Uuid) => each(&rows, to, |row| <[u8; 16]>::try_from(row.bytes(0)).ok()),
            (Float | Double, _) => convert_floats(&rows, to),
            (_, Float | Double) => rows.result(to_floats(&flat.values, from.scale(), *to == Float)),
            (_, Boolean) => each(&rows, to, |row| row.wide(0) != 0),
            _ if to.is_numeric() => rescale(&rows, from.scale(), to),
            _ => self.convert_times(&rows, from, to),
        }
    }

    fn parse(&self, rows: &Rows, to: &DataType) -> Result<Vector> {
        let fits = within(to);
        let moment = |row: Row| parse_timestamp(row.bytes(0));

        match to {
            DataType::Boolean => each(rows, to, |row| parse_boolean(row.bytes(0))),
            DataType::Float => each(rows, to, |row| parse_float::<f32>(row.bytes(0)).map(f64::from)),
            DataType::Double => each(rows, to, |row| parse_float::<f64>(row.bytes(0))),
            DataType::Decimal { scale, .. } => each(rows, to, |row| parse_decimal(row.bytes(0), *scale).filter(fits)),
            DataType::Date => each(rows, to, |row| Some(moment(row)?.days)),
            DataType::Time => {
                each(rows, to, |row| parse_time(row.bytes(0)).or_else(|| Some(moment(row)?.nanos / 1000)))
            }
            DataType::Interval => each(rows, to, |row| parse_interval(row.bytes(0))),
            DataType::Binary => each(rows, to, |row| parse_binary(row.bytes(0))),
            DataType::Uuid => each(rows, to, |row| parse_uuid(row.bytes(0))),
            _ if to.is_timestamp() => each(rows, to, |row| {
                let moment = moment(row)?;
                let micros = if is_zoned(to) { moment.utc_micros(&self.zone) } else { moment.local_micros() }?;
                if is_nanos(to) { to_nanos(micros, moment.nanos % 1000) } else { Some(micros) }
            }),
            _ => each(rows, to, |row| parse_rounded_integer(row.bytes(0)).filter(fits)),
        }
    }

    fn convert_times(&self, rows: &Rows, from: &DataType, to: &DataType) -> Result<Vector> {
        let zone = if is_zoned(from) == is_zoned(to) { &Zone::UTC } else { &self.zone };
        let within = |limit: i64| {
            rows.args[0].entries().int_bounds().is_none_or(|(low, high)| low.abs().max(high.abs()) < limit.into())
        };
        if zone.is_utc() && !is_nanos(from) && !is_nanos(to) {
            if *from == DataType::Date && within(i64::MAX / DAY) {
                let days = rows.values(0).ints::<i32>();
                return rows.result(simd!(simd::collect(days.iter().map(|&day| i64::from(day).wrapping_mul(DAY)))));
            }
            if *to == DataType::Date && within(INFINITE_TIMESTAMP) {
                return rows.result(simd::collect(rows.values(0).ints::<i64>().iter().map(|&micros| split(micros).0)));
            }
        }
        each(rows, to, |row| {
            let value = row.int(0);
            if is_infinite(value) || (*from == DataType::Date && finite_date(value).is_none()) {
                let infinity = if *to == DataType::Date { INFINITE_DATE.into() } else { INFINITE_TIMESTAMP };
                return (*to != DataType::Time).then_some(value.signum() * infinity);
            }
            let (micros, nanos) = match from {
                DataType::Date => (join(value, 0)?, 0),
                _ if is_nanos(from) => (value.div_euclid(1000), value.rem_euclid(1000)),
                _ => (value, 0),
            };
            let micros = if is_zoned(from) { zone.to_local(micros) } else { zone.to_utc(micros) };
            match to {
                DataType::Date => Some(split(micros).0.into()),
                DataType::Time => Some(split(micros).1),
                _ if is_nanos(to) => to_nanos(micros, nanos),
                _ => Some(micros + i64::from(nanos >= 500)),
            }
        })
    }
}

pub fn is_zoned(ty: &DataType) -> bool {
    matches!(ty, DataType::TimestampTz | DataType::TimestampTzNs)
}

pub fn is_nanos(ty: &DataType) -> bool {
    matches!(ty, DataType::TimestampNs | DataType::TimestampTzNs)
}

pub fn to_nanos(micros: i64, nanos: i64) -> Option<i64> {
    if is_infinite(micros) { Some(micros) } else { finite_timestamp(i128::from(micros) * 1000 + i128::from(nanos)) }
}

fn expected_form(ty: &DataType) -> &'static str {
    match ty {
        DataType::Date => "; write a real date as YYYY-MM-DD, or read other forms with strptime",
        DataType::Time => "; write it as HH:MM:SS",
        _ if ty.is_timestamp() => "; write a real time as YYYY-MM-DD HH:MM:SS, or read other forms with strptime",
        DataType::Binary => "; write bytes that are not ASCII as \\xAB, or use encode",
        _ => "",
    }
}

fn each<O: Output>(rows: &Rows, to: &DataType, convert: impl Fn(Row) -> O) -> Result<Vector> {
    rows.build(to.physical(), &|row, builder| convert(row).push_to(builder))
}

/// The test of whether an integer is a value of `ty`.
pub fn within(ty: &DataType) -> impl Fn(&i128) -> bool + Copy + use<> {
    let (least, greatest) = ty.int_range();
    move |value| (least..=greatest).contains(value)
}

pub fn power_of_ten(exponent: u8) -> i128 {
    10i128.pow(exponent.into())
}

/// The quotient by a positive divisor, with halves rounded away from zero.
#[inline]
pub fn divide_rounding(value: i128, divisor: i128) -> i128 {
    let quotient = match (i64::try_from(value), i64::try_from(divisor)) {
        (Ok(value), Ok(divisor)) => (value / divisor).into(),
        _ => value / divisor,
    };
    let rest = (value - quotient * divisor).abs();
    quotient + if rest >= divisor - rest { value.signum() } else { 0 }
}

fn rescale(rows: &Rows, scale: u8, to: &DataType) -> Result<Vector> {
    let (fits, factor) = (within(to), power_of_ten(scale.abs_diff(to.scale())));
    let all_fit = |values: &Values| {
        with_ints!(values, ints => int_bounds(ints)).is_none_or(|(low, high)| fits(&low) && fits(&high))
    };
    if to.scale() < scale {
        if let Some(values) = divide_by_constant(&rows.values(0), factor, Division::Rounded).filter(all_fit) {
            return rows.result(values);
        }
        return each(rows, to, |row| Some(divide_rounding(row.wide(0), factor)).filter(fits));
    }
    let scaled = |value: i128| value.checked_mul(factor).filter(fits);
    let (low, high) = rows.args[0].entries().int_bounds().unwrap_or_default();
    match scaled(low).zip(scaled(high)).map(|(low, high)| Width::holding(low, high)) {
        Some(width) if factor == 1 => rows.result(rows.values(0).at_width(width)),
        Some(Width::W32 | Width::W64) => {
            let ints = rows.values(0).ints::<i64>();
            rows.result(simd!(simd::collect(ints.iter().map(|int| int.wrapping_mul(factor as i64)))))
        }
        _ => each(rows, to, |row| scaled(row.wide(0))),
    }
}

fn to_floats(values: &Values, scale: u8, single: bool) -> Values {
    const EXACT: i128 = 1 << f64::MANTISSA_DIGITS;
    let (unit, divisor) = (power_of_ten(scale), power_of_ten(scale) as f64);
    let (low, high) = with_ints!(values, ints => int_bounds(ints)).unwrap_or_default();
    let mut floats = if -EXACT <= low && high <= EXACT {
        with_ints!(values, ints => simd!(simd::collect(ints.iter().map(|int| {
            let float = int.cast::<i64>() as f64;
            if scale == 0 { float } else { float / divisor }
        }))))
    } else {
        // The whole part is converted apart, so that its digits are rounded only once.
        let convert = |int: i128| match int.unsigned_abs() <= EXACT as u128 || scale == 0 {
            true => int as f64 / divisor,
            false => (int / unit) as f64 + (int % unit) as f64 / divisor,
        };
        values.ints::<i128>().iter().map(|&int| convert(int)).collect()
    };
    if single {
        floats.iter_mut().for_each(|float| *float = f64::from(*float as f32));
    }
    Values::floats(floats)
}

fn convert_floats(rows: &Rows, to: &DataType) -> Result<Vector> {
    let (fits, factor) = (within(to), power_of_ten(to.scale()) as f64);
    let whole = |float: f64| (float.abs() < i128::MAX as f64).then_some(float as i128).filter(fits);
    match to {
        DataType::Double => rows.result(rows.values(0)),
        DataType::Float => each(rows, to, |row| {
            Some(f64::from(row.float(0) as f32)).filter(|single| single.is_finite() || !row.float(0).is_finite())
        }),
        DataType::Boolean => each(rows, to, |row| row.float(0) != 0.0),
        _ => {
            let (values, is_decimal) = (rows.values(0), !to.is_integer());
            let round = move |float: f64| if is_decimal { (float * factor).round() } else { float.round_ties_even() };
            let ints = small_integers(values.as_floats(), round)
                .map(Values::narrowest)
                .map(|ints| Flat::new(ints, rows.nulls.clone()));
            match ints.filter(|ints| ints.int_bounds().is_none_or(|(low, high)| fits(&low) && fits(&high))) {
                Some(ints) => Ok(ints.into()),
                None => each(rows, to, |row| whole(round(row.float(0)))),
            }
        }
    }
}

/// The whole numbers that `round` gives, if all are below 2^51 in size.
fn small_integers(floats: &[f64], round: impl Fn(f64) -> f64) -> Option<Vec<i64>> {
    const LIMIT: f64 = (1u64 << 51) as f64;
    // Adding this leaves such a number in the low bits, which vectorises as a saturating conversion does not.
    const SHIFT: f64 = 3.0 * LIMIT;
    let mut all_small = true;
    let ints = simd!(simd::collect(floats.iter().map(|&float| {
        let whole = round(float);
        all_small &= whole.abs() < LIMIT;
        (whole + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i64
    })));
    all_small.then_some(ints)
}
