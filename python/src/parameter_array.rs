//! Gives parameters their SQL types, by way of Arrow arrays. The items of a list get one type that holds them all.

use std::collections::HashMap;
use std::sync::Arc;

use evenkeel::Value;
use evenkeel::arrow::array::*;
use evenkeel::arrow::buffer::{NullBuffer, OffsetBuffer};
use evenkeel::arrow::datatypes::{DECIMAL128_MAX_PRECISION, Field, Fields};
use pyo3::prelude::*;

use crate::errors::{DataError, from_arrow, from_engine};
use crate::parameter::{Parameter, too_many_digits};

pub fn value_of(py: Python<'_>, parameter: Parameter) -> PyResult<Value> {
    Ok(match parameter {
        Parameter::Boolean(flag) => flag.into(),
        Parameter::Float(float) => float.into(),
        Parameter::Text(text) => text.into(),
        other => {
            let (field, array) = column("parameter", &[&other])?;
            Value::from_arrow(&field, &array).map_err(|error| from_engine(py, &error))?
        }
    })
}

/// Each item as `Some` of what the pattern picks from it, or `None` for NULL. Any other item is an error.
macro_rules! picked {
    ($items:expr, $($pattern:pat $(if $guard:expr)? => $value:expr),+) => {
        $items.iter().map(|item| match item {
            Parameter::Null => Ok(None),
            $($pattern $(if $guard)? => Ok(Some($value)),)+
            _ => Err(DataError::new_err("the items of a list parameter must be of one type")),
        }).collect::<PyResult<Vec<_>>>()?
    };
}

fn column(name: &str, items: &[&Parameter]) -> PyResult<(Field, ArrayRef)> {
    use Parameter::*;
    let first = items.iter().find(|item| !matches!(item, Null)).unwrap_or(&&Null);
    let array: ArrayRef = match first {
        Null => Arc::new(NullArray::new(items.len())),
        Boolean(_) => Arc::new(BooleanArray::from(picked!(items, Boolean(flag) => *flag))),
        Integer(_) | Decimal { .. } | Float(_) => numbers(items)?,
        Text(_) => Arc::new(StringViewArray::from_iter(picked!(items, Text(text) => text))),
        Bytes(_) => Arc::new(BinaryViewArray::from_iter(picked!(items, Bytes(bytes) => bytes))),
        Uuid(_) => {
            let ids = picked!(items, Uuid(id) => id).into_iter();
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids, 16).map_err(from_arrow)?)
        }
        Date(_) => Arc::new(Date32Array::from(picked!(items, Date(days) => *days))),
        Time { .. } => Arc::new(Time64MicrosecondArray::from(picked!(items, Time { micros } => *micros))),
        Timestamp { zoned: first, .. } => {
            timestamps(&picked!(items, Timestamp { nanos, zoned } if zoned == first => *nanos), *first)?
        }
        Interval(_) => Arc::new(IntervalMonthDayNanoArray::from(picked!(items, Interval(span) => *span))),
        List(_) => lists(&picked!(items, List(list) => &list[..]))?,
        Struct(members) => structs(members, &picked!(items, Struct(members) => &members[..]))?,
    };
    let mut field = Field::new(name, array.data_type().clone(), true);
    if matches!(first, Uuid(_)) {
        field.metadata_mut().insert("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned());
    }
    Ok((field, array))
}

fn numbers(items: &[&Parameter]) -> PyResult<ArrayRef> {
    use Parameter::*;
    if items.iter().any(|item| matches!(item, Float(_))) {
        return Ok(Arc::new(Float64Array::from(picked!(items,
            Float(float) => *float,
            Integer(int) => *int as f64,
            Decimal { units, scale } => *units as f64 / 10f64.powi((*scale).into())
        ))));
    }
    let exact = picked!(items, Integer(int) => (*int, 0), Decimal { units, scale } => (*units, *scale));
    let scale = exact.iter().flatten().map(|(_, scale)| *scale).max().unwrap_or(0);
    let rescaled = |(units, own): (i128, u8)| {
        let factor = 10i128.checked_pow((scale - own).into());
        factor.and_then(|factor| units.checked_mul(factor)).ok_or_else(|| too_many_digits(()))
    };
    let units = exact.into_iter().map(|number| number.map(rescaled).transpose()).collect::<PyResult<Vec<_>>>()?;
    let are_integers = !items.iter().any(|item| matches!(item, Decimal { .. }));
    if are_integers && let Some(ints) = narrowed(&units) {
        return Ok(Arc::new(Int32Array::from(ints)));
    }
    if are_integers && let Some(ints) = narrowed(&units) {
        return Ok(Arc::new(Int64Array::from(ints)));
    }
    let digits = units.iter().flatten().filter_map(|units| units.unsigned_abs().checked_ilog10()).max().unwrap_or(0);
    let precision = (digits as u8 + 1).max(scale).max(if are_integers { DECIMAL128_MAX_PRECISION } else { 1 });
    let decimals = Decimal128Array::from(units).with_precision_and_scale(precision, scale as i8);
    Ok(Arc::new(decimals.map_err(too_many_digits)?))
}

fn narrowed<T: TryFrom<i128>>(ints: &[Option<i128>]) -> Option<Vec<Option<T>>> {
    ints.iter().map(|int| int.map(T::try_from).transpose().ok()).collect()
}

fn timestamps(nanos: &[Option<i128>], zoned: bool) -> PyResult<ArrayRef> {
    let zone = zoned.then_some("UTC");
    if nanos.iter().flatten().all(|nanos| nanos % 1000 == 0) {
        let micros = nanos.iter().map(|nanos| nanos.map(|nanos| (nanos / 1000) as i64));
        return Ok(Arc::new(TimestampMicrosecondArray::from_iter(micros).with_timezone_opt(zone)));
    }
    let nanos = narrowed(nanos).ok_or_else(|| DataError::new_err("a timestamp is out of range for nanoseconds"))?;
    Ok(Arc::new(TimestampNanosecondArray::from(nanos).with_timezone_opt(zone)))
}

fn nulls_of<T>(items: &[Option<T>]) -> Option<NullBuffer> {
    Some(items.iter().map(Option::is_some).collect())
}

fn lists(lists: &[Option<&[Parameter]>]) -> PyResult<ArrayRef> {
    let (field, items) = column("item", &lists.iter().flatten().copied().flatten().collect::<Vec<_>>())?;
    let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, <[_]>::len)));
    Ok(Arc::new(ListArray::try_new(field.into(), offsets, items, nulls_of(lists)).map_err(from_arrow)?))
}

fn structs(first: &[(String, Parameter)], structs: &[Option<&[(String, Parameter)]>]) -> PyResult<ArrayRef> {
    let mut members = vec![vec![&Parameter::Null; structs.len()]; first.len()];
    let places: HashMap<_, _> = first.iter().map(|(name, _)| name).zip(0..).collect();
    let odd_keys = || DataError::new_err("a dict parameter needs keys, and those in one list need the same keys");
    for (row, own) in structs.iter().enumerate().filter_map(|(row, own)| Some((row, (*own)?))) {
        if own.is_empty() || own.len() != first.len() {
            return Err(odd_keys());
        }
        for (name, member) in own {
            let place: usize = *places.get(name).ok_or_else(odd_keys)?;
            members[place][row] = member;
        }
    }
    let columns = first.iter().zip(&members).map(|((name, _), items)| column(name, items));
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.collect::<PyResult<_>>()?;
    Ok(Arc::new(StructArray::try_new(Fields::from(fields), arrays, nulls_of(structs)).map_err(from_arrow)?))
}
