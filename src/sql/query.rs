//! Binds a whole query: WITH, its body, ORDER BY and LIMIT. Also VALUES.
//!
//! Invariant: the columns of a bound query are its result's, in order and under their names, and no two share an id.

use std::sync::Arc;

use sqlparser::ast::{self, LimitClause, SetExpr};

use super::binder::{Binder, project, refuse_clauses, single_row, unchanged, unsupported};
use super::names::{place_of_body, same};
use super::scope::{Binding, Scope};
use super::select::Selected;
use super::select_list::Output;
use super::steps::Allowed;
use crate::error::{Result, error};
use crate::expr::{self, Expr};
use crate::plan::{Column, Plan, PlanRef};
use crate::vector::DataType;

/// What follows the body of a query.
#[derive(Clone, Copy, Default)]
pub struct Tail<'a> {
    pub order: Option<&'a ast::OrderBy>,
    pub offset: u64,
    pub count: Option<u64>,
}

impl Tail<'_> {
    pub fn limit(&self, input: PlanRef) -> PlanRef {
        let &Self { offset, count, .. } = self;
        if offset == 0 && count.is_none() { input } else { Arc::new(Plan::Limit { input, offset, count }) }
    }
}

/// The rows of all inputs, whose columns already have the types of `columns`.
pub fn union_all(columns: Vec<Column>, inputs: impl IntoIterator<Item = PlanRef>) -> PlanRef {
    Arc::new(Plan::Union { columns, inputs: inputs.into_iter().map(with_ids).collect() })
}

pub fn with_ids(plan: PlanRef) -> (PlanRef, Vec<expr::ColumnId>) {
    let ids = plan.columns().iter().map(|column| column.id).collect();
    (plan, ids)
}

/// The plan with only its first columns.
pub fn first_columns(plan: PlanRef, count: usize) -> PlanRef {
    let columns = plan.columns();
    if columns.len() == count { plan } else { project(plan, unchanged(columns.into_iter().take(count))) }
}

/// What a row of VALUES is put into, when that is known.
pub struct Target {
    pub ty: DataType,
    pub default: Expr,
}

impl<'a> Binder<'a> {
    pub fn query(&mut self, query: &'a ast::Query) -> Result<PlanRef> {
        let visible = self.ctes.len();
        let plan = self.nested(|| place_of_body(&query.body), |binder| binder.query_here(query));
        self.ctes.truncate(visible);
        plan
    }

    fn query_here(&mut self, query: &'a ast::Query) -> Result<PlanRef> {
        refuse_clauses(&[(!query.locks.is_empty() || query.for_clause.is_some(), "FOR")])?;
        if let Some(with) = &query.with {
            self.define_ctes(with)?;
        }
        let tail = self.tail(query)?;
        match &*query.body {
            SetExpr::Select(select) => self.select(select, tail),
            body => {
                let plan = self.body(body)?;
                self.ordered(plan, tail)
            }
        }
    }

    pub fn body(&mut self, body: &'a SetExpr) -> Result<PlanRef> {
        self.nested(
            || place_of_body(body),
            |binder| match body {
                SetExpr::Select(select) => binder.select(select, Tail::default()),
                SetExpr::Query(query) => binder.query(query),
                SetExpr::Values(values) => binder.values(values, None),
                SetExpr::SetOperation { left, op, set_quantifier, right } => {
                    binder.set_operation(left, *op, *set_quantifier, right)
                }
                _ => Err(unsupported("this kind of statement inside a query")),
            },
        )
    }

    fn tail(&mut self, query: &'a ast::Query) -> Result<Tail<'a>> {
        let (count, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let mut count = self.row_count(count, "LIMIT")?;
        if let Some(fetch) = &query.fetch {
            refuse_clauses(&[
                (fetch.with_ties, "WITH TIES"),
                (fetch.percent, "PERCENT"),
                (count.is_some(), "FETCH with LIMIT"),
            ])?;
            count = if fetch.quantity.is_some() { self.row_count(fetch.quantity.as_ref(), "FETCH")? } else { Some(1) };
        }
        Ok(Tail { order: query.order_by.as_ref(), offset: self.row_count(offset, "OFFSET")?.unwrap_or(0), count })
    }

    fn row_count(&mut self, count: Option<&'a ast::Expr>, clause: &str) -> Result<Option<u64>> {
        let Some(node) = count else { return Ok(None) };
        let count = self.constant(node, &DataType::BigInt, clause)?.as_int().map(u64::try_from).transpose();
        count.map_err(|_| self.at(super::names::place_of(node), error!(Sql, "{clause} cannot be negative")))
    }

    /// Sorts and cuts rows that are not those of a single SELECT, so that only their columns can be named.
    fn ordered(&mut self, plan: PlanRef, tail: Tail<'a>) -> Result<PlanRef> {
        if tail.order.is_none() {
            return Ok(tail.limit(plan));
        }
        let columns = plan.columns();
        let binding = |column: &Column| Binding::new(&column.name, column.expr());
        let output = |column: &Column| Output::new(&column.name, column.expr(), true, None);
        let outputs: Vec<_> = columns.iter().map(output).collect();
        let sorted = self.within(Scope::over(columns.iter().map(binding).collect()), |binder| {
            let order = binder.order_by(tail.order, &outputs, true)?;
            order.iter().try_for_each(|key| binder.check_allowed(&key.expr, Allowed::Nothing, "this ORDER BY"))?;
            binder.deliver(plan, Selected { outputs, order, ..Selected::default() }, tail)
        });
        Ok(sorted?.0)
    }

    /// With `targets`, each value is cast straight to its own; without, a column takes the common type of its values.
    pub fn values(&mut self, values: &'a ast::Values, targets: Option<&[Target]>) -> Result<PlanRef> {
        let width = targets.map_or(values.rows.first().map_or(0, |row| row.content.len()), <[_]>::len);
        let (cells, mut scope) = self.within(Scope::default(), |binder| {
            let mut cells = vec![Vec::new(); width];
            for row in &values.rows {
                if row.content.len() != width {
                    let fault = error!(Sql, "this row has {} values where {width} are needed", row.content.len());
                    return Err(binder.at(row.opening_token.0.span.start, fault));
                }
                for (at, node) in row.content.iter().enumerate() {
                    cells[at].push(binder.cell(node, targets.map(|targets| &targets[at]))?);
                }
            }
            Ok(cells)
        })?;
        let mut rows = vec![Vec::with_capacity(width); values.rows.len()];
        let mut columns = Vec::new();
        for (at, cells) in cells.into_iter().enumerate() {
            let cells = expr::unify(cells, self.settings)?;
            columns.push(self.planner.column(&format!("col{at}"), cells[0].ty.clone()));
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
        }
        if rows.iter().flatten().all(|cell| cell.columns().is_empty()) {
            return Ok(Arc::new(Plan::Values { columns, rows }));
        }
        let select = |row: Vec<Expr>| {
            let input = scope.steps.supply(single_row(), &row)?;
            Ok(project(input, row.into_iter().map(|cell| self.named("value", cell)).collect()))
        };
        Ok(union_all(columns, rows.into_iter().map(select).collect::<Result<Vec<_>>>()?))
    }

    fn cell(&mut self, node: &'a ast::Expr, target: Option<&Target>) -> Result<Expr> {
        let default =
            matches!(node, ast::Expr::Identifier(word) if word.quote_style.is_none() && same(&word.value, "default"));
        match target {
            Some(target) if default => Ok(target.default.clone()),
            Some(target) => {
                let value = self.cell(node, None)?;
                self.cast(value, &target.ty).map_err(|error| self.at(super::names::place_of(node), error))
            }
            None => self.expr_in(node, Allowed::Nothing, "VALUES"),
        }
    }
}
