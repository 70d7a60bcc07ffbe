//! The hardware, system and build that a result was measured on.

use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

/// What the system does not tell is `None`.
#[derive(Deserialize, Serialize)]
pub struct Machine {
    pub processor: Option<String>,
    pub architecture: String,
    pub physical_cores: Option<usize>,
    /// Hardware threads in the affinity mask, or fewer under a CPU quota.
    pub usable_threads: Option<usize>,
    pub instruction_sets: Vec<String>,
    pub memory_bytes: Option<u64>,
    pub system: Option<String>,
    pub kernel: Option<String>,
    /// False for a build with debug assertions, whose times say little.
    pub release_build: bool,
}

impl Machine {
    pub fn detect() -> Self {
        let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let system = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram())).ok();
        Self {
            processor: system.as_ref().and_then(|it| it.cpus().first()).map(|cpu| cpu.brand().trim().to_owned()),
            architecture: std::env::consts::ARCH.to_owned(),
            physical_cores: System::physical_core_count().ok(),
            usable_threads: std::thread::available_parallelism().ok().map(usize::from),
            instruction_sets: instruction_sets(),
            memory_bytes: system.as_ref().map(System::total_memory),
            system: System::long_os_version().ok(),
            kernel: System::kernel_version().ok(),
            release_build: !cfg!(debug_assertions),
        }
    }
}

/// Those that choose between the engine's kernels.
#[cfg(target_arch = "x86_64")]
fn instruction_sets() -> Vec<String> {
    use std::arch::is_x86_feature_detected as has;
    let sets = [("avx2", has!("avx2")), ("avx512f", has!("avx512f")), ("avx512vbmi2", has!("avx512vbmi2"))];
    sets.into_iter().filter(|(_, present)| *present).map(|(name, _)| name.to_owned()).collect()
}

#[cfg(not(target_arch = "x86_64"))]
fn instruction_sets() -> Vec<String> {
    Vec::new()
}
