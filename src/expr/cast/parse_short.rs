//! Reads whole columns of short numbers and ISO dates, as text files have them, straight from their views.
//!
//! Up to eight digits are checked and added up at once in one word. Any other value goes to the general parser.

use super::parse::{parse_float, parse_integer};
use super::parse_time::parse_date;
use crate::expr::calendar::Civil;
use crate::vector::{DataType, Flat, Values, View};

const ONES: u64 = u64::from_le_bytes([1; 8]);
const POWERS_OF_TEN: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// `None` for other types, and if some value needs more than these parsers do or is no value of the type.
pub fn parse_column(texts: &Flat, to: &DataType) -> Option<Flat> {
    let values = match to {
        DataType::BigInt => Values::narrowest(each(texts, short_integer, |text| parse_integer(text)?.try_into().ok())?),
        DataType::Double => {
            Values::floats(each(texts, short_float, |text| parse_float(text).filter(|x: &f64| x.is_finite()))?)
        }
        DataType::Date => each(texts, iso_date, parse_date)?.into(),
        _ => return None,
    };
    Some(Flat::new(values, texts.nulls.clone()))
}

#[inline(always)]
fn each<T: Copy + Default>(
    flat: &Flat,
    short: impl Fn(u128) -> Option<T>,
    general: impl Fn(&[u8]) -> Option<T>,
) -> Option<Vec<T>> {
    let texts = flat.values.as_texts();
    let mut values = vec![T::default(); texts.len()];
    for (row, (value, &view)) in values.iter_mut().zip(&texts.views[..]).enumerate() {
        match short(view) {
            Some(short) => *value = short,
            None if flat.is_valid(row) => *value = general(texts.get(row))?,
            None => {}
        }
    }
    Some(values)
}

/// The sign, the bytes after it with the first lowest, and their number, if that is from 1 to 8.
#[inline(always)]
fn unsigned(view: u128) -> Option<(bool, u64, u32)> {
    let negative = (view >> 32) as u8 == b'-';
    let len = view.length().wrapping_sub(negative.into());
    (1..=8).contains(&len).then_some((negative, if negative { view >> 40 } else { view >> 32 } as u64, len as u32))
}

/// The low `len` bytes as the values of digits, moved to the high end.
#[inline(always)]
fn digits(bytes: u64, len: u32) -> Option<u64> {
    let digits = (bytes ^ (ONES * 0x30)) << (64 - 8 * len);
    ((digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80) == 0).then_some(digits)
}

/// Joins neighbouring digits into four numbers of 16 bits.
#[inline(always)]
fn pairs(digits: u64) -> u64 {
    (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF
}

#[inline(always)]
fn number(digits: u64) -> i64 {
    let fours = (pairs(digits).wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64
}

#[inline(always)]
fn short_integer(view: u128) -> Option<i64> {
    let (negative, bytes, len) = unsigned(view)?;
    let value = number(digits(bytes, len)?);
    Some(if negative { -value } else { value })
}

/// Both the digits and the power of ten are exact, so their quotient is the nearest double.
#[inline(always)]
fn short_float(view: u128) -> Option<f64> {
    let (negative, bytes, len) = unsigned(view)?;
    let unlike_point = bytes ^ (ONES * u64::from(b'.'));
    let points = unlike_point.wrapping_sub(ONES) & !unlike_point & (ONES * 0x80);
    let before_point = ((points & points.wrapping_neg()) >> 7).wrapping_sub(1);
    let len = Some(len - u32::from(points != 0)).filter(|&len| len > 0)?;
    let scale = len.saturating_sub(points.trailing_zeros() / 8);
    let value = number(digits(bytes & before_point | (bytes >> 8) & !before_point, len)?) as f64
        / POWERS_OF_TEN[scale as usize % 8];
    Some(if negative { -value } else { value })
}

#[inline(always)]
fn iso_date(view: u128) -> Option<i32> {
    let (start, day) = ((view >> 32) as u64, (view >> 96) as u64);
    if view.length() != 10 || start & 0xFF00_00FF_0000_0000 != 0x2D00_002D_0000_0000 {
        return None;
    }
    let pairs = pairs(digits(start & 0xFFFF_FFFF | (start >> 8) & 0xFFFF_0000_0000 | day << 48, 8)?);
    let pair = |index: u32| i64::from((pairs >> (16 * index)) as u16);
    Civil::checked(pair(0) * 100 + pair(1), pair(2), pair(3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_parsers_agree_with_the_general_ones() {
        let (mut random, mut parsed) = (fastrand::Rng::with_seed(5), [0; 3]);
        for _ in 0..20_000 {
            let mut text: Vec<_> =
                (0..random.usize(0..14)).map(|_| b"00112356789-./:\xB0"[random.usize(0..16)]).collect();
            if random.bool() {
                text = format!("{:04}-{:02}-{:02}", random.u32(0..10_000), random.u32(0..14), random.u32(0..33)).into();
            }
            let view = u128::of(&text, 0, 0);
            let agree = [
                short_integer(view).map(|short| parse_integer(&text) == Some(short.into())),
                short_float(view).map(|short| parse_float(&text).map(f64::to_bits) == Some(short.to_bits())),
                iso_date(view).map(|short| parse_date(&text) == Some(short)),
            ];
            assert!(!agree.contains(&Some(false)), "{}", text.escape_ascii());
            parsed = [0, 1, 2].map(|kind| parsed[kind] + usize::from(agree[kind].is_some()));
        }
        assert!(parsed.iter().all(|&count| count > 1000), "{parsed:?}");
    }
}
