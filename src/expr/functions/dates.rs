//! Arithmetic on dates, times and intervals, and the functions that make them.

use arrow::buffer::ScalarBuffer;

use super::call::{self, Call, Traits};
use super::{Entry, entry};
use crate::error::{Error, Result, error};
use crate::expr::calendar::*;
use crate::expr::cast::parse_time::interval_unit;
use crate::expr::cast::{cast, is_zoned, to_nanos};
use crate::expr::divide::{EXACT_IN_FLOATS, floor_quotients};
use crate::expr::rows::{Output, Row, Rows};
use crate::expr::{ArithmeticOp, Expr, Op};
use crate::vector::DataType::{self, *};
use crate::vector::simd::{self, simd};
use crate::vector::{Interval as Span, Physical, Scalar};

pub const ENTRIES: &[Entry] = &[
    entry("+ date_add(d date, days integer)", "A later date. | DATE '2024-02-28' + 2 => 2024-03-01", |c| {
        add_days(c, 1)
    }),
    entry("+(days integer, d date)", "The same. | 1 + DATE '2024-02-28' => 2024-02-29", |c| swapped(c, "+")),
    entry("-(d date, days integer)", "An earlier date. | DATE '2024-03-01' - 1 => 2024-02-29", |c| add_days(c, -1)),
    entry("-(a date, b date)", "The days from `b` to `a`. | DATE '2024-03-01' - DATE '2024-02-01' => 29", |c| {
        Ok(Expr::new(Op::Arithmetic(ArithmeticOp::Subtract), c.args, BigInt).folded())
    }),
    entry(
        "+ date_add(t timestamp, span interval)",
        "A later timestamp. A day that the month lacks becomes its last. | DATE '2024-01-31' + INTERVAL 1 MONTH => 2024-02-29 00:00:00",
        shift,
    ),
    entry(
        "+(span interval, t timestamp)",
        "The same. | INTERVAL 1 HOUR + DATE '2024-01-01' => 2024-01-01 01:00:00",
        |c| swapped(c, "+"),
    ),
    entry(
        "-(t timestamp, span interval)",
        "An earlier timestamp. | DATE '2024-01-01' - INTERVAL 1 DAY => 2023-12-31 00:00:00",
        add_opposite,
    ),
    entry(
        "+ date_add(t timestamp_ns, span interval)",
        "A later timestamp, with its nanoseconds. | make_timestamp_ns(1) + INTERVAL 1 DAY => 1970-01-02 00:00:00.000000001",
        |c| keeping_nanos(c, 0),
    ),
    entry(
        "+(span interval, t timestamp_ns)",
        "The same. | INTERVAL 1 DAY + make_timestamp_ns(0) => 1970-01-02 00:00:00",
        |c| swapped(c, "+"),
    ),
    entry(
        "-(t timestamp_ns, span interval)",
        "An earlier one. | make_timestamp_ns(0) - INTERVAL 1 DAY => 1969-12-31 00:00:00",
        add_opposite,
    ),
    entry(
        "-(a timestamp, b timestamp)",
        "The days and time from `b` to `a`. | TIMESTAMP '2024-01-03 01:00' - TIMESTAMP '2024-01-01' => 2 days 01:00:00",
        difference,
    ),
    entry(
        "+(d date, t time)",
        "That time on that date. | DATE '2024-01-01' + TIME '08:30' => 2024-01-01 08:30:00",
        |c| {
            c.each(Timestamp, |row| match finite_date(row.int(0)) {
                None => Ok(row.int(0).signum() * INFINITE_TIMESTAMP),
                Some(_) => join(row.int(0), row.int(1)).ok_or_else(|| out_of_range("timestamp")),
            })
        },
    ),
    entry("+(t time, d date)", "The same. | TIME '08:30' + DATE '2024-01-01' => 2024-01-01 08:30:00", |c| {
        swapped(c, "+")
    }),
    entry(
        "+ date_add(t time, span interval)",
        "A later time, around the clock. | TIME '23:00' + INTERVAL 2 HOUR => 01:00:00",
        |c| c.each(Time, |row| (row.int(0) + row.interval(1).micros % DAY).rem_euclid(DAY)),
    ),
    entry("+(span interval, t time)", "The same. | INTERVAL 2 HOUR + TIME '08:00' => 10:00:00", |c| swapped(c, "+")),
    entry("-(t time, span interval)", "An earlier time. | TIME '01:00' - INTERVAL 2 HOUR => 23:00:00", add_opposite),
    entry(
        "+(a interval, b interval)",
        "The sum, part by part. | INTERVAL 1 DAY + INTERVAL 25 HOUR => 1 day 25:00:00",
        |c| spans(c, |row| add_intervals(row.interval(0), row.interval(1))),
    ),
    entry(
        "-(a interval, b interval)",
        "The difference. | INTERVAL 1 MONTH - INTERVAL 1 DAY => 1 month -1 day",
        add_opposite,
    ),
    entry("-(span interval)", "The opposite. | -INTERVAL 2 DAY => -2 days", |c| {
        spans(c, |row| multiply_interval(row.interval(0), -1))
    }),
    entry("*(span interval, factor number)", "A multiple. | INTERVAL 1 MONTH * 1.5 => 1 month 15 days", |c| {
        if c.ty(1).is_integer() {
            return spans(c, |row| multiply_interval(row.interval(0), row.wide(1)));
        }
        spans(c.cast_arg(1, &Double)?, |row| scale_interval(row.interval(0), |part| part * row.float(1)))
    }),
    entry("*(factor number, span interval)", "The same. | 3 * INTERVAL 2 DAY => 6 days", |c| swapped(c, "*")),
    entry("/(span interval, divisor double)", "A fraction. | INTERVAL 1 DAY / 4 => 06:00:00", |c| {
        spans(c, |row| scale_interval(row.interval(0), |part| part / row.float(1)))
    }),
    entry("to_millennia(n integer)", "An interval. | to_millennia(1) => 1000 years", to_interval),
    entry("to_centuries(n integer)", "An interval. | to_centuries(2) => 200 years", to_interval),
    entry("to_decades(n integer)", "An interval. | to_decades(2) => 20 years", to_interval),
    entry("to_years(n integer)", "An interval. | to_years(2) => 2 years", to_interval),
    entry("to_quarters(n integer)", "An interval. | to_quarters(2) => 6 months", to_interval),
    entry("to_months(n integer)", "An interval. | to_months(14) => 1 year 2 months", to_interval),
    entry("to_weeks(n integer)", "An interval. | to_weeks(2) => 14 days", to_interval),
    entry("to_days(n integer)", "An interval. | to_days(2) => 2 days", to_interval),
    entry("to_hours(n integer)", "An interval. | to_hours(30) => 30:00:00", to_interval),
    entry("to_minutes(n integer)", "An interval. | to_minutes(90) => 01:30:00", to_interval),
    entry("to_seconds(n number)", "An interval. | to_seconds(1.5) => 00:00:01.5", to_interval),
    entry("to_milliseconds(n number)", "An interval. | to_milliseconds(20) => 00:00:00.02", to_interval),
    entry("to_microseconds(n integer)", "An interval. | to_microseconds(1) => 00:00:00.000001", to_interval),
    entry(
        "make_date(year integer, month integer, day integer)",
        "A date from its parts. | make_date(2024, 2, 29) => 2024-02-29",
        |c| c.each(Date, make_date),
    ),
    entry("make_date(days integer)", "The date that many days after 1970-01-01. | make_date(31) => 1970-02-01", |c| {
        c.each(Date, |row| finite_date(row.int(0)).ok_or_else(|| out_of_range("date")))
    }),
    entry(
        "make_time(hour integer, minute integer, seconds double)",
        "A time from its parts. | make_time(8, 5, 1.5) => 08:05:01.5",
        |c| c.each(Time, |row| make_time(row, 0)),
    ),
    entry(
        "make_timestamp(year integer, month integer, day integer, hour integer, minute integer, seconds double)",
        "A timestamp from its parts. | make_timestamp(2024, 1, 2, 3, 4, 5) => 2024-01-02 03:04:05",
        |c| {
            c.each(Timestamp, |row| {
                join(make_date(row)?.into(), make_time(row, 3)?).ok_or_else(|| out_of_range("timestamp"))
            })
        },
    ),
    entry(
        "make_timestamp(microseconds integer)",
        "A timestamp, counted from 1970. | make_timestamp(0) => 1970-01-01 00:00:00",
        |c| from_epoch(c, 1, Timestamp),
    ),
    entry(
        "epoch_ms make_timestamp_ms(milliseconds integer)",
        "The same. | epoch_ms(1500) => 1970-01-01 00:00:01.5",
        |c| from_epoch(c, 1000, Timestamp),
    ),
    entry(
        "make_timestamp_ns(nanoseconds integer)",
        "The same. | make_timestamp_ns(1) => 1970-01-01 00:00:00.000000001",
        |c| from_epoch(c, 1, TimestampNs),
    ),
    entry(
        "to_timestamp(seconds double)",
        "An instant, counted from 1970 UTC. | to_timestamp(60) => 1970-01-01 00:01:00+00",
        |c| {
            c.each(TimestampTz, |row| {
                let micros = Some((row.float(0) * 1e6).round()).filter(|micros| micros.is_finite());
                micros.and_then(|micros| finite_timestamp(micros as i128)).ok_or_else(|| out_of_range("timestamp"))
            })
        },
    ),
    entry("last_day(t timestamp)", "The last date of the month. | last_day(DATE '2024-02-10') => 2024-02-29", |c| {
        c.cast_arg(0, &Date)?.each(Date, |row| {
            let date = Civil::of(finite_date(row.int(0))?);
            finite_date(Civil { day: date.month_length(), ..date }.days())
        })
    }),
    entry(
        "timezone(zone text, t timestamp)",
        "AT TIME ZONE: the wall clock there at an instant, or the instant of a wall-clock time there. | TIMESTAMP '2024-07-01 12:00' AT TIME ZONE 'Europe/Paris' => 2024-07-01 10:00:00+00",
        at_time_zone,
    ),
    entry(
        "timezone(zone text, t timestamp_ns)",
        "The same, with its nanoseconds. | timezone('UTC', make_timestamp_ns(1)) => 1970-01-01 00:00:00.000000001+00",
        |c| keeping_nanos(c, 1),
    ),
    entry(
        "age(a timestamp, b timestamp)",
        "The years, months, days and time from `b` to `a`. | age(DATE '2024-03-15', DATE '2023-01-10') => 1 year 2 months 5 days",
        |c| c.cast_all(&Timestamp)?.each(Interval, |row| age(row.int(0), row.int(1))),
    ),
    entry("age(t timestamp)", "The same, up to the start of today. | age(current_date) => 00:00:00", |c| {
        c.bind("age", [c.bind("current_date", [])?, c.arg(0)])
    }),
    entry(
        "now current_timestamp get_current_timestamp transaction_timestamp()",
        "When the statement began. | now() = now() => true",
        |c| now(&c, &TimestampTz),
    ),
    entry("current_date today()", "The date then, in the session's time zone. | today() = now()::DATE => true", |c| {
        now(&c, &Date)
    }),
    entry(
        "localtimestamp current_localtimestamp()",
        "The wall clock then. | current_localtimestamp() = now()::TIMESTAMP => true",
        |c| now(&c, &Timestamp),
    ),
    entry(
        "localtime current_localtime current_time()",
        "The time of day then. | current_localtime() <= TIME '24:00' => true",
        |c| now(&c, &Time),
    ),
];

pub fn out_of_range(what: &str) -> Error {
    error!(Value, "the result is out of the range of a {what}")
}

fn swapped(c: Call, name: &str) -> Result<Expr> {
    c.bind(name, [c.arg(1), c.arg(0)])
}

fn add_opposite(c: Call) -> Result<Expr> {
    c.bind("+", [c.arg(0), c.bind("-", [c.arg(1)])?])
}

/// A timestamp in nanoseconds with these cut off. A cast would round them, perhaps into the next day.
pub fn whole_micros(nanos: Expr) -> Expr {
    let ty = if is_zoned(&nanos.ty) { TimestampTz } else { Timestamp };
    let kernel = |rows: &Rows| {
        let nanos = rows.values(0).ints::<i64>();
        rows.result(simd::collect(nanos.iter().map(|&at| if is_infinite(at) { at } else { at.div_euclid(1000) })))
    };
    call::node("whole_microseconds", "", Traits::PLAIN, vec![nanos], ty, Box::new(kernel))
}

/// Makes the call on the whole microseconds of an argument, and adds its nanoseconds to the result.
fn keeping_nanos(c: Call, arg: usize) -> Result<Expr> {
    c.copying(|mut c| {
        let nanos = c.arg(arg);
        c.args[arg] = whole_micros(c.arg(arg));
        let micros = c.bind(c.name, c.args.clone())?;
        let ty = if is_zoned(&micros.ty) { TimestampTzNs } else { TimestampNs };
        Call::new("with_nanoseconds", vec![micros, nanos], c.settings)
            .each(ty, |row| to_nanos(row.int(0), row.int(1).rem_euclid(1000)).ok_or_else(|| out_of_range("timestamp")))
    })
}

fn spans(c: Call, compute: fn(Row) -> Option<Span>) -> Result<Expr> {
    c.each(Interval, move |row| {
        compute(row).ok_or_else(|| error!(Value, "the result is out of the range of an interval"))
    })
}

fn scale_interval(span: Span, scale: impl Fn(f64) -> f64) -> Option<Span> {
    fractional_interval(scale(span.months.into()), scale(span.days.into()), scale(span.micros as f64))
}

/// Whether every value of an argument is less than `limit` from zero.
pub fn all_below(rows: &Rows, arg: usize, limit: i64) -> bool {
    let bounds = rows.args[arg].entries().int_bounds();
    bounds.is_none_or(|(least, greatest)| -i128::from(limit) < least && greatest < limit.into())
}

fn add_days(c: Call, sign: i32) -> Result<Expr> {
    c.fallible().kernel(Date, move |rows| {
        if (0..2).all(|arg| all_below(rows, arg, i64::from(INFINITE_DATE / 2))) {
            let (dates, days) = (rows.values(0).ints::<i32>(), rows.values(1).ints::<i32>());
            let pairs = dates.iter().zip(days.iter());
            return rows
                .result(simd!(simd::collect(pairs.map(|(date, days)| date.wrapping_add(days.wrapping_mul(sign))))));
        }
        rows.build(Physical::Int, &|row, out| match finite_date(row.int(0)) {
            None => row.int(0).push_to(out),
            Some(_) => {
                let moved = row.int(0).saturating_add(row.int(1).saturating_mul(sign.into()));
                finite_date(moved).ok_or_else(|| out_of_range("date")).push_to(out)
            }
        })
    })
}

/// A timestamp this near 1970 can be moved by ten thousand years and more.
pub const SAFE: i64 = INFINITE_TIMESTAMP / 2;

/// The timestamps of an argument, and their dates.
pub fn with_dates(rows: &Rows, arg: usize) -> (ScalarBuffer<i64>, Vec<i32>) {
    let timestamps = rows.values(arg).ints::<i64>();
    let dates = whole_units(rows, arg, DAY);
    (timestamps, simd!(simd::collect(dates.iter().map(|&days| days as i32))))
}

/// How many times `unit` goes into each timestamp of an argument, rounded down.
pub fn whole_units(rows: &Rows, arg: usize, unit: i64) -> Vec<i64> {
    let timestamps = rows.values(arg).ints::<i64>();
    match unit > 1 && all_below(rows, arg, EXACT_IN_FLOATS) {
        true => floor_quotients(&timestamps, unit),
        false => timestamps.iter().map(|at| at.div_euclid(unit)).collect(),
    }
}

fn shift(mut c: Call) -> Result<Expr> {
    let is_short = |span: Span| {
        span.months.unsigned_abs().max(span.days.unsigned_abs()) < 100_000
            && span.micros.unsigned_abs() < SAFE as u64 / 2
    };
    let (ty, zone) = (c.ty(0), c.zone_of(0)?);
    // As in DuckDB, an instant that goes back takes its elapsed time before its months and days.
    let zoned = is_zoned(&ty);
    let goes_back = move |span: Span| zoned && (span.months < 0 || span.days < 0 || span.micros < 0);
    let span = c.constant(1).and_then(Scalar::as_int).map(Span::unpack);
    let span = span.filter(|&span| !goes_back(span) || span.months == 0 || span.micros == 0);
    let elapsed = span.filter(|span| span.months == 0 && (span.days == 0 || zone.is_utc())).map(interval_micros);
    let elapsed = elapsed.filter(|micros| micros.abs() < SAFE.into()).map(|micros| micros as i64);
    c.fallible().kernel(ty, move |rows| {
        if let Some(elapsed) = elapsed.filter(|_| all_below(rows, 0, SAFE)) {
            let starts = rows.values(0).ints::<i64>();
            return rows.result(simd!(simd::collect(starts.iter().map(|start| start.wrapping_add(elapsed)))));
        }
        if let Some(span) = span.filter(|span| is_short(*span) && zone.is_utc() && all_below(rows, 0, SAFE)) {
            let elapsed = interval_micros(Span { months: 0, ..span }) as i64;
            let (starts, dates) = with_dates(rows, 0);
            let moved = simd!(simd::collect(dates.iter().map(
                #[inline(always)]
                |&date| Civil::of(date).add_months(span.months).days() - i64::from(date)
            )));
            let ends = starts.iter().zip(moved).map(|(start, days)| start.wrapping_add(days * DAY + elapsed));
            return rows.result(simd::collect(ends));
        }
        rows.build(Physical::Int, &|row, out| {
            let span @ Span { micros, .. } = row.interval(1);
            let steps = match goes_back(span) {
                true => &[Span { micros, ..Span::default() }, Span { micros: 0, ..span }][..],
                false => &[span],
            };
            let moved = steps.iter().try_fold(row.int(0), |at, &step| add_interval(at, step, &zone));
            moved.ok_or_else(|| out_of_range("timestamp")).push_to(out)
        })
    })
}

fn difference(c: Call) -> Result<Expr> {
    let ty = if c.args.iter().any(|arg| is_zoned(&arg.ty)) { TimestampTz } else { Timestamp };
    let mut c = c.cast_all(&ty)?;
    let zone = c.zone_of(0)?;
    c.each(Interval, move |row| {
        let (a, b) = (row.int(0).max(row.int(1)), row.int(0).min(row.int(1)));
        let between = || {
            // Whole days are counted on the wall clock, and the rest is elapsed time.
            let days = (zone.to_local(a).checked_sub(zone.to_local(b))? / DAY) as i32;
            let micros = a - add_interval(b, Span { days, ..Span::default() }, &zone)?;
            multiply_interval(Span { months: 0, days, micros }, if a == row.int(0) { 1 } else { -1 })
        };
        let finite = !is_infinite(a) && !is_infinite(b);
        finite.then(between).flatten().ok_or_else(|| error!(Value, "the timestamps are too far apart to subtract"))
    })
}

fn to_interval(c: Call) -> Result<Expr> {
    let unit = interval_unit(c.name.trim_start_matches("to_")).expect("the function is named after a unit");
    let too_long = || error!(Value, "the interval is too long");
    if c.ty(0).is_integer() {
        return c.each(Interval, move |row| multiply_interval(unit, row.wide(0)).ok_or_else(too_long));
    }
    c.cast_arg(0, &Double)?
        .each(Interval, move |row| scale_interval(unit, |part| part * row.float(0)).ok_or_else(too_long))
}

fn make_date(row: Row) -> Result<i32> {
    let (year, month, day) = (row.int(0), row.int(1), row.int(2));
    Civil::checked(year, month, day).ok_or_else(|| error!(Value, "{year}-{month}-{day} is not a date"))
}

fn make_time(row: Row, first: usize) -> Result<i64> {
    let (hour, minute, seconds) = (row.int(first), row.int(first + 1), row.float(first + 2));
    let in_range = (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&seconds);
    let micros = in_range.then(|| hour * HOUR + minute * MINUTE + (seconds * 1e6).round() as i64);
    micros.filter(|&micros| micros <= DAY).ok_or_else(|| error!(Value, "{hour}:{minute}:{seconds} is not a time"))
}

fn from_epoch(c: Call, factor: i128, ty: DataType) -> Result<Expr> {
    c.each(ty, move |row| finite_timestamp(row.wide(0).saturating_mul(factor)).ok_or_else(|| out_of_range("timestamp")))
}

fn at_time_zone(c: Call) -> Result<Expr> {
    let (ty, convert): (_, fn(&Zone, i64) -> i64) =
        if is_zoned(&c.ty(1)) { (Timestamp, Zone::to_local) } else { (TimestampTz, Zone::to_utc) };
    match c.constant_text(0).map(Zone::named).transpose()? {
        Some(zone) => c.each(ty, move |row| convert(&zone, row.int(1))),
        None => c.each(ty, move |row| Zone::named(row.text(0)).map(|zone| convert(&zone, row.int(1)))),
    }
}

pub fn age(later: i64, earlier: i64) -> Option<Span> {
    if is_infinite(later) || is_infinite(earlier) {
        return None;
    }
    if later < earlier {
        return multiply_interval(age(earlier, later)?, -1);
    }
    let [(end, end_time), (start, start_time)] = [later, earlier].map(|at| (Civil::of(split(at).0), split(at).1));
    let days = end.day as i32 - start.day as i32 - i32::from(end_time < start_time);
    Some(Span {
        months: (end.year - start.year) * 12 + end.month as i32 - start.month as i32 - i32::from(days < 0),
        days: if days < 0 { days + start.month_length() as i32 } else { days },
        micros: (end_time - start_time).rem_euclid(DAY),
    })
}

fn now(c: &Call, ty: &DataType) -> Result<Expr> {
    let micros = c.settings.now.get_or_init(jiff::Timestamp::now).as_microsecond();
    cast(Expr::literal(Scalar::Int(micros.into()), TimestampTz), ty, c.settings)
}
