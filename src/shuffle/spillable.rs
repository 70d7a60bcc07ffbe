//! Blocks of bytes that lie in memory until the pool wants it back, and then in a spill file.
//!
//! Invariant: the bytes never change, wherever they lie.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arrow::buffer::Buffer;
use parking_lot::{Mutex, RwLock};

use super::spill::{Spilled, Spiller};
use crate::error::Result;
use crate::runtime::{Context, Evictable, PoolBuffer, TimedLock, current_node};

#[derive(Debug)]
enum Location {
    Memory(Buffer),
    File(Spilled),
}

/// The blocks of one page, which spill together.
#[derive(Debug)]
pub struct Blocks {
    /// Where each block starts, and the last one ends.
    offsets: Vec<usize>,
    node: usize,
    location: RwLock<Location>,
    store: Arc<PageStore>,
}

impl Blocks {
    pub fn new(
        bytes: PoolBuffer<u8>,
        offsets: Vec<usize>,
        store: &Arc<PageStore>,
        context: &Context,
    ) -> Result<Arc<Self>> {
        store.resident_bytes.fetch_add(bytes.len(), Relaxed);
        let location = RwLock::new(Location::Memory(bytes.into_bytes().into()));
        let (node, store) = (current_node(), store.clone());
        let page = Arc::new(Self { offsets, node, location, store });
        if context.settings.force_spill {
            page.spill()?;
        } else {
            page.store.resident.timed_lock().push_back(Arc::downgrade(&page));
        }
        Ok(page)
    }

    pub fn bytes(&self, blocks: Range<usize>) -> usize {
        self.offsets[blocks.end] - self.offsets[blocks.start]
    }

    /// The bytes of a block after the codec, if it has been through one.
    pub fn stored_bytes(&self, block: usize) -> usize {
        match &*self.location.read() {
            Location::File(spilled) => spilled.stored_bytes(&self.offsets, block),
            Location::Memory(_) => self.bytes(block..block + 1),
        }
    }

    /// The NUMA node of the worker that wrote the page.
    pub fn node(&self) -> usize {
        self.node
    }

    fn total_bytes(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    /// The bytes of some neighbouring blocks. `is_brief` promises that they are soon dropped.
    pub fn fetch(&self, blocks: Range<usize>, is_brief: bool, context: &Context) -> Result<Buffer> {
        let (start, len) = (self.offsets[blocks.start], self.bytes(blocks.clone()));
        let spilled = match &*self.location.read() {
            Location::Memory(page) if is_brief || len * 2 >= page.len() => {
                return Ok(page.slice_with_length(start, len));
            }
            // A small part is copied, or its reader would keep the whole page from being evicted.
            Location::Memory(_) => None,
            Location::File(spilled) => Some(spilled.clone()),
        };
        if let Some(spilled) = spilled {
            return self.store.spiller.read(&spilled, &self.offsets, blocks, &context.memory);
        }
        // No lock may be held here: the allocation may evict this very page.
        let mut copy = context.memory.allocate::<u8>("stored rows being read", len)?;
        if let Location::Memory(page) = &*self.location.read() {
            copy.copy_from_slice(&page[start..start + len]);
            return Ok(copy.into_bytes().into());
        }
        drop(copy);
        self.fetch(blocks, is_brief, context)
    }

    fn spill(&self) -> Result<()> {
        let bytes = match &*self.location.read() {
            Location::Memory(bytes) => bytes.clone(),
            Location::File(_) => return Ok(()),
        };
        let spilled = self.store.spiller.write(&bytes, &self.offsets)?;
        *self.location.write() = Location::File(spilled);
        self.store.resident_bytes.fetch_sub(bytes.len(), Relaxed);
        Ok(())
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        if matches!(self.location.get_mut(), Location::Memory(_)) {
            self.store.resident_bytes.fetch_sub(self.total_bytes(), Relaxed);
        }
    }
}

/// The pages of one shuffle or table that are still in memory, and what spills them when the pool asks.
#[derive(Debug)]
pub struct PageStore {
    resident: Mutex<VecDeque<Weak<Blocks>>>,
    resident_bytes: AtomicUsize,
    spiller: Spiller,
}

impl PageStore {
    pub fn new(owner: &'static str, context: &Arc<Context>) -> Arc<Self> {
        let spiller = Spiller::new(owner, context);
        let store = Arc::new(Self { resident: Mutex::default(), resident_bytes: AtomicUsize::new(0), spiller });
        context.memory.register(Arc::downgrade(&store) as Weak<dyn Evictable>);
        store
    }
}

impl Evictable for PageStore {
    fn evictable_bytes(&self) -> usize {
        self.resident_bytes.load(Relaxed)
    }

    /// Takes the newest page: readers start from the oldest.
    fn evict(&self) -> Result<bool> {
        let newest = {
            let mut resident = self.resident.timed_lock();
            std::iter::from_fn(|| resident.pop_back()).find_map(|page| page.upgrade())
        };
        let Some(page) = newest else { return Ok(false) };
        page.spill().inspect_err(|_| self.resident.timed_lock().push_back(Arc::downgrade(&page)))?;
        Ok(true)
    }
}
