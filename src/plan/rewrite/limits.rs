//! Tells sorts and windows how few rows are wanted, and drops sorts whose order nobody sees.

use std::sync::Arc;

use crate::expr::{AggregateFunction, CompareOp, Expr, Op, WindowFunction};
use crate::plan::{Plan, PlanRef, Window};

pub fn push_limits(plan: &PlanRef) -> PlanRef {
    visit(plan, true)
}

fn visit(plan: &PlanRef, order_matters: bool) -> PlanRef {
    let inputs_ordered = match &**plan {
        Plan::Sort { input, limit: None, .. } if !order_matters => return visit(input, false),
        Plan::Limit { input, offset, count } => {
            let input = visit(input, true);
            return limited(&input, plan, count.map(|count| count.saturating_add(*offset)));
        }
        Plan::Filter { input, predicate } => {
            let input = visit(input, order_matters);
            return plan.with_inputs([with_top(&input, predicate).unwrap_or(input)]);
        }
        Plan::Sort { .. } | Plan::Join(_) => false,
        Plan::Aggregate { aggregates, .. } => aggregates.iter().any(|(_, call)| {
            use AggregateFunction::{Count, Max, Min, Sum};
            !matches!(call.function, Count | Sum | Min | Max)
        }),
        Plan::Window(window) => window.order.is_empty(),
        Plan::With { .. } | Plan::Recursive { .. } => true,
        _ => order_matters,
    };
    plan.map_inputs(|input| visit(input, inputs_ordered))
}

/// `limit` over `input`, moved below projections. `rows` is how many it reads.
fn limited(input: &PlanRef, limit: &PlanRef, rows: Option<u64>) -> PlanRef {
    match (&**input, rows) {
        (Plan::Project { input: below, .. }, _) => input.with_inputs([limited(below, limit, rows)]),
        (Plan::With { definition, body, .. }, _) => input.with_inputs([definition.clone(), limited(body, limit, rows)]),
        (Plan::Sort { input, keys, limit: earlier }, Some(rows)) => {
            let rows = Some(earlier.map_or(rows, |earlier| earlier.min(rows)));
            limit.with_inputs([Arc::new(Plan::Sort { input: input.clone(), keys: keys.clone(), limit: rows })])
        }
        _ => limit.with_inputs([input.clone()]),
    }
}

/// The window, told that `predicate` keeps only the first rows of each partition.
fn with_top(plan: &Plan, predicate: &Expr) -> Option<PlanRef> {
    use WindowFunction::{DenseRank, Rank, RowNumber};
    let Plan::Window(window) = plan else { return None };
    if !window.calls.iter().all(|(_, call)| matches!(call.function, RowNumber | Rank | DenseRank)) {
        return None;
    }
    let greatest_rank = |term: &Expr| {
        let Op::Compare(op) = term.op else { return None };
        let (id, bound) = (term.args[0].as_stored_column()?, term.args[1].as_literal()?.as_int()?);
        window.calls.iter().find(|(column, call)| column.id == id && call.function != DenseRank)?;
        match op {
            CompareOp::Le | CompareOp::Eq => u64::try_from(bound.max(1)).ok(),
            CompareOp::Lt => u64::try_from(bound.max(2) - 1).ok(),
            _ => None,
        }
    };
    let top = predicate.clone().conjuncts().iter().filter_map(greatest_rank).min()?;
    Some(Arc::new(Plan::Window(Window { top: Some(top), ..window.clone() })))
}
