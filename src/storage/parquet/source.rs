//! Fetches the page headers and page bodies of one column chunk, reading little more than is asked for.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::CompressionCodec;
use parquet::file::metadata::ColumnChunkMetaData;

use super::header::{PageHeader, PageKind};
use super::padded::Padded;
use super::{codec, damaged};
use crate::error::Result;
use crate::runtime::{Context, Counter};
use crate::storage::input::Input;

/// Enough for a header without long statistics. A body is read together with this much of what follows.
const HEADER_BYTES: usize = 256;
/// A read costs about as much as copying this many bytes, so small pages are read several at a time.
const SMALL_READ_BYTES: usize = 8 << 10;

/// Some writers get the plain size of a chunk wrong, so only a page larger than this is held to it.
const LARGE_PAGE_BYTES: i64 = 16 << 20;

pub struct PageSource {
    input: Arc<dyn Input>,
    pub context: Arc<Context>,
    codec: CompressionCodec,
    max_page_bytes: usize,
    /// Where the chunk lies in the file.
    pub extent: Range<u64>,
    buffer: Padded,
    buffer_offset: u64,
}

/// A decompressed page. In version 1 the levels are at the start of `values`.
pub struct Body {
    pub levels: Padded,
    pub values: Padded,
}

/// Where a chunk lies in a file of `file_bytes`. Some writers give an offset of zero for a page that is not there.
pub fn extent(chunk: &ColumnChunkMetaData, file_bytes: u64) -> Result<Range<u64>> {
    let offsets = chunk.dictionary_page_offset().into_iter().chain([chunk.data_page_offset()]);
    let start = offsets.filter(|&offset| offset > 0).min().unwrap_or(0) as u64;
    match u64::try_from(chunk.compressed_size()) {
        Ok(bytes) if start + bytes <= file_bytes && chunk.file_path().is_none_or(str::is_empty) => {
            Ok(start..start + bytes)
        }
        _ => Err(damaged("a column chunk lies outside the file")),
    }
}

impl PageSource {
    pub fn new(input: &Arc<dyn Input>, chunk: &ColumnChunkMetaData, context: &Arc<Context>) -> Result<Self> {
        Ok(Self {
            extent: extent(chunk, input.version().bytes)?,
            input: input.clone(),
            context: context.clone(),
            codec: chunk.compression_codec(),
            max_page_bytes: chunk.uncompressed_size().max(LARGE_PAGE_BYTES) as usize,
            buffer: Padded::default(),
            buffer_offset: 0,
        })
    }

    /// What the buffer holds from `offset` on.
    fn buffered(&self, offset: u64) -> &[u8] {
        offset.checked_sub(self.buffer_offset).and_then(|skip| self.buffer.get(skip as usize..)).unwrap_or_default()
    }

    /// Reads `len` bytes, or up to the end of the chunk.
    fn read(&mut self, offset: u64, len: usize) -> Result<()> {
        let len = len.min(self.extent.end.saturating_sub(offset) as usize);
        self.buffer = Padded::default();
        self.buffer = Padded::filled(&self.context.memory, len, |out| self.input.read_at(offset, &mut out[..len]))?;
        self.buffer_offset = offset;
        self.context.counters.add(Counter::ParquetBytesRead, len as u64);
        Ok(())
    }

    pub fn header(&mut self, offset: u64) -> Result<PageHeader> {
        let left = self.extent.end.saturating_sub(offset);
        loop {
            let buffered = self.buffered(offset);
            match PageHeader::parse(buffered) {
                Some(header) if header.total_bytes() <= left && header.plain_bytes <= self.max_page_bytes => {
                    return Ok(header);
                }
                None if (buffered.len() as u64) < left => self.read(offset, HEADER_BYTES.max(buffered.len() * 8))?,
                None if left == 0 => return Err(damaged("a column chunk has fewer rows than its row group")),
                _ => return Err(damaged(format_args!("the page header at byte {offset} is not valid"))),
            }
        }
    }

    /// The body of the page whose header is at `offset`.
    pub fn body(&mut self, offset: u64, header: &PageHeader) -> Result<Body> {
        let stored = self.stored(offset + header.header_bytes as u64, header.stored_bytes)?;
        if header.checksum.is_some_and(|checksum| checksum != crc32fast::hash(&stored)) {
            return Err(damaged(format_args!("the page at byte {offset} does not match its checksum")));
        }
        let (level_bytes, codec) = match header.kind {
            PageKind::DataV2 { definition_bytes, repetition_bytes, is_compressed, .. } => {
                let codec = if is_compressed { self.codec } else { CompressionCodec::UNCOMPRESSED };
                (definition_bytes as usize + repetition_bytes as usize, codec)
            }
            _ => (0, self.codec),
        };
        let (levels, values) = stored.split(level_bytes)?;
        let len =
            header.plain_bytes.checked_sub(level_bytes).ok_or_else(|| damaged("a page is shorter than its levels"))?;
        self.context.counters.add(Counter::ParquetPagesRead, 1);
        Ok(Body { levels, values: codec::decompress(codec, values, len, &self.context.memory)? })
    }

    fn stored(&mut self, offset: u64, len: usize) -> Result<Padded> {
        if len == 0 {
            return Ok(Padded::default());
        }
        if self.buffered(offset).len() < len {
            self.read(offset, SMALL_READ_BYTES.max(len + HEADER_BYTES))?;
        }
        let (stored, rest) = self.buffer.split((offset - self.buffer_offset) as usize)?.1.split(len)?;
        // Letting go of the buffer now hands it, still in the cache, to the next read of any column.
        self.buffer = if rest.len() <= HEADER_BYTES { Padded::copy_of(&rest) } else { rest };
        self.buffer_offset = offset + len as u64;
        Ok(stored)
    }
}
