//! Groups that need no merging, because the input is clustered by an integer key.
//!
//! What one task adds to a table is a stretch of groups. While the ranges of all stretches meet at most at their ends,
//! a group whose key lies inside a range can be in no other stretch.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::AggregateSpec;
use super::table::GroupTable;
use crate::error::Result;
use crate::runtime::{Context, TimedLock};
use crate::vector::simd::simd;
use crate::vector::{Batch, Flat, Int, Morsel, with_ints};

/// The least and the greatest key of each stretch so far; `None` once two have overlapped.
pub struct Stretches(Mutex<Option<BTreeSet<(i128, i128)>>>);

impl Stretches {
    pub fn new() -> Self {
        Self(Mutex::new(Some(BTreeSet::new())))
    }

    pub fn are_apart(&self) -> bool {
        self.0.timed_lock().is_some()
    }

    /// For groups that are stored without being added here.
    pub fn give_up(&self) {
        *self.0.timed_lock() = None;
    }

    /// Notes a stretch with these `keys`, and gives those of its groups that lie inside its range.
    pub fn add(&self, keys: &Flat) -> Range<usize> {
        let found = self.are_apart().then(|| ends_and_inside(keys)).flatten();
        let mut stretches = self.0.timed_lock();
        if let (Some(known), Some((own @ (least, greatest), inside))) = (stretches.as_mut(), found)
            && known.range(..own).next_back().is_none_or(|before| before.1 <= least)
            && known.range(own..).next().is_none_or(|after| after.0 >= greatest)
        {
            known.insert(own);
            return inside;
        }
        *stretches = None;
        0..0
    }
}

/// `None` unless the keys are in order and have no NULL.
fn ends_and_inside(keys: &Flat) -> Option<((i128, i128), Range<usize>)> {
    with_ints!(&keys.values, ints => {
        let (&least, &greatest) = ints.first().zip(ints.last()).filter(|_| keys.nulls.is_none())?;
        let is_sorted = simd!(ints.iter().zip(&ints[1..]).fold(true, |all, (key, next)| all & (key <= next)));
        let start = ints.partition_point(|&key| key <= least);
        is_sorted.then(|| ((least.wide(), greatest.wide()), start..ints.partition_point(|&key| key < greatest).max(start)))
    })
}

/// Yields the results of states that are each a whole group's.
pub struct WholeGroups {
    pub spec: Arc<AggregateSpec>,
    pub states: Box<dyn Morsel>,
    pub context: Arc<Context>,
}

impl Morsel for WholeGroups {
    fn next(&mut self) -> Result<Option<Batch>> {
        let Some(states) = self.states.next()? else { return Ok(None) };
        GroupTable::new(&self.spec, 0, &self.context.memory)?.results_of_states(states).map(Some)
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        Some(Box::new(Self { spec: self.spec.clone(), states: self.states.split()?, context: self.context.clone() }))
    }

    fn rows_left(&self) -> usize {
        self.states.rows_left()
    }

    fn node(&self) -> Option<usize> {
        self.states.node()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn insides(stretches: &[&[i32]]) -> (Vec<Range<usize>>, bool) {
        let known = Stretches::new();
        (stretches.iter().map(|keys| known.add(&keys.to_vec().into())).collect(), known.are_apart())
    }

    #[test]
    fn stretches_may_meet_only_at_their_ends() {
        let touching = insides(&[&[5, 5, 6, 7, 9], &[1, 2, 5], &[5], &[9, 9], &[5], &[9, 10]]);
        assert_eq!(touching, (vec![2..4, 1..2, 1..1, 2..2, 1..1, 1..1], true));
        for overlapping in [&[1, 6][..], &[7], &[8, 20], &[5, 9], &[1, 20], &[5, 6], &[30, 20]] {
            assert_eq!(insides(&[&[5, 6, 9], overlapping, &[40, 41, 42]]), (vec![1..2, 0..0, 0..0], false));
        }
    }
}
