//! Leaves gaps in a plan where conditions compare with a parameter, so that other values can use the same plan.
//! Invariant: a plan with its gaps filled means exactly what binding those values afresh would give.

use std::cell::RefCell;

use sqlparser::ast::{self, BinaryOperator};

use super::binder::Binder;
use super::expression::{chain, comparison, row_members};
use super::names::{place_of, without_brackets};
use crate::error::Result;
use crate::expr::{ColumnId, CompareOp, Expr, Op, bind_comparison};
use crate::settings::Settings;
use crate::vector::{DataType, Scalar};

/// Stands for the other side of a comparison.
const OPERAND: ColumnId = ColumnId(u32::MAX);

/// How a bound plan depends on its parameters.
#[derive(Debug, Default)]
pub struct ParameterUse {
    /// In the order of their [`Op::Parameter`] numbers.
    gaps: Vec<Gap>,
    /// The parameters that went into the plan as literals, with their values.
    fixed: RefCell<Vec<(usize, Expr)>>,
}

/// The comparison `operand op parameter`.
#[derive(Debug)]
struct Gap {
    parameter: usize,
    op: CompareOp,
    operand: DataType,
    /// What it was bound to with the first value.
    bound: Expr,
}

/// The same, once binding has ended.
#[derive(Debug)]
pub struct Gaps {
    gaps: Vec<Gap>,
    fixed: Vec<(usize, Expr)>,
    parameters: usize,
    /// Whether the plan depends on nothing else but names and settings: on no file, and not on the time.
    pub is_lasting: bool,
}

impl ParameterUse {
    pub(super) fn note_literal(&self, parameter: usize, value: &Expr) {
        self.fixed.borrow_mut().push((parameter, value.clone()));
    }

    pub(super) fn finish(self, parameters: usize, is_lasting: bool) -> Gaps {
        Gaps { gaps: self.gaps, fixed: self.fixed.into_inner(), parameters, is_lasting }
    }
}

impl Gaps {
    /// The literal for each gap, or `None` if the plan does not suit these values.
    pub fn fillings(&self, values: &[Expr], settings: &Settings) -> Option<Vec<Expr>> {
        if values.len() != self.parameters || !self.fixed.iter().all(|(at, value)| is_identical(&values[*at], value)) {
            return None;
        }
        let filling = |gap: &Gap| {
            let mut bound = with_literal(gap.op, &gap.operand, &values[gap.parameter], settings)?;
            let (old, new) = (&gap.bound.args, &bound.args);
            (bound.op == gap.bound.op && new[0] == old[0] && new[1].ty == old[1].ty).then(|| bound.args.swap_remove(1))
        };
        self.gaps.iter().map(filling).collect()
    }

    /// The literals that the gaps were first bound with.
    pub fn first_fillings(&self) -> Vec<Expr> {
        self.gaps.iter().map(|gap| gap.bound.args[1].clone()).collect()
    }

    /// What the plan depends on once its gaps have been filled from `values`.
    pub fn filled(&self, values: &[Expr]) -> Self {
        Self {
            gaps: Vec::new(),
            fixed: values.iter().cloned().enumerate().collect(),
            parameters: values.len(),
            is_lasting: self.is_lasting,
        }
    }
}

/// Equal scalars may still differ in the sign of a zero, also inside a list.
fn is_identical(a: &Expr, b: &Expr) -> bool {
    match (a.as_literal(), b.as_literal()) {
        (Some(Scalar::Float(x)), Some(Scalar::Float(y))) => a.ty == b.ty && x.to_bits() == y.to_bits(),
        _ => a == b && !a.ty.is_nested(),
    }
}

/// The comparison of any operand of this type with `value`, if it comes to one with a literal that is not NULL.
fn with_literal(op: CompareOp, operand: &DataType, value: &Expr, settings: &Settings) -> Option<Expr> {
    let bound = bind_comparison(op, Expr::column(OPERAND, operand.clone()), value.clone(), settings).ok()?;
    (matches!(bound.op, Op::Compare(_)) && bound.args[1].as_literal().is_some_and(|it| !it.is_null())).then_some(bound)
}

/// The position among the parameters of `?` or `$1`, which the tokeniser has numbered.
pub fn position(placeholder: &str) -> Option<usize> {
    placeholder[1..].parse::<usize>().ok()?.checked_sub(1)
}

fn as_parameter(node: &ast::Expr) -> Option<usize> {
    match without_brackets(node) {
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) => position(name),
        _ => None,
    }
}

impl<'a> Binder<'a> {
    /// One term of a clause's condition, if gaps are wanted and it can have any. Only here is it sure that the
    /// comparison will not be enclosed in a kernel, or matched with another spelling of itself.
    pub fn condition_with_gaps(&mut self, term: &'a ast::Expr) -> Result<Option<Expr>> {
        if self.whole.parameter_use.is_none() || self.parameters.is_empty() {
            return Ok(None);
        }
        let (operand, tests) = match without_brackets(term) {
            ast::Expr::BinaryOp { op: link @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let bind =
                    |binder: &mut Self, it| binder.condition_with_gaps(it)?.map_or_else(|| binder.boolean(it), Ok);
                let terms =
                    chain(term, link).into_iter().map(|it| self.nested(|| place_of(it), |binder| bind(binder, it)));
                let terms = terms.collect::<Result<Vec<_>>>()?;
                return Ok(Some(if *link == BinaryOperator::And { Expr::all(terms) } else { Expr::any(terms) }));
            }
            ast::Expr::BinaryOp { left, op, right } if let Some(op) = comparison(op) => match as_parameter(left) {
                Some(_) => (right, vec![(op.flipped(), &**left)]),
                None => (left, vec![(op, &**right)]),
            },
            ast::Expr::Between { expr, negated: false, low, high } => {
                (expr, vec![(CompareOp::Ge, &**low), (CompareOp::Le, &**high)])
            }
            _ => return Ok(None),
        };
        let tests =
            tests.into_iter().map(|(op, value)| Some((op, as_parameter(value)?, value))).collect::<Option<Vec<_>>>();
        let Some(tests) = tests.filter(|_| row_members(operand).len() == 1) else {
            return Ok(None);
        };
        let operand = self.expr(operand)?;
        let operand = if tests.len() > 1 { self.pinned(operand) } else { operand };
        let tests = tests.into_iter().map(|(op, parameter, value)| match self.gap(op, &operand, parameter) {
            Some(test) => Ok(test),
            None => bind_comparison(op, operand.clone(), self.expr(value)?, self.settings),
        });
        Ok(Some(Expr::all(tests.collect::<Result<Vec<_>>>()?)))
    }

    fn gap(&mut self, op: CompareOp, operand: &Expr, parameter: usize) -> Option<Expr> {
        let value =
            self.parameters.get(parameter).filter(|_| !operand.columns().is_empty() && !operand.is_volatile())?;
        let bound = with_literal(op, &operand.ty, value, self.settings)?;
        let gaps = &mut self.whole.parameter_use.as_mut()?.gaps;
        let left = bound.args[0].replace(&mut |node| node.as_column().map(|_| operand.clone()));
        let right = Expr::new(Op::Parameter(gaps.len()), Vec::new(), bound.args[1].ty.clone());
        let test = Expr::predicate(bound.op.clone(), vec![left, right]);
        gaps.push(Gap { parameter, op, operand: operand.ty.clone(), bound });
        Some(test)
    }
}
