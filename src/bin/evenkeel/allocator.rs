//! The program's allocator. The library leaves that choice to its host.
#![allow(unsafe_code)]

use evenkeel::Engine;
use mimalloc::{MiMalloc, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Has freed memory returned to the system within 10 ms, not a second, so that it adds little to a memory limit.
/// Queries that free and allocate much are about a tenth slower for it.
pub fn return_memory_promptly() {
    // SAFETY: it only stores a number, which other threads read atomically.
    unsafe { sys::mi_option_set(sys::mi_option_purge_delay, 10) };
}

/// Notices when a statement has set another memory limit.
pub struct LimitWatch(Option<String>);

impl LimitWatch {
    pub fn new(engine: &Engine) -> Self {
        let settings = engine.settings().unwrap_or_default();
        Self(settings.into_iter().find(|setting| setting.name == "memory_limit").map(|setting| setting.value))
    }

    pub fn check(&self, engine: &Engine) {
        if Self::new(engine).0 != self.0 {
            return_memory_promptly();
        }
    }
}
