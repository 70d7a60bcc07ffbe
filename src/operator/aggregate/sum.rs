//! COUNT and SUM.

use std::ops::Add;

use arrow::buffer::NullBuffer;

use super::accumulator::{Accumulator, Groups, Rows, combined};
use crate::error::{Result, error};
use crate::vector::simd::simd;
use crate::vector::{DataType, Flat, Int, Values, Vector, mask, with_ints};

/// With no more groups than this, a masked SIMD sum for each beats adding to memory, where rows wait on each other.
const FEW_GROUPS: usize = 8;

/// Adds each value to the total of its group. The caller has made sure that no total overflows.
fn add_to_totals<T: Copy, S: Copy + Add<Output = S>>(
    totals: &mut [S],
    groups: Groups,
    values: &[T],
    widen: impl Fn(T) -> S,
) {
    groups.each(
        values,
        #[inline(always)]
        |group, rows| {
            totals[group] = totals[group]
                + match rows {
                    Rows::Run(values) => combined(std::array::from_fn(|row| widen(values[row])), S::add),
                    Rows::One(value) => widen(value),
                }
        },
    );
}

/// The sums of groups `first..first + N`, which must fit `S`.
#[inline(always)]
fn masked_sums<const N: usize, T: Copy, S: Int>(
    first: usize,
    ids: &[u32],
    values: &[T],
    widen: impl Fn(T) -> S,
) -> [S; N] {
    let mut sums = [S::from(0); N];
    for (&id, &value) in ids.iter().zip(values) {
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum = sum.add_wrapping(if id == (first + index) as u32 { widen(value) } else { S::from(0) });
        }
    }
    sums
}

/// The sum of each of a few groups, which must fit `S`.
#[inline(always)]
fn few_sums<T: Copy, S: Int>(groups: Groups, values: &[T], widen: impl Fn(T) -> S + Copy) -> Vec<S> {
    if groups.count == 1 {
        return vec![simd!(values.iter().fold(S::from(0), |sum, &value| sum.add_wrapping(widen(value))))];
    }
    let fours =
        (0..groups.count).step_by(4).flat_map(|first| simd!(masked_sums::<4, T, S>(first, groups.ids, values, widen)));
    fours.take(groups.count).collect()
}

#[derive(Default)]
pub struct Count {
    counts: Vec<i64>,
}

impl Count {
    fn count(&mut self, groups: Groups) {
        if groups.count > FEW_GROUPS {
            return add_to_totals(&mut self.counts, groups, groups.ids, |_| 1);
        }
        self.counts
            .iter_mut()
            .zip(few_sums(groups, groups.ids, |_| 1i32))
            .for_each(|(count, more)| *count += i64::from(more));
    }
}

impl Accumulator for Count {
    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        self.counts.resize(groups.count, 0);
        match args.first().and_then(Vector::nulls) {
            None => self.count(groups),
            Some(valid) => add_to_totals(&mut self.counts, groups, &mask::to_bytes(valid.inner()), i64::from),
        }
        Ok(())
    }

    fn merge(&mut self, groups: Groups, states: &[Vector]) -> Result<()> {
        self.counts.resize(groups.count, 0);
        with_ints!(&states[0].flat().values, counts => add_to_totals(&mut self.counts, groups, counts, Int::cast));
        Ok(())
    }

    fn take_states(&mut self, count: usize) -> Result<Vec<Vector>> {
        self.counts.resize(count, 0);
        Ok(vec![std::mem::take(&mut self.counts).into()])
    }

    fn bytes(&self) -> usize {
        self.counts.capacity() * size_of::<i64>()
    }
}

/// Which groups have had a value. A group is made by a row, so until some row is NULL, all have.
#[derive(Default)]
struct Seen {
    groups: usize,
    each: Option<Vec<bool>>,
}

impl Seen {
    /// Notes the rows of a batch of `rows` rows that were not NULL.
    fn note(&mut self, groups: Groups, rows: usize) {
        if groups.ids.len() < rows || self.each.is_some() {
            let each = self.each.get_or_insert_with(|| vec![true; self.groups]);
            each.resize(groups.count, false);
            groups.ids.iter().for_each(|&id| each[id as usize] = true);
        }
        self.groups = groups.count;
    }

    fn take(&mut self, count: usize) -> Option<NullBuffer> {
        let Self { groups, each } = std::mem::take(self);
        let mut each = each.or_else(|| (groups < count).then(|| vec![true; groups]))?;
        each.resize(count, false);
        Some(NullBuffer::new(mask::test(&each, |seen| seen)))
    }
}

/// An exact sum. Totals are kept in 64 bits for as long as the magnitudes of all that was added prove them safe.
pub struct IntSum {
    narrow: Vec<i64>,
    /// No narrow total is greater than this in magnitude.
    narrow_bound: u128,
    /// What did not fit the narrow totals; empty until then.
    wide: Vec<i128>,
    seen: Seen,
    ty: DataType,
}

impl IntSum {
    pub fn new(ty: DataType) -> Self {
        Self { narrow: Vec::new(), narrow_bound: 0, wide: Vec::new(), seen: Seen::default(), ty }
    }

    fn overflow(&self) -> crate::Error {
        error!(Value, "overflow in sum: the total does not fit {}; cast the values to DOUBLE", self.ty)
    }

    fn add<T: Int>(&mut self, groups: Groups, values: &[T]) -> Result<()> {
        self.narrow.resize(groups.count, 0);
        let bits = simd!(values.iter().fold(T::from(0), |all, value| all | value.magnitude())).magnitude_bits();
        let batch_bound = (values.len() as u128) << bits.min(64);
        let fits = |bound: u128| bound + batch_bound <= i64::MAX as u128;
        if !fits(self.narrow_bound) && fits(0) && groups.count <= values.len() {
            self.carry()?;
        }
        if !fits(self.narrow_bound) {
            self.wide.resize(groups.count, 0);
            for (&id, value) in groups.ids.iter().zip(values) {
                self.wide[id as usize] =
                    self.wide[id as usize].checked_add(value.wide()).ok_or_else(|| self.overflow())?;
            }
            return Ok(());
        }
        self.narrow_bound += batch_bound;
        if groups.count > FEW_GROUPS {
            add_to_totals(&mut self.narrow, groups, values, Int::cast);
        } else if batch_bound <= i32::MAX as u128 {
            let sums = few_sums(groups, values, Int::cast::<i32>);
            self.narrow.iter_mut().zip(sums).for_each(|(total, sum)| *total += i64::from(sum));
        } else {
            let sums = few_sums(groups, values, Int::cast::<i64>);
            self.narrow.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        }
        Ok(())
    }

    /// Moves the narrow totals into the wide ones.
    fn carry(&mut self) -> Result<()> {
        self.wide.resize(self.narrow.len(), 0);
        for group in 0..self.narrow.len() {
            let narrow = std::mem::take(&mut self.narrow[group]);
            self.wide[group] = self.wide[group].checked_add(narrow.into()).ok_or_else(|| self.overflow())?;
        }
        self.narrow_bound = 0;
        Ok(())
    }
}

impl Accumulator for IntSum {
    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        groups.without_nulls(&args[0], |present, flat| {
            self.seen.note(present, groups.ids.len());
            with_ints!(&flat.values, ints => self.add(present, ints))
        })
    }

    fn take_states(&mut self, count: usize) -> Result<Vec<Vector>> {
        self.narrow.resize(count, 0);
        let totals = if self.wide.is_empty() {
            std::mem::take(&mut self.narrow).into()
        } else {
            self.carry()?;
            Values::narrowest(std::mem::take(&mut self.wide))
        };
        let nulls = self.seen.take(count);
        *self = Self::new(self.ty.clone());
        Ok(vec![Flat::new(totals, nulls).into()])
    }

    fn finish(&mut self, count: usize) -> Result<Vector> {
        let totals = self.take_states(count)?.remove(0);
        let (least, greatest) = self.ty.int_range();
        match totals.entries().int_bounds() {
            Some((low, high)) if low < least || high > greatest => Err(self.overflow()),
            _ => Ok(totals),
        }
    }

    fn bytes(&self) -> usize {
        self.narrow.capacity() * (size_of::<i64>() + 1) + self.wide.capacity() * size_of::<i128>()
    }
}

#[derive(Default)]
pub struct FloatSum {
    totals: Vec<f64>,
    seen: Seen,
}

/// Adds in several lanes, since the compiler may not reorder a sum of floats by itself.
fn sum_floats(values: &[f64]) -> f64 {
    let (whole, rest) = values.as_chunks::<16>();
    let lanes =
        simd!(whole.iter().fold([0.0; 16], |lanes, chunk| std::array::from_fn(|lane| lanes[lane] + chunk[lane])));
    lanes.iter().chain(rest).sum()
}

impl Accumulator for FloatSum {
    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        self.totals.resize(groups.count, 0.0);
        groups.without_nulls(&args[0], |present, flat| {
            self.seen.note(present, groups.ids.len());
            match &mut self.totals[..] {
                [only] => *only += sum_floats(flat.values.as_floats()),
                totals => add_to_totals(totals, present, flat.values.as_floats(), |value| value),
            }
        });
        Ok(())
    }

    fn take_states(&mut self, count: usize) -> Result<Vec<Vector>> {
        self.totals.resize(count, 0.0);
        Ok(vec![Flat::new(Values::floats(std::mem::take(&mut self.totals)), self.seen.take(count)).into()])
    }

    fn bytes(&self) -> usize {
        self.totals.capacity() * (size_of::<f64>() + 1)
    }
}
