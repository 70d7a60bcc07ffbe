//! Puts the values of parameters into the gaps that a prepared query's plan has left for them.

use std::sync::Arc;

use super::{Plan, PlanRef};
use crate::expr::{Expr, Op};

/// `plan` with each [`Op::Parameter`] replaced by the filling of that number. `replaced` hears of each node that is
/// made anew, after the one that it stands for.
pub fn fill_gaps(plan: &PlanRef, fillings: &[Expr], mut replaced: impl FnMut(&PlanRef, &PlanRef)) -> PlanRef {
    if fillings.is_empty() { plan.clone() } else { filled(plan, fillings, &mut replaced) }
}

fn filled(plan: &PlanRef, fillings: &[Expr], replaced: &mut impl FnMut(&PlanRef, &PlanRef)) -> PlanRef {
    let mut node = plan.map_inputs(|input| filled(input, fillings, replaced));
    if node.exprs().into_iter().any(|expr| expr.contains(&|it| matches!(it.op, Op::Parameter(_)))) {
        Plan::exprs_mut(Arc::make_mut(&mut node)).into_iter().for_each(|expr| fill(expr, fillings));
    }
    if !Arc::ptr_eq(&node, plan) {
        replaced(plan, &node);
    }
    node
}

fn fill(expr: &mut Expr, fillings: &[Expr]) {
    match expr.op {
        Op::Parameter(number) => *expr = fillings[number].clone(),
        _ => expr.args.iter_mut().for_each(|arg| fill(arg, fillings)),
    }
}
