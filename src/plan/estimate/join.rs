//! Estimates joins. The values of both sides of a key are taken to be drawn, independently, from one domain.

use super::{ColumnEstimate, Effort, selectivity};
use crate::expr::{ColumnId, Expr};
use crate::plan::condition::reads;
use crate::plan::{Join, JoinKind, PlanRef, Planner, Side};
use crate::vector::DataType;

/// An anti join is written because some rows have no match, whatever the estimates say.
const LEAST_UNMATCHED: f64 = 0.1;

/// How many rows may plausibly refer to one, in a column whose statistics show no sign of repeats.
const MOST_CHILDREN: f64 = 16.0;

/// How the keys of two sides meet.
#[derive(Clone, Copy, Debug)]
pub struct Overlap {
    /// The share of all pairs of rows whose keys are equal.
    pub pairs: f64,
    /// For the left and the right side, the share of rows of which each key value occurs on the other side.
    present: [f64; 2],
}

impl Overlap {
    pub fn of(keys: &[[ColumnEstimate; 2]]) -> Self {
        let (mut combinations, mut widest, mut present) = (1.0, 1.0f64, [1.0; 2]);
        for key @ [left, right] in keys {
            // An aggregate that is compared along with its group, like a minimum, comes from one of the rows.
            if keys.len() > 1 && (left.is_aggregate || right.is_aggregate) {
                continue;
            }
            let values = shared_values(key);
            (combinations, widest) = (combinations * values, widest.max(values));
            present[0] *= (right.distinct / values).min(1.0);
            present[1] *= (left.distinct / values).min(1.0);
        }
        // Several columns that link the same two tables are taken to be one foreign key to the smaller.
        if let [[left, right], rest @ ..] = keys
            && rest.iter().all(|key| key[0].origin == left.origin && key[1].origin == right.origin)
        {
            combinations = combinations.min(left.origin_rows.min(right.origin_rows).max(widest));
        }
        Self { pairs: 1.0 / combinations, present }
    }

    pub fn present(&self, side: Side) -> f64 {
        self.present[usize::from(side == Side::Right)]
    }
}

/// The number of values over which a key's rows are spread.
fn shared_values([left, right]: &[ColumnEstimate; 2]) -> f64 {
    if left.within == right.within {
        return left.distinct.max(right.distinct);
    }
    // A column with only an upper bound may well refer to the other table, unless that is far too small.
    let at_least = |own: &ColumnEstimate, other: &ColumnEstimate| {
        if own.is_counted || own.origin_rows > other.origin_rows * MOST_CHILDREN { own.distinct } else { 1.0 }
    };
    // Where two ranges overlap, both sides draw on the values of the one that is denser there.
    let in_overlap = |own: &ColumnEstimate, other: &ColumnEstimate| match own.bounds.zip(other.bounds) {
        Some((a, b)) if own.is_counted => own.domain * (a.1.min(b.1) - a.0.max(b.0) + 1.0) / (a.1 - a.0 + 1.0),
        _ => 1.0,
    };
    let domain = left.domain.min(right.domain).max(in_overlap(left, right)).max(in_overlap(right, left));
    domain.max(at_least(left, right)).max(at_least(right, left))
}

impl ColumnEstimate {
    /// The values that `other` has too.
    pub fn matched_with(self, other: &Self) -> Self {
        let distinct =
            (self.distinct * other.distinct / shared_values(&[self, *other])).min(self.distinct.min(other.distinct));
        let bounds = self.bounds.zip(other.bounds).map(|(a, b)| (a.0.max(b.0), a.1.min(b.1)));
        Self {
            distinct: distinct.max(1.0),
            domain: self.domain.min(other.domain.max(if self.is_counted { self.distinct } else { 1.0 })),
            bounds: bounds.filter(|(low, high)| low <= high),
            nulls: 0.0,
            within: if other.distinct < self.distinct { other.within } else { self.within },
            ..self
        }
    }
}

/// `residual` is the share of pairs with equal keys that match.
pub fn joined_rows(kind: JoinKind, left: f64, right: f64, overlap: Overlap, residual: f64) -> f64 {
    let matches_each = right * overlap.pairs * residual;
    let matched = overlap.present(Side::Left).min(matches_each);
    let rows = match kind {
        JoinKind::Inner => left * matches_each,
        JoinKind::Left => left * (matches_each + 1.0 - matched),
        JoinKind::Full => (left * (matches_each + 1.0 - matched)).max(right),
        JoinKind::Semi => left * matched,
        JoinKind::Anti => left * (1.0 - matched).max(LEAST_UNMATCHED),
        JoinKind::Mark => left,
    };
    rows.clamp(1.0, 1e30)
}

impl Planner {
    pub(in crate::plan) fn key_estimate(&self, plan: &PlanRef, key: &Expr) -> ColumnEstimate {
        self.expr_estimate(plan, key, Effort::for_values_of(key))
    }

    fn key_estimates(&self, join: &Join) -> Vec<[ColumnEstimate; 2]> {
        let sides = [Side::Left, Side::Right];
        join.keys.iter().map(|key| sides.map(|side| self.key_estimate(join.input(side), key.side(side)))).collect()
    }

    fn overlap(&self, join: &Join) -> Overlap {
        Overlap::of(&self.key_estimates(join))
    }

    pub(super) fn join_rows(&self, join: &Join) -> f64 {
        let residual = join.residual.as_ref().map_or(1.0, |residual| {
            let left = join.left.column_set();
            let estimate =
                |expr: &Expr| self.key_estimate(if reads(expr, &left) { &join.left } else { &join.right }, expr);
            selectivity(std::slice::from_ref(residual), &estimate)
        });
        joined_rows(join.kind, self.rows(&join.left), self.rows(&join.right), self.overlap(join), residual)
    }

    pub(super) fn join_column(
        &self,
        plan: &PlanRef,
        join: &Join,
        id: ColumnId,
        ty: &DataType,
        effort: Effort,
    ) -> Option<ColumnEstimate> {
        let side = [Side::Right, Side::Left].into_iter().find(|&side| join.input(side).yields(id))?;
        let (input, rows) = (join.input(side), self.rows(plan));
        let mut column = self.column_estimate(input, id, ty, effort);
        if join.kind.keeps_unmatched(side) {
            return Some(column.thinned(self.rows(input), rows));
        }
        let keys = self.key_estimates(join);
        let matched = rows.min(self.rows(input) * Overlap::of(&keys).present(side));
        let whole = column;
        column = column.thinned(self.rows(input), matched);
        for (key, estimates) in join.keys.iter().zip(&keys) {
            let [own, other] = if side == Side::Left { *estimates } else { [estimates[1], estimates[0]] };
            if key.side(side).as_stored_column() == Some(id) {
                column = ColumnEstimate { live_rows: column.live_rows, ..whole.matched_with(&other) };
            }
            if own.origin == column.origin {
                let share = own.matched_with(&other).distinct / own.distinct;
                column.live_rows = column.live_rows.min((whole.live_rows * share).max(1.0));
            }
        }
        column.distinct = column.distinct.min(column.live_rows);
        Some(column)
    }
}
