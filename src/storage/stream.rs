//! A table over a stream of Arrow batches that can be read only once. The query's own thread reads it, a wave at a
//! time, so a stream that waits holds up no worker.
//!
//! Invariant: a scan yields every row of the stream, or fails.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{Array, RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::arrow_table::{check_columns, fields_of};
use super::parts::{no_rows, unknown_statistics};
use super::source::UNKNOWN_ROWS;
use super::{ArrowTable, ColumnStatistics, ScanRequest, Table, Waves};
use crate::error::{Error, Result, error};
use crate::runtime::{Context, Reservation, call_user};
use crate::vector::{Batch, Field, Morsel};

/// Batches are kept for further scans while they fit this share of the memory limit.
const KEPT_SHARE: usize = 8;
/// Waves start with one batch, which may be all that a LIMIT wants, and double up to this size for each worker.
const WAVE_BYTES_PER_WORKER: usize = 8 << 20;
/// A slow stream's rows are passed on after this long.
const WAVE_TIME: Duration = Duration::from_millis(50);

pub struct StreamTable {
    /// What messages call it.
    title: String,
    schema: SchemaRef,
    fields: Vec<Field>,
    reading: Mutex<Reading>,
}

struct Reading {
    /// `Ok(None)` once the stream has ended well.
    rest: Result<Option<Box<dyn RecordBatchReader + Send>>>,
    batches_read: usize,
    /// All batches so far, until they are too many.
    kept: Option<Vec<(RecordBatch, Reservation)>>,
    kept_bytes: usize,
}

impl StreamTable {
    pub fn new(name: &str, stream: Box<dyn RecordBatchReader + Send>) -> Result<Self> {
        let schema = stream.schema();
        let reading = Reading { rest: Ok(Some(stream)), batches_read: 0, kept: Some(Vec::new()), kept_bytes: 0 }.into();
        Ok(Self { title: format!("the stream \"{name}\""), fields: fields_of(&schema)?, schema, reading })
    }

    /// The batch with this number, and its bytes; `None` past the end.
    fn batch(&self, number: usize, context: &Context) -> Result<Option<(RecordBatch, usize)>> {
        let mut reading = loop {
            context.check_cancelled()?;
            if let Some(reading) = self.reading.try_lock_for(WAVE_TIME) {
                break reading;
            }
        };
        if number < reading.batches_read {
            let (batch, reservation) = &reading.kept.as_ref().ok_or_else(|| self.used_up())?[number];
            return Ok(Some((batch.clone(), reservation.bytes())));
        }
        let Some(stream) = reading.rest.as_mut().map_err(|error| error.clone())? else { return Ok(None) };
        let next = call_user(&self.title, || {
            let batch = stream.next().transpose()?;
            batch.iter().try_for_each(|batch| check_columns(batch, self.schema.fields().iter().map(|it| &**it)))?;
            Ok(batch)
        });
        let Ok(Some(batch)) = next else {
            reading.rest = next.clone().map(|_| None);
            return next.map(|_| None);
        };
        let bytes = bytes_of(&batch);
        reading.keep(&batch, bytes, context);
        Ok(Some((batch, bytes)))
    }

    fn used_up(&self) -> Error {
        error!(
            Unsupported,
            "{} has been read already, and was too long to keep; to scan it more than once, register it again and \
             first copy it with CREATE TABLE AS",
            self.title
        )
    }

    /// The batches from `next` on: at least one, unless the stream has ended.
    fn wave(&self, next: &mut usize, context: &Context) -> Result<Vec<RecordBatch>> {
        let most_bytes = (context.workers() * WAVE_BYTES_PER_WORKER).min(context.memory.share() / KEPT_SHARE);
        let (mut batches, mut bytes, started, most_batches) = (Vec::new(), 0, Instant::now(), *next);
        while let Some((batch, size)) = self.batch(*next, context)? {
            batches.push(batch);
            (*next, bytes) = (*next + 1, bytes + size);
            if bytes >= most_bytes || batches.len() >= most_batches || started.elapsed() > WAVE_TIME {
                break;
            }
        }
        Ok(batches)
    }
}

impl Reading {
    fn keep(&mut self, batch: &RecordBatch, bytes: usize, context: &Context) {
        (self.batches_read, self.kept_bytes) = (self.batches_read + 1, self.kept_bytes.saturating_add(bytes));
        let fits = self.kept_bytes <= context.memory.limit() / KEPT_SHARE;
        self.kept = self.kept.take().filter(|_| fits).and_then(|mut kept| {
            kept.push((batch.clone(), context.memory.reserve("a registered stream", bytes).ok()?));
            Some(kept)
        });
    }
}

/// Batches are often slices of the same buffers, so each counts only its own part.
fn bytes_of(batch: &RecordBatch) -> usize {
    const OVERHEAD: usize = 256;
    let bytes =
        |column: &dyn Array| column.to_data().get_slice_memory_size().unwrap_or(column.get_buffer_memory_size());
    OVERHEAD + batch.columns().iter().map(|column| OVERHEAD + bytes(column)).sum::<usize>()
}

impl fmt::Debug for StreamTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title)
    }
}

impl Table for StreamTable {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> f64 {
        UNKNOWN_ROWS as f64
    }

    fn statistics(&self, column: usize, _: &Arc<Context>) -> Result<ColumnStatistics> {
        Ok(unknown_statistics(&self.fields[column]))
    }

    fn sample(&self, columns: &[usize], _: &Arc<Context>) -> Result<Batch> {
        Ok(no_rows(&self.fields, columns))
    }

    /// Only ANALYZE asks for all morsels at once, and it must not use the stream up.
    fn scan(self: Arc<Self>, _: ScanRequest, _: &Arc<Context>) -> Result<Vec<Box<dyn Morsel>>> {
        Err(error!(Unsupported, "{} can only be read by a query", self.title))
    }

    fn waves(self: Arc<Self>, request: ScanRequest, context: Arc<Context>) -> Waves {
        let mut next = 0;
        Box::new(std::iter::from_fn(move || match self.wave(&mut next, &context) {
            Ok(batches) if batches.is_empty() => None,
            batches => {
                Some(batches.and_then(|all| ArrowTable::new(self.schema.clone(), all)?.scan(request.clone(), &context)))
            }
        }))
    }
}
