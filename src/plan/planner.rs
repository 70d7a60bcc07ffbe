//! What one statement's binder, optimiser and coordinator share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Column, SharedId};
use crate::expr::ColumnId;
use crate::runtime::Context;
use crate::vector::DataType;

/// Hands out the ids of one statement.
pub struct Planner {
    pub context: Arc<Context>,
    next_id: AtomicU32,
}

impl Planner {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, next_id: AtomicU32::new(0) }
    }

    pub fn column(&self, name: &str, ty: DataType) -> Column {
        Column { id: ColumnId(self.next_id.fetch_add(1, Ordering::Relaxed)), name: name.into(), ty }
    }

    pub fn shared_id(&self) -> SharedId {
        SharedId(self.next_id.fetch_add(1, Ordering::Relaxed))
    }
}
