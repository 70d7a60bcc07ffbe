//! MIN, MAX and ANY_VALUE: one value is kept for each group, and a better one replaces it.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use super::accumulator::{Accumulator, Groups, Rows, combined};
use crate::error::Result;
use crate::vector::simd::simd;
use crate::vector::{Flat, GrowingColumn, GrowingValues, Physical, Vector, float_order_key};

pub struct Extreme {
    kept: GrowingColumn,
    /// How a better value compares with the one that is kept; `None` if none is better.
    better: Option<Ordering>,
}

impl Extreme {
    pub fn new(physical: Physical, better: Option<Ordering>) -> Self {
        Self { kept: GrowingColumn::new(physical), better }
    }

    fn offer(&mut self, groups: Groups, offered: &Flat) {
        self.kept.admit(&offered.values);
        let (valid, better, values) = (&mut self.kept.valid, self.better, &offered.values);
        match &mut self.kept.values {
            GrowingValues::Narrow(kept) => keep(kept, valid, groups, &values.ints(), better, |int| int),
            GrowingValues::Wide(kept) => keep(kept, valid, groups, &values.ints(), better, |int| int),
            GrowingValues::Float(kept) => keep(kept, valid, groups, values.as_floats(), better, float_order_key),
            GrowingValues::Text(kept) => {
                let texts = values.as_texts();
                for (row, group) in groups.ids.iter().map(|&id| id as usize).enumerate() {
                    if !valid[group] || better.is_some_and(|better| kept.compare(group, texts, row) == better.reverse())
                    {
                        kept.views[group] = kept.adopt(texts, row);
                        valid[group] = true;
                    }
                }
            }
        }
    }
}

fn keep<T: Copy, K: Ord>(
    kept: &mut [T],
    valid: &mut [bool],
    groups: Groups,
    offered: &[T],
    better: Option<Ordering>,
    key: impl Fn(T) -> K,
) {
    match better {
        Some(Ordering::Less) => keep_by(kept, valid, groups, offered, |new, old| key(new) < key(old)),
        Some(_) => keep_by(kept, valid, groups, offered, |new, old| key(new) > key(old)),
        None => keep_by(kept, valid, groups, offered, |_, _| false),
    }
}

fn keep_by<T: Copy>(kept: &mut [T], valid: &mut [bool], groups: Groups, offered: &[T], beats: impl Fn(T, T) -> bool) {
    // With few groups a kept value seldom changes, and a branch spares each row the wait for the one before.
    let is_settled = groups.count * 4 < offered.len();
    let valid = &mut valid[..kept.len()];
    simd!(groups.each(
        offered,
        #[inline(always)]
        |group, rows| {
            let value = match rows {
                Rows::Run(&values) => combined(values, |old, new| if beats(new, old) { new } else { old }),
                Rows::One(value) => value,
            };
            let replaces = !valid[group] | beats(value, kept[group]);
            if !is_settled || replaces {
                (kept[group], valid[group]) = (select_unpredictable(replaces, value, kept[group]), true);
            }
        }
    ));
}

impl Accumulator for Extreme {
    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        self.kept.pad(groups.count);
        groups.without_nulls(&args[0], |groups, values| self.offer(groups, &values));
        Ok(())
    }

    fn take_states(&mut self, count: usize) -> Result<Vec<Vector>> {
        self.kept.pad(count);
        Ok(vec![self.kept.take().into()])
    }

    fn bytes(&self) -> usize {
        self.kept.bytes()
    }
}
