//! Finds the row groups and pages that no row can come from, by statistics, page indexes and Bloom filters.
//!
//! Invariant: bounds are used only where the format says that they are in the order that SQL compares in. An index
//! that cannot be read prunes nothing.

use std::cell::OnceCell;
use std::ops::Range;

use parquet::basic::ColumnOrder;
use parquet::bloom_filter::Sbbf;
use parquet::data_type::AsBytes;
use parquet::file::page_index::column_index::{ColumnIndexMetaData, PrimitiveColumnIndex};
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use super::footer::{Footer, OpenFile, read_range};
use super::hybrid::Wanted;
use super::layout::Layout;
use super::padded::{Padded, bytes_at};
use super::plain::Plain;
use crate::expr::{ColumnId, Expr};
use crate::runtime::Reservation;
use crate::storage::pruning::{ValueRange, may_match, may_match_members};
use crate::vector::{Flat, Scalar};

/// One byte of a page index can stand for a bound, which is parsed to a slice and an offset.
const INDEX_GROWTH: usize = 24;

/// The bounds of a chunk or page as the file gives them.
struct RawBounds<'a> {
    least: &'a [u8],
    greatest: &'a [u8],
    nans: Option<u64>,
    /// They are from the fields that old writers filled, by signed comparison whatever the type.
    is_legacy: bool,
}

impl Footer {
    /// What the statistics say of a column in a row group.
    pub fn range(&self, group: usize, column: usize) -> Option<ValueRange> {
        self.columns[column].layout()?;
        let chunk = self.chunk(group, column);
        let statistics = chunk.statistics()?;
        let nulls = if chunk.column_descr().max_def_level() == 0 { Some(0) } else { statistics.null_count_opt() };
        let raw = statistics.min_bytes_opt().zip(statistics.max_bytes_opt());
        let bounds = raw.and_then(|(least, greatest)| {
            let (nans, is_legacy) = (statistics.nan_count_opt(), statistics.is_min_max_deprecated());
            self.bounds(column, RawBounds { least, greatest, nans, is_legacy })
        });
        let has_values = raw.is_some() || nulls != Some(self.group_rows(group) as u64);
        Some(ValueRange { bounds, has_nulls: nulls != Some(0), has_values })
    }

    fn bounds(&self, column: usize, raw: RawBounds) -> Option<(Scalar, Scalar)> {
        let (file, stored) = (self.metadata.file_metadata(), &self.columns[column]);
        let order = file.column_orders().and_then(|orders| orders.get(stored.leaves.start));
        let is_typed = !raw.is_legacy && matches!(order, Some(ColumnOrder::TYPE_DEFINED_ORDER(_)));
        let layout = stored.layout().filter(|layout| match layout {
            _ if order == Some(&ColumnOrder::UNKNOWN) => false,
            Layout::Null | Layout::Int96 | Layout::Interval | Layout::Half | Layout::LongDecimal { .. } => false,
            // Before it took the name of Arrow, this writer compared the bytes of decimals wrongly.
            Layout::Decimal(_) if file.created_by().is_some_and(|writer| writer.starts_with("parquet-cpp version")) => {
                false
            }
            Layout::UInt32 | Layout::UInt64 | Layout::Decimal(_) | Layout::FixedBytes(_) | Layout::Bytes { .. } => {
                is_typed
            }
            _ => true,
        })?;
        let (least, greatest) = (bound(layout, raw.least)?, bound(layout, raw.greatest)?);
        match (&least, &greatest) {
            (Scalar::Float(low), Scalar::Float(high)) if low.is_nan() || high.is_nan() => None,
            _ if least > greatest => None,
            // Bounds leave NaN out, and it is greater than any number.
            (Scalar::Float(_), _) if raw.nans != Some(0) => Some((least, Scalar::Float(f64::NAN))),
            _ => Some((least, greatest)),
        }
    }

    pub fn group_may_match(&self, group: usize, filters: &[Expr]) -> bool {
        filters.iter().all(|filter| may_match(filter, |column| self.range(group, column.0 as usize)))
    }
}

/// A bound of a byte string may be cut short: it is still a bound, though perhaps not valid text.
pub fn bound(layout: Layout, bytes: &[u8]) -> Option<Scalar> {
    match (layout, bytes.len()) {
        (Layout::Bytes { .. } | Layout::FixedBytes(_), _) => Some(Scalar::Bytes(bytes.into())),
        (Layout::Int32, 4) => Some(Scalar::Int(i32::from_le_bytes(bytes_at(bytes, 0)).into())),
        (Layout::Int64, 8) => Some(Scalar::Int(i64::from_le_bytes(bytes_at(bytes, 0)).into())),
        (_, len) if len == layout.value_bytes().unwrap_or(1) => {
            Some(Flat::from(Plain::new(Padded::copy_of(bytes), layout).read(&Wanted::Run(0..1)).ok()?).scalar(0))
        }
        _ => None,
    }
}

/// The bytes that a Bloom filter hashes for a value, where there is only one way to store it.
fn stored_bytes(layout: Layout, value: &Scalar) -> Option<Vec<u8>> {
    match (layout, value) {
        (Layout::Int32 | Layout::UInt32, Scalar::Int(int)) => Some(int.to_le_bytes()[..4].into()),
        (Layout::Int64 | Layout::UInt64, Scalar::Int(int)) => Some(int.to_le_bytes()[..8].into()),
        (Layout::Decimal(bytes), Scalar::Int(int)) => Some(int.to_be_bytes()[16 - bytes..].into()),
        (Layout::Bytes { .. } | Layout::FixedBytes(_), Scalar::Bytes(bytes)) => Some(bytes.to_vec()),
        _ => None,
    }
}

impl OpenFile {
    /// The bytes of an index, and room for it to take `growth` times as many when it is parsed.
    fn read_index(&self, offset: Option<i64>, len: Option<i32>, growth: usize) -> Option<(Padded, Reservation)> {
        let (start, len) = (u64::try_from(offset?).ok()?, u64::try_from(len?).ok()?);
        let bytes = read_range(&*self.input, start..start + len, &self.context).ok()?;
        let room = self.context.memory.reserve("Parquet indexes", bytes.len() * growth).ok()?;
        Some((bytes, room))
    }

    /// Whether the Bloom filters of a row group leave room for a match. Each is read when a value is to be tested.
    pub fn blooms_may_match(&self, group: usize, filter: &Expr) -> bool {
        let blooms: Vec<(ColumnId, OnceCell<_>)> =
            filter.columns().into_iter().map(|id| (id, OnceCell::new())).collect();
        let holds = |id: ColumnId, value: &Scalar| {
            let chunk = self.footer.chunk(group, id.0 as usize);
            let read = || {
                let (bytes, room) = self.read_index(chunk.bloom_filter_offset(), chunk.bloom_filter_length(), 1)?;
                Some((Sbbf::from_bytes(&bytes).ok()?, room))
            };
            let bytes = stored_bytes(self.footer.columns[id.0 as usize].layout()?, value)?;
            let (bloom, _) = blooms.iter().find(|(column, _)| *column == id)?.1.get_or_init(read).as_ref()?;
            (bloom.num_blocks() > 0).then(|| bloom.check(&bytes))
        };
        let range_of = |id: ColumnId| self.footer.range(group, id.0 as usize);
        may_match_members(filter, range_of, |id, value| holds(id, value).unwrap_or(true))
    }

    /// The rows of the pages in which a filter on one column matches nothing.
    pub fn barren_pages(&self, group: usize, filter: &Expr) -> Option<Vec<Range<usize>>> {
        let [id] = *Vec::from_iter(filter.columns()) else { return None };
        let nothing = ValueRange { bounds: None, has_nulls: false, has_values: false };
        if may_match(filter, |_| Some(nothing.clone())) {
            return None;
        }
        let (column, rows) = (id.0 as usize, self.footer.group_rows(group));
        self.footer.columns[column].layout()?;
        let chunk = self.footer.chunk(group, column);
        let (index, _room) = self.read_index(chunk.column_index_offset(), chunk.column_index_length(), INDEX_GROWTH)?;
        let index = decode_column_index(&index, chunk.column_type()).ok()?;
        let is_barren = |page: &usize| !may_match(filter, |_| Some(self.page_range(column, &index, *page)));
        let barren: Vec<usize> = (0..index.num_pages() as usize).filter(is_barren).collect();
        barren.first()?;
        let (offsets, _room) =
            self.read_index(chunk.offset_index_offset(), chunk.offset_index_length(), INDEX_GROWTH)?;
        let offsets = decode_offset_index(&offsets).ok()?;
        let starts: Vec<usize> =
            offsets.page_locations().iter().map(|page| page.first_row_index as usize).chain([rows]).collect();
        let is_sound = starts.is_sorted() && starts[0] == 0 && starts.len() as u64 == index.num_pages() + 1;
        is_sound.then(|| barren.into_iter().map(|page| starts[page]..starts[page + 1]).collect())
    }

    fn page_range(&self, column: usize, index: &ColumnIndexMetaData, page: usize) -> ValueRange {
        fn of<T: AsBytes>(index: &PrimitiveColumnIndex<T>, page: usize) -> Option<(&[u8], &[u8])> {
            Some((index.min_value(page)?.as_bytes(), index.max_value(page)?.as_bytes()))
        }
        let raw = match index {
            ColumnIndexMetaData::BOOLEAN(index) => of(index, page),
            ColumnIndexMetaData::INT32(index) => of(index, page),
            ColumnIndexMetaData::INT64(index) => of(index, page),
            ColumnIndexMetaData::FLOAT(index) => of(index, page),
            ColumnIndexMetaData::DOUBLE(index) => of(index, page),
            ColumnIndexMetaData::BYTE_ARRAY(index) | ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(index) => {
                index.min_value(page).zip(index.max_value(page))
            }
            ColumnIndexMetaData::INT96(_) => None,
        };
        let count = |counts: Option<&Vec<i64>>| u64::try_from(*counts?.get(page)?).ok();
        let (nulls, nans) = (count(index.null_counts()), count(index.nan_counts()));
        let bounds = raw.and_then(|(least, greatest)| {
            self.footer.bounds(column, RawBounds { least, greatest, nans, is_legacy: false })
        });
        // Some writers mark a page that has no statistics as all NULL, with no count of its NULLs to match.
        let is_all_null = index.is_null_page(page) && nulls.is_some_and(|nulls| nulls > 0);
        ValueRange { bounds, has_nulls: nulls != Some(0), has_values: !is_all_null }
    }
}
