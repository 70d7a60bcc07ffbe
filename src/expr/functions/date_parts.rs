//! Takes the parts of dates, times and intervals.

use super::call::{Call, text_literal};
use super::dates::{all_below, out_of_range};
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::Expr;
use crate::expr::calendar::*;
use crate::expr::cast::divide_rounding;
use crate::expr::cast::parse_time::interval_unit;
use crate::expr::rows::{Output, Row};
use crate::vector::DataType::{self, *};
use crate::vector::simd::{self, simd};
use crate::vector::{Interval as Span, Physical, Values};

pub const ENTRIES: &[Entry] = &[
    entry(
        "date_part datepart(part text, t any)",
        "EXTRACT: a part of a date, time, timestamp or interval. The parts are named as the functions below. | extract(year FROM DATE '2024-02-29') => 2024",
        date_part,
    ),
    entry("year(t any)", "The year. | year(DATE '2024-02-29') => 2024", named_part),
    entry("quarter(t any)", "From 1 to 4. | quarter(DATE '2024-04-01') => 2", named_part),
    entry("month(t any)", "From 1 to 12. | month(DATE '2024-02-29') => 2", named_part),
    entry("day dayofmonth(t any)", "The day of the month. | day(DATE '2024-02-29') => 29", named_part),
    entry("hour(t any)", "The hour. | hour(TIME '08:30') => 8", named_part),
    entry("minute(t any)", "The minute. | minute(TIME '08:30') => 30", named_part),
    entry("second(t any)", "The whole seconds. | second(TIME '08:30:02.5') => 2", named_part),
    entry("millisecond(t any)", "The seconds, in thousandths. | millisecond(TIME '08:30:02.5') => 2500", named_part),
    entry("microsecond(t any)", "The seconds, in millionths. | microsecond(TIME '08:30:02.5') => 2500000", named_part),
    entry("dayofweek weekday(t any)", "`dow`: Sunday is 0. | dayofweek(DATE '2024-03-03') => 0", named_part),
    entry("isodow(t any)", "Monday is 1 and Sunday 7. | isodow(DATE '2024-03-03') => 7", named_part),
    entry("dayofyear(t any)", "`doy`: from 1 to 366. | dayofyear(DATE '2024-03-01') => 61", named_part),
    entry("week weekofyear(t any)", "The ISO week. | week(DATE '2021-01-01') => 53", named_part),
    entry("isoyear(t any)", "The year of the ISO week. | isoyear(DATE '2021-01-01') => 2020", named_part),
    entry("yearweek(t any)", "Both of those. | yearweek(DATE '2021-01-01') => 202053", named_part),
    entry("decade(t any)", "The year divided by ten. | decade(DATE '2024-01-01') => 202", named_part),
    entry("century(t any)", "The century. | century(DATE '2000-01-01') => 20", named_part),
    entry("millennium(t any)", "The millennium. | millennium(DATE '2001-01-01') => 3", named_part),
    entry("era(t any)", "1 for AD, 0 for BC. | era(DATE '2024-01-01') => 1", named_part),
    entry(
        "epoch(t any)",
        "The seconds since 1970, or in an interval. | epoch(DATE '1970-01-02') => 86400.0",
        named_part,
    ),
    entry("julian(t any)", "The Julian day. | julian(DATE '1970-01-01') => 2440588.0", named_part),
    entry(
        "timezone(t any)",
        "The session's offset from UTC, in seconds. | timezone(TIMESTAMPTZ '2024-01-01') => 0",
        named_part,
    ),
    entry("timezone_hour(t any)", "Its hours. | timezone_hour(TIMESTAMPTZ '2024-01-01') => 0", named_part),
    entry("timezone_minute(t any)", "Its minutes. | timezone_minute(TIMESTAMPTZ '2024-01-01') => 0", named_part),
    entry(
        "epoch_ms(t any)",
        "The milliseconds since 1970, to the nearest. | epoch_ms(TIMESTAMP '1970-01-01 00:00:01') => 1000",
        |c| epoch(c, 1_000_000),
    ),
    entry("epoch_us(t any)", "The microseconds since 1970. | epoch_us(INTERVAL 1 SECOND) => 1000000", |c| {
        epoch(c, 1000)
    }),
    entry("epoch_ns(t any)", "The nanoseconds since 1970. | epoch_ns(TIME '00:00:01') => 1000000000", |c| epoch(c, 1)),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    YearWeek,
    Era,
    Epoch,
    Julian,
    Offset,
    OffsetHour,
    OffsetMinute,
}

impl Part {
    pub fn named(name: &str) -> Result<Self> {
        Ok(
            match (
                name.to_ascii_lowercase().as_str(),
                interval_unit(name).map(|unit| (unit.months, unit.days, unit.micros)),
            ) {
                (_, Some((12_000, ..))) => Self::Millennium,
                (_, Some((1200, ..))) => Self::Century,
                (_, Some((120, ..))) => Self::Decade,
                (_, Some((12, ..))) => Self::Year,
                (_, Some((3, ..))) => Self::Quarter,
                (_, Some((1, ..))) => Self::Month,
                (_, Some((_, 7, _))) => Self::Week,
                (_, Some((_, 1, _))) => Self::Day,
                (_, Some((.., HOUR))) => Self::Hour,
                (_, Some((.., MINUTE))) => Self::Minute,
                (_, Some((.., SECOND))) => Self::Second,
                (_, Some((.., 1000))) => Self::Millisecond,
                (_, Some(_)) => Self::Microsecond,
                ("dow" | "dayofweek" | "weekday", _) => Self::DayOfWeek,
                ("isodow", _) => Self::IsoDayOfWeek,
                ("doy" | "dayofyear", _) => Self::DayOfYear,
                ("isoyear", _) => Self::IsoYear,
                ("yearweek", _) => Self::YearWeek,
                ("era", _) => Self::Era,
                ("epoch", _) => Self::Epoch,
                ("julian", _) => Self::Julian,
                ("timezone", _) => Self::Offset,
                ("timezone_hour", _) => Self::OffsetHour,
                ("timezone_minute", _) => Self::OffsetMinute,
                _ => {
                    return Err(error!(
                        Value,
                        "'{name}' is not a part of a date or time, such as 'year', 'dow' or 'hour'"
                    ));
                }
            },
        )
    }

    fn is_of_clock(self) -> bool {
        matches!(self, Self::Hour | Self::Minute | Self::Second | Self::Millisecond | Self::Microsecond)
    }

    #[inline(always)]
    fn of_clock(self, micros: i64) -> i64 {
        match self {
            Self::Hour => micros / HOUR,
            Self::Minute => micros % HOUR / MINUTE,
            Self::Second => micros % MINUTE / SECOND,
            Self::Millisecond => micros % MINUTE / 1000,
            _ => micros % MINUTE,
        }
    }

    #[inline(always)]
    fn of_date(self, days: i32) -> i32 {
        let date = Civil::of(days);
        let ordinal = |years: i32| if date.year > 0 { (date.year - 1) / years + 1 } else { date.year / years - 1 };
        match self {
            Self::Millennium => ordinal(1000),
            Self::Century => ordinal(100),
            Self::Decade => date.year / 10,
            Self::Year => date.year,
            Self::Quarter => date.month.div_ceil(3) as i32,
            Self::Month => date.month as i32,
            Self::Day => date.day as i32,
            Self::DayOfWeek => (weekday(days) + 1) % 7,
            Self::IsoDayOfWeek => weekday(days) + 1,
            Self::DayOfYear => day_of_year(days),
            Self::Week => iso_week(days).1,
            Self::IsoYear => iso_week(days).0,
            Self::YearWeek => iso_week(days).0 * 100 + iso_week(days).1 * if iso_week(days).0 > 0 { 1 } else { -1 },
            Self::Era => (date.year > 0).into(),
            _ => 0,
        }
    }

    fn of_interval(self, span: Span) -> Option<i64> {
        let months = i64::from(span.months);
        Some(match self {
            Self::Millennium => months / 12_000,
            Self::Century => months / 1200,
            Self::Decade => months / 120,
            Self::Year => months / 12,
            Self::Quarter => months % 12 / 3 + 1,
            Self::Month => months % 12,
            Self::Day => span.days.into(),
            _ => self.is_of_clock().then(|| self.of_clock(span.micros))?,
        })
    }

    /// The part of a value of any temporal type; `None` for an infinity.
    fn of(self, value: i128, ty: &DataType, zone: &Zone) -> Result<Option<f64>> {
        let lacking = || error!(Value, "a value of type {ty} has no such part");
        let utc = match ty {
            // A year has a quarter of a day more than 365.
            Interval if self == Self::Epoch => {
                let span = Span::unpack(value);
                let extra = i128::from(span.months / 12) * i128::from(5 * DAY + DAY / 4);
                return Ok(Some((interval_micros(span) + extra) as f64 / 1e6));
            }
            Interval => return Ok(Some(self.of_interval(Span::unpack(value)).ok_or_else(lacking)? as f64)),
            Time if self.is_of_clock() => return Ok(Some(self.of_clock(value as i64) as f64)),
            Time if self != Self::Epoch => return Err(lacking()),
            _ if is_infinite(value as i64) || (*ty == Date && finite_date(value as i64).is_none()) => return Ok(None),
            Date => value * i128::from(DAY),
            TimestampNs | TimestampTzNs => value.div_euclid(1000),
            _ => value,
        };
        let offset = zone.offset(utc as i64);
        let (days, time) = if *ty == Date { (value as i32, 0) } else { split((utc as i64).saturating_add(offset)) };
        Ok(Some(match self {
            Self::Epoch => utc as f64 / 1e6,
            Self::Julian => f64::from(days) + 2_440_588.0 + time as f64 / DAY as f64,
            Self::Offset => (offset / SECOND) as f64,
            Self::OffsetHour => (offset / HOUR) as f64,
            Self::OffsetMinute => (offset % HOUR / MINUTE) as f64,
            _ if self.is_of_clock() => self.of_clock(time) as f64,
            _ => self.of_date(days).into(),
        }))
    }

    /// The part of finite dates or timestamps in UTC, with the commonest parts compiled on their own.
    fn of_all(self, values: &Values, ty: &DataType) -> Vec<i32> {
        if self.is_of_clock() {
            let micros = values.ints::<i64>();
            let clock = |part: Self| simd::collect(micros.iter().map(|&at| part.of_clock(split(at).1) as i32));
            return if self == Self::Hour { clock(Self::Hour) } else { clock(self) };
        }
        let days = match ty {
            Date => values.ints::<i32>(),
            _ => simd::collect(values.ints::<i64>().iter().map(|&at| split(at).0)).into(),
        };
        macro_rules! each {
            ($part:expr) => {
                simd::collect(days.iter().map(
                    #[inline(always)]
                    |&day| $part.of_date(day),
                ))
            };
        }
        match self {
            Self::Year => simd!(each!(Self::Year)),
            Self::Month => simd!(each!(Self::Month)),
            Self::Day => simd!(each!(Self::Day)),
            Self::Quarter => simd!(each!(Self::Quarter)),
            Self::DayOfWeek => simd!(each!(Self::DayOfWeek)),
            _ => each!(self),
        }
    }
}

pub fn day_of_year(days: i32) -> i32 {
    (i64::from(days) - Civil { month: 1, day: 1, ..Civil::of(days) }.days()) as i32 + 1
}

/// The ISO year and week, which are those of the week's Thursday.
pub fn iso_week(days: i32) -> (i32, i32) {
    let thursday = days.saturating_add(3 - weekday(days));
    (Civil::of(thursday).year, (day_of_year(thursday) + 6) / 7)
}

/// The call, once an argument is known to be a date, a time, a timestamp or an interval.
pub fn temporal(c: Call, arg: usize) -> Result<Call> {
    match c.ty(arg) {
        Date | Time | Interval => Ok(c),
        ty if ty.is_timestamp() => Ok(c),
        Null => c.cast_arg(arg, &Date),
        Text if c.constant(arg).is_some() => c.cast_arg(arg, &Timestamp),
        ty => Err(error!(Sql, "{} takes a date, time, timestamp or interval, not {ty}; add a cast", c.name)),
    }
}

fn named_part(c: Call) -> Result<Expr> {
    let c = temporal(c, 0)?;
    c.bind("date_part", [text_literal(c.name), c.arg(0)])
}

fn date_part(c: Call) -> Result<Expr> {
    let mut c = temporal(c, 1)?;
    let (ty, zone) = (c.ty(1), c.zone_of(1)?);
    let Some(part) = c.constant_text(0).map(Part::named).transpose()? else {
        return c.each(Double, move |row| Part::named(row.text(0))?.of(row.wide(1), &ty, &zone));
    };
    // Whether the type has the part does not depend on the value.
    part.of(0, &ty, &zone).map_err(|cause| error!(Sql, "'{}': {cause}", c.constant_text(0).unwrap_or_default()))?;
    let slow = {
        let (ty, zone) = (ty.clone(), zone.clone());
        move |row: Row| part.of(row.wide(1), &ty, &zone).ok().flatten()
    };
    if matches!(part, Part::Epoch | Part::Julian) {
        return c.each(Double, slow);
    }
    let infinity = match ty {
        Date if !part.is_of_clock() => Some(INFINITE_DATE.into()),
        Timestamp | TimestampTz if zone.is_utc() => Some(INFINITE_TIMESTAMP),
        _ => None,
    };
    c.kernel(BigInt, move |rows| match infinity {
        Some(infinity) if all_below(rows, 1, infinity) => rows.result(part.of_all(&rows.values(1), &ty)),
        _ => rows.build(Physical::Int, &|row, out| slow(row).map(|part| part as i64).push_to(out)),
    })
}

fn epoch(c: Call, unit_nanos: i128) -> Result<Expr> {
    let c = temporal(c, 0)?;
    let c = if c.ty(0) == Date { c.cast_arg(0, &Timestamp)? } else { c };
    let ty = c.ty(0);
    c.each(BigInt, move |row| {
        let nanos = match ty {
            Interval => interval_micros(row.interval(0)) * 1000,
            _ if is_infinite(row.int(0)) => return Ok(None),
            TimestampNs | TimestampTzNs => row.wide(0),
            _ => row.wide(0) * 1000,
        };
        let units = match ty {
            Interval | Time => nanos / unit_nanos,
            TimestampNs | TimestampTzNs => nanos.div_euclid(unit_nanos),
            _ => divide_rounding(nanos, unit_nanos),
        };
        i64::try_from(units).map(Some).map_err(|_| out_of_range("BIGINT"))
    })
}
