//! The state of one aggregate for many groups.

use std::sync::Arc;

use super::combine::combine;
use super::extreme::Extreme;
use super::moments::Moments;
use super::pick::Pick;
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

/// So many rows of one group in a row are combined before they meet its state.
pub const RUN: usize = 16;

/// Rows that are all of one group, or one row.
pub enum Rows<'a, T> {
    Run(&'a [T; RUN]),
    One(T),
}

impl Groups<'_> {
    /// Calls `visit` with the values and their groups, in order. In clustered input each row would otherwise wait
    /// for the one before it to be stored.
    #[inline(always)]
    pub fn each<T: Copy>(self, values: &[T], mut visit: impl FnMut(usize, Rows<T>)) {
        let ((whole_ids, rest_ids), (whole, rest)) = (self.ids.as_chunks::<RUN>(), values.as_chunks::<RUN>());
        for (ids, values) in whole_ids.iter().zip(whole) {
            if ids.iter().fold(0, |differences, id| differences | id ^ ids[0]) == 0 {
                visit(ids[0] as usize, Rows::Run(values));
            } else {
                (0..RUN).for_each(|row| visit(ids[row] as usize, Rows::One(values[row])));
            }
        }
        rest_ids.iter().zip(rest).for_each(|(&id, &value)| visit(id as usize, Rows::One(value)));
    }

    /// Calls `visit` with the rows of `column` that are not NULL.
    pub fn without_nulls<R>(self, column: &Vector, visit: impl FnOnce(Groups, Arc<Flat>) -> R) -> R {
        let Some(valid) = column.nulls() else { return visit(self, column.packed().flat()) };
        let rows = mask::to_rows(valid.inner());
        visit(Groups { ids: &gather::take(self.ids, &rows), ..self }, column.take(&rows).packed().flat())
    }
}

/// Combines in pairs, so that no step waits for all the others.
#[inline(always)]
pub fn combined<T: Copy>(mut values: [T; RUN], combine: impl Fn(T, T) -> T) -> T {
    for half in [RUN / 2, RUN / 4, RUN / 8, 1] {
        (0..half).for_each(|at| values[at] = combine(values[at], values[at + half]));
    }
    values[0]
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
    match &call.function {
        AggregateFunction::Count => Box::new(Count::default()),
        AggregateFunction::Sum if physical == Physical::Float => Box::new(FloatSum::default()),
        AggregateFunction::Sum => Box::new(IntSum::new(call.ty.clone())),
        AggregateFunction::Min => Box::new(Extreme::new(physical, Some(std::cmp::Ordering::Less))),
        AggregateFunction::Max => Box::new(Extreme::new(physical, Some(std::cmp::Ordering::Greater))),
        AggregateFunction::AnyValue => Box::new(Extreme::new(physical, None)),
        AggregateFunction::Statistic(statistic) if call.args.len() == 1 => Box::new(Moments::<1>::new(*statistic)),
        AggregateFunction::Statistic(statistic) => Box::new(Moments::<2>::new(*statistic)),
        AggregateFunction::Product => combine(1.0, |a, b| a * b),
        AggregateFunction::BitAnd => combine(-1i128, |a, b| a & b),
        AggregateFunction::BitOr => combine(0i128, |a, b| a | b),
        AggregateFunction::BitXor => combine(0i128, |a, b| a ^ b),
        AggregateFunction::First | AggregateFunction::Last => Box::new(Pick::new(call)),
        holistic => unreachable!("{holistic:?} has no accumulator"),
    }
}

/// An accumulator with `count` groups that may never get a row. Otherwise each group is taken to be made by one.
pub fn seeded(call: &AggregateCall, count: usize) -> Result<Box<dyn Accumulator>> {
    let mut seeded = accumulator(call);
    let empty = seeded.take_states(count)?;
    seeded.merge(Groups { ids: &Vec::from_iter(0..count as u32), count }, &empty)?;
    Ok(seeded)
}
