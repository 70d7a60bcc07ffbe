//! Hands Arrow data to Python through the PyCapsule interface, sharing its buffers.

use std::ffi::CStr;

use evenkeel::arrow::array::{RecordBatch, RecordBatchIterator};
use evenkeel::arrow::datatypes::{DataType, Schema, SchemaRef};
use evenkeel::arrow::error::ArrowError;
use evenkeel::arrow::ffi::FFI_ArrowSchema;
use evenkeel::arrow::ffi_stream::FFI_ArrowArrayStream;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::from_arrow;
use crate::{retype, views};

pub const STREAM_CAPSULE: &CStr = c"arrow_array_stream";

/// Batches in memory, which can be read any number of times.
#[pyclass(frozen, module = "evenkeel._native")]
pub struct Batches {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

#[pymethods]
impl Batches {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer keep to its own schema.
        drop(requested_schema);
        stream(py, &self.schema, self.batches.clone().into_iter().map(Ok))
    }

    fn without_views(&self, py: Python<'_>, threads: usize) -> PyResult<Self> {
        let schema = retype::schema(&self.schema, views::with_offsets);
        let batches = py.detach(|| retype::in_pieces(&self.batches, &schema, threads))?;
        Ok(Self { schema, batches })
    }

    fn with_uuids_as_text(&self, py: Python<'_>) -> PyResult<Self> {
        let text = |leaf: &DataType| matches!(leaf, DataType::FixedSizeBinary(_)).then_some(DataType::Utf8View);
        let schema = retype::schema(&self.schema, text);
        let batches = py.detach(|| retype::in_pieces(&self.batches, &schema, 1))?;
        Ok(Self { schema, batches })
    }
}

impl From<RecordBatch> for Batches {
    fn from(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: vec![batch] }
    }
}

pub fn stream<'py>(
    py: Python<'py>,
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch, String>> + Send + 'static,
) -> PyResult<Bound<'py, PyCapsule>> {
    // The message crosses as a C string.
    let error = |message: String| ArrowError::ExternalError(message.replace('\0', "\\0").into());
    let reader = RecordBatchIterator::new(batches.map(move |batch| batch.map_err(error)), schema.clone());
    FFI_ArrowSchema::try_from(&**schema).map_err(from_arrow)?;
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM_CAPSULE)
}

pub fn schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowSchema::try_from(schema).map_err(from_arrow)?, c"arrow_schema")
}
