//! Pooled buffers that several workers write at once.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use bytemuck::Pod;

use crate::error::Result;
use crate::runtime::{Context, Memory, PoolBuffer};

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

    /// For a fresh buffer that is about to be written all over. The first task to do that would wait for the system to
    /// supply every page, deaf to a cancellation, so the pages of a large one are first touched in short tasks.
    pub fn touched(mut buffer: PoolBuffer<W>, context: &Arc<Context>) -> Result<Self>
    where
        W: Send,
    {
        const PAGE_BYTES: usize = 4 << 10;
        const TASK_BYTES: usize = 8 << 20;
        if size_of_val(&*buffer) > 4 * TASK_BYTES {
            context.map("touch fresh memory", buffer.chunks_mut(TASK_BYTES / size_of::<W>()).collect(), |part| {
                part.iter_mut().step_by(PAGE_BYTES / size_of::<W>()).for_each(|word| *word = W::zeroed());
                Ok(())
            })?;
        }
        Ok(Self::new(buffer))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn the_first_touch_of_a_large_buffer_can_be_cancelled() {
        let context = Context::for_test();
        let [first, second] = [(); 2].map(|()| context.memory.allocate_zeroed::<u64>("a test", 5 << 20).unwrap());
        assert!(AtomicWords::touched(first, &context).unwrap().values_mut().iter().step_by(64).all(|&word| word == 0));
        context.cancel();
        assert_eq!(AtomicWords::touched(second, &context).err().map(|it| it.kind()), Some(ErrorKind::Cancelled));
    }
}
