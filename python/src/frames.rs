//! Fits a result to what Polars, pandas and Spark can hold: durations in place of intervals, and no two columns of
//! one name.

use std::collections::HashSet;

use evenkeel::arrow::datatypes::{DataType, Schema, SchemaRef, TimeUnit};

use crate::retype;

pub fn schema(result: &Schema) -> SchemaRef {
    let given: HashSet<_> = result.fields().iter().map(|field| field.name()).collect();
    let mut taken = HashSet::new();
    let fitted = result.fields().iter().map(|field| {
        let numbered = (1..).map(|number| format!("{}_{number}", field.name())).filter(|name| !given.contains(name));
        let name = [field.name().clone()].into_iter().chain(numbered).find(|name| taken.insert(name.clone()));
        retype::field(field, duration).with_name(name.expect("the numbers never run out"))
    });
    Schema::new(fitted.collect::<Vec<_>>()).into()
}

fn duration(leaf: &DataType) -> Option<DataType> {
    matches!(leaf, DataType::Interval(_)).then_some(DataType::Duration(TimeUnit::Microsecond))
}
