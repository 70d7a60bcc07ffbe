//! A run of a loaded table's rows. Each column is encoded alone, into one block of a page that can spill.

use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use bytemuck::Pod;

use super::numbers::{Floats, Ints};
use super::texts::{Dictionary, Strings};
use crate::error::{Result, error};
use crate::runtime::Context;
use crate::shuffle::{Blocks, ColumnSummary, PageStore};
use crate::storage::bit_packing::PADDING;
use crate::storage::windows::Rows;
use crate::vector::{Flat, MAX_TEXT_BYTES, Physical, Vector, gather, hash};

const ALIGN: usize = align_of::<u128>();

/// The bytes of one column, as they are written.
#[derive(Default)]
pub struct Block(Vec<u8>);

impl Block {
    /// Lets `write` add a part, and says where that starts.
    pub fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let start = self.0.len();
        write(&mut self.0);
        self.0.resize(self.0.len().next_multiple_of(ALIGN), 0);
        start
    }

    pub fn push<T: Pod>(&mut self, values: &[T]) -> usize {
        self.append(|bytes| bytes.extend_from_slice(bytemuck::cast_slice(values)))
    }
}

#[derive(Debug)]
enum Encoding {
    Ints(Ints),
    Floats(Floats),
    Dictionary(Dictionary),
    Strings(Strings),
}

#[derive(Debug)]
pub struct Column {
    encoding: Encoding,
    /// Where its validity starts, if it has NULLs and no dictionary.
    validity: Option<usize>,
    pub summary: ColumnSummary,
    /// The size of its values as a vector.
    pub plain_bytes: usize,
}

impl Column {
    pub fn physical(&self) -> Physical {
        match self.encoding {
            Encoding::Ints(_) => Physical::Int,
            Encoding::Floats(_) => Physical::Float,
            Encoding::Dictionary(_) | Encoding::Strings(_) => Physical::Bytes,
        }
    }

    fn encode(flat: &Flat, hashes: &[u64], block: &mut Block) -> Result<Self> {
        let (summary, plain_bytes) = (ColumnSummary::of(flat), flat.bytes());
        let encoding = match flat.values.physical() {
            Physical::Int => Encoding::Ints(Ints::encode(flat, summary.bounds.unwrap_or_default(), block)),
            Physical::Float => Encoding::Floats(Floats::encode(flat, block)),
            Physical::Bytes if plain_bytes > MAX_TEXT_BYTES => {
                return Err(error!(Unsupported, "a value of about 2 GiB is too long for a loaded table"));
            }
            Physical::Bytes => Dictionary::encode(flat, hashes, block)
                .map_or_else(|| Encoding::Strings(Strings::encode(flat, block)), Encoding::Dictionary),
        };
        let nulls = flat.nulls.as_ref().filter(|_| !matches!(encoding, Encoding::Dictionary(_)));
        let validity = nulls.map(|valid| block.push(&valid.inner().sliced()[..flat.len().div_ceil(8)]));
        block.push(&[0u8; PADDING]);
        Ok(Self { encoding, validity, summary, plain_bytes })
    }
}

#[derive(Debug)]
pub struct Segment {
    pub rows: usize,
    pub columns: Vec<Column>,
    pub blocks: Arc<Blocks>,
}

impl Segment {
    /// Encodes columns that have rows, and shows `watch` the hashes of each.
    pub fn encode(
        flats: impl Iterator<Item = Flat>,
        mut watch: impl FnMut(usize, &[u64]),
        store: &Arc<PageStore>,
        context: &Context,
    ) -> Result<Arc<Self>> {
        let mut memory = context.memory.reserve(super::OWNER, 0)?;
        let (mut rows, mut columns, mut blocks, mut held) = (0, Vec::new(), Vec::new(), 0);
        for (index, flat) in flats.enumerate() {
            context.check_cancelled()?;
            // Besides its block, a column is held once more while it is encoded, with a hash and a code for each row.
            memory.resize(held + 2 * flat.bytes() + flat.len() * 20)?;
            let (hashes, mut block) = (hash::hash_rows(&[flat.clone().into()], flat.len()), Block::default());
            watch(index, &hashes);
            columns.push(Column::encode(&flat, &hashes, &mut block)?);
            block.0.shrink_to_fit();
            (rows, held) = (flat.len(), held + block.0.len());
            blocks.push(block.0);
        }
        memory.resize(held)?;
        let offsets: Vec<_> = crate::vector::offsets(blocks.iter().map(Vec::len)).collect();
        let mut bytes = context.memory.allocate::<u8>(super::OWNER, held)?;
        blocks.iter().zip(&offsets).for_each(|(block, &start)| bytes[start..][..block.len()].copy_from_slice(block));
        Ok(Arc::new(Self { rows, columns, blocks: Blocks::new(bytes, offsets, store, context)? }))
    }
}

/// One column of a segment, in memory for as long as this is held.
pub struct OpenColumn {
    segment: Arc<Segment>,
    column: usize,
    block: Buffer,
    entries: Option<Arc<Flat>>,
}

impl OpenColumn {
    pub fn new(segment: &Arc<Segment>, column: usize, context: &Context) -> Result<Self> {
        let block = segment.blocks.fetch(column..column + 1, true, context)?;
        Ok(Self { segment: segment.clone(), column, block, entries: None })
    }

    pub fn read(&mut self, rows: &Rows) -> Vector {
        let (Column { encoding, validity, .. }, block) = (&self.segment.columns[self.column], &self.block);
        let values = match encoding {
            Encoding::Ints(ints) => ints.read(block, rows),
            Encoding::Floats(floats) => floats.read(block, rows),
            Encoding::Strings(strings) => strings.read(block, rows).into(),
            Encoding::Dictionary(dictionary) => {
                let entries = self.entries.get_or_insert_with(|| dictionary.entries(block).into());
                return Vector::dictionary(entries.clone(), dictionary.codes.read(block, rows));
            }
        };
        let nulls = validity.map(|start| {
            let window = BooleanBuffer::new(block.slice(start), rows.window.start, rows.window.len());
            NullBuffer::new(rows.picked.map_or(window.clone(), |picked| gather::take_bits(&window, picked)))
        });
        Flat::new(values, nulls).into()
    }
}
