//! Computes grouping sets from finer groups, not from a copy of every row for each set.

use std::sync::Arc;

use super::partial::{Aggregates, TwoSteps, combiner};
use crate::expr::{AggregateCall, Expr};
use crate::plan::condition::{definitions, reads_only, substitute};
use crate::plan::copy::SharedRows;
use crate::plan::simplify::without_repeats;
use crate::plan::walk::ids;
use crate::plan::{Column, Plan, PlanRef, Planner};

/// With this many of the finest groups, it pays to give each set a stage that reads the nearest finer set.
const GROUPS_FOR_CASCADE: f64 = 20e3;
const MOST_SETS_IN_CASCADE: usize = 32;

pub fn roll_up(plan: &PlanRef, planner: &Planner) -> PlanRef {
    plan.transform(&mut |node| {
        let sets = Sets::of(node)?;
        let (rows, groups) = (planner.rows(&sets.input), planner.estimate_distinct(&sets.input, &sets.finest));
        let count = sets.key_rows.len();
        if planner.scaled(groups) >= GROUPS_FOR_CASCADE
            && (3..=MOST_SETS_IN_CASCADE).contains(&count)
            && sets.are_numbered()
        {
            return sets.cascade(planner);
        }
        (rows + groups * (count as f64) < rows * count as f64).then(|| sets.over_finest(planner))?
    })
}

/// An aggregation over an expansion, in terms of the expansion's input.
struct Sets {
    input: PlanRef,
    keys: Vec<Column>,
    /// The values of the keys in each set.
    key_rows: Vec<Vec<Expr>>,
    /// All that some set groups by.
    finest: Vec<Expr>,
    aggregates: Aggregates,
}

fn varying(row: &[Expr]) -> Vec<Expr> {
    without_repeats(row.iter().filter(|key| key.as_literal().is_none()).cloned().collect())
}

/// `row` with the column at the same place for each of `keys`.
fn in_terms_of(row: &[Expr], keys: &[Expr], columns: &[Column]) -> Vec<Expr> {
    let column_for = |value: &Expr| Some(columns[keys.iter().position(|key| key == value)?].expr());
    row.iter().map(|value| column_for(value).unwrap_or_else(|| value.clone())).collect()
}

/// Yields no group for no rows, even with no keys. The columns are the keys, then the aggregates.
fn grouped(input: PlanRef, mut keys: Vec<Expr>, aggregates: Aggregates, planner: &Planner) -> PlanRef {
    let (columns, count) = (input.columns(), keys.len());
    keys.extend(keys.is_empty().then(|| Expr::boolean(true)));
    let keys: Vec<_> = keys.into_iter().map(|key| (planner.column_for(&key, &columns), key)).collect();
    let outputs = keys.iter().take(count).map(|(key, _)| key).chain(aggregates.iter().map(|(result, _)| result));
    let outputs = crate::plan::walk::passed(outputs.cloned());
    Arc::new(Plan::Aggregate { input, keys, aggregates }).project(outputs)
}

impl Sets {
    fn of(plan: &Plan) -> Option<Self> {
        let Plan::Aggregate { input: expand, keys, aggregates } = plan else { return None };
        let Plan::Expand { input, columns, projections } = &**expand else { return None };
        let outputs = |row: &Vec<Expr>| columns.iter().cloned().zip(row.iter().cloned()).collect::<Vec<_>>();
        let first = outputs(projections.first()?).into_iter().enumerate();
        let uniform = first.filter(|(at, (_, value))| projections.iter().all(|row| row[*at] == *value));
        let uniform: Vec<_> = uniform.map(|(_, output)| output).collect();
        let carried = uniform.iter().map(|(column, _)| column.id).collect();
        let fits = |call: &AggregateCall| combiner(call).is_some() && call.exprs().all(|arg| reads_only(arg, &carried));
        if keys.is_empty()
            || plan.is_volatile()
            || expand.is_volatile()
            || !aggregates.iter().all(|(_, call)| fits(call))
        {
            return None;
        }
        let key_row = |row| {
            let outputs = outputs(row);
            let values = definitions(&outputs);
            keys.iter().map(|(_, key)| substitute(key, &values)).collect()
        };
        let key_rows: Vec<Vec<_>> = projections.iter().map(key_row).collect();
        let mut aggregates = aggregates.clone();
        aggregates
            .iter_mut()
            .flat_map(|(_, call)| call.exprs_mut())
            .for_each(|arg| *arg = substitute(arg, &definitions(&uniform)));
        let keys = keys.iter().map(|(key, _)| key.clone()).collect();
        Some(Self { input: input.clone(), keys, finest: varying(&key_rows.concat()), key_rows, aggregates })
    }

    /// Whether some key tells the sets apart, so that no group spans two.
    fn are_numbered(&self) -> bool {
        (0..self.keys.len()).any(|at| {
            let numbers: Option<hashbrown::HashSet<_>> = self.key_rows.iter().map(|row| row[at].as_literal()).collect();
            numbers.is_some_and(|numbers| numbers.len() == self.key_rows.len())
        })
    }

    fn over_finest(&self, planner: &Planner) -> Option<PlanRef> {
        let mut steps = TwoSteps::new(&self.aggregates, planner)?;
        let mut first = steps.first.clone();
        first.iter_mut().for_each(|(part, _)| *part = planner.column_like(part));
        let input = grouped(self.input.clone(), self.finest.clone(), first, planner);
        let fine = input.columns();
        let parts: Vec<_> = fine[self.finest.len()..].iter().map(Column::expr).collect();
        let projections =
            self.key_rows.iter().map(|row| [in_terms_of(row, &self.finest, &fine), parts.clone()].concat());
        let mut columns: Vec<_> = self.keys.iter().map(|key| planner.column_like(key)).collect();
        let keys = self.keys.iter().cloned().zip(columns.iter().map(Column::expr)).collect();
        columns.extend(steps.first.drain(..).map(|(part, _)| part));
        let expand = Arc::new(Plan::Expand { input, columns, projections: projections.collect() });
        Some(steps.finish(expand, keys, Vec::new()))
    }

    fn cascade(&self, planner: &Planner) -> Option<PlanRef> {
        let finest = grouped(self.input.clone(), self.finest.clone(), self.aggregates.clone(), planner);
        let mut levels = vec![(self.finest.clone(), SharedRows::new(&finest, planner))];
        let mut rows: Vec<_> = self.key_rows.iter().collect();
        rows.sort_by_key(|row| std::cmp::Reverse(varying(row).len()));
        let mut inputs = Vec::new();
        for row in rows {
            let keys = varying(row);
            let holds_all = |(finer, _): &&(Vec<Expr>, _)| keys.iter().all(|key| finer.contains(key));
            let (finer_keys, finer) = levels.iter().rfind(holds_all)?;
            if finer_keys.len() > keys.len() {
                let (input, _) = finer.reader(planner);
                let columns = input.columns();
                let combine = |((_, call), part): (&(Column, AggregateCall), &Column)| {
                    Some((
                        planner.column_like(part),
                        AggregateCall::new(combiner(call)?, vec![part.expr()], call.ty.clone()),
                    ))
                };
                let combined =
                    self.aggregates.iter().zip(&columns[finer_keys.len()..]).map(combine).collect::<Option<_>>()?;
                let level = grouped(input, in_terms_of(&keys, finer_keys, &columns), combined, planner);
                levels.push((keys.clone(), SharedRows::new(&level, planner)));
            }
            let (own_keys, own) = levels.iter().rfind(holds_all)?;
            let (input, _) = own.reader(planner);
            let columns = input.columns();
            let values = in_terms_of(row, own_keys, &columns)
                .into_iter()
                .chain(columns[own_keys.len()..].iter().map(Column::expr));
            let branch =
                input.project(self.columns().iter().map(|column| planner.column_like(column)).zip(values).collect());
            inputs.push((branch.clone(), ids(&branch.columns())));
        }
        let union = Arc::new(Plan::Union { columns: self.columns(), inputs });
        let plan = levels.into_iter().rev().fold(union, |body, (_, level)| level.around(body));
        planner.define_all(&plan);
        Some(plan)
    }

    fn columns(&self) -> Vec<Column> {
        self.keys.iter().chain(self.aggregates.iter().map(|(result, _)| result)).cloned().collect()
    }
}
