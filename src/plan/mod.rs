//! The logical plan, and everything that rewrites it: subqueries, pushdown, estimates and join order.

mod condition;
mod copy;
mod estimate;
mod explain;
mod gaps;
mod join_order;
mod logical;
mod optimize;
mod planner;
mod rewrite;
mod simplify;
mod subquery;
mod walk;

pub use explain::explain;
pub use gaps::fill_gaps;
pub use logical::*;
pub use optimize::{optimize, reorder};
pub use planner::{Planner, PlannerMemory};
