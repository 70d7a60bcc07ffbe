//! A fixed-size buffer that holds its own reservation.
//! Invariant: the first `len` values lie within memory that only this buffer owns, and all of it is initialised.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use bytes::Bytes;

use super::Reservation;
use super::arena::{Arena, PAGE};
use crate::error::{Result, error};
use crate::runtime::{Counter, current_node};

/// Below this, rounding to pages wastes too much, and the global allocator reuses memory well.
const ARENA_MIN_BYTES: usize = 16 << 10;

/// A slice of `T` from the memory pool, aligned for `u128`.
pub struct PoolBuffer<T: Pod> {
    start: *mut T,
    len: usize,
    /// The memory, unless it is the arena's: then it is as long as the reservation.
    heap: Option<Vec<u128>>,
    node: usize,
    reservation: Reservation,
}

// SAFETY: the buffer owns its values as a `Vec<T>` would.
unsafe impl<T: Pod + Send> Send for PoolBuffer<T> {}
// SAFETY: a shared reference gives only shared access to the values.
unsafe impl<T: Pod + Sync> Sync for PoolBuffer<T> {}

impl<T: Pod> PoolBuffer<T> {
    pub(super) fn new(mut reservation: Reservation, len: usize, zeroed: bool) -> Result<Self> {
        const { assert!(align_of::<T>() <= align_of::<u128>()) };
        // No limit admits an overflowing size, so the reservation refuses it.
        let bytes = len.saturating_mul(size_of::<T>());
        let node = current_node() % reservation.payer.account.pool.arenas.len();
        if bytes < ARENA_MIN_BYTES || !Arena::is_supported() {
            reservation.resize(bytes)?;
            let mut heap = vec![0_u128; bytes.div_ceil(size_of::<u128>())];
            return Ok(Self { start: heap.as_mut_ptr().cast(), len, heap: Some(heap), node, reservation });
        }
        // Trimming waits until the memory is taken, or it could give back the very pages that would be reused.
        reservation.grow_to(bytes.checked_next_multiple_of(PAGE).unwrap_or(usize::MAX))?;
        let account = &reservation.payer.account;
        let grant = account.pool.arenas[node].take(reservation.bytes, zeroed).map_err(|cause| {
            error!(OutOfMemory, "the system refused {bytes} bytes ({cause}); lower memory_limit to spill sooner")
        })?;
        account.pool.trim();
        account.pool.activity.note();
        account.counters.add(Counter::BufferBytesReused, grant.reused_bytes as u64);
        account.counters.add(Counter::BufferBytesFresh, (reservation.bytes - grant.reused_bytes) as u64);
        Ok(Self { start: std::ptr::with_exposed_provenance_mut(grant.start), len, heap: None, node, reservation })
    }

    /// The NUMA node whose memory this is.
    #[cfg(test)]
    pub fn node(&self) -> usize {
        self.node
    }

    /// Shortens the buffer. A large one gives the whole pages past its new end back to the pool.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        let kept = (self.len * size_of::<T>()).next_multiple_of(PAGE);
        if self.heap.is_none() && kept < self.reservation.bytes {
            let (pool, start) = (&self.reservation.payer.account.pool, self.start.addr());
            // SAFETY: these pages came from this arena and lie past the new end. Shrinking the reservation
            // keeps them from being given back twice.
            unsafe { pool.arenas[self.node].give_back(start + kept..start + self.reservation.bytes) };
            pool.activity.note();
            self.reservation.shrink_to(kept);
        }
    }

    /// Shares the contents without a copy. The reservation ends with the last clone.
    pub fn into_bytes(self) -> Bytes
    where
        T: Send,
    {
        struct Owner<T: Pod>(PoolBuffer<T>);
        impl<T: Pod> AsRef<[u8]> for Owner<T> {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }
        Bytes::from_owner(Owner(self))
    }
}

impl<T: Pod> Deref for PoolBuffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: by the module's invariant; any initialised bytes are a valid `T`. The reservation keeps the pool,
        // and so the arena's maps, alive.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl<T: Pod> DerefMut for PoolBuffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and `&mut self` makes the access exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<T: Pod> Drop for PoolBuffer<T> {
    fn drop(&mut self) {
        self.truncate(0);
    }
}
