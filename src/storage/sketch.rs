//! Counts the distinct values of a column from their hashes, with a HyperLogLog sketch.

use super::ColumnStatistics;
use crate::shuffle::ColumnSummary;
use crate::vector::Scalar;

/// 4,096 registers count to about 2%.
const REGISTER_BITS: u32 = 12;

#[derive(Clone, Debug)]
pub struct DistinctSketch(Box<[u8; Self::BYTES]>);

impl Default for DistinctSketch {
    fn default() -> Self {
        Self(Box::new([0; Self::BYTES]))
    }
}

impl DistinctSketch {
    pub const BYTES: usize = 1 << REGISTER_BITS;

    pub fn add(&mut self, hashes: &[u64]) {
        for hash in hashes {
            let (register, rank) =
                (&mut self.0[(hash >> (64 - REGISTER_BITS)) as usize], hash.trailing_zeros() as u8 + 1);
            // Seldom true, so a common value does not wait for its own last store.
            if rank > *register {
                *register = rank;
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0.iter()).for_each(|(own, theirs)| *own = (*theirs).max(*own));
    }

    fn count(&self) -> f64 {
        let (registers, empty) = (Self::BYTES as f64, self.0.iter().filter(|&&register| register == 0).count() as f64);
        let harmonic: f64 = self.0.iter().map(|&register| 1.0 / (1u64 << register.min(62)) as i64 as f64).sum();
        let estimate = 0.7213 * registers * registers / harmonic;
        // While many registers are empty, their number is the better guide.
        if estimate < 2.5 * registers && empty > 0.0 { registers * (registers / empty).ln() } else { estimate }
    }
}

impl ColumnStatistics {
    /// From a pass over all of a column's rows, NULLs too.
    pub(super) fn counted(summary: ColumnSummary, sketch: &DistinctSketch, value_bytes: f64) -> Self {
        Self {
            bounds: summary.bounds.map(|(least, greatest)| (Scalar::Int(least), Scalar::Int(greatest))),
            distinct: Some(sketch.count().round() - f64::from(summary.nulls > 0)),
            nulls: Some(summary.nulls as f64),
            value_bytes,
        }
    }
}
