//! Which partitions are skewed, and how to cut them into slices of map tasks.

use std::ops::Range;

use crate::operator::{JoinKind, Side};
use crate::settings::Settings;

/// Two neighbouring slices are fused if together they are under this many targets.
const FUSED_TARGETS: f64 = 1.2;
/// A slice of a join under this share of the target is fused with its neighbour.
pub const SMALL_SLICE_FACTOR: f64 = 0.2;

/// The test and the target of one side of a join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SkewTest {
    pub median: u64,
    /// A partition larger than this is skewed.
    pub limit: u64,
    pub target: u64,
}

impl SkewTest {
    pub fn new(partitions: &[u64], settings: &Settings) -> Self {
        let mut sorted = partitions.to_vec();
        sorted.sort_unstable();
        let median = sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]).max(1);
        let limit = settings.skew_threshold.max((median as f64 * settings.skew_factor) as u64);
        let ordinary = &sorted[..sorted.partition_point(|&size| size <= limit)];
        let mean = ordinary.iter().sum::<u64>().checked_div(ordinary.len() as u64).unwrap_or(0);
        Self { median, limit, target: settings.advisory_partition_size.max(mean) }
    }

    pub fn is_skewed(&self, size: u64) -> bool {
        size > self.limit
    }
}

/// Cuts one partition's blocks into ranges of about `target` bytes.
pub fn slices(blocks: &[u64], target: u64, small_factor: f64) -> Vec<Range<usize>> {
    let mut runs: Vec<(Range<usize>, u64)> = Vec::new();
    for (index, &size) in blocks.iter().enumerate() {
        match runs.last_mut() {
            Some((run, bytes)) if *bytes + size <= target => (run.end, *bytes) = (index + 1, *bytes + size),
            _ => runs.push((index..index + 1, size)),
        }
    }
    let share = |bytes: u64| bytes as f64 / target as f64;
    runs.dedup_by(|(run, bytes), (slice, slice_bytes)| {
        let fuses = share(*bytes + *slice_bytes) < FUSED_TARGETS || share(*bytes.min(slice_bytes)) < small_factor;
        if fuses {
            (slice.end, *slice_bytes) = (run.end, *slice_bytes + *bytes);
        }
        fuses
    });
    runs.into_iter().map(|(slice, _)| slice).collect()
}

/// Whether Spark can split this side: each of the other side's rows would be met by every slice, so none of them may
/// count alone. Slices that share one table and its match marks have no such limit.
pub fn spark_can_split(kind: JoinKind, side: Side) -> bool {
    match kind {
        JoinKind::Inner => true,
        JoinKind::Left | JoinKind::Semi | JoinKind::Anti => side == Side::Left,
        JoinKind::Full | JoinKind::Mark => false,
    }
}
