//! The state of one aggregate for many groups.

use std::sync::Arc;

use super::extreme::Extreme;
use super::sum::{Count, FloatSum, IntSum};
use crate::error::Result;
use crate::expr::{AggregateCall, AggregateFunction};
use crate::vector::{Flat, Physical, Vector, gather, mask};

/// The group of each row of a batch.
#[derive(Clone, Copy)]
pub struct Groups<'a> {
    pub ids: &'a [u32],
    /// How many groups there are so far. Every id is below it.
    pub count: usize,
}

impl Groups<'_> {
    /// Calls `visit` with the rows of `column` that are not NULL.
    pub fn without_nulls<R>(self, column: &Vector, visit: impl FnOnce(Groups, Arc<Flat>) -> R) -> R {
        let Some(valid) = column.nulls() else { return visit(self, column.packed().flat()) };
        let rows = mask::to_rows(valid.inner());
        visit(Groups { ids: &gather::take(self.ids, &rows), ..self }, column.take(&rows).packed().flat())
    }
}

pub trait Accumulator: Send {
    /// Takes in rows, given as the call's expressions.
    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()>;

    /// Takes in states that [`Self::take_states`] gave.
    fn merge(&mut self, groups: Groups, states: &[Vector]) -> Result<()> {
        self.update(groups, states)
    }

    /// How many columns a state has.
    fn state_width(&self) -> usize {
        1
    }

    /// The states of `count` groups. The accumulator is then as new.
    fn take_states(&mut self, count: usize) -> Result<Vec<Vector>>;

    /// The results of `count` groups. The accumulator is then as new.
    fn finish(&mut self, count: usize) -> Result<Vector> {
        Ok(self.take_states(count)?.remove(0))
    }

    /// The bytes that are allocated.
    fn bytes(&self) -> usize;
}

pub fn accumulator(call: &AggregateCall) -> Box<dyn Accumulator> {
    let physical = call.ty.physical();
    match call.function {
        AggregateFunction::Count => Box::new(Count::default()),
        AggregateFunction::Sum if physical == Physical::Float => Box::new(FloatSum::default()),
        AggregateFunction::Sum => Box::new(IntSum::new(call.ty.clone())),
        AggregateFunction::Min => Box::new(Extreme::new(physical, Some(std::cmp::Ordering::Less))),
        AggregateFunction::Max => Box::new(Extreme::new(physical, Some(std::cmp::Ordering::Greater))),
        AggregateFunction::AnyValue => Box::new(Extreme::new(physical, None)),
    }
}
