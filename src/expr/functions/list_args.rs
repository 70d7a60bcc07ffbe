//! Reads list arguments, and builds results by picking among their items.

use std::ops::Range;

use arrow::buffer::NullBuffer;

use super::call::Call;
use super::keys::normalise;
use crate::error::Result;
use crate::expr::Expr;
use crate::expr::coerce::unified_type;
use crate::expr::rows::{Row, Rows};
use crate::vector::{DataType, Flat, Lists, Scalar, Vector};

/// An argument that holds lists or maps.
pub struct ListArg<'a> {
    vector: &'a Vector,
    pub lists: Lists,
    item: DataType,
}

impl<'a> ListArg<'a> {
    pub fn open(rows: &Rows<'a>, arg: usize, ty: &DataType) -> Result<Self> {
        let vector = &rows.args[arg];
        Ok(Self {
            vector,
            lists: Lists::open(vector.entries(), ty)?,
            item: ty.item().expect("the type is a list or a map"),
        })
    }

    /// The rows of the items that make up one row's list.
    #[inline]
    pub fn span(&self, row: usize) -> Range<usize> {
        self.lists.span(self.vector.entry(row))
    }

    pub fn keys(&self) -> Result<Vec<Scalar>> {
        keys(&self.lists.items, &self.item)
    }
}

/// The values in a form that compares as they do in SQL.
pub fn keys(vector: &Vector, ty: &DataType) -> Result<Vec<Scalar>> {
    let vector = normalise(vector, ty)?.simple();
    Ok((0..vector.len()).map(|row| vector.scalar(row)).collect())
}

pub fn item_type(c: &Call, arg: usize) -> DataType {
    c.args[arg].ty.item().expect("the signature asks for a list or a map")
}

/// Casts the list in one argument and the value in another so that the value could be an item.
pub fn unify_with_item(c: Call, list: usize, item: usize) -> Result<Call> {
    let ty = unified_type(&[Expr::column(crate::expr::ColumnId(0), item_type(&c, list)), c.arg(item)])?;
    c.cast_arg(item, &ty)?.cast_arg(list, &DataType::List(ty.into()))
}

/// For each row, the item that `pick` chooses, or NULL.
pub fn pick_items(rows: &Rows, items: &Vector, pick: impl Fn(Row) -> Option<usize>) -> Vector {
    let picks: Vec<_> = (0..rows.len).map(|row| rows.is_valid(row).then(|| pick(rows.row(row))).flatten()).collect();
    if items.len() == 0 {
        return Vector::constant(&Scalar::Null, items.physical(), rows.len);
    }
    let picked = items.take(&picks.iter().map(|pick| pick.unwrap_or(0) as u32).collect::<Vec<_>>()).flat();
    let found: NullBuffer = picks.iter().map(Option::is_some).collect();
    Flat::new(picked.values.clone(), NullBuffer::union(picked.nulls.as_ref(), Some(&found))).into()
}

/// For each row, the list or map of type `ty` whose items `pick` appends.
pub fn pick_lists(
    rows: &Rows,
    items: &Vector,
    ty: &DataType,
    pick: &dyn Fn(Row, &mut Vec<usize>) -> Result<()>,
) -> Result<Vector> {
    let (mut picks, mut lengths, mut list) = (Vec::new(), Vec::with_capacity(rows.len), Vec::new());
    for row in 0..rows.len {
        list.clear();
        if rows.is_valid(row) {
            pick(rows.row(row), &mut list)?;
        }
        // A constant list is copied for every row.
        if picks.len() > items.len() {
            rows.row(row).allow(list.len(), size_of::<u128>())?;
        }
        picks.extend(list.iter().map(|&item| item as u32));
        lengths.push(list.len());
    }
    Lists::new(lengths, items.take(&picks), rows.nulls.clone())?.into_vector(ty)
}
