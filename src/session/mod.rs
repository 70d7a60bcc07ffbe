//! The public API: an engine, its sessions, the queries run in them, and their results.

mod cancel;
mod engine;
mod function;
mod kept_plan;
mod listing;
mod nonblocking;
mod prepared;
mod query;
mod register;
mod rows;
mod running;
mod script;
mod stack;
mod state;
mod statement;
mod tables;
mod value;

pub use cancel::Canceller;
pub use engine::{Engine, Session};
pub use function::ScalarFunction;
pub use listing::SettingInfo;
pub use nonblocking::BatchStream;
pub use prepared::Prepared;
pub use query::Query;
pub use rows::{Preview, ResultKind, Rows, TextBatch};
pub use script::{ScriptStep, Statements};
pub use value::Value;
