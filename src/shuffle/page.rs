//! The sealed output of one map task: a block of rows for each partition, and what was measured of them.

use std::ops::Range;
use std::sync::Arc;

use super::block::{self, ColumnFormat, Form, Staged};
use super::spillable::{Blocks, PageStore};
use crate::error::Result;
use crate::runtime::Context;
use crate::vector::{Batch, Flat, Physical, Width};

/// What a sink measured of one column.
#[derive(Clone, Copy, Debug, Default)]
pub struct ColumnSummary {
    /// The least and greatest value, if there are integers.
    pub bounds: Option<(i128, i128)>,
    pub nulls: usize,
}

impl ColumnSummary {
    pub fn of(flat: &Flat) -> Self {
        Self { bounds: flat.int_bounds(), nulls: flat.nulls.as_ref().map_or(0, |nulls| nulls.null_count()) }
    }

    pub fn merge(self, other: Self) -> Self {
        let bounds = self.bounds.into_iter().chain(other.bounds).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        Self { bounds, nulls: self.nulls + other.nulls }
    }
}

#[derive(Debug)]
pub struct Page {
    formats: Vec<ColumnFormat>,
    summaries: Vec<ColumnSummary>,
    /// The row at which each block starts, and the last one ends.
    first_rows: Vec<u32>,
    pub(super) blocks: Arc<Blocks>,
}

impl Page {
    pub(super) fn seal(
        staged: &[Staged],
        partitions: usize,
        store: &Arc<PageStore>,
        context: &Context,
    ) -> Result<Arc<Self>> {
        let (formats, summaries): (Vec<_>, Vec<_>) =
            (0..staged[0].columns.len()).map(|column| survey(staged, column)).unzip();
        let block::Encoded { bytes, first_rows, offsets } =
            block::encode(staged, &formats, partitions, &context.memory)?;
        Ok(Arc::new(Self { formats, summaries, first_rows, blocks: Blocks::new(bytes, offsets, store, context)? }))
    }

    pub fn rows(&self, partitions: Range<usize>) -> usize {
        (self.first_rows[partitions.end] - self.first_rows[partitions.start]) as usize
    }

    pub fn bytes(&self, partitions: Range<usize>) -> usize {
        self.blocks.bytes(partitions)
    }

    pub fn summary(&self, column: usize) -> ColumnSummary {
        self.summaries[column]
    }

    pub fn width(&self) -> usize {
        self.formats.len()
    }

    /// Whether joining blocks of these columns copies all that they hold. Text stays in its heap.
    pub fn has_fixed_width(&self, columns: &[usize]) -> bool {
        columns.iter().all(|&column| self.formats[column].form != Form::Text)
    }

    /// The given columns of each block of `partitions` that has rows. `is_brief` promises that they are soon dropped.
    pub fn read(
        &self,
        partitions: Range<usize>,
        columns: &[usize],
        is_brief: bool,
        context: &Context,
    ) -> Result<Vec<Batch>> {
        if self.rows(partitions.clone()) == 0 {
            return Ok(Vec::new());
        }
        let bytes = self.blocks.fetch(partitions.clone(), is_brief, context)?;
        let first = partitions.start;
        let blocks = partitions.filter(|&at| self.rows(at..at + 1) > 0).map(|at| {
            let block = bytes.slice_with_length(self.bytes(first..at), self.bytes(at..at + 1));
            block::decode(&block, &self.formats, columns, self.rows(at..at + 1))
        });
        Ok(blocks.collect())
    }
}

/// Measures a column, and picks the narrowest format that holds it.
fn survey(staged: &[Staged], column: usize) -> (ColumnFormat, ColumnSummary) {
    let summaries = staged.iter().map(|part| ColumnSummary::of(&part.columns[column]));
    let summary = summaries.fold(ColumnSummary::default(), ColumnSummary::merge);
    let (least, greatest) = summary.bounds.unwrap_or_default();
    let form = match staged[0].columns[column].values.physical() {
        Physical::Int => Form::Int(Width::holding(least, greatest)),
        Physical::Float => Form::Float,
        Physical::Bytes => Form::Text,
    };
    (ColumnFormat { form, nullable: summary.nulls > 0 }, summary)
}
