//! Scans encoded columns a window of rows at a time: it narrows the rows filter by filter, and decodes the other
//! columns only for those that are left.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use arrow::buffer::BooleanBuffer;

use super::ScanRequest;
use super::filter_order::{FilterOrder, Term};
use crate::error::Result;
use crate::runtime::{Context, Counter};
use crate::vector::{Batch, BatchList, Flat, Morsel, Physical, Shape, Vector, gather, mask};

/// Long values make a batch shorter, so that it stays near this size.
pub const BATCH_BYTES: usize = 2 << 20;
/// Under selective filters a window covers up to this many batches of input. Its codes still fit the cache.
pub const MAX_WINDOW_BATCHES: usize = 8;
/// Fewer batches than this are not worth a task of their own.
pub const MIN_MORSEL_BATCHES: usize = 4;

/// Some rows of a part of a table: all of a window, or those at these ascending distances from its start.
#[derive(Clone)]
pub struct Rows<'a> {
    pub window: Range<usize>,
    pub picked: Option<&'a [u32]>,
}

/// The encoded columns of a part of a table. Windows move forward through them.
pub trait Columns {
    fn physical(&self, column: usize) -> Physical;

    /// At least one row of `column`, which is at `place` among the scan's inputs. Values keep their dictionary.
    fn read(&mut self, column: usize, place: usize, rows: &Rows) -> Result<Vector>;

    /// The mean bytes of a row of the scan's inputs, if a window may hold more of those than a batch should.
    fn row_bytes(&self) -> usize;
}

/// What all morsels of a scan share.
pub struct WindowScan {
    pub request: ScanRequest,
    /// The columns that are given out or filtered on, ascending.
    pub inputs: Vec<usize>,
    pub context: Arc<Context>,
    order: FilterOrder,
    /// The window that a morsel ended with, for the next one to start with.
    window_rows: AtomicUsize,
}

impl WindowScan {
    pub fn new(request: ScanRequest, context: &Arc<Context>) -> Arc<Self> {
        let (inputs, order) = (request.inputs(), FilterOrder::new(&request.filters));
        let window_rows = context.settings.batch_rows.into();
        Arc::new(Self { request, inputs, context: context.clone(), order, window_rows })
    }
}

/// What a filter says of each entry of a dictionary; `None` if some entry makes it fail, and so rows must be asked.
type Verdicts = (Arc<Flat>, Option<BooleanBuffer>);

/// The state of a morsel that has started.
pub struct WindowReader {
    scan: Arc<WindowScan>,
    order: FilterOrder,
    /// By term.
    verdicts: Vec<Option<Verdicts>>,
    window_rows: usize,
    max_window_rows: usize,
    rows_filtered: usize,
    /// Rows that a window gave beyond one batch.
    surplus: Option<BatchList>,
}

impl Drop for WindowReader {
    fn drop(&mut self) {
        self.scan.window_rows.store(self.window_rows, Relaxed);
        self.scan.context.counters.add(Counter::ScanRowsFiltered, self.rows_filtered as u64);
    }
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

impl WindowReader {
    pub fn new(scan: &Arc<WindowScan>, max_window_rows: usize) -> Self {
        Self {
            scan: scan.clone(),
            order: scan.order.clone(),
            verdicts: vec![None; scan.order.terms().len()],
            window_rows: scan.window_rows.load(Relaxed),
            max_window_rows,
            rows_filtered: 0,
            surplus: None,
        }
    }

    /// How many rows the next window should have.
    pub fn window_rows(&self) -> usize {
        self.window_rows.min(self.max_window_rows)
    }

    /// The next batch of the last window, if it had several.
    pub fn surplus(&mut self) -> Result<Option<Batch>> {
        self.surplus.as_mut().map_or(Ok(None), BatchList::next)
    }

    /// The first batch of a window that is followed by `rows_after` more rows in its morsel.
    pub fn read(&mut self, rows: Range<usize>, rows_after: usize, source: &mut impl Columns) -> Result<Option<Batch>> {
        let batch = self.narrowed(rows, rows_after, source)?;
        let batch_rows = (BATCH_BYTES / source.row_bytes().max(1)).clamp(1, self.scan.context.settings.batch_rows);
        if batch.rows() <= batch_rows {
            return Ok(Some(batch));
        }
        let even_rows = batch.rows().div_ceil(batch.rows().div_ceil(batch_rows));
        self.surplus.insert(BatchList::new([batch], even_rows)).next()
    }

    fn place(&self, column: usize) -> usize {
        self.scan.inputs.partition_point(|&input| input < column)
    }

    fn narrowed(&mut self, rows: Range<usize>, rows_after: usize, source: &mut impl Columns) -> Result<Batch> {
        let mut window = Window { rows, picked: None, decoded: vec![None; self.scan.inputs.len()] };
        let (scan, terms, sequence) = (self.scan.clone(), self.order.terms().clone(), self.order.next_order());
        for (step, &index) in sequence.iter().enumerate() {
            scan.context.check_cancelled()?;
            let (term, before) = (&terms[index], window.len());
            let columns = term.columns.iter().map(|&column| self.column(column, &mut window, source));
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
            self.order.record(index, before, kept, started.elapsed());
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
        let columns = scan.request.columns.iter().map(|&column| self.column(column, &mut window, source).map(settled));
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
    fn column(&mut self, column: usize, window: &mut Window, source: &mut impl Columns) -> Result<Vector> {
        let place = self.place(column);
        let values = match (window.decoded[place].take(), &window.picked) {
            _ if window.len() == 0 => Flat::from_scalars(&[], source.physical(column)).into(),
            (Some(values), Some(picked)) if values.len() > picked.len() => values.take(picked),
            (Some(values), _) => values,
            (None, picked) => {
                let rows = Rows { window: window.rows.clone(), picked: picked.as_deref() };
                source.read(column, place, &rows)?
            }
        };
        Ok(window.decoded[place].insert(values).clone())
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
