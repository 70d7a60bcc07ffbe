//! Subqueries in expressions, spelled as joins.
//!
//! A mark join says only whether a row has a match, and no join counts rows. So the NULL that IN, ANY and ALL can give,
//! and the fault of a scalar subquery with two rows, are worked out here from aggregates and further marks.

use std::sync::Arc;

use sqlparser::ast::{self, InTarget};

use super::aggregate_functions::{AggregateRequest, bind_aggregate};
use super::binder::{Binder, bigint, extend, filter, unsupported};
use super::expression::comparison;
use super::names::without_brackets;
use super::steps::Step;
use crate::error::{Result, error};
use crate::expr::{self, AggregateCall, AggregateFunction, CompareOp, Expr};
use crate::plan::{Column, Plan, PlanRef, SharedId};
use crate::vector::DataType;

/// How much of a condition's result matters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    /// Only whether it is true.
    Truth,
    /// True, false or NULL.
    Value,
}

/// The result of `row op ANY (subquery)`, as two conditions that are never NULL.
struct Outcome {
    holds: Expr,
    /// Where it does not hold: whether it is NULL, not false.
    unknown: Expr,
}

/// What IN, ANY or ALL ranges over.
#[derive(Clone, Copy)]
enum Source<'a> {
    Query(&'a ast::Query),
    List(&'a ast::Expr),
}

/// A subquery that is read more than once.
enum Repeated<'a> {
    Shared(SharedId, Vec<Column>),
    /// It depends on an outer row, so each reader gets a plan of its own. The first is bound already.
    Rebound(Option<PlanRef>, Source<'a>),
}

fn row_of(plan: &PlanRef) -> Vec<Expr> {
    plan.columns().iter().map(Column::expr).collect()
}

fn has_null(row: &[Expr]) -> Expr {
    Expr::any(row.iter().cloned().map(Expr::null_test))
}

impl<'a> Binder<'a> {
    fn mark(&mut self, right: PlanRef, condition: Expr) -> Expr {
        self.step(self.planner.column("exists", DataType::Boolean), |column| Step::Mark { column, right, condition })
    }

    /// The results of these aggregates over all rows of `input`.
    fn totals<const N: usize>(&mut self, input: PlanRef, calls: [(AggregateFunction, Option<&Expr>); N]) -> [Expr; N] {
        let aggregates = calls.map(|(function, arg)| {
            let ty =
                arg.filter(|_| function != AggregateFunction::Count).map_or(DataType::BigInt, |arg| arg.ty.clone());
            let column = self.planner.column(&format!("{function:?}").to_lowercase(), ty.clone());
            (column, AggregateCall::new(function, arg.cloned().into_iter().collect(), ty))
        });
        let results = aggregates.each_ref().map(|(column, _)| column.expr());
        let plan = Plan::Aggregate { input, keys: Vec::new(), aggregates: aggregates.into() };
        self.scope().steps.push(Step::OneRow(Arc::new(plan)));
        results
    }

    fn one_column(&mut self, query: &'a ast::Query) -> Result<(PlanRef, Expr)> {
        let plan = self.query(query)?;
        match <[Expr; 1]>::try_from(row_of(&plan)) {
            Ok([value]) => Ok((plan, value)),
            Err(row) => Err(error!(Sql, "this subquery must have one column, not {}", row.len())),
        }
    }

    pub fn exists(&mut self, query: &'a ast::Query) -> Result<Expr> {
        let plan = self.query(query)?;
        Ok(self.mark(plan, Expr::boolean(true)))
    }

    pub fn scalar_subquery(&mut self, query: &'a ast::Query) -> Result<Expr> {
        let (plan, value) = self.one_column(query)?;
        if plan.is_one_row() {
            self.scope().steps.push(Step::OneRow(plan));
            return Ok(value);
        }
        let [value, rows] =
            self.totals(plan, [(AggregateFunction::AnyValue, Some(&value)), (AggregateFunction::Count, None)]);
        let several = Expr::compare(CompareOp::Gt, rows, bigint(1));
        self.fail_if(several, "a subquery that is used as a value gave more than one row", value)
    }

    /// `ARRAY(subquery)`.
    pub fn list_subquery(&mut self, query: &'a ast::Query) -> Result<Expr> {
        let (mut input, value) = self.one_column(query)?;
        let mut request = AggregateRequest::plain(vec![value]);
        let top = match &*input {
            Plan::Project { input: below, .. } if query.order_by.is_some() => below,
            _ => &input,
        };
        let sorted = if let Plan::Limit { input, .. } = &**top { input } else { top };
        if let Plan::Sort { keys, .. } = &**sorted {
            request.order = keys.clone();
            input = top.clone();
        }
        let mut aggregates = Vec::new();
        let list = bind_aggregate("list", request, self.settings, &mut |call| {
            Ok(self.computed("list", call, &mut aggregates))
        })?;
        self.scope().steps.push(Step::OneRow(Arc::new(Plan::Aggregate { input, keys: Vec::new(), aggregates })));
        self.call("coalesce", vec![list, self.call("list_value", Vec::new())?])
    }

    /// Binds `node` if it is IN, ANY or ALL over a subquery or a list, perhaps under NOT.
    pub fn quantified(&mut self, mut node: &'a ast::Expr, wanted: Wanted) -> Result<Option<Expr>> {
        let mut negated = false;
        while let ast::Expr::UnaryOp { op: ast::UnaryOperator::Not, expr: inner } = node {
            (node, negated) = (without_brackets(inner), !negated);
        }
        let (row, op, source) = match node {
            ast::Expr::In { expr: row, target: InTarget::Subquery(query), negated: not_in, .. } => {
                negated ^= not_in;
                (row, CompareOp::Eq, Source::Query(query))
            }
            ast::Expr::AnyOp { left, compare_op, right, .. } | ast::Expr::AllOp { left, compare_op, right } => {
                let source = match without_brackets(right) {
                    ast::Expr::Subquery(query) => Source::Query(query),
                    list => Source::List(list),
                };
                let op =
                    comparison(compare_op).ok_or_else(|| unsupported(format_args!("{compare_op} with ANY or ALL")))?;
                let all = matches!(node, ast::Expr::AllOp { .. });
                negated ^= all;
                (left, if all { op.negated() } else { op }, source)
            }
            _ => return Ok(None),
        };
        let row = self.reusable_row(row)?;
        let plan = self.rows_of(source)?;
        let width = plan.columns().len();
        if width != row.len() {
            return Err(error!(Sql, "the subquery has {width} columns where {} are compared with it", row.len()));
        }
        if width > 1 && !matches!(op, CompareOp::Eq | CompareOp::Ne) {
            return Err(unsupported("ordering rows of several values against a subquery"));
        }
        let Outcome { holds, unknown } = if op != CompareOp::Eq && width == 1 {
            self.any_by_extremes(&row[0], op, plan)?
        } else if wanted == Wanted::Truth && !negated {
            return self.any_match(&row, op, plan).map(Some);
        } else {
            self.any_by_marks(&row, op, plan, source)?
        };
        Ok(Some(match (wanted, negated) {
            (Wanted::Truth, false) => holds,
            (Wanted::Truth, true) => Expr::all([holds.negate(), unknown.negate()]),
            (Wanted::Value, _) => {
                let value = Expr::any([holds, Expr::all([unknown, Expr::null(DataType::Boolean)])]);
                if negated { value.negate() } else { value }
            }
        }))
    }

    fn any_match(&mut self, row: &[Expr], op: CompareOp, plan: PlanRef) -> Result<Expr> {
        let condition = self.compare_members(op, row, row_of(&plan))?;
        Ok(self.mark(plan, condition))
    }

    /// Whether comparing `value` with some of `rows` values, of which `present` are not NULL, gives NULL.
    fn meets_null(value: Expr, rows: Expr, present: Expr) -> Expr {
        let null_operand = Expr::all([value.null_test(), Expr::compare(CompareOp::Gt, rows.clone(), bigint(0))]);
        Expr::any([Expr::compare(CompareOp::Lt, present, rows), null_operand])
    }

    /// An inequality holds for some row if it holds for the least or the greatest.
    fn any_by_extremes(&mut self, value: &Expr, op: CompareOp, plan: PlanRef) -> Result<Outcome> {
        use AggregateFunction::{Count, Max, Min};
        let pair = expr::unify(vec![self.copy(value)?, row_of(&plan).remove(0)], self.settings)?;
        let key = expr::grouping_key(pair[1].clone());
        let item = Some(&key);
        let [least, greatest, rows, present] =
            self.totals(plan, [(Min, item), (Max, item), (Count, None), (Count, item)]);
        let extremes = match op {
            CompareOp::Lt | CompareOp::Le => vec![greatest],
            CompareOp::Gt | CompareOp::Ge => vec![least],
            _ => vec![least, greatest],
        };
        let tests = extremes.into_iter().map(|extreme| self.compare_members(op, &pair[..1], vec![extreme]));
        let holds = Expr::compare(CompareOp::Same, Expr::any(tests.collect::<Result<Vec<_>>>()?), Expr::boolean(true));
        Ok(Outcome { holds, unknown: Self::meets_null(self.copy(value)?, rows, present) })
    }

    fn any_by_marks(&mut self, row: &[Expr], op: CompareOp, plan: PlanRef, source: Source<'a>) -> Result<Outcome> {
        let mut repeated = match self.stands_alone(&plan) {
            true => Repeated::Shared(self.share(plan.clone()), plan.columns()),
            false => Repeated::Rebound(Some(plan), source),
        };
        let plan = self.read_again(&mut repeated)?;
        let holds = self.any_match(row, op, plan)?;
        let plan = self.read_again(&mut repeated)?;
        if let [value] = row {
            let item = row_of(&plan).remove(0);
            let [rows, present] =
                self.totals(plan, [(AggregateFunction::Count, None), (AggregateFunction::Count, Some(&item))]);
            return Ok(Outcome { holds, unknown: Self::meets_null(self.copy(value)?, rows, present) });
        }
        // Only a pair with a NULL on one side can be unknown. Taking the sides in turn spares trying every pair.
        let items = row_of(&plan);
        let unsure = self.compare_members(op, row, items.clone())?.null_test();
        let by_null_item = self.mark(filter(plan, has_null(&items)), unsure);

        let plan = self.read_again(&mut repeated)?;
        let unsure = self.compare_members(op, row, row_of(&plan))?.null_test();
        let yes = self.named("true", Expr::boolean(true));
        let key = Expr::compare(CompareOp::Eq, has_null(row), yes.0.expr());
        let by_null_operand = self.mark(extend(plan, vec![yes]), Expr::all([key, unsure]));
        Ok(Outcome { holds, unknown: Expr::any([by_null_item, by_null_operand]) })
    }

    fn read_again(&mut self, repeated: &mut Repeated<'a>) -> Result<PlanRef> {
        match repeated {
            Repeated::Shared(id, columns) => Ok(self.read_shared(*id, columns)),
            Repeated::Rebound(first, source) => first.take().map_or_else(|| self.rows_of(*source), Ok),
        }
    }

    fn rows_of(&mut self, source: Source<'a>) -> Result<PlanRef> {
        match source {
            Source::Query(query) => self.query(query),
            Source::List(list) => Ok(self.unnest_table([list], false)?.plan),
        }
    }
}
