//! Python's functions, iterators and sources in the forms that the engine calls.

use std::sync::Arc;

use evenkeel::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use evenkeel::arrow::datatypes::{Field, Schema, SchemaRef};
use evenkeel::{BoxError, ScalarFunction, SourceBatches, TableSource};
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::export::Batches;
use crate::import::Stream;
use crate::interpreter::call_python;

/// `signature` has a field for the result and then one for each parameter. `compute` takes a table of the arguments
/// and gives a table of one column.
pub fn function(name: &str, signature: &Schema, compute: Py<PyAny>) -> ScalarFunction {
    let (result, parameters) = (signature.field(0).data_type().clone(), &signature.fields()[1..]);
    let types: Vec<_> = parameters.iter().map(|field| field.data_type().clone()).collect();
    let arguments = Arc::new(Schema::new(types.iter().map(|ty| Field::new("", ty.clone(), true)).collect::<Vec<_>>()));
    ScalarFunction::new(name, types, result, move |arrays: &[ArrayRef], rows| {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(arguments.clone(), arrays.to_vec(), &options)?;
        let answer = call_python(|py| Stream::of(&compute.bind(py).call1((Batches::from(batch),))?)?.read_one(py))?;
        Ok(answer.column(0).clone())
    })
}

/// The batches of an Arrow stream, or of each table that an iterator gives. An iterator's exceptions keep their types.
pub fn batches_of(data: &Bound<'_, PyAny>) -> PyResult<SourceBatches> {
    let Ok(tables) = data.cast::<PyIterator>() else { return Ok(Box::new(Stream::of(data)?)) };
    let tables = tables.clone().unbind();
    let next_table =
        move || call_python(|py| tables.bind(py).clone().next().map(|table| Stream::of(&table?)).transpose());
    Ok(Box::new(std::iter::from_fn(move || next_table().transpose()).flat_map(|table| -> SourceBatches {
        match table {
            Ok(batches) => Box::new(batches),
            Err(error) => Box::new([Err(error)].into_iter()),
        }
    })))
}

/// `open` takes the names of the columns that a scan needs, and gives data with those or with all.
pub struct Source {
    pub schema: SchemaRef,
    pub open: Py<PyAny>,
}

impl TableSource for Source {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn scan(&self, _: usize, columns: &[usize]) -> Result<SourceBatches, BoxError> {
        let names: Vec<_> = columns.iter().map(|&column| self.schema.field(column).name()).collect();
        let batches = call_python(|py| batches_of(&self.open.bind(py).call1((names,))?))?;
        let (schema, columns) = (self.schema.clone(), columns.to_vec());
        Ok(Box::new(batches.map(move |batch| {
            let batch = batch?;
            let batch = if batch.num_columns() == schema.fields().len() { batch.project(&columns)? } else { batch };
            let names = batch.schema_ref().fields().iter().map(|field| field.name());
            match names.eq(columns.iter().map(|&column| schema.field(column).name())) {
                true => Ok(batch),
                false => Err("its columns are not those that it had when it was registered".into()),
            }
        })))
    }
}
