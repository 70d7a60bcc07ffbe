//! Aggregates below joins, where that leaves far fewer rows to join and to group by wide keys.
//!
//! The early aggregation groups by every column that is read further up, so each of its rows meets the same matches
//! as the rows that it stands for, and the aggregation on top combines them.

use std::sync::Arc;

use super::partial::{Aggregates, TwoSteps, combiner};
use crate::expr::{AggregateCall, Expr};
use crate::plan::condition::{is_risky, reads_only, rename, with_nulls};
use crate::plan::join_order::{cost, order_joins};
use crate::plan::walk::{ColumnMap, ColumnSet};
use crate::plan::{Column, Join, JoinKind, Plan, PlanRef, Planner, Side};
use crate::vector::{Physical, Scalar};

/// Below this many rows, one more stage costs more than it can save.
const LEAST_ROWS: f64 = 30e3;

/// What starting and finishing a stage costs, in nanoseconds.
const STAGE: f64 = 100e3;

/// The saving must be this many times the cost, since both are estimates.
const MARGIN: f64 = 1.2;

/// An aggregation that keeps more than this share of its rows is not worth having.
const MOST_KEPT: f64 = 0.4;

/// The joins of `plan` must be in order already.
pub fn aggregate_early(plan: &PlanRef, planner: &Planner) -> PlanRef {
    plan.transform(&mut |node| match &**node {
        Plan::Aggregate { .. } => split(node, planner),
        Plan::Join(join) => with_distinct_keys(join, planner),
        _ => None,
    })
}

/// An existence test that builds a table of many equal keys does better to drop the repeats first.
fn with_distinct_keys(join: &Join, planner: &Planner) -> Option<PlanRef> {
    let is_bitmap = matches!(&join.keys[..], [key] if key.right.ty.physical() == Physical::Int);
    if join.kind.yields_pairs() || join.residual.is_some() || join.keys.is_empty() || is_bitmap {
        return None;
    }
    let (mut join, columns) = (join.clone(), join.right.columns());
    let keys = join.keys.iter_mut().map(|key| {
        let column = planner.column_for(&key.right, &columns);
        (column.clone(), std::mem::replace(&mut key.right, column.expr()))
    });
    let distinct =
        Arc::new(Plan::Aggregate { input: join.right.clone(), keys: keys.collect(), aggregates: Vec::new() });
    let right = split(&distinct, planner)?;
    Some(order_joins(&Join { right, ..join }.into_plan(), planner))
}

fn split(aggregate: &PlanRef, planner: &Planner) -> Option<PlanRef> {
    let Plan::Aggregate { input, keys, aggregates } = &**aggregate else { return None };
    let can_move = |call: &AggregateCall| combiner(call).is_some() && !call.args.iter().any(is_risky);
    let is_join = matches!(**input, Plan::Join(_) | Plan::Filter { .. });
    if !is_join || aggregate.is_volatile() || !aggregates.iter().all(|(_, call)| can_move(call)) {
        return None;
    }
    let rows = Some(planner.rows(input)).filter(|&rows| rows >= LEAST_ROWS)?;
    let mut search = Search { planner, aggregate, aggregates, rows, best: None };
    let read = keys.iter().flat_map(|(_, key)| key.columns()).collect();
    search.descend(input, Path { read, each_row: 0.0, is_filtered: true });
    let Place { node, keys: grouped, .. } = search.best?;

    let steps = TwoSteps::new(aggregates, planner)?;
    let early_keys: Vec<_> = grouped.iter().map(|column| (planner.column_like(column), column.expr())).collect();
    let names: ColumnMap<_> = grouped.iter().zip(&early_keys).map(|(old, (new, _))| (old.id, new.id)).collect();
    let early = Arc::new(Plan::Aggregate { input: node.clone(), keys: early_keys, aggregates: steps.first.clone() });
    let joins = order_joins(&replace(input, &node, &early, &names), planner);
    let keys = keys.iter().map(|(column, key)| (column.clone(), rename(key, &names))).collect();
    Some(steps.finish(joins, keys, Vec::new()))
}

fn replace(plan: &PlanRef, old: &PlanRef, new: &PlanRef, names: &ColumnMap<crate::expr::ColumnId>) -> PlanRef {
    if Arc::ptr_eq(plan, old) {
        return new.clone();
    }
    let replaced = plan.map_inputs(|input| replace(input, old, new, names));
    if Arc::ptr_eq(&replaced, plan) {
        return replaced;
    }
    let mut node = Arc::unwrap_or_clone(replaced);
    node.rename_reads(names);
    Arc::new(node)
}

/// What lies between a node and the aggregation.
#[derive(Clone)]
struct Path {
    read: ColumnSet,
    /// What the joins spend on each of its rows.
    each_row: f64,
    /// The node is probed all the way, so the filters of the joins reach it.
    is_filtered: bool,
}

struct Place {
    node: PlanRef,
    keys: Vec<Column>,
    gain: f64,
}

struct Search<'a> {
    planner: &'a Planner,
    aggregate: &'a PlanRef,
    aggregates: &'a Aggregates,
    /// The rows that the aggregation reads.
    rows: f64,
    best: Option<Place>,
}

impl Search<'_> {
    fn descend(&mut self, node: &PlanRef, mut path: Path) {
        if node.is_volatile() {
            return;
        }
        path.read.extend(node.exprs().into_iter().flat_map(Expr::columns));
        match &**node {
            Plan::Filter { input, .. } => self.descend(input, path),
            Plan::Join(join) if join.kind != JoinKind::Full => {
                for side in
                    [Side::Left, Side::Right].into_iter().filter(|&side| self.can_enter(join, side)).collect::<Vec<_>>()
                {
                    let is_probed = side != join.build;
                    let each_row = if is_probed {
                        cost::probe(self.planner.rows(join.input(join.build)))
                    } else {
                        cost::BUILD_ROW
                    };
                    let is_filtered = path.is_filtered && is_probed;
                    let path = Path { read: path.read.clone(), each_row: path.each_row + each_row + 1.0, is_filtered };
                    self.consider(join.input(side), &path);
                    self.descend(join.input(side), path);
                }
            }
            _ => {}
        }
    }

    fn can_enter(&self, join: &Join, side: Side) -> bool {
        let columns = join.input(side).column_set();
        let ignores_padding = |call: &AggregateCall| {
            call.args.first().is_some_and(|arg| with_nulls(arg, &columns).as_literal() == Some(&Scalar::Null))
        };
        let mut calls = self.aggregates.iter().map(|(_, call)| call);
        calls.clone().flat_map(|call| &call.args).all(|arg| reads_only(arg, &columns))
            && match join.kind {
                _ if side == Side::Left => true,
                JoinKind::Left => calls.all(ignores_padding),
                kind => kind == JoinKind::Inner,
            }
    }

    fn consider(&mut self, node: &PlanRef, path: &Path) {
        let keys: Vec<_> = node.columns().into_iter().filter(|column| path.read.contains(&column.id)).collect();
        let all_rows = self.planner.rows(node);
        let rows = if path.is_filtered { all_rows.min(self.rows) } else { all_rows };
        if keys.is_empty() || rows < LEAST_ROWS {
            return;
        }
        let kept = self.planner.estimate_distinct(node, &keys.iter().map(Column::expr).collect::<Vec<_>>()) / all_rows;
        if kept > MOST_KEPT {
            return;
        }
        let spent = STAGE + rows * (cost::group(rows * kept, cost::bytes(&keys)) + kept * cost::BUILD_ROW);
        let final_keys = self.aggregate.defined().len() - self.aggregates.len();
        let each_final_row = cost::group(
            self.planner.rows(self.aggregate),
            cost::bytes(self.aggregate.defined().into_iter().take(final_keys)),
        );
        let gain = (1.0 - kept) * (rows * path.each_row + self.rows * each_final_row) - MARGIN * spent;
        if gain > self.best.as_ref().map_or(0.0, |best| best.gain) {
            self.best = Some(Place { node: node.clone(), keys, gain });
        }
    }
}
