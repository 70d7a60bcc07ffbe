//! Samples the stacks of the whole process through `pprof`. Nothing touches SIGPROF until a sampler starts.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use pprof::ProfilerGuard;

use super::Flamegraph;
use crate::error::{Error, Result, error};
use crate::runtime::{Labels, process_cpu_time, raise_profiling_signal};

/// Samples for each second of processor time. The kernel gives no more than it has ticks, often 250.
const FREQUENCY: i32 = 997;
/// `pprof` walks its table by recursion, a few thousand calls deep.
const STACK_BYTES: usize = 16 << 20;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static IS_WARM: AtomicBool = AtomicBool::new(false);

/// Samples the stacks of all threads until it is finished or dropped. A process can have one at a time.
///
/// It takes over SIGPROF and the process's profiling timer, and leaves the signal ignored.
///
/// ```
/// let engine = evenkeel::Engine::new()?;
/// let sampler = evenkeel::Sampler::start()?;
/// engine.sql("create table squares as select range * range from range(1000000)")?;
/// let svg = sampler.finish()?.to_svg("Squares")?;
/// assert!(svg.contains("<svg"));
/// # Ok::<(), evenkeel::Error>(())
/// ```
pub struct Sampler {
    guard: ProfilerGuard<'static>,
    cpu_before: Duration,
    /// Last, so that the next sampler finds `pprof` stopped.
    _turn: Turn,
}

struct Turn;

impl Drop for Turn {
    fn drop(&mut self) {
        Labels::end();
        IS_TAKEN.store(false, SeqCst);
    }
}

fn failure(cause: pprof::Error) -> Error {
    error!(Io, "cannot sample stacks, which needs SIGPROF and a file in the system's temporary folder: {cause}")
}

impl Sampler {
    /// Starts sampling. Statements that start from now on have their frames grouped by stage and operator.
    pub fn start() -> Result<Self> {
        if IS_TAKEN.swap(true, SeqCst) {
            return Err(error!(Unsupported, "another sampler is running, and a process can have only one"));
        }
        let turn = Turn;
        if !IS_WARM.load(SeqCst) {
            // The unwinder allocates its tables in the first signal, which would deadlock if that interrupted the
            // allocator. So the first is raised here, under a timer too slow to come before it.
            let _slow = ProfilerGuard::new(1).map_err(failure)?;
            raise_profiling_signal();
            IS_WARM.store(true, SeqCst);
        }
        Labels::begin();
        Ok(Self { guard: ProfilerGuard::new(FREQUENCY).map_err(failure)?, cpu_before: process_cpu_time(), _turn: turn })
    }

    /// Stops sampling, and gives what was seen.
    pub fn finish(self) -> Result<Flamegraph> {
        let cpu_time = process_cpu_time().saturating_sub(self.cpu_before);
        let report = stacker::grow(STACK_BYTES, || self.guard.report().build()).map_err(failure)?;
        Ok(Flamegraph::new(report, &Labels::end(), cpu_time))
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler").finish_non_exhaustive()
    }
}
