//! Decides from the range of each column whether any row of a part of a table can meet a filter.
//!
//! Invariant: when in doubt, the answer is yes.

use crate::expr::{ColumnId, CompareOp, Expr, Op};
use crate::shuffle::ColumnSummary;
use crate::vector::Scalar;

/// What a column may hold in some part of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueRange {
    /// No value lies outside these, in the order of [`Scalar`], where NaN is greatest. `None` if unknown.
    pub bounds: Option<(Scalar, Scalar)>,
    /// Some row may be NULL.
    pub has_nulls: bool,
    /// Some row may be other than NULL.
    pub has_values: bool,
}

impl ValueRange {
    /// The range of `rows` stored rows.
    pub fn of(summary: ColumnSummary, rows: usize) -> Self {
        let bounds = summary.bounds.map(|(least, greatest)| (Scalar::Int(least), Scalar::Int(greatest)));
        Self { bounds, has_nulls: summary.nulls > 0, has_values: summary.nulls < rows }
    }

    /// The range of a column that holds only `value`, which may be NULL.
    pub fn single(value: Scalar) -> Self {
        let has_values = !value.is_null();
        Self { bounds: has_values.then(|| (value.clone(), value)), has_nulls: !has_values, has_values }
    }
}

/// Whether `filter` can be true for a row whose columns lie in the given ranges.
pub fn may_match(filter: &Expr, range_of: impl Fn(ColumnId) -> Option<ValueRange>) -> bool {
    may_match_members(filter, range_of, |_, _| true)
}

/// As [`may_match`], also asking `may_hold` about single values within a column's range.
pub fn may_match_members(
    filter: &Expr,
    range_of: impl Fn(ColumnId) -> Option<ValueRange>,
    may_hold: impl Fn(ColumnId, &Scalar) -> bool,
) -> bool {
    Knowledge { range_of: &range_of, may_hold: &may_hold }.may_be(true, filter)
}

struct Knowledge<'a> {
    range_of: &'a dyn Fn(ColumnId) -> Option<ValueRange>,
    may_hold: &'a dyn Fn(ColumnId, &Scalar) -> bool,
}

impl Knowledge<'_> {
    fn range(&self, operand: &Expr) -> ValueRange {
        let known = match operand.as_literal() {
            Some(value) => Some(ValueRange::single(value.clone())),
            None => operand.as_stored_column().and_then(self.range_of),
        };
        known.unwrap_or(ValueRange { bounds: None, has_nulls: true, has_values: true })
    }

    /// Whether the condition can have this outcome. NULL is neither.
    fn may_be(&self, outcome: bool, condition: &Expr) -> bool {
        let args = &condition.args;
        match (&condition.op, outcome) {
            (Op::And, true) | (Op::Or, false) => args.iter().all(|term| self.may_be(outcome, term)),
            (Op::And, false) | (Op::Or, true) => args.iter().any(|term| self.may_be(outcome, term)),
            (Op::Not, _) => self.may_be(!outcome, &args[0]),
            (Op::IsNull, true) => self.range(&args[0]).has_nulls,
            (Op::IsNull, false) => self.range(&args[0]).has_values,
            (Op::Compare(op), _) => self.may_compare(if outcome { *op } else { op.negated() }, &args[0], &args[1]),
            (Op::InList(list), _) => self.may_be_listed(outcome, &args[0], list),
            (Op::RuntimeFilter(filter), true) => {
                let range = self.range(&args[0]);
                let admits_values = || range.bounds.is_none_or(|(low, high)| filter.admits_range(&low, &high));
                (range.has_nulls && filter.admits_null()) || (range.has_values && admits_values())
            }
            _ => {
                let (range, flag) = (self.range(condition), Scalar::Int(outcome.into()));
                range.has_values && range.bounds.is_none_or(|(low, high)| low <= flag && flag <= high)
            }
        }
    }

    fn may_equal(&self, operand: &Expr, value: Option<&Scalar>) -> bool {
        operand.as_stored_column().zip(value).is_none_or(|(column, value)| (self.may_hold)(column, value))
    }

    fn may_compare(&self, op: CompareOp, left: &Expr, right: &Expr) -> bool {
        let (a, b) = (self.range(left), self.range(right));
        let by_nulls = match op {
            CompareOp::Same => a.has_nulls && b.has_nulls,
            CompareOp::Distinct => (a.has_nulls && b.has_values) || (a.has_values && b.has_nulls),
            _ => false,
        };
        if by_nulls || !a.has_values || !b.has_values {
            return by_nulls;
        }
        let by_bounds = a.bounds.zip(b.bounds).is_none_or(|((a_low, a_high), (b_low, b_high))| match op {
            CompareOp::Eq | CompareOp::Same => a_low <= b_high && b_low <= a_high,
            CompareOp::Ne | CompareOp::Distinct => a_low < b_high || b_low < a_high,
            CompareOp::Lt => a_low < b_high,
            CompareOp::Le => a_low <= b_high,
            CompareOp::Gt => a_high > b_low,
            CompareOp::Ge => a_high >= b_low,
        });
        let by_members = || self.may_equal(left, right.as_literal()) && self.may_equal(right, left.as_literal());
        by_bounds && (!matches!(op, CompareOp::Eq | CompareOp::Same) || by_members())
    }

    fn may_be_listed(&self, outcome: bool, operand: &Expr, list: &[Scalar]) -> bool {
        let range = self.range(operand);
        let within = match &range.bounds {
            _ if !range.has_values => return false,
            Some((low, high)) if !outcome => return low != high || list.binary_search(low).is_err(),
            Some((low, high)) => {
                let rest = &list[list.partition_point(|value| value < low)..];
                &rest[..rest.partition_point(|value| value <= high)]
            }
            None => list,
        };
        !outcome || within.iter().any(|value| self.may_equal(operand, Some(value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vector::{Batch, DataType, Flat, Physical};

    fn random_filter(random: &mut fastrand::Rng, depth: u32) -> Expr {
        use CompareOp::*;
        let column = Expr::column(ColumnId(0), DataType::Integer);
        let value = if random.u8(..8) == 0 { Scalar::Null } else { Scalar::Int(random.i128(0..6)) };
        match random.u8(..if depth == 0 { 3 } else { 6 }) {
            0 => column.null_test(),
            1 => Expr::predicate(Op::InList([1, 4].map(Scalar::Int).into()), vec![column]),
            2 => {
                let op = random.choice([Eq, Ne, Lt, Le, Gt, Ge, Same, Distinct]).unwrap();
                Expr::compare(op, column, Expr::literal(value, DataType::Integer))
            }
            3 => random_filter(random, depth - 1).negate(),
            4 => Expr::all([random_filter(random, depth - 1), random_filter(random, depth - 1)]),
            _ => Expr::any([random_filter(random, depth - 1), random_filter(random, depth - 1)]),
        }
    }

    #[test]
    fn no_matching_row_is_pruned_and_single_tests_are_exact() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..3000 {
            let (depth, low, has_nulls) = (round % 3, random.i128(0..6), random.bool());
            let high = random.i128(low..6);
            let values: Vec<_> = (low..=high).map(Scalar::Int).chain(has_nulls.then_some(Scalar::Null)).collect();
            let batch = Batch::new(vec![Flat::from_scalars(&values, Physical::Int).into()], values.len());
            let range = ValueRange { bounds: Some((Scalar::Int(low), Scalar::Int(high))), has_nulls, has_values: true };
            let filter = random_filter(&mut random, depth);
            let matches = filter.matches(&batch).unwrap().count_set_bits() > 0;
            let kept = may_match(&filter, |_| Some(range.clone()));
            assert!(kept == matches || (kept && depth > 0), "{filter:?} on {range:?}");
        }
    }
}
