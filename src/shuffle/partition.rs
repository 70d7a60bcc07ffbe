//! Turns hashes into partition numbers.
//!
//! Partitions use the top bits of a hash. Hash tables use the bits below 48, so they stay evenly filled.

use crate::vector::hash::mix;
use crate::vector::simd::{self, simd};

pub const MAX_PARTITIONS: usize = 1 << 16;

/// The partition of each hash, among any number of them. Each `depth` deals the same hashes anew, for a partition
/// that has to be partitioned again.
pub fn partition_ids(hashes: &[u64], partitions: usize, depth: u32) -> Vec<u16> {
    assert!((1..=MAX_PARTITIONS).contains(&partitions));
    let scale = move |hash: u64| (((hash >> 32) * partitions as u64) >> 32) as u16;
    match depth {
        0 => simd!(simd::collect(hashes.iter().map(|&hash| scale(hash)))),
        _ => simd!(simd::collect(hashes.iter().map(|&hash| scale(mix(hash.wrapping_add(depth.into())))))),
    }
}
