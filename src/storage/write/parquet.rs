//! Parquet files, with one row group for each piece.

use std::io;
use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeBinaryArray};
use arrow::datatypes::{DataType as Arrow, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use super::{Encoder, Output, WriteOptions};
use crate::error::{Error, Result, error};
use crate::runtime::check_cancelled;
use crate::vector::{Batch, DataType, Field, Flat, Interval, Vector, to_arrow};

/// More than the footer needs for a column chunk apart from its name, and for a page, given that bounds are cut to
/// 64 bytes.
const CHUNK_FOOTER_BYTES: usize = 320;
const PAGE_FOOTER_BYTES: usize = 200;
/// The size in memory of the metadata and page indexes of a column chunk.
const CHUNK_METADATA_BYTES: usize = 1200;
const INTERVAL_BYTES: i32 = 12;
/// Shorter batches are joined first, since each call to a column's writer has a cost of its own.
const FEW_ROWS: usize = 512;

pub struct ParquetEncoder {
    fields: Vec<Field>,
    arrow_schema: SchemaRef,
    schema: TypePtr,
    properties: Arc<WriterProperties>,
    factory: ArrowRowGroupWriterFactory,
    row_group_rows: usize,
    leaves: usize,
    empty_bytes: u64,
}

fn failed(cause: ParquetError) -> Error {
    error!(Unsupported, "cannot encode the rows as Parquet: {cause}")
}

impl ParquetEncoder {
    pub fn new(fields: Vec<Field>, options: &WriteOptions) -> Result<Self> {
        let arrow_field = |field: &Field| match field.ty {
            DataType::Interval => field.to_arrow().with_data_type(Arrow::FixedSizeBinary(INTERVAL_BYTES)),
            _ => field.to_arrow(),
        };
        let arrow_schema = Arc::new(Schema::new(fields.iter().map(arrow_field).collect::<Vec<_>>()));
        let converted = ArrowSchemaConverter::new().with_coerce_types(true).convert(&arrow_schema).map_err(failed)?;
        let schema = annotate(&converted.root_schema_ptr()).map_err(failed)?;
        let created_by = format!("evenkeel version {}", env!("CARGO_PKG_VERSION"));
        let properties = WriterProperties::builder().set_compression(options.codec).set_created_by(created_by);
        let properties = Arc::new(properties.build());
        let empty = SerializedFileWriter::new(Vec::new(), schema.clone(), properties.clone()).map_err(failed)?;
        let factory = ArrowRowGroupWriterFactory::try_new(&empty, arrow_schema.clone()).map_err(failed)?;
        let empty_bytes = empty.into_inner().map_err(failed)?.len() as u64;
        Ok(Self {
            fields,
            arrow_schema,
            schema,
            properties,
            factory,
            row_group_rows: options.row_group_rows,
            leaves: converted.num_columns(),
            empty_bytes,
        })
    }
}

/// Marks UUIDs and intervals as such. They are the only values that are written as byte strings of their lengths.
fn annotate(ty: &TypePtr) -> Result<TypePtr, ParquetError> {
    Ok(Arc::new(match &**ty {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(annotate).collect::<Result<_, _>>()?,
        },
        Type::PrimitiveType { basic_info, physical_type, type_length, .. }
            if *type_length > 0 && basic_info.converted_type() == ConvertedType::NONE =>
        {
            let leaf = Type::primitive_type_builder(ty.name(), *physical_type);
            let leaf = leaf.with_repetition(basic_info.repetition()).with_length(*type_length);
            match *type_length {
                INTERVAL_BYTES => leaf.with_converted_type(ConvertedType::INTERVAL).build()?,
                _ => leaf.with_logical_type(Some(LogicalType::Uuid)).build()?,
            }
        }
        _ => return Ok(ty.clone()),
    }))
}

/// Parquet holds months, days and milliseconds, each as 32 bits without a sign.
fn intervals(flat: &Flat, name: &str) -> Result<ArrayRef> {
    let mut parts = Vec::with_capacity(flat.len() * 3);
    for (row, &packed) in flat.values.ints::<i128>().iter().enumerate() {
        let Interval { months, days, micros } = Interval::unpack(if flat.is_valid(row) { packed } else { 0 });
        for part in [months.into(), days.into(), if micros % 1000 == 0 { micros / 1000 } else { -1 }] {
            parts.push(u32::try_from(part).map_err(|_| {
                error!(Value, "\"{name}\" has an interval that Parquet cannot hold: it is negative, finer than a millisecond, or has over 1193 hours")
            })?);
        }
    }
    let bytes = arrow::buffer::Buffer::from_vec(parts);
    Ok(Arc::new(FixedSizeBinaryArray::try_new(INTERVAL_BYTES, bytes, flat.nulls.clone())?))
}

fn array(column: &Vector, field: &Field) -> Result<ArrayRef> {
    if field.ty == DataType::Interval { intervals(&column.flat(), &field.name) } else { to_arrow(column, &field.ty) }
}

impl Encoder for ParquetEncoder {
    type Piece = Vec<ArrowColumnChunk>;
    type File = SerializedFileWriter<Output>;

    fn piece_rows(&self) -> usize {
        self.row_group_rows
    }

    fn encode(&self, batches: &[Batch]) -> Result<(Self::Piece, u64)> {
        let runs = batches.chunk_by(|a, b| a.rows() < FEW_ROWS && b.rows() < FEW_ROWS);
        let batches: Vec<_> = runs.map(Batch::concat).collect();
        let mut writers = self.factory.create_column_writers(0).map_err(failed)?.into_iter();
        let (mut chunks, mut bytes) = (Vec::new(), 0);
        // A column at a time, so that only its dictionary is in memory and in the cache.
        for (index, field) in self.fields.iter().enumerate() {
            let mut own = Vec::new();
            for batch in &batches {
                check_cancelled()?;
                let array = array(&batch.column(index), field)?;
                let leaves = compute_leaves(self.arrow_schema.field(index), &array).map_err(failed)?;
                own.extend(writers.by_ref().take(leaves.len() - own.len()));
                own.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf)).map_err(failed)?;
            }
            for writer in own {
                let chunk = writer.close().map_err(failed)?;
                let closed = chunk.close();
                let pages = closed.offset_index.as_ref().map_or(0, |index| index.page_locations().len());
                let footer =
                    CHUNK_FOOTER_BYTES + closed.metadata.column_path().string().len() + pages * PAGE_FOOTER_BYTES;
                bytes += closed.bytes_written + footer as u64;
                chunks.push(chunk);
            }
        }
        Ok((chunks, bytes))
    }

    fn empty_bytes(&self) -> u64 {
        self.empty_bytes
    }

    fn kept_bytes(&self) -> usize {
        self.leaves * CHUNK_METADATA_BYTES
    }

    fn begin(&self, output: Output) -> io::Result<Self::File> {
        Ok(SerializedFileWriter::new(output, self.schema.clone(), self.properties.clone())?)
    }

    fn append(&self, file: &mut Self::File, piece: Self::Piece) -> io::Result<()> {
        let mut row_group = file.next_row_group()?;
        piece.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut row_group))?;
        row_group.close()?;
        file.flush()
    }

    fn finish(&self, file: Self::File) -> io::Result<()> {
        Ok(file.close().map(drop)?)
    }
}
