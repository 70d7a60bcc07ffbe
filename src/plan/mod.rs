//! The logical plan, and everything that rewrites it: subqueries, pushdown, estimates and join order.

mod logical;
mod planner;

pub use logical::*;
pub use planner::Planner;
