//! Gives values that SQL holds equal the same bits, so that they can be compared, hashed and sorted as bits.

use super::call::{self, Traits};
use crate::error::Result;
use crate::expr::Expr;
use crate::expr::calendar::{DAY, MONTH_DAYS};
use crate::expr::rows::Rows;
use crate::vector::{DataType, Flat, Interval, Lists, Physical, Structs, Values, Vector};

/// `expr`, or the one value that stands for all that equal it: '1 month' for '30 days', and `[0.0]` for `[-0.0]`.
pub fn grouping_key(expr: Expr) -> Expr {
    if is_own_key(&expr.ty) {
        return expr;
    }
    let (ty, result) = (expr.ty.clone(), expr.ty.clone());
    let kernel = move |rows: &Rows| normalise(&rows.args[0], &ty);
    call::node("normalized", "", Traits::PLAIN, vec![expr], result, Box::new(kernel))
}

/// Whether [`grouping_key`] leaves values of the type as they are. If not, a key is no stand-in for its value in a
/// result: 45 days after a date is not always 1 month and 15 days after it.
pub fn is_own_key(ty: &DataType) -> bool {
    // The kernels for floats see to the zeros and NaNs themselves.
    ty.physical() == Physical::Float || !has_twins(ty)
}

/// Whether equal values of the type can differ in their bits.
fn has_twins(ty: &DataType) -> bool {
    match ty {
        DataType::Interval | DataType::Float | DataType::Double => true,
        DataType::Struct(fields) => fields.iter().any(|field| has_twins(&field.ty)),
        _ => ty.item().is_some_and(|item| has_twins(&item)),
    }
}

pub fn normalise(vector: &Vector, ty: &DataType) -> Result<Vector> {
    if !has_twins(ty) {
        return Ok(vector.clone());
    }
    let flat = vector.flat();
    let values = match (ty, ty.item()) {
        (_, Some(item)) => {
            let lists = Lists::open(&flat, ty)?;
            return Lists { items: normalise(&lists.items, &item)?, ..lists }.into_vector(ty);
        }
        (DataType::Struct(fields), _) => {
            let Structs { members, nulls } = Structs::open(&flat, ty)?;
            let members = members.iter().zip(fields.iter()).map(|(member, field)| normalise(member, &field.ty));
            return Structs { members: members.collect::<Result<_>>()?, nulls }.into_vector(ty);
        }
        (DataType::Interval, _) => Values::I128(flat.values.ints::<i128>().iter().map(|&span| carry(span)).collect()),
        _ => Values::Float(
            flat.values.as_floats().iter().map(|x| if x.is_nan() { f64::NAN.abs() } else { x + 0.0 }).collect(),
        ),
    };
    Ok(Flat::new(values, flat.nulls.clone()).into())
}

/// The interval of the same length whose days and time are as small as can be without being negative.
fn carry(packed: i128) -> i128 {
    let span = Interval::unpack(packed);
    let days = i64::from(span.days) + span.micros.div_euclid(DAY);
    let months = (i64::from(span.months) + days.div_euclid(MONTH_DAYS)).clamp(i32::MIN.into(), i32::MAX.into());
    Interval { months: months as i32, days: days.rem_euclid(MONTH_DAYS) as i32, micros: span.micros.rem_euclid(DAY) }
        .pack()
}
