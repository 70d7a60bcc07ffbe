//! Arrow IPC files and streams. Opening one finds where its messages lie, so that record batches are read in parallel.

mod growth;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, Message, MetadataVersion, root_as_footer, root_as_message};

use super::Table;
use super::arrow_table::{ArrowTable, fields_of};
use super::input::{Input, LocalFile, Version};
use super::parts::{Decoded, Parts, PartsTable, RowCounts};
use crate::error::{Error, Result, error};
use crate::runtime::{Context, Reservation};

pub const FILE_MAGIC: &[u8] = b"ARROW1";
pub const CONTINUATION: [u8; 4] = [0xFF; 4];

struct IpcFile {
    path: PathBuf,
    version: Version,
    layout: Layout,
    rows: RowCounts,
}

struct Layout {
    schema: SchemaRef,
    version: MetadataVersion,
    dictionaries: Vec<Block>,
    batches: Vec<Stored>,
}

struct Stored {
    block: Block,
    rows: usize,
    /// How many of the dictionary messages come before it. A stream may replace a dictionary between batches.
    dictionaries: usize,
}

pub fn open_ipc(path: &Path, context: &Arc<Context>) -> Result<Arc<dyn Table>> {
    let file = Reader { file: LocalFile::open(path)?, path: path.into() };
    let is_file = file.bytes(0, FILE_MAGIC.len() as i64, context)?.as_slice() == FILE_MAGIC;
    let layout = if is_file { file.footer(context) } else { file.stream(context) }?;
    let rows = layout.batches.iter().map(|batch| batch.rows).collect();
    let version = file.file.version().clone();
    Ok(PartsTable::shared(fields_of(&layout.schema)?, IpcFile { path: file.path, version, layout, rows }))
}

struct Reader {
    file: LocalFile,
    path: PathBuf,
}

impl Reader {
    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        error!(Format, "cannot read '{}' as Arrow IPC: {cause}", self.path.display())
    }

    fn bytes(&self, offset: i64, len: i64, context: &Arc<Context>) -> Result<Buffer> {
        if offset < 0 || len < 0 || offset as u64 + len as u64 > self.file.version().bytes {
            return Err(self.damaged("it is cut short, or of another format"));
        }
        let mut buffer = context.memory.allocate::<u8>("Arrow scan", len as usize)?;
        self.file.read_at(offset as u64, &mut buffer)?;
        Ok(buffer.into_bytes().into())
    }

    /// The bytes of a block, and how many more it takes to decode the columns that are wanted.
    fn block(
        &self,
        block: &Block,
        schema: &Schema,
        columns: &[usize],
        context: &Arc<Context>,
    ) -> Result<(Buffer, usize)> {
        let bytes = self.bytes(block.offset(), block.bodyLength() + i64::from(block.metaDataLength()), context)?;
        let (head, body) = bytes.split_at(block.metaDataLength() as usize);
        let message = head.get(if head.starts_with(&CONTINUATION) { 8 } else { 4 }..).unwrap_or_default();
        let message = root_as_message(message).map_err(|cause| self.damaged(cause))?;
        let growth = growth::of_message(message, body, schema, columns);
        growth.map(|growth| (bytes.clone(), growth)).ok_or_else(|| self.damaged("a message does not fit the schema"))
    }

    /// What `look` makes of the message at `offset` and of its block; `None` at the mark that ends a stream.
    fn message<T>(
        &self,
        offset: i64,
        context: &Arc<Context>,
        look: impl FnOnce(Message, Block) -> Result<T>,
    ) -> Result<Option<T>> {
        let word =
            |at| self.bytes(at, 4, context).map(|bytes| i32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]));
        let prefix = if word(offset)?.to_le_bytes() == CONTINUATION { 8 } else { 4 };
        let len = word(offset + prefix - 4)?;
        if len == 0 {
            return Ok(None);
        }
        let bytes = self.bytes(offset + prefix, len.into(), context)?;
        let message = root_as_message(&bytes).map_err(|cause| self.damaged(cause))?;
        if !(0..=self.file.version().bytes as i64 - offset - prefix - i64::from(len)).contains(&message.bodyLength()) {
            return Err(self.damaged("it is cut short"));
        }
        look(message, Block::new(offset, len.saturating_add(prefix as i32), message.bodyLength())).map(Some)
    }

    fn stored(&self, message: Message, block: Block, dictionaries: usize) -> Result<Stored> {
        let rows = message.header_as_record_batch().and_then(|batch| usize::try_from(batch.length()).ok());
        Ok(Stored { block, rows: rows.ok_or_else(|| self.damaged("a message is not a record batch"))?, dictionaries })
    }

    fn layout(&self, schema: Option<arrow::ipc::Schema>, version: MetadataVersion) -> Result<Layout> {
        let schema = schema.filter(|schema| schema.endianness().equals_to_target_endianness());
        let schema = schema.ok_or_else(|| self.damaged("it has no schema for this processor's byte order"))?;
        let schema = Arc::new(try_fb_to_schema(schema).map_err(|cause| self.damaged(cause))?);
        Ok(Layout { schema, version, dictionaries: Vec::new(), batches: Vec::new() })
    }

    fn footer(&self, context: &Arc<Context>) -> Result<Layout> {
        let end = self.file.version().bytes as i64 - 10;
        let tail = self.bytes(end, 10, context)?.as_slice().try_into().expect("ten bytes were read");
        let len = read_footer_length(tail).map_err(|cause| self.damaged(cause))? as i64;
        let bytes = self.bytes(end - len, len, context)?;
        let footer = root_as_footer(&bytes).map_err(|cause| self.damaged(cause))?;
        let mut layout = self.layout(footer.schema(), footer.version())?;
        // The footer repeats the sizes of each message, but only its own are believed.
        for block in footer.dictionaries().into_iter().flatten() {
            let block = self.message(block.offset(), context, |_, block| Ok(block))?;
            layout.dictionaries.push(block.ok_or_else(|| self.damaged("a dictionary is missing"))?);
        }
        for block in footer.recordBatches().into_iter().flatten() {
            let dictionaries = layout.dictionaries.len();
            let stored =
                self.message(block.offset(), context, |message, block| self.stored(message, block, dictionaries))?;
            layout.batches.push(stored.ok_or_else(|| self.damaged("a record batch is missing"))?);
        }
        Ok(layout)
    }

    fn stream(&self, context: &Arc<Context>) -> Result<Layout> {
        let end_of = |block: Block| block.offset() + i64::from(block.metaDataLength()) + block.bodyLength();
        let first =
            |message: Message, block| Ok((self.layout(message.header_as_schema(), message.version())?, end_of(block)));
        let (mut layout, mut offset) =
            self.message(0, context, first)?.ok_or_else(|| self.damaged("it has no schema"))?;
        while (offset as u64) < self.file.version().bytes {
            let note = |message: Message, block| {
                match message.header_as_dictionary_batch() {
                    Some(_) => layout.dictionaries.push(block),
                    None => layout.batches.push(self.stored(message, block, layout.dictionaries.len())?),
                }
                Ok(end_of(block))
            };
            let Some(next) = self.message(offset, context, note)? else { break };
            offset = next;
        }
        Ok(layout)
    }
}

struct Cursor {
    reader: Reader,
    decoder: FileDecoder,
    columns: Vec<usize>,
    /// One for each dictionary message that has been read.
    dictionaries: Vec<Reservation>,
}

impl Parts for IpcFile {
    type Cursor = Cursor;
    type Raw = (RecordBatch, Reservation);

    fn count(&self) -> usize {
        self.layout.batches.len()
    }

    fn rows(&self, parts: Range<usize>) -> usize {
        self.rows.of(parts)
    }

    fn open(&self, _: usize, columns: &[usize]) -> Result<Cursor> {
        let reader = Reader { file: LocalFile::reopen(&self.path, &self.version)?, path: self.path.clone() };
        let decoder = FileDecoder::new(self.layout.schema.clone(), self.layout.version).with_projection(columns.into());
        Ok(Cursor { reader, decoder, columns: columns.into(), dictionaries: Vec::new() })
    }

    fn fetch(&self, cursor: &mut Cursor, part: usize, context: &Arc<Context>) -> Result<Self::Raw> {
        let (Cursor { reader, decoder, columns, dictionaries }, stored) = (cursor, &self.layout.batches[part]);
        for block in &self.layout.dictionaries[dictionaries.len()..stored.dictionaries] {
            let (bytes, growth) = reader.block(block, &self.layout.schema, columns, context)?;
            dictionaries.push(context.memory.reserve("Arrow scan", growth)?);
            decoder.read_dictionary(block, &bytes).map_err(|cause| reader.damaged(cause))?;
        }
        let (bytes, growth) = reader.block(&stored.block, &self.layout.schema, columns, context)?;
        let reservation = context.memory.reserve("Arrow scan", growth)?;
        let batch = decoder.read_record_batch(&stored.block, &bytes).map_err(|cause| reader.damaged(cause))?;
        Ok((batch.ok_or_else(|| reader.damaged("a record batch is missing"))?, reservation))
    }

    fn decode(
        &self,
        (batch, memory): Self::Raw,
        _: usize,
        columns: &[usize],
        context: &Arc<Context>,
    ) -> Result<Decoded> {
        Ok(ArrowTable::decoded(batch, columns.len(), Some(memory), context))
    }
}
