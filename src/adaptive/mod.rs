//! The coordinator: it runs a logical plan stage by stage, and lowers each stage from what the earlier ones measured.

mod aggregate;
mod appetite;
mod coordinator;
mod demand;
mod holistic;
mod hot_keys;
mod join;
mod join_layout;
mod meter;
mod outlet;
mod partitions;
mod progress;
mod recursive;
pub mod rules;
mod shuffled_join;
mod sort;
mod stream;
mod task;
mod untouched;
mod window;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

pub use meter::OperatorProfile;

use crate::error::Result;
use crate::plan::{PlanRef, Planner};
use crate::runtime::{Admission, catch_panic};
use crate::storage::{LoadedTable, Loader};
use crate::vector::{Batch, Field};
use coordinator::Coordinator;
use demand::Demand;
use meter::Meter;
use outlet::OrderedReader;
use stream::Stream;

/// A running query. Nothing starts before the first call of [`Execution::next`], and dropping it stops its work.
pub struct Execution {
    plan: PlanRef,
    coordinator: Coordinator,
    state: State,
    root: Option<Arc<Meter>>,
}

enum State {
    Planned,
    Streaming(Box<OrderedReader>),
    Ended,
}

/// Prepares to run an optimised plan.
pub fn execute(plan: PlanRef, planner: Planner) -> Execution {
    Execution { plan, coordinator: Coordinator::new(planner), state: State::Planned, root: None }
}

impl Execution {
    /// The next rows of the result, in order. The first call runs every stage but the last, which streams.
    pub fn next(&mut self) -> Result<Option<Batch>> {
        let next = catch_panic(|| {
            let is_first = matches!(self.state, State::Planned);
            let _admission = is_first.then(|| self.admit()).transpose()?;
            if is_first {
                self.state = State::Streaming(Box::new(OrderedReader::new(self.open()?, None)));
            }
            match &mut self.state {
                State::Streaming(reader) => reader.next(),
                _ => Ok(None),
            }
        });
        if !matches!(next, Ok(Some(_))) {
            self.state = State::Ended;
        }
        next
    }

    /// Ends a query that has not begun and has nothing to compute, and gives its result with no row touched.
    pub fn take_untouched(&mut self, schema: &SchemaRef) -> Option<Vec<RecordBatch>> {
        let State::Planned = self.state else { return None };
        let batches = untouched::batches(&self.plan, schema)?;
        let meter = self.coordinator.meter_named("SharedBatches", &self.plan, &[]);
        meter.add_rows(batches.iter().map(RecordBatch::num_rows).sum());
        (self.state, self.root) = (State::Ended, Some(meter));
        Some(batches)
    }

    fn admit(&self) -> Result<Admission> {
        self.coordinator.context.admit(appetite::wanted_bytes(&self.plan, &self.coordinator.planner))
    }

    /// Runs the query, and keeps its rows, in order, as a table with these fields.
    pub fn load(&mut self, fields: Vec<Field>) -> Result<LoadedTable> {
        self.state = State::Ended;
        let _admission = self.admit()?;
        catch_panic(|| {
            let (stream, context) = (self.open()?, &self.coordinator.context);
            let cost = stream.meter().cost.clone();
            let loader = Arc::new(cost.enter(|| Loader::new(fields, context)));
            let shared = loader.clone();
            stream.run(Arc::new(move |batch, sequence| shared.push(batch, sequence)), None)?;
            cost.enter(|| loader.finish())
        })
    }

    /// The plan as the optimiser left it.
    pub fn initial_plan(&self) -> String {
        crate::plan::explain(&self.plan, &self.coordinator.planner)
    }

    /// The plan as it ran, with what was counted so far; `None` before the last stage has started.
    pub fn final_plan(&self) -> Option<OperatorProfile> {
        self.root.as_ref().map(|root| root.profile())
    }

    fn open(&mut self) -> Result<Stream> {
        if let Some(watched) = self.coordinator.context.progress() {
            watched.expect(progress::expected_rows(&self.plan, &self.coordinator.planner));
        }
        let columns: Vec<_> = self.plan.columns().iter().map(|column| column.id).collect();
        let stream = self.coordinator.open(&self.plan, Demand::of(columns.iter().copied()))?;
        self.root = Some(stream.meter().clone());
        Ok(stream.arrange(&columns))
    }
}
