//! The program's allocator. The library leaves that choice to its host.
#![allow(unsafe_code)]

use mimalloc::{MiMalloc, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Has freed memory returned to the system within 10 ms, not a second, so that it adds little to a memory limit.
/// Queries that free and allocate much are about a tenth slower for it.
pub fn return_memory_promptly() {
    // SAFETY: it only stores a number, and no other thread exists yet to read it.
    unsafe { sys::mi_option_set(sys::mi_option_purge_delay, 10) };
}
