//! Sources, operators and sinks: joins, aggregates, sorts and windows. None knows who schedules it.

pub mod aggregate;
pub mod join;
mod row_wise;
pub mod sort;
pub mod window;

use std::ops::Range;

pub use join::{JoinKind, Side};
pub use row_wise::{Expand, Filter, Project, Unnest};

use crate::error::Result;
use crate::runtime::Ticket;
use crate::shuffle::Sequence;
use crate::vector::{Batch, Morsel};

/// A step in the middle of a pipeline. All workers share it.
pub trait Operator: Send + Sync {
    fn apply(&self, batch: Batch) -> Result<Output>;
}

pub enum Output {
    Batch(Batch),
    /// Any number of batches. They are made one at a time, and the rest can be given to an idle worker.
    Morsel(Box<dyn Morsel>),
}

/// The end of a pipeline. All workers share it.
pub trait Sink: Send + Sync {
    fn push(&self, batch: Batch, sequence: Sequence) -> Result<()>;

    /// Asked before each step of the task that feeds `lane`.
    fn appetite(&self, _lane: u64) -> Appetite {
        Appetite::More
    }

    /// Says that nothing more will come in the first of these lanes, and nothing at all in the others.
    fn close(&self, _lanes: Range<u64>) {}
}

pub enum Appetite {
    More,
    /// Not until the ticket is due.
    Later(Ticket),
    /// The rest of this lane is not needed.
    Enough,
}

impl<F: Fn(Batch, Sequence) -> Result<()> + Send + Sync> Sink for F {
    fn push(&self, batch: Batch, sequence: Sequence) -> Result<()> {
        self(batch, sequence)
    }
}
