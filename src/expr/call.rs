//! Calls that work on many rows: aggregates and window functions, and the orderings that they use.

use super::Expr;
use crate::vector::DataType;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

/// The aggregates that operators compute. The binder spells the others in terms of these: `avg` as a sum over a
/// count, `bool_and` as a minimum, and FILTER as a CASE around the argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AggregateFunction {
    /// The rows whose argument is not NULL, or all rows if there is no argument.
    Count,
    /// Of integers, decimals or floats. An exact sum outside the range of the call's type is an overflow.
    Sum,
    Min,
    Max,
    /// Any one value that is not NULL.
    AnyValue,
    /// Of one or two doubles, over the rows where none is NULL.
    Statistic(Statistic),
    /// Of doubles.
    Product,
    BitAnd,
    BitOr,
    BitXor,
    /// Arguments: the value, and whether the row counts. The value of the first such row in the call's order.
    First,
    Last,
    Quantile(Quantiles),
    /// The most common value that is not NULL.
    Mode,
    /// Arguments: the value, and whether the row counts.
    List,
    /// Arguments: the text, and a constant separator.
    StringAgg,
}

impl AggregateFunction {
    /// Whether it has no state of bounded size, and so needs all of a group's rows.
    pub fn is_holistic(&self) -> bool {
        matches!(self, Self::Quantile(_) | Self::Mode | Self::List | Self::StringAgg)
    }
}

/// What is made of the squares about the mean of one variable, or of the products about the means of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    /// Variance or covariance.
    Population,
    Sample,
    Sum,
    Correlation,
    /// Of the line that predicts the first variable from the second.
    Slope,
    Intercept,
    Determination,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Quantiles {
    /// The bits of doubles from 0 to 1.
    pub fractions: Vec<u64>,
    /// Whether a quantile may lie between two values.
    pub continuous: bool,
    pub descending: bool,
    pub as_list: bool,
}

impl std::fmt::Debug for Quantiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.fractions.iter().map(|&bits| f64::from_bits(bits))).finish()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    pub args: Vec<Expr>,
    /// The planner turns this into a second aggregation, so operators never see it.
    pub distinct: bool,
    pub order: Vec<SortKey>,
    pub ty: DataType,
}

impl AggregateCall {
    pub fn new(function: AggregateFunction, args: Vec<Expr>, ty: DataType) -> Self {
        Self { function, args, distinct: false, order: Vec::new(), ty }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.args.iter().chain(self.order.iter().map(|key| &key.expr))
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.args.iter_mut().chain(self.order.iter_mut().map(|key| &mut key.expr))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// Argument: the number of buckets.
    Ntile,
    /// Arguments: the value, the offset and the default.
    Lag,
    Lead,
    FirstValue,
    LastValue,
    /// Arguments: the value and its position, from 1.
    NthValue,
    Aggregate(AggregateFunction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameUnit {
    Rows,
    Range,
    Groups,
}

/// In ROWS and GROUPS frames the expression is a count. In a RANGE frame it is the bounding value itself: the sort
/// key with the distance already added or taken away.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FrameBound {
    Unbounded,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub args: Vec<Expr>,
    /// The order in which an aggregate takes the rows of a frame.
    pub order: Vec<SortKey>,
    pub frame: Frame,
    pub distinct: bool,
    pub ignore_nulls: bool,
    pub ty: DataType,
}

impl WindowCall {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let bounds = [&self.frame.start, &self.frame.end].into_iter().filter_map(|bound| match bound {
            FrameBound::Preceding(expr) | FrameBound::Following(expr) => Some(expr),
            _ => None,
        });
        self.args.iter().chain(self.order.iter().map(|key| &key.expr)).chain(bounds)
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let bounds = [&mut self.frame.start, &mut self.frame.end].into_iter().filter_map(|bound| match bound {
            FrameBound::Preceding(expr) | FrameBound::Following(expr) => Some(expr),
            _ => None,
        });
        self.args.iter_mut().chain(self.order.iter_mut().map(|key| &mut key.expr)).chain(bounds)
    }
}
