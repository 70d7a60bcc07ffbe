//! A piece of input that one task reads from start to end.

use std::collections::VecDeque;

use super::Batch;
use crate::error::Result;

/// A range of rows that yields its batches in order.
pub trait Morsel: Send {
    /// The next batch, or `None` at the end. One call does about one batch of work, so the batch may have no rows.
    /// Nothing is read or allocated before the first call.
    fn next(&mut self) -> Result<Option<Batch>>;

    /// Gives away the later part of what is left, if that is worth a task of its own.
    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        None
    }

    /// About how many rows are left to read, before any filter.
    fn rows_left(&self) -> usize;

    /// The NUMA node that holds the rows.
    fn node(&self) -> Option<usize> {
        None
    }
}

/// Batches that are already in memory, cut to a given size.
pub struct BatchList {
    batches: VecDeque<Batch>,
    batch_rows: usize,
}

impl BatchList {
    pub fn new(batches: impl IntoIterator<Item = Batch>, batch_rows: usize) -> Self {
        Self { batches: batches.into_iter().collect(), batch_rows }
    }

    /// Removes the first `rows` rows of the first batch.
    fn cut_front(&mut self, rows: usize) -> Option<Batch> {
        let first = self.batches.pop_front()?;
        if first.rows() <= rows {
            return Some(first);
        }
        self.batches.push_front(first.slice(rows, first.rows() - rows));
        Some(first.slice(0, rows))
    }
}

impl Morsel for BatchList {
    fn next(&mut self) -> Result<Option<Batch>> {
        Ok(self.cut_front(self.batch_rows))
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        let mut keep = self.rows_left() / 2;
        if keep < self.batch_rows {
            return None;
        }
        let mut kept = VecDeque::new();
        while keep > 0 {
            let batch = self.cut_front(keep)?;
            keep -= batch.rows();
            kept.push_back(batch);
        }
        let batches = std::mem::replace(&mut self.batches, kept);
        Some(Box::new(Self { batches, batch_rows: self.batch_rows }))
    }

    fn rows_left(&self) -> usize {
        self.batches.iter().map(Batch::rows).sum()
    }
}
