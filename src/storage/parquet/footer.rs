//! Reads and checks a file's footer, and keeps it between queries. No file stays open between morsels.
//!
//! Invariant: a footer is used only with the version of the file that it was read from.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use parquet::file::metadata::{ColumnChunkMetaData, FooterTail, ParquetMetaData};

use super::padded::Padded;
use super::schema::{self, StoredColumn};
use super::{damaged, metadata};
use crate::error::{Error, ErrorKind, Result, error};
use crate::runtime::{Context, Reservation};
use crate::storage::ColumnStatistics;
use crate::storage::input::{Input, LocalFile, Version};
use crate::storage::windows::BATCH_BYTES;
use crate::vector::Field;

/// The most that cached footers may take, in the whole process.
const CACHE_BYTES: usize = 32 << 20;
/// What the engine itself keeps of each column of a file.
const COLUMN_BYTES: usize = 256;
/// A page has a header of more than 16 bytes, and fewer than 2^31 values.
const MOST_ROWS_PER_BYTE: u64 = 1 << 27;

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Cache {
    footers: HashMap<Version, Arc<Footer>>,
    /// The oldest first, each with its size.
    ages: VecDeque<(Version, usize)>,
    bytes: usize,
}

impl Cache {
    fn insert(&mut self, footer: &Arc<Footer>) {
        let bytes = footer.bytes;
        if bytes <= CACHE_BYTES && self.footers.insert(footer.version.clone(), footer.clone()).is_none() {
            self.ages.push_back((footer.version.clone(), bytes));
            self.bytes += bytes;
        }
        while let Some((version, bytes)) = self.ages.pop_front_if(|_| self.bytes > CACHE_BYTES) {
            self.footers.remove(&version);
            self.bytes -= bytes;
        }
    }
}

pub struct Footer {
    pub version: Version,
    pub metadata: ParquetMetaData,
    pub fields: Vec<Field>,
    pub columns: Vec<Arc<StoredColumn>>,
    pub rows: usize,
    /// What all this takes in memory.
    bytes: usize,
    /// What the footer and page headers say of each column, once someone has asked.
    pub statistics: Vec<OnceLock<ColumnStatistics>>,
}

impl Footer {
    fn read(input: &dyn Input, context: &Context) -> Result<Self> {
        let not_parquet = || damaged("it is not a Parquet file, or its end is missing");
        let tail_offset = input.version().bytes.checked_sub(8).ok_or_else(not_parquet)?;
        let mut tail = [0; 8];
        input.read_at(tail_offset, &mut tail)?;
        let tail = FooterTail::try_new(&tail).map_err(|_| not_parquet())?;
        if tail.is_encrypted_footer() {
            return Err(error!(Unsupported, "encrypted Parquet files are not supported"));
        }
        let start = tail_offset.checked_sub(tail.metadata_length() as u64);
        let bytes = read_range(input, start.ok_or_else(not_parquet)?..tail_offset, context)?;
        let (metadata, _reservation) = metadata::parse(&bytes, &context.memory)?;
        let schema = metadata.file_metadata().schema_descr();
        let (fields, columns) = schema::columns(schema)?;
        let (rows, statistics) = (count_rows(&metadata, tail_offset)?, vec![OnceLock::new(); columns.len()]);
        let bytes = metadata.memory_size() + schema.num_columns() * COLUMN_BYTES;
        Ok(Self { version: input.version().clone(), metadata, fields, columns, rows, bytes, statistics })
    }

    pub fn groups(&self) -> Range<usize> {
        0..self.metadata.num_row_groups()
    }

    pub fn group_rows(&self, group: usize) -> usize {
        self.metadata.row_group(group).num_rows() as usize
    }

    /// The first chunk of a column: its only one, if it is flat.
    pub fn chunk(&self, group: usize, column: usize) -> &ColumnChunkMetaData {
        self.metadata.row_group(group).column(self.columns[column].leaves.start)
    }

    /// The size of a column in a row group, decompressed. The items of lists count as if they had no dictionary.
    pub fn plain_bytes(&self, group: usize, column: usize) -> f64 {
        let chunks = &self.metadata.row_group(group).columns()[self.columns[column].leaves.clone()];
        let bytes = |chunk: &ColumnChunkMetaData| {
            let items = if chunk.column_descr().max_rep_level() > 0 { chunk.num_values().max(0) } else { 0 };
            chunk.uncompressed_size().max(items.saturating_mul(8)) as f64
        };
        chunks.iter().map(bytes).sum()
    }

    /// How many rows of these columns make a batch, up to `most`.
    pub fn rows_in_batch(&self, group: usize, columns: &[usize], most: usize) -> usize {
        let bytes: f64 = columns.iter().map(|&column| self.plain_bytes(group, column)).sum();
        ((BATCH_BYTES as f64 * self.group_rows(group) as f64 / bytes) as usize).clamp(1, most)
    }
}

fn count_rows(metadata: &ParquetMetaData, file_bytes: u64) -> Result<usize> {
    let leaves = metadata.file_metadata().schema_descr().num_columns();
    let total = metadata.row_groups().iter().try_fold(0i64, |total, group| {
        let rows = group.num_rows();
        let agrees =
            |chunk: &ColumnChunkMetaData| chunk.column_descr().max_rep_level() > 0 || chunk.num_values() == rows;
        let is_sound = rows >= 0 && group.num_columns() == leaves && group.columns().iter().all(agrees);
        total.checked_add(rows).filter(|_| is_sound)
    });
    match total {
        Some(rows) if rows as u64 / MOST_ROWS_PER_BYTE <= file_bytes => Ok(rows as usize),
        Some(rows) => Err(damaged(format_args!("it is too short for its {rows} rows"))),
        None => Err(damaged("a row group and its columns disagree on the number of rows")),
    }
}

pub fn read_range(input: &dyn Input, range: Range<u64>, context: &Context) -> Result<Padded> {
    if range.start > range.end || range.end > input.version().bytes {
        return Err(damaged("an index lies outside the file"));
    }
    let len = (range.end - range.start) as usize;
    Padded::filled(&context.memory, len, |out| input.read_at(range.start, &mut out[..len]))
}

/// A file as it stood when a statement first named it.
#[derive(Clone)]
pub struct ParquetFile {
    pub path: PathBuf,
    pub footer: Arc<Footer>,
    /// The statement answers for the footer, since the cache may let go of it.
    _reservation: Arc<Reservation>,
}

/// A file that is being read, by one statement.
#[derive(Clone)]
pub struct OpenFile {
    pub footer: Arc<Footer>,
    pub input: Arc<dyn Input>,
    pub context: Arc<Context>,
}

impl ParquetFile {
    pub fn new(input: &dyn Input, path: &Path, context: &Context) -> Result<Self> {
        let cached = CACHE.lock().footers.get(input.version()).cloned();
        let footer = match cached {
            Some(footer) => footer,
            None => {
                let may_keep = input.version().is_settled();
                let footer = Arc::new(Footer::read(input, context).map_err(|cause| blame(path, None, cause))?);
                if may_keep {
                    CACHE.lock().insert(&footer);
                }
                footer
            }
        };
        let reservation = context.memory.reserve(metadata::CONSUMER, footer.bytes);
        let reservation = reservation.map_err(|cause| blame(path, None, cause))?;
        Ok(Self { path: path.to_owned(), footer, _reservation: reservation.into() })
    }

    pub fn open(&self, context: &Arc<Context>) -> Result<OpenFile> {
        let input = LocalFile::reopen(&self.path, &self.footer.version)?;
        Ok(OpenFile { footer: self.footer.clone(), input: Arc::new(input), context: context.clone() })
    }

    /// Adds the names of the file and the column to an error in reading them.
    pub fn blame(&self, column: usize, cause: Error) -> Error {
        blame(&self.path, Some(&self.footer.fields[column].name), cause)
    }
}

fn blame(path: &Path, column: Option<&str>, cause: Error) -> Error {
    if matches!(cause.kind(), ErrorKind::Io | ErrorKind::Cancelled) {
        return cause;
    }
    let column = column.map(|name| format!("column \"{name}\" of ")).unwrap_or_default();
    Error::new(cause.kind(), format_args!("cannot read {column}'{}': {cause}", path.display()))
}
