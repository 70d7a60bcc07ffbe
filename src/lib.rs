//! A single-node, vectorised SQL engine that keeps every core busy whatever the data looks like.
//!
//! Open an [`Engine`], give it files or Arrow batches, and read each query's [`Rows`] as a stream of Arrow batches.
//!
//! ```
//! use evenkeel::arrow::{array::AsArray, datatypes::Int64Type};
//!
//! let engine = evenkeel::Engine::new()?;
//! engine.sql("create table numbers as from range(1000)")?;
//! for batch in engine.query("select count(*) from numbers where range % ? = 0").bind(10).run()? {
//!     assert_eq!(batch?.column(0).as_primitive::<Int64Type>().value(0), 100);
//! }
//! # Ok::<(), evenkeel::Error>(())
//! ```

#![deny(missing_docs, unsafe_code)]

mod adaptive;
mod error;
mod expr;
#[cfg(feature = "kernel-benches")]
#[doc(hidden)]
pub mod kernel_benches;
mod operator;
mod plan;
mod profile;
mod runtime;
mod session;
mod settings;
mod shuffle;
mod sql;
mod storage;
mod vector;

/// The version of Arrow that results and registered batches use.
pub use arrow;

#[cfg(feature = "fuzz-checks")]
#[doc(hidden)]
pub use storage::checks;

pub use adaptive::OperatorProfile;
pub use error::{BoxError, Error, ErrorKind, Result};
#[cfg(feature = "flamegraph")]
pub use profile::{Flamegraph, Sampler};
pub use profile::{Profile, Projection};
pub use runtime::{Decision, MemorySample, PartitionRecord, Progress, StageRecord, Stretch, TaskRecord, Usage, Waits};
pub use session::{
    BatchStream, Canceller, Engine, Prepared, Preview, Query, ResultKind, Rows, ScalarFunction, ScriptStep, Session,
    SettingInfo, Statements, TextBatch, Value,
};
pub use storage::{SourceBatches, TableSource, TextFormat};

/// Runs the README's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/guarantees.md")]
struct Guarantees;

/// Runs the examples of the guide to this library as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Guide;

#[cfg(all(doctest, feature = "flamegraph"))]
#[doc = include_str!("../docs/profile.md")]
struct Profiling;
