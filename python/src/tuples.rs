//! Makes Python tuples of a result's rows, a column at a time.
#![allow(unsafe_code)]

use evenkeel::arrow::array::*;
use evenkeel::arrow::compute::cast;
use evenkeel::arrow::datatypes::*;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};

use crate::errors::{DataError, InternalError, from_arrow, in_column};
use crate::{calendar, classes};

type Object<'py> = Bound<'py, PyAny>;

/// Adds a tuple to `rows` for each row of `batch`.
pub fn append(rows: &Bound<'_, PyList>, batch: &RecordBatch) -> PyResult<()> {
    let py = rows.py();
    let columns =
        batch.columns().iter().zip(batch.schema_ref().fields()).map(|(column, field)| match objects(py, column) {
            Err(cause) if cause.is_instance_of::<DataError>(py) => Err(in_column(field.name(), cause.value(py))),
            objects => objects.map(Vec::into_iter),
        });
    let mut columns = columns.collect::<PyResult<Vec<_>>>()?;
    let is_flat = !batch.columns().iter().any(|column| column.data_type().is_nested());
    for _ in 0..batch.num_rows() {
        let row = PyTuple::new(py, columns.iter_mut().map(|column| column.next().expect("columns are equally long")))?;
        if is_flat && !columns.is_empty() {
            // SAFETY: the tuple is live and the thread attached. It holds no container, so it is part of no cycle;
            // the collector would find that out and untrack it too, at a greater cost than that of making it.
            unsafe { pyo3::ffi::PyObject_GC_UnTrack(row.as_ptr().cast()) };
        }
        rows.append(row)?;
    }
    Ok(())
}

fn objects<'py>(py: Python<'py>, array: &ArrayRef) -> PyResult<Vec<Object<'py>>> {
    match array.data_type() {
        DataType::Null => Ok(vec![py.None().into_bound(py); array.len()]),
        DataType::Boolean => each(py, array.as_boolean(), |flag| flag.into_bound_py_any(py)),
        DataType::Int8 => numbers::<Int8Type>(py, array),
        DataType::Int16 => numbers::<Int16Type>(py, array),
        DataType::Int32 => numbers::<Int32Type>(py, array),
        DataType::Int64 => numbers::<Int64Type>(py, array),
        DataType::UInt8 => numbers::<UInt8Type>(py, array),
        DataType::UInt16 => numbers::<UInt16Type>(py, array),
        DataType::UInt32 => numbers::<UInt32Type>(py, array),
        DataType::UInt64 => numbers::<UInt64Type>(py, array),
        DataType::Float32 => numbers::<Float32Type>(py, array),
        DataType::Float64 => numbers::<Float64Type>(py, array),
        &DataType::Decimal128(precision, scale) => decimals(py, array.as_primitive(), precision, scale),
        DataType::Utf8View => texts(py, array.as_string_view()),
        DataType::BinaryView => each(py, array.as_binary_view(), |bytes| Ok(PyBytes::new(py, bytes).into_any())),
        DataType::FixedSizeBinary(_) => {
            each(py, array.as_fixed_size_binary(), |id| classes::uuid(py)?.call1((py.None(), PyBytes::new(py, id))))
        }
        DataType::Date32 => {
            let mut recent = Recent::for_rows(array.len());
            each(py, array.as_primitive::<Date32Type>(), |days| recent.or(days as u128, || calendar::date(py, days)))
        }
        DataType::Time64(_) => each(py, array.as_primitive::<Time64MicrosecondType>(), |it| calendar::time(py, it)),
        DataType::Timestamp(unit, zone) => {
            let ticks = cast(array, &DataType::Int64).map_err(from_arrow)?;
            each(py, ticks.as_primitive::<Int64Type>(), |ticks| calendar::timestamp(py, ticks, *unit, zone.is_some()))
        }
        DataType::Interval(_) => {
            each(py, array.as_primitive::<IntervalMonthDayNanoType>(), |span| calendar::timedelta(py, span))
        }
        DataType::List(_) => {
            each(py, array.as_list::<i32>(), |items| Ok(PyList::new(py, objects(py, &items)?)?.into_any()))
        }
        DataType::Struct(_) => structs(py, array.as_struct()),
        DataType::Map(..) => each(py, array.as_map(), |entries| map(py, &entries)),
        other => Err(InternalError::new_err(format!("a result has the unexpected Arrow type {other}"))),
    }
}

fn each<'py, A: ArrayAccessor>(
    py: Python<'py>,
    array: A,
    mut convert: impl FnMut(A::Item) -> PyResult<Object<'py>>,
) -> PyResult<Vec<Object<'py>>> {
    let mut objects = Vec::with_capacity(array.len());
    for value in ArrayIter::new(array) {
        objects.push(value.map_or_else(|| Ok(py.None().into_bound(py)), &mut convert)?);
    }
    Ok(objects)
}

fn numbers<'py, T>(py: Python<'py>, array: &ArrayRef) -> PyResult<Vec<Object<'py>>>
where
    T: ArrowPrimitiveType<Native: IntoPyObject<'py>>,
{
    each(py, array.as_primitive::<T>(), |number| number.into_bound_py_any(py))
}

/// HUGEINT comes as the widest decimal with no fraction.
fn decimals<'py>(py: Python<'py>, array: &Decimal128Array, precision: u8, scale: i8) -> PyResult<Vec<Object<'py>>> {
    if (precision, scale) == (DECIMAL128_MAX_PRECISION, 0) {
        return each(py, array, |int| {
            i64::try_from(int).map_or_else(|_| int.into_bound_py_any(py), |narrow| narrow.into_bound_py_any(py))
        });
    }
    let (class, mut recent) = (classes::decimal(py)?, Recent::for_rows(array.len()));
    each(py, array, |units| recent.or(units as u128, || class.call1((format!("{units}e-{scale}"),))))
}

/// Equal views stand for equal texts.
fn texts<'py>(py: Python<'py>, array: &StringViewArray) -> PyResult<Vec<Object<'py>>> {
    let mut recent = Recent::for_rows(array.len());
    let text = |(row, &view): (usize, &u128)| match array.is_valid(row) {
        true => recent.or(view, || Ok(PyString::new(py, array.value(row)).into_any())),
        false => Ok(py.None().into_bound(py)),
    };
    array.views().iter().enumerate().map(text).collect()
}

fn structs<'py>(py: Python<'py>, array: &StructArray) -> PyResult<Vec<Object<'py>>> {
    let dicts: Vec<_> = (0..array.len()).map(|_| PyDict::new(py)).collect();
    for (field, member) in array.fields().iter().zip(array.columns()) {
        let name = PyString::new(py, field.name());
        dicts.iter().zip(objects(py, member)?).try_for_each(|(dict, value)| dict.set_item(&name, value))?;
    }
    let or_none = |(row, dict): (usize, Bound<'py, PyDict>)| array.is_valid(row).then_some(dict).into_bound_py_any(py);
    dicts.into_iter().enumerate().map(or_none).collect()
}

/// A dict or, since lists and dicts cannot be its keys, a list of pairs.
fn map<'py>(py: Python<'py>, entries: &StructArray) -> PyResult<Object<'py>> {
    let pairs = PyList::new(py, objects(py, entries.column(0))?.into_iter().zip(objects(py, entries.column(1))?))?;
    match entries.column(0).data_type().is_nested() {
        true => Ok(pairs.into_any()),
        false => Ok(PyDict::from_sequence(&pairs)?.into_any()),
    }
}

/// Immutable objects by the bits of their values, so that a value which recurs is made and held once.
struct Recent<'py>(Vec<Option<(u128, Object<'py>)>>);

impl<'py> Recent<'py> {
    fn for_rows(rows: usize) -> Self {
        Self(vec![None; rows.min(2048).next_power_of_two()])
    }

    fn or(&mut self, bits: u128, make: impl FnOnce() -> PyResult<Object<'py>>) -> PyResult<Object<'py>> {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let hash = ((bits >> 64) as u64).wrapping_mul(MIXER).rotate_left(32) ^ bits as u64;
        let place = ((u128::from(hash.wrapping_mul(MIXER)) * self.0.len() as u128) >> 64) as usize;
        match &mut self.0[place] {
            Some((known, object)) if *known == bits => Ok(object.clone()),
            slot => Ok(slot.insert((bits, make()?)).1.clone()),
        }
    }
}
