//! Decodes nested columns, rare types and rare encodings with the `parquet` crate's Arrow reader. Its pages come from
//! [`PageSource`], so they are checked and reserved as all others are.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelector};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::ConvertedType;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::column::Rows;
use super::damaged;
use super::footer::OpenFile;
use super::header::{PageHeader, PageKind};
use super::padded::Padded;
use super::source::{Body, PageSource};
use crate::error::{Error, Result, error};
use crate::runtime::catch_panic;
use crate::vector::{self, DataType, Vector};

/// Rows between wanted ones are decoded and dropped, unless they are so many that starting again is cheaper.
const LONG_GAP_ROWS: usize = 1 << 16;

pub struct ArrowColumn {
    chunks: Chunks,
    column: usize,
    reader: Option<ParquetRecordBatchReader>,
    /// The rows that were decoded last, and the row after them.
    decoded: Option<ArrayRef>,
    next_row: usize,
}

impl ArrowColumn {
    pub fn new(file: &OpenFile, group: usize, column: usize) -> Result<Self> {
        let leaves = &file.footer.metadata.row_group(group).columns()[file.footer.columns[column].leaves.clone()];
        // The Arrow reader would drop the months.
        if leaves.iter().any(|leaf| leaf.column_descr().converted_type() == ConvertedType::INTERVAL) {
            return Err(error!(
                Unsupported,
                "intervals are read only from flat columns in plain or dictionary encoding"
            ));
        }
        let chunks = Chunks { file: file.clone(), group, failure: Arc::default() };
        Ok(Self { chunks, column, reader: None, decoded: None, next_row: 0 })
    }

    pub fn read(&mut self, rows: &Rows) -> Result<Vector> {
        let (mut row, mut parts) = (rows.window.start, Vec::new());
        while row < rows.window.end {
            let array = self.decode_from(row)?;
            parts.push(array.slice(0, array.len().min(rows.window.end - row)));
            row += array.len();
        }
        let mut array = arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        // An enum is read as binary.
        if self.chunks.file.footer.fields[self.column].ty == DataType::Text {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            array = cast_with_options(&array, &arrow::datatypes::DataType::Utf8, &strict).map_err(damaged)?;
        }
        let values = vector::from_arrow(&array)?;
        Ok(rows.picked.map(|picked| values.take(picked)).unwrap_or(values))
    }

    /// Some rows that start with `row`.
    fn decode_from(&mut self, row: usize) -> Result<ArrayRef> {
        // The reader panics on some damaged pages.
        let advanced = catch_panic(|| self.advance_past(row).map_err(damaged)).map_err(|cause| match cause.kind() {
            crate::ErrorKind::Internal => damaged("a page does not decode"),
            _ => cause,
        });
        advanced.map_err(|cause| self.chunks.failure.lock().take().unwrap_or(cause))?;
        let decoded = self.decoded.as_ref().expect("the reader has passed the row");
        Ok(decoded.slice(decoded.len() - (self.next_row - row), self.next_row - row))
    }

    fn advance_past(&mut self, row: usize) -> ParquetResult<()> {
        let reader = match &mut self.reader {
            Some(reader) if row < self.next_row + LONG_GAP_ROWS => reader,
            stale => {
                let footer = &self.chunks.file.footer;
                let schema = footer.metadata.file_metadata().schema_descr();
                let mask = ProjectionMask::leaves(schema, footer.columns[self.column].leaves.clone());
                let levels = parquet_to_arrow_field_levels(schema, mask, None)?;
                let rest = vec![RowSelector::skip(row), RowSelector::select(self.chunks.num_rows() - row)];
                let batch_rows = footer.rows_in_batch(
                    self.chunks.group,
                    &[self.column],
                    self.chunks.file.context.settings.batch_rows,
                );
                self.next_row = row;
                let selection = (row > 0).then(|| rest.into());
                stale.insert(ParquetRecordBatchReader::try_new_with_row_groups(
                    &levels,
                    &self.chunks,
                    batch_rows,
                    selection,
                )?)
            }
        };
        while self.next_row <= row {
            let short = || ParquetError::EOF("a column chunk has fewer rows than its row group".into());
            let batch = reader.next().ok_or_else(short)??;
            self.next_row += batch.num_rows();
            self.decoded = Some(batch.column(0).clone());
        }
        Ok(())
    }
}

/// The first error of a page source, which the Arrow reader passes on only as text.
type Failure = Arc<Mutex<Option<Error>>>;

fn pass_on<T>(result: Result<T>, failure: &Failure) -> ParquetResult<T> {
    result.map_err(|cause| ParquetError::General(failure.lock().insert(cause).to_string()))
}

/// The chunks of one row group.
struct Chunks {
    file: OpenFile,
    group: usize,
    failure: Failure,
}

impl RowGroups for Chunks {
    fn num_rows(&self) -> usize {
        self.file.footer.group_rows(self.group)
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let chunk = self.metadata().row_group(self.group).column(leaf);
        let source = pass_on(PageSource::new(&self.file.input, chunk, &self.file.context), &self.failure)?;
        Ok(Box::new(OneChunk(Some(Pages { offset: source.extent.start, source, failure: self.failure.clone() }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata().row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.file.footer.metadata
    }
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}

struct Pages {
    source: PageSource,
    offset: u64,
    failure: Failure,
}

impl Pages {
    fn peek(&mut self) -> ParquetResult<Option<PageHeader>> {
        while self.offset < self.source.extent.end {
            let header = pass_on(self.source.header(self.offset), &self.failure)?;
            if header.kind == PageKind::Dictionary || (header.is_data() && header.values > 0) {
                return Ok(Some(header));
            }
            self.offset += header.total_bytes();
        }
        Ok(None)
    }

    fn load(&mut self, header: &PageHeader) -> Result<Page> {
        let Body { levels, mut values } = self.source.body(self.offset, header)?;
        if !levels.is_empty() {
            values = Padded::filled(&self.source.context.memory, levels.len() + values.len(), |out| {
                out[..levels.len()].copy_from_slice(&levels);
                out[levels.len()..][..values.len()].copy_from_slice(&values);
                Ok(())
            })?;
        }
        let (buf, num_values, encoding, statistics) = (values.to_bytes(), header.values, header.encoding, None);
        Ok(match header.kind {
            PageKind::DataV1 { definition: def_level_encoding, repetition: rep_level_encoding } => {
                Page::DataPage { buf, num_values, encoding, def_level_encoding, rep_level_encoding, statistics }
            }
            PageKind::DataV2 { rows, nulls, definition_bytes, repetition_bytes, .. } => Page::DataPageV2 {
                buf,
                num_values,
                encoding,
                num_nulls: nulls,
                num_rows: rows,
                def_levels_byte_len: definition_bytes,
                rep_levels_byte_len: repetition_bytes,
                is_compressed: false,
                statistics,
            },
            _ if num_values as usize / 8 > buf.len() => {
                return Err(damaged("a dictionary is shorter than its entries"));
            }
            _ => Page::DictionaryPage { buf, num_values, encoding, is_sorted: false },
        })
    }
}

impl Iterator for Pages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let Some(header) = self.peek()? else { return Ok(None) };
        let page = pass_on(self.load(&header), &self.failure)?;
        self.offset += header.total_bytes();
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        Ok(self.peek()?.map(|header| PageMetadata {
            num_rows: if let PageKind::DataV2 { rows, .. } = header.kind { Some(rows as usize) } else { None },
            num_levels: header.is_data().then_some(header.values as usize),
            is_dict: !header.is_data(),
        }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.offset += self.peek()?.map_or(0, |header| header.total_bytes());
        Ok(())
    }
}
