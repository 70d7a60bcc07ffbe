//! Builds comparisons, IN lists and CASE from operands of any types, and folds constants.
//!
//! A comparison with a constant leaves the other side bare wherever that is exact, because scans prune on
//! `column op literal`.

use super::calendar::{DAY, is_infinite};
use super::cast::{can_cast, cast, is_exact_number, is_nanos, is_zoned, power_of_ten, within};
use super::coerce::{decimal, is_text_literal, unified_type, unify, whole_digits};
use super::functions::with_copies;
use super::{CompareOp, Expr, Op, grouping_key};
use crate::error::{Result, error};
use crate::settings::Settings;
use crate::vector::{DataType, Scalar};

impl Expr {
    /// The value of this node, if its operands are literals. A node that fails is kept, to fail if a row reaches it.
    pub fn folded(self) -> Self {
        let constant = match &self.op {
            Op::Column(_) | Op::Literal(_) | Op::Parameter(_) | Op::RuntimeFilter(_) => false,
            Op::Call(function) if function.volatile => false,
            _ => self.args.iter().all(|arg| arg.as_literal().is_some()),
        };
        match constant.then(|| self.evaluate_constant()) {
            Some(Ok(value)) => Self::literal(value, self.ty),
            _ => self,
        }
    }
}

pub fn bind_comparison(op: CompareOp, left: Expr, right: Expr, settings: &Settings) -> Result<Expr> {
    if left.as_literal().is_some() && right.as_literal().is_none() {
        return bind_comparison(op.flipped(), right, left, settings);
    }
    let (left, right) = (read_as(left, &right.ty, settings)?, right);
    let right = read_as(right, &left.ty, settings)?;
    if let Some(place) = place_among(&left.ty, &right) {
        return Ok(compare_with_place(op, left, place).folded());
    }
    let exact = is_exact_number(&left.ty) && is_exact_number(&right.ty);
    let pair = [left, right];
    let scale = pair[0].ty.scale().max(pair[1].ty.scale());
    let common = if exact { None } else { Some(comparison_type(&pair)?) };
    let [left, right] = pair.map(|side| match &common {
        Some(ty) => cast(side, ty, settings).map(grouping_key),
        None if side.ty.scale() == scale => Ok(side),
        None => cast(side.clone(), &decimal(whole_digits(&side.ty) + scale, scale), settings),
    });
    Ok(Expr::compare(op, left?, right?).folded())
}

/// Reads a text literal as the type that it is compared with, keeping digits that this type would round away.
fn read_as(expr: Expr, ty: &DataType, settings: &Settings) -> Result<Expr> {
    if !is_text_literal(&expr) || matches!(ty, DataType::Text | DataType::Null) {
        return Ok(expr);
    }
    let text = expr.as_literal().and_then(Scalar::as_str).filter(|_| is_exact_number(ty));
    text.and_then(|text| super::number_literal(text.trim()).ok()).map_or_else(|| cast(expr, ty, settings), Ok)
}

fn comparison_type(operands: &[Expr]) -> Result<DataType> {
    unified_type(operands).or_else(|_| {
        // Text is read as whatever it is compared with.
        let others: Vec<_> = operands.iter().filter(|expr| expr.ty != DataType::Text).cloned().collect();
        unified_type(&others).map_err(|_| {
            let other = operands.iter().find(|expr| expr.ty != operands[0].ty).unwrap_or(&operands[0]);
            error!(Sql, "cannot compare values of types {} and {}; cast one to the other", operands[0].ty, other.ty)
        })
    })
}

/// Where a constant lies among the values of a type.
#[derive(Clone, Copy)]
enum Place {
    At(i128),
    /// Above this value and below the next, if there is a next.
    JustAbove(i128),
    BelowAll,
}

/// `None` unless `constant` is a literal that measures the same thing as `ty`, perhaps in other units.
fn place_among(ty: &DataType, constant: &Expr) -> Option<Place> {
    let per_day = |ty: &DataType| match ty {
        DataType::Date => Some(1),
        _ if ty.is_timestamp() => Some(i128::from(DAY) * if is_nanos(ty) { 1000 } else { 1 }),
        _ => None,
    };
    let (value, per_unit, wanted_per_unit) = match *constant.as_literal()? {
        Scalar::Int(value) if is_exact_number(ty) && is_exact_number(&constant.ty) => {
            (value, power_of_ten(constant.ty.scale()), power_of_ten(ty.scale()))
        }
        Scalar::Int(value) if is_zoned(ty) == is_zoned(&constant.ty) => {
            let infinite =
                if constant.ty == DataType::Date { value.abs() >= i32::MAX.into() } else { is_infinite(value as i64) };
            (Some(value).filter(|_| !infinite)?, per_day(&constant.ty)?, per_day(ty)?)
        }
        _ => return None,
    };
    let (floor, exact) = match per_unit / wanted_per_unit {
        0 => (value.checked_mul(wanted_per_unit / per_unit)?, true),
        divisor => (value.div_euclid(divisor), value % divisor == 0),
    };
    let (least, greatest) = ty.int_range();
    Some(match floor {
        // The ends of the range of a date or timestamp are infinities, which no finite constant passes.
        _ if !is_exact_number(ty) && floor.abs() >= greatest => {
            Place::JustAbove(if floor > 0 { greatest - 1 } else { -greatest })
        }
        _ if floor < least => Place::BelowAll,
        _ if exact && within(ty)(&floor) => Place::At(floor),
        _ => Place::JustAbove(floor.min(greatest)),
    })
}

fn compare_with_place(op: CompareOp, value: Expr, place: Place) -> Expr {
    use CompareOp::*;
    let least = value.ty.int_range().0;
    // No value is below the least, yet that comparison is still NULL for NULL.
    let (op, bound) = match (place, op) {
        (Place::At(bound), _) => (op, bound),
        (_, Same | Distinct) => return Expr::boolean(op == Distinct),
        (Place::JustAbove(bound), Lt | Le) => (Le, bound),
        (Place::JustAbove(bound), Gt | Ge) => (Gt, bound),
        (_, Eq | Lt | Le) => (Lt, least),
        (_, Ne | Gt | Ge) => (Ge, least),
    };
    let bound = Expr::literal(Scalar::Int(bound), value.ty.clone());
    Expr::compare(op, value, bound)
}

/// `value IN (items)`.
pub fn bind_in_list(value: Expr, mut items: Vec<Expr>, settings: &Settings) -> Result<Expr> {
    items.insert(0, value);
    with_copies("in", items, |mut items| in_list(items.remove(0), items, settings))
}

fn in_list(value: Expr, items: Vec<Expr>, settings: &Settings) -> Result<Expr> {
    // In `5 IN (a, b, ...)` each item is an operand of its own, and searching them all would take quadratic time.
    const MOST_LISTS: usize = 16;
    let (mut lists, mut terms) = (Vec::<(Expr, Vec<Scalar>)>::new(), Vec::new());
    for item in items {
        let mut term = bind_comparison(CompareOp::Eq, value.clone(), item, settings)?;
        let is_lookup = term.op == Op::Compare(CompareOp::Eq);
        let constant = term.args.get(1).and_then(Expr::as_literal).filter(|item| is_lookup && !item.is_null());
        // Items of different types may each see the value under another cast.
        let list = constant
            .and_then(|_| lists.iter().take(MOST_LISTS).position(|(operand, _)| Some(operand) == term.args.first()));
        match (constant.cloned(), list) {
            (Some(constant), Some(at)) => lists[at].1.push(constant),
            (Some(constant), None) => lists.push((term.args.swap_remove(0), vec![constant])),
            (None, _) if terms.last() == Some(&term) => {}
            (None, _) => terms.push(term),
        }
    }
    let lookups = lists.into_iter().map(|(operand, mut list)| {
        list.sort_unstable();
        list.dedup();
        match &list[..] {
            [only] => Expr::compare(CompareOp::Eq, operand.clone(), Expr::literal(only.clone(), operand.ty)),
            _ => Expr::predicate(Op::InList(list.into()), vec![operand]),
        }
    });
    Ok(Expr::any(lookups.chain(terms)).folded())
}

/// `branches` are pairs of a condition and a result.
pub fn bind_case(branches: Vec<(Expr, Expr)>, otherwise: Expr, settings: &Settings) -> Result<Expr> {
    let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    results.push(otherwise);
    let mut results = unify(results, settings)?;
    let mut otherwise = results.pop().expect("it was just pushed");
    let mut args = Vec::new();
    for (condition, result) in conditions.into_iter().zip(results) {
        if !can_cast(&condition.ty, &DataType::Boolean) {
            return Err(error!(Sql, "a condition must be a BOOLEAN, not {}", condition.ty));
        }
        let condition = cast(condition, &DataType::Boolean, settings)?;
        match condition.as_literal() {
            None => args.extend([condition, result]),
            Some(Scalar::Int(1)) => {
                otherwise = result;
                break;
            }
            Some(_) => {}
        }
    }
    if args.is_empty() {
        return Ok(otherwise);
    }
    let ty = otherwise.ty.clone();
    args.push(otherwise);
    Ok(Expr::new(Op::Case, args, ty))
}
