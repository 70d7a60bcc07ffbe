//! GROUP BY: its keys and grouping sets, and the rewriting of what comes after it to read keys, not input columns.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};

use super::binder::{Binder, bigint, project, unsupported};
use super::calls::{Argument, Call};
use super::expression::row_members;
use super::limits::MAX_GROUPING_SETS;
use super::names::place_of;
use super::scope::Scope;
use super::select::Selected;
use super::select_list::Output;
use super::steps::{Allowed, Step};
use crate::error::{Error, Result, error};
use crate::expr::{AggregateCall, AggregateFunction, ColumnId, CompareOp, Expr, Op, grouping_key};
use crate::plan::{Column, Join, JoinKind, Plan, PlanRef};
use crate::vector::DataType;

/// Positions in a list of keys.
type Set = BTreeSet<usize>;

#[derive(Default)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    /// Empty if the query has no GROUP BY.
    pub sets: Vec<Set>,
}

struct Aggregation {
    input: PlanRef,
    keys: Vec<(Column, Expr)>,
    aggregates: Vec<(Column, AggregateCall)>,
}

impl Grouping {
    fn position(&mut self, key: Expr) -> usize {
        self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_GROUPING_SETS {
        return Err(error!(Sql, "GROUP BY makes more than {MAX_GROUPING_SETS} grouping sets"));
    }
    Ok(())
}

fn product(left: &[Set], right: &[Set]) -> Result<Vec<Set>> {
    check_count(left.len() * right.len())?;
    Ok(left.iter().flat_map(|left| right.iter().map(move |right| left | right)).collect())
}

fn rollup(parts: &[Set]) -> Result<Vec<Set>> {
    check_count(parts.len())?;
    Ok((0..=parts.len()).rev().map(|kept| parts[..kept].iter().flatten().copied().collect()).collect())
}

fn cube(parts: &[Set]) -> Result<Vec<Set>> {
    parts.iter().try_fold(vec![Set::new()], |sets, part| product(&sets, &[part.clone(), Set::new()]))
}

/// Replaces each part of `value` that is a key. A constant stays one: functions may need it so.
fn regrouped(value: &Expr, keys: &HashMap<Expr, Expr>) -> Expr {
    value.replace(&mut |node| match (keys.get(node), &node.op) {
        (_, Op::Literal(_)) => None,
        (None, Op::And | Op::Or) => regrouped_chain(node, keys),
        (None, Op::Call(function)) if function.name == "||" => regrouped_chain(node, keys),
        (None, Op::Retype) => Some(regrouped_widening(node, keys)),
        (key, _) => key.cloned(),
    })
}

/// Casts that keep every value make one node, so a key that is such a cast may be only the first step of another.
fn regrouped_widening(node: &Expr, keys: &HashMap<Expr, Expr>) -> Expr {
    let (own, read) = (regrouped(&node.args[0], keys), node.args[0].columns());
    let is_grouped = !own.columns().iter().any(|id| read.contains(id));
    let alike = keys.iter().filter(|(key, _)| !is_grouped && key.op == Op::Retype && key.args == node.args);
    let stored = alike.min_by_key(|(key, _)| key.ty.to_string()).map_or(own, |(_, column)| column.clone());
    Expr::new(Op::Retype, vec![stored], node.ty.clone())
}

/// Chains of AND, OR and `||` are flat, so a key that is such a chain may be only a run of the terms of another.
fn regrouped_chain(chain: &Expr, keys: &HashMap<Expr, Expr>) -> Option<Expr> {
    let run_of = |key: &Expr| {
        chain.args.windows(key.args.len()).position(|run| run == key.args).map(|at| at..at + key.args.len())
    };
    let alike = keys.iter().filter(|(key, _)| key.op == chain.op);
    let (run, column) =
        alike.filter_map(|(key, column)| Some((run_of(key)?, column))).max_by_key(|(run, _)| (run.len(), run.start))?;
    let mut shorter = chain.clone();
    shorter.args.splice(run, [column.clone()]);
    Some(regrouped(&shorter, keys))
}

impl Scope<'_> {
    /// A column of the FROM clause that `exprs` read.
    fn input_read_by<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<ColumnId> {
        let is_input = |&id: &ColumnId| self.owns(id) && !self.is_aggregate(id) && self.steps.waiting_for(id).is_none();
        self.steps.reach(exprs).into_iter().find(is_input)
    }

    /// Whether GROUP BY ALL groups by this output.
    fn is_plain(&self, value: &Expr) -> bool {
        let is_late = |id| self.is_aggregate(id) || matches!(self.steps.waiting_for(id), Some(Step::Window(..)));
        let reads = self.steps.reach([value]);
        let unnests = reads.iter().any(|&id| matches!(self.steps.waiting_for(id), Some(Step::Unnest(..))));
        (unnests || self.input_read_by([value]).is_some()) && !reads.into_iter().any(is_late)
    }
}

impl<'a> Binder<'a> {
    pub fn group_by(&mut self, clause: &'a GroupByExpr, outputs: &[Output]) -> Result<Grouping> {
        let mut grouping = Grouping::default();
        let modifiers = match clause {
            GroupByExpr::Expressions(items, modifiers) if items.is_empty() && modifiers.is_empty() => {
                return Ok(grouping);
            }
            GroupByExpr::Expressions(items, modifiers) => {
                grouping.sets = vec![Set::new()];
                for item in items {
                    let sets = self.nested(|| place_of(item), |binder| binder.sets(item, outputs, &mut grouping))?;
                    grouping.sets = product(&grouping.sets, &sets)?;
                }
                modifiers
            }
            GroupByExpr::All(modifiers) => {
                let scope = self.scope();
                for output in outputs.iter().filter(|output| scope.is_plain(&output.value)) {
                    grouping.position(output.value.clone());
                }
                if !grouping.keys.is_empty() {
                    grouping.sets = vec![(0..grouping.keys.len()).collect()];
                }
                modifiers
            }
        };
        let each: Vec<_> = (0..grouping.keys.len()).map(|at| Set::from([at])).collect();
        grouping.sets = match (&modifiers[..], grouping.sets.len()) {
            ([], _) => return Ok(grouping),
            ([GroupByWithModifier::Rollup], 1) => rollup(&each)?,
            ([GroupByWithModifier::Cube], 1) => cube(&each)?,
            ([GroupByWithModifier::GroupingSets(sets)], 1) => self.sets(sets, outputs, &mut grouping)?,
            _ => return Err(unsupported("this form of GROUP BY")),
        };
        Ok(grouping)
    }

    fn sets(&mut self, item: &'a ast::Expr, outputs: &[Output], grouping: &mut Grouping) -> Result<Vec<Set>> {
        let mut each = |parts: &'a [Vec<ast::Expr>]| {
            parts.iter().map(|part| self.set(part, outputs, grouping)).collect::<Result<Vec<_>>>()
        };
        match item {
            ast::Expr::Rollup(parts) => rollup(&each(parts)?),
            ast::Expr::Cube(parts) => cube(&each(parts)?),
            ast::Expr::GroupingSets(parts) => {
                let mut sets = Vec::new();
                for part in parts {
                    match &part[..] {
                        [only] => sets.extend(self.sets(only, outputs, grouping)?),
                        keys => sets.push(self.set(keys, outputs, grouping)?),
                    }
                    check_count(sets.len())?;
                }
                Ok(sets)
            }
            // Inside GROUPING SETS these are read as calls.
            ast::Expr::Function(function)
                if let name @ ("rollup" | "cube") = &*function.name.to_string().to_lowercase() =>
            {
                let part = |arg: &Argument<'a>| self.set(row_members(arg.value), outputs, grouping);
                let parts = Call::new(function)?.args.iter().map(part).collect::<Result<Vec<_>>>()?;
                if name == "cube" { cube(&parts) } else { rollup(&parts) }
            }
            _ => Ok(vec![self.set(row_members(item), outputs, grouping)?]),
        }
    }

    fn set(&mut self, keys: &'a [ast::Expr], outputs: &[Output], grouping: &mut Grouping) -> Result<Set> {
        let key = |node: &'a ast::Expr| {
            let spelled = |output: &&Output| output.spelling.as_ref().is_some_and(|own| *own == node.to_string());
            let output = self.output_at(node, outputs)?.or_else(|| Some(outputs.iter().find(spelled)?.value.clone()));
            let key = output.map_or_else(|| self.expr(node), Ok)?;
            self.check_allowed(&key, Allowed::Unnest, "GROUP BY").map_err(|error| self.at(place_of(node), error))?;
            Ok(grouping.position(key))
        };
        keys.iter().map(key).collect()
    }

    /// Binds a part of HAVING, QUALIFY or ORDER BY. A name means a column before an alias, unless grouping has put
    /// that column out of reach.
    pub fn after_grouping(&mut self, mut bind: impl FnMut(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let value = bind(self)?;
        let scope = self.scope();
        let shadows =
            |(alias, _): &(String, _)| scope.bindings.iter().any(|binding| super::names::same(&binding.name, alias));
        if (scope.keys.is_empty() && scope.aggregates.is_empty()) || !scope.aliases.iter().any(shadows) {
            return Ok(value);
        }
        let keys = scope.keys.iter().map(|key| (key.clone(), Expr::null(key.ty.clone()))).collect();
        if scope.input_read_by([&regrouped(&value, &keys)]).is_none() {
            return Ok(value);
        }
        scope.prefer_aliases = true;
        let value = bind(self);
        self.scope().prefer_aliases = false;
        value
    }

    /// Puts the aggregation on top of `plan`, and makes `selected` read from it.
    pub fn group(&mut self, plan: PlanRef, grouping: Grouping, selected: &mut Selected) -> Result<PlanRef> {
        let scope = self.scope();
        let (mut aggregates, groupings) = (scope.aggregates.clone(), scope.groupings.clone());
        let inputs = grouping.keys.iter().chain(aggregates.iter().flat_map(|(_, call)| call.exprs()));
        let input = scope.steps.supply(plan, inputs)?;
        let names: Vec<_> = grouping.keys.iter().map(|key| key_name(scope, key, &selected.outputs)).collect();
        let keys = names.iter().zip(&grouping.keys).map(|(name, key)| self.named(name, grouping_key(key.clone())));
        let keys: Vec<_> = keys.collect();
        let shown =
            grouping.keys.iter().zip(&keys).map(|(value, (key, _))| self.shown_key(value, key, &mut aggregates));
        let mut replacements: HashMap<_, _> = grouping.keys.iter().cloned().zip(shown).collect();
        let masks = groupings.into_iter().map(|(column, args)| Ok((column, masks(&args, &grouping)?)));
        let masks = masks.collect::<Result<Vec<_>>>()?;
        let plan = if grouping.sets.len() > 1 || grouping.sets.iter().any(|set| set.len() < keys.len()) {
            self.grouping_sets(Aggregation { input, keys, aggregates }, masks, &grouping.sets)
        } else {
            replacements.extend(masks.iter().map(|(column, _)| (column.expr(), bigint(0))));
            Arc::new(Plan::Aggregate { input, keys, aggregates })
        };
        for value in selected.exprs_mut() {
            *value = replacements.get(value).cloned().unwrap_or_else(|| regrouped(value, &replacements));
        }
        self.scope().steps.rewrite(&|value| regrouped(value, &replacements));
        if let Some(id) = self.scope().input_read_by(selected.exprs_mut().map(|value| &*value)) {
            return Err(self.not_grouped(id, &selected.outputs));
        }
        Ok(plan)
    }

    /// What a group shows for `value`, by whose `key` it was found: one of the values that it was given.
    fn shown_key(&self, value: &Expr, key: &Column, aggregates: &mut Vec<(Column, AggregateCall)>) -> Expr {
        if crate::expr::is_own_key(&key.ty) || value.is_volatile() {
            return key.expr();
        }
        let any = AggregateCall::new(AggregateFunction::AnyValue, vec![value.clone()], key.ty.clone());
        let any = self.computed(&key.name, any, aggregates);
        Expr::new(Op::Case, vec![key.expr().null_test(), Expr::null(key.ty.clone()), any], key.ty.clone())
    }

    fn not_grouped(&mut self, id: ColumnId, outputs: &[Output]) -> Error {
        let scope = self.scope();
        let what = scope.binding_of(id).map_or("this value".into(), |binding| format!("column \"{}\"", binding.name));
        let output = outputs.iter().find(|output| output.value.columns().contains(&id));
        let place = output.and_then(|output| output.place).or(scope.mentions.get(&id).copied());
        self.at(place, error!(Sql, "{what} must be in GROUP BY or inside an aggregate such as any_value"))
    }

    /// Each row is repeated for each set, with NULL for the keys that the set lacks, and grouped with the set's number.
    fn grouping_sets(&self, grouped: Aggregation, masks: Vec<(Column, Vec<i64>)>, sets: &[Set]) -> PlanRef {
        let Aggregation { input, keys, mut aggregates } = grouped;
        let key_row = |number: usize| {
            let key = |(at, (_, key)): (usize, &(_, Expr))| match sets[number].contains(&at) {
                true => key.clone(),
                false => Expr::null(key.ty.clone()),
            };
            let marks = masks.iter().map(|(_, masks)| masks[number]).chain([number as i64]).map(bigint);
            keys.iter().enumerate().map(key).chain(marks).collect::<Vec<_>>()
        };
        let key_columns = keys.iter().map(|(key, _)| key).chain(masks.iter().map(|(mask, _)| mask)).cloned();
        let key_columns: Vec<_> = key_columns.chain([self.planner.column("grouping_set", DataType::BigInt)]).collect();
        let arguments: BTreeSet<_> =
            aggregates.iter().flat_map(|(_, call)| call.exprs()).flat_map(Expr::columns).collect();
        let carried: Vec<_> = input.columns().into_iter().filter(|column| arguments.contains(&column.id)).collect();
        let columns: Vec<_> = key_columns.iter().chain(&carried).map(|column| self.renewed(column)).collect();
        let renamed: HashMap<_, _> =
            carried.iter().zip(&columns[key_columns.len()..]).map(|(old, new)| (old.id, new.id)).collect();
        let projection = |number| key_row(number).into_iter().chain(carried.iter().map(Column::expr)).collect();
        let projections = (0..sets.len()).map(projection).collect();
        let expanded = Arc::new(Plan::Expand { input, columns: columns.clone(), projections });
        for value in aggregates.iter_mut().flat_map(|(_, call)| call.exprs_mut()) {
            *value = value.rename_columns(|id| renamed.get(&id).copied().unwrap_or(id));
        }
        let totals = (0..sets.len()).filter(|&number| sets[number].is_empty()).map(key_row).collect();
        let keys = key_columns.into_iter().zip(columns.iter().map(Column::expr)).collect();
        self.with_grand_totals(Aggregation { input: expanded, keys, aggregates }, totals)
    }

    /// An empty set has a group even with no input, so the groups are joined to a row for each such set. `totals` has
    /// the keys of those rows, which end with the set's number.
    fn with_grand_totals(&self, grouped: Aggregation, totals: Vec<Vec<Expr>>) -> PlanRef {
        let Aggregation { input, keys, aggregates } = grouped;
        if totals.is_empty() {
            return Arc::new(Plan::Aggregate { input, keys, aggregates });
        }
        let results = keys.iter().map(|(key, _)| key).chain(aggregates.iter().map(|(result, _)| result));
        let results: Vec<_> = results.cloned().collect();
        let keys: Vec<_> = keys.into_iter().map(|(key, value)| (self.renewed(&key), value)).collect();
        let aggregates: Vec<_> = aggregates.into_iter().map(|(result, call)| (self.renewed(&result), call)).collect();
        let over_nothing = |(_, call): &(_, AggregateCall)| match call.function {
            AggregateFunction::Count => bigint(0),
            _ => Expr::null(call.ty.clone()),
        };
        let number = keys.len() - 1;
        let rows = totals.into_iter().map(|keys| keys.into_iter().chain(aggregates.iter().map(over_nothing)).collect());
        let spare: Vec<_> = results.iter().map(|column| self.renewed(column)).collect();
        let totals = Arc::new(Plan::Values { columns: spare.clone(), rows: rows.collect() });
        let groups = Arc::new(Plan::Aggregate { input, keys, aggregates });
        let found = groups.columns();
        let same_set = Expr::compare(CompareOp::Eq, found[number].expr(), spare[number].expr());
        let missing = found[number].expr().null_test();
        let either = |(found, spare): (&Column, &Column)| {
            Expr::new(Op::Case, vec![missing.clone(), spare.expr(), found.expr()], found.ty.clone())
        };
        let outputs = results.into_iter().zip(found.iter().zip(&spare).map(either)).collect();
        project(Arc::new(Plan::Join(Join::new(JoinKind::Full, groups, totals, Some(same_set)))), outputs)
    }
}

fn key_name(scope: &Scope, key: &Expr, outputs: &[Output]) -> String {
    let column = key.as_column().and_then(|id| scope.binding_of(id)).map(|binding| binding.name.to_string());
    let output = || outputs.iter().find(|output| output.value == *key).map(|output| output.name.clone());
    column.or_else(output).unwrap_or_else(|| Column::UNNAMED_KEY.into())
}

/// The value of `grouping(args)` in each set: a bit for each argument that the set lacks.
fn masks(args: &[Expr], grouping: &Grouping) -> Result<Vec<i64>> {
    let positions: Option<Vec<_>> = args.iter().map(|arg| grouping.keys.iter().position(|key| key == arg)).collect();
    let positions = positions.ok_or_else(|| error!(Sql, "each argument of grouping must be in GROUP BY"))?;
    let mask = |set: &Set| positions.iter().fold(0, |mask, at| mask << 1 | i64::from(!set.contains(at)));
    Ok(grouping.sets.iter().map(mask).collect())
}
