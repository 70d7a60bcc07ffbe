//! The thread that gives freed memory back once the engine has gone quiet. It sleeps while there is none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use super::MemoryPool;
use crate::error::{Result, error};
use crate::runtime::monitor::Monitor;

/// Long enough that the next statement of a script finds the last one's memory still resident.
const QUIET: Duration = Duration::from_millis(1500);
/// Given back at a time, so that a statement that starts meanwhile does not wait long for the arena.
const STRIDE_BYTES: usize = 32 << 20;

/// How the pool tells the janitor that it is in use.
#[derive(Default)]
pub struct Activity {
    recent: AtomicBool,
    closed: Monitor<bool>,
}

impl Activity {
    pub fn note(&self) {
        if !self.recent.load(SeqCst) && !self.recent.swap(true, SeqCst) {
            drop(self.closed.lock());
            self.closed.notify_all();
        }
    }

    /// Waits for some activity, and then for a quiet spell. False once closed.
    fn wait_for_quiet(&self) -> bool {
        let mut closed = *self.closed.wait_while(|closed| !*closed && !self.recent.load(SeqCst));
        while !closed && self.recent.swap(false, SeqCst) {
            closed = *self.closed.wait_while_for(QUIET, |closed| !*closed);
        }
        !closed
    }
}

/// Owns the thread, and joins it when dropped.
pub struct Janitor {
    pool: Arc<MemoryPool>,
    thread: Option<JoinHandle<()>>,
}

impl Janitor {
    pub fn start(pool: &Arc<MemoryPool>) -> Result<Self> {
        let shared = Arc::clone(pool);
        let thread = std::thread::Builder::new().name("evenkeel-janitor".to_owned()).spawn(move || sweep(&shared));
        let thread = thread.map_err(|cause| error!(Io, "cannot start a thread: {cause}"))?;
        Ok(Self { pool: Arc::clone(pool), thread: Some(thread) })
    }
}

fn sweep(pool: &MemoryPool) {
    while pool.activity.wait_for_quiet() {
        while pool.warm_bytes() > 0 && !pool.activity.recent.load(SeqCst) {
            pool.arenas.iter().for_each(|arena| arena.cool(STRIDE_BYTES));
        }
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        *self.pool.activity.closed.lock() = true;
        self.pool.activity.closed.notify_all();
        self.thread.take().map(JoinHandle::join);
    }
}
