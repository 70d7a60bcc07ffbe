//! The mapping between SQL types and Arrow types. Many Arrow types map to one SQL type, which maps back to one of
//! them: its canonical Arrow type.

use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field as ArrowField, FieldRef, Fields, IntervalUnit, TimeUnit};

use super::{DataType, Field, MAX_PRECISION};
use crate::error::{Result, error};

const EXTENSION_KEY: &str = "ARROW:extension:name";
const UUID_EXTENSION: &str = "arrow.uuid";

impl DataType {
    pub fn from_arrow(field: &ArrowField) -> Result<Self> {
        if field.extension_type_name() == Some(UUID_EXTENSION) && *field.data_type() == Arrow::FixedSizeBinary(16) {
            return Ok(Self::Uuid);
        }
        Self::from_arrow_type(field.data_type()).map_err(|cause| error!(Unsupported, "\"{}\": {cause}", field.name()))
    }

    pub(super) fn from_arrow_type(ty: &Arrow) -> Result<Self> {
        let child = |field: &ArrowField| Self::from_arrow(field).map(Arc::new);
        let unsupported = || error!(Unsupported, "the Arrow type {ty} has no SQL counterpart");
        Ok(match ty {
            Arrow::Null => Self::Null,
            Arrow::Boolean => Self::Boolean,
            Arrow::Int8 => Self::TinyInt,
            Arrow::Int16 => Self::SmallInt,
            Arrow::Int32 => Self::Integer,
            Arrow::Int64 => Self::BigInt,
            Arrow::UInt8 => Self::UTinyInt,
            Arrow::UInt16 => Self::USmallInt,
            Arrow::UInt32 => Self::UInteger,
            Arrow::UInt64 => Self::UBigInt,
            Arrow::Float16 | Arrow::Float32 => Self::Float,
            Arrow::Float64 => Self::Double,
            Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale) => {
                // A negative scale stands for zeros before the point.
                let precision = precision.saturating_add(scale.min(&0).unsigned_abs()).max(*scale.max(&1) as u8);
                let scale = *scale.max(&0) as u8;
                if precision > MAX_PRECISION { Self::Double } else { Self::Decimal { precision, scale } }
            }
            Arrow::Date32 | Arrow::Date64 => Self::Date,
            Arrow::Time32(_) | Arrow::Time64(_) => Self::Time,
            Arrow::Timestamp(TimeUnit::Nanosecond, None) => Self::TimestampNs,
            Arrow::Timestamp(TimeUnit::Nanosecond, Some(_)) => Self::TimestampTzNs,
            Arrow::Timestamp(_, None) => Self::Timestamp,
            Arrow::Timestamp(_, Some(_)) => Self::TimestampTz,
            Arrow::Duration(_) | Arrow::Interval(_) => Self::Interval,
            Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => Self::Text,
            Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(0..) => Self::Binary,
            Arrow::List(item)
            | Arrow::LargeList(item)
            | Arrow::ListView(item)
            | Arrow::LargeListView(item)
            | Arrow::FixedSizeList(item, 0..) => Self::List(child(item)?),
            Arrow::Struct(fields) if !fields.is_empty() => {
                let members = fields.iter().map(|field| Ok(Field::new(field.name(), Self::from_arrow(field)?)));
                Self::Struct(members.collect::<Result<_>>()?)
            }
            Arrow::Map(entries, _) => match entries.data_type() {
                Arrow::Struct(pair) if pair.len() == 2 => Self::Map(child(&pair[0])?, child(&pair[1])?),
                _ => return Err(unsupported()),
            },
            Arrow::Dictionary(_, values) => Self::from_arrow_type(values)?,
            Arrow::RunEndEncoded(ends, values) if ends.data_type().is_run_ends_type() => Self::from_arrow(values)?,
            _ => return Err(unsupported()),
        })
    }

    pub fn to_arrow(&self) -> Arrow {
        match self {
            Self::Null => Arrow::Null,
            Self::Boolean => Arrow::Boolean,
            Self::TinyInt => Arrow::Int8,
            Self::SmallInt => Arrow::Int16,
            Self::Integer => Arrow::Int32,
            Self::BigInt => Arrow::Int64,
            Self::HugeInt => Arrow::Decimal128(MAX_PRECISION, 0),
            Self::UTinyInt => Arrow::UInt8,
            Self::USmallInt => Arrow::UInt16,
            Self::UInteger => Arrow::UInt32,
            Self::UBigInt => Arrow::UInt64,
            Self::Float => Arrow::Float32,
            Self::Double => Arrow::Float64,
            Self::Decimal { precision, scale } => Arrow::Decimal128(*precision, *scale as i8),
            Self::Date => Arrow::Date32,
            Self::Time => Arrow::Time64(TimeUnit::Microsecond),
            Self::Timestamp => Arrow::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampNs => Arrow::Timestamp(TimeUnit::Nanosecond, None),
            Self::TimestampTzNs => Arrow::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
            Self::Interval => Arrow::Interval(IntervalUnit::MonthDayNano),
            Self::Text => Arrow::Utf8View,
            Self::Binary => Arrow::BinaryView,
            Self::Uuid => Arrow::FixedSizeBinary(16),
            Self::List(item) => Arrow::List(item_field(item)),
            Self::Struct(fields) => Arrow::Struct(member_fields(fields)),
            Self::Map(key, value) => Arrow::Map(entries_field(key, value), false),
        }
    }

    /// The type of the items of a list, or of the entries of a map: structs of a key and a value.
    pub fn item(&self) -> Option<DataType> {
        match self {
            Self::List(item) => Some((**item).clone()),
            Self::Map(key, value) => {
                Some(Self::Struct([Field::new("key", (**key).clone()), Field::new("value", (**value).clone())].into()))
            }
            _ => None,
        }
    }
}

/// Members without names get `v1`, `v2` and so on, since files need names.
pub(super) fn member_fields(members: &[Field]) -> Fields {
    let named = |(position, member): (usize, &Field)| match member.name.is_empty() {
        true => member.to_arrow().with_name(format!("v{position}")),
        false => member.to_arrow(),
    };
    (1..).zip(members).map(named).collect()
}

pub(super) fn item_field(item: &DataType) -> FieldRef {
    Field::new("item", item.clone()).to_arrow().into()
}

pub(super) fn entries_field(key: &DataType, value: &DataType) -> FieldRef {
    let key = Field::new("key", key.clone()).to_arrow().with_nullable(false);
    let pair = vec![key, Field::new("value", value.clone()).to_arrow()];
    ArrowField::new_struct("entries", pair, false).into()
}

impl Field {
    pub fn to_arrow(&self) -> ArrowField {
        let mut field = ArrowField::new(&self.name, self.ty.to_arrow(), true);
        if self.ty == DataType::Uuid {
            field.metadata_mut().insert(EXTENSION_KEY.to_string(), UUID_EXTENSION.to_string());
        }
        field
    }
}
