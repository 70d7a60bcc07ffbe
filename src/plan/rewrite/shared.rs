//! Puts a definition in the place of its readers, where computing it once does not pay.

use crate::expr::Expr;
use crate::plan::condition::rename;
use crate::plan::copy::copy;
use crate::plan::walk::ColumnMap;
use crate::plan::{Plan, PlanRef, Planner, SharedId};

/// Copies of one definition may add up to this many nodes. Without a bound, definitions that each read the last one
/// twice would make the plan grow exponentially.
const MAX_COPIED_NODES: usize = 200;

/// Work that scans fewer rows than this is cheaper to repeat than a stage to share it.
pub const LEAST_SCANNED: f64 = 50e3;

/// A filtered scan is shared if it keeps no more than this share of its rows.
const MOST_KEPT: f64 = 0.3;

/// Inlines the definitions that are read once, and those for which `is_cheap` holds.
pub fn inline_shared(plan: &PlanRef, planner: &Planner, is_cheap: &impl Fn(&PlanRef) -> bool) -> PlanRef {
    let Plan::With { id, definition, body } = &**plan else {
        return plan.map_inputs(|input| inline_shared(input, planner, is_cheap));
    };
    let definition = inline_shared(definition, planner, is_cheap);
    let reads = count_reads(body, *id);
    let mut nodes = 0;
    definition.walk(&mut |_| nodes += 1);
    let can_repeat = nodes * reads <= MAX_COPIED_NODES && !definition.contains(&Plan::is_volatile);
    if reads > 1 && !(can_repeat && is_cheap(&definition)) {
        planner.define(*id, &definition);
        let mut inputs = [definition, inline_shared(body, planner, is_cheap)].into_iter();
        return plan.map_inputs(|old| inputs.next().unwrap_or_else(|| old.clone()));
    }
    let body = body.transform(&mut |node| match &**node {
        Plan::Shared { id: read, columns } if read == id => {
            let (rows, names) =
                if reads == 1 { (definition.clone(), ColumnMap::new()) } else { copy(&definition, planner) };
            let outputs = columns
                .iter()
                .map(|(column, id)| (column.clone(), rename(&Expr::column(*id, column.ty.clone()), &names)));
            Some(rows.project(outputs.collect()))
        }
        _ => None,
    });
    inline_shared(&body, planner, is_cheap)
}

/// A reader in a recursive step counts twice, since it runs again and again.
fn count_reads(plan: &Plan, id: SharedId) -> usize {
    match plan {
        Plan::Shared { id: read, .. } => usize::from(*read == id),
        Plan::Recursive { seed, step, .. } => count_reads(&seed.0, id) + 2 * count_reads(&step.0, id).min(1),
        _ => plan.inputs().into_iter().map(|input| count_reads(input, id)).sum(),
    }
}

/// Whether the plan only reads whole tables, so that each reader does better with its own columns and filters.
pub fn is_plain_scan(plan: &PlanRef) -> bool {
    !plan.contains(&|node| !is_streamed(node) || matches!(node, Plan::Filter { .. } | Plan::Join(_)))
}

/// Whether the rows cost more to store than to make again.
pub fn is_cheap_to_repeat(plan: &PlanRef, planner: &Planner) -> bool {
    let scanned = planner.scaled(plan.scanned_rows());
    match plan.contains(&|node| matches!(node, Plan::Join(_))) {
        _ if plan.contains(&|node| !is_streamed(node)) => false,
        true => scanned > 0.0 && planner.rows(plan) > scanned,
        false => scanned < LEAST_SCANNED || planner.rows(plan) > scanned * MOST_KEPT,
    }
}

fn is_streamed(node: &Plan) -> bool {
    use Plan::{Filter, Join, Project, Scan, Shared, Union};
    matches!(node, Scan(_) | Shared { .. } | Filter { .. } | Project { .. } | Union { .. } | Join(_))
}
