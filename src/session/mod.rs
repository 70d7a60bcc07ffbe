//! The public API: an engine, the queries run on it, and their results.

mod cancel;
mod engine;
mod query;
mod rows;
mod running;
mod script;
mod stack;
mod statement;
mod tables;

pub use cancel::Canceller;
pub use engine::Engine;
pub use query::{Query, Value};
pub use rows::{ResultKind, Rows, TextBatch};
pub use script::Statements;
