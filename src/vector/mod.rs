//! Types, vectors, batches, hashing and SIMD kernels.
//!
//! Every SQL type is held in one of few physical forms ([`Values`]), so a kernel is written once per form. The
//! width of an integer form may change from batch to batch; equal values compare and hash equally across widths.

mod arrow_text;
mod arrow_types;
mod batch;
mod column;
mod concat;
mod flat;
pub mod gather;
mod growing;
pub mod hash;
mod int;
mod interchange;
mod key_set;
pub mod mask;
mod morsel;
mod nested;
mod offsets;
#[cfg(test)]
pub mod samples;
mod scalar;
pub mod shared;
pub mod simd;
#[cfg(test)]
mod tests;
mod text;
mod types;

pub use batch::Batch;
pub use column::{Shape, Vector};
pub use flat::{Flat, Values};
pub use growing::{GrowingColumn, GrowingValues};
pub use int::{Int, Width, int_bounds};
pub(crate) use int::{with_ints, with_width};
pub use interchange::{ArrowDictionary, from_arrow, to_arrow};
pub use key_set::{Bloom, CACHED_BYTES, KeyBitmap, KeyBitmapBuilder};
pub use morsel::{BatchList, Morsel};
pub use nested::{Lists, Structs};
pub use offsets::offsets;
pub use scalar::{Scalar, float_order_key};
pub use text::{INLINE_BYTES, MAX_TEXT_BYTES, TextBuilder, Texts, View, copy_long};
pub use types::{DataType, Field, Interval, MAX_PRECISION, Physical};
