//! Keeps the engine and the interpreter from waiting for each other.
//!
//! Workers need the GIL to call functions and to free what Python lent. So no thread calls the engine, or drops a part
//! of it, while it holds the GIL. And since Python ends any thread that asks for the GIL while the interpreter is
//! being torn down, workers stay out of Python from `atexit` on.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use evenkeel::{BoxError, Canceller};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::errors::{InterfaceError, from_engine};

/// How soon Ctrl-C is noticed.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How long exit waits for calls into Python, which may never end.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

static EXITING: AtomicBool = AtomicBool::new(false);
static CALLS_IN_PYTHON: AtomicIsize = AtomicIsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static RUNS_THE_EXIT: Cell<bool> = const { Cell::new(false) };
}

pub fn watch(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    py.import("atexit")?.call_method1("register", (wrap_pyfunction!(before_exit, module)?,))?;
    if cfg!(unix) {
        let hooks = [("after_in_child", wrap_pyfunction!(after_fork, module)?)].into_py_dict(py)?;
        py.import("os")?.call_method("register_at_fork", (), Some(&hooks))?;
    }
    Ok(())
}

#[pyfunction]
fn before_exit(py: Python<'_>) {
    RUNS_THE_EXIT.set(true);
    EXITING.store(true, SeqCst);
    let started = Instant::now();
    while CALLS_IN_PYTHON.load(SeqCst) > 0 && started.elapsed() < EXIT_PATIENCE {
        py.detach(|| std::thread::sleep(Duration::from_millis(1)));
    }
}

#[pyfunction]
fn after_fork() {
    FORKS.fetch_add(1, SeqCst);
    CALLS_IN_PYTHON.store(0, SeqCst);
}

fn may_enter_python() -> bool {
    // SAFETY: it may be called at any time, from any thread.
    !EXITING.load(SeqCst) || (RUNS_THE_EXIT.get() && unsafe { pyo3::ffi::Py_IsInitialized() } != 0)
}

/// Runs foreign code that may take the GIL, unless it is too late for that.
pub fn call_out<T>(call: impl FnOnce() -> Result<T, BoxError>) -> Result<T, BoxError> {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            CALLS_IN_PYTHON.fetch_sub(1, SeqCst);
        }
    }
    CALLS_IN_PYTHON.fetch_add(1, SeqCst);
    let _leave = Leave;
    if may_enter_python() { call() } else { Err("the interpreter is exiting".into()) }
}

/// Runs Python code for the engine.
pub fn call_python<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, BoxError> {
    call_out(|| Python::attach(|py| call(py).map_err(|error| Raised::new(py, error).into())))
}

/// An exception with its text, which can then be read without the GIL.
#[derive(Debug)]
struct Raised(String, PyErr);

impl Raised {
    fn new(py: Python<'_>, error: PyErr) -> Self {
        error.value(py);
        Self(error.to_string(), error)
    }
}

impl std::fmt::Display for Raised {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Raised {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.1)
    }
}

/// Takes the GIL for a caller that may or may not hold it; `None` if it is too late. `Python::attach` would trust its
/// own count, which is wrong once other native code has let the GIL go.
pub fn from_any_thread<T>(work: impl FnOnce(Python<'_>) -> T) -> Option<T> {
    may_enter_python().then(|| {
        // SAFETY: the interpreter is running, the token is used only while the GIL is held, and the state that is
        // given back is the one that was taken.
        unsafe {
            let state = pyo3::ffi::PyGILState_Ensure();
            let result = work(Python::assume_attached());
            pyo3::ffi::PyGILState_Release(state);
            result
        }
    })
}

/// Calls the engine without the GIL.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> evenkeel::Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(|error| from_engine(py, &error))
}

/// As [`detached`], while Python's signal handlers still run. If one raises, the query is cancelled and that is raised.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    canceller: &Canceller,
    work: impl FnOnce() -> evenkeel::Result<T> + Send,
) -> PyResult<T> {
    detached(py, || {
        let raised = Rc::new(Cell::new(None));
        let slot = Rc::clone(&raised);
        let handler_raised = move || {
            let error = from_any_thread(|py| py.check_signals().err()).flatten();
            error.map(|error| slot.set(Some(error))).is_some()
        };
        let outcome = canceller.poll_during(SIGNAL_INTERVAL, handler_raised, work);
        raised.take().map_or(outcome.map(Ok), |error| Ok(Err(error)))
    })?
}

/// A part of the engine that a Python object owns. It is dropped without the GIL; and not at all at exit, or in a
/// forked child, where a thread that is gone may hold its locks.
pub struct Owned<T: Send> {
    /// `None` only while this is dropped.
    value: Option<T>,
    forks: usize,
}

impl<T: Send> Owned<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), forks: FORKS.load(SeqCst) }
    }

    pub fn get(&self) -> PyResult<&T> {
        self.value.as_ref().filter(|_| self.forks == FORKS.load(SeqCst)).ok_or_else(|| {
            InterfaceError::new_err("the connection was opened before a fork, so it has no threads; open another here")
        })
    }
}

impl<T: Send> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.forks == FORKS.load(SeqCst) && !EXITING.load(SeqCst) {
            from_any_thread(|py| py.detach(|| self.value = None));
        }
        std::mem::forget(self.value.take());
    }
}

/// Something of another library's, whose release may take the GIL. Once it is too late for that, it is leaked.
pub struct Lent<T>(Option<T>);

impl<T> Lent<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is taken only on drop")
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        call_out(|| {
            self.0 = None;
            Ok(())
        })
        .ok();
        std::mem::forget(self.0.take());
    }
}
