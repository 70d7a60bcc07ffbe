//! UNION, INTERSECT and EXCEPT. In all of them NULL equals NULL.

use std::sync::Arc;

use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use super::binder::{Binder, project, unsupported};
use super::names::{place_of_body, same};
use super::query::{first_columns, union_all};
use crate::error::{Result, error};
use crate::expr::{CompareOp, Expr, common_type, grouping_key};
use crate::plan::{Column, Join, JoinKind, Plan, PlanRef};
use crate::vector::DataType;

fn keeps_duplicates(quantifier: SetQuantifier) -> bool {
    matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName)
}

fn is_by_name(quantifier: SetQuantifier) -> bool {
    matches!(quantifier, SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName)
}

/// Values with no common type can still all be text, if some are.
fn widened(column: &Column, other: &DataType) -> Result<DataType> {
    let as_text = [&column.ty, other].contains(&&DataType::Text).then_some(DataType::Text);
    let common = common_type(&column.ty, other).or(as_text);
    common.ok_or_else(|| error!(Sql, "column \"{}\" is {} in one query and {other} in another", column.name, column.ty))
}

impl<'a> Binder<'a> {
    pub fn set_operation(
        &mut self,
        mut left: &'a SetExpr,
        op: SetOperator,
        quantifier: SetQuantifier,
        right: &'a SetExpr,
    ) -> Result<PlanRef> {
        let (all, by_name) = (keeps_duplicates(quantifier), is_by_name(quantifier));
        let mut branches = vec![right];
        // A chain of unions is one node. Duplicates that the last one removes need not be removed before.
        while let SetExpr::SetOperation { left: first, op: SetOperator::Union, set_quantifier, right } = left
            && op == SetOperator::Union
            && is_by_name(*set_quantifier) == by_name
            && (keeps_duplicates(*set_quantifier) || !all)
        {
            branches.push(right);
            left = first;
        }
        branches.push(left);
        branches.reverse();
        let (columns, mut inputs) = self.aligned(&branches, by_name)?;
        let plan = match op {
            SetOperator::Union => union_all(columns, inputs),
            _ if by_name => return Err(unsupported(format_args!("{op} BY NAME"))),
            _ => {
                let kind = if op == SetOperator::Intersect { JoinKind::Semi } else { JoinKind::Anti };
                self.matched(kind, inputs.remove(0), inputs.remove(0), all)
            }
        };
        Ok(if all { plan } else { self.distinct(plan) })
    }

    /// The result's columns, and the plan of each branch with columns of just those types.
    fn aligned(&mut self, branches: &[&'a SetExpr], by_name: bool) -> Result<(Vec<Column>, Vec<PlanRef>)> {
        let mut columns: Vec<Column> = Vec::new();
        let mut bound = Vec::new();
        for &branch in branches {
            let plan = self.body(branch)?;
            let sources = self.merge_columns(&mut columns, plan.columns(), by_name);
            bound.push((plan, sources.map_err(|error| self.at(place_of_body(branch), error))?));
        }
        let fit = |(plan, sources): (PlanRef, Vec<Option<Column>>)| {
            let value = |(at, column): (usize, &Column)| {
                let source = sources.get(at).and_then(Option::as_ref).map_or(Expr::null(DataType::Null), Column::expr);
                Ok(self.named(&column.name, self.cast(source, &column.ty)?))
            };
            Ok(project(plan, columns.iter().enumerate().map(value).collect::<Result<_>>()?))
        };
        let inputs = bound.into_iter().map(fit).collect::<Result<_>>()?;
        Ok((columns, inputs))
    }

    /// Widens `columns` to take those of one more branch, and says which of those feeds each.
    fn merge_columns(&self, columns: &mut Vec<Column>, own: Vec<Column>, by_name: bool) -> Result<Vec<Option<Column>>> {
        if !by_name && !columns.is_empty() && own.len() != columns.len() {
            return Err(error!(
                Sql,
                "this query has {} columns and the one before it has {}",
                own.len(),
                columns.len()
            ));
        }
        let mut sources = vec![None; columns.len()];
        for (position, source) in own.into_iter().enumerate() {
            let named = || columns.iter().position(|column| same(&column.name, &source.name)).unwrap_or(columns.len());
            let at = if by_name { named() } else { position };
            if at == columns.len() {
                columns.push(self.renewed(&source));
                sources.push(None);
            }
            columns[at].ty = widened(&columns[at], &source.ty)?;
            if sources[at].replace(source).is_some() {
                return Err(error!(Sql, "UNION BY NAME finds two columns named \"{}\"", columns[at].name));
            }
        }
        Ok(sources)
    }

    /// With `all`, equal rows are numbered on each side, so that the nth copy matches only the nth copy.
    fn matched(&self, kind: JoinKind, left: PlanRef, right: PlanRef, all: bool) -> PlanRef {
        let width = left.columns().len();
        let keys = |plan: &PlanRef| plan.columns().iter().map(|column| grouping_key(column.expr())).collect::<Vec<_>>();
        let [left, right] =
            [left, right].map(|plan| if all { self.numbered(plan.clone(), keys(&plan), Vec::new()).0 } else { plan });
        let equal = keys(&left).into_iter().zip(keys(&right)).map(|(a, b)| Expr::compare(CompareOp::Same, a, b));
        first_columns(Arc::new(Plan::Join(Join::new(kind, left, right, Some(Expr::all(equal))))), width)
    }
}
