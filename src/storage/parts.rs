//! A table over any source whose rows come in numbered parts that are decoded whole: blocks of text, Arrow record
//! batches, runs of a range.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::{BatchFilter, ColumnStatistics, ScanRequest, Table};
use crate::error::Result;
use crate::runtime::{Context, Reservation};
use crate::vector::{Batch, BatchList, Field, Flat, Morsel, Physical};

const BATCHES_PER_MORSEL: usize = 32;
const MOST_MORSELS: usize = 1 << 14;
/// A source that can only be read in order is read this far ahead. Another worker can then take over the reading
/// while this one decodes.
const READ_AHEAD: usize = 4;
pub const SAMPLE_PLACES: usize = 4;
pub const SAMPLE_ROWS: usize = 2048;

pub trait Parts: Send + Sync + 'static {
    /// A place in the source.
    type Cursor: Send;
    /// A part that is read but not decoded.
    type Raw: Send;

    fn count(&self) -> usize;
    fn rows(&self, parts: Range<usize>) -> usize;

    /// Whether reaching a part means reading all before it.
    fn is_sequential(&self) -> bool {
        false
    }

    fn statistics(&self, _column: usize) -> Option<ColumnStatistics> {
        None
    }

    fn arrow_batches(&self) -> Option<&[RecordBatch]> {
        None
    }

    fn open(&self, part: usize, columns: &[usize]) -> Result<Self::Cursor>;
    /// Reads `part`, which is at the cursor, and moves on.
    fn fetch(&self, cursor: &mut Self::Cursor, part: usize, context: &Arc<Context>) -> Result<Self::Raw>;
    /// `columns` is ascending and not empty.
    fn decode(&self, raw: Self::Raw, part: usize, columns: &[usize], context: &Arc<Context>) -> Result<Decoded>;
}

/// The rows of one part, and the memory that they take until the last of them is read.
pub struct Decoded {
    rows: Box<dyn Morsel>,
    _memory: Option<Reservation>,
}

impl Decoded {
    pub fn nothing() -> Self {
        Self { rows: Box::new(BatchList::new([], 1)), _memory: None }
    }

    pub fn of_batch(batch: Batch, memory: Option<Reservation>, context: &Context) -> Self {
        // Equal batches, so that a part just over the size leaves no tiny one.
        let batch_rows = batch.rows().div_ceil(batch.rows().div_ceil(context.settings.batch_rows).max(1));
        Self { rows: Box::new(BatchList::new([batch], batch_rows)), _memory: memory }
    }

    /// So many first columns of smaller parts, each of which is decoded when it is reached.
    pub fn of_parts(parts: impl Parts, columns: usize, memory: Option<Reservation>, context: &Arc<Context>) -> Self {
        let filter = BatchFilter::new(&ScanRequest { columns: (0..columns).collect(), filters: Vec::new() });
        let all = 0..parts.count();
        Self { rows: Box::new(PartsMorsel::new(Arc::new(parts), all, filter, context.clone())), _memory: memory }
    }
}

impl Morsel for Decoded {
    fn next(&mut self) -> Result<Option<Batch>> {
        let batch = self.rows.next()?;
        if batch.is_none() {
            *self = Self::nothing();
        }
        Ok(batch)
    }

    fn rows_left(&self) -> usize {
        self.rows.rows_left()
    }
}

pub struct PartsTable<P> {
    fields: Vec<Field>,
    parts: Arc<P>,
}

impl<P> fmt::Debug for PartsTable<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PartsTable").field("fields", &self.fields).finish_non_exhaustive()
    }
}

impl<P: Parts> PartsTable<P> {
    pub fn shared(fields: Vec<Field>, parts: P) -> Arc<dyn Table> {
        Arc::new(Self { fields, parts: Arc::new(parts) })
    }

    fn morsel(&self, left: Range<usize>, filter: &BatchFilter, context: &Arc<Context>) -> PartsMorsel<P> {
        PartsMorsel::new(self.parts.clone(), left, filter.clone(), context.clone())
    }
}

pub fn no_rows(fields: &[Field], columns: &[usize]) -> Batch {
    Batch::new(columns.iter().map(|&column| Flat::from_scalars(&[], fields[column].ty.physical()).into()).collect(), 0)
}

pub fn unknown_statistics(field: &Field) -> ColumnStatistics {
    let value_bytes = if field.ty.physical() == Physical::Bytes { 32.0 } else { 8.0 };
    ColumnStatistics { value_bytes, ..ColumnStatistics::default() }
}

impl<P: Parts> Table for PartsTable<P> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn arrow_batches(&self) -> Option<&[RecordBatch]> {
        self.parts.arrow_batches()
    }

    fn rows(&self) -> f64 {
        self.parts.rows(0..self.parts.count()) as f64
    }

    fn statistics(&self, column: usize, _: &Arc<Context>) -> Result<ColumnStatistics> {
        Ok(self.parts.statistics(column).unwrap_or_else(|| unknown_statistics(&self.fields[column])))
    }

    fn sample(&self, columns: &[usize], context: &Arc<Context>) -> Result<Batch> {
        let filter = BatchFilter::new(&ScanRequest { columns: columns.into(), filters: Vec::new() });
        let places = self.parts.count().min(if self.parts.is_sequential() { 1 } else { SAMPLE_PLACES });
        let mut batches = vec![no_rows(&self.fields, columns)];
        for place in 0..places {
            let part = self.parts.count() / places * place;
            let batch = self.morsel(part..part + 1, &filter, context).next()?;
            batches.extend(batch.map(|batch| batch.slice(0, batch.rows().min(SAMPLE_ROWS / places))));
        }
        Ok(Batch::concat(&batches))
    }

    fn scan(self: Arc<Self>, request: ScanRequest, context: &Arc<Context>) -> Result<Vec<Box<dyn Morsel>>> {
        let (count, filter) = (self.parts.count(), BatchFilter::new(&request));
        let wanted = self.parts.rows(0..count) / (BATCHES_PER_MORSEL * context.settings.batch_rows);
        let morsels = if self.parts.is_sequential() { 1 } else { wanted.clamp(1, MOST_MORSELS) };
        let step = count.div_ceil(morsels).max(1);
        let morsel = |first: usize| Box::new(self.morsel(first..count.min(first + step), &filter, context)) as _;
        Ok((0..count).step_by(step).map(morsel).collect())
    }
}

/// Its rows are those of `decoded`, then those of `fetched`, then those of `left`.
struct PartsMorsel<P: Parts> {
    parts: Arc<P>,
    decoded: Decoded,
    fetched: VecDeque<(usize, P::Raw)>,
    left: Range<usize>,
    cursor: Option<P::Cursor>,
    filter: BatchFilter,
    context: Arc<Context>,
}

impl<P: Parts> PartsMorsel<P> {
    fn new(parts: Arc<P>, left: Range<usize>, filter: BatchFilter, context: Arc<Context>) -> Self {
        Self { parts, decoded: Decoded::nothing(), fetched: VecDeque::new(), left, cursor: None, filter, context }
    }

    fn next_part(&mut self) -> Result<Option<Decoded>> {
        let columns = self.filter.inputs();
        if columns.is_empty() {
            let batch = self.left.next().map(|part| Batch::new(Vec::new(), self.parts.rows(part..part + 1)));
            return Ok(batch.map(|batch| Decoded::of_batch(batch, None, &self.context)));
        }
        if self.fetched.is_empty() {
            for part in self.left.by_ref().take(if self.parts.is_sequential() { READ_AHEAD } else { 1 }) {
                let cursor = match &mut self.cursor {
                    Some(cursor) => cursor,
                    None => self.cursor.insert(self.parts.open(part, columns)?),
                };
                self.fetched.push_back((part, self.parts.fetch(cursor, part, &self.context)?));
            }
        }
        if self.left.is_empty() {
            self.cursor = None;
        }
        self.fetched.pop_front().map(|(part, raw)| self.parts.decode(raw, part, columns, &self.context)).transpose()
    }
}

impl<P: Parts> Morsel for PartsMorsel<P> {
    fn next(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(batch) = self.decoded.next()? {
                return self.filter.apply(batch).map(Some);
            }
            let Some(part) = self.next_part()? else { return Ok(None) };
            self.decoded = part;
        }
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        let is_sequential = self.parts.is_sequential();
        let kept = if is_sequential { 0 } else { self.left.len() / 2 };
        if self.left.is_empty() || kept + self.fetched.len() == 0 {
            return None;
        }
        let later = self.left.start + kept..self.left.end;
        self.left.end = later.start;
        let mut other = Self::new(self.parts.clone(), later, self.filter.clone(), self.context.clone());
        other.cursor = self.cursor.take_if(|_| is_sequential);
        Some(Box::new(other))
    }

    fn rows_left(&self) -> usize {
        let first = self.fetched.front().map_or(self.left.start, |(part, _)| *part);
        self.decoded.rows_left() + self.parts.rows(first..self.left.end)
    }
}

/// The numbers of rows in a list of parts.
#[derive(Debug)]
pub struct RowCounts(Vec<usize>);

impl FromIterator<usize> for RowCounts {
    fn from_iter<I: IntoIterator<Item = usize>>(counts: I) -> Self {
        let mut total = 0usize;
        let totals = [0].into_iter().chain(counts).map(|count| {
            total = total.saturating_add(count);
            total
        });
        Self(totals.collect())
    }
}

impl RowCounts {
    pub fn of(&self, parts: Range<usize>) -> usize {
        self.0[parts.end] - self.0[parts.start]
    }
}
