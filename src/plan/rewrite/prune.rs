//! Drops the columns that nothing reads, and the nodes that only add such columns.
//!
//! Ids are unique, so one set of needed columns serves the whole plan, provided that readers are visited before what
//! they read: a parent before its inputs, a body before its definition, a subquery before its outer side.

use std::sync::Arc;

use crate::expr::{ColumnId, Expr};
use crate::plan::walk::{ColumnSet, ids};
use crate::plan::{Column, Join, JoinKind, Plan, PlanRef};

/// The result has at least the columns of `plan`.
pub fn prune_columns(plan: &PlanRef) -> PlanRef {
    Pruner { needed: plan.column_set() }.prune(plan)
}

struct Pruner {
    needed: ColumnSet,
}

fn retain_marked<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter();
    items.retain(|_| keep.next() == Some(&true));
}

impl Pruner {
    fn prune(&mut self, plan: &PlanRef) -> PlanRef {
        let mut node = Plan::clone(plan);
        if let Plan::Scan(scan) = &node {
            scan.filters.iter().for_each(|filter| self.need(filter));
        }
        self.narrow(&mut node);
        match &node {
            Plan::Window(window) if window.calls.is_empty() => return self.prune(&window.input),
            Plan::Join(join) if self.is_idle(join) => return self.prune(&join.left),
            Plan::Join(join)
                if join.kind == JoinKind::Inner
                    && !join.dependent
                    && join.conditions().is_empty()
                    && self.is_idle_row(&join.left) =>
            {
                return self.prune(&join.right);
            }
            Plan::Aggregate { keys, aggregates, .. } if keys.is_empty() && aggregates.is_empty() => {
                return Arc::new(Plan::Values { columns: Vec::new(), rows: vec![Vec::new()] });
            }
            Plan::Union { inputs, .. } => self.needed.extend(inputs.iter().flat_map(|(_, ids)| ids)),
            Plan::Shared { columns, .. } => self.needed.extend(columns.iter().map(|(_, id)| id)),
            Plan::Recursive { seed, step, .. } => self.needed.extend(seed.1.iter().chain(&step.1)),
            _ => node.exprs().into_iter().for_each(|expr| self.need(expr)),
        }
        node.inputs_mut().into_iter().rev().for_each(|input| *input = self.prune(input));
        Arc::new(node)
    }

    fn need(&mut self, expr: &Expr) {
        expr.walk(&mut |node| self.needed.extend(node.as_column()));
    }

    fn retain<T>(&self, outputs: &mut Vec<(Column, T)>) {
        outputs.retain(|(column, _)| self.needed.contains(&column.id));
    }

    /// Drops unneeded columns, and says which of them all were kept.
    fn retain_columns(&self, columns: &mut Vec<Column>) -> Vec<bool> {
        let keep: Vec<_> = ids(columns).iter().map(|id| self.needed.contains(id)).collect();
        retain_marked(columns, &keep);
        keep
    }

    fn narrow(&self, node: &mut Plan) {
        match node {
            Plan::Scan(scan) => self.retain(&mut scan.columns),
            Plan::Project { outputs, .. } => self.retain(outputs),
            Plan::Aggregate { aggregates, .. } => self.retain(aggregates),
            Plan::Window(window) => self.retain(&mut window.calls),
            Plan::Shared { columns, .. } => self.retain(columns),
            Plan::Values { columns, rows } | Plan::Expand { columns, projections: rows, .. } => {
                let keep = self.retain_columns(columns);
                rows.iter_mut().for_each(|row| retain_marked(row, &keep));
            }
            Plan::Union { columns, inputs } => {
                let keep = self.retain_columns(columns);
                inputs.iter_mut().for_each(|(_, ids)| retain_marked(ids, &keep));
            }
            _ => {}
        }
    }

    fn is_idle_row(&self, plan: &Plan) -> bool {
        plan.is_one_row() && self.needed.is_disjoint(&plan.column_set())
    }

    /// Whether the join yields each left row once, and adds nothing that is needed.
    fn is_idle(&self, join: &Join) -> bool {
        let adds_nothing = || self.needed.is_disjoint(&join.right.column_set());
        match join.kind {
            JoinKind::Mark => join.mark.as_ref().is_some_and(|mark| !self.needed.contains(&mark.id)),
            JoinKind::Inner => join.keeps_left_rows() && adds_nothing(),
            JoinKind::Left => {
                let keys = join.keys.iter().filter_map(|key| key.right.as_stored_column());
                is_unique(&join.right, &keys.collect::<Vec<_>>()) && adds_nothing()
            }
            _ => false,
        }
    }
}

/// Whether no two rows can agree in all of `columns`. Statistics prove nothing, so only grouping counts.
fn is_unique(plan: &Plan, columns: &[ColumnId]) -> bool {
    match plan {
        Plan::Aggregate { keys, .. } => keys.iter().all(|(key, _)| columns.contains(&key.id)),
        Plan::Filter { input, .. } | Plan::Sort { input, .. } | Plan::Limit { input, .. } => is_unique(input, columns),
        Plan::Project { input, outputs } => {
            let wanted = outputs.iter().filter(|(column, _)| columns.contains(&column.id));
            is_unique(input, &wanted.filter_map(|(_, expr)| expr.as_stored_column()).collect::<Vec<_>>())
        }
        _ => false,
    }
}
