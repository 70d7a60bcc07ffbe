//! Turns the batches of a query into segments, in their order.

use std::sync::Arc;

use parking_lot::Mutex;

use super::segment::{OpenColumn, Segment};
use super::{LoadedTable, OWNER};
use crate::error::Result;
use crate::runtime::Context;
use crate::shuffle::{PageStore, Sequence, Staged, Stager};
use crate::storage::sketch::DistinctSketch;
use crate::storage::windows::Rows;
use crate::vector::{Batch, Field, Flat};

/// Enough rows for a dictionary to pay, and few enough for their bounds to prune well.
const SEGMENT_BATCHES: usize = 32;
const SEGMENT_BYTES: usize = 32 << 20;
/// Segments of fewer bytes, and of less than a quarter of a batch, are joined.
const SMALL_BYTES: usize = 256 << 10;

pub struct Loader {
    fields: Vec<Field>,
    stager: Stager<Arc<Segment>>,
    sketches: Arc<[Mutex<DistinctSketch>]>,
    context: Arc<Context>,
}

impl Loader {
    pub fn new(fields: Vec<Field>, context: &Arc<Context>) -> Self {
        let sketches: Arc<[Mutex<DistinctSketch>]> = fields.iter().map(|_| Mutex::default()).collect();
        let (shared, store) = (sketches.clone(), PageStore::new(OWNER, context));
        let seal = move |parts: &[Staged], context: &Context| {
            let column = |at: usize| Flat::concat(&parts.iter().map(|part| &*part.columns[at]).collect::<Vec<_>>());
            let watch = |at: usize, hashes: &[u64]| {
                let mut own = DistinctSketch::default();
                own.add(hashes);
                shared[at].lock().merge(&own);
            };
            Segment::encode((0..shared.len()).map(column), watch, &store, context)
        };
        let most_rows = SEGMENT_BATCHES * context.settings.batch_rows;
        let stager = Stager::new(OWNER, SEGMENT_BYTES, most_rows, seal, context);
        Self { fields, stager, sketches, context: context.clone() }
    }

    pub fn push(&self, batch: Batch, sequence: Sequence) -> Result<()> {
        self.stager.push_in_order(batch, None, sequence)
    }

    pub fn finish(&self) -> Result<LoadedTable> {
        let segments = followed_by(Vec::new(), &self.stager.finish()?, &self.context)?;
        let sketches = self.sketches.iter().map(|sketch| std::mem::take(&mut *sketch.lock())).collect();
        Ok(LoadedTable::new(self.fields.clone(), segments, sketches))
    }
}

/// Appends `more`. Small segments of like size are joined, so that single INSERTs do not make a segment each, and no
/// row is encoded more than a few times.
pub fn followed_by(
    mut all: Vec<Arc<Segment>>,
    more: &[Arc<Segment>],
    context: &Arc<Context>,
) -> Result<Vec<Arc<Segment>>> {
    let plain_bytes = |segment: &Segment| segment.columns.iter().map(|column| column.plain_bytes).sum::<usize>();
    let is_small =
        |segment: &Segment| segment.rows < context.settings.batch_rows / 4 && plain_bytes(segment) < SMALL_BYTES;
    let store = std::cell::LazyCell::new(|| PageStore::new(OWNER, context));
    for segment in more {
        let mut last = segment.clone();
        while let Some(before) =
            all.pop_if(|before| is_small(before) && is_small(&last) && before.rows <= 2 * last.rows)
        {
            let whole = |segment: &Arc<Segment>, column| -> Result<_> {
                Ok(OpenColumn::new(segment, column, context)?
                    .read(&Rows { window: 0..segment.rows, picked: None })
                    .flat())
            };
            let column = |at| Ok(Flat::concat(&[&*whole(&before, at)?, &*whole(&last, at)?]));
            let columns: Vec<_> = (0..last.columns.len()).map(column).collect::<Result<_>>()?;
            last = Segment::encode(columns.into_iter(), |_, _| (), &store, context)?;
        }
        all.push(last);
    }
    Ok(all)
}
