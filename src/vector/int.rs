//! The three integer widths, and the means to write one kernel for all of them.

use std::fmt::Debug;
use std::ops::{BitAnd, BitOr, BitXor, Shr};

use arrow::buffer::ScalarBuffer;
use arrow::datatypes::ArrowNativeType;

use super::Values;
use super::simd::simd;

/// The width in which a run of integers is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    W32,
    W64,
    W128,
}

impl Width {
    /// The narrowest width that holds every value from `least` to `greatest`.
    pub fn holding(least: i128, greatest: i128) -> Self {
        if i32::try_from(least).is_ok() && i32::try_from(greatest).is_ok() {
            Self::W32
        } else if i64::try_from(least).is_ok() && i64::try_from(greatest).is_ok() {
            Self::W64
        } else {
            Self::W128
        }
    }

    pub fn bytes(self) -> usize {
        4 << self as usize
    }
}

/// `i32`, `i64` or `i128`.
pub trait Int:
    ArrowNativeType
    + bytemuck::Pod
    + Ord
    + Debug
    + From<i32>
    + Into<i128>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shr<u32, Output = Self>
{
    const BITS: u32;
    const MIN: Self;
    const MAX: Self;

    /// Keeps the low bits, as `as` does.
    fn truncate(value: i128) -> Self;
    fn add_wrapping(self, other: Self) -> Self;
    fn sub_wrapping(self, other: Self) -> Self;
    fn mul_wrapping(self, other: Self) -> Self;
    fn wrap(values: ScalarBuffer<Self>) -> Values;
    /// The buffer of `values`, if they are held in this width.
    fn unwrap(values: &Values) -> Option<&ScalarBuffer<Self>>;

    /// Converts to another width, keeping the low bits.
    #[inline(always)]
    fn cast<T: Int>(self) -> T {
        T::truncate(self.into())
    }

    #[inline(always)]
    fn wide(self) -> i128 {
        self.into()
    }

    /// The value without its sign bits. The OR of many of these bounds them all; see [`Int::magnitude_bits`].
    #[inline(always)]
    fn magnitude(self) -> Self {
        self ^ (self >> (Self::BITS - 1))
    }

    /// The least `b` for which the value lies in `-2^b..2^b`.
    fn magnitude_bits(self) -> u32 {
        128 - self.magnitude().wide().leading_zeros()
    }
}

macro_rules! impl_int {
    ($native:ty, $variant:ident) => {
        impl Int for $native {
            const BITS: u32 = <$native>::BITS;
            const MIN: Self = <$native>::MIN;
            const MAX: Self = <$native>::MAX;

            #[inline(always)]
            fn truncate(value: i128) -> Self {
                value as Self
            }
            #[inline(always)]
            fn add_wrapping(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn sub_wrapping(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
            #[inline(always)]
            fn mul_wrapping(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
            fn wrap(values: ScalarBuffer<Self>) -> Values {
                Values::$variant(values)
            }
            fn unwrap(values: &Values) -> Option<&ScalarBuffer<Self>> {
                match values {
                    Values::$variant(buffer) => Some(buffer),
                    _ => None,
                }
            }
        }
    };
}
impl_int!(i32, I32);
impl_int!(i64, I64);
impl_int!(i128, I128);

/// `with_ints!(&values, ints => body)` runs `body` with `ints: &ScalarBuffer<impl Int>`. Other forms go to the arms
/// that follow, or are a bug of the caller's.
macro_rules! with_ints {
    ($values:expr, $ints:ident => $body:expr) => {
        $crate::vector::with_ints!($values, $ints => $body, _ => unreachable!("the values are not integers"))
    };
    ($values:expr, $ints:ident => $body:expr, $($arms:tt)+) => {
        match $values {
            $crate::vector::Values::I32($ints) => $body,
            $crate::vector::Values::I64($ints) => $body,
            $crate::vector::Values::I128($ints) => $body,
            $($arms)+
        }
    };
}
pub(crate) use with_ints;

/// `with_width!(width, T => body)` runs `body` with `T` naming the integer type of that width.
macro_rules! with_width {
    ($width:expr, $int:ident => $body:expr) => {
        match $width {
            $crate::vector::Width::W32 => {
                type $int = i32;
                $body
            }
            $crate::vector::Width::W64 => {
                type $int = i64;
                $body
            }
            $crate::vector::Width::W128 => {
                type $int = i128;
                $body
            }
        }
    };
}
pub(crate) use with_width;

/// The least and greatest of `values`, if there are any.
pub fn int_bounds<T: Int>(values: &[T]) -> Option<(i128, i128)> {
    let (least, greatest) = simd!({
        let (mut least, mut greatest) = (T::MAX, T::MIN);
        for &value in values {
            least = least.min(value);
            greatest = greatest.max(value);
        }
        (least, greatest)
    });
    (!values.is_empty()).then(|| (least.wide(), greatest.wide()))
}
