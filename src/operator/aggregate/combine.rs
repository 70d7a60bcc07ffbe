//! PRODUCT and the bitwise aggregates: one operation folds a group's values, and its states too.

use super::accumulator::{Accumulator, Groups};
use crate::error::Result;
use crate::vector::{Flat, Values, Vector, mask};

pub trait Operand: Copy + Default + Send + 'static {
    fn read(values: &Values) -> impl AsRef<[Self]>;
    fn write(values: Vec<Self>) -> Values;
}

impl Operand for f64 {
    fn read(values: &Values) -> impl AsRef<[Self]> {
        values.as_floats().clone()
    }

    fn write(values: Vec<Self>) -> Values {
        Values::floats(values)
    }
}

impl Operand for i128 {
    fn read(values: &Values) -> impl AsRef<[Self]> {
        values.ints::<i128>()
    }

    fn write(values: Vec<Self>) -> Values {
        Values::narrowest(values)
    }
}

struct Combine<T, F> {
    results: Vec<T>,
    seen: Vec<bool>,
    neutral: T,
    operation: F,
}

/// `operation` is associative and commutative, and changes nothing when given `neutral`.
pub fn combine<T: Operand>(neutral: T, operation: impl Fn(T, T) -> T + Send + 'static) -> Box<dyn Accumulator> {
    Box::new(Combine { results: Vec::new(), seen: Vec::new(), neutral, operation })
}

impl<T: Operand, F> Combine<T, F> {
    fn pad(&mut self, count: usize) {
        self.results.resize(count, self.neutral);
        self.seen.resize(count, false);
    }
}

impl<T: Operand, F: Fn(T, T) -> T + Send> Accumulator for Combine<T, F> {
    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        self.pad(groups.count);
        groups.without_nulls(&args[0], |groups, flat| {
            for (id, &value) in groups.ids.iter().map(|&id| id as usize).zip(T::read(&flat.values).as_ref()) {
                (self.results[id], self.seen[id]) = ((self.operation)(self.results[id], value), true);
            }
        });
        Ok(())
    }

    fn take_states(&mut self, count: usize) -> Result<Vec<Vector>> {
        self.pad(count);
        let valid = mask::test(&std::mem::take(&mut self.seen), |seen| seen);
        Ok(vec![Flat::new(T::write(std::mem::take(&mut self.results)), Some(valid.into())).into()])
    }

    fn bytes(&self) -> usize {
        self.results.capacity() * size_of::<T>() + self.seen.capacity()
    }
}
