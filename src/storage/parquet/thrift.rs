//! Walks Thrift's compact protocol, in which page headers and footers are written.

use super::padded::{varint, zigzag};

pub const STOP: u8 = 0;
pub const TRUE: u8 = 1;
pub const FALSE: u8 = 2;
pub const BYTE: u8 = 3;
pub const I16: u8 = 4;
pub const I32: u8 = 5;
pub const I64: u8 = 6;
const DOUBLE: u8 = 7;
pub const BINARY: u8 = 8;
pub const LIST: u8 = 9;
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
        varint(self.bytes, &mut self.offset).map(zigzag)
    }

    /// The type of the next field, or [`STOP`]. `id` goes from that of the field before to this one's.
    pub fn field(&mut self, id: &mut usize) -> Option<u8> {
        let tag = self.byte()?;
        *id = if (1..16).contains(&tag) { self.signed()? as u16 as usize } else { *id + usize::from(tag >> 4) };
        Some(tag & 15)
    }

    /// The length of a list, and the type of its items.
    pub fn list(&mut self) -> Option<(u64, u8)> {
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
}
