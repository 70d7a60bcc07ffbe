//! Tells whether values are dates, times or timestamps, and rewrites other spellings of dates as ISO 8601.

use std::io::Write;

use jiff::civil::Date;
use jiff::fmt::strtime::BrokenDownTime;

use crate::vector::DataType;

/// The spellings that are tried if the user gives none. A time of day may follow any.
pub const SPELLINGS: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%b-%y",
];

/// What a column's dates need.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    has_clock: bool,
    has_zone: bool,
    has_nanos: bool,
    exceeds_nanos: bool,
}

#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> Option<i8> {
    (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| ((tens - b'0') * 10 + ones - b'0') as i8)
}

/// The text after `HH:MM[:SS[.fff]]`, and how many digits of the fraction count.
pub fn after_clock(text: &[u8]) -> Option<(&[u8], usize)> {
    let &[h1, h2, b':', m1, m2, ref rest @ ..] = text else { return None };
    (two_digits(h1, h2)? < 24 && two_digits(m1, m2)? < 60).then_some(())?;
    let &[b':', s1, s2, ref rest @ ..] = rest else { return Some((rest, 0)) };
    (two_digits(s1, s2)? < 60).then_some(())?;
    let [b'.', fraction @ ..] = rest else { return Some((rest, 0)) };
    let (digits, rest) = fraction.split_at(fraction.iter().take_while(|byte| byte.is_ascii_digit()).count());
    (!digits.is_empty()).then(|| (rest, digits.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1)))
}

fn is_zone(text: &[u8]) -> bool {
    let is_offset = |hours: Option<i8>, minutes: Option<i8>| matches!((hours, minutes), (Some(..16), Some(..60)));
    match *text {
        [b'Z'] | [b' ', b'U', b'T', b'C'] => true,
        [b'+' | b'-', h1, h2] => is_offset(two_digits(h1, h2), Some(0)),
        [b'+' | b'-', h1, h2, m1, m2] | [b'+' | b'-', h1, h2, b':', m1, m2] => {
            is_offset(two_digits(h1, h2), two_digits(m1, m2))
        }
        _ => false,
    }
}

#[inline(always)]
fn iso_date(text: &[u8]) -> Option<(Date, &[u8])> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = text else { return None };
    let year = i16::from(two_digits(y1, y2)?) * 100 + i16::from(two_digits(y3, y4)?);
    Some((Date::new(year, two_digits(m1, m2)?, two_digits(d1, d2)?).ok()?, rest))
}

impl Moments {
    /// Takes in `value` if it is a date or a timestamp in ISO 8601.
    #[inline(always)]
    pub fn admit(&mut self, value: &[u8]) -> bool {
        let Some((date, rest)) = iso_date(value) else { return false };
        self.exceeds_nanos |= !(1678..2262).contains(&date.year());
        let [b' ' | b'T', clock @ ..] = rest else { return rest.is_empty() };
        let Some((zone, digits)) = after_clock(clock).filter(|(zone, _)| zone.is_empty() || is_zone(zone)) else {
            return false;
        };
        (self.has_clock, self.has_zone, self.has_nanos) =
            (true, self.has_zone || !zone.is_empty(), self.has_nanos || digits > 6);
        digits <= 9
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            has_clock: self.has_clock || other.has_clock,
            has_zone: self.has_zone || other.has_zone,
            has_nanos: self.has_nanos || other.has_nanos,
            exceeds_nanos: self.exceeds_nanos || other.exceeds_nanos,
        }
    }

    /// `None` if no type holds every value.
    pub fn ty(&self) -> Option<DataType> {
        Some(match (self.has_clock, self.has_zone, self.has_nanos) {
            (false, ..) => DataType::Date,
            (_, false, false) => DataType::Timestamp,
            (_, true, false) => DataType::TimestampTz,
            _ if self.exceeds_nanos => return None,
            (_, false, true) => DataType::TimestampNs,
            (_, true, true) => DataType::TimestampTzNs,
        })
    }
}

/// Writes `value` in ISO 8601 if it starts with a date in this spelling.
pub fn write_iso(value: &[u8], spelling: &str, out: &mut Vec<u8>) -> Option<()> {
    let (parsed, used) = BrokenDownTime::parse_prefix(spelling, value).ok()?;
    // `%Y` also takes the years of one to three digits that a version number would give.
    let date = parsed.to_date().ok().filter(|date| date.year() >= 1000)?;
    write!(out, "{date}").ok()?;
    if parsed.hour().is_some() {
        write!(out, " {}", parsed.to_time().ok()?).ok()?;
        if parsed.offset().is_some() {
            out.extend(parsed.to_string("%:z").ok()?.bytes());
        }
        return (used == value.len()).then_some(());
    }
    let ([b',', b' ', clock @ ..] | [b' ' | b'T', clock @ ..]) = &value[used..] else {
        return (used == value.len()).then_some(());
    };
    out.push(b' ');
    if let Some(b'M' | b'm') = clock.last() {
        let twelve_hours =
            ["%I:%M:%S%.f %p", "%I:%M %p"].iter().find_map(|format| BrokenDownTime::parse(format, clock).ok());
        return write!(out, "{}", twelve_hours?.to_time().ok()?).ok();
    }
    out.extend((clock.get(1) == Some(&b':')).then_some(b'0'));
    out.extend_from_slice(clock);
    Some(())
}
