//! Which cores the process may use, by NUMA node, and where workers go among them.

use std::fs::File;
use std::path::Path;

/// The allowed cores of each NUMA node that has any. A value, so that tests can describe any machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    nodes: Vec<Vec<usize>>,
}

/// Where one worker runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Seat {
    pub node: usize,
    pub core: Option<usize>,
}

impl Topology {
    /// Takes the core numbers of each node.
    pub fn new(mut nodes: Vec<Vec<usize>>) -> Self {
        nodes.retain(|cores| !cores.is_empty());
        nodes.resize(nodes.len().max(1), Vec::new());
        Self { nodes }
    }

    /// Reads the affinity mask and sysfs. Without sysfs, all cores form one node.
    pub fn detect() -> Self {
        let allowed = core_affinity::get_core_ids().unwrap_or_default();
        Self::read(Path::new("/sys/devices/system/node"), allowed.iter().map(|core| core.id))
    }

    fn read(folder: &Path, allowed: impl Iterator<Item = usize>) -> Self {
        let list = |file: &str| parse_list(&std::fs::read_to_string(folder.join(file)).unwrap_or_default());
        let all: Vec<_> = list("online").iter().map(|node| list(&format!("node{node}/cpulist"))).collect();
        let mut nodes = vec![Vec::new(); all.len().max(1)];
        for core in allowed {
            nodes[all.iter().position(|cores| cores.contains(&core)).unwrap_or(0)].push(core);
        }
        Self::new(nodes)
    }

    pub(super) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Deals workers to the nodes in turn. They are pinned only when there is one for each core: with fewer, as
    /// under a CPU quota, every process would choose the same cores, and only the system knows which are free.
    pub(super) fn seats(&self, workers: usize, pin: bool) -> Vec<Seat> {
        let widest = self.nodes.iter().map(Vec::len).max().unwrap_or(0);
        let at_rank = |rank| self.nodes.iter().enumerate().filter_map(move |(node, all)| Some((node, *all.get(rank)?)));
        let cores: Vec<(usize, usize)> = (0..widest).flat_map(at_rank).collect();
        let pin = pin && workers == cores.len();
        let seats = cores.iter().cycle().map(|&(node, core)| Seat { node, core: pin.then_some(core) });
        seats.chain(std::iter::repeat(Seat { node: 0, core: None })).take(workers).collect()
    }
}

/// Of all engines on the machine whose cores begin with `core`, one at a time has this. If several were pinned, their
/// busy workers could queue for one core while the next one idled. It is an advisory lock on the kernel's folder for
/// that core, so nothing is written, and it ends with its process.
pub(super) fn right_to_pin(core: usize) -> Option<File> {
    sole_holder(Path::new(&format!("/sys/devices/system/cpu/cpu{core}")))
}

fn sole_holder(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|file| file.try_lock().is_ok())
}

/// Reads the kernel's list format, such as "0-3,8".
fn parse_list(text: &str) -> Vec<usize> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_nodes_within_the_affinity_mask() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("online"), "0-1,4\n").unwrap();
        for (node, cores) in [("node0", "0-1,6\n"), ("node1", "2-3\n"), ("node4", "4-5\n")] {
            std::fs::create_dir(folder.path().join(node)).unwrap();
            std::fs::write(folder.path().join(node).join("cpulist"), cores).unwrap();
        }
        assert_eq!(Topology::read(folder.path(), [1, 4, 5, 6].into_iter()).nodes, [[1, 6], [4, 5]]);
        assert_eq!(Topology::read(&folder.path().join("absent"), 0..2).nodes, [[0, 1]]);
    }

    #[test]
    fn one_engine_at_a_time_may_pin() {
        let folder = tempfile::tempdir().unwrap();
        let first = sole_holder(folder.path()).unwrap();
        assert!(sole_holder(folder.path()).is_none());
        first.unlock().unwrap();
        assert!(sole_holder(folder.path()).is_some());
    }

    #[test]
    fn pins_only_one_worker_to_each_core() {
        let topology = Topology::new(vec![vec![0, 1], vec![8, 9]]);
        let seats = |workers, pin| topology.seats(workers, pin).iter().map(|it| (it.node, it.core)).collect::<Vec<_>>();
        assert_eq!(seats(4, true), [(0, Some(0)), (1, Some(8)), (0, Some(1)), (1, Some(9))]);
        assert_eq!(seats(2, true), [(0, None), (1, None)]);
        assert!(seats(4, false).iter().chain(&seats(5, true)).all(|(_, core)| core.is_none()));
        assert_eq!(Topology::new(Vec::new()).seats(3, true).len(), 3);
    }
}
