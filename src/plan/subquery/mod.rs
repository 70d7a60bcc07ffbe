//! Turns dependent joins into plain ones, innermost first.
//!
//! Three ways are tried in turn: nodes at the top of the subquery move above the join; correlated conditions are
//! lifted into the join's condition ([`lift`]); and, what always works, the subquery runs once for all distinct outer
//! values ([`domain`]).

mod domain;
mod lift;

use std::sync::Arc;

use super::condition::{definitions, raises, reads, reads_only, split_movable, substitute};
use super::copy::SharedRows;
use super::walk::{ColumnSet, passed};
use super::{Column, Join, JoinKind, Plan, PlanRef, Planner, Window};
use crate::expr::{
    AggregateCall, AggregateFunction, CompareOp, Expr, Frame, FrameBound, FrameUnit, Op, SortKey, WindowCall,
    WindowFunction,
};
use crate::vector::{DataType, Scalar};
use domain::Domain;
use lift::Lifter;

pub(super) fn unnest(plan: &PlanRef, planner: &Planner) -> PlanRef {
    let plan = match &**plan {
        Plan::Filter { input, predicate } => {
            let mut terms = predicate.clone().conjuncts();
            sink(&with_checked_values(input, &mut terms, planner), terms)
        }
        _ => plan.clone(),
    };
    let plan = plan.map_inputs(|input| unnest(input, planner));
    match &*plan {
        Plan::Join(join) if join.dependent => eliminate(Join { dependent: false, ..join.clone() }, planner),
        _ => plan,
    }
}

/// Computes beside each uncorrelated scalar subquery the check that it had one row, so that the terms that use its
/// value are free to move.
fn with_checked_values(plan: &PlanRef, terms: &mut [Expr], planner: &Planner) -> PlanRef {
    fn extract(expr: &mut Expr, columns: &ColumnSet, planner: &Planner, values: &mut Vec<(Column, Expr)>) {
        if raises(expr) && reads(expr, columns) && reads_only(expr, columns) && !expr.is_volatile() {
            let column = planner.column("value", expr.ty.clone());
            values.push((column.clone(), std::mem::replace(expr, column.expr())));
        }
        let unconditional = if matches!(expr.op, Op::And | Op::Or | Op::Case | Op::Coalesce) { 1 } else { usize::MAX };
        expr.args.iter_mut().take(unconditional).for_each(|arg| extract(arg, columns, planner, values));
    }
    let Plan::Join(join) = &**plan else { return plan.clone() };
    if join.kind == JoinKind::Full || !terms.iter().any(raises) {
        return plan.clone();
    }
    let mut values = Vec::new();
    if join.kind == JoinKind::Inner && !join.dependent && join.keeps_left_rows() {
        let columns = join.right.column_set();
        terms.iter_mut().for_each(|term| extract(term, &columns, planner, &mut values));
    }
    let right = if values.is_empty() { join.right.clone() } else { join.right.extend(values) };
    plan.with_inputs([with_checked_values(&join.left, terms, planner), right])
}

fn has_subquery(plan: &Plan) -> bool {
    matches!(plan, Plan::Join(join) if join.kind != JoinKind::Full && (join.dependent || has_subquery(&join.left)))
}

/// Filters the outer rows before their subqueries see them, so that a domain is not taken from a cross product.
fn sink(plan: &PlanRef, terms: Vec<Expr>) -> PlanRef {
    match &**plan {
        Plan::Join(join) if has_subquery(plan) => {
            let mut added = join.right.column_set();
            added.extend(join.mark.as_ref().map(|mark| mark.id));
            let (below, above) = split_movable(terms, join.keeps_left_rows(), |term| !reads(term, &added));
            Join { left: sink(&join.left, below), ..join.clone() }.into_plan().filter(above)
        }
        _ => plan.filter(terms),
    }
}

fn node_reads(plan: &Plan, columns: &ColumnSet) -> bool {
    plan.exprs().into_iter().any(|expr| reads(expr, columns))
}

fn is_correlated(plan: &Plan, outer: &ColumnSet) -> bool {
    plan.contains(&|node| node_reads(node, outer))
}

/// `join`, whose right side may read columns of its left, without such reads.
fn eliminate(join: Join, planner: &Planner) -> PlanRef {
    let outer = join.left.column_set();
    if !is_correlated(&join.right, &outer) {
        return join.into_plan();
    }
    let peeled = match join.kind {
        JoinKind::Inner => peel_inner(&join, planner),
        JoinKind::Left if join.residual.is_none() && join.right.is_one_row() => {
            Some(eliminate(Join { kind: JoinKind::Inner, ..join.clone() }, planner))
        }
        JoinKind::Left | JoinKind::Full => None,
        JoinKind::Semi | JoinKind::Anti | JoinKind::Mark => peel_existence(&join, planner),
    };
    if let Some(plan) = peeled {
        return plan;
    }
    if let Some(lifted) = (Lifter { outer: &outer, planner }).lift(&join.right) {
        return join.rebuilt(join.left.clone(), lifted.plan, [lifted.terms, join.conditions()].concat()).into_plan();
    }
    with_domain(&join.left, &join.right, planner, |left, domain| {
        let right = domain.push(&join.right);
        let terms = [domain.matching(&right.tags), join.conditions()].concat();
        join.rebuilt(left, right.plan, terms).into_plan()
    })
}

/// Calls `build` with a reader of `left`, and the distinct values that `right` reads from it.
fn with_domain(
    left: &PlanRef,
    right: &PlanRef,
    planner: &Planner,
    build: impl FnOnce(PlanRef, &mut Domain) -> PlanRef,
) -> PlanRef {
    let mut read = ColumnSet::new();
    right.walk(&mut |node| read.extend(node.exprs().into_iter().flat_map(Expr::columns)));
    let outer = left.columns().into_iter().filter(|column| read.contains(&column.id)).collect();
    let rows = SharedRows::new(left, planner);
    let mut domain = Domain::new(outer, &rows, planner);
    let body = build(rows.in_place(), &mut domain);
    rows.around(domain.around(body))
}

/// Moves the top node of the right side above an inner join.
fn peel_inner(join: &Join, planner: &Planner) -> Option<PlanRef> {
    let joined =
        |right: &PlanRef| eliminate(Join::new(JoinKind::Inner, join.left.clone(), right.clone(), None), planner);
    let plan = match &*join.right {
        Plan::Project { input, outputs } => {
            let left = passed(join.left.columns());
            let added = outputs.iter().filter(|output| !left.contains(output)).cloned().collect();
            joined(input).project([left, added].concat())
        }
        Plan::Filter { input, .. } | Plan::Unnest { input, .. } => join.right.with_inputs([joined(input)]),
        Plan::Values { columns, rows } if rows.len() == 1 => {
            join.left.extend(columns.iter().cloned().zip(rows[0].iter().cloned()))
        }
        Plan::Aggregate { keys, .. } if keys.is_empty() => aggregate_for_each(&join.left, &join.right, planner),
        _ => return None,
    };
    Some(plan.filter(join.conditions()))
}

/// Drops the top node of a right side of which it matters only whether some row matches.
fn peel_existence(join: &Join, planner: &Planner) -> Option<PlanRef> {
    let terms = join.conditions();
    let through = |outputs| terms.iter().map(|term| substitute(term, &definitions(outputs))).collect();
    let (input, terms) = match &*join.right {
        right if right.is_one_row() => {
            let paired = eliminate(Join::new(JoinKind::Inner, join.left.clone(), join.right.clone(), None), planner);
            let found = Expr::compare(CompareOp::Same, Expr::all(terms), Expr::boolean(true));
            return Some(match &join.mark {
                Some(mark) => paired.extend([(mark.clone(), found)]),
                None => paired.filter(vec![if join.kind == JoinKind::Semi { found } else { found.negate() }]),
            });
        }
        right if right.is_volatile() => return None,
        Plan::Project { input, outputs } => (input, through(outputs)),
        Plan::Aggregate { input, keys, aggregates } if aggregates.is_empty() => (input, through(keys)),
        Plan::Filter { input, predicate } if input.is_one_row() => (input, [vec![predicate.clone()], terms].concat()),
        Plan::Sort { input, limit: None, .. } => (input, terms),
        Plan::Limit { input, offset: 0, count: Some(1..) } if terms.is_empty() => (input, terms),
        _ => return None,
    };
    Some(eliminate(join.rebuilt(join.left.clone(), input.clone(), terms), planner))
}

/// Each row of `left` with the one row of a correlated aggregation that has no keys.
fn aggregate_for_each(left: &PlanRef, aggregate: &PlanRef, planner: &Planner) -> PlanRef {
    if let Some(lifted) = (Lifter { outer: &left.column_set(), planner }).lift_groups(aggregate) {
        return join_groups(left.clone(), &lifted.plan, lifted.terms, planner);
    }
    with_domain(left, aggregate, planner, |left, domain| {
        let groups = domain.push_groups(aggregate);
        join_groups(left, &groups.plan, domain.matching(&groups.tags), planner)
    })
}

/// Joins each row of `left` to its group, or else to the aggregates of no rows, in which a count is 0.
fn join_groups(left: PlanRef, groups: &PlanRef, terms: Vec<Expr>, planner: &Planner) -> PlanRef {
    let mut groups = Plan::clone(groups);
    let mut outputs = passed(left.columns());
    if let Plan::Aggregate { aggregates, .. } = &mut groups {
        for (column, call) in aggregates {
            let result = std::mem::replace(column, planner.column_like(column));
            outputs.push((result, or_value_of_nothing(column.expr(), call)));
        }
    }
    Join::on(JoinKind::Left, left, Arc::new(groups), terms).into_plan().project(outputs)
}

/// `value`, with NULL replaced by what `call` gives for no rows.
pub(super) fn or_value_of_nothing(value: Expr, call: &AggregateCall) -> Expr {
    if call.function != AggregateFunction::Count {
        return value;
    }
    Expr::new(Op::Coalesce, vec![value, Expr::literal(Scalar::Int(0), call.ty.clone())], call.ty.clone())
}

/// A `Limit`, taken apart so that it can be applied to each partition of its input.
struct RowRange {
    input: PlanRef,
    order: Vec<SortKey>,
    offset: u64,
    count: Option<u64>,
}

impl RowRange {
    fn new(input: &PlanRef, offset: u64, count: Option<u64>, planner: &Planner) -> Self {
        let (input, order) = Self::unsorted(input, planner);
        Self { input, order, offset, count }
    }

    /// `plan` without the sort that orders it, and the keys of that sort.
    fn unsorted(plan: &PlanRef, planner: &Planner) -> (PlanRef, Vec<SortKey>) {
        match &**plan {
            Plan::Sort { input, keys, limit: None } => {
                let columns: Vec<Column> =
                    keys.iter().map(|key| planner.column("order", key.expr.ty.clone())).collect();
                let order = keys.iter().zip(&columns).map(|(key, column)| SortKey { expr: column.expr(), ..*key });
                let order = order.collect();
                (input.extend(columns.into_iter().zip(keys.iter().map(|key| key.expr.clone()))), order)
            }
            Plan::Filter { input, .. } => {
                let (input, order) = Self::unsorted(input, planner);
                (plan.with_inputs([input]), order)
            }
            Plan::Project { input, outputs } => {
                let (input, order) = Self::unsorted(input, planner);
                let is_key = |column: &Column| order.iter().any(|key| key.expr.as_column() == Some(column.id));
                let keys = passed(input.columns().into_iter().filter(is_key));
                (input.project([outputs.clone(), keys].concat()), order)
            }
            _ => (plan.clone(), Vec::new()),
        }
    }

    /// `input` stands for `self.input`.
    fn of_each(self, input: PlanRef, partition: Vec<Expr>, planner: &Planner) -> PlanRef {
        let number = planner.column("row_number", DataType::BigInt);
        let bound = |op, rows: u64| {
            let rows = Scalar::Int(rows.min(i64::MAX as u64).into());
            Expr::compare(op, number.expr(), Expr::literal(rows, DataType::BigInt))
        };
        let first = (self.offset > 0).then(|| bound(CompareOp::Gt, self.offset));
        let last = self.count.map(|count| bound(CompareOp::Le, self.offset.saturating_add(count)));
        let call = WindowCall {
            function: WindowFunction::RowNumber,
            order: Vec::new(),
            args: Vec::new(),
            frame: Frame { unit: FrameUnit::Rows, start: FrameBound::Unbounded, end: FrameBound::CurrentRow },
            distinct: false,
            ignore_nulls: false,
            ty: DataType::BigInt,
        };
        let window = Window { input, partition, order: self.order, calls: vec![(number, call)], top: None };
        Arc::new(Plan::Window(window)).filter(first.into_iter().chain(last).collect())
    }
}
