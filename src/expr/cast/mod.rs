//! Casts: which there are, the expressions that make them, and the text form of every type.

mod convert;
pub mod format;
mod json;
mod nested;
pub mod parse;
mod parse_short;
pub mod parse_time;

use std::sync::Arc;

pub use convert::{Caster, divide_rounding, is_nanos, is_zoned, power_of_ten, to_nanos, within};
pub use format::{format_scalar, format_vector};
pub use json::{JsonEncoder, encode_json};
pub use nested::{is_unnamed, member_named};

use super::calendar::Zone;
use super::{ArithmeticOp, Expr, Function, Op};
use crate::error::{Result, error};
use crate::settings::Settings;
use crate::vector::{DataType, Scalar, Vector};

pub(super) const CAST: &str = "CAST";
pub(super) const TRY_CAST: &str = "TRY_CAST";

/// `expr` as a value of type `to`. A value that does not convert is an error when a row reaches it.
pub fn cast(expr: Expr, to: &DataType, settings: &Settings) -> Result<Expr> {
    bind_cast(expr, to, false, settings)
}

/// As [`cast`], but a value that does not convert gives NULL.
pub fn try_cast(expr: Expr, to: &DataType, settings: &Settings) -> Result<Expr> {
    bind_cast(expr, to, true, settings)
}

fn bind_cast(expr: Expr, to: &DataType, lenient: bool, settings: &Settings) -> Result<Expr> {
    let from = expr.ty.clone();
    if from == *to {
        return Ok(expr);
    }
    if expr.as_literal().is_some_and(Scalar::is_null) {
        return Ok(Expr::null(to.clone()));
    }
    if !can_cast(&from, to) {
        return if lenient { Ok(Expr::null(to.clone())) } else { Err(error!(Sql, "cannot cast {from} to {to}")) };
    }
    let zone = if mentions_zone(&from) || mentions_zone(to) { Zone::named(&settings.time_zone)? } else { Zone::UTC };
    let widening = widening_factor(&from, to);
    if widening == Some(1) || keeps_values(&from, to, &zone) {
        let stored = if expr.op == Op::Retype { expr.args } else { vec![expr] };
        return Ok(Expr::new(Op::Retype, stored, to.clone()).folded());
    }
    if let Some(factor) = widening {
        let factor = Expr::literal(Scalar::Int(factor), DataType::HugeInt);
        return Ok(Expr::new(Op::Arithmetic(ArithmeticOp::Multiply), vec![expr, factor], to.clone()).folded());
    }
    let name = if lenient { TRY_CAST } else { CAST };
    let name = if zone.is_utc() { name.to_string() } else { format!("{name}[{}]", settings.time_zone) };
    let fallible = can_fail(&from, to) && (!lenient || matches!(to, DataType::Map(..)));
    let (caster, target) = (Caster { zone, lenient }, to.clone());
    let kernel = Box::new(move |args: &[Vector], _| caster.convert(&args[0], &from, &target));
    let function = Function { name, kernel, strict: true, fallible, volatile: false };
    Ok(Expr::new(Op::Call(Arc::new(function)), vec![expr], to.clone()).folded())
}

pub fn can_cast(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let counts = |ty: &DataType| ty.is_numeric() || *ty == Boolean;
    match (from, to) {
        (Null | Text, _) | (_, Text) | (Binary, Uuid) | (Uuid, Binary) => true,
        (List(from), List(to)) => can_cast(from, to),
        (Map(key, value), Map(new_key, new_value)) => can_cast(key, new_key) && can_cast(value, new_value),
        (Struct(from), Map(_, value)) => !is_unnamed(from) && from.iter().all(|field| can_cast(&field.ty, value)),
        (Struct(from), Struct(to)) => nested::sources(from, to).is_some_and(|sources| {
            sources
                .iter()
                .zip(to.iter())
                .all(|(source, field)| source.is_none_or(|at| can_cast(&from[at].ty, &field.ty)))
        }),
        (Date, _) if to.is_timestamp() => true,
        _ if from.is_timestamp() => to.is_timestamp() || matches!(to, Date | Time),
        _ => from == to || (counts(from) && counts(to)),
    }
}

fn mentions_zone(ty: &DataType) -> bool {
    match ty {
        DataType::Struct(fields) => fields.iter().any(|field| mentions_zone(&field.ty)),
        _ => is_zoned(ty) || ty.item().is_some_and(|item| mentions_zone(&item)),
    }
}

pub(super) fn is_exact_number(ty: &DataType) -> bool {
    ty.is_integer() || matches!(ty, DataType::Decimal { .. })
}

/// The factor that takes every exact number of type `from` to the same number in `to`, if there is one.
fn widening_factor(from: &DataType, to: &DataType) -> Option<i128> {
    if !(is_exact_number(from) || *from == DataType::Boolean) || !is_exact_number(to) {
        return None;
    }
    let (factor, (least, greatest)) = (power_of_ten(to.scale().checked_sub(from.scale())?), from.int_range());
    [least.checked_mul(factor)?, greatest.checked_mul(factor)?].iter().all(within(to)).then_some(factor)
}

fn keeps_values(from: &DataType, to: &DataType, zone: &Zone) -> bool {
    let same_ticks = from.is_timestamp() && to.is_timestamp() && is_nanos(from) == is_nanos(to);
    matches!((from, to), (DataType::Float, DataType::Double) | (DataType::Uuid, DataType::Binary))
        || (same_ticks && zone.is_utc())
}

fn can_fail(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Null, _) | (_, Text) => false,
        (Text, _) | (Double, Float) => true,
        (_, Float | Double | Boolean | Date) => false,
        (_, Timestamp | TimestampTz) => *from == Date,
        _ => true,
    }
}
