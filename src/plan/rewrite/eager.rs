//! Aggregates below joins, where that leaves far fewer rows to join and to group by wide keys.
//!
//! The early aggregation groups by every column that is read further up, so each of its rows meets the same matches
//! as the rows that it stands for, and the aggregation on top combines them.

use std::sync::Arc;

use super::partial::{Aggregates, TwoSteps, combiner};
use crate::expr::{AggregateCall, AggregateFunction, ColumnId, Expr, Op};
use crate::plan::condition::{is_constant, is_risky, reads_only, rename, with_nulls};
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
const MOST_KEPT: f64 = 0.85;

/// What a conditional aggregate costs for each row, in nanoseconds.
const CONDITION: f64 = 3.0;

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
    let each_final_row = cost::group(planner.rows(aggregate), keys.iter().map(|(key, _)| key));
    let mut search = Search { planner, aggregates, rows, each_final_row, best: None };
    let read = keys.iter().flat_map(|(_, key)| key.columns()).collect();
    search.descend(input, Path { read, each_row: 0.0, is_filtered: true, is_padded: false });
    let Place { node, keys: grouped, parts, .. } = search.best?;

    let early_keys: Vec<_> = grouped.iter().map(|column| (planner.column_like(column), column.expr())).collect();
    let names: ColumnMap<_> = grouped.iter().zip(&early_keys).map(|(old, (new, _))| (old.id, new.id)).collect();
    let (mut steps, mut late) = (TwoSteps::default(), Vec::new());
    for ((column, call), part) in aggregates.iter().zip(parts) {
        match part {
            Part::Whole => steps.add(column, call, |part| part, planner)?,
            Part::Branch(branch) => {
                let [condition, _, otherwise] = &call.args[0].args[..] else { return None };
                let under_condition = |part: Expr| {
                    let (otherwise, ty) = (Expr { ty: part.ty.clone(), ..otherwise.clone() }, part.ty.clone());
                    Expr::new(Op::Case, vec![rename(condition, &names), part, otherwise], ty)
                };
                steps.add(column, &branch, under_condition, planner)?
            }
            Part::Nothing => {
                let args = call.args.iter().map(|arg| rename(arg, &names)).collect();
                late.push((column.clone(), AggregateCall { args, ..call.clone() }));
            }
        }
    }
    let early = Arc::new(Plan::Aggregate { input: node.clone(), keys: early_keys, aggregates: steps.first.clone() });
    let joins = order_joins(&replace(input, &node, &early, &names), planner);
    let keys = keys.iter().map(|(column, key)| (column.clone(), rename(key, &names))).collect();
    Some(steps.finish(joins, keys, late))
}

/// How much of an aggregate can be computed early.
enum Part {
    Whole,
    /// Its argument is a CASE: this call of the one branch goes early, and the condition is tested late.
    Branch(AggregateCall),
    /// It is a minimum or a maximum, to which repeats make no difference.
    Nothing,
}

impl Part {
    /// With `is_padded`, an outer join may put NULL in all of `columns`, and such rows have no early group.
    fn of(call: &AggregateCall, columns: &ColumnSet, is_padded: bool) -> Option<Self> {
        let is_null = |expr: &Expr| expr.as_literal() == Some(&Scalar::Null);
        let fits = |args: &[Expr]| {
            args.iter().all(|arg| reads_only(arg, columns))
                && (!is_padded || args.first().is_some_and(|arg| is_null(&with_nulls(arg, columns))))
        };
        let is_neutral = |value: &Expr| {
            is_null(value) || (call.function == AggregateFunction::Sum && value.as_literal() == Some(&Scalar::Int(0)))
        };
        match &call.args[..] {
            args if fits(args) => Some(Self::Whole),
            [Expr { op: Op::Case, args, .. }]
                if args.len() == 3 && !is_constant(&args[1]) && fits(&args[1..2]) && is_neutral(&args[2]) =>
            {
                Some(Self::Branch(AggregateCall { args: vec![args[1].clone()], ..call.clone() }))
            }
            _ => matches!(call.function, AggregateFunction::Min | AggregateFunction::Max).then_some(Self::Nothing),
        }
    }

    /// What the late part of `call` reads.
    fn late<'a>(&self, call: &'a AggregateCall) -> &'a [Expr] {
        match self {
            Self::Whole => &[],
            Self::Branch(_) => &call.args[0].args[..1],
            Self::Nothing => &call.args,
        }
    }
}

fn replace(plan: &PlanRef, old: &PlanRef, new: &PlanRef, names: &ColumnMap<ColumnId>) -> PlanRef {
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
    is_padded: bool,
}

struct Place {
    node: PlanRef,
    keys: Vec<Column>,
    parts: Vec<Part>,
    gain: f64,
}

struct Search<'a> {
    planner: &'a Planner,
    aggregates: &'a Aggregates,
    /// The rows that the aggregation reads, and what it spends on each.
    rows: f64,
    each_final_row: f64,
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
                for side in [Side::Left, Side::Right].into_iter().take(1 + usize::from(join.kind.yields_pairs())) {
                    let is_probed = side != join.build;
                    let own = if is_probed {
                        cost::probe(self.planner.rows(join.input(join.build)))
                    } else {
                        cost::BUILD_ROW
                    };
                    let path = Path {
                        read: path.read.clone(),
                        each_row: path.each_row + own + 1.0,
                        is_filtered: path.is_filtered && is_probed,
                        is_padded: path.is_padded || join.kind.keeps_unmatched(side.other()),
                    };
                    self.consider(join.input(side), &path);
                    self.descend(join.input(side), path);
                }
            }
            _ => {}
        }
    }

    fn consider(&mut self, node: &PlanRef, path: &Path) -> Option<()> {
        let all_rows = self.planner.rows(node);
        let rows = Some(if path.is_filtered { all_rows.min(self.rows) } else { all_rows })
            .filter(|&rows| rows >= LEAST_ROWS)?;
        let (columns, calls) = (node.column_set(), self.aggregates.iter().map(|(_, call)| call));
        let parts: Vec<_> =
            calls.clone().map(|call| Part::of(call, &columns, path.is_padded)).collect::<Option<_>>()?;
        let late: ColumnSet =
            parts.iter().zip(calls).flat_map(|(part, call)| part.late(call)).flat_map(Expr::columns).collect();
        let is_read = |column: &Column| path.read.contains(&column.id) || late.contains(&column.id);
        let keys =
            Some(node.columns().into_iter().filter(is_read).collect::<Vec<_>>()).filter(|keys| !keys.is_empty())?;
        let groups = self.planner.estimate_distinct(node, &keys.iter().map(Column::expr).collect::<Vec<_>>());
        let kept = Some(groups / all_rows).filter(|&kept| kept <= MOST_KEPT)?;

        let conditions = parts.iter().filter(|part| matches!(part, Part::Branch(_))).count() as f64;
        let saved = rows * path.each_row + self.rows * (self.each_final_row + conditions * CONDITION);
        let spent = STAGE + rows * (cost::group(rows * kept, &keys) + kept * cost::BUILD_ROW);
        let gain = (1.0 - kept) * saved - MARGIN * spent;
        (gain > self.best.as_ref().map_or(0.0, |best| best.gain))
            .then(|| self.best = Some(Place { node: node.clone(), keys, parts, gain }))
    }
}
