//! Comparison kernels.

use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::CompareOp;
use super::truth::Truth;
use crate::vector::simd::{self, simd};
use crate::vector::{Int, Texts, Values, Vector, View, float_order_key, mask, with_ints, with_width};

/// Every comparison is one of these, or its opposite.
#[derive(Clone, Copy)]
enum Test {
    Equal,
    Less,
    Greater,
}

pub(super) fn apply(op: CompareOp, left: &Vector, right: &Vector) -> Truth {
    if left.is_constant() && !right.is_constant() {
        return apply(op.flipped(), right, left);
    }
    let (test, opposite) = match op {
        CompareOp::Eq | CompareOp::Same => (Test::Equal, false),
        CompareOp::Ne | CompareOp::Distinct => (Test::Equal, true),
        CompareOp::Lt => (Test::Less, false),
        CompareOp::Ge => (Test::Less, true),
        CompareOp::Gt => (Test::Greater, false),
        CompareOp::Le => (Test::Greater, true),
    };
    let (left, right) = (left.simple(), right.simple());
    let mut holds = if right.is_constant() {
        left.spread(&against_first(test, &left.entries().values, &right.entries().values))
    } else {
        pairwise(test, &left.flat().values, &right.flat().values)
    };
    let (left_nulls, right_nulls) = (left.nulls(), right.nulls());
    let mut nulls = NullBuffer::union(left_nulls.as_ref(), right_nulls.as_ref());
    if matches!(op, CompareOp::Same | CompareOp::Distinct) {
        if let Some(both_valid) = nulls.take() {
            holds = &holds & both_valid.inner();
        }
        if let (Some(left), Some(right)) = (left_nulls, right_nulls) {
            holds = &holds | &!&(left.inner() | right.inner());
        }
    }
    Truth::new(if opposite { !&holds } else { holds }, nulls)
}

fn order_keys(floats: &Values) -> Values {
    let floats = floats.as_floats();
    simd!(simd::collect(floats.iter().map(|&float| float_order_key(float)))).into()
}

/// Compares each of `values` with the one value of `constant`.
fn against_first(test: Test, values: &Values, constant: &Values) -> BooleanBuffer {
    with_ints!(values, ints => against_int(test, ints, constant.ints::<i128>()[0]),
        Values::Float(_) => against_first(test, &order_keys(values), &order_keys(constant)),
        _ => against_text(test, values.as_texts(), constant.as_texts()),
    )
}

fn against_int<T: Int>(test: Test, values: &[T], wide: i128) -> BooleanBuffer {
    let constant = T::truncate(wide);
    match test {
        Test::Equal if constant.wide() != wide => mask::filled(false, values.len()),
        Test::Less if constant.wide() != wide => mask::filled(wide > 0, values.len()),
        Test::Greater if constant.wide() != wide => mask::filled(wide < 0, values.len()),
        Test::Equal => simd!(mask::test(values, |value| value == constant)),
        Test::Less => simd!(mask::test(values, |value| value < constant)),
        Test::Greater => simd!(mask::test(values, |value| value > constant)),
    }
}

fn against_text(test: Test, texts: &Texts, constant: &Texts) -> BooleanBuffer {
    let view = constant.views[0];
    match test {
        Test::Equal if view.is_inline() => simd!(mask::test(&texts.views, |other| other == view)),
        _ => compare_texts(test, texts, constant, |_| 0),
    }
}

fn compare_texts(test: Test, left: &Texts, right: &Texts, partner: impl Fn(usize) -> usize) -> BooleanBuffer {
    BooleanBuffer::collect_bool(left.len(), |row| match test {
        Test::Equal => left.equals(row, right, partner(row)),
        Test::Less => left.compare(row, right, partner(row)).is_lt(),
        Test::Greater => left.compare(row, right, partner(row)).is_gt(),
    })
}

fn pairwise(test: Test, left: &Values, right: &Values) -> BooleanBuffer {
    match (left.width().max(right.width()), left) {
        (Some(width), _) => with_width!(width, T => pairwise_ints::<T>(test, &left.ints(), &right.ints())),
        (None, Values::Float(_)) => pairwise(test, &order_keys(left), &order_keys(right)),

        (None, _) => compare_texts(test, left.as_texts(), right.as_texts(), |row| row),
    }
}

fn pairwise_ints<T: Int>(test: Test, left: &[T], right: &[T]) -> BooleanBuffer {
    match test {
        Test::Equal => simd!(mask::test_pairs(left, right, |a, b| a == b)),
        Test::Less => simd!(mask::test_pairs(left, right, |a, b| a < b)),
        Test::Greater => pairwise_ints(Test::Less, right, left),
    }
}

/// The rows at which two vectors hold the same value, or both hold NULL.
pub fn same_values(left: &Vector, right: &Vector) -> BooleanBuffer {
    apply(CompareOp::Same, left, right).into_matches()
}
