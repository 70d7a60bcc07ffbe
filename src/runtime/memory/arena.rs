//! One NUMA node's large buffers, cut from huge-page maps and reused across sizes, because page faults cost more
//! than most of what is done with a page. Pages land on the node of the worker that first touches them.
//! Invariant: `warm` is a subset of `free`, and free memory that is not warm reads as zero and is not resident.
//! Memory in a stash is in neither set.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam::utils::CachePadded;
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

use super::ranges::RangeSet;
use crate::runtime::{TimedLock, this_thread};

pub const PAGE: usize = 4 << 10;
pub const HUGE_PAGE: usize = 2 << 20;
/// Address space mapped at a time. It costs nothing until touched.
const MAP_BYTES: usize = 1 << 30;
/// The same in a process whose address space is capped, as Spark caps that of its Python workers.
const CAPPED_MAP_BYTES: usize = 32 << 20;

/// A stash holds this much, in pieces of up to a quarter of it.
const STASH_BYTES: usize = 8 << 20;
/// More workers than this share stashes.
const STASHES: usize = 128;

#[derive(Default)]
pub struct Arena {
    space: Mutex<Space>,
    warm_bytes: AtomicUsize,
    stashes: OnceLock<Box<[CachePadded<Stash>]>>,
    stashes_in_use: AtomicUsize,
}

/// What one worker freed last. It is in that worker's cache, from which another would have to fetch it line by line.
#[derive(Default)]
struct Stash {
    ranges: Mutex<RangeSet>,
    bytes: AtomicUsize,
}

impl Stash {
    fn change<T>(&self, change: impl FnOnce(&mut RangeSet) -> T) -> T {
        let mut ranges = self.ranges.lock();
        let result = change(&mut ranges);
        self.bytes.store(ranges.total(), Relaxed);
        result
    }
}

#[derive(Default)]
struct Space {
    maps: Vec<MmapRaw>,
    free: RangeSet,
    /// Free memory that may be resident and dirty.
    warm: RangeSet,
}

/// Memory that is the taker's alone until it is given back.
pub struct Grant {
    pub start: usize,
    pub reused_bytes: usize,
}

impl Arena {
    /// Whether arenas work here: they need 4 KiB pages that read as zero once discarded. A sanitiser cannot see
    /// where an arena's buffers end, so under one only the unit tests use them.
    pub fn is_supported() -> bool {
        cfg!(all(target_os = "linux", target_arch = "x86_64", any(test, not(fuzzing))))
    }

    /// Takes `bytes`, a multiple of the page size; from resident memory if any piece of it is long enough.
    pub fn take(&self, bytes: usize, zeroed: bool) -> io::Result<Grant> {
        let stashed = self.own_stash(bytes).and_then(|stash| {
            stash.change(|ranges| {
                let start = ranges.first_fit(bytes)?.start;
                ranges.remove(start..start + bytes, drop);
                Some(start..start + bytes)
            })
        });
        let (start, dirty) = match stashed {
            Some(range) => (range.start, vec![range]),
            None => self.take_shared(bytes)?,
        };
        for piece in dirty.iter().filter(|_| zeroed) {
            // SAFETY: the piece lies in a live map, within the range that was just taken.
            unsafe { std::ptr::with_exposed_provenance_mut::<u8>(piece.start).write_bytes(0, piece.len()) };
        }
        Ok(Grant { start, reused_bytes: dirty.iter().map(Range::len).sum() })
    }

    /// The start of the memory, and the pieces of it that were warm.
    fn take_shared(&self, bytes: usize) -> io::Result<(usize, Vec<Range<usize>>)> {
        let mut space = self.space.timed_lock();
        let found = match space.warm.first_fit(bytes).or_else(|| space.free.first_fit(bytes)) {
            Some(found) => found,
            None => space.map_more(bytes)?,
        };
        let taken = found.start..found.start + bytes;
        let mut dirty = Vec::new();
        space.free.remove(taken.clone(), drop);
        space.warm.remove(taken.clone(), |piece| dirty.push(piece));
        // Touching the end of the buffer makes the rest of that huge page resident too.
        let rest = taken.end..taken.end.next_multiple_of(HUGE_PAGE).min(found.end);
        if dirty.iter().map(Range::len).sum::<usize>() < bytes && !rest.is_empty() {
            space.warm.remove(rest.clone(), drop);
            space.warm.insert(rest);
        }
        self.warm_bytes.store(space.warm.total(), Relaxed);
        Ok((taken.start, dirty))
    }

    /// That of this thread, if it is a worker and a piece of so many `bytes` may be stashed.
    fn own_stash(&self, bytes: usize) -> Option<&Stash> {
        let number = this_thread::worker().filter(|_| bytes <= STASH_BYTES / 4)? % STASHES;
        let stashes = self.stashes.get_or_init(|| (0..STASHES).map(|_| CachePadded::default()).collect());
        if self.stashes_in_use.load(Relaxed) <= number {
            self.stashes_in_use.fetch_max(number + 1, Relaxed);
        }
        Some(&stashes[number])
    }

    fn used_stashes(&self) -> &[CachePadded<Stash>] {
        self.stashes.get().map_or(&[], |stashes| &stashes[..self.stashes_in_use.load(Relaxed)])
    }

    /// # Safety
    /// `range` must be whole pages that were taken from this arena, and nothing may use them afterwards.
    pub unsafe fn give_back(&self, range: Range<usize>) {
        let Some(stash) = self.own_stash(range.len()) else { return self.share([range]) };
        let overflow = stash.change(|ranges| {
            let overflow = (ranges.total() + range.len() > STASH_BYTES).then(|| std::mem::take(ranges));
            ranges.insert(range);
            overflow
        });
        overflow.into_iter().for_each(|ranges| self.share(ranges.iter()));
    }

    fn share(&self, ranges: impl IntoIterator<Item = Range<usize>>) {
        let mut space = self.space.timed_lock();
        for range in ranges {
            space.free.insert(range.clone());
            space.warm.insert(range);
        }
        self.warm_bytes.store(space.warm.total(), Relaxed);
    }

    pub fn warm_bytes(&self) -> usize {
        self.warm_bytes.load(Relaxed) + self.used_stashes().iter().map(|stash| stash.bytes.load(Relaxed)).sum::<usize>()
    }

    /// A bound on that, which reads nothing that other workers keep writing.
    pub fn most_warm_bytes(&self) -> usize {
        self.warm_bytes.load(Relaxed) + self.used_stashes().len() * STASH_BYTES
    }

    /// Returns at least `bytes` of warm memory to the system, if there is as much. High addresses go first, since
    /// they are reused last.
    pub fn cool(&self, mut bytes: usize) {
        for stash in self.used_stashes().iter().take_while(|_| self.warm_bytes.load(Relaxed) < bytes) {
            self.share(stash.change(std::mem::take).iter());
        }
        let mut space = self.space.timed_lock();
        while let Some(last) = space.warm.last().filter(|_| bytes > 0) {
            // A cut inside a huge page would break it into small ones.
            let start = (last.end.saturating_sub(bytes) / HUGE_PAGE * HUGE_PAGE).max(last.start);
            // SAFETY: warm memory is free, so nothing refers to it, and the lock keeps it so.
            unsafe { discard(start..last.end) };
            space.warm.remove(start..last.end, drop);
            bytes = bytes.saturating_sub(last.end - start);
        }
        self.warm_bytes.store(space.warm.total(), Relaxed);
    }
}

impl Space {
    fn map_more(&mut self, bytes: usize) -> io::Result<Range<usize>> {
        let usable = bytes.next_multiple_of(HUGE_PAGE).max(map_bytes());
        // The spare huge page allows aligning the start, and keeps the ranges of two maps from ever touching.
        let map = MmapRaw::from(MmapOptions::new().len(usable + HUGE_PAGE).no_reserve_swap().map_anon()?);
        // A kernel without huge pages refuses the advice, and small pages work too.
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::HugePage).ok();
        let start = map.as_mut_ptr().expose_provenance().next_multiple_of(HUGE_PAGE);
        self.maps.push(map);
        self.free.insert(start..start + usable);
        Ok(start..start + usable)
    }
}

fn map_bytes() -> usize {
    let mut cap = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: it writes only to `cap`, and leaves that as it is if it fails.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut cap) };
    if cap.rlim_cur == libc::RLIM_INFINITY { MAP_BYTES } else { CAPPED_MAP_BYTES }
}

/// Makes pages read as zero, and no longer resident where the system allows (it does not for locked memory).
///
/// # Safety
/// `range` must be whole pages of a live private anonymous map, which nothing refers to.
unsafe fn discard(range: Range<usize>) {
    let start = std::ptr::with_exposed_provenance_mut::<u8>(range.start);
    // SAFETY: the caller vouches for the range.
    #[cfg(target_os = "linux")]
    if unsafe { libc::madvise(start.cast(), range.len(), libc::MADV_DONTNEED) } == 0 {
        return;
    }
    // SAFETY: as above.
    unsafe { start.write_bytes(0, range.len()) };
}
