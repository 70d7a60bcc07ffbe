//! The cores and memory that this process may use, read once.

use std::sync::LazyLock;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// Cores in the affinity mask, or fewer under a CPU quota.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// The machine's memory, or the cgroup's if that is less.
pub fn memory_bytes() -> usize {
    /// Assumed where the system does not tell.
    const MODEST: u64 = 2 << 30;
    static BYTES: LazyLock<u64> = LazyLock::new(|| read_memory_bytes().unwrap_or(MODEST));
    usize::try_from(*BYTES).unwrap_or(usize::MAX)
}

fn read_memory_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let machine = Some(system.total_memory()).filter(|bytes| *bytes > 0)?;
    Some(cgroup_bytes(&mut system).map_or(machine, |cgroup| cgroup.min(machine)))
}

fn cgroup_bytes(system: &mut System) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let only_identity = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, only_identity);
    Some(system.process(pid)?.cgroup_limits()?.total_memory)
}
