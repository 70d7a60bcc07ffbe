//! Addition, subtraction and multiplication.
//!
//! Integers are computed with wrapping in the width of their operands, while their magnitudes are gathered in the
//! same pass. If these prove that nothing wrapped, that is the result; otherwise the batch is done again wider.

use arrow::buffer::NullBuffer;

use super::{ArithmeticOp, Expr};
use crate::error::{Result, error};
use crate::vector::simd::{self, simd};
use crate::vector::{DataType, Flat, Int, Physical, Values, Vector, Width, with_width};

/// The operands are flat or constant. `node` is the expression being computed.
pub(super) fn apply(op: ArithmeticOp, left: &Vector, right: &Vector, node: &Expr) -> Result<Vector> {
    let nulls = NullBuffer::union(left.nulls().as_ref(), right.nulls().as_ref());
    let (a, b) = (&left.entries().values, &right.entries().values);
    if node.ty.physical() == Physical::Float {
        return Ok(Flat::new(floats(op, a.as_floats(), b.as_floats(), left.len(), &node.ty), nulls).into());
    }
    let (least, greatest) = node.ty.int_range();
    let mut width = a.width().max(b.width()).expect("the operands are integers");
    loop {
        let (values, bits) = with_width!(width, T => wrapping::<T>(op, &a.ints(), &b.ints(), left.len()));
        if bits < width.bytes() as u32 * 8 - 1 {
            let result = Flat::new(values, nulls.clone());
            let surely_fits = least <= -(1 << bits) && (1 << bits) <= greatest;
            if surely_fits || result.int_bounds().is_none_or(|(low, high)| least <= low && high <= greatest) {
                return Ok(result.into());
            }
            break;
        }
        width = match width {
            Width::W32 => Width::W64,
            Width::W64 if bits < 127 => Width::W128,
            _ => break,
        };
    }
    Ok(Flat::new(checked(op, left, right, nulls.as_ref(), node)?, nulls).into())
}

/// `combine` of each pair, where an operand of one value stands for all rows.
#[inline(always)]
fn zip<T: Copy>(a: &[T], b: &[T], rows: usize, mut combine: impl FnMut(T, T) -> T) -> Vec<T> {
    match (a, b) {
        (&[a], b) if b.len() == rows => simd::collect(b.iter().map(|&b| combine(a, b))),
        (a, &[b]) if a.len() == rows => simd::collect(a.iter().map(|&a| combine(a, b))),
        _ => simd::collect(a.iter().zip(b).map(|(&a, &b)| combine(a, b))),
    }
}

fn floats(op: ArithmeticOp, a: &[f64], b: &[f64], rows: usize, ty: &DataType) -> Values {
    let mut values = match op {
        ArithmeticOp::Add => simd!(zip(a, b, rows, |a, b| a + b)),
        ArithmeticOp::Subtract => simd!(zip(a, b, rows, |a, b| a - b)),
        ArithmeticOp::Multiply => simd!(zip(a, b, rows, |a, b| a * b)),
    };
    if *ty == DataType::Float {
        values.iter_mut().for_each(|value| *value = f64::from(*value as f32));
    }
    Values::floats(values)
}

/// The wrapped results, and a `b` such that no true result is greater than `2^b` in magnitude.
fn wrapping<T: Int>(op: ArithmeticOp, a: &[T], b: &[T], rows: usize) -> (Values, u32) {
    #[inline(always)]
    fn measured<T: Int>(a: &[T], b: &[T], rows: usize, combine: impl Fn(T, T) -> T) -> (Vec<T>, u32, u32) {
        let (mut all_a, mut all_b) = (T::from(0), T::from(0));
        let values = zip(a, b, rows, |a, b| {
            (all_a, all_b) = (all_a | a.magnitude(), all_b | b.magnitude());
            combine(a, b)
        });
        (values, all_a.magnitude_bits(), all_b.magnitude_bits())
    }
    let (values, bits_a, bits_b) = match op {
        ArithmeticOp::Add => simd!(measured(a, b, rows, T::add_wrapping)),
        ArithmeticOp::Subtract => simd!(measured(a, b, rows, T::sub_wrapping)),
        ArithmeticOp::Multiply => simd!(measured(a, b, rows, T::mul_wrapping)),
    };
    (values.into(), if op == ArithmeticOp::Multiply { bits_a + bits_b } else { bits_a.max(bits_b) + 1 })
}

/// Row by row, for results near or past the edge of their type.
fn checked(op: ArithmeticOp, left: &Vector, right: &Vector, nulls: Option<&NullBuffer>, node: &Expr) -> Result<Values> {
    let (a, b) = (left.flat().values.ints::<i128>(), right.flat().values.ints::<i128>());
    let (least, greatest) = node.ty.int_range();
    let row = |row: usize| {
        let (result, name) = match op {
            _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => return Ok(0),
            ArithmeticOp::Add => (a[row].checked_add(b[row]), "addition"),
            ArithmeticOp::Subtract => (a[row].checked_sub(b[row]), "subtraction"),
            ArithmeticOp::Multiply => (a[row].checked_mul(b[row]), "multiplication"),
        };
        result.filter(|result| (least..=greatest).contains(result)).ok_or_else(|| {
            error!(Value, "overflow in {name}: the result does not fit {}; cast an operand to a wider type", node.ty)
        })
    };
    Ok(Values::narrowest((0..a.len()).map(row).collect::<Result<Vec<i128>>>()?))
}
