//! One value in its physical form. Its logical type is known to whoever holds it.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// One value. Scalars of one type are ordered as SQL orders them, with NULL first.
#[derive(Clone, Debug)]
pub enum Scalar {
    Null,
    Int(i128),
    Float(f64),
    Bytes(Arc<[u8]>),
}

/// An integer that orders and equates doubles as SQL does: the zeros are equal, and every NaN is one value above
/// infinity.
#[inline(always)]
pub fn float_order_key(value: f64) -> i64 {
    let bits = if value.is_nan() { f64::NAN.to_bits() & i64::MAX as u64 } else { (value + 0.0).to_bits() } as i64;
    bits ^ ((bits >> 63) & i64::MAX)
}

impl Scalar {
    pub fn text(text: &str) -> Self {
        Self::Bytes(text.as_bytes().into())
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_int(&self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(*value),
            _ => None,
        }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        std::str::from_utf8(self.as_bytes()?).ok()
    }

    fn order_key(&self) -> (u8, i128, &[u8]) {
        match self {
            Self::Null => (0, 0, &[]),
            Self::Int(value) => (1, *value, &[]),
            Self::Float(value) => (2, float_order_key(*value).into(), &[]),
            Self::Bytes(bytes) => (3, 0, bytes),
        }
    }
}

impl Ord for Scalar {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order_key().cmp(&other.order_key())
    }
}

impl PartialOrd for Scalar {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.order_key() == other.order_key()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.order_key().hash(state);
    }
}
