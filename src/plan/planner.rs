//! What one statement's binder, optimiser and coordinator share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::estimate::Estimates;
use super::{Column, SharedId};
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

impl Planner {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, analyzed: Arc::default(), next_id: AtomicU32::new(0), estimates: Estimates::default() }
    }

    pub fn column(&self, name: &str, ty: DataType) -> Column {
        Column { id: ColumnId(self.next_id.fetch_add(1, Ordering::Relaxed)), name: name.into(), ty }
    }

    /// A new column with the same name and type.
    pub fn column_like(&self, column: &Column) -> Column {
        self.column(&column.name, column.ty.clone())
    }

    /// A new column for the values of `expr`, named after the first of `columns` that it reads.
    pub(super) fn column_for(&self, expr: &Expr, columns: &[Column]) -> Column {
        let read = expr.columns();
        let source = columns.iter().find(|column| read.contains(&column.id));
        self.column(source.map_or("key", |column| &column.name), expr.ty.clone())
    }

    pub fn shared_id(&self) -> SharedId {
        SharedId(self.next_id.fetch_add(1, Ordering::Relaxed))
    }
}
