//! Reads blocks back as batches of the usual size.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::Page;
use crate::error::Result;
use crate::runtime::Context;
use crate::vector::{Batch, BatchList, Morsel};

/// Small blocks are joined until they hold a batch of rows, or this many bytes.
const JOINED_BYTES: usize = 1 << 20;

/// The blocks of some partitions, page by page. It lets go of each page once it is read.
pub struct BlockReader {
    pages: VecDeque<Arc<Page>>,
    partitions: Range<usize>,
    columns: Vec<usize>,
    /// Rows that were read, and are still to be handed out.
    ready: BatchList,
    context: Arc<Context>,
}

impl BlockReader {
    pub(super) fn new(pages: impl Into<VecDeque<Arc<Page>>>, partitions: Range<usize>, context: &Arc<Context>) -> Self {
        let ready = BatchList::new([], context.settings.batch_rows);
        let pages = pages.into();
        let columns = (0..pages.front().map_or(0, |page| page.width())).collect();
        Self { pages, partitions, columns, ready, context: context.clone() }
    }

    /// Reads only these columns, in this order.
    pub fn of_columns(self, columns: &[usize]) -> Self {
        Self { columns: columns.to_vec(), ..self }
    }

    fn refill(&mut self) -> Result<()> {
        let batch_rows = self.context.settings.batch_rows;
        let (mut blocks, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(page) = self.pages.front() {
            rows += page.rows(self.partitions.clone());
            bytes += page.bytes(self.partitions.clone());
            if !blocks.is_empty() && (rows > batch_rows || bytes > JOINED_BYTES) {
                break;
            }
            let is_joined = page.rows(self.partitions.clone()) * 2 <= batch_rows && page.has_fixed_width(&self.columns);
            blocks.extend(page.read(self.partitions.clone(), &self.columns, is_joined, &self.context)?);
            self.pages.pop_front();
        }
        self.ready = BatchList::new(join_small(blocks, batch_rows), batch_rows);
        Ok(())
    }
}

/// Joins neighbouring blocks for as long as they fit in one batch.
fn join_small(blocks: Vec<Batch>, batch_rows: usize) -> Vec<Batch> {
    let mut rows = blocks.first().map_or(0, Batch::rows);
    let runs = blocks.chunk_by(|_, next| {
        let fits = rows + next.rows() <= batch_rows;
        rows = next.rows() + if fits { rows } else { 0 };
        fits
    });
    runs.map(Batch::concat).collect()
}

impl Morsel for BlockReader {
    fn next(&mut self) -> Result<Option<Batch>> {
        if self.ready.rows_left() == 0 {
            self.refill()?;
        }
        self.ready.next()
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        let unread = self.rows_left() - self.ready.rows_left();
        if self.pages.is_empty() {
            return self.ready.split();
        }
        if unread < 2 * self.context.settings.batch_rows || (self.pages.len() == 1 && self.ready.rows_left() == 0) {
            return None;
        }
        let later = self.pages.split_off(self.pages.len() / 2);
        Some(Box::new(Self::new(later, self.partitions.clone(), &self.context).of_columns(&self.columns)))
    }

    fn rows_left(&self) -> usize {
        self.ready.rows_left() + self.pages.iter().map(|page| page.rows(self.partitions.clone())).sum::<usize>()
    }

    fn node(&self) -> Option<usize> {
        self.pages.front().map(|page| page.blocks.node())
    }
}
