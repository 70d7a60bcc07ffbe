//! The morsel of a loaded table: a range of one segment's rows.

use std::ops::Range;
use std::sync::Arc;

use super::segment::{OpenColumn, Segment};
use crate::error::Result;
use crate::runtime::Counter;
use crate::storage::pruning::{ValueRange, may_match};
use crate::storage::windows::{
    BATCH_BYTES, Columns, MAX_WINDOW_BATCHES, MIN_MORSEL_BATCHES, Rows, WindowReader, WindowScan,
};
use crate::vector::{Batch, Morsel, Physical, Vector};

/// Whether any row of the segment can meet the scan's filters.
fn is_needed(segment: &Segment, scan: &WindowScan) -> bool {
    let range_of =
        |id: crate::expr::ColumnId| Some(ValueRange::of(segment.columns[id.0 as usize].summary, segment.rows));
    let is_needed = scan.request.filters.iter().all(|filter| may_match(filter, range_of));
    if !is_needed {
        scan.context.counters.add(Counter::RowGroupsPruned, 1);
    }
    is_needed
}

pub fn morsel(segment: &Arc<Segment>, scan: &Arc<WindowScan>) -> Option<Box<dyn Morsel>> {
    is_needed(segment, scan).then(|| SegmentMorsel::of(segment, scan, 0..segment.rows))
}

struct SegmentMorsel {
    columns: SegmentColumns,
    rows: Range<usize>,
    windows: Option<WindowReader>,
}

struct SegmentColumns {
    segment: Arc<Segment>,
    scan: Arc<WindowScan>,
    /// By place in the scan's inputs.
    open: Vec<Option<OpenColumn>>,
}

impl SegmentMorsel {
    fn of(segment: &Arc<Segment>, scan: &Arc<WindowScan>, rows: Range<usize>) -> Box<dyn Morsel> {
        let columns = SegmentColumns { segment: segment.clone(), scan: scan.clone(), open: Vec::new() };
        Box::new(Self { columns, rows, windows: None })
    }

    fn rows_in_batches(&self, batches: usize) -> usize {
        let most = batches * self.columns.scan.context.settings.batch_rows;
        (BATCH_BYTES / self.columns.row_bytes().max(1)).clamp(1, most)
    }
}

impl Morsel for SegmentMorsel {
    fn next(&mut self) -> Result<Option<Batch>> {
        let SegmentColumns { segment, scan, .. } = &self.columns;
        // A top-N bound may have tightened since the scan was planned.
        if self.windows.is_none() && !self.rows.is_empty() && is_needed(segment, scan) {
            self.windows = Some(WindowReader::new(scan, self.rows_in_batches(MAX_WINDOW_BATCHES)));
            self.columns.open.resize_with(self.columns.scan.inputs.len(), || None);
        }
        if let Some(windows) = &mut self.windows {
            if let Some(batch) = windows.surplus()? {
                return Ok(Some(batch));
            }
            let window = self.rows.start..self.rows.end.min(self.rows.start + windows.window_rows());
            if !window.is_empty() {
                self.rows.start = window.end;
                return windows.read(window, self.rows.len(), &mut self.columns);
            }
        }
        (self.rows.start, self.windows, self.columns.open) = (self.rows.end, None, Vec::new());
        Ok(None)
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        (self.rows.len() >= 2 * MIN_MORSEL_BATCHES * self.rows_in_batches(1)).then(|| {
            let later = self.rows.start.midpoint(self.rows.end)..self.rows.end;
            self.rows.end = later.start;
            Self::of(&self.columns.segment, &self.columns.scan, later)
        })
    }

    fn rows_left(&self) -> usize {
        self.rows.len()
    }

    fn node(&self) -> Option<usize> {
        Some(self.columns.segment.blocks.node())
    }
}

impl Columns for SegmentColumns {
    fn physical(&self, column: usize) -> Physical {
        self.segment.columns[column].physical()
    }

    fn read(&mut self, column: usize, place: usize, rows: &Rows) -> Result<Vector> {
        Ok(match &mut self.open[place] {
            Some(open) => open.read(rows),
            closed => closed.insert(OpenColumn::new(&self.segment, column, &self.scan.context)?).read(rows),
        })
    }

    fn row_bytes(&self) -> usize {
        let bytes: usize = self.scan.inputs.iter().map(|&column| self.segment.columns[column].plain_bytes).sum();
        bytes / self.segment.rows
    }
}
