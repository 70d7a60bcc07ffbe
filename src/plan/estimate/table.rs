//! What tables tell: their statistics, and samples where those do not do.
//!
//! A sample is a few runs of neighbouring rows. In clustered data a run tells about as much as one row, so stretches
//! of equal outcomes count once. A table that fails to answer is guessed at; its scan will report the fault.

use std::sync::Arc;

use hashbrown::HashMap;

use super::column::number;
use super::{ColumnEstimate, Effort, Memo, selectivity};
use crate::expr::{ColumnId, Expr, Op};
use crate::plan::condition::{rename, tested_column};
use crate::plan::{Planner, Scan};
use crate::storage::Table;
use crate::vector::{Batch, DataType, Physical, Vector, hash, mask};

/// With fewer stretches of hits than this, a sample says only that hits are rare.
const ENOUGH_STRETCHES: usize = 4;

/// Tables are known by address; the estimates of scans keep them alive.
#[derive(Clone, Default)]
pub(super) struct Tables {
    columns: Memo<(usize, usize, Effort), ColumnEstimate>,
    samples: Memo<(usize, Vec<usize>), Option<Batch>>,
    selectivities: Memo<(usize, Vec<Expr>), f64>,
}

fn address(table: &Arc<dyn Table>) -> usize {
    Arc::as_ptr(table).addr()
}

impl Planner {
    /// The column at `position` in all rows of the table.
    pub(super) fn table_column(&self, scan: &Scan, position: usize, effort: Effort) -> ColumnEstimate {
        let work_out = || match effort {
            Effort::Statistics => self.column_by_statistics(&scan.table, position),
            Effort::Sample => {
                let known = self.table_column(scan, position, Effort::Statistics);
                let sample = if known.is_counted { None } else { self.sample(&scan.table, vec![position]) };
                sample.map_or(known, |sample| {
                    let distinct = distinct_values(sample.column(0), scan.table.rows()).min(known.distinct);
                    ColumnEstimate { distinct, domain: distinct, is_counted: true, ..known }
                })
            }
        };
        let estimate = self.estimates.tables.columns.get((address(&scan.table), position, effort), work_out);
        let least_id = scan.columns.iter().map(|(column, _)| column.id.0).min();
        let origin = least_id.unwrap_or(0).into();
        ColumnEstimate { origin, within: origin, ..estimate }
    }

    fn column_by_statistics(&self, table: &Arc<dyn Table>, position: usize) -> ColumnEstimate {
        let (rows, ty) = (table.rows().max(1.0), &table.fields()[position].ty);
        let unknown = ColumnEstimate::unknown(0, rows, ty);
        let analyzed = self.analyzed.column(&**table, position);
        let is_analyzed = analyzed.is_some();
        let Ok(statistics) = analyzed.map_or_else(|| table.statistics(position, &self.context), Ok) else {
            return unknown;
        };
        let bounds = statistics.bounds.and_then(|(least, greatest)| number(&least).zip(number(&greatest)));
        let bounds = bounds.filter(|(least, greatest)| least <= greatest);
        let span = bounds.filter(|_| ty.physical() == Physical::Int).map(|(least, greatest)| greatest - least + 1.0);
        // With several rows for each possible value, most values are likely to occur.
        let is_dense = span.is_some_and(|span| span == rows || span * 2.0 <= rows);
        let most = span.unwrap_or(rows).min(rows);
        let distinct = statistics.distinct.unwrap_or(rows).clamp(1.0, most);
        ColumnEstimate {
            distinct,
            domain: distinct,
            is_counted: is_analyzed
                || is_dense
                || (statistics.distinct.is_some() && (span.is_none() || distinct < 0.95 * most)),
            bounds,
            nulls: statistics.nulls.map_or(unknown.nulls, |nulls| (nulls / rows).clamp(0.0, 1.0)),
            bytes: statistics.value_bytes,
            ..unknown
        }
    }

    fn sample(&self, table: &Arc<dyn Table>, positions: Vec<usize>) -> Option<Batch> {
        let read = || table.sample(&positions, &self.context).ok().filter(|batch| batch.rows() > 0);
        self.estimates.tables.samples.get((address(table), positions.clone()), read)
    }

    pub(super) fn scan_selectivity(&self, scan: &Scan) -> f64 {
        let positions = scan.columns.iter().map(|(column, position)| (column.id, ColumnId(*position as u32))).collect();
        let filters = scan.filters.iter().filter(|filter| !matches!(filter.op, Op::RuntimeFilter(_)));
        let filters: Vec<_> = filters.map(|filter| rename(filter, &positions)).collect();
        let key = (address(&scan.table), filters.clone());
        self.estimates.tables.selectivities.get(key, || {
            let (judged, tried): (Vec<_>, Vec<_>) =
                filters.into_iter().partition(|filter| self.suits_statistics(scan, filter));
            self.judge(scan, &judged, Effort::Statistics) * self.try_on_sample(scan, &tried)
        })
    }

    /// Keys, codes and times tend to be spread evenly, and are often clustered. Amounts and texts are neither.
    fn suits_statistics(&self, scan: &Scan, filter: &Expr) -> bool {
        let column = |id: ColumnId| self.table_column(scan, id.0 as usize, Effort::Statistics);
        match (&filter.op, tested_column(filter)) {
            (_, Some(id)) => {
                let ty = &scan.table.fields()[id.0 as usize].ty;
                let is_even =
                    ty.physical() == Physical::Int && !matches!(ty, DataType::Decimal { .. } | DataType::Boolean);
                is_even && column(id).bounds.is_some()
            }
            (Op::And | Op::Or | Op::Not, _) => filter.args.iter().all(|arg| self.suits_statistics(scan, arg)),
            (Op::IsNull, _) => filter.args[0].as_column().is_some(),
            _ => false,
        }
    }

    fn judge(&self, scan: &Scan, filters: &[Expr], effort: Effort) -> f64 {
        selectivity(filters, &|operand| match operand.columns().first() {
            Some(id) if operand.as_stored_column().is_some() => self.table_column(scan, id.0 as usize, effort),
            Some(id) => ColumnEstimate { bounds: None, ..self.table_column(scan, id.0 as usize, effort) },
            None => ColumnEstimate::unknown(0, 1.0, &operand.ty),
        })
    }

    fn try_on_sample(&self, scan: &Scan, filters: &[Expr]) -> f64 {
        if filters.is_empty() {
            return 1.0;
        }
        let condition = Expr::all(filters.to_vec());
        let layout: Vec<_> = condition.columns().into_iter().collect();
        let sample = self.sample(&scan.table, layout.iter().map(|id| id.0 as usize).collect());
        let hits = sample.and_then(|sample| condition.positioned(&layout).matches(&sample).ok());
        let Some(hits) = hits else { return self.judge(scan, filters, Effort::Statistics) };
        let (rows, share) = (hits.len() as f64, mask::count(&hits) as f64 / hits.len() as f64);
        if rows >= scan.table.rows() || share > 0.5 || hits.set_slices().count() >= ENOUGH_STRETCHES {
            return share;
        }
        (self.judge(scan, filters, Effort::Sample) * share.max(0.5 / rows)).sqrt()
    }
}

/// Chao's estimate, from how many values the sample holds once and how many twice.
fn distinct_values(sample: Vector, table_rows: f64) -> f64 {
    let rows = sample.len();
    let mut stretches = hash::hash_values(&[sample], rows);
    stretches.dedup();
    let mut counts: HashMap<u64, u32> = HashMap::with_capacity(stretches.len());
    stretches.iter().for_each(|&value| *counts.entry(value).or_default() += 1);
    let seen = |times| counts.values().filter(|&&count| count == times).count() as f64;
    let most = table_rows * stretches.len() as f64 / rows as f64;
    let unseen = if counts.len() == stretches.len() { most } else { seen(1) * seen(1) / (2.0 * seen(2).max(1.0)) };
    (counts.len() as f64 + unseen).min(most).max(1.0)
}
