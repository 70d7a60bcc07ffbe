//! The cores and memory that this process may use, read once.

use std::sync::LazyLock;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// Cores in the affinity mask, or fewer under a CPU quota.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

pub fn default_memory_limit() -> usize {
    limit_within(memory_bytes())
}

/// 80% of `bytes`, or less if that leaves no room for what lies outside the pool: a tenth of the limit and 64 MiB.
fn limit_within(bytes: usize) -> usize {
    let with_room = bytes.saturating_sub(64 << 20) / 11 * 10;
    with_room.clamp(bytes / 4, bytes / 5 * 4) >> 20 << 20
}

/// The machine's memory, or the cgroup's if that is less.
fn memory_bytes() -> usize {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_machine_keeps_room_for_the_program() {
        assert_eq!([64, 200, 1000].map(|mebibytes| limit_within(mebibytes << 20) >> 20), [16, 123, 800]);
    }
}
