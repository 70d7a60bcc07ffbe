//! Typed expressions, their evaluation, functions and runtime filters.

mod arithmetic;
mod call;
mod compare;
mod evaluate;
mod function;
mod in_list;
mod runtime_filter;
mod tree;
mod truth;

pub use call::{AggregateCall, AggregateFunction, Frame, FrameBound, FrameUnit, SortKey, WindowCall, WindowFunction};
pub use compare::same_values;
pub use evaluate::evaluate_all;
pub use function::{Function, Kernel};
pub use runtime_filter::RuntimeFilter;
pub use tree::{ArithmeticOp, ColumnId, CompareOp, Expr, Op};
