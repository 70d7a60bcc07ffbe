//! Joins.

mod kind;

pub use kind::{JoinKind, Side};
