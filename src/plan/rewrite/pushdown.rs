//! Moves conditions towards the scans. On the way, outer joins become inner, marks become semi and anti joins, and
//! what is sure to be empty is cut off.
//!
//! Invariant: a list of terms is in the order of evaluation, so a guard comes before what it guards.

use std::sync::Arc;

use hashbrown::HashMap;

use super::transitive;
use crate::expr::{ColumnId, Expr, Op};
use crate::plan::condition::{
    definitions, implied_terms, is_risky, reads, reads_only, rejects_nulls, rename, size, split_keys, split_movable,
    substitute,
};
use crate::plan::copy::copy;
use crate::plan::simplify::{simplify_condition, without_repeats};
use crate::plan::walk::{ColumnMap, ColumnSet, passed};
use crate::plan::{Column, Join, JoinHint, JoinKind, Plan, PlanRef, Planner, Scan, SharedId, Side};

/// A term does not pass a projection that would make it grow by more nodes than this, since stacked projections can
/// double it at every level.
const MAX_GROWTH: usize = 200;

pub fn push_filters(plan: &PlanRef, planner: &Planner) -> PlanRef {
    Pushdown { planner, wanted: HashMap::new() }.push(plan, Vec::new())
}

struct Pushdown<'a> {
    planner: &'a Planner,
    /// For each definition, a condition for each reader on the rows that it wants.
    wanted: HashMap<SharedId, Vec<Expr>>,
}

fn rewritten(terms: &[Expr], values: &ColumnMap<&Expr>) -> Vec<Expr> {
    terms.iter().flat_map(|term| simplify_condition(substitute(term, values)).conjuncts()).collect()
}

/// Splits `terms` into those to apply below a node that lets `columns` through, and those to apply above it.
fn split_at(terms: Vec<Expr>, columns: &ColumnSet, keeps_rows: bool) -> (Vec<Expr>, Vec<Expr>) {
    let (mut below, above) = split_movable(terms, keeps_rows, |term| reads_only(term, columns));
    below.extend(implied_terms(&above, columns));
    (below, above)
}

fn nulls(columns: Vec<Column>) -> impl Iterator<Item = (Column, Expr)> {
    columns.into_iter().map(|column| (column.clone(), Expr::null(column.ty)))
}

impl Pushdown<'_> {
    /// The rows of `plan` that meet `terms`.
    fn push(&mut self, plan: &PlanRef, terms: Vec<Expr>) -> PlanRef {
        if plan.is_empty() || terms.contains(&Expr::boolean(false)) {
            return Plan::empty(plan.columns());
        }
        match &**plan {
            Plan::Filter { input, predicate } => self.push(input, [predicate.clone().conjuncts(), terms].concat()),
            Plan::Scan(scan) => into_scan(scan, terms),
            Plan::Join(join) => self.push_join(join, terms),
            Plan::Project { outputs, .. } => self.push_through_outputs(plan, outputs, terms),
            Plan::Aggregate { keys, .. } if !keys.is_empty() => self.push_through_outputs(plan, keys, terms),
            Plan::Expand { columns, projections, .. } => {
                let is_uniform = |&at: &usize| projections.iter().all(|other| other[at] == projections[0][at]);
                let uniform = (0..columns.len()).filter(is_uniform);
                let outputs: Vec<_> = uniform.map(|at| (columns[at].clone(), projections[0][at].clone())).collect();
                self.push_through_outputs(plan, &outputs, terms)
            }
            Plan::Window(window) => {
                let partition = window.partition.iter().filter_map(Expr::as_stored_column).collect();
                self.push_unary(plan, split_at(terms, &partition, true))
            }
            Plan::Unnest { input, .. } => self.push_unary(plan, split_at(terms, &input.column_set(), false)),
            Plan::Sort { limit: None, .. } | Plan::Repartition { .. } => self.push_unary(plan, (terms, Vec::new())),
            Plan::Limit { count: Some(0), .. } => Plan::empty(plan.columns()),
            Plan::Sort { .. } | Plan::Limit { .. } => self.push_unary(plan, (Vec::new(), terms)),
            Plan::Union { columns, inputs } => self.push_union(columns, inputs, terms),
            Plan::With { id, definition, body } => {
                let body = self.push(body, terms);
                let Some(wanted) = self.wanted.remove(id) else { return body };
                let definition = self.push(definition, simplify_condition(Expr::any(wanted)).conjuncts());
                plan.with_inputs([definition, body])
            }
            Plan::Shared { id, columns } => {
                let sources: Vec<_> = columns.iter().map(|(column, id)| column.renaming(*id)).collect();
                let wanted = rewritten(&implied_terms(&terms, &plan.column_set()), &definitions(&sources));
                self.wanted.entry(*id).or_default().push(Expr::all(wanted));
                plan.filter(without_repeats(terms))
            }
            Plan::Aggregate { .. } | Plan::Values { .. } | Plan::Recursive { .. } => {
                plan.map_inputs(|input| self.push(input, Vec::new())).filter(terms)
            }
        }
    }

    /// For a node that yields nothing from nothing.
    fn push_unary(&mut self, plan: &PlanRef, (below, above): (Vec<Expr>, Vec<Expr>)) -> PlanRef {
        let input = self.push(plan.inputs()[0], below);
        if input.is_empty() {
            Plan::empty(plan.columns())
        } else {
            plan.with_inputs([input]).filter(without_repeats(above))
        }
    }

    fn push_through_outputs(&mut self, plan: &PlanRef, outputs: &[(Column, Expr)], terms: Vec<Expr>) -> PlanRef {
        let mut values = definitions(outputs);
        values.retain(|_, value| !value.is_volatile() && size(value) <= MAX_GROWTH);
        let (below, above) = split_at(terms, &values.keys().copied().collect(), true);
        let fits = |term: &Expr| size(&substitute(term, &values)) <= size(term) + MAX_GROWTH;
        let is_within_bounds = below.iter().all(fits) && below.iter().all(|term| size(term) <= 50 * MAX_GROWTH);
        match is_within_bounds {
            true => self.push_unary(plan, (rewritten(&below, &values), above)),
            false => self.push_unary(plan, (Vec::new(), [below, above].concat())),
        }
    }

    fn push_union(&mut self, columns: &[Column], inputs: &[(PlanRef, Vec<ColumnId>)], terms: Vec<Expr>) -> PlanRef {
        let sources =
            |ids: &[ColumnId]| columns.iter().zip(ids).map(|(column, id)| column.renaming(*id)).collect::<Vec<_>>();
        let push = |(input, ids): &(PlanRef, Vec<ColumnId>)| {
            (self.push(input, rewritten(&terms, &definitions(&sources(ids)))), ids.clone())
        };
        let inputs: Vec<_> = inputs.iter().map(push).filter(|(input, _)| !input.is_empty()).collect();
        match inputs.as_slice() {
            [] => Plan::empty(columns.to_vec()),
            [(only, ids)] => only.project(sources(ids)),
            _ => Arc::new(Plan::Union { columns: columns.to_vec(), inputs }),
        }
    }

    fn push_join(&mut self, join: &Join, terms: Vec<Expr>) -> PlanRef {
        let (left_columns, right_columns) = (join.left.column_set(), join.right.column_set());
        if let Some(stricter) =
            join_without_padding(join, &terms).or_else(|| as_existence_test(join, &terms, &right_columns, self.planner))
        {
            return self.push(&stricter, terms);
        }
        let (on, above) = match join.kind {
            JoinKind::Inner => ([join.conditions(), terms].concat(), Vec::new()),
            _ => (join.conditions(), terms),
        };
        let (mut to_left, above) = match join.kind {
            JoinKind::Full => (Vec::new(), above),
            _ => split_at(above, &left_columns, join.keeps_left_rows()),
        };
        let mut on = without_repeats(on);
        let mut to_right = Vec::new();
        if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
            let (below, rest) = split_at(on, &left_columns, join.keeps_left_rows());
            (to_left, on) = ([below, to_left].concat(), rest);
        }
        if join.kind != JoinKind::Full {
            (to_right, on) = split_at(on, &right_columns, false);
            transitive::derive(join, &on, (&left_columns, &mut to_left), (&right_columns, &mut to_right));
        }
        let input = |side| match join.kind.keeps_unmatched(side) {
            true => join.input(side).clone(),
            false => without_padding(join.input(side), &on),
        };
        let (left, right) = (self.push(&input(Side::Left), to_left), self.push(&input(Side::Right), to_right));
        let (keys, residual) = split_keys(on, &left_columns);
        let plan = without_empty_side(Join { left, right, keys, residual, ..join.clone() });
        if plan.is_empty() { plan } else { plan.filter(without_repeats(above)) }
    }
}

fn into_scan(scan: &Scan, mut terms: Vec<Expr>) -> PlanRef {
    // A scan may try a filter once for each dictionary entry, which is wrong for a volatile one.
    let after = terms.split_off(terms.iter().position(Expr::is_volatile).unwrap_or(terms.len()));
    let (safe, after): (Vec<_>, Vec<_>) = after.into_iter().partition(|term| !is_risky(term));
    let filters = without_repeats([scan.filters.clone(), terms, safe].concat());
    Arc::new(Plan::Scan(Scan { filters, ..scan.clone() })).filter(after)
}

/// `plan` with its outer joins made to yield no padded rows that are sure to fail `terms` further up.
fn without_padding(plan: &PlanRef, terms: &[Expr]) -> PlanRef {
    match &**plan {
        Plan::Join(join) => match join_without_padding(join, terms) {
            Some(stricter) => without_padding(&stricter, terms),
            None if join.kind == JoinKind::Inner => plan.map_inputs(|input| without_padding(input, terms)),
            None if join.kind == JoinKind::Full => plan.clone(),
            None => plan.with_inputs([without_padding(&join.left, terms), join.right.clone()]),
        },
        Plan::Filter { .. } => plan.map_inputs(|input| without_padding(input, terms)),
        Plan::Project { input, outputs } if matches!(**input, Plan::Join(_) | Plan::Filter { .. }) => {
            let mut values = definitions(outputs);
            values.retain(|_, value| value.as_stored_column().is_some());
            let terms: Vec<_> = terms.iter().map(|term| substitute(term, &values)).collect();
            plan.map_inputs(|input| without_padding(input, &terms))
        }
        _ => plan.clone(),
    }
}

fn join_without_padding(join: &Join, terms: &[Expr]) -> Option<PlanRef> {
    let rejects = |side| rejects_nulls(terms, &join.input(side).column_set());
    let stricter = match join.kind {
        JoinKind::Left if rejects(Side::Right) => Join { kind: JoinKind::Inner, ..join.clone() },
        JoinKind::Full if rejects(Side::Left) => Join { kind: JoinKind::Left, ..join.clone() },
        JoinKind::Full if rejects(Side::Right) => {
            let swapped = join.rebuilt(join.right.clone(), join.left.clone(), join.conditions());
            Join { kind: JoinKind::Left, hint: join.hint.map(JoinHint::swapped), ..swapped }
        }
        _ => return None,
    };
    Some(stricter.into_plan())
}

/// A semi or anti join in place of a join of which `terms` keep only the rows with a match, or only those without.
fn as_existence_test(join: &Join, terms: &[Expr], right: &ColumnSet, planner: &Planner) -> Option<PlanRef> {
    match join.kind {
        JoinKind::Left => {
            let tested = terms.iter().filter(|term| term.op == Op::IsNull).filter_map(|term| term.args[0].as_column());
            let mut tested = tested.filter(|id| right.contains(id));
            let wants_unmatched = tested.any(|id| rejects_nulls(&join.conditions(), &[id].into()));
            wants_unmatched.then(|| {
                // The NULLs take over the ids of the right side, and no id may be defined twice.
                let (right, names) = copy(&join.right, planner);
                let on = join.conditions().iter().map(|term| rename(term, &names)).collect();
                let anti = Join { kind: JoinKind::Anti, ..join.rebuilt(join.left.clone(), right, on) };
                anti.into_plan().extend(nulls(join.right.columns()))
            })
        }
        JoinKind::Mark => {
            let mark = join.mark.as_ref()?;
            let tests: Vec<_> = terms.iter().filter(|term| reads(term, &[mark.id].into())).cloned().collect();
            let fails_with =
                |value| rewritten(&tests, &[(mark.id, &Expr::boolean(value))].into()).contains(&Expr::boolean(false));
            let found = [true, false].into_iter().find(|found| fails_with(!found))?;
            let kind = if found { JoinKind::Semi } else { JoinKind::Anti };
            Some(Join { kind, mark: None, ..join.clone() }.into_plan().extend([(mark.clone(), Expr::boolean(found))]))
        }
        _ => None,
    }
}

fn without_empty_side(join: Join) -> PlanRef {
    let (left, right) = (&join.left, &join.right);
    match join.kind {
        JoinKind::Full if left.is_empty() => {
            right.project(nulls(left.columns()).chain(passed(right.columns())).collect())
        }
        _ if left.is_empty() => Plan::empty(join.into_plan().columns()),
        _ if !right.is_empty() => join.into_plan(),
        JoinKind::Inner | JoinKind::Semi => Plan::empty(join.into_plan().columns()),
        JoinKind::Left | JoinKind::Full => left.extend(nulls(right.columns())),
        JoinKind::Anti | JoinKind::Mark => left.extend(join.mark.clone().map(|mark| (mark, Expr::boolean(false)))),
    }
}
