//! A sealed page: its blocks, what was measured of them, and where they are.
//!
//! Invariant: the bytes of a page are in exactly one place, memory or a spill file, and never change.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arrow::buffer::Buffer;
use parking_lot::{Mutex, RwLock};

use super::block::{self, ColumnFormat, Form, Staged};
use super::spill::{Spilled, Spiller};
use crate::error::Result;
use crate::runtime::{Context, Evictable, TimedLock, current_node};
use crate::vector::{Batch, Physical, Width};

/// What a sink measured of one column.
#[derive(Clone, Copy, Debug, Default)]
pub struct ColumnSummary {
    /// The least and greatest value, if there are integers.
    pub bounds: Option<(i128, i128)>,
    pub nulls: usize,
}

impl ColumnSummary {
    pub fn merge(self, other: Self) -> Self {
        let bounds = self.bounds.into_iter().chain(other.bounds).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        Self { bounds, nulls: self.nulls + other.nulls }
    }
}

#[derive(Debug)]
enum Location {
    Memory(Buffer),
    File(Spilled),
}

#[derive(Debug)]
pub struct Page {
    formats: Vec<ColumnFormat>,
    summaries: Vec<ColumnSummary>,
    /// Where each block starts, and the last one ends, in rows and in bytes.
    first_rows: Vec<u32>,
    offsets: Vec<usize>,
    node: usize,
    location: RwLock<Location>,
    store: Arc<PageStore>,
}

impl Page {
    pub(super) fn seal(
        staged: &[Staged],
        partitions: usize,
        store: &Arc<PageStore>,
        context: &Context,
    ) -> Result<Arc<Self>> {
        let (formats, summaries): (Vec<_>, Vec<_>) =
            (0..staged[0].columns.len()).map(|column| survey(staged, column)).unzip();
        let block::Encoded { bytes, first_rows, offsets } =
            block::encode(staged, &formats, partitions, &context.memory)?;
        store.resident_bytes.fetch_add(bytes.len(), Relaxed);
        let location = RwLock::new(Location::Memory(bytes.into_bytes().into()));
        let (node, store) = (current_node(), store.clone());
        let page = Arc::new(Self { formats, summaries, first_rows, offsets, node, location, store });
        if context.settings.force_spill {
            page.spill()?;
        } else {
            page.store.resident.timed_lock().push_back(Arc::downgrade(&page));
        }
        Ok(page)
    }

    pub fn rows(&self, partitions: Range<usize>) -> usize {
        (self.first_rows[partitions.end] - self.first_rows[partitions.start]) as usize
    }

    pub fn bytes(&self, partitions: Range<usize>) -> usize {
        self.offsets[partitions.end] - self.offsets[partitions.start]
    }

    /// The bytes of a block after the codec, if it has been through one.
    pub fn stored_bytes(&self, partition: usize) -> usize {
        match &*self.location.read() {
            Location::File(spilled) => spilled.stored_bytes(&self.offsets, partition),
            Location::Memory(_) => self.bytes(partition..partition + 1),
        }
    }

    pub fn summary(&self, column: usize) -> ColumnSummary {
        self.summaries[column]
    }

    /// The NUMA node of the worker that wrote the page.
    pub fn node(&self) -> usize {
        self.node
    }

    fn total_bytes(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    pub fn width(&self) -> usize {
        self.formats.len()
    }

    /// Whether joining blocks of these columns copies all that they hold. Text stays in its heap.
    pub fn has_fixed_width(&self, columns: &[usize]) -> bool {
        columns.iter().all(|&column| self.formats[column].form != Form::Text)
    }

    /// The given columns of each block of `partitions` that has rows. `is_brief` promises that they are soon dropped.
    pub fn read(
        &self,
        partitions: Range<usize>,
        columns: &[usize],
        is_brief: bool,
        context: &Context,
    ) -> Result<Vec<Batch>> {
        if self.rows(partitions.clone()) == 0 {
            return Ok(Vec::new());
        }
        let bytes = self.fetch(partitions.clone(), is_brief, context)?;
        let start = self.offsets[partitions.start];
        let blocks = partitions.filter(|&at| self.rows(at..at + 1) > 0).map(|at| {
            let block = bytes.slice_with_length(self.offsets[at] - start, self.bytes(at..at + 1));
            block::decode(&block, &self.formats, columns, self.rows(at..at + 1))
        });
        Ok(blocks.collect())
    }

    fn fetch(&self, partitions: Range<usize>, is_brief: bool, context: &Context) -> Result<Buffer> {
        let (start, len) = (self.offsets[partitions.start], self.bytes(partitions.clone()));
        let spilled = match &*self.location.read() {
            Location::Memory(page) if is_brief || len * 2 >= page.len() => {
                return Ok(page.slice_with_length(start, len));
            }
            // A small part is copied, or its reader would keep the whole page from being evicted.
            Location::Memory(_) => None,
            Location::File(spilled) => Some(spilled.clone()),
        };
        if let Some(spilled) = spilled {
            return self.store.spiller.read(&spilled, &self.offsets, partitions, &context.memory);
        }
        // No lock may be held here: the allocation may evict this very page.
        let mut copy = context.memory.allocate::<u8>("stored rows being read", len)?;
        if let Location::Memory(page) = &*self.location.read() {
            copy.copy_from_slice(&page[start..start + len]);
            return Ok(copy.into_bytes().into());
        }
        drop(copy);
        self.fetch(partitions, is_brief, context)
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

impl Drop for Page {
    fn drop(&mut self) {
        if matches!(self.location.get_mut(), Location::Memory(_)) {
            self.store.resident_bytes.fetch_sub(self.total_bytes(), Relaxed);
        }
    }
}

/// Measures a column, and picks the narrowest format that holds it.
fn survey(staged: &[Staged], column: usize) -> (ColumnFormat, ColumnSummary) {
    let summaries = staged.iter().map(|part| &part.columns[column]).map(|flat| ColumnSummary {
        bounds: flat.int_bounds(),
        nulls: flat.nulls.as_ref().map_or(0, |nulls| nulls.null_count()),
    });
    let summary = summaries.fold(ColumnSummary::default(), ColumnSummary::merge);
    let (least, greatest) = summary.bounds.unwrap_or_default();
    let form = match staged[0].columns[column].values.physical() {
        Physical::Int => Form::Int(Width::holding(least, greatest)),
        Physical::Float => Form::Float,
        Physical::Bytes => Form::Text,
    };
    (ColumnFormat { form, nullable: summary.nulls > 0 }, summary)
}

/// The pages of one shuffle that are still in memory, and what spills them when the pool asks.
#[derive(Debug)]
pub(super) struct PageStore {
    resident: Mutex<VecDeque<Weak<Page>>>,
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
