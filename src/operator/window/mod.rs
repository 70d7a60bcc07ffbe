//! Window functions.
//!
//! Rows are dealt by their partition keys. One task sorts many small partitions together and evaluates them in the
//! same loops. A hot partition is a chain of ranges of its order, each evaluated by a task of its own, which reads
//! what it needs of the others from their summaries, or by sorting those in which its frames start or end.

mod aggregate;
mod chain;
mod cursor;
mod fold;
mod frames;
mod holistic;
mod output;
mod ranking;
mod sorted;
mod top;
mod values;

pub use chain::Chain;
pub use output::morsels;
pub use top::TopPerGroup;

use crate::expr::{AggregateCall, Expr, FrameBound, FrameUnit, WindowCall, WindowFunction};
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
    /// Whether every row's frame is its whole partition.
    fn spans_partition(&self, call: &WindowCall) -> bool {
        let all_are_peers = self.order.is_empty() && call.frame.unit != FrameUnit::Rows;
        let reaches_end = |bound: &FrameBound| match bound {
            FrameBound::Unbounded => true,
            FrameBound::CurrentRow => all_are_peers,
            _ => false,
        };
        reaches_end(&call.frame.start) && reaches_end(&call.frame.end)
    }

    /// Whether a call can be evaluated range by range, given that the bounds of a RANGE frame rise with the key.
    pub fn can_cut(&self, call: &WindowCall) -> bool {
        use crate::expr::AggregateFunction::{List, StringAgg};
        let is_constant = |expr: &Expr| expr.as_literal().is_some();
        let steady_frame = call.frame.unit == FrameUnit::Range || distances(call).all(is_constant);
        match &call.function {
            WindowFunction::Lag | WindowFunction::Lead | WindowFunction::NthValue => {
                steady_frame && is_constant(&call.args[1])
            }
            WindowFunction::Aggregate(List | StringAgg) if !self.order.is_empty() => false,
            _ if needs_all_rows(call) => self.spans_partition(call),
            _ => steady_frame,
        }
    }
}

/// The expressions of a frame's bounds.
pub fn distances(call: &WindowCall) -> impl Iterator<Item = &Expr> {
    call.exprs().skip(call.args.len() + call.order.len())
}

/// Whether a call is an aggregate that cannot be put together from the states of parts.
fn needs_all_rows(call: &WindowCall) -> bool {
    matches!(&call.function, WindowFunction::Aggregate(function) if call.distinct || function.is_holistic())
}

fn as_aggregate(call: &WindowCall) -> Option<AggregateCall> {
    let WindowCall { function: WindowFunction::Aggregate(function), args, order, distinct, ty, .. } = call.clone()
    else {
        return None;
    };
    Some(AggregateCall { function, args, distinct, order, ty })
}
