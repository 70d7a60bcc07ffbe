//! Joins in a FROM clause. Every item may read the columns of those to its left, with or without LATERAL.

use std::sync::Arc;

use sqlparser::ast::{self, JoinConstraint, JoinOperator};

use super::binder::{Binder, single_row, unsupported};
use super::hints::Hints;
use super::limits::check_depth;
use super::names::{dotted, place_of_name};
use super::scope::{Binding, Relation, Scope, find_binding};
use super::steps::{Allowed, reads_columns_of};
use crate::error::{Result, error, suggestion};
use crate::expr::{CompareOp, Expr, bind_comparison};
use crate::plan::{Join, JoinKind, Plan, PlanRef, Side};

/// The kind of a join, which of its inputs as written becomes the plan's left one, and its condition.
fn classify(operator: &JoinOperator) -> Result<(JoinKind, Side, &JoinConstraint)> {
    use JoinOperator as J;
    Ok(match operator {
        J::CrossJoin(on) => return Ok((JoinKind::Inner, Side::Left, on)),
        J::CrossApply => return Ok((JoinKind::Inner, Side::Left, &JoinConstraint::None)),
        J::OuterApply => return Ok((JoinKind::Left, Side::Left, &JoinConstraint::None)),
        J::Join(on) | J::Inner(on) => (JoinKind::Inner, Side::Left, on),
        J::Left(on) | J::LeftOuter(on) => (JoinKind::Left, Side::Left, on),
        J::Right(on) | J::RightOuter(on) => (JoinKind::Left, Side::Right, on),
        J::FullOuter(on) => (JoinKind::Full, Side::Left, on),
        J::Semi(on) | J::LeftSemi(on) => (JoinKind::Semi, Side::Left, on),
        J::Anti(on) | J::LeftAnti(on) => (JoinKind::Anti, Side::Left, on),
        J::RightSemi(on) => (JoinKind::Semi, Side::Right, on),
        J::RightAnti(on) => (JoinKind::Anti, Side::Right, on),
        _ => return Err(unsupported("this kind of join")),
    })
    .and_then(|join| match join.2 {
        JoinConstraint::None => Err(error!(Sql, "JOIN needs ON or USING; to pair all rows, write CROSS JOIN")),
        _ => Ok(join),
    })
}

fn unnamed(plan: PlanRef, bindings: Vec<Binding>) -> Relation {
    Relation { plan, bindings, names: Vec::new() }
}

impl<'a> Binder<'a> {
    pub fn from(&mut self, items: &'a [ast::TableWithJoins], hints: &mut Hints) -> Result<Relation> {
        check_depth(items.iter().map(|item| 1 + item.joins.len()).sum())?;
        let Some((first, others)) = items.split_first() else { return Ok(unnamed(single_row(), Vec::new())) };
        let mut left = self.joined(first, hints)?;
        for item in others {
            let right = self.beside(&mut left, |binder| binder.joined(item, hints))?;
            left = self.join(left, right, (JoinKind::Inner, Side::Left, &JoinConstraint::None), hints)?;
        }
        Ok(left)
    }

    pub fn joined(&mut self, item: &'a ast::TableWithJoins, hints: &mut Hints) -> Result<Relation> {
        check_depth(item.joins.len())?;
        let mut left = self.table_factor(&item.relation, hints)?;
        for join in &item.joins {
            let right = self.beside(&mut left, |binder| binder.table_factor(&join.relation, hints))?;
            let place = || match &join.relation {
                ast::TableFactor::Table { name, .. } => Some(place_of_name(name)),
                _ => None,
            };
            left = self.nested(place, |binder| binder.join(left, right, classify(&join.join_operator)?, hints))?;
        }
        Ok(left)
    }

    /// Binds an item that sees the columns of `left`.
    fn beside(&mut self, left: &mut Relation, bind: impl FnOnce(&mut Self) -> Result<Relation>) -> Result<Relation> {
        let (right, scope) = self.within(Scope::over(std::mem::take(&mut left.bindings)), bind)?;
        if !scope.aggregates.is_empty() {
            return Err(error!(Sql, "an item of FROM cannot aggregate only the columns of those before it"));
        }
        left.bindings = scope.bindings;
        Ok(right)
    }

    fn join(
        &mut self,
        left: Relation,
        right: Relation,
        (kind, first, constraint): (JoinKind, Side, &'a JoinConstraint),
        hints: &mut Hints,
    ) -> Result<Relation> {
        let dependent = reads_columns_of(&right.plan, &left.plan);
        if dependent && (first == Side::Right || kind == JoinKind::Full) {
            return Err(error!(Sql, "the right side of a RIGHT or FULL JOIN cannot read columns of the left side"));
        }
        let mut sides = [left.bindings, right.bindings];
        let (condition, scope) = match constraint {
            JoinConstraint::None => (None, Scope::default()),
            JoinConstraint::On(node) => self.within(Scope::over(sides.concat()), |binder| {
                binder.condition(node, Allowed::Nothing, "ON").map(Some)
            })?,
            _ => (Some(self.using(constraint, kind, first, &mut sides)?), Scope::default()),
        };
        let mut inputs = [(left.plan, left.names), (right.plan, right.names)];
        if first == Side::Right {
            inputs.reverse();
        }
        let [(left, left_names), (right, right_names)] = inputs;
        let join = Join {
            dependent,
            hint: hints.for_join(&left_names, &right_names),
            ..Join::new(kind, left, right, condition)
        };
        let (plan, _) = self.within(scope, |binder| binder.with_subqueries(join))?;
        let bindings = match (kind.yields_pairs(), first, sides) {
            (true, _, [mut left, right]) => {
                left.extend(right);
                left
            }
            (false, Side::Left, [kept, _]) | (false, Side::Right, [_, kept]) => kept,
        };
        Ok(unnamed(plan, bindings))
    }

    /// Puts the subqueries of a join's condition where they can see what they read.
    fn with_subqueries(&mut self, mut join: Join) -> Result<PlanRef> {
        let steps = &mut self.scope().steps;
        let mut wanted = Vec::new();
        join.residual.iter().for_each(|condition| {
            condition.walk(&mut |node| {
                wanted.extend(node.as_column().and_then(|id| steps.waiting_for(id)).map(|_| node.clone()))
            });
        });
        if join.kind == JoinKind::Inner && !wanted.is_empty() {
            let condition = join.residual.take();
            return self.keep(Arc::new(Plan::Join(join)), condition);
        }
        for value in wanted {
            let reads = steps.reach([&value]);
            let reads_side = |side: &PlanRef| side.columns().iter().any(|column| reads.contains(&column.id));
            let side = if reads_side(&join.right) { &mut join.right } else { &mut join.left };
            *side = steps.supply(side.clone(), [&value])?;
            join.dependent = reads_columns_of(&join.right, &join.left);
        }
        if join.dependent && join.kind == JoinKind::Full {
            return Err(unsupported("a subquery that reads both sides of a FULL JOIN"));
        }
        Ok(Arc::new(Plan::Join(join)))
    }

    /// The condition of USING or NATURAL. Each pair of columns gives way to one, in the place of the left.
    fn using(
        &self,
        constraint: &JoinConstraint,
        kind: JoinKind,
        first: Side,
        sides: &mut [Vec<Binding>; 2],
    ) -> Result<Expr> {
        let [left, right] = sides;
        let names: Vec<String> = match constraint {
            JoinConstraint::Using(names) => names.iter().map(dotted).collect(),
            JoinConstraint::Natural => {
                let in_right = |name: &str| !matches!(find_binding(right, None, name), Ok(None));
                left.iter().filter(|own| !own.merged && in_right(&own.name)).map(|own| own.name.to_string()).collect()
            }
            _ => return Err(unsupported("an alias for USING")),
        };
        if names.is_empty() {
            return Err(error!(Sql, "the sides of the NATURAL JOIN have no column name in common"));
        }
        let mut terms = Vec::new();
        for name in &names {
            let (at, other) = (using_column(left, name, "left")?, using_column(right, name, "right")?);
            let pair = vec![left[at].value.clone(), right[other].value.clone()];
            terms.push(bind_comparison(CompareOp::Eq, pair[0].clone(), pair[1].clone(), self.settings)?);
            let value = match (kind, first) {
                (JoinKind::Semi | JoinKind::Anti, _) => continue,
                (JoinKind::Full, _) => self.call("coalesce", pair)?,
                (_, Side::Left) => pair[0].clone(),
                (_, Side::Right) => pair[1].clone(),
            };
            (left[at].merged, right[other].merged) = (true, true);
            left.insert(at, Binding::new(&left[at].name, value));
        }
        Ok(Expr::all(terms))
    }
}

fn using_column(bindings: &[Binding], name: &str, side: &str) -> Result<usize> {
    find_binding(bindings, None, name)?.ok_or_else(|| {
        let known = bindings.iter().filter(|binding| !binding.merged).map(|binding| &*binding.name);
        error!(Sql, "the {side} side of the join has no column \"{name}\"{}", suggestion(name, known))
    })
}
