//! Which strategy a join gets.

use crate::operator::Side;
use crate::plan::JoinHint;
use crate::settings::{JoinStrategy, Settings, SizeLimit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// One table that all workers share.
    Broadcast,
    ShuffledHash,
    SortMerge,
}

/// What is known of the side that would be built.
#[derive(Clone, Copy, Debug, Default)]
pub struct BuildSize {
    pub bytes: u64,
    /// Whether its table fits the memory that is free.
    pub fits: bool,
    /// Whether `bytes` was measured, not estimated.
    pub is_measured: bool,
    pub other_side_bytes: u64,
    pub partitions: usize,
    /// Known once the side has been partitioned: its largest partition, and the share of them that have rows.
    pub largest_partition: Option<u64>,
    pub fill: Option<f64>,
}

/// The side that a hint asks to be built.
pub fn hinted_side(hint: Option<JoinHint>) -> Option<Side> {
    match hint? {
        JoinHint::Broadcast(side) | JoinHint::ShuffleHash(side) => Some(side),
        JoinHint::Merge => None,
    }
}

/// Nothing, not even a hint, makes a broadcast of a table that does not fit.
pub fn choose(hint: Option<JoinHint>, size: BuildSize, settings: &Settings) -> Strategy {
    let asked = match (hint, settings.join_strategy) {
        (Some(JoinHint::Broadcast(_)), _) | (None, JoinStrategy::Broadcast) => Some(Strategy::Broadcast),
        (Some(JoinHint::Merge), _) | (None, JoinStrategy::SortMerge) => Some(Strategy::SortMerge),
        (Some(JoinHint::ShuffleHash(_)), _) | (None, JoinStrategy::ShuffledHash) => Some(Strategy::ShuffledHash),
        (None, JoinStrategy::Auto) => is_small(size, settings).then_some(Strategy::Broadcast),
    };
    match asked {
        Some(Strategy::Broadcast) if size.fits => Strategy::Broadcast,
        Some(Strategy::Broadcast) | None if prefers_hash(size, settings) => Strategy::ShuffledHash,
        Some(Strategy::Broadcast) | None => Strategy::SortMerge,
        Some(shuffled) => shuffled,
    }
}

fn is_small(size: BuildSize, settings: &Settings) -> bool {
    let limit =
        settings.adaptive_broadcast_threshold.filter(|_| size.is_measured).unwrap_or(settings.broadcast_threshold);
    let is_sparse = size.fill.is_some_and(|fill| 0.0 < fill && fill < settings.broadcast_min_fill);
    !is_sparse
        && match limit {
            SizeLimit::Auto => true,
            SizeLimit::Off => false,
            SizeLimit::Bytes(limit) => size.bytes <= limit,
        }
}

fn prefers_hash(size: BuildSize, settings: &Settings) -> bool {
    let local_limit = settings.shuffled_hash_threshold;
    let all_small =
        size.largest_partition.is_some_and(|largest| largest.max(settings.advisory_partition_size) <= local_limit);
    let is_much_smaller = match settings.broadcast_threshold {
        SizeLimit::Bytes(limit) => {
            size.bytes < limit.saturating_mul(size.partitions as u64)
                && size.bytes.saturating_mul(settings.shuffled_hash_factor) <= size.other_side_bytes
        }
        // Spark bounds the size because its hash join cannot spill. Ours can.
        SizeLimit::Auto | SizeLimit::Off => true,
    };
    all_small || (!settings.prefer_sort_merge && is_much_smaller)
}
