//! Pooled buffers that several workers write at once.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use bytemuck::Pod;

use crate::error::Result;
use crate::runtime::{Memory, PoolBuffer};

/// An integer that has an atomic twin.
///
/// # Safety
/// `Atomic` has the size of `Self`, accepts all its bit patterns, and is aligned to no more than that size.
pub unsafe trait Word: Pod {
    type Atomic: Sync;
}
// SAFETY: the standard library documents this of each of these types.
unsafe impl Word for u8 {
    type Atomic = AtomicU8;
}
// SAFETY: as above.
unsafe impl Word for u32 {
    type Atomic = AtomicU32;
}
// SAFETY: as above.
unsafe impl Word for u64 {
    type Atomic = AtomicU64;
}

/// A pooled buffer that is atomic while it is shared. Relaxed loads and stores cost what plain ones do.
pub struct AtomicWords<W: Word> {
    buffer: PoolBuffer<W>,
    /// Reaching the values through `buffer`, even for their number, would borrow them as plain ones.
    values: NonNull<[W]>,
}

// SAFETY: `values` points into `buffer`, which is owned, and shared access is only ever atomic.
unsafe impl<W: Word> Send for AtomicWords<W> {}
// SAFETY: as above.
unsafe impl<W: Word> Sync for AtomicWords<W> {}

impl<W: Word> AtomicWords<W> {
    pub fn new(mut buffer: PoolBuffer<W>) -> Self {
        let values = NonNull::from(&mut buffer[..]);
        assert!(values.cast::<W::Atomic>().is_aligned());
        Self { buffer, values }
    }

    pub fn zeroed(memory: &Memory, consumer: &'static str, len: usize) -> Result<Self> {
        Ok(Self::new(memory.allocate_zeroed(consumer, len)?))
    }

    #[inline(always)]
    pub fn atomics(&self) -> &[W::Atomic] {
        // SAFETY: a pooled buffer does not move with its handle, its layout is that of the atomics (see `Word`), and
        // plain access needs `&mut self`.
        unsafe { std::slice::from_raw_parts(self.values.as_ptr().cast(), self.values.len()) }
    }

    pub fn values_mut(&mut self) -> &mut [W] {
        // SAFETY: as above, and `&mut self` shuts out all atomic access.
        unsafe { self.values.as_mut() }
    }

    pub fn into_inner(self) -> PoolBuffer<W> {
        self.buffer
    }
}
