//! Yields stretches in order, each sorted by the task that reads it.

use std::ops::Range;
use std::sync::Arc;

use super::ranges::load;
use super::{RangeSort, Stretch, key_columns, sort_rows};
use crate::error::Result;
use crate::runtime::{Context, Reservation};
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
                morsels.push(sorted(sort.clone(), rows, own, all_equal, width));
            }
        }
    }
    morsels
}

fn sorted(sort: Arc<RangeSort>, rows: Shuffle, wanted: Range<usize>, all_equal: bool, width: usize) -> Box<dyn Morsel> {
    Deferred::morsel(rows.rows(), &sort.context.clone(), move || {
        let (batch, memory) = load(&rows, sort.owner, &sort.context)?;
        let mut sorted = batch.project(&Vec::from_iter(0..width));
        if !all_equal {
            sorted = sorted.select(sort_rows(&key_columns(&batch, &sort.keys), batch.rows()));
        }
        Ok((sorted.slice(wanted.start, wanted.len()), memory))
    })
}

type Work = Box<dyn FnOnce() -> Result<(Batch, Reservation)> + Send>;

/// Rows that are made all at once by the task that reads them.
pub struct Deferred {
    work: Option<Work>,
    input_rows: usize,
    batch_rows: usize,
    made: Option<(BatchList, Reservation)>,
}

impl Deferred {
    pub fn morsel(
        input_rows: usize,
        context: &Context,
        work: impl FnOnce() -> Result<(Batch, Reservation)> + Send + 'static,
    ) -> Box<dyn Morsel> {
        Box::new(Self { work: Some(Box::new(work)), input_rows, batch_rows: context.settings.batch_rows, made: None })
    }
}

impl Morsel for Deferred {
    fn next(&mut self) -> Result<Option<Batch>> {
        if let Some(work) = self.work.take() {
            let (rows, memory) = work()?;
            self.made = Some((BatchList::new([rows], self.batch_rows), memory));
        }
        self.made.as_mut().map_or(Ok(None), |(rows, _)| rows.next())
    }

    fn rows_left(&self) -> usize {
        self.made.as_ref().map_or(self.input_rows, |(rows, _)| rows.rows_left())
    }
}
