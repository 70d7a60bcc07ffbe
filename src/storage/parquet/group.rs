//! What the morsels of one row group share, so that cutting it up repeats no work: where its pages are, its
//! dictionaries, and the pages that more than one morsel needs.
//!
//! Invariant: a page is held only while some morsel has rows of it left to read.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::column::Dictionary;
use super::page::Page;
use crate::error::Result;
use crate::runtime::TimedLock;

pub struct SharedGroup {
    pub index: usize,
    /// The rows that each morsel has left: the first, by the end.
    unread: Mutex<BTreeMap<usize, usize>>,
    /// By leaf.
    chunks: Mutex<BTreeMap<usize, Arc<SharedChunk>>>,
}

/// Where a page starts.
#[derive(Clone, Copy)]
pub struct Place {
    pub row: usize,
    pub offset: u64,
}

type PageSlot = (Range<usize>, OnceLock<Result<Page>>);

#[derive(Default)]
pub struct SharedChunk {
    pub dictionary: OnceLock<Result<Dictionary>>,
    /// The pages whose headers have been found so far, in order.
    places: Mutex<Vec<Place>>,
    pages: Mutex<Vec<Arc<PageSlot>>>,
}

impl SharedGroup {
    pub fn new(index: usize) -> Arc<Self> {
        Arc::new(Self { index, unread: Mutex::default(), chunks: Mutex::default() })
    }

    pub fn chunk(&self, leaf: usize) -> Arc<SharedChunk> {
        self.chunks.timed_lock().entry(leaf).or_default().clone()
    }

    /// Says which rows are left to the morsel that ends where they do.
    pub fn set_unread(&self, rows: Range<usize>) {
        self.unread.timed_lock().insert(rows.end, rows.start);
    }

    /// Says that the morsel that ends at this row is done.
    pub fn finish(&self, end: usize) {
        self.unread.timed_lock().remove(&end);
        self.chunks.timed_lock().values().for_each(|chunk| self.release(chunk));
    }

    fn release(&self, chunk: &SharedChunk) {
        let unread = self.unread.timed_lock();
        let is_needed =
            |rows: &Range<usize>| unread.range(rows.start + 1..).next().is_some_and(|(_, &start)| start < rows.end);
        chunk.pages.timed_lock().retain(|slot| is_needed(&slot.0));
    }

    /// The page that holds `rows`, loaded unless another morsel has done so.
    pub fn page(&self, chunk: &SharedChunk, rows: Range<usize>, load: impl FnOnce() -> Result<Page>) -> Result<Page> {
        self.release(chunk);
        let mut pages = chunk.pages.timed_lock();
        let slot = pages.iter().find(|slot| slot.0 == rows).cloned().unwrap_or_else(|| {
            pages.push(Arc::new((rows, OnceLock::new())));
            pages[pages.len() - 1].clone()
        });
        drop(pages);
        slot.1.get_or_init(load).clone()
    }
}

impl SharedChunk {
    /// The last known page that starts at or before `row`.
    pub fn place_before(&self, row: usize) -> Option<Place> {
        let places = self.places.timed_lock();
        places[..places.partition_point(|place| place.row <= row)].last().copied()
    }

    pub fn note(&self, place: Place) {
        let mut places = self.places.timed_lock();
        if places.last().is_none_or(|last| last.row < place.row) {
            places.push(place);
        }
    }
}
