//! Reasons about conditions: what they read, what they imply, and where they may be moved.

use std::sync::Arc;

use super::simplify::{simplify, simplify_condition};
use super::walk::{ColumnMap, ColumnSet};
use super::{Column, JoinKey};
use crate::expr::{ColumnId, CompareOp, Expr, Function, Op};
use crate::vector::{Batch, DataType, Physical, Scalar, Vector};

pub(super) fn reads(expr: &Expr, columns: &ColumnSet) -> bool {
    expr.contains(&|node| node.as_column().is_some_and(|id| columns.contains(&id)))
}

pub(super) fn reads_only(expr: &Expr, columns: &ColumnSet) -> bool {
    !expr.contains(&|node| node.as_column().is_some_and(|id| !columns.contains(&id)))
}

pub(super) fn is_constant(expr: &Expr) -> bool {
    !expr.contains(&|node| node.as_column().is_some())
}

pub(super) fn size(expr: &Expr) -> usize {
    1 + expr.args.iter().map(size).sum::<usize>()
}

pub(super) fn definitions(outputs: &[(Column, Expr)]) -> ColumnMap<&Expr> {
    outputs.iter().map(|(column, expr)| (column.id, expr)).collect()
}

pub(super) fn substitute(expr: &Expr, values: &ColumnMap<&Expr>) -> Expr {
    expr.replace(&mut |node| values.get(&node.as_column()?).map(|&value| value.clone()))
}

pub(super) fn rename(expr: &Expr, names: &ColumnMap<ColumnId>) -> Expr {
    expr.rename_columns(|id| *names.get(&id).unwrap_or(&id))
}

/// Whether the expression must not meet rows that it would not have met as written. What can fail only by overflow
/// is not risky, since people count on such conditions reaching the scan.
pub(super) fn is_risky(expr: &Expr) -> bool {
    let is_inexact = |arg: &Expr| arg.as_literal().is_none() && arg.ty.physical() != Physical::Int;
    raises(expr)
        || expr.contains(&|node| {
            matches!(&node.op, Op::Call(call) if call.volatile || (call.fallible && node.args.iter().any(is_inexact)))
        })
}

/// Whether some branch is there to raise an error, like the check that a subquery has one row. After folding, a
/// fallible call on constants is one that fails.
pub(super) fn raises(expr: &Expr) -> bool {
    expr.contains(&|node| matches!(&node.op, Op::Call(call) if call.fallible && is_constant(node)))
}

/// Splits `terms` into those that go below a node and those that stay, each in order. A risky term goes only if the
/// node drops no row and no earlier term, which may be its guard, stays.
pub(super) fn split_movable(
    terms: Vec<Expr>,
    keeps_rows: bool,
    fits: impl Fn(&Expr) -> bool,
) -> (Vec<Expr>, Vec<Expr>) {
    let (mut moved, mut kept) = (Vec::new(), Vec::new());
    for term in terms {
        let is_safe = !is_risky(&term) || (keeps_rows && kept.is_empty() && !term.is_volatile());
        if is_safe && fits(&term) { moved.push(term) } else { kept.push(term) }
    }
    (moved, kept)
}

/// The value of `expr` with NULL in all of `columns`.
pub(super) fn with_nulls(expr: &Expr, columns: &ColumnSet) -> Expr {
    simplify(expr.replace(&mut |node| columns.contains(&node.as_column()?).then(|| Expr::null(node.ty.clone()))))
}

/// Whether a row with NULL in all of `columns` is sure to fail one of the terms.
pub(super) fn rejects_nulls(terms: &[Expr], columns: &ColumnSet) -> bool {
    let fails = |term| simplify_condition(with_nulls(term, columns)) == Expr::boolean(false);
    terms.iter().any(|term| reads(term, columns) && fails(term))
}

/// A condition on `columns` alone that is true wherever `term` is, and safe on any row.
pub(super) fn implied(term: &Expr, columns: &ColumnSet) -> Option<Expr> {
    match term.op {
        _ if reads_only(term, columns) && !is_risky(term) => Some(term.clone()),
        Op::And => {
            let parts: Vec<_> = term.args.iter().filter_map(|part| implied(part, columns)).collect();
            (!parts.is_empty()).then(|| Expr::all(parts))
        }
        Op::Or => term.args.iter().map(|part| implied(part, columns)).collect::<Option<Vec<_>>>().map(Expr::any),
        _ if reads_only(term, columns) && !term.is_volatile() && !raises(term) => Some(lenient(term)),
        _ => None,
    }
}

/// What `terms` imply about `columns`, as terms.
pub(super) fn implied_terms(terms: &[Expr], columns: &ColumnSet) -> Vec<Expr> {
    let implied = terms.iter().filter(|term| reads(term, columns)).filter_map(|term| implied(term, columns));
    implied.flat_map(|term| simplify_condition(term).conjuncts()).collect()
}

/// `term`, except that it is true for a whole batch in which it would fail.
fn lenient(term: &Expr) -> Expr {
    let mut args = Vec::new();
    term.walk(&mut |node| {
        if node.as_column().is_some() && !args.contains(node) {
            args.push(node.clone());
        }
    });
    let test = term.positioned(&args.iter().filter_map(Expr::as_column).collect::<Vec<_>>());
    let name = format!("try[{}]", test.display(&|position| format!("${}", position.0 + 1)));
    let kernel = Box::new(move |args: &[Vector], rows| {
        let outcome = test.evaluate(&Batch::new(args.to_vec(), rows));
        Ok(outcome.unwrap_or_else(|_| Vector::constant(&Scalar::Int(1), Physical::Int, rows)))
    });
    let function = Function { name, kernel, strict: false, fallible: false, volatile: false };
    Expr::new(Op::Call(Arc::new(function)), args, DataType::Boolean)
}

/// `term` as a join key, if it equates an expression of `left` with one that reads other columns only.
pub(super) fn as_key(term: &Expr, left: &ColumnSet) -> Option<JoinKey> {
    let Op::Compare(op @ (CompareOp::Eq | CompareOp::Same)) = term.op else { return None };
    let (a, b) = (&term.args[0], &term.args[1]);
    let (a, b) = if reads(a, left) { (a, b) } else { (b, a) };
    let is_key = reads(a, left) && reads_only(a, left) && !reads(b, left) && !is_constant(b) && !term.is_volatile();
    is_key.then(|| JoinKey { left: a.clone(), right: b.clone(), nulls_match: op == CompareOp::Same })
}

/// The keys among the terms of a join, and the other terms. A key meets every row of its side, matched or not, so
/// one that [`raises`] is a last resort.
pub(super) fn split_keys(terms: Vec<Expr>, left: &ColumnSet) -> (Vec<JoinKey>, Option<Expr>) {
    let has_plain_key = terms.iter().any(|term| !raises(term) && as_key(term, left).is_some());
    let (mut keys, mut residual) = (Vec::new(), Vec::new());
    for term in terms {
        match as_key(&term, left).filter(|_| !(has_plain_key && raises(&term))) {
            Some(key) if keys.contains(&key) => {}
            Some(key) => keys.push(key),
            None => residual.push(term),
        }
    }
    (keys, (!residual.is_empty()).then(|| Expr::all(residual)))
}

/// The expression whose physical values `expr` has.
pub(super) fn stored(expr: &Expr) -> &Expr {
    if expr.op == Op::Retype { stored(&expr.args[0]) } else { expr }
}

pub(super) fn retyped(expr: &Expr, ty: &DataType) -> Expr {
    let expr = stored(expr).clone();
    if expr.ty == *ty { expr } else { Expr::new(Op::Retype, vec![expr], ty.clone()) }
}

/// The column that `term` compares with constants, if that is all it does.
pub(super) fn tested_column(term: &Expr) -> Option<ColumnId> {
    match &term.op {
        Op::InList(_) => term.args[0].as_stored_column(),
        Op::Compare(_) => term.args[1].as_literal().and(term.args[0].as_stored_column()),
        _ => None,
    }
}
