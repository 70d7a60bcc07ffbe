//! Writes pages to the engine's spill files, and reads their blocks back.
//!
//! A page is written with `pwrite`, which reports a full disk where a write through a map would raise SIGBUS.
#![allow(unsafe_code)]

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arrow::buffer::Buffer;
use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};

use crate::error::{Error, Result, error};
use crate::runtime::{Context, Cost, Counter, Extent, Memory, Reservation, SpillSpace, Wait, inject};
use crate::settings::{FaultPoint, Settings};

/// Below this, a read is quicker than making and removing a map.
const MAPPED_BYTES: usize = 256 << 10;
/// LZ4 is slower than a write to the page cache, so it pays only on pages that shrink to a third.
const WORTHWHILE_RATIO: usize = 3;
const TRIAL_BYTES: usize = 4 << 10;
const CONSUMER: &str = "spilled rows being read";

/// Where a page lies in its file.
#[derive(Clone, Debug)]
pub struct Spilled {
    extent: Extent,
    /// Where each block starts and the last one ends, if they were compressed.
    packed_offsets: Option<Arc<[usize]>>,
}

impl Spilled {
    pub fn stored_bytes(&self, offsets: &[usize], block: usize) -> usize {
        let offsets = self.packed_offsets.as_deref().unwrap_or(offsets);
        offsets[block + 1] - offsets[block]
    }
}

#[derive(Debug)]
pub struct Spiller {
    owner: &'static str,
    space: Arc<SpillSpace>,
    cost: Cost,
    has_spilled: AtomicBool,
    settings: Arc<Settings>,
    /// The query to charge, for as long as it runs; a loaded table outlives it.
    context: Weak<Context>,
}

impl Spiller {
    pub fn new(owner: &'static str, context: &Arc<Context>) -> Self {
        let (settings, space) = (context.settings.clone(), context.memory.spill_space());
        Self {
            owner,
            space,
            cost: Cost::current(),
            has_spilled: false.into(),
            settings,
            context: Arc::downgrade(context),
        }
    }

    /// Appends a page whose blocks start at `offsets`.
    pub fn write(&self, page: &[u8], offsets: &[usize]) -> Result<Spilled> {
        let packed = (self.settings.spill_compression && shrinks_well(page)).then(|| compress(page, offsets));
        let stored = packed.as_ref().map_or(page, |(bytes, _)| bytes);
        let extent = self.space.claim(stored.len(), &self.settings).map_err(|cause| self.failure("write", cause))?;
        inject(FaultPoint::SpillWrite)
            .and_then(|()| Wait::Io.during(|| extent.file().write_all_at(stored, extent.start)))
            .map_err(|cause| self.failure("write", cause))?;
        if let Some(context) = self.context.upgrade() {
            if !self.has_spilled.swap(true, Relaxed) {
                context.decide("spill", format!("memory ran short, so the pages of {} go to a spill file", self.owner));
            }
            self.cost.count(Counter::BytesSpilled, page.len() as u64);
            context.counters.add(Counter::PagesSpilled, 1);
            context.counters.add(Counter::BytesSpilled, page.len() as u64);
            context.counters.add(Counter::SpillFileBytes, stored.len() as u64);
        }
        Ok(Spilled { extent, packed_offsets: packed.map(|(_, offsets)| offsets.into()) })
    }

    fn failure(&self, action: &str, cause: impl std::fmt::Display) -> Error {
        let (owner, folder, mib) = (self.owner, self.settings.temp_dir.display(), self.space.bytes() >> 20);
        error!(
            Io,
            "{owner} cannot {action} a spill file under '{folder}', with {mib} MiB spilled: {cause}; \
             free space there, point temp_dir at another folder, or raise temp_limit or memory_limit"
        )
    }

    /// The bytes of some neighbouring blocks, as they were in memory.
    pub fn read(&self, page: &Spilled, offsets: &[usize], blocks: Range<usize>, memory: &Memory) -> Result<Buffer> {
        let stored_offsets = page.packed_offsets.as_deref().unwrap_or(offsets);
        let span = |offsets: &[usize], from: usize, to: usize| {
            offsets[from] - offsets[blocks.start]..offsets[to] - offsets[blocks.start]
        };
        let start = page.extent.start + stored_offsets[blocks.start] as u64;
        let stored = self.window(&page.extent, start, span(stored_offsets, blocks.start, blocks.end).len(), memory)?;
        if page.packed_offsets.is_none() {
            return Ok(stored.into());
        }
        let mut bytes = memory.allocate::<u8>(CONSUMER, span(offsets, blocks.start, blocks.end).len())?;
        for block in blocks.clone().filter(|&block| offsets[block] < offsets[block + 1]) {
            let packed = &stored[span(stored_offsets, block, block + 1)];
            lz4_flex::block::decompress_into(packed, &mut bytes[span(offsets, block, block + 1)])
                .map_err(|cause| self.failure("read", cause))?;
        }
        Ok(bytes.into_bytes().into())
    }

    fn window(&self, extent: &Extent, start: u64, len: usize, memory: &Memory) -> Result<Bytes> {
        inject(FaultPoint::SpillRead).map_err(|cause| self.failure("read", cause))?;
        let file = extent.file();
        if len < MAPPED_BYTES {
            let mut bytes = memory.allocate::<u8>(CONSUMER, len)?;
            Wait::Io.during(|| file.read_exact_at(&mut bytes, start)).map_err(|cause| self.failure("read", cause))?;
            return Ok(bytes.into_bytes());
        }
        let reservation = memory.reserve(CONSUMER, len)?;
        // SAFETY: the range was written in full and is never written again, and no other process can reach the file.
        let map = Wait::Io.during(|| unsafe { MmapOptions::new().offset(start).len(len).populate().map(file) });
        let map = map.map_err(|cause| self.failure("map", cause))?;
        Ok(Bytes::from_owner(Window { map, _reservation: reservation }))
    }
}

/// A mapped part of a spill file. It is resident, so it counts against the memory limit.
struct Window {
    map: Mmap,
    _reservation: Reservation,
}

impl AsRef<[u8]> for Window {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

/// Tries the codec on a few stretches of the page.
fn shrinks_well(page: &[u8]) -> bool {
    let stretches =
        page.chunks(page.len().div_ceil(7).max(TRIAL_BYTES)).map(|part| &part[..part.len().min(TRIAL_BYTES)]);
    let (tried, packed) = stretches.fold((0, 0), |(tried, packed), stretch| {
        (tried + stretch.len(), packed + lz4_flex::block::compress(stretch).len())
    });
    packed * WORTHWHILE_RATIO < tried
}

fn compress(page: &[u8], offsets: &[usize]) -> (Vec<u8>, Vec<usize>) {
    let (mut packed, mut packed_offsets) = (Vec::new(), vec![0]);
    for bounds in offsets.windows(2) {
        if bounds[0] < bounds[1] {
            packed.extend(lz4_flex::block::compress(&page[bounds[0]..bounds[1]]));
        }
        packed_offsets.push(packed.len());
    }
    (packed, packed_offsets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_come_back_whether_they_are_read_mapped_or_unpacked() {
        let (context, mut random) = (Context::for_test(), fastrand::Rng::with_seed(1));
        let (spiller, offsets) = (Spiller::new("a test", &context), [0, 1001, 1001, 1004 + MAPPED_BYTES]);
        for is_noise in [true, false] {
            let page: Vec<_> = (0..offsets[3]).map(|at| if is_noise { random.u8(..) } else { at as u8 }).collect();
            let spilled = spiller.write(&page, &offsets).unwrap();
            assert_eq!(spilled.packed_offsets.is_none(), is_noise);
            for blocks in [0..1, 1..3, 0..3] {
                let read = spiller.read(&spilled, &offsets, blocks.clone(), &context.memory).unwrap();
                assert!(*read == page[offsets[blocks.start]..offsets[blocks.end]]);
            }
        }
    }
}
