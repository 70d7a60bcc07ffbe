//! Walks Thrift's compact protocol, in which page headers and footers are written.

use super::padded::varint;

pub const STOP: u8 = 0;
pub const TRUE: u8 = 1;
pub const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
pub const STRUCT: u8 = 12;

const MAX_DEPTH: u32 = 16;

/// Every method gives `None` if the bytes end or are not valid.
pub struct Thrift<'a> {
    pub bytes: &'a [u8],
    pub offset: usize,
}

impl Thrift<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.offset += 1;
        self.bytes.get(self.offset - 1).copied()
    }

    pub fn signed(&mut self) -> Option<i64> {
        varint(self.bytes, &mut self.offset).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// The type of the next field, or [`STOP`]. `id` goes from that of the field before to this one's.
    pub fn field(&mut self, id: &mut usize) -> Option<u8> {
        let tag = self.byte()?;
        *id = if (1..16).contains(&tag) { self.signed()? as u16 as usize } else { *id + usize::from(tag >> 4) };
        Some(tag & 15)
    }

    /// The length of a list, and the type of its items.
    fn list(&mut self) -> Option<(u64, u8)> {
        let tag = self.byte()?;
        Some((if tag >> 4 == 15 { varint(self.bytes, &mut self.offset)? } else { (tag >> 4).into() }, tag & 15))
    }

    pub fn skip_field(&mut self, kind: u8) -> Option<()> {
        self.skip(kind, true, 0)
    }

    fn skip(&mut self, kind: u8, is_field: bool, depth: u32) -> Option<()> {
        let bytes = match kind {
            _ if depth > MAX_DEPTH => return None,
            TRUE | FALSE if is_field => 0,
            TRUE | FALSE | BYTE => 1,
            I16 | I32 | I64 => return self.signed().map(drop),
            DOUBLE => 8,
            BINARY => varint(self.bytes, &mut self.offset)?,
            LIST | SET => {
                let (len, item) = self.list()?;
                return (0..len).try_for_each(|_| self.skip(item, false, depth + 1));
            }
            STRUCT => loop {
                match self.field(&mut 0)? {
                    STOP => return Some(()),
                    kind => self.skip(kind, true, depth + 1)?,
                }
            },
            _ => return None,
        };
        self.offset = self.offset.checked_add(bytes.try_into().ok()?).filter(|&end| end <= self.bytes.len())?;
        Some(())
    }

    /// Copies a struct, or a list of them, without the foreign fields of the structs that `path` leads to.
    fn copy_standard(&mut self, kind: u8, path: &[usize], out: &mut Vec<u8>) -> Option<()> {
        if kind == LIST {
            let (start, (len, _)) = (self.offset, self.list()?);
            out.extend(&self.bytes[start..self.offset]);
            return (0..len).try_for_each(|_| self.copy_standard(STRUCT, path, out));
        }
        let mut id = 0;
        loop {
            let (kind, start) = (self.field(&mut id)?, self.offset);
            // The long form of a field's header, which does not lean on the field before.
            let header = [kind, (2 * id) as u8];
            if kind == STOP {
                out.push(STOP);
                return Some(());
            } else if path.first() == Some(&id) {
                out.extend(header);
                self.copy_standard(kind, &path[1..], out)?;
            } else {
                self.skip_field(kind)?;
                let is_foreign =
                    path.is_empty() && LATER_CHUNK_FIELDS.iter().any(|known| known.0 == id && known.1 != kind);
                if id < 64 && !is_foreign {
                    out.extend(header.iter().chain(&self.bytes[start..self.offset]));
                }
            }
        }
    }
}

/// The ids and types of the fields that the format added to a chunk's metadata after its first versions.
const LATER_CHUNK_FIELDS: [(usize, u8); 4] = [(14, I64), (15, I32), (16, STRUCT), (17, STRUCT)];

/// Some writers put fields of their own in a chunk's metadata, under ids that the format has since taken. Thrift has
/// readers skip a field of an unexpected type, which the `parquet` crate does not, so this takes them out.
pub fn without_foreign_fields(footer: &[u8]) -> Option<Vec<u8>> {
    let (row_groups, chunks, metadata, mut out) = (4, 1, 3, Vec::new());
    Thrift { bytes: footer, offset: 0 }.copy_standard(STRUCT, &[row_groups, chunks, metadata], &mut out)?;
    Some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_field_of_the_wrong_type_is_taken_out() {
        // In the metadata of one chunk: field 14 is the number 1, 15 a list, and 16 an empty struct.
        let footer = [0x49, 0x1C, 0x19, 0x1C, 0x3C, 0xE6, 2, 0x19, 0x15, 2, 0x1C, 0, 0, 0, 0, 0];
        let standard = [LIST, 8, 0x1C, LIST, 2, 0x1C, STRUCT, 6, I64, 28, 2, STRUCT, 32, 0, 0, 0, 0, 0];
        assert_eq!(without_foreign_fields(&footer).unwrap(), standard);
        assert_eq!(without_foreign_fields(&footer[..12]), None);
    }
}
