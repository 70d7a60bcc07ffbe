//! What a thread knows about itself: which worker it is, and how the work that it runs was set up.

use std::cell::Cell;

thread_local! {
    static WORKER: Cell<Option<usize>> = const { Cell::new(None) };
    static NODE: Cell<usize> = const { Cell::new(0) };
    static MODE: Cell<Mode> = const { Cell::new(Mode { simd: true, constant_hash: false, in_task: false }) };
}

#[derive(Clone, Copy)]
pub(super) struct Mode {
    pub simd: bool,
    pub constant_hash: bool,
    pub in_task: bool,
}

/// Whether kernels may use SIMD: the running statement's setting, or true outside one.
#[inline]
pub fn simd_enabled() -> bool {
    MODE.get().simd
}

/// Whether all keys must hash alike: the running statement's setting, or false outside one.
#[inline]
pub fn hash_is_constant() -> bool {
    MODE.get().constant_hash
}

/// This worker's NUMA node; 0 on other threads.
pub fn current_node() -> usize {
    NODE.get()
}

pub(super) fn worker() -> Option<usize> {
    WORKER.get()
}

pub(super) fn in_task() -> bool {
    MODE.get().in_task
}

pub(super) fn become_worker(worker: usize, node: usize) {
    WORKER.set(Some(worker));
    NODE.set(node);
}

pub(super) fn in_mode<T>(mode: Mode, work: impl FnOnce() -> T) -> T {
    struct Restore(Mode);
    impl Drop for Restore {
        fn drop(&mut self) {
            MODE.set(self.0);
        }
    }
    let _restore = Restore(MODE.replace(mode));
    work()
}
