//! Python's dates, times and durations from Arrow's. Where Python needs it, a month counts as 30 days.

use evenkeel::arrow::datatypes::{IntervalMonthDayNano, TimeUnit};
use jiff::SignedDuration;
use jiff::civil::{self, Date, DateTime};
use pyo3::prelude::*;
use pyo3::types::{PyDate, PyDateTime, PyDelta, PyTime, PyTzInfo};

use crate::errors::DataError;

/// What `date.toordinal` gives for 1970-01-01.
pub const EPOCH_ORDINAL: i32 = 719_163;
pub const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;
pub const MICROS_PER_DAY: i64 = 86_400_000_000;
const FIRST: DateTime = civil::datetime(1, 1, 1, 0, 0, 0, 0);

/// `infinity` is the sign of a value that stands for one, and otherwise 0. It becomes Python's first or last moment.
fn moment(since_epoch: SignedDuration, infinity: i64) -> PyResult<DateTime> {
    let finite = || civil::datetime(1970, 1, 1, 0, 0, 0, 0).checked_add(since_epoch).ok().filter(|it| *it >= FIRST);
    match infinity {
        0 => finite().ok_or_else(|| DataError::new_err("Python has no dates outside the years 1 to 9999")),
        1.. => Ok(DateTime::MAX),
        _ => Ok(FIRST),
    }
}

pub fn date(py: Python<'_>, days: i32) -> PyResult<Bound<'_, PyAny>> {
    let infinity = i64::from(days / i32::MAX);
    let date: Date = moment(SignedDuration::from_hours(i64::from(days) * 24), infinity)?.date();
    Ok(PyDate::new(py, date.year().into(), date.month() as u8, date.day() as u8)?.into_any())
}

pub fn timestamp(py: Python<'_>, ticks: i64, unit: TimeUnit, zoned: bool) -> PyResult<Bound<'_, PyAny>> {
    let since_epoch = match unit {
        TimeUnit::Nanosecond => SignedDuration::from_nanos(ticks),
        _ => SignedDuration::from_micros(ticks),
    };
    let at = moment(since_epoch, ticks / i64::MAX)?;
    let [month, day, hour, minute, second] =
        [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|n| n as u8);
    let micros = at.subsec_nanosecond() as u32 / 1000;
    let utc = PyTzInfo::utc(py)?;
    Ok(PyDateTime::new(py, at.year().into(), month, day, hour, minute, second, micros, zoned.then_some(&*utc))?
        .into_any())
}

pub fn time(py: Python<'_>, micros: i64) -> PyResult<Bound<'_, PyAny>> {
    if micros >= MICROS_PER_DAY {
        return Err(DataError::new_err("Python has no time of day 24:00:00"));
    }
    let seconds = micros / 1_000_000;
    let [hour, minute, second] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|part| part as u8);
    Ok(PyTime::new(py, hour, minute, second, (micros % 1_000_000) as u32, None)?.into_any())
}

pub fn micros_of(span: IntervalMonthDayNano) -> i128 {
    (i128::from(span.months) * 30 + i128::from(span.days)) * i128::from(MICROS_PER_DAY)
        + i128::from(span.nanoseconds / 1000)
}

pub fn timedelta(py: Python<'_>, span: IntervalMonthDayNano) -> PyResult<Bound<'_, PyAny>> {
    let (micros, day) = (micros_of(span), i128::from(MICROS_PER_DAY));
    let days = i32::try_from(micros / day).unwrap_or(i32::MAX);
    let delta = PyDelta::new(py, days, (micros % day / 1_000_000) as i32, (micros % 1_000_000) as i32, true);
    Ok(delta.map_err(|_| DataError::new_err("an interval is too long for Python's timedelta"))?.into_any())
}
