//! Arrow IPC files, with one record batch for each piece.

use std::io;

use arrow::array::{ArrayData, BinaryViewArray, RecordBatch, StringViewArray, make_array};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::ipc::writer::FileWriter;

use super::{Encoder, Output};
use crate::error::Result;
use crate::vector::{Batch, Field, to_arrow};

/// More than the padding and the metadata of a buffer, or of a message.
const FRAME_BYTES: usize = 128;

pub struct IpcEncoder {
    fields: Vec<Field>,
    schema: SchemaRef,
    empty_bytes: u64,
}

impl IpcEncoder {
    pub fn new(fields: Vec<Field>) -> Result<Self> {
        let schema = Schema::new(fields.iter().map(Field::to_arrow).collect::<Vec<_>>());
        let empty_bytes = FileWriter::try_new(Vec::new(), &schema)?.into_inner()?.len() as u64;
        Ok(Self { fields, schema: schema.into(), empty_bytes })
    }
}

fn stored_bytes(data: &ArrayData) -> usize {
    let buffers: usize = data.buffers().iter().map(|buffer| buffer.len() + FRAME_BYTES).sum();
    data.len() / 8 + FRAME_BYTES + buffers + data.child_data().iter().map(stored_bytes).sum::<usize>()
}

impl Encoder for IpcEncoder {
    type Piece = RecordBatch;
    type File = FileWriter<Output>;

    fn piece_rows(&self) -> usize {
        1 << 16
    }

    fn encode(&self, batches: &[Batch]) -> Result<(RecordBatch, u64)> {
        // Buffers are written whole, so they must hold nothing of rows that were left out.
        let columns = Batch::concat(batches).into_columns();
        let arrays =
            columns.iter().zip(&self.fields).map(|(column, field)| trimmed(to_arrow(column, &field.ty)?.to_data()));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let bytes = 2 * FRAME_BYTES + arrays.iter().map(stored_bytes).sum::<usize>();
        Ok((RecordBatch::try_new(self.schema.clone(), arrays.into_iter().map(make_array).collect())?, bytes as u64))
    }

    fn empty_bytes(&self) -> u64 {
        self.empty_bytes
    }

    fn kept_bytes(&self) -> usize {
        size_of::<arrow::ipc::Block>()
    }

    fn begin(&self, output: Output) -> io::Result<Self::File> {
        FileWriter::try_new(output, &self.schema).map_err(io::Error::other)
    }

    fn append(&self, file: &mut Self::File, piece: RecordBatch) -> io::Result<()> {
        file.write(&piece).and_then(|()| file.flush()).map_err(io::Error::other)
    }

    fn finish(&self, mut file: Self::File) -> io::Result<()> {
        file.finish().map_err(io::Error::other)
    }
}

/// The array with only its own text in its heaps.
fn trimmed(data: ArrayData) -> Result<ArrayData> {
    Ok(match data.data_type() {
        DataType::Utf8View => StringViewArray::from(data).gc().into(),
        DataType::BinaryView => BinaryViewArray::from(data).gc().into(),
        _ if data.child_data().is_empty() => data,
        _ => {
            let children = data.child_data().iter().cloned().map(trimmed).collect::<Result<_>>()?;
            data.into_builder().child_data(children).build()?
        }
    })
}
