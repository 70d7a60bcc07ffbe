//! Follows a column from its table up through the plan.

use super::selectivity::narrowed;
use super::{address, thinned};
use crate::expr::{ColumnId, Expr, Op};
use crate::plan::condition::stored;
use crate::plan::{Column, Plan, PlanRef, Planner};
use crate::vector::{Batch, DataType, Flat, Physical, Scalar, hash};

/// How hard to try for a distinct count that statistics leave open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effort {
    Statistics,
    Sample,
}

impl Effort {
    /// Integers have a range to go by.
    pub fn for_values_of(expr: &Expr) -> Self {
        if expr.ty.physical() == Physical::Int { Self::Statistics } else { Self::Sample }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ColumnEstimate {
    pub distinct: f64,
    /// The values from which these are drawn. Dropping rows for the sake of other columns does not shrink it.
    pub domain: f64,
    /// Otherwise both counts are only upper bounds.
    pub is_counted: bool,
    /// Of the physical values, if they are numbers.
    pub bounds: Option<(f64, f64)>,
    /// The share of rows.
    pub nulls: f64,
    pub bytes: f64,
    /// Tells apart the scans and other nodes whose rows hold columns together.
    pub origin: u64,
    /// The rows of the origin: all of them, and those that get this far.
    pub origin_rows: f64,
    pub live_rows: f64,
    /// The origin of the column whose values these are known to be among: its own, or one that it was joined to.
    pub within: u64,
    pub is_aggregate: bool,
}

pub(super) fn number(value: &Scalar) -> Option<f64> {
    match value {
        Scalar::Int(value) => Some(*value as f64),
        Scalar::Float(value) if value.is_finite() => Some(*value),
        _ => None,
    }
}

impl ColumnEstimate {
    /// A column of which only the number of rows is known.
    pub(super) fn unknown(origin: u64, rows: f64, ty: &DataType) -> Self {
        let rows = rows.max(1.0);
        let distinct = if *ty == DataType::Boolean { rows.min(2.0) } else { rows };
        Self {
            distinct,
            domain: distinct,
            is_counted: false,
            bounds: None,
            nulls: 0.05,
            bytes: if ty.physical() == Physical::Bytes { 32.0 } else { 8.0 },
            origin,
            origin_rows: rows,
            live_rows: rows,
            within: origin,
            is_aggregate: false,
        }
    }

    fn constant(value: &Scalar, ty: &DataType) -> Self {
        let bounds = number(value).map(|value| (value, value));
        Self { is_counted: true, bounds, nulls: f64::from(value.is_null()), ..Self::unknown(u64::MAX, 1.0, ty) }
    }

    /// After `kept` of `rows` rows were picked for reasons of other columns.
    pub(super) fn thinned(self, rows: f64, kept: f64) -> Self {
        Self { distinct: thinned(self.distinct, rows, kept), live_rows: thinned(self.live_rows, rows, kept), ..self }
    }

    /// The values of both. Columns of one meaning mostly draw on one domain, while constants differ.
    fn merged(self, other: Self) -> Self {
        let domain = if self.domain.min(other.domain) <= 1.0 {
            self.domain + other.domain
        } else {
            self.domain.max(other.domain)
        };
        Self {
            distinct: (self.distinct + other.distinct).min(domain),
            domain,
            is_counted: self.is_counted && other.is_counted,
            bounds: self.bounds.zip(other.bounds).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
            nulls: (self.nulls + other.nulls) / 2.0,
            bytes: self.bytes.max(other.bytes),
            ..self
        }
    }
}

/// The number of results of a function of one integer or date, like a year or a remainder, if it has few.
fn tried_across_range(expr: &Expr, estimate: &dyn Fn(&Expr) -> ColumnEstimate) -> Option<f64> {
    const POINTS: usize = 256;
    let mut columns = Vec::new();
    expr.walk(&mut |node| columns.extend(node.as_column().map(|_| node)));
    let [column] = columns[..] else { return None };
    let (least, greatest) = estimate(column).bounds.filter(|_| column.ty.physical() == Physical::Int)?;
    let point =
        |at: usize| Scalar::Int((least + (greatest - least) * (at as f64 * std::f64::consts::SQRT_2).fract()) as i128);
    let points = Flat::from_scalars(&(0..POINTS).map(point).collect::<Vec<_>>(), Physical::Int);
    let results = expr.positioned(&[column.as_column()?]).evaluate(&Batch::new(vec![points.into()], POINTS)).ok()?;
    let distinct: hashbrown::HashSet<_> = hash::hash_values(&[results], POINTS).into_iter().collect();
    (distinct.len() <= POINTS / 2).then_some(distinct.len() as f64)
}

fn find<T>(outputs: &[(Column, T)], id: ColumnId) -> Option<&T> {
    outputs.iter().find(|(column, _)| column.id == id).map(|(_, value)| value)
}

impl Planner {
    /// An estimate of `expr` over the rows of `plan`.
    pub(in crate::plan) fn expr_estimate(&self, plan: &PlanRef, expr: &Expr, effort: Effort) -> ColumnEstimate {
        let of = |arg| self.expr_estimate(plan, arg, effort);
        match &stored(expr).op {
            Op::Column(id) => self.column_estimate(plan, *id, &expr.ty, effort),
            Op::Literal(value) => ColumnEstimate::constant(value, &expr.ty),
            _ if expr.op == Op::Retype => of(stored(expr)),
            Op::Coalesce => ColumnEstimate { nulls: 0.0, ..of(&expr.args[0]) },
            Op::Case => {
                let results = expr.args.chunks(2).filter_map(<[Expr]>::last).map(of);
                let merged = results.reduce(ColumnEstimate::merged).expect("CASE has an ELSE");
                self.made_at(plan, merged)
            }
            _ => {
                let rows = self.rows(plan);
                let unknown = ColumnEstimate::unknown(address(plan) as u64, rows, &expr.ty);
                let mut operands = expr.args.iter().filter(|arg| arg.as_literal().is_none()).map(of);
                match (operands.next(), operands.next()) {
                    (Some(only), None) if expr.ty != DataType::Boolean => {
                        let rough = ColumnEstimate { bounds: None, bytes: unknown.bytes, ..only };
                        tried_across_range(expr, &|column| self.expr_estimate(plan, column, effort)).map_or(
                            rough,
                            |values| ColumnEstimate {
                                distinct: values.min(only.distinct),
                                domain: values,
                                is_counted: true,
                                ..rough
                            },
                        )
                    }
                    _ => unknown,
                }
            }
        }
    }

    fn made_at(&self, plan: &PlanRef, estimate: ColumnEstimate) -> ColumnEstimate {
        let rows = self.rows(plan).max(1.0);
        let distinct = estimate.distinct.min(rows);
        ColumnEstimate { distinct, origin: address(plan) as u64, origin_rows: rows, live_rows: rows, ..estimate }
    }

    pub(super) fn column_estimate(
        &self,
        plan: &PlanRef,
        id: ColumnId,
        ty: &DataType,
        effort: Effort,
    ) -> ColumnEstimate {
        let work_out = || {
            let unknown = || ColumnEstimate::unknown(address(plan) as u64, self.rows(plan), ty);
            let estimate = self.work_out_column(plan, id, ty, effort).unwrap_or_else(unknown);
            self.estimates.lineage.get((id, effort), || estimate);
            (estimate, plan.clone())
        };
        self.estimates.columns.get((address(plan), id, effort), work_out).0
    }

    fn work_out_column(&self, plan: &PlanRef, id: ColumnId, ty: &DataType, effort: Effort) -> Option<ColumnEstimate> {
        let of = |input: &PlanRef, id| self.column_estimate(input, id, ty, effort);
        let place = |columns: &[Column]| columns.iter().position(|column| column.id == id);
        Some(match &**plan {
            Plan::Scan(scan) => {
                let now = self.table_column(scan, *find(&scan.columns, id)?, effort);
                let first = self.estimates.lineage.get((id, effort), || now);
                let whole = ColumnEstimate {
                    distinct: now.distinct.min(first.distinct),
                    is_counted: now.is_counted || first.is_counted,
                    bounds: now.bounds,
                    live_rows: now.live_rows.min(first.live_rows),
                    ..first
                };
                narrowed(whole, id, &scan.filters, self.scaled(scan.table.rows()), || self.rows(plan))
            }
            Plan::Filter { input, predicate } => {
                narrowed(of(input, id), id, &predicate.clone().conjuncts(), self.rows(input), || self.rows(plan))
            }
            Plan::Project { input, outputs } => self.expr_estimate(input, find(outputs, id)?, effort),
            Plan::Aggregate { input, keys, .. } => {
                let Some(key) = find(keys, id) else {
                    let unknown = ColumnEstimate::unknown(address(plan) as u64, self.rows(plan), ty);
                    return Some(ColumnEstimate { is_aggregate: true, ..unknown });
                };
                let key = self.expr_estimate(input, key, effort);
                let origin = |other: &Expr| self.expr_estimate(input, other, Effort::Statistics).origin;
                let rows = self.rows(plan);
                match keys.iter().all(|(_, other)| other.as_literal().is_some() || origin(other) == key.origin) {
                    true => {
                        ColumnEstimate { distinct: key.distinct.min(rows), live_rows: key.live_rows.min(rows), ..key }
                    }
                    false => self.made_at(plan, key),
                }
            }
            Plan::Join(join) => self.join_column(plan, join, id, ty, effort)?,
            Plan::Expand { input, columns, projections } => {
                let at = place(columns)?;
                let values = projections.iter().map(|projection| self.expr_estimate(input, &projection[at], effort));
                self.made_at(plan, values.reduce(ColumnEstimate::merged)?)
            }
            Plan::Union { columns, inputs } => {
                let at = place(columns)?;
                self.made_at(plan, inputs.iter().map(|(input, ids)| of(input, ids[at])).reduce(ColumnEstimate::merged)?)
            }
            Plan::Shared { id: shared, columns } => of(&self.definition(*shared)?, *find(columns, id)?),
            Plan::Window(window) => {
                if find(&window.calls, id).is_some() {
                    return Some(ColumnEstimate {
                        is_aggregate: true,
                        ..ColumnEstimate::unknown(0, self.rows(plan), ty)
                    });
                }
                of(&window.input, id)
            }
            Plan::Unnest { input, lists } if find(lists, id).is_none() => of(input, id),
            Plan::Sort { input, .. }
            | Plan::Limit { input, .. }
            | Plan::Repartition { input, .. }
            | Plan::With { body: input, .. } => of(input, id).thinned(self.rows(input), self.rows(plan)),
            Plan::Values { .. } | Plan::Unnest { .. } | Plan::Recursive { .. } => return None,
        })
    }
}
