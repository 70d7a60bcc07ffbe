//! The parts of expressions that need a plan node of their own: subqueries, windows and `unnest`.
//!
//! Binding such a part leaves a column in the expression and a step here. A step is put into the plan just below the
//! first node that needs its column, so it lands on the right side of any grouping; one that nobody needs is dropped.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::binder::{Binder, extend, survey};
use super::limits::check_depth;
use crate::error::{Result, error};
use crate::expr::{ColumnId, Expr, SortKey, WindowCall};
use crate::plan::{Column, Join, JoinKind, Plan, PlanRef, Window};

#[derive(Clone, PartialEq)]
pub struct WindowStep {
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub call: WindowCall,
}

pub enum Step {
    /// Adds the columns of a plan that has exactly one row.
    OneRow(PlanRef),
    /// Adds whether some row of `right` meets the condition.
    Mark {
        column: Column,
        right: PlanRef,
        condition: Expr,
    },
    /// Adds a value that must be computed only once.
    Compute(Column, Expr),
    Window(Column, Box<WindowStep>),
    Unnest(Column, Expr),
}

/// Steps in the order they were made, so each reads only earlier ones.
#[derive(Default)]
pub struct Steps {
    /// A step is taken out when it is put into the plan.
    waiting: Vec<Option<Step>>,
    reads: Vec<BTreeSet<ColumnId>>,
    defined_by: HashMap<ColumnId, usize>,
}

/// The columns that `plan` reads and does not define.
pub fn outer_columns(plan: &PlanRef) -> BTreeSet<ColumnId> {
    let (mut read, mut defined) = (BTreeSet::new(), HashSet::new());
    plan.walk(&mut |node| {
        node.exprs().into_iter().for_each(|expr| expr.walk(&mut |part| read.extend(part.as_column())));
        defined.extend(node.defined().into_iter().map(|column| column.id));
    });
    read.retain(|id| !defined.contains(id));
    read
}

pub fn reads_columns_of(reader: &PlanRef, plan: &PlanRef) -> bool {
    let outer = outer_columns(reader);
    !outer.is_empty() && plan.columns().iter().any(|column| outer.contains(&column.id))
}

fn rewritten(plan: &PlanRef, rewrite: &impl Fn(&Expr) -> Expr) -> PlanRef {
    let mut node = Plan::clone(plan);
    node.exprs_mut().into_iter().for_each(|expr| *expr = rewrite(expr));
    Arc::new(node).map_inputs(|input| rewritten(input, rewrite))
}

impl Step {
    fn columns(&self) -> Vec<Column> {
        match self {
            Self::OneRow(plan) => plan.columns(),
            Self::Mark { column, .. }
            | Self::Compute(column, _)
            | Self::Window(column, _)
            | Self::Unnest(column, _) => {
                vec![column.clone()]
            }
        }
    }

    fn parts(&mut self) -> (Option<&mut PlanRef>, Vec<&mut Expr>) {
        match self {
            Self::OneRow(plan) => (Some(plan), Vec::new()),
            Self::Mark { right, condition, .. } => (Some(right), vec![condition]),
            Self::Compute(_, value) | Self::Unnest(_, value) => (None, vec![value]),
            Self::Window(_, window) => {
                let WindowStep { partition, order, call } = &mut **window;
                let keys = partition.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr));
                (None, keys.chain(call.exprs_mut()).collect())
            }
        }
    }

    fn reads(&mut self) -> BTreeSet<ColumnId> {
        let (plan, exprs) = self.parts();
        let mut reads: BTreeSet<_> = exprs.iter().flat_map(|expr| expr.columns()).collect();
        if let Some(plan) = plan {
            plan.columns().iter().for_each(|column| _ = reads.remove(&column.id));
            reads.extend(outer_columns(plan));
        }
        reads
    }

    /// Of the steps that are ready, those of the lowest rank go first, so that windows and lists can share nodes,
    /// and a volatile value is computed for each row that the others make.
    fn rank(&self) -> u8 {
        match self {
            Self::Window(..) => 1,
            Self::Unnest(..) => 2,
            Self::Compute(..) => 3,
            Self::OneRow(_) | Self::Mark { .. } => 0,
        }
    }
}

impl Steps {
    pub fn push(&mut self, mut step: Step) {
        self.defined_by.extend(step.columns().iter().map(|column| (column.id, self.waiting.len())));
        self.reads.push(step.reads());
        self.waiting.push(Some(step));
    }

    pub fn defines(&self, id: ColumnId) -> bool {
        self.defined_by.contains_key(&id)
    }

    /// The step that defines `id`, if it is not in the plan yet.
    pub fn waiting_for(&self, id: ColumnId) -> Option<&Step> {
        self.waiting[*self.defined_by.get(&id)?].as_ref()
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Step> {
        self.waiting.iter().flatten()
    }

    /// The columns that `exprs` read, themselves or through waiting steps.
    pub fn reach<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> BTreeSet<ColumnId> {
        let mut unvisited: Vec<_> = exprs.into_iter().flat_map(Expr::columns).collect();
        let mut reached = BTreeSet::new();
        while let Some(id) = unvisited.pop() {
            if reached.insert(id) && self.waiting_for(id).is_some() {
                unvisited.extend(&self.reads[self.defined_by[&id]]);
            }
        }
        reached
    }

    pub fn rewrite(&mut self, rewrite: &impl Fn(&Expr) -> Expr) {
        for (step, reads) in self.waiting.iter_mut().zip(&mut self.reads) {
            let Some(step) = step.as_mut().filter(|_| !reads.is_empty()) else { continue };
            let (plan, exprs) = step.parts();
            plan.into_iter().for_each(|plan| *plan = rewritten(plan, rewrite));
            exprs.into_iter().for_each(|expr| *expr = rewrite(expr));
            *reads = step.reads();
        }
    }

    /// Puts on top of `plan` the steps that `exprs` need.
    pub fn supply<'e>(&mut self, plan: PlanRef, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<PlanRef> {
        if self.waiting.is_empty() { Ok(plan) } else { self.supply_columns(plan, self.reach(exprs)) }
    }

    /// `reached` must hold all that its columns reach.
    fn supply_columns(&mut self, mut plan: PlanRef, reached: BTreeSet<ColumnId>) -> Result<PlanRef> {
        let needed: BTreeSet<_> = reached.iter().filter_map(|id| self.defined_by.get(id).copied()).collect();
        loop {
            let is_ready = |at: &usize| self.reads[*at].iter().all(|&id| self.waiting_for(id).is_none());
            let rank = |at: usize| self.waiting[at].as_ref().map(Step::rank);
            let mut ready: Vec<_> = needed.iter().copied().filter(is_ready).collect();
            let Some(lowest) = ready.iter().filter_map(|&at| rank(at)).min() else { return Ok(plan) };
            ready.retain(|&at| rank(at) == Some(lowest));
            plan = attach(plan, ready.into_iter().filter_map(|at| self.waiting[at].take()))?;
        }
    }
}

/// The steps must not read each other.
fn attach(mut plan: PlanRef, steps: impl Iterator<Item = Step>) -> Result<PlanRef> {
    let (mut joins, mut values, mut lists) = (Vec::new(), Vec::new(), Vec::new());
    let mut windows: Vec<Window> = Vec::new();
    for step in steps {
        match step {
            Step::OneRow(right) => joins.push(Join::new(JoinKind::Inner, plan.clone(), right, None)),
            Step::Mark { column, right, condition } => {
                let condition = Some(condition).filter(|condition| *condition != Expr::boolean(true));
                joins.push(Join { mark: Some(column), ..Join::new(JoinKind::Mark, plan.clone(), right, condition) });
            }
            Step::Compute(column, value) => values.push((column, value)),
            Step::Unnest(column, list) => lists.push((column, list)),
            Step::Window(column, window) => {
                let WindowStep { partition, order, call } = *window;
                match windows.iter_mut().find(|window| window.partition == partition && window.order == order) {
                    Some(window) => window.calls.push((column, call)),
                    None => windows.push(Window {
                        input: plan.clone(),
                        partition,
                        order,
                        calls: vec![(column, call)],
                        top: None,
                    }),
                }
            }
        }
    }
    check_depth(survey(&plan, &mut HashSet::new()) + joins.len() + windows.len())?;
    for join in joins {
        let dependent = reads_columns_of(&join.right, &join.left);
        plan = Arc::new(Plan::Join(Join { left: plan, dependent, ..join }));
    }
    for window in windows {
        plan = Arc::new(Plan::Window(Window { input: plan, ..window }));
    }
    if !values.is_empty() {
        plan = extend(plan, values);
    }
    Ok(if lists.is_empty() { plan } else { Arc::new(Plan::Unnest { input: plan, lists }) })
}

/// What may stand in a clause besides values of single rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allowed {
    Nothing,
    Unnest,
    Aggregates,
    AggregatesAndWindows,
}

impl Binder<'_> {
    /// Adds a step that defines one column, and gives that column.
    pub fn step(&mut self, column: Column, step: impl FnOnce(Column) -> Step) -> Expr {
        let value = column.expr();
        self.scope().steps.push(step(column));
        value
    }

    /// An expression for `value` that may be copied: every copy gives the same result.
    pub fn pinned(&mut self, value: Expr) -> Expr {
        if !value.is_volatile() {
            return value;
        }
        self.step(self.planner.column("value", value.ty.clone()), |column| Step::Compute(column, value))
    }

    pub fn check_allowed(&mut self, value: &Expr, allowed: Allowed, clause: &str) -> Result<()> {
        use Allowed::*;
        let scope = self.scope();
        for id in scope.steps.reach([value]) {
            let what = match scope.steps.waiting_for(id) {
                Some(Step::Window(..)) if allowed != AggregatesAndWindows => "a window function",
                Some(Step::Unnest(..)) if allowed != Unnest => "unnest",
                None if matches!(allowed, Nothing | Unnest) && scope.is_aggregate(id) => "an aggregate",
                _ => continue,
            };
            return Err(error!(Sql, "{what} cannot be used in {clause}"));
        }
        Ok(())
    }
}
