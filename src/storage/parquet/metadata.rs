//! Parses the bytes of a footer.
//!
//! The `parquet` crate reads a field by its id whatever its type, builds a schema of any depth by recursion, and
//! allocates as it goes. So it is given a copy with only the fields that the engine uses, each of the right type, and
//! only once the depth of the schema has been checked and the memory reserved.

use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};

use super::damaged;
use super::thrift::{BINARY, BYTE, FALSE, I16, I32, I64, LIST, STOP, STRUCT, TRUE, Thrift};
use crate::error::{Result, error};
use crate::runtime::{Memory, Reservation};

/// A list or a map takes two levels.
const MAX_SCHEMA_DEPTH: usize = 128;
/// What a chunk, a row group or an element of the schema takes once it is parsed, apart from its names and bounds.
const ITEM_BYTES: usize = size_of::<ColumnChunkMetaData>() + 64;
pub const CONSUMER: &str = "Parquet footers";

#[derive(Clone, Copy)]
enum Shape {
    Flag,
    Byte,
    Int,
    Binary,
    Struct(Members),
    /// A member that is not listed is kept too, as an empty struct.
    Union(Members),
    List(&'static Shape),
}
type Members = &'static [(usize, Shape)];
use Shape::*;

const MOMENT: Shape = Struct(&[(1, Flag), (2, Union(&[]))]);
const LOGICAL_TYPE: Shape =
    Union(&[(5, Struct(&[(1, Int), (2, Int)])), (7, MOMENT), (8, MOMENT), (10, Struct(&[(1, Byte), (2, Flag)]))]);
const NAME: usize = 4;
const CHILDREN: usize = 5;
const ELEMENT: Members =
    &[(1, Int), (2, Int), (3, Int), (NAME, Binary), (CHILDREN, Int), (6, Int), (7, Int), (8, Int), (10, LOGICAL_TYPE)];
const STATISTICS: Shape = Struct(&[(1, Binary), (2, Binary), (3, Int), (5, Binary), (6, Binary), (9, Int)]);
const CHUNK_METADATA: Shape = Struct(&[
    (1, Int),
    (2, List(&Int)),
    (4, Int),
    (5, Int),
    (6, Int),
    (7, Int),
    (9, Int),
    (11, Int),
    (12, STATISTICS),
    (14, Int),
    (15, Int),
]);
const CHUNK: Shape = Struct(&[(1, Binary), (2, Int), (3, CHUNK_METADATA), (4, Int), (5, Int), (6, Int), (7, Int)]);
const ROW_GROUP: Shape = Struct(&[(1, List(&CHUNK)), (2, Int), (3, Int)]);
const SCHEMA: usize = 2;
const FOOTER: Shape = Struct(&[
    (1, Int),
    (SCHEMA, List(&Struct(ELEMENT))),
    (3, Int),
    (4, List(&ROW_GROUP)),
    (6, Binary),
    (7, List(&Union(&[]))),
]);

impl Shape {
    fn is_written_as(self, kind: u8) -> bool {
        matches!(
            (self, kind),
            (Flag, TRUE | FALSE)
                | (Byte, BYTE)
                | (Int, I16 | I32 | I64)
                | (Binary, BINARY)
                | (Struct(_) | Union(_), STRUCT)
                | (List(_), LIST)
        )
    }
}

/// The metadata, and a reservation that covers it.
pub fn parse(footer: &[u8], memory: &Memory) -> Result<(ParquetMetaData, Reservation)> {
    let invalid = || damaged("its footer is not valid");
    let mut reservation = memory.reserve(CONSUMER, 2 * footer.len())?;
    let mut copy = Copier { from: Thrift { bytes: footer, offset: 0 }, out: Vec::new(), items: 0 };
    copy.value(FOOTER, STRUCT).ok_or_else(invalid)?;
    let schema = SchemaSize::of(&copy.out).ok_or_else(invalid)?;
    if schema.depth > MAX_SCHEMA_DEPTH {
        return Err(error!(Unsupported, "its schema nests more than {MAX_SCHEMA_DEPTH} deep"));
    }
    reservation.resize((2 * copy.out.len() + copy.items * ITEM_BYTES).saturating_add(schema.path_bytes))?;
    Ok((ParquetMetaDataReader::decode_metadata(&copy.out).map_err(damaged)?, reservation))
}

struct Copier<'a> {
    from: Thrift<'a>,
    out: Vec<u8>,
    /// How many structs the lists have held.
    items: usize,
}

impl Copier<'_> {
    fn value(&mut self, shape: Shape, kind: u8) -> Option<()> {
        let start = self.from.offset;
        match shape {
            Struct(members) => self.fields(members, None),
            Union(members) => self.fields(members, Some(Struct(&[]))),
            List(item) => {
                let (len, kind) = self.from.list().filter(|&(len, kind)| len == 0 || item.is_written_as(kind))?;
                self.out.extend_from_slice(&self.from.bytes[start..self.from.offset]);
                (0..len).try_for_each(|_| self.value(*item, kind))?;
                self.items += if kind == STRUCT { len as usize } else { 0 };
                Some(())
            }
            _ => {
                self.from.skip_field(kind)?;
                self.out.extend_from_slice(&self.from.bytes[start..self.from.offset]);
                Some(())
            }
        }
    }

    /// Some writers put fields of their own under ids that the format has since taken, so a wrong type is no error.
    fn fields(&mut self, members: Members, other: Option<Shape>) -> Option<()> {
        let mut id = 0;
        loop {
            let kind = self.from.field(&mut id)?;
            if kind == STOP {
                self.out.push(STOP);
                return Some(());
            }
            let shape = members.iter().find(|member| member.0 == id).map(|member| member.1).or(other);
            match shape.filter(|shape| shape.is_written_as(kind)) {
                Some(shape) => {
                    // The long form of a field's header, which does not lean on the field before. All ids past the
                    // known ones mean the same.
                    self.out.extend([kind, 2 * id.min(63) as u8]);
                    self.value(shape, kind)?;
                }
                None => self.from.skip_field(kind)?,
            }
        }
    }
}

#[derive(Default)]
struct SchemaSize {
    depth: usize,
    /// Each column is given its own copy of the names above it.
    path_bytes: usize,
}

impl SchemaSize {
    /// Measures the first schema of a copied footer; `None` if it has none, or one that is no tree.
    fn of(footer: &[u8]) -> Option<Self> {
        let (mut thrift, mut id) = (Thrift { bytes: footer, offset: 0 }, 0);
        while let Some(kind) = Some(thrift.field(&mut id)?).filter(|_| id != SCHEMA) {
            thrift.skip_field(kind)?;
        }
        // For each group around the next element, how many children it still lacks and the size of its path.
        let (mut size, mut open) = (Self::default(), vec![(1, 0usize)]);
        for _ in 0..thrift.list()?.0 {
            let ((name_bytes, children), (lacking, path_bytes)) = (element(&mut thrift)?, open.last_mut()?);
            let path_bytes = path_bytes.saturating_add(size_of::<String>() + name_bytes);
            *lacking -= 1;
            size =
                Self { depth: size.depth.max(open.len() - 1), path_bytes: size.path_bytes.saturating_add(path_bytes) };
            if size.depth > MAX_SCHEMA_DEPTH {
                return Some(size);
            }
            open.push((children, path_bytes));
            while open.pop_if(|(lacking, _)| *lacking == 0).is_some() {}
        }
        open.is_empty().then_some(size)
    }
}

/// About the length of an element's name, and the number of its children.
fn element(thrift: &mut Thrift) -> Option<(usize, u32)> {
    let (mut id, mut name_bytes, mut children) = (0, 0, 0);
    loop {
        let (kind, start) = (thrift.field(&mut id)?, thrift.offset);
        match (kind, id) {
            (STOP, _) => return Some((name_bytes, children)),
            (_, CHILDREN) => children = thrift.signed()?.try_into().ok()?,
            (_, NAME) => name_bytes = thrift.skip_field(kind).map(|()| thrift.offset - start)?,
            _ => thrift.skip_field(kind)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;
    use crate::runtime::Context;
    use crate::settings::Settings;

    #[test]
    fn a_field_of_the_wrong_type_is_taken_out() {
        // In the metadata of one chunk: field 14 is the number 1, 15 a list, and 16 an empty struct.
        let footer = [0x49, 0x1C, 0x19, 0x1C, 0x3C, 0xE6, 2, 0x19, 0x15, 2, 0x1C, 0, 0, 0, 0, 0];
        let copy = |bytes| {
            let mut copy = Copier { from: Thrift { bytes, offset: 0 }, out: Vec::new(), items: 0 };
            copy.value(FOOTER, STRUCT).map(|()| copy.out)
        };
        assert_eq!(copy(&footer).unwrap(), [LIST, 8, 0x1C, LIST, 2, 0x1C, STRUCT, 6, I64, 28, 2, 0, 0, 0, 0]);
        assert_eq!(copy(&footer[..12]), None);
    }

    /// A footer without row groups, whose schema is a chain of groups around some columns of integers.
    fn footer(groups: usize, name_bytes: usize, columns: usize) -> Vec<u8> {
        let number = |value: usize| [value as u8 | 0x80, (value >> 7) as u8 | 0x80, (value >> 14) as u8];
        let mut out = [&[0x15, 2, 0x19, 0xFC][..], &number(groups + columns)].concat();
        for group in 1..=groups {
            let children = number(if group == groups { 2 * columns } else { 2 });
            out.extend(
                [&[0x35, 0, 0x18][..], &number(name_bytes), &vec![b'g'; name_bytes], &[0x15], &children].concat(),
            );
            out.push(STOP);
        }
        [out, [0x15, 2, 0x25, 0, 0x18, 1, b'c', STOP].repeat(columns), vec![0x16, 0, 0x19, 0x0C, STOP]].concat()
    }

    #[test]
    fn a_schema_is_measured_before_it_is_built() {
        let context = Context::for_test_with(Settings { threads: 1, memory_limit: 16 << 20, ..Settings::default() });
        let refusal = |footer: Vec<u8>| parse(&footer, &context.memory).err().map(|error| error.kind());
        assert_eq!(refusal(footer(MAX_SCHEMA_DEPTH, 1, 3)), None);
        assert_eq!(refusal(footer(MAX_SCHEMA_DEPTH + 1, 1, 3)), Some(ErrorKind::Unsupported));
        assert_eq!(refusal(footer(100_000, 1, 1)), Some(ErrorKind::Unsupported));
        assert_eq!(refusal(footer(2, 100_000, 1000)), Some(ErrorKind::OutOfMemory));
        assert_eq!(refusal(footer(1, 1, 100_000)), Some(ErrorKind::OutOfMemory));
    }
}
