//! Packs small neighbouring partitions into one task.

use std::ops::Range;

use crate::settings::Settings;

/// The size to pack up to.
pub fn target(total_bytes: u64, workers: usize, settings: &Settings) -> u64 {
    let tasks = settings.min_partitions.unwrap_or(if settings.parallelism_first { workers } else { 1 });
    total_bytes.div_ceil(tasks as u64).min(settings.advisory_partition_size).max(settings.min_partition_size)
}

/// Packs the partitions of `among`. A range with no bytes is left out.
pub fn pack(sizes: &[u64], among: Range<usize>, target: u64, least: u64) -> Vec<Range<usize>> {
    let mut packed: Vec<(Range<usize>, u64)> = Vec::new();
    let (mut start, mut bytes) = (among.start, 0);
    // The end acts as a partition too large to take anything in.
    let ends = among.clone().map(|index| (index, Some(sizes[index]))).chain([(among.end, None)]);
    for (index, size) in ends {
        let is_full = size.is_none_or(|size| index > start && bytes + size > target);
        let previous =
            packed.last_mut().filter(|(_, previous)| bytes < least && size.is_none_or(|size| *previous < size));
        match previous {
            Some((range, previous)) if is_full => (range.end, *previous) = (index, *previous + bytes),
            _ if is_full && (bytes >= least || size.is_none()) => {
                packed.extend((bytes > 0).then_some((start..index, bytes)))
            }
            _ => {
                bytes += size.unwrap_or(0);
                continue;
            }
        }
        (start, bytes) = (index, size.unwrap_or(0));
    }
    packed.into_iter().map(|(range, _)| range).collect()
}

/// Packs all partitions but those that stand `apart`, after each of which packing starts again.
pub fn pack_around(sizes: &[u64], apart: impl Fn(usize) -> bool, target: u64, least: u64) -> Vec<Range<usize>> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    for end in (0..=sizes.len()).filter(|&index| index == sizes.len() || apart(index)) {
        ranges.extend(pack(sizes, start..end, target, least));
        start = end + 1;
    }
    ranges
}
