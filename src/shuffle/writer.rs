//! Writes rows to the partitions of a shuffle.

use std::sync::Arc;

use super::{Page, PageStore, Sequence, Shuffle, Staged, Stager, partition_ids};
use crate::error::Result;
use crate::runtime::{Context, Counter};
use crate::vector::{Batch, hash};

/// A page is sized to give its blocks about this much each, within the bounds below.
const BLOCK_BYTES: usize = 16 << 10;
const LEAST_PAGE_BYTES: usize = 1 << 20;
const MOST_PAGE_BYTES: usize = 8 << 20;

pub struct ShuffleWriter {
    partitions: usize,
    stager: Stager<Arc<Page>>,
}

impl ShuffleWriter {
    /// `owner` names the user of the rows in messages, as in "a join".
    pub fn new(owner: &'static str, partitions: usize, context: &Arc<Context>) -> Self {
        let store = PageStore::new(owner, context);
        let seal = move |parts: &[Staged], context: &Context| {
            if partitions > 1 {
                context.counters.add(Counter::RowsShuffled, parts.iter().map(|part| part.rows as u64).sum());
            }
            Page::seal(parts, partitions, &store, context)
        };
        let page_bytes = (partitions * BLOCK_BYTES).clamp(LEAST_PAGE_BYTES, MOST_PAGE_BYTES);
        Self { partitions, stager: Stager::new(owner, page_bytes, usize::MAX, seal, context) }
    }

    pub fn partitions(&self) -> usize {
        self.partitions
    }

    /// Adds rows to the partitions that `ids` name, or to the only one.
    pub fn push(&self, batch: Batch, ids: Option<Vec<u16>>) -> Result<()> {
        self.stager.push(batch, ids.filter(|_| self.partitions > 1))
    }

    /// Adds rows to the partitions that the hash of the `keys` columns names; see [`partition_ids`] for `depth`.
    pub fn push_by_keys(&self, batch: Batch, keys: &[usize], depth: u32) -> Result<()> {
        let batch = batch.compact();
        let ids = (self.partitions > 1).then(|| {
            let keys: Vec<_> = keys.iter().map(|&key| batch.column(key)).collect();
            partition_ids(&hash::hash_rows(&keys, batch.rows()), self.partitions, depth)
        });
        self.push(batch, ids)
    }

    /// Adds rows so that each partition is read back in the order of `sequence`.
    pub fn push_in_order(&self, batch: Batch, ids: Option<Vec<u16>>, sequence: Sequence) -> Result<()> {
        self.stager.push_in_order(batch, ids.filter(|_| self.partitions > 1), sequence)
    }

    /// Seals what is still staged, once nobody pushes any more.
    pub fn finish(&self) -> Result<Shuffle> {
        Ok(Shuffle { pages: self.stager.finish()?, partitions: 0..self.partitions })
    }
}
