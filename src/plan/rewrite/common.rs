//! Computes once what a projection or an aggregation would compute several times for each row.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::expr::{Expr, Op};
use crate::plan::walk::{ColumnSet, passed};
use crate::plan::{Column, Plan, PlanRef, Planner};

pub fn share_subexpressions(plan: &PlanRef, planner: &Planner) -> PlanRef {
    plan.transform(&mut |node| share_in(node, planner))
}

fn share_in(plan: &PlanRef, planner: &Planner) -> Option<PlanRef> {
    let (Plan::Project { input, .. } | Plan::Aggregate { input, .. }) = &**plan else { return None };
    let mut uses = HashMap::new();
    plan.exprs().into_iter().for_each(|expr| count_uses(expr, false, &mut uses));
    uses.retain(|expr, uses| uses.count > 1 && uses.is_safe_everywhere && !expr.is_volatile());
    if uses.is_empty() {
        return None;
    }
    let mut node = Plan::clone(plan);
    let (mut computed, mut read) = (Vec::<(Column, Expr)>::new(), ColumnSet::new());
    for expr in node.exprs_mut() {
        *expr = expr.replace(&mut |part| {
            let column = uses.get_mut(part)?.column.get_or_insert_with(|| {
                let column = planner.column("common", part.ty.clone());
                computed.push((column.clone(), part.clone()));
                column
            });
            Some(column.expr())
        });
        read.extend(expr.columns());
    }
    let kept = passed(input.columns().into_iter().filter(|column| read.contains(&column.id)));
    let below = input.project([kept, computed].concat());
    *node.inputs_mut()[0] = share_in(&below, planner).unwrap_or(below);
    Some(Arc::new(node))
}

#[derive(Default)]
struct Uses {
    count: usize,
    /// Some use meets every row anyway.
    is_safe_everywhere: bool,
    column: Option<Column>,
}

fn count_uses(expr: &Expr, is_conditional: bool, uses: &mut HashMap<Expr, Uses>) {
    if expr.args.is_empty() {
        return;
    }
    if expr.op != Op::Retype {
        let entry = uses.entry(expr.clone()).or_default();
        entry.count += 1;
        entry.is_safe_everywhere |= !is_conditional;
        if entry.count > 1 && entry.is_safe_everywhere {
            return;
        }
    }
    let branches = matches!(expr.op, Op::And | Op::Or | Op::Case | Op::Coalesce);
    for (index, arg) in expr.args.iter().enumerate() {
        count_uses(arg, is_conditional || (branches && index > 0), uses);
    }
}
