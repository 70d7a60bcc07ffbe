//! Turns a file's schema into columns: trees of lists, maps and structs, whose leaves are the column chunks.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::layout::{self, Layout};
use crate::error::Result;
use crate::storage::unique_names;
use crate::vector::{DataType, Field};

/// How many of the optional or repeated fields on a path are there, and how many are repeated.
#[derive(Clone, Copy, Debug, Default)]
pub struct Levels {
    pub definition: u32,
    pub repetition: u32,
}

impl Levels {
    /// Those of the items of a list that has these.
    pub fn repeated(self) -> Self {
        Self { definition: self.definition + 1, repetition: self.repetition + 1 }
    }
}

/// A column of the table, or a part of one.
#[derive(Debug)]
pub struct StoredColumn {
    pub ty: DataType,
    /// Its chunks in each row group. A flat column has one.
    pub leaves: Range<usize>,
    /// Those of a value that is not NULL.
    pub levels: Levels,
    pub parts: Parts,
}

#[derive(Debug)]
pub enum Parts {
    Values(Layout),
    /// The items of a list, or the entries of a map.
    Items(Box<StoredColumn>),
    Members(Vec<StoredColumn>),
}

impl StoredColumn {
    /// `None` if it is nested.
    pub fn layout(&self) -> Option<Layout> {
        if let Parts::Values(layout) = self.parts { Some(layout) } else { None }
    }

    fn list(levels: Levels, item: Self) -> Self {
        let (ty, leaves) = (DataType::List(item.ty.clone().into()), item.leaves.clone());
        Self { ty, leaves, levels, parts: Parts::Items(item.into()) }
    }
}

/// The columns of a file. An Arrow schema stored in it is not consulted: it says how a writer held the same values.
pub fn columns(schema: &SchemaDescriptor) -> Result<(Vec<Field>, Vec<Arc<StoredColumn>>)> {
    let mut walk = Walk { leaves: layout::leaves(schema)?.into_iter().enumerate() };
    let (fields, columns) = walk.members(schema.root_schema(), Levels::default());
    Ok((fields, columns.into_iter().map(Arc::new).collect()))
}

/// Visits the leaves in their order. A group without any is left out.
struct Walk {
    leaves: std::iter::Enumerate<std::vec::IntoIter<(DataType, Layout)>>,
}

impl Walk {
    fn members(&mut self, group: &Type, levels: Levels) -> (Vec<Field>, Vec<StoredColumn>) {
        let named =
            group.get_fields().iter().filter_map(|field| Some((field.name().into(), self.field(field, levels)?)));
        let (names, members): (Vec<String>, Vec<_>) = named.unzip();
        let fields = unique_names(names).into_iter().zip(&members).map(|(name, own)| Field::new(name, own.ty.clone()));
        (fields.collect(), members)
    }

    fn field(&mut self, field: &Type, outer: Levels) -> Option<StoredColumn> {
        match field.get_basic_info().repetition() {
            Repetition::REQUIRED => self.contents(field, outer),
            Repetition::OPTIONAL => self.contents(field, Levels { definition: outer.definition + 1, ..outer }),
            Repetition::REPEATED => Some(StoredColumn::list(outer, self.contents(field, outer.repeated())?)),
        }
    }

    /// One value of a field, whatever its repetition.
    fn contents(&mut self, field: &Type, levels: Levels) -> Option<StoredColumn> {
        if field.is_primitive() {
            let (leaf, (ty, layout)) = self.leaves.next()?;
            return Some(StoredColumn { ty, leaves: leaf..leaf + 1, levels, parts: Parts::Values(layout) });
        }
        let marking = field.get_basic_info().converted_type();
        let is_map = matches!(marking, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
        if let Some(repeated) = only_child(field).filter(|child| is_repeated(child))
            && (is_map || marking == ConvertedType::LIST)
        {
            let item = match wrapped_item(field, repeated) {
                Some(item) => self.field(item, levels.repeated()),
                None => self.contents(repeated, levels.repeated()),
            }?;
            let map = match &item.parts {
                Parts::Members(pair) if is_map && pair.len() == 2 => {
                    Some(DataType::Map(pair[0].ty.clone().into(), pair[1].ty.clone().into()))
                }
                _ => None,
            };
            let list = StoredColumn::list(levels, item);
            return Some(StoredColumn { ty: map.unwrap_or(list.ty), ..list });
        }
        let (fields, members) = self.members(field, levels);
        let leaves = members.first()?.leaves.start..members.last()?.leaves.end;
        Some(StoredColumn { ty: DataType::Struct(fields.into()), leaves, levels, parts: Parts::Members(members) })
    }
}

fn only_child(field: &Type) -> Option<&Type> {
    if let [child] = field.is_group().then(|| field.get_fields())? { Some(child) } else { None }
}

fn is_repeated(field: &Type) -> bool {
    field.get_basic_info().repetition() == Repetition::REPEATED
}

/// The item of a list in the usual three levels. Older writers made the repeated field itself the item.
fn wrapped_item<'a>(list: &Type, repeated: &'a Type) -> Option<&'a Type> {
    let has_old_name = repeated.name() == "array" || repeated.name().strip_suffix("_tuple") == Some(list.name());
    let is_list = repeated.get_basic_info().converted_type() == ConvertedType::LIST;
    only_child(repeated).filter(|item| !has_old_name || is_list || is_repeated(item))
}
