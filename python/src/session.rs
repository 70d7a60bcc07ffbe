//! A session of an engine, as a connection holds it.

use std::path::PathBuf;
use std::time::Duration;

use evenkeel::arrow::array::RecordBatchIterator;
use evenkeel::arrow::error::ArrowError;
use evenkeel::{Canceller, Engine, Progress, Query};
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::errors::InterfaceError;
use crate::import::Stream;
use crate::interpreter::{Owned, detached, interruptible};
use crate::parameter_array::value_of;
use crate::rows::Rows;
use crate::{allocator, callbacks, parameter};

/// `None` once closed. The lock is held only to copy or replace what it guards.
#[pyclass(frozen, module = "evenkeel._native")]
pub struct Session(Owned<Mutex<Option<Open>>>);

#[derive(Clone)]
struct Open {
    engine: Engine,
    session: evenkeel::Session,
    /// Given to every statement since the latest interruption.
    canceller: Canceller,
}

#[pyclass(frozen, module = "evenkeel._native")]
pub struct Prepared(Owned<evenkeel::Prepared>);

#[derive(FromPyObject)]
enum Statement<'py> {
    Text(PyBackedStr),
    Prepared(Bound<'py, Prepared>),
}

impl Session {
    fn of(engine: Engine, session: evenkeel::Session) -> Self {
        Self(Owned::new(Mutex::new(Some(Open { engine, session, canceller: Canceller::default() }))))
    }

    /// Move it into the work that runs without the GIL: after a `close` it may be the last hold on the engine.
    fn open(&self) -> PyResult<Open> {
        self.0.get()?.lock().clone().ok_or_else(|| InterfaceError::new_err("the connection is closed"))
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&evenkeel::Session) -> evenkeel::Result<T> + Send,
    ) -> PyResult<T> {
        let open = self.open()?;
        detached(py, move || work(&{ open }.session))
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, settings: Vec<(String, String)>) -> PyResult<Self> {
        if settings.iter().any(|(name, _)| name == "memory_limit") {
            allocator::return_memory_promptly();
        }
        let engine = detached(py, || Engine::with_settings(settings))?;
        Ok(Self::of(engine.clone(), (*engine).clone()))
    }

    fn sibling(&self, py: Python<'_>, settings: Vec<(String, String)>) -> PyResult<Self> {
        let Open { engine, .. } = self.open()?;
        detached(py, move || {
            let session = engine.session();
            settings.iter().try_for_each(|(name, value)| session.set(name, value))?;
            Ok(Self::of(engine, session))
        })
    }

    fn check_open(&self) -> PyResult<()> {
        self.open().map(drop)
    }

    fn prepare(&self, py: Python<'_>, sql: &str) -> PyResult<Prepared> {
        self.with(py, |session| session.prepare(sql)).map(|prepared| Prepared(Owned::new(prepared)))
    }

    fn run(
        &self,
        py: Python<'_>,
        sql: Statement<'_>,
        parameters: Option<&Bound<'_, PyAny>>,
        timeout: Option<f64>,
    ) -> PyResult<Rows> {
        let values = parameter::each_of(parameters)?.into_iter().map(|parameter| value_of(py, parameter));
        let values = values.collect::<PyResult<Vec<_>>>()?;
        let timeout = timeout.filter(|&seconds| seconds != f64::INFINITY).map(Duration::try_from_secs_f64).transpose();
        let timeout = timeout.map_err(|_| PyValueError::new_err("a time-out is a number of seconds, from 0 up"))?;
        let (open, canceller, progress) = (self.open()?, Canceller::default(), Progress::default());
        let query = match &sql {
            Statement::Text(text) => open.session.query(text),
            Statement::Prepared(prepared) => prepared.get().0.get()?.query(),
        };
        let query = query.cancel_with(&{ open }.canceller).cancel_with(&canceller).report_to(&progress);
        let query = timeout.into_iter().fold(values.into_iter().fold(query, Query::bind), Query::timeout);
        interruptible(py, &canceller, || Ok(Rows::new(query.run()?, canceller.clone(), progress)))
    }

    fn register_path(&self, py: Python<'_>, name: &str, path: PathBuf) -> PyResult<()> {
        self.with(py, |session| session.register_path(name, path))
    }

    fn register_batches(&self, py: Python<'_>, name: &str, data: &Bound<'_, PyAny>) -> PyResult<()> {
        let stream = Stream::of(data)?;
        let (schema, batches) = (stream.schema.clone(), stream.read_all(py)?);
        self.with(py, |session| session.register_batches(name, &schema, batches))
    }

    /// Without `like`, a table of the same columns, `data` must be an Arrow stream.
    fn register_stream(&self, name: &str, data: &Bound<'_, PyAny>, like: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let stream = Stream::of(like.unwrap_or(data))?;
        let schema = stream.schema.clone();
        let batches = if like.is_some() { callbacks::batches_of(data)? } else { Box::new(stream) };
        let reader = RecordBatchIterator::new(batches.map(|batch| batch.map_err(ArrowError::ExternalError)), schema);
        self.with(data.py(), |session| session.register_stream(name, reader))
    }

    fn register_source(&self, name: &str, open: Py<PyAny>, like: &Bound<'_, PyAny>) -> PyResult<()> {
        let source = callbacks::Source { schema: Stream::of(like)?.schema, open };
        self.with(like.py(), |session| session.register_source(name, source))
    }

    fn register_function(
        &self,
        name: &str,
        compute: Py<PyAny>,
        like: &Bound<'_, PyAny>,
        volatile: bool,
    ) -> PyResult<()> {
        let function = callbacks::function(name, &Stream::of(like)?.schema, compute);
        self.with(like.py(), |session| session.register_function(if volatile { function.volatile() } else { function }))
    }

    fn unregister(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        self.with(py, |session| session.deregister(name))
    }

    fn unregister_function(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        self.with(py, |session| session.deregister_function(name))
    }

    fn interrupt(&self, py: Python<'_>) -> PyResult<()> {
        let canceller = self.0.get()?.lock().as_mut().map(|open| std::mem::take(&mut open.canceller));
        py.detach(|| canceller.iter().for_each(Canceller::cancel));
        Ok(())
    }

    fn close(&self, py: Python<'_>) {
        let open = self.0.get().ok().and_then(|open| open.lock().take());
        py.detach(|| open.into_iter().for_each(|open| open.canceller.cancel()));
    }
}
