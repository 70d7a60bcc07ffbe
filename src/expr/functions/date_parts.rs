//! Takes the parts of dates, times and intervals, cuts them to a part, and counts parts between them.

use super::call::{Call, text_literal};
use super::dates::{SAFE, age, all_below, out_of_range, with_dates};
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::Expr;
use crate::expr::calendar::*;
use crate::expr::cast::is_zoned;
use crate::expr::cast::parse_time::interval_unit;
use crate::expr::rows::{Output, Row, Rows};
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
    entry("epoch_ms(t any)", "The milliseconds since 1970. | epoch_ms(TIMESTAMP '1970-01-01 00:00:01') => 1000", |c| {
        epoch(c, 1_000_000)
    }),
    entry("epoch_us(t any)", "The microseconds since 1970. | epoch_us(INTERVAL 1 SECOND) => 1000000", |c| {
        epoch(c, 1000)
    }),
    entry("epoch_ns(t any)", "The nanoseconds since 1970. | epoch_ns(TIME '00:00:01') => 1000000000", |c| epoch(c, 1)),
    entry(
        "date_trunc datetrunc(part text, t timestamp)",
        "The start of the year, week, hour and so on. | date_trunc('month', DATE '2024-02-29') => 2024-02-01 00:00:00",
        date_trunc,
    ),
    entry(
        "date_trunc datetrunc(part text, span interval)",
        "Without the smaller parts. | date_trunc('hour', INTERVAL 90 MINUTE) => 01:00:00",
        |c| {
            let unit = unit_reader(&c)?;
            c.each(Interval, move |row| {
                let (span, unit) = (row.interval(1), unit(row)?);
                Ok(match unit {
                    Span { months: 1.., .. } => {
                        Span { months: span.months - span.months % unit.months, ..Span::default() }
                    }
                    Span { days: 1.., .. } => Span { days: span.days - span.days % unit.days, micros: 0, ..span },
                    _ => Span { micros: span.micros - span.micros % unit.micros, ..span },
                })
            })
        },
    ),
    entry(
        "date_diff datediff(part text, start timestamp, end timestamp)",
        "How many times the part changes on the way. | date_diff('month', DATE '2024-01-31', DATE '2024-02-01') => 1",
        |c| count_parts(c, boundaries),
    ),
    entry(
        "date_diff datediff(part text, start time, end time)",
        "The same. | date_diff('hour', TIME '01:59', TIME '02:00') => 1",
        |c| count_parts(c, boundaries),
    ),
    entry(
        "date_sub datesub(part text, start timestamp, end timestamp)",
        "How many whole parts fit on the way. | date_sub('month', DATE '2024-01-31', DATE '2024-02-01') => 0",
        |c| count_parts(c, whole_parts),
    ),
    entry(
        "time_bucket(width interval, t any, origin any?)",
        "The start of the bucket that holds `t`. Buckets start on 2000-01-03, or 2000-01-01 for months, unless a timestamp or an offset is given. | time_bucket(INTERVAL 15 MINUTE, TIMESTAMP '2024-01-01 10:44') => 2024-01-01 10:30:00",
        time_bucket,
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Part {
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
    fn named(name: &str) -> Result<Self> {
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
fn temporal(c: Call, arg: usize) -> Result<Call> {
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
        i64::try_from(if ty == Interval { nanos / unit_nanos } else { nanos.div_euclid(unit_nanos) })
            .map(Some)
            .map_err(|_| out_of_range("BIGINT"))
    })
}

/// Gives the unit that the first argument names, reading it only once if it is constant.
fn unit_reader(c: &Call) -> Result<impl Fn(Row) -> Result<Span> + use<>> {
    let read = |name: &str| {
        let unit = match Part::named(name)? {
            Part::DayOfWeek | Part::IsoDayOfWeek | Part::DayOfYear | Part::Julian => "day",
            Part::YearWeek => "week",
            Part::Epoch => "second",
            _ => name,
        };
        interval_unit(unit).ok_or_else(|| error!(Value, "'{name}' is not a unit of time, such as 'month' or 'hour'"))
    };
    let constant = c.constant_text(0).map(read).transpose()?;
    Ok(move |row: Row| constant.map_or_else(|| read(row.text(0)), Ok))
}

#[inline(always)]
fn month_number(timestamp: i64) -> i64 {
    let date = Civil::of(split(timestamp).0);
    i64::from(date.year) * 12 + i64::from(date.month) - 1
}

fn month_start(number: i64) -> Option<i64> {
    join(
        Civil { year: number.div_euclid(12).try_into().ok()?, month: number.rem_euclid(12) as u32 + 1, day: 1 }.days(),
        0,
    )
}

#[inline(always)]
fn truncate(timestamp: i64, unit: Span) -> Option<i64> {
    let days = split(timestamp).0;
    match unit {
        _ if is_infinite(timestamp) => Some(timestamp),
        Span { months: 1.., .. } => {
            month_start(month_number(timestamp) - month_number(timestamp).rem_euclid(unit.months.into()))
        }
        Span { days: 7, .. } => join((days - weekday(days)).into(), 0),
        Span { days: 1, .. } => join(days.into(), 0),
        _ => timestamp.checked_sub(timestamp.rem_euclid(unit.micros)),
    }
}

fn date_trunc(mut c: Call) -> Result<Expr> {
    let (ty, zone, unit) = (c.ty(1), c.zone_of(1)?, unit_reader(&c)?);
    let varies = c.constant(0).is_none();
    c.fallible_if(varies).kernel(ty, move |rows: &Rows| {
        if zone.is_utc() && !varies {
            let (unit, all) = (unit(rows.row(0))?, rows.values(1).ints::<i64>());
            if (1..=12).contains(&unit.months) && all_below(rows, 1, SAFE) {
                let dates = with_dates(rows, 1).1;
                return rows.result(simd!(simd::collect(dates.iter().map(
                    #[inline(always)]
                    |&days| {
                        let date = Civil::of(days);
                        let month = match unit.months {
                            1 => date.month,
                            3 => (date.month - 1) / 3 * 3 + 1,
                            _ => 1,
                        };
                        Civil { month, day: 1, ..date }.days().wrapping_mul(DAY)
                    }
                ))));
            }
            return rows.result(simd::collect(all.iter().map(|&at| truncate(at, unit).unwrap_or(-INFINITE_TIMESTAMP))));
        }
        rows.build(Physical::Int, &|row, out| {
            let (unit, local) = (unit(row)?, zone.to_local(row.int(1)));
            let start = truncate(local, unit).unwrap_or(-INFINITE_TIMESTAMP);
            // Within a day the offset is kept, so that an hour that the clocks repeat stays two hours.
            (if unit.micros > 0 { start.saturating_sub(local - row.int(1)) } else { zone.to_utc(start) }).push_to(out)
        })
    })
}

fn count_parts(c: Call, count: fn(i64, i64, Span) -> Option<i64>) -> Result<Expr> {
    let zoned = c.args.iter().any(|arg| is_zoned(&arg.ty));
    let mut c = if zoned { c.cast_arg(1, &TimestampTz)?.cast_arg(2, &TimestampTz)? } else { c };
    let (zone, unit) = (c.zone_of(1)?, unit_reader(&c)?);
    c.each(BigInt, move |row| {
        let (unit, start, end) = (unit(row)?, row.int(1), row.int(2));
        if is_infinite(start) || is_infinite(end) {
            return Ok(None);
        }
        let end = if unit.micros > 0 { end.saturating_add(zone.offset(start)) } else { zone.to_local(end) };
        count(zone.to_local(start), end, unit).map(Some).ok_or_else(|| out_of_range("BIGINT"))
    })
}

fn boundaries(start: i64, end: i64, unit: Span) -> Option<i64> {
    let number = |at: i64| match unit {
        Span { months: 1.., .. } => month_number(at).div_euclid(unit.months.into()),
        Span { days: 1.., .. } => split(at).0.into(),
        _ => at.div_euclid(unit.micros),
    };
    Some(number(end).checked_sub(number(start))? / i64::from(unit.days.max(1)))
}

fn whole_parts(start: i64, end: i64, unit: Span) -> Option<i64> {
    if unit.months == 0 {
        return Some(end.checked_sub(start)? / interval_micros(unit) as i64);
    }
    if end < start {
        return Some(-whole_parts(end, start, unit)?);
    }
    // A month that ends on the last day of a shorter month is whole too.
    let months = age(end, start)?.months;
    let one_more = add_interval(start, Span { months: months + 1, ..Span::default() }, &Zone::UTC)? <= end;
    Some(((months + i32::from(one_more)) / unit.months).into())
}

fn time_bucket(c: Call) -> Result<Expr> {
    const MONDAY_2000: i64 = 10_959 * DAY;
    let c = temporal(c, 1)?;
    let ty = c.ty(1);
    if ty == Date {
        let start = time_bucket(Call::new(c.name, c.args.clone(), c.settings).cast_arg(1, &Timestamp)?)?;
        return crate::expr::cast(start, &Date, c.settings);
    }
    if c.args.get(2).is_some_and(|origin| origin.ty == Interval) {
        return c.copying(|c| {
            let start = c.bind(c.name, [c.arg(0), c.bind("-", [c.arg(1), c.arg(2)])?])?;
            c.bind("+", [start, c.arg(2)])
        });
    }
    let ty = if is_zoned(&ty) { TimestampTz } else { Timestamp };
    (1..c.args.len()).try_fold(c, |c, arg| c.cast_arg(arg, &ty))?.each(ty, |row| {
        let (width, at, origin) = (row.interval(0), row.int(1), if row.has(2) { row.int(2) } else { MONDAY_2000 });
        let floor = |at: i128, origin: i128, width: i128| at - (at - origin).rem_euclid(width);
        let start = match width {
            _ if is_infinite(at) => Some(at),
            Span { months: 1.., days: 0, micros: 0 } => {
                month_start(floor(month_number(at).into(), month_number(origin).into(), width.months.into()) as i64)
            }
            Span { months: 0, .. } if interval_micros(width) > 0 => {
                finite_timestamp(floor(at.into(), origin.into(), interval_micros(width)))
            }
            _ => return Err(error!(Value, "the width must be positive, and either months alone or without months")),
        };
        start.ok_or_else(|| out_of_range("timestamp"))
    })
}
