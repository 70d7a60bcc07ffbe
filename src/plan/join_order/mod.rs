//! Chooses the order of joins, and the side of each to build.
//!
//! Adjacent joins are taken apart into a [`graph`], [`search`] finds the tree that is cheapest by [`cost`], and
//! [`assemble`] makes it a plan again.

mod assemble;
pub(super) mod cost;
mod graph;
mod pairs;
mod reduce;
mod search;

use super::condition::split_keys;
use super::{Join, JoinHint, JoinKind, Plan, PlanRef, Planner, Side};
use graph::Graph;
pub(super) use reduce::{share_probed_scans, share_reduced_scans};
use search::Search;

/// With the optimiser off, the order of the text is kept as far as it makes no cross product.
pub(super) fn order_joins(plan: &PlanRef, planner: &Planner) -> PlanRef {
    match &**plan {
        Plan::With { id, definition, body } => {
            let definition = order_joins(definition, planner);
            planner.define(*id, &definition);
            plan.with_inputs([definition, order_joins(body, planner)])
        }
        Plan::Join(join) if join.kind == JoinKind::Full => {
            let (left, right) = (order_joins(&join.left, planner), order_joins(&join.right, planner));
            let (keys, residual) = split_keys(join.conditions(), &left.column_set());
            let smaller = || if planner.rows(&left) < planner.rows(&right) { Side::Left } else { Side::Right };
            let build = join.hint.and_then(JoinHint::side).unwrap_or_else(smaller);
            Join { left, right, keys, residual, build, ..join.clone() }.into_plan()
        }
        node if graph::is_region(node) => {
            let graph = Graph::new(plan, planner, &mut |relation| order_joins(relation, planner));
            let mut search = Search::new(&graph, planner);
            let all = if planner.context.settings.optimizer { search.cheapest() } else { search.as_written() };
            assemble::assemble(&graph, &search, all)
        }
        _ => plan.map_inputs(|input| order_joins(input, planner)),
    }
}
