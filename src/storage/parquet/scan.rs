//! The morsel of a Parquet scan: a range of a row group's rows, without those that its indexes rule out.

use std::ops::Range;
use std::sync::Arc;

use super::column::ColumnReader;
use super::footer::{OpenFile, ParquetFile};
use super::group::SharedGroup;
use crate::error::Result;
use crate::runtime::{Context, Counter};
use crate::storage::ScanRequest;
use crate::storage::windows::{Columns, MAX_WINDOW_BATCHES, MIN_MORSEL_BATCHES, Rows, WindowReader, WindowScan};
use crate::vector::{Batch, Morsel, Physical, Vector};

/// A row group is cut into morsels of no more than this many batches, unless that would make too many.
const MAX_MORSEL_BATCHES: usize = 64;
const MAX_MORSELS_IN_FILE: usize = 4096;

/// What all morsels of a scan share.
struct Scan {
    file: ParquetFile,
    windows: Arc<WindowScan>,
}

pub fn morsels(file: &ParquetFile, request: ScanRequest, context: &Arc<Context>) -> Vec<Box<dyn Morsel>> {
    let (footer, batch_rows) = (&file.footer, context.settings.batch_rows);
    let scan = Arc::new(Scan { file: file.clone(), windows: WindowScan::new(request, context) });
    let mut morsels: Vec<Box<dyn Morsel>> = Vec::new();
    let most_morsels = MAX_MORSELS_IN_FILE.div_ceil(footer.groups().len().max(1));
    for index in footer.groups().filter(|&group| footer.group_rows(group) > 0) {
        if !footer.group_may_match(index, &scan.windows.request.filters) {
            context.counters.add(Counter::RowGroupsPruned, 1);
            continue;
        }
        let (group, rows) = (SharedGroup::new(index), footer.group_rows(index));
        let step = rows.div_ceil(rows.div_ceil(MAX_MORSEL_BATCHES * batch_rows).min(most_morsels));
        for start in (0..rows).step_by(step) {
            morsels.push(GroupMorsel::new(&scan, &group, start..rows.min(start + step)));
        }
    }
    morsels
}

struct GroupMorsel {
    scan: Arc<Scan>,
    /// `None` once the morsel is done.
    group: Option<Arc<SharedGroup>>,
    rows: Range<usize>,
    reader: Option<Box<(WindowReader, GroupReader)>>,
}

impl GroupMorsel {
    fn new(scan: &Arc<Scan>, group: &Arc<SharedGroup>, rows: Range<usize>) -> Box<Self> {
        group.set_unread(rows.clone());
        Box::new(Self { scan: scan.clone(), group: Some(group.clone()), rows, reader: None })
    }

    fn finish(&mut self) {
        self.reader = None;
        if let Some(group) = self.group.take() {
            group.finish(self.rows.end);
        }
        self.rows.start = self.rows.end;
    }

    fn rows_in_batch(&self, group: &SharedGroup, batches: usize) -> usize {
        let Scan { file, windows } = &*self.scan;
        file.footer.rows_in_batch(group.index, &windows.inputs, batches * windows.context.settings.batch_rows)
    }
}

impl Drop for GroupMorsel {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Morsel for GroupMorsel {
    fn next(&mut self) -> Result<Option<Batch>> {
        let Some(group) = &self.group else { return Ok(None) };
        if self.reader.is_none() {
            let windows = || WindowReader::new(&self.scan.windows, self.rows_in_batch(group, MAX_WINDOW_BATCHES));
            self.reader = GroupReader::start(&self.scan, group)?.map(|columns| Box::new((windows(), columns)));
        }
        if let Some((windows, columns)) = self.reader.as_deref_mut() {
            if let Some(batch) = windows.surplus()? {
                return Ok(Some(batch));
            }
            if let Some(window) = columns.next_window(&mut self.rows, windows.window_rows()) {
                group.set_unread(window.start..self.rows.end);
                return windows.read(window, self.rows.len(), columns);
            }
        }
        self.finish();
        Ok(None)
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        let group = self.group.as_ref()?;
        if self.rows.len() < 2 * MIN_MORSEL_BATCHES * self.rows_in_batch(group, 1) {
            return None;
        }
        let later = self.rows.start + self.rows.len() / 2..self.rows.end;
        self.rows.end = later.start;
        group.set_unread(self.rows.clone());
        Some(Self::new(&self.scan, group, later))
    }

    fn rows_left(&self) -> usize {
        self.rows.len()
    }
}

/// The columns of a morsel that has started.
struct GroupReader {
    scan: Arc<Scan>,
    group: Arc<SharedGroup>,
    file: OpenFile,
    /// By place in the scan's inputs.
    columns: Vec<Option<ColumnReader>>,
    /// Rows that the page index rules out. The range that starts first is last.
    barren: Vec<Range<usize>>,
}

impl GroupReader {
    /// `None` if no row can match. A top-N bound may have tightened since the scan was planned.
    fn start(scan: &Arc<Scan>, group: &Arc<SharedGroup>) -> Result<Option<Self>> {
        let WindowScan { request, inputs, context, .. } = &*scan.windows;
        let (file, filters) = (scan.file.open(context)?, &request.filters);
        if !filters.iter().all(|filter| file.blooms_may_match(group.index, filter)) {
            context.counters.add(Counter::RowGroupsPruned, 1);
            return Ok(None);
        }
        let mut barren: Vec<_> =
            filters.iter().filter_map(|filter| file.barren_pages(group.index, filter)).flatten().collect();
        barren.sort_by_key(|rows| std::cmp::Reverse(rows.start));
        let columns = inputs.iter().map(|_| None).collect();
        Ok(Some(Self { scan: scan.clone(), group: group.clone(), file, columns, barren }))
    }

    /// Takes the next window off the front of `rows`.
    fn next_window(&mut self, rows: &mut Range<usize>, most: usize) -> Option<Range<usize>> {
        while let Some(barren) = self.barren.pop_if(|barren| barren.start <= rows.start) {
            let resume = barren.end.clamp(rows.start, rows.end);
            self.file.context.counters.add(Counter::PageRowsPruned, (resume - rows.start) as u64);
            rows.start = resume;
        }
        let stop = self.barren.last().map_or(rows.end, |barren| barren.start.min(rows.end));
        let window = rows.start..stop.min(rows.start + most);
        rows.start = window.end;
        (!window.is_empty()).then_some(window)
    }
}

impl Columns for GroupReader {
    fn physical(&self, column: usize) -> Physical {
        self.file.footer.fields[column].ty.physical()
    }

    fn read(&mut self, column: usize, place: usize, rows: &Rows) -> Result<Vector> {
        let values = match &mut self.columns[place] {
            Some(reader) => reader.read(rows),
            empty => ColumnReader::new(&self.file, &self.group, column).and_then(|new| empty.insert(new).read(rows)),
        };
        values.map_err(|cause| self.scan.file.blame(column, cause))
    }

    /// Codes are small in the file, but may stand for long values.
    fn row_bytes(&self) -> usize {
        self.columns.iter().flatten().map(ColumnReader::entry_bytes).sum()
    }
}
