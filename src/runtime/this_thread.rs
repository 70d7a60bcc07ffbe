//! What a thread knows about itself: which worker it is, and how the work that it runs was set up.

use std::cell::Cell;
use std::thread::LocalKey;

thread_local! {
    static WORKER: Cell<Option<usize>> = const { Cell::new(None) };
    static NODE: Cell<usize> = const { Cell::new(0) };
    static MODE: Cell<Mode> = const { Cell::new(Mode { simd: true, constant_hash: false, in_task: false }) };
    /// The engine whose statement this thread runs as its own, and the one whose function or source it is inside.
    static ATTENDED: Cell<usize> = const { Cell::new(0) };
    static CALLER: Cell<usize> = const { Cell::new(0) };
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
    with(&MODE, mode, work)
}

/// `engine` is any number but 0 that tells engines apart.
pub(super) fn for_engine<T>(engine: usize, work: impl FnOnce() -> T) -> T {
    with(&ATTENDED, engine, work)
}

/// Runs user's code that may as well have fallen to a worker, and so must not query the engine from here either.
pub fn as_if_on_worker<T>(work: impl FnOnce() -> T) -> T {
    with(&CALLER, ATTENDED.get(), work)
}

pub(super) fn is_called_by(engine: usize) -> bool {
    CALLER.get() == engine
}

fn with<V: Copy, T>(variable: &'static LocalKey<Cell<V>>, value: V, work: impl FnOnce() -> T) -> T {
    struct Restore<V: Copy + 'static>(&'static LocalKey<Cell<V>>, V);
    impl<V: Copy> Drop for Restore<V> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    let _restore = Restore(variable, variable.replace(value));
    work()
}
