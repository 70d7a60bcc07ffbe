//! Refuses the values of a result that Arrow's format forbids, or that a frame would take for others.

use std::ops::RangeInclusive;

use evenkeel::arrow::array::*;
use evenkeel::arrow::datatypes::*;
use pyo3::prelude::*;

use crate::calendar::MICROS_PER_DAY;
use crate::errors::in_column;
use crate::retype::used_items;

/// About 260,000 years either side of 1970, near the end of Polars' calendar.
const FRAME_DAYS: i32 = 95_000_000;
const FRAME_MICROS: i64 = FRAME_DAYS as i64 * MICROS_PER_DAY;
const LARGEST_DECIMAL: i128 = 10i128.pow(DECIMAL128_MAX_PRECISION as u32) - 1;

pub fn check(batch: &RecordBatch, frame: bool) -> PyResult<()> {
    let mut columns = batch.columns().iter().zip(batch.schema_ref().fields());
    match columns.find_map(|(column, field)| Some((field.name(), fault(column, frame)?))) {
        Some((name, fault)) => Err(in_column(name, format!("{fault}; leave such rows out, or cast it to VARCHAR"))),
        None => Ok(()),
    }
}

fn fault(array: &ArrayRef, frame: bool) -> Option<&'static str> {
    const NO_DATE: &str = "a frame has no infinite dates, and none over 260,000 years away";
    match array.data_type() {
        DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0) => {
            leaves::<Decimal128Type>(array, -LARGEST_DECIMAL..=LARGEST_DECIMAL)
                .then_some("Arrow has no integer of 39 digits")
        }
        DataType::Time64(_) => leaves::<Time64MicrosecondType>(array, 0..=MICROS_PER_DAY - 1)
            .then_some("Arrow has no time of day 24:00:00"),
        DataType::Date32 if frame => leaves::<Date32Type>(array, -FRAME_DAYS..=FRAME_DAYS).then_some(NO_DATE),
        DataType::Timestamp(TimeUnit::Microsecond, _) if frame => {
            leaves::<TimestampMicrosecondType>(array, -FRAME_MICROS..=FRAME_MICROS).then_some(NO_DATE)
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) if frame => {
            leaves::<TimestampNanosecondType>(array, 1 - i64::MAX..=i64::MAX - 1).then_some(NO_DATE)
        }
        nested if nested.is_nested() => {
            let found = fault_within(array, frame)?;
            // What lies under a NULL does not count.
            let Some(nulls) = array.nulls() else { return Some(found) };
            nulls.valid_slices().find_map(|(start, end)| fault_within(&array.slice(start, end - start), frame))
        }
        _ => None,
    }
}

fn fault_within(nested: &ArrayRef, frame: bool) -> Option<&'static str> {
    match nested.as_struct_opt() {
        Some(structs) => structs.columns().iter().find_map(|member| fault(member, frame)),
        None => fault(&used_items(&nested.to_data()), frame),
    }
}

/// Whether any value is outside `range`. The first pass has no branches, and nearly always settles it.
fn leaves<T: ArrowPrimitiveType>(array: &ArrayRef, range: RangeInclusive<T::Native>) -> bool {
    let (values, (least, most)) = (array.as_primitive::<T>(), range.into_inner());
    let is_outside = |value: T::Native| (value < least) | (value > most);
    values.values().iter().fold(false, |any, &value| any | is_outside(value)) && values.iter().flatten().any(is_outside)
}
