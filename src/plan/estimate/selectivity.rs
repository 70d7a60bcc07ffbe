//! Judges from estimates of columns what share of rows meets a condition.

use hashbrown::HashMap;

use super::ColumnEstimate;
use super::column::number;
use crate::expr::{ColumnId, CompareOp, Expr, Op};
use crate::plan::condition::{stored, tested_column};
use crate::vector::Physical;

/// The guess for an inequality, and for a condition of which nothing is known.
const GUESS: f64 = 1.0 / 3.0;

/// The guess for a comparison of an aggregate with a constant, which people write to find the few groups that stand
/// out.
const OUTSTANDING: f64 = 0.04;

type Lookup<'a> = &'a dyn Fn(&Expr) -> ColumnEstimate;

/// The share of rows that meets all of `terms`.
pub fn selectivity(terms: &[Expr], estimate: Lookup) -> f64 {
    let mut share = 1.0;
    // Tests of one operand are judged together, as two bounds make one range.
    let (mut tested, mut places) = (Vec::<(&Expr, Vec<&Expr>)>::new(), HashMap::<&Expr, usize>::new());
    let terms =
        terms.iter().flat_map(|term| if term.op == Op::And { &term.args[..] } else { std::slice::from_ref(term) });
    for term in terms {
        if !is_test(term) {
            share *= term_selectivity(term, estimate);
        } else if let Some(&at) = places.get(stored(&term.args[0])) {
            tested[at].1.push(term);
        } else {
            places.insert(stored(&term.args[0]), tested.len());
            tested.push((stored(&term.args[0]), vec![term]));
        }
    }
    tested.iter().map(|(operand, tests)| passing(estimate(operand), tests).0).product::<f64>() * share
}

fn is_test(term: &Expr) -> bool {
    match term.op {
        Op::InList(_) => true,
        Op::Compare(_) => term.args[1].as_literal().is_some(),
        _ => false,
    }
}

fn term_selectivity(term: &Expr, estimate: Lookup) -> f64 {
    let of = |term| selectivity(std::slice::from_ref(term), estimate);
    let equal = || 1.0 / estimate(&term.args[0]).distinct.max(estimate(&term.args[1]).distinct).max(1.0);
    match &term.op {
        Op::Literal(value) => value.as_int().unwrap_or(0) as f64,
        Op::Or => 1.0 - term.args.iter().map(|branch| 1.0 - of(branch)).product::<f64>(),
        Op::Not => (1.0 - of(&term.args[0])).max(0.01),
        Op::IsNull => estimate(&term.args[0]).nulls.max(0.001),
        Op::Compare(CompareOp::Eq | CompareOp::Same) => equal(),
        Op::Compare(CompareOp::Ne | CompareOp::Distinct) => 0.9,
        Op::RuntimeFilter(_) => 1.0,
        Op::Column(_) => 0.5,
        _ => GUESS,
    }
}

/// The share of a column's values that passes comparisons with constants, and the bounds of those values.
fn passing(column: ColumnEstimate, tests: &[&Expr]) -> (f64, Option<(f64, f64)>) {
    let step = if tests[0].args[0].ty.physical() == Physical::Int { 1.0 } else { 0.0 };
    let (mut low, mut high) = (f64::NEG_INFINITY, f64::INFINITY);
    let (mut listed, mut share, mut guessed) = (f64::INFINITY, 1.0, 1.0);
    for test in tests {
        let values = match &test.op {
            Op::InList(values) => &values[..],
            _ => test.args[1].as_literal().map_or(&[][..], std::slice::from_ref),
        };
        let (least, greatest) = (values.first().and_then(number), values.last().and_then(number));
        let (above, below) = match test.op {
            Op::Compare(CompareOp::Ne | CompareOp::Distinct) => {
                share *= 1.0 - 1.0 / column.domain.max(2.0);
                continue;
            }
            Op::Compare(CompareOp::Gt) => (least.map(|bound| bound + step), None),
            Op::Compare(CompareOp::Ge) => (least, None),
            Op::Compare(CompareOp::Lt) => (None, greatest.map(|bound| bound - step)),
            Op::Compare(CompareOp::Le) => (None, greatest),
            _ => {
                listed = listed.min(values.len() as f64);
                (least, greatest)
            }
        };
        (low, high) = (low.max(above.unwrap_or(low)), high.min(below.unwrap_or(high)));
        guessed *= match above {
            Some(bound) if bound <= 1.0 && column.is_aggregate => 0.9,
            Some(_) if column.is_aggregate => OUTSTANDING,
            _ => GUESS,
        };
    }
    let bounds = column.bounds.map(|(least, greatest)| (low.max(least), high.min(greatest)));
    share *= match (column.bounds, bounds) {
        (_, Some((low, high))) if low > high => 0.0,
        _ if listed.is_finite() && column.is_aggregate => OUTSTANDING,
        _ if listed.is_finite() => (listed / column.domain.max(1.0)).min(1.0),
        (Some((least, greatest)), Some((low, high))) if greatest > least => {
            (high - low + step) / (greatest - least + step)
        }
        (Some(_), _) => 1.0,
        _ => guessed,
    };
    (share, bounds.filter(|(low, high)| low <= high))
}

/// A column after `terms` have left `kept` of `rows` rows.
pub(super) fn narrowed(
    mut column: ColumnEstimate,
    id: ColumnId,
    terms: &[Expr],
    mut rows: f64,
    kept: impl FnOnce() -> f64,
) -> ColumnEstimate {
    let tests: Vec<_> = terms.iter().filter(|term| tested_column(term) == Some(id)).collect();
    if !tests.is_empty() {
        let (share, bounds) = passing(column, &tests);
        let part = |count: f64| (count * share).max(1.0);
        let (distinct, domain, live_rows) = (part(column.distinct), part(column.domain), part(column.live_rows));
        column = ColumnEstimate { distinct, domain, live_rows, bounds, nulls: 0.0, ..column };
        rows *= share;
    }
    column.thinned(rows, kept())
}
