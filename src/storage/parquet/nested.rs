//! Puts lists, maps and structs together from the levels and values of their leaves.

use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::column::Chunk;
use super::damaged;
use super::footer::OpenFile;
use super::group::SharedGroup;
use super::leaf::{Entries, LeafReader};
use super::page::spaced;
use super::schema::{Levels, Parts, StoredColumn};
use crate::error::Result;
use crate::storage::windows::Rows;
use crate::vector::simd::simd;
use crate::vector::{Lists, Scalar, Structs, Vector, gather, mask};

pub struct NestedColumn {
    column: Arc<StoredColumn>,
    leaves: Vec<LeafReader>,
}

impl NestedColumn {
    pub fn new(file: &OpenFile, group: &SharedGroup, column: &Arc<StoredColumn>) -> Result<Self> {
        let (mut leaves, mut pending) = (Vec::new(), vec![&**column]);
        while let Some(part) = pending.pop() {
            match &part.parts {
                Parts::Values(layout) => {
                    leaves.push(LeafReader::new(Chunk::new(file, group, part, *layout)?, part.levels)?)
                }
                Parts::Items(item) => pending.push(item),
                Parts::Members(members) => pending.extend(members.iter().rev()),
            }
        }
        Ok(Self { column: column.clone(), leaves })
    }

    pub fn read(&mut self, rows: &Rows) -> Result<Vector> {
        let leaves = self.leaves.iter_mut().map(|leaf| leaf.read(rows.window.clone())).collect::<Result<Vec<_>>>()?;
        let values = assemble(&self.column, Levels::default(), &leaves)?;
        Ok(rows.picked.map(|picked| values.take(picked)).unwrap_or(values))
    }
}

impl Entries {
    /// The entries that each begin an item of a list whose items have these levels; with levels of zero, a row.
    fn starts(&self, items: Levels) -> BooleanBuffer {
        let begins = |repetition, definition| (repetition <= items.repetition) & (definition >= items.definition);
        simd!(mask::test_pairs(&self.repetition, &self.definition, begins))
    }
}

/// A value of `column` for each item of the nearest list around it, whose items have the levels `outer`.
fn assemble(column: &StoredColumn, outer: Levels, leaves: &[Entries]) -> Result<Vector> {
    let (first, disagree) = (&leaves[0], || damaged("the levels of a nested column do not fit together"));
    let starts = mask::to_rows(&first.starts(outer));
    let definition = gather::take_numbers(&first.definition, &starts);
    let valid = simd!(mask::test(&definition, |level| level >= column.levels.definition));
    let nulls = |valid| Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0);
    match &column.parts {
        Parts::Values(_) if first.values.len() == starts.len() => Ok(first.values.clone()),
        Parts::Values(_) if first.values.len() == 0 => {
            Ok(Vector::constant(&Scalar::Null, column.ty.physical(), starts.len()))
        }
        Parts::Values(_) => Ok(spaced(&first.values.flat(), valid).into()),
        Parts::Members(members) => {
            let member = |member: &StoredColumn| {
                let own = &leaves[member.leaves.start - column.leaves.start..][..member.leaves.len()];
                Some(assemble(member, outer, own)?).filter(|values| values.len() == starts.len()).ok_or_else(disagree)
            };
            let members = members.iter().map(member).collect::<Result<_>>()?;
            Structs { members, nulls: nulls(valid) }.into_vector(&column.ty)
        }
        Parts::Items(item) => {
            let inner = column.levels.repeated();
            let items = mask::to_bytes(&first.starts(inner));
            let count = |from: u32, to: u32| items[from as usize..to as usize].iter().map(|&one| one as usize).sum();
            let end = items.len() as u32;
            if count(0, starts.first().copied().unwrap_or(end)) != 0 {
                return Err(disagree());
            }
            let lengths = starts.iter().zip(starts.iter().skip(1).chain([&end])).map(|(&from, &to)| count(from, to));
            Lists::new(lengths, assemble(item, inner, leaves)?, nulls(valid))?.into_vector(&column.ty)
        }
    }
}
