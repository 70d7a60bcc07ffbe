//! The logical plan, and everything that rewrites it: subqueries, pushdown, estimates and join order.

mod logical;
mod planner;
mod walk;

pub use logical::*;
pub use planner::Planner;
