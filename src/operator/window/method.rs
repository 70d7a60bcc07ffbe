//! How each call is evaluated when its partition is cut into pieces.

use super::{WindowSpec, distances};
use crate::expr::{AggregateFunction, Expr, FrameBound, FrameUnit, WindowCall, WindowFunction};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// From the piece itself, the pieces in which its frames start or end, and summaries of those between.
    Carried,
    /// Every row has the same result, which all workers compute first.
    Once,
    /// As `Carried`, over only the first or last row that has each value.
    OnePerValue,
    /// From the rows at the edges of its frames, and an index by value of all the others.
    Indexed,
    /// From all the rows that its frames reach, which are read into memory.
    Gathered,
}

impl WindowSpec {
    /// `None` if the call needs its whole partition in one place. The bounds of a RANGE frame must rise with the key.
    pub fn method(&self, call: &WindowCall) -> Option<Method> {
        use WindowFunction::{Aggregate, Lag, Lead, NthValue};
        let is_constant = |expr: &Expr| expr.as_literal().is_some();
        let is_steady = call.frame.unit == FrameUnit::Range || distances(call).all(is_constant);
        let is_bounded = ![&call.frame.start, &call.frame.end].contains(&&FrameBound::Unbounded);
        match &call.function {
            // Even finding the rows would go to and fro between pieces.
            _ if !is_steady && call.frame.unit == FrameUnit::Groups => None,
            Lag | Lead | NthValue if !is_constant(&call.args[1]) => (!call.ignore_nulls).then_some(Method::Gathered),
            Aggregate(_) if !is_steady => is_bounded.then_some(Method::Gathered),
            Aggregate(function) if call.distinct || function.is_holistic() => match function {
                _ if self.spans_partition(call) => Some(Method::Once),
                _ if is_bounded => Some(Method::Gathered),
                AggregateFunction::Quantile(_) if !call.distinct => Some(Method::Indexed),
                _ => (!function.is_holistic() && passes_over_nulls(function)).then_some(Method::OnePerValue),
            },
            _ if is_steady => Some(Method::Carried),
            _ => (!call.ignore_nulls).then_some(Method::Gathered),
        }
    }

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
}

/// Whether a row can be hidden from the function by making its first argument NULL.
pub fn passes_over_nulls(function: &AggregateFunction) -> bool {
    !matches!(function, AggregateFunction::First | AggregateFunction::Last | AggregateFunction::List)
}
