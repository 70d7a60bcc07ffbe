//! FIRST and LAST in an order, and so ARG_MIN and ARG_MAX: each group keeps its best row.
//!
//! A state is that row as it came in: the value, whether the row counts, and the keys.

use super::accumulator::{Accumulator, Groups};
use crate::error::Result;
use crate::expr::{AggregateCall, AggregateFunction};
use crate::operator::sort::{Key, KeyColumn, compare_rows, key_columns, owned};
use crate::vector::{Batch, Scalar, Vector, mask, offsets};

const FIRST_KEY: usize = 2;
/// What a part costs besides its values.
const PART_BYTES: usize = 512;

pub struct Pick {
    keys: Vec<Key>,
    wants_last: bool,
    /// Rows that were the best of their group when their batch came. The first part is one row that does not count.
    parts: Vec<(Batch, Vec<KeyColumn>)>,
    part_bytes: usize,
    /// The part and the row of each group's best.
    best: Vec<(u32, u32)>,
}

/// The rows at which a condition is true.
pub fn true_rows(condition: &Vector) -> Vec<u32> {
    let flat = condition.flat();
    let set = mask::test(&flat.values.ints::<i32>(), |flag| flag != 0);
    mask::to_rows(&flat.nulls.as_ref().map_or(set.clone(), |valid| &set & valid.inner()))
}

/// The keys of a call's ORDER BY among its expressions.
pub fn order_keys(call: &AggregateCall) -> Vec<Key> {
    call.order.iter().enumerate().map(|(at, key)| Key::new(call.args.len() + at, key)).collect()
}

impl Pick {
    pub fn new(call: &AggregateCall) -> Self {
        debug_assert_eq!(call.args.len(), FIRST_KEY);
        let nulls = call.exprs().map(|expr| Vector::constant(&Scalar::Null, expr.ty.physical(), 1)).collect();
        let (parts, wants_last) = (vec![(Batch::new(nulls, 1), Vec::new())], call.function == AggregateFunction::Last);
        Self { keys: order_keys(call), wants_last, parts, part_bytes: 0, best: Vec::new() }
    }
}

impl Accumulator for Pick {
    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        self.best.resize(groups.count, (0, 0));
        let batch = Batch::new(args.to_vec(), groups.ids.len());
        let (keys, new_part, mut changed) = (key_columns(&batch, &self.keys), self.parts.len() as u32, Vec::new());
        for row in true_rows(&args[1]) {
            let group = groups.ids[row as usize] as usize;
            let (part, kept) = self.best[group];
            let kept_keys = self.parts.get(part as usize).map_or(&keys, |(_, keys)| keys);
            if part == 0 || compare_rows(&keys, row as usize, kept_keys, kept as usize).is_lt() != self.wants_last {
                changed.extend((part != new_part).then_some(group));
                self.best[group] = (new_part, row);
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let winners = (0..).zip(changed).map(|(at, group)| std::mem::replace(&mut self.best[group].1, at));
        let (part, bytes) = owned(batch.select(winners.collect()));
        self.part_bytes += 2 * bytes + PART_BYTES;
        self.parts.push((part.clone(), key_columns(&part, &self.keys)));
        Ok(())
    }

    fn state_width(&self) -> usize {
        FIRST_KEY + self.keys.len()
    }

    fn take_states(&mut self, count: usize) -> Result<Vec<Vector>> {
        self.best.resize(count, (0, 0));
        let parts: Vec<_> = self.parts.iter().map(|(part, _)| part.clone()).collect();
        let firsts: Vec<_> = offsets(parts.iter().map(|part| part.rows() as u32)).collect();
        let rows = std::mem::take(&mut self.best).into_iter().map(|(part, row)| firsts[part as usize] + row);
        self.parts.truncate(1);
        self.part_bytes = 0;
        Ok(Batch::concat(&parts).select(rows.collect()).into_columns())
    }

    fn bytes(&self) -> usize {
        self.part_bytes + self.best.capacity() * size_of::<(u32, u32)>()
    }
}
