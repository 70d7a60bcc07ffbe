//! Gives each leaf of a file's schema its SQL type, and says how its values are stored.

use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field as ArrowField, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::schema::types::{self, ColumnDescriptor, SchemaDescriptor};

use super::damaged;
use crate::error::Result;
use crate::vector::DataType;

/// How a plain-encoded value becomes the engine's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// The type that has no values.
    Null,
    Boolean,
    Int32,
    Int64,
    UInt32,
    UInt64,
    Millis32,
    Millis64,
    /// A time of day in nanoseconds.
    Nanos,
    /// Nanoseconds of the day, then the Julian day.
    Int96,
    Half,
    Float,
    Double,
    /// A big-endian integer of so many bytes, at most 16.
    Decimal(usize),
    /// A big-endian integer that may be longer, or whose length varies.
    LongDecimal {
        bytes: Option<usize>,
        precision: u8,
        scale: i8,
    },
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
            Self::Null | Self::Boolean | Self::Bytes { .. } => None,
            Self::LongDecimal { bytes, .. } => bytes,
            Self::Half => Some(2),
            Self::Int32 | Self::UInt32 | Self::Millis32 | Self::Float => Some(4),
            Self::Int64 | Self::UInt64 | Self::Millis64 | Self::Nanos | Self::Double => Some(8),
            Self::Int96 | Self::Interval => Some(12),
            Self::Decimal(bytes) | Self::FixedBytes(bytes) => Some(bytes),
        }
    }
}

/// The type and the layout of each leaf.
pub fn leaves(schema: &SchemaDescriptor) -> Result<Vec<(DataType, Layout)>> {
    let leaves = schema.columns().iter().map(|leaf| leaf.self_type_ptr()).collect();
    let side_by_side = types::Type::group_type_builder("").with_fields(leaves).build().map_err(damaged)?;
    let arrow = parquet::arrow::parquet_to_arrow_schema(&SchemaDescriptor::new(Arc::new(side_by_side)), None);
    let leaf = |(field, leaf): (&Arc<ArrowField>, &Arc<ColumnDescriptor>)| match field.data_type() {
        Arrow::List(repeated) => describe(repeated, leaf),
        _ => describe(field, leaf),
    };
    arrow.map_err(damaged)?.fields().iter().zip(schema.columns()).map(leaf).collect()
}

fn describe(field: &ArrowField, leaf: &ColumnDescriptor) -> Result<(DataType, Layout)> {
    let (logical, len) = (leaf.logical_type_ref(), leaf.type_length().max(0) as usize);
    let ty = match leaf.physical_type() {
        Type::INT96 => DataType::Timestamp,
        Type::FIXED_LEN_BYTE_ARRAY if len == 0 => return Err(damaged("a fixed-length column has no length")),
        Type::FIXED_LEN_BYTE_ARRAY if len == 16 && logical == Some(&LogicalType::Uuid) => DataType::Uuid,
        Type::BYTE_ARRAY if logical == Some(&LogicalType::Enum) || leaf.converted_type() == ConvertedType::ENUM => {
            DataType::Text
        }
        _ => DataType::from_arrow(field)?,
    };
    let layout = match (leaf.physical_type(), field.data_type(), &ty) {
        (_, _, DataType::Null) => Layout::Null,
        (Type::BOOLEAN, ..) => Layout::Boolean,
        (Type::INT32, Arrow::UInt32, _) => Layout::UInt32,
        (Type::INT32, Arrow::Time32(_), _) => Layout::Millis32,
        (Type::INT32, ..) => Layout::Int32,
        (Type::INT64, Arrow::UInt64, _) => Layout::UInt64,
        (Type::INT64, Arrow::Timestamp(TimeUnit::Millisecond, _), _) => Layout::Millis64,
        (Type::INT64, Arrow::Time64(TimeUnit::Nanosecond), _) => Layout::Nanos,
        (Type::INT64, ..) => Layout::Int64,
        (Type::INT96, ..) => Layout::Int96,
        (Type::FLOAT, ..) => Layout::Float,
        (Type::DOUBLE, ..) => Layout::Double,
        (Type::FIXED_LEN_BYTE_ARRAY, _, DataType::Decimal { .. }) if len <= 16 => Layout::Decimal(len),
        (stored, &(Arrow::Decimal128(precision, scale) | Arrow::Decimal256(precision, scale)), _) => {
            Layout::LongDecimal { bytes: (stored == Type::FIXED_LEN_BYTE_ARRAY).then_some(len), precision, scale }
        }
        (Type::BYTE_ARRAY, ..) => Layout::Bytes { is_text: ty == DataType::Text },
        (Type::FIXED_LEN_BYTE_ARRAY, _, DataType::Interval) => Layout::Interval,
        (Type::FIXED_LEN_BYTE_ARRAY, _, DataType::Float) => Layout::Half,
        (Type::FIXED_LEN_BYTE_ARRAY, ..) => Layout::FixedBytes(len),
    };
    Ok((ty, layout))
}
