//! Turns the engine's errors into the exceptions of evenkeel/_errors.py.

use std::error::Error as _;

use evenkeel::ErrorKind;
use evenkeel::arrow::error::ArrowError;
use pyo3::exceptions::PyException;
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(evenkeel._errors, AccessDeniedError);
import_exception!(evenkeel._errors, CancelledError);
import_exception!(evenkeel._errors, DataError);
import_exception!(evenkeel._errors, FileError);
import_exception!(evenkeel._errors, FormatError);
import_exception!(evenkeel._errors, FunctionError);
import_exception!(evenkeel._errors, InterfaceError);
import_exception!(evenkeel._errors, InternalError);
import_exception!(evenkeel._errors, NotSupportedError);
import_exception!(evenkeel._errors, OutOfMemoryError);
import_exception!(evenkeel._errors, ProgrammingError);
import_exception!(evenkeel._errors, QueryTimeoutError);
import_exception!(evenkeel._errors, SettingError);

/// An exception of the user's own code becomes the cause, unless it is one that must pass, such as `SystemExit`.
pub fn from_engine(py: Python<'_>, error: &evenkeel::Error) -> PyErr {
    let cause =
        std::iter::successors(error.source(), |&cause| cause.source()).find_map(|it| it.downcast_ref::<PyErr>());
    if let Some(cause) = cause.filter(|cause| !cause.is_instance_of::<PyException>(py)) {
        return cause.clone_ref(py);
    }
    let raise: fn(String) -> PyErr = match error.kind() {
        ErrorKind::Sql => ProgrammingError::new_err,
        ErrorKind::Unsupported => NotSupportedError::new_err,
        ErrorKind::Value => DataError::new_err,
        ErrorKind::Format => FormatError::new_err,
        ErrorKind::Io => FileError::new_err,
        ErrorKind::OutOfMemory => OutOfMemoryError::new_err,
        ErrorKind::Setting => SettingError::new_err,
        ErrorKind::Denied => AccessDeniedError::new_err,
        ErrorKind::Cancelled => CancelledError::new_err,
        ErrorKind::TimedOut => QueryTimeoutError::new_err,
        ErrorKind::External => FunctionError::new_err,
        ErrorKind::Forked => InterfaceError::new_err,
        _ => InternalError::new_err,
    };
    let exception = raise(error.to_string());
    if let Some(cause) = cause {
        exception.set_cause(py, Some(cause.clone_ref(py)));
    }
    exception
}

pub fn in_column(name: &str, cause: impl std::fmt::Display) -> PyErr {
    DataError::new_err(format!("cannot hand over the column \"{name}\": {cause}"))
}

pub fn from_arrow(error: ArrowError) -> PyErr {
    DataError::new_err(error.to_string())
}
