//! A table whose rows come from the user's own code, in parts that workers read side by side.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::arrow_table::{ArrowTable, check_columns, fields_of};
use super::parts::{Decoded, no_rows, unknown_statistics};
use super::{BatchFilter, ColumnStatistics, ScanRequest, Table};
use crate::error::{BoxError, Result};
use crate::runtime::{Context, as_if_on_worker, call_user};
use crate::vector::{Batch, Field, Morsel};

/// The guess at a table of unknown size: large, so that a join builds its other side.
pub const UNKNOWN_ROWS: usize = 1 << 24;

/// The batches of one part of a [`TableSource`].
pub type SourceBatches = Box<dyn Iterator<Item = Result<RecordBatch, BoxError>> + Send>;

/// A table of the user's own, for [`Session::register_source`](crate::Session::register_source).
///
/// An error or a panic in it fails only the query, with [`ErrorKind::External`](crate::ErrorKind::External).
pub trait TableSource: Send + Sync + 'static {
    /// Its columns. Asked once, when it is registered.
    fn schema(&self) -> SchemaRef;

    /// The number of parts that workers can read side by side. The table's rows are theirs, in order. Asked for each
    /// scan.
    fn parts(&self) -> usize {
        1
    }

    /// About how many rows it has in all. This guides plans and progress, and no answer depends on it.
    fn estimated_rows(&self) -> Option<usize> {
        None
    }

    /// A fresh reading of one part, called for each scan. Its batches hold just `columns`: ascending positions in the
    /// schema, at least one. Workers call and read it, so it should not wait long for each batch.
    fn scan(&self, part: usize, columns: &[usize]) -> Result<SourceBatches, BoxError>;
}

pub struct SourceTable {
    /// What messages call it.
    title: String,
    schema: SchemaRef,
    fields: Vec<Field>,
    source: Box<dyn TableSource>,
}

impl SourceTable {
    pub fn new(name: &str, source: Box<dyn TableSource>) -> Result<Self> {
        let schema = source.schema();
        Ok(Self { title: format!("the source \"{name}\""), fields: fields_of(&schema)?, schema, source })
    }
}

impl fmt::Debug for SourceTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title)
    }
}

impl Table for SourceTable {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> f64 {
        call_user(&self.title, || Ok(self.source.estimated_rows())).ok().flatten().unwrap_or(UNKNOWN_ROWS).max(1) as f64
    }

    fn statistics(&self, column: usize, _: &Arc<Context>) -> Result<ColumnStatistics> {
        Ok(unknown_statistics(&self.fields[column]))
    }

    /// A scan may be costly or have effects, so none is made for a plan's sake.
    fn sample(&self, columns: &[usize], _: &Arc<Context>) -> Result<Batch> {
        Ok(no_rows(&self.fields, columns))
    }

    fn scan(self: Arc<Self>, request: ScanRequest, context: &Arc<Context>) -> Result<Vec<Box<dyn Morsel>>> {
        let (filter, parts) = (BatchFilter::new(&request), call_user(&self.title, || Ok(self.source.parts()))?);
        let rows = (self.rows() as usize).div_ceil(parts.max(1));
        let morsel = |part| {
            Box::new(PartMorsel {
                table: Arc::clone(&self),
                part: Some(part),
                batches: None,
                arrived: Decoded::nothing(),
                context: context.clone(),
                rows_to_come: rows,
                filter: filter.clone(),
            }) as _
        };
        Ok((0..parts).map(morsel).collect())
    }
}

/// Its rows are those of `arrived`, then those of `batches`, which is opened from `part`.
struct PartMorsel {
    table: Arc<SourceTable>,
    part: Option<usize>,
    batches: Option<SourceBatches>,
    arrived: Decoded,
    context: Arc<Context>,
    rows_to_come: usize,
    filter: BatchFilter,
}

impl PartMorsel {
    fn fetch(&mut self) -> Result<Option<Decoded>> {
        let (table, inputs) = (&self.table, self.filter.inputs());
        // A batch with no columns is awkward to make, so even a count asks for one.
        let asked = if inputs.is_empty() && !table.fields.is_empty() { &[0] } else { inputs };
        let batch = call_user(&table.title, || {
            if let Some(part) = self.part.take() {
                self.batches = Some(as_if_on_worker(|| table.source.scan(part, asked))?);
            }
            let batch = as_if_on_worker(|| self.batches.as_mut().and_then(Iterator::next)).transpose()?;
            batch.iter().try_for_each(|it| check_columns(it, asked.iter().map(|&at| table.schema.field(at))))?;
            Ok(batch)
        })?;
        Ok(batch.map(|batch| ArrowTable::decoded(batch, inputs.len(), None, &self.context)))
    }
}

impl Morsel for PartMorsel {
    fn next(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(batch) = self.arrived.next()? {
                return self.filter.apply(batch).map(Some);
            }
            let Some(arrived) = self.fetch()? else {
                self.batches = None;
                return Ok(None);
            };
            self.rows_to_come = self.rows_to_come.saturating_sub(arrived.rows_left());
            self.arrived = arrived;
        }
    }

    /// Hands the reading on, so that an idle worker fetches while this one works through what has arrived.
    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        let batches = self.batches.take_if(|_| self.arrived.rows_left() >= 4 * self.context.settings.batch_rows)?;
        Some(Box::new(Self {
            table: Arc::clone(&self.table),
            part: None,
            batches: Some(batches),
            arrived: Decoded::nothing(),
            context: self.context.clone(),
            rows_to_come: std::mem::take(&mut self.rows_to_come),
            filter: self.filter.clone(),
        }))
    }

    fn rows_left(&self) -> usize {
        self.arrived.rows_left() + self.rows_to_come
    }
}
