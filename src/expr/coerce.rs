//! Finds the one type in which values of several types can meet, and the types of number literals.

use std::sync::Arc;

use super::Expr;
use super::cast::parse::{parse_decimal, parse_float, parse_integer};
use super::cast::{cast, is_exact_number, is_nanos, is_unnamed, is_zoned, member_named, within};
use crate::error::{Result, error};
use crate::settings::Settings;
use crate::vector::{DataType, Field, MAX_PRECISION, Scalar};

/// The type that both `a` and `b` are cast to without being asked.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let dated = |ty: &DataType| *ty == Date || ty.is_timestamp();
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Boolean, other) | (other, Boolean) if other.is_numeric() => other.clone(),
        (Double, other) | (other, Double) if other.is_numeric() => Double,
        (Float, other) | (other, Float) if other.is_numeric() => Float,
        _ if a.is_integer() && b.is_integer() => {
            let ends = [a.int_range(), b.int_range()].map(<[i128; 2]>::from).concat();
            let by_size = [SmallInt, USmallInt, Integer, UInteger, BigInt, UBigInt, HugeInt];
            by_size.into_iter().find(|ty| ends.iter().all(within(ty)))?
        }
        _ if is_exact_number(a) && is_exact_number(b) => {
            // Where both cannot be kept, digits before the point count for more than digits after it, unless they
            // are only those that an integer type has room for.
            let (whole, scale) = (whole_digits(a).max(whole_digits(b)), a.scale().max(b.scale()));
            let scale = if a.is_integer() || b.is_integer() { scale } else { scale.min(MAX_PRECISION - whole) };
            decimal(whole + scale, scale)
        }
        _ if dated(a) && dated(b) => match (is_zoned(a) || is_zoned(b), is_nanos(a) || is_nanos(b)) {
            (false, false) => Timestamp,
            (true, false) => TimestampTz,
            (false, true) => TimestampNs,
            (true, true) => TimestampTzNs,
        },
        (Uuid, Text) | (Text, Uuid) => Text,
        (List(a), List(b)) => List(common_type(a, b)?.into()),
        (Map(key, value), Map(other_key, other_value)) => {
            Map(common_type(key, other_key)?.into(), common_type(value, other_value)?.into())
        }
        (Struct(a), Struct(b)) => Struct(common_members(a, b)?),
        _ => return None,
    })
}

fn common_members(a: &[Field], b: &[Field]) -> Option<Arc<[Field]>> {
    if is_unnamed(a) || is_unnamed(b) {
        let member = |(a, b): (&Field, &Field)| Some(Field::new((&a.name).max(&b.name), common_type(&a.ty, &b.ty)?));
        return a.iter().zip(b).map(member).collect::<Option<_>>().filter(|_| a.len() == b.len());
    }
    let mut members = a.to_vec();
    for field in b {
        match member_named(a, &field.name) {
            Some(at) => members[at].ty = common_type(&a[at].ty, &field.ty)?,
            None => members.push(field.clone()),
        }
    }
    Some(members.into())
}

/// A decimal type, with no more digits than a decimal can have.
pub(super) fn decimal(precision: u8, scale: u8) -> DataType {
    DataType::Decimal { precision: precision.clamp(1, MAX_PRECISION), scale }
}

/// How many digits an exact number can have before the point.
pub(super) fn whole_digits(ty: &DataType) -> u8 {
    (ty.int_range().1.ilog10() as u8 + 1).min(MAX_PRECISION) - ty.scale()
}

pub(super) fn is_text_literal(expr: &Expr) -> bool {
    expr.ty == DataType::Text && expr.as_literal().is_some()
}

fn integer_literal(expr: &Expr) -> Option<i128> {
    expr.as_literal().filter(|_| expr.ty == DataType::Integer)?.as_int()
}

/// The type that [`unify`] casts to.
pub fn unified_type(exprs: &[Expr]) -> Result<DataType> {
    let meet = |ty: DataType, expr: &Expr| {
        let mixed = || error!(Sql, "cannot mix values of types {ty} and {}; cast one to the other", expr.ty);
        common_type(&ty, &expr.ty).ok_or_else(mixed)
    };
    let fixed = exprs.iter().filter(|expr| !is_text_literal(expr) && integer_literal(expr).is_none());
    let mut ty = fixed.into_iter().try_fold(DataType::Null, meet)?;
    for expr in exprs {
        if integer_literal(expr).is_some_and(|value| !ty.is_integer() || !within(&ty)(&value)) {
            ty = meet(ty, expr)?;
        }
    }
    Ok(if ty == DataType::Null && exprs.iter().any(is_text_literal) { DataType::Text } else { ty })
}

/// Casts all to their common type. A text literal takes the type of the others, and so does an integer literal if
/// that is an integer type that holds it.
pub fn unify(exprs: Vec<Expr>, settings: &Settings) -> Result<Vec<Expr>> {
    let ty = unified_type(&exprs)?;
    exprs.into_iter().map(|expr| cast(expr, &ty, settings)).collect()
}

/// A number as SQL writes it, perhaps with a sign: an integer, a decimal if it has a point, or a double if it has
/// an exponent or too many digits.
pub fn number_literal(text: &str) -> Result<Expr> {
    let plain = text.replace('_', "");
    if let Some(value) = parse_integer(plain.as_bytes()) {
        let ty = [DataType::Integer, DataType::BigInt].into_iter().find(|ty| within(ty)(&value));
        return Ok(Expr::literal(Scalar::Int(value), ty.unwrap_or(DataType::HugeInt)));
    }
    let digits = plain.bytes().filter(u8::is_ascii_digit).count();
    let exact = plain.split_once('.').filter(|_| digits <= MAX_PRECISION.into() && !plain.contains(['e', 'E']));
    let literal = match exact.map(|(_, fraction)| fraction.len() as u8) {
        Some(scale) => {
            parse_decimal(plain.as_bytes(), scale).map(|value| (Scalar::Int(value), decimal(digits as u8, scale)))
        }
        None => {
            parse_float(plain.as_bytes()).filter(|x: &f64| x.is_finite()).map(|x| (Scalar::Float(x), DataType::Double))
        }
    };
    let (value, ty) = literal.ok_or_else(|| error!(Sql, "{text} is not a number that any type can hold"))?;
    Ok(Expr::literal(value, ty))
}
