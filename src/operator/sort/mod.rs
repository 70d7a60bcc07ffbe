//! Sorting.
//!
//! Stored rows are cut by sampled splitters into ranges that fit the cache. Each range is sorted alone, so the ranges
//! in turn are the result and nothing is merged. Windows and holistic aggregates are built from the same parts.

mod in_cache;
mod key;
mod normal;
mod output;
mod ranges;
mod sample;
mod sizing;
mod splitters;
mod top;

pub use in_cache::sort_rows;
pub use key::{Key, KeyColumn, key_columns};
pub use output::sorted_morsels;
pub use ranges::{RangeSort, Stretch};
pub use sample::Sampler;
pub use sizing::Sizing;
pub use top::TopN;
