//! Writes values as text, in the forms that casts read back.

use crate::error::Result;
use crate::expr::calendar::*;
use crate::vector::{DataType, Flat, Int, Interval, Physical, Scalar, TextBuilder, Values, Vector, with_ints};

/// Each value of `vector` as text. NULL stays NULL.
pub fn format_vector(vector: &Vector, ty: &DataType, zone: &Zone) -> Result<Vector> {
    if *ty == DataType::Text {
        return Ok(vector.clone());
    }
    if let Some(vector) = vector.has_few_entries().then(|| vector.clone()).or_else(|| vector.over_range()) {
        return Ok(vector.with_entries(format_vector(&Vector::shared(vector.entries().clone()), ty, zone)?.flat()));
    }
    let flat = vector.flat();
    if ty.is_nested() {
        return super::nested::format(&flat, ty, zone);
    }
    let (mut texts, mut draft) = (TextBuilder::with_capacity(flat.len()), Vec::new());
    for row in 0..flat.len() {
        draft.clear();
        if flat.is_valid(row) {
            write_value(&mut draft, &flat.values, row, ty, zone);
        }
        texts.push(&draft);
    }
    Ok(Flat::new(texts.finish(), flat.nulls.clone()).into())
}

/// One value as a cast to text gives it in UTC, or `NULL`.
pub fn format_scalar(value: &Scalar, ty: &DataType) -> String {
    let text = format_vector(&Vector::constant(value, ty.physical(), 1), ty, &Zone::UTC);
    text.map_or_else(|cause| cause.to_string(), |text| text.scalar(0).as_str().unwrap_or("NULL").to_string())
}

/// Appends `values[row]`, which is neither NULL nor nested.
#[inline]
pub fn write_value(out: &mut Vec<u8>, values: &Values, row: usize, ty: &DataType, zone: &Zone) {
    match (ty.physical(), ty) {
        (Physical::Int, _) => write_int(out, with_ints!(values, ints => ints[row].wide()), ty, zone),
        (Physical::Float, _) => write_float(out, values.as_floats()[row], *ty == DataType::Float),
        (_, DataType::Binary) => write_binary(out, values.as_texts().get(row)),
        (_, DataType::Uuid) => write_uuid(out, values.as_texts().get(row)),
        _ => out.extend_from_slice(values.as_texts().get(row)),
    }
}

#[inline]
fn write_int(out: &mut Vec<u8>, value: i128, ty: &DataType, zone: &Zone) {
    match ty {
        DataType::Boolean => out.extend_from_slice(if value != 0 { b"true" } else { b"false" }),
        DataType::Date => write_date(out, value as i32),
        DataType::Time => write_clock(out, value as u64 / SECOND as u64, value as u64 % SECOND as u64 * 1000),
        DataType::Timestamp => write_timestamp(out, value as i64, SECOND, None),
        DataType::TimestampTz => write_timestamp(out, value as i64, SECOND, Some(zone)),
        DataType::TimestampNs => write_timestamp(out, value as i64, SECOND * 1000, None),
        DataType::TimestampTzNs => write_timestamp(out, value as i64, SECOND * 1000, Some(zone)),
        DataType::Interval => write_interval(out, Interval::unpack(value)),
        _ => write_decimal(out, value, ty.scale().into()),
    }
}

#[inline]
fn write_decimal(out: &mut Vec<u8>, value: i128, scale: usize) {
    if value < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// The fewest digits that read back as the same value; with an exponent below 1e-4 and from 1e16.
pub fn write_float(out: &mut Vec<u8>, value: f64, single: bool) {
    if value.is_nan() {
        return out.extend_from_slice(b"nan");
    }
    if value == 0.0 || (1e-4..1e12).contains(&value.abs()) {
        let mut buffer = zmij::Buffer::new();
        let text = if single { buffer.format(value as f32) } else { buffer.format(value) };
        return out.extend_from_slice(text.as_bytes());
    }
    let text = if single { format!("{:?}", value as f32) } else { format!("{value:?}") };
    let text = match text.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => text,
    };
    out.extend_from_slice(text.as_bytes());
}

/// `value` with zeros before it, to at least `width` digits.
#[inline(always)]
pub fn write_padded(out: &mut Vec<u8>, value: u64, width: usize) {
    if width == 2 && value < 100 {
        return out.extend_from_slice(&[b'0' + value as u8 / 10, b'0' + value as u8 % 10]);
    }
    if width == 4 && value < 10_000 {
        return out.extend_from_slice(&[1000, 100, 10, 1].map(|unit| b'0' + (value as u32 / unit % 10) as u8));
    }
    write_any_padded(out, value, width);
}

fn write_any_padded(out: &mut Vec<u8>, value: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

fn write_infinity(out: &mut Vec<u8>, negative: bool) {
    out.extend_from_slice(&b"-infinity"[usize::from(!negative)..]);
}

fn write_date(out: &mut Vec<u8>, days: i32) {
    if finite_date(days.into()).is_none() {
        return write_infinity(out, days < 0);
    }
    let Civil { year, month, day } = Civil::of(days);
    write_padded(out, if year > 0 { year } else { 1 - year } as u64, 4);
    for part in [month, day] {
        out.push(b'-');
        write_padded(out, part.into(), 2);
    }
    if year <= 0 {
        out.extend_from_slice(b" (BC)");
    }
}

fn write_clock(out: &mut Vec<u8>, seconds: u64, nanos: u64) {
    write_padded(out, seconds / 3600, 2);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        write_padded(out, part, 2);
    }
    if nanos > 0 {
        out.push(b'.');
        write_padded(out, nanos, 9);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

#[inline(always)]
fn write_timestamp(out: &mut Vec<u8>, ticks: i64, per_second: i64, zone: Option<&Zone>) {
    if is_infinite(ticks) {
        return write_infinity(out, ticks < 0);
    }
    let seconds = ticks.div_euclid(per_second);
    let offset = zone.map(|zone| zone.offset(seconds.saturating_mul(SECOND)));
    let (local, day) = (seconds + offset.unwrap_or(0) / SECOND, DAY / SECOND);
    write_date(out, local.div_euclid(day) as i32);
    out.push(b' ');
    write_clock(
        out,
        local.rem_euclid(day) as u64,
        (ticks.rem_euclid(per_second) * (SECOND * 1000 / per_second)) as u64,
    );
    if let Some(offset) = offset {
        write_offset(out, offset);
    }
}

/// `+HH`, then minutes and seconds as far as there are any.
pub fn write_offset(out: &mut Vec<u8>, micros: i64) {
    out.push(if micros < 0 { b'-' } else { b'+' });
    write_clock(out, (micros / SECOND).unsigned_abs(), 0);
    while out.ends_with(b":00") {
        out.truncate(out.len() - 3);
    }
}

fn write_interval(out: &mut Vec<u8>, span: Interval) {
    let start = out.len();
    for (count, unit) in [(span.months / 12, " year"), (span.months % 12, " month"), (span.days, " day")] {
        if count != 0 {
            write_decimal(out, count.into(), 0);
            out.extend_from_slice(unit.as_bytes());
            out.extend_from_slice(if count.unsigned_abs() == 1 { b" " } else { b"s " });
        }
    }
    if span.micros == 0 && out.len() > start {
        out.pop();
        return;
    }
    if span.micros < 0 {
        out.push(b'-');
    }
    write_clock(out, (span.micros / SECOND).unsigned_abs(), (span.micros % SECOND).unsigned_abs() * 1000);
}

pub const LOWER_HEX: &[u8; 16] = b"0123456789abcdef";
pub const UPPER_HEX: &[u8; 16] = b"0123456789ABCDEF";

#[inline]
pub fn write_hex(out: &mut Vec<u8>, bytes: &[u8], digits: &[u8; 16]) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    for (pair, &byte) in out[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [digits[usize::from(byte >> 4)], digits[usize::from(byte & 15)]];
    }
}

fn write_binary(out: &mut Vec<u8>, bytes: &[u8]) {
    for &byte in bytes {
        if (b' '..=b'~').contains(&byte) && !b"\\'\"".contains(&byte) {
            out.push(byte);
        } else {
            out.extend_from_slice(b"\\x");
            write_hex(out, &[byte], UPPER_HEX);
        }
    }
}

fn write_uuid(out: &mut Vec<u8>, id: &[u8]) {
    for (at, &byte) in id.iter().enumerate() {
        if matches!(at, 4 | 6 | 8 | 10) {
            out.push(b'-');
        }
        write_hex(out, &[byte], LOWER_HEX);
    }
}
