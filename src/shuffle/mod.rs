//! Stores rows in pages, cut into radix partitions, and spills the pages when memory runs short.
//!
//! A page is the sealed output of one map task, with one block for each partition. Joins, aggregates, sorts, windows
//! and loaded tables all keep their rows here; nothing in this room knows which of them it serves.

mod block;
mod page;
mod partition;
mod reader;
mod spark_sizes;
mod spill;
mod spillable;
mod stager;
mod writer;

use std::ops::Range;
use std::sync::Arc;

pub use block::Staged;
pub use page::{ColumnSummary, Page};
pub use partition::{MAX_PARTITIONS, partition_ids};
pub use reader::BlockReader;
#[cfg(test)]
pub use spark_sizes::as_spark_sees;
pub use spillable::{Blocks, PageStore};
pub use stager::{Sequence, Stager};
pub use writer::ShuffleWriter;

use crate::runtime::Context;
use crate::settings::{BlockSizes, Settings};
use crate::vector::Morsel;

/// Rows that have all been written. Cloning is cheap, and a page is freed when its last reader lets go of it.
#[derive(Clone, Debug)]
pub struct Shuffle {
    pages: Vec<Arc<Page>>,
    /// The partitions of each page that are in view.
    partitions: Range<usize>,
}

impl Shuffle {
    /// The rows of several shuffles with the same partitions, one after another.
    pub fn chain(parts: &[Shuffle]) -> Self {
        let pages = parts.iter().flat_map(|part| part.pages.iter().cloned()).collect();
        Self { pages, partitions: parts.first().map_or(0..1, |part| part.partitions.clone()) }
    }

    pub fn pages(&self) -> &[Arc<Page>] {
        &self.pages
    }

    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// A view of some partitions only, counted from the first that is in view.
    pub fn of_partitions(&self, range: Range<usize>) -> Self {
        let first = self.partitions.start;
        Self { pages: self.pages.clone(), partitions: first + range.start..first + range.end }
    }

    /// A view of the blocks of some map tasks only.
    pub fn of_pages(&self, range: Range<usize>) -> Self {
        Self { pages: self.pages[range].to_vec(), partitions: self.partitions.clone() }
    }

    pub fn rows(&self) -> usize {
        self.pages.iter().map(|page| page.rows(self.partitions.clone())).sum()
    }

    /// The exact bytes that the rows take in memory.
    pub fn bytes(&self) -> usize {
        self.pages.iter().map(|page| page.bytes(self.partitions.clone())).sum()
    }

    /// The same for some of the partitions in view.
    pub fn bytes_of(&self, range: Range<usize>) -> u64 {
        let first = self.partitions.start;
        self.pages.iter().map(|page| page.bytes(first + range.start..first + range.end) as u64).sum()
    }

    /// For each map task, the size of each of its blocks as the `block_sizes` setting says to see it.
    pub fn block_sizes(&self, settings: &Settings) -> Vec<Vec<u64>> {
        let sizes = |page: &Arc<Page>| {
            let size = |at: usize| match settings.block_sizes {
                BlockSizes::Exact => page.bytes(at..at + 1),
                BlockSizes::Spark => page.blocks.stored_bytes(at),
            };
            // Rows with no columns have no bytes, and only an empty block may read as 0.
            let least = |at: usize| if page.bytes(at..at + 1) == 0 { page.rows(at..at + 1) } else { 0 };
            let sizes: Vec<_> = self.partitions.clone().map(|at| size(at).max(least(at)) as u64).collect();
            if settings.block_sizes == BlockSizes::Spark { spark_sizes::as_spark_sees(&sizes, settings) } else { sizes }
        };
        self.pages.iter().map(sizes).collect()
    }

    /// What was measured of a column, over all partitions.
    pub fn summary(&self, column: usize) -> ColumnSummary {
        self.pages.iter().map(|page| page.summary(column)).fold(ColumnSummary::default(), ColumnSummary::merge)
    }

    /// Reads everything in view, map task by map task.
    pub fn reader(self, context: &Arc<Context>) -> BlockReader {
        BlockReader::new(self.pages, self.partitions, context)
    }

    /// Everything in view, in order, as morsels of about a page's worth of bytes each.
    pub fn morsels(self, context: &Arc<Context>) -> Vec<Box<dyn Morsel>> {
        self.pieces().into_iter().map(|piece| Box::new(piece.reader(context)) as Box<dyn Morsel>).collect()
    }

    /// Everything in view, in order, cut between map tasks into pieces that are worth a task each.
    pub fn pieces(self) -> Vec<Shuffle> {
        const PIECE_BYTES: usize = 512 << 10;
        let (mut pieces, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (index, page) in self.pages.iter().enumerate() {
            bytes += page.bytes(self.partitions.clone()).max(page.rows(self.partitions.clone()));
            if bytes >= PIECE_BYTES || (bytes > 0 && index + 1 == self.pages.len()) {
                pieces.push(self.of_pages(start..index + 1));
                (start, bytes) = (index + 1, 0);
            }
        }
        pieces
    }

    /// Every block in view as one batch. They are all in memory, and reserved, for as long as they are held.
    pub fn load(&self, context: &Context) -> crate::Result<Vec<crate::vector::Batch>> {
        self.load_columns(&Vec::from_iter(0..self.pages.first().map_or(0, |page| page.width())), context)
    }

    /// The same for some of the columns.
    pub fn load_columns(&self, columns: &[usize], context: &Context) -> crate::Result<Vec<crate::vector::Batch>> {
        let mut blocks = Vec::new();
        for page in &self.pages {
            blocks.extend(page.read(self.partitions.clone(), columns, false, context)?);
        }
        Ok(blocks)
    }
}
