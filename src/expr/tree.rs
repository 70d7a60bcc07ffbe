//! The tree of a typed expression, and the ways to walk and rewrite it.
//!
//! Invariant: the operands of every node already have the types that it needs; casts are explicit.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Function, RuntimeFilter};
use crate::vector::{DataType, Scalar};

/// Names a column for the life of a statement. In an expression that is about to run, it is a position in the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ColumnId(pub u32);

impl ColumnId {
    pub fn position_in(self, layout: &[Self]) -> Option<usize> {
        // Ids mostly ascend, and a wide table's are too many to scan for each.
        layout.binary_search(&self).ok().or_else(|| layout.iter().position(|&id| id == self))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CompareOp {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    /// `IS NOT DISTINCT FROM`.
    Same,
    /// `IS DISTINCT FROM`.
    Distinct,
}

impl CompareOp {
    /// The operator that gives the same result with the operands swapped.
    pub fn flipped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            symmetric => symmetric,
        }
    }

    /// The operator that gives the opposite result, and NULL where this one does.
    pub fn negated(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
            Self::Same => Self::Distinct,
            Self::Distinct => Self::Same,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArithmeticOp {
    Add,
    Subtract,
    Multiply,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Column(ColumnId),
    Literal(Scalar),
    /// A gap in a prepared plan, which a literal that is not NULL fills before the plan runs.
    Parameter(usize),
    /// Two operands of one physical form and, if decimals, one scale.
    Compare(CompareOp),
    /// Works on the physical values of two integers or two floats. An integer result outside
    /// [`DataType::int_range`] of the node's type is an overflow.
    Arithmetic(ArithmeticOp),
    /// Any number of operands. Each meets only rows that the earlier ones leave undecided, if it can fail.
    And,
    Or,
    Not,
    IsNull,
    /// Whether the operand is among these values, which are sorted, distinct and not NULL.
    InList(Arc<[Scalar]>),
    /// Pairs of condition and result, then the result for all other rows.
    Case,
    Coalesce,
    /// The operand's physical values under the node's type: a cast that changes nothing and cannot fail.
    Retype,
    Call(Arc<Function>),
    /// False for rows that are sure to be dropped later. It may be skipped at will.
    RuntimeFilter(Arc<RuntimeFilter>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    pub ty: DataType,
}

impl Expr {
    pub fn new(op: Op, args: Vec<Expr>, ty: DataType) -> Self {
        Self { op, args, ty }
    }

    pub fn column(id: ColumnId, ty: DataType) -> Self {
        Self::new(Op::Column(id), Vec::new(), ty)
    }

    pub fn literal(value: Scalar, ty: DataType) -> Self {
        Self::new(Op::Literal(value), Vec::new(), ty)
    }

    pub fn null(ty: DataType) -> Self {
        Self::literal(Scalar::Null, ty)
    }

    pub fn boolean(value: bool) -> Self {
        Self::literal(Scalar::Int(value.into()), DataType::Boolean)
    }

    /// A node whose result is a boolean.
    pub fn predicate(op: Op, args: Vec<Expr>) -> Self {
        Self::new(op, args, DataType::Boolean)
    }

    pub fn compare(op: CompareOp, left: Expr, right: Expr) -> Self {
        Self::predicate(Op::Compare(op), vec![left, right])
    }

    pub fn negate(self) -> Self {
        Self::predicate(Op::Not, vec![self])
    }

    pub fn null_test(self) -> Self {
        Self::predicate(Op::IsNull, vec![self])
    }

    /// The AND of `terms`; true if there are none.
    pub fn all(terms: impl IntoIterator<Item = Expr>) -> Self {
        Self::connect(Op::And, terms, true)
    }

    /// The OR of `terms`; false if there are none.
    pub fn any(terms: impl IntoIterator<Item = Expr>) -> Self {
        Self::connect(Op::Or, terms, false)
    }

    fn connect(op: Op, terms: impl IntoIterator<Item = Expr>, neutral: bool) -> Self {
        let neutral = Self::boolean(neutral);
        let terms = terms.into_iter().flat_map(|term| if term.op == op { term.args } else { vec![term] });
        let mut terms: Vec<_> = terms.filter(|term| *term != neutral).collect();
        if terms.len() > 1 { Self::predicate(op, terms) } else { terms.pop().unwrap_or(neutral) }
    }

    /// The terms whose AND this is.
    pub fn conjuncts(self) -> Vec<Expr> {
        match self.op {
            Op::And => self.args.into_iter().flat_map(Self::conjuncts).collect(),
            _ if self == Self::boolean(true) => Vec::new(),
            _ => vec![self],
        }
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        match self.op {
            Op::Column(id) => Some(id),
            _ => None,
        }
    }

    /// The column whose physical values this is, perhaps under another type.
    pub fn as_stored_column(&self) -> Option<ColumnId> {
        if self.op == Op::Retype { self.args[0].as_stored_column() } else { self.as_column() }
    }

    pub fn as_literal(&self) -> Option<&Scalar> {
        match &self.op {
            Op::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// Calls `visit` on this node and then on each node below it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        self.args.iter().for_each(|arg| arg.walk(visit));
    }

    pub fn contains(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.contains(test))
    }

    pub fn columns(&self) -> BTreeSet<ColumnId> {
        let mut columns = BTreeSet::new();
        self.walk(&mut |node| columns.extend(node.as_column()));
        columns
    }

    /// Replaces the topmost nodes for which `replace` gives something.
    pub fn replace(&self, replace: &mut impl FnMut(&Expr) -> Option<Expr>) -> Expr {
        replace(self).unwrap_or_else(|| {
            Self::new(self.op.clone(), self.args.iter().map(|arg| arg.replace(replace)).collect(), self.ty.clone())
        })
    }

    pub fn rename_columns(&self, rename: impl Fn(ColumnId) -> ColumnId) -> Expr {
        self.replace(&mut |node| Some(Self::column(rename(node.as_column()?), node.ty.clone())))
    }

    /// The expression ready to run on batches that hold the columns of `layout`, in that order.
    pub fn positioned(&self, layout: &[ColumnId]) -> Expr {
        self.rename_columns(|id| {
            let position = id.position_in(layout);
            ColumnId(position.unwrap_or_else(|| panic!("{id:?} is not among the input columns {layout:?}")) as u32)
        })
    }

    pub fn is_volatile(&self) -> bool {
        self.contains(&|node| matches!(&node.op, Op::Call(function) if function.volatile))
    }

    /// Whether some row could make the evaluation fail.
    pub fn is_fallible(&self) -> bool {
        self.contains(&|node| match &node.op {
            Op::Call(function) => function.fallible,
            Op::Arithmetic(_) => !matches!(node.ty, DataType::Float | DataType::Double),
            _ => false,
        })
    }
}
