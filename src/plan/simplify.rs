//! Simplifies one expression.
//!
//! Invariant: a constant part that fails is left for the run, which may never reach it.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};

use super::condition::is_risky;
use crate::expr::{CompareOp, Expr, Op};
use crate::runtime::unwind_if_cancelled;
use crate::vector::{DataType, Scalar};

pub(super) fn simplify(mut expr: Expr) -> Expr {
    if expr.args.is_empty() && !matches!(expr.op, Op::Call(_)) {
        return expr;
    }
    unwind_if_cancelled();
    expr.args = std::mem::take(&mut expr.args).into_iter().map(simplify).collect();
    if let Some(value) = constant_value(&expr) {
        return Expr::literal(value, expr.ty);
    }
    match expr.op {
        Op::Not => negated(expr.args.remove(0)),
        Op::And => conjunction(expr.args),
        Op::Or => disjunction(expr.args),
        Op::Compare(op) => comparison(op, expr),
        Op::Case => case(expr),
        Op::Coalesce => coalesce(expr),
        Op::Retype if expr.args[0].ty == expr.ty => expr.args.remove(0),
        _ => expr,
    }
}

/// Simplifies an expression of which it matters only whether it is true.
pub(super) fn simplify_condition(expr: Expr) -> Expr {
    condition(simplify(expr))
}

fn condition(mut expr: Expr) -> Expr {
    let conditions = |args: Vec<Expr>| args.into_iter().map(condition).collect();
    match expr.op {
        Op::Literal(Scalar::Null) => Expr::boolean(false),
        Op::And => conjunction(conditions(expr.args)),
        Op::Or => disjunction(conditions(expr.args)),
        Op::Coalesce if expr.args.len() == 2 && is_boolean(&expr.args[1], false) => condition(expr.args.remove(0)),
        Op::Compare(CompareOp::Same) if is_boolean(&expr.args[1], true) => condition(expr.args.remove(0)),
        Op::Case if expr.args.len() <= 7 && results(&expr).all(|result| result.as_literal().is_some()) => {
            let otherwise = condition(expr.args.pop().expect("CASE has an ELSE"));
            expr.args.rchunks(2).fold(otherwise, |rest, pair| match is_boolean(&pair[1], true) {
                true => disjunction(vec![pair[0].clone(), rest]),
                false => conjunction(vec![not_true(pair[0].clone()), rest]),
            })
        }
        _ => expr,
    }
}

/// A condition that holds where `expr` is false or NULL.
fn not_true(expr: Expr) -> Expr {
    match expr.op {
        Op::Or => conjunction(expr.args.into_iter().map(not_true).collect()),
        Op::IsNull => expr.negate(),
        _ => Expr::compare(CompareOp::Distinct, expr, Expr::boolean(true)),
    }
}

fn is_boolean(expr: &Expr, value: bool) -> bool {
    expr.ty == DataType::Boolean && expr.as_literal() == Some(&Scalar::Int(value.into()))
}

fn is_null(expr: &Expr) -> bool {
    expr.as_literal().is_some_and(Scalar::is_null)
}

fn results(case: &Expr) -> impl Iterator<Item = &Expr> {
    case.args.chunks(2).filter_map(<[Expr]>::last)
}

fn constant_value(expr: &Expr) -> Option<Scalar> {
    let is_strict = match &expr.op {
        Op::Call(function) if function.volatile => return None,
        Op::RuntimeFilter(_) => return None,
        Op::Call(function) => function.strict,
        Op::Compare(op) => !matches!(op, CompareOp::Same | CompareOp::Distinct),
        Op::Arithmetic(_) | Op::InList(_) => true,
        _ => false,
    };
    if is_strict && expr.args.iter().any(is_null) {
        return Some(Scalar::Null);
    }
    expr.args.iter().all(|arg| arg.as_literal().is_some()).then(|| expr.evaluate_constant().ok())?
}

/// The NOT of a simplified expression, taken as far in as it goes.
fn negated(mut expr: Expr) -> Expr {
    match expr.op {
        Op::Literal(Scalar::Null) => Expr::null(DataType::Boolean),
        Op::Literal(Scalar::Int(value)) => Expr::boolean(value == 0),
        Op::Not => expr.args.remove(0),
        Op::Compare(op) => Expr::predicate(Op::Compare(op.negated()), expr.args),
        Op::And => disjunction(expr.args.into_iter().map(negated).collect()),
        Op::Or => conjunction(expr.args.into_iter().map(negated).collect()),
        Op::Case => {
            let last = expr.args.len() - 1;
            let args = expr.args.into_iter().enumerate();
            let args = args.map(|(index, arg)| if index % 2 == 1 || index == last { negated(arg) } else { arg });
            Expr::predicate(Op::Case, args.collect())
        }
        _ => expr.negate(),
    }
}

pub(super) fn without_repeats(mut terms: Vec<Expr>) -> Vec<Expr> {
    if terms.len() > 1 {
        let mut seen = HashSet::new();
        let is_new: Vec<_> = terms.iter().map(|term| seen.insert(term) || term.is_volatile()).collect();
        drop(seen);
        let mut is_new = is_new.into_iter();
        terms.retain(|_| is_new.next() == Some(true));
    }
    terms
}

fn conjunction(terms: Vec<Expr>) -> Expr {
    let terms: Vec<_> = terms.into_iter().flat_map(Expr::conjuncts).collect();
    if terms.iter().any(|term| is_boolean(term, false)) {
        return Expr::boolean(false);
    }
    Expr::all(without_repeats(terms))
}

fn disjunction(terms: Vec<Expr>) -> Expr {
    if terms.iter().any(|term| is_boolean(term, true)) {
        return Expr::boolean(true);
    }
    let any = Expr::any(terms);
    if any.op != Op::Or {
        return any;
    }
    let branches = without_repeats(merge_lists(any.args));
    let in_all = |term: &&Expr| branches.iter().all(|branch| terms_of(branch).contains(term)) && !is_risky(term);
    let mut common: Vec<_> = terms_of(&branches[0]).iter().filter(in_all).cloned().collect();
    if common.is_empty() || branches.len() == 1 {
        return Expr::any(branches);
    }
    let rest = |branch: Expr| Expr::all(branch.conjuncts().into_iter().filter(|term| !common.contains(term)));
    let rest = disjunction(branches.into_iter().map(rest).collect());
    common.push(rest);
    conjunction(common)
}

fn terms_of(expr: &Expr) -> &[Expr] {
    if expr.op == Op::And { &expr.args } else { std::slice::from_ref(expr) }
}

/// The constants that `term` looks for in its first operand.
fn listed_values(term: &Expr) -> Option<&[Scalar]> {
    match &term.op {
        _ if term.args.first().is_none_or(|operand| operand.ty.is_nested() || operand.is_volatile()) => None,
        Op::InList(values) => Some(values),
        Op::Compare(CompareOp::Eq) => term.args[1].as_literal().map(std::slice::from_ref),
        _ => None,
    }
}

/// Makes one list of the branches of an OR that look for constants in the same operand.
fn merge_lists(branches: Vec<Expr>) -> Vec<Expr> {
    let mut merged: Vec<Expr> = Vec::new();
    let mut lists: HashMap<Expr, (usize, BTreeSet<Scalar>)> = HashMap::new();
    for branch in branches {
        if let Some(values) = listed_values(&branch) {
            if let Some((_, list)) = lists.get_mut(&branch.args[0]) {
                list.extend(values.iter().cloned());
                continue;
            }
            lists.insert(branch.args[0].clone(), (merged.len(), values.iter().cloned().collect()));
        }
        merged.push(branch);
    }
    for (at, list) in lists.into_values().filter(|(_, list)| list.len() > 1) {
        merged[at].op = Op::InList(list.into_iter().collect());
        merged[at].args.truncate(1);
    }
    merged
}

fn comparison(mut op: CompareOp, mut expr: Expr) -> Expr {
    if expr.args[0].as_literal().is_some() {
        expr.args.swap(0, 1);
        op = op.flipped();
    }
    let constant = &expr.args[1];
    match op {
        CompareOp::Same if is_null(constant) => expr.args.remove(0).null_test(),
        CompareOp::Distinct if is_null(constant) => expr.args.remove(0).null_test().negate(),
        CompareOp::Eq if is_boolean(constant, true) => expr.args.remove(0),
        CompareOp::Eq if is_boolean(constant, false) => negated(expr.args.remove(0)),
        _ => Expr::predicate(Op::Compare(op), expr.args),
    }
}

fn case(expr: Expr) -> Expr {
    let mut kept = Vec::new();
    let mut args = expr.args.into_iter();
    let otherwise = loop {
        let first = args.next().expect("CASE has an ELSE");
        let Some(result) = args.next() else { break first };
        match condition(first) {
            test if is_boolean(&test, true) => break result,
            test if is_boolean(&test, false) => {}
            test => kept.extend([test, result]),
        }
    };
    if kept.chunks(2).all(|pair| pair[1] == otherwise && otherwise.as_literal().is_some()) {
        return Expr { ty: expr.ty, ..otherwise };
    }
    kept.push(otherwise);
    Expr::new(Op::Case, kept, expr.ty)
}

fn coalesce(mut expr: Expr) -> Expr {
    expr.args.retain(|arg| !is_null(arg));
    if let Some(last) = expr.args.iter().position(|arg| arg.as_literal().is_some()) {
        expr.args.truncate(last + 1);
    }
    match expr.args.len() {
        0 => Expr::null(expr.ty),
        1 => expr.args.remove(0),
        _ => expr,
    }
}
