//! Maps a file's schema to SQL types, and says how the values of each flat column are stored.

use std::ops::Range;

use arrow::datatypes::{DataType as Arrow, Field as ArrowField, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::damaged;
use crate::error::Result;
use crate::vector::{DataType, Field};

/// How a plain-encoded value becomes the engine's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Boolean,
    Int32,
    Int64,
    UInt32,
    UInt64,
    Millis32,
    Millis64,

    /// Nanoseconds of the day, then the Julian day.
    Int96,
    Float,
    Double,
    /// A big-endian integer of so many bytes, at most 16.
    Decimal(usize),
    /// Months, days and milliseconds.
    Interval,
    FixedBytes(usize),
    Bytes {
        is_text: bool,
    },
}

impl Layout {
    /// The bytes of one plain value; `None` if that varies or is less than one.
    pub fn value_bytes(self) -> Option<usize> {
        match self {
            Self::Boolean | Self::Bytes { .. } => None,
            Self::Int32 | Self::UInt32 | Self::Millis32 | Self::Float => Some(4),
            Self::Int64 | Self::UInt64 | Self::Millis64 | Self::Double => Some(8),
            Self::Int96 | Self::Interval => Some(12),
            Self::Decimal(bytes) | Self::FixedBytes(bytes) => Some(bytes),
        }
    }
}

/// Where a column of the table is in the file.
#[derive(Clone, Debug)]
pub struct StoredColumn {
    /// Its chunks in each row group. A flat column has one.
    pub leaves: Range<usize>,
    /// `None` for nested columns and rare types.
    pub layout: Option<Layout>,
}

/// The columns of a file. An Arrow schema stored in it is not consulted: it says how a writer held the same values.
pub fn columns(schema: &SchemaDescriptor) -> Result<(Vec<Field>, Vec<StoredColumn>)> {
    let arrow = parquet::arrow::parquet_to_arrow_schema(schema, None).map_err(damaged)?;
    let (mut fields, mut columns, mut first) = (Vec::new(), Vec::new(), 0);
    for field in arrow.fields() {
        let is_sibling = |leaf: &usize| schema.get_column_root_idx(*leaf) == schema.get_column_root_idx(first);
        let leaves = first..first + (first..schema.num_columns()).take_while(is_sibling).count();
        let leaf = schema.columns().get(first).ok_or_else(|| damaged("a column has no values"))?;
        let (ty, layout) =
            if field.data_type().is_nested() { (DataType::from_arrow(field)?, None) } else { flat(field, leaf)? };
        first = leaves.end;
        fields.push(Field::new(field.name(), ty));
        columns.push(StoredColumn { leaves, layout });
    }
    Ok((fields, columns))
}

fn flat(field: &ArrowField, leaf: &ColumnDescriptor) -> Result<(DataType, Option<Layout>)> {
    let (logical, len) = (leaf.logical_type_ref(), leaf.type_length().max(0) as usize);
    let ty = match leaf.physical_type() {
        Type::INT96 => DataType::Timestamp,
        Type::FIXED_LEN_BYTE_ARRAY if len == 0 => return Err(damaged("a fixed-length column has no length")),
        Type::FIXED_LEN_BYTE_ARRAY if len == 16 && logical == Some(&LogicalType::Uuid) => DataType::Uuid,
        _ if logical == Some(&LogicalType::Enum) || leaf.converted_type() == ConvertedType::ENUM => DataType::Text,
        _ => DataType::from_arrow(field)?,
    };
    let layout = match (leaf.physical_type(), field.data_type(), &ty) {
        (_, Arrow::Null, _) => None,
        (Type::BOOLEAN, ..) => Some(Layout::Boolean),
        (Type::INT32, Arrow::UInt32, _) => Some(Layout::UInt32),
        (Type::INT32, Arrow::Time32(_), _) => Some(Layout::Millis32),
        (Type::INT32, ..) => Some(Layout::Int32),
        (Type::INT64, Arrow::UInt64, _) => Some(Layout::UInt64),
        (Type::INT64, Arrow::Timestamp(TimeUnit::Millisecond, _), _) => Some(Layout::Millis64),
        (Type::INT64, Arrow::Time64(TimeUnit::Nanosecond), _) => None,
        (Type::INT64, ..) => Some(Layout::Int64),
        (Type::INT96, ..) => Some(Layout::Int96),
        (Type::FLOAT, ..) => Some(Layout::Float),
        (Type::DOUBLE, ..) => Some(Layout::Double),
        (Type::BYTE_ARRAY, _, DataType::Text | DataType::Binary) => {
            Some(Layout::Bytes { is_text: ty == DataType::Text })
        }
        (Type::FIXED_LEN_BYTE_ARRAY, _, DataType::Decimal { .. }) if len <= 16 => Some(Layout::Decimal(len)),
        (Type::FIXED_LEN_BYTE_ARRAY, _, DataType::Interval) if len == 12 => Some(Layout::Interval),
        (Type::FIXED_LEN_BYTE_ARRAY, _, DataType::Binary | DataType::Uuid) => Some(Layout::FixedBytes(len)),
        _ => None,
    };
    Ok((ty, layout))
}
