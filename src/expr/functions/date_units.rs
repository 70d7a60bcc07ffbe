//! Cuts dates, times and intervals to a unit of time, and counts units between them.

use super::call::Call;
use super::date_parts::{Part, temporal};
use super::dates::{SAFE, age, all_below, out_of_range, whole_units, with_dates};
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::Expr;
use crate::expr::calendar::*;
use crate::expr::cast::is_zoned;
use crate::expr::cast::parse_time::interval_unit;
use crate::expr::rows::{Output, Row, Rows};
use crate::vector::DataType::*;
use crate::vector::simd::{self, simd};
use crate::vector::{Interval as Span, Physical};

pub const ENTRIES: &[Entry] = &[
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

/// Stands for the year that is made of whole weeks.
const ISO_YEAR: Span = Span { months: 12, days: 7, micros: 0 };

/// Gives the unit that the first argument names, reading it only once if it is constant.
fn unit_reader(c: &Call) -> Result<impl Fn(Row) -> Result<Span> + use<>> {
    let read = |name: &str| {
        let unit = match Part::named(name)? {
            Part::DayOfWeek | Part::IsoDayOfWeek | Part::DayOfYear | Part::Julian => "day",
            Part::IsoYear => return Ok(ISO_YEAR),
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

/// A week belongs to the year of its Thursday.
fn iso_year(days: i32) -> i32 {
    Civil::of(days - weekday(days) + 3).year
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
        _ if unit == ISO_YEAR => {
            let in_first_week = Civil { year: iso_year(days), month: 1, day: 4 }.days();
            join(in_first_week - i64::from(weekday(in_first_week as i32)), 0)
        }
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
            if (1..=12).contains(&unit.months) && unit != ISO_YEAR && all_below(rows, 1, SAFE) {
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
            let length = if unit.days == 1 { DAY } else { unit.micros };
            if length > 0 && all_below(rows, 1, SAFE) {
                let units = whole_units(rows, 1, length);
                return rows.result(simd!(simd::collect(units.iter().map(|units| units.wrapping_mul(length)))));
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
    if unit == ISO_YEAR {
        return Some((iso_year(split(end).0) - iso_year(split(start).0)).into());
    }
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
