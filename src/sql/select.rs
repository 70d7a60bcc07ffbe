//! Binds one SELECT, and stacks its clauses in the order that SQL gives them meaning: FROM, WHERE, GROUP BY, HAVING,
//! windows, QUALIFY, `unnest`, the select list, DISTINCT, ORDER BY and LIMIT.

use std::collections::HashMap;
use std::sync::Arc;

use sqlparser::ast;

use super::binder::{Binder, bigint, filter, project, refuse_clauses};
use super::hints::Hints;
use super::query::{Tail, first_columns};
use super::scope::Scope;
use super::select_list::Output;
use super::steps::{Allowed, Step};
use super::window::row_number;
use crate::error::Result;
use crate::expr::{CompareOp, Expr, SortKey, grouping_key};
use crate::plan::{Column, Plan, PlanRef, Window};

/// The expressions that are computed after any grouping.
#[derive(Default)]
pub struct Selected {
    pub outputs: Vec<Output>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub order: Vec<SortKey>,
    /// One row is kept for each value of these.
    pub distinct: Option<Vec<Expr>>,
    pub hinted_keys: Vec<Expr>,
}

impl Selected {
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let outputs = self.outputs.iter_mut().map(|output| &mut output.value);
        let keys = self.order.iter_mut().map(|key| &mut key.expr).chain(self.distinct.iter_mut().flatten());
        outputs.chain(&mut self.having).chain(&mut self.qualify).chain(keys).chain(&mut self.hinted_keys)
    }
}

impl<'a> Binder<'a> {
    pub fn select(&mut self, select: &'a ast::Select, tail: Tail<'a>) -> Result<PlanRef> {
        refuse_clauses(&[(select.into.is_some(), "SELECT INTO"), (!select.lateral_views.is_empty(), "LATERAL VIEW")])?;
        let mut hints = self.hints(&select.optimizer_hints);
        let from = self.from(&select.from, &mut hints)?;
        let scope = Scope { windows: &select.named_window, ..Scope::over(from.bindings) };
        Ok(self.within(scope, |binder| binder.clauses(select, from.plan, hints, tail))?.0)
    }

    fn clauses(&mut self, select: &'a ast::Select, mut plan: PlanRef, hints: Hints, tail: Tail<'a>) -> Result<PlanRef> {
        let outputs = self.select_list(select)?;
        let condition =
            select.selection.as_ref().map(|node| self.condition(node, Allowed::Nothing, "WHERE")).transpose()?;
        let grouping = self.group_by(&select.group_by, &outputs)?;
        self.scope().keys = grouping.keys.clone();
        let mut late = |node: &'a Option<ast::Expr>, allowed, clause| {
            node.as_ref().map(|node| self.after_grouping(|binder| binder.condition(node, allowed, clause))).transpose()
        };
        let having = late(&select.having, Allowed::Aggregates, "HAVING")?;
        let qualify = late(&select.qualify, Allowed::AggregatesAndWindows, "QUALIFY")?;
        let order = self.order_by(tail.order, &outputs, false)?;
        let distinct = match &select.distinct {
            None | Some(ast::Distinct::All) => None,
            Some(ast::Distinct::Distinct) => Some(outputs.iter().map(|output| output.value.clone()).collect()),
            Some(ast::Distinct::On(keys)) => {
                Some(keys.iter().map(|key| self.output_or_expr(key, &outputs, false)).collect::<Result<_>>()?)
            }
        };
        let hinted_keys = self.hinted_keys(&hints)?;
        let mut selected = Selected { outputs, having, qualify, order, distinct, hinted_keys };

        plan = self.keep(plan, condition)?;
        let scope = self.scope();
        if !grouping.sets.is_empty()
            || selected.having.is_some()
            || !scope.aggregates.is_empty()
            || !scope.groupings.is_empty()
        {
            plan = self.group(plan, grouping, &mut selected)?;
        }
        plan = self.keep(plan, selected.having.take())?;
        if selected.qualify.is_some() {
            plan = self.all_windows(plan, &mut selected)?;
            plan = self.keep(plan, selected.qualify.take())?;
        }
        plan = self.scope().steps.supply(plan, selected.exprs_mut().map(|expr| &*expr))?;
        plan = self.repartitioned(plan, hints, std::mem::take(&mut selected.hinted_keys));
        self.deliver(plan, selected, tail)
    }

    /// Keeps the rows that meet a condition. Terms with no subquery come first, so that they guard those with one.
    pub fn keep(&mut self, plan: PlanRef, condition: Option<Expr>) -> Result<PlanRef> {
        let steps = &mut self.scope().steps;
        let terms = condition.into_iter().flat_map(Expr::conjuncts);
        let needs_step =
            |term: &Expr| term.contains(&|node| node.as_column().is_some_and(|id| steps.waiting_for(id).is_some()));
        let (late, early): (Vec<_>, Vec<_>) = terms.partition(needs_step);
        let plan = steps.supply(filter(plan, Expr::all(early)), &late)?;
        Ok(filter(plan, Expr::all(late)))
    }

    /// Every window sees the rows that QUALIFY will drop.
    fn all_windows(&mut self, plan: PlanRef, selected: &mut Selected) -> Result<PlanRef> {
        let steps = &mut self.scope().steps;
        let needed = steps.reach(selected.exprs_mut().map(|expr| &*expr));
        let window = |id| match steps.waiting_for(id) {
            Some(Step::Window(column, _)) => Some(column.expr()),
            _ => None,
        };
        let windows: Vec<_> = needed.into_iter().filter_map(window).collect();
        steps.supply(plan, &windows)
    }

    /// Computes the outputs, then applies DISTINCT, ORDER BY and LIMIT.
    pub fn deliver(&mut self, plan: PlanRef, mut selected: Selected, tail: Tail) -> Result<PlanRef> {
        let plan = self.scope().steps.supply(plan, selected.exprs_mut().map(|expr| &*expr))?;
        let Selected { outputs, mut order, mut distinct, .. } = selected;
        let mut outputs: Vec<_> = outputs.into_iter().map(|output| self.named(&output.name, output.value)).collect();
        let width = outputs.len();
        let whole_rows = distinct.as_ref().is_some_and(|keys| keys.iter().eq(outputs.iter().map(|(_, value)| value)));
        order.retain(|key| key.expr.as_literal().is_none());
        distinct.iter_mut().flatten().for_each(|key| *key = grouping_key(key.clone()));
        let mut computed: HashMap<_, _> =
            outputs.iter().map(|(column, value)| (value.clone(), column.expr())).collect();
        for key in order.iter_mut().map(|key| &mut key.expr).chain(distinct.iter_mut().flatten()) {
            let column = computed.entry(key.clone()).or_insert_with(|| {
                outputs.push(self.named("key", key.clone()));
                outputs[outputs.len() - 1].0.expr()
            });
            *key = column.clone();
        }
        let only_outputs = outputs.len() == width;
        let mut plan = project(plan, outputs);
        match distinct {
            Some(_) if whole_rows && only_outputs => {
                let before = plan.columns();
                plan = self.distinct(plan);
                let renamed: HashMap<_, _> =
                    before.iter().zip(plan.columns()).map(|(old, new)| (old.id, new.id)).collect();
                order.iter_mut().for_each(|key| key.expr = key.expr.rename_columns(|id| renamed[&id]));
            }
            Some(keys) => {
                let (numbered, number) = self.numbered(plan, keys, order.clone());
                plan = filter(numbered, Expr::compare(CompareOp::Eq, number.expr(), bigint(1)));
            }
            None => {}
        }
        if !order.is_empty() {
            plan = Arc::new(Plan::Sort { input: plan, keys: order, limit: None });
        }
        Ok(first_columns(tail.limit(plan), width))
    }

    pub fn distinct(&self, input: PlanRef) -> PlanRef {
        let columns = input.columns();
        if !columns.iter().all(|column| crate::expr::is_own_key(&column.ty)) {
            let keys = columns.iter().map(|column| grouping_key(column.expr())).collect();
            let (numbered, number) = self.numbered(input, keys, Vec::new());
            let firsts = filter(numbered, Expr::compare(CompareOp::Eq, number.expr(), bigint(1)));
            return project(firsts, columns.iter().map(|column| (self.renewed(column), column.expr())).collect());
        }
        let keys = columns.iter().map(|column| (self.renewed(column), column.expr())).collect();
        Arc::new(Plan::Aggregate { input, keys, aggregates: Vec::new() })
    }

    /// Adds a column that numbers the rows of each partition from 1.
    pub fn numbered(&self, input: PlanRef, partition: Vec<Expr>, order: Vec<SortKey>) -> (PlanRef, Column) {
        let call = row_number();
        let number = self.planner.column("row_number", call.ty.clone());
        (
            Arc::new(Plan::Window(Window { input, partition, order, calls: vec![(number.clone(), call)], top: None })),
            number,
        )
    }
}
