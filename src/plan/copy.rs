//! Uses a subplan a second time: as a copy, or as rows that are computed once. Either way no id is defined twice.

use std::sync::Arc;

use hashbrown::HashMap;

use super::walk::ColumnMap;
use super::{Column, Plan, PlanRef, Planner, SharedId};
use crate::expr::ColumnId;

/// A copy in which all that `plan` defines has a new id, and the new id of each column.
pub(super) fn copy(plan: &PlanRef, planner: &Planner) -> (PlanRef, ColumnMap<ColumnId>) {
    let (mut names, mut shared) = (ColumnMap::new(), HashMap::new());
    plan.walk(&mut |node| {
        names.extend(node.defined().into_iter().map(|column| (column.id, planner.column_like(column).id)));
        if let Plan::With { id, .. } | Plan::Recursive { id, .. } = &**node {
            shared.insert(*id, planner.shared_id());
        }
    });
    let copied = plan.transform(&mut |node| {
        let mut node = Plan::clone(node);
        node.rename_reads(&names);
        node.defined_mut().into_iter().for_each(|column| column.id = names[&column.id]);
        if let Plan::With { id, .. } | Plan::Recursive { id, .. } | Plan::Shared { id, .. } = &mut node {
            *id = *shared.get(id).unwrap_or(id);
        }
        Some(Arc::new(node))
    });
    (copied, names)
}

/// The rows of a subplan, made ready to be read in several places.
pub(super) struct SharedRows {
    id: SharedId,
    definition: PlanRef,
    /// Each column of the subplan, with its id in the definition.
    columns: Vec<(Column, ColumnId)>,
}

impl SharedRows {
    pub fn new(plan: &PlanRef, planner: &Planner) -> Self {
        let (definition, names) = copy(plan, planner);
        let columns = plan.columns().into_iter().map(|column| (column.clone(), names[&column.id])).collect();
        Self { id: planner.shared_id(), definition, columns }
    }

    /// The one reader that stands for the subplan, with the same ids.
    pub fn in_place(&self) -> PlanRef {
        Arc::new(Plan::Shared { id: self.id, columns: self.columns.clone() })
    }

    /// Another reader, and its id for each column of the subplan.
    pub fn reader(&self, planner: &Planner) -> (PlanRef, ColumnMap<ColumnId>) {
        copy(&self.in_place(), planner)
    }

    /// Makes the rows known to the readers in `body`.
    pub fn around(self, body: PlanRef) -> PlanRef {
        Arc::new(Plan::With { id: self.id, definition: self.definition, body })
    }
}
