//! Reads a Python object as the value of a parameter. Invariant: a value arrives exactly, or is refused.

use evenkeel::arrow::datatypes::{DECIMAL128_MAX_PRECISION, IntervalMonthDayNano};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::*;

use crate::calendar::{EPOCH_ORDINAL, NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::classes;
use crate::errors::{DataError, NotSupportedError};

const MOST_LEVELS: usize = 64;

#[derive(Debug)]
pub enum Parameter {
    Null,
    Boolean(bool),
    Integer(i128),
    Decimal { units: i128, scale: u8 },
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Uuid([u8; 16]),
    Date(i32),
    Time { micros: i64 },
    Timestamp { nanos: i128, zoned: bool },
    Interval(IntervalMonthDayNano),
    List(Vec<Parameter>),
    Struct(Vec<(String, Parameter)>),
}

impl Parameter {
    pub fn of(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::at_level(value, 0)
    }

    fn at_level(value: &Bound<'_, PyAny>, level: usize) -> PyResult<Self> {
        let py = value.py();
        let inner = |value: &Bound<'_, PyAny>| Self::at_level(value, level + 1);
        Ok(if level > MOST_LEVELS {
            return Err(DataError::new_err(format!("a parameter is nested more than {MOST_LEVELS} levels deep")));
        } else if value.is_none() {
            Self::Null
        } else if let Ok(flag) = value.cast::<PyBool>() {
            Self::Boolean(flag.is_true())
        } else if value.is_instance_of::<PyInt>() {
            Self::Integer(value.extract::<i64>().map(i128::from).or_else(|_| value.extract()).map_err(too_many_digits)?)
        } else if let Ok(float) = value.cast::<PyFloat>() {
            Self::Float(float.value())
        } else if let Ok(text) = value.cast::<PyString>() {
            Self::Text(text.to_str()?.to_owned())
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            Self::Bytes(bytes.as_bytes().to_vec())
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            Self::List(value.try_iter()?.map(|item| inner(&item?)).collect::<PyResult<_>>()?)
        } else if let Ok(members) = value.cast::<PyDict>() {
            let members = members.copy()?.into_iter().map(|(name, member)| Ok((name.extract()?, inner(&member)?)));
            Self::Struct(members.collect::<PyResult<_>>()?)
        } else if value.is_instance_of::<PyDateTime>() {
            timestamp(value)?
        } else if value.is_instance_of::<PyDate>() {
            Self::Date(value.call_method0(intern!(py, "toordinal"))?.extract::<i32>()? - EPOCH_ORDINAL)
        } else if value.is_instance_of::<PyTime>() {
            time(value)?
        } else if value.is_instance_of::<PyDelta>() {
            let nanos = nanos_of(value)?;
            Self::Interval(IntervalMonthDayNano::new(0, (nanos / NANOS_PER_DAY) as i32, (nanos % NANOS_PER_DAY) as i64))
        } else if value.is_instance(classes::decimal(py)?)? {
            decimal(value)?
        } else if value.is_instance(classes::uuid(py)?)? {
            Self::Uuid(value.getattr(intern!(py, "bytes"))?.extract()?)
        } else {
            inner(&py.import("evenkeel._plain")?.call_method1("plain", (value,))?)?
        })
    }
}

pub fn too_many_digits<T>(_: T) -> PyErr {
    DataError::new_err(format!("a parameter has more than {DECIMAL128_MAX_PRECISION} digits; pass it as a float"))
}

fn decimal(value: &Bound<'_, PyAny>) -> PyResult<Parameter> {
    if !value.call_method0("is_finite")?.is_truthy()? {
        return value.extract().map(Parameter::Float);
    }
    let (sign, digits, exponent): (u8, Vec<u8>, i64) = value.call_method0("as_tuple")?.extract()?;
    let exact = || {
        let units = digits.iter().try_fold(0i128, |units, &digit| units.checked_mul(10)?.checked_add(digit.into()))?;
        let units = units.checked_mul(10i128.checked_pow(exponent.max(0).try_into().ok()?)?)?;
        let scale = u8::try_from(-exponent.min(0)).ok()?;
        Some(Parameter::Decimal { units: if sign == 0 { units } else { -units }, scale })
    };
    exact().ok_or_else(|| too_many_digits(()))
}

fn timestamp(value: &Bound<'_, PyAny>) -> PyResult<Parameter> {
    let py = value.py();
    // pandas' NaT is a datetime that does not equal itself.
    if value.ne(value)? {
        return Ok(Parameter::Null);
    }
    let zoned = !value.call_method0(intern!(py, "utcoffset"))?.is_none();
    let utc = PyTzInfo::utc(py)?;
    let epoch = PyDateTime::new(py, 1970, 1, 1, 0, 0, 0, 0, zoned.then_some(&*utc))?;
    Ok(Parameter::Timestamp { nanos: nanos_of(&value.sub(epoch)?)?, zoned })
}

fn time(value: &Bound<'_, PyAny>) -> PyResult<Parameter> {
    if !value.getattr("tzinfo")?.is_none() {
        return Err(NotSupportedError::new_err("a time of day with a zone has no SQL type; pass a datetime"));
    }
    let part = |name| value.getattr(name)?.extract::<i64>();
    let seconds = (part("hour")? * 60 + part("minute")?) * 60 + part("second")?;
    Ok(Parameter::Time { micros: seconds * 1_000_000 + part("microsecond")? })
}

fn nanos_of(delta: &Bound<'_, PyAny>) -> PyResult<i128> {
    let part = |name| delta.getattr(name)?.extract::<i64>().map(i128::from);
    // Only pandas' subclass has them.
    let nanos = if delta.is_exact_instance_of::<PyDelta>() { 0 } else { part("nanoseconds").unwrap_or(0) };
    Ok(part("days")? * NANOS_PER_DAY + part("seconds")? * NANOS_PER_SECOND + part("microseconds")? * 1000 + nanos)
}

/// The items of a sequence of parameters. A text or a mapping would iterate too, but never as was meant.
pub fn each_of(parameters: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<Parameter>> {
    let Some(parameters) = parameters else { return Ok(Vec::new()) };
    let is_usual = parameters.is_instance_of::<PyList>() || parameters.is_instance_of::<PyTuple>();
    let is_misleading = || {
        parameters.is_instance_of::<PyString>()
            || parameters.is_instance_of::<PyBytes>()
            || parameters.is_instance_of::<PySet>()
            || parameters.cast::<PyMapping>().is_ok()
    };
    match parameters.try_iter() {
        Ok(items) if is_usual || !is_misleading() => items.map(|item| Parameter::of(&item?)).collect(),
        _ => Err(PyTypeError::new_err(format!(
            "parameters are a list or tuple with one value for each ?, not {}",
            parameters.get_type().name()?
        ))),
    }
}
