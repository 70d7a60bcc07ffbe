//! Estimates how many rows a plan yields, and what its columns hold.
//!
//! Everything is worked out on demand and remembered, so a table is asked only for what some choice depends on.
//! No answer may depend on an estimate.

mod column;
mod join;
mod selectivity;
mod table;

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;

use super::{Column, Plan, PlanRef, Planner, SharedId};
use crate::expr::{ColumnId, Expr};
pub(super) use column::{ColumnEstimate, Effort};
pub(super) use join::{Overlap, joined_rows};
pub(super) use selectivity::selectivity;

/// The guess at the length of a list, and at the steps of a recursion.
const REPEATS: f64 = 10.0;

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub rows: f64,
}

/// A remembered answer for each key. No lock is held while one is worked out, which may need others.
struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone, V: Clone> Clone for Memo<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.lock().clone().into())
    }
}

impl<K: Eq + std::hash::Hash, V: Clone> Memo<K, V> {
    fn get(&self, key: K, work_out: impl FnOnce() -> V) -> V {
        if let Some(known) = self.0.lock().get(&key) {
            return known.clone();
        }
        let value = work_out();
        self.0.lock().insert(key, value.clone());
        value
    }
}

/// Nodes are known by address. Each answer holds its node, so that the address is not used again.
#[derive(Clone, Default)]
pub(super) struct Estimates {
    rows: Memo<usize, (f64, PlanRef)>,
    columns: Memo<(usize, ColumnId, Effort), (ColumnEstimate, PlanRef)>,
    /// The first estimate made of each column, which outlives the node when stored rows take its place.
    lineage: Memo<(ColumnId, Effort), ColumnEstimate>,
    tables: table::Tables,
    definitions: Memo<SharedId, PlanRef>,
}

impl Estimates {
    /// A copy without what is known of the other plans that were tried, but for the scans that keep tables alive.
    pub(super) fn of_nodes_in(&self, plan: &PlanRef) -> Self {
        let (mut nodes, copy) = (HashSet::new(), self.clone());
        plan.walk(&mut |node| _ = nodes.insert(address(node)));
        copy.rows.0.lock().retain(|node, (_, held)| nodes.contains(node) || matches!(**held, Plan::Scan(_)));
        copy.columns.0.lock().retain(|(node, ..), (_, held)| nodes.contains(node) || matches!(**held, Plan::Scan(_)));
        copy
    }
}

fn address(plan: &PlanRef) -> usize {
    Arc::as_ptr(plan).addr()
}

/// How many of `distinct` values are left when `kept` of `rows` rows are picked at random.
fn thinned(distinct: f64, rows: f64, kept: f64) -> f64 {
    if kept >= rows {
        return distinct;
    }
    (distinct * (1.0 - (1.0 - kept / rows).powf((rows / distinct).max(1.0)))).clamp(1.0, kept.max(1.0))
}

impl Planner {
    pub fn estimate(&self, plan: &PlanRef) -> Estimate {
        Estimate { rows: self.rows(plan) }
    }

    /// Gives `new` the estimate of `old`, without the cost of working it out.
    pub fn estimate_alike(&self, old: &PlanRef, new: &PlanRef) {
        self.estimates.rows.get(address(new), || (self.rows(old), new.clone()));
    }

    /// The number of different values, or combinations of values, of `keys` in the rows of `plan`.
    pub fn estimate_distinct<'a>(&self, plan: &PlanRef, keys: impl IntoIterator<Item = &'a Expr>) -> f64 {
        let rows = self.rows(plan);
        // The columns of one table have no more combinations than it has rows.
        let mut tables: Vec<(ColumnEstimate, f64)> = Vec::new();
        for key in keys {
            let rough = self.expr_estimate(plan, key, Effort::Statistics);
            let at = tables.iter().position(|(first, _)| first.origin == rough.origin).unwrap_or_else(|| {
                tables.push((rough, 1.0));
                tables.len() - 1
            });
            let (first, combinations) = &mut tables[at];
            if *combinations < first.live_rows {
                let distinct = self.expr_estimate(plan, key, Effort::Sample).distinct;
                *combinations = (*combinations * distinct).min(first.live_rows);
            }
        }
        let possible: f64 = tables.iter().map(|(_, combinations)| combinations).product();
        let seen = if tables.len() > 1 { -possible * (-rows / possible).exp_m1() } else { possible };
        seen.min(rows).max(1.0)
    }

    /// The mean size in memory of `value` in the rows of `plan`.
    pub fn estimate_bytes(&self, plan: &PlanRef, value: &Expr) -> f64 {
        self.expr_estimate(plan, value, Effort::Statistics).bytes
    }

    /// Says what the `Shared` nodes with this id read, for estimates made from now on.
    pub fn define(&self, id: SharedId, definition: &PlanRef) {
        self.estimates.definitions.0.lock().insert(id, definition.clone());
    }

    /// Calls [`Planner::define`] for every definition in `plan`.
    pub(super) fn define_all(&self, plan: &PlanRef) {
        plan.walk(&mut |node| self.define_at(node));
    }

    pub(super) fn define_at(&self, plan: &Plan) {
        match plan {
            Plan::With { id, definition, .. } => self.define(*id, definition),
            Plan::Recursive { id, columns, seed: (seed, ids), .. } => {
                let outputs = columns.iter().zip(ids).map(|(column, id)| column.renaming(*id));
                self.define(*id, &seed.project(outputs.collect()));
            }
            _ => {}
        }
    }

    fn definition(&self, id: SharedId) -> Option<PlanRef> {
        self.estimates.definitions.0.lock().get(&id).cloned()
    }

    pub(super) fn rows(&self, plan: &PlanRef) -> f64 {
        let floor = if plan.is_empty() { 0.0 } else { 1.0 };
        self.estimates.rows.get(address(plan), || (self.work_out_rows(plan).max(floor).min(1e30), plan.clone())).0
    }

    fn work_out_rows(&self, plan: &PlanRef) -> f64 {
        let at_most = |rows: f64, limit: &Option<u64>| limit.map_or(rows, |limit| rows.min(limit as f64));
        match &**plan {
            Plan::Scan(scan) => self.scaled(scan.table.rows()) * self.scan_selectivity(scan),
            Plan::Values { rows, .. } => rows.len() as f64,
            Plan::Filter { input, predicate } => {
                let estimate = |expr: &Expr| self.expr_estimate(input, expr, Effort::for_values_of(expr));
                self.rows(input) * selectivity(std::slice::from_ref(predicate), &estimate)
            }
            Plan::Join(join) => self.join_rows(join),
            Plan::Aggregate { keys, .. } if keys.is_empty() => 1.0,
            Plan::Aggregate { input, keys, .. } => self.groups(input, keys),
            Plan::Expand { input, projections, .. } => self.rows(input) * projections.len() as f64,
            Plan::Unnest { input, .. } => self.rows(input) * REPEATS,
            Plan::Sort { input, limit, .. } => at_most(self.rows(input), limit),
            Plan::Limit { input, offset, count } => at_most(self.rows(input) - *offset as f64, count),
            Plan::Union { inputs, .. } => inputs.iter().map(|(input, _)| self.rows(input)).sum(),
            Plan::Shared { id, .. } => self.definition(*id).map_or(1.0, |definition| self.rows(&definition)),
            Plan::Recursive { seed, .. } => self.rows(&seed.0) * REPEATS,
            Plan::Window(window) => self.rows(&window.input),
            Plan::Project { input, .. } | Plan::Repartition { input, .. } | Plan::With { body: input, .. } => {
                self.rows(input)
            }
        }
    }

    fn groups(&self, input: &PlanRef, keys: &[(Column, Expr)]) -> f64 {
        let Plan::Expand { input: source, columns, projections } = &**input else {
            return self.estimate_distinct(input, keys.iter().map(|(_, key)| key));
        };
        let is_key = |column: &Column| keys.iter().any(|(_, key)| key.as_column() == Some(column.id));
        let groups_of = |projection: &Vec<Expr>| {
            let grouped = columns.iter().zip(projection).filter(|(column, _)| is_key(column));
            self.estimate_distinct(source, grouped.map(|(_, expr)| expr))
        };
        projections.iter().map(groups_of).sum()
    }
}
