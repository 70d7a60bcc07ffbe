//! Names the hot keys of a join or an aggregate for the profile, from a small sample of the rows that pass.
//!
//! Nothing waits on this: sizes alone decide what is split, so a key that the sample misses costs no time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::stream::Stream;
use crate::error::Result;
use crate::expr::{Expr, Op};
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

/// An operator's hot keys on their way to the profile, which they reach when this is dropped. By then it is known
/// what was done about them.
pub struct Notes {
    remedy: Mutex<&'static str>,
    /// The keys in which a NULL matches nothing, and what is done with such rows instead.
    unmatchable: (Vec<usize>, &'static str),
    found: Mutex<Vec<Found>>,
    context: Arc<Context>,
}

struct Found {
    names: String,
    values: String,
    percent: usize,
    is_unmatchable: bool,
}

impl Notes {
    pub fn new(remedy: &'static str, unmatchable: (Vec<usize>, &'static str), context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { remedy: remedy.into(), unmatchable, found: Mutex::default(), context: context.clone() })
    }

    pub fn change_remedy(&self, remedy: &'static str) {
        *self.remedy.lock() = remedy;
    }
}

impl Drop for Notes {
    fn drop(&mut self) {
        for Found { names, values, percent, is_unmatchable } in self.found.get_mut().drain(..) {
            let remedy = if is_unmatchable { self.unmatchable.1 } else { *self.remedy.get_mut() };
            let detail = format!("{names} = {values} has about {percent}% of the rows: {remedy}");
            self.context.decide_on_hot_key(values, detail);
        }
    }
}

struct HotKeys {
    places: Vec<usize>,
    names: String,
    types: Vec<DataType>,
    /// One row in so many is sampled. It doubles whenever the sample is full.
    stride: AtomicUsize,
    /// The values of each sampled key, end to end.
    sample: Mutex<Vec<Scalar>>,
    notes: Arc<Notes>,
}

/// Watches the keys of a stream whose batches hold `exprs`.
pub fn watched(
    stream: Stream,
    exprs: &[Expr],
    places: Vec<usize>,
    names: impl FnOnce() -> String,
    notes: Arc<Notes>,
) -> Stream {
    let settings = &stream.context().settings;
    if places.is_empty() || !settings.adaptive || !settings.metering {
        return stream;
    }
    let types = places.iter().map(|&place| exprs[place].ty.clone()).collect();
    stream.passing(HotKeys {
        places,
        names: names(),
        types,
        stride: FIRST_STRIDE.into(),
        sample: Mutex::default(),
        notes,
    })
}

/// Keys over `columns`, as the query wrote them.
pub fn key_names<'a>(keys: impl IntoIterator<Item = &'a Expr>, columns: &[Column]) -> String {
    row(keys.into_iter().map(|key| key_name(key, columns)))
}

/// The keys of an aggregate over `columns`, by their own names if they have any.
pub fn group_names(keys: &[(Column, Expr)], columns: &[Column]) -> String {
    row(keys.iter().map(
        |(own, key)| if &*own.name == Column::UNNAMED_KEY { key_name(key, columns) } else { own.name.to_string() },
    ))
}

fn key_name(key: &Expr, columns: &[Column]) -> String {
    // USING makes one column of those of both sides of a full join.
    if key.op == Op::Coalesce {
        let mut names: Vec<_> = key.args.iter().map(|arg| key_name(arg, columns)).collect();
        names.dedup();
        if let [only] = &names[..] {
            return only.clone();
        }
    }
    key.display(&|id| columns.iter().find(|column| column.id == id).map_or_else(String::new, |it| it.name.to_string()))
}

/// A key's values as SQL literals.
pub fn key_values<'a>(values: impl Iterator<Item = (Scalar, &'a DataType)>) -> String {
    row(values.map(|(value, ty)| Expr::literal(value, ty.clone()).display(&|_| String::new())))
}

fn row(items: impl Iterator<Item = String>) -> String {
    match &items.collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        items => format!("({})", items.join(", ")),
    }
}

pub fn shortened(value: Scalar, ty: &DataType) -> Scalar {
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
            let key = self.places.iter().zip(&self.types).map(|(&place, ty)| shortened(batch.scalar(place, row), ty));
            let (mut sample, width) = (self.sample.timed_lock(), self.places.len());
            sample.extend(key);
            if sample.len() == MOST_SAMPLES * width {
                let mut kept = (0..MOST_SAMPLES).flat_map(|_| std::iter::repeat_n(fastrand::bool(), width));
                sample.retain(|_| kept.next() == Some(true));
                self.stride.store(self.stride.load(Relaxed) * 2, Relaxed);
            }
        }
        Ok(Output::Batch(batch))
    }
}

/// The operator is dropped when the last of its stages has ended.
impl Drop for HotKeys {
    fn drop(&mut self) {
        let mut sample: Vec<_> = self.sample.get_mut().chunks(self.places.len()).collect();
        sample.sort_unstable();
        let runs = sample.chunk_by(|a, b| a == b);
        let mut counts: Vec<_> = runs.clone().map(<[_]>::len).collect();
        counts.sort_unstable();
        let median = counts.get(counts.len().saturating_sub(1) / 2).copied().unwrap_or(1);
        for run in runs.filter(|run| run.len() >= LEAST_SIGHTINGS * median) {
            self.notes.found.lock().push(Found {
                names: self.names.clone(),
                values: key_values(run[0].iter().cloned().zip(&self.types)),
                percent: 100 * run.len() / sample.len(),
                is_unmatchable: self.notes.unmatchable.0.iter().any(|&key| run[0][key].is_null()),
            });
        }
    }
}
