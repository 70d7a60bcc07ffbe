//! Filters that one part of a running query hands to the scans of another: the keys of a join's build side, or the
//! bound of a top-N.
//!
//! Invariant: a filter may admit too much, but never turns away a value that is needed.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use parking_lot::RwLock;

use super::{CompareOp, compare};
use crate::vector::{Bloom, KeyBitmap, Scalar, Vector, hash, mask};

/// What is known of the values that are needed.
pub enum RuntimeFilter {
    /// Exactly these integers.
    Keys(Arc<KeyBitmap>),
    /// Values with these hashes, and within these bounds.
    Hashes { bloom: Bloom, bounds: Option<(Scalar, Scalar)> },
    /// NULLs, and values that stand in relation `op` to a bound that tightens as the query runs.
    Bound { op: CompareOp, bound: RwLock<Option<Scalar>> },
}

impl RuntimeFilter {
    /// The rows that may be needed.
    pub fn admits(&self, values: &Vector) -> BooleanBuffer {
        let values = values.simple();
        let entries = values.entries();
        let admitted = match self {
            Self::Keys(keys) => keys.contains(&entries.values),
            Self::Hashes { bloom, .. } => {
                bloom.contains(&hash::hash_rows(&[Vector::shared(entries.clone())], entries.len()))
            }
            Self::Bound { op, bound } => {
                let Some(bound) = bound.read().clone() else { return mask::filled(true, values.len()) };
                let bound = Vector::constant(&bound, values.physical(), values.len());
                return !&compare::apply(op.negated(), &values, &bound).into_matches();
            }
        };
        values.spread(&entries.nulls.as_ref().map_or(admitted.clone(), |valid| &admitted & valid.inner()))
    }

    /// Whether any value from `least` to `greatest` may be needed.
    pub fn admits_range(&self, least: &Scalar, greatest: &Scalar) -> bool {
        match (self, least, greatest) {
            (Self::Keys(keys), Scalar::Int(least), Scalar::Int(greatest)) => keys.has_any_between(*least, *greatest),
            (Self::Hashes { bounds: Some((low, high)), .. }, ..) => low <= greatest && least <= high,
            (Self::Bound { op, bound }, ..) => bound.read().as_ref().is_none_or(|bound| match op {
                CompareOp::Le => least <= bound,
                CompareOp::Ge => greatest >= bound,
                _ => true,
            }),
            _ => true,
        }
    }

    /// Whether NULL may be needed.
    pub fn admits_null(&self) -> bool {
        self.tightens()
    }

    /// Whether the filter may turn away later what it admits now.
    pub fn tightens(&self) -> bool {
        matches!(self, Self::Bound { .. })
    }
}

impl fmt::Debug for RuntimeFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Keys(_) => "key_bitmap",
            Self::Hashes { .. } => "bloom_filter",
            Self::Bound { .. } => "top_n_bound",
        })
    }
}

impl PartialEq for RuntimeFilter {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for RuntimeFilter {}

impl Hash for RuntimeFilter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}
