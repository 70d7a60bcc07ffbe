//! Hash aggregation.
//!
//! Each worker groups its rows in a table of its own, and flushes the groups' states into the shuffle whenever the
//! table outgrows the cache. Each partition is then merged alone. States are ordinary columns, so they are stored
//! and spilled as any rows are. Where the input is clustered by a key, most groups need no merging.

mod accumulator;
mod clustered;
mod combine;
mod direct;
mod extreme;
mod groups;
mod holistic;
mod merge;
mod moments;
mod partial;
mod pick;
pub mod quantile;
pub mod stored;
mod sum;
mod table;

pub use accumulator::{Groups, accumulator, seeded};
pub use clustered::WholeGroups;
pub use groups::GroupIds;
pub use holistic::of_groups;
pub use merge::MergeGroups;
pub use partial::{Partial, PartialAggregate};

use crate::expr::AggregateCall;
use crate::vector::Physical;

/// An aggregation over batches that hold the keys first.
pub struct AggregateSpec {
    pub keys: Vec<Physical>,
    /// Each call with the places in the batch of its [`AggregateCall::exprs`].
    pub calls: Vec<(AggregateCall, Vec<usize>)>,
}
