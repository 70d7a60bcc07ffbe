//! A result, shared by the Python objects and Arrow streams that read it.
//! Invariant: a row is used up only by a call that hands it over, and a result that has failed fails at every read.

use std::collections::VecDeque;
use std::sync::Arc;

use evenkeel::arrow::array::RecordBatch;
use evenkeel::arrow::datatypes::SchemaRef;
use evenkeel::{Canceller, Progress, ResultKind};
use parking_lot::{Mutex, MutexGuard};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList};

use crate::errors::{InterfaceError, InternalError, from_engine};
use crate::export::{self, Batches};
use crate::interpreter::{Owned, SIGNAL_INTERVAL, from_any_thread, interruptible};
use crate::{frames, limits, retype, tuples};

const TUPLES_AT_ONCE: usize = 1 << 14;

#[pyclass(frozen, module = "evenkeel._native")]
#[derive(Clone)]
pub struct Rows(Arc<Shared>);

struct Shared {
    kind: ResultKind,
    schema: SchemaRef,
    types: Vec<String>,
    canceller: Canceller,
    progress: Progress,
    reading: Owned<Mutex<Reading>>,
}

struct Reading {
    /// `None` once closed.
    rows: Option<evenkeel::Rows>,
    /// Taken from the engine, and not yet used up.
    waiting: VecDeque<RecordBatch>,
    /// How the engine's rows ended, once they have.
    end: Option<evenkeel::Result<()>>,
    any_used: bool,
}

impl Reading {
    fn pull_until(&mut self, batches: usize) -> evenkeel::Result<()> {
        while self.waiting.len() < batches && self.end.is_none() {
            match self.rows.as_mut().and_then(Iterator::next) {
                Some(Ok(batch)) => self.waiting.push_back(batch),
                end => self.end = Some(end.transpose().map(drop)),
            }
        }
        self.end.clone().unwrap_or(Ok(()))
    }

    fn use_up(&mut self, mut rows: usize) {
        self.any_used |= rows > 0;
        while rows > 0
            && let Some(batch) = self.waiting.pop_front()
        {
            if rows < batch.num_rows() {
                self.waiting.push_front(batch.slice(rows, batch.num_rows() - rows));
            }
            rows = rows.saturating_sub(batch.num_rows());
        }
    }

    fn is_used_up(&self) -> bool {
        self.any_used && self.waiting.is_empty() && self.end.is_some()
    }
}

impl Rows {
    pub fn new(rows: evenkeel::Rows, canceller: Canceller, progress: Progress) -> Self {
        let (kind, schema, types) = (rows.kind(), rows.schema(), rows.column_types());
        let reading = Reading { rows: Some(rows), waiting: VecDeque::new(), end: None, any_used: false };
        Self(Arc::new(Shared { kind, schema, types, canceller, progress, reading: Owned::new(reading.into()) }))
    }

    /// Waits for another reader without the GIL, which that one will need.
    fn lock(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, Reading>> {
        let reading = self.0.reading.get()?;
        loop {
            if let Some(guard) = reading.try_lock() {
                return Ok(guard);
            }
            py.detach(|| drop(reading.try_lock_for(SIGNAL_INTERVAL)));
            py.check_signals()?;
        }
    }

    fn lock_open(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, Reading>> {
        Some(self.lock(py)?)
            .filter(|it| it.rows.is_some())
            .ok_or_else(|| InterfaceError::new_err("the result is closed"))
    }

    /// Has so many batches wait, or all that there are.
    fn fill(&self, py: Python<'_>, reading: &mut Reading, batches: usize) -> PyResult<()> {
        match &reading.end {
            Some(end) => end.as_ref().map_err(|error| from_engine(py, error)).copied(),
            None if reading.waiting.len() >= batches => Ok(()),
            None => interruptible(py, &self.0.canceller, || reading.pull_until(batches)),
        }
    }

    /// As `fill`, for a reader that expects the whole result and must not take a used one for an empty one.
    fn fill_unused(&self, py: Python<'_>, reading: &mut Reading, batches: usize) -> PyResult<()> {
        self.fill(py, reading, batches.max(reading.any_used.into()))?;
        match reading.is_used_up() {
            true => Err(InterfaceError::new_err("the result's rows have already been read; run the query again")),
            false => Ok(()),
        }
    }

    fn first_rows<'py>(&self, py: Python<'py>, reading: &mut Reading, count: usize) -> PyResult<Bound<'py, PyList>> {
        let rows = PyList::empty(py);
        for index in 0.. {
            self.fill(py, reading, index + 1)?;
            let Some(batch) = reading.waiting.get(index) else { break };
            let wanted = batch.num_rows().min(count - rows.len());
            for first in (0..wanted).step_by(TUPLES_AT_ONCE) {
                if !rows.is_empty() {
                    // Other threads and signal handlers get their turn.
                    py.detach(|| ());
                    py.check_signals()?;
                }
                tuples::append(&rows, &batch.slice(first, TUPLES_AT_ONCE.min(wanted - first)))?;
            }
            if rows.len() == count {
                break;
            }
        }
        Ok(rows)
    }

    fn take_batch(&self, py: Python<'_>, frame: bool) -> PyResult<Option<RecordBatch>> {
        let (mut reading, schema) = (self.lock_open(py)?, self.schema_for(frame));
        self.fill(py, &mut reading, 1)?;
        let batch = reading.waiting.front().map(|it| fitted(it, &schema, frame)).transpose()?;
        reading.use_up(batch.as_ref().map_or(0, RecordBatch::num_rows));
        Ok(batch)
    }

    fn schema_for(&self, frame: bool) -> SchemaRef {
        if frame { frames::schema(&self.0.schema) } else { self.0.schema.clone() }
    }
}

fn fitted(batch: &RecordBatch, schema: &SchemaRef, frame: bool) -> PyResult<RecordBatch> {
    limits::check(batch, frame)?;
    retype::batch(batch, schema)
}

#[pymethods]
impl Rows {
    fn names(&self) -> Vec<&String> {
        self.0.schema.fields().iter().map(|field| field.name()).collect()
    }

    fn types(&self) -> &[String] {
        &self.0.types
    }

    fn is_explain(&self) -> bool {
        self.0.kind == ResultKind::Explain
    }

    fn has_rows_to_show(&self) -> bool {
        let reading = self.0.reading.get().ok().and_then(Mutex::try_lock);
        self.0.kind != ResultKind::Command && reading.is_some_and(|it| it.rows.is_some() && !it.is_used_up())
    }

    fn fetch<'py>(&self, py: Python<'py>, count: Option<usize>) -> PyResult<Bound<'py, PyList>> {
        let mut reading = self.lock_open(py)?;
        let rows = self.first_rows(py, &mut reading, count.unwrap_or(usize::MAX))?;
        reading.use_up(rows.len());
        Ok(rows)
    }

    fn peek<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Bound<'py, PyList>> {
        self.first_rows(py, &mut *self.lock_open(py)?, count)
    }

    fn collect(&self, py: Python<'_>, frame: bool) -> PyResult<Batches> {
        let (mut reading, schema) = (self.lock_open(py)?, self.schema_for(frame));
        self.fill_unused(py, &mut reading, usize::MAX)?;
        let batches = reading.waiting.iter().map(|batch| fitted(batch, &schema, frame));
        Ok(Batches { batches: batches.collect::<PyResult<_>>()?, schema })
    }

    fn check_unused(&self, py: Python<'_>) -> PyResult<()> {
        self.fill_unused(py, &mut *self.lock_open(py)?, 0)
    }

    fn next_batch(&self, py: Python<'_>, frame: bool) -> PyResult<Option<Batches>> {
        Ok(self.take_batch(py, frame)?.map(Batches::from))
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export::schema(py, &self.0.schema)
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        self.check_unused(py)?;
        let (rows, mut seen) = (self.clone(), false);
        let next = move || {
            let next = from_any_thread(|py| {
                // Another stream may have been read since this one was made.
                let unused = if std::mem::replace(&mut seen, true) { Ok(()) } else { rows.check_unused(py) };
                unused.and_then(|()| rows.take_batch(py, false)).map_err(|error| error.to_string())
            });
            next.unwrap_or_else(|| Err("the interpreter is exiting".to_owned())).transpose()
        };
        export::stream(py, &self.0.schema, std::iter::from_fn(next))
    }

    fn progress(&self) -> PyResult<f64> {
        self.0.reading.get().map(|_| self.0.progress.fraction())
    }

    fn profile(&self, py: Python<'_>) -> PyResult<Profile> {
        let rows = &mut self.lock_open(py)?.rows;
        Ok(Profile(py.detach(move || rows.as_ref().map(evenkeel::Rows::profile)).unwrap_or_default()))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        if self.0.reading.get().is_ok() {
            py.detach(|| self.0.canceller.cancel());
            let reading = &mut *self.lock(py)?;
            py.detach(|| (reading.rows, reading.waiting) = (None, VecDeque::new()));
        }
        Ok(())
    }
}

#[pyclass(frozen, module = "evenkeel._native")]
pub struct Profile(evenkeel::Profile);

#[pymethods]
impl Profile {
    fn text(&self) -> String {
        self.0.to_string()
    }

    fn html(&self) -> String {
        self.0.to_html()
    }

    fn json(&self) -> PyResult<String> {
        serde_json::to_string(&self.0).map_err(|cause| InternalError::new_err(cause.to_string()))
    }
}
