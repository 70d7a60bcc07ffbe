//! The build side of a join, indexed and shared by all who probe it.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::Buffer;

use super::index::{Blocks, Index, Places};
use super::marks::Marks;
use super::scatter::ScatteredColumn;
use super::sorted::{MergeIndex, RangeIndex};
use super::{JoinSpec, Method, Side};
use crate::error::{Result, error};
use crate::expr::Expr;
use crate::runtime::{Context, Reservation};
use crate::shuffle::Shuffle;
use crate::vector::{Batch, Flat, KeyBitmap, Morsel, Physical, Scalar, Vector, offsets};

/// What building takes for each row besides its columns: its slot, its place, and its share of the directory.
const HASH_BYTES_PER_ROW: usize = 24;
const PLACE_BYTES_PER_ROW: usize = 8;
const UNPAIRED_ROWS_PER_MORSEL: usize = 256 << 10;

/// A test of pairs, over just the pair's `columns`.
pub(super) struct Condition {
    pub test: Expr,
    pub columns: Vec<usize>,
}

pub struct JoinTable {
    pub(super) spec: Arc<JoinSpec>,
    pub(super) build: Side,
    pub(super) index: Index,
    /// What the index leaves to be checked.
    pub(super) condition: Option<Condition>,
    /// The build side's columns in the table's order; `None` for those that nothing reads.
    columns: Vec<Option<Arc<Flat>>>,
    rows: usize,
    /// Whether each build row has a match, if the join asks.
    pub(super) marks: Option<Marks>,
    pub(super) batch_rows: usize,
    _index_memory: Reservation,
}

fn index_bytes_per_row(spec: &JoinSpec, method: Method) -> usize {
    match method {
        _ if spec.keys.is_empty() && !spec.inequalities.is_empty() => RangeIndex::BYTES_PER_ROW,
        Method::Merge => MergeIndex::BYTES_PER_ROW,
        Method::Hash | Method::HashOfHotKey => HASH_BYTES_PER_ROW,
    }
}

impl JoinTable {
    /// The most memory that building a table of such rows takes: their pages, their copy, and the index.
    pub fn bytes_needed(spec: &JoinSpec, method: Method, rows: usize, bytes: usize) -> usize {
        if rows > i32::MAX as usize { usize::MAX } else { 2 * bytes + rows * index_bytes_per_row(spec, method) }
    }

    /// Builds in parallel, unless called from a task. `bitmaps` has the set of each key's values, where one was made.
    pub fn new(
        spec: &Arc<JoinSpec>,
        build: Side,
        method: Method,
        rows: Shuffle,
        bitmaps: &[Option<Arc<KeyBitmap>>],
        context: &Arc<Context>,
    ) -> Result<Arc<Self>> {
        let count = rows.rows();
        if count > i32::MAX as usize {
            return Err(error!(Unsupported, "one table of a join cannot hold {count} rows"));
        }
        let is_hashed = method != Method::Merge && !spec.keys.is_empty();
        let scratch = if is_hashed { PLACE_BYTES_PER_ROW } else { index_bytes_per_row(spec, method) };
        let mut index_memory = context.memory.reserve("the index of a join", count * scratch)?;
        let blocks =
            context.map("read the build side of a join", rows.clone().pieces(), |piece| piece.load(context))?;
        // Among several keys, one serves alone only if it leaves a single candidate to check.
        let serves = |bitmap: &KeyBitmap| spec.keys.len() == 1 || bitmap.len() == count;
        let dense =
            bitmaps.iter().enumerate().find_map(|(key, bitmap)| Some((key, bitmap.clone().filter(|b| serves(b))?)));
        let (index, places) = match (method, dense) {
            _ if spec.keys.is_empty() => Index::keyless(spec, build, &blocks),
            (Method::Merge, _) => Index::merge(spec, build, &blocks),
            (_, Some((key, bitmap))) => Index::dense(key, spec.key_places(build)[key], bitmap, &blocks, context)?,
            (_, None) => Index::hashed(spec, build, &blocks, method == Method::HashOfHotKey, context)?,
        };
        let condition = Self::condition(spec, &index);
        let read = spec.output.iter().chain(condition.iter().flat_map(|condition| &condition.columns));
        let read: Vec<_> = read.filter_map(|&column| spec.origin(column)).collect();
        let new_column = |(place, ty): (usize, &crate::vector::DataType)| {
            let column = || ScatteredColumn::new(ty.physical(), rows.summary(place), count, context);
            read.contains(&(build, place)).then(column).transpose()
        };
        let columns = spec.types[build as usize].iter().enumerate().map(new_column).collect::<Result<_>>()?;
        let columns = fill(columns, &blocks, places, context)?;
        index_memory.resize(if is_hashed { 0 } else { index_memory.bytes() / 4 })?;
        let marks = spec.marks(build).then(|| Marks::new(count, &context.memory)).transpose()?;
        let (spec, batch_rows) = (spec.clone(), context.settings.batch_rows);
        Ok(Arc::new(Self {
            spec,
            build,
            index,
            condition,
            columns,
            rows: count,
            marks,
            batch_rows,
            _index_memory: index_memory,
        }))
    }

    fn condition(spec: &JoinSpec, index: &Index) -> Option<Condition> {
        let unsure = spec.keys.iter().enumerate().filter(|&(key, _)| index.exact_key() != Some(key));
        let terms: Vec<_> = unsure.map(|(_, key)| spec.equality(key)).chain(spec.residual.clone()).collect();
        let test = (!terms.is_empty()).then(|| Expr::all(terms))?;
        let columns: Vec<_> = test.columns().into_iter().collect();
        Some(Condition { test: test.positioned(&columns), columns: columns.iter().map(|id| id.0 as usize).collect() })
    }

    /// The given columns of the pairs of `probe`'s rows with `build_rows`. Build columns are gathered only when read.
    pub(super) fn pairs(&self, columns: &[usize], probe: &Batch, build_rows: Vec<u32>) -> Batch {
        let build_rows = arrow::buffer::ScalarBuffer::from(build_rows);
        let column = |&column: &usize| match self.spec.origin(column).expect("pairs have no mark") {
            (side, place) if side == self.build => {
                Vector::dictionary(self.columns[place].clone().expect("the column was kept"), build_rows.clone())
            }
            (_, place) => probe.column(place),
        };
        Batch::new(columns.iter().map(column).collect(), probe.rows())
    }

    /// The build rows that are yielded alone. Read them only once every probe row is through.
    pub fn unpaired(self: &Arc<Self>) -> Vec<Box<dyn Morsel>> {
        let starts = (0..if self.marks.is_some() { self.rows } else { 0 }).step_by(UNPAIRED_ROWS_PER_MORSEL);
        let range = |start: usize| start..self.rows.min(start + UNPAIRED_ROWS_PER_MORSEL);
        starts.map(|start| Box::new(Unpaired { table: self.clone(), rows: range(start) }) as Box<dyn Morsel>).collect()
    }
}

/// Copies the blocks' rows to their places.
fn fill(
    columns: Vec<Option<ScatteredColumn>>,
    blocks: &Blocks,
    places: Places,
    context: &Arc<Context>,
) -> Result<Vec<Option<Arc<Flat>>>> {
    let first_blocks = offsets(blocks.iter().map(|group| group.len() as u32));
    context.map(
        "fill a join table",
        blocks.iter().zip(places).zip(first_blocks).collect(),
        |((group, places), first)| {
            for (place, column) in
                columns.iter().enumerate().filter_map(|(place, column)| Some((place, column.as_ref()?)))
            {
                context.check_cancelled()?;
                for ((block, places), number) in group.iter().zip(&places).zip(first..) {
                    column.write(&block.column(place).flat(), places, number);
                }
            }
            Ok(())
        },
    )?;
    let heaps = |place: usize| {
        let heap = |block: &Batch| block.column(place).entries().values.as_texts().heaps.first().cloned();
        let heaps: Vec<_> = blocks.iter().flatten().map(heap).collect();
        let used = heaps.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        heaps.into_iter().take(used).map(Option::unwrap_or_default).collect::<Arc<[Buffer]>>()
    };
    Ok(columns.into_iter().enumerate().map(|(place, column)| Some(Arc::new(column?.finish(|| heaps(place))))).collect())
}

struct Unpaired {
    table: Arc<JoinTable>,
    rows: Range<usize>,
}

impl Morsel for Unpaired {
    fn next(&mut self) -> Result<Option<Batch>> {
        let (table, start) = (&self.table, self.rows.start);
        let len = self.rows.len().min(table.batch_rows);
        let Some(marks) = table.marks.as_ref().filter(|_| len > 0) else { return Ok(None) };
        self.rows.start += len;
        let columns = table.columns.iter().map(|column| match column {
            Some(column) => column.slice(start, len).into(),
            None => Vector::constant(&Scalar::Null, Physical::Int, len),
        });
        let batch = Batch::new(columns.collect(), len);
        Ok(Some(table.spec.yield_alone(table.build, &batch, &marks.of(start..start + len))))
    }

    fn split(&mut self) -> Option<Box<dyn Morsel>> {
        let middle = self.rows.start.midpoint(self.rows.end);
        let rows = (self.rows.len() >= 4 * self.table.batch_rows)
            .then(|| middle..std::mem::replace(&mut self.rows.end, middle))?;
        Some(Box::new(Self { table: self.table.clone(), rows }))
    }

    fn rows_left(&self) -> usize {
        self.rows.len()
    }
}
