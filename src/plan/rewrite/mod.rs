//! Rewrites of a plan that has no dependent join. Each keeps the root's columns, and may add more.

pub(super) mod common;
pub(super) mod distinct;
pub(super) mod eager;
pub(super) mod flatten;
pub(super) mod fuse;
pub(super) mod limits;
pub(super) mod partial;
pub(super) mod prune;
pub(super) mod pushdown;
pub(super) mod rollup;
pub(super) mod shared;
mod transitive;
