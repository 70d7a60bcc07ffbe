//! The spill file of one shuffle.
//!
//! The file has no name from birth, so a killed process leaves nothing behind and nobody can truncate it under a
//! map. It is written with `pwrite`, which reports a full disk where a write through a map would raise SIGBUS.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use arrow::buffer::Buffer;
use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};

use crate::error::{Error, Result, error};
use crate::runtime::{Context, Counter, Memory, Reservation};
use crate::settings::Settings;

/// Below this, a read is quicker than making and removing a map.
const MAPPED_BYTES: usize = 256 << 10;
/// LZ4 is slower than a write to the page cache, so it pays only on pages that shrink to a third.
const WORTHWHILE_RATIO: usize = 3;
const TRIAL_BYTES: usize = 4 << 10;
const CONSUMER: &str = "spilled rows being read";

/// Where a page lies in its file.
#[derive(Clone, Debug)]
pub struct Spilled {
    start: u64,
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
pub struct SpillFile {
    owner: &'static str,
    /// Made at the first write, so that a query that fits in memory never touches the folder.
    file: OnceLock<File>,
    len: AtomicU64,
    /// The bytes in all spill files of the engine.
    engine_bytes: Arc<AtomicU64>,
    settings: Arc<Settings>,
    /// The query to charge, for as long as it runs; a loaded table outlives it.
    context: Weak<Context>,
}

impl SpillFile {
    pub fn new(owner: &'static str, context: &Arc<Context>) -> Self {
        let (settings, engine_bytes) = (context.settings.clone(), context.memory.spilled_bytes());
        Self {
            owner,
            file: OnceLock::new(),
            len: AtomicU64::new(0),
            engine_bytes,
            settings,
            context: Arc::downgrade(context),
        }
    }

    /// Appends a page whose blocks start at `offsets`.
    pub fn write(&self, page: &[u8], offsets: &[usize]) -> Result<Spilled> {
        let packed = (self.settings.spill_compression && shrinks_well(page)).then(|| compress(page, offsets));
        let stored = packed.as_ref().map_or(page, |(bytes, _)| bytes);
        let start = self.claim(stored.len())?;
        self.file()?.write_all_at(stored, start).map_err(|cause| self.failure("write", cause))?;
        if let Some(context) = self.context.upgrade() {
            if start == 0 && !stored.is_empty() {
                context.decide("spill", format!("memory ran short, so the pages of {} go to a spill file", self.owner));
            }
            context.counters.add(Counter::PagesSpilled, 1);
            context.counters.add(Counter::BytesSpilled, page.len() as u64);
            context.counters.add(Counter::SpillFileBytes, stored.len() as u64);
        }
        Ok(Spilled { start, packed_offsets: packed.map(|(_, offsets)| offsets.into()) })
    }

    fn claim(&self, bytes: usize) -> Result<u64> {
        // Mapped values must be aligned.
        let bytes = bytes.next_multiple_of(16) as u64;
        let limit = self.settings.temp_limit.unwrap_or(u64::MAX);
        self.engine_bytes
            .fetch_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|&sum| sum <= limit))
            .map_err(|_| {
                let (owner, mib) = (self.owner, limit >> 20);
                error!(
                    Io,
                    "{owner} must spill, but spill files have reached temp_limit ({mib} MiB); raise it, or memory_limit"
                )
            })?;
        Ok(self.len.fetch_add(bytes, Relaxed))
    }

    fn file(&self) -> Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = tempfile::tempfile_in(&self.settings.temp_dir).map_err(|cause| self.failure("create", cause))?;
        #[cfg(target_os = "linux")]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))
            .map_err(|cause| self.failure("create", cause))?;
        Ok(self.file.get_or_init(|| file))
    }

    fn failure(&self, action: &str, cause: impl std::fmt::Display) -> Error {
        let (owner, folder, mib) = (self.owner, self.settings.temp_dir.display(), self.len.load(Relaxed) >> 20);
        error!(
            Io,
            "{owner} cannot {action} its spill file ({mib} MiB) under '{folder}': {cause}; \
             free space there, point temp_dir at another folder, or raise memory_limit"
        )
    }

    /// The bytes of some neighbouring blocks, as they were in memory.
    pub fn read(&self, page: &Spilled, offsets: &[usize], blocks: Range<usize>, memory: &Memory) -> Result<Buffer> {
        let stored_offsets = page.packed_offsets.as_deref().unwrap_or(offsets);
        let span = |offsets: &[usize], from: usize, to: usize| {
            offsets[from] - offsets[blocks.start]..offsets[to] - offsets[blocks.start]
        };
        let start = page.start + stored_offsets[blocks.start] as u64;
        let stored = self.window(start, span(stored_offsets, blocks.start, blocks.end).len(), memory)?;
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

    fn window(&self, start: u64, len: usize, memory: &Memory) -> Result<Bytes> {
        let file = self.file()?;
        if len < MAPPED_BYTES {
            let mut bytes = memory.allocate::<u8>(CONSUMER, len)?;
            file.read_exact_at(&mut bytes, start).map_err(|cause| self.failure("read", cause))?;
            return Ok(bytes.into_bytes());
        }
        let reservation = memory.reserve(CONSUMER, len)?;
        // SAFETY: the range was written in full and is never written again, and no other process can reach the file.
        let map = unsafe { MmapOptions::new().offset(start).len(len).populate().map(file) };
        let map = map.map_err(|cause| self.failure("map", cause))?;
        Ok(Bytes::from_owner(Window { map, _reservation: reservation }))
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        self.engine_bytes.fetch_sub(*self.len.get_mut(), Relaxed);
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
