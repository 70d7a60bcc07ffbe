//! Merges the states of some groups, and yields their results.

use std::sync::Arc;

use super::AggregateSpec;
use super::table::GroupTable;
use crate::error::Result;
use crate::runtime::{Context, Reservation};
use crate::vector::{Batch, BatchList, Morsel};

/// States mostly belong to different groups, so the table is made ready for that many, up to this.
const PRESIZED_GROUPS: usize = 64 << 10;

/// All states of the groups that it yields must be among its input.
pub struct MergeGroups {
    spec: Arc<AggregateSpec>,
    states: Box<dyn Morsel>,
    table: Option<GroupTable>,
    results: Option<(Box<dyn Morsel>, Arc<Reservation>)>,
    context: Arc<Context>,
}

impl MergeGroups {
    pub fn new(spec: &Arc<AggregateSpec>, states: impl Morsel + 'static, context: &Arc<Context>) -> Self {
        Self { spec: spec.clone(), states: Box::new(states), table: None, results: None, context: context.clone() }
    }

    /// One batch of states, with those of the same group merged.
    pub fn thinned(spec: &Arc<AggregateSpec>, states: Batch, context: &Context) -> Result<Batch> {
        let mut table = GroupTable::new(spec, 0, &context.memory)?;
        table.merge(states)?;
        table.take_states()
    }

    /// About the most memory that merging these states can take.
    pub fn bytes_needed(rows: usize, bytes: usize) -> usize {
        // Each buffer may be twice what it holds, and twice that is reserved.
        (rows * 24 + bytes * 2) * 3
    }
}

impl Morsel for MergeGroups {
    fn next(&mut self) -> Result<Option<Batch>> {
        if let Some((results, _)) = &mut self.results {
            return results.next();
        }
        let mut table = match self.table.take() {
            Some(table) => table,
            None => {
                let mut table = GroupTable::new(&self.spec, 0, &self.context.memory)?;
                table.groups.make_room(self.states.rows_left().min(PRESIZED_GROUPS));
                table
            }
        };
        match self.states.next()? {
            Some(states) => {
                table.merge(states)?;
                self.table = Some(table);
            }
            None => {
                let (results, reservation) = table.finish()?;
                self.results = Some((
                    Box::new(BatchList::new([results], self.context.settings.batch_rows)),
                    Arc::new(reservation),
                ));
            }
        }
        Ok(Some(Batch::new(Vec::new(), 0)))
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        let (results, reservation) = self.results.as_mut()?;
        let results = Some((results.split()?, reservation.clone()));
        Some(Box::new(Self { results, ..Self::new(&self.spec, BatchList::new([], 1), &self.context) }))
    }

    fn rows_left(&self) -> usize {
        self.results.as_ref().map_or(self.states.rows_left(), |(results, _)| results.rows_left())
    }
}
