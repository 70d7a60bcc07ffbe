//! Logical types, and the physical form in which each is held.

use std::fmt;
use std::sync::Arc;

/// The most digits that a decimal can have.
pub const MAX_PRECISION: u8 = 38;

/// A SQL type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DataType {
    /// The type of a bare NULL, which casts to anything.
    Null,
    /// Held as the integer 0 or 1.
    Boolean,
    TinyInt,
    SmallInt,
    Integer,
    BigInt,
    HugeInt,
    UTinyInt,
    USmallInt,
    UInteger,
    UBigInt,
    /// Held as a double that is always rounded to single precision.
    Float,
    Double,
    /// Held as an integer count of units of 10^-scale.
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// Days since 1970-01-01.
    Date,
    /// Microseconds since midnight.
    Time,
    /// Microseconds since 1970-01-01 00:00, on no particular clock.
    Timestamp,
    /// Microseconds since 1970-01-01 00:00 UTC.
    TimestampTz,
    /// As `Timestamp`, in nanoseconds.
    TimestampNs,
    /// As `TimestampTz`, in nanoseconds.
    TimestampTzNs,
    /// Held as [`Interval::pack`].
    Interval,
    /// Valid UTF-8.
    Text,
    Binary,
    /// Sixteen bytes, which sort as the text form does.
    Uuid,
    List(Arc<DataType>),
    Struct(Arc<[Field]>),
    Map(Arc<DataType>, Arc<DataType>),
}

/// A named column of a table, or a member of a struct. Any field may hold NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub ty: DataType,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: DataType) -> Self {
        Self { name: name.into(), ty }
    }
}

/// The family of [`super::Values`] that holds a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Physical {
    Int,
    Float,
    Bytes,
}

impl DataType {
    pub fn physical(&self) -> Physical {
        match self {
            Self::Float | Self::Double => Physical::Float,
            Self::Text | Self::Binary | Self::Uuid | Self::List(_) | Self::Struct(_) | Self::Map(..) => Physical::Bytes,
            _ => Physical::Int,
        }
    }

    pub fn is_integer(&self) -> bool {
        use DataType::*;
        matches!(self, TinyInt | SmallInt | Integer | BigInt | HugeInt | UTinyInt | USmallInt | UInteger | UBigInt)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integer() || matches!(self, Self::Float | Self::Double | Self::Decimal { .. })
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(self, Self::Timestamp | Self::TimestampTz | Self::TimestampNs | Self::TimestampTzNs)
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Struct(_) | Self::Map(..))
    }

    /// Digits after the point; 0 for anything but a decimal.
    pub fn scale(&self) -> u8 {
        match self {
            Self::Decimal { scale, .. } => *scale,
            _ => 0,
        }
    }

    /// The least and greatest integer that a value of this type may be held as. Anything outside is an overflow.
    pub fn int_range(&self) -> (i128, i128) {
        let signed = |bits: u32| (-(1i128 << (bits - 1)), (1i128 << (bits - 1)) - 1);
        let unsigned = |bits: u32| (0, (1i128 << bits) - 1);
        match self {
            Self::Boolean => unsigned(1),
            Self::TinyInt => signed(8),
            Self::SmallInt => signed(16),
            Self::Integer | Self::Date => signed(32),
            Self::BigInt | Self::Time => signed(64),
            _ if self.is_timestamp() => signed(64),
            Self::UTinyInt => unsigned(8),
            Self::USmallInt => unsigned(16),
            Self::UInteger => unsigned(32),
            Self::UBigInt => unsigned(64),
            Self::Decimal { precision, .. } => {
                let largest = 10i128.pow(u32::from(*precision)) - 1;
                (-largest, largest)
            }
            _ => (i128::MIN, i128::MAX),
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision},{scale})"),
            Self::TimestampTz => f.write_str("TIMESTAMP WITH TIME ZONE"),
            Self::TimestampNs => f.write_str("TIMESTAMP_NS"),
            Self::TimestampTzNs => f.write_str("TIMESTAMPTZ_NS"),
            Self::Text => f.write_str("VARCHAR"),
            Self::Binary => f.write_str("BLOB"),
            Self::List(item) => write!(f, "{item}[]"),
            Self::Map(key, value) => write!(f, "MAP({key}, {value})"),
            Self::Struct(fields) => {
                let members: Vec<_> = fields.iter().map(|field| format!("{} {}", field.name, field.ty)).collect();
                write!(f, "STRUCT({})", members.join(", "))
            }
            named => f.write_str(&format!("{named:?}").to_uppercase()),
        }
    }
}

/// A span of time whose parts stay apart, because months and days vary in length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub fn pack(self) -> i128 {
        i128::from(self.months) << 96 | i128::from(self.days as u32) << 64 | i128::from(self.micros as u64)
    }

    pub fn unpack(packed: i128) -> Self {
        Self { months: (packed >> 96) as i32, days: (packed >> 64) as i32, micros: packed as i64 }
    }
}
