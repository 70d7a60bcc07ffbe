//! A table whose rows are in the engine's own pages: the result of a finished stage.

use std::sync::Arc;

use super::parts::no_rows;
use super::pruning::{ValueRange, may_match};
use super::{BatchFilter, ColumnStatistics, ScanRequest, Table};
use crate::error::Result;

use crate::runtime::Context;
use crate::shuffle::Shuffle;
use crate::vector::{Batch, Field, Morsel, Physical, Scalar};

const SAMPLE_PAGES: usize = 4;
const SAMPLE_ROWS: usize = 2048;

#[derive(Debug)]
pub struct StoredTable {
    fields: Vec<Field>,
    rows: Shuffle,
}

impl StoredTable {
    pub fn new(fields: Vec<Field>, rows: Shuffle) -> Self {
        Self { fields, rows }
    }
}

impl Table for StoredTable {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> f64 {
        self.rows.rows() as f64
    }

    fn statistics(&self, column: usize, context: &Arc<Context>) -> Result<ColumnStatistics> {
        let summary = self.rows.summary(column);
        let value_bytes = match self.fields[column].ty.physical() {
            Physical::Bytes => {
                let sample = self.sample(&[column], context)?.column(0);
                sample.flat().bytes() as f64 / sample.len().max(1) as f64
            }
            _ => 8.0,
        };
        Ok(ColumnStatistics {
            bounds: summary.bounds.map(|(least, greatest)| (Scalar::Int(least), Scalar::Int(greatest))),
            distinct: None,
            nulls: Some(summary.nulls as f64),
            value_bytes,
        })
    }

    fn sample(&self, columns: &[usize], context: &Arc<Context>) -> Result<Batch> {
        let pages = self.rows.pages().len();
        let mut parts = Vec::new();
        for page in (0..pages).step_by(pages.div_ceil(SAMPLE_PAGES).max(1)) {
            for block in self.rows.of_pages(page..page + 1).load_columns(columns, context)? {
                let step = block.rows().div_ceil(SAMPLE_ROWS / pages.min(SAMPLE_PAGES));
                parts.push(block.select((0..block.rows() as u32).step_by(step).collect()));
            }
        }
        Ok(if parts.is_empty() { no_rows(&self.fields, columns) } else { Batch::concat(&parts) })
    }

    fn scan(self: Arc<Self>, request: ScanRequest, context: &Arc<Context>) -> Result<Vec<Box<dyn Morsel>>> {
        let filter = BatchFilter::new(&request);
        let needed = |piece: &Shuffle| {
            request
                .filters
                .iter()
                .all(|term| may_match(term, |id| Some(ValueRange::of(piece.summary(id.0 as usize), piece.rows()))))
        };
        let morsel = |piece: Shuffle| -> Box<dyn Morsel> {
            Box::new(Filtered {
                rows: Box::new(piece.reader(context).of_columns(filter.inputs())),
                filter: filter.clone(),
            })
        };
        Ok(self.rows.clone().pieces().into_iter().filter(needed).map(morsel).collect())
    }
}

struct Filtered {
    rows: Box<dyn Morsel>,
    filter: BatchFilter,
}

impl Morsel for Filtered {
    fn next(&mut self) -> Result<Option<Batch>> {
        self.rows.next()?.map(|batch| self.filter.apply(batch)).transpose()
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        Some(Box::new(Self { rows: self.rows.split()?, filter: self.filter.clone() }))
    }

    fn rows_left(&self) -> usize {
        self.rows.rows_left()
    }

    fn node(&self) -> Option<usize> {
        self.rows.node()
    }
}
