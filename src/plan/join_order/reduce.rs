//! Scans a table once where several parts of a join want its rows for the same few keys.
//!
//! A typical case is a subquery that averages, for each of a few products, the table that the outer query reads.

use std::sync::Arc;

use super::graph::{Class, Graph, equality, is_region};
use crate::expr::{ColumnId, Expr};
use crate::plan::condition::{rename, split_keys};
use crate::plan::copy::SharedRows;
use crate::plan::estimate::Overlap;
use crate::plan::walk::ColumnMap;
use crate::plan::{Join, JoinKind, Plan, PlanRef, Planner, Scan, Side};

/// A smaller table is quicker to scan again than to share.
const LEAST_ROWS: f64 = 200e3;

/// Storing a greater share of the table would cost about as much as the scan that it saves.
const MOST_KEPT: f64 = 0.03;

/// The scans' filters end up above their readers, and should be pushed down again.
pub fn share_reduced_scans(plan: &PlanRef, planner: &Planner) -> PlanRef {
    if !is_region(plan) {
        return plan.map_inputs(|input| share_reduced_scans(input, planner));
    }
    let mut tables = Vec::new();
    plan.walk(&mut |node| {
        if let Plan::Scan(scan) = &**node {
            tables.extend((scan.table.rows() >= LEAST_ROWS).then(|| Arc::as_ptr(&scan.table).addr()));
        }
    });
    if (1..tables.len()).all(|at| !tables[..at].contains(&tables[at])) {
        return plan.clone();
    }
    let graph = Graph::new(plan, planner, &mut PlanRef::clone);
    graph
        .classes
        .iter()
        .find_map(|class| share(plan, &graph, class, planner))
        .unwrap_or_else(|| below_region(plan, planner))
}

fn below_region(plan: &PlanRef, planner: &Planner) -> PlanRef {
    plan.map_inputs(
        |input| if is_region(input) { below_region(input, planner) } else { share_reduced_scans(input, planner) },
    )
}

/// A scan whose rows are of no use unless the column at `position` has one of a class's values.
struct Source<'a> {
    node: &'a PlanRef,
    scan: &'a Scan,
    position: usize,
}

fn trace(node: &PlanRef, id: ColumnId) -> Option<Source<'_>> {
    match &**node {
        Plan::Scan(scan) => {
            let (_, position) = scan.columns.iter().find(|(column, _)| column.id == id)?;
            Some(Source { node, scan, position: *position })
        }
        Plan::Filter { input, .. } => trace(input, id),
        Plan::Project { input, outputs } | Plan::Aggregate { input, keys: outputs, .. } => {
            trace(input, outputs.iter().find(|(column, _)| column.id == id)?.1.as_stored_column()?)
        }
        Plan::Join(join) if join.kind == JoinKind::Inner && join.right.yields(id) => trace(&join.right, id),
        Plan::Join(join) if join.kind != JoinKind::Full && join.left.yields(id) => trace(&join.left, id),
        _ => None,
    }
}

fn share(region: &PlanRef, graph: &Graph, class: &Class, planner: &Planner) -> Option<PlanRef> {
    let members = class.members.iter().map(|(relation, key)| (&graph.relations[*relation].plan, key));
    let mut sources: Vec<_> = members.clone().filter_map(|(plan, key)| trace(plan, key.as_stored_column()?)).collect();
    let largest = sources.iter().max_by(|a, b| a.scan.table.rows().total_cmp(&b.scan.table.rows()))?;
    let (table, position) = (largest.scan.table.clone(), largest.position);
    sources.retain(|source| Arc::ptr_eq(&source.scan.table, &table) && source.position == position);
    let is_other_scan = |plan: &Plan| matches!(plan, Plan::Scan(scan) if !Arc::ptr_eq(&scan.table, &table));
    let (few, key) = members
        .filter(|(plan, _)| is_other_scan(plan))
        .min_by(|a, b| planner.rows(a.0).total_cmp(&planner.rows(b.0)))?;
    if sources.len() < 2 || table.rows() < LEAST_ROWS {
        return None;
    }

    let mut columns: Vec<_> = sources.iter().flat_map(|source| &source.scan.columns).collect();
    columns.sort_by_key(|(_, position)| position);
    columns.dedup_by_key(|(_, position)| position);
    let columns: Vec<_> =
        columns.into_iter().map(|(column, position)| (planner.column_like(column), *position)).collect();
    let at = |position: usize| &columns[columns.partition_point(|(_, other)| *other < position)].0;
    let whole = Arc::new(Plan::Scan(Scan { columns: columns.clone(), filters: Vec::new(), ..sources[0].scan.clone() }));
    let overlap = Overlap::of(&[[planner.key_estimate(&whole, &at(position).expr()), planner.key_estimate(few, key)]]);
    if overlap.present(Side::Left) > MOST_KEPT {
        return None;
    }

    let keys = SharedRows::new(few, planner);
    let id = planner.shared_id();
    let body = region.transform(&mut |node| {
        if Arc::ptr_eq(node, few) {
            return Some(keys.in_place());
        }
        let scan = sources.iter().find(|source| Arc::ptr_eq(source.node, node))?.scan;
        let columns = scan.columns.iter().map(|(column, position)| (column.clone(), at(*position).id)).collect();
        Some(Arc::new(Plan::Shared { id, columns }).filter(scan.filters.clone()))
    });
    let definition = having_keys(whole, &at(position).expr(), keys.reader(planner), key);
    Some(keys.around(Arc::new(Plan::With { id, definition, body })))
}

fn having_keys(rows: PlanRef, own_key: &Expr, (few, names): (PlanRef, ColumnMap<ColumnId>), key: &Expr) -> PlanRef {
    let (keys, residual) = split_keys(vec![equality(own_key, &rename(key, &names))], &rows.column_set());
    Join { keys, ..Join::new(JoinKind::Semi, rows, few, residual) }.into_plan()
}
