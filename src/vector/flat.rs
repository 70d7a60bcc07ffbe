//! A run of values laid side by side, with their validity.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::row::{RowConverter, SortField};

use super::simd::{self, simd};
use super::{Int, Physical, Scalar, Texts, Width, gather, int_bounds, with_ints, with_width};

/// Values in one physical form. What lies under a NULL is arbitrary, but safe to read.
#[derive(Clone, Debug)]
pub enum Values {
    I32(ScalarBuffer<i32>),
    I64(ScalarBuffer<i64>),
    I128(ScalarBuffer<i128>),
    Float(ScalarBuffer<f64>),
    /// Text, binary, or nested values packed by [`Flat::packed`].
    Bytes(Texts),
    /// Lists, structs or maps with their children, in the Arrow type that their logical type maps to.
    Nested(ArrayRef),
}

impl<T: Int> From<Vec<T>> for Values {
    fn from(values: Vec<T>) -> Self {
        T::wrap(values.into())
    }
}

impl Values {
    pub fn floats(values: Vec<f64>) -> Self {
        Self::Float(values.into())
    }

    /// Holds `values` in the narrowest width that fits them.
    pub fn narrowest<T: Int>(values: Vec<T>) -> Self {
        let (least, greatest) = int_bounds(&values).unwrap_or_default();
        Self::from(values).at_width(Width::holding(least, greatest))
    }

    pub fn len(&self) -> usize {
        with_ints!(self, ints => ints.len(),
            Self::Float(floats) => floats.len(),
            Self::Bytes(texts) => texts.len(),
            Self::Nested(array) => array.len(),
        )
    }

    pub fn physical(&self) -> Physical {
        match self {
            Self::Float(_) => Physical::Float,
            Self::Bytes(_) | Self::Nested(_) => Physical::Bytes,
            _ => Physical::Int,
        }
    }

    /// The width of integer values; `None` for other forms.
    pub fn width(&self) -> Option<Width> {
        match self {
            Self::I32(_) => Some(Width::W32),
            Self::I64(_) => Some(Width::W64),
            Self::I128(_) => Some(Width::W128),
            _ => None,
        }
    }

    /// The integers as `T`, copied only if they are held in another width. Narrowing keeps the low bits.
    pub fn ints<T: Int>(&self) -> ScalarBuffer<T> {
        if let Some(same) = T::unwrap(self) {
            return same.clone();
        }
        with_ints!(self, ints => simd!(simd::collect(ints.iter().map(|value| value.cast::<T>()))).into())
    }

    pub fn at_width(&self, width: Width) -> Self {
        with_width!(width, T => T::wrap(self.ints::<T>()))
    }

    pub fn as_floats(&self) -> &ScalarBuffer<f64> {
        match self {
            Self::Float(floats) => floats,
            _ => unreachable!("the values are not floats"),
        }
    }

    pub fn as_texts(&self) -> &Texts {
        match self {
            Self::Bytes(texts) => texts,
            _ => unreachable!("the values are not byte strings"),
        }
    }
}

/// Values and their validity. The validity of nested values repeats that of their array.
#[derive(Clone, Debug)]
pub struct Flat {
    pub values: Values,
    pub nulls: Option<NullBuffer>,
}

impl<V: Into<Values>> From<V> for Flat {
    fn from(values: V) -> Self {
        Self { values: values.into(), nulls: None }
    }
}

impl From<Texts> for Values {
    fn from(texts: Texts) -> Self {
        Self::Bytes(texts)
    }
}

impl Flat {
    /// Drops a validity that marks no NULL, so that kernels take their fast path.
    pub fn new(values: impl Into<Values>, nulls: Option<NullBuffer>) -> Self {
        Self { values: values.into(), nulls: nulls.filter(|nulls| nulls.null_count() > 0) }
    }

    pub fn from_scalars(scalars: &[Scalar], physical: Physical) -> Self {
        let each = scalars.iter();
        let values = match physical {
            Physical::Int => Values::narrowest(each.map(|scalar| scalar.as_int().unwrap_or(0)).collect()),
            Physical::Float => Values::Float(each.map(|s| if let Scalar::Float(x) = s { *x } else { 0.0 }).collect()),
            Physical::Bytes => Values::Bytes(each.map(|scalar| scalar.as_bytes().unwrap_or_default()).collect()),
        };
        Self::new(values, Some(scalars.iter().map(|scalar| !scalar.is_null()).collect()))
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    pub fn is_valid(&self, index: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index))
    }

    pub fn scalar(&self, index: usize) -> Scalar {
        if !self.is_valid(index) {
            return Scalar::Null;
        }
        with_ints!(&self.values, ints => Scalar::Int(ints[index].wide()),
            Values::Float(floats) => Scalar::Float(floats[index]),
            Values::Bytes(texts) => Scalar::Bytes(texts.get(index).into()),
            Values::Nested(_) => self.slice(index, 1).packed().scalar(0),
        )
    }

    /// The least and greatest integer that is not NULL.
    pub fn int_bounds(&self) -> Option<(i128, i128)> {
        with_ints!(&self.values, ints => match &self.nulls {
            None => int_bounds(ints),
            Some(nulls) => int_bounds(&gather::take(ints, &super::mask::to_rows(nulls.inner()))),
        }, _ => None)
    }

    pub fn slice(&self, offset: usize, len: usize) -> Self {
        let values = with_ints!(&self.values, ints => Int::wrap(ints.slice(offset, len)),
            Values::Float(floats) => Values::Float(floats.slice(offset, len)),
            Values::Bytes(texts) => Values::Bytes(texts.with_views(texts.views.slice(offset, len))),
            Values::Nested(array) => Values::Nested(array.slice(offset, len)),
        );
        Self::new(values, self.nulls.as_ref().map(|nulls| nulls.slice(offset, len)))
    }

    /// The values at `rows`, in that order. Text stays in its heaps.
    pub fn take(&self, rows: &[u32]) -> Self {
        let values = with_ints!(&self.values, ints => gather::take_numbers(ints, rows).into(),
            Values::Float(floats) => Values::floats(gather::take(floats, rows)),
            Values::Bytes(texts) => Values::Bytes(texts.take(rows)),
            Values::Nested(array) => {
                let rows = arrow::array::UInt32Array::from(rows.to_vec());
                Values::Nested(arrow::compute::take(array, &rows, None).expect("the rows are in bounds"))
            }
        );
        Self::new(values, self.nulls.as_ref().map(|nulls| gather::take_bits(nulls.inner(), rows).into()))
    }

    /// How far each integer lies above `least`, which must be within 32 bits, and `null_code` for NULL.
    pub fn offsets_from(&self, least: i128, null_code: u32) -> Vec<u32> {
        let mut codes = with_ints!(&self.values, ints =>
            simd!(simd::collect(ints.iter().map(|int| int.cast::<i32>().wrapping_sub(least as i32) as u32))));
        self.nulls.iter().for_each(|valid| (!valid.inner()).set_indices().for_each(|row| codes[row] = null_code));
        codes
    }

    /// Nested values as byte strings in Arrow's row format, which compare, hash and are stored as text is. Other
    /// values are already that simple.
    pub fn packed(&self) -> Cow<'_, Self> {
        let Values::Nested(array) = &self.values else { return Cow::Borrowed(self) };
        let rows = Self::packer(array.data_type()).convert_columns(std::slice::from_ref(array));
        let texts: Texts = rows.expect("the array has the packer's type").iter().collect();
        Cow::Owned(Self::new(texts, self.nulls.clone()))
    }

    /// The converter between nested arrays of this type and their packed form.
    pub fn packer(ty: &arrow::datatypes::DataType) -> RowConverter {
        let nulls_last = arrow::compute::SortOptions { descending: false, nulls_first: false };
        RowConverter::new(vec![SortField::new_with_options(ty.clone(), nulls_last)])
            .expect("every SQL type can be packed")
    }

    /// The buffers in which long text lies.
    pub fn heaps(&self) -> &[arrow::buffer::Buffer] {
        if let Values::Bytes(texts) = &self.values { &texts.heaps } else { &[] }
    }

    /// The bytes that these values need, not counting parts of shared buffers that they do not use.
    pub fn bytes(&self) -> usize {
        let values = with_ints!(&self.values, ints => ints.inner().len(),
            Values::Float(floats) => floats.inner().len(),
            Values::Bytes(texts) => texts.views.inner().len() + texts.heap_bytes(),
            Values::Nested(array) => array.to_data().get_slice_memory_size().unwrap_or_default(),
        );
        values + self.nulls.as_ref().map_or(0, |nulls| nulls.len().div_ceil(8))
    }
}
