//! Spells DISTINCT aggregates as two aggregations: the first also groups by the arguments.
//!
//! Calls that cannot share a first aggregation are computed apart and joined on the keys. That keeps each table's
//! keys narrow, and asks nothing of the functions.

use std::sync::Arc;

use super::partial::{Aggregates, TwoSteps, combiner};
use crate::expr::{AggregateCall, AggregateFunction, CompareOp, Expr};
use crate::plan::condition::rename;
use crate::plan::copy::SharedRows;
use crate::plan::simplify::without_repeats;
use crate::plan::{Column, Join, JoinKind, Plan, PlanRef, Planner};

pub fn expand_distinct(plan: &PlanRef, planner: &Planner) -> PlanRef {
    plan.transform(&mut |node| match &**node {
        Plan::Aggregate { input, keys, aggregates } if aggregates.iter().any(|(_, call)| call.distinct) => {
            let mut batches = batches(aggregates);
            Some(match batches.len() {
                1 => in_two_levels(input.clone(), keys.clone(), batches.remove(0), planner),
                _ => joined(input, keys, batches, planner),
            })
        }
        _ => None,
    })
}

fn operands(call: &AggregateCall) -> Vec<Expr> {
    without_repeats(call.exprs().cloned().collect())
}

/// Sorts the calls into sets that can be computed together.
fn batches(aggregates: &[(Column, AggregateCall)]) -> Vec<Aggregates> {
    let (mut batches, mut plain) = (Vec::<Aggregates>::new(), Vec::new());
    for (column, mut call) in aggregates.iter().cloned() {
        call.distinct &= !matches!(call.function, AggregateFunction::Min | AggregateFunction::Max);
        match batches.iter_mut().find(|batch| operands(&batch[0].1) == operands(&call)) {
            _ if !call.distinct => plain.push((column, call)),
            Some(batch) => batch.push((column, call)),
            None => batches.push(vec![(column, call)]),
        }
    }
    match batches.first_mut() {
        Some(batch) if plain.iter().all(|(_, call)| combiner(call).is_some()) => batch.extend(plain),
        _ => batches.push(plain),
    }
    batches
}

fn in_two_levels(input: PlanRef, keys: Vec<(Column, Expr)>, batch: Aggregates, planner: &Planner) -> PlanRef {
    let (mut distinct, plain): (Aggregates, Aggregates) = batch.into_iter().partition(|(_, call)| call.distinct);
    let Some(steps) = TwoSteps::new(&plain, planner).filter(|_| !distinct.is_empty()) else {
        return Arc::new(Plan::Aggregate { input, keys, aggregates: plain });
    };
    let mut fine_keys: Vec<_> = keys.iter().map(|(column, key)| (planner.column_like(column), key.clone())).collect();
    let coarse_keys = keys.into_iter().zip(&fine_keys).map(|((column, _), (fine, _))| (column, fine.expr())).collect();
    let columns = input.columns();
    for (_, call) in &mut distinct {
        call.distinct = false;
        for operand in call.exprs_mut().filter(|operand| operand.as_literal().is_none()) {
            let at = fine_keys.iter().position(|(_, key)| key == operand).unwrap_or_else(|| {
                fine_keys.push((planner.column_for(operand, &columns), operand.clone()));
                fine_keys.len() - 1
            });
            *operand = fine_keys[at].0.expr();
        }
    }
    if fine_keys.is_empty() {
        // With no key at all, even no rows would make a group.
        fine_keys.push((planner.column("key", crate::vector::DataType::Boolean), Expr::boolean(true)));
    }
    let fine = Arc::new(Plan::Aggregate { input, keys: fine_keys, aggregates: steps.first.clone() });
    steps.finish(fine, coarse_keys, distinct)
}

fn joined(input: &PlanRef, keys: &[(Column, Expr)], batches: Vec<Aggregates>, planner: &Planner) -> PlanRef {
    // The keys are computed before the rows are shared, so that all readers agree on a volatile one.
    let computed: Vec<_> = keys.iter().map(|(column, key)| (planner.column_like(column), key.clone())).collect();
    let rows = SharedRows::new(&input.extend(computed.clone()), planner);
    let mut all: Option<PlanRef> = None;
    for mut batch in batches {
        let (reader, names) = rows.reader(planner);
        batch.iter_mut().flat_map(|(_, call)| call.exprs_mut()).for_each(|expr| *expr = rename(expr, &names));
        let own_keys = keys.iter().zip(&computed).map(|((column, _), (source, _))| {
            (if all.is_none() { column.clone() } else { planner.column_like(column) }, rename(&source.expr(), &names))
        });
        let own_keys: Vec<_> = own_keys.collect();
        let same =
            keys.iter().zip(&own_keys).map(|((a, _), (b, _))| Expr::compare(CompareOp::Same, a.expr(), b.expr()));
        let same = same.collect();
        let part = in_two_levels(reader, own_keys, batch, planner);
        all = Some(match all {
            None => part,
            Some(earlier) => Join::on(JoinKind::Inner, earlier, part, same).into_plan(),
        });
    }
    rows.around(all.expect("there are several batches"))
}
