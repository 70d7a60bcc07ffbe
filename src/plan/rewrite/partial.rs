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
            steps.add(column, call, |part| part, planner)?;
        }
        Some(steps)
    }

    /// `argument` makes the second step's argument from the first step's result.
    pub fn add(
        &mut self,
        column: &Column,
        call: &AggregateCall,
        argument: impl FnOnce(Expr) -> Expr,
        planner: &Planner,
    ) -> Option<()> {
        let (function, total) = (combiner(call)?, planner.column_like(column));
        let known = self.first.iter().position(|(_, first)| first == call && !call.exprs().any(Expr::is_volatile));
        let at = known.unwrap_or_else(|| {
            self.first.push((planner.column_like(column), call.clone()));
            self.first.len() - 1
        });
        self.results.push((column.clone(), or_value_of_nothing(total.expr(), call)));
        self.second
            .push((total, AggregateCall::new(function, vec![argument(self.first[at].0.expr())], call.ty.clone())));
        Some(())
    }

    /// The second step over `input`, together with `others`.
    pub fn finish(self, input: PlanRef, keys: Vec<(Column, Expr)>, others: Aggregates) -> PlanRef {
        let kept = keys.iter().map(|(column, _)| column).chain(others.iter().map(|(column, _)| column));
        let outputs = [passed(kept.cloned()), self.results].concat();
        Arc::new(Plan::Aggregate { input, keys, aggregates: [others, self.second].concat() }).project(outputs)
    }
}
