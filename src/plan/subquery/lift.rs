//! Lifts the correlated conditions of a subquery to its top, where they can join it to the outer rows.
//!
//! The lifted plan also yields rows that no outer row asks for, so nothing risky may stay below a lifted condition.

use std::sync::Arc;

use super::{RowRange, is_correlated, node_reads};
use crate::expr::{CompareOp, Expr};
use crate::plan::condition::{as_key, is_risky, reads, reads_only};
use crate::plan::walk::{ColumnSet, passed};
use crate::plan::{JoinKey, JoinKind, Plan, PlanRef, Planner, Window};

/// For any outer row, the subquery's rows are those of `plan`, which is not correlated, that meet `terms`.
pub(super) struct Lifted {
    pub plan: PlanRef,
    pub terms: Vec<Expr>,
}

pub(super) struct Lifter<'a> {
    pub outer: &'a ColumnSet,
    pub planner: &'a Planner,
}

/// Terms that pick whole partitions of a plan's rows. The left of each key is the outer expression.
struct Partitioning {
    keys: Vec<JoinKey>,
    outer_terms: Vec<Expr>,
}

impl Lifter<'_> {
    pub fn lift(&self, plan: &PlanRef) -> Option<Lifted> {
        if !is_correlated(plan, self.outer) {
            return Some(Lifted { plan: plan.clone(), terms: Vec::new() });
        }
        match &**plan {
            Plan::Filter { input, predicate } => {
                let Lifted { plan, mut terms } = self.lift(input)?;
                let kept = self.lift_terms(predicate.clone().conjuncts(), &mut terms);
                Some(Lifted { plan: plan.filter(kept), terms })
            }
            Plan::Join(join) if join.kind == JoinKind::Inner => {
                let (left, right) = (self.lift(&join.left)?, self.lift(&join.right)?);
                let mut terms = [left.terms, right.terms].concat();
                let kept = self.lift_terms(join.conditions(), &mut terms);
                Some(Lifted { plan: join.rebuilt(left.plan, right.plan, kept).into_plan(), terms })
            }
            node if !self.can_stay(node) => None,
            Plan::Join(join) if join.kind != JoinKind::Full && !is_correlated(&join.right, self.outer) => {
                let left = self.lift(&join.left)?;
                Some(Lifted { plan: plan.with_inputs([left.plan, join.right.clone()]), terms: left.terms })
            }
            Plan::With { definition, body, .. } if !is_correlated(definition, self.outer) => {
                let body = self.lift(body)?;
                Some(Lifted { plan: plan.with_inputs([definition.clone(), body.plan]), terms: body.terms })
            }
            Plan::Unnest { input, .. } | Plan::Sort { input, limit: None, .. } | Plan::Repartition { input, .. } => {
                let input = self.lift(input)?;
                Some(Lifted { plan: plan.with_inputs([input.plan]), terms: input.terms })
            }
            Plan::Project { input, outputs } => {
                let Lifted { plan, terms } = self.lift(input)?;
                let mut needed: ColumnSet = terms.iter().flat_map(Expr::columns).collect();
                needed.retain(|id| outputs.iter().all(|(column, _)| column.id != *id));
                let more = passed(plan.columns().into_iter().filter(|column| needed.contains(&column.id)));
                Some(Lifted { plan: plan.project([outputs.clone(), more].concat()), terms })
            }
            Plan::Aggregate { keys, .. } if !keys.is_empty() => self.lift_groups(plan),
            Plan::Window(window) => {
                let (Lifted { plan: input, terms }, more) = self.lift_partitioned(&window.input)?;
                let partition = [window.partition.clone(), more].concat();
                Some(Lifted { plan: Arc::new(Plan::Window(Window { input, partition, ..window.clone() })), terms })
            }
            Plan::Limit { input, offset, count } => {
                let range = RowRange::new(input, *offset, *count, self.planner);
                let (Lifted { plan, terms }, partition) = self.lift_partitioned(&range.input)?;
                Some(Lifted { plan: range.of_each(plan, partition, self.planner), terms })
            }
            _ => None,
        }
    }

    /// Lifts through an aggregation, by grouping on the inner side of each equality too. No group comes of no rows.
    pub fn lift_groups(&self, aggregate: &PlanRef) -> Option<Lifted> {
        let Plan::Aggregate { input, keys, aggregates } = &**aggregate else { return None };
        let input = self.lift(input).filter(|_| self.can_stay(aggregate))?;
        let Partitioning { keys: equalities, outer_terms: mut terms } = self.partitioning(&input.terms)?;
        let mut keys = keys.clone();
        let columns = input.plan.columns();
        for JoinKey { left, right, nulls_match } in equalities {
            let key = self.planner.column_for(&right, &columns);
            terms.push(Expr::compare(if nulls_match { CompareOp::Same } else { CompareOp::Eq }, left, key.expr()));
            keys.push((key, right));
        }
        let plan = Arc::new(Plan::Aggregate { input: input.plan, keys, aggregates: aggregates.clone() });
        Some(Lifted { plan, terms })
    }

    fn can_stay(&self, node: &Plan) -> bool {
        !node_reads(node, self.outer) && !node.exprs().into_iter().any(is_risky)
    }

    /// Moves to `lifted` the terms that are correlated or that a lifted one may guard, and returns the others.
    fn lift_terms(&self, terms: Vec<Expr>, lifted: &mut Vec<Expr>) -> Vec<Expr> {
        let mut kept = Vec::new();
        for term in terms {
            let moves = reads(&term, self.outer) || (!lifted.is_empty() && is_risky(&term));
            if moves { lifted.push(term) } else { kept.push(term) }
        }
        kept
    }

    /// Lifts from `plan`, and gives the expressions whose values an outer row fixes.
    fn lift_partitioned(&self, plan: &PlanRef) -> Option<(Lifted, Vec<Expr>)> {
        let lifted = self.lift(plan)?;
        let partition = self.partitioning(&lifted.terms)?.keys.into_iter().map(|key| key.right).collect();
        Some((lifted, partition))
    }

    fn partitioning(&self, terms: &[Expr]) -> Option<Partitioning> {
        let (outer_terms, others): (Vec<_>, Vec<_>) =
            terms.iter().cloned().partition(|term| reads_only(term, self.outer));
        let keys = others.iter().map(|term| as_key(term, self.outer)).collect::<Option<_>>()?;
        Some(Partitioning { keys, outer_terms })
    }
}
