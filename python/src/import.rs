//! Takes Arrow data from Python through the PyCapsule interface, sharing its buffers.
#![allow(unsafe_code)]

use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use evenkeel::BoxError;
use evenkeel::arrow::alloc::Allocation;
use evenkeel::arrow::array::{
    Array, ArrayData, ArrayRef, RecordBatch, RecordBatchOptions, RecordBatchReader, make_array,
};
use evenkeel::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use evenkeel::arrow::compute::{CastOptions, cast_with_options};
use evenkeel::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, FieldRef, SchemaRef};
use evenkeel::arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::{DataError, from_arrow};
use crate::export::STREAM_CAPSULE;
use crate::interpreter::{Lent, call_out};
use crate::retype;

/// Another library's stream of batches. Read it without the GIL: its own threads may need that.
pub struct Stream {
    pub schema: SchemaRef,
    reader: Lent<RecordBatchStreamReader>,
}

impl Stream {
    pub fn of(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        let capsule = data.call_method0(intern!(data.py(), "__arrow_c_stream__"))?.cast_into::<PyCapsule>()?;
        let pointer = capsule.pointer_checked(Some(STREAM_CAPSULE))?;
        // SAFETY: a capsule of that name holds an ArrowArrayStream, which its consumer may move out.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
        let reader = data.py().detach(|| RecordBatchStreamReader::try_new(stream)).map_err(|cause| {
            PyTypeError::new_err(format!(
                "the data is one column, or otherwise no Arrow table that can be read: {cause}"
            ))
        })?;
        Ok(Self { schema: retype::schema(&reader.schema(), exact_decimal), reader: Lent::new(reader) })
    }

    pub fn read_all(self, py: Python<'_>) -> PyResult<Vec<RecordBatch>> {
        py.detach(|| self.collect::<Result<_, _>>()).map_err(|cause| DataError::new_err(cause.to_string()))
    }

    /// The one batch of a stream that has no more.
    pub fn read_one(self, py: Python<'_>) -> PyResult<RecordBatch> {
        let schema = self.schema.clone();
        match &self.read_all(py)?[..] {
            [batch] => Ok(batch.clone()),
            batches => evenkeel::arrow::compute::concat_batches(&schema, batches).map_err(from_arrow),
        }
    }
}

impl Iterator for Stream {
    type Item = Result<RecordBatch, BoxError>;

    fn next(&mut self) -> Option<Self::Item> {
        call_out(|| self.reader.get_mut().next().transpose()?.map(|it| lent(it, &self.schema)).transpose()).transpose()
    }
}

/// The engine would read a wider decimal as a DOUBLE, as it does in files.
fn exact_decimal(leaf: &DataType) -> Option<DataType> {
    let &DataType::Decimal256(precision, scale) = leaf else { return None };
    let is_wide = i16::from(precision) - i16::from(scale.min(0)) > DECIMAL128_MAX_PRECISION.into();
    is_wide.then_some(DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale.max(0)))
}

fn in_type_of(field: &FieldRef, column: ArrayRef) -> Result<ArrayRef, String> {
    if column.data_type() == field.data_type() {
        return Ok(column);
    }
    cast_with_options(&column, field.data_type(), &CastOptions { safe: false, ..CastOptions::default() }).map_err(
        |cause| {
            format!("the column \"{}\" has decimals of more than 38 digits ({cause}); cast it to float64", field.name())
        },
    )
}

/// The same batch in the types of `schema`, with buffers that any thread may drop at any time.
fn lent(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, BoxError> {
    let owner: Arc<dyn Allocation> = Arc::new(AssertUnwindSafe(Lent::new(batch.clone())));
    let columns = batch.columns().iter().map(|column| make_array(owned_by(&column.to_data(), &owner)));
    let columns =
        schema.fields().iter().zip(columns).map(|(field, it)| in_type_of(field, it)).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

fn owned_by(data: &ArrayData, owner: &Arc<dyn Allocation>) -> ArrayData {
    let buffer = |buffer: &Buffer| {
        // SAFETY: the bytes are those of a buffer of the batch that `owner` keeps alive.
        unsafe { Buffer::from_custom_allocation(NonNull::from(buffer.as_slice()).cast(), buffer.len(), owner.clone()) }
    };
    let nulls = data.nulls().map(|nulls| {
        let bits = BooleanBuffer::new(buffer(nulls.buffer()), nulls.offset(), nulls.len());
        // SAFETY: the bits are the same, and so is their count.
        unsafe { NullBuffer::new_unchecked(bits, nulls.null_count()) }
    });
    let children = data.child_data().iter().map(|child| owned_by(child, owner)).collect();
    let builder = data.clone().into_builder().buffers(data.buffers().iter().map(buffer).collect());
    // SAFETY: nothing has changed but who owns the bytes.
    unsafe { builder.nulls(nulls).child_data(children).build_unchecked() }
}
