//! The table over the blocks of a surveyed file.

use std::ops::Range;
use std::sync::Arc;

use super::source::{Fault, Stream, TextFile};
use super::survey::{Block, reserve_if_long};
use crate::error::{Error, Result};
use crate::runtime::{Context, PoolBuffer};
use crate::storage::parts::{Decoded, Parts, PartsTable, RowCounts};
use crate::storage::{Table, input};
use crate::vector::{Batch, Field};

/// Turns blocks of one format into columns.
pub trait Decode: Send + Sync + 'static {
    /// About the memory that it takes to decode a block, of which `cells` are the rows times the wanted columns.
    fn working_bytes(&self, text: &[u8], cells: usize) -> usize;
    /// Text values may point into `text`.
    fn decode(&self, text: PoolBuffer<u8>, columns: &[usize]) -> Result<Batch, Fault>;
}

struct Blocks<D> {
    file: TextFile,
    blocks: Arc<[Block]>,
    rows: RowCounts,
    decoder: D,
}

pub fn text_table(file: TextFile, blocks: Arc<[Block]>, fields: Vec<Field>, decoder: impl Decode) -> Arc<dyn Table> {
    let rows = blocks.iter().map(|block| block.rows as usize).collect();
    PartsTable::shared(fields, Blocks { file, blocks, rows, decoder })
}

impl<D> Blocks<D> {
    fn changed(&self) -> Error {
        input::changed(&self.file.path)
    }
}

impl<D: Decode> Parts for Blocks<D> {
    type Cursor = Stream;
    type Raw = PoolBuffer<u8>;

    fn count(&self) -> usize {
        self.blocks.len()
    }

    fn rows(&self, parts: Range<usize>) -> usize {
        self.rows.of(parts)
    }

    fn is_sequential(&self) -> bool {
        self.file.is_sequential()
    }

    fn open(&self, part: usize, _: &[usize]) -> Result<Stream> {
        // From the byte before, by which the stream knows whether the last line has ended.
        let before = self.blocks[part].offset.min(1);
        let mut stream = self.file.stream(self.blocks[part].offset - before)?;
        stream.fill(&mut [0][..before as usize])?;
        Ok(stream)
    }

    fn fetch(&self, stream: &mut Stream, part: usize, context: &Arc<Context>) -> Result<PoolBuffer<u8>> {
        let mut text = context.memory.allocate("text scan", self.blocks[part].bytes as usize)?;
        if stream.fill(&mut text)? == text.len() { Ok(text) } else { Err(self.changed()) }
    }

    fn decode(&self, text: PoolBuffer<u8>, part: usize, columns: &[usize], context: &Arc<Context>) -> Result<Decoded> {
        let block = self.blocks[part];
        let bytes = || self.decoder.working_bytes(&text, block.rows as usize * columns.len());
        let memory = reserve_if_long(&text, bytes, context)?;
        Fault::unless_utf8(&text).map_err(|_| self.changed())?;
        let batch = self.decoder.decode(text, columns).map_err(|fault| self.file.explain(fault.after(block.offset)))?;
        if batch.rows() == block.rows as usize {
            Ok(Decoded::of_batch(batch, memory, context))
        } else {
            Err(self.changed())
        }
    }
}
