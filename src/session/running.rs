//! One query from its optimisation to its profile. Invariant: its plans are only touched with stack enough for them.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::stack::Stack;
use crate::adaptive::{self, Execution};
use crate::error::Result;
use crate::plan::{self, PlanRef, Planner};
use crate::profile::Profile;
use crate::runtime::Context;
use crate::storage::LoadedTable;
use crate::vector::{Batch, Field};

pub struct Running {
    stack: Stack,
    /// `None` only while this is dropped.
    execution: Option<Execution>,
}

impl Running {
    /// Optimises a bound plan. Nothing runs until rows are asked for.
    pub fn prepare(bound: PlanRef, planner: Planner) -> Result<Self> {
        let plan = Stack::for_plan(&bound).run(|| plan::optimize(bound, &planner))?;
        let stack = Stack::for_plan(&plan);
        Ok(Self::of_optimized(plan, stack, planner))
    }

    pub fn of_optimized(plan: PlanRef, stack: Stack, planner: Planner) -> Self {
        Self { stack, execution: Some(adaptive::execute(plan, planner)) }
    }

    /// The whole result, if nothing has been read and it is just columns of registered batches, of the right types.
    pub fn take_untouched(&mut self, schema: &SchemaRef) -> Option<Vec<RecordBatch>> {
        self.execution.as_mut()?.take_untouched(schema)
    }

    pub fn next(&mut self) -> Result<Option<Batch>> {
        self.with_execution(Execution::next)
    }

    /// Runs the query, and keeps its rows as a table.
    pub fn load(&mut self, fields: Vec<Field>) -> Result<LoadedTable> {
        self.with_execution(|execution| execution.load(fields))
    }

    pub fn initial_plan(&self) -> String {
        self.stack.run(|| self.execution.as_ref().map(Execution::initial_plan).unwrap_or_default())
    }

    pub fn profile(&self, context: &Context, seconds: f64) -> Profile {
        let final_plan = self.stack.run(|| self.execution.as_ref().and_then(Execution::final_plan));
        Profile::new(context, seconds, self.initial_plan(), final_plan)
    }

    fn with_execution<T>(&mut self, step: impl FnOnce(&mut Execution) -> T) -> T {
        let execution = self.execution.as_mut().expect("it is taken only on drop");
        self.stack.run(|| step(execution))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stack.run(|| self.execution = None);
    }
}
