//! Fits a result to what Polars, pandas and Spark can hold: durations in place of intervals, and no two columns of
//! one name.

use std::collections::HashSet;

use evenkeel::arrow::array::*;
use evenkeel::arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use evenkeel::arrow::error::ArrowError;

use crate::calendar::micros_of;

pub fn schema(result: &Schema) -> SchemaRef {
    let given: HashSet<_> = result.fields().iter().map(|field| field.name()).collect();
    let mut taken = HashSet::new();
    let fitted = result.fields().iter().map(|field| {
        let numbered = (1..).map(|number| format!("{}_{number}", field.name())).filter(|name| !given.contains(name));
        let name = [field.name().clone()].into_iter().chain(numbered).find(|name| taken.insert(name.clone()));
        field_with_durations(field).as_ref().clone().with_name(name.expect("the numbers never run out"))
    });
    Schema::new(fitted.collect::<Vec<_>>()).into()
}

fn field_with_durations(field: &FieldRef) -> FieldRef {
    field.as_ref().clone().with_data_type(type_with_durations(field.data_type())).into()
}

fn type_with_durations(ty: &DataType) -> DataType {
    match ty {
        DataType::Interval(_) => DataType::Duration(TimeUnit::Microsecond),
        DataType::List(item) => DataType::List(field_with_durations(item)),
        DataType::Map(entries, sorted) => DataType::Map(field_with_durations(entries), *sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(field_with_durations).collect()),
        other => other.clone(),
    }
}

/// `schema` is the batch's own, or what [`schema`] makes of it.
pub fn batch_as(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    if batch.schema_ref() == schema {
        return Ok(batch.clone());
    }
    let convert = |column: &ArrayRef| with_durations(&column.to_data()).map(make_array);
    RecordBatch::try_new(schema.clone(), batch.columns().iter().map(convert).collect::<Result<_, _>>()?)
}

fn with_durations(data: &ArrayData) -> Result<ArrayData, ArrowError> {
    match type_with_durations(data.data_type()) {
        same if same == *data.data_type() => Ok(data.clone()),
        DataType::Duration(_) => {
            let too_long = |_| ArrowError::CastError("an interval is too long for a duration".to_owned());
            let spans = IntervalMonthDayNanoArray::from(data.clone());
            let micros: DurationMicrosecondArray =
                spans.try_unary(|span| micros_of(span).try_into().map_err(too_long))?;
            Ok(micros.into_data())
        }
        nested => {
            let children = data.child_data().iter().map(with_durations).collect::<Result<_, _>>()?;
            data.clone().into_builder().data_type(nested).child_data(children).build()
        }
    }
}
