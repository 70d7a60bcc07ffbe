//! Clears projections out of the way, so that joins meet joins and unions meet unions, and computes repeated
//! aggregates and keys once.
//!
//! A node may end up with more columns than it had, or with other ids for them; the root is given its own back.

use std::hash::Hash;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::expr::{ColumnId, Expr};
use crate::plan::condition::{definitions, is_constant, reads, rename, size, substitute};
use crate::plan::walk::{ColumnMap, ColumnSet, passed};
use crate::plan::{Column, Join, JoinKind, Plan, PlanRef, Side};

pub fn flatten(plan: &PlanRef) -> PlanRef {
    let mut names = ColumnMap::new();
    let flat = plan.transform(&mut |node| {
        let mut node = Plan::clone(node);
        node.rename_reads(&names);
        Some(flatten_node(node, &mut names))
    });
    let outputs: Vec<_> =
        plan.columns().into_iter().map(|column| (column.clone(), rename(&column.expr(), &names))).collect();
    merge_projections(&flat, outputs)
}

/// `names` gets the id to read in place of each column that goes away.
fn flatten_node(node: Plan, names: &mut ColumnMap<ColumnId>) -> PlanRef {
    match node {
        Plan::Project { input, outputs } => {
            let (mut kept, mut seen) = (Vec::new(), ColumnSet::new());
            for (mut column, expr) in outputs {
                if let Some(id) = expr.as_column() {
                    names.insert(std::mem::replace(&mut column.id, id), id);
                }
                if seen.insert(column.id) {
                    kept.push((column, expr));
                }
            }
            if kept.iter().all(|(_, expr)| expr.as_column().is_some()) {
                input
            } else {
                merge_projections(&input, kept)
            }
        }
        Plan::Aggregate { ref input, .. } if is_foldable(input, &node) => {
            let Plan::Project { input: source, outputs } = &**input else { unreachable!() };
            let mut node = Arc::unwrap_or_clone(node.with_inputs([source.clone()]));
            let values = definitions(outputs);
            node.exprs_mut().into_iter().for_each(|expr| *expr = substitute(expr, &values));
            flatten_node(node, names)
        }
        Plan::Aggregate { input, keys, aggregates } => {
            let keys = first_of_each(keys, names, Expr::is_volatile);
            let aggregates = first_of_each(aggregates, names, |call| call.exprs().any(Expr::is_volatile));
            let (keys, derived) = split_derived_keys(keys);
            let plan = Arc::new(Plan::Aggregate { input, keys, aggregates });
            if derived.is_empty() { plan } else { plan.extend(derived) }
        }
        Plan::Union { columns, inputs } => {
            Arc::new(Plan::Union { columns, inputs: inputs.into_iter().flat_map(branches).collect() })
        }
        Plan::Join(join) => hoist_projections(join),
        other => Arc::new(other),
    }
}

/// Whether `input` is a projection that `aggregate` can compute itself, and so come to stand on a join.
fn is_foldable(input: &Plan, aggregate: &Plan) -> bool {
    const MOST_NODES: usize = 40;
    let is_small = |expr: &&Expr| size(expr) <= MOST_NODES;
    matches!(input, Plan::Project { .. })
        && !input.is_volatile()
        && input.exprs().iter().chain(&aggregate.exprs()).all(is_small)
}

/// One projection in place of two, unless that would compute something twice or under a condition.
fn merge_projections(input: &PlanRef, outputs: Vec<(Column, Expr)>) -> PlanRef {
    let Plan::Project { input: source, outputs: inner } = &**input else { return input.project(outputs) };
    let computed: ColumnSet = inner
        .iter()
        .filter(|(_, expr)| !expr.args.is_empty() || expr.is_volatile())
        .map(|(column, _)| column.id)
        .collect();
    let mut seen = ColumnSet::new();
    let mut is_plain_use = |expr: &Expr| !reads(expr, &computed) || expr.as_column().is_some_and(|id| seen.insert(id));
    if !outputs.iter().all(|(_, expr)| is_plain_use(expr)) {
        return input.project(outputs);
    }
    let values = definitions(inner);
    source.project(outputs.into_iter().map(|(column, expr)| (column, substitute(&expr, &values))).collect())
}

fn first_of_each<T: Clone + Eq + Hash>(
    outputs: Vec<(Column, T)>,
    names: &mut ColumnMap<ColumnId>,
    is_volatile: impl Fn(&T) -> bool,
) -> Vec<(Column, T)> {
    let mut firsts = HashMap::new();
    let is_first = |(column, value): &(Column, T)| {
        let first = if is_volatile(value) { column.id } else { *firsts.entry(value.clone()).or_insert(column.id) };
        names.insert(column.id, first);
        first == column.id
    };
    outputs.into_iter().filter(is_first).collect()
}

type Outputs = Vec<(Column, Expr)>;

/// The keys to group by, and those that can be computed from them afterwards. At least one key stays.
fn split_derived_keys(keys: Outputs) -> (Outputs, Outputs) {
    // Equal floats can differ in the sign of zero, which a function may bring out.
    let is_source = |key: &Expr| key.ty.physical() != crate::vector::Physical::Float && !key.ty.is_nested();
    let sources = keys.iter().filter(|(_, key)| is_source(key));
    let names: ColumnMap<_> = sources.filter_map(|(column, key)| Some((key.as_column()?, column.id))).collect();
    let has_varying_key = keys.iter().any(|(_, key)| !is_constant(key));
    let (derived, kept): (Outputs, Outputs) = keys.into_iter().partition(|(_, key)| {
        let is_determined = key.columns().iter().all(|id| names.contains_key(id)) && !key.is_volatile();
        has_varying_key && key.as_column().is_none() && is_determined
    });
    (kept, derived.into_iter().map(|(column, key)| (column, rename(&key, &names))).collect())
}

fn branches((input, ids): (PlanRef, Vec<ColumnId>)) -> Vec<(PlanRef, Vec<ColumnId>)> {
    let Plan::Union { columns, inputs } = &*input else { return vec![(input, ids)] };
    let places: Vec<_> = ids.iter().filter_map(|id| columns.iter().position(|column| column.id == *id)).collect();
    inputs.iter().map(|(branch, ids)| (branch.clone(), places.iter().map(|&at| ids[at]).collect())).collect()
}

/// Moves above `join` the projections that stand between it and lower joins, and that its condition does not need.
fn hoist_projections(mut join: Join) -> PlanRef {
    let mut hoisted = Vec::new();
    let sides: &[Side] = match join.kind {
        JoinKind::Inner => &[Side::Left, Side::Right],
        JoinKind::Full => &[],
        _ => &[Side::Left],
    };
    for &side in sides {
        let projection = join.input(side).clone();
        let Plan::Project { input, outputs } = &*projection else { continue };
        let computed = outputs.iter().filter(|(column, expr)| expr.as_column() != Some(column.id));
        let ids = computed.clone().map(|(column, _)| column.id).collect();
        let is_needed = join.conditions().iter().any(|term| reads(term, &ids));
        if matches!(**input, Plan::Join(_)) && !is_needed && !projection.is_volatile() {
            hoisted.extend(computed.cloned());
            *(if side == Side::Left { &mut join.left } else { &mut join.right }) = input.clone();
        }
    }
    let plan = join.into_plan();
    if hoisted.is_empty() { plan } else { plan.project([passed(plan.columns()), hoisted].concat()) }
}
