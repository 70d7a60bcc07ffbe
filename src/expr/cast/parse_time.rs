//! Reads dates, times, timestamps and intervals from text. Blanks around a value are ignored.

use super::parse::parse_decimal;
use crate::expr::calendar::*;
use crate::vector::Interval;

/// A timestamp as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub days: i32,
    /// Since midnight.
    pub nanos: i64,
    /// How many microseconds the clock is ahead of UTC, if the text says.
    pub offset: Option<i64>,
}

impl Moment {
    /// Microseconds on the clock as written. Further digits are cut.
    pub fn local_micros(self) -> Option<i64> {
        if self.days.abs() == INFINITE_DATE {
            return Some(i64::from(self.days.signum()) * INFINITE_TIMESTAMP);
        }
        join(self.days.into(), self.nanos / 1000)
    }

    /// Microseconds in UTC, taking the clock to be that of `zone` unless the text says.
    pub fn utc_micros(self, zone: &Zone) -> Option<i64> {
        let local = self.local_micros()?;
        self.offset.map_or_else(|| Some(zone.to_utc(local)), |offset| local.checked_sub(offset))
    }
}

/// The text that is still to be read.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        self.0.first() == Some(&byte) && self.0.split_off_first().is_some()
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        found && self.0.split_off(..word.len()).is_some()
    }

    #[inline]
    pub fn take_while(&mut self, most: usize, test: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take(most).take_while(|byte| test(byte)).count());
        taken
    }

    pub fn skip_blanks(&mut self) {
        self.0 = self.0.trim_ascii_start();
    }

    /// From `least` to `most` digits; at most 18.
    #[inline]
    pub fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        let digits = self.take_while(most, u8::is_ascii_digit);
        (digits.len() >= least).then(|| digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0')))
    }

    /// The digits after a point, as nanoseconds.
    pub fn fraction(&mut self) -> Option<i64> {
        let before = self.0.len();
        let nanos = self.number(0, 9)? * 10i64.pow(9 - (before - self.0.len()) as u32);
        self.take_while(usize::MAX, u8::is_ascii_digit);
        Some(nanos)
    }

    fn date(&mut self) -> Option<i32> {
        let sign = if self.eat(b'-') { -1 } else { 1 };
        if !self.0.first()?.is_ascii_digit() {
            let infinite = self.eat_word("infinity") || self.eat_word("inf");
            return if infinite { Some(sign * INFINITE_DATE) } else { self.eat_word("epoch").then_some(0) };
        }
        let year = i64::from(sign) * self.number(2, 7)?;
        let separator = *self.0.split_off_first().filter(|byte| b"-/\\ ".contains(byte))?;
        let month = self.number(1, 2)?;
        self.eat(separator).then_some(())?;
        let day = self.number(1, 2)?;
        Civil::checked(if self.eat_word(" (BC)") { 1 - year } else { year }, month, day)
    }

    /// `:MM[:SS[.fraction]]`, as nanoseconds.
    fn after_hours(&mut self) -> Option<i64> {
        self.eat(b':').then_some(())?;
        let minutes = self.number(1, 2)?;
        let seconds = if self.eat(b':') { self.number(1, 2)? } else { 0 };
        let nanos = if self.eat(b'.') { self.fraction()? } else { 0 };
        (minutes < 60 && seconds < 60).then_some((minutes * MINUTE + seconds * SECOND) * 1000 + nanos)
    }

    fn time(&mut self) -> Option<i64> {
        Some(self.number(1, 2)? * HOUR * 1000 + self.after_hours()?).filter(|&nanos| nanos <= DAY * 1000)
    }

    /// `Z` or `+HH[[:]MM[:SS]]`, as microseconds.
    pub fn offset(&mut self) -> Option<i64> {
        let sign = match self.0.split_off_first()? {
            b'Z' | b'z' => return Some(0),
            b'+' => 1,
            b'-' => -1,
            _ => return None,
        };
        let mut offset = self.number(2, 2)? * HOUR;
        for unit in [MINUTE, SECOND] {
            if self.eat(b':') || self.0.first().is_some_and(u8::is_ascii_digit) {
                offset += self.number(2, 2)? * unit;
            }
        }
        Some(sign * offset)
    }

    fn end<T>(&self, value: T) -> Option<T> {
        self.0.is_empty().then_some(value)
    }
}

/// Year, month and day with `-`, `/` or a space between them, and no time; as days since 1970.
#[inline]
pub fn parse_date(text: &[u8]) -> Option<i32> {
    let mut cursor = Cursor(text.trim_ascii());
    let days = cursor.date()?;
    cursor.end(days)
}

/// `HH:MM[:SS[.fraction]]`, as microseconds. Further digits are cut.
pub fn parse_time(text: &[u8]) -> Option<i64> {
    let mut cursor = Cursor(text.trim_ascii());
    let nanos = cursor.time()?;
    cursor.end(nanos / 1000)
}

/// A date, then perhaps a time, then perhaps an offset or the name of a zone.
pub fn parse_timestamp(text: &[u8]) -> Option<Moment> {
    let mut cursor = Cursor(text.trim_ascii());
    // The epoch is one instant, whatever the session's zone.
    let offset = cursor.0.eq_ignore_ascii_case(b"epoch").then_some(0);
    let mut moment = Moment { days: cursor.date()?, nanos: 0, offset };
    if cursor.eat(b' ') || cursor.eat(b'T') {
        cursor.skip_blanks();
        moment.nanos = cursor.time()?;
        cursor.skip_blanks();
        if cursor.0.len() > 1 && cursor.0[0].is_ascii_alphabetic() {
            let (zone, local) = (Zone::named(std::str::from_utf8(cursor.0).ok()?).ok()?, moment.local_micros()?);
            return Some(Moment { offset: Some(local - zone.to_utc(local)), ..moment });
        }
        if !cursor.0.is_empty() {
            moment.offset = Some(cursor.offset()?);
        }
    }
    cursor.end(moment)
}

/// The length of one of a unit of time, by any of its names.
pub fn interval_unit(name: &str) -> Option<Interval> {
    let (months, days, micros) = match name.to_ascii_lowercase().as_str() {
        "millennium" | "millenniums" | "millennia" | "millenium" | "mil" | "mils" => (12_000, 0, 0),
        "century" | "centuries" | "cent" | "c" => (1200, 0, 0),
        "decade" | "decades" | "dec" | "decs" => (120, 0, 0),
        "year" | "years" | "yr" | "yrs" | "y" => (12, 0, 0),
        "quarter" | "quarters" => (3, 0, 0),
        "month" | "months" | "mon" | "mons" => (1, 0, 0),
        "week" | "weeks" | "weekofyear" | "w" => (0, 7, 0),
        "day" | "days" | "dayofmonth" | "d" => (0, 1, 0),
        "hour" | "hours" | "hr" | "hrs" | "h" => (0, 0, HOUR),
        "minute" | "minutes" | "min" | "mins" | "m" => (0, 0, MINUTE),
        "second" | "seconds" | "sec" | "secs" | "s" => (0, 0, SECOND),
        "millisecond" | "milliseconds" | "msec" | "msecs" | "msecond" | "mseconds" | "ms" => (0, 0, 1000),
        "microsecond" | "microseconds" | "usec" | "usecs" | "usecond" | "useconds" | "us" => (0, 0, 1),
        _ => return None,
    };
    Some(Interval { months, days, micros })
}

/// `millionths / 10^6` times `unit`. A fraction of a year is cut to whole months.
fn scaled_unit(unit: Interval, millionths: i128) -> Option<Interval> {
    let fraction = |part: i64| (millionths % 1_000_000) as f64 * part as f64 / 1e6;
    let months = fraction(unit.months.into());
    let months = if unit.months >= 12 { months.trunc() } else { months };
    let rest = fractional_interval(months, fraction(unit.days.into()), fraction(unit.micros))?;
    add_intervals(multiply_interval(unit, millionths / 1_000_000)?, rest)
}

/// Numbers with units, then perhaps `HH:MM:SS`, then perhaps `ago`. A number alone counts seconds.
pub fn parse_interval(text: &[u8]) -> Option<Interval> {
    let mut cursor = Cursor(text.trim_ascii());
    cursor.eat(b'@');
    let mut total = None;
    loop {
        cursor.skip_blanks();
        if cursor.0.is_empty() {
            return total;
        }
        if cursor.eat_word("ago") {
            return cursor.end(multiply_interval(total?, -1)?);
        }
        let number = cursor.take_while(usize::MAX, |byte| byte.is_ascii_digit() || b"+-.".contains(byte));
        let millionths = parse_decimal(number, 6)?;
        let part = if cursor.0.starts_with(b":") {
            let micros = millionths.checked_mul(3600)?.abs().checked_add((cursor.after_hours()? / 1000).into())?;
            multiply_interval(interval_unit("us")?, if number[0] == b'-' { -micros } else { micros })?
        } else {
            cursor.skip_blanks();
            let name = std::str::from_utf8(cursor.take_while(usize::MAX, u8::is_ascii_alphabetic)).ok()?;
            let alone = name.is_empty() && cursor.0.is_empty() && total.is_none();
            scaled_unit(interval_unit(if alone { "second" } else { name })?, millionths)?
        };
        total = Some(add_intervals(total.unwrap_or_default(), part)?);
    }
}
