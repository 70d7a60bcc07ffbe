//! A table over Arrow record batches that the caller has in memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use parking_lot::Mutex;

use super::expansion::expanded_bytes;
use super::parts::{Decoded, Parts, PartsTable, RowCounts};
use super::{Table, unique_names};
use crate::error::{Result, error};
use crate::runtime::{Context, Reservation};
use crate::vector::{ArrowDictionary, Batch, DataType, Field, Vector, from_arrow};

/// A longer record batch is cut, so that what is converted of it stays in cache.
const PART_ROWS: usize = 1 << 12;
/// Shorter batches are read several at a time.
const FEW_ROWS: usize = PART_ROWS / 8;
/// Marks a column that only holds a place. Reading it is an error, whose cause is this key's value in its metadata.
const UNREADABLE_KEY: &str = "evenkeel:unreadable";

pub struct ArrowTable {
    batches: Vec<RecordBatch>,
    parts: Vec<Part>,
    rows: RowCounts,
    /// For each column, the dictionary that was last met, which the next batch is likely to share.
    dictionaries: Vec<Mutex<Option<Arc<ArrowDictionary>>>>,
}

/// Some rows of one batch, or all of several.
struct Part {
    batches: Range<usize>,
    first_row: usize,
    rows: usize,
}

fn parts_of(batches: &[RecordBatch]) -> Vec<Part> {
    let (mut parts, mut is_gathering) = (Vec::<Part>::new(), false);
    for (at, rows) in batches.iter().map(RecordBatch::num_rows).enumerate() {
        match parts.last_mut().filter(|last| is_gathering && rows < FEW_ROWS && last.rows + rows <= PART_ROWS) {
            Some(last) => (last.batches.end, last.rows) = (at + 1, last.rows + rows),
            None => {
                let step = rows.div_ceil(rows.div_ceil(PART_ROWS));
                let part = |first_row| Part { batches: at..at + 1, first_row, rows: step.min(rows - first_row) };
                parts.extend((0..rows).step_by(step).map(part));
            }
        }
        is_gathering = rows < FEW_ROWS;
    }
    parts
}

impl ArrowTable {
    /// Shares the batches' buffers.
    #[expect(clippy::new_ret_no_self, reason = "the batches are only of use as a table")]
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Arc<dyn Table>> {
        batches.iter().try_for_each(|batch| check_columns(batch, schema.fields().iter().map(|field| &**field)))?;
        Ok(PartsTable::shared(fields_of(&schema)?, Self::over(batches, schema.fields().len())))
    }

    fn over(mut batches: Vec<RecordBatch>, columns: usize) -> Self {
        batches.retain(|batch| batch.num_rows() > 0);
        let (parts, dictionaries) = (parts_of(&batches), (0..columns).map(|_| Mutex::default()).collect());
        let rows = parts.iter().map(|part| part.rows).collect();
        Self { batches, parts, rows, dictionaries }
    }

    /// So many of the batch's first columns, converted a part at a time. `memory` is what the batch takes.
    pub fn decoded(batch: RecordBatch, columns: usize, memory: Option<Reservation>, context: &Arc<Context>) -> Decoded {
        Decoded::of_parts(Self::over(vec![batch], columns), columns, memory, context)
    }

    fn reserve_expansion(&self, part: &Part, columns: &[usize], context: &Context) -> Result<Option<Reservation>> {
        let arrays = self.batches[part.batches.clone()].iter().flat_map(|it| columns.iter().map(|&at| it.column(at)));
        let rows = |array: &ArrayRef| part.first_row..part.first_row + array.len().min(part.rows);
        let each = arrays.map(|array| expanded_bytes(array, rows(array), context.memory.limit()));
        let bytes = each.fold(0, usize::saturating_add);
        (bytes > 0).then(|| context.memory.reserve("Arrow scan", bytes)).transpose()
    }

    fn vector(&self, array: &ArrayRef, column: usize) -> Result<Vector> {
        let Some(coded) = array.as_any_dictionary_opt() else { return from_arrow(array) };
        let last = self.dictionaries[column].lock().clone();
        let dictionary = match last.filter(|last| last.is_of(coded.values())) {
            Some(last) => last,
            None => {
                let new = Arc::new(ArrowDictionary::new(coded.values())?);
                *self.dictionaries[column].lock() = Some(Arc::clone(&new));
                new
            }
        };
        Ok(dictionary.decode(coded.keys()))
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

/// So many of the batch's first columns.
pub fn batch_of(batch: &RecordBatch, columns: usize) -> Result<Batch> {
    let vectors = (0..columns).map(|column| read_column(batch, column, from_arrow));
    Ok(Batch::new(vectors.collect::<Result<_>>()?, batch.num_rows()))
}

fn read_column(batch: &RecordBatch, column: usize, read: impl FnOnce(&ArrayRef) -> Result<Vector>) -> Result<Vector> {
    let field = batch.schema_ref().field(column);
    let vector = match field.metadata().get(UNREADABLE_KEY) {
        Some(cause) => Err(error!(Value, "{cause}")),
        None => read(batch.column(column)),
    };
    vector.map_err(|cause| error!(Value, "cannot read the column \"{}\": {cause}", field.name()))
}

impl Parts for ArrowTable {
    type Cursor = ();
    type Raw = ();

    fn count(&self) -> usize {
        self.parts.len()
    }

    fn arrow_batches(&self) -> Option<&[RecordBatch]> {
        Some(&self.batches)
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

    fn decode(&self, (): (), part: usize, columns: &[usize], context: &Arc<Context>) -> Result<Decoded> {
        let memory = self.reserve_expansion(&self.parts[part], columns, context)?;
        let Part { batches, first_row, rows } = &self.parts[part];
        let decode = |batch: &RecordBatch| {
            let rows = batch.num_rows().min(*rows);
            let vector = |&column: &usize| {
                read_column(batch, column, |array| match array {
                    whole if whole.len() == rows => self.vector(whole, column),
                    longer => self.vector(&longer.slice(*first_row, rows), column),
                })
            };
            Ok(Batch::new(columns.iter().map(vector).collect::<Result<_>>()?, rows))
        };
        let batch = match &self.batches[batches.clone()] {
            [only] => decode(only)?,
            several => Batch::concat(&several.iter().map(decode).collect::<Result<Vec<_>>>()?),
        };
        Ok(Decoded::of_batch(batch, memory, context))
    }
}
