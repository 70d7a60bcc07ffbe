//! The limits on the size of a statement, which keep its time and its stack in bounds.

use crate::error::{Error, Result, error};

pub const MAX_STATEMENT_BYTES: usize = 32 << 20;

/// How deep expressions, subqueries, views and joins may nest. Chains of AND, OR and UNION count as one level.
pub const MAX_DEPTH: usize = 1000;

/// How many expression nodes a statement may grow to when aliases, views and the like are written out.
pub const MAX_NODES: usize = 4_000_000;

/// How many columns a select list, and so a result or a loaded table, may have.
const MAX_COLUMNS: usize = 100_000;

pub const MAX_GROUPING_SETS: usize = 4096;

pub fn too_deep() -> Error {
    error!(Sql, "the statement nests expressions, subqueries, views or joins more than {MAX_DEPTH} deep")
}

pub fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
}

pub fn check_columns(count: usize) -> Result<()> {
    if count > MAX_COLUMNS { Err(error!(Sql, "a query cannot have more than {MAX_COLUMNS} columns")) } else { Ok(()) }
}

/// Runs `work` with stack enough for one level of the binder, and to walk or drop a tree of `depth` small frames.
pub fn with_stack<T>(depth: usize, work: impl FnOnce() -> T) -> T {
    const LEVEL_BYTES: usize = 1 << 20;
    const FRAME_BYTES: usize = 256;
    let needed = LEVEL_BYTES + depth * FRAME_BYTES;
    stacker::maybe_grow(needed, needed + 16 * LEVEL_BYTES, work)
}
