//! A single-node, vectorised SQL engine that keeps every core busy whatever the data looks like.

#![deny(unsafe_code)]

mod adaptive;
mod error;
mod expr;
mod operator;
mod plan;
mod runtime;
mod settings;
mod shuffle;
mod sql;
mod storage;
mod vector;

pub use error::{Error, ErrorKind, Result};
