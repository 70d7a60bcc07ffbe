//! Sources, operators and sinks: joins, aggregates, sorts and windows. None knows who schedules it.

mod join;

pub use join::{JoinKind, Side};
