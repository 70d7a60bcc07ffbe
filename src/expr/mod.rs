//! Typed expressions, their evaluation, functions and runtime filters.

mod arithmetic;
mod bind;
pub mod calendar;
mod call;
pub mod cast;
mod coerce;
mod compare;
mod display;
mod divide;
mod evaluate;
mod function;
mod functions;
mod in_list;
mod rows;
mod runtime_filter;
#[cfg(test)]
mod tests;
mod tree;
mod truth;
mod user_function;

pub use bind::{bind_case, bind_comparison, bind_in_list};
pub use calendar::Zone;
pub use call::{
    AggregateCall, AggregateFunction, Frame, FrameBound, FrameUnit, Quantiles, SortKey, Statistic, WindowCall,
    WindowFunction,
};
pub use cast::{cast, format_scalar, format_vector, try_cast};
pub use coerce::{common_type, number_literal, unify};
pub use compare::same_values;
pub use evaluate::evaluate_all;
pub use function::Function;
pub use functions::{
    LAMBDA_FUNCTIONS, REDUCE_FUNCTIONS, bind_function, bind_lambda, bind_reduce, bind_struct, cast_to_json,
    function_names, grouping_key, is_own_key, json_for_cast,
};
pub use runtime_filter::RuntimeFilter;
pub use tree::{ArithmeticOp, ColumnId, CompareOp, Expr, Op};
pub use user_function::{ArrowKernel, UserFunction};
