//! What one statement's binder, optimiser and coordinator share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::estimate::Estimates;
use super::{Column, PlanRef, SharedId};
use crate::expr::{ColumnId, Expr};
use crate::runtime::Context;
use crate::storage::Analyzed;
use crate::vector::DataType;

/// Hands out the ids of one statement, and remembers its estimates.
pub struct Planner {
    pub context: Arc<Context>,
    /// What `ANALYZE` has found, which is trusted over a table's own statistics.
    pub analyzed: Arc<Analyzed>,
    next_id: AtomicU32,
    pub(super) estimates: Estimates,
}

/// What a planner knew when it had optimised a plan, for those that run the plan again.
pub struct PlannerMemory {
    next_id: u32,
    estimates: Estimates,
}

impl Planner {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, analyzed: Arc::default(), next_id: AtomicU32::new(0), estimates: Estimates::default() }
    }

    pub fn memory_of(&self, plan: &PlanRef) -> PlannerMemory {
        plan.walk(&mut |node| _ = self.estimate(node));
        PlannerMemory { next_id: self.next_id.load(Ordering::Relaxed), estimates: self.estimates.of_nodes_in(plan) }
    }

    pub fn recall(&mut self, memory: &PlannerMemory) {
        (self.next_id, self.estimates) = (memory.next_id.into(), memory.estimates.clone());
    }

    /// What a count that was taken from the tables stands for in estimates.
    pub fn scaled(&self, count: f64) -> f64 {
        count * self.context.settings.estimate_scale as f64
    }

    pub fn column(&self, name: &str, ty: DataType) -> Column {
        Column { id: ColumnId(self.next_id.fetch_add(1, Ordering::Relaxed)), name: name.into(), ty }
    }

    /// A new column with the same name and type.
    pub fn column_like(&self, column: &Column) -> Column {
        self.column(&column.name, column.ty.clone())
    }

    /// A new column for the values of `expr`, which reads `columns`, named by its text.
    pub(super) fn column_for(&self, expr: &Expr, columns: &[Column]) -> Column {
        let name_of = |id| columns.iter().find(|column| column.id == id).map_or(Column::UNNAMED_KEY, |it| &it.name);
        self.column(&expr.display(&|id| name_of(id).to_owned()), expr.ty.clone())
    }

    pub fn shared_id(&self) -> SharedId {
        SharedId(self.next_id.fetch_add(1, Ordering::Relaxed))
    }
}
