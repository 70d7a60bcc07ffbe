//! Window functions.
//!
//! Rows are dealt by their partition keys. One task sorts many small partitions together and evaluates them in the
//! same loops. A hot partition is a chain of ranges of its order, each evaluated by a task of its own, which reads
//! what it needs of the others from their summaries, or by sorting those in which its frames start or end.

mod aggregate;
mod by_value;
mod chain;
mod cursor;
mod fold;
mod frames;
mod gathered;
mod holistic;
mod method;
mod output;
mod quantiles;
mod ranking;
mod sorted;
mod top;
mod values;

pub use chain::Chain;
pub use output::morsels;
pub use top::TopPerGroup;

use crate::expr::{AggregateCall, Expr, WindowCall, WindowFunction};
use crate::operator::sort::Key;

const OWNER: &str = "a window";

/// A window over stored rows. Its output is their first `width` columns, then the result of each call.
pub struct WindowSpec {
    pub width: usize,
    pub partition: Vec<usize>,
    pub order: Vec<Key>,
    /// Their expressions are constants, or columns by place.
    pub calls: Vec<WindowCall>,
    /// Rows of a greater rank may be left out.
    pub top: Option<usize>,
}

impl WindowSpec {
    /// The places of the partition keys that neither the order nor any call reads.
    pub fn only_partitioning(&self) -> impl Iterator<Item = usize> {
        let read = self.calls.iter().flat_map(WindowCall::exprs).flat_map(Expr::columns).map(|id| id.0 as usize);
        let read: Vec<_> = read.chain(self.order.iter().map(|key| key.place)).collect();
        self.partition.iter().copied().filter(move |place| !read.contains(place))
    }
}

/// The expressions of a frame's bounds.
pub fn distances(call: &WindowCall) -> impl Iterator<Item = &Expr> {
    call.exprs().skip(call.args.len() + call.order.len())
}

fn as_aggregate(call: &WindowCall) -> Option<AggregateCall> {
    let WindowCall { function: WindowFunction::Aggregate(function), args, order, distinct, ty, .. } = call.clone()
    else {
        return None;
    };
    Some(AggregateCall { function, args, distinct, order, ty })
}
