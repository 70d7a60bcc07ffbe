//! A single-node, vectorised SQL engine that keeps every core busy whatever the data looks like.

#![deny(unsafe_code)]

mod error;
mod runtime;
mod settings;

pub use error::{Error, ErrorKind, Result};
