//! Names the hot keys of a join or an aggregate for the profile, from a small sample of the rows that pass.
//!
//! Nothing waits on this: sizes alone decide what is split, so a key that the sample misses costs no time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::stream::Stream;
use crate::error::Result;
use crate::expr::{Expr, format_scalar};
use crate::operator::{Operator, Output};
use crate::plan::Column;
use crate::runtime::{Context, TimedLock};
use crate::vector::{Batch, DataType, Scalar};

const FIRST_STRIDE: usize = 2048;
const MOST_SAMPLES: usize = 400;
/// A hot key is sampled this many times as often as the median key.
const LEAST_SIGHTINGS: usize = 8;
/// Longer keys are told apart, and shown, by their first bytes.
const KEY_BYTES: usize = 100;

struct HotKeys {
    places: Vec<usize>,
    names: String,
    types: Vec<DataType>,
    remedy: &'static str,
    /// One row in so many is sampled. It doubles whenever the sample is full.
    stride: AtomicUsize,
    sample: Mutex<Vec<Vec<Scalar>>>,
    context: Arc<Context>,
}

/// Watches the keys of a stream whose batches hold `exprs` over `columns`. `remedy` says what is done about a hot one.
pub fn watched(stream: Stream, exprs: &[Expr], places: Vec<usize>, columns: &[Column], remedy: &'static str) -> Stream {
    let context = stream.context().clone();
    if places.is_empty() || !context.settings.adaptive || !context.settings.metering {
        return stream;
    }
    let name_of = |id| columns.iter().find(|column| column.id == id).map_or_else(String::new, |c| c.name.to_string());
    let names = places.iter().map(|&place| exprs[place].display(&name_of)).collect::<Vec<_>>().join(", ");
    let types = places.iter().map(|&place| exprs[place].ty.clone()).collect();
    stream.passing(HotKeys {
        places,
        names,
        types,
        remedy,
        stride: FIRST_STRIDE.into(),
        sample: Mutex::default(),
        context,
    })
}

fn shortened(value: Scalar, ty: &DataType) -> Scalar {
    match value.as_str() {
        Some(text) if *ty == DataType::Text && text.len() > KEY_BYTES => {
            Scalar::text(&format!("{}...", &text[..text.floor_char_boundary(KEY_BYTES)]))
        }
        _ => value,
    }
}

impl Operator for HotKeys {
    fn apply(&self, batch: Batch) -> Result<Output> {
        let stride = self.stride.load(Relaxed);
        for row in (fastrand::usize(..stride)..batch.rows()).step_by(stride) {
            let key = batch.project(&self.places).slice(row, 1).into_columns();
            let key = key.iter().zip(&self.types).map(|(column, ty)| shortened(column.scalar(0), ty)).collect();
            let mut sample = self.sample.timed_lock();
            sample.push(key);
            if sample.len() == MOST_SAMPLES {
                sample.retain(|_| fastrand::bool());
                self.stride.store(self.stride.load(Relaxed) * 2, Relaxed);
            }
        }
        Ok(Output::Batch(batch))
    }
}

/// The operator is dropped when the last of its stages has ended.
impl Drop for HotKeys {
    fn drop(&mut self) {
        let sample = self.sample.get_mut();
        sample.sort_unstable();
        let runs = sample.chunk_by(|a, b| a == b);
        let mut counts: Vec<_> = runs.clone().map(<[_]>::len).collect();
        counts.sort_unstable();
        let median = counts.get(counts.len().saturating_sub(1) / 2).copied().unwrap_or(1);
        for run in runs.filter(|run| run.len() >= LEAST_SIGHTINGS * median) {
            let values: Vec<_> = run[0].iter().zip(&self.types).map(|(value, ty)| format_scalar(value, ty)).collect();
            let (names, values, share) = (&self.names, values.join(", "), 100 * run.len() / sample.len());
            self.context
                .decide("hot_key", format!("{names} = {values} has about {share}% of the rows: {}", self.remedy));
        }
    }
}
