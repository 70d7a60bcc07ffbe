//! The allocator of this module's own memory. Python and other extensions keep theirs.
#![allow(unsafe_code)]

use mimalloc::{MiMalloc, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Has freed memory returned to the system within 10 ms, not a second, so that it adds little to a memory limit.
pub fn return_memory_promptly() {
    // SAFETY: it only stores one aligned word, and either value that another thread may read is a valid delay.
    unsafe { sys::mi_option_set(sys::mi_option_purge_delay, 10) };
}
