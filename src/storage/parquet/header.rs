//! Parses a page header, which is a struct in Thrift's compact protocol. The `parquet` crate keeps its parser private.

use parquet::basic::Encoding;

use super::padded::varint;

const MAX_DEPTH: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageKind {
    Dictionary,
    /// The levels are compressed with the values.
    DataV1 {
        definition: Encoding,
        repetition: Encoding,
    },
    /// The levels come first, in so many bytes, and are never compressed.
    DataV2 {
        rows: u32,
        nulls: u32,
        definition_bytes: u32,
        repetition_bytes: u32,
        is_compressed: bool,
    },
    /// A kind of page that readers may pass over.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct PageHeader {
    pub kind: PageKind,
    /// The number of values, NULLs included.
    pub values: u32,
    pub encoding: Encoding,
    pub header_bytes: usize,
    pub stored_bytes: usize,
    pub plain_bytes: usize,
    pub checksum: Option<u32>,
}

impl PageHeader {
    /// `None` if `bytes` do not start with a whole, valid header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut thrift = Thrift { bytes, offset: 0 };
        let mut parts = [Fields::default(); 9];
        let top = thrift.fields(0, &mut parts)?;
        let (kind, part, encoding_field) = match top.size(1)? {
            0 => {
                let part = parts[5];
                (PageKind::DataV1 { definition: part.encoding(3)?, repetition: part.encoding(4)? }, part, 2)
            }
            2 => (PageKind::Dictionary, parts[7], 2),
            3 => {
                let part = parts[8];
                let (nulls, rows, is_compressed) = (part.size(2)?, part.size(3)?, part.0[7] != Some(0));
                let (definition_bytes, repetition_bytes) = (part.size(5)?, part.size(6)?);
                (PageKind::DataV2 { rows, nulls, definition_bytes, repetition_bytes, is_compressed }, part, 4)
            }
            _ => (PageKind::Other, Fields([Some(0); 9]), 2),
        };
        Some(Self {
            kind,
            values: part.size(1)?,
            encoding: part.encoding(encoding_field)?,
            header_bytes: thrift.offset,
            stored_bytes: top.size(3)? as usize,
            plain_bytes: top.size(2)? as usize,
            checksum: top.0[4].map(|checksum| checksum as u32),
        })
    }

    pub fn is_data(&self) -> bool {
        matches!(self.kind, PageKind::DataV1 { .. } | PageKind::DataV2 { .. })
    }

    pub fn holds_codes(&self) -> bool {
        self.is_data() && matches!(self.encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
    }

    /// The bytes of the header and the body.
    pub fn total_bytes(&self) -> u64 {
        (self.header_bytes + self.stored_bytes) as u64
    }
}

/// The integer and boolean fields of a struct, by field id.
#[derive(Clone, Copy, Default)]
struct Fields([Option<i32>; 9]);

impl Fields {
    fn size(&self, id: usize) -> Option<u32> {
        self.0[id]?.try_into().ok()
    }

    fn encoding(&self, id: usize) -> Option<Encoding> {
        Encoding::VARIANTS.iter().copied().find(|&encoding| Some(encoding as i32) == self.0[id])
    }
}

struct Thrift<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl Thrift<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.offset += 1;
        self.bytes.get(self.offset - 1).copied()
    }

    fn signed(&mut self) -> Option<i64> {
        varint(self.bytes, &mut self.offset).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Reads a struct. The fields of the structs within it go to `children`, by field id.
    fn fields(&mut self, depth: u32, children: &mut [Fields]) -> Option<Fields> {
        let (mut fields, mut id) = (Fields::default(), 0usize);
        loop {
            let tag = self.byte()?;
            if tag == 0 {
                return Some(fields);
            }
            id = if tag < 16 { self.signed()? as u16 as usize } else { id + usize::from(tag >> 4) };
            match (tag & 15, fields.0.get_mut(id), children.get_mut(id)) {
                (kind @ (1 | 2), Some(field), _) => *field = Some((kind == 1).into()),
                (1 | 2, ..) => {}
                (5, Some(field), _) => *field = Some(self.signed()?.try_into().ok()?),
                (12, _, Some(child)) => *child = self.fields(depth + 1, &mut [])?,
                (kind, ..) => self.skip(kind, depth + 1)?,
            }
        }
    }

    fn skip(&mut self, kind: u8, depth: u32) -> Option<()> {
        let bytes = match kind {
            _ if depth > MAX_DEPTH => return None,
            1..=3 => 1,
            4..=6 => return self.signed().map(drop),
            7 => 8,
            8 => varint(self.bytes, &mut self.offset)?,
            9 | 10 => {
                let tag = self.byte()?;
                let len = if tag >> 4 == 15 { varint(self.bytes, &mut self.offset)? } else { (tag >> 4).into() };
                return (0..len).try_for_each(|_| self.skip(tag & 15, depth + 1));
            }
            12 => return self.fields(depth, &mut []).map(drop),
            _ => return None,
        };
        self.offset = self.offset.checked_add(bytes.try_into().ok()?).filter(|&end| end <= self.bytes.len())?;
        Some(())
    }
}
