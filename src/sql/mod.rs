//! Parses SQL text and binds it to a typed logical plan.
//!
//! The plans are plain and canonical: making them fast is the optimiser's job.

mod aggregate_functions;
mod binder;
mod calls;
mod commands;
mod cte;
mod describe;
mod dialect;
mod expression;
mod from;
mod grouping;
mod hints;
mod join;
mod json;
mod limits;
mod names;
mod parameters;
mod parse;
mod query;
mod scope;
mod select;
mod select_list;
mod set_operation;
mod statement;
mod steps;
mod subquery;
#[cfg(test)]
mod tests;
mod text;
mod tokens;
mod types;
mod window;

pub use calls::built_in_functions;
pub use commands::{bind, bind_for_reuse};
pub use limits::MAX_STATEMENT_BYTES;
pub use parameters::Gaps;
pub use parse::{Parsed, parse};
pub use statement::{NewName, OnExisting, Query, Statement};
pub use text::{blank_length, statement_end};
