//! Groups and their accumulators, within a reservation.

use std::sync::Arc;

use super::AggregateSpec;
use super::accumulator::{Accumulator, Groups, accumulator};
use super::groups::GroupIds;
use crate::error::Result;
use crate::runtime::{Memory, Reservation};
use crate::vector::{Batch, Vector};

pub struct GroupTable {
    spec: Arc<AggregateSpec>,
    pub groups: GroupIds,
    accumulators: Vec<Box<dyn Accumulator>>,
    reservation: Reservation,
}

impl GroupTable {
    /// `direct_slots` bounds the slots for finding groups by position.
    pub fn new(spec: &Arc<AggregateSpec>, direct_slots: usize, memory: &Memory) -> Result<Self> {
        Ok(Self {
            groups: GroupIds::new(&spec.keys, direct_slots),
            accumulators: spec.calls.iter().map(|(call, _)| accumulator(call)).collect(),
            reservation: memory.reserve("the groups of an aggregate", 0)?,
            spec: spec.clone(),
        })
    }

    pub fn bytes(&self) -> usize {
        self.groups.bytes() + self.accumulators.iter().map(|accumulator| accumulator.bytes()).sum::<usize>()
    }

    /// Any buffer may double during the next batch, so that much is reserved ahead.
    fn reserve(&mut self) -> Result<()> {
        self.reservation.resize(self.bytes() * 2)
    }

    /// Takes in input rows.
    pub fn update(&mut self, batch: Batch) -> Result<()> {
        let rows = batch.rows();
        let columns = batch.into_columns();
        let ids = self.groups.assign(&columns[..self.spec.keys.len()], rows);
        self.accumulate(Groups { ids: &ids, count: self.groups.len() }, &columns)?;
        self.reserve()
    }

    fn accumulate(&mut self, groups: Groups, columns: &[Vector]) -> Result<()> {
        for (accumulator, (_, places)) in self.accumulators.iter_mut().zip(&self.spec.calls) {
            accumulator.update(groups, &places.iter().map(|&place| columns[place].clone()).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// Input rows as states, each row a group of its own. The table must be empty.
    pub fn states_of_rows(&mut self, batch: Batch) -> Result<Batch> {
        let rows = batch.rows();
        let mut columns = batch.into_columns();
        self.accumulate(Groups { ids: &(0..rows as u32).collect::<Vec<_>>(), count: rows }, &columns)?;
        columns.truncate(self.spec.keys.len());
        self.with_states(columns, rows)
    }

    /// Takes in keys and states.
    pub fn merge(&mut self, batch: Batch) -> Result<()> {
        let rows = batch.rows();
        let columns = batch.into_columns();
        let (keys, states) = columns.split_at(self.spec.keys.len());
        let ids = self.groups.assign(keys, rows);
        self.merge_states(Groups { ids: &ids, count: self.groups.len() }, states)?;
        self.reserve()
    }

    fn merge_states(&mut self, groups: Groups, mut states: &[Vector]) -> Result<()> {
        self.accumulators.iter_mut().try_for_each(|accumulator| {
            accumulator.merge(groups, states.split_off(..accumulator.state_width()).expect("the batch has every state"))
        })
    }

    /// Keys and states as keys and results, each row a group of its own. The table must be empty.
    pub fn results_of_states(&mut self, batch: Batch) -> Result<Batch> {
        let rows = batch.rows();
        let mut keys = batch.into_columns();
        let states = keys.split_off(self.spec.keys.len());
        self.merge_states(Groups { ids: &(0..rows as u32).collect::<Vec<_>>(), count: rows }, &states)?;
        self.with_results(keys, rows)
    }

    /// The keys and states of all groups. The table is then empty.
    pub fn take_states(&mut self) -> Result<Batch> {
        let count = self.groups.len();
        let keys = self.groups.take_keys();
        self.with_states(keys, count)
    }

    fn with_states(&mut self, mut columns: Vec<Vector>, count: usize) -> Result<Batch> {
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.take_states(count)?);
        }
        Ok(Batch::new(columns, count))
    }

    /// The keys and results of all groups, and the reservation that covers them.
    pub fn finish(mut self) -> Result<(Batch, Reservation)> {
        let (count, bytes) = (self.groups.len(), self.bytes());
        let keys = self.groups.take_keys();
        let results = self.with_results(keys, count)?;
        self.reservation.resize(bytes)?;
        Ok((results, self.reservation))
    }

    fn with_results(&mut self, mut columns: Vec<Vector>, count: usize) -> Result<Batch> {
        for accumulator in &mut self.accumulators {
            columns.push(accumulator.finish(count)?);
        }
        Ok(Batch::new(columns, count))
    }
}
