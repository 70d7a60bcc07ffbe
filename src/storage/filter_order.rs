//! Orders a scan's filters by their measured cost and selectivity, and leaves out runtime filters that do not filter.
//!
//! Invariant: a filter that can fail runs after all that precede it in the request.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::ScanRequest;
use crate::error::Result;
use crate::expr::{ColumnId, Expr, Op};
use crate::runtime::{Cost, Counter, TimedLock, check_cancelled};
use crate::vector::Batch;

/// A runtime filter that keeps a larger share of its rows costs more than it saves.
const USEFUL_SHARE: f64 = 0.8;
/// A runtime filter is judged once it has met this many rows.
const TRIAL_ROWS: f64 = 8192.0;
/// In this many batches, a scan pools its measurements once, and tries the filters that it has left out once.
const REVIEW_BATCHES: usize = 16;
/// Older measurements fade once a filter has met this many rows, since data changes along a table.
const REMEMBERED_ROWS: f64 = 2e6;
/// What it costs to bring one value to a filter.
const FETCH_NANOS: f64 = 0.3;

/// One filter of a scan.
pub struct Term {
    /// The table's columns that it reads.
    pub columns: Vec<usize>,
    /// The condition, for a batch of just those columns.
    pub condition: Expr,
    fallible: bool,
    optional: bool,
}

impl Term {
    /// Whether it always says the same of the same values.
    pub fn is_stable(&self) -> bool {
        !self.condition.is_volatile() && !matches!(&self.condition.op, Op::RuntimeFilter(filter) if filter.tightens())
    }
}

#[derive(Clone, Copy, Default)]
struct Measure {
    rows: f64,
    kept: f64,
    nanos: f64,
}

impl Measure {
    fn add(&mut self, other: Self) {
        let weight = (REMEMBERED_ROWS / self.rows).min(1.0);
        self.rows = self.rows * weight + other.rows;
        self.kept = self.kept * weight + other.kept;
        self.nanos = self.nanos * weight + other.nanos;
    }

    /// The time that it takes to drop a row. A filter that has met no rows comes first, to be measured.
    fn nanos_per_drop(self) -> f64 {
        self.nanos / (self.rows - self.kept + 1.0)
    }
}

/// The filters of one scan. Each morsel has a clone, and the clones share what they learn.
#[derive(Clone)]
pub struct FilterOrder {
    terms: Arc<[Term]>,
    pooled: Arc<Mutex<Vec<Measure>>>,
    /// The pooled measurements as of the last review, and this clone's own since.
    known: Vec<Measure>,
    recent: Vec<Measure>,
    batches: usize,
}

impl FilterOrder {
    pub fn new(filters: &[Expr]) -> Self {
        let (mut terms, mut plain_terms) = (Vec::<Term>::new(), HashMap::new());
        for filter in filters {
            let ids: Vec<ColumnId> = filter.columns().into_iter().collect();
            let term = Term {
                columns: ids.iter().map(|id| id.0 as usize).collect(),
                condition: filter.positioned(&ids),
                fallible: filter.is_fallible(),
                optional: matches!(filter.op, Op::RuntimeFilter(_)),
            };
            // The two ends of a range are one pass over a column, and one table for its dictionary.
            if term.columns.len() == 1 && !term.fallible && !term.optional {
                let (at, conditions) = plain_terms.entry(term.columns[0]).or_insert((terms.len(), Vec::new()));
                conditions.push(term.condition.clone());
                if *at < terms.len() {
                    continue;
                }
            }
            terms.push(term);
        }
        plain_terms.into_values().for_each(|(at, conditions)| terms[at].condition = Expr::all(conditions));
        let blank = vec![Measure::default(); terms.len()];
        let pooled = Arc::new(Mutex::new(blank.clone()));
        Self { terms: terms.into(), pooled, known: blank.clone(), recent: blank, batches: 0 }
    }

    pub fn terms(&self) -> &Arc<[Term]> {
        &self.terms
    }

    /// The terms to apply to the next batch, in order.
    pub fn next_order(&mut self) -> Vec<usize> {
        if self.batches < 3 || self.batches.is_multiple_of(REVIEW_BATCHES) {
            self.pool();
        }
        let is_trial = self.batches % REVIEW_BATCHES == 1;
        self.batches += 1;
        let is_idle = |index: usize| {
            let (term, measure) = (&self.terms[index], self.known[index]);
            let is_fixed = matches!(&term.condition.op, Op::RuntimeFilter(filter) if !filter.tightens());
            is_fixed && measure.rows >= TRIAL_ROWS && measure.kept > measure.rows * USEFUL_SHARE
        };
        // Costs are not negative, so their bits are in their order.
        let rank = |index: usize| (self.known[index].nanos_per_drop().to_bits(), index);
        let wanted = (0..self.terms.len()).filter(|&index| is_trial || !is_idle(index));
        let mut free: Vec<usize> = wanted.clone().filter(|&index| !self.terms[index].fallible).collect();
        free.sort_unstable_by_key(|&index| Reverse(rank(index)));
        let (mut order, mut is_placed) = (Vec::new(), vec![false; self.terms.len()]);
        for first in wanted {
            while !is_placed[first] {
                let next = free.pop_if(|&mut best| rank(best) <= rank(first)).unwrap_or(first);
                is_placed[next] = true;
                order.push(next);
            }
        }
        order
    }

    /// Notes that a term took `time` to keep `kept` of `rows` rows.
    pub fn record(&mut self, term: usize, rows: usize, kept: usize, time: Duration) {
        let nanos = time.as_nanos() as f64 + FETCH_NANOS * (rows * self.terms[term].columns.len()) as f64;
        self.recent[term].add(Measure { rows: rows as f64, kept: kept as f64, nanos });
    }

    fn pool(&mut self) {
        let mut pooled = self.pooled.timed_lock();
        pooled.iter_mut().zip(&mut self.recent).for_each(|(all, recent)| all.add(std::mem::take(recent)));
        self.known.clone_from(&pooled);
    }
}

impl Drop for FilterOrder {
    fn drop(&mut self) {
        self.pool();
    }
}

/// Answers a [`ScanRequest`] from batches that are already decoded. Give each morsel a clone.
#[derive(Clone)]
pub struct BatchFilter {
    order: FilterOrder,
    inputs: Arc<[usize]>,
    outputs: Arc<[usize]>,
}

impl BatchFilter {
    pub fn new(request: &ScanRequest) -> Self {
        Self {
            order: FilterOrder::new(&request.filters),
            inputs: request.inputs().into(),
            outputs: request.columns.clone().into(),
        }
    }

    /// The table's columns that a batch given to [`Self::apply`] holds, ascending.
    pub fn inputs(&self) -> &[usize] {
        &self.inputs
    }

    /// The requested columns of the rows that meet the filters.
    pub fn apply(&mut self, mut batch: Batch) -> Result<Batch> {
        let (inputs, offered) = (&self.inputs, batch.rows());
        let places = |columns: &[usize]| -> Vec<usize> {
            columns.iter().map(|column| inputs.partition_point(|input| input < column)).collect()
        };
        for index in self.order.next_order() {
            let (term, rows, started) = (&self.order.terms[index], batch.rows(), Instant::now());
            if rows == 0 {
                break;
            }
            check_cancelled()?;
            batch = batch.filter(&term.condition.matches(&batch.project(&places(&term.columns)).compact())?);
            self.order.record(index, rows, batch.rows(), started.elapsed());
        }
        Cost::count_for_current(Counter::ScanRowsFiltered, (offered - batch.rows()) as u64);
        Ok(batch.project(&places(&self.outputs)))
    }
}

impl ScanRequest {
    /// The columns that are given out or filtered on, ascending.
    pub fn inputs(&self) -> Vec<usize> {
        let filtered = self.filters.iter().flat_map(Expr::columns).map(|id| id.0 as usize);
        let mut inputs: Vec<usize> = filtered.chain(self.columns.iter().copied()).collect();
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::{ArithmeticOp, CompareOp, RuntimeFilter};
    use crate::runtime::Context;
    use crate::vector::{Bloom, DataType, Scalar};

    fn column(id: u32) -> Expr {
        Expr::column(ColumnId(id), DataType::Integer)
    }

    fn below(operand: Expr, limit: i128) -> Expr {
        Expr::compare(CompareOp::Lt, operand, Expr::literal(Scalar::Int(limit), DataType::Integer))
    }

    /// The order after a batch in which each term kept so many of 10,000 rows.
    fn learn(filters: &[Expr], kept: &[usize]) -> Vec<usize> {
        let first = FilterOrder::new(filters);
        let mut other = first.clone();
        kept.iter().enumerate().for_each(|(term, &kept)| other.record(term, 10_000, kept, Duration::from_micros(5)));
        drop(other);
        first.clone().next_order()
    }

    #[test]
    fn selective_filters_come_first_but_fallible_ones_wait() {
        let square = Expr::new(Op::Arithmetic(ArithmeticOp::Multiply), vec![column(0), column(0)], DataType::Integer);
        let filters = [below(column(0), 9), below(square, 9), below(column(1), 9)];
        assert_eq!(learn(&filters, &[9000, 1, 5000]), [2, 0, 1]);
    }

    #[test]
    fn only_runtime_filters_are_left_out() {
        let bloom = Bloom::new(1, &Context::for_test().memory).unwrap();
        let runtime = Op::RuntimeFilter(Arc::new(RuntimeFilter::Hashes { bloom, bounds: None }));
        let filters = [below(column(0), 9), Expr::predicate(runtime, vec![column(0)])];
        assert_eq!(learn(&filters, &[10_000, 9900]), [0]);
        assert_eq!(learn(&filters, &[10_000, 100]), [1, 0]);
    }

    #[test]
    fn batches_are_filtered_and_projected() {
        let request = ScanRequest { columns: vec![7], filters: vec![below(column(3), 5), below(column(3), 3)] };
        let mut filter = BatchFilter::new(&request);
        assert_eq!(filter.inputs(), [3, 7]);
        let batch = filter.apply(Batch::new(vec![vec![4, 2, 9].into(), vec![10, 20, 30].into()], 3)).unwrap();
        assert_eq!((batch.rows(), batch.width(), batch.column(0).scalar(0)), (1, 1, Scalar::Int(20)));
    }
}
