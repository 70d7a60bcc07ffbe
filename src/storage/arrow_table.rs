//! A table over Arrow record batches that the caller has in memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};

use super::parts::{Parts, PartsTable, RowCounts};
use super::{Table, unique_names};
use crate::error::{Result, error};
use crate::runtime::Context;
use crate::vector::{Batch, DataType, Field, from_arrow};

/// A longer record batch is cut, so that workers can share it.
const PART_ROWS: usize = 1 << 15;

pub struct ArrowTable {
    batches: Vec<RecordBatch>,
    rows: RowCounts,
}

impl ArrowTable {
    /// Shares the batches' buffers.
    #[expect(clippy::new_ret_no_self, reason = "the batches are only of use as a table")]
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Arc<dyn Table>> {
        batches.iter().try_for_each(|batch| check_columns(batch, schema.fields().iter().map(|field| &**field)))?;
        let parts = batches.iter().flat_map(|batch| {
            let rows = batch.num_rows();
            (0..rows).step_by(PART_ROWS).map(move |first| batch.slice(first, PART_ROWS.min(rows - first)))
        });
        let batches: Vec<_> = parts.collect();
        let rows = batches.iter().map(RecordBatch::num_rows).collect();
        Ok(PartsTable::shared(fields_of(&schema)?, Self { batches, rows }))
    }
}

pub fn check_columns<'a>(batch: &RecordBatch, expected: impl Iterator<Item = &'a ArrowField> + Clone) -> Result<()> {
    let (found, expected) = (batch.columns().iter().map(|it| it.data_type()), expected.map(ArrowField::data_type));
    if found.clone().eq(expected.clone()) {
        return Ok(());
    }
    let [found, expected] = [Vec::from_iter(found), Vec::from_iter(expected)];
    Err(error!(Value, "a record batch has columns of the types {found:?}, where the schema calls for {expected:?}"))
}

pub fn fields_of(schema: &Schema) -> Result<Vec<Field>> {
    let names = unique_names(schema.fields().iter().map(|field| field.name().clone()));
    names
        .into_iter()
        .zip(schema.fields())
        .map(|(name, field)| Ok(Field::new(name, DataType::from_arrow(field)?)))
        .collect()
}

pub fn batch_of<'a>(arrays: impl Iterator<Item = &'a ArrayRef>, rows: usize) -> Result<Batch> {
    Ok(Batch::new(arrays.map(from_arrow).collect::<Result<_>>()?, rows))
}

impl Parts for ArrowTable {
    type Cursor = ();
    type Raw = ();

    fn count(&self) -> usize {
        self.batches.len()
    }

    fn rows(&self, parts: Range<usize>) -> usize {
        self.rows.of(parts)
    }

    fn open(&self, _: usize, _: &[usize]) -> Result<()> {
        Ok(())
    }

    fn fetch(&self, (): &mut (), _: usize, _: &Arc<Context>) -> Result<()> {
        Ok(())
    }

    fn decode(&self, (): (), part: usize, columns: &[usize]) -> Result<Batch> {
        let batch = &self.batches[part];
        batch_of(columns.iter().map(|&column| batch.column(column)), batch.num_rows())
    }
}
