//! Arithmetic on the proleptic Gregorian calendar, on intervals, and between time zones.

use jiff::tz::TimeZone;

use crate::error::{Result, error};
use crate::vector::Interval;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// The days of a month, where an interval has no date to go by.
pub const MONTH_DAYS: i64 = 30;
/// The date 'infinity'; its negative is '-infinity'.
pub const INFINITE_DATE: i32 = i32::MAX;
pub const INFINITE_TIMESTAMP: i64 = i64::MAX;

/// The calendar repeats after an era of 400 years.
const ERA_DAYS: i32 = 146_097;
/// From 1600-03-01, which starts an era, to 1970-01-01.
const EPOCH_IN_ERA: u32 = 135_080;

/// A date by its parts. Year 0 is 1 BC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i32,
    pub month: u32,
    pub day: u32,
}

impl Civil {
    /// Neri and Schneider's method, which has no branch and so vectorises. It counts years from March.
    #[inline(always)]
    pub fn of(days: i32) -> Self {
        let era = days.div_euclid(ERA_DAYS);
        let quarter_days = 4 * (days.wrapping_sub(era.wrapping_mul(ERA_DAYS)) as u32 + EPOCH_IN_ERA) + 3;
        let (century, in_century) = (quarter_days / ERA_DAYS as u32, (quarter_days % ERA_DAYS as u32) | 3);
        let (year, in_year) = (in_century / 1461, in_century % 1461 / 4);
        let month_and_day = 2141 * in_year + 197_913;
        let next_year = u32::from(in_year >= 306);
        Self {
            year: 1600 + 400 * era + (100 * century + year + next_year) as i32,
            month: (month_and_day >> 16) - 12 * next_year,
            day: (month_and_day & 0xFFFF) / 2141 + 1,
        }
    }

    /// Days since 1970-01-01.
    #[inline(always)]
    pub fn days(self) -> i64 {
        let last_year = u32::from(self.month <= 2);
        let year = self.year.saturating_sub(1600 + last_year as i32);
        let in_era = year.rem_euclid(400) as u32;
        let in_year = (979 * (self.month + 12 * last_year) - 2919) / 32 + self.day - 1;
        let days = in_era * 365 + in_era / 4 - in_era / 100 + in_year;
        i64::from(year.div_euclid(400)) * i64::from(ERA_DAYS) + i64::from(days) - i64::from(EPOCH_IN_ERA)
    }

    /// The date, if these parts name one.
    #[inline(always)]
    pub fn checked(year: i64, month: i64, day: i64) -> Option<i32> {
        let date = Self { year: year.try_into().ok()?, month: month.try_into().ok()?, day: day.try_into().ok()? };
        if !(1..=12).contains(&month) || !(1..=date.month_length()).contains(&date.day) {
            return None;
        }
        finite_date(date.days())
    }

    #[inline(always)]
    pub fn month_length(self) -> u32 {
        let leap = self.year & if self.year % 25 == 0 { 15 } else { 3 } == 0;
        if self.month == 2 { 28 + u32::from(leap) } else { 30 | (self.month ^ (self.month >> 3)) }
    }

    /// The same day of another month, or that month's last.
    #[inline(always)]
    pub fn add_months(self, months: i32) -> Self {
        let month = self.month + months.rem_euclid(12) as u32;
        let carry = u32::from(month > 12);
        let moved = Self { year: self.year + months.div_euclid(12) + carry as i32, month: month - 12 * carry, ..self };
        Self { day: self.day.min(moved.month_length()), ..moved }
    }
}

#[inline]
pub fn finite_date(days: i64) -> Option<i32> {
    (days.unsigned_abs() < INFINITE_DATE as u64).then_some(days as i32)
}

pub fn finite_timestamp(micros: i128) -> Option<i64> {
    (micros.unsigned_abs() < INFINITE_TIMESTAMP as u128).then_some(micros as i64)
}

#[inline(always)]
pub fn is_infinite(timestamp: i64) -> bool {
    timestamp.unsigned_abs() >= INFINITE_TIMESTAMP as u64
}

/// The date and the time of day.
#[inline(always)]
pub fn split(timestamp: i64) -> (i32, i64) {
    (timestamp.div_euclid(DAY) as i32, timestamp.rem_euclid(DAY))
}

pub fn join(days: i64, micros: i64) -> Option<i64> {
    finite_timestamp(i128::from(days) * i128::from(DAY) + i128::from(micros))
}

/// Monday is 0.
#[inline(always)]
pub fn weekday(days: i32) -> i32 {
    (days % 7 + 10) % 7
}

/// Months and days move the wall clock of `zone`; the rest is elapsed time.
pub fn add_interval(timestamp: i64, span: Interval, zone: &Zone) -> Option<i64> {
    if is_infinite(timestamp) {
        return Some(timestamp);
    }
    let mut moved = timestamp;
    if span.months != 0 || span.days != 0 {
        let (date, time) = split(zone.to_local(timestamp));
        let days = if span.months == 0 { date.into() } else { Civil::of(date).add_months(span.months).days() };
        moved = zone.to_utc(join(days + i64::from(span.days), time)?);
    }
    finite_timestamp(i128::from(moved) + i128::from(span.micros))
}

/// The length of `span`, taking a month as 30 days and a day as 24 hours.
pub fn interval_micros(span: Interval) -> i128 {
    i128::from(i64::from(span.months) * MONTH_DAYS + i64::from(span.days)) * i128::from(DAY) + i128::from(span.micros)
}

/// An interval from fractional parts, each of whose fractions spills into the next part.
pub fn fractional_interval(months: f64, days: f64, micros: f64) -> Option<Interval> {
    let days = days + (months.fract() * MONTH_DAYS as f64 * 1e6).round() / 1e6;
    let micros = (micros + (days.fract() * DAY as f64).round()).round_ties_even();
    let fits =
        months.abs() <= f64::from(i32::MAX) && days.abs() <= f64::from(i32::MAX) && micros.abs() < i64::MAX as f64;
    fits.then_some(Interval { months: months as i32, days: days as i32, micros: micros as i64 })
}

pub fn add_intervals(a: Interval, b: Interval) -> Option<Interval> {
    let (months, days) = (a.months.checked_add(b.months)?, a.days.checked_add(b.days)?);
    Some(Interval { months, days, micros: a.micros.checked_add(b.micros)? })
}

pub fn multiply_interval(span: Interval, factor: i128) -> Option<Interval> {
    let times = |part: i64| i128::from(part).checked_mul(factor);
    Some(Interval {
        months: times(span.months.into())?.try_into().ok()?,
        days: times(span.days.into())?.try_into().ok()?,
        micros: times(span.micros)?.try_into().ok()?,
    })
}

/// A time zone.
#[derive(Clone, Debug)]
pub struct Zone(Option<TimeZone>);

impl Zone {
    pub const UTC: Self = Self(None);

    pub fn named(name: &str) -> Result<Self> {
        if ["UTC", "Etc/UTC"].iter().any(|utc| utc.eq_ignore_ascii_case(name)) {
            return Ok(Self::UTC);
        }
        let zone = TimeZone::get(name);
        Ok(Self(Some(zone.map_err(|_| error!(Value, "unknown time zone '{name}'; use a name like 'Europe/Paris'"))?)))
    }

    pub fn is_utc(&self) -> bool {
        self.0.is_none()
    }

    /// Outside the years that the rules cover, the nearest rule holds.
    fn instant(micros: i64) -> jiff::Timestamp {
        let nearest = if micros < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        jiff::Timestamp::from_second(micros.div_euclid(SECOND)).unwrap_or(nearest)
    }

    /// How many microseconds the wall clock is ahead of UTC at an instant.
    #[inline]
    pub fn offset(&self, utc: i64) -> i64 {
        self.0.as_ref().map_or(0, |zone| i64::from(zone.to_offset(Self::instant(utc)).seconds()) * SECOND)
    }

    #[inline]
    pub fn to_local(&self, utc: i64) -> i64 {
        if is_infinite(utc) { utc } else { utc.saturating_add(self.offset(utc)) }
    }

    /// A time that the clocks skipped is read by the earlier offset, and one that they repeated by the later.
    pub fn to_utc(&self, local: i64) -> i64 {
        use jiff::tz::AmbiguousOffset::*;
        let Some(zone) = self.0.as_ref().filter(|_| !is_infinite(local)) else { return local };
        let wall = TimeZone::UTC.to_datetime(Self::instant(local));
        let (Unambiguous { offset } | Gap { before: offset, .. } | Fold { after: offset, .. }) =
            zone.to_ambiguous_timestamp(wall).offset();
        local.saturating_sub(i64::from(offset.seconds()) * SECOND)
    }
}
