//! How many rows one task sorts.

use crate::runtime::Context;

/// Their words fill a quarter of a megabyte, which leaves room in the second-level cache for the keys.
const CACHED_ROWS: usize = 32 << 10;
/// Fewer are not worth a pass through the shuffle.
const LEAST_ROWS: usize = 8 << 10;
/// With more partitions than this, the blocks of a page are too small.
const MOST_PARTITIONS: usize = 1 << 10;
/// How many times the wanted size a piece may have before it is cut again.
const SLACK: usize = 6;
/// All workers' pieces together may take this share of the memory limit.
const MEMORY_SHARE: usize = 4;
/// What sorting needs for each row besides its values.
const WORK_BYTES: usize = 48;

#[derive(Clone, Copy, Debug)]
pub struct Sizing {
    wanted_rows: usize,
    most_rows: usize,
    most_bytes: usize,
}

impl Sizing {
    /// For an input of this many rows.
    pub fn new(rows: usize, context: &Context) -> Self {
        let most_bytes = context.memory.share() / MEMORY_SHARE / context.workers();
        if context.settings.force_split || context.settings.force_spill {
            let wanted_rows = (rows / 12).clamp(2, CACHED_ROWS);
            return Self { wanted_rows, most_rows: wanted_rows * 3 / 2, most_bytes };
        }
        let shared_out = rows / (context.workers() * SLACK * 2);
        let wanted_rows = shared_out.clamp(LEAST_ROWS, CACHED_ROWS).max(shared_out.min(rows / MOST_PARTITIONS));
        Self { wanted_rows, most_rows: wanted_rows * SLACK, most_bytes }
    }

    /// The memory that sorting rows takes: they are held as stored, joined, and in order.
    pub fn bytes_needed(rows: usize, bytes: usize) -> usize {
        bytes * 3 + rows * WORK_BYTES
    }

    /// Whether one task can take these rows.
    pub fn fits(self, rows: usize, bytes: usize) -> bool {
        rows <= 1 || (rows <= self.most_rows && Self::bytes_needed(rows, bytes) <= self.most_bytes)
    }

    /// How many pieces these rows should make.
    pub fn pieces(self, rows: usize, bytes: usize) -> usize {
        rows.div_ceil(self.wanted_rows).max((2 * Self::bytes_needed(rows, bytes)).div_ceil(self.most_bytes.max(1)))
    }

    /// How many pieces to make of these rows in one pass.
    pub fn partitions(self, rows: usize, bytes: usize) -> usize {
        self.pieces(rows, bytes).clamp(1, MOST_PARTITIONS)
    }
}
