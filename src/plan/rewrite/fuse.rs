//! Finds joins and aggregations that a query asks for more than once, and computes them once.
//!
//! The repeats may differ in their columns and aggregates. Aggregations without keys may also differ in their filters:
//! the fused one reads the rows that any of them wants, and each aggregate skips those of the others.

use std::sync::Arc;

use hashbrown::HashMap;

use super::partial::combiner;
use super::shared::LEAST_SCANNED;
use crate::expr::{ColumnId, Expr, Op};
use crate::plan::condition::{is_risky, rename, split_keys};
use crate::plan::simplify::simplify_condition;
use crate::plan::walk::ColumnMap;
use crate::plan::{Column, Join, JoinKind, Plan, PlanRef, Planner, Scan};

/// Storing a row and reading it back costs as much as scanning about this many.
const STORE_COST: f64 = 8.0;

/// A query with more candidates than this is left alone, since every two are compared.
const MOST_CANDIDATES: usize = 200;

pub fn fuse_repeats(plan: &PlanRef, planner: &Planner) -> PlanRef {
    let mut candidates = Vec::new();
    collect(plan, false, &mut candidates);
    if candidates.len() > MOST_CANDIDATES {
        return plan.clone();
    }
    let (mut readers, mut definitions) = (HashMap::new(), Vec::new());
    while let Some(first) = candidates.pop() {
        let Some((repeats, fusion, definition)) =
            [true, false].into_iter().find_map(|loosely| fuse_with(&first, &candidates, loosely, planner))
        else {
            continue;
        };
        let id = planner.shared_id();
        for repeat in &repeats {
            let columns =
                repeat.columns().into_iter().map(|column| (column.clone(), fusion.names[&column.id])).collect();
            readers.insert(Arc::as_ptr(repeat), Arc::new(Plan::Shared { id, columns }));
            candidates.retain(|other| !is_within(other, repeat) && !is_within(repeat, other));
        }
        definitions.push((id, definition));
    }
    let body = replace(plan, &readers);
    definitions.into_iter().fold(body, |body, (id, definition)| Arc::new(Plan::With { id, definition, body }))
}

fn replace(plan: &PlanRef, readers: &HashMap<*const Plan, PlanRef>) -> PlanRef {
    readers.get(&Arc::as_ptr(plan)).cloned().unwrap_or_else(|| plan.map_inputs(|input| replace(input, readers)))
}

fn is_within(part: &PlanRef, whole: &Plan) -> bool {
    whole.contains(&|node| std::ptr::eq(node, &**part))
}

/// Inputs come before their parents. Part of a larger join is no candidate, as sharing it would fix the order.
fn collect(plan: &PlanRef, is_in_join: bool, candidates: &mut Vec<PlanRef>) {
    let is_join = matches!(**plan, Plan::Join(_));
    plan.inputs().into_iter().for_each(|input| collect(input, is_join, candidates));
    if (matches!(**plan, Plan::Aggregate { .. }) || (is_join && !is_in_join)) && plan.scanned_rows() >= LEAST_SCANNED {
        candidates.push(plan.clone());
    }
}

/// `first` and its repeats among `others`, fused, if that pays. `loosely` lets their filters differ.
fn fuse_with<'a>(
    first: &PlanRef,
    others: &[PlanRef],
    loosely: bool,
    planner: &'a Planner,
) -> Option<(Vec<PlanRef>, Fusion<'a>, PlanRef)> {
    let fuse = |plans: &[&PlanRef]| {
        let mut fusion = Fusion { planner, names: ColumnMap::new(), wanted: vec![Vec::new(); plans.len()], masks: 0 };
        let fused = fusion.fuse(plans)?;
        (fusion.is_exact() && (loosely || fusion.masks == 0)).then_some((fusion, fused))
    };
    let scanned = first.scanned_rows();
    let repeats = others.iter().filter(|other| other.scanned_rows() == scanned && fuse(&[first, other]).is_some());
    let repeats: Vec<_> = std::iter::once(first).chain(repeats).collect();
    let (fusion, fused) = (repeats.len() > 1).then(|| fuse(&repeats))??;
    let masked = if fusion.masks == 0 { 0.0 } else { planner.rows(fused.inputs()[0]) * fusion.masks as f64 };
    let pays = planner.rows(&fused) * STORE_COST + masked < scanned * (repeats.len() - 1) as f64 / 2.0;
    pays.then(|| (repeats.into_iter().cloned().collect(), fusion, fused))
}

/// Builds one plan, with new ids, from several of the same shape.
struct Fusion<'a> {
    planner: &'a Planner,
    names: ColumnMap<ColumnId>,
    /// For each of the plans, the terms that pick its rows from those of the fused one.
    wanted: Vec<Vec<Expr>>,
    /// The aggregates that skip some rows.
    masks: usize,
}

/// The given parts of each node, or `None` unless all nodes fit the pattern.
macro_rules! parts {
    ($plans:expr, $pattern:pat => $parts:expr) => {
        $plans.iter().map(|plan| if let $pattern = &***plan { Some($parts) } else { None }).collect::<Option<Vec<_>>>()
    };
}

impl Fusion<'_> {
    fn is_exact(&self) -> bool {
        self.wanted.iter().all(Vec::is_empty)
    }

    fn fuse(&mut self, plans: &[&PlanRef]) -> Option<PlanRef> {
        if plans.iter().any(|plan| plan.is_volatile()) {
            return None;
        }
        match &**plans[0] {
            Plan::Scan(first) => {
                let scans = parts!(plans, Plan::Scan(scan) => scan)?;
                scans.iter().all(|scan| Arc::ptr_eq(&scan.table, &first.table)).then_some(())?;
                let columns = self.outputs(scans.iter().flat_map(|scan| scan.columns.clone()));
                let filters = self.filters(scans.iter().map(|scan| scan.filters.clone()))?;
                Some(Arc::new(Plan::Scan(Scan { columns, filters, ..first.clone() })))
            }
            Plan::Filter { .. } => {
                let input = self.fuse(&parts!(plans, Plan::Filter { input, .. } => input)?)?;
                let terms = parts!(plans, Plan::Filter { predicate, .. } => predicate.clone().conjuncts())?;
                Some(input.filter(self.filters(terms)?))
            }
            Plan::Project { .. } => {
                let input = self.exactly(&parts!(plans, Plan::Project { input, .. } => input)?)?;
                let outputs = parts!(plans, Plan::Project { outputs, .. } => self.renamed(outputs))?;
                Some(input.project(self.outputs(outputs.concat())))
            }
            Plan::Join(_) => self.join(&parts!(plans, Plan::Join(join) => join)?),
            Plan::Aggregate { .. } => self.aggregate(plans),
            _ => None,
        }
    }

    /// Fuses plans apart from whatever else has been fused, and gives the terms that pick the rows of each.
    fn apart(&mut self, plans: &[&PlanRef]) -> Option<(PlanRef, Vec<Vec<Expr>>)> {
        let others = std::mem::replace(&mut self.wanted, vec![Vec::new(); plans.len()]);
        let fused = self.fuse(plans)?;
        Some((fused, std::mem::replace(&mut self.wanted, others)))
    }

    fn exactly(&mut self, plans: &[&PlanRef]) -> Option<PlanRef> {
        self.apart(plans).filter(|(_, wanted)| wanted.iter().all(Vec::is_empty)).map(|(fused, _)| fused)
    }

    fn renamed(&self, outputs: &[(Column, Expr)]) -> Vec<(Column, Expr)> {
        outputs.iter().map(|(column, expr)| (column.clone(), rename(expr, &self.names))).collect()
    }

    /// One new column for each different value.
    fn outputs<T: PartialEq>(&mut self, all: impl IntoIterator<Item = (Column, T)>) -> Vec<(Column, T)> {
        let mut fused: Vec<(Column, T)> = Vec::new();
        for (column, value) in all {
            let at = fused.iter().position(|(_, known)| *known == value).unwrap_or_else(|| {
                fused.push((self.planner.column_like(&column), value));
                fused.len() - 1
            });
            self.names.insert(column.id, fused[at].0.id);
        }
        fused
    }

    /// The terms that all lists have, and the OR of the rest.
    fn filters(&mut self, lists: impl IntoIterator<Item = Vec<Expr>>) -> Option<Vec<Expr>> {
        let renamed = |terms: Vec<Expr>| terms.iter().map(|term| rename(term, &self.names)).collect();
        let mut lists: Vec<Vec<_>> = lists.into_iter().map(renamed).collect();
        if self.is_exact() && lists.iter().all(|terms| *terms == lists[0]) {
            return lists.pop();
        }
        (!lists.iter().flatten().any(is_risky)).then_some(())?;
        let mut common = lists[0].clone();
        common.retain(|term| lists.iter().all(|terms| terms.contains(term)));
        for (terms, wanted) in lists.iter_mut().zip(&mut self.wanted) {
            terms.retain(|term| !common.contains(term));
            wanted.extend(terms.iter().cloned());
        }
        common.extend(simplify_condition(Expr::any(lists.into_iter().map(Expr::all))).conjuncts());
        Some(common)
    }

    fn join(&mut self, joins: &[&Join]) -> Option<PlanRef> {
        let first = joins[0];
        let is_alike = |join: &&Join| join.kind == first.kind && join.hint == first.hint;
        (joins.iter().all(is_alike) && !matches!(first.kind, JoinKind::Full | JoinKind::Mark)).then_some(())?;
        let left = self.fuse(&joins.iter().map(|join| &join.left).collect::<Vec<_>>())?;
        let rights: Vec<_> = joins.iter().map(|join| &join.right).collect();
        let right = if first.kind == JoinKind::Inner { self.fuse(&rights)? } else { self.exactly(&rights)? };
        let on = |join: &Join| join.conditions().iter().map(|term| rename(term, &self.names)).collect::<Vec<_>>();
        let terms = on(first);
        (joins.iter().all(|join| on(join) == terms) && (self.is_exact() || !terms.iter().any(is_risky)))
            .then_some(())?;
        let (keys, residual) = split_keys(terms, &left.column_set());
        Some(Join { left, right, keys, residual, ..first.clone() }.into_plan())
    }

    fn aggregate(&mut self, plans: &[&PlanRef]) -> Option<PlanRef> {
        let (input, wanted) = self.apart(&parts!(plans, Plan::Aggregate { input, .. } => input)?)?;
        let keys = parts!(plans, Plan::Aggregate { keys, .. } => self.renamed(keys))?;
        let has_all =
            |own: &Vec<(Column, Expr)>| keys.iter().flatten().all(|(_, key)| own.iter().any(|(_, mine)| mine == key));
        keys.iter().all(has_all).then_some(())?;
        let mut all = Vec::new();
        for (aggregates, wanted) in
            parts!(plans, Plan::Aggregate { aggregates, .. } => aggregates)?.into_iter().zip(wanted)
        {
            (wanted.is_empty() || keys[0].is_empty()).then_some(())?;
            for (column, mut call) in aggregates.iter().cloned() {
                call.exprs_mut().for_each(|arg| *arg = rename(arg, &self.names));
                if !wanted.is_empty() {
                    combiner(&call)?;
                    let value = call.args.pop().unwrap_or(Expr::boolean(true));
                    let ty = value.ty.clone();
                    call.args.push(Expr::new(
                        Op::Case,
                        vec![Expr::all(wanted.clone()), value, Expr::null(ty.clone())],
                        ty,
                    ));
                    self.masks += 1;
                }
                all.push((column, call));
            }
        }
        Some(Arc::new(Plan::Aggregate { input, keys: self.outputs(keys.concat()), aggregates: self.outputs(all) }))
    }
}
