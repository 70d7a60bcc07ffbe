//! Tables that CREATE TABLE and INSERT have loaded, in a light encoding that is scanned as it is.
//!
//! Invariant: a table never changes. INSERT makes another that shares its segments.

mod loader;
mod numbers;
mod scan;
mod segment;
#[cfg(test)]
mod tests;
mod texts;

use std::sync::{Arc, OnceLock};

pub use loader::Loader;
use segment::{OpenColumn, Segment};

use super::parts::no_rows;
use super::sketch::DistinctSketch;
use super::windows::{Rows, WindowScan};
use super::{ColumnRule, ColumnStatistics, ScanRequest, Table};
use crate::error::Result;
use crate::runtime::Context;
use crate::shuffle::ColumnSummary;
use crate::vector::{Batch, Field, Morsel};

const OWNER: &str = "a loaded table";
const SAMPLE_SEGMENTS: usize = 8;
const SAMPLE_ROWS: usize = 2048;
const SAMPLE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct LoadedTable {
    fields: Vec<Field>,
    rules: Vec<ColumnRule>,
    segments: Vec<Arc<Segment>>,
    rows: usize,
    sketches: Vec<DistinctSketch>,
    statistics: Vec<OnceLock<ColumnStatistics>>,
}

impl LoadedTable {
    fn new(fields: Vec<Field>, segments: Vec<Arc<Segment>>, sketches: Vec<DistinctSketch>) -> Self {
        let (rows, statistics) =
            (segments.iter().map(|segment| segment.rows).sum(), vec![OnceLock::new(); fields.len()]);
        Self { fields, rules: Vec::new(), segments, rows, sketches, statistics }
    }

    pub fn with_rules(self, rules: Vec<ColumnRule>) -> Self {
        Self { rules, ..self }
    }

    /// The table with the rows of `more`, which has the same fields, after its own.
    pub fn followed_by(&self, more: &Self, context: &Arc<Context>) -> Result<Self> {
        let mut sketches = self.sketches.clone();
        sketches.iter_mut().zip(&more.sketches).for_each(|(own, other)| own.merge(other));
        let segments = loader::followed_by(self.segments.clone(), &more.segments, context)?;
        Ok(Self::new(self.fields.clone(), segments, sketches).with_rules(self.rules.clone()))
    }

    fn summed_up(&self, column: usize) -> ColumnStatistics {
        let columns = || self.segments.iter().map(|segment| &segment.columns[column]);
        let summary = columns().map(|column| column.summary).fold(ColumnSummary::default(), ColumnSummary::merge);
        let value_bytes = columns().map(|column| column.plain_bytes).sum::<usize>() as f64 / self.rows.max(1) as f64;
        ColumnStatistics::counted(summary, &self.sketches[column], value_bytes)
    }
}

impl Table for LoadedTable {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rules(&self) -> &[ColumnRule] {
        &self.rules
    }

    fn rows(&self) -> f64 {
        self.rows as f64
    }

    fn statistics(&self, column: usize, _: &Arc<Context>) -> Result<ColumnStatistics> {
        Ok(self.statistics[column].get_or_init(|| self.summed_up(column)).clone())
    }

    fn sample(&self, columns: &[usize], context: &Arc<Context>) -> Result<Batch> {
        let mut parts = vec![no_rows(&self.fields, columns)];
        let segments = self.segments.iter().step_by(self.segments.len().div_ceil(SAMPLE_SEGMENTS).max(1));
        let sampled_rows: usize = segments.clone().map(|segment| segment.rows).sum();
        for segment in segments {
            let bytes: usize = columns.iter().map(|&column| segment.columns[column].plain_bytes).sum();
            let step = sampled_rows.div_ceil(SAMPLE_ROWS).max(bytes.div_ceil(SAMPLE_BYTES));
            let picked: Vec<_> = (0..segment.rows as u32).step_by(step).collect();
            let rows = Rows { window: 0..segment.rows, picked: Some(&picked) };
            let read = |&column: &usize| Ok(OpenColumn::new(segment, column, context)?.read(&rows));
            parts.push(Batch::new(columns.iter().map(read).collect::<Result<_>>()?, picked.len()));
        }
        Ok(Batch::concat(&parts))
    }

    fn scan(self: Arc<Self>, request: ScanRequest, context: &Arc<Context>) -> Result<Vec<Box<dyn Morsel>>> {
        let scan = WindowScan::new(request, context);
        Ok(self.segments.iter().filter_map(|segment| scan::morsel(segment, &scan)).collect())
    }
}
