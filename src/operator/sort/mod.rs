//! Sorting.
//!
//! Stored rows are cut by sampled splitters into ranges that fit the cache. Each range is sorted alone, so the ranges
//! in turn are the result and nothing is merged. Windows and holistic aggregates are built from the same parts.

mod in_cache;
mod key;
mod keyed;
mod normal;
mod output;
mod ranges;
mod router;
mod sample;
mod sizing;
mod splitters;
mod top;
pub mod words;

pub use in_cache::sort_rows;
pub use key::{Key, KeyColumn, compare_rows, key_columns, run_starts};
pub use keyed::{HotGroup, KeyedWriter, Share};
pub use output::{Deferred, sorted_morsels};
pub use ranges::{RangeSort, Stretch, load};
pub use sample::{Sampler, owned};
pub use sizing::Sizing;
pub use top::TopN;
