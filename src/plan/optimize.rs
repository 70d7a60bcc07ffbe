//! Runs the rewrites, in order.

use std::sync::Arc;

use super::join_order::{order_joins, share_probed_scans, share_reduced_scans};
use super::rewrite::common::share_subexpressions;
use super::rewrite::distinct::expand_distinct;
use super::rewrite::eager::aggregate_early;
use super::rewrite::flatten::flatten;
use super::rewrite::fuse::fuse_repeats;
use super::rewrite::limits::push_limits;
use super::rewrite::prune::prune_columns;
use super::rewrite::pushdown::push_filters;
use super::rewrite::rollup::roll_up;
use super::rewrite::shared::{inline_shared, is_cheap_to_repeat, is_plain_scan};
use super::simplify::{simplify, simplify_condition};
use super::subquery::unnest;
use super::walk::passed;
use super::{Column, Plan, PlanRef, Planner};
use crate::error::Result;
use crate::expr::Expr;

/// A plan that can be run, with the same columns in the same order.
pub fn optimize(plan: PlanRef, planner: &Planner) -> Result<PlanRef> {
    let columns = plan.columns();
    let mut plan = simplify_expressions(&with_columns(plan, &columns, true));
    plan = if planner.context.settings.optimizer { rewrite(plan, planner)? } else { make_runnable(plan, planner) };
    planner.define_all(&plan);
    Ok(with_columns(plan, &columns, false))
}

/// Chooses join order and build sides again, for part of an optimised plan. The order of its columns may change.
pub fn reorder(plan: &PlanRef, planner: &Planner) -> Result<PlanRef> {
    planner.context.check_cancelled()?;
    Ok(order_joins(plan, planner))
}

fn make_runnable(plan: PlanRef, planner: &Planner) -> PlanRef {
    let plan = expand_distinct(&unnest(&plan, planner), planner);
    planner.define_all(&plan);
    order_joins(&plan, planner)
}

fn rewrite(mut plan: PlanRef, planner: &Planner) -> Result<PlanRef> {
    plan = inline_shared(&prune_columns(&plan), planner, &is_plain_scan);
    plan = push_filters(&unnest(&plan, planner), planner);
    plan = tidy(&expand_distinct(&tidy(&plan), planner));
    planner.define_all(&plan);
    let inlined = inline_shared(&plan, planner, &|rows| is_cheap_to_repeat(rows, planner));
    let reshaped = share_reduced_scans(&inlined, planner);
    if !Arc::ptr_eq(&reshaped, &plan) {
        plan = tidy(&push_filters(&reshaped, planner));
    }
    planner.context.check_cancelled()?;
    planner.define_all(&plan);
    plan = order_joins(&push_limits(&fuse_repeats(&plan, planner)), planner);
    plan = share_probed_scans(&aggregate_early(&roll_up(&plan, planner), planner), planner);
    Ok(share_subexpressions(&prune_columns(&inline_shared(&plan, planner, &|_| false)), planner))
}

fn tidy(plan: &PlanRef) -> PlanRef {
    prune_columns(&flatten(&prune_columns(plan)))
}

/// `plan` with exactly `columns`. With `always`, a projection on top holds them fast through all rewrites.
fn with_columns(plan: PlanRef, columns: &[Column], always: bool) -> PlanRef {
    if !always && plan.columns() == columns { plan } else { plan.project(passed(columns.to_vec())) }
}

fn simplify_expressions(plan: &PlanRef) -> PlanRef {
    plan.transform(&mut |node| {
        let mut node = Plan::clone(node);
        let simplified =
            if matches!(node, Plan::Filter { .. } | Plan::Join(_)) { simplify_condition } else { simplify };
        for expr in node.exprs_mut() {
            *expr = simplified(std::mem::replace(expr, Expr::boolean(true)));
        }
        Some(Arc::new(node))
    })
}
