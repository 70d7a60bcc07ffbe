//! The module `evenkeel._native`, on which the Python package stands. It converts values and minds the interpreter;
//! all else is the engine's. Its types are written out in evenkeel/_native.pyi.

#![deny(unsafe_code)]

mod allocator;
mod calendar;
mod callbacks;
mod classes;
mod errors;
mod export;
mod frames;
mod import;
mod interpreter;
mod limits;
mod parameter;
mod parameter_array;
mod retype;
mod rows;
mod session;
mod tuples;
mod views;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<export::Batches>()?;
    module.add_class::<rows::Profile>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<session::Prepared>()?;
    module.add_class::<session::Session>()?;
    interpreter::watch(module)
}
