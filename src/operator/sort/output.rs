//! Yields stretches in order, each sorted by the task that reads it.

use std::ops::Range;
use std::sync::Arc;

use super::ranges::load;
use super::{RangeSort, Stretch, key_columns, sort_rows};
use crate::error::Result;
use crate::runtime::Reservation;
use crate::shuffle::Shuffle;
use crate::vector::{Batch, BatchList, Morsel};

/// The `wanted` places of the order, with the first `width` columns of each row.
pub fn sorted_morsels(
    sort: &Arc<RangeSort>,
    stretches: Vec<Stretch>,
    wanted: Range<usize>,
    width: usize,
) -> Vec<Box<dyn Morsel>> {
    let mut morsels: Vec<Box<dyn Morsel>> = Vec::new();
    for Stretch { rows, mut first, all_equal } in stretches {
        for rows in if all_equal { rows.pieces() } else { vec![rows] } {
            let own = wanted.start.saturating_sub(first)..wanted.end.saturating_sub(first).min(rows.rows());
            first += rows.rows();
            if !own.is_empty() {
                let state = State::Stored { rows, wanted: own, all_equal };
                morsels.push(Box::new(SortedRows { sort: sort.clone(), width, state }));
            }
        }
    }
    morsels
}

struct SortedRows {
    sort: Arc<RangeSort>,
    width: usize,
    state: State,
}

enum State {
    Stored { rows: Shuffle, wanted: Range<usize>, all_equal: bool },
    Sorted { rows: BatchList, _memory: Reservation },
}

impl Morsel for SortedRows {
    fn next(&mut self) -> Result<Option<Batch>> {
        let RangeSort { keys, owner, context, .. } = &*self.sort;
        let (rows, wanted, all_equal) = match &mut self.state {
            State::Sorted { rows, .. } => return rows.next(),
            State::Stored { rows, wanted, all_equal } => (rows, wanted.clone(), *all_equal),
        };
        let (batch, memory) = load(rows, owner, context)?;
        let mut sorted = batch.project(&Vec::from_iter(0..self.width));
        if !all_equal {
            sorted = sorted.select(sort_rows(&key_columns(&batch, keys), batch.rows()));
        }
        let rows = BatchList::new([sorted.slice(wanted.start, wanted.len())], context.settings.batch_rows);
        self.state = State::Sorted { rows, _memory: memory };
        self.next()
    }

    fn rows_left(&self) -> usize {
        match &self.state {
            State::Stored { rows, .. } => rows.rows(),
            State::Sorted { rows, .. } => rows.rows_left(),
        }
    }
}
