//! Reads the wanted rows of one column chunk, moving forward. A page or dictionary that holds none is never read.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::buffer::BooleanBuffer;

use super::damaged;
use super::footer::OpenFile;
use super::group::{Place, SharedChunk, SharedGroup};
use super::header::PageKind;
use super::hybrid::Wanted;
use super::layout::Layout;
use super::nested::NestedColumn;
use super::page::{Decoded, Page};
use super::plain::Plain;
use super::schema::StoredColumn;
use super::source::PageSource;
use crate::error::Result;
use crate::runtime::Reservation;
use crate::storage::windows::Rows;
use crate::vector::{Flat, Physical, Scalar, Vector, gather};

pub enum ColumnReader {
    Flat(Box<FlatColumn>),
    Nested(NestedColumn),
}

impl ColumnReader {
    pub fn new(file: &OpenFile, group: &Arc<SharedGroup>, column: usize) -> Result<Self> {
        let stored = &file.footer.columns[column];
        let Some(layout) = stored.layout() else { return Ok(Self::Nested(NestedColumn::new(file, group, stored)?)) };
        let chunk = Chunk::new(file, group, stored, layout)?;
        Ok(Self::Flat(Box::new(FlatColumn {
            next: Place { row: 0, offset: chunk.source.extent.start },
            chunk,
            is_optional: stored.levels.definition > 0,
            has_nulls: file
                .footer
                .chunk(group.index, column)
                .statistics()
                .and_then(|statistics| statistics.null_count_opt())
                .is_some_and(|nulls| nulls > 0),
            group_rows: file.footer.group_rows(group.index),
            group: group.clone(),
            page: None,
        })))
    }

    /// The values of at least one row. They keep their dictionary, if they all have one.
    pub fn read(&mut self, rows: &Rows) -> Result<Vector> {
        match self {
            Self::Flat(column) => column.read(rows),
            Self::Nested(column) => column.read(rows),
        }
    }

    /// The mean size of an entry, once the dictionary has been read.
    pub fn entry_bytes(&self) -> usize {
        let Self::Flat(column) = self else { return 0 };
        column
            .chunk
            .shared
            .dictionary
            .get()
            .and_then(|loaded| loaded.as_ref().ok())
            .map_or(0, |loaded| loaded.entry_bytes)
    }
}

pub struct Dictionary {
    pub entries: Arc<Flat>,
    /// The same entries, and then NULL.
    nullable: OnceLock<Arc<Flat>>,
    entry_bytes: usize,
    _reservation: Reservation,
}

/// One reader's hold on a column chunk.
pub struct Chunk {
    pub source: PageSource,
    pub layout: Layout,
    pub physical: Physical,
    pub shared: Arc<SharedChunk>,
}

impl Chunk {
    pub fn new(file: &OpenFile, group: &SharedGroup, leaf: &StoredColumn, layout: Layout) -> Result<Self> {
        let chunk = file.footer.metadata.row_group(group.index).column(leaf.leaves.start);
        let source = PageSource::new(&file.input, chunk, &file.context)?;
        Ok(Self { source, layout, physical: leaf.ty.physical(), shared: group.chunk(leaf.leaves.start) })
    }

    /// The dictionary, which has an entry for each of `codes`.
    pub fn dictionary(&mut self, codes: &[u32]) -> Result<&Dictionary> {
        let dictionary = self.shared.dictionary.get_or_init(|| Dictionary::load(&mut self.source, self.layout));
        let dictionary = dictionary.as_ref().map_err(Clone::clone)?;
        let len = dictionary.entries.len();
        if !gather::are_below(codes, len) {
            return Err(damaged(format_args!("a code lies outside a dictionary of {len} entries")));
        }
        Ok(dictionary)
    }
}

pub struct FlatColumn {
    chunk: Chunk,
    is_optional: bool,
    /// NULLs are expected or have been met, so all codes go with the one dictionary that has an entry for them.
    has_nulls: bool,
    group_rows: usize,
    group: Arc<SharedGroup>,
    /// The current page and its first row. It ends where the next one starts.
    page: Option<(usize, Page)>,
    next: Place,
}

impl FlatColumn {
    fn read(&mut self, rows: &Rows) -> Result<Vector> {
        let Range { start, end } = rows.window;
        let mut parts = Vec::new();
        match rows.picked {
            None => {
                let mut row = start;
                while row < end {
                    let first = self.seek(row)?;
                    let stop = end.min(self.next.row);
                    parts.push(self.decode(&Wanted::Run(row - first..stop - first))?);
                    row = stop;
                }
            }
            Some(mut rest) => {
                while let Some(&place) = rest.first() {
                    let first = self.seek(start + place as usize)?;
                    let places;
                    (places, rest) =
                        rest.split_at(rest.partition_point(|&place| start + (place as usize) < self.next.row));
                    parts.push(self.decode(&Wanted::Picked { places, shift: start.wrapping_sub(first) as u32 })?);
                }
            }
        }
        Ok(Vector::concat(&parts))
    }

    /// Moves to the page that holds `row`, and gives its first row.
    fn seek(&mut self, row: usize) -> Result<usize> {
        match self.page {
            Some((first, _)) if row < self.next.row => return Ok(first),
            _ => self.page = None,
        }
        self.next = self.chunk.shared.place_before(row).filter(|known| known.row > self.next.row).unwrap_or(self.next);
        loop {
            let Place { row: first, offset } = self.next;
            let header = self.chunk.source.header(offset)?;
            let rows = if header.is_data() { header.values as usize } else { 0 };
            if first + rows > self.group_rows {
                return Err(damaged("a column chunk has more rows than its row group"));
            }
            self.next = Place { row: first + rows, offset: offset + header.total_bytes() };
            self.chunk.shared.note(self.next);
            if row < self.next.row {
                let page = self.group.page(&self.chunk.shared, first..self.next.row, || {
                    let body = self.chunk.source.body(offset, &header)?;
                    Page::new(&header, body, self.chunk.layout, self.is_optional, &self.chunk.source.context.memory)
                })?;
                self.page = Some((first, page));
                return Ok(first);
            }
        }
    }

    fn decode(&mut self, rows: &Wanted) -> Result<Vector> {
        let (_, page) = self.page.as_mut().expect("a page has been sought");
        match page.read(rows)? {
            Decoded::Codes(codes, valid) => self.look_up(codes, valid),
            Decoded::Values(values) => Ok(values.into()),
            Decoded::Nulls => Ok(Vector::constant(&Scalar::Null, self.chunk.physical, rows.len())),
        }
    }

    fn look_up(&mut self, codes: Vec<u32>, valid: Option<BooleanBuffer>) -> Result<Vector> {
        let (physical, dictionary) = (self.chunk.physical, self.chunk.dictionary(&codes)?);
        let len = dictionary.entries.len();
        self.has_nulls |= valid.is_some();
        if !self.has_nulls {
            return Ok(Vector::dictionary(dictionary.entries.clone(), codes));
        }
        let with_null = || Flat::concat(&[&dictionary.entries, &Flat::from_scalars(&[Scalar::Null], physical)]);
        let entries = dictionary.nullable.get_or_init(|| Arc::new(with_null())).clone();
        Ok(Vector::dictionary(entries, valid.map(|valid| gather::expand(&codes, &valid, len as u32)).unwrap_or(codes)))
    }
}

impl Dictionary {
    fn load(source: &mut PageSource, layout: Layout) -> Result<Self> {
        let offset = source.extent.start;
        let header = source.header(offset)?;
        let len = header.values as usize;
        if header.kind != PageKind::Dictionary || len == 0 || len / 8 > header.plain_bytes {
            return Err(damaged("a page holds codes, but there is no dictionary"));
        }
        let page = source.body(offset, &header)?.values;
        let entry_bytes = page.len() / len;
        // Entries take at most 16 bytes each, and are held twice if there are NULLs.
        let mut reservation = source.context.memory.reserve("Parquet dictionaries", len * 16)?;
        let entries = Flat::from(Plain::new(page, layout).read(&Wanted::Run(0..len))?);
        reservation.resize(2 * len * entries.values.width().map_or(16, |width| width.bytes()))?;
        Ok(Self { entries: Arc::new(entries), nullable: OnceLock::new(), entry_bytes, _reservation: reservation })
    }
}
