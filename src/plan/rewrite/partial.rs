//! Splits aggregates in two, so that a first aggregation can run earlier or on finer groups.

use std::sync::Arc;

use crate::expr::{AggregateCall, AggregateFunction, Expr};
use crate::plan::subquery::or_value_of_nothing;
use crate::plan::walk::passed;
use crate::plan::{Column, Plan, PlanRef, Planner};

pub type Aggregates = Vec<(Column, AggregateCall)>;

/// The function that combines results of `call` over parts of a group, if there is one.
pub fn combiner(call: &AggregateCall) -> Option<AggregateFunction> {
    use AggregateFunction::{AnyValue, Count, Max, Min, Sum};
    match call.function {
        _ if call.distinct || !call.order.is_empty() => None,
        Count => Some(Sum),
        _ => [Sum, Min, Max, AnyValue].into_iter().find(|function| *function == call.function),
    }
}

/// Aggregates, each as a first step and a second that combines its results.
#[derive(Default)]
pub struct TwoSteps {
    pub first: Aggregates,
    pub second: Aggregates,
    /// The original columns, in terms of the second step.
    results: Vec<(Column, Expr)>,
}

impl TwoSteps {
    pub fn new(aggregates: &[(Column, AggregateCall)], planner: &Planner) -> Option<Self> {
        let mut steps = Self::default();
        for (column, call) in aggregates {
            let (part, total) = (planner.column_like(column), planner.column_like(column));
            steps.results.push((column.clone(), or_value_of_nothing(total.expr(), call)));
            steps.second.push((total, AggregateCall::new(combiner(call)?, vec![part.expr()], call.ty.clone())));
            steps.first.push((part, call.clone()));
        }
        Some(steps)
    }

    /// The second step over `input`, together with `others`.
    pub fn finish(self, input: PlanRef, keys: Vec<(Column, Expr)>, others: Aggregates) -> PlanRef {
        let kept = keys.iter().map(|(column, _)| column).chain(others.iter().map(|(column, _)| column));
        let outputs = [passed(kept.cloned()), self.results].concat();
        Arc::new(Plan::Aggregate { input, keys, aggregates: [others, self.second].concat() }).project(outputs)
    }
}
