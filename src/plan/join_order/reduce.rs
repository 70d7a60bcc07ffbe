//! Scans a table once where several parts of a join want its rows for the same few keys.
//!
//! A typical case is a subquery that averages, for each of a few products, the table that the outer query reads.

use std::sync::Arc;

use super::graph::{Class, Graph, equality, is_region};
use crate::expr::{ColumnId, Expr};
use crate::plan::condition::{rename, split_keys};
use crate::plan::copy::SharedRows;
use crate::plan::estimate::Overlap;

use crate::plan::{Join, JoinKind, Plan, PlanRef, Planner, Scan, Side};

/// A smaller table is quicker to scan again than to share.
const LEAST_ROWS: f64 = 200e3;

/// Storing a value and reading it back costs as much as scanning this many.
const STORE_COST: f64 = 5.0;

/// The scans' filters end up above their readers, and should be pushed down again.
pub fn share_reduced_scans(plan: &PlanRef, planner: &Planner) -> PlanRef {
    if !is_region(plan) {
        return plan.map_inputs(|input| share_reduced_scans(input, planner));
    }
    let mut tables = Vec::new();
    plan.walk(&mut |node| {
        if let Plan::Scan(scan) = &**node {
            tables.extend((planner.scaled(scan.table.rows()) >= LEAST_ROWS).then(|| Arc::as_ptr(&scan.table).addr()));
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
    if sources.len() < 2 || planner.scaled(table.rows()) < LEAST_ROWS {
        return None;
    }

    share_scans(region, &sources, few, key, planner)
}

/// Like [`share_reduced_scans`], for joins in their final order: two in a row that probe one table with the same keys,
/// as when a query asks whether an order has one kind of line and lacks another.
pub fn share_probed_scans(plan: &PlanRef, planner: &Planner) -> PlanRef {
    fn probe(plan: &Plan) -> Option<(&PlanRef, &Expr, Source<'_>)> {
        let Plan::Join(join @ Join { build: Side::Left, hint: None, .. }) = plan else { return None };
        let key = join.keys.first().filter(|key| !key.nulls_match && join.kind != JoinKind::Full)?;
        Some((&join.left, &key.left, trace(&join.right, key.right.as_stored_column()?)?))
    }
    plan.transform(&mut |node| {
        let (lower, upper_key, upper) = probe(node)?;
        let (few, key, source) = probe(lower)?;
        let is_same = Arc::ptr_eq(&upper.scan.table, &source.scan.table) && upper.position == source.position;
        let is_same =
            is_same && upper_key == key && !key.is_volatile() && planner.scaled(source.scan.table.rows()) >= LEAST_ROWS;
        is_same.then(|| share_scans(node, &[source, upper], few, key, planner))?
    })
}

/// `plan` with one scan in place of `sources`, of the rows that have a `key` of `few`, if those are few enough.
fn share_scans(plan: &PlanRef, sources: &[Source], few: &PlanRef, key: &Expr, planner: &Planner) -> Option<PlanRef> {
    let mut columns: Vec<_> = sources.iter().flat_map(|source| &source.scan.columns).collect();
    columns.sort_by_key(|(_, position)| position);
    columns.dedup_by_key(|(_, position)| position);
    let columns: Vec<_> =
        columns.into_iter().map(|(column, position)| (planner.column_like(column), *position)).collect();
    let at = |position: usize| &columns[columns.partition_point(|(_, other)| *other < position)].0;
    let whole = Arc::new(Plan::Scan(Scan { columns: columns.clone(), filters: Vec::new(), ..sources[0].scan.clone() }));
    let own_key = at(sources[0].position).expr();
    let overlap = Overlap::of(&[[planner.key_estimate(&whole, &own_key), planner.key_estimate(few, key)]]);
    let saved_columns = sources.iter().map(|source| source.scan.columns.len()).sum::<usize>() - columns.len();
    if overlap.present(Side::Left) * columns.len() as f64 * STORE_COST > saved_columns as f64 {
        return None;
    }

    let (keys, id) = (SharedRows::new(few, planner), planner.shared_id());
    let body = plan.substitute(&mut |node| {
        if Arc::ptr_eq(node, few) {
            return Some(keys.in_place());
        }
        let scan = sources.iter().find(|source| Arc::ptr_eq(source.node, node))?.scan;
        let columns = scan.columns.iter().map(|(column, position)| (column.clone(), at(*position).id)).collect();
        Some(Arc::new(Plan::Shared { id, columns }).filter(scan.filters.clone()))
    });
    let (wanted, names) = keys.reader(planner);
    let (on, residual) = split_keys(vec![equality(&own_key, &rename(key, &names))], &whole.column_set());
    let definition = Join { keys: on, ..Join::new(JoinKind::Semi, whole, wanted, residual) }.into_plan();
    let plan = keys.around(Arc::new(Plan::With { id, definition, body }));
    planner.define_all(&plan);
    Some(plan)
}
