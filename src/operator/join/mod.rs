//! Joins of every kind, built from either side.
//!
//! The build side's rows are laid out so that all candidates for a probe row are neighbours. An index turns probe
//! rows into such ranges, the pairs in them are checked a batch at a time, and rows that count alone (unmatched, or
//! merely matched) follow from match marks. Only the index differs between hash, sort-merge and range joins.

mod directory;
mod index;
mod key_filter;
mod kind;
mod marks;
mod partition;
mod probe;
mod scatter;
mod sorted;
mod spec;
mod table;

pub use key_filter::key_filter;
pub use kind::{JoinKind, Side};
pub use partition::PartitionJoin;
pub use probe::Probe;
pub use spec::{Inequality, JoinSpec, KeyPair, Method};
pub use table::JoinTable;
