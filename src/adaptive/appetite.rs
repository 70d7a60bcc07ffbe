//! Guesses the memory that a plan would like, by which it is admitted beside other queries.

use crate::plan::{Plan, PlanRef, Planner};

/// What a scan's pages and buffers take on each worker, and for each row of a table too small to fill them.
const SCAN_BYTES_PER_WORKER: f64 = (16 << 20) as f64;
const SCAN_BYTES_PER_ROW: f64 = 64.0;
/// A stored value, and a row's part of a table or an index.
const VALUE_BYTES: f64 = 12.0;
const ROW_BYTES: f64 = 16.0;
/// Operators plan to use only half of their query's share.
const HEADROOM: f64 = 2.0;

pub fn wanted_bytes(plan: &PlanRef, planner: &Planner) -> usize {
    let mut held = 0.0;
    plan.walk(&mut |node| {
        let stored = match &**node {
            Plan::Join(join) => join.input(join.build),
            Plan::With { definition, .. } => definition,
            Plan::Aggregate { .. } | Plan::Sort { .. } | Plan::Window(_) | Plan::Recursive { .. } => node,
            _ => return,
        };
        held += planner.estimate(stored).rows * (ROW_BYTES + VALUE_BYTES * stored.columns().len() as f64);
    });
    let scans =
        (plan.scanned_rows() * SCAN_BYTES_PER_ROW).min(planner.context.workers() as f64 * SCAN_BYTES_PER_WORKER);
    (scans + held * HEADROOM) as usize
}
