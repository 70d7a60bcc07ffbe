//! Drops rows that cannot be among the first few of their partition, without sorting.
//!
//! Each partition keeps the least codes of the first order key that it has met. A row whose code is greater than all
//! of them has that many rows before it.

use std::sync::Arc;

use super::{OWNER, WindowSpec};
use crate::error::Result;
use crate::expr::WindowFunction;
use crate::operator::aggregate::GroupIds;
use crate::operator::sort::KeyColumn;
use crate::runtime::{Context, PerWorker, Reservation};
use crate::vector::simd::simd;
use crate::vector::{Batch, Vector, gather, mask};

/// So many partitions fit the second-level cache.
const CACHED_GROUPS: usize = 16 << 10;
/// A worker's table may take this share of its part of the memory limit.
const MEMORY_SHARE: usize = 16;
/// After a table that dropped less than a quarter of its rows, this many pass untested.
const BYPASSED_ROWS: usize = 32 * CACHED_GROUPS;

/// For each group, a heap of `top` codes with the greatest first.
struct Leaders {
    codes: Vec<i64>,
    top: usize,
}

impl Leaders {
    /// Takes in all rows, and then gives those that still lead.
    fn admit(&mut self, ids: &[u32], count: usize, codes: &[i64]) -> Vec<u32> {
        self.codes.resize(count * self.top, i64::MAX);
        let bounds = if self.top == 1 {
            ids.iter().zip(codes).for_each(|(&id, &code)| self.codes[id as usize] = self.codes[id as usize].min(code));
            gather::take(&self.codes, ids)
        } else {
            for (first, &code) in ids.iter().map(|&id| id as usize * self.top).zip(codes) {
                if code < self.codes[first] {
                    replace_greatest(&mut self.codes[first..first + self.top], code);
                }
            }
            ids.iter().map(|&id| self.codes[id as usize * self.top]).collect()
        };
        mask::to_rows(&simd!(mask::test_pairs(codes, &bounds, |code, bound| code <= bound)))
    }
}

fn replace_greatest(heap: &mut [i64], code: i64) {
    let mut at = 0;
    while let Some(child) = (2 * at + 1..heap.len().min(2 * at + 3)).max_by_key(|&child| heap[child])
        && heap[child] > code
    {
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = code;
}

/// The codes of rows that follow `seen` others; `None` if all rows have the same rank.
fn codes(batch: &Batch, seen: usize, spec: &WindowSpec) -> Option<Vec<i64>> {
    let by_arrival = spec.calls.iter().all(|call| call.function == WindowFunction::RowNumber);
    match spec.order.first() {
        Some(key) => Some(KeyColumn::new(&batch.column(key.place), *key).coarse(&[])),
        None => by_arrival.then(|| (seen as i64..(seen + batch.rows()) as i64).collect()),
    }
}

/// The rows of whole partitions that may be wanted; `None` if finding them would not pay.
pub fn leading_rows(batch: &Batch, ids: &[u32], count: usize, spec: &WindowSpec) -> Option<Vec<u32>> {
    let top = spec.top.filter(|top| top.saturating_mul(count) < batch.rows())?;
    Some(Leaders { codes: Vec::new(), top }.admit(ids, count, &codes(batch, 0, spec)?))
}

/// Thins each worker's rows before they are shuffled.
pub struct TopPerGroup {
    spec: Arc<WindowSpec>,
    tables: PerWorker<Option<Table>>,
    bypassed: PerWorker<usize>,
    context: Arc<Context>,
}

struct Table {
    groups: GroupIds,
    leaders: Leaders,
    lane: u64,
    seen: usize,
    kept: usize,
    memory: Reservation,
}

impl TopPerGroup {
    pub fn new(spec: &Arc<WindowSpec>, context: &Arc<Context>) -> Self {
        let (tables, bypassed) = (PerWorker::new(context), PerWorker::new(context));
        Self { spec: spec.clone(), tables, bypassed, context: context.clone() }
    }

    /// The rows of a batch from `lane` that may be wanted.
    pub fn thin(&self, batch: Batch, lane: u64) -> Result<Batch> {
        let Some(top) = self.spec.top else { return Ok(batch) };
        self.bypassed.with(usize::default, |bypassed| {
            if *bypassed > 0 {
                *bypassed = bypassed.saturating_sub(batch.rows());
                return Ok(batch);
            }
            self.tables.with(Option::default, |slot| {
                // Rows with no order are numbered as they lie in the input, and another lane may lie earlier.
                let table = slot.take().filter(|table| table.lane == lane || !self.spec.order.is_empty());
                let (kept, table) = self.test(batch, table, top, lane)?;
                match table {
                    Ok(table) => *slot = Some(table),
                    Err(rows) => *bypassed = rows,
                }
                Ok(kept)
            })
        })
    }

    /// Also gives the table back or, if it is full, how many rows are not worth testing.
    fn test(&self, batch: Batch, table: Option<Table>, top: usize, lane: u64) -> Result<(Batch, Result<Table, usize>)> {
        let keys = batch.project(&self.spec.partition).into_columns();
        let mut table = match table {
            Some(table) => table,
            None => Table {
                groups: GroupIds::new(&keys.iter().map(Vector::physical).collect::<Vec<_>>(), 4 * CACHED_GROUPS),
                leaders: Leaders { codes: Vec::new(), top },
                memory: self.context.memory.reserve(OWNER, 0)?,
                lane,
                seen: 0,
                kept: 0,
            },
        };
        let Some(codes) = codes(&batch, table.seen, &self.spec) else { return Ok((batch, Err(usize::MAX))) };
        let (ids, count) = (table.groups.assign(&keys, batch.rows()), table.groups.len());
        // Each buffer may be twice what it holds.
        let bytes = top.saturating_mul(count * 2 * size_of::<i64>()).saturating_add(table.groups.bytes());
        if bytes > self.context.memory.share() / MEMORY_SHARE / self.context.workers() {
            return Ok((batch, Err(if table.kept * 4 >= table.seen * 3 { BYPASSED_ROWS } else { 0 })));
        }
        table.memory.resize(bytes)?;
        let kept = table.leaders.admit(&ids, count, &codes);
        (table.seen, table.kept) = (table.seen + batch.rows(), table.kept + kept.len());
        let rest = if table.kept * 4 >= table.seen * 3 { BYPASSED_ROWS } else { 0 };
        Ok((batch.select(kept), if count > CACHED_GROUPS { Err(rest) } else { Ok(table) }))
    }
}
