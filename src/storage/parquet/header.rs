//! Parses a page header. The `parquet` crate keeps its parser private.

use parquet::basic::Encoding;

use super::thrift::{self, Thrift};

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
        let top = read_fields(&mut thrift, &mut parts)?;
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

/// Reads a struct. The fields of the structs within it go to `children`, by field id.
fn read_fields(thrift: &mut Thrift, children: &mut [Fields]) -> Option<Fields> {
    let (mut fields, mut id) = (Fields::default(), 0);
    loop {
        match (thrift.field(&mut id)?, fields.0.get_mut(id), children.get_mut(id)) {
            (thrift::STOP, ..) => return Some(fields),
            (kind @ (thrift::TRUE | thrift::FALSE), Some(field), _) => *field = Some((kind == thrift::TRUE).into()),
            (thrift::I32, Some(field), _) => *field = Some(thrift.signed()?.try_into().ok()?),
            (thrift::STRUCT, _, Some(child)) => *child = read_fields(thrift, &mut [])?,
            (kind, ..) => thrift.skip_field(kind)?,
        }
    }
}
