//! The ways to walk, build and rebuild plan nodes.

use std::sync::Arc;

use super::{Column, Join, JoinKind, Plan, PlanRef, Window};
use crate::expr::{ColumnId, CompareOp, Expr, Op};
use crate::runtime::unwind_if_cancelled;

pub(super) type ColumnSet = hashbrown::HashSet<ColumnId>;
pub(super) type ColumnMap<T> = hashbrown::HashMap<ColumnId, T>;

/// Each column as an output that repeats it.
pub(super) fn passed(columns: impl IntoIterator<Item = Column>) -> Vec<(Column, Expr)> {
    columns.into_iter().map(|column| (column.clone(), column.expr())).collect()
}

pub(super) fn ids(columns: &[Column]) -> Vec<ColumnId> {
    columns.iter().map(|column| column.id).collect()
}

/// The expressions of a node, written once for shared and for mutable access.
macro_rules! exprs_of {
    ($plan:expr, $iter:ident, $exprs:ident, $($borrow:tt)+) => {
        match $plan {
            Plan::Scan(scan) => scan.filters.$iter().collect(),
            Plan::Values { rows, .. } | Plan::Expand { projections: rows, .. } => rows.$iter().flatten().collect(),
            Plan::Filter { predicate, .. } => vec![predicate],
            Plan::Project { outputs, .. } | Plan::Unnest { lists: outputs, .. } => {
                outputs.$iter().map(|(_, expr)| expr).collect()
            }
            Plan::Join(Join { keys, residual, .. }) => {
                keys.$iter().flat_map(|key| [$($borrow)+ key.left, $($borrow)+ key.right]).chain(residual).collect()
            }
            Plan::Aggregate { keys, aggregates, .. } => {
                let arguments = aggregates.$iter().flat_map(|(_, call)| call.$exprs());
                keys.$iter().map(|(_, key)| key).chain(arguments).collect()
            }
            Plan::Window(Window { partition, order, calls, .. }) => {
                let arguments = calls.$iter().flat_map(|(_, call)| call.$exprs());
                partition.$iter().chain(order.$iter().map(|key| $($borrow)+ key.expr)).chain(arguments).collect()
            }
            Plan::Sort { keys, .. } => keys.$iter().map(|key| $($borrow)+ key.expr).collect(),
            Plan::Repartition { keys, .. } => keys.$iter().collect(),
            Plan::Limit { .. }
            | Plan::Union { .. }
            | Plan::With { .. }
            | Plan::Shared { .. }
            | Plan::Recursive { .. } => Vec::new(),
        }
    };
}

/// The columns that a node itself names, as opposed to those that it lets through.
macro_rules! defined_by {
    ($plan:expr, $iter:ident) => {
        match $plan {
            Plan::Scan(scan) => scan.columns.$iter().map(|(column, _)| column).collect(),
            Plan::Values { columns, .. }
            | Plan::Expand { columns, .. }
            | Plan::Union { columns, .. }
            | Plan::Recursive { columns, .. } => columns.$iter().collect(),
            Plan::Project { outputs, .. } | Plan::Unnest { lists: outputs, .. } => {
                outputs.$iter().map(|(column, _)| column).collect()
            }
            Plan::Join(join) => join.mark.$iter().collect(),
            Plan::Aggregate { keys, aggregates, .. } => {
                keys.$iter().map(|(column, _)| column).chain(aggregates.$iter().map(|(column, _)| column)).collect()
            }
            Plan::Window(window) => window.calls.$iter().map(|(column, _)| column).collect(),
            Plan::Shared { columns, .. } => columns.$iter().map(|(column, _)| column).collect(),
            Plan::Filter { .. }
            | Plan::Sort { .. }
            | Plan::Limit { .. }
            | Plan::With { .. }
            | Plan::Repartition { .. } => Vec::new(),
        }
    };
}

macro_rules! inputs_of {
    ($plan:expr, $iter:ident) => {
        match $plan {
            Plan::Scan(_) | Plan::Values { .. } | Plan::Shared { .. } => Vec::new(),
            Plan::Filter { input, .. }
            | Plan::Project { input, .. }
            | Plan::Expand { input, .. }
            | Plan::Unnest { input, .. }
            | Plan::Aggregate { input, .. }
            | Plan::Window(Window { input, .. })
            | Plan::Sort { input, .. }
            | Plan::Limit { input, .. }
            | Plan::Repartition { input, .. } => vec![input],
            Plan::Join(Join { left, right, .. }) => vec![left, right],
            Plan::Union { inputs, .. } => inputs.$iter().map(|(input, _)| input).collect(),
            Plan::With { definition, body, .. } => vec![definition, body],
            Plan::Recursive { seed: (seed, _), step: (step, _), .. } => vec![seed, step],
        }
    };
}

impl Plan {
    /// The expressions of this node alone.
    pub fn exprs(&self) -> Vec<&Expr> {
        exprs_of!(self, iter, exprs, &)
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        exprs_of!(self, iter_mut, exprs_mut, &mut)
    }

    pub fn defined(&self) -> Vec<&Column> {
        defined_by!(self, iter)
    }

    pub(super) fn defined_mut(&mut self) -> Vec<&mut Column> {
        defined_by!(self, iter_mut)
    }

    pub fn inputs(&self) -> Vec<&PlanRef> {
        inputs_of!(self, iter)
    }

    pub(super) fn inputs_mut(&mut self) -> Vec<&mut PlanRef> {
        inputs_of!(self, iter_mut)
    }

    /// This node over other inputs, given in the order of [`Plan::inputs`].
    pub fn with_inputs(&self, inputs: impl IntoIterator<Item = PlanRef>) -> PlanRef {
        let mut node = self.clone();
        node.inputs_mut().into_iter().zip(inputs).for_each(|(slot, input)| *slot = input);
        Arc::new(node)
    }

    /// This node over the results of `rewrite`; the very same node if they are its inputs.
    pub fn map_inputs(self: &Arc<Self>, mut rewrite: impl FnMut(&PlanRef) -> PlanRef) -> PlanRef {
        unwind_if_cancelled();
        let old = self.inputs();
        let new: Vec<_> = old.iter().map(|input| rewrite(input)).collect();
        if old.iter().zip(&new).all(|(old, new)| Arc::ptr_eq(old, new)) { self.clone() } else { self.with_inputs(new) }
    }

    /// Rewrites every node, its inputs first. `rewrite` gives `None` to leave a node alone.
    pub fn transform(self: &Arc<Self>, rewrite: &mut impl FnMut(&PlanRef) -> Option<PlanRef>) -> PlanRef {
        let node = self.map_inputs(|input| input.transform(rewrite));
        rewrite(&node).unwrap_or(node)
    }

    /// Replaces the topmost nodes for which `replace` gives something.
    pub(super) fn substitute(self: &Arc<Self>, replace: &mut impl FnMut(&PlanRef) -> Option<PlanRef>) -> PlanRef {
        replace(self).unwrap_or_else(|| self.map_inputs(|input| input.substitute(replace)))
    }

    /// Calls `visit` on this node and then on each node below it.
    pub fn walk<'a>(self: &'a Arc<Self>, visit: &mut impl FnMut(&'a PlanRef)) {
        visit(self);
        self.inputs().into_iter().for_each(|input| input.walk(visit));
    }

    pub fn contains(&self, test: &impl Fn(&Plan) -> bool) -> bool {
        test(self) || self.inputs().into_iter().any(|input| input.contains(test))
    }

    /// Whether some expression of this node alone is volatile.
    pub(super) fn is_volatile(&self) -> bool {
        self.exprs().into_iter().any(Expr::is_volatile)
    }

    /// The rows of all tables that the plan scans.
    pub fn scanned_rows(&self) -> f64 {
        match self {
            Self::Scan(scan) => scan.table.rows(),
            _ => self.inputs().into_iter().map(|input| input.scanned_rows()).sum(),
        }
    }

    pub(super) fn column_set(&self) -> ColumnSet {
        self.columns().iter().map(|column| column.id).collect()
    }

    pub(super) fn yields(&self, id: ColumnId) -> bool {
        self.defined().iter().any(|column| column.id == id)
            || match self {
                Self::Join(join) => (join.kind.yields_pairs() && join.right.yields(id)) || join.left.yields(id),
                Self::Filter { input, .. }
                | Self::Unnest { input, .. }
                | Self::Window(Window { input, .. })
                | Self::Sort { input, .. }
                | Self::Limit { input, .. }
                | Self::Repartition { input, .. }
                | Self::With { body: input, .. } => input.yields(id),
                _ => false,
            }
    }

    /// Changes the ids by which this node reads its inputs.
    pub(super) fn rename_reads(&mut self, names: &ColumnMap<ColumnId>) {
        fn rename(expr: &mut Expr, names: &ColumnMap<ColumnId>) {
            if let Op::Column(id) = &mut expr.op {
                *id = *names.get(id).unwrap_or(id);
            }
            expr.args.iter_mut().for_each(|arg| rename(arg, names));
        }
        self.exprs_mut().into_iter().for_each(|expr| rename(expr, names));
        let listed: Vec<&mut ColumnId> = match self {
            Self::Union { inputs, .. } => inputs.iter_mut().flat_map(|(_, ids)| ids).collect(),
            Self::Shared { columns, .. } => columns.iter_mut().map(|(_, id)| id).collect(),
            Self::Recursive { seed, step, .. } => seed.1.iter_mut().chain(&mut step.1).collect(),
            _ => Vec::new(),
        };
        listed.into_iter().for_each(|id| *id = *names.get(id).unwrap_or(id));
    }

    pub(super) fn empty(columns: Vec<Column>) -> PlanRef {
        Arc::new(Self::Values { columns, rows: Vec::new() })
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Values { rows, .. } if rows.is_empty())
    }

    /// Whether the node yields exactly one row, whatever the data.
    pub fn is_one_row(&self) -> bool {
        match self {
            Self::Aggregate { keys, .. } => keys.is_empty(),
            Self::Values { rows, .. } => rows.len() == 1,
            Self::Project { input, .. } | Self::With { body: input, .. } => input.is_one_row(),
            Self::Join(join) if join.kind == JoinKind::Inner && join.keys.is_empty() && join.residual.is_none() => {
                join.right.is_one_row() && join.left.is_one_row()
            }
            _ => false,
        }
    }

    pub(super) fn filter(self: &Arc<Self>, terms: Vec<Expr>) -> PlanRef {
        if terms.is_empty() {
            return self.clone();
        }
        Arc::new(Self::Filter { input: self.clone(), predicate: Expr::all(terms) })
    }

    pub(super) fn project(self: &Arc<Self>, outputs: Vec<(Column, Expr)>) -> PlanRef {
        Arc::new(Self::Project { input: self.clone(), outputs })
    }

    /// All columns of this node, and `more`.
    pub(super) fn extend(self: &Arc<Self>, more: impl IntoIterator<Item = (Column, Expr)>) -> PlanRef {
        self.project(passed(self.columns()).into_iter().chain(more).collect())
    }
}

impl Join {
    /// The terms that a matching pair meets: the keys as comparisons, then those of the residual.
    pub(super) fn conditions(&self) -> Vec<Expr> {
        let keys = self.keys.iter().map(|key| {
            let op = if key.nulls_match { CompareOp::Same } else { CompareOp::Eq };
            Expr::compare(op, key.left.clone(), key.right.clone())
        });
        keys.chain(self.residual.iter().cloned().flat_map(Expr::conjuncts)).collect()
    }

    /// This join of other inputs, on other terms.
    pub(super) fn rebuilt(&self, left: PlanRef, right: PlanRef, terms: Vec<Expr>) -> Self {
        let residual = (!terms.is_empty()).then(|| Expr::all(terms));
        Self { left, right, keys: Vec::new(), residual, mark: self.mark.clone(), ..*self }
    }

    /// Whether every left row is sure to be in the result.
    pub(super) fn keeps_left_rows(&self) -> bool {
        match self.kind {
            JoinKind::Left | JoinKind::Full | JoinKind::Mark => true,
            JoinKind::Inner => self.keys.is_empty() && self.residual.is_none() && self.right.is_one_row(),
            JoinKind::Semi | JoinKind::Anti => false,
        }
    }

    pub(super) fn on(kind: JoinKind, left: PlanRef, right: PlanRef, terms: Vec<Expr>) -> Self {
        Self::new(kind, left, right, (!terms.is_empty()).then(|| Expr::all(terms)))
    }

    pub(super) fn into_plan(self) -> PlanRef {
        Arc::new(Plan::Join(self))
    }
}
