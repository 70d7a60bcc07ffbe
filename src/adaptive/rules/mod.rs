//! The coordinator's choices, as pure functions from sizes and settings. They follow Spark's adaptive execution.

pub mod coalesce;
pub mod join_choice;
pub mod skew;
#[cfg(test)]
mod tests;
