//! The values of parameters.

use arrow::array::{ArrayRef, Datum, Scalar as ArrowScalar};
use arrow::datatypes::Field;

use crate::error::{Error, Result, error};
use crate::expr::Expr;
use crate::vector::{DataType, Scalar, from_arrow};

/// The value of a parameter. It is made from a Rust number, `bool`, text or bytes, an `Option` of one, or, for any
/// other type, an Arrow [`Scalar`](arrow::array::Scalar).
#[derive(Clone, Debug)]
pub struct Value(pub(super) Expr);

macro_rules! values_from {
    ($($rust:ty => $sql:ident by $scalar:expr,)+) => {$(
        impl From<$rust> for Value {
            fn from(value: $rust) -> Self {
                Self(Expr::literal($scalar(value.into()), DataType::$sql))
            }
        }
    )+};
}

values_from! {
    bool => Boolean by Scalar::Int,
    i8 => TinyInt by Scalar::Int,
    i16 => SmallInt by Scalar::Int,
    i32 => Integer by Scalar::Int,
    i64 => BigInt by Scalar::Int,
    u8 => UTinyInt by Scalar::Int,
    u16 => USmallInt by Scalar::Int,
    u32 => UInteger by Scalar::Int,
    u64 => UBigInt by Scalar::Int,
    f32 => Float by Scalar::Float,
    f64 => Double by Scalar::Float,
    &str => Text by Scalar::text,
    &[u8] => Binary by Scalar::Bytes,
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(Expr::null(DataType::Null)), Into::into)
    }
}

impl TryFrom<ArrowScalar<ArrayRef>> for Value {
    type Error = Error;

    fn try_from(scalar: ArrowScalar<ArrayRef>) -> Result<Self> {
        Self::from_arrow(&Field::new("parameter", scalar.get().0.data_type().clone(), true), &scalar.into_inner())
    }
}

impl Value {
    /// The one value of `array`. Its `field` can name an extension type, such as `arrow.uuid`.
    pub fn from_arrow(field: &Field, array: &ArrayRef) -> Result<Self> {
        if array.len() != 1 || array.data_type() != field.data_type() {
            return Err(error!(Value, "a parameter is an array of one value, of the type of its field"));
        }
        let ty = DataType::from_arrow(field)?;
        Ok(Self(Expr::literal(from_arrow(array)?.scalar(0), ty)))
    }
}
