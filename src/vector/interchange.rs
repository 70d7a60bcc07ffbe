//! Converts between vectors and Arrow arrays, sharing buffers wherever the layouts agree.

use std::sync::{Arc, OnceLock};

use arrow::array::*;
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType as Arrow, *};

use super::arrow_text::{from_offsets, from_views, to_views};
use super::{DataType, Flat, Interval, Lists, Scalar, Shape, Structs, Texts, Values, Vector, mask};
use crate::error::{Result, error};

/// The values of `array`, as the type that [`DataType::from_arrow`] gives it.
pub fn from_arrow(array: &ArrayRef) -> Result<Vector> {
    let ty = DataType::from_arrow_type(array.data_type())?;
    let values = match array.data_type() {
        Arrow::Null => return Ok(Vector::constant(&Scalar::Null, ty.physical(), array.len())),
        Arrow::Dictionary(..) => {
            let coded = array.as_any_dictionary();
            return Ok(ArrowDictionary::new(coded.values())?.decode(coded.keys()));
        }
        Arrow::RunEndEncoded(ends, _) => {
            return match ends.data_type() {
                Arrow::Int16 => from_runs(array.as_run::<Int16Type>()),
                Arrow::Int32 => from_runs(array.as_run::<Int32Type>()),
                _ => from_runs(array.as_run::<Int64Type>()),
            };
        }
        canonical if ty.is_nested() && *canonical == ty.to_arrow() => Values::Nested(array.clone()),
        _ if ty.is_nested() => return from_nested(array, &ty),
        Arrow::Utf8 => from_offsets(array.as_string::<i32>()).into(),
        Arrow::LargeUtf8 => from_offsets(array.as_string::<i64>()).into(),
        Arrow::Binary => from_offsets(array.as_binary::<i32>()).into(),
        Arrow::LargeBinary => from_offsets(array.as_binary::<i64>()).into(),
        Arrow::Utf8View => from_views(array.as_string_view()).into(),
        Arrow::BinaryView => from_views(array.as_binary_view()).into(),
        Arrow::FixedSizeBinary(_) => {
            array.as_fixed_size_binary().iter().map(Option::unwrap_or_default).collect::<Texts>().into()
        }
        Arrow::Time32(unit) | Arrow::Time64(unit) => Values::I64(micros(array, *unit)?),
        Arrow::Timestamp(TimeUnit::Nanosecond, _) => Values::I64(native::<Int64Type>(array)?),
        Arrow::Timestamp(unit, _) => Values::I64(micros(array, *unit)?),
        Arrow::Duration(unit) => Values::I128(
            micros(array, *unit)?.iter().map(|&micros| Interval { months: 0, days: 0, micros }.pack()).collect(),
        ),
        Arrow::Interval(_) => from_intervals(array)?,
        Arrow::Decimal32(_, 0..) => Values::I32(array.as_primitive::<Decimal32Type>().values().clone()),
        Arrow::Decimal64(_, 0..) => Values::I64(array.as_primitive::<Decimal64Type>().values().clone()),
        _ => from_numbers(array, &ty)?,
    };
    Ok(Flat::new(values, array.nulls().cloned()).into())
}

/// Each run is an entry, so no value is copied.
fn from_runs<E: RunEndIndexType>(runs: &RunArray<E>) -> Result<Vector> {
    let mut codes = Vec::with_capacity(runs.len());
    (0u32..).zip(runs.run_ends().sliced_values()).for_each(|(run, end)| codes.resize(end.as_usize(), run));
    Ok(Vector::dictionary(from_arrow(&runs.values_slice())?.flat(), codes))
}

fn convert(array: &ArrayRef, to: &Arrow) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn native<T: ArrowPrimitiveType>(array: &ArrayRef) -> Result<ScalarBuffer<T::Native>> {
    if let Some(same) = array.as_primitive_opt::<T>() {
        return Ok(same.values().clone());
    }
    Ok(convert(array, &T::DATA_TYPE)?.as_primitive::<T>().values().clone())
}

fn from_numbers(array: &ArrayRef, ty: &DataType) -> Result<Values> {
    Ok(match ty {
        DataType::Float | DataType::Double => Values::Float(native::<Float64Type>(array)?),
        DataType::Date => Values::I32(native::<Date32Type>(array)?),
        DataType::BigInt | DataType::UInteger => Values::I64(native::<Int64Type>(array)?),
        DataType::UBigInt => Values::narrowest(native::<UInt64Type>(array)?.iter().map(|&x| i128::from(x)).collect()),
        DataType::Decimal { precision, .. } => {
            let wide = Values::I128(decimals(array)?);
            // A copy, but every later kernel is several times faster for it.
            if *precision <= 18 { Values::narrowest(wide.ints::<i128>().to_vec()) } else { wide }
        }
        _ => Values::I32(native::<Int32Type>(array)?),
    })
}

/// Arrow's cast panics on a value that has more digits than its type says.
fn decimals(array: &ArrayRef) -> Result<ScalarBuffer<i128>> {
    fn each<T: DecimalType>(array: &ArrayRef, convert: fn(T::Native) -> Option<i128>) -> Result<ScalarBuffer<i128>> {
        let decimals = array.as_primitive::<T>();
        let factor = 10i128.pow(decimals.scale().min(0).unsigned_abs().into());
        let too_long = || error!(Value, "a value of the Arrow type {} has too many digits", array.data_type());
        let whole = |value| convert(value).and_then(|value| value.checked_mul(factor)).ok_or_else(too_long);
        Ok(decimals.try_unary::<_, Decimal128Type, _>(whole)?.values().clone())
    }
    match array.data_type() {
        Arrow::Decimal128(_, 0..) => Ok(array.as_primitive::<Decimal128Type>().values().clone()),
        Arrow::Decimal128(..) => each::<Decimal128Type>(array, Some),
        Arrow::Decimal32(..) => each::<Decimal32Type>(array, |value| Some(value.into())),
        Arrow::Decimal64(..) => each::<Decimal64Type>(array, |value| Some(value.into())),
        _ => each::<Decimal256Type>(array, i256::to_i128),
    }
}

fn micros(array: &ArrayRef, unit: TimeUnit) -> Result<ScalarBuffer<i64>> {
    let counts = match array.data_type() {
        Arrow::Time32(_) => convert(&convert(array, &Arrow::Int32)?, &Arrow::Int64)?,
        _ => convert(array, &Arrow::Int64)?,
    };
    let counts = counts.as_primitive::<Int64Type>();
    let scaled = |factor: i64| {
        let overflow =
            |count| error!(Value, "{count} is out of range for a value of the Arrow type {}", array.data_type());
        counts.try_unary::<_, Int64Type, _>(|count| count.checked_mul(factor).ok_or_else(|| overflow(count)))
    };
    let micros = match unit {
        TimeUnit::Second => scaled(1_000_000)?,
        TimeUnit::Millisecond => scaled(1000)?,
        TimeUnit::Microsecond => counts.clone(),
        TimeUnit::Nanosecond => counts.try_unary(whole_micros)?,
    };
    Ok(micros.values().clone())
}

fn whole_micros(nanos: i64) -> Result<i64> {
    if nanos % 1000 != 0 {
        return Err(error!(
            Unsupported,
            "times and intervals count whole microseconds, so {nanos} ns would lose digits; round the values first"
        ));
    }
    Ok(nanos / 1000)
}

fn from_intervals(array: &ArrayRef) -> Result<Values> {
    let spans = convert(array, &DataType::Interval.to_arrow())?;
    let packed = spans.as_primitive::<IntervalMonthDayNanoType>().iter().map(Option::unwrap_or_default).map(|span| {
        Ok(Interval { months: span.months, days: span.days, micros: whole_micros(span.nanoseconds)? }.pack())
    });
    Ok(packed.collect::<Result<Vec<i128>>>()?.into())
}

/// The entries of an Arrow dictionary, converted once for all the arrays that share them.
pub struct ArrowDictionary {
    values: ArrayRef,
    entries: Arc<Flat>,
    /// With a NULL at the end, for the keys that are NULL.
    with_null: OnceLock<Arc<Flat>>,
}

impl ArrowDictionary {
    pub fn new(values: &ArrayRef) -> Result<Self> {
        Ok(Self { values: values.clone(), entries: from_arrow(values)?.flat(), with_null: OnceLock::new() })
    }

    pub fn is_of(&self, values: &ArrayRef) -> bool {
        Arc::ptr_eq(&self.values, values) || self.values.to_data().ptr_eq(&values.to_data())
    }

    pub fn decode(&self, keys: &dyn Array) -> Vector {
        let codes: ScalarBuffer<u32> = match keys.as_primitive_opt::<Int32Type>() {
            Some(keys) => keys.values().inner().clone().into(),
            None => downcast_integer_array!(
                keys => keys.values().iter().map(|key| key.as_usize() as u32).collect::<Vec<_>>().into(),
                other => unreachable!("{other} is no type of key")
            ),
        };
        let Some(nulls) = keys.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return Vector::dictionary(self.entries.clone(), codes);
        };
        let entries = self.with_null.get_or_init(|| {
            Arc::new(Flat::concat(&[
                &self.entries,
                &Flat::from_scalars(&[Scalar::Null], self.entries.values.physical()),
            ]))
        });
        let null = self.entries.len() as u32;
        let codes: Vec<_> = codes.iter().zip(nulls).map(|(&code, valid)| if valid { code } else { null }).collect();
        Vector::dictionary(entries.clone(), codes)
    }
}

/// Rebuilds a nested array around canonical children.
fn from_nested(array: &ArrayRef, ty: &DataType) -> Result<Vector> {
    let nulls = array.nulls().cloned();
    match array.data_type() {
        Arrow::Struct(_) => {
            let members = array.as_struct().columns().iter().map(from_arrow).collect::<Result<_>>()?;
            Structs { members, nulls }.into_vector(ty)
        }
        Arrow::List(_) | Arrow::Map(..) => Lists::from_array(array)?.into_vector(ty),
        Arrow::LargeList(item) | Arrow::ListView(item) | Arrow::LargeListView(item) | Arrow::FixedSizeList(item, _) => {
            from_nested(&convert(array, &Arrow::List(item.clone()))?, ty)
        }
        other => unreachable!("{other} is not nested"),
    }
}

/// The rows of `vector` in the canonical Arrow type of `ty`.
pub fn to_arrow(vector: &Vector, ty: &DataType) -> Result<ArrayRef> {
    if !(ty.is_nested() && vector.has_few_entries()) {
        return flat_to_arrow(&vector.flat(), ty);
    }
    let codes = match vector.shape() {
        Shape::Dictionary(codes) => codes.clone(),
        _ => vec![0; vector.len()].into(),
    };
    Ok(arrow::compute::take(&flat_to_arrow(vector.entries(), ty)?, &UInt32Array::new(codes, None), None)?)
}

pub(super) fn flat_to_arrow(flat: &Flat, ty: &DataType) -> Result<ArrayRef> {
    let (values, nulls) = (&flat.values, flat.nulls.clone());
    let buffer: Buffer = match ty {
        _ if *ty == DataType::Null || nulls.as_ref().map_or(0, NullBuffer::null_count) == flat.len() => {
            return Ok(new_null_array(&ty.to_arrow(), flat.len()));
        }
        DataType::List(_) | DataType::Struct(_) | DataType::Map(..) => return unpack(flat, ty),
        DataType::Text => return to_views::<StringViewType>(flat),
        DataType::Binary => return to_views::<BinaryViewType>(flat),
        DataType::Uuid => {
            values.as_texts().iter().flat_map(|id| <[u8; 16]>::try_from(id).unwrap_or_default()).collect()
        }
        DataType::Boolean => mask::test(&values.ints::<i32>(), |flag| flag != 0).into_inner(),
        DataType::TinyInt | DataType::UTinyInt => values.ints::<i32>().iter().map(|&int| int as u8).collect(),
        DataType::SmallInt | DataType::USmallInt => values.ints::<i32>().iter().map(|&int| int as u16).collect(),
        DataType::Integer | DataType::UInteger | DataType::Date => values.ints::<i32>().into_inner(),
        DataType::HugeInt | DataType::Decimal { .. } => values.ints::<i128>().into_inner(),
        DataType::Float => values.as_floats().iter().map(|&float| float as f32).collect(),
        DataType::Double => values.as_floats().inner().clone(),
        DataType::Interval => to_intervals(flat)?,
        _ => values.ints::<i64>().into_inner(),
    };
    Ok(make_array(ArrayData::builder(ty.to_arrow()).len(flat.len()).add_buffer(buffer).nulls(nulls).build()?))
}

fn to_intervals(flat: &Flat) -> Result<Buffer> {
    let packed = flat.values.ints::<i128>();
    let spans = packed.iter().enumerate().map(|(row, &packed)| {
        let Interval { months, days, micros } = Interval::unpack(if flat.is_valid(row) { packed } else { 0 });
        let nanos = micros.checked_mul(1000);
        let nanos = nanos.ok_or_else(|| error!(Value, "an interval of {micros} microseconds is too long for Arrow"))?;
        Ok(IntervalMonthDayNano::new(months, days, nanos))
    });
    Ok(Buffer::from_vec(spans.collect::<Result<Vec<_>>>()?))
}

fn unpack(flat: &Flat, ty: &DataType) -> Result<ArrayRef> {
    if let Values::Nested(array) = &flat.values {
        if array.nulls() == flat.nulls.as_ref() {
            return Ok(array.clone());
        }
        return Ok(make_array(array.to_data().into_builder().nulls(flat.nulls.clone()).build()?));
    }
    let arrow_type = ty.to_arrow();
    let packer = Flat::packer(&arrow_type);
    let (parser, null) = (packer.parser(), packer.convert_columns(&[new_null_array(&arrow_type, 1)])?);
    let rows = flat.values.as_texts().iter().enumerate();
    let rows = rows.map(|(row, bytes)| if flat.is_valid(row) { parser.parse(bytes) } else { null.row(0) });
    Ok(packer.convert_rows(rows)?.remove(0))
}
