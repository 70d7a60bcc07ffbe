//! Arithmetic and bitwise operators on numbers.

use super::call::{Call, int_literal};
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::cast::{cast, is_exact_number, within};
use crate::expr::coerce::{common_type, decimal, unified_type, whole_digits};
use crate::expr::divide::{Division, divide_by_constant};
use crate::expr::rows::{Output, Rows};
use crate::expr::{ArithmeticOp, Expr, Op};
use crate::vector::DataType::{self, *};
use crate::vector::simd::{self, simd};
use crate::vector::{Int, MAX_PRECISION, Physical, Scalar, Values, Vector, Width, with_width};

pub const ENTRIES: &[Entry] = &[
    entry("+ add(a number, b number)", "The sum. Overflow is an error. | 1.5 + 2 => 3.5", |c| {
        add(c, ArithmeticOp::Add)
    }),
    entry("- subtract(a number, b number)", "The difference. | 1 - 0.25 => 0.75", |c| add(c, ArithmeticOp::Subtract)),
    entry("+(x number)", "The number itself. | +(2) => 2", |c| Ok(c.arg(0))),
    entry("-(x number)", "The opposite. | -(1 + 1) => -2", negate),
    entry(
        "* multiply(a number, b number)",
        "The product. The scales of decimals add up. | 1.5 * 1.5 => 2.25",
        multiply,
    ),
    entry(
        "/(a number, b number)",
        "The quotient as a float. Division by zero gives an infinity or NaN. | 7 / 2 => 3.5",
        divide,
    ),
    entry(
        "// divide(a number, b number)",
        "The quotient, cut towards zero for integers. Division by zero is an error. | -7 // 2 => -3",
        |c| {
            let ty = operand_type(&c.args)?;
            if ty.is_integer() {
                return divide_integers(c.cast_all(&ty)?, false);
            }
            let ty = if ty == Float { Float } else { Double };
            let single = ty == Float;
            c.cast_all(&ty)?.each(ty, move |row| match row.float(0) / row.float(1) {
                _ if row.float(1) == 0.0 => Err(division_by_zero()),
                quotient => Ok(if single { f64::from(quotient as f32) } else { quotient }),
            })
        },
    ),
    entry("% mod(a number, b number)", "The remainder, with the sign of `a`. | -7 % 4 => -3", |c| {
        let ty = match operand_type(&c.args)? {
            Decimal { .. } if rescaled_digits(&c) > MAX_PRECISION => Double,
            ty => ty,
        };
        let c = c.cast_all(&ty)?;
        if is_exact_number(&ty) { divide_integers(c, true) } else { c.each(ty, |row| row.float(0) % row.float(1)) }
    }),
    entry("pow power ^ **(a double, b double)", "`a` to the power of `b`. | 2 ^ 10 => 1024.0", |c| {
        match c.constant(1) {
            Some(Scalar::Float(2.0)) => c.maps_floats(|x| x * x),
            _ => c.each(Double, |row| row.float(0).powf(row.float(1))),
        }
    }),
    entry("&(a integer, b integer)", "Bitwise AND. | 6 & 3 => 2", |c| bitwise(c, Bitwise::And)),
    entry("|(a integer, b integer)", "Bitwise OR. | 6 | 3 => 7", |c| bitwise(c, Bitwise::Or)),
    entry("xor(a integer, b integer)", "Bitwise exclusive OR. | xor(6, 3) => 5", |c| bitwise(c, Bitwise::Xor)),
    entry("~(x integer)", "Bitwise NOT. | ~5 => -6", |c| {
        let (least, greatest) = c.ty(0).int_range();
        c.bind("xor", [c.arg(0), Expr::literal(Scalar::Int(if least < 0 { -1 } else { greatest }), c.ty(0))])
    }),
    entry("<<(x integer, bits integer)", "Shifts left. Overflow is an error. | 1 << 4 => 16", |c| {
        let ty = arithmetic_type(&c.args)?;
        let fits = within(&ty);
        c.each(ty.clone(), move |row| {
            let (value, bits) = (row.wide(0), row.int(1));
            let shifted = (value >= 0 && bits >= 0).then(|| value.checked_mul(1 << bits.min(126))).flatten();
            let shifted = shifted.filter(|shifted| fits(shifted) && (bits < 127 || value == 0));
            shifted.ok_or_else(|| error!(Value, "{value} << {bits} is out of range for {ty}"))
        })
    }),
    entry(">>(x integer, bits integer)", "Shifts right. | 16 >> 2 => 4", |c| {
        let ty = operand_type(&c.args)?;
        let (least, greatest) = ty.int_range();
        let width = i64::from(greatest.ilog2()) + 1 + i64::from(least < 0);
        c.each(ty, move |row| if (0..width).contains(&row.int(1)) { row.wide(0) >> row.int(1) } else { 0 })
    }),
];

/// As in DuckDB, narrow signed and unsigned integers meet in a `BIGINT` unless one holds the other.
fn operand_type(args: &[Expr]) -> Result<DataType> {
    let ty = unified_type(args)?;
    Ok(if matches!(ty, SmallInt | Integer) && args.iter().all(|arg| arg.ty != ty) { BigInt } else { ty })
}

/// An integer literal widens a small type, since `tiny + 1` should not overflow where `tiny + 1::INTEGER` does not.
fn arithmetic_type(args: &[Expr]) -> Result<DataType> {
    let ty = operand_type(args)?;
    let is_small = matches!(ty, TinyInt | SmallInt | UTinyInt | USmallInt);
    Ok(common_type(&args[0].ty, &args[1].ty).filter(|_| is_small).unwrap_or(ty))
}

fn arithmetic(op: ArithmeticOp, args: Vec<Expr>, ty: DataType) -> Result<Expr> {
    Ok(Expr::new(Op::Arithmetic(op), args, ty).folded())
}

/// The digits that hold either of two exact numbers at the greater of their scales.
fn rescaled_digits(c: &Call) -> u8 {
    whole_digits(&c.ty(0)).max(whole_digits(&c.ty(1))) + c.ty(0).scale().max(c.ty(1).scale())
}

fn add(c: Call, op: ArithmeticOp) -> Result<Expr> {
    let ty = arithmetic_type(&c.args)?;
    if !matches!(ty, Decimal { .. }) {
        return arithmetic(op, c.cast_all(&ty)?.args, ty);
    }
    let scale = c.ty(0).scale().max(c.ty(1).scale());
    let ty = decimal(rescaled_digits(&c) + 1, scale);
    let rescaled =
        |arg: &Expr| if arg.ty.scale() == scale { Ok(arg.clone()) } else { cast(arg.clone(), &ty, c.settings) };
    arithmetic(op, c.args.iter().map(rescaled).collect::<Result<_>>()?, ty)
}

fn multiply(c: Call) -> Result<Expr> {
    /// Factors of up to this many digits give a product of no more.
    const SHORT_PRECISION: u8 = 18;
    let ty = arithmetic_type(&c.args)?;
    if !matches!(ty, Decimal { .. }) {
        return arithmetic(ArithmeticOp::Multiply, c.cast_all(&ty)?.args, ty);
    }
    let [a, b] = [c.ty(0), c.ty(1)].map(|ty| whole_digits(&ty) + ty.scale());
    let scale = c.ty(0).scale() + c.ty(1).scale();
    if scale > MAX_PRECISION {
        return Err(error!(
            Sql,
            "the product would have {scale} digits after the point; cast a factor to DOUBLE or round it"
        ));
    }
    let stays_short = a.max(b) <= SHORT_PRECISION && scale < SHORT_PRECISION;
    arithmetic(
        ArithmeticOp::Multiply,
        c.args,
        decimal(if stays_short { SHORT_PRECISION.min(a + b) } else { a + b }, scale),
    )
}

fn negate(c: Call) -> Result<Expr> {
    let ty = c.ty(0);
    if ty.physical() == Physical::Float {
        return c.maps_floats(|x| -x);
    }
    // The opposite of a type's least constant needs the next wider type.
    let ty = match (&ty, c.constant(0).and_then(Scalar::as_int)) {
        (TinyInt, Some(value)) if value == i8::MIN.into() => SmallInt,
        (SmallInt, Some(value)) if value == i16::MIN.into() => Integer,
        (Integer, Some(value)) if value == i32::MIN.into() => BigInt,
        (BigInt, Some(value)) if value == i64::MIN.into() => HugeInt,
        _ => ty,
    };
    let zero = cast(int_literal(0), &ty, c.settings)?;
    arithmetic(ArithmeticOp::Subtract, vec![zero, c.cast_all(&ty)?.arg(0)], ty)
}

fn divide(c: Call) -> Result<Expr> {
    let ty = if operand_type(&c.args)? == Float { Float } else { Double };
    let single = ty == Float;
    c.cast_all(&ty)?.kernel(ty, move |rows| {
        let (a, b) = (rows.values(0), rows.values(1));
        let mut quotients = simd!(simd::collect(a.as_floats().iter().zip(b.as_floats().iter()).map(|(a, b)| a / b)));
        if single {
            quotients.iter_mut().for_each(|quotient| *quotient = f64::from(*quotient as f32));
        }
        rows.result(Values::floats(quotients))
    })
}

fn division_by_zero() -> crate::Error {
    error!(Value, "division by zero; divide by nullif(divisor, 0) to get NULL")
}

fn divide_integers(c: Call, remainder: bool) -> Result<Expr> {
    let ty = c.ty(0);
    let safe = c.constant(1).and_then(Scalar::as_int).filter(|divisor| !matches!(divisor, -1 | 0));
    let (fits, wanted) = (within(&ty), if remainder { Division::Remainder } else { Division::Cut });
    c.fallible_if(safe.is_none()).kernel(ty.clone(), move |rows| {
        if let Some(values) = safe.and_then(|divisor| divide_by_constant(&rows.values(0), divisor, wanted)) {
            return rows.result(values);
        }
        let is_narrow = |arg: &Vector| arg.entries().values.width() < Some(Width::W128);
        if rows.args.iter().all(is_narrow) && rows.args[1].entries().int_bounds().is_some_and(|(least, _)| least > 0) {
            let (a, b) = (rows.values(0).ints::<i64>(), rows.values(1).ints::<i64>());
            // Only a divisor under a NULL can be below 1.
            let divide = |(&a, &b): (&i64, &i64)| if remainder { a % b.max(1) } else { a / b.max(1) };
            return rows.result(simd::collect(a.iter().zip(b.iter()).map(divide)));
        }
        rows.build(Physical::Int, &|row, out| {
            let (a, b) = (row.wide(0), row.wide(1));
            let quotient = match (i64::try_from(a), i64::try_from(b)) {
                (_, Ok(0)) => return Err(division_by_zero()),
                (_, Ok(-1)) if remainder => return 0_i128.push_to(out),
                (Ok(a), Ok(b @ 1..)) => Some((a / b).into()),
                _ => a.checked_div(b).filter(fits),
            };
            let quotient =
                quotient.ok_or_else(|| error!(Value, "overflow in division: the result does not fit {ty}"))?;
            (if remainder { a - quotient * b } else { quotient }).push_to(out)
        })
    })
}

#[derive(Clone, Copy)]
enum Bitwise {
    And,
    Or,
    Xor,
}

fn bitwise(c: Call, op: Bitwise) -> Result<Expr> {
    fn combine<T: Int>(rows: &Rows, op: Bitwise) -> Result<Vector> {
        let (a, b) = (rows.values(0).ints::<T>(), rows.values(1).ints::<T>());
        rows.result(simd!(simd::collect(a.iter().zip(b.iter()).map(|(&a, &b)| match op {
            Bitwise::And => a & b,
            Bitwise::Or => a | b,
            Bitwise::Xor => a ^ b,
        }))))
    }
    let ty = operand_type(&c.args)?;
    c.kernel(ty, move |rows| {
        let width = rows.args.iter().filter_map(|arg| arg.entries().values.width()).max();
        with_width!(width.expect("the operands are integers"), T => combine::<T>(rows, op))
    })
}
