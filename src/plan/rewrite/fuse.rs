//! Finds joins and aggregations that a query asks for more than once, and computes them once.
//!
//! The repeats may differ in their columns and aggregates. Aggregations may also differ in their keys and filters: the
//! fused one then makes groups fine enough for all, and each reader picks and combines its own.

use std::sync::Arc;

use hashbrown::HashMap;

use super::partial::{Aggregates, TwoSteps};
use super::shared::LEAST_SCANNED;
use crate::expr::{ColumnId, Expr};
use crate::plan::condition::{is_risky, rename, split_keys};
use crate::plan::simplify::simplify_condition;
use crate::plan::walk::{ColumnMap, ColumnSet};
use crate::plan::{Column, Join, JoinKind, Plan, PlanRef, Planner, Scan, SharedId};
use crate::vector::Physical;

/// In nanoseconds: to scan a value, to store a row, and for one reader to test a row.
const SCAN_VALUE: f64 = 2.5;
const STORE_ROW: f64 = 25.0;
const TEST_ROW: f64 = 1.5;

/// The columns that tell the readers' rows apart serve as keys if they have no more combinations than this.
const FEW_COMBINATIONS: f64 = 1000.0;

/// A query with more candidates than this is left alone, since every two are compared.
const MOST_CANDIDATES: usize = 200;

pub fn fuse_repeats(plan: &PlanRef, planner: &Planner) -> PlanRef {
    let mut candidates = Vec::new();
    collect(plan, false, planner, &mut candidates);
    if candidates.len() > MOST_CANDIDATES {
        return plan.clone();
    }
    let (mut readers, mut definitions) = (HashMap::new(), Vec::new());
    while let Some(first) = candidates.pop() {
        let id = planner.shared_id();
        let ways = [Fusion::regrouped, Fusion::identical];
        let Some((repeats, fused)) = ways.into_iter().find_map(|way| fuse_with(&first, &candidates, way, id, planner))
        else {
            continue;
        };
        for (repeat, reader) in repeats.iter().zip(fused.readers) {
            readers.insert(Arc::as_ptr(repeat), reader);
            candidates.retain(|other| !is_within(other, repeat) && !is_within(repeat, other));
        }
        definitions.push((id, fused.definition));
    }
    let body = plan.substitute(&mut |node| readers.get(&Arc::as_ptr(node)).cloned());
    definitions.into_iter().fold(body, |body, (id, definition)| Arc::new(Plan::With { id, definition, body }))
}

fn is_within(part: &PlanRef, whole: &Plan) -> bool {
    whole.contains(&|node| std::ptr::eq(node, &**part))
}

/// Inputs come before their parents. Part of a larger join is no candidate, as sharing it would fix the order.
fn collect(plan: &PlanRef, is_in_join: bool, planner: &Planner, candidates: &mut Vec<PlanRef>) {
    let is_join = matches!(**plan, Plan::Join(_));
    plan.inputs().into_iter().for_each(|input| collect(input, is_join, planner, candidates));
    if (matches!(**plan, Plan::Aggregate { .. }) || (is_join && !is_in_join))
        && planner.scaled(plan.scanned_rows()) >= LEAST_SCANNED
    {
        candidates.push(plan.clone());
    }
}

/// A definition, and what to put in the place of each plan that it serves.
struct Fused {
    definition: PlanRef,
    readers: Vec<PlanRef>,
}

/// `first` and its repeats among `others`, fused, if that pays.
fn fuse_with<'a>(
    first: &PlanRef,
    others: &[PlanRef],
    way: fn(&mut Fusion<'a>, &[&PlanRef], SharedId) -> Option<Fused>,
    id: SharedId,
    planner: &'a Planner,
) -> Option<(Vec<PlanRef>, Fused)> {
    let fuse =
        |plans: &[&PlanRef]| way(&mut Fusion { planner, names: ColumnMap::new(), wanted: Vec::new() }, plans, id);
    let scanned = first.scanned_rows();
    let repeats = others.iter().filter(|other| other.scanned_rows() == scanned && fuse(&[first, other]).is_some());
    let repeats: Vec<_> = std::iter::once(first).chain(repeats).collect();
    let fused = (repeats.len() > 1).then(|| fuse(&repeats))??;
    let saved = repeats.iter().map(|repeat| scanned_values(repeat)).sum::<f64>() - scanned_values(&fused.definition);
    let (rows, tests) = (planner.rows(&fused.definition), repeats.len() as f64 * TEST_ROW);
    let is_regrouped = !matches!(*fused.readers[0], Plan::Shared { .. });
    let tested = if is_regrouped { planner.rows(fused.definition.inputs()[0]) } else { 0.0 };
    let pays = rows * (STORE_ROW + tests) + tested * tests < planner.scaled(saved) * SCAN_VALUE;
    // Plans that differ in nothing need no second aggregation.
    let is_needless = is_regrouped
        && Fusion { planner, names: ColumnMap::new(), wanted: Vec::new() }.identical(&repeats, id).is_some();
    (pays && !is_needless).then(|| (repeats.into_iter().cloned().collect(), fused))
}

fn scanned_values(plan: &Plan) -> f64 {
    match plan {
        Plan::Scan(scan) => scan.table.rows() * scan.columns.len() as f64,
        _ => plan.inputs().into_iter().map(|input| scanned_values(input)).sum(),
    }
}

/// Builds one plan, with new ids, from several of the same shape.
struct Fusion<'a> {
    planner: &'a Planner,
    names: ColumnMap<ColumnId>,
    /// For each of the plans, the terms that pick its rows from those of the fused one.
    wanted: Vec<Vec<Expr>>,
}

/// The given parts of each node, or `None` unless all nodes fit the pattern.
macro_rules! parts {
    ($plans:expr, $pattern:pat => $parts:expr) => {
        $plans.iter().map(|plan| if let $pattern = &***plan { Some($parts) } else { None }).collect::<Option<Vec<_>>>()
    };
}

impl Fusion<'_> {
    fn identical(&mut self, plans: &[&PlanRef], id: SharedId) -> Option<Fused> {
        let definition = self.exactly(plans)?;
        let reader = |plan: &&PlanRef| {
            let columns = plan.columns().into_iter().map(|column| (column.clone(), self.names[&column.id])).collect();
            Arc::new(Plan::Shared { id, columns })
        };
        Some(Fused { definition, readers: plans.iter().map(reader).collect() })
    }

    fn regrouped(&mut self, plans: &[&PlanRef], id: SharedId) -> Option<Fused> {
        let parts = parts!(plans, Plan::Aggregate { input, keys, aggregates } => (input, keys, aggregates))?;
        (!plans.iter().flat_map(|plan| plan.exprs()).any(is_risky)).then_some(())?;
        let (input, wanted) = self.apart(&parts.iter().map(|(input, ..)| *input).collect::<Vec<_>>())?;
        let (planner, columns) = (self.planner, input.columns());
        let tested: ColumnSet = wanted.iter().flatten().flat_map(Expr::columns).collect();
        let tested: Vec<_> = columns.iter().filter(|column| tested.contains(&column.id)).map(Column::expr).collect();
        let is_exact = |key: &Expr| key.ty.physical() != Physical::Float;
        let by_columns = tested.iter().all(is_exact) && planner.estimate_distinct(&input, &tested) <= FEW_COMBINATIONS;

        let (mut fine_keys, mut first_steps, mut readers) = (Vec::new(), Vec::new(), Vec::new());
        for ((_, keys, aggregates), wanted) in parts.into_iter().zip(wanted) {
            let steps = TwoSteps::new(&self.renamed_calls(aggregates), planner)?;
            let part = |(part, call): &(Column, _)| (part.clone(), intern(&mut first_steps, part, call, planner));
            let mut read: Vec<_> = steps.first.iter().map(part).collect();
            let mut read_key = |key: &Expr| {
                let column = planner.column_for(key, &columns);
                read.push((column.clone(), intern(&mut fine_keys, &column, key, planner)));
                column.expr()
            };
            let keys = self.renamed(keys).into_iter().map(|(column, key)| (column, read_key(&key))).collect();
            let terms = match by_columns || wanted.is_empty() {
                true => wanted
                    .iter()
                    .map(|term| term.replace(&mut |node| node.as_column().map(|_| read_key(node))))
                    .collect(),
                false => vec![read_key(&Expr::all(wanted))],
            };
            readers.push(steps.finish(Arc::new(Plan::Shared { id, columns: read }).filter(terms), keys, Vec::new()));
        }
        Some(Fused {
            definition: Arc::new(Plan::Aggregate { input, keys: fine_keys, aggregates: first_steps }),
            readers,
        })
    }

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

    fn renamed_calls(&self, aggregates: &Aggregates) -> Aggregates {
        let mut aggregates = aggregates.clone();
        aggregates.iter_mut().flat_map(|(_, call)| call.exprs_mut()).for_each(|arg| *arg = rename(arg, &self.names));
        aggregates
    }

    /// One new column for each different value.
    fn outputs<T: PartialEq + Clone>(&mut self, all: impl IntoIterator<Item = (Column, T)>) -> Vec<(Column, T)> {
        let mut fused = Vec::new();
        self.names.extend(
            all.into_iter().map(|(column, value)| (column.id, intern(&mut fused, &column, &value, self.planner))),
        );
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
        let input = self.exactly(&parts!(plans, Plan::Aggregate { input, .. } => input)?)?;
        let keys = parts!(plans, Plan::Aggregate { keys, .. } => self.renamed(keys))?;
        let has_all =
            |own: &Vec<(Column, Expr)>| keys.iter().flatten().all(|(_, key)| own.iter().any(|(_, mine)| mine == key));
        keys.iter().all(has_all).then_some(())?;
        let aggregates = parts!(plans, Plan::Aggregate { aggregates, .. } => self.renamed_calls(aggregates))?;
        Some(Arc::new(Plan::Aggregate {
            input,
            keys: self.outputs(keys.concat()),
            aggregates: self.outputs(aggregates.concat()),
        }))
    }
}

/// The id of the output that has `value`, which is added if there is none.
fn intern<T: PartialEq + Clone>(
    outputs: &mut Vec<(Column, T)>,
    like: &Column,
    value: &T,
    planner: &Planner,
) -> ColumnId {
    let at = outputs.iter().position(|(_, known)| known == value).unwrap_or_else(|| {
        outputs.push((planner.column_like(like), value.clone()));
        outputs.len() - 1
    });
    outputs[at].0.id
}
