//! Takes lists, maps and structs apart into vectors, and puts them together again.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType as Arrow;

use super::arrow_types::{entries_field, item_field, member_fields};
use super::interchange::flat_to_arrow;
use super::{DataType, Flat, Values, Vector, from_arrow, to_arrow};
use crate::error::{Result, error};

/// A run of lists, or of maps seen as lists of entries. A NULL list may span items, which mean nothing.
pub struct Lists {
    /// List `i` holds the items from `offsets[i]` up to `offsets[i + 1]`.
    pub offsets: OffsetBuffer<i32>,
    pub items: Vector,
    pub nulls: Option<NullBuffer>,
}

impl Lists {
    /// `flat` holds lists or maps of type `ty`, in either form.
    pub fn open(flat: &Flat, ty: &DataType) -> Result<Self> {
        Self::from_array(&flat_to_arrow(flat, ty)?)
    }

    pub(super) fn from_array(array: &ArrayRef) -> Result<Self> {
        let (offsets, items): (_, ArrayRef) = match array.as_map_opt() {
            Some(maps) => (maps.offsets(), Arc::new(maps.entries().clone())),
            None => (array.as_list::<i32>().offsets(), array.as_list::<i32>().values().clone()),
        };
        // A slice of an array keeps all the items of the whole.
        let (first, end) = (offsets[0], offsets[array.len()]);
        let items = from_arrow(&items.slice(first as usize, (end - first) as usize))?;
        let offsets = OffsetBuffer::new(offsets.iter().map(|offset| offset - first).collect());
        Ok(Self { offsets, items, nulls: array.nulls().cloned() })
    }

    /// Lists of the given lengths, which add up to the number of items.
    pub fn new(lengths: impl IntoIterator<Item = usize>, items: Vector, nulls: Option<NullBuffer>) -> Result<Self> {
        if i32::try_from(items.len()).is_err() {
            return Err(error!(Value, "the lists of one batch hold more than {} items", i32::MAX));
        }
        Ok(Self { offsets: OffsetBuffer::from_lengths(lengths), items, nulls })
    }

    /// The rows of `items` that make up one list; none if it is NULL.
    pub fn span(&self, list: usize) -> Range<usize> {
        let valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(list));
        self.offsets[list] as usize..self.offsets[list + usize::from(valid)] as usize
    }

    /// The same lists without the items that NULL ones span.
    pub fn compact(self) -> Result<Self> {
        if self.nulls.is_none() {
            return Ok(self);
        }
        let spans = (0..self.offsets.len() - 1).map(|list| self.span(list));
        let kept: Vec<_> = spans.clone().flatten().map(|item| item as u32).collect();
        Self::new(spans.map(|span| span.len()), self.items.take(&kept), self.nulls.clone())
    }

    /// The keys and the values of maps of type `ty`.
    pub fn entries(&self, ty: &DataType) -> Result<Vec<Vector>> {
        Ok(Structs::open(&self.items.flat(), &ty.item().expect("the type is a map"))?.members)
    }

    /// `ty` is a list or a map.
    pub fn into_vector(self, ty: &DataType) -> Result<Vector> {
        let item = ty.item().expect("the type is a list or a map");
        let items = to_arrow(&self.items, &item)?;
        let DataType::Map(key, value) = ty else {
            return Ok(wrap(ListArray::try_new(item_field(&item), self.offsets, items, self.nulls)?));
        };
        let (field, pair) = (entries_field(key, value), items.as_struct().columns().to_vec());
        if pair[0].logical_null_count() > 0 {
            return Err(error!(Value, "the key of a map cannot be NULL"));
        }
        let Arrow::Struct(fields) = field.data_type().clone() else { unreachable!("entries are structs") };
        Ok(wrap(MapArray::try_new(field, self.offsets, StructArray::try_new(fields, pair, None)?, self.nulls, false)?))
    }
}

/// A run of structs, member by member.
pub struct Structs {
    pub members: Vec<Vector>,
    pub nulls: Option<NullBuffer>,
}

impl Structs {
    /// `flat` holds structs of type `ty`, in either form. The members of a NULL struct are NULL.
    pub fn open(flat: &Flat, ty: &DataType) -> Result<Self> {
        let array = flat_to_arrow(flat, ty)?;
        let members = (0..array.as_struct().num_columns()).map(|at| member_of(&array, at));
        Ok(Self { members: members.collect::<Result<_>>()?, nulls: array.nulls().cloned() })
    }

    /// Just one of the members that [`Self::open`] gives.
    pub fn member(flat: &Flat, ty: &DataType, at: usize) -> Result<Vector> {
        member_of(&flat_to_arrow(flat, ty)?, at)
    }

    pub fn into_vector(self, ty: &DataType) -> Result<Vector> {
        let DataType::Struct(fields) = ty else { unreachable!("{ty} is not a struct") };
        let columns = self.members.iter().zip(fields.iter()).map(|(member, field)| to_arrow(member, &field.ty));
        Ok(wrap(StructArray::try_new(member_fields(fields), columns.collect::<Result<_>>()?, self.nulls)?))
    }
}

fn member_of(structs: &ArrayRef, at: usize) -> Result<Vector> {
    let member = from_arrow(structs.as_struct().column(at))?.flat();
    Ok(Flat::new(member.values.clone(), NullBuffer::union(member.nulls.as_ref(), structs.nulls())).into())
}

fn wrap(array: impl Array + 'static) -> Vector {
    let nulls = array.nulls().cloned();
    Flat::new(Values::Nested(Arc::new(array)), nulls).into()
}
