//! The morsel of a Parquet scan. It takes a window of rows at a time, narrows them filter by filter, and decodes the
//! other columns only for those that are left.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use arrow::buffer::BooleanBuffer;

use super::column::{ColumnReader, Rows};
use super::footer::{BATCH_BYTES, OpenFile, ParquetFile};
use super::group::SharedGroup;
use crate::error::Result;
use crate::runtime::{Context, Counter};
use crate::storage::ScanRequest;
use crate::storage::filter_order::{FilterOrder, Term};
use crate::vector::{Batch, BatchList, Flat, Morsel, Physical, Shape, Vector, gather, mask};

/// Under selective filters a window covers up to this many batches of input. Its codes still fit the cache.
const MAX_WINDOW_BATCHES: usize = 8;
/// A row group is cut into morsels of no more than this many batches, unless that would make too many.
const MAX_MORSEL_BATCHES: usize = 64;
const MAX_MORSELS_IN_FILE: usize = 4096;
/// Fewer batches than this are not worth a task of their own.
const MIN_MORSEL_BATCHES: usize = 4;

/// What all morsels of a scan share.
struct Scan {
    file: ParquetFile,
    request: ScanRequest,
    /// The columns that are given out or filtered on, ascending.
    inputs: Vec<usize>,
    context: Arc<Context>,
    /// The window that a morsel ended with, for the next one to start with.
    window_rows: AtomicUsize,
}

pub fn morsels(file: &ParquetFile, request: ScanRequest, context: &Arc<Context>) -> Vec<Box<dyn Morsel>> {
    let (footer, batch_rows, order) = (&file.footer, context.settings.batch_rows, FilterOrder::new(&request.filters));
    let (inputs, window_rows) = (request.inputs(), batch_rows.into());
    let scan = Arc::new(Scan { file: file.clone(), request, inputs, context: context.clone(), window_rows });
    let mut morsels: Vec<Box<dyn Morsel>> = Vec::new();
    let most_morsels = MAX_MORSELS_IN_FILE.div_ceil(footer.groups().len().max(1));
    for index in footer.groups().filter(|&group| footer.group_rows(group) > 0) {
        if !footer.group_may_match(index, &scan.request.filters) {
            context.counters.add(Counter::RowGroupsPruned, 1);
            continue;
        }
        let (group, rows) = (SharedGroup::new(index), footer.group_rows(index));
        let step = rows.div_ceil(rows.div_ceil(MAX_MORSEL_BATCHES * batch_rows).min(most_morsels));
        for start in (0..rows).step_by(step) {
            morsels.push(GroupMorsel::new(&scan, &group, start..rows.min(start + step), &order));
        }
    }
    morsels
}

struct GroupMorsel {
    scan: Arc<Scan>,
    /// `None` once the morsel is done.
    group: Option<Arc<SharedGroup>>,
    rows: Range<usize>,
    order: FilterOrder,
    reader: Option<Box<GroupReader>>,
    /// Rows that a window gave beyond one batch.
    surplus: Option<BatchList>,
}

impl GroupMorsel {
    fn new(scan: &Arc<Scan>, group: &Arc<SharedGroup>, rows: Range<usize>, order: &FilterOrder) -> Box<Self> {
        group.set_unread(rows.clone());
        let (scan, group, order) = (scan.clone(), Some(group.clone()), order.clone());
        Box::new(Self { scan, group, rows, order, reader: None, surplus: None })
    }

    fn finish(&mut self) {
        if let Some(reader) = self.reader.take() {
            self.scan.window_rows.store(reader.window_rows, Relaxed);
            self.scan.context.counters.add(Counter::ScanRowsFiltered, reader.rows_filtered as u64);
        }
        if let Some(group) = self.group.take() {
            group.finish(self.rows.end);
        }
        self.rows.start = self.rows.end;
    }
}

impl Drop for GroupMorsel {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Morsel for GroupMorsel {
    fn next(&mut self) -> Result<Option<Batch>> {
        if let Some(batch) = self.surplus.as_mut().map(BatchList::next).transpose()?.flatten() {
            return Ok(Some(batch));
        }
        let Some(group) = &self.group else { return Ok(None) };
        if self.reader.is_none() {
            self.reader = GroupReader::start(&self.scan, group, self.order.terms().len())?;
        }
        let next = self.reader.as_mut().and_then(|reader| Some((reader.next_window(&mut self.rows)?, reader)));
        let Some((window, reader)) = next else {
            self.finish();
            return Ok(None);
        };
        group.set_unread(window.start..self.rows.end);
        let batch = reader.read(window, self.rows.len(), &mut self.order)?;
        let batch_rows = reader.batch_rows();
        if batch.rows() <= batch_rows {
            return Ok(Some(batch));
        }
        let even_rows = batch.rows().div_ceil(batch.rows().div_ceil(batch_rows));
        self.surplus.insert(BatchList::new([batch], even_rows)).next()
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        let group = self.group.as_ref()?;
        let batch_rows =
            self.scan.file.footer.rows_in_batch(group.index, &self.scan.inputs, self.scan.context.settings.batch_rows);
        if self.rows.len() < 2 * MIN_MORSEL_BATCHES * batch_rows {
            return None;
        }
        let later = self.rows.start + self.rows.len() / 2..self.rows.end;
        self.rows.end = later.start;
        group.set_unread(self.rows.clone());
        Some(Self::new(&self.scan, group, later, &self.order))
    }

    fn rows_left(&self) -> usize {
        self.rows.len()
    }
}

/// What a filter says of each entry of a dictionary; `None` if some entry makes it fail, and so rows must be asked.
type Verdicts = (Arc<Flat>, Option<BooleanBuffer>);

/// The state of a morsel that has started.
struct GroupReader {
    scan: Arc<Scan>,
    group: Arc<SharedGroup>,
    file: OpenFile,
    /// By place in the scan's inputs.
    columns: Vec<Option<ColumnReader>>,
    /// By term.
    verdicts: Vec<Option<Verdicts>>,
    /// Rows that the page index rules out. The range that starts first is last.
    barren: Vec<Range<usize>>,
    window_rows: usize,
    max_window_rows: usize,
    rows_filtered: usize,
}

/// The rows of a window that are still in, and the columns that have been decoded for it.
struct Window {
    rows: Range<usize>,
    picked: Option<Vec<u32>>,
    /// By place in the scan's inputs. Each has either all the rows of the window, or the picked ones.
    decoded: Vec<Option<Vector>>,
}

impl Window {
    fn len(&self) -> usize {
        self.picked.as_ref().map_or(self.rows.len(), Vec::len)
    }

    fn narrow(&mut self, keep: &BooleanBuffer) {
        let kept = mask::to_rows(keep);
        for values in self.decoded.iter_mut().flatten().filter(|values| values.len() < self.rows.len()) {
            *values = values.take(&kept);
        }
        self.picked = Some(self.picked.as_ref().map(|picked| gather::take_numbers(picked, &kept)).unwrap_or(kept));
    }
}

/// Numbers leave their dictionary behind; text keeps it.
pub fn settled(values: Vector) -> Vector {
    match values.shape() {
        Shape::Dictionary(_) if values.physical() != Physical::Bytes => Vector::shared(values.flat()),
        _ => values,
    }
}

impl GroupReader {
    /// `None` if no row can match. A top-N bound may have tightened since the scan was planned.
    fn start(scan: &Arc<Scan>, group: &Arc<SharedGroup>, terms: usize) -> Result<Option<Box<Self>>> {
        let (file, filters) = (scan.file.open(&scan.context)?, &scan.request.filters);
        if !filters.iter().all(|filter| file.blooms_may_match(group.index, filter)) {
            scan.context.counters.add(Counter::RowGroupsPruned, 1);
            return Ok(None);
        }
        let mut barren: Vec<_> =
            filters.iter().filter_map(|filter| file.barren_pages(group.index, filter)).flatten().collect();
        barren.sort_by_key(|rows| std::cmp::Reverse(rows.start));
        let most = MAX_WINDOW_BATCHES * scan.context.settings.batch_rows;
        Ok(Some(Box::new(Self {
            max_window_rows: file.footer.rows_in_batch(group.index, &scan.inputs, most),
            window_rows: scan.window_rows.load(Relaxed),
            scan: scan.clone(),
            group: group.clone(),
            file,
            columns: scan.inputs.iter().map(|_| None).collect(),
            verdicts: vec![None; terms],
            barren,
            rows_filtered: 0,
        })))
    }

    /// Takes the next window off the front of `rows`.
    fn next_window(&mut self, rows: &mut Range<usize>) -> Option<Range<usize>> {
        while let Some(barren) = self.barren.pop_if(|barren| barren.start <= rows.start) {
            let resume = barren.end.clamp(rows.start, rows.end);
            self.scan.context.counters.add(Counter::PageRowsPruned, (resume - rows.start) as u64);
            rows.start = resume;
        }
        let stop = self.barren.last().map_or(rows.end, |barren| barren.start.min(rows.end));
        let window = rows.start..stop.min(rows.start + self.window_rows.min(self.max_window_rows));
        rows.start = window.end;
        (!window.is_empty()).then_some(window)
    }

    /// The most rows that a batch may have. Codes are small in the file, but may stand for long values.
    fn batch_rows(&self) -> usize {
        let row_bytes: usize = self.columns.iter().flatten().map(ColumnReader::entry_bytes).sum();
        (BATCH_BYTES / row_bytes.max(1)).clamp(1, self.scan.context.settings.batch_rows)
    }

    fn place(&self, column: usize) -> usize {
        self.scan.inputs.partition_point(|&input| input < column)
    }

    fn read(&mut self, rows: Range<usize>, rows_after: usize, order: &mut FilterOrder) -> Result<Batch> {
        let mut window = Window { rows, picked: None, decoded: vec![None; self.columns.len()] };
        let (scan, terms, sequence) = (self.scan.clone(), order.terms().clone(), order.next_order());
        for (step, &index) in sequence.iter().enumerate() {
            let (term, before) = (&terms[index], window.len());
            let columns = term.columns.iter().map(|&column| self.column(column, &mut window));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let started = Instant::now();
            let rows_to_test = before + rows_after.saturating_mul(before) / window.rows.len();
            let keep = match self.test_codes(index, term, &columns, rows_to_test) {
                Some(keep) => keep,
                None => {
                    let columns: Vec<Vector> = columns.into_iter().map(settled).collect();
                    for (&column, values) in term.columns.iter().zip(&columns) {
                        window.decoded[self.place(column)] = Some(values.clone());
                    }
                    term.condition.matches(&Batch::new(columns, before))?
                }
            };
            let kept = mask::count(&keep);
            order.record(index, before, kept, started.elapsed());
            let is_read_later =
                |column| sequence[step + 1..].iter().any(|&later| terms[later].columns.contains(column));
            for column in
                term.columns.iter().filter(|column| !scan.request.columns.contains(column) && !is_read_later(column))
            {
                window.decoded[self.place(*column)] = None;
            }
            if kept < before {
                window.narrow(&keep);
            }
            if kept == 0 {
                break;
            }
        }
        self.resize_window(&window);
        let columns = scan.request.columns.iter().map(|&column| self.column(column, &mut window).map(settled));
        Ok(Batch::new(columns.collect::<Result<_>>()?, window.len()))
    }

    /// Aims the next window a little short of a full batch, so that it seldom spills into a second one.
    fn resize_window(&mut self, window: &Window) {
        let (batch_rows, dropped) = (self.scan.context.settings.batch_rows, window.rows.len() - window.len());
        let filling = (batch_rows - batch_rows / 12) * window.rows.len() / window.len().max(1);
        self.window_rows = if window.len() == 0 { usize::MAX } else { filling.max(batch_rows) };
        self.rows_filtered += dropped;
    }

    /// The values of a column for the rows that are still in.
    fn column(&mut self, column: usize, window: &mut Window) -> Result<Vector> {
        let place = self.place(column);
        let values = match (window.decoded[place].take(), &window.picked) {
            _ if window.len() == 0 => Flat::from_scalars(&[], self.file.footer.fields[column].ty.physical()).into(),
            (Some(values), Some(picked)) if values.len() > picked.len() => values.take(picked),
            (Some(values), _) => values,
            (None, picked) => {
                let rows = Rows { window: window.rows.clone(), picked: picked.as_deref() };
                self.decode(column, &rows).map_err(|cause| self.scan.file.blame(column, cause))?
            }
        };
        Ok(window.decoded[place].insert(values).clone())
    }

    fn decode(&mut self, column: usize, rows: &Rows) -> Result<Vector> {
        let place = self.place(column);
        match &mut self.columns[place] {
            Some(reader) => reader.read(rows),
            empty => empty.insert(ColumnReader::new(&self.file, &self.group, column)?).read(rows),
        }
    }

    /// Applies a filter to codes, if its one column has a dictionary that is small against the rows to be tested.
    fn test_codes(
        &mut self,
        index: usize,
        term: &Term,
        columns: &[Vector],
        rows_to_test: usize,
    ) -> Option<BooleanBuffer> {
        let [values] = columns else { return None };
        let (Shape::Dictionary(_), entries) = (values.shape(), values.entries()) else { return None };
        let verdicts = &mut self.verdicts[index];
        if !verdicts.as_ref().is_some_and(|(judged, _)| Arc::ptr_eq(judged, entries)) {
            if !term.is_stable() || entries.len() * 2 > rows_to_test {
                return None;
            }
            let by_entry = term.condition.matches(&Batch::new(vec![Vector::shared(entries.clone())], entries.len()));
            *verdicts = Some((entries.clone(), by_entry.ok()));
            self.scan.context.counters.add(Counter::DictionariesFiltered, 1);
        }
        Some(values.spread(verdicts.as_ref()?.1.as_ref()?))
    }
}
