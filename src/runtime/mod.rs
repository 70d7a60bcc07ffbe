//! Workers, tasks, memory and counters: what runs a statement, knowing nothing of data types or SQL.

mod checkpoint;
mod context;
mod cost;
mod counters;
mod in_process;
mod job;
mod label;
mod memory;
mod monitor;
mod os;
mod per_worker;
mod poll;
mod progress;
mod record;
mod scheduler;
mod scoped;
mod signal;
mod spill_space;
mod stopwatch;
mod task;
#[cfg(test)]
mod tests;
mod this_thread;
mod topology;
mod waits;
mod worker;

use std::sync::Arc;

pub use checkpoint::{Pulse, check_cancelled, inject, most_batch_bytes, unwind_if_cancelled};
pub use context::Context;
pub use cost::Cost;
pub use counters::{Counter, Counters};
pub use in_process::{InProcess, Process};
pub use job::Job;
#[cfg(feature = "flamegraph")]
pub use label::{Labels, Level};
pub use memory::{Admission, Evictable, Memory, MemorySample, PoolBuffer, Reservation, Usage, format_bytes};
pub use os::wait_for_input;
#[cfg(feature = "flamegraph")]
pub use os::{process_cpu_time, raise_profiling_signal};
pub use per_worker::PerWorker;
pub use poll::polling;
pub use progress::Progress;
pub use record::{Decision, PartitionRecord, StageRecord, Stretch, TaskRecord};
pub use signal::{Signal, Ticket};
pub use spill_space::{Extent, SpillSpace, TempFile};
pub use stopwatch::Stopwatch;
pub use task::{Step, Task, call_user, catch_panic};
pub use this_thread::{as_if_on_worker, current_node, hash_is_constant, simd_enabled};
pub use topology::Topology;
pub use waits::{TimedLock, Wait, Waits};

use crate::error::Result;
use crate::settings::Settings;
use memory::{Janitor, MemoryPool};
use worker::Workers;

/// The workers and the memory pool of one engine. Its threads are joined when it and its contexts are dropped.
pub struct Runtime {
    topology: Topology,
    workers: Arc<Workers>,
    pool: Arc<MemoryPool>,
    _janitor: Janitor,
}

impl Runtime {
    pub fn new(settings: &Settings, topology: Topology) -> Result<Self> {
        let workers = Arc::new(Workers::start(settings, &topology)?);
        let pool = Arc::new(MemoryPool::new(settings.memory_limit, topology.node_count()));
        Ok(Self { _janitor: Janitor::start(&pool)?, topology, workers, pool })
    }

    /// Follows a change of settings. Running statements keep the workers that they started with.
    pub fn reconfigure(&mut self, settings: &Settings) -> Result<()> {
        let workers = match self.workers.suit(settings, &self.topology) {
            true => Arc::clone(&self.workers),
            false => Arc::new(Workers::start(settings, &self.topology)?),
        };
        self.pool.set_limit(settings.memory_limit)?;
        self.workers = workers;
        Ok(())
    }

    pub fn usage(&self) -> Usage {
        self.pool.usage()
    }

    /// The context of one new statement.
    pub fn context(&self, settings: Arc<Settings>) -> Arc<Context> {
        Arc::new(Context::new(settings, Arc::clone(&self.workers), Arc::clone(&self.pool)))
    }
}
